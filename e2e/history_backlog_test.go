package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/service"
)

// The product has more lines than a batch, so they are still stale when each sale freezes.
func TestHistoryOfRowsThatFreezeDuringALargeFanOut(t *testing.T) {
	transactions := []string{}
	for id := 1; id <= 6; id++ {
		transactions = append(transactions, `UPDATE products SET price = price + 1`, fmt.Sprintf(`UPDATE sales SET issued = true WHERE id = %d`, id))
	}
	runHistory(t, historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, price int);
			CREATE TABLE sales (id int PRIMARY KEY, issued boolean);
			CREATE TABLE lines (id int PRIMARY KEY, sale_id int REFERENCES sales, product_id int REFERENCES products, net int);
			CREATE INDEX ON lines (sale_id);
			INSERT INTO products VALUES (1, 10);
			INSERT INTO sales SELECT generate_series(1, 40);
			INSERT INTO lines SELECT i, 1 + i % 40, 1 FROM generate_series(1, 12000) i;
			SELECT steel.register('lines', 'net', '$products.price')`,
		script:    `(steel_related_aggregate "sum" "lines" "net")`,
		oracleSQL: `(SELECT sum(price) FROM lines l JOIN products p ON p.id = l.product_id WHERE l.sale_id = s.id)`,
	}, append(transactions, `UPDATE products SET price = 1`)...)
}

func TestRowFreezesWithTheDateOfItsCommit(t *testing.T) {
	t.Parallel()
	// The scripts' calendar starts on 1 March, and advances by a day at each of the times in midnights.
	var midnights atomic.Pointer[[]time.Time]
	midnights.Store(new([]time.Time))
	clock := func(c *service.Config) {
		c.Clock = func(at time.Time) time.Time {
			day := 1
			for _, midnight := range *midnights.Load() {
				if !at.Before(midnight) {
					day++
				}
			}
			return time.Date(2030, time.March, day, 12, 0, 0, 0, time.UTC)
		}
	}
	passMidnight := func() {
		midnight := time.Now().Truncate(time.Second).Add(time.Second)
		midnights.Store(new(append(*midnights.Load(), midnight)))
		time.Sleep(time.Until(midnight))
	}
	db := steeltest.New(t, clock)
	execAndWait(t, db, `
		CREATE TABLE invoices (id int PRIMARY KEY, issued boolean, issued_on date, age int);
		CREATE TABLE lines (id int PRIMARY KEY, invoice_id int REFERENCES invoices, day date, age int);
		CREATE TABLE days (id int PRIMARY KEY, day date, qty int, copy int);
		INSERT INTO invoices SELECT generate_series(1, 3);
		INSERT INTO lines SELECT id, id, '2030-02-28' FROM invoices;
		INSERT INTO days VALUES (1, '2030-03-01', 1);
		SELECT steel.register('lines', 'age', '(days-between $day (today))'),
			steel.register('invoices', 'issued_on', '(today)', frozen_when => '$issued'),
			steel.register('invoices', 'age', '(steel_related_aggregate "sum" "lines" "age")', frozen_when => '$issued'),
			steel.register('days', 'copy', '$qty', frozen_when => '(< $day (today))')`)
	db.Service.Stop()
	db.Exec(`UPDATE invoices SET issued = true WHERE id = 1`)
	passMidnight()
	db.Exec(`UPDATE invoices SET issued = true WHERE id = 2; UPDATE days SET qty = 2`)
	passMidnight()
	db.Start(clock)
	db.Wait()
	db.ExpectRows(`SELECT id, issued_on, age FROM invoices ORDER BY id`, "1|2030-03-01|1", "2|2030-03-02|2", "3|2030-03-03|3")
	// No commit froze this row, and the service could not at midnight.
	db.ExpectRows(`SELECT table_name, row_key FROM steel.uncertain_freezes`, `days|{"id": 1}`)
}

// The child is moved after its first parent has changed, and the table's index has it under the second when that change is applied.
func TestFanOutReachesAChildThatALaterCommitHasMoved(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, fmt.Sprintf(fanOutSchema, 2)+`
		INSERT INTO products VALUES (2, 100);
		CREATE TABLE observed (nets int[], partial boolean);
		CREATE TABLE filler (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, twice int);
		SELECT steel.register('filler', 'twice', '(* 2 $id)')`, `
		CREATE FUNCTION observe() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO observed SELECT array_agg(net ORDER BY id), (SELECT partial FROM steel.status) FROM lines;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER observe AFTER UPDATE OF net ON lines INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION observe()`)
	const insertFiller = `INSERT INTO filler SELECT FROM generate_series(1, 4000)`
	execAndWait(t, db, `UPDATE products SET price = 1 WHERE id = 1; UPDATE lines SET product_id = 1`, `DELETE FROM observed`)
	db.Service.Stop()
	for _, sql := range []string{`UPDATE products SET price = 10 WHERE id = 1`, insertFiller, insertFiller, `UPDATE lines SET product_id = 2 WHERE id = 2`} {
		db.Exec(sql)
	}
	// By default a batch waits only briefly for the later commits, and sets partial if a busy machine delays them.
	db.Start(func(config *service.Config) {
		config.Timing = timing.NewConfig()
		config.Timing.BriefStreamWaitTimeout = time.Minute
		config.Timing.ReadPhaseTimeout = time.Minute
	})
	db.Wait()
	db.ExpectRows(`SELECT DISTINCT nets, partial FROM observed ORDER BY 1`, "{11,12}|f", "{11,102}|f")
}
