package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// keyCase is a key type with three different values. Alias equals a, in other bytes where the type has any.
type keyCase struct {
	parent, child  string // the child's type is the parent's unless given
	a, alias, b, c string
}

func TestKeysCompareAsTheirTypeDoes(t *testing.T) {
	for _, k := range []keyCase{
		{parent: "mood", a: "sad", b: "it's ok", c: "happy"},
		{parent: "uuid", a: "ffffffff-0000-0000-0000-000000000000", b: "00000000-0000-0000-0000-000000000000", c: "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{parent: "citext", a: "Ann", alias: "aNN", b: "BOB", c: ""},
		{parent: "numeric", a: "1.0", alias: "1.00", b: "-10", c: "NaN"},
		{parent: "float8", a: "0", alias: "-0", b: "0.1", c: "Infinity"},
		{parent: "date", a: "2024-02-03", b: "0044-03-15 BC", c: "infinity"},
		{parent: "timestamp", a: "2024-02-03 04:05:06.789", b: "1969-12-31", c: "-infinity"},
		{parent: "timestamptz", a: "2024-02-03 12:00+00", alias: "2024-02-03 13:00+01", b: "1900-01-01+00", c: "infinity"},
		{parent: "interval", a: "1 day", alias: "24 hours", b: "-1 mon", c: "0.000001 s"},
		{parent: "char(5)", child: "char(8)", a: "ab", alias: "ab  ", b: " ab", c: ""},
		{parent: "text", child: "varchar(20)", a: `{"a",NULL}\`, b: "NULL", c: "ß😀\n"},
		{parent: "bigint", child: "smallint", a: "-1", b: "0", c: "32767"},
		{parent: "numeric(6,2)", child: "int", a: "1", b: "-20", c: "300"},
		{parent: "code", a: "A", b: "a", c: "A "},
		{parent: "bytea", a: `\x00`, b: `\x`, c: `\x0000`},
		{parent: "inet", a: "192.0.2.1", alias: "192.0.2.1/32", b: "192.0.2.1/24", c: "2001:db8::1"},
	} {
		t.Run(k.parent, func(t *testing.T) {
			t.Parallel()
			exerciseKey(steeltest.New(t), k)
		})
	}
}

func exerciseKey(db *steeltest.DB, k keyCase) {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	fill := strings.NewReplacer(":parent", k.parent, ":child", cmp.Or(k.child, k.parent),
		":alias", quote(cmp.Or(k.alias, k.a)), ":a", quote(k.a), ":b", quote(k.b), ":c", quote(k.c))
	for _, step := range []string{
		`CREATE EXTENSION citext;
		CREATE TYPE mood AS ENUM ('sad', 'it''s ok', 'happy');
		CREATE DOMAIN code AS text NOT NULL CHECK (length(VALUE) < 3);
		CREATE TABLE p (k :parent PRIMARY KEY, rate int, total int);
		CREATE TABLE c (k :parent PRIMARY KEY, pk :child REFERENCES p ON UPDATE CASCADE ON DELETE CASCADE, qty int, cost int);
		INSERT INTO p VALUES (:a, 2), (:b, 3);
		INSERT INTO c VALUES (:a, :a, 1), (:b, :alias, 10);
		SELECT steel.register('c', 'cost', '(* $qty $p.rate)');
		SELECT steel.register('p', 'total', '(steel_related_aggregate "sum" "c" "cost")');
		SELECT steel.register_posting('c', 'stock', '(quantity-add "all" $qty)')`,
		`INSERT INTO c VALUES (:c, :alias, 100); UPDATE p SET rate = rate + 5`,
		`UPDATE c SET k = :alias, qty = 2 WHERE k = :a; UPDATE p SET k = :alias, rate = 11 WHERE k = :a`,
		`UPDATE c SET pk = :b WHERE k = :c; UPDATE p SET k = :c WHERE k = :a`,
		`DELETE FROM c WHERE k = :a; UPDATE c SET k = :a WHERE k = :b`,
		`DELETE FROM p WHERE k = :b; SELECT steel.recompute('c')`,
	} {
		db.Exec(fill.Replace(step))
		db.Wait()
		db.ExpectRows(`TABLE steel.errors`)
		db.ExpectSameRows(`SELECT k, cost FROM c`, `SELECT c.k, qty * rate FROM c JOIN p ON p.k = c.pk`)
		db.ExpectSameRows(`SELECT k, total FROM p`, `SELECT p.k, coalesce(sum(qty * rate), 0) FROM p LEFT JOIN c ON p.k = c.pk GROUP BY p.k`)
		db.ExpectSameRows(`SELECT steel.balance('public', 'all')`, `SELECT sum(qty) FROM c`)
	}
}

func TestCompositeKeysInAnyColumnOrder(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, step := range []string{
		`CREATE TABLE p (rate int, b text, total int, a text, PRIMARY KEY (a, b) INCLUDE (rate));
		CREATE TABLE c (n int, y text, x text, day date, cost int, PRIMARY KEY (day, n),
			FOREIGN KEY (y, x) REFERENCES p (b, a) ON UPDATE CASCADE ON DELETE SET NULL);
		INSERT INTO p (a, b, rate) VALUES ('ab', 'c', 2), ('a', 'bc', 3), ('c', 'ab', 5), ('', 'abc', 7);
		INSERT INTO c SELECT rate * 10 + i, b, a, '2024-01-01' FROM p, generate_series(1, 2) i;
		SELECT steel.register('c', 'cost', '(* $n $p.rate)');
		SELECT steel.register('p', 'total', '(steel_related_aggregate "sum" "c" "cost")');
		SELECT steel.register_posting('c', 'stock', '(quantity-add "all" $n)')`,
		`UPDATE p SET rate = rate + 1 WHERE a = 'a'; UPDATE c SET x = NULL WHERE n = 21`,
		`UPDATE p SET b = 'z' WHERE a = 'ab'; UPDATE c SET day = day + 1 WHERE n > 40`,
		`DELETE FROM p WHERE a = 'c'`,
	} {
		db.Exec(step)
		db.Wait()
		db.ExpectSameRows(`SELECT n, cost FROM c`, `SELECT n, n * rate FROM c LEFT JOIN p ON (a, b) = (x, y)`)
		db.ExpectSameRows(`SELECT a, b, total FROM p`, `SELECT a, b, coalesce(sum(n * rate), 0) FROM p LEFT JOIN c ON (a, b) = (x, y) GROUP BY a, b`)
		db.ExpectSameRows(`SELECT row_key, sum(delta) FROM steel.ledger_entries GROUP BY 1 HAVING sum(delta) <> 0`,
			`SELECT jsonb_build_object('day', day, 'n', n), n FROM c`)
	}
}

// The stream does not carry the old value of a unique column.
func TestForeignKeyToAUniqueColumn(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, step := range []string{
		`CREATE TABLE p (id int PRIMARY KEY, sku text UNIQUE, rate int, total int);
		CREATE TABLE c (id int PRIMARY KEY, sku text REFERENCES p (sku) DEFERRABLE INITIALLY DEFERRED, cost int);
		INSERT INTO p VALUES (1, 'a', 2), (2, 'b', 3), (3, NULL, 5);
		INSERT INTO c VALUES (1, 'a'), (10, 'a'), (100, 'b'), (1000, NULL);
		SELECT steel.register('c', 'cost', '(* $id $p.rate)');
		SELECT steel.register('p', 'total', '(steel_related_aggregate "sum" "c" "cost")')`,
		`UPDATE p SET rate = 7 WHERE id = 1`,
		`UPDATE p SET sku = NULL WHERE id = 1; UPDATE p SET sku = 'a' WHERE id = 2; UPDATE p SET sku = 'b' WHERE id = 3`,
		`UPDATE p SET id = 9 WHERE id = 2; INSERT INTO c VALUES (5, 'a')`,
		`DELETE FROM p WHERE sku = 'b'; INSERT INTO p VALUES (4, 'b', 11)`,
	} {
		db.Exec(step)
		db.Wait()
		db.ExpectSameRows(`SELECT id, cost FROM c`, `SELECT c.id, c.id * rate FROM c LEFT JOIN p USING (sku)`)
		db.ExpectSameRows(`SELECT id, total FROM p`, `SELECT p.id, coalesce(sum(c.id * rate), 0) FROM p LEFT JOIN c USING (sku) GROUP BY p.id`)
	}
}

func TestComputedForeignKeyIsFollowed(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, step := range []string{
		`CREATE TABLE bands (id int PRIMARY KEY, rate int, members int);
		CREATE TABLE t (id int PRIMARY KEY, score int, band_id int REFERENCES bands, fee int);
		INSERT INTO bands VALUES (1, 10), (2, 20);
		INSERT INTO t VALUES (1, 5), (2, 50), (3, 70);
		SELECT steel.register('t', 'band_id', '(if (< $score 50) 1 2)');
		SELECT steel.register('t', 'fee', '$bands.rate');
		SELECT steel.register('bands', 'members', '(steel_related_count_rows "t")')`,
		`UPDATE t SET score = 100 - score`,
		`UPDATE t SET band_id = 2; UPDATE bands SET rate = rate + 1`,
	} {
		db.Exec(step)
		db.Wait()
		const band = `CASE WHEN score < 50 THEN 1 ELSE 2 END`
		db.ExpectSameRows(`SELECT id, band_id, fee FROM t`, `SELECT t.id, b.id, rate FROM t JOIN bands b ON b.id = `+band)
		db.ExpectSameRows(`SELECT id, members FROM bands`, `SELECT id, (SELECT count(*) FROM t WHERE b.id = `+band+`) FROM bands b`)
	}
}

func TestOtherReplicaIdentitiesAreFollowed(t *testing.T) {
	db := newOrdersFixture(t)
	db.Exec(`CREATE UNIQUE INDEX wide ON lines (product_id, id)`)
	for _, identity := range []string{"FULL", "USING INDEX wide", "DEFAULT"} {
		runOrdersSteps(db.Session,
			`ALTER TABLE lines REPLICA IDENTITY `+identity,
			`UPDATE lines SET id = id + 100, qty = qty + 1 WHERE id % 2 = 0; UPDATE lines SET product_id = 1 + product_id % 3`,
			`DELETE FROM lines WHERE id = (SELECT max(id) FROM lines)`)
	}
}

// The stream leaves out a TOASTed value that an UPDATE did not change, even in a key.
func TestUnchangedToastedInputsAndKeys(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE FUNCTION noise(seed text, n int) RETURNS text LANGUAGE sql
			RETURN (SELECT string_agg(md5(seed || i), '') FROM generate_series(1, n) i);
		CREATE TABLE p (k text PRIMARY KEY, body text, n int, total int);
		CREATE TABLE c (k text PRIMARY KEY, pk text REFERENCES p, body text, n int, size int);
		ALTER TABLE p ALTER k SET STORAGE EXTERNAL;
		ALTER TABLE c ALTER k SET STORAGE EXTERNAL, ALTER pk SET STORAGE EXTERNAL;
		INSERT INTO p SELECT noise('p' || i, 75), noise('body', 500 * i), i FROM generate_series(1, 2) i;
		INSERT INTO c SELECT noise('c' || n, 75), k, noise('child', 900 * n), n FROM p;
		SELECT steel.register('c', 'size', '(+ $n $p.n (string-length $body) (string-length $p.body))');
		SELECT steel.register('p', 'total', '(+ (string-length $k) (steel_related_aggregate "sum" "c" "size"))')`)
	toast := steeltest.Scalar[string](db, `SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = 'c'::regclass`)
	db.Super.ExpectRows(`SELECT count(DISTINCT chunk_id) FROM `+toast, "6")
	for _, step := range []string{
		`SELECT`,
		`UPDATE c SET n = n + 10`,
		`UPDATE p SET n = n + 100`,
		`UPDATE c SET k = noise('moved', 75) WHERE n = 11`,
		`UPDATE c SET pk = (SELECT min(k) FROM p)`,
		`DELETE FROM c WHERE n = 12`,
	} {
		db.Exec(step)
		db.Wait()
		const size = `c.n + p.n + length(c.body) + length(p.body)`
		db.ExpectSameRows(`SELECT n, size FROM c`, `SELECT c.n, `+size+` FROM c JOIN p ON p.k = pk`)
		db.ExpectSameRows(`SELECT n, total FROM p`, `SELECT p.n, length(p.k) + coalesce(sum(`+size+`), 0) FROM p LEFT JOIN c ON p.k = pk GROUP BY p.k`)
	}
}

func TestSpecialCharactersInIdentifiersAreQuoted(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	fill := strings.NewReplacer(
		":parent", `"Große Ware"."x""; DROP TABLE canary; --"`, ":child", `"Große Ware"."注文 %s $1"`,
		":key", `"it's ""id"""`, ":link", `"select"`, ":qty", `"Menge (€) \"`, ":cost", `"%d'); --"`, ":total", `"ctid "`, ":kind", `"Große Ware"."k'ind"`)
	for _, step := range []string{
		`CREATE TABLE canary ();
		CREATE SCHEMA "Große Ware";
		CREATE TYPE :kind AS ENUM ('a''b', 'c"d');
		CREATE TABLE :parent (:key :kind PRIMARY KEY, key int, :total int);
		CREATE TABLE :child (:key text PRIMARY KEY, :link :kind REFERENCES :parent, :qty int, :cost int);
		INSERT INTO :parent VALUES ('a''b', 2), ('c"d', 3);
		INSERT INTO :child VALUES ('''); --', 'a''b', 5), ('"\', 'c"d', 7);
		SELECT steel.register($n$:child$n$, '%d''); --', $s$ (* (steel_get_column "注文 %s $1" "Menge (€) \\") $select.key) $s$);
		SELECT steel.register($n$:parent$n$, 'ctid ', $s$ (steel_related_aggregate "sum" "注文 %s $1" "%d'); --") $s$);
		SELECT steel.register_posting($n$:child$n$, '"; --', $s$ (quantity-add $select |$%d'); --|) $s$)`,
		`UPDATE :child SET :qty = :qty + 1, :key = :key || '''', :link = 'a''b'; UPDATE :parent SET key = key * 2`,
	} {
		db.Exec(fill.Replace(step))
		db.Wait()
		const costs = `FROM :parent p LEFT JOIN :child c ON c.:link = p.:key`
		db.ExpectSameRows(fill.Replace(`SELECT :key, :total FROM :parent`), fill.Replace(`SELECT p.:key, coalesce(sum(:qty * key), 0) `+costs+` GROUP BY 1`))
		db.ExpectSameRows(`SELECT profile, account, row_key, sum(delta) FROM steel.ledger_entries GROUP BY 1, 2, 3 HAVING sum(delta) <> 0`,
			fill.Replace(`SELECT 'Große Ware', :link::text, jsonb_build_object('it''s "id"', c.:key), :qty * key `+costs+` WHERE :qty > 0`))
	}
	db.ExpectRows(`SELECT count(*) FROM canary`, "0")
}

func TestValuesThatAreNotFiniteFailOnlyTheirCell(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, x float8, day date, twice float8, same date);
		INSERT INTO t VALUES (1, 1.5, '2024-01-01', 'NaN', 'infinity'), (2, 'NaN', '2024-01-02', 1, NULL),
			(3, '-Infinity', 'infinity', 'NaN', 'infinity'), (4, 1e308, '-infinity', 1, NULL);
		SELECT steel.register('t', 'twice', '(* 2 $x)', overwrite => true);
		SELECT steel.register('t', 'same', '$day', overwrite => true)`)
	db.Wait()
	db.ExpectRows(`SELECT id, twice, same FROM t ORDER BY id`, "1|3|2024-01-01", "2|NULL|2024-01-02", "3|NULL|NULL", "4|NULL|NULL")
	db.ExpectRows(failedCellsQuery, "t|same|3", "t|same|4", "t|twice|2", "t|twice|3", "t|twice|4")

	db.Exec(`UPDATE t SET x = id, day = date '2024-01-01' + id`)
	db.Wait()
	db.ExpectSameRows(`SELECT id, twice, same FROM t`, `SELECT id, 2 * x, day FROM t`)
	db.ExpectRows(failedCellsQuery)
}

func TestSessionSettingsChangeNoResult(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (at timestamptz, day date, span interval, x float8, local timestamp, triple numeric, PRIMARY KEY (at, day, span, x));
		INSERT INTO t VALUES ('2024-03-04 23:30+00', '2024-03-04', '-1 day +2 hours', 0.1234567890123456);
		SELECT steel.register('t', 'local', '$at');
		SELECT steel.register('t', 'triple', '(* 3 $x)');
		SELECT steel.register_posting('t', 'stock', '(quantity-add "a" 1 #:at $at)')`)
	db.Wait()
	for _, setting := range []string{
		`TimeZone = 'Asia/Kathmandu'`, `DateStyle = 'SQL, DMY'`, `IntervalStyle = sql_standard`, `extra_float_digits = -3`,
		`client_encoding = LATIN1`, `standard_conforming_strings = off`, `search_path = nowhere`, `array_nulls = off`,
		`default_transaction_isolation = serializable`, `default_transaction_read_only = on`,
	} {
		db.Super.Exec(fmt.Sprintf(`ALTER ROLE %s SET %s`, db.Owner, setting))
	}
	execWhileStopped(db, `INSERT INTO t VALUES ('2024-04-03 23:30+00', '2024-04-03', '1 year -3 days', 1e-7)`, `SELECT steel.recompute('t')`)
	db.Wait()
	db.ExpectRows(`TABLE steel.errors`)
	db.ExpectSameRows(`SELECT day, local, triple FROM t`, `SELECT day, at AT TIME ZONE 'UTC', 3 * x::text::numeric FROM t`)
	db.ExpectSameRows(`SELECT effective_at, delta FROM steel.ledger_entries`, `SELECT at, 1 FROM t`)

	db.Exec(`DELETE FROM t`)
	db.Wait()
	db.ExpectRows(`SELECT count(*), sum(delta) FROM steel.ledger_entries GROUP BY row_key`, "2|0", "2|0")
}

func TestExtensionKeyOffTheSearchPath(t *testing.T) {
	for _, extension := range []string{"citext", "ltree"} {
		t.Run(extension, func(t *testing.T) {
			t.Parallel()
			db := steeltest.New(t)
			db.Exec(fmt.Sprintf(`
				CREATE SCHEMA ext;
				CREATE EXTENSION %s SCHEMA ext;
				CREATE TABLE p (k ext.%[1]s PRIMARY KEY, rate int, total int);
				CREATE TABLE c (id int PRIMARY KEY, k ext.%[1]s REFERENCES p, cost int);
				INSERT INTO p VALUES ('A.b', 2);
				INSERT INTO c VALUES (1, 'A.b'), (10, 'A.b');
				SELECT steel.register('c', 'cost', '(* $id $p.rate)');
				SELECT steel.register('p', 'total', '(steel_related_aggregate "sum" "c" "cost")')`, extension))
			db.Wait()
			db.Exec(`UPDATE p SET rate = 3`)
			db.Wait()
			db.ExpectSameRows(`SELECT total FROM p`, `SELECT sum(id * rate) FROM p, c`)
		})
	}
}

// Equal values of these types can print differently, so a child could miss its parent.
func TestForeignKeyThatCannotBeComparedIsRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	for _, keyType := range []string{"numeric[]", "jsonb", "numrange"} {
		db.ExpectError(fmt.Sprintf(`
			CREATE TABLE p (k %s PRIMARY KEY, n int);
			CREATE TABLE c (id int PRIMARY KEY, k %[1]s REFERENCES p);
			SELECT steel.register('p', 'n', '(steel_related_count_rows "c")')`, keyType), keyType)
	}
}
