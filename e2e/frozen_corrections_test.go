package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// correctableSchema has lines 1 and 2 frozen, and lines 3 to 5 open. The net of line n is n * price.
const correctableSchema = `
	CREATE TABLE products (id int PRIMARY KEY, price int);
	CREATE TABLE orders (id int PRIMARY KEY, total int);
	CREATE TABLE lines (id int PRIMARY KEY, issued boolean, order_id int DEFAULT 1 REFERENCES orders, product_id int DEFAULT 1 REFERENCES products, net int);
	INSERT INTO products VALUES (1, 10);
	INSERT INTO orders VALUES (1);
	INSERT INTO lines SELECT i, i <= 2 FROM generate_series(1, 5) i;
	SELECT steel.register('lines', 'net', '(* $id $products.price)', frozen_when => '$issued');
	SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "net")')`

const uncertainFreezesQuery = `SELECT table_name, name, row_key ->> 'id' FROM steel.uncertain_freezes ORDER BY 1, 2, 3`

func formatCorrection(id, value int) string {
	return fmt.Sprintf(`SELECT steel.set_frozen_value('lines', 'net', '{"id": %d}', '%d');`, id, value)
}

// expectNetValues waits, and checks the net of every line in key order, and that the total is their sum.
func expectNetValues(t *testing.T, db *steeltest.DB, expected ...string) {
	t.Helper()
	db.Wait()
	db.ExpectRows(`SELECT net FROM lines ORDER BY id`, expected...)
	db.ExpectSameRows(`SELECT total FROM orders`, `SELECT sum(net) FROM lines`)
	db.ExpectRows(failedCellsQuery)
}

// execWithLostSlot commits transactions that the service never receives, and waits for its recovery.
func execWithLostSlot(db *steeltest.DB, transactions ...string) {
	db.Service.Stop()
	for _, sql := range transactions {
		db.Exec(sql)
	}
	dropSlot(db)
	db.Start()
	db.Wait()
}

func TestWriteToAFrozenCellIsRestored(t *testing.T) {
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		execAndWait(t, db, correctableSchema, `UPDATE products SET price = 11`)
		write(func() {
			db.Exec(`UPDATE lines SET net = 7 WHERE id = 1; UPDATE lines SET net = NULL WHERE id = 2`)
			db.Exec(`UPDATE lines SET issued = true, net = 7 WHERE id = 3`)
			db.Exec(`UPDATE products SET price = 12; UPDATE lines SET net = 8 WHERE id = 3`)
		})
		expectNetValues(t, db, "10", "20", "33", "48", "60")
		write(func() { db.Exec(`UPDATE lines SET id = 0, net = 7 WHERE id = 1`) })
		expectNetValues(t, db, "10", "20", "33", "48", "60")
	})
}

func TestWriteToAFrozenCellIsRestoredAfterALostSlot(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema)
	execWithLostSlot(db, `UPDATE products SET price = 11; UPDATE lines SET net = 7`)
	expectNetValues(t, db, "10", "20", "33", "44", "55")
}

func TestSetFrozenValueCorrectsACell(t *testing.T) {
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		execAndWait(t, db, correctableSchema)
		write(func() {
			db.Exec(formatCorrection(1, 6) + formatCorrection(1, 7))
			db.Exec(`UPDATE lines SET issued = true WHERE id = 3`)
			db.Exec(formatCorrection(3, 8))
			db.Exec(`UPDATE products SET price = 11`)
		})
		expectNetValues(t, db, "7", "20", "8", "44", "55")

		write(func() { db.Exec(`UPDATE lines SET net = 0; SELECT steel.recompute('lines')`) })
		expectNetValues(t, db, "7", "20", "8", "44", "55")
		verifyFixture{db, t}.expectNoDiscrepancies()

		// A thaw discards the correction, even if the service has not seen that yet.
		write(func() {
			db.Exec(formatCorrection(2, 9))
			db.Exec(`UPDATE lines SET issued = false WHERE id <= 2`)
			db.Exec(`UPDATE lines SET issued = true WHERE id <= 2`)
			db.Exec(`UPDATE products SET price = 12`)
		})
		expectNetValues(t, db, "11", "22", "8", "48", "60")
	})
}

func TestSetFrozenValueIsUndoneByARollback(t *testing.T) {
	runWithServiceUpAndDown(t, func(t *testing.T, db *steeltest.DB, write func(func())) {
		execAndWait(t, db, correctableSchema)
		write(func() {
			db.Exec(`BEGIN;` + formatCorrection(1, 7) + `ROLLBACK`)
			db.Exec(`BEGIN;` + formatCorrection(2, 8) + `SAVEPOINT s;` + formatCorrection(2, 9) + `ROLLBACK TO s; COMMIT`)
			// A direct write of the same value is no correction.
			db.Exec(`UPDATE lines SET net = 7 WHERE id = 1`)
		})
		expectNetValues(t, db, "10", "8", "30", "40", "50")
	})
}

func TestSetFrozenValueSurvivesALostSlot(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema, formatCorrection(1, 7))
	execWithLostSlot(db, formatCorrection(2, 8), `UPDATE products SET price = 11; UPDATE lines SET net = 0`)
	expectNetValues(t, db, "7", "8", "33", "44", "55")
	db.ExpectRows(uncertainFreezesQuery)
}

func TestSetFrozenValueRefusesInvalidCalls(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema)
	other, clerk := db.Role("other", "IN ROLE steel_owner"), db.Role("clerk", "")
	db.Exec(fmt.Sprintf(`GRANT ALL ON lines TO %s, %s`, other.User(), clerk.User()))
	other.ExpectError(formatCorrection(1, 7), "must be owner")
	clerk.ExpectError(formatCorrection(1, 7), insufficientPrivilege)
	for arguments, mention := range map[string]string{
		`'lines', 'net', '{"id": 999}', '7'`:      "999",
		`'lines', 'net', '{"number": 1}', '7'`:    "key",
		`'orders', 'total', '{"id": 1}', '7'`:     "frozen_when",
		`'lines', 'issued', '{"id": 1}', 'false'`: "issued",
		`'lines', 'net', '{"id": 1}', 'seven'`:    "seven",
		`'lines', 'net', '{"id": 1}', '7.5'`:      "integer",
	} {
		db.ExpectError(`SELECT steel.set_frozen_value(`+arguments+`)`, mention)
	}
	expectNetValues(t, db, "10", "20", "30", "40", "50")
}

func TestRowsThatFreezeWhileTheSlotIsLostAreUncertain(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema)
	// Line 1 was frozen before the gap, line 2 thaws in it, line 4 freezes after it, and line 5 stays open.
	execWithLostSlot(db,
		`UPDATE lines SET issued = NOT issued WHERE id IN (2, 3); INSERT INTO lines VALUES (6, true), (7, true)`,
		`UPDATE products SET price = 11`)
	execAndWait(t, db, `UPDATE lines SET issued = true WHERE id = 4`, `UPDATE products SET price = 12`)
	expectNetValues(t, db, "10", "24", "33", "44", "60", "66", "77")
	db.ExpectRows(uncertainFreezesQuery, "lines|net|3", "lines|net|6", "lines|net|7")
	db.ExpectRows(`SELECT DISTINCT reason <> '', since <= now() FROM steel.uncertain_freezes`, "t|t")
	db.Role("other", "IN ROLE steel_owner").ExpectRows(uncertainFreezesQuery)

	const allColumns = `SELECT table_name, name, row_key, reason, since FROM steel.uncertain_freezes ORDER BY row_key`
	before := db.Rows(allColumns)
	execWhileStopped(db, `SELECT steel.recompute('lines')`)
	db.Wait()
	db.ExpectRows(allColumns, before...)

	execAndWait(t, db, `UPDATE lines SET issued = false WHERE id = 3`)
	db.ExpectRows(uncertainFreezesQuery, "lines|net|6", "lines|net|7")
	// A correction that confirms the stored value also clears the row.
	execAndWait(t, db, formatCorrection(6, 60)+formatCorrection(7, 77)+`UPDATE lines SET issued = true WHERE id = 3`)
	db.ExpectRows(uncertainFreezesQuery)
	expectNetValues(t, db, "10", "24", "36", "44", "60", "60", "77")
}

// Invoice 1 is corrected through a line, and invoice 2 in its own row. Invoice 3 only has the rate changed under it.
func TestRowsThatMayHaveFrozenAgainWhileTheSlotIsLostAreUncertain(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE rates (id int PRIMARY KEY, rate int);
		CREATE TABLE invoices (id int PRIMARY KEY, rate_id int DEFAULT 1 REFERENCES rates, fee int DEFAULT 0, issued boolean DEFAULT true, total int);
		CREATE TABLE lines (id int PRIMARY KEY, invoice_id int REFERENCES invoices, qty int);
		SELECT steel.register('invoices', 'total', '(+ $fee (* $rates.rate (steel_related_aggregate "sum" "lines" "qty")))', frozen_when => '$issued')`,
		`INSERT INTO rates VALUES (1, 10); INSERT INTO invoices VALUES (1), (2), (3); INSERT INTO lines VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)`)
	execWithLostSlot(db, `UPDATE invoices SET issued = false WHERE id <= 2`, `UPDATE lines SET qty = 5 WHERE id = 1; UPDATE invoices SET fee = 7 WHERE id = 2`,
		`UPDATE invoices SET issued = true WHERE id <= 2`, `UPDATE rates SET rate = 11`)
	db.ExpectRows(uncertainFreezesQuery, "invoices|total|1", "invoices|total|2")
	db.ExpectRows(`SELECT total FROM invoices WHERE id = 3`, "30")
}

func TestFrozenRowsWhoseKeysAreRewrittenByDDLAreUncertain(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema, `ALTER TABLE lines ALTER id TYPE bigint`)
	db.ExpectRows(uncertainFreezesQuery)
	execAndWait(t, db, `ALTER TABLE lines ALTER id TYPE int USING id + 100`)
	db.ExpectRows(uncertainFreezesQuery, "lines|net|101", "lines|net|102")
}

func TestPostingsThatFreezeThroughAParentWhileTheSlotIsLostAreUncertain(t *testing.T) {
	db := newFrozenLinesFixture(t)
	execWithLostSlot(db, `UPDATE orders SET invoiced = true`)
	db.ExpectRows(uncertainFreezesQuery, "lines|net|2", "lines|stock|2")
	execAndWait(t, db, `UPDATE orders SET invoiced = false WHERE id = 2`)
	db.ExpectRows(uncertainFreezesQuery)
}
