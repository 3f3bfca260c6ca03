package pgvalue_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/value"
)

func makeRange(t *testing.T, lower, upper value.Value, brackets string) value.Value {
	t.Helper()
	v, err := value.Range(value.Bound{Value: lower, Inclusive: brackets[0] == '['}, value.Bound{Value: upper, Inclusive: brackets[1] == ']'})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// listBoundValues returns ascending values of a subtype, close enough for ranges to touch.
func listBoundValues(subtype string) []value.Value {
	var values []value.Value
	for _, n := range []int64{-800_000, -1, 0, 1, 2, 3, 30} {
		values = append(values, map[string]value.Value{
			"int4": value.Int(n), "int8": value.Int(n << 32), "numeric": value.Decimal(4*n, 3), "float8": value.Decimal(n, 1), "money": value.Decimal(4*n, 3),
			"date": value.Date(int32(n)), "timestamp": value.Timestamp(n * value.MicrosPerDay), "timestamptz": value.TimestampTZ(n),
			"time": value.TimeOfDay(max(n, 0) * value.MicrosPerDay / 30), "interval": value.Interval(int32(n/30), int32(n%30), 0),
		}[subtype])
	}
	if subtype == "date" || strings.HasPrefix(subtype, "timestamp") {
		values = append(append([]value.Value{value.NegativeInfiniteBound}, values...), value.InfiniteBound)
	}
	return values
}

// drawRange returns a continuous range of a subtype, and its literal.
func (g generator) drawRange(t *testing.T, subtype string) (v value.Value, literal string) {
	values := append(append([]value.Value{value.Null}, listBoundValues(subtype)...), value.Null)
	first := g.IntN(len(values) - 1)
	last := max(first, 1) + g.IntN(min(4, len(values)-max(first, 1)))
	brackets := chooseRandom(g, "[)", "[]", "(]", "()")
	quote := func(v value.Value) string { return strings.Replace(`"`+v.String()+`"`, `"sql-null"`, "", 1) }
	return makeRange(t, values[first], values[last], brackets), brackets[:1] + quote(values[first]) + "," + quote(values[last]) + brackets[1:]
}

var rangeTypes = strings.Fields("int4range int8range numrange daterange tsrange tstzrange stay pricerange floatrange moneyrange timerange intervalrange dayrange")

func TestRangesAreStoredAndOrderedAsPostgreSQLDoes(t *testing.T) {
	forAll(t, rangeTypes, func(g generator, c *column) {
		var stored [2]value.Value
		var literals [2]string
		var keys [2][]byte
		for i := range stored {
			stored[i], literals[i] = g.drawRange(c.t, c.typ.Range.Subtype.Name)
			c.expectSameAsServer(stored[i], literals[i], c.typ.Declared)
			stored[i], _ = c.codec.Store(stored[i])
			keys[i], _ = value.AppendSortKey(nil, stored[i])
		}
		expected := pgtest.Scalar[int](c.t, c.conn, fmt.Sprintf("SELECT sign(range_cmp($1::text::%s, $2::text::%[1]s))::int", c.typ.Base), literals[0], literals[1])
		order, err := value.Compare(stored[0], stored[1])
		if err != nil || order != expected || bytes.Compare(keys[0], keys[1]) != expected || value.Equal(stored[0], stored[1]) != (expected == 0) {
			c.t.Fatalf("%s compare as %d (%v) with the keys %x, expected %d", literals, order, err, keys, expected)
		}
	})
}

func TestRangesBecomeTextAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{"text", "jsonb"}, func(g generator, c *column) {
		types := chooseRandom(g, [2]string{"timestamptz", "tstzrange"}, [2]string{"timestamp", "tsrange"}, [2]string{"date", "dayrange"}, [2]string{"time", "timerange"})
		v, literal := g.drawRange(c.t, types[0])
		if c.typ.Name == "jsonb" {
			literal = pgtest.Scalar[string](c.t, c.conn, "SELECT to_jsonb($1::text::"+types[1]+")::text", literal)
			types[1] = "jsonb"
		}
		c.expectSameAsServer(v, literal, types[1])
	})
}

func TestMultirangesAndArraysOfRangesAreStoredAsPostgreSQLDoes(t *testing.T) {
	forAll(t, strings.Fields("int4multirange nummultirange datemultirange tstzmultirange timemultirange daterange[] tsrange[] moneyrange[] datemultirange[]"), func(g generator, c *column) {
		elementType := c.typ
		if c.typ.Elem != nil {
			elementType = c.typ.Elem
		}
		ranges, literals := make([]value.Value, g.IntN(4)), []string{}
		quote := func(literal string) string { return `"` + strings.ReplaceAll(literal, `"`, `\"`) + `"` }
		for i := range ranges {
			var literal string
			ranges[i], literal = g.drawRange(c.t, elementType.Range.Subtype.Name)
			if !elementType.Range.Multirange {
				literal = quote(literal)
			}
			literals = append(literals, literal)
		}
		v, literal := value.List(ranges), "{"+strings.Join(literals, ",")+"}"
		if elementType.Range.Multirange && c.typ.Elem != nil {
			v = makeList(v, value.Null)
			literal = "{" + quote(literal) + ",NULL}"
		}
		c.expectSameAsServer(v, literal, c.typ.Declared)
	})
}
