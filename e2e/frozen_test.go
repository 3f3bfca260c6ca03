package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const (
	freezableTables = `
		CREATE TABLE products (id int PRIMARY KEY, price int);
		CREATE TABLE orders (id int PRIMARY KEY, invoiced boolean, total int);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, product_id int DEFAULT 1 REFERENCES products, qty int, net int);
		INSERT INTO products VALUES (1, 10);
		INSERT INTO orders VALUES (1, true), (2, false);`
	freezingScripts = `
		SELECT steel.register('lines', 'net', '(* $qty $products.price)', overwrite => true, frozen_when => '$orders.invoiced'),
			steel.register_posting('lines', 'stock', '(quantity-add "sold" $qty)', frozen_when => '$orders.invoiced'),
			steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "net")');`
)

// newFrozenLinesFixture starts with line 1 frozen at 10 and line 2 open at 20.
func newFrozenLinesFixture(t *testing.T) *steeltest.DB {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, freezableTables+`INSERT INTO lines (id, order_id, qty) VALUES (1, 1, 1), (2, 2, 2);`+freezingScripts)
	return db
}

// expectLines checks the units sold, each line as "id|net", and that totals add up the stored values.
func expectLines(t *testing.T, db *steeltest.DB, sold string, lines ...string) {
	t.Helper()
	db.ExpectRows(`SELECT id, net FROM lines ORDER BY id`, lines...)
	db.ExpectRows(`SELECT steel.balance(current_schema, 'sold')`, sold)
	db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT o.id, coalesce(sum(net), 0) FROM orders o LEFT JOIN lines ON order_id = o.id GROUP BY 1`)
	expectFailedCells(t, db)
}

func TestAFrozenRowIsComputedOneLastTime(t *testing.T) {
	db := newFrozenLinesFixture(t)
	expectLines(t, db, "3", "1|10", "2|20")
	execAndWait(t, db, `UPDATE products SET price = 11; UPDATE lines SET qty = qty + 2`)
	expectLines(t, db, "5", "1|10", "2|44")
	execAndWait(t, db, `UPDATE lines SET qty = 5 WHERE id = 2; UPDATE orders SET invoiced = true; INSERT INTO lines VALUES (3, 1, 1, 3, 999)`)
	expectLines(t, db, "9", "1|10", "2|55", "3|33")

	execAndWait(t, db, `UPDATE products SET price = 12; UPDATE lines SET qty = NULL`, `SELECT steel.recompute('lines')`,
		`SELECT steel.register('lines', 'net', '0', frozen_when => '$orders.invoiced'),
			steel.register_posting('lines', 'stock', '(quantity-add "sold" 100)', frozen_when => '$orders.invoiced')`)
	expectLines(t, db, "9", "1|10", "2|55", "3|33")

	// A direct write to a frozen cell is restored.
	execAndWait(t, db, `UPDATE lines SET net = 7 WHERE id = 1`)
	expectLines(t, db, "9", "1|10", "2|55", "3|33")
}

func TestAFrozenRowKeepsTheValueItHeldBeforeRegistration(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, freezableTables+`INSERT INTO lines VALUES (1, 1, 1, 1, 8), (2, 2, 1, 2, 16), (3, 1, 1, 3, NULL), (4, NULL, 1, 4, 32)`, freezingScripts)
	expectLines(t, db, "10", "1|8", "2|20", "3|30", "4|40")
}

func TestUnfreezingRecomputesTheRow(t *testing.T) {
	db := newFrozenLinesFixture(t)
	execAndWait(t, db, `UPDATE products SET price = 11; UPDATE lines SET qty = 4 WHERE id = 1`)
	expectPosted(t, db, `UPDATE orders SET invoiced = NULL WHERE id = 1`, "sold|3|1|update")
	expectLines(t, db, "6", "1|44", "2|22")

	execAndWait(t, db, `UPDATE orders SET invoiced = true`, `UPDATE products SET price = 12`, `UPDATE orders SET invoiced = false WHERE id = 2`)
	expectLines(t, db, "6", "1|44", "2|24")
	expectPosted(t, db, `DELETE FROM lines WHERE id = 2`, "sold|-2|2|delete")

	execAndWait(t, db, `SELECT steel.register('lines', 'net', '(* $qty $products.price)')`)
	expectLines(t, db, "4", "1|48")
}

func TestAFailedRowIsNotFrozen(t *testing.T) {
	db := newFrozenLinesFixture(t)
	execAndWait(t, db, `INSERT INTO lines (id, order_id) VALUES (3, 1)`)
	expectFailedCells(t, db, "lines.stock 3")
	expectPosted(t, db, `UPDATE lines SET qty = 4 WHERE id = 3`, "sold|4|3|insert")
	expectPosted(t, db, `UPDATE lines SET qty = 5 WHERE id = 3`)
	expectFailedCells(t, db)
}

// The order of deletes and key changes matters here, so each case runs with the service
// following every step, seeing them as one transaction, and catching up after a stop.
func TestFrozenPostingsSurviveDeletesAndKeyChanges(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name   string
		writes []string
		sold   string
		lines  []string
	}{
		{"delete", []string{`DELETE FROM lines`}, "1", nil},
		{"delete with the parent", []string{`DELETE FROM lines WHERE id = 1`, `DELETE FROM orders WHERE id = 1`}, "3", []string{"2|20"}},
		{"key reused by an open row", []string{`DELETE FROM lines WHERE id = 1`, `INSERT INTO lines VALUES (1, 2, 1, 4)`}, "7", []string{"1|40", "2|20"}},
		{"key reused by a frozen row", []string{`DELETE FROM lines WHERE id = 1`, `INSERT INTO lines VALUES (1, 1, 1, 4)`}, "7", []string{"1|40", "2|20"}},
		{"key change", []string{`UPDATE lines SET id = 5, qty = 8 WHERE id = 1`, `UPDATE lines SET id = 6 WHERE id = 5`}, "3", []string{"2|20", "6|10"}},
		{"key change and reuse", []string{`UPDATE lines SET id = 5, qty = 8 WHERE id = 1`, `INSERT INTO lines VALUES (1, 1, 1, 4)`}, "7", []string{"1|40", "2|20", "5|10"}},
		{"keys swapped", []string{`UPDATE lines SET id = 0, qty = 8 WHERE id = 1`, `UPDATE lines SET id = 1 WHERE id = 2`, `UPDATE lines SET id = 2 WHERE id = 0`},
			"3", []string{"1|20", "2|10"}},
		{"key change and unfreezing", []string{`UPDATE lines SET id = 5, qty = 8 WHERE id = 1`, `UPDATE orders SET invoiced = false`}, "10", []string{"2|20", "5|80"}},
		{"truncate", []string{`TRUNCATE lines`, `INSERT INTO lines VALUES (1, 1, 1, 4), (2, 2, 1, 8)`}, "13", []string{"1|40", "2|80"}},
	}
	for name, apply := range map[string]func(*testing.T, *steeltest.DB, []string){
		"step by step": func(t *testing.T, db *steeltest.DB, writes []string) { execAndWait(t, db, writes...) },
		"at once": func(t *testing.T, db *steeltest.DB, writes []string) {
			db.Exec(`BEGIN`)
			for _, sql := range writes {
				db.Exec(sql)
			}
			execAndWait(t, db, `COMMIT`)
		},
		"while stopped": func(_ *testing.T, db *steeltest.DB, writes []string) {
			db.Service.Stop()
			for _, sql := range writes {
				db.Exec(sql)
			}
			db.Start()
			db.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := steeltest.New(t)
			for i, c := range cases {
				t.Log(c.name)
				// A schema of its own gives each case its own tables and profile.
				db.Exec(fmt.Sprintf(`CREATE SCHEMA case%d; SET search_path = case%[1]d`, i))
				execAndWait(t, db, freezableTables+`INSERT INTO lines (id, order_id, qty) VALUES (1, 1, 1), (2, 2, 2);`+freezingScripts)
				apply(t, db, c.writes)
				expectLines(t, db, c.sold, c.lines...)
				execAndWait(t, db, `SELECT steel.recompute('lines')`)
				expectLines(t, db, c.sold, c.lines...)
			}
		})
	}
}

func TestFrozenRowsStayFrozenAcrossARestart(t *testing.T) {
	db := newFrozenLinesFixture(t)
	db.Service.Stop()
	db.Exec(`UPDATE products SET price = 11; UPDATE lines SET qty = 4`)
	db.Start()
	db.Wait()
	expectLines(t, db, "5", "1|10", "2|44")
}

// The total must not freeze before it includes the lines of the same transaction.
func TestATotalThatFreezesWithItsLinesCountsThemAll(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	const sum = `(steel_related_aggregate "sum" "lines" "net")`
	execAndWait(t, db, freezableTables+`
		CREATE INDEX ON lines (order_id);
		INSERT INTO lines (id, order_id, qty) SELECT -i, 1, 1 FROM generate_series(1, 6000) i;
		SELECT steel.register('orders', 'total', '`+sum+`', frozen_when => '$invoiced'),
			steel.register_posting('orders', 'revenue', '(quantity-add "revenue" `+sum+`)', frozen_when => '$invoiced'),
			steel.register('lines', 'net', '(* $qty $products.price)')`,
		`UPDATE orders SET invoiced = true; INSERT INTO orders VALUES (3, true);
		INSERT INTO lines (id, order_id, qty) SELECT i, 2 + i % 2, 1 FROM generate_series(1, 20000) i`,
		`UPDATE products SET price = 11`)
	db.ExpectSameRows(`SELECT id, total FROM orders`, `SELECT order_id, sum(qty * 10) FROM lines GROUP BY 1`)
	expectBalances(t, db, `SELECT 'public', 'revenue', qty * 10 FROM lines`)
}

func TestArchivedPostingsRemainUntilTheScriptIsReversed(t *testing.T) {
	db := newFrozenLinesFixture(t)
	execAndWait(t, db, `INSERT INTO lines VALUES (3, 1, 1, 4)`, `DELETE FROM lines WHERE id = 1`,
		`SELECT steel.unregister('lines', 'stock')`, `UPDATE lines SET qty = 8`)
	expectPosted(t, db, freezingScripts, "sold|6|2|backfill")
	expectLines(t, db, "13", "2|80", "3|40")
	expectPosted(t, db, `SELECT steel.unregister('lines', 'stock', reverse => true)`, "sold|-1|1|unregister", "sold|-8|2|unregister", "sold|-4|3|unregister")
}

// Each profile takes a batch of its own, and the row must not freeze between them.
func TestRowFreezesWithABalancePropagatedThroughSeveralProfiles(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, qty int, done bool DEFAULT false, copy int);
		CREATE TABLE relay (id int PRIMARY KEY);
		INSERT INTO t VALUES (1, 1); INSERT INTO relay VALUES (1);
		SELECT steel.register_posting('t', 'first', '(quantity-add "x" $qty)', profile => 'p0');
		SELECT steel.register_posting('relay', 'step' || n, format('(quantity-add "x" (quantity-balance "x" #:profile "p%s"))', n - 1), profile => 'p' || n)
			FROM generate_series(1, 12) n;
		SELECT steel.register('t', 'copy', '(quantity-balance "x" #:profile "p12")', frozen_when => '$done')`)
	db.Wait()
	db.Exec(`UPDATE t SET qty = 7, done = true`)
	db.Wait()
	db.Exec(`UPDATE t SET qty = 9`)
	db.Wait()
	db.ExpectRows(`SELECT copy, steel.balance('p12', 'x') FROM t`, "7|9")
}

// The line's freeze is in the backlog, and table locks keep its inputs unreadable until the commit that freezes its order.
// A service may apply the two commits in one batch or in two, so the test runs several times.
func TestParentFreezesWithTheChangeOfAChildThatIsFreezing(t *testing.T) {
	t.Parallel()
	db := steeltest.InstallIn(t, pgtest.Cluster(t, nil))
	db.Start()
	db.Exec(`
		CREATE TABLE products (id int PRIMARY KEY, price int);
		CREATE TABLE orders (id int PRIMARY KEY, closed bool DEFAULT false, units int);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, product_id int REFERENCES products, qty int, done bool DEFAULT false, price int);
		INSERT INTO products VALUES (1, 5); INSERT INTO orders SELECT generate_series(1, 8); INSERT INTO lines SELECT id, id, 1, 1 FROM orders;
		SELECT steel.register('lines', 'price', '$products.price', frozen_when => '$done');
		SELECT steel.register('orders', 'units', '(steel_related_aggregate "sum" "lines" "qty")', frozen_when => '$closed')`)
	db.Wait()
	lockHolder, writer := db.As(db.Owner), db.As(db.Owner)
	// The barrier times out if the service needs the locked table, and passes if it does not.
	const tryWait = `DO $$ BEGIN PERFORM steel.wait('200ms'); EXCEPTION WHEN SQLSTATE 'PS003' THEN NULL; END $$`
	for id := 1; id <= 8; id++ {
		db.Service.Stop()
		db.Exec(fmt.Sprintf(`UPDATE products SET price = price; UPDATE lines SET done = true WHERE id = %d`, id))
		lockHolder.Exec(`BEGIN; LOCK products`)
		db.Start()
		db.Exec(tryWait)
		writer.Exec(fmt.Sprintf(`BEGIN; LOCK lines; UPDATE lines SET qty = 9 WHERE id = %d; UPDATE orders SET closed = true WHERE id = %[1]d`, id))
		lockHolder.Exec(`COMMIT`)
		db.Exec(tryWait)
		writer.Exec(`COMMIT`)
		db.Wait()
		db.ExpectSameRows(`SELECT id, units FROM orders`, `SELECT order_id, qty FROM lines`)
	}
	execAndWait(t, db, `UPDATE lines SET qty = 1; UPDATE products SET price = 6`)
	db.ExpectRows(`SELECT DISTINCT units, price FROM orders, lines`, "9|5")
}
