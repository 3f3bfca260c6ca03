package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// A parent whose value is changed and reverted looks unchanged, though a child may have read the intermediate value.
func TestRevertedRateLeavesNoChildStale(t *testing.T) {
	db := newOrdersFixture(t)
	for round := range 25 {
		db.Exec(`UPDATE products SET rate = 0.25 WHERE id = 2`)
		db.Exec(`INSERT INTO lines VALUES ($1, 4, 2, 100)`, 100+round)
		db.Exec(`SELECT pg_sleep($1 / 1000.0)`, round%8)
		db.Exec(`UPDATE products SET rate = 0.2 WHERE id = 2`)
	}
	checkOrders(db.Session)
	execWhileStopped(db,
		`UPDATE lines SET qty = qty + 1`,
		`UPDATE products SET rate = 0.25 WHERE id = 2`,
		`UPDATE products SET rate = 0.2 WHERE id = 2`)
	checkOrders(db.Session)
}

func TestInsertedOrDeletedParentIsLookedUpAgain(t *testing.T) {
	db := newOrdersFixture(t)
	// A key that is not validated lets children point to nothing.
	const orphan = `
		ALTER TABLE lines DROP CONSTRAINT lines_product_id_fkey;
		%s;
		ALTER TABLE lines ADD FOREIGN KEY (product_id) REFERENCES products NOT VALID`
	runOrdersSteps(db.Session,
		fmt.Sprintf(orphan, `INSERT INTO lines VALUES (50, 1, 9, 5)`),
		`INSERT INTO products VALUES (9, 0.9)`,
		`UPDATE products SET rate = NULL WHERE id = 9`,
		`UPDATE products SET rate = 0.5 WHERE id = 9`,
		fmt.Sprintf(orphan, `DELETE FROM products WHERE id = 9`))
}

func TestTotalsBelongToTheParentsKey(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session,
		`ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey, ADD FOREIGN KEY (order_id) REFERENCES orders DEFERRABLE INITIALLY DEFERRED`,
		// The children are not touched while their parent is replaced.
		`DELETE FROM orders WHERE id = 1; INSERT INTO orders (id) VALUES (1)`,
		`UPDATE orders SET id = 9 WHERE id = 2; UPDATE orders SET id = 2 WHERE id = 3; UPDATE orders SET id = 3 WHERE id = 9`,
		`DELETE FROM lines WHERE order_id = 1; DELETE FROM orders WHERE id = 1`,
		`INSERT INTO orders (id, total) VALUES (1, 777)`,
		`UPDATE lines SET order_id = NULL WHERE order_id = 2`,
		`UPDATE lines SET order_id = 1 WHERE order_id IS NULL`)
}

func TestRowStateIsDeletedWithItsRow(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session, `DELETE FROM orders; DELETE FROM products`)
	for _, id := range db.Super.Rows(`SELECT id FROM steel.tables`) {
		db.Super.ExpectRows(fmt.Sprintf(`SELECT (SELECT count(*) FROM steel.row_state_%s), (SELECT count(*) FROM steel.aggregate_items_%[1]s)`, id), "0|0")
	}
}

func TestRowsWithoutDependentsHaveNoRowState(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, twice int);
		INSERT INTO t SELECT generate_series(1, 50);
		SELECT steel.register('t', 'twice', '(* 2 $id)')`)
	db.Wait()
	db.ExpectSameRows(`TABLE t`, `SELECT id, 2 * id FROM t`)
	db.Super.ExpectRows(fmt.Sprintf(`SELECT count(*) FROM steel.row_state_%d`, steeltest.Scalar[int](db.Super, `SELECT id FROM steel.tables`)), "0")
}

// The old script's aggregate state must not be reused for the new script, nor when the old one is restored.
func TestReplacedAggregateStartsFromEmptyState(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "qty" #:where (> $lines.qty 4))')`)
	db.Exec(`UPDATE lines SET qty = qty + 2 WHERE id % 2 = 0; DELETE FROM lines WHERE id = 7`)
	db.Wait()
	db.ExpectSameRows(`SELECT id, total FROM orders`,
		`SELECT id, (SELECT coalesce(sum(qty), 0) FROM lines WHERE order_id = o.id AND qty > 4) FROM orders o`)
	runOrdersSteps(db.Session, `SELECT steel.revert('orders', 'total')`)

	db.Exec(`
		SELECT steel.unregister('orders', 'total'); SELECT steel.unregister('orders', 'biggest');
		SELECT steel.unregister('lines', 'gross'); SELECT steel.unregister('lines', 'stock')`)
	db.Wait()
	db.Exec(`DELETE FROM lines WHERE id < 4; UPDATE lines SET order_id = 4, qty = 1 WHERE id > 10; UPDATE products SET rate = rate * 2`)
	runOrdersSteps(db.Session, ordersScripts)
}

func TestIndexedAggregatesSurviveLosingTheirExtreme(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE bins (id int PRIMARY KEY, low numeric, high numeric, kinds int, items numeric[]);
		CREATE TABLE parts (id int PRIMARY KEY, bin_id int REFERENCES bins, size numeric);
		INSERT INTO bins VALUES (1), (2);
		INSERT INTO parts VALUES (-3, 1, 1.0), (10, 1, 1.00), (2, 1, -7.5), (300, 1, 12), (5, 1, NULL), (6, 2, 12);
		SELECT steel.register('bins', 'low', '(steel_related_aggregate "min" "parts" "size")');
		SELECT steel.register('bins', 'high', '(steel_related_aggregate "max" "parts" "size")');
		SELECT steel.register('bins', 'kinds', '(steel_related_aggregate "count-distinct" "parts" "size")');
		SELECT steel.register('bins', 'items', '(steel_related_aggregate "list" "parts" "size")')`)
	for _, step := range []string{
		`SELECT`,
		`UPDATE parts SET bin_id = 2 WHERE id = 300`,
		`DELETE FROM parts WHERE id IN (2, 6)`,
		`UPDATE parts SET id = 1000, size = 0.5 WHERE id = -3`,
		`UPDATE parts SET size = NULL`,
	} {
		db.Exec(step)
		db.Wait()
		db.ExpectSameRows(`TABLE bins`, `
			SELECT b.id, min(size), max(size), count(DISTINCT size), coalesce(array_agg(size ORDER BY p.id) FILTER (WHERE size IS NOT NULL), '{}')
			FROM bins b LEFT JOIN parts p ON bin_id = b.id GROUP BY b.id`)
	}
}

func TestPostingsOutliveTheirScript(t *testing.T) {
	db := newOrdersFixture(t)
	before := steeltest.Scalar[int](db, `SELECT max(id) FROM steel.ledger_entries`)
	db.Exec(`SELECT steel.unregister('lines', 'stock')`)
	db.Wait()
	db.Exec(`UPDATE lines SET qty = qty + 5 WHERE id = 1; DELETE FROM lines WHERE id = 2`)
	db.Wait()
	since := fmt.Sprintf(`SELECT row_key ->> 'id', delta FROM steel.ledger_entries WHERE id > %d ORDER BY 1`, before)
	db.ExpectRows(since)

	runOrdersSteps(db.Session, `SELECT steel.register_posting('lines', 'stock', '(quantity-add $product_id $qty)')`)
	db.ExpectRows(since, "1|5", "2|-2")
}

// Whether a frozen row was deleted or given a new key is the one thing that its last state does not tell.
func TestFrozenPostingsFollowDeletesAndKeyChangesInOrder(t *testing.T) {
	steps := []string{
		`UPDATE moves SET id = 11 WHERE id = 1`,
		`UPDATE moves SET id = 21 WHERE id = 11`,
		`DELETE FROM moves WHERE id = 2`,
		`INSERT INTO moves VALUES (2, 1000, false)`,
		`UPDATE moves SET id = 1 WHERE id = 3`,
		`UPDATE moves SET qty = 5 WHERE id IN (1, 21)`,
	}
	for name, apply := range map[string]func(*steeltest.DB){
		"one at a time": func(db *steeltest.DB) {
			for _, step := range steps {
				db.Exec(step)
				db.Wait()
			}
		},
		"all at once": func(db *steeltest.DB) { execWhileStopped(db, steps...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := steeltest.New(t)
			db.Exec(`
				CREATE TABLE moves (id int PRIMARY KEY, qty int, closed boolean);
				INSERT INTO moves VALUES (1, 1, true), (2, 10, true), (3, 100, true);
				SELECT steel.register_posting('moves', 'stock', '(quantity-add "a" $qty)', frozen_when => '$closed')`)
			db.Wait()
			apply(db)
			db.Wait()
			db.ExpectRows(`SELECT steel.balance('public', 'a')`, "1111")

			db.Exec(`DELETE FROM moves WHERE id = 2; UPDATE moves SET closed = false WHERE id = 21`)
			db.Wait()
			db.ExpectRows(`SELECT steel.balance('public', 'a')`, "115")
		})
	}
}

func TestFailurePropagatesToDependentsAndClearsWithItsCause(t *testing.T) {
	db := newOrdersFixture(t)
	for _, bad := range []string{"NaN", "Infinity", "-Infinity"} {
		db.Exec(`UPDATE lines SET qty = $1::text::numeric WHERE id = 3`, bad)
		db.Wait()
		db.ExpectRows(failedCellsQuery, "lines|gross|3", "lines|stock|3", "orders|biggest|1", "orders|total|1")
		db.ExpectRows(`SELECT gross, total, biggest FROM lines l JOIN orders o ON o.id = order_id WHERE l.id = 3`, "NULL|NULL|NULL")
		db.ExpectRows(`SELECT sum(delta) FROM steel.ledger_entries WHERE row_key = '{"id": 3}'`, "3")
	}
	db.Exec(`UPDATE lines SET order_id = 4 WHERE id = 3`)
	db.Wait()
	db.ExpectRows(failedCellsQuery, "lines|gross|3", "lines|stock|3", "orders|biggest|4", "orders|total|4")
	runOrdersSteps(db.Session, `DELETE FROM lines WHERE id = 3`)

	db.Exec(`UPDATE products SET rate = 'NaN' WHERE id = 1`)
	db.Wait()
	db.ExpectSameRows(`SELECT (row_key ->> 'id')::int FROM steel.errors WHERE name = 'gross'`, `SELECT id FROM lines WHERE product_id = 1`)
	db.ExpectSameRows(`SELECT id FROM orders WHERE total IS NULL`, `SELECT DISTINCT order_id FROM lines WHERE product_id = 1`)
	runOrdersSteps(db.Session, `UPDATE products SET rate = 0.1 WHERE id = 1`)
}

func TestRowCycleErrorsClearWhenAParentChanges(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE nodes (id int PRIMARY KEY, parent_id int REFERENCES nodes, depth int, size int);
		INSERT INTO nodes SELECT i, nullif(i - 1, 0) FROM generate_series(1, 4) i;
		INSERT INTO nodes VALUES (9);
		SELECT steel.register('nodes', 'depth', '(+ 1 (coalesce $parent_id.depth 0))');
		SELECT steel.register('nodes', 'size', '(+ 1 (steel_related_aggregate "sum" "nodes" "size"))')`)
	db.Wait()
	db.Exec(`UPDATE nodes SET parent_id = 3 WHERE id = 1`)
	db.Wait()
	db.ExpectRows(`SELECT id, depth, size FROM nodes ORDER BY id`, "1|NULL|NULL", "2|NULL|NULL", "3|NULL|NULL", "4|NULL|1", "9|1|1")
	db.ExpectRows(`SELECT count(*) FROM steel.errors`, "7")

	db.Exec(`UPDATE nodes SET parent_id = 9 WHERE id = 2`)
	db.Wait()
	db.ExpectRows(`SELECT id, depth, size FROM nodes ORDER BY id`, "1|4|1", "2|2|4", "3|3|3", "4|4|1", "9|1|5")
	db.ExpectRows(failedCellsQuery)
}

// A plan made while the tables were empty could read a whole index for each row.
func TestWorkOnceEmptyTablesHaveGrownReadsFewRows(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(ordersParentTables + ordersLinesTable + `; CREATE INDEX ON lines (product_id);` + ordersScripts)
	db.Super.Exec(`ALTER TABLE lines SET (autovacuum_enabled = off); ANALYZE`)
	for range 8 { // PostgreSQL switches to a generic plan after five runs.
		db.Exec(`INSERT INTO lines VALUES (1, 1, 1, 1)`)
		db.Wait()
		db.Exec(`DELETE FROM lines`)
	}
	const rows, edits = 5000, 40
	db.Exec(`INSERT INTO lines SELECT i, 1, 1, i FROM generate_series(1, $1::int) i`, rows)
	db.Wait()
	for i := range edits {
		db.Exec(`INSERT INTO lines VALUES ($1, 1, 1, 1)`, -i)
		db.Wait()
	}
	// A backend flushes its statistics when it exits.
	db.Service.Stop()
	db.Super.WaitUntil(`SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = $1`, db.Owner)
	const read = `SELECT relname, seq_tup_read + (SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes i WHERE i.relid = t.relid) AS n
		FROM pg_stat_user_tables t`
	db.Super.WaitUntil(`SELECT n_tup_upd >= $1 FROM pg_stat_user_tables WHERE relname = 'lines'`, rows+edits)
	db.Super.ExpectRows(fmt.Sprintf(`SELECT * FROM (%s) r WHERE n > %d`, read, rows*edits/2))
}

// An index entry holds under 3 kB. A longer value must give the right result or a listed error.
func TestLongValuesInIndexedAggregates(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE p (id int PRIMARY KEY, last text, kinds int);
		CREATE TABLE c (id int PRIMARY KEY, p_id int REFERENCES p, body text COLLATE "C");
		INSERT INTO p VALUES (1), (2);
		INSERT INTO c SELECT id, 1, (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i) || id / 2 FROM generate_series(1, 6) id;
		INSERT INTO c VALUES (9, 2, 'short');
		SELECT steel.register('p', 'last', '(steel_related_aggregate "max" "c" "body")');
		SELECT steel.register('p', 'kinds', '(steel_related_aggregate "count-distinct" "c" "body")')`)
	for _, step := range []string{`SELECT`, `DELETE FROM c WHERE id = 6`, `UPDATE c SET body = left(body, 9) || id`} {
		db.Exec(step)
		db.Wait()
		db.ExpectSameRows(`SELECT id, kinds FROM p`, `SELECT p_id, count(DISTINCT body) FROM c GROUP BY 1`)
		db.ExpectSameRows(`SELECT id, md5(last) FROM p`, `
			SELECT p_id, md5(max(body) FILTER (WHERE NOT EXISTS (SELECT FROM steel.errors WHERE row_key = jsonb_build_object('id', p_id))))
			FROM c GROUP BY 1`)
	}
	db.ExpectRows(failedCellsQuery)
}
