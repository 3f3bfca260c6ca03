package e2e

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/internal/verify"
)

// verifySchema has every kind of row state: lookups, totals, items, a tree, a key that is
// not the primary one, postings, frozen rows, errors and readers of balances.
const verifySchema = `
CREATE TABLE products (id int PRIMARY KEY, code text UNIQUE, rate numeric, stock numeric, sold int);
CREATE TABLE orders (id int PRIMARY KEY, parent_id int REFERENCES orders, invoiced bool NOT NULL DEFAULT false,
	total numeric, top numeric, kinds int, thirds numeric, took interval, tree numeric, groups text);
CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, code text REFERENCES products (code), qty int,
	gross numeric(14,2), share numeric CHECK (share < 60), spent interval DEFAULT '1 day 2 hours');
CREATE INDEX ON lines (order_id);
INSERT INTO products SELECT n, repeat('p', n * 8), n / 10.0 FROM generate_series(1, 5) n;
INSERT INTO orders (id, parent_id) SELECT n, nullif(n / 2, 0) FROM generate_series(1, 20) n;
INSERT INTO lines SELECT n, n % 20 + 1, repeat('p', (n % 5 + 1) * 8), n % 7 FROM generate_series(1, 200) n;
SELECT steel.register('lines', 'gross', '(* $qty (+ 1 $products.rate))', frozen_when => '$orders.invoiced');
SELECT steel.register('lines', 'share', '(/ 60 $qty)');
SELECT steel.register_posting('lines', 'stock', '(quantity-subtract $code $qty)', frozen_when => '$orders.invoiced');
SELECT steel.register('orders', 'total', '(steel_related_aggregate "sum" "lines" "gross")');
SELECT steel.register('orders', 'top', '(steel_related_aggregate "max" "lines" "gross")');
SELECT steel.register('orders', 'kinds', '(steel_related_aggregate "count-distinct" "lines" (list $lines.code (> $lines.qty 3)))');
SELECT steel.register('orders', 'thirds', '(steel_related_aggregate "avg" "lines" (/ $lines.qty 3))');
SELECT steel.register('orders', 'took', '(steel_related_aggregate "sum" "lines" "spent")');
SELECT steel.register('orders', 'groups', '(number->string (length (steel_related_aggregate "list" "lines" "share" #:group-by $lines.code)))');
SELECT steel.register('orders', 'tree', '(+ $total (steel_related_aggregate "sum" "orders" "tree"))');
SELECT steel.register('products', 'sold', '(steel_related_aggregate "sum" "lines" "qty")');
SELECT steel.register('products', 'stock', '(quantity-balance $code)')`

type verifyFixture struct {
	*steeltest.DB
	t *testing.T
}

func newVerifyFixture(t *testing.T, schema string) verifyFixture {
	t.Parallel()
	return newSerialVerifyFixture(t, schema)
}

func newSerialVerifyFixture(t *testing.T, schema string) verifyFixture {
	db := verifyFixture{steeltest.New(t), t}
	db.Exec(schema)
	db.Wait()
	return db
}

func (db verifyFixture) verify(repair bool) *verify.Result {
	db.t.Helper()
	v, err := verify.Run(db.t.Context(), db.Conn().Config(), verify.Options{Repair: repair, CatchUpTimeout: 30 * time.Second})
	if err != nil {
		db.t.Fatal(err)
	}
	return v
}

func (db verifyFixture) expectNoDiscrepancies() *verify.Result {
	db.t.Helper()
	v := db.verify(false)
	if !v.OK {
		db.t.Fatalf("verify reported discrepancies, expected none: %s", v.Discrepancies)
	}
	return v
}

// expectRepair checks that verify finds a discrepancy of this kind, and that a repair leaves none.
func (db verifyFixture) expectRepair(kind string) {
	db.t.Helper()
	v := db.verify(true)
	if !slices.ContainsFunc(v.Discrepancies, func(f verify.Discrepancy) bool { return f.Kind == kind }) {
		db.t.Fatalf("no discrepancy of kind %s among %s", kind, v.Discrepancies)
	}
	if !v.OK || v.After.UnstableRowCount > 0 {
		db.t.Fatalf("the repair of %s left %d busy rows and %s", v.Discrepancies, v.After.UnstableRowCount, v.After.Discrepancies)
	}
}

// getPrivateTable returns the name of the private table with table's row states or aggregate items.
func (db verifyFixture) getPrivateTable(kind, table string) string {
	return fmt.Sprintf("steel.%s_%d", kind, steeltest.Scalar[int](db.Super, "SELECT id FROM steel.tables WHERE name = $1 AND unique_key_columns = ''", table))
}

// readStateBlock decodes the block of 16 row states that contains id, which is below 256.
func (db verifyFixture) readStateBlock(table string, id byte) (key []byte, rowStates [16][]byte) {
	key = []byte{0x11, id &^ 15}
	data := steeltest.Scalar[[]byte](db.Super, "SELECT data FROM "+table+" WHERE key = $1", key)
	used, rest := binary.BigEndian.Uint16(data), data[2:]
	for i := range rowStates {
		if used>>i&1 == 1 {
			size, n := binary.Uvarint(rest)
			rowStates[i] = rest[n:][:size]
			rest = rest[n:][size:]
		}
	}
	return key, rowStates
}

func (db verifyFixture) readRowState(table string, id byte) []byte {
	_, rowStates := db.readStateBlock(table, id)
	return rowStates[id%16]
}

// writeRowStates replaces the row state of each of ids. A nil rowState deletes it.
func (db verifyFixture) writeRowStates(table string, rowState []byte, ids ...byte) {
	for _, id := range ids {
		key, rowStates := db.readStateBlock(table, id)
		rowStates[id%16] = rowState
		data := []byte{0, 0}
		for i, m := range rowStates {
			if m != nil {
				data[1-i/8] |= 1 << (i % 8)
				data = append(binary.AppendUvarint(data, uint64(len(m))), m...)
			}
		}
		db.Super.Exec("UPDATE "+table+" SET data = $2 WHERE key = $1", key, data)
	}
}

// execWithoutReplication runs sql and advances the slot past it, so that the service never receives the changes.
func (db verifyFixture) execWithoutReplication(sql string) {
	db.Service.Stop()
	db.Exec(sql)
	db.Super.WaitUntil("SELECT NOT active FROM pg_replication_slots WHERE database = current_database()")
	db.Super.Exec(`UPDATE steel.stream SET position = (SELECT (pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn())).end_lsn
		FROM pg_replication_slots WHERE database = current_database())`)
	db.Start()
}

const verifyStateQuery = `SELECT l::text FROM lines l UNION ALL SELECT o::text FROM orders o UNION ALL SELECT p::text FROM products p
	UNION ALL SELECT b::text FROM steel.ledger_balances b UNION ALL SELECT e::text FROM steel.ledger_entries e
	UNION ALL SELECT concat(table_name, name, row_key, message) FROM steel.errors ORDER BY 1`

func TestVerifyFindsAndRepairs(t *testing.T) {
	db := newVerifyFixture(t, verifySchema)
	lines, orders, products := db.getPrivateTable("row_state", "lines"), db.getPrivateTable("row_state", "orders"), db.getPrivateTable("row_state", "products")
	older := db.readRowState(lines, 4)
	// Lines 2 and 22 freeze and go, and a new line takes the key 22. Lines 42, 62 and so on stay frozen at an old rate.
	// Lines 50 and 57 stop being rejected, or a retry could post them again while their block of row states is lost.
	for _, sql := range []string{"UPDATE orders SET invoiced = true WHERE id = 3", "UPDATE lines SET qty = 6 WHERE id IN (4, 5, 50, 57)",
		"DELETE FROM lines WHERE id IN (2, 22); UPDATE products SET rate = rate + 1", "INSERT INTO lines VALUES (22, 9, repeat('p', 8), 5)"} {
		db.Exec(sql)
		db.Wait()
	}
	if v := db.expectNoDiscrepancies(); v.RowCount != 224 || v.FrozenRowCount != 8 || v.RejectedRowCount == 0 || v.UnstableRowCount != 0 || v.ScriptCount != 12 {
		t.Fatalf("unexpected verification result: %+v", v)
	}
	expected := db.Rows(verifyStateQuery)
	run := func(sql string) func() { return func() { db.Super.Exec(sql) } }
	for _, c := range []struct {
		name, kind string
		corrupt    func()
	}{
		{"corrupt row state", verify.KindRowState, run("UPDATE " + lines + ` SET data = '\xffffff'`)},
		{"a parent's corrupt row state", verify.KindRowState, func() { db.writeRowStates(orders, []byte{1, 9}, 1, 2, 3, 4) }},
		{"an older row state", verify.KindLedger, func() { db.writeRowStates(lines, older, 4) }},
		{"deleted row states", verify.KindLedger, func() { db.writeRowStates(lines, nil, 2, 3, 22, 42) }},
		{"a deleted block", verify.KindLedger, run("DELETE FROM " + lines + ` WHERE key = '\x1130'`)},
		{"another row's state", verify.KindLedger, func() { db.writeRowStates(lines, db.readRowState(lines, 6), 7) }},
		{"a parent's deleted row state", verify.KindAggregate, func() { db.writeRowStates(orders, nil, 7) }},
		{"swapped lookups", verify.KindRowState, func() { db.writeRowStates(products, db.readRowState(products, 1), 2) }},
		{"an item", verify.KindAggregate, run(fmt.Sprintf("DELETE FROM %s WHERE key = (SELECT key FROM %[1]s ORDER BY key OFFSET 30 LIMIT 1)", db.getPrivateTable("aggregate_items", "orders")))},
		{"balance subscriptions", verify.KindRowState, run("DELETE FROM " + db.getPrivateTable("aggregate_items", "products"))},
		{"an error", verify.KindError, run("DELETE FROM steel.row_errors WHERE retry_at IS NULL")},
		{"a balance", verify.KindBalance, run("UPDATE steel.balances SET quantity = quantity + 1")},
	} {
		t.Log(c.name)
		c.corrupt()
		db.expectRepair(c.kind)
		db.ExpectRows(verifyStateQuery, expected...)
	}
	db.execWithoutReplication("UPDATE orders SET top = 99 WHERE id = 11")
	db.expectRepair(verify.KindCell)
	db.ExpectRows(verifyStateQuery, expected...)
}

// expectDiscrepancies checks that verify reports exactly these discrepancies of a kind, and that a repair leaves none of any kind.
func (db verifyFixture) expectDiscrepancies(kind string, expected ...string) {
	db.t.Helper()
	v := db.verify(true)
	var actual []string
	for _, d := range v.Discrepancies {
		if d.Kind == kind {
			actual = append(actual, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", d.Table, d.Key, d.Name, d.Message)), " "))
		}
	}
	slices.Sort(actual)
	if !slices.Equal(actual, expected) {
		db.t.Fatalf("discrepancies of kind %s are %q, expected %q", kind, actual, expected)
	}
	if !v.OK || v.After.UnstableRowCount > 0 {
		db.t.Fatalf("the repair left %+v", v.After)
	}
}

const invoiceSchema = `
CREATE TABLE invoices (id int PRIMARY KEY, issued bool NOT NULL DEFAULT false, rate int, total int, line_count int);
CREATE TABLE lines (id int PRIMARY KEY, invoice_id int REFERENCES invoices, qty int, amount int);
INSERT INTO invoices (id, rate) VALUES (1, 10), (2, 10);
INSERT INTO lines VALUES (1, 1, 2), (2, 2, 3), (3, 2, 0);
SELECT steel.register('lines', 'amount', '(* $qty $invoices.rate)');
SELECT steel.register('invoices', 'line_count', '(steel_related_count_rows "lines")');
SELECT steel.register('invoices', 'total', '(steel_related_aggregate "sum" "lines" "amount")', frozen_when => '$issued')`

func TestVerifyRestoresAFrozenCell(t *testing.T) {
	db := newVerifyFixture(t, invoiceSchema)
	db.Exec("UPDATE invoices SET issued = true WHERE id = 1")
	db.Exec("UPDATE invoices SET rate = 11")
	db.Wait()
	if v := db.expectNoDiscrepancies(); v.FrozenRowCount != 1 {
		t.Fatalf("%d rows are frozen, expected 1", v.FrozenRowCount)
	}
	// 22 is what the script gives now.
	db.execWithoutReplication("UPDATE invoices SET total = 22 WHERE id = 1")
	db.expectDiscrepancies(verify.KindCell, `invoices {"id":1} total holds 22, and its frozen value is 20`)
	db.ExpectRows("SELECT total FROM invoices ORDER BY id", "20", "33")
}

// The service never sees these changes, so each wrong cell equals what the engine computes from row state.
func TestVerifyFindsACellThatRowStateAgreesWith(t *testing.T) {
	db := newVerifyFixture(t, invoiceSchema)
	db.execWithoutReplication("UPDATE invoices SET rate = 11 WHERE id = 1")
	db.expectDiscrepancies(verify.KindCell, `lines {"id":1} amount holds 20, and the script gives 22`)
	db.execWithoutReplication("DELETE FROM lines WHERE id = 3")
	db.expectDiscrepancies(verify.KindCell, `invoices {"id":2} line_count holds 2, and the script gives 1`)
	db.ExpectRows("SELECT total, line_count FROM invoices ORDER BY id", "22|1", "30|1")
}

// No cell, lookup value or contribution depends on these changes yet.
func TestVerifyChecksStoredInputs(t *testing.T) {
	db := newVerifyFixture(t, `
		CREATE TABLE rates (id int PRIMARY KEY, rate int);
		CREATE TABLE lines (id int PRIMARY KEY, rate_id int REFERENCES rates, qty int, amount int);
		INSERT INTO rates VALUES (1, 0), (2, 0);
		INSERT INTO lines VALUES (1, 1, 2), (2, 1, 3), (3, 1, 4);
		SELECT steel.register('lines', 'amount', '(* $qty $rates.rate)')`)
	db.execWithoutReplication(`UPDATE lines SET qty = 5 WHERE id = 1; UPDATE lines SET rate_id = 2 WHERE id = 2;
		DELETE FROM lines WHERE id = 3; INSERT INTO lines VALUES (4, 1, 6, 0)`)
	db.expectDiscrepancies(verify.KindRowState,
		`lines {"id":1} stored input qty is 2, expected 5`,
		`lines {"id":2} stored input refers to rates {"id":1}, expected rates {"id":2}`,
		`lines {"id":3} it has stored inputs, and the table has no such row`,
		`lines {"id":4} its stored inputs are missing`)
	db.Exec("UPDATE rates SET rate = id")
	db.Wait()
	db.ExpectRows("SELECT amount FROM lines ORDER BY id", "5", "6", "6")
}

// The foreign key has no index, so pages grow. The wrong row is in the last one.
func TestVerifyChecksEveryPageOfATree(t *testing.T) {
	db := newVerifyFixture(t, `
		CREATE TABLE nodes (id int PRIMARY KEY, parent_id int REFERENCES nodes, size int);
		INSERT INTO nodes SELECT n, nullif(n / 50, 0) FROM generate_series(1, 6500) n;
		SELECT steel.register('nodes', 'size', '(+ 1 (steel_related_aggregate "sum" "nodes" "size"))')`)
	if v := db.expectNoDiscrepancies(); v.RowCount != 6500 {
		t.Fatalf("checked %d rows, expected 6500", v.RowCount)
	}
	db.execWithoutReplication("UPDATE nodes SET size = 2 WHERE id = 6500")
	db.expectDiscrepancies(verify.KindCell,
		`nodes {"id":130} size holds 2, and the script gives 3`,
		`nodes {"id":6500} size holds 2, and the script gives 1`)
}

// A row that changes while its row state is lost posts again. The repair reverses that.
func TestRecomputeRebuildsPostingState(t *testing.T) {
	db := newVerifyFixture(t, `
		CREATE TABLE moves (site text, at timestamptz, n numeric, id uuid DEFAULT gen_random_uuid(), qty numeric, PRIMARY KEY (site, at, n, id));
		INSERT INTO moves SELECT E'a "b",}é\n' || n % 3, '2024-01-01'::timestamptz + n * interval '1.5 s', n / 4.0, gen_random_uuid(), n
		FROM generate_series(1, 2500) n;
		SELECT steel.register_posting('moves', 'stock', '(quantity-add $site $qty)')`)
	db.Exec("ALTER TABLE moves RENAME n TO number")
	db.Wait()
	db.expectNoDiscrepancies()
	db.Super.Exec("DELETE FROM " + db.getPrivateTable("row_state", "moves"))
	db.Exec("UPDATE moves SET qty = -qty WHERE qty <= 10; DELETE FROM moves WHERE qty BETWEEN 11 AND 15")
	db.Wait()
	db.expectRepair(verify.KindLedger)
	db.ExpectSameRows("SELECT account, quantity FROM steel.ledger_balances", "SELECT site, sum(qty) FROM moves GROUP BY site")
	db.ExpectRows("SELECT count(*) FROM steel.ledger_entries WHERE (row_key ->> 'n')::numeric > 3.75 OR (row_key ->> 'number')::numeric > 3.75", "2485")
}

func TestVerifyFailsForABrokenScriptAndChecksTheRest(t *testing.T) {
	db := newVerifyFixture(t, `CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int);
		INSERT INTO t VALUES (1, 1);
		SELECT steel.register('t', 'b', '(* 2 $a)'), steel.register('t', 'c', '(* 2 $id)')`)
	db.Exec("ALTER TABLE t DROP a")
	db.Wait()
	v := db.verify(false)
	if v.OK || v.DiscrepancyCount != 0 || v.ScriptCount != 1 || len(v.Broken) != 1 || !slices.Equal(v.Unchecked, []verify.SkippedScript{{Script: "t.b", Reason: "broken"}}) {
		t.Errorf("unexpected verification result: %+v", v)
	}
	other := db.Role("other", "IN ROLE steel_owner")
	other.ExpectRows("SELECT steel.get_caller_table_state('t'::regclass, '')", "NULL")
}

// runBackgroundWrites starts two writers, and returns a channel that is closed once they are done, or the test is.
func (db verifyFixture) runBackgroundWrites(statements int) <-chan struct{} {
	var writers sync.WaitGroup
	db.t.Cleanup(writers.Wait)
	ctx, done := db.t.Context(), make(chan struct{})
	for seed := range uint64(2) {
		conn, err := db.Dial(ctx)
		if err != nil {
			db.t.Fatal(err)
		}
		writers.Go(func() {
			defer conn.Close(ctx) //nolint:errcheck // The test is over.
			random := rand.New(rand.NewPCG(seed, 1))
			for n := 0; n < statements && ctx.Err() == nil; n++ {
				sql := []string{
					"UPDATE lines SET qty = $1::int % 7 WHERE id = $2",
					"UPDATE lines SET order_id = $1::int % 20 + 1 WHERE id = $2",
					"UPDATE products SET rate = $1::int % 2 WHERE id = $2::int % 5 + 1",
					"UPDATE orders SET invoiced = $1::int % 4 = 0 WHERE id = $2::int % 20 + 1",
					"DELETE FROM lines WHERE id = $2 AND $1::int % 2 = 0",
					"INSERT INTO lines VALUES ($2, $1::int % 20 + 1, repeat('p', 8), 2) ON CONFLICT DO NOTHING",
				}[random.IntN(6)]
				if _, err := conn.Exec(ctx, sql, random.IntN(1000), random.IntN(200)); err != nil && ctx.Err() == nil {
					db.t.Error(err)
					return
				}
				time.Sleep(4 * time.Millisecond)
			}
		})
	}
	go func() {
		writers.Wait()
		close(done)
	}()
	return done
}

// Rows that are locked, rejected, changing keys or freezing are requeued repeatedly here. Each case keeps
// the service busy without a pause for about a hundred batches, so they run one at a time.
func TestWaitReturnsUnderContinuousWrites(t *testing.T) {
	tables, scripts, _ := strings.Cut(verifySchema, "SELECT steel.register")
	const triggers = `;
		CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER pass BEFORE UPDATE ON products FOR EACH ROW EXECUTE FUNCTION pass();
		CREATE TRIGGER pass BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION pass();
		CREATE TRIGGER pass BEFORE UPDATE ON lines FOR EACH ROW EXECUTE FUNCTION pass()`
	for name, c := range map[string]struct{ before, during string }{
		"live":     {verifySchema, "SELECT"},
		"triggers": {verifySchema + triggers, "SELECT"},
		"backfill": {tables, "SELECT steel.register" + scripts},
	} {
		t.Run(name, func(t *testing.T) {
			db := newSerialVerifyFixture(t, c.before)
			db.runBackgroundWrites(math.MaxInt)
			db.Exec(c.during)
			// Only the writers make these true.
			db.WaitUntil("SELECT EXISTS (SELECT FROM lines WHERE qty <> id % 7) AND EXISTS (SELECT FROM orders WHERE invoiced)")
			db.Wait()
			db.ExpectRows("SELECT DISTINCT state FROM steel.scripts", "live")
		})
	}
}

func TestVerifyUnderLoad(t *testing.T) {
	t.Parallel()
	plain := strings.NewReplacer(" CHECK (share < 60)", "", ", frozen_when => '$orders.invoiced'", "").Replace(verifySchema)
	for name, schema := range map[string]string{"plain": plain, "frozen and refused": verifySchema} {
		t.Run(name, func(t *testing.T) {
			db := newVerifyFixture(t, schema)
			for done, writing := db.runBackgroundWrites(400), true; writing; {
				select {
				case <-done:
					writing = false
				default:
					db.expectNoDiscrepancies()
				}
			}
			db.Super.Exec("UPDATE steel.balances SET quantity = quantity + 1 FROM steel.accounts a WHERE a.id = account_id AND account = repeat('p', 8)")
			db.Super.Exec("UPDATE " + db.getPrivateTable("row_state", "orders") + ` SET data = '\xff' WHERE key < '\x1105'`)
			done := db.runBackgroundWrites(150)
			db.Exec("SELECT steel.recompute('lines'), steel.recompute('orders')")
			<-done
			db.Wait()
			if v := db.expectNoDiscrepancies(); v.UnstableRowCount > 0 {
				t.Errorf("%d rows are busy with no writer", v.UnstableRowCount)
			}
			db.ExpectSameRows("SELECT code, stock FROM products", "SELECT account, sum(delta) FROM steel.ledger_entries GROUP BY account")
			db.ExpectSameRows("SELECT id, total FROM orders", "SELECT o.id, coalesce(sum(gross), 0) FROM orders o LEFT JOIN lines ON order_id = o.id GROUP BY o.id")
		})
	}
}
