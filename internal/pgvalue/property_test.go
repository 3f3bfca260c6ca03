package pgvalue_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/value"
)

const iterationCount = 120

type generator struct{ *rand.Rand }

// forAll runs check on a column of each type with seeded random values.
func forAll(t *testing.T, types []string, check func(generator, *column)) {
	conn := connect(t)
	isVersion15OrLater := pgtest.Scalar[bool](t, conn, "SELECT current_setting('server_version_num')::int >= 150000")
	for i, declared := range types {
		if older, newer, ok := strings.Cut(declared, " or from 15 "); ok {
			declared = older
			if isVersion15OrLater {
				declared = newer
			}
		}
		t.Run(declared, func(t *testing.T) {
			c, g := newColumn(t, conn, declared), generator{rand.New(rand.NewPCG(1, uint64(i)))}
			for range iterationCount {
				check(g, c)
			}
		})
	}
}

func chooseRandom[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) drawString(n int, pieces ...string) string {
	var b strings.Builder
	for range n {
		b.WriteString(chooseRandom(g, pieces...))
	}
	return b.String()
}

// drawDecimal is biased toward ties, carries and the ends of ranges.
func (g generator) drawDecimal() string {
	digits := func() string {
		return g.drawString(g.IntN(chooseRandom(g, 3, 8, 24)), strings.Split(chooseRandom(g, "0123456789", "9", "05", "49"), "")...)
	}
	whole := chooseRandom(g, "0", "0"+digits(), "0"+digits(), "0"+digits(), "32767", "32768", "2147483647", "2147483648", "9223372036854775807", "9223372036854775808")
	return chooseRandom(g, "", "-") + whole + "." + digits() + chooseRandom(g, "0", "5") + chooseRandom(g, "", "", "", "e-3", "e-20", "e7", "e-44", "e30")
}

func (g generator) drawText() string {
	return g.drawString(g.IntN(chooseRandom(g, 3, 7, 50)), "a", "B", " ", " ", "é", "𝄞", `"`, `\`, "'", ",", "{", "}", "\n", "NULL", "<", "\u2028")
}

func (g generator) drawMicros() int64 {
	span := chooseRandom[int64](g, 1e7, 1e15, 2e17)
	n := g.Int64N(2*span) - span
	return n - n%chooseRandom[int64](g, 1, 5, 500, 500_000)
}

func (g generator) drawPointInTime() (v value.Value, sourceType string) {
	v = chooseRandom(g, value.Date(int32(g.drawMicros()/value.MicrosPerDay)), value.Timestamp(g.drawMicros()), value.TimestampTZ(g.drawMicros()))
	return v, v.TypeName()
}

func (g generator) drawInterval() (v value.Value, text string) {
	months, days, micros := g.Int32N(61)-30, g.Int32N(81)-40, g.drawMicros()%1e15
	text = fmt.Sprintf("%d months %d days %d minutes %d microseconds", months, days, micros/60e6, micros%60e6)
	return value.Interval(months, days, micros), text
}

func TestNumbersAreStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{
		"numeric", "numeric(14,2)", "numeric(5)", "numeric(4,4)", "numeric(19,1)", "numeric(60,25)", "net_price",
		"numeric(1) or from 15 numeric(6,-3)", "numeric(2,1) or from 15 numeric(2,5)", "smallint", "integer", "bigint", "money", "fee",
	}, func(g generator, c *column) {
		s := g.drawDecimal()
		c.expectSameAsServer(mustParseNumber(s), s, "numeric")
	})
}

func TestFractionsAreRoundedOnce(t *testing.T) {
	forAll(t, []string{"numeric(14,2)", "numeric(50,30)", "integer"}, func(g generator, c *column) {
		numerator, denominator := g.Int64N(2e6)-1e6, chooseRandom(g, 2, 8, 200, 3, 1+g.Int64N(1e9))
		quotient := pgtest.Scalar[string](c.t, c.conn, "SELECT ($1::bigint::numeric(200,100) / $2::bigint)::text", numerator, denominator)
		c.expectSameAsServer(mustParseNumber(fmt.Sprintf("%d/%d", numerator, denominator)), quotient, "numeric")
	})
}

func TestFloatsAreNearestAndReadBackShortest(t *testing.T) {
	forAll(t, []string{"real", "double precision"}, func(g generator, c *column) {
		s := chooseRandom(g, g.drawDecimal(), fmt.Sprintf("%de%d", g.IntN(2000)-1000, g.IntN(680)-340))
		c.expectSameAsServer(mustParseNumber(s), s, "numeric")
		if stored, err := c.codec.Store(mustParseNumber(s)); err == nil {
			// PostgreSQL prints one more digit where the shortest decimal lies on a tie.
			printed := mustParseNumber(pgtest.Scalar[string](c.t, c.conn, "SELECT c::text FROM cell"))
			if countSignificantDigits(stored) > countSignificantDigits(printed) {
				c.t.Fatalf("%s reads as %s, but PostgreSQL prints %s", s, stored, printed)
			}
		}
	})
}

func countSignificantDigits(v value.Value) int {
	return len(strings.Trim(strings.ReplaceAll(v.String(), ".", ""), "-0"))
}

func TestTextIsStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{"text", "varchar", "varchar(4)", "char(4)", "char", "bpchar", "name", "citext"}, func(g generator, c *column) {
		s := g.drawText()
		c.expectSameAsServer(value.String(s), s, "text")
	})
}

func TestOtherScalarsBecomeTextAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{"text", "varchar(12)"}, func(g generator, c *column) {
		n, b := mustParseNumber(g.drawDecimal()), g.IntN(2) == 0
		c.expectSameAsServer(n, n.String(), "numeric")
		c.expectSameAsServer(value.Bool(b), strconv.FormatBool(b), "boolean")
		v, sourceType := g.drawPointInTime()
		c.expectSameAsServer(v, v.String(), sourceType)
		v, text := g.drawInterval()
		c.expectSameAsServer(v, text, "interval")
	})
}

func TestTimesAreStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{"date", "timestamp", "timestamptz", "timestamp(0)", "timestamptz(3)", "timestamp(5)", "timestamptz(6)"}, func(g generator, c *column) {
		v, sourceType := g.drawPointInTime()
		c.expectSameAsServer(v, v.String(), sourceType)
	})
}

func TestIntervalsAreStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{
		"interval", "interval(0)", "interval(3)", "interval year", "interval month", "interval year to month", "interval day",
		"interval day to hour", "interval hour to minute", "interval second", "interval day to second(2)",
	}, func(g generator, c *column) {
		v, text := g.drawInterval()
		c.expectSameAsServer(v, text, "interval")
	})
}

func (g generator) drawTimeOfDay() value.Value {
	return value.TimeOfDay(chooseRandom(g, 0, value.MicrosPerDay, value.MicrosPerDay-1, g.Int64N(value.MicrosPerDay), 500_000*g.Int64N(172_800)))
}

func TestTimesOfDayAreStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{"time", "time(0)", "time(3)"}, func(g generator, c *column) {
		v, text := g.drawInterval()
		c.expectSameAsServer(v, text, "interval")
		c.expectSameAsServer(value.Interval(0, 0, value.MicrosPerDay), "24:00", "interval")
		v, sourceType := g.drawPointInTime()
		c.expectSameAsServer(v, v.String(), sourceType)
	})
	forAll(t, []string{"time", "time(0)", "time(3)", "interval", "interval hour", "text"}, func(g generator, c *column) {
		v := g.drawTimeOfDay()
		c.expectSameAsServer(v, v.String(), "time")
	})
}

func TestUUIDsAndEnumsAreParsedAsPostgreSQLDoes(t *testing.T) {
	forAll(t, []string{"uuid"}, func(g generator, c *column) {
		s := g.drawString(chooseRandom(g, 7, 7, 7, 6, 8), "0a1B", "ffff", "0000-", "9C3d-") + chooseRandom(g, "12ab", "12AB", "12ab-", "12a", "12ag", "-12ab")
		s = fmt.Sprintf(chooseRandom(g, "%s", "%s", "{%s}", "{%s", " %s"), s)
		c.expectSameAsServer(value.String(s), s, "uuid")
	})
	forAll(t, []string{"mood", "feeling"}, func(g generator, c *column) {
		s := chooseRandom(g, "sad", "so so", "NULL", `é"\`, "Sad", "")
		c.expectSameAsServer(value.String(s), s, "mood")
	})
}

// drawJSON returns the same random JSON as a script value and as a Go one.
func (g generator) drawJSON(depth int) (value.Value, any) {
	switch kind := g.IntN(min(6, 4+2*depth)); kind {
	case 0:
		return value.Null, nil
	case 1:
		b := g.IntN(2) == 0
		return value.Bool(b), b
	case 2:
		s := g.drawText()
		return value.String(s), s
	case 3:
		n := mustParseNumber(g.drawDecimal())
		return n, json.Number(n.String())
	default:
		var items, pairs []value.Value
		array, object := []any{}, map[string]any{}
		for range g.IntN(4) {
			key := g.drawText()
			v, tree := g.drawJSON(depth - 1)
			items = append(items, v)
			array = append(array, tree)
			pairs = append(pairs, value.String(key), v)
			object[key] = tree
		}
		if kind == 4 {
			return value.List(items), array
		}
		return mustMakeHash(pairs...), object
	}
}

func TestJSONKeepsExactNumbersAndAnyText(t *testing.T) {
	forAll(t, []string{"json", "jsonb"}, func(g generator, c *column) {
		v, tree := g.drawJSON(3)
		text, err := json.Marshal(tree)
		if err != nil {
			c.t.Fatal(err)
		}
		if v.IsNull() {
			v = value.JSONNull
		}
		c.expectSameAsServer(v, string(text), c.typ.Base)
	})
}

// drawElement returns a value for an array of the type, with its text and that text's type.
func (g generator) drawElement(typeName string) (v value.Value, text, sourceType string) {
	switch typeName {
	case "time":
		v = g.drawTimeOfDay()
		return v, v.String(), typeName
	case "numeric", "int4", "float8", "money":
		text = strconv.FormatFloat(math.Round(g.NormFloat64()*1e8)/1e3, 'f', -1, 64)
		return mustParseNumber(text), text, "numeric"
	case "timestamptz":
		v = value.TimestampTZ(g.drawMicros())
		return v, v.String(), typeName
	case "interval":
		v, text = g.drawInterval()
		return v, text, typeName
	case "bool":
		return value.Bool(true), "t", typeName
	case "mood":
		text = chooseRandom(g, "so so", "NULL", `é"\`)
		return value.String(text), text, typeName
	case "jsonb":
		text = g.drawText()
		quoted, _ := json.Marshal(text)
		return mustMakeHash(value.String("k"), makeList(value.String(text))), `{"k": [` + string(quoted) + `]}`, typeName
	}
	text = g.drawText()
	return value.String(text), text, "text"
}

func (g generator) drawArray(typeName string, shape []int) (v value.Value, literal string) {
	if len(shape) == 0 {
		if g.IntN(5) == 0 {
			return value.Null, "NULL"
		}
		v, text, _ := g.drawElement(typeName)
		return v, `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(text) + `"`
	}
	items, literals := make([]value.Value, shape[0]), make([]string, shape[0])
	for i := range items {
		items[i], literals[i] = g.drawArray(typeName, shape[1:])
	}
	return value.List(items), "{" + strings.Join(literals, ",") + "}"
}

func TestArraysAreStoredAsPostgreSQLCasts(t *testing.T) {
	forAll(t, []string{
		"numeric(8,1)[]", "integer[]", "float8[]", "net_price[]", "text[]", "char(9)[]", "codes", "citext[]", "mood[]", "feeling[]",
		"boolean[]", "timestamptz(1)[]", "interval(2)[]", "jsonb[]", "money[]", "fee[]", "time(1)[]",
	}, func(g generator, c *column) {
		_, _, sourceType := g.drawElement(c.typ.Elem.Name)
		v, literal := g.drawArray(c.typ.Elem.Name, chooseRandom(g, []int{0}, []int{1}, []int{3}, []int{2, 2}, []int{1, 2, 1}))
		c.expectSameAsServer(v, literal, sourceType+"[]")
	})
}
