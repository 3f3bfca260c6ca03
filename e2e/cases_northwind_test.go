//go:build northwind

package e2e

import (
	"os"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// Northwind has a licence of its own, so it is not in this repository. Take northwind.sql from
// github.com/pthom/northwind_psql and run:
//
//	PGSTEEL_NORTHWIND=/path/to/northwind.sql go test -tags northwind -run Northwind ./e2e
func TestNorthwind(t *testing.T) {
	file := os.Getenv("PGSTEEL_NORTHWIND")
	if file == "" {
		t.Fatal("set PGSTEEL_NORTHWIND to the path of northwind.sql")
	}
	db := steeltest.New(t)
	db.Psql(file)
	db.Exec(`
		ALTER TABLE order_details ADD amount numeric(14,2);
		ALTER TABLE orders ADD subtotal numeric(14,2);
		ALTER TABLE customers ADD sales numeric(14,2);
		SELECT steel.register('order_details', 'amount', '(* $unit_price $quantity (- 1 $discount))');
		SELECT steel.register('orders', 'subtotal', '(steel_related_aggregate "sum" "order_details" "amount")');
		SELECT steel.register('customers', 'sales', '(steel_related_aggregate "sum" "orders" "subtotal")');
		SELECT steel.register_posting('order_details', 'stock', '(quantity-subtract $product_id $quantity)');
		CREATE VIEW expected AS
		SELECT order_id, product_id, round(unit_price::text::numeric * quantity * (1 - discount::text::numeric), 2) AS amount FROM order_details`)
	db.Wait()
	db.ExpectRows(`SELECT count(*), sum(amount) FROM order_details`, "2155|1265793.29")
	db.ExpectRows(`SELECT sales FROM customers WHERE customer_id = 'QUICK'`, "110277.32")
	db.ExpectRows(`SELECT count(*), sum(delta) FROM steel.ledger_entries`, "2155|-51317")

	db.Exec(`SELECT setseed(0.7)`)
	for range 10 {
		for _, edit := range []string{
			`UPDATE order_details SET quantity = 1 + random() * 99, discount = round(random() * 25) / 100 WHERE random() < 0.05`,
			`UPDATE order_details SET unit_price = round(random() * 9999) / 100 WHERE random() < 0.05`,
			`DELETE FROM order_details WHERE random() < 0.02`,
			`INSERT INTO order_details SELECT order_id, 1 + random() * 76, 9.95, 3, 0.15 FROM orders WHERE random() < 0.05 ON CONFLICT DO NOTHING`,
			`UPDATE order_details d SET order_id = order_id + 1 WHERE random() < 0.03 AND order_id < 11077
				AND NOT EXISTS (SELECT FROM order_details WHERE (order_id, product_id) = (d.order_id + 1, d.product_id))`,
			`UPDATE orders SET customer_id = (SELECT customer_id FROM customers ORDER BY random() LIMIT 1) WHERE random() < 0.03`,
			`UPDATE orders SET customer_id = NULL WHERE random() < 0.005`,
		} {
			db.Exec(edit)
		}
		db.Wait()
		db.ExpectSameRows(`SELECT order_id, product_id, amount FROM order_details`, `TABLE expected`)
		db.ExpectSameRows(`SELECT order_id, subtotal FROM orders`,
			`SELECT order_id, coalesce(sum(amount), 0) FROM orders LEFT JOIN expected USING (order_id) GROUP BY 1`)
		db.ExpectSameRows(`SELECT customer_id, sales FROM customers`,
			`SELECT customer_id, coalesce(sum(amount), 0) FROM customers LEFT JOIN orders USING (customer_id) LEFT JOIN expected USING (order_id) GROUP BY 1`)
		expectBalances(t, db, `SELECT 'public', product_id, -quantity FROM order_details`)
		db.ExpectRows(`TABLE steel.errors`)
	}
}
