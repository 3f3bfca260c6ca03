package pgvalue_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/value"
)

func TestStoredValuesHaveExpectedText(t *testing.T) {
	conn, str, one := connect(t), value.String, value.Int(1)
	for _, tc := range []struct {
		declared string
		v        value.Value
		expected string
	}{
		{"numeric", mustParseNumber("2/3"), "0.6666666666666666666666666667"},
		{"numeric", mustParseNumber("-1000/7"), "-142.8571428571428571428571429"},
		{"numeric", mustParseNumber("1/1125899906842624"), "0.00000000000000088817841970012523233890533447265625"},
		{"numeric(6,2)", value.Money(mustParseNumber("2.345"), "EUR"), "2.35"},
		{"numeric(6,2)", mustParseNumber("-0.001"), "0.00"},
		{"integer", value.Void, "NULL"},
		{"float8", value.Add(mustParseNumber("0.1"), mustParseNumber("0.2")), "0.3"},
		{"boolean", value.Bool(false), "false"},
		{"text", mustParseNumber("1/4"), "0.25"},
		{"text", value.Char('λ'), "λ"},
		{"text", str(""), ""},
		{"mood", value.Symbol("sad"), "sad"},
		{"integer[]", value.Vector([]value.Value{one, value.Void, mustParseNumber("5/2")}), "{1,NULL,3}"},
		{"jsonb[]", makeList(makeList(one), makeList()), "{[1],[]}"},
		{"jsonb", mustMakeHash(value.Symbol("a"), mustParseNumber("1/8"), one, value.Vector(nil)), `{"1": [], "a": 0.125}`},
		{"jsonb", makeList(value.Date(1), value.Timestamp(1), value.TimestampTZ(0)), `["2000-01-02", "2000-01-01T00:00:00.000001", "2000-01-01T00:00:00+00:00"]`},
		{"jsonb", makeList(value.TimeOfDay(value.MicrosPerDay), value.JSONNull), `["24:00:00", null]`},
		{"jsonb", value.JSONNull, "null"},
		{"text", value.JSONNull, "NULL"},
		{"text", makeRange(t, mustParseNumber("1/4"), mustParseNumber("2/3"), "(]"), "(0.25,0.6666666666666666666666666667]"},
		{"jsonb", str(`{"a": 1}`), `"{\"a\": 1}"`},
	} {
		c := newColumn(t, conn, tc.declared)
		stored, err := c.codec.Store(tc.v)
		if err != nil {
			t.Fatal(err)
		}
		c.write(stored)
		if got := pgtest.Scalar[string](t, conn, "SELECT coalesce(c::text, 'NULL') FROM cell"); got != tc.expected {
			t.Errorf("%s as %s shows %s, expected %s", tc.v, tc.declared, got, tc.expected)
		}
	}
}

func TestBoundaryValues(t *testing.T) {
	conn := connect(t)
	c := newColumn(t, conn, "numeric")
	for _, s := range []string{
		strings.Repeat("9", 131072), "1" + strings.Repeat("0", 131072), "0." + strings.Repeat("0", 16382) + "1", "0." + strings.Repeat("0", 16383) + "1",
	} {
		c.expectSameAsServer(mustParseNumber(s), s, "numeric")
	}
	const lastMicro = 9_223_371_331_199_999_999
	for _, declared := range []string{"date", "timestamp"} {
		c = newColumn(t, conn, declared)
		for _, v := range []value.Value{
			value.Date(-2451545), value.Date(-2451546), value.Date(2145031948), value.Date(2145031949),
			value.Timestamp(lastMicro), value.Timestamp(-2451545*value.MicrosPerDay - 1), value.Date(106751982), value.Date(106751983),
		} {
			c.expectSameAsServer(v, v.String(), v.TypeName())
		}
	}
}

func TestStoreErrorsNameTheCause(t *testing.T) {
	conn, str, one := connect(t), value.String, value.Int(1)
	huge, deep := makeList(one), one
	for range 60 {
		huge = makeList(huge, huge)
	}
	for range value.MaxDepth + 1 {
		deep = makeList(deep)
	}
	for _, tc := range []struct {
		declared string
		v        value.Value
		expected string
	}{
		{"numeric(4,2)", mustParseNumber("99.995"), "cannot store 99.995 as numeric(4,2): it must round to an absolute value less than 10^2"},
		{"smallint", mustParseNumber("32767.5"), "out of range (-32768 to 32767)"},
		{"numeric", str("1"), "expected a number, got string; convert it with to-decimal"},
		{"integer", value.Bool(true), "expected a number, got boolean"},
		{"real", makeList(), "expected a number, got list"},
		{"boolean", one, "expected #true or #false, got number"},
		{"date", str("2024-01-01"), "expected a date or timestamp, got string"},
		{"timestamp(0)", value.Timestamp(math.MaxInt64), "out of range"},
		{"interval", one, "expected an interval"},
		{"interval", value.Interval(math.MaxInt32, math.MaxInt32, math.MaxInt64), "infinite"},
		{"money", mustParseNumber("92233720368547758.075"), "out of range (-92233720368547758.08 to 92233720368547758.07)"},
		{"time", value.Date(0), "expected a time of day"},
		{"int4range", one, "expected a range, got number; make one with make-range"},
		{"int4range", makeRange(t, one, mustParseNumber("2.5"), "[)"), "2.5 is not an integer; round it first"},
		{"int4range", makeRange(t, one, mustParseNumber("2147483647"), "[]"), "out of range"},
		{"int4range", makeRange(t, value.Date(0), value.Null, "[)"), "expected a number, got date"},
		{"numrange", makeRange(t, value.Null, value.InfiniteBound, "[)"), "infinite bound"},
		{"daterange", makeRange(t, value.Timestamp(0), value.Timestamp(1), "[)"), "is not a value of type date; convert the bound first"},
		{"int4multirange", makeList(value.Null), "expected a range"},
		{"uuid", one, "expected a string"},
		{"mood", str("glad"), `"so so"`},
		{"text", str("a\x00b"), "NUL"},
		{"text", value.Char(0), "NUL"},
		{"text", str("\xff"), "UTF-8"},
		{"text", makeList(one), "got list"},
		{"varchar(2)", str("ééé"), "it has 3 characters, and the limit is 2"},
		{"jsonb", mustMakeHash(str("\x00"), one), "NUL"},
		{"jsonb", mustMakeHash(str("1"), one, one, one), "two keys"},
		{"jsonb", value.Cons(one, one), "no form for a pair"},
		{"jsonb", huge, "too large"},
		{"jsonb", deep, "levels deep"},
		{"integer[]", one, "expected a list"},
		{"integer[]", huge, "too large"},
		{"integer[]", makeList(str("x")), `cannot store "x" as integer`},
		{"integer[]", makeList(makeList(one), one), "same length"},
		{"integer[]", makeList(one, makeList(one)), "same length"},
		{"integer[]", makeList(makeList(one), makeList(one, one)), "same length"},
		{"integer[]", makeList(makeList()), "empty list"},
		{"integer[]", makeList(makeList(makeList(makeList(makeList(makeList(makeList(one))))))), "6 dimensions"},
	} {
		if _, err := newColumn(t, conn, tc.declared).codec.Store(tc.v); err == nil || !strings.Contains(err.Error(), tc.expected) {
			t.Errorf("%s as %s: got %v, expected %q", tc.v.Preview(), tc.declared, err, tc.expected)
		}
	}
}

func TestDecodeSpecialValues(t *testing.T) {
	conn := connect(t)
	for _, tc := range [][3]string{
		{"numeric", "NaN", "NaN"}, {"numeric", "Infinity", "infinite"}, {"numeric", "-Infinity", "infinite"}, {"numeric[]", "{1,NaN}", "NaN"},
		{"real", "NaN", "NaN"}, {"float8", "-Infinity", "infinite"}, {"date", "infinity", "infinite"}, {"timestamptz", "-infinity", "infinite"},
		{"numrange", "[1,Infinity)", "infinite"}, {"jsonb", "null", "json-null"}, {"jsonb[]", `{"null",NULL,[null]}`, "(#<json-null> sql-null (sql-null))"},
		{"json", "1e999999999", "too large"}, {"json", strings.Repeat("[", 1100) + strings.Repeat("]", 1100), "levels deep"},
		{"json", `{"a": 1, "a": 1.10e1}`, `("a" . 11)`}, {"integer[]", "[5:6]={1,2}", "(1 2)"}, {"real", "0.1", "0.1"}, {"char(4)", "a", `"a"`},
	} {
		c := newColumn(t, conn, tc[0])
		raw, err := c.assign(tc[1], tc[0])
		if err != nil {
			t.Fatal(err)
		}
		v, err := c.codec.Decode(raw)
		got := v.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc[2]) {
			t.Errorf("%.20s::%s reads as %s, expected %s", tc[1], tc[0], got, tc[2])
		}
	}
}

func TestValuesOfTheWrongSizeAreErrors(t *testing.T) {
	conn := connect(t)
	for declared, text := range map[string]string{
		"numeric": "1.5", "bigint": "1", "real": "1", "boolean": "t", "date": "epoch", "timestamp": "epoch", "interval": "1 day",
		"uuid": strings.Repeat("a", 32), "integer[]": "{{1},{NULL}}",
		"money": "1", "time": "10:00", "daterange": "[2024-01-01,infinity)", "int4range": "empty", "nummultirange": "{[1,2),[3,)}",
	} {
		c := newColumn(t, conn, declared)
		raw, err := c.assign(text, declared)
		if err != nil {
			t.Fatal(err)
		}
		longer := slices.Concat(raw, []byte{0})
		for size := range len(longer) + 1 {
			if _, err := c.codec.Decode(longer[:size]); (err == nil) != (size == len(raw)) {
				t.Errorf("%d of the %d bytes of a %s: %v", size, len(raw), declared, err)
			}
		}
	}
}

func TestUnsupportedTypeErrorsHaveAHint(t *testing.T) {
	conn := connect(t)
	pgtest.Exec(t, conn, `
		CREATE TYPE public.money AS (amount numeric, currency text);
		CREATE TYPE public.time AS (hour int, minute int);
		CREATE TYPE textrange AS RANGE (subtype = text);
		CREATE TYPE moodrange AS RANGE (subtype = mood);
		CREATE FUNCTION compare_descending(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE RETURN btint4cmp(b, a);
		CREATE OPERATOR CLASS descending FOR TYPE int USING btree AS OPERATOR 1 >, OPERATOR 3 =, OPERATOR 5 <, FUNCTION 1 compare_descending(int, int);
		CREATE TYPE descendingrange AS RANGE (subtype = int, subtype_opclass = descending)`)
	for _, declared := range []string{
		"point", "point[]", "timetz", "timetz[]", "public.money", "public.time", "textrange", "textmultirange", "moodrange", "descendingrange",
	} {
		if _, err := pgvalue.NewCodec(getColumnType(t, conn, declared)); err == nil || !strings.Contains(err.Error(), "type "+declared+": use") {
			t.Errorf("%s: %v", declared, err)
		}
	}
}

func TestArrayParameters(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t))
	for _, tc := range []struct {
		elemOID, arrayOID uint32
		fill              func(*pgvalue.Array)
		length            int
		expected          string
	}{
		{pgtype.Int4OID, pgtype.Int4ArrayOID, func(*pgvalue.Array) {}, 0, "{}"},
		{pgtype.Int4OID, pgtype.Int4ArrayOID, func(a *pgvalue.Array) { a.Int32(-1); a.Null() }, 2, "{-1,NULL}"},
		{pgtype.Int8OID, pgtype.Int8ArrayOID, func(a *pgvalue.Array) { a.Int64(1 << 40) }, 1, "{1099511627776}"},
		{pgtype.BoolOID, pgtype.BoolArrayOID, func(a *pgvalue.Array) { a.Bool(true); a.Bool(false) }, 2, "{t,f}"},
		{pgtype.TextOID, pgtype.TextArrayOID, func(a *pgvalue.Array) { a.Text(""); a.Text("é") }, 2, `{"",é}`},
		{pgtype.ByteaOID, pgtype.ByteaArrayOID, func(a *pgvalue.Array) { a.Bytes(nil); a.Bytes([]byte{0}) }, 2, `{"\\x","\\x00"}`},
	} {
		a := pgvalue.NewArray(tc.elemOID)
		tc.fill(a)
		result := conn.PgConn().ExecParams(t.Context(), "SELECT $1", [][]byte{a.Finish()}, []uint32{tc.arrayOID}, []int16{pgx.BinaryFormatCode}, nil).Read()
		if result.Err != nil || string(result.Rows[0][0]) != tc.expected || a.Len() != tc.length {
			t.Errorf("got %s (%v) of length %d, expected %s", result.Rows, result.Err, a.Len(), tc.expected)
		}
	}
}

func TestSmallNumericsDoNotAllocate(t *testing.T) {
	codec, buf := newColumn(t, connect(t), "numeric(18,2)").codec, make([]byte, 0, 64)
	for _, v := range []value.Value{mustParseNumber("-1234.565"), mustParseNumber("1/3"), mustParseNumber("5000000"), mustParseNumber("1234567890123456.7"), mustParseNumber("0")} {
		allocations := testing.AllocsPerRun(10, func() {
			stored, _ := codec.Store(v)
			if got, err := codec.Decode(codec.Append(buf, stored)); err != nil || !value.Equal(got, stored) {
				t.Fatalf("%s decoded as %s (%v)", stored, got, err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", v, allocations)
		}
	}
}
