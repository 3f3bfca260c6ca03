package e2e

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// releasedCommit wrote schema version 1.
const releasedCommit = "a687dc5"

// buildReleasedBinary builds that commit from the repository's history, which a shallow clone lacks.
func buildReleasedBinary(t *testing.T) installedBinary {
	t.Helper()
	directory := t.TempDir()
	archive := filepath.Join(directory, "source.tar")
	mustOutput(t, exec.Command("git", "-C", "..", "archive", "--output", archive, releasedCommit))
	mustOutput(t, exec.Command("tar", "-x", "-f", archive, "-C", directory))
	mustOutput(t, exec.Command("go", "build", "-C", directory, "-o", "pgsteel", "./cmd/pgsteel"))
	return installedBinary(filepath.Join(directory, "pgsteel"))
}

const (
	releasedSchema = `
		CREATE TYPE priority AS ENUM ('low', 'medium', 'high');
		CREATE TABLE products (id int PRIMARY KEY, rate numeric, on_hand numeric);
		CREATE TABLE orders (id int PRIMARY KEY, issued boolean NOT NULL DEFAULT false, total numeric, top priority, mistake numeric, day date);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, product_id int REFERENCES products,
			qty numeric, priority priority, gross numeric, shipped_on date, shipped_at timestamptz);
		INSERT INTO products VALUES (1, 0.1), (2, 0.2);
		INSERT INTO orders (id) SELECT generate_series(1, 5);
		INSERT INTO lines SELECT i, 1 + i % 5, 1 + i % 2, i, (enum_range(NULL::priority))[1 + i % 3], NULL, date '2025-01-01' + i, timestamptz '2025-01-01 00:00Z' + i * interval '1 day'
		FROM generate_series(1, 40) i;
		SELECT steel.register('lines', 'gross', '(* $qty (+ 1 $products.rate))', frozen_when => '$orders.issued');
		SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "gross")');
		SELECT steel.register('orders', 'top', '(steel_related_aggregate "max" "lines" "priority")');
		SELECT steel.register('orders', 'mistake', '$id * 100');
		SELECT steel.register('products', 'on_hand', '(quantity-balance $id)', profile => 'stock');
		SELECT steel.register_posting('lines', 'stock', '(quantity-subtract $product_id $qty #:at $shipped_on)', profile => 'stock', frozen_when => '$orders.issued');
		SELECT steel.register_posting('lines', 'sales', '(quantity-add "sales" $gross #:at $shipped_at)', profile => 'money', frozen_when => '$orders.issued');
		CREATE VIEW stock_report AS SELECT account, quantity, steel.balance(profile, account, '2025-01-15') AS january FROM steel.ledger_balances WHERE profile = 'stock';
		CREATE VIEW journal AS SELECT * FROM steel.ledger_entries`

	// expected_lines follows lines in plain SQL. It keeps archived rows, and the values that frozen rows froze with.
	freezeAndArchive = `
		CREATE TABLE expected_lines AS SELECT id, order_id, product_id, qty, gross, shipped_on, shipped_at FROM lines WHERE order_id <= 2;
		UPDATE products SET rate = rate + 1;
		DELETE FROM lines WHERE order_id = 1 AND id < 20`

	backlog = `
		UPDATE lines SET qty = qty + 100 WHERE id % 4 = 0;
		DELETE FROM lines WHERE order_id = 1 AND id < 30 OR id = 3;
		INSERT INTO lines VALUES (41, 4, 1, 7, 'low', NULL, '2025-01-15', '2025-01-15 00:00Z');
		UPDATE products SET rate = 0.5 WHERE id = 2`

	expectedLines = `(TABLE expected_lines UNION ALL
		SELECT l.id, order_id, product_id, qty, qty * (1 + rate), shipped_on, shipped_at FROM lines l JOIN products p ON p.id = product_id WHERE order_id > 2) e`
)

// runReleasedService calls action while the released service runs, and then kills the service.
func runReleasedService(t *testing.T, db *steeltest.DB, released installedBinary, action func()) {
	t.Helper()
	service := released.command(t, db.DSN, "run")
	service.Stderr = t.Output()
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = service.Process.Signal(syscall.SIGKILL) // Wait reports nothing of interest after a kill.
		_ = service.Wait()
		db.WaitUntil(`SELECT NOT alive FROM steel.status`)
	}()
	db.WaitUntil(`SELECT alive FROM steel.status`)
	action()
}

func expectUpgradedResults(t *testing.T, db *steeltest.DB) {
	t.Helper()
	db.Wait()
	db.ExpectRows(failedCellsQuery)
	db.ExpectSameRows(`SELECT id, gross FROM lines`, `SELECT id, gross FROM `+expectedLines+` WHERE id IN (SELECT id FROM lines)`)
	db.ExpectSameRows(`SELECT id, total, top FROM orders`, `SELECT order_id, sum(gross), max(priority) FROM lines GROUP BY 1`)
	db.ExpectSameRows(`SELECT name, (row_key ->> 'id')::int, sum(delta) FROM journal GROUP BY 1, 2 HAVING sum(delta) <> 0`,
		`SELECT 'stock', id, -qty FROM `+expectedLines+` UNION ALL SELECT 'sales', id, gross FROM `+expectedLines)
	db.ExpectSameRows(`SELECT account::int, quantity, quantity FROM stock_report`, `SELECT product_id, -sum(qty), min(on_hand) FROM `+expectedLines+` JOIN products p ON p.id = product_id GROUP BY 1`)
	for _, zone := range []string{"Pacific/Auckland", "America/Los_Angeles", "UTC"} {
		db.Exec(`SELECT set_config('TimeZone', $1, false)`, zone)
		db.ExpectSameRows(`SELECT day, steel.balance('stock', '1', day), steel.balance('money', 'sales', day) FROM (SELECT date '2025-01-01' + generate_series(0, 41)) d (day)`,
			`SELECT day, -coalesce(sum(qty) FILTER (WHERE product_id = 1 AND shipped_on <= day), 0), coalesce(sum(gross) FILTER (WHERE shipped_at <= day), 0)
			FROM (SELECT date '2025-01-01' + generate_series(0, 41)) d (day), `+expectedLines+` GROUP BY day`)
	}
}

func TestUpgradeFromSchemaVersion1(t *testing.T) {
	usePrivatePostgres(t)
	released, current := buildReleasedBinary(t), installBinary(t)
	cluster := pgtest.Cluster(t, nil)
	for _, c := range []struct {
		name             string
		install, upgrade func(t *testing.T, db *steeltest.DB)
	}{
		{"owner", func(t *testing.T, db *steeltest.DB) { mustOutput(t, released.command(t, db.DSN, "install")) },
			func(t *testing.T, db *steeltest.DB) { mustOutput(t, current.command(t, db.Super.DSN, "install")) }},
		{"superuser", func(t *testing.T, db *steeltest.DB) { mustOutput(t, released.command(t, db.Super.DSN, "install")) },
			func(t *testing.T, db *steeltest.DB) { mustOutput(t, current.command(t, db.Super.DSN, "install")) }},
		{"extension", func(_ *testing.T, db *steeltest.DB) { db.Super.Exec(`CREATE EXTENSION steel VERSION '1'`) },
			func(_ *testing.T, db *steeltest.DB) { db.Super.Exec(`ALTER EXTENSION steel UPDATE`) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			db := createOwnedDatabase(t, cluster, c.name, "REPLICATION")
			c.install(t, db)
			runReleasedService(t, db, released, func() {
				execAndWait(t, db, releasedSchema, `UPDATE orders SET issued = true WHERE id <= 2`, freezeAndArchive)
			})
			reporter := db.Role("reporter", "")
			db.Super.Exec(`GRANT SELECT ON steel.ledger_balances TO ` + reporter.User())
			db.Exec(backlog + `; CREATE TABLE journal_before AS TABLE journal; CREATE TABLE mistakes_before AS SELECT id, mistake FROM orders`)
			db.Exec(`CREATE TABLE scripts_before AS SELECT table_name, name, script, profile, frozen_when, version FROM steel.scripts`)

			c.upgrade(t, db)
			db.ExpectSameRows(`TABLE journal`, `TABLE journal_before`)
			db.ExpectSameRows(`SELECT table_name, name, script, profile, frozen_when, version FROM steel.scripts`, `TABLE scripts_before`)
			reporter.Exec(`TABLE steel.ledger_balances`)
			if output, err := released.command(t, db.DSN, "run").CombinedOutput(); err == nil {
				t.Errorf("the released service ran on the new schema: %s", output)
			}

			db.Exec(`ALTER TABLE lines RENAME priority TO urgency; ALTER TABLE lines ADD priority priority GENERATED ALWAYS AS (urgency) STORED`)
			db.Start()
			expectUpgradedResults(t, db)
			db.ExpectRows(`SELECT script FROM steel.scripts WHERE name = 'top'`, `(steel_related_aggregate "max" "lines" "urgency")`)
			db.ExpectRows(`SELECT name, reason LIKE '%(* $id 100)%' FROM steel.scripts WHERE state <> 'live'`, "mistake|t")
			db.ExpectSameRows(`SELECT id, mistake FROM orders`, `TABLE mistakes_before`)
			// Only the open rows that the backlog changed have posted, and the slot has lost nothing.
			db.ExpectRows(`TABLE journal_before EXCEPT TABLE journal`)
			db.ExpectRows(`SELECT DISTINCT name, row_key, reason FROM (TABLE journal EXCEPT TABLE journal_before) e, CAST(row_key ->> 'id' AS int) line
				WHERE line % 5 < 2 AND line <> 41 OR NOT (line % 4 = 0 OR line IN (3, 41) OR name = 'sales' AND line % 2 = 1)`)
			db.Super.ExpectRows(`SELECT epoch FROM steel.stream`, "1")

			db.Exec(`SELECT steel.unregister('orders', 'mistake')`)
			mustOutput(t, current.command(t, db.DSN, "verify"))
			db.Exec(`UPDATE lines SET qty = qty + 1; UPDATE products SET rate = 3; SELECT steel.recompute('lines')`)
			expectUpgradedResults(t, db)
		})
	}
}

// newUpgradedHistoryFixture freezes sales 1 to 5 under the released service, commits transactions after it has stopped, and upgrades.
func newUpgradedHistoryFixture(t *testing.T, released installedBinary, transactions ...string) (f historyFixture) {
	t.Helper()
	t.Parallel()
	db := createOwnedDatabase(t, pgtest.Cluster(t, nil), "app", "REPLICATION")
	mustOutput(t, released.command(t, db.Super.DSN, "install"))
	runReleasedService(t, db, released, func() {
		f = newHistoryFixture(t, db, getPriceSchema())
		f.commit(`UPDATE sales SET issued = true WHERE id <= 5`)
		f.checkResults()
		f.commit(`UPDATE products SET price = price + 1`)
		f.checkResults()
	})
	f.commit(transactions...)
	installSchema(t, db)
	return f
}

func TestUpgradeKeepsFrozenValues(t *testing.T) {
	t.Parallel()
	released := buildReleasedBinary(t)
	for name, transactions := range map[string][]string{
		"no backlog": nil,
		"backlog": {
			`UPDATE products SET price = price + 1; UPDATE sales SET qty = qty + 10`,
			`UPDATE sales SET id = 20 WHERE id = 2; DELETE FROM sales WHERE id = 3; UPDATE sales SET issued = false WHERE id = 4`,
			`INSERT INTO sales VALUES (3, 1, 7)`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newUpgradedHistoryFixture(t, released, transactions...)
			f.Start()
			f.checkResults()

			// The values that the released service froze are protected, and new freezes are exact.
			f.Service.Stop()
			f.commit(`UPDATE sales SET amount = NULL`, `UPDATE sales SET issued = true WHERE id = 6`, `UPDATE products SET price = price + 1`)
			f.Start()
			f.checkHistory()
			execAndWait(t, f.DB, `SELECT steel.set_frozen_value('sales', 'amount', '{"id": 1}', '7')`)
			f.ExpectRows(`SELECT amount FROM sales WHERE id = 1`, "7")
		})
	}

	// Schema version 1 stored no inputs, so such a row may be listed as uncertain, but must not be silently wrong.
	t.Run("freeze in the backlog", func(t *testing.T) {
		f := newUpgradedHistoryFixture(t, released, `UPDATE sales SET issued = true WHERE id = 6`, `UPDATE products SET price = price + 1`)
		f.Start()
		f.Wait()
		f.ExpectRows(`SELECT row_key FROM steel.uncertain_freezes WHERE row_key <> '{"id": 6}'`)
		f.ExpectRows(`SELECT id, s.amount, e.amount FROM sales s JOIN expected_values e USING (row_id)
			WHERE s.amount IS DISTINCT FROM e.amount AND jsonb_build_object('id', id) NOT IN (SELECT row_key FROM steel.uncertain_freezes)`)
	})
}
