package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const (
	brokenScriptsQuery   = `SELECT name FROM steel.scripts WHERE state = 'broken' ORDER BY name`
	publishedTablesQuery = `SELECT tablename FROM pg_publication_tables WHERE pubname = 'steel' ORDER BY 1`
)

func TestDroppedInputKeepsValuesAndPostings(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`CREATE TABLE before AS TABLE lines; ALTER TABLE lines DROP qty`)
	db.Exec(`UPDATE lines SET product_id = 1; DELETE FROM lines WHERE id = 1`)
	db.Wait()
	db.ExpectRows(`SELECT name FROM steel.scripts WHERE state = 'broken' AND reason LIKE '%qty%' AND table_name = 'lines' ORDER BY 1`, "gross", "stock")
	db.ExpectSameRows(`SELECT id, gross FROM lines`, `SELECT id, gross FROM before WHERE id <> 1`)
	// A total that stayed live would omit each new line.
	db.ExpectRows(brokenScriptsQuery, "biggest", "gross", "stock", "total")
	db.ExpectSameRows(`SELECT account, quantity FROM steel.ledger_balances`, `SELECT product_id::text, sum(qty) FROM before GROUP BY 1`)
	runOrdersSteps(db.Session, `ALTER TABLE lines ADD qty numeric NOT NULL DEFAULT 7`)
}

func TestChangesWithNoRowEventsAreRescanned(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session,
		`ALTER TABLE lines ALTER qty TYPE int USING qty * 3`,
		`ALTER TABLE products ALTER rate TYPE numeric(4,0) USING rate * 10`,
		`ALTER TABLE products DROP rate, ADD rate numeric DEFAULT 0.5`,
		`ALTER TABLE products ADD next numeric DEFAULT 0.75`,
		`ALTER TABLE products DROP rate; ALTER TABLE products RENAME next TO rate`,
		`ALTER TABLE orders DROP total, ADD total numeric;`+ordersScripts,
		`ALTER TABLE lines ALTER gross TYPE numeric(12,4) USING 0`,
		`ALTER TABLE lines RENAME order_id TO o; ALTER TABLE lines ADD order_id int DEFAULT 4 REFERENCES orders; ALTER TABLE lines DROP o`,
		`VACUUM FULL lines`,
		`TRUNCATE lines`+";"+ordersLineRows,
		`TRUNCATE orders CASCADE`)
}

func TestWiderKeysPostNothingAgain(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`SELECT steel.register_posting('lines', 'stock', '(quantity-add $product_id $qty)', frozen_when => '(< $id 6)')`)
	db.Wait()
	runOrdersSteps(db.Session,
		`ALTER TABLE lines ALTER id TYPE bigint, ALTER order_id TYPE bigint; ALTER TABLE orders ALTER id TYPE bigint`,
		`ALTER TABLE lines RENAME id TO n; ALTER TABLE lines RENAME n TO id`)
	db.ExpectRows(`SELECT count(*) FROM steel.ledger_entries`, "12")
	runOrdersSteps(db.Session, `UPDATE lines SET id = id + 5000000000, qty = 1 WHERE id > 8`)
}

func TestAnotherPrimaryKeyKeepsTheBalances(t *testing.T) {
	db := newOrdersFixture(t)
	for _, step := range []string{
		`ALTER TABLE lines ALTER id TYPE text`,
		`ALTER TABLE lines DROP CONSTRAINT lines_pkey, ADD PRIMARY KEY (product_id, id)`,
		`ALTER TABLE lines DROP CONSTRAINT lines_pkey, ADD uid uuid PRIMARY KEY DEFAULT gen_random_uuid()`,
	} {
		db.Exec(step + `; UPDATE lines SET qty = qty + 1; DELETE FROM lines WHERE qty = (SELECT max(qty) FROM lines)`)
		db.Wait()
		db.ExpectSameRows(`SELECT account, quantity FROM steel.ledger_balances`, `SELECT product_id::text, sum(qty) FROM lines GROUP BY 1`)
		db.ExpectSameRows(`SELECT id, total FROM orders WHERE total <> 0`,
			`SELECT order_id, sum(qty * (1 + rate)) FROM lines JOIN products p ON p.id = product_id GROUP BY 1`)
	}
}

func TestRetypedColumnsRebindOrBreak(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, x numeric, third numeric(8,1), other int);
		INSERT INTO t VALUES (1, 1), (2, 5);
		SELECT steel.register('t', 'third', '(/ $x 3)');
		SELECT steel.register('t', 'other', '(* $id 2)')`)
	db.Wait()
	db.Exec(`ALTER TABLE t ALTER third TYPE numeric(8,4)`)
	db.Wait()
	db.ExpectSameRows(`SELECT id, third FROM t`, `SELECT id, round(x / 3, 4) FROM t`)

	db.Exec(`ALTER TABLE t ALTER x TYPE point USING point(x, x); INSERT INTO t VALUES (3)`)
	db.Wait()
	db.ExpectRows(`SELECT name, reason LIKE '%point%' FROM steel.scripts WHERE state = 'broken'`, "third|t")
	db.ExpectRows(`SELECT id, third, other FROM t ORDER BY id`, "1|0.3333|2", "2|1.6667|4", "3|NULL|6")

	db.Exec(`ALTER TABLE t ALTER x TYPE int USING id * 3; ALTER TABLE t DROP other`)
	db.Wait()
	db.ExpectRows(brokenScriptsQuery, "other")
	db.ExpectSameRows(`SELECT id, third FROM t`, `SELECT id, id FROM t`)
}

func TestEnumLabelsAndTypeNamesChange(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, step := range []string{
		`CREATE TYPE stage AS ENUM ('open', 'paid');
		CREATE TABLE stages (stage stage PRIMARY KEY, members int);
		CREATE TABLE t (id int PRIMARY KEY, stage stage REFERENCES stages, label text, copy stage);
		INSERT INTO stages VALUES ('open'), ('paid');
		INSERT INTO t VALUES (1, 'open'), (2, 'paid'), (4, 'paid');
		SELECT steel.register('t', 'label', '(string-append $stage "!")');
		SELECT steel.register('t', 'copy', '$stage');
		SELECT steel.register('stages', 'members', '(steel_related_count_rows "t")');
		SELECT steel.register_posting('t', 'count', '(quantity-add $stage $id)')`,
		`ALTER TYPE stage RENAME VALUE 'paid' TO 'settled'`,
		`ALTER TYPE stage RENAME VALUE 'open' TO 'x'; ALTER TYPE stage RENAME VALUE 'settled' TO 'open'; ALTER TYPE stage RENAME VALUE 'x' TO 'settled'`,
		`ALTER TYPE stage ADD VALUE 'void' BEFORE 'open'`,
		`INSERT INTO stages VALUES ('void'); INSERT INTO t VALUES (8, 'void')`,
		`ALTER TYPE stage RENAME TO phase; UPDATE t SET stage = 'void' WHERE id = 1`,
		`CREATE SCHEMA kinds; ALTER TYPE phase SET SCHEMA kinds; UPDATE t SET stage = 'open'`,
	} {
		db.Exec(step)
		db.Wait()
		db.ExpectSameRows(`SELECT id, label, copy FROM t`, `SELECT id, stage || '!', stage FROM t`)
		db.ExpectSameRows(`TABLE stages`, `SELECT stage, count(id) FROM stages LEFT JOIN t USING (stage) GROUP BY 1`)
		db.ExpectSameRows(`SELECT account, quantity FROM steel.ledger_balances WHERE quantity <> 0`, `SELECT stage::text, sum(id) FROM t GROUP BY 1`)
	}
}

func TestScriptsFollowARenamedTable(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`CREATE SCHEMA sales; ALTER TABLE orders RENAME TO bills; ALTER TABLE bills SET SCHEMA sales; UPDATE lines SET qty = qty * 2`)
	db.Wait()
	db.ExpectRows(`SELECT table_name, state FROM steel.scripts WHERE name = 'total'`, "sales.bills|live")
	db.ExpectSameRows(`SELECT id, total FROM sales.bills WHERE total <> 0`, `SELECT order_id, sum(gross) FROM lines GROUP BY 1`)
	runOrdersSteps(db.Session, `ALTER TABLE sales.bills RENAME TO orders; ALTER TABLE sales.orders SET SCHEMA public; DELETE FROM lines WHERE id > 9`)
}

func TestDroppedTableBreaksItsScriptsAndItsReplacementPostsNothingTwice(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`
		CREATE TABLE kept AS TABLE lines; CREATE TABLE before AS TABLE orders;
		ALTER TABLE products ADD percent numeric; SELECT steel.register('products', 'percent', '(* 100 $rate)')`)
	db.Exec(`UPDATE lines SET qty = 0; DROP TABLE lines; UPDATE products SET rate = rate * 2`)
	db.Wait()
	db.ExpectRows(brokenScriptsQuery, "biggest", "gross", "stock", "total")
	db.ExpectSameRows(`TABLE orders`, `TABLE before`)
	db.ExpectSameRows(`SELECT id, percent FROM products`, `SELECT id, 100 * rate FROM products`)

	runOrdersSteps(db.Session, ordersLinesTable+`; INSERT INTO lines SELECT * FROM kept WHERE id <> 5;`+ordersScripts)
	db.ExpectRows(`SELECT count(*) FROM steel.ledger_entries`, "13")

	db.Exec(`DROP TABLE lines; SELECT steel.forget('lines')`)
	db.Wait()
	db.ExpectRows(brokenScriptsQuery, "biggest", "total")
}

func TestTableRecreatedInOneMigration(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session,
		`CREATE TABLE kept AS TABLE lines; DROP TABLE lines;`+ordersLinesTable+`; INSERT INTO lines SELECT * FROM kept;`+ordersScripts)
	db.ExpectRows(`SELECT count(*) FROM steel.ledger_entries`, "12")
}

// Scripts belong to a table and not to its name, so the copy is written only once it has scripts of its own.
// Here the old table's postings are reversed first, which leaves the copy nothing to take over.
func TestTableSwappedByRename(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session, `
		CREATE TABLE fresh (LIKE products INCLUDING ALL);
		INSERT INTO fresh SELECT id, rate + 1 FROM products;
		ALTER TABLE products RENAME TO stale; ALTER TABLE fresh RENAME TO products;
		ALTER TABLE lines DROP CONSTRAINT lines_product_id_fkey, ADD FOREIGN KEY (product_id) REFERENCES products`,
		`UPDATE stale SET rate = 9; UPDATE products SET rate = 3 WHERE id = 1`)

	db.Exec(`
		ALTER TABLE lines RENAME TO old_lines;` + ordersLinesTable + `;
		INSERT INTO lines SELECT id, order_id, product_id, qty + 1 FROM old_lines;
		UPDATE old_lines SET qty = qty + 2`)
	db.Wait()
	db.ExpectRows(`SELECT count(gross) FROM lines`, "0")
	db.ExpectSameRows(`SELECT id, gross FROM old_lines`, `SELECT l.id, qty * (1 + rate) FROM old_lines l JOIN products p ON p.id = product_id`)
	db.Exec(`SELECT steel.unregister('old_lines', 'stock', reverse => true)`)
	db.Wait()
	runOrdersSteps(db.Session, `DROP TABLE old_lines;`+ordersScripts)
}

func TestTableThatLosesItsKeyStaysWritable(t *testing.T) {
	for _, eventTrigger := range []bool{true, false} {
		t.Run(fmt.Sprintf("event trigger %t", eventTrigger), func(t *testing.T) {
			db := newOrdersFixture(t)
			if !eventTrigger {
				db.Super.Exec(`DROP EVENT TRIGGER steel_unpublish_unsupported`)
			}
			for _, step := range []struct{ breakKey, reason, repair string }{
				{`DROP CONSTRAINT lines_pkey`, "no primary key", `ADD PRIMARY KEY (id)`},
				{`DROP CONSTRAINT lines_pkey, ADD PRIMARY KEY (id) DEFERRABLE`, "deferrable", `DROP CONSTRAINT lines_pkey, ADD PRIMARY KEY (id)`},
				{`REPLICA IDENTITY NOTHING`, "replica identity", `REPLICA IDENTITY DEFAULT`},
			} {
				const write = `UPDATE lines SET qty = qty + 1; DELETE FROM lines WHERE id = (SELECT max(id) FROM lines)`
				if eventTrigger {
					db.Exec(`ALTER TABLE lines ` + step.breakKey + ";" + write)
				} else {
					db.Exec(`ALTER TABLE lines ` + step.breakKey)
					db.WaitUntil(`SELECT NOT EXISTS (SELECT FROM pg_publication_tables WHERE tablename = 'lines')`)
					db.Exec(write)
				}
				db.Wait()
				db.ExpectRows(`SELECT state, reason LIKE '%`+step.reason+`%' FROM steel.scripts WHERE name = 'gross'`, "broken|t")
				runOrdersSteps(db.Session, `ALTER TABLE lines `+step.repair)
			}
		})
	}
}

func TestUnsupportedTablesAreRefusedWithAHint(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, c := range []struct{ create, cause string }{
		{`CREATE TABLE t (id int, y int)`, "ADD PRIMARY KEY"},
		{`CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, y int)`, "NOT DEFERRABLE"},
		{`CREATE UNLOGGED TABLE t (id int PRIMARY KEY, y int)`, "SET LOGGED"},
		{`CREATE TEMPORARY TABLE t (id int PRIMARY KEY, y int)`, "temporary"},
		{`CREATE TABLE t (id int PRIMARY KEY, y int); CREATE TABLE subtable () INHERITS (t)`, "inheritance"},
		{`CREATE TABLE t (x int, id int GENERATED ALWAYS AS (x + 1) STORED PRIMARY KEY, y int)`, "generated"},
		{`CREATE TABLE t (id int PRIMARY KEY, y int); ALTER TABLE t REPLICA IDENTITY NOTHING`, "REPLICA IDENTITY DEFAULT"},
		{`CREATE TABLE t (id int PRIMARY KEY, x int NOT NULL UNIQUE, y int); ALTER TABLE t REPLICA IDENTITY USING INDEX t_x_key`, "REPLICA IDENTITY DEFAULT"},
		{`CREATE TABLE r (id int PRIMARY KEY, y int) PARTITION BY LIST (id); CREATE TABLE t PARTITION OF r DEFAULT`, "is a partition"},
		{`CREATE TABLE t (id int PRIMARY KEY, y int) PARTITION BY LIST (id); CREATE UNLOGGED TABLE u PARTITION OF t DEFAULT`, "SET LOGGED"},
		{`CREATE VIEW t AS SELECT 1 AS id, 2 AS y`, "not an ordinary table"},
		{`CREATE TABLE t (id int PRIMARY KEY, y int GENERATED ALWAYS AS (id) STORED)`, "generated"},
		{`CREATE TABLE t (id int, y int, PRIMARY KEY (id, y))`, "primary key"},
	} {
		db.ExpectError(c.create+`; SELECT steel.register('t', 'y', '$id')`, c.cause)
	}
	db.ExpectError(`
		CREATE TABLE t (id int PRIMARY KEY, y int);
		CREATE TABLE child (t_id int REFERENCES t);
		SELECT steel.register('t', 'y', '(steel_related_count_rows "child")')`, "child has no primary key")
	db.ExpectRows(`TABLE steel.scripts`)
	db.ExpectRows(publishedTablesQuery)
}

func TestApplicationTableDefinitionsAreUnchanged(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(ordersParentTables + ordersLinesTable + ";" + ordersLineRows + `CREATE TABLE unrelated (order_id int REFERENCES orders)`)
	const definitions = `
		SELECT relname, relreplident, reloptions, relacl, relnatts, relchecks, relhasrules,
			ARRAY(SELECT tgname FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1)
		FROM pg_class c WHERE relnamespace = 'public'::regnamespace ORDER BY 1`
	before := db.Rows(definitions)
	runOrdersSteps(db.Session, ordersScripts)
	db.ExpectRows(definitions, before...)
	db.ExpectRows(publishedTablesQuery, "lines", "orders", "products")

	db.Exec(`
		SELECT steel.unregister('orders', 'total'); SELECT steel.unregister('orders', 'biggest');
		SELECT steel.unregister('lines', 'gross'); SELECT steel.unregister('lines', 'stock')`)
	db.WaitUntil(`SELECT NOT EXISTS (` + publishedTablesQuery + `)`)
}

// Inserts go on being published when the key is gone, so the service can read a duplicate before it learns why.
func TestDuplicateKeysBreakOnlyTheirTable(t *testing.T) {
	db := newOrdersFixture(t)
	db.Super.Exec(`DROP EVENT TRIGGER steel_unpublish_unsupported`)
	for _, step := range []struct{ corrupt, repair string }{
		{`ALTER TABLE lines DROP CONSTRAINT lines_pkey; INSERT INTO lines VALUES (50, 1, 1, 1), (50, 2, 2, 2)`,
			`ALTER TABLE lines REPLICA IDENTITY FULL; DELETE FROM lines WHERE id = 50; ALTER TABLE lines ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT`},
		{`UPDATE lines SET qty = 9 WHERE id = 1; CREATE TABLE subtable () INHERITS (lines); INSERT INTO subtable VALUES (1, 2, 2, 2)`, `DROP TABLE subtable`},
	} {
		db.Exec(step.corrupt)
		db.WaitUntil(`SELECT state = 'broken' FROM steel.scripts WHERE name = 'gross'`)
		runOrdersSteps(db.Session, step.repair)
	}
}
