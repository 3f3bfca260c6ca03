package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// newPartitionedOrdersFixture partitions lines in two levels. One partition has its columns in another order.
func newPartitionedOrdersFixture(t *testing.T) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(ordersParentTables + ordersLinesTable + ` PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF lines FOR VALUES FROM (0) TO (5);
		CREATE TABLE middle (gone int, gross numeric, qty numeric NOT NULL, product_id int NOT NULL, order_id int, id int NOT NULL);
		ALTER TABLE middle DROP gone;
		ALTER TABLE lines ATTACH PARTITION middle FOR VALUES FROM (5) TO (9);
		CREATE TABLE high PARTITION OF lines FOR VALUES FROM (9) TO (100) PARTITION BY HASH (id);
		CREATE TABLE high_0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE high_1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);` + ordersLineRows + ordersScripts)
	checkOrders(db.Session)
	return db
}

func TestRowsMoveBetweenPartitions(t *testing.T) {
	db := newPartitionedOrdersFixture(t)
	runOrdersSteps(db.Session,
		`UPDATE lines SET id = id + 50, qty = qty * 2 WHERE id IN (1, 6, 9)`,
		`UPDATE lines SET id = 6, order_id = 4 WHERE id = 51`,
		`UPDATE middle SET qty = 70; INSERT INTO low VALUES (0, 4, 1, 3); DELETE FROM high_0`,
		`UPDATE products SET rate = rate + 1`,
		`CREATE TABLE later PARTITION OF lines FOR VALUES FROM (100) TO (200); INSERT INTO lines VALUES (100, 4, 2, 8)`,
		`UPDATE lines SET qty = 9 WHERE id = 100`)
}

func TestPartitionsAreAttachedAndDetachedWithNoRowEvents(t *testing.T) {
	db := newPartitionedOrdersFixture(t)
	runOrdersSteps(db.Session,
		`TRUNCATE high_1`,
		`ALTER TABLE lines DETACH PARTITION middle`,
		`UPDATE middle SET qty = 40, gross = -1`,
		`ALTER TABLE lines ATTACH PARTITION middle FOR VALUES FROM (5) TO (9)`,
		// The layout ends as it began, and the write in between is not published.
		`ALTER TABLE lines DETACH PARTITION low; UPDATE low SET qty = 11; ALTER TABLE lines ATTACH PARTITION low FOR VALUES FROM (0) TO (5)`,
		`ALTER TABLE lines DETACH PARTITION middle CONCURRENTLY`,
		`DROP TABLE high`,
		`TRUNCATE lines; INSERT INTO lines VALUES (1, 2, 3, 4)`)
}

func TestPartitionChangesWhileStoppedAreFound(t *testing.T) {
	db := newPartitionedOrdersFixture(t)
	execWhileStopped(db,
		`TRUNCATE low`,
		`ALTER TABLE lines DETACH PARTITION middle`,
		`UPDATE middle SET qty = 40`,
		`ALTER TABLE lines ATTACH PARTITION middle FOR VALUES FROM (5) TO (9)`)
	checkOrders(db.Session)
}

func TestTruncatedPartitionIsDetectedWithoutABarrier(t *testing.T) {
	db := newPartitionedOrdersFixture(t)
	db.Exec(`TRUNCATE low`)
	db.WaitUntil(`SELECT (SELECT sum(total) FROM orders) = (SELECT sum(gross) FROM lines)`)
	checkOrders(db.Session)
}

func TestPartitionedParent(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE products (id int PRIMARY KEY, rate numeric) PARTITION BY LIST (id);
		CREATE TABLE products_1 PARTITION OF products FOR VALUES IN (1);
		CREATE TABLE products_n PARTITION OF products DEFAULT;
		CREATE TABLE orders (id int PRIMARY KEY, total numeric, biggest numeric) PARTITION BY RANGE (id);
		CREATE TABLE orders_a PARTITION OF orders FOR VALUES FROM (1) TO (3);
		CREATE TABLE orders_b PARTITION OF orders FOR VALUES FROM (3) TO (10);
		INSERT INTO products SELECT i, i FROM generate_series(1, 3) i;
		INSERT INTO orders SELECT generate_series(1, 4);`)
	runOrdersSteps(db.Session,
		ordersLinesTable+";"+ordersLineRows+ordersScripts,
		`UPDATE products SET rate = rate / 4; UPDATE orders SET id = 9 WHERE id = 3`,
		`UPDATE orders SET id = 8 WHERE id = 1`,
		`CREATE TABLE orders_c (LIKE orders); INSERT INTO orders_c VALUES (10, 5, 5); ALTER TABLE orders ATTACH PARTITION orders_c DEFAULT`)
}

func TestFrozenPostingsRemainWhenTheirPartitionIsRemoved(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE moves (id int, year int, qty int, closed boolean, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
		CREATE TABLE old PARTITION OF moves FOR VALUES IN (2023);
		CREATE TABLE recent PARTITION OF moves FOR VALUES IN (2024);
		INSERT INTO moves VALUES (1, 2023, 1, true), (2, 2023, 10, false), (3, 2024, 100, true);
		SELECT steel.register_posting('moves', 'stock', '(quantity-add "a" $qty)', frozen_when => '$closed')`)
	db.Wait()
	for _, archive := range []string{`ALTER TABLE moves DETACH PARTITION old`, `DROP TABLE recent`} {
		db.Exec(archive)
		db.Wait()
		db.ExpectRows(`SELECT steel.balance('public', 'a')`, "101")
	}
}

// newClosedYearFixture has two frozen rows in one partition and an open one in another. The rate has changed since they froze.
func newClosedYearFixture(t *testing.T) *steeltest.DB {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE rates (id int PRIMARY KEY, rate int);
		CREATE TABLE moves (id int, year int, rate_id int DEFAULT 1 REFERENCES rates, qty int, closed boolean, worth int DEFAULT 0,
			PRIMARY KEY (id, year)) PARTITION BY LIST (year);
		CREATE TABLE old PARTITION OF moves FOR VALUES IN (2023);
		CREATE TABLE recent PARTITION OF moves FOR VALUES IN (2024);
		SELECT steel.register('moves', 'worth', '(* $qty $rates.rate)', frozen_when => '$closed'),
			steel.register_posting('moves', 'stock', '(quantity-add "a" $qty)', frozen_when => '$closed')`,
		`INSERT INTO rates VALUES (1, 2); INSERT INTO moves (id, year, qty, closed) VALUES (1, 2023, 1, true), (2, 2023, 10, true), (3, 2024, 100, false)`,
		`UPDATE rates SET rate = 3`)
	return db
}

func expectMoves(t *testing.T, db *steeltest.DB, stock string, rows ...string) {
	t.Helper()
	db.Wait()
	db.ExpectRows(`SELECT id, year, worth FROM moves ORDER BY 1, 2`, rows...)
	db.ExpectRows(`SELECT steel.balance('public', 'a')`, stock)
	verifyFixture{db, t}.expectNoDiscrepancies()
}

func TestAFrozenRowMovesToAnotherPartition(t *testing.T) {
	db := newClosedYearFixture(t)
	execAndWait(t, db, `UPDATE moves SET year = 2024, qty = qty * 2 WHERE year = 2023`)
	expectMoves(t, db, "111", "1|2024|2", "2|2024|20", "3|2024|300")
	execWhileStopped(db, `UPDATE moves SET year = 2023`, `UPDATE moves SET year = 2024, closed = false WHERE id = 2`)
	expectMoves(t, db, "121", "1|2023|2", "2|2024|60", "3|2023|300")
}

func TestADeleteIsNotTreatedAsAPartitionMove(t *testing.T) {
	db := newClosedYearFixture(t)
	execAndWait(t, db, `INSERT INTO moves (id, year, qty) VALUES (2, 2024, 1000)`,
		`DELETE FROM moves WHERE id = 1; INSERT INTO moves (id, year, qty) VALUES (4, 2024, 5);
		DELETE FROM moves WHERE (id, year) = (2, 2023); UPDATE moves SET qty = 2000 WHERE id = 2`)
	expectMoves(t, db, "2116", "2|2024|6000", "3|2024|300", "4|2024|15")
}

func TestFrozenRowsAreRestoredWhenTheirPartitionIsReattached(t *testing.T) {
	db := newClosedYearFixture(t)
	const detach, attach = `ALTER TABLE moves DETACH PARTITION old`, `ALTER TABLE moves ATTACH PARTITION old FOR VALUES IN (2023)`
	execAndWait(t, db, detach, `SELECT steel.recompute('moves')`)
	expectMoves(t, db, "111", "3|2024|300")
	execAndWait(t, db, attach)
	expectMoves(t, db, "111", "1|2023|2", "2|2023|20", "3|2024|300")

	execAndWait(t, db, detach, `UPDATE old SET closed = false, qty = 20 WHERE id = 2`, attach)
	expectMoves(t, db, "121", "1|2023|2", "2|2023|60", "3|2024|300")
}

func TestAnArchivedPartitionIsRestoredByInserts(t *testing.T) {
	db := newClosedYearFixture(t)
	execAndWait(t, db, `CREATE TABLE archive AS TABLE old; DROP TABLE old`, `CREATE TABLE old PARTITION OF moves FOR VALUES IN (2023)`,
		`INSERT INTO moves SELECT * FROM archive WHERE id = 1; INSERT INTO moves (id, year, qty) VALUES (2, 2023, 1000)`)
	expectMoves(t, db, "1111", "1|2023|2", "2|2023|3000", "3|2024|300")
}

func TestFrozenRowsPostOnceWhenTheKeyIsReplaced(t *testing.T) {
	db := newClosedYearFixture(t)
	execAndWait(t, db, `DELETE FROM moves WHERE id = 1`, `ALTER TABLE moves ALTER id TYPE text`)
	expectMoves(t, db, "111", "2|2023|20", "3|2024|300")
	execAndWait(t, db, `ALTER TABLE moves ADD tenant int DEFAULT 7, DROP CONSTRAINT moves_pkey, ADD PRIMARY KEY (tenant, id, year)`, `UPDATE rates SET rate = 4`)
	expectMoves(t, db, "111", "2|2023|20", "3|2024|400")
}
