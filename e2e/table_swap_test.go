package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const (
	copyMoves = `CREATE TABLE moves_new (LIKE moves INCLUDING ALL); INSERT INTO moves_new TABLE moves;`
	swapMoves = `ALTER TABLE moves RENAME TO moves_old; ALTER TABLE moves_new RENAME TO moves;`
	// rotateMoves keeps the old rows under another name, and starts an empty table.
	rotateMoves = `ALTER TABLE moves RENAME TO moves_old; CREATE TABLE moves (LIKE moves_old INCLUDING ALL);`
)

func registerMoves(table string) string {
	return `SELECT steel.register_posting('` + table + `', 'stock', '(quantity-add "bolt" $qty)', frozen_when => '$closed');`
}

// newMovesFixture posts 1111: 1 for an open row, 10 for another, 100 for a frozen row whose qty has changed since, and 1000 for an archived one.
func newMovesFixture(t *testing.T) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE moves (id int PRIMARY KEY, qty int, closed boolean);
		CREATE TABLE bins (sku text PRIMARY KEY, on_hand int);
		INSERT INTO moves VALUES (1, 1, false), (2, 10, false), (3, 100, true), (4, 1000, true);
		INSERT INTO bins VALUES ('bolt');
		SELECT steel.register('bins', 'on_hand', '(quantity-balance $sku)');`+registerMoves("moves"),
		`UPDATE moves SET qty = 500 WHERE id = 3; DELETE FROM moves WHERE id = 4`)
	expectBolts(db, "1111")
	return db
}

func expectBolts(db *steeltest.DB, expected string) {
	db.Wait()
	db.ExpectRows(`SELECT steel.balance('public', 'bolt'), (SELECT sum(delta) FROM steel.ledger_entries), on_hand FROM bins`, expected+"|"+expected+"|"+expected)
}

func TestSwappedInCopyPostsNothingTwice(t *testing.T) {
	const dropOld = `DROP TABLE moves_old;`
	for name, transactions := range map[string][]string{
		"one transaction":              {copyMoves + swapMoves + registerMoves("moves")},
		"one transaction with a drop":  {copyMoves + swapMoves + dropOld + registerMoves("moves")},
		"registered later":             {copyMoves + swapMoves, registerMoves("moves")},
		"registered after the drop":    {copyMoves + swapMoves, dropOld, registerMoves("moves")},
		"registered before the rename": {copyMoves + registerMoves("moves_new") + swapMoves},
		"posted before the rename":     {copyMoves + registerMoves("moves_new"), swapMoves},
		"posted before a drop":         {copyMoves + registerMoves("moves_new"), `DROP TABLE moves; ALTER TABLE moves_new RENAME TO moves`},
		"wider key":                    {copyMoves + `ALTER TABLE moves_new ALTER id TYPE bigint, ALTER qty TYPE numeric(9,2);` + swapMoves + registerMoves("moves")},
		"old script removed":           {copyMoves + swapMoves + `SELECT steel.unregister('moves_old', 'stock')`, registerMoves("moves")},
		"moved to another schema":      {copyMoves + `CREATE SCHEMA old; ALTER TABLE moves SET SCHEMA old; ALTER TABLE moves_new RENAME TO moves;` + registerMoves("moves")},
		"swapped back": {copyMoves + swapMoves + registerMoves("moves"),
			`ALTER TABLE moves RENAME TO moves_new; ALTER TABLE moves_old RENAME TO moves;` + registerMoves("moves")},
	} {
		t.Run(name, func(t *testing.T) {
			db := newMovesFixture(t)
			execAndWait(t, db, transactions...)
			expectBolts(db, "1111")
			db.ExpectRows(`SELECT table_name, state FROM steel.scripts WHERE name = 'stock'`, "moves|live")
			db.Exec(`DROP TABLE IF EXISTS moves_old; DELETE FROM moves WHERE id IN (2, 3); INSERT INTO moves VALUES (5, 4, false)`)
			expectBolts(db, "1105")
		})
	}
}

func TestUnrelatedTableThatTakesANamePostsByItself(t *testing.T) {
	db := newMovesFixture(t)
	// Its keys start again, and one row even equals an old one.
	db.Exec(rotateMoves + registerMoves("moves") + `INSERT INTO moves VALUES (1, 1, false)`)
	expectBolts(db, "1112")
	db.Exec(`UPDATE moves_old SET qty = 20 WHERE id = 2`)
	expectBolts(db, "1122")
	db.Exec(`DROP TABLE moves_old; INSERT INTO moves VALUES (2, 2, false)`)
	expectBolts(db, "1124")
}

func TestTableThatMayBeACopyIsRefused(t *testing.T) {
	db := newMovesFixture(t)
	const rescale = `UPDATE moves_new SET qty = qty * 2;`
	db.ExpectError(copyMoves+rescale+swapMoves+registerMoves("moves"), "may be a copy of moves_old")

	execAndWait(t, db, copyMoves+rescale+registerMoves("moves_new")+swapMoves)
	db.ExpectRows(`SELECT table_name, reason LIKE '%drop moves_old first%' FROM steel.scripts WHERE state = 'broken'`, "moves|t")
	expectBolts(db, "1111")
	db.Exec(`DROP TABLE moves_old`)
	expectBolts(db, "1122")
}
