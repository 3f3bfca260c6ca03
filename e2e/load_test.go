package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/internal/store"
)

const (
	memoryLimitBytes = 256 << 20
	// stalenessLimit bounds the latency of a change to an unrelated table. It is
	// loose, as that change waits while the server decodes the WAL that came before it.
	stalenessLimit = 10 * time.Second
)

func TestLoadOneLargeTransaction(t *testing.T) {
	t.Parallel()
	runLargeTransaction(t, 50_000)
}

func TestLoadOneParentOfMany(t *testing.T) {
	t.Parallel()
	runParentOfMany(t, 30_000)
}

func TestLoadLargeValues(t *testing.T) {
	t.Parallel()
	l := newLoadFixture(t)
	l.Exec(`
		CREATE TABLE documents (id int PRIMARY KEY, body text, length int);
		INSERT INTO documents SELECT g, repeat('x', 400000 + g) FROM generate_series(1, 800) g`)
	for _, sql := range []string{`SELECT steel.register('documents', 'length', '(string-length $body)')`, `UPDATE documents SET length = 0`} {
		l.Exec(sql)
		l.Wait()
		l.ExpectRows(`SELECT count(*) FROM documents WHERE length = 400000 + id`, "800")
	}
	verifyFixture{l.DB, t}.expectNoDiscrepancies()
	l.checkPeakMemory()
}

func runLargeTransaction(t *testing.T, rows int) {
	l := newLoadFixture(t)
	l.runLoad(fmt.Sprintf("INSERT INTO lines SELECT g, 1 + g %% 1000, 1 + g %% 7 FROM generate_series(1, %d) g", rows))
	l.checkResults(rows)
}

func runParentOfMany(t *testing.T, rows int) {
	l := newLoadFixture(t)
	l.runLoad(fmt.Sprintf("INSERT INTO lines SELECT g, 1, 1 + g %% 7 FROM generate_series(1, %d) g", rows))
	l.runLoad("UPDATE products SET price = 2.49 WHERE id = 1")
	l.checkResults(rows)
}

// loadFixture is a database with a heavily loaded table lines and an unrelated table gauge.
type loadFixture struct {
	*steeltest.DB
	t       *testing.T
	process *steeltest.Process
}

func newLoadFixture(t *testing.T) loadFixture {
	db := steeltest.InstallIn(t, pgtest.Cluster(t, map[string]string{"max_wal_size": "4GB"}))
	l := loadFixture{db, t, db.Spawn()}
	l.process.WaitUntilReady()
	l.Exec(`
		CREATE TABLE products (id int PRIMARY KEY, price numeric(8,2), sold numeric(16,2));
		CREATE TABLE lines (id bigint PRIMARY KEY, product_id int REFERENCES products, qty int, net numeric(12,2));
		CREATE INDEX ON lines (product_id);
		CREATE TABLE gauge (id int PRIMARY KEY, reading int, doubled int);
		INSERT INTO products SELECT g, g / 100.0 FROM generate_series(1, 1000) g;
		INSERT INTO gauge VALUES (1, 0);
		SELECT steel.register('lines', 'net', '(* $qty $products.price)');
		SELECT steel.register('products', 'sold', '(steel_related_aggregate "sum" "lines" "net")');
		SELECT steel.register_posting('lines', 'stock', '(quantity-subtract $product_id $qty)');
		SELECT steel.register('gauge', 'doubled', '(* 2 $reading)')`)
	l.Wait()
	return l
}

// runLoad runs sql and waits until it is applied, measuring the latency of updates to gauge meanwhile.
func (l loadFixture) runLoad(sql string) {
	conn, started := l.As(l.Owner).Conn(), time.Now()
	loadResult := make(chan error, 1)
	go func() {
		_, err := conn.Exec(l.t.Context(), sql)
		// One long wait would hold a snapshot, and so keep every version of the products and their accounts.
		for waiting := err == nil; waiting; waiting = store.GetSQLState(err) == "PS003" && time.Since(started) < 30*time.Minute {
			_, err = conn.Exec(l.t.Context(), "SELECT steel.wait('2s')")
		}
		loadResult <- err
	}()
	var maxStaleness time.Duration
	for ; len(loadResult) == 0; time.Sleep(50 * time.Millisecond) {
		l.Exec("UPDATE gauge SET reading = reading + 1")
		changed := time.Now()
		l.WaitUntil("SELECT doubled = 2 * reading FROM gauge")
		maxStaleness = max(maxStaleness, time.Since(changed))
	}
	if err := <-loadResult; err != nil {
		l.t.Fatalf("%s: %v", sql, err)
	}
	l.t.Logf("%s was applied in %s, and the gauge was at most %s stale", sql, time.Since(started).Round(time.Millisecond), maxStaleness.Round(time.Millisecond))
	if maxStaleness > stalenessLimit {
		l.t.Errorf("an unrelated table was stale for more than %s", stalenessLimit)
	}
}

func (l loadFixture) checkPeakMemory() {
	peak := l.process.StopAndMeasure()
	l.t.Logf("the service's memory peaked at %d MB", peak>>20)
	if peak > memoryLimitBytes {
		l.t.Errorf("the service used more than %d MB", memoryLimitBytes>>20)
	}
}

func (l loadFixture) checkResults(rows int) {
	l.checkPeakMemory()
	l.ExpectRows("SELECT count(*) FROM lines JOIN products p ON p.id = product_id WHERE net = qty * price", fmt.Sprint(rows))
	l.ExpectSameRows("SELECT id, sold FROM products", "SELECT p.id, coalesce(sum(qty * price), 0) FROM products p LEFT JOIN lines ON p.id = product_id GROUP BY 1")
	l.ExpectSameRows("SELECT account, quantity FROM steel.ledger_balances", "SELECT product_id::text, -sum(qty) FROM lines GROUP BY 1")
	l.ExpectSameRows("SELECT account, count(*), sum(delta) FROM steel.ledger_entries GROUP BY 1", "SELECT product_id::text, count(*), -sum(qty) FROM lines GROUP BY 1")
}
