package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// fanOutSchema has one product with %d lines.
const fanOutSchema = `
	CREATE TABLE products (id int PRIMARY KEY, price int);
	CREATE TABLE lines (id int PRIMARY KEY, product_id int REFERENCES products, note int, net int);
	CREATE INDEX ON lines (product_id);
	INSERT INTO products VALUES (1, 1);
	INSERT INTO lines SELECT i, 1 FROM generate_series(1, %d) i;
	SELECT steel.register('lines', 'net', '(+ $id $products.price)');`

const fanOutIsCurrentQuery = `SELECT bool_and(net = l.id + price) FROM lines l, products`

func TestSlowTriggerBlocksNoStatementForOver400ms(t *testing.T) {
	t.Parallel()
	runSlowTrigger(t, 2500)
}

// runSlowTrigger rewrites lineCount rows under a 1 ms trigger, after a table without one has had large batches.
// The server enforces the limit through lock_timeout, so a slow client cannot fail the test.
func runSlowTrigger(t *testing.T, lineCount int) {
	db := steeltest.New(t)
	execAndWait(t, db, fmt.Sprintf(fanOutSchema, lineCount), formatWriteBackDelay("lines", "true"),
		`CREATE TABLE fast (id int PRIMARY KEY, twice int); SELECT steel.register('fast', 'twice', '(* 2 $id)')`,
		`INSERT INTO fast SELECT generate_series(1, 20000)`)
	app := db.As(db.Owner)
	app.Exec(`SET lock_timeout = '400ms'`)
	db.Exec(`UPDATE products SET price = 2`)
	statementCount := 0
	pgtest.WaitUntil(t, "every line has the new price", func() bool {
		// A row whose xmax is an open transaction is locked by write-back, which is the only other writer.
		statementCount += len(app.Rows(`UPDATE lines SET note = 1 WHERE id = (
			SELECT min(id) FROM lines WHERE xmax IN (SELECT transactionid FROM pg_locks)) RETURNING id`))
		return steeltest.Scalar[bool](db, fanOutIsCurrentQuery)
	})
	if statementCount == 0 {
		t.Error("no application statement met a row that write-back had locked")
	}
}

func TestFrequentParentChangesKeepTheQueueBounded(t *testing.T) {
	t.Parallel()
	runFrequentParentChanges(t, 30_000, 100, 40*time.Millisecond)
}

// runFrequentParentChanges changes the parent of lineCount lines faster than the service can rewrite them.
func runFrequentParentChanges(t *testing.T, lineCount, changeCount int, interval time.Duration) {
	db := steeltest.New(t)
	execAndWait(t, db, fmt.Sprintf(fanOutSchema, lineCount))
	maxPending := 0
	for change := range changeCount {
		db.Exec(`UPDATE products SET price = price + 1`)
		time.Sleep(interval)
		maxPending = max(maxPending, steeltest.Scalar[int](db, `SELECT pending FROM steel.status`))
		if limit := 3 * lineCount; maxPending > limit {
			t.Fatalf("steel.status.pending is %d after %d changes, expected at most %d", maxPending, change+1, limit)
		}
	}
	if maxPending == 0 {
		t.Error("steel.status.pending was always 0")
	}
	db.Wait()
	db.ExpectRows(fanOutIsCurrentQuery, "t")
	db.WaitUntil(`SELECT pending = 0 FROM steel.status`)
}

func TestSteadyDeletesStarveNoTableWithFrozenWhen(t *testing.T) {
	t.Parallel()
	for _, keyType := range []string{"numeric", "char(8)"} {
		t.Run(keyType, func(t *testing.T) { runSteadyDeletes(t, keyType, 1000) })
	}
}

// runSteadyDeletes checks that a row gets results while up to 1,000 transactions a second each delete another.
// It updates that row three times, each after deletesPerUpdate further deletes.
func runSteadyDeletes(t *testing.T, keyType string, deletesPerUpdate int64) {
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE sales (id `+keyType+` PRIMARY KEY, qty int, issued boolean, net int);
		INSERT INTO sales SELECT i, 1, i > 0 FROM generate_series(0, 1000) i;
		SELECT steel.register('sales', 'net', '(* 10 $qty)', frozen_when => '$issued')`)
	var deleteCount atomic.Int64
	started := time.Now()
	stop := startConcurrentWriters(t, db, 2, func(*rand.Rand) string {
		id := deleteCount.Add(1)
		time.Sleep(time.Until(started.Add(time.Duration(id) * time.Millisecond)))
		return fmt.Sprintf(`DELETE FROM sales WHERE id = '%d'; INSERT INTO sales VALUES ('%d', 1, true)`, id, id+1000)
	})
	for update := int64(1); update <= 3; update++ {
		pgtest.WaitUntil(t, "the writers have deleted enough rows", func() bool { return t.Failed() || deleteCount.Load() >= update*deletesPerUpdate })
		db.Exec(`UPDATE sales SET qty = qty + 1 WHERE id = '0'`)
		db.WaitUntil(`SELECT net = 10 * qty FROM sales WHERE id = '0'`)
	}
	stop()
	db.Wait()
	db.ExpectSameRows(`SELECT id, net FROM sales`, `SELECT id, 10 * qty FROM sales`)
}
