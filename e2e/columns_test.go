package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

func TestOwnRowColumnsAreReadAsStored(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE SCHEMA "Back Office";
		CREATE TABLE "Back Office"."Order ""Lines" (id int PRIMARY KEY, qty int, "Unit Price" numeric, discount numeric,
			tripled numeric, "Net; €" numeric(14,2), discounted boolean, size text, passed numeric);
		INSERT INTO "Back Office"."Order ""Lines" VALUES (1, 3, 0.335, NULL), (2, NULL, 1, 0), (3, -1, 0.005, 0.5), (4, 12, 2.5, 0.1);
		CREATE VIEW l AS TABLE "Back Office"."Order ""Lines";
		SELECT steel.register('"Back Office"."Order ""Lines"', col, script) FROM (VALUES
			('tripled', '(* 3 |$Net; €|)'),
			('Net; €', '(* (steel_get_column "Order \"Lines" "qty") |$Unit Price| (- 1 (coalesce $discount 0)))'),
			('discounted', '(has-var? "discount")'),
			('size', '(cond ((> $qty 10) "bulk") ((not (> $qty 0)) "return"))'),
			('passed', '(+ $discount 1)')) s (col, script)`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, "Net; €", tripled, discounted, size, passed FROM l`, `
			SELECT id, net, 3 * net, discount IS NOT NULL, CASE WHEN qty > 10 THEN 'bulk' WHEN NOT qty > 0 THEN 'return' END, discount + 1
			FROM l, round(qty * "Unit Price" * (1 - coalesce(discount, 0)), 2) net`)
	},
		`UPDATE l SET qty = 11, discount = NULL WHERE id = 2`,
		`UPDATE l SET qty = NULL WHERE id = 4`,
		`UPDATE l SET "Net; €" = 99, size = 'forged'`,
		`UPDATE l SET id = id + 10, qty = qty + 1`,
		`INSERT INTO l VALUES (1, 1, 1, 1, 5, 5, false, 'forged', 5)`)
}

func TestLookupsFollowEveryHop(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE cities (id int PRIMARY KEY, name text);
		CREATE TABLE customers (region text, id int, tier int, PRIMARY KEY (region, id));
		CREATE TABLE orders (id int PRIMARY KEY, region text, customer_id int,
			bill_to int REFERENCES cities ON UPDATE CASCADE ON DELETE SET NULL, ship_to int CONSTRAINT shipping REFERENCES cities ON UPDATE CASCADE,
			FOREIGN KEY (region, customer_id) REFERENCES customers ON UPDATE CASCADE ON DELETE SET NULL);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders ON DELETE CASCADE, tier int, billed text, shipped text, region text);
		INSERT INTO cities VALUES (1, 'Brno'), (2, 'Lyon'), (3, 'Oslo');
		INSERT INTO customers VALUES ('east', 1, 1), ('west', 1, 2), ('east', 2, NULL);
		INSERT INTO orders VALUES (1, 'east', 1, 1, 2), (2, 'west', 1, 3, 2), (3, 'east', NULL, NULL, 1);
		INSERT INTO lines SELECT i, nullif(i % 4, 0) FROM generate_series(1, 12) i;
		SELECT steel.register('lines', 'tier', '$orders.customers.tier'), steel.register('lines', 'billed', '$orders.bill_to.name'),
			steel.register('lines', 'shipped', '$order_id.shipping.name'), steel.register('lines', 'region', '(steel_get_column "orders" "region")')`)
	db.ExpectError(`SELECT steel.register('lines', 'billed', '$orders.cities.name')`, "bill_to, ship_to")
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, tier, billed, shipped, region FROM lines`, `
			SELECT l.id, c.tier, b.name, s.name, o.region FROM lines l LEFT JOIN orders o ON o.id = order_id
			LEFT JOIN customers c ON (c.region, c.id) = (o.region, customer_id) LEFT JOIN cities b ON b.id = bill_to LEFT JOIN cities s ON s.id = ship_to`)
	},
		`UPDATE customers SET tier = coalesce(tier, 0) + 5`,
		`UPDATE cities SET name = upper(name) WHERE id = 2`,
		`UPDATE orders SET customer_id = 2, bill_to = ship_to WHERE id IN (1, 3)`,
		`UPDATE lines SET order_id = CASE WHEN order_id IS NULL THEN 2 WHEN order_id = 2 THEN NULL ELSE 4 - order_id END`,
		`UPDATE customers SET region = 'north' WHERE region = 'east'; UPDATE cities SET id = 9 WHERE id = 2`,
		`DELETE FROM cities WHERE id = 3; DELETE FROM customers WHERE region = 'west'`,
		`INSERT INTO customers VALUES ('west', 1, 40); UPDATE orders SET region = 'west', customer_id = 1`,
		`DELETE FROM orders WHERE id = 1`)
}

func TestForeignKeysToAUniqueColumn(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE products (id int PRIMARY KEY, sku text UNIQUE, price numeric, sold numeric);
		CREATE TABLE lines (id int PRIMARY KEY, qty int, net numeric,
			sku text REFERENCES products (sku) ON UPDATE NO ACTION ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO products VALUES (1, 'a', 1.5), (2, 'b', 20), (3, NULL, 300);
		INSERT INTO lines (id, qty, sku) VALUES (1, 1, 'a'), (2, 2, 'a'), (3, 3, 'b'), (4, 4, NULL);
		SELECT steel.register('lines', 'net', '(* $qty $products.price)'),
			steel.register('products', 'sold', '(steel_related_aggregate "sum" "lines" "net")')`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, net FROM lines`, `SELECT l.id, qty * price FROM lines l LEFT JOIN products USING (sku)`)
		db.ExpectSameRows(`SELECT id, sold FROM products`, `SELECT p.id, coalesce(sum(qty * price), 0) FROM products p LEFT JOIN lines USING (sku) GROUP BY 1`)
	},
		`UPDATE products SET price = price + 1`,
		`UPDATE products SET id = id + 10`,
		`UPDATE products SET sku = NULL WHERE id = 11; UPDATE products SET sku = 'a' WHERE id = 12; UPDATE products SET sku = 'b' WHERE id = 11`,
		`UPDATE products SET sku = 'c' WHERE id = 13; UPDATE lines SET sku = 'c' WHERE id IN (2, 4)`,
		`UPDATE products SET sku = 'z' WHERE sku = 'c'; UPDATE lines SET sku = 'z' WHERE sku = 'c'`,
		`UPDATE products SET sku = NULL WHERE sku = 'z'; INSERT INTO products VALUES (4, 'z', 7)`,
		`DELETE FROM products WHERE sku = 'z'`)
}

func TestAComputedColumnCanBeAForeignKey(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE bands (id int PRIMARY KEY, rate numeric, parcels int);
		CREATE TABLE parcels (id int PRIMARY KEY, weight int, postage numeric, band_id int REFERENCES bands);
		INSERT INTO bands VALUES (0, 1.5), (1, 1.2), (2, 0.9);
		INSERT INTO parcels SELECT i, i * 3 FROM generate_series(1, 9) i;
		SELECT steel.register('parcels', 'postage', '(* $weight $bands.rate)'), steel.register('bands', 'parcels', '(steel_related_count_rows "parcels")'),
			steel.register('parcels', 'band_id', '(quotient $weight 10)')`)
	db.ExpectError(`SELECT steel.register('parcels', 'band_id', '$bands.id')`, "PS001")
	check := func() {
		db.ExpectSameRows(`SELECT id, band_id, postage FROM parcels`, `SELECT p.id, b.id, weight * rate FROM parcels p LEFT JOIN bands b ON b.id = weight / 10`)
		db.ExpectSameRows(`SELECT id, parcels FROM bands`, `SELECT b.id, count(weight) FROM bands b LEFT JOIN parcels ON b.id = weight / 10 GROUP BY 1`)
	}
	checkAfterEachWrite(t, db, check, `UPDATE parcels SET weight = 29 - weight`, `UPDATE bands SET rate = rate * 2`,
		`UPDATE parcels SET band_id = 0`, `UPDATE parcels SET weight = NULL WHERE id = 1`)

	// The foreign key rejects a missing band, and the row is retried until the band exists.
	execAndWait(t, db, `UPDATE parcels SET weight = 35 WHERE id = 2`)
	db.ExpectRows(`SELECT band_id, postage FROM parcels WHERE id = 2`, "NULL|NULL")
	db.ExpectRows(`SELECT message LIKE '%foreign key%', retry_at IS NOT NULL FROM steel.errors WHERE name = 'band_id'`, "t|t")
	db.Exec(`INSERT INTO bands VALUES (3, 0.5)`)
	db.WaitUntil(`SELECT errors = 0 FROM steel.status`)
	checkAfterEachWrite(t, db, check)
}

func TestGeneratedColumnsAreInputs(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE orders (id int PRIMARY KEY, total numeric, large boolean GENERATED ALWAYS AS (total > 50) STORED);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, qty int, price numeric, label text,
			base numeric GENERATED ALWAYS AS (qty * price) STORED, net numeric,
			tax numeric GENERATED ALWAYS AS (net * 0.2) STORED, gross numeric);
		INSERT INTO orders VALUES (1), (2);
		INSERT INTO lines VALUES (1, 1, 2, 10), (2, 1, 1, 5), (3, 2, 9, 9);
		SELECT steel.register('lines', 'gross', '(+ $net $tax)'), steel.register('lines', 'net', '(- $base 1)'),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "tax")'),
			steel.register('lines', 'label', '(if $orders.large "large" "small")')`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, gross, label FROM lines`, `SELECT id, (qty * price - 1) * 1.2,
			CASE WHEN sum((qty * price - 1) * 0.2) OVER (PARTITION BY order_id) > 50 THEN 'large' ELSE 'small' END FROM lines`)
		db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT order_id, sum((qty * price - 1) * 0.2) FROM lines GROUP BY 1`)
	}, `UPDATE lines SET qty = 100 WHERE id = 1`, `INSERT INTO lines VALUES (4, 2, 50, 50)`, `UPDATE lines SET price = 1 WHERE id <> 2`)
}

func TestReadersOfTodayAreRecomputedAtDateRollover(t *testing.T) {
	t.Parallel()
	var now atomic.Pointer[time.Time]
	clock := func(c *service.Config) { c.Clock = func(time.Time) time.Time { return *now.Load() } }
	at := func(day, hour int) { now.Store(new(time.Date(2030, time.March, day, hour, 30, 0, 0, time.UTC))) }
	at(1, 10)
	db := steeltest.New(t, clock)
	execAndWait(t, db, `
		CREATE TABLE customers (id int PRIMARY KEY, overdue int, in_tokyo date);
		CREATE TABLE invoices (id int PRIMARY KEY, customer_id int REFERENCES customers, due_on date, late int);
		INSERT INTO customers VALUES (1);
		INSERT INTO invoices SELECT i, 1, date '2030-02-27' + i FROM generate_series(1, 5) i;
		SELECT steel.register('invoices', 'late', '(max 0 (days-between $due_on (today)))'),
			steel.register_posting('invoices', 'fee', '(quantity-add "fees" $late)'),
			steel.register('customers', 'overdue', '(steel_related_count_rows "invoices" #:where (< $invoices.due_on (today)))'),
			steel.register('customers', 'in_tokyo', '(today "Asia/Tokyo")')`)
	expected := func(utc, tokyo string) {
		db.Wait()
		db.ExpectSameRows(`SELECT id, late FROM invoices`, `SELECT id, greatest(0, '`+utc+`' - due_on) FROM invoices`)
		db.ExpectSameRows(`SELECT overdue, in_tokyo FROM customers`, `SELECT count(*), date '`+tokyo+`' FROM invoices WHERE due_on < '`+utc+`'`)
		expectBalances(t, db, `SELECT 'public', 'fees', late FROM invoices`)
	}
	expected("2030-03-01", "2030-03-01")

	// With no write and no barrier, the service must detect the date rollover itself.
	at(1, 15)
	db.WaitUntil(`SELECT in_tokyo = '2030-03-02' FROM customers`)
	expected("2030-03-01", "2030-03-02")
	at(2, 0)
	expected("2030-03-02", "2030-03-02")
	db.ExpectRows(`SELECT DISTINCT reason FROM steel.ledger_entries ORDER BY 1`, "backfill", "date turned")

	db.Service.Stop()
	at(9, 20)
	db.Start(clock)
	expected("2030-03-09", "2030-03-10")
}
