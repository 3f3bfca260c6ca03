package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/service"
)

const (
	// ratePlugin reads rate.txt when it loads. Its hooks multiply two columns by the rate.
	ratePlugin = `factor: JSON.parse(read("rate.txt")),
		functions: { rate: ((factor) => (n) => n * factor)(JSON.parse(read("rate.txt"))) },
		columns: ["lines.hooked"],
		transformValue(value) { return value * this.factor; },
		afterRow(row) { log(row.table + " " + row.key.id); }`

	outageSchema = `
		CREATE TABLE orders (id int PRIMARY KEY, n int, rated int, total int, inner_total int, filtered int);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, n int, is_closed bool DEFAULT false,
			rated int, doubled int, looked_up int, hooked int, sealed int, plain int);
		INSERT INTO orders VALUES (1, 10), (2, 20);
		INSERT INTO lines VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (4, 2, 4);
		SELECT steel.register('lines', 'rated', '(rate $n)'), steel.register('lines', 'doubled', '(* 2 $rated)'),
			steel.register('orders', 'rated', '(rate $n)'), steel.register('lines', 'looked_up', '$orders.rated'),
			steel.register('lines', 'hooked', '$n'), steel.register('lines', 'plain', '(+ $n 1)'),
			steel.register('lines', 'sealed', '(rate $n)', frozen_when => '$is_closed'),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "rated")'),
			steel.register('orders', 'inner_total', '(steel_related_aggregate "sum" "lines" (rate $lines.n))'),
			steel.register('orders', 'filtered', '(steel_related_count_rows "lines" #:where (> (rate $lines.n) 4))'),
			steel.register_posting('lines', 'sales', '(quantity-add $order_id $doubled)')`

	// storedValues lists all that depends on the plugin, for the rows that no test deletes or inserts.
	storedValues = `SELECT (id, rated, doubled, looked_up, hooked, sealed)::text FROM lines WHERE id <= 3
		UNION ALL SELECT (id, rated, total, inner_total, filtered)::text FROM orders
		UNION ALL SELECT (account, delta)::text FROM steel.ledger_entries`
)

// startWithRatedRows returns a database whose scripts are live, with their results copied to the table before.
func startWithRatedRows(t *testing.T, directory *pluginDirectory) *steeltest.DB {
	t.Helper()
	db := steeltest.New(t, directory.configure)
	execAndWait(t, db, outageSchema, `UPDATE lines SET n = n + 1`)
	expectRecovery(t, db, "2")
	db.Exec(`CREATE TABLE before AS ` + storedValues)
	return db
}

// expectOutage writes rows, and checks that the stored values stay and that cause is reported.
func expectOutage(t *testing.T, db *steeltest.DB, cause string) {
	t.Helper()
	execAndWait(t, db, `UPDATE lines SET n = 7, order_id = 2, is_closed = true WHERE id = 1; UPDATE orders SET n = 11 WHERE id = 1;
		DELETE FROM lines WHERE id = 4; INSERT INTO lines VALUES (5, 1, 9)`)
	db.ExpectRows(`SELECT state, strpos(reason, '`+cause+`') > 0 FROM steel.scripts WHERE name IN ('hooked', 'inner_total', 'filtered')`, "broken|t", "broken|t", "broken|t")
	db.ExpectSameRows(storedValues, `TABLE before`)
}

func expectRecovery(t *testing.T, db *steeltest.DB, rate string) {
	t.Helper()
	db.WaitUntil(`SELECT bool_and(state = 'live') FROM steel.scripts`)
	checkAfterEachWrite(t, db, func() {
		const from = ` FROM lines l JOIN orders o ON o.id = order_id, (SELECT `
		db.ExpectSameRows(`SELECT id, rated, doubled, looked_up, hooked, sealed, plain FROM lines`,
			`SELECT l.id, l.n * rate, 2 * l.n * rate, o.n * rate, l.n * rate, l.n * rate, l.n + 1`+from+rate+`) r (rate)`)
		db.ExpectSameRows(`SELECT id, total, inner_total, filtered FROM orders`,
			`SELECT o.id, sum(l.n * rate), sum(l.n * rate), count(*) FILTER (WHERE l.n * rate > 4)`+from+rate+`) r (rate) GROUP BY 1`)
		expectBalances(t, db, `SELECT 'public', order_id, 2 * n * `+rate+` FROM lines`)
	})
}

func TestAPluginThatCannotLoadLeavesValuesUnchanged(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		file, content, cause string
		isRestarted          bool
	}{
		"data file while running": {"rate.txt", "3,5", "JSON", false},
		"code while running":      {"plugin.js", "export default (", "plugin rates", false},
		"data file at start":      {"rate.txt", "3,5", "JSON", true},
		"code at start":           {"plugin.js", "export default (", "plugin rates", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := newPluginDirectory(t, ratePlugin)
			db := startWithRatedRows(t, directory)
			if tc.isRestarted {
				db.Service.Stop()
				directory.writeFile(tc.file, tc.content)
				db.Start(directory.configure)
			} else {
				directory.writeFile(tc.file, tc.content)
				db.WaitUntil(`SELECT broken > 0 FROM steel.status`)
			}
			expectOutage(t, db, tc.cause)
			db.ExpectSameRows(`SELECT id, plain FROM lines`, `SELECT id, n + 1 FROM lines`)
			db.ExpectError(`SELECT steel.register('lines', 'plain', '(rate $n)')`, tc.cause)

			directory.writeFile("rate.txt", "3")
			directory.writePlugin(ratePlugin)
			expectRecovery(t, db, "3")
		})
	}
}

// No watched file changes here, so the rows are computed before the service knows of the outage.
func TestRowsComputedBeforeAnOutageIsDetectedKeepTheirValues(t *testing.T) {
	t.Parallel()
	const check = `if (read("state/mode") !== "fine") throw new Error("no rates today");`
	for name, definition := range map[string]string{
		"restart":     `loaded: (() => { ` + check + ` })(), ` + ratePlugin,
		"beforeBatch": `beforeBatch() { ` + check + ` }, ` + ratePlugin,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := newPluginDirectory(t, definition)
			db := startWithRatedRows(t, directory)
			directory.writeFile("state/mode", "down")
			if err := service.CancelPlugin(t.Context(), db.Conn(), "rates"); err != nil {
				t.Fatal(err)
			}
			execAndWait(t, db, `UPDATE lines SET n = n + 1; UPDATE orders SET n = n + 1`)
			db.ExpectSameRows(storedValues, `TABLE before`)
			expectOutage(t, db, "no rates today")
			directory.writeFile("state/mode", "fine")
			expectRecovery(t, db, "2")
		})
	}
}

func TestWithNoDenoAndNoCacheEveryScriptWaits(t *testing.T) {
	program, err := exec.LookPath("deno")
	if err != nil {
		t.Fatal(err)
	}
	directory := newPluginDirectory(t, ratePlugin)
	db := startWithRatedRows(t, directory)
	db.Service.Stop()
	link := filepath.Join(t.TempDir(), "deno")
	t.Setenv("PGSTEEL_DENO", link)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	db.Start(directory.configure)
	expectOutage(t, db, "Deno")
	db.ExpectRows(`SELECT DISTINCT state FROM steel.scripts`, "broken")

	if err := os.Symlink(program, link); err != nil {
		t.Fatal(err)
	}
	expectRecovery(t, db, "2")
	directory.waitForLogEntry("public.lines 5")
}

func TestAnUnavailableTransformAstLeavesValuesUnchanged(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, `factor: JSON.parse(read("rate.txt")),
		transformAst(ast) { return JSON.parse(JSON.stringify(ast).replace('"value":"1"', '"value":"' + this.factor + '"')); }`)
	db := steeltest.New(t, directory.configure)
	execAndWait(t, db, `CREATE TABLE lines (id int PRIMARY KEY, n int, rated int); INSERT INTO lines VALUES (1, 5); SELECT steel.register('lines', 'rated', '(* $n 1)')`)
	directory.writeFile("rate.txt", "3,5")
	db.WaitUntil(`SELECT state = 'broken' AND reason LIKE '%JSON%' FROM steel.scripts`)
	execAndWait(t, db, `UPDATE lines SET n = 6`)
	db.ExpectRows(`SELECT rated FROM lines`, "10")
	directory.writeFile("rate.txt", "3")
	db.WaitUntil(`SELECT rated = 18 FROM lines`)
}

// flakyTripler is tripler with an Open that fails while isDown is set.
type flakyTripler struct {
	tripler
	isDown atomic.Bool
}

func (p *flakyTripler) Open(ctx context.Context, options json.RawMessage) (plugin.Definition, error) {
	if p.isDown.Load() {
		return plugin.Definition{}, errors.New("no rates today")
	}
	return p.tripler.Open(ctx, options)
}

func TestATrustedPluginIsOpenedUntilItLoads(t *testing.T) {
	t.Parallel()
	trusted, baseDirectory := &flakyTripler{}, t.TempDir()
	configure := func(c *service.Config) { c.BaseDir, c.Trusted = baseDirectory, []plugin.Plugin{trusted} }
	db := steeltest.New(t, configure)
	execAndWait(t, db, ratedLines)
	db.Service.Stop()
	trusted.isDown.Store(true)
	db.Start(configure)
	execAndWait(t, db, `UPDATE lines SET n = 7 WHERE id = 1`)
	db.ExpectRows(`SELECT rated, plain, (SELECT reason LIKE '%no rates today%' FROM steel.scripts WHERE name = 'rated') FROM lines WHERE id = 1`, "9|8|t")
	trusted.isDown.Store(false)
	db.WaitUntil(`SELECT broken = 0 FROM steel.status`)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "3") })
}
