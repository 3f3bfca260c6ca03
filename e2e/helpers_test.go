package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// execAndWait runs each SQL string as a separate transaction, and calls steel.wait after each.
func execAndWait(t *testing.T, db *steeltest.DB, transactions ...string) {
	t.Helper()
	for _, sql := range transactions {
		db.Exec(sql)
		db.Wait()
	}
}

// checkAfterEachWrite calls check once at the start and once after each write is applied. No row may fail and no script break.
func checkAfterEachWrite(t *testing.T, db *steeltest.DB, check func(), writes ...string) {
	t.Helper()
	for _, sql := range append([]string{"SELECT"}, writes...) {
		execAndWait(t, db, sql)
		db.ExpectRows(`SELECT table_name, name, row_key, message FROM steel.errors`)
		db.ExpectRows(`SELECT table_name, name, state, reason FROM steel.scripts WHERE state <> 'live'`)
		check()
	}
}

// expectBalances checks the balances, and the entries behind them, against a query for (profile, account, amount).
func expectBalances(t *testing.T, db *steeltest.DB, postings string) {
	t.Helper()
	expected := `SELECT profile::text COLLATE "C", account::text COLLATE "C", sum(amount) FROM (` + postings + `) p (profile, account, amount)
		GROUP BY 1, 2 HAVING sum(amount) <> 0`
	db.ExpectSameRows(`SELECT profile, account, quantity FROM steel.ledger_balances WHERE quantity <> 0`, expected)
	db.ExpectSameRows(`SELECT profile, account, sum(delta) FROM steel.ledger_entries GROUP BY 1, 2 HAVING sum(delta) <> 0`, expected)
}

// expectFailedCells checks that steel.errors lists just these cells, each written "table.name id", in order.
func expectFailedCells(t *testing.T, db *steeltest.DB, cells ...string) {
	t.Helper()
	db.ExpectRows(`SELECT format('%s.%s %s', table_name, name, row_key -> 'id') FROM steel.errors
		ORDER BY table_name COLLATE "C", name COLLATE "C", row_key -> 'id'`, cells...)
}
