package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// historySchema describes a table sales whose column amount and posting revenue have a frozen_when.
type historySchema struct {
	// ddl creates sales, without amount, and the tables and scripts that it reads.
	ddl string
	// script computes amount. oracleSQL is the same in plain SQL over the row s of sales, and reads no computed column.
	script, oracleSQL string
	// frozenWhen defaults to $issued. frozenSQL is the same in plain SQL.
	frozenWhen, frozenSQL string
}

// historyOracle records, in the application's own transactions, the value that each row must freeze with.
// row_id identifies a row across key changes and key reuse. A row that is deleted while frozen stays in frozen_values.
const historyOracle = `
	ALTER TABLE sales ADD amount numeric, ADD row_id int GENERATED ALWAYS AS IDENTITY;
	CREATE TABLE frozen_values (row_id int PRIMARY KEY, amount numeric);
	CREATE VIEW current_values AS SELECT row_id, (%s)::numeric AS amount, (%s) IS TRUE AS is_frozen FROM sales s;
	CREATE VIEW expected_values AS
	SELECT row_id, CASE WHEN f.row_id IS NULL THEN c.amount ELSE f.amount END AS amount, c.row_id IS NULL AS is_archived
	FROM current_values c FULL JOIN frozen_values f USING (row_id);
	CREATE PROCEDURE record_thaws() LANGUAGE sql AS
		'DELETE FROM frozen_values WHERE row_id IN (SELECT row_id FROM current_values WHERE NOT is_frozen)';
	CREATE PROCEDURE record_freezes() LANGUAGE sql AS
		'INSERT INTO frozen_values SELECT row_id, amount FROM current_values WHERE is_frozen ON CONFLICT DO NOTHING';`

// historyFixture compares sales.amount and the ledger with historyOracle.
type historyFixture struct {
	*steeltest.DB
	t *testing.T
}

// newHistoryFixture creates the schema in db, whose service must be running, and waits for the backfill.
func newHistoryFixture(t *testing.T, db *steeltest.DB, schema historySchema) historyFixture {
	t.Helper()
	frozenWhen := cmp.Or(schema.frozenWhen, "$issued")
	execAndWait(t, db, `SET jit = off;`+schema.ddl+`; SET CONSTRAINTS ALL IMMEDIATE;`+fmt.Sprintf(historyOracle, schema.oracleSQL, cmp.Or(schema.frozenSQL, "issued"))+fmt.Sprintf(`
		SELECT steel.register('sales', 'amount', $s$%s$s$, frozen_when => '%s');
		SELECT steel.register_posting('sales', 'revenue', '(quantity-add "revenue" (coalesce $amount 0))', frozen_when => '%[2]s');
		CALL record_freezes()`, schema.script, frozenWhen))
	return historyFixture{db, t}
}

// commit runs each of transactions, whose statements are separated by semicolons, and does not wait for the service.
// The oracle records thaws after each statement, and freezes before the commit.
func (f historyFixture) commit(transactions ...string) {
	f.t.Helper()
	for _, sql := range transactions {
		f.Exec(`BEGIN;` + strings.ReplaceAll(sql+";", ";", "; CALL record_thaws();") + `CALL record_freezes(); COMMIT`)
	}
}

// checkResults waits for the service, and compares every amount and the revenue with the oracle.
func (f historyFixture) checkResults() {
	f.t.Helper()
	f.Wait()
	f.ExpectRows(`SELECT table_name, name, row_key, message FROM steel.errors`)
	f.ExpectRows(brokenScriptsQuery)
	f.ExpectSameRows(`SELECT row_id, amount FROM sales`, `SELECT row_id, amount FROM expected_values WHERE NOT is_archived`)
	f.ExpectSameRows(`SELECT steel.balance('public', 'revenue')`, `SELECT sum(amount) FROM expected_values`)
}

// checkHistory is checkResults for a history that a service that reads only the current rows would get wrong.
func (f historyFixture) checkHistory() {
	f.t.Helper()
	if !steeltest.Scalar[bool](f, `SELECT EXISTS (TABLE frozen_values EXCEPT SELECT row_id, amount FROM current_values)`) {
		f.t.Fatal("every frozen value equals the row's current value, so the history proves nothing")
	}
	f.checkResults()
	f.ExpectRows(`TABLE steel.uncertain_freezes`)
}

// runWithServiceUpAndDown runs test twice in parallel, each time on a new database with a running service.
// The function write that it passes calls action with the service running in one run, and stopped in the other.
func runWithServiceUpAndDown(t *testing.T, test func(t *testing.T, db *steeltest.DB, write func(action func()))) {
	t.Helper()
	t.Parallel()
	for name, isStopped := range map[string]bool{"service up": false, "service down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := steeltest.Install(t)
			enableEarlyStreaming(db)
			db.Start()
			test(t, db, func(action func()) {
				if !isStopped {
					action()
					return
				}
				db.Service.Stop()
				action()
				db.Start()
			})
		})
	}
}

// runHistory commits transactions with the service up and down, and checks the results.
func runHistory(t *testing.T, schema historySchema, transactions ...string) {
	t.Helper()
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		f := newHistoryFixture(t, db, schema)
		write(func() { f.commit(transactions...) })
		f.checkHistory()
	})
}

// getPriceSchema returns six open sales of two products, with amount = qty * price.
func getPriceSchema() historySchema {
	return historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, price int);
			CREATE TABLE sales (id int PRIMARY KEY, product_id int REFERENCES products, qty int, issued boolean DEFAULT false);
			CREATE INDEX ON sales (product_id);
			INSERT INTO products VALUES (1, 10), (2, 200);
			INSERT INTO sales SELECT i, 1 + i % 2, i FROM generate_series(1, 6) i`,
		script:    `(* $qty $products.price)`,
		oracleSQL: `qty * (SELECT price FROM products WHERE id = s.product_id)`,
	}
}

// getAggregateSchema returns four open sales with three lines each. amount has a sum of a computed column and a max.
func getAggregateSchema() historySchema {
	return historySchema{
		ddl: `
			CREATE TABLE products (id int PRIMARY KEY, price int);
			CREATE TABLE sales (id int PRIMARY KEY, issued boolean DEFAULT false);
			CREATE TABLE lines (id int PRIMARY KEY, sale_id int REFERENCES sales, product_id int REFERENCES products, qty int, net int);
			CREATE INDEX ON lines (sale_id);
			INSERT INTO products VALUES (1, 10), (2, 200);
			INSERT INTO sales SELECT generate_series(1, 4);
			INSERT INTO lines SELECT i, 1 + i % 4, 1 + i / 5 % 2, i FROM generate_series(1, 12) i;
			SELECT steel.register('lines', 'net', '(* $qty $products.price)')`,
		script: `(+ (steel_related_aggregate "sum" "lines" "net") (/ (coalesce (steel_related_aggregate "max" "lines" "qty") 0) 1000))`,
		oracleSQL: `SELECT coalesce(sum(qty * price), 0) + coalesce(max(qty), 0) / 1000.0
			FROM lines JOIN products p ON p.id = product_id WHERE sale_id = s.id`,
	}
}

// getOrderSchema returns six sales that freeze when their order is issued. Both orders are open.
func getOrderSchema() historySchema {
	schema := getPriceSchema()
	schema.ddl += `;
		CREATE TABLE orders (id int PRIMARY KEY, issued boolean DEFAULT false);
		INSERT INTO orders VALUES (1), (2);
		ALTER TABLE sales DROP issued, ADD order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE;
		UPDATE sales SET order_id = 1 + id / 4`
	schema.frozenWhen = `$orders.issued`
	schema.frozenSQL = `SELECT issued FROM orders WHERE id = s.order_id`
	return schema
}
