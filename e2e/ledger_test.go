package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const postedSales = `
	CREATE TABLE sales (id int PRIMARY KEY, item text, qty numeric, note text);
	INSERT INTO sales VALUES (1, 'a', 3), (2, 'b', 5);
	SELECT steel.register_posting('sales', 'stock', '(quantity-subtract $item $qty)')`

// expectPosted checks the entries that a write adds, each written "account|delta|id|reason".
func expectPosted(t *testing.T, db *steeltest.DB, write string, entries ...string) {
	t.Helper()
	before := steeltest.Scalar[[]int64](db, `SELECT ARRAY(SELECT id FROM steel.ledger_entries)`)
	execAndWait(t, db, write)
	db.Exec(`SELECT set_config('test.before', $1::bigint[]::text, false)`, before)
	db.ExpectRows(`SELECT account, trim_scale(delta), row_key -> 'id', reason FROM steel.ledger_entries
		WHERE id <> ALL (current_setting('test.before')::bigint[]) ORDER BY 1, 3, 2`, entries...)
}

func TestEditsPostDifferencesAndDeletesReverse(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	expectPosted(t, db, postedSales, "a|-3|1|backfill", "b|-5|2|backfill")
	expectPosted(t, db, `INSERT INTO sales VALUES (3, 'a', 0.5), (4, 'a', 0)`, "a|-0.5|3|insert")
	expectPosted(t, db, `UPDATE sales SET qty = 1 WHERE id = 1`, "a|2|1|update")
	expectPosted(t, db, `UPDATE sales SET note = 'no effect', qty = qty + 0.00`)
	expectPosted(t, db, `SELECT steel.recompute('sales')`)
	expectPosted(t, db, `UPDATE sales SET item = 'b' WHERE id = 1`, "a|1|1|update", "b|-1|1|update")
	expectPosted(t, db, `DELETE FROM sales WHERE id = 2`, "b|5|2|delete")
	db.ExpectRows(`SELECT DISTINCT profile, table_name, name FROM steel.ledger_entries`, "public|sales|stock")
	// Every correction is booked at the time when its row first posted.
	db.ExpectRows(`SELECT count(DISTINCT effective_at), count(DISTINCT posted_at) FROM steel.ledger_entries WHERE row_key = '{"id": 1}'`, "1|3")

	execAndWait(t, db, `UPDATE sales SET id = 9 WHERE id = 1`)
	db.ExpectSameRows(`SELECT (row_key -> 'id')::int, sum(delta) FROM steel.ledger_entries GROUP BY 1 HAVING sum(delta) <> 0`, `SELECT id, -qty FROM sales WHERE qty <> 0`)
	db.ExpectRows(`SELECT steel.balance('public', 'b'), steel.balance('public', 'unknown'), steel.balance('unknown', 'b', now())`, "-1|0|0")
	expectPosted(t, db, `TRUNCATE sales`, "a|0.5|3|table changed", "b|1|9|table changed")

	db.ExpectError(`DELETE FROM steel.entries`, "permission denied")
	db.Super.ExpectError(`UPDATE steel.entries SET delta = 0`, "append-only")
}

// Entries of one account and batch are stored together, up to a hundred at a time.
func TestEachOfManyEntriesKeepsItsOwnRowAndAmount(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `CREATE TABLE moves (code text PRIMARY KEY, account int, qty numeric);
		SELECT steel.register_posting('moves', 'stock', '(quantity-add $account $qty)')`,
		`INSERT INTO moves SELECT format('%s", {\\]é', i), least(i / 100, 3), (i - 250.5) * ('1e' || i % 41 - 20)::numeric FROM generate_series(99, 650) i`)
	db.ExpectSameRows(`SELECT row_key, account, delta, reason FROM steel.ledger_entries`, `SELECT jsonb_build_object('code', code), account::text, qty, 'insert' FROM moves`)
	execAndWait(t, db, `DELETE FROM moves WHERE qty > 1`)
	db.ExpectRows(`SELECT count(*) = count(DISTINCT id) FROM steel.ledger_entries`, "t")
	expectBalances(t, db, `SELECT 'public', account::text, qty FROM moves`)
	verifyFixture{db, t}.expectNoDiscrepancies()
}

func TestAFailedRowKeepsItsPostings(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, postedSales, `SELECT steel.register_posting('sales', 'stock', '(quantity-add "lines" 1) (quantity-subtract $item $qty)')`)
	expectPosted(t, db, `UPDATE sales SET qty = NULL WHERE id = 1; INSERT INTO sales VALUES (3, NULL, 1)`)
	expectFailedCells(t, db, "sales.stock 1", "sales.stock 3")
	expectPosted(t, db, `UPDATE sales SET qty = 4 WHERE id = 1`, "a|-1|1|update")
	expectPosted(t, db, `UPDATE sales SET qty = NULL WHERE id = 2`)
	expectPosted(t, db, `DELETE FROM sales WHERE id > 1`, "b|5|2|delete", "lines|-1|2|delete")
	expectFailedCells(t, db)
}

func TestUnregisteredPostingsRemainUnlessReversed(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	const register = `SELECT steel.register_posting('sales', 'stock', '(quantity-subtract $item $qty)');`
	const reverse = `SELECT steel.unregister('sales', 'stock', reverse => true);`
	execAndWait(t, db, postedSales, `INSERT INTO sales VALUES (3, 'c', 7)`)
	expectPosted(t, db, `SELECT steel.unregister('sales', 'stock')`)
	expectPosted(t, db, `UPDATE sales SET qty = 4 WHERE id = 1; DELETE FROM sales WHERE id = 3; INSERT INTO sales VALUES (4, 'd', 1)`)
	db.Service.Stop()
	db.Start()
	expectPosted(t, db, register, "a|-1|1|backfill", "c|7|3|backfill", "d|-1|4|backfill")
	expectPosted(t, db, reverse, "a|4|1|unregister", "b|5|2|unregister", "d|1|4|unregister")
	expectPosted(t, db, `UPDATE sales SET qty = 2`)
	expectPosted(t, db, register, "a|-2|1|backfill", "b|-2|2|backfill", "d|-2|4|backfill")

	execAndWait(t, db, reverse+register)
	expectBalances(t, db, `SELECT 'public', item, -qty FROM sales`)
	execAndWait(t, db, `SELECT steel.register_posting('sales', 'stock', '(quantity-subtract $item $qty)', profile => 'moved')`)
	expectBalances(t, db, `SELECT 'moved', item, -qty FROM sales`)
}

func TestUnregisteringOnePostingLeavesItsEntriesWhenRowsAreDeleted(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, postedSales, `SELECT steel.register_posting('sales', 'count', '(quantity-add "lines" 1)')`, `SELECT steel.unregister('sales', 'stock')`)
	expectPosted(t, db, `DELETE FROM sales WHERE id = 1`, "lines|-1|1|delete")
	expectPosted(t, db, `SELECT steel.register_posting('sales', 'stock', '(quantity-subtract $item $qty)')`, "a|3|1|backfill")
}

func TestBalancesAsOfAnyTimeEqualSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		SET jit = off;
		CREATE TABLE batches (id int PRIMARY KEY, day date);
		CREATE TABLE moves (id int PRIMARY KEY, batch_id int REFERENCES batches, qty numeric, at timestamptz, booked numeric);
		INSERT INTO batches VALUES (0, '2025-01-02'), (1, '2025-01-04');
		INSERT INTO moves SELECT i, i % 2, i * 1.5, timestamptz '2025-01-01 00:00Z' + i * interval '12 hours' FROM generate_series(1, 8) i;
		SELECT steel.register('moves', 'booked', $s$
			(quantity-subtract "by day" $qty #:at $batches.day)
			(quantity-add "exact" $qty #:at (date-add-days $at 1))
			(quantity-add "exact" $qty #:at $at) $s$);
		CREATE VIEW expected (account, delta, at) AS
		SELECT 'by day', -qty, day::timestamp AT TIME ZONE 'UTC' FROM moves JOIN batches b ON b.id = batch_id
		UNION ALL SELECT 'exact', qty, at + shift FROM moves, unnest('{0,24 hours}'::interval[]) shift;
		CREATE VIEW probes AS
		SELECT account, moment - early AS moment FROM unnest('{by day,exact}'::text[]) account, unnest('{0,1 microsecond}'::interval[]) early,
			generate_series(timestamptz '2024-12-31 00:00Z', '2025-01-09 00:00Z', '12 hours') moment`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT *, steel.balance('public', account, moment) FROM probes`,
			`SELECT *, (SELECT coalesce(sum(delta), 0) FROM expected WHERE account = p.account AND at <= moment) FROM probes p`)
		db.ExpectSameRows(`SELECT id, booked FROM moves`, `SELECT id, qty FROM moves`)
		expectBalances(t, db, `SELECT 'public', account, delta FROM expected`)
	},
		`UPDATE moves SET qty = qty - 4 WHERE id % 3 = 0`,
		`UPDATE moves SET at = at - interval '24 hours' WHERE id > 5`,
		`UPDATE batches SET day = day + 1 WHERE id = 0`,
		`INSERT INTO moves VALUES (9, 1, 100, '2999-01-01 00:00Z')`,
		`DELETE FROM moves WHERE id IN (2, 7)`)

	expectPosted(t, db, `UPDATE moves SET at = NULL WHERE id = 1`)
	expectFailedCells(t, db, "moves.booked 1")
}

func TestAccountNamesAndTenantProfiles(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE SCHEMA depot;
		CREATE TABLE depot.moves (id int PRIMARY KEY, tenant_id int, place text, item numeric, qty int);
		CREATE TABLE depot.totals (tenant_id int PRIMARY KEY, own numeric, everyone numeric);
		INSERT INTO depot.moves VALUES (1, 1, 'a:b', 7, 1), (2, 1, 'a:b', 7.00, 2), (3, 2, 'a:b', 7, 4), (4, 2, 'a\', 0.50, 8), (5, 1, 'Ž''"', 7, 16);
		INSERT INTO depot.totals VALUES (1), (2), (3);
		SELECT steel.register_posting('depot.moves', 'tenant', '(quantity-add (list $place $item) $qty) (quantity-add "all" $qty)', '$tenant_id'),
			steel.register_posting('depot.moves', 'shared', '(quantity-add $item $qty)'),
			steel.register('depot.totals', 'own', '(quantity-balance "all")', '$tenant_id'),
			steel.register('depot.totals', 'everyone', '(quantity-balance 7 #:profile "depot")', '$tenant_id')`)
	checkAfterEachWrite(t, db, func() {
		expectBalances(t, db, `
			SELECT tenant_id::text, regexp_replace(place, '[:\\]', '\\\&', 'g') || ':' || trim_scale(item), qty FROM depot.moves
			UNION ALL SELECT tenant_id::text, 'all', qty FROM depot.moves UNION ALL SELECT 'depot', trim_scale(item)::text, qty FROM depot.moves`)
		db.ExpectSameRows(`TABLE depot.totals`, `SELECT tenant_id, (SELECT coalesce(sum(qty), 0) FROM depot.moves WHERE tenant_id = t.tenant_id),
			(SELECT sum(qty) FROM depot.moves WHERE item = 7) FROM depot.totals t`)
	}, `UPDATE depot.moves SET tenant_id = 3 WHERE id IN (1, 4)`, `DELETE FROM depot.moves WHERE id = 3`)

	execAndWait(t, db, `INSERT INTO depot.moves VALUES (6, NULL, 'x', 1, 1)`)
	expectFailedCells(t, db, "depot.moves.tenant 6")
}

func TestReadersFollowABalance(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(postedSales + `;
		CREATE TABLE shelves (id int PRIMARY KEY, item text, level numeric);
		INSERT INTO shelves VALUES (1, 'a'), (2, 'a'), (3, 'unsold'), (4, NULL);
		ALTER TABLE sales ADD level numeric;
		SELECT steel.register('shelves', 'level', '(quantity-balance $item)'), steel.register('sales', 'level', '(quantity-balance $item)'),
			steel.register_posting('shelves', 'mirror', '(quantity-subtract $id (coalesce (quantity-balance $item #:profile "public") 0))', 'orders')`)
	check := func() {
		const level = `(SELECT coalesce(-sum(qty), 0) FROM sales WHERE item = s.item)`
		db.ExpectSameRows(`SELECT id, level FROM shelves`, `SELECT id, CASE WHEN item IS NOT NULL THEN `+level+` END FROM shelves s`)
		db.ExpectSameRows(`SELECT id, level FROM sales`, `SELECT id, `+level+` FROM sales s`)
		expectBalances(t, db, `SELECT 'public', item, -qty FROM sales UNION ALL SELECT 'orders', id::text, -`+level+` FROM shelves s`)
	}
	checkAfterEachWrite(t, db, check, `INSERT INTO sales VALUES (3, 'a', 1), (4, 'unsold', 2)`, `UPDATE shelves SET item = 'b' WHERE id IN (2, 4)`)
	db.Service.Stop()
	db.Start()
	checkAfterEachWrite(t, db, check, `UPDATE sales SET qty = qty * 2`, `DELETE FROM shelves WHERE id = 1; DELETE FROM sales WHERE item = 'b'`)

	execAndWait(t, db, `SELECT steel.unregister('sales', 'stock', reverse => true)`)
	db.ExpectRows(`SELECT DISTINCT level FROM shelves`, "0")
}

// Each script is fine alone, and together they have no answer.
func TestCycleThroughTheLedgerIsRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE cells (id int PRIMARY KEY, level numeric); CREATE TABLE others (id int PRIMARY KEY);
		SELECT steel.register('cells', 'level', '(quantity-balance "a")'),
			steel.register_posting('others', 'copy', '(quantity-add "a" (quantity-balance "b" #:profile "second"))')`)
	db.ExpectError(`SELECT steel.register_posting('cells', 'feed', '(quantity-add "a" (+ $level 1))')`, "even through others")
	db.ExpectError(`SELECT steel.register_posting('cells', 'feed', '(quantity-add "b" (+ $level 1))', 'second')`, "cells.feed")
	db.ExpectRows(`TABLE steel.ledger_entries`)
}
