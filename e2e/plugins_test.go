package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/service"
)

// pluginDirectory holds an isolated plugin, a file rate.txt that it may read, and a directory "state" that it may also write.
// Writable files are not watched, so a test can change state/mode without causing a recomputation.
type pluginDirectory struct {
	t         *testing.T
	dir       string
	timeoutMs int
}

func newPluginDirectory(t *testing.T, definition string) *pluginDirectory {
	f := &pluginDirectory{t: t, dir: t.TempDir(), timeoutMs: 120_000}
	if err := os.Mkdir(filepath.Join(f.dir, "state"), 0o700); err != nil {
		t.Fatal(err)
	}
	f.writeFile("rate.txt", "2")
	f.writeFile("state/mode", "fine")
	f.writeFile("state/log", "")
	f.writePlugin(definition)
	return f
}

func (f *pluginDirectory) writePlugin(definition string) {
	f.writeFile("plugin.js", `export default ({ dir }, steel) => {
		const read = (name) => Deno.readTextFileSync(dir + "/" + name);
		const log = (line) => Deno.writeTextFileSync(dir + "/state/log", line + "\n", { append: true });
		return { name: "rates", `+definition+` };
	}`)
}

// writeFile replaces a file at once, so that the plugin never reads half of it.
func (f *pluginDirectory) writeFile(name, text string) {
	temporaryPath := filepath.Join(f.dir, "draft")
	if err := os.WriteFile(temporaryPath, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
	if err := os.Rename(temporaryPath, filepath.Join(f.dir, name)); err != nil {
		f.t.Fatal(err)
	}
}

// waitForLogEntry returns once the plugin has logged a line that contains text.
func (f *pluginDirectory) waitForLogEntry(text string) {
	pgtest.WaitUntil(f.t, "the plugin logs "+text, func() bool {
		seen, err := os.ReadFile(filepath.Join(f.dir, "state/log"))
		return err == nil && strings.Contains(string(seen), text)
	})
}

func (f *pluginDirectory) configure(c *service.Config) {
	c.BaseDir = f.dir
	c.Plugins = []plugin.Config{{
		Package: "./plugin.js", TimeoutMs: f.timeoutMs, Options: map[string]any{"dir": f.dir},
		Permissions: plugin.Permissions{Read: []string{"./rate.txt", "./state"}, Write: []string{"./state"}},
	}}
}

const (
	flakyRatePlugin = `functions: { rate: (n) => {
		const mode = n === 13 ? read("state/mode") : "fine";
		log(mode);
		if (mode === "throw") throw new Error("no rate today");
		if (mode === "exit") Deno.exit(3);
		while (mode === "hang");
		return n * Number(read("rate.txt"));
	} }`
	ratedLines = `
		CREATE TABLE orders (id int PRIMARY KEY, total int);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, n int, rated int, plain int);
		INSERT INTO orders VALUES (1), (2);
		INSERT INTO lines VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3);
		SELECT steel.register('lines', 'rated', '(rate (rate $n))'), steel.register('lines', 'plain', '(+ $n 1)'),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" (+ $lines.rated (rate 1)))')`
)

func expectRated(t *testing.T, db *steeltest.DB, rate string) {
	t.Helper()
	db.ExpectSameRows(`SELECT id, rated, plain FROM lines`, `SELECT id, n * rate * rate, n + 1 FROM lines, (SELECT `+rate+`) r (rate)`)
	db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT order_id, sum(n * rate * rate + rate) FROM lines, (SELECT `+rate+`) r (rate) GROUP BY 1`)
}

func TestPluginFunctionsAreFollowedWhenThePluginChanges(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, flakyRatePlugin)
	db := steeltest.New(t, directory.configure)
	db.Exec(ratedLines)
	db.ExpectError(`SELECT steel.register('lines', 'rated', '(rate 1 2)')`, "rate takes 1 argument")
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "2") }, `INSERT INTO lines SELECT i, 1 + i % 2, i FROM generate_series(4, 500) i`)

	directory.writeFile("rate.txt", "30")
	db.WaitUntil(`SELECT rated = 900 FROM lines WHERE id = 1`)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "30") })

	db.Service.Stop()
	directory.writePlugin(`functions: { rate: (n) => n * 5 }`)
	db.Start(directory.configure)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "5") })

	// Without the plugin its scripts are broken and keep their values, and the other scripts continue.
	db.Service.Stop()
	db.Start()
	execAndWait(t, db, `UPDATE lines SET n = 7 WHERE id = 1`)
	db.ExpectRows(`SELECT state, reason LIKE '%rate%' FROM steel.scripts WHERE name = 'rated'`, "broken|t")
	db.ExpectRows(`SELECT rated, plain FROM lines WHERE id = 1`, "25|8")
	db.Service.Stop()
	db.Start(directory.configure)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "5") })
}

func TestPluginTransformsApplyToTheirColumns(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, `columns: ["lines.net"],
		transformAst: (ast) => JSON.parse(JSON.stringify(ast).replace('"name":"times"', '"name":"*"').replace('"name":"abs"', '"name":"displayln"')),
		transformValue: (value) => Math.ceil(value)`)
	db := steeltest.New(t, directory.configure)
	db.Exec(pricedLines + `; SELECT steel.register('lines', 'net', '(times $qty $price)'), steel.register('lines', 'gross', '(abs (* $net 1.25))')`)
	db.ExpectError(`SELECT steel.register('lines', 'net', '(abs $qty)')`, "displayln")
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, net, gross FROM lines`, `SELECT id, ceil(qty * price), ceil(qty * price) * 1.25 FROM lines`)
	}, `UPDATE lines SET qty = qty + 1 WHERE id % 2 = 0`)
}

func TestAfterBatchReceivesEveryCommitAtLeastOnce(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, `afterBatch(batch) {
		if (read("state/mode") !== "fine") { log("refused"); throw new Error("the cache is down"); }
		for (const row of batch.rows) log([row.table, row.key.id, row.changed.net, ...row.postings.map((p) => p.account + "=" + p.delta)].join(" "));
	}`)
	db := steeltest.New(t, directory.configure)
	execAndWait(t, db, `CREATE TABLE lines (id int PRIMARY KEY, qty int, net numeric);
		SELECT steel.register('lines', 'net', '(quantity-add "sold" (* $qty 1.5))')`, `INSERT INTO lines VALUES (1, 3)`)
	directory.waitForLogEntry("public.lines 1 4.5 sold=4.5\n")

	directory.writeFile("state/mode", "down")
	execAndWait(t, db, `INSERT INTO lines VALUES (2, 5)`, `UPDATE lines SET qty = 1 WHERE id = 1`)
	directory.waitForLogEntry("refused")
	db.ExpectRows(`SELECT net FROM lines ORDER BY id`, "1.5", "7.5")
	db.Service.Stop()
	directory.writeFile("state/mode", "fine")
	db.Start(directory.configure)
	directory.waitForLogEntry("public.lines 2 7.5 sold=7.5\npublic.lines 1 1.5 sold=-3\n")
	db.Super.WaitUntil(`SELECT count(*) = 0 FROM steel.outbox`)
}

func TestAFailingPluginFailsOnlyItsRowsAndTheyRecover(t *testing.T) {
	t.Parallel()
	for mode, cause := range map[string]string{"throw": "no rate today", "exit": "plugin rates", "hang": "plugin rates"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			directory := newPluginDirectory(t, flakyRatePlugin)
			if mode == "hang" {
				directory.timeoutMs = 3000
			}
			db := steeltest.New(t, directory.configure)
			execAndWait(t, db, ratedLines)
			directory.writeFile("state/mode", mode)
			execAndWait(t, db, `UPDATE lines SET n = 13 WHERE id = 1`)
			expectFailedCells(t, db, "lines.rated 1", "orders.total 1")
			db.ExpectRows(`SELECT strpos(message, '`+cause+`') > 0, retry_at IS NOT NULL FROM steel.errors WHERE name = 'rated'`, "t|t")
			db.ExpectRows(`SELECT rated, plain FROM lines ORDER BY id`, "NULL|14", "8|3", "12|4")

			directory.writeFile("state/mode", "fine")
			db.WaitUntil(`SELECT errors = 0 FROM steel.status`)
			checkAfterEachWrite(t, db, func() { expectRated(t, db, "2") })
		})
	}
}

// The plugin's timeout exceeds the test's, so only cancellation ends the call.
func TestAHungPluginBlocksNoOtherScriptAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, flakyRatePlugin)
	db := steeltest.New(t, directory.configure)
	execAndWait(t, db, ratedLines, `CREATE TABLE notes (id int PRIMARY KEY, twice int); SELECT steel.register('notes', 'twice', '(* 2 $id)')`)
	directory.writeFile("state/mode", "hang")
	db.Exec(`UPDATE lines SET n = 13 WHERE id = 1`)
	directory.waitForLogEntry("hang")

	db.Exec(`INSERT INTO notes VALUES (21)`)
	db.WaitUntil(`SELECT twice = 42 FROM notes`)
	db.WaitUntil(`SELECT plain = 14 FROM lines WHERE id = 1`)
	db.Exec(`SET LOCAL lock_timeout = '10s'; UPDATE lines SET order_id = 2 WHERE id = 1`)

	if err := service.CancelPlugin(t.Context(), db.Conn(), "no-such-plugin"); err == nil {
		t.Error("an unknown plugin was cancelled")
	}
	directory.writeFile("state/mode", "fine")
	if err := service.CancelPlugin(t.Context(), db.Conn(), "rates"); err != nil {
		t.Fatal(err)
	}
	db.WaitUntil(`SELECT rated = 52 FROM lines WHERE id = 1`)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "2") })
}

// tripler is a trusted plugin whose function panics on 0.
type tripler struct{}

func (tripler) Name() string { return "tripler" }

func (tripler) Open(context.Context, json.RawMessage) (plugin.Definition, error) {
	triple := func(args []plugin.Value) (plugin.Value, error) {
		n, _ := args[0].Int64()
		return plugin.Int(3 * n * n / n), nil
	}
	return plugin.Definition{Version: "1", Functions: map[string]plugin.Function{"rate": {MinArgs: 1, MaxArgs: 1, Call: triple}}}, nil
}

func TestATrustedPluginsPanicFailsOnlyItsRow(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t, func(c *service.Config) { c.Trusted = []plugin.Plugin{tripler{}} })
	execAndWait(t, db, ratedLines, `UPDATE lines SET n = 0 WHERE id = 3`)
	expectFailedCells(t, db, "lines.rated 3", "orders.total 2")
	execAndWait(t, db, `UPDATE lines SET n = 4 WHERE id = 3`)
	checkAfterEachWrite(t, db, func() { expectRated(t, db, "3") })
}
