package pgvalue_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/migrations"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func connect(t *testing.T) *pgx.Conn { return connectTo(t, pgtest.Database(t)) }

func connectTo(t *testing.T, dsn string) *pgx.Conn {
	conn := pgtest.Connect(t, dsn)
	if _, err := migrations.Install(t.Context(), conn, migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	pgtest.Exec(t, conn, `
		CREATE EXTENSION citext;
		CREATE TYPE mood AS ENUM ('sad', 'so so', 'NULL', 'é"\');
		CREATE DOMAIN price AS numeric(8,2);
		CREATE DOMAIN net_price AS price;
		CREATE DOMAIN feeling AS mood;
		CREATE DOMAIN fee AS money;
		CREATE DOMAIN stay AS daterange;
		CREATE TYPE pricerange AS RANGE (subtype = price);
		CREATE TYPE floatrange AS RANGE (subtype = float8);
		CREATE TYPE moneyrange AS RANGE (subtype = money);
		CREATE TYPE timerange AS RANGE (subtype = time);
		CREATE TYPE intervalrange AS RANGE (subtype = interval);
		CREATE TYPE dayrange AS RANGE (subtype = date);
		CREATE DOMAIN codes AS varchar(3)[]`)
	return conn
}

// column is the column c of a table with one row.
type column struct {
	t     *testing.T
	conn  *pgx.Conn
	typ   *catalog.Type
	codec *pgvalue.Codec
}

func newColumn(t *testing.T, conn *pgx.Conn, declared string) *column {
	t.Helper()
	typ := getColumnType(t, conn, declared)
	codec, err := pgvalue.NewCodec(typ)
	if err != nil {
		t.Fatal(err)
	}
	return &column{t, conn, typ, codec}
}

// getColumnType returns the type metadata of a new column.
func getColumnType(t *testing.T, conn *pgx.Conn, declared string) *catalog.Type {
	t.Helper()
	pgtest.Exec(t, conn, "DROP TABLE IF EXISTS cell; CREATE TABLE cell (c "+declared+"); INSERT INTO cell DEFAULT VALUES")
	typ := pgtest.Scalar[catalog.Type](t, conn, "SELECT steel.get_type_metadata(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'cell'::regclass AND attname = 'c'")
	typ.Declared = declared
	return &typ
}

// update returns the column's binary form after a statement, or PostgreSQL's error.
func (c *column) update(set string, param []byte, oid uint32, format int16) ([]byte, error) {
	sql := "UPDATE cell SET c = " + set + " RETURNING c" + c.codec.ReadCast()
	result := c.conn.PgConn().ExecParams(c.t.Context(), sql, [][]byte{param}, []uint32{oid}, []int16{format}, []int16{pgx.BinaryFormatCode}).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	return result.Rows[0][0], nil
}

// assign has PostgreSQL parse text as a type and assign that to the column.
func (c *column) assign(text, sourceType string) ([]byte, error) {
	return c.update("$1::text::"+sourceType, []byte(text), 0, pgx.TextFormatCode)
}

// write stores a value as write-back does, and fails unless it then reads the same.
func (c *column) write(stored value.Value) []byte {
	c.t.Helper()
	elemOID, arrayOID, sqlType := c.codec.WireType()
	array := pgvalue.NewArray(elemOID)
	array.Value(c.codec, stored)
	raw, err := c.update(fmt.Sprintf("u::%s FROM unnest($1::%s[]) u", c.typ.Base, sqlType), array.Finish(), arrayOID, pgx.BinaryFormatCode)
	if err != nil {
		c.t.Fatalf("write %s to %s: %v", stored.Preview(), c.typ.Declared, err)
	}
	c.expectDecoded("writing", raw, stored)
	if c.hasCanonicalEncoding() && !stored.IsNull() && !bytes.Equal(raw, c.codec.Append(nil, stored)) {
		c.t.Fatalf("%s as %s: PostgreSQL sends %x, Append gives %x", stored, c.typ.Declared, raw, c.codec.Append(nil, stored))
	}
	return raw
}

// hasCanonicalEncoding reports whether equal values of the type always have the same bytes.
func (c *column) hasCanonicalEncoding() bool {
	if c.typ.Name == "numeric" {
		return c.typ.Typmod >= 0
	}
	return c.typ.Elem == nil && c.typ.Range == nil && !slices.Contains([]string{"float4", "float8", "interval", "bpchar", "citext", "json", "jsonb"}, c.typ.Name)
}

func (c *column) expectDecoded(after string, raw []byte, expected value.Value) {
	c.t.Helper()
	src := bytes.Clone(raw)
	got, err := c.codec.Decode(src)
	clear(src) // The value must not alias it.
	if err != nil || !value.Interchangeable(got, expected) || got.String() != expected.String() {
		c.t.Fatalf("%s reads %s (%v) after %s, but Store returned %s", c.typ.Declared, got.Preview(), err, after, expected.Preview())
	}
}

// expectSameAsServer checks that Store treats v as PostgreSQL's assignment treats the same value, given as text.
func (c *column) expectSameAsServer(v value.Value, text, sourceType string) {
	c.t.Helper()
	stored, err := c.codec.Store(v)
	raw, serverErr := c.assign(text, sourceType)
	if _, isRejected := errors.AsType[*pgconn.PgError](serverErr); (err != nil) != isRejected {
		c.t.Fatalf("%.80s::%s into %s: Store gives %s (%v), PostgreSQL %v", text, sourceType, c.typ.Declared, stored.Preview(), err, serverErr)
	}
	if err != nil {
		return
	}
	c.expectDecoded(fmt.Sprintf("assigning %.80s", text), raw, stored)
	c.write(stored)
	if restored, err := c.codec.Store(stored); err != nil || !value.Equal(restored, stored) {
		c.t.Fatalf("storing %s as %s again gives %s (%v)", stored.Preview(), c.typ.Declared, restored.Preview(), err)
	}
}

func mustParseNumber(s string) value.Value {
	v, ok := value.ParseNumber(s)
	if !ok {
		panic("not a number: " + s)
	}
	return v
}

func makeList(items ...value.Value) value.Value { return value.List(items) }

func mustMakeHash(pairs ...value.Value) value.Value {
	h, err := value.Hash(pairs)
	if err != nil {
		panic(err)
	}
	return h
}
