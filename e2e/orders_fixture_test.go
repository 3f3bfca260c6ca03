package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// The orders fixture is the smallest schema that has every kind of row state: a lookup, a
// running total, an indexed aggregate and a posting.
const (
	ordersParentTables = `
		CREATE TABLE products (id int PRIMARY KEY, rate numeric);
		CREATE TABLE orders (id int PRIMARY KEY, note text, total numeric, biggest numeric);
		INSERT INTO products SELECT i, i / 10.0 FROM generate_series(1, 3) i;
		INSERT INTO orders (id) SELECT generate_series(1, 4);`
	ordersLinesTable = `
		CREATE TABLE lines (
			id int PRIMARY KEY,
			order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE,
			product_id int NOT NULL REFERENCES products ON UPDATE CASCADE,
			qty numeric NOT NULL,
			gross numeric)`
	ordersLineRows = `
		INSERT INTO lines SELECT i, 1 + i % 3, 1 + i / 2 % 3, i FROM generate_series(1, 12) i;`
	ordersScripts = `
		SELECT steel.register('lines', 'gross', '(* $qty (+ 1 $products.rate))', overwrite => true);
		SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "gross")', overwrite => true);
		SELECT steel.register('orders', 'biggest', '(steel_related_aggregate "max" "lines" "gross")', overwrite => true);
		SELECT steel.register_posting('lines', 'stock', '(quantity-add $product_id $qty)');`
)

// newOrdersFixture returns a database with the orders fixture computed, and marks the test as parallel.
func newOrdersFixture(t *testing.T) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := steeltest.New(t)
	setUpOrders(db.Session)
	return db
}

func setUpOrders(s *steeltest.Session) {
	s.Exec(ordersParentTables + ordersLinesTable + ";" + ordersLineRows + ordersScripts)
	checkOrders(s)
	s.ExpectRows(`SELECT count(gross) FROM lines`, "12")
}

// checkOrders waits, and then compares every column, balance and row's entries with plain SQL.
// Steps may empty the tables.
func checkOrders(s *steeltest.Session) {
	s.Wait()
	s.ExpectRows(`SELECT table_name, name, state, reason FROM steel.scripts WHERE state <> 'live'`)
	s.ExpectRows(`SELECT table_name, name, row_key, message FROM steel.errors`)
	const gross = `SELECT l.id, order_id, qty * (1 + rate) AS gross FROM lines l LEFT JOIN products p ON p.id = product_id`
	s.ExpectSameRowsAllowEmpty(`SELECT id, order_id, gross FROM lines`, gross)
	s.ExpectSameRowsAllowEmpty(`SELECT id, total, biggest FROM orders`,
		`SELECT o.id, coalesce(sum(g.gross), 0), max(g.gross) FROM orders o LEFT JOIN (`+gross+`) g ON g.order_id = o.id GROUP BY o.id`)
	s.ExpectSameRowsAllowEmpty(`SELECT account, quantity FROM steel.ledger_balances WHERE quantity <> 0`,
		`SELECT product_id::text, sum(qty) FROM lines GROUP BY 1 HAVING sum(qty) <> 0`)
	s.ExpectSameRowsAllowEmpty(`SELECT row_key ->> 'id', account, sum(delta) FROM steel.ledger_entries GROUP BY 1, 2 HAVING sum(delta) <> 0`,
		`SELECT id::text, product_id::text, qty FROM lines WHERE qty <> 0`)
}

// runOrdersSteps commits each step and calls checkOrders after it.
func runOrdersSteps(s *steeltest.Session, steps ...string) {
	for _, step := range steps {
		s.Exec(step)
		checkOrders(s)
	}
}

// execWhileStopped stops the service, commits each step, and starts the service again.
func execWhileStopped(db *steeltest.DB, steps ...string) {
	db.Service.Stop()
	for _, step := range steps {
		db.Exec(step)
	}
	db.Start()
}

// failedCellsQuery lists the cells in steel.errors, as table|name|id.
const failedCellsQuery = `SELECT table_name, name, row_key ->> 'id' FROM steel.errors ORDER BY 1, 2, 3`
