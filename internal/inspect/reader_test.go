package inspect_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
)

func TestMain(m *testing.M) { steeltest.Main(m) }

func loadScripts(t *testing.T, db *steeltest.DB) []*script.Bound {
	t.Helper()
	scripts, err := inspect.LoadScripts(t.Context(), db.Conn(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return scripts
}

// shippingSchema has keys whose sort order differs from their byte order, a composite key, a foreign key to a
// unique column, a generated column, a tree with a cycle, and rows that fail.
const shippingSchema = `
	CREATE TABLE zones (id int PRIMARY KEY, code text UNIQUE, up int REFERENCES zones, rate numeric, depth int, ships int);
	CREATE TABLE ships (n numeric, at timestamptz, zone text REFERENCES zones (code), PRIMARY KEY (n, at),
		rate numeric(8,1), depth int, total numeric(12,2), mean numeric, least text, most int, kinds int, tags text[], heavy bool, groups text, stock numeric);
	CREATE TABLE boxes (id numeric PRIMARY KEY, at timestamptz, n numeric(6,2), FOREIGN KEY (at, n) REFERENCES ships (at, n), qty int, tag text,
		share numeric(8,3), twice numeric GENERATED ALWAYS AS (2 * share) STORED, next numeric NOT NULL DEFAULT 0);
	INSERT INTO zones SELECT i, CASE WHEN i < 9 THEN 'z' || i END, CASE i WHEN 7 THEN 8 WHEN 8 THEN 7 ELSE nullif(i / 2, 0) END, i * 0.25 FROM generate_series(1, 9) i;
	INSERT INTO ships SELECT i, '2024-02-29 12:00+02', 'z' || nullif(i % 9, 0) FROM generate_series(1, 40) i;
	INSERT INTO boxes SELECT i, '2024-02-29 12:00+02', nullif(i % 37, 0), CASE WHEN i % 11 > 0 THEN i % 499 END, 't' || i % 13 FROM generate_series(1, 2100) i;
	SELECT steel.register(tbl::regclass, col, script, overwrite => true) FROM (VALUES
		('zones', 'depth', '(+ 1 (coalesce $up.depth 0))'),
		('zones', 'ships', '(steel_related_count_rows "ships")'),
		('boxes', 'share', '(/ 100 $qty)'),
		('boxes', 'next', '(+ $twice $ships.zones.rate)'),
		('ships', 'rate', '$zones.rate'),
		('ships', 'depth', '$zones.depth'),
		('ships', 'total', '(steel_related_aggregate "sum" "boxes" "share")'),
		('ships', 'mean', '(steel_related_aggregate "avg" "boxes" (* $boxes.qty $boxes.ships.rate))'),
		('ships', 'least', '(steel_related_aggregate "min" "boxes" "tag")'),
		('ships', 'most', '(steel_related_aggregate "max" "boxes" "qty" #:where (< $boxes.qty 400))'),
		('ships', 'kinds', '(steel_related_aggregate "count-distinct" "boxes" "qty")'),
		('ships', 'tags', '(steel_related_aggregate "list" "boxes" "tag")'),
		('ships', 'heavy', '(steel_related_exists "boxes" #:where (> (/ 1000 $boxes.qty) 500))'),
		('ships', 'groups', '(to-string (steel_related_aggregate "max" "boxes" "qty" #:group-by $boxes.tag))'),
		('ships', 'stock', '(+ (quantity-balance (list "ship" $n)) (quantity-balance "none"))')) s (tbl, col, script);
	SELECT steel.register_posting('boxes', 'load', '(quantity-add (list "ship" $ships.n) (/ $qty 3))')`

func TestReaderAgreesWithTheService(t *testing.T) {
	t.Parallel()
	expectReaderAgrees(t, shippingSchema, inspect.Options{})
}

// Some ships have 57 boxes and the others fewer, so the search for children ends both in an index scan and in a table scan.
func TestReaderSplitsParentsWithManyChildren(t *testing.T) {
	t.Parallel()
	expectReaderAgrees(t, shippingSchema+"; CREATE INDEX ON boxes (at, n)", inspect.WithMaxChildKeys(57))
}

func expectReaderAgrees(t *testing.T, schema string, opts inspect.Options) {
	db := steeltest.New(t)
	db.Exec(schema)
	db.Wait()
	scripts := loadScripts(t, db)
	// Nothing may depend on the session's settings.
	conn := db.As(db.Owner)
	conn.Exec(`SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'`)
	r, err := inspect.Open(t.Context(), conn.Conn(), scripts, opts)
	if err != nil {
		t.Fatal(err)
	}
	failed := 0
	posted := value.Int(0)
	for _, b := range scripts {
		script := r.Prepare(b)
		rows := 0
		for after := ""; ; {
			page, err := script.ComputePage(t.Context(), after, 700)
			if err != nil {
				t.Fatal(b, err)
			}
			if len(page) == 0 {
				break
			}
			for _, res := range page {
				if res.HasRecordedError != (res.Err != nil) || res.Err == nil && b.Column != nil && !value.Equal(res.Value, res.Stored) {
					t.Fatalf("%s %s: got %s and error %v; stored %s, listed %t", b, res.RowKey(), res.Value, res.Err, res.Stored, res.HasRecordedError)
				}
				if res.Err != nil {
					failed++
				}
				for _, p := range res.Postings {
					posted = value.Add(posted, p.Amount)
				}
				after, rows = res.Key, rows+1
			}
		}
		db.ExpectRows(`SELECT count(*) FROM `+b.Table.Name, fmt.Sprint(rows))
	}
	if err := r.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	db.ExpectRows(`SELECT count(*), count(DISTINCT name) > 4 FROM steel.errors`, fmt.Sprint(failed, "|t"))
	db.ExpectRows(`SELECT sum(quantity) = `+posted.String()+` FROM steel.ledger_balances`, "t")
	conn.ExpectRows(`SHOW TimeZone`, "Asia/Tokyo")
}

func TestDryRunReplacement(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY, a int, b int);
		INSERT INTO t SELECT generate_series(1, 300);
		SELECT steel.register('t', 'a', '$id'), steel.register('t', 'b', '(/ $a 0)', frozen_when => '(<= $id 150)')`)
	db.Wait()
	db.Service.Stop()
	scripts := loadScripts(t, db)
	named := func(name string) *script.Bound {
		return scripts[slices.IndexFunc(scripts, func(b *script.Bound) bool { return b.Name == name })]
	}
	dryRun := func(name string, timeout time.Duration) (string, error) {
		reason, err := inspect.DryRunReplacement(t.Context(), db.Conn(), named(name), scripts, inspect.Options{Deadline: time.Now().Add(timeout)})
		if db.Conn().IsClosed() || db.Conn().PgConn().TxStatus() != 'I' {
			t.Fatal("the connection is not left idle")
		}
		return reason, err
	}
	if reason, err := dryRun("a", time.Minute); reason != "" || err != nil {
		t.Errorf("a valid script: %q, %v", reason, err)
	}
	if reason, err := dryRun("b", time.Minute); err != nil || !strings.Contains(reason, `first 100 rows; in t {"id":151}: line 1, column 1: /: division by zero`) {
		t.Errorf("a script that always fails: %q, %v", reason, err)
	}
	if _, err := dryRun("b", 0); !errors.Is(err, inspect.ErrDeadlineExceeded) {
		t.Errorf("with timeout 0: %v", err)
	}
	other := db.As(db.Owner)
	other.Exec(`BEGIN; LOCK t`)
	if _, err := dryRun("b", 100*time.Millisecond); !store.IsRetryable(err) && !errors.Is(err, inspect.ErrDeadlineExceeded) {
		t.Errorf("on a locked table: %v", err)
	}
	other.Exec(`ROLLBACK; DELETE FROM t WHERE id > 150`)
	if reason, err := dryRun("b", time.Minute); reason != "" || err != nil {
		t.Errorf("with only frozen rows: %q, %v", reason, err)
	}
	other.Exec(`INSERT INTO t VALUES (200, 1)`)
	if reason, err := dryRun("b", time.Minute); err != nil || !strings.Contains(reason, "the only row") {
		t.Errorf("with one unfrozen row: %q, %v", reason, err)
	}
	named("a").State = script.Backfilling
	if reason, err := dryRun("b", time.Minute); reason != "" || err != nil {
		t.Errorf("with an input that is backfilling: %q, %v", reason, err)
	}
}
