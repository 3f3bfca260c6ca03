package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestErrorsPropagateToDependentCellsAndClear(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE orders (id int PRIMARY KEY, total numeric, lines int, top numeric, kept numeric NOT NULL DEFAULT -1);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, amount numeric, qty int, unit numeric, safe numeric, seen numeric);
		INSERT INTO orders VALUES (1), (2);
		INSERT INTO lines VALUES (1, 1, 10, 2), (2, 1, 9, 3), (3, 2, 8, 4);
		SELECT steel.register('lines', 'unit', E'(* 1\n   (/ $amount $qty))'), steel.register('lines', 'safe', '(coalesce $unit 0)'),
			steel.register('lines', 'seen', '$orders.total'), steel.register_posting('lines', 'post', '(quantity-add "units" $unit)'),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "unit")'),
			steel.register('orders', 'top', '(steel_related_aggregate "max" "lines" (/ 12 $lines.qty))'),
			steel.register('orders', 'lines', '(steel_related_count_rows "lines")'), steel.register('orders', 'kept', '$total', overwrite => true)`,
		`UPDATE lines SET qty = 0 WHERE id = 1`)
	expectFailedCells(t, db, "lines.post 1", "lines.safe 1", "lines.seen 1", "lines.seen 2", "lines.unit 1", "orders.kept 1", "orders.top 1", "orders.total 1")
	db.ExpectRows(`SELECT message, line, col, retry_at FROM steel.errors WHERE name = 'unit'`, "/: division by zero|2|4|NULL")
	db.ExpectRows(`SELECT unit, safe, seen FROM lines ORDER BY id`, "NULL|NULL|NULL", "3|3|NULL", "2|2|2")
	db.ExpectRows(`SELECT total, lines, top, kept FROM orders ORDER BY id`, "NULL|2|NULL|8", "2|1|3|2")
	db.ExpectRows(`SELECT steel.balance('public', 'units'), errors FROM steel.status`, "10|8")

	execAndWait(t, db, `UPDATE lines SET order_id = 2 WHERE id = 1`)
	expectFailedCells(t, db, "lines.post 1", "lines.safe 1", "lines.seen 1", "lines.seen 3", "lines.unit 1", "orders.kept 2", "orders.top 2", "orders.total 2")
	execAndWait(t, db, `UPDATE lines SET id = 4 WHERE id = 1`)
	expectFailedCells(t, db, "lines.post 4", "lines.safe 4", "lines.seen 3", "lines.seen 4", "lines.unit 4", "orders.kept 2", "orders.top 2", "orders.total 2")

	for _, fixSQL := range []string{`UPDATE lines SET qty = 1 WHERE id = 4`, `DELETE FROM lines WHERE id = 4`} {
		execAndWait(t, db, `UPDATE lines SET qty = 0 WHERE id = 4`, fixSQL)
		expectFailedCells(t, db)
		db.ExpectSameRows(`SELECT id, total, top, kept FROM orders`, `SELECT order_id, sum(amount / qty), max(12 / qty), sum(amount / qty) FROM lines GROUP BY 1`)
		db.ExpectSameRows(`SELECT id, safe, seen FROM lines`, `SELECT id, amount / qty, sum(amount / qty) OVER (PARTITION BY order_id) FROM lines`)
		expectBalances(t, db, `SELECT 'public', 'units', amount / qty FROM lines`)
	}
}

func TestAResultThatAConstraintRejectsFailsOnlyItsRow(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE orders (id int PRIMARY KEY, total int);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, qty int, net int CHECK (net >= 0), label text NOT NULL DEFAULT 'none');
		INSERT INTO orders VALUES (0), (1);
		INSERT INTO lines SELECT i, i % 2, i FROM generate_series(1, 50) i;
		SELECT steel.register('lines', 'net', '(* 2 $qty)'), steel.register('lines', 'label', '(number->string $qty)', overwrite => true),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "net")')`,
		`UPDATE lines SET qty = CASE id WHEN 7 THEN -1 WHEN 8 THEN NULL ELSE qty + 1 END`)
	expectFailedCells(t, db, "lines.label 8", "lines.net 7", "orders.total 1")
	db.ExpectSameRows(`SELECT id, net, label FROM lines`, `SELECT id, CASE WHEN qty >= 0 THEN 2 * qty END, coalesce(qty, 8)::text FROM lines`)
	db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT order_id, CASE order_id WHEN 0 THEN sum(2 * qty) END FROM lines GROUP BY 1`)

	execAndWait(t, db, `UPDATE lines SET qty = 1 WHERE id IN (7, 8)`)
	expectFailedCells(t, db)
	db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT order_id, sum(2 * qty) FROM lines GROUP BY 1`)
}

// Each run takes about a tenth of a second, so the first table needs half an hour.
func TestAScriptThatExhaustsItsBudgetStarvesNoOther(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines)
	db.Exec(`
		CREATE TABLE over_budget (id int PRIMARY KEY, n int, result int);
		INSERT INTO over_budget SELECT generate_series(1, 20000);
		SELECT steel.register('over_budget', 'result', '(when (> $id 0) ((lambda (f) (f f)) (lambda (f) (f f))))')`)
	db.WaitUntil(`SELECT errors > 0 FROM steel.status`)
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.Exec(`SELECT steel.wait('1 minute', backfills => false)`)
	expectNet(t, db, `qty * price`)

	// The same holds when its rows arrive as streamed changes.
	db.Exec(`UPDATE over_budget SET n = 1`)
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.WaitUntil(`SELECT bool_and(net = round(qty * price, 2)) FROM lines`)
	db.Exec(`SELECT steel.register('lines', 'gross', '$net')`)
	db.WaitUntil(`SELECT count(gross) = 300 FROM lines`)

	execAndWait(t, db, `SELECT steel.register('over_budget', 'result', '$id')`)
	db.ExpectRows(`SELECT count(*), (SELECT errors FROM steel.status) FROM over_budget WHERE result = id`, "20000|0")
}
