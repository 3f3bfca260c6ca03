package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// newIsolatedOrdersFixture returns the orders fixture in a dedicated cluster, where a long transaction blocks no other test.
func newIsolatedOrdersFixture(t *testing.T, settings map[string]string) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := steeltest.InstallIn(t, pgtest.Cluster(t, settings))
	db.Start()
	setUpOrders(db.Session)
	return db
}

// orderIsCurrentQuery is true once an order's total matches the inputs of its lines.
const orderIsCurrentQuery = `
	SELECT total = (SELECT sum(qty * (1 + rate)) FROM lines JOIN products p ON p.id = product_id WHERE order_id = o.id) FROM orders o WHERE id = $1`

func TestWriterOpenDuringRegistrationIsNotMissed(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(ordersParentTables + ordersLinesTable + ";" + ordersLineRows)
	writer := db.As(db.Owner)
	writer.Exec(`BEGIN; INSERT INTO lines VALUES (50, 4, 1, 5); UPDATE products SET rate = 0.7 WHERE id = 2`)
	// This one reaches the tables only after they are published.
	lateWriter := db.As(db.Owner)
	lateWriter.Exec(`BEGIN; CREATE TABLE elsewhere ()`)
	db.Exec(ordersScripts)
	db.ExpectError(`SELECT steel.wait('300ms')`, "PS003")
	// This backend may still have the table cached as unpublished.
	writer.Exec(`UPDATE lines SET qty = 99 WHERE id = 1; DELETE FROM lines WHERE id = 2; COMMIT`)
	checkOrders(db.Session)
	runOrdersSteps(lateWriter, `UPDATE lines SET qty = 97 WHERE id = 3; COMMIT`)
	runOrdersSteps(writer, `UPDATE lines SET qty = 98 WHERE id = 1`)
}

func TestWriterThatPreparesDuringRegistrationIsNotMissed(t *testing.T) {
	t.Parallel()
	db := steeltest.InstallIn(t, pgtest.Cluster(t, map[string]string{"max_prepared_transactions": "1"}))
	db.Start()
	db.Exec(ordersParentTables + ordersLinesTable + ";" + ordersLineRows)
	writer := db.As(db.Owner)
	writer.Exec(`BEGIN; INSERT INTO lines VALUES (50, 4, 1, 5)`)
	db.Exec(ordersScripts)
	db.WaitUntil(`SELECT count(*) = 3 FROM pg_publication_tables`)
	db.ExpectError(`SELECT steel.wait('300ms')`, "PS003")
	writer.Exec(`PREPARE TRANSACTION 'late'`)
	db.ExpectError(`SELECT steel.wait('500ms')`, "PS003")
	writer.Exec(`COMMIT PREPARED 'late'`)
	checkOrders(db.Session)
}

func TestBackfillNeverStoresAPartialSum(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(ordersParentTables + ordersLinesTable + `;
		INSERT INTO lines SELECT i, 1 + i % 3, 1, 10 FROM generate_series(1, 9000) i;
		CREATE TABLE stored (total numeric);
		CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO stored VALUES (NEW.total); RETURN NEW; END $$;
		CREATE TRIGGER record AFTER UPDATE ON orders FOR EACH ROW WHEN (steel.is_writeback() AND NEW.id < 4 AND NEW.total IS NOT NULL) EXECUTE FUNCTION record();
		CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END $$;
		CREATE TRIGGER delay BEFORE UPDATE ON lines FOR EACH ROW WHEN (steel.is_writeback() AND NEW.id % 100 = 0) EXECUTE FUNCTION delay();` + ordersScripts)
	// The trigger delay spreads the backfill of lines over several batches. Each iteration requeues the orders.
	overlappingWriteCount := 0
	pgtest.WaitUntil(t, "the backfill ends", func() bool {
		db.Exec(`UPDATE orders SET note = random(); UPDATE lines SET qty = qty WHERE id < 4`)
		if steeltest.Scalar[bool](db, `SELECT count(gross) BETWEEN 4 AND 8999 FROM lines`) {
			overlappingWriteCount++
		}
		return steeltest.Scalar[bool](db, `SELECT count(gross) = 9000 FROM lines`)
	})
	if overlappingWriteCount == 0 {
		t.Fatal("no write to orders committed while lines was partly backfilled")
	}
	checkOrders(db.Session)
	db.ExpectSameRows(`SELECT DISTINCT total FROM stored`, `SELECT total FROM orders WHERE id = 1`)
}

func TestLongLocksBlockOnlyTheLockedRowsAndTables(t *testing.T) {
	db := newIsolatedOrdersFixture(t, nil)
	db.Exec(`CREATE TABLE other (id int PRIMARY KEY, y int); INSERT INTO other VALUES (1)`)
	lockHolder := db.As(db.Owner)
	expectOtherTableCurrent := func(factor int) {
		db.Exec(`SELECT steel.register('other', 'y', $1)`, fmt.Sprintf("(* %d $id)", factor))
		db.Exec(`INSERT INTO other VALUES ($1)`, factor)
		db.WaitUntil(`SELECT count(*) FILTER (WHERE y = $1 * id) = count(*) FROM other`, factor)
	}

	lockHolder.Exec(`BEGIN; SELECT FROM orders WHERE id = 1 FOR UPDATE; UPDATE lines SET qty = 50 WHERE id = 6`)
	db.Exec(`UPDATE products SET rate = rate + 1`)
	targetLSN := steeltest.Scalar[string](db, `SELECT pg_current_wal_lsn()::text`)
	db.WaitUntil(orderIsCurrentQuery, 2)
	db.ExpectError(`SELECT steel.wait('2s')`, "PS003")
	db.Exec(`UPDATE lines SET qty = qty + 1 WHERE order_id = 3`)
	db.WaitUntil(orderIsCurrentQuery, 3)
	expectOtherTableCurrent(2)
	// The slot advances, so the locked rows must have been queued durably for the restart.
	db.WaitUntil(`SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots`, targetLSN)
	execWhileStopped(db)
	lockHolder.Exec(`ROLLBACK`)
	checkOrders(db.Session)

	// Writing a unique column takes a stronger lock than the one that SKIP LOCKED tries.
	runOrdersSteps(db.Session, `CREATE UNIQUE INDEX ON orders (id, total)`)
	lockHolder.Exec(`BEGIN; SELECT FROM orders WHERE id = 1 FOR KEY SHARE`)
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.WaitUntil(orderIsCurrentQuery, 2)
	lockHolder.Exec(`COMMIT`)
	checkOrders(db.Session)

	for i, lock := range []string{`orders IN SHARE MODE`, `products`, `lines`} {
		db.Service.Stop()
		db.Exec(`UPDATE products SET rate = rate + 1; UPDATE lines SET qty = qty + 1`)
		lockHolder.Exec(`BEGIN; LOCK ` + lock)
		db.Start()
		db.ExpectError(`SELECT steel.wait('200ms')`, "PS003")
		expectOtherTableCurrent(3 + i)
		lockHolder.Exec(`COMMIT`)
		checkOrders(db.Session)
	}
}

func TestMigrationThatBlocksWriteBackCanRegister(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.Exec(`
		ALTER TABLE orders ADD lines int;
		LOCK lines, products;
		SELECT pg_sleep(0.1);
		SELECT steel.register('orders', 'lines', '(steel_related_count_rows "lines")')`)
	checkOrders(db.Session)
	db.ExpectSameRows(`SELECT id, lines FROM orders`, `SELECT o.id, count(l.id) FROM orders o LEFT JOIN lines l ON order_id = o.id GROUP BY 1`)
}

func TestScriptsThatFormACycleOnlyTogetherDoNotBothCommit(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY, a int, b int)`)
	db.Exec(`BEGIN; SELECT steel.register('t', 'a', '$b')`)
	second, result := db.As(db.Owner).Conn(), make(chan error)
	go func() {
		_, err := second.Exec(t.Context(), `SELECT steel.register('t', 'b', '$a')`)
		result <- err
	}()
	db.Super.WaitUntil(`SELECT cardinality(pg_blocking_pids($1)) > 0`, second.PgConn().PID())
	db.Exec(`COMMIT`)
	var sqlErr interface{ SQLState() string }
	if err := <-result; !errors.As(err, &sqlErr) || sqlErr.SQLState() != "PS001" {
		t.Errorf("the second registration gave %v, expected SQLSTATE PS001", err)
	}
	db.ExpectRows(`SELECT name FROM steel.scripts`, "a")
}

// startConcurrentWriters runs transactions from nextSQL in a loop on each of several connections. The function that it returns
// stops them, and fails the test if any transaction failed.
func startConcurrentWriters(t *testing.T, db *steeltest.DB, clients int, nextSQL func(*rand.Rand) string) (stop func()) {
	t.Helper()
	var stopped atomic.Bool
	var group sync.WaitGroup
	for client := range clients {
		conn, random := db.As(db.Owner).Conn(), rand.New(rand.NewPCG(1, uint64(client)))
		group.Go(func() {
			err := execUntilStopped(t.Context(), conn, &stopped, func() string { return nextSQL(random) })
			if err != nil && t.Context().Err() == nil {
				t.Errorf("an application transaction failed: %v", err)
			}
		})
	}
	t.Cleanup(group.Wait) // After a failure, the connections must be idle before they are closed.
	return func() {
		t.Helper()
		stopped.Store(true)
		group.Wait()
		if t.Failed() {
			t.FailNow()
		}
	}
}

func execUntilStopped(ctx context.Context, conn *pgx.Conn, stopped *atomic.Bool, nextSQL func() string) error {
	for !stopped.Load() {
		sql := nextSQL()
		if _, err := conn.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

func TestHotRowDoesNotStarve(t *testing.T) {
	db := newOrdersFixture(t)
	// One of these always holds the row, and the others queue for it.
	stop := startConcurrentWriters(t, db, 3, func(*rand.Rand) string {
		return `UPDATE orders SET note = 'busy' WHERE id = 1; SELECT pg_sleep(0.015)`
	})
	for range 5 {
		db.Exec(`UPDATE lines SET qty = qty + 1 WHERE id = 3`)
		db.Exec(`SELECT steel.wait('20s')`)
		db.ExpectSameRows(`SELECT total FROM orders WHERE id = 1`, `SELECT sum(gross) FROM lines WHERE order_id = 1`)
	}
	stop()
	checkOrders(db.Session)
}

func TestRejectedWriteToAHotRowIsListed(t *testing.T) {
	for name, extraDDL := range map[string]string{
		"check":     `ALTER TABLE t ADD CHECK (y < 1000)`,
		"cancelled": formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `RETURN NULL`),
		"deferred": formatTrigger(`CONSTRAINT TRIGGER react AFTER UPDATE ON t DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.y >= 1000)`,
			`RAISE 'too much'`),
	} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, extraDDL)
			stop := startConcurrentWriters(t, db, 3, func(*rand.Rand) string {
				return `UPDATE t SET x = 500 WHERE id = 7; SELECT pg_sleep(0.015)`
			})
			db.WaitUntil(`SELECT x = 500 FROM t WHERE id = 7`)
			db.Exec(`SELECT steel.wait('20s')`)
			db.ExpectRows(failedCellsQuery, "p|total|1", "t|y|7")
			stop()

			db.Exec(`UPDATE t SET x = 7 WHERE id = 7`)
			checkTriggerFixture(db)
		})
	}
}

// Each rejected write takes longer than the writer needs to invalidate another row of the batch.
func TestBatchCompletesWhileWritersInvalidateItsRows(t *testing.T) {
	db := newTriggerFixture(t, `INSERT INTO t (id, x) SELECT i, 1 FROM generate_series(41, 400) i; CREATE SEQUENCE rejections; CREATE SEQUENCE invalidated;`+
		formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `PERFORM nextval('rejections'), pg_sleep(0.02); RAISE 'too much'`))
	db.Exec(`UPDATE t SET x = CASE id WHEN 1 THEN 500 ELSE x + 1 END`)
	stop := startConcurrentWriters(t, db, 1, func(*rand.Rand) string {
		return `UPDATE t SET x = 500 WHERE id = (SELECT nextval('invalidated') + 1) AND id < 400; SELECT pg_sleep(0.01)`
	})
	db.WaitUntil(`SELECT y = 2 * x FROM t WHERE id = 400`)
	// If each new snapshot restarted the bisection, every row would be rejected several times before any is written.
	db.ExpectRows(`SELECT last_value FROM rejections WHERE last_value > 800`)
	stop()

	db.Exec(`UPDATE t SET x = id`)
	checkTriggerFixture(db)
}

// With one client, every deadlock is with pgsteel. The client takes locks in any order, strengthens
// them, has foreign keys rechecked, takes the unique values that results need, and migrates.
func TestApplicationIsNeverADeadlocksVictim(t *testing.T) {
	db := newIsolatedOrdersFixture(t, map[string]string{"deadlock_timeout": "400ms"})
	db.Exec(`
		ALTER TABLE lines ADD code int UNIQUE;
		SELECT steel.register('lines', 'code', '(+ (* 1000 $qty) $id)');
		CREATE TABLE counter (n int); INSERT INTO counter VALUES (0); CREATE SEQUENCE write_backs;
		CREATE FUNCTION count_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			PERFORM nextval('write_backs') WHERE steel.is_writeback();
			UPDATE counter SET n = n + 1; RETURN NULL; END $$;
		CREATE TRIGGER count_update AFTER UPDATE OF total ON orders EXECUTE FUNCTION count_update()`)
	statements := []string{
		`UPDATE lines SET qty = qty + 1 WHERE id %% 4 = %d - 1;`,
		`UPDATE lines SET order_id = %d WHERE id < 4;`,
		`UPDATE products SET rate = rate + 0.01 WHERE id = %d;`,
		`UPDATE orders SET note = 'x' WHERE id = %d;`,
		`SELECT FROM orders WHERE id = %d FOR UPDATE;`,
		`SELECT FROM products WHERE id = %d FOR UPDATE;`,
		`UPDATE lines SET code = NULL WHERE id = %d;`,
		`UPDATE counter SET n = n + %d;`,
		`ALTER TABLE orders ALTER note SET DEFAULT %d;`,
		`LOCK lines IN SHARE MODE; SELECT %d;`,
	}
	var transactions atomic.Int64
	stop := startConcurrentWriters(t, db, 1, func(random *rand.Rand) string {
		transactions.Add(1)
		var sql string
		for range 4 {
			sql += fmt.Sprintf(statements[random.IntN(len(statements))], 1+random.IntN(4)) + `SELECT pg_sleep(0.002);`
		}
		return sql
	})
	pgtest.WaitUntil(t, "200 transactions have run concurrently with 10 write-backs to orders", func() bool {
		return t.Failed() || transactions.Load() >= 200 && steeltest.Scalar[bool](db, `SELECT last_value >= 10 FROM write_backs`)
	})
	stop()
	checkOrders(db.Session)
	db.ExpectSameRows(`SELECT id, code FROM lines`, `SELECT id, 1000 * qty + id FROM lines`)
}

// A trigger makes write-back close a lock cycle after the application has begun to wait for it.
func TestWriteBackAbortsInADeadlock(t *testing.T) {
	db := newTriggerFixture(t, `CREATE TABLE gate (id int PRIMARY KEY); INSERT INTO gate VALUES (1); CREATE SEQUENCE entered;`+
		formatTrigger(beforeUpdate+` WHEN (NEW.y = 1000 AND OLD.y <> 1000)`,
			`IF nextval('entered') = 1 THEN PERFORM pg_sleep(0.3); END IF; PERFORM FROM gate FOR UPDATE`))
	app := db.As(db.Owner)
	app.Exec(`BEGIN; SELECT FROM gate FOR UPDATE`)
	db.Exec(`UPDATE t SET x = 500 WHERE id = 7`)
	db.WaitUntil(`SELECT is_called FROM entered`)
	app.Exec(`UPDATE t SET touched = now() WHERE id = 7; COMMIT`)
	checkTriggerFixture(db)
}
