package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// runHistoryFromRegistration commits transactions directly after the registration, with the service up and down.
// The frozen amounts of the rows in uncertainIDs may be wrong if they are listed. All others must be right and not listed.
func runHistoryFromRegistration(t *testing.T, schema historySchema, uncertainIDs string, transactions ...string) {
	t.Helper()
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		f := historyFixture{db, t}
		db.Exec(schema.ddl + ";" + fmt.Sprintf(historyOracle, schema.oracleSQL, cmp.Or(schema.frozenSQL, "issued")))
		db.Exec(`BEGIN`)
		db.Exec(`SELECT steel.register('sales', 'amount', $1, frozen_when => $2)`, schema.script, cmp.Or(schema.frozenWhen, "$issued"))
		write(func() {
			db.Exec(`COMMIT`)
			f.commit(transactions...)
		})
		db.Wait()
		const listed = `SELECT (row_key ->> 'id')::int FROM steel.uncertain_freezes`
		db.ExpectRows(listed + ` EXCEPT SELECT unnest('{` + uncertainIDs + `}'::int[])`)
		db.ExpectRows(`SELECT id, s.amount, e.amount FROM sales s JOIN expected_values e USING (row_id) WHERE s.amount IS DISTINCT FROM e.amount AND id NOT IN (` + listed + `)`)
		db.ExpectRows(`SELECT count(*) > 0 FROM frozen_values`, "t")
	})
}

func TestHistoryOfOwnInputsStartsAtTheRegistration(t *testing.T) {
	schema := getPriceSchema()
	schema.script, schema.oracleSQL = `(* 2 $qty)`, `2 * qty`
	runHistoryFromRegistration(t, schema, "", `UPDATE sales SET issued = true WHERE id = 1`,
		`INSERT INTO sales (id, qty, issued, amount) VALUES (7, 7, true, 0)`, `UPDATE sales SET qty = 100`)
}

func TestRowThatFreezesDuringTheBackfillWithAChangedLookupIsRightOrListed(t *testing.T) {
	runHistoryFromRegistration(t, getPriceSchema(), "1", `UPDATE sales SET issued = true WHERE id = 1`, `UPDATE products SET price = price + 1`)
}

func TestRowThatFreezesThroughItsParentDuringTheBackfillIsRightOrListed(t *testing.T) {
	runHistoryFromRegistration(t, getOrderSchema(), "1,2,3", `UPDATE orders SET issued = true WHERE id = 1`, `UPDATE products SET price = price + 1`, `UPDATE sales SET qty = 50`)
}

func TestRowThatFreezesDuringTheBackfillWithAChangedAggregateIsRightOrListed(t *testing.T) {
	runHistoryFromRegistration(t, getAggregateSchema(), "1", `UPDATE sales SET issued = true WHERE id = 1`, `INSERT INTO lines VALUES (20, 1, 1, 5)`)
}

func TestRowsThatAreInsertedFrozenDuringTheBackfillAreNotListed(t *testing.T) {
	const insertSale = `INSERT INTO sales VALUES (%d, true); INSERT INTO lines VALUES (%[1]d, %[1]d, 2, 3)`
	runHistoryFromRegistration(t, getAggregateSchema(), "", fmt.Sprintf(insertSale, 21), fmt.Sprintf(insertSale, 22), fmt.Sprintf(insertSale, 23))
}

func TestRowsThatPassedTheirTestBeforeTheRegistrationAreNotListed(t *testing.T) {
	schema := getOrderSchema()
	schema.ddl += `; UPDATE orders SET issued = true WHERE id = 1`
	runHistoryFromRegistration(t, schema, "", `UPDATE sales SET qty = 50 WHERE order_id = 2`, `DELETE FROM sales WHERE id = 6`)
}

// The backfill of lines takes several batches, and the sale freezes before the last has replaced the net of its lines.
func TestRowFreezesWithTheReplacedScriptOfItsChildren(t *testing.T) {
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		schema := getAggregateSchema()
		schema.ddl += `; CREATE TABLE script_factor AS SELECT 1 AS factor; INSERT INTO lines SELECT i, 4, 1, 1 FROM generate_series(-12000, 0) i`
		schema.script = `(steel_related_aggregate "sum" "lines" "net")`
		schema.oracleSQL = `SELECT sum(qty * price * (TABLE script_factor)) FROM lines JOIN products p ON p.id = product_id WHERE sale_id = s.id`
		f := newHistoryFixture(t, db, schema)
		db.Exec(`BEGIN; SELECT steel.register('lines', 'net', '(* 2 $qty $products.price)'); UPDATE script_factor SET factor = 2`)
		write(func() {
			db.Exec(`COMMIT`)
			f.commit(`UPDATE sales SET issued = true WHERE id = 1`, `INSERT INTO lines VALUES (20, 1, 1, 5)`)
		})
		f.checkHistory()
	})
}

func TestRowFreezesWithTheWholeBalanceOfAPosterThatIsBackfilling(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE moves (id int PRIMARY KEY, qty int);
		CREATE TABLE counts (id int PRIMARY KEY, closed boolean, on_hand numeric);
		INSERT INTO moves SELECT i, i FROM generate_series(1, 12000) i;
		INSERT INTO counts VALUES (1, true);
		SELECT steel.register_posting('moves', 'stock', '(quantity-add "bolt" $qty)');
		SELECT steel.register('counts', 'on_hand', '(quantity-balance "bolt")', frozen_when => '$closed')`)
	db.ExpectSameRows(`SELECT on_hand FROM counts`, `SELECT sum(qty) FROM moves`)
	db.ExpectRows(uncertainFreezesQuery)
}

func TestRegistrationWithFrozenWhenIsRefusedWhileItsTableCannotBePublished(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE sales (id int PRIMARY KEY, amount int)`)
	const registration = `SELECT steel.register('sales', 'amount', '$id', frozen_when => '#t')`
	vacuum := db.As(db.Owner)
	vacuum.Exec(`BEGIN; LOCK sales IN SHARE UPDATE EXCLUSIVE MODE`)
	db.ExpectError(registration, "cannot publish table sales")
	vacuum.Exec(`COMMIT`)
	execAndWait(t, db, registration, `INSERT INTO sales VALUES (7)`)
	db.ExpectRows(`SELECT amount FROM sales`, "7")
}

// The worker is held in a write-back for longer than the stream waits for it.
func TestRowsThatFreezeBeforeTheWorkerFollowsTheirTableAreListed(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE sales (id int PRIMARY KEY, qty int, amount int);
		CREATE TABLE notes (id int PRIMARY KEY, n int, doubled int);`+formatWriteBackGate("notes")+`;
		SELECT steel.register('notes', 'doubled', '(* 2 $n)')`)
	db.Exec(`INSERT INTO notes VALUES (1, 1)`)
	db.WaitUntil(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep' AND clock_timestamp() - query_start > '500 ms')`)
	db.Exec(`SELECT steel.register('sales', 'amount', '$qty', frozen_when => '#t')`)
	db.Exec(`INSERT INTO sales VALUES (1, 1)`)
	db.Exec(`UPDATE sales SET qty = 2`)
	// The response shows that the stream has passed those commits.
	db.ExpectRows(`SELECT * FROM steel.vet('notes', 'doubled', '$n')`)
	execAndWait(t, db, `UPDATE gates SET is_open = true`)
	db.ExpectRows(uncertainFreezesQuery, "sales|amount|1")
}

// The lock stops the service's read of the catalog after it has listed the tables, and before it lists the scripts.
func TestRegistrationThatCommitsDuringACatalogRefreshIsNotBroken(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `CREATE TABLE notes (id int PRIMARY KEY, doubled int); SELECT steel.register('notes', 'doubled', '(* 2 $id)')`)
	migration := db.As(db.Owner)
	migration.Exec(`BEGIN; CREATE TABLE sales (id int PRIMARY KEY, amount int); SELECT steel.register('sales', 'amount', '$id', frozen_when => '#t')`)
	db.Super.Exec(`BEGIN; LOCK steel.recompute_requests`)
	db.Exec(`ALTER TABLE notes ADD note text; SELECT pg_logical_emit_message(true, 'steel.catalog', '')`)
	db.WaitUntil(`SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
		WHERE datname = current_database() AND relation = 'steel.recompute_requests'::regclass AND NOT granted)`)
	migration.Exec(`COMMIT`)
	db.Super.Exec(`COMMIT`)
	execAndWait(t, db, `INSERT INTO sales VALUES (7)`)
	db.ExpectRows(`SELECT amount FROM sales`, "7")
	db.ExpectRows(uncertainFreezesQuery)
	if log := db.Service.Log(); strings.Contains(log, "script is broken") {
		t.Errorf("a script was marked broken:\n%s", log)
	}
}
