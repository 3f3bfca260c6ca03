package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func installWithEncoding(t *testing.T, encoding string) *steeltest.DB {
	t.Helper()
	return steeltest.Install(t, "ENCODING '"+encoding+"' LOCALE 'C'")
}

func TestMessagesThatTheEncodingLacksAreStored(t *testing.T) {
	t.Parallel()
	db := installWithEncoding(t, "LATIN1")
	db.Start()
	db.Exec(`SET client_encoding = 'UTF8'`)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, name text, label text, raised text);
		INSERT INTO t VALUES (1, 'café'), (2, 'ÿ');
		SELECT steel.register('t', 'label', '(string-upcase $name)');
		SELECT steel.register('t', 'raised', '(if (= $id 1) (error "é\u{20ac}\u{2028}") $name)')`)
	db.Wait()
	db.ExpectRows(`SELECT label, raised FROM t ORDER BY id`, "CAFÉ|NULL", "NULL|ÿ")
	// The upper case of ÿ is not in LATIN1.
	db.ExpectRows(`SELECT name, row_key, message LIKE '%é??%' OR message LIKE '%no equivalent in encoding "LATIN1"%' FROM steel.errors ORDER BY 1`,
		`label|{"id": 2}|t`, `raised|{"id": 1}|t`)
	db.ExpectError(`SELECT steel.register('t', 'label', '(|\u{20ac}\u{2028}| 1)')`, "unknown name")

	// The reason of a broken script is such a message too.
	db.Exec(`SELECT steel.register('t', 'raised', '(if (> $id 0) (error "\u{20ac}") $name)')`)
	db.Wait()
	db.ExpectRows(`SELECT state, reason LIKE '%?%' FROM steel.scripts WHERE name = 'raised'`, "broken|t")
}

func TestKeysThatAreNotUTF8AreComputed(t *testing.T) {
	t.Parallel()
	db := installWithEncoding(t, "SQL_ASCII")
	db.Start()
	db.Exec(`SET client_encoding = 'SQL_ASCII'`)
	execAndWait(t, db, `
		CREATE TABLE products (code text PRIMARY KEY, sold bigint);
		CREATE TABLE lines (id int PRIMARY KEY, code text REFERENCES products, qty int, size int);
		INSERT INTO products VALUES (E'caf\xe9'), (E'caf\xe8'), ('café');
		SELECT steel.register('products', 'sold', '(steel_related_aggregate "sum" "lines" "qty")');
		SELECT steel.register_posting('products', 'stock', '(quantity-add "all" $sold)')`,
		`INSERT INTO lines SELECT row_number() OVER (ORDER BY code), code, 10 * row_number() OVER (ORDER BY code) FROM products`)
	db.ExpectSameRows(`SELECT code, sold FROM products`, `SELECT code, sum(qty) FROM lines GROUP BY 1`)
	db.ExpectSameRows(`SELECT row_key ->> 'code', sum(delta) FROM steel.ledger_entries GROUP BY 1`, `SELECT code, sum(qty) FROM lines GROUP BY 1`)

	// A script cannot count the characters of such text.
	execAndWait(t, db, `SELECT steel.register('lines', 'size', '(string-length $code)')`)
	db.ExpectRows(`SELECT size FROM lines ORDER BY id`, "4", "NULL", "NULL")
	db.ExpectRows(`SELECT count(*) FROM steel.errors WHERE message LIKE '%UTF-8%'`, "2")
}

func TestByteThatTheEncodingLeavesUndefinedDoesNotStopTheStream(t *testing.T) {
	t.Parallel()
	db := installWithEncoding(t, "WIN1252")
	db.Start()
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY, note text, twice int); SELECT steel.register('t', 'twice', '(* 2 $id)')`)
	checkAfterEachWrite(t, db, func() { db.ExpectRows(`SELECT id FROM t WHERE twice IS DISTINCT FROM 2 * id`) },
		`INSERT INTO t VALUES (1, chr(129))`,
		`INSERT INTO t VALUES (2)`)
}
