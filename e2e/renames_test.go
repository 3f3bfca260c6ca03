package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestScriptsFollowRenamedInputs(t *testing.T) {
	db := newOrdersFixture(t)
	expectResults := func(query string) {
		t.Helper()
		db.Wait()
		db.ExpectRows(brokenScriptsQuery)
		db.ExpectSameRows(`SELECT id, total FROM orders WHERE total <> 0`, query)
	}
	db.Exec(`ALTER TABLE products RENAME rate TO "tax rate"; UPDATE products SET "tax rate" = 2`)
	expectResults(`SELECT order_id, sum(3 * qty) FROM lines GROUP BY 1`)
	db.ExpectRows(`SELECT script, reads FROM steel.scripts WHERE name = 'gross'`,
		`(* $qty (+ 1 |$products.tax rate|))|{lines.qty,"products.\"tax rate\"",lines.product_id}`)

	// Two columns swap names while no service runs, and two tables get new ones.
	execWhileStopped(db,
		`ALTER TABLE lines RENAME qty TO x; ALTER TABLE lines RENAME product_id TO qty; ALTER TABLE lines RENAME x TO product_id`,
		`ALTER TABLE products RENAME TO items; CREATE SCHEMA sales; ALTER TABLE lines SET SCHEMA sales; ALTER TABLE sales.lines RENAME TO rows`,
		`UPDATE sales.rows SET product_id = product_id + 10`)
	expectResults(`SELECT order_id, sum(3 * product_id) FROM sales.rows GROUP BY 1`)
	db.ExpectSameRows(`SELECT account, quantity FROM steel.ledger_balances`, `SELECT qty::text, sum(product_id) FROM sales.rows GROUP BY 1`)
	db.ExpectRows(`SELECT DISTINCT table_name FROM steel.ledger_entries`, "sales.rows")
}

func TestScriptStaysWithARenamedInputWhoseNameIsTaken(t *testing.T) {
	db := newOrdersFixture(t)
	const swap = `ALTER TABLE products ADD next numeric DEFAULT 5; ALTER TABLE products RENAME rate TO old; ALTER TABLE products RENAME next TO rate;`
	execAndWait(t, db, swap)
	db.ExpectSameRows(`SELECT id, gross FROM lines`, `SELECT l.id, qty * (1 + old) FROM lines l JOIN products p ON p.id = product_id`)
	runOrdersSteps(db.Session, ordersScripts)
	// The same text, registered in the transaction that renames, means the new column.
	runOrdersSteps(db.Session, `ALTER TABLE products DROP old; UPDATE products SET rate = 1;`+swap+ordersScripts)
}

func TestRenamedComputedColumnKeepsItsScriptAndPostings(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE t (id int PRIMARY KEY, tenant text DEFAULT 'a', qty int, closed boolean, net int, twice int);
		INSERT INTO t (id, qty, closed) VALUES (1, 1, true), (2, 2, false);
		SELECT steel.register('t', 'net', '(quantity-add "all" $qty)', profile => '$tenant');
		SELECT steel.register('t', 'net', '(quantity-add "all" (* 10 $qty))', profile => '$tenant', frozen_when => '$closed');
		SELECT steel.register('t', 'twice', '(* 2 $net)')`)
	db.Service.Stop()
	db.Exec(`ALTER TABLE t RENAME net TO amount; ALTER TABLE t RENAME closed TO done; ALTER TABLE t RENAME tenant TO client; ALTER TABLE t RENAME qty TO n;
		ALTER TABLE t ADD net int; UPDATE t SET n = n + 1`)
	db.ExpectRows(`SELECT name FROM steel.scripts ORDER BY 1`, "amount", "twice")
	db.ExpectError(`SELECT steel.unregister('t', 'amount')`, "needed by t.twice")
	db.ExpectError(`SELECT steel.unregister('t', 'net')`, "has no script")
	db.Start()
	// Another script takes the old name at once.
	execAndWait(t, db, `SELECT steel.register('t', 'net', '(quantity-add "other" $id)', profile => 'a')`)
	db.ExpectRows(`SELECT amount, twice, net FROM t ORDER BY id`, "10|20|1", "30|60|2")
	db.ExpectRows(`SELECT name, account, sum(delta), count(*) FROM steel.ledger_entries GROUP BY 1, 2 ORDER BY 1`, "amount|all|40|3", "net|other|3|2")
	db.ExpectRows(`SELECT profile, frozen_when FROM steel.scripts WHERE name = 'amount'`, "$client|$done")

	execAndWait(t, db, `SELECT steel.revert('t', 'amount')`)
	db.ExpectRows(`SELECT script, profile FROM steel.scripts WHERE name = 'amount'`, `(quantity-add "all" $n)|$client`)
	db.ExpectRows(`SELECT steel.balance('a', 'all')`, "5")

	// Postings also survive a rename between removing the script and registering it again.
	execAndWait(t, db, `SELECT steel.unregister('t', 'net')`, `ALTER TABLE t RENAME net TO copy`,
		`SELECT steel.register('t', 'copy', '(quantity-add "other" $id)', profile => 'a', overwrite => true)`)
	db.ExpectRows(`SELECT steel.balance('a', 'other')`, "3")
}

func TestScriptFollowsARenamedConstraint(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE sites (id int PRIMARY KEY, arrivals int);
		CREATE TABLE trips (id int PRIMARY KEY, a int CONSTRAINT origin REFERENCES sites, b int CONSTRAINT destination REFERENCES sites);
		INSERT INTO sites VALUES (1), (2);
		SELECT steel.register('sites', 'arrivals', '(steel_related_count_rows "trips" #:via "destination")')`,
		`ALTER TABLE trips RENAME CONSTRAINT destination TO target; ALTER TABLE trips RENAME CONSTRAINT origin TO destination; INSERT INTO trips VALUES (1, 1, 2)`)
	db.ExpectRows(`SELECT arrivals FROM sites ORDER BY id`, "0", "1")
}

const reusedNameSchema = `
	CREATE TABLE orders (id int PRIMARY KEY, qty int, total int, agreed int, note text);
	INSERT INTO orders VALUES (1, 10, NULL, 777);
	SELECT steel.register('orders', 'total', '(* $qty 3)');
	SELECT steel.register('orders', 'total', '(* $qty 2)')`

func TestColumnThatTakesADroppedNameIsNotOverwritten(t *testing.T) {
	for name, migration := range map[string]string{
		"renamed": `ALTER TABLE orders DROP total; ALTER TABLE orders RENAME agreed TO total`,
		"added":   `ALTER TABLE orders DROP total, ADD total int DEFAULT 777`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := steeltest.New(t)
			execAndWait(t, db, reusedNameSchema, migration+`; UPDATE orders SET qty = 11`)
			db.ExpectRows(`SELECT total FROM orders`, "777")
			db.ExpectRows(`SELECT name, reason LIKE '%was dropped%' FROM steel.scripts WHERE state = 'broken'`, "total|t")
			db.ExpectError(`SELECT steel.register('orders', 'total', '(* $qty 2)')`, "already holds values")
			db.ExpectError(`SELECT steel.revert('orders', 'total')`, "already holds values")
			execAndWait(t, db, `SELECT steel.register('orders', 'total', '(* $qty 2)', overwrite => true)`)
			db.ExpectRows(`SELECT total, state FROM orders, steel.scripts`, "22|live")
		})
	}
}

func TestComputedColumnTakesADroppedComputedColumnsName(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, reusedNameSchema, `SELECT steel.register('orders', 'agreed', '(* $qty 5)', overwrite => true)`,
		`ALTER TABLE orders DROP total; ALTER TABLE orders RENAME agreed TO total; UPDATE orders SET qty = 1`)
	db.ExpectRows(`SELECT total FROM orders`, "5")
	db.ExpectRows(`SELECT name, script, state FROM steel.scripts ORDER BY version`, "total|(* $qty 2)|broken", "total|(* $qty 5)|live")
	execAndWait(t, db, `SELECT steel.unregister('orders', 'total')`, `UPDATE orders SET qty = 2`)
	db.ExpectRows(`SELECT total, state FROM orders, steel.scripts`, "10|live")
}

func TestRestoredColumnThatTookADroppedNameIsNotOverwritten(t *testing.T) {
	t.Parallel()
	db, restored := steeltest.New(t), steeltest.Install(t)
	execAndWait(t, db, reusedNameSchema)
	db.Service.Stop()
	db.Exec(`ALTER TABLE orders DROP total; ALTER TABLE orders RENAME agreed TO total`)
	dump := filepath.Join(t.TempDir(), "dump.sql")
	if err := os.WriteFile(dump, []byte(db.Program("pg_dump", db.Super.DSN)), 0o600); err != nil {
		t.Fatal(err)
	}
	restored.Super.Exec(`DROP SCHEMA steel CASCADE; DROP PUBLICATION steel; ALTER SCHEMA public OWNER TO ` + db.Owner)
	restored.Program("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", restored.Super.DSN, "--file", dump)
	restored.Session = restored.As(db.Owner)
	restored.Start()
	restored.Wait()
	restored.ExpectRows(`SELECT total, state FROM orders, steel.scripts`, "777|broken")
}
