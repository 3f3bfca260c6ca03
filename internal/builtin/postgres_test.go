package builtin_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // drawTimes must work on a host with no zone database

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/value"
)

// sample has the variables of one trial, each as a script literal and as an SQL literal.
type sample map[string][2]string

// expectSameAsServer checks that each script in pairs prints the same as its SQL expression does in PostgreSQL.
func expectSameAsServer(t *testing.T, trials int, draw func(*rand.Rand) sample, pairs [][2]string) {
	t.Helper()
	conn, random := pgtest.Connect(t, pgtest.Database(t)), rand.New(rand.NewPCG(1, 2))
	var scripts, selects []string
	for _, pair := range pairs {
		scripts = append(scripts, pair[0])
		selects = append(selects, "("+pair[1]+")::text")
	}
	for range trials {
		variables := draw(random)
		zone := "UTC"
		var bindings string
		var columns []string
		for name, literals := range variables {
			bindings += "(" + name + " " + literals[0] + ")"
			columns = append(columns, literals[1]+" AS "+name)
			if name == "zone" {
				zone = strings.Trim(literals[0], `"`)
			}
		}
		pgtest.Exec(t, conn, "SELECT set_config('TimeZone', $1, false)", zone)
		expected := pgtest.Scalar[[]string](t, conn, fmt.Sprintf("SELECT ARRAY[%s] FROM (SELECT %s) v", strings.Join(selects, ","), strings.Join(columns, ",")))
		results, err := runScript(fmt.Sprintf("(let (%s) (list %s))", bindings, strings.Join(scripts, " ")), &fakeRow{})
		if err != nil {
			t.Fatalf("with %s: %v", bindings, err)
		}
		for i, got := range results.Items() {
			if strings.Trim(got.String(), `"`) != expected[i] {
				t.Fatalf("with %s, %s returned %v; %s gives %s", bindings, scripts[i], got, pairs[i][1], expected[i])
			}
		}
	}
}

func numericLiterals(v value.Value) [2]string {
	return [2]string{v.String(), "'" + v.String() + "'::numeric"}
}

func integerLiterals(n int) [2]string { return [2]string{fmt.Sprint(n), fmt.Sprint(n)} }

func TestArithmeticAgreesWithPostgreSQL(t *testing.T) {
	expectSameAsServer(t, 1000, func(r *rand.Rand) sample {
		number := func() value.Value {
			n := value.Decimal((1+r.Int64()>>(1+r.IntN(63)))*int64(2*r.IntN(2)-1), r.IntN(3)*r.IntN(12))
			return value.Mul(n, []value.Value{value.Int(1), value.Decimal(5, 1), n}[r.IntN(3)])
		}
		return sample{"a": numericLiterals(number()), "b": numericLiterals(number()), "n": integerLiterals(r.IntN(24) - 3)}
	}, [][2]string{
		{"(+ a b)", "trim_scale(a + b)"},
		{"(- a b)", "trim_scale(a - b)"},
		{"(* a b (- 1 b))", "trim_scale(a * b * (1 - b))"},
		{"(decimal-round (/ a b) n)", "trim_scale(round(round(a, 300) / b, n))"},
		{"(decimal-round (* a b) n)", "trim_scale(round(a * b, n))"},
		{`(decimal-round a n "down")`, "trim_scale(trunc(a, n))"},
		{"(decimal-format a (abs n))", "round(a, abs(n))"},
		{"(floor a)", "floor(a)"},
		{"(ceiling a)", "ceil(a)"},
		{"(remainder (floor a) (ceiling (abs b)))", "floor(a) % ceil(abs(b))"},
		{"(gcd (floor a) (floor b))", "gcd(floor(a), floor(b))"},
		{"(if (< a b) 1 0)", "(a < b)::int"},
		{"(expt a 3)", "trim_scale(a * a * a)"},
	})
}

func TestSeriesAgreeWithPostgreSQL(t *testing.T) {
	// PostgreSQL works to its argument's scale, and the result is rounded to 28 significant digits.
	digits := func(sql string) string {
		return "SELECT trim_scale(round(y, 27 - floor(log(abs(y)))::int)) FROM " + strings.ReplaceAll(sql, "A", "round(a, 150)") + " y"
	}
	expectSameAsServer(t, 150, func(r *rand.Rand) sample {
		return sample{"a": numericLiterals(value.Decimal(2*r.Int64N(1e9)+3, r.IntN(15))), "b": numericLiterals(value.Decimal(2*r.Int64N(5000)-5001, 3))}
	}, [][2]string{
		{"(sqrt a)", digits("sqrt(A)")},
		{"(decimal-ln a)", digits("ln(A)")},
		{"(decimal-log10 a)", digits("log(A)")},
		{"(decimal-exp (* 20 b))", digits("exp(round(20 * b, 150))")},
		{"(decimal-pow a b)", digits("power(A, b)")},
	})
}

// drawTimes is biased toward the hours around clock changes, and the ends of months.
func drawTimes(r *rand.Rand) sample {
	zone := []string{"UTC", "Europe/Prague", "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"}[r.IntN(6)]
	location, _ := time.LoadLocation(zone)
	days, months := r.IntN(5)-2, r.IntN(3)*(r.IntN(25)-12)
	instant := func() time.Time {
		at := time.Date(1996+r.IntN(28), time.Month(1+r.IntN(12)), 1-r.IntN(4), 0, 0, r.IntN(86400), 1000*r.IntN(1e6), time.UTC)
		if change, _ := at.In(location).ZoneBounds(); change.Year() > 1990 && r.IntN(3) > 0 {
			return change.UTC().AddDate(0, 0, -days*r.IntN(2)).Add(time.Duration(r.IntN(17)-8) * 15 * time.Minute)
		}
		return at
	}
	literal := func(function, sqlType, text string) [2]string {
		return [2]string{fmt.Sprintf("(%s %q)", function, text), fmt.Sprintf("%s '%s'", sqlType, text)}
	}
	const layout = "2006-01-02 15:04:05.999999"
	a, b, seconds := instant(), instant(), r.IntN(2)*(r.IntN(200_000)-100_000)
	return sample{
		"zone": {`"` + zone + `"`, "'" + zone + "'::text"},
		"tz":   literal("to-timestamptz", "timestamptz", a.Format(layout+"Z")),
		"ts":   literal("to-timestamp", "timestamp", a.Format(layout)),
		"wall": literal("to-timestamp", "timestamp", b.Format(layout)),
		"gap":  literal("to-timestamp", "timestamp", b.In(location).Format("2006-01-02")+fmt.Sprintf(" %02d:%02d", r.IntN(4), 15*r.IntN(4))),
		"d":    literal("to-date", "date", b.Format(time.DateOnly)),
		"n":    integerLiterals(days),
		"m":    integerLiterals(months),
		"i":    {fmt.Sprintf("(make-interval %d %d %d)", months, days, seconds), fmt.Sprintf("make_interval(0, %d, 0, %d, 0, 0, %d)", months, days, seconds)},
	}
}

func TestDatesAgreeWithPostgreSQL(t *testing.T) {
	pairs := [][2]string{
		{"(to-date tz zone)", "tz::date"},
		{"(to-timestamp tz zone)", "tz::timestamp"},
		{"(date-add ts i)", "ts + i"},
		{"(date-add-days d n)", "d + n"},
		{"(date-add-months d m)", "(d + m * interval '1 month')::date"},
		{"(end-of-month d)", "(date_trunc('month', d::timestamp) + interval '1 month -1 day')::date"},
		{"(days-between d tz zone)", "tz::date - d"},
		{"(months-between wall ts)", "12 * extract(year FROM age(ts, wall)) + extract(month FROM age(ts, wall))"},
		{"(years-between d ts)", "extract(year FROM age(ts, d::timestamp))"},
		{"(seconds-between wall ts)", "trim_scale(extract(epoch FROM ts - wall))"},
		{"(interval-between wall ts)", "ts - wall"},
		{"(interval-mul i 0.75)", "i * 0.75"},
		{"(interval-sub i (interval-between wall ts))", "i - (ts - wall)"},
		{"(interval->seconds i)", "trim_scale(extract(epoch FROM i))"},
		{`(date-format tz "%F %T.%f %y %q %b %B %j %u %a %A %G %V %z" zone)`, "to_char(tz, 'YYYY-MM-DD HH24:MI:SS.US YY Q Mon FMMonth DDD ID Dy FMDay IYYY IW TZHTZM')"},
	}
	instants := [][2]string{
		{"(to-timestamptz gap zone)", "gap::timestamptz"},
		{"(to-timestamptz d zone)", "d::timestamptz"},
		{"(date-add tz i zone)", "tz + i"},
		{"(date-sub tz i zone)", "tz - i"},
		{"(date-add-days tz n zone)", "tz + n * interval '1 day'"},
		{`(date-parse (date-format tz "%d %B %Y %T.%f%z" zone) "%d %B %Y %T.%f%z")`, "tz"},
	}
	for unit := range strings.FieldsSeq("year quarter month week day hour minute second") {
		instants = append(instants, [2]string{"(date-trunc '" + unit + " tz zone)", "date_trunc('" + unit + "', tz)"})
		pairs = append(pairs, [2]string{"(date-" + unit + " tz zone)", "trim_scale(extract(" + unit + " FROM tz))"})
	}
	for name, field := range map[string]string{"weekday": "isodow", "day-of-year": "doy", "week-year": "isoyear"} {
		pairs = append(pairs, [2]string{"(date-" + name + " d)", "extract(" + field + " FROM d)"})
	}
	for _, pair := range instants {
		pairs = append(pairs, [2]string{pair[0], "((" + pair[1] + ") AT TIME ZONE 'UTC') || '+00'"})
	}
	expectSameAsServer(t, 1000, drawTimes, pairs)
}

func TestZoneSpellingsAgreeWithPostgreSQL(t *testing.T) {
	names := strings.Fields("europe/vienna utc CET pdt MSK CLT ART UTC+2 +02 -05:30 EST5EDT CET-1CEST,M3.5.0,M10.5.0/3")
	expectSameAsServer(t, 500, func(r *rand.Rand) sample {
		variables, name := drawTimes(r), names[r.IntN(len(names))]
		variables["z"] = [2]string{`"` + name + `"`, "'" + name + "'::text"}
		return variables
	}, [][2]string{
		{"(to-timestamp tz z)", "tz AT TIME ZONE z"},
		{"(to-timestamp (to-timestamptz gap z))", "gap AT TIME ZONE z AT TIME ZONE 'UTC'"},
		{"(to-timestamp (date-trunc 'month tz z))", "date_trunc('month', tz, z) AT TIME ZONE 'UTC'"},
		{`(date-format tz "%F %T" z)`, "to_char(tz AT TIME ZONE z, 'YYYY-MM-DD HH24:MI:SS')"},
	})
}
