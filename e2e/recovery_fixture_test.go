package e2e

import (
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// recoveryFixture is the application of the recovery tests: a lookup, a roll-up and a stock ledger.
type recoveryFixture struct {
	*steeltest.DB
	t *testing.T
}

// recoveryChanges changes every table in every way. A stream that misses it leaves three rows to correct in the ledger.
const recoveryChanges = `
	UPDATE products SET rate = 0.25 WHERE id = 1;
	UPDATE lines SET qty = qty + 10 WHERE id = 1;
	UPDATE lines SET order_id = 4 WHERE id = 2;
	DELETE FROM lines WHERE id = 3;
	INSERT INTO lines VALUES (100, 5, 2, 7);
	INSERT INTO orders VALUES (6);`

// newRecoveryFixture starts the service, and returns once it has computed everything.
func newRecoveryFixture(t *testing.T, db *steeltest.DB) recoveryFixture {
	t.Helper()
	db.Start()
	db.Exec(`
		CREATE TABLE products (id int PRIMARY KEY, price numeric NOT NULL, rate numeric NOT NULL);
		CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2));
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, product_id int REFERENCES products, qty int, gross numeric(12,2));
		INSERT INTO products SELECT g, g * 1.99, 0.2 FROM generate_series(1, 3) g;
		INSERT INTO orders SELECT generate_series(1, 5);
		INSERT INTO lines SELECT g, 1 + g % 5, 1 + g % 3, g FROM generate_series(1, 20) g;
		SELECT steel.register('lines', 'gross', '(* $qty $products.price (+ 1 $products.rate))');
		SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "gross")');
		SELECT steel.register_posting('lines', 'stock', '(quantity-subtract $product_id $qty)')`)
	d := recoveryFixture{db, t}
	d.checkResults()
	return d
}

// newIsolatedRecoveryFixture returns the fixture in a dedicated cluster.
func newIsolatedRecoveryFixture(t *testing.T, settings map[string]string) recoveryFixture {
	t.Helper()
	return newRecoveryFixture(t, steeltest.InstallIn(t, pgtest.Cluster(t, settings)))
}

// checkResults waits for the service and compares its work with plain SQL.
func (d recoveryFixture) checkResults() {
	d.t.Helper()
	const gross = "round(qty * price * (1 + rate), 2)"
	d.Wait()
	d.ExpectRows("SELECT name, state FROM steel.scripts ORDER BY 1", "gross|live", "stock|live", "total|live")
	d.ExpectRows("TABLE steel.errors")
	d.ExpectSameRows("SELECT id, gross FROM lines", "SELECT l.id, "+gross+" FROM lines l JOIN products p ON p.id = product_id")
	d.ExpectSameRows("SELECT id, total FROM orders", "SELECT o.id, coalesce(sum("+gross+`), 0)
		FROM orders o LEFT JOIN lines l ON order_id = o.id LEFT JOIN products p ON p.id = product_id GROUP BY 1`)
	d.ExpectSameRows("SELECT (row_key -> 'id')::int, account, sum(delta) FROM steel.ledger_entries GROUP BY 1, 2 HAVING sum(delta) <> 0",
		"SELECT id, product_id::text, -qty FROM lines")
	d.ExpectSameRows("SELECT account, quantity FROM steel.ledger_balances", "SELECT product_id::text, -sum(qty) FROM lines GROUP BY 1")
}

// laterEntries are those after the backfill, which posted one for each of the 20 lines.
const laterEntries = "(SELECT * FROM steel.ledger_entries ORDER BY posted_at OFFSET 20) e"

// checkChanges checks that recoveryChanges was posted once and nothing else was, for
// one of these reasons if any are given. Then it checks that the service still follows.
func (d recoveryFixture) checkChanges(reasons ...string) {
	d.t.Helper()
	d.checkResults()
	d.ExpectRows("SELECT row_key -> 'id', account, delta::int FROM "+laterEntries+" ORDER BY 1", "1|2|-10", "3|1|3", "100|2|-7")
	for _, reason := range d.Rows("SELECT DISTINCT reason FROM " + laterEntries) {
		if len(reasons) > 0 && !slices.Contains(reasons, reason) {
			d.t.Errorf("an entry gives the reason %q, expected one of %q", reason, reasons)
		}
	}
	d.Exec("UPDATE products SET price = price + 1; UPDATE lines SET qty = 1 WHERE id = 20")
	d.checkResults()
	d.ExpectRows("SELECT reason FROM "+laterEntries+" WHERE row_key = '{\"id\": 20}'", "update")
}

// checkStreamed is checkChanges where the changes must have come from the stream, with no rescan.
func (d recoveryFixture) checkStreamed() {
	d.t.Helper()
	d.checkChanges("insert", "update", "delete")
}
