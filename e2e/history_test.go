package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestHistoryOfALookupOverTwoHops(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE tax_classes (id int PRIMARY KEY, rate numeric);
			CREATE TABLE products (id int PRIMARY KEY, tax_class_id int REFERENCES tax_classes);
			CREATE TABLE sales (id int PRIMARY KEY, product_id int REFERENCES products, qty int, issued boolean DEFAULT false);
			INSERT INTO tax_classes VALUES (1, 0.1), (2, 0.2);
			INSERT INTO products VALUES (1, 1), (2, 2);
			INSERT INTO sales SELECT i, 1, 100 FROM generate_series(1, 6) i`,
		script:    `(* $qty (+ 1 $products.tax_classes.rate))`,
		oracleSQL: `SELECT s.qty * (1 + rate) FROM products p JOIN tax_classes c ON c.id = tax_class_id WHERE p.id = s.product_id`,
	},
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE tax_classes SET rate = 0.15 WHERE id = 1`,
		`UPDATE sales SET issued = true WHERE id = 2`,
		`UPDATE products SET tax_class_id = 2 WHERE id = 1`,
		// A change after the freezing statement, in the same transaction, is included.
		`UPDATE sales SET issued = true WHERE id = 3; UPDATE tax_classes SET rate = 0.25 WHERE id = 2`,
		`INSERT INTO tax_classes VALUES (3, 0.3); INSERT INTO products VALUES (3, 3); INSERT INTO sales VALUES (7, 3, 100, true)`,
		`UPDATE sales SET product_id = 2, qty = 1; DELETE FROM products WHERE id = 3; DELETE FROM tax_classes WHERE id = 3`,
		`UPDATE tax_classes SET rate = 0.5`)
}

func TestHistoryOfAParentAggregate(t *testing.T) {
	runHistory(t, getAggregateSchema(),
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE products SET price = price + 1`,
		`INSERT INTO lines VALUES (20, 2, 1, 50); UPDATE sales SET issued = true WHERE id = 2; UPDATE lines SET qty = qty + 1`,
		`INSERT INTO sales VALUES (5, true); INSERT INTO lines VALUES (21, 5, 1, 3), (22, 5, 2, 4)`,
		`INSERT INTO lines SELECT 30 + id, id, 2, 70 FROM sales`,
		`UPDATE products SET price = price * 2`)
}

func TestHistoryOfChildrenThatAreLaterMovedOrDeleted(t *testing.T) {
	runHistory(t, getAggregateSchema(),
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE lines SET sale_id = 2 WHERE id = 12`,
		`UPDATE sales SET issued = true WHERE id = 2`,
		`DELETE FROM lines WHERE id IN (4, 12); UPDATE lines SET sale_id = 1 WHERE id = 2`,
		`UPDATE sales SET issued = true WHERE id = 3`,
		`UPDATE lines SET id = id + 100, sale_id = 4 WHERE sale_id = 3`,
		`DELETE FROM lines WHERE sale_id = 2; DELETE FROM sales WHERE id = 2`)
}

// Sale 1 keeps its value through the cascade alone. The others fail their test and pass it again after it.
func TestHistoryOfAParentThatGetsANewKeyAndThenFailsItsTest(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE sales (id int PRIMARY KEY, price int DEFAULT 10);
			CREATE TABLE payments (id int PRIMARY KEY, sale_id int REFERENCES sales ON UPDATE CASCADE, paid int DEFAULT 1);
			INSERT INTO sales VALUES (1), (2), (3)`,
		script: `$price`, oracleSQL: `price`,
		frozenWhen: `(> (coalesce (steel_related_aggregate "sum" "payments" "paid") 0) 1)`,
		frozenSQL:  `(SELECT sum(paid) FROM payments WHERE sale_id = s.id) > 1`,
	},
		`INSERT INTO payments SELECT i, (i + 1) / 2 FROM generate_series(1, 6) i`,
		`UPDATE sales SET price = 20`,
		`UPDATE sales SET id = id + 10; UPDATE payments SET paid = 0 WHERE id = 3; UPDATE payments SET paid = 1 WHERE id = 3;
		DELETE FROM payments WHERE id = 5; INSERT INTO payments VALUES (7, 13)`,
		`UPDATE sales SET price = 30`)
}

func TestHistoryOfABalance(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE moves (id int PRIMARY KEY, sku text, qty int);
			CREATE TABLE sales (id int PRIMARY KEY, sku text, issued boolean DEFAULT false);
			INSERT INTO moves VALUES (1, 'bolt', 1), (2, 'nut', 2);
			INSERT INTO sales SELECT i, 'bolt' FROM generate_series(1, 4) i;
			SELECT steel.register_posting('moves', 'stock', '(quantity-add $sku $qty)', profile => 'stock')`,
		script:    `(quantity-balance $sku #:profile "stock")`,
		oracleSQL: `SELECT coalesce(sum(qty), 0) FROM moves WHERE sku = s.sku`,
	},
		`INSERT INTO moves VALUES (3, 'bolt', 4)`,
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE sales SET issued = true WHERE id = 2; UPDATE moves SET sku = 'bolt' WHERE id = 2`,
		`DELETE FROM moves WHERE id = 3`,
		`INSERT INTO moves VALUES (4, 'washer', 8); UPDATE sales SET issued = true, sku = 'washer' WHERE id = 3`,
		`UPDATE moves SET qty = qty * 100`)
}

// The stream omits a TOASTed value that an UPDATE leaves unchanged.
func TestHistoryOfUnchangedToastedInputs(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, price int, body text);
			CREATE TABLE sales (id int PRIMARY KEY, product_id int REFERENCES products, body text, issued boolean DEFAULT false);
			ALTER TABLE products ALTER body SET STORAGE EXTERNAL;
			ALTER TABLE sales ALTER body SET STORAGE EXTERNAL;
			INSERT INTO products VALUES (1, 1, repeat('p', 10000));
			INSERT INTO sales SELECT i, 1, repeat('s', 10000 + 100 * i) FROM generate_series(1, 4) i`,
		script:    `(+ (string-length $body) (string-length $products.body) $products.price)`,
		oracleSQL: `SELECT length(s.body) + length(p.body) + price FROM products p WHERE id = s.product_id`,
	},
		`UPDATE products SET price = 2; UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE sales SET body = body || repeat('t', 3000); UPDATE products SET body = repeat('q', 20000)`,
		`UPDATE products SET price = 3`,
		`UPDATE sales SET issued = true WHERE id = 2`,
		`UPDATE sales SET issued = true, id = 30 WHERE id = 3`,
		`UPDATE sales SET body = 'short'; UPDATE products SET body = 'short'`)
}

// Before PostgreSQL 18, the stream omits generated columns.
func TestHistoryOfGeneratedColumns(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, cost numeric, price numeric GENERATED ALWAYS AS (cost * 1.5) STORED);
			CREATE TABLE sales (id int PRIMARY KEY, product_id int REFERENCES products, boxes int, status text DEFAULT 'draft',
				qty int GENERATED ALWAYS AS (boxes * 12) STORED, issued boolean GENERATED ALWAYS AS (status = 'issued') STORED);
			INSERT INTO products VALUES (1, 10);
			INSERT INTO sales SELECT i, 1, i FROM generate_series(1, 4) i`,
		script:    `(* $qty $products.price)`,
		oracleSQL: `qty * (SELECT price FROM products WHERE id = s.product_id)`,
	},
		`UPDATE sales SET status = 'issued', boxes = 7 WHERE id = 1`,
		`UPDATE products SET cost = 11`,
		`UPDATE sales SET status = 'issued' WHERE id = 2; INSERT INTO sales VALUES (5, 1, 5, 'issued')`,
		`UPDATE products SET cost = 12; UPDATE sales SET boxes = boxes + 1`)
}

// The stored tax is stale in every row image, as net has not been written yet.
func TestHistoryOfAColumnGeneratedFromAComputedColumn(t *testing.T) {
	schema := getPriceSchema()
	schema.ddl += `;
		ALTER TABLE sales ADD net numeric, ADD tax numeric GENERATED ALWAYS AS (round(net * 0.19, 2)) STORED;
		SELECT steel.register('sales', 'net', '(* $qty $products.price)')`
	schema.script = `(+ $net $tax)`
	schema.oracleSQL = `SELECT s.qty * price + round(s.qty * price * 0.19, 2) FROM products WHERE id = s.product_id`
	runHistory(t, schema,
		`UPDATE sales SET qty = 9, issued = true WHERE id = 1`,
		`UPDATE products SET price = price + 1`,
		`UPDATE sales SET issued = true WHERE id = 2; INSERT INTO sales VALUES (7, 1, 7, true)`,
		`UPDATE products SET price = price + 1; UPDATE sales SET qty = qty + 1`)
}

// The stream omits the old value of a unique column.
func TestHistoryOfAForeignKeyToAUniqueColumn(t *testing.T) {
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, sku text UNIQUE, price int);
			CREATE TABLE sales (id int PRIMARY KEY, sku text REFERENCES products (sku) INITIALLY DEFERRED, issued boolean DEFAULT false);
			INSERT INTO products VALUES (1, 'a', 10), (2, 'b', 200);
			INSERT INTO sales SELECT i, 'a' FROM generate_series(1, 5) i`,
		script:    `$products.price`,
		oracleSQL: `SELECT price FROM products WHERE sku = s.sku`,
	},
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE products SET sku = NULL WHERE id = 1; UPDATE products SET sku = 'a' WHERE id = 2; UPDATE products SET sku = 'b' WHERE id = 1`,
		`UPDATE sales SET issued = true WHERE id = 2`,
		`UPDATE products SET id = 9, price = 201 WHERE id = 2`,
		`UPDATE sales SET issued = true WHERE id = 3`,
		`DELETE FROM products WHERE sku = 'a'; INSERT INTO products VALUES (3, 'a', 3000); UPDATE sales SET issued = true WHERE id = 4`,
		`UPDATE products SET price = 40000`)
}

// Equal keys of these types can differ in their text.
func TestHistoryWithNonCanonicalKeys(t *testing.T) {
	t.Parallel()
	for sqlType, keys := range map[string]struct{ a, alias, b, c string }{
		"numeric": {"1.0", "1.00", "2.50", "3"},
		"char(5)": {"ab", "ab ", "cd", "ef"},
		"citext":  {"Ann", "aNN", "Bob", "CY"},
	} {
		fill := strings.NewReplacer(":type", sqlType, ":alias", "'"+keys.alias+"'", ":a", "'"+keys.a+"'", ":b", "'"+keys.b+"'", ":c", "'"+keys.c+"'").Replace
		t.Run(sqlType, func(t *testing.T) {
			runHistory(t, historySchema{
				ddl: fill(`
					CREATE EXTENSION citext;
					CREATE TABLE products (id :type PRIMARY KEY, price int);
					CREATE TABLE sales (id :type PRIMARY KEY, product_id :type REFERENCES products, qty int, issued boolean DEFAULT false);
					INSERT INTO products VALUES (:a, 10);
					INSERT INTO sales VALUES (:a, :alias, 1), (:b, :a, 2)`),
				script:    `(* $qty $products.price)`,
				oracleSQL: `qty * (SELECT price FROM products WHERE id = s.product_id)`,
			},
				fill(`UPDATE sales SET issued = true WHERE id = :a`),
				fill(`UPDATE products SET id = :alias, price = 11; UPDATE sales SET id = :alias WHERE id = :a`),
				fill(`UPDATE sales SET issued = true WHERE id = :b`),
				fill(`UPDATE sales SET id = :c WHERE id = :b; DELETE FROM sales WHERE id = :a; UPDATE products SET price = 12`),
				fill(`INSERT INTO sales VALUES (:a, :a, 5, true)`),
				`UPDATE products SET price = 13`)
		})
	}
}

// Each run of bulkUpdate exceeds logical_decoding_work_mem, so the server streams the changes before they are rolled back.
func TestHistoryIgnoresRolledBackSavepointsOfAStreamedTransaction(t *testing.T) {
	const bulkUpdate = `UPDATE sales SET qty = qty + 1 WHERE id > 100`
	schema := getPriceSchema()
	schema.ddl += `; INSERT INTO sales SELECT i, 1, 1 FROM generate_series(101, 1600) i`
	runHistory(t, schema,
		`UPDATE sales SET issued = true WHERE id = 1`,
		`UPDATE products SET price = price + 1;
		SAVEPOINT a; UPDATE sales SET issued = NOT issued WHERE id <= 2; DELETE FROM sales WHERE id = 4; UPDATE products SET price = 0;`+bulkUpdate+`; ROLLBACK TO a;
		SAVEPOINT b; UPDATE sales SET issued = true WHERE id IN (3, 4);`+bulkUpdate+`;
		SAVEPOINT c; UPDATE sales SET qty = 99;`+bulkUpdate+`; ROLLBACK TO c; RELEASE b`,
		`UPDATE products SET price = price + 1`)
}

func TestHistoryOfALargeTransaction(t *testing.T) {
	runHistory(t, getPriceSchema(),
		`INSERT INTO sales SELECT i, 1 + i % 2, 1 + i % 7, i % 10 > 0 FROM generate_series(101, 30100) i; UPDATE products SET price = price + 1`,
		`UPDATE products SET price = price + 1`)
}

func TestHistoryAcrossTruncate(t *testing.T) {
	runHistory(t, getAggregateSchema(),
		`UPDATE products SET price = price + 1; UPDATE sales SET issued = true WHERE id = 1`,
		`TRUNCATE lines`,
		`INSERT INTO lines VALUES (1, 2, 1, 5); UPDATE sales SET issued = true WHERE id = 2`,
		`TRUNCATE sales, lines`,
		`INSERT INTO sales VALUES (1, true), (2, false); INSERT INTO lines VALUES (1, 1, 2, 3), (2, 2, 1, 4)`,
		`UPDATE products SET price = price + 1`)
}

// VACUUM FULL changes the tables' filenodes and no row.
func TestHistoryAcrossVacuumFull(t *testing.T) {
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		f := newHistoryFixture(t, db, getAggregateSchema())
		write(func() {
			f.commit(`UPDATE sales SET issued = true WHERE id = 1`, `UPDATE products SET price = price + 1`)
			f.Exec(`VACUUM FULL products, sales, lines`)
			f.commit(`UPDATE sales SET issued = true WHERE id = 2`, `UPDATE products SET price = price + 1; DELETE FROM lines WHERE id < 6`)
		})
		f.checkHistory()
	})
}

// The registration is vetted while the service runs, and commits between the two freezes.
func TestHistoryAcrossARegistration(t *testing.T) {
	t.Parallel()
	for name, registration := range map[string]string{
		"another column": `SELECT steel.register('sales', 'unit_price', '$products.price')`,
		"replaced script": `SELECT steel.register('sales', 'amount', '(* 2 $qty $products.price)', frozen_when => '$issued');
			UPDATE script_factor SET factor = 2`,
	} {
		t.Run(name, func(t *testing.T) {
			runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
				schema := getPriceSchema()
				schema.ddl += `; ALTER TABLE sales ADD unit_price int; CREATE TABLE script_factor AS SELECT 1 AS factor`
				schema.oracleSQL += ` * (TABLE script_factor)`
				f := newHistoryFixture(t, db, schema)
				migration := db.As(db.Owner)
				migration.Exec(`BEGIN;` + registration)
				write(func() {
					f.commit(`UPDATE sales SET issued = true, qty = 9 WHERE id = 1`, `UPDATE products SET price = price + 1`)
					migration.Exec(`COMMIT`)
					f.commit(`UPDATE sales SET issued = true WHERE id = 2`, `UPDATE products SET price = price + 1`)
				})
				f.checkHistory()
			})
		})
	}
}

// The worker is held in a write-back, so it finds both registrations and the commits between them at once.
func TestHistoryAcrossTwoRegistrationsWhileTheWorkerIsBusy(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	schema := getPriceSchema()
	schema.ddl += `; ALTER TABLE sales ADD unit_price int; CREATE TABLE script_factor AS SELECT 1 AS factor;
		CREATE TABLE notes (id int PRIMARY KEY, n int, doubled int);` + formatWriteBackGate("notes") + `;
		SELECT steel.register('notes', 'doubled', '(* 2 $n)')`
	schema.oracleSQL += ` * (TABLE script_factor)`
	f := newHistoryFixture(t, db, schema)
	db.Exec(`INSERT INTO notes VALUES (1, 1)`)
	db.WaitUntil(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep' AND clock_timestamp() - query_start > '500 ms')`)
	f.commit(`SELECT steel.register('sales', 'unit_price', '$products.price')`,
		`UPDATE sales SET issued = true, qty = 9 WHERE id = 1`,
		`SELECT steel.register('sales', 'amount', '(* 2 $qty $products.price)', frozen_when => '$issued'); UPDATE script_factor SET factor = 2`,
		`UPDATE sales SET issued = true WHERE id = 2`)
	db.WaitUntil(`SELECT pending >= 3 FROM steel.status`)
	db.Exec(`UPDATE gates SET is_open = true`)
	f.checkHistory()
}

// formatWriteBackGate returns a trigger that holds write-back to table until gates.is_open is true.
func formatWriteBackGate(table string) string {
	return `
		CREATE TABLE gates AS SELECT false AS is_open;
		CREATE FUNCTION wait_for_gate() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN WHILE NOT (SELECT is_open FROM gates) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW; END $$;
		CREATE TRIGGER gate BEFORE UPDATE ON ` + table + ` FOR EACH ROW WHEN (steel.is_writeback()) EXECUTE FUNCTION wait_for_gate()`
}

// formatWriteBackDelay returns a trigger that delays write-back by 1 ms for each row of table that passes condition.
func formatWriteBackDelay(table, condition string) string {
	return fmt.Sprintf(`
		CREATE FUNCTION delay_write_back() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.001); RETURN NEW; END $$;
		CREATE TRIGGER delay BEFORE UPDATE ON %s FOR EACH ROW WHEN (steel.is_writeback() AND %s) EXECUTE FUNCTION delay_write_back()`, table, condition)
}

func TestHistoryAcrossAKillInMidBacklog(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	f := newHistoryFixture(t, db, getPriceSchema())
	execAndWait(t, db, formatWriteBackDelay("sales", "NEW.id % 2 = 0"))
	db.Service.Stop()
	for first := 101; first < 2100; first += 50 {
		f.commit(fmt.Sprintf(`INSERT INTO sales SELECT i, 1 + i %% 2, 3, true FROM generate_series(%d, %[1]d + 49) i`, first),
			`UPDATE products SET price = price + 1`)
	}
	process := db.Spawn()
	db.WaitUntil(`SELECT count(amount) > 0 FROM sales WHERE id > 100`)
	process.Kill()
	if steeltest.Scalar[bool](db, `SELECT count(amount) = count(*) FROM sales`) {
		t.Fatal("the service finished the backlog before it was killed")
	}
	f.commit(`UPDATE sales SET issued = true WHERE id = 1`, `UPDATE products SET price = price + 1`)
	db.Start()
	f.checkHistory()
}

func TestHistoryOfAThawAndRefreezeInOneTransaction(t *testing.T) {
	t.Parallel()
	t.Run("own column", func(t *testing.T) {
		runHistory(t, getPriceSchema(),
			`UPDATE sales SET issued = true`,
			`UPDATE products SET price = price + 1`,
			`UPDATE sales SET issued = false WHERE id = 1; UPDATE sales SET qty = 50 WHERE id <= 2; UPDATE sales SET issued = true`,
			`UPDATE sales SET issued = NULL WHERE id = 3; UPDATE sales SET issued = true; UPDATE products SET price = price + 1`,
			`UPDATE products SET price = price + 1`)
	})
	t.Run("parent column", func(t *testing.T) {
		runHistory(t, getOrderSchema(),
			`UPDATE orders SET issued = true`,
			`UPDATE products SET price = price + 1`,
			`UPDATE orders SET issued = false WHERE id = 1; UPDATE sales SET qty = qty + 50; UPDATE orders SET issued = true`,
			// Sale 4 passes through an open order, and sale 5 goes directly to another issued one.
			`INSERT INTO orders VALUES (3); UPDATE sales SET order_id = 3 WHERE id = 4; UPDATE sales SET order_id = 1 WHERE id IN (4, 5)`,
			`UPDATE products SET price = price + 1`)
	})
}

// The stream has the parent's change before the children's, but no statement leaves frozen_when failing.
func TestHistoryIsNotThawedByACascade(t *testing.T) {
	runHistory(t, getOrderSchema(),
		`UPDATE orders SET issued = true`,
		`UPDATE products SET price = price + 1`,
		`UPDATE orders SET id = 9 WHERE id = 1`,
		`DELETE FROM orders WHERE id = 2`)
}
