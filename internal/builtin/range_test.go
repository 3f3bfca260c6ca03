package builtin_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestRangesAgreeWithPostgreSQL(t *testing.T) {
	// A bound's formats take an integer, in a script and in SQL.
	for _, tc := range []struct{ constructor, sqlType, scriptBound, sqlBound string }{
		{"make-integer-range", "int4range", "%d", "%d"},
		{"make-range", "numrange", "%d.5", "%d.5"},
		{"make-range", "daterange", "(make-date 2024 2 1%d)", "date '2024-02-1%d'"},
		{"make-range", "tsrange", "(make-timestamp 2024 2 1 %d 0 0)", "timestamp '2024-02-01 %d:00'"},
	} {
		drawSample := func(r *rand.Rand) sample {
			formatBound := func(n int) [2]string {
				if n < 1 || n > 5 {
					return [2]string{"sql-null", "NULL"}
				}
				return [2]string{fmt.Sprintf(tc.scriptBound, n), fmt.Sprintf(tc.sqlBound, n)}
			}
			drawRange := func() [2]string {
				start, brackets := r.IntN(6), []string{"[)", "[]", "(]", "()"}[r.IntN(4)]
				lower, upper := formatBound(start), formatBound(start+r.IntN(4))
				return [2]string{fmt.Sprintf("(%s %s %s %q)", tc.constructor, lower[0], upper[0], brackets), fmt.Sprintf("%s(%s, %s, '%s')", tc.sqlType, lower[1], upper[1], brackets)}
			}
			return sample{"a": drawRange(), "b": drawRange(), "x": formatBound(1 + r.IntN(5))}
		}
		pairs := [][2]string{
			{"a", "a"},
			{"(range-intersection a b)", "a * b"},
			{"(min a b)", "least(a, b)"},
			{"(coalesce (range-lower a) x)", "coalesce(lower(a), x)"},
			{"(coalesce (range-upper a) x)", "coalesce(upper(a), x)"},
		}
		for script, sql := range map[string]string{
			"(range-lower-inclusive? a)": "lower_inc(a)", "(range-upper-inclusive? a)": "upper_inc(a)", "(range-empty? a)": "isempty(a)",
			"(range-lower-unbounded? a)": "lower_inf(a)", "(range-upper-unbounded? a)": "upper_inf(a)",
			"(range-contains? a x)": "a @> x", "(range-contains? a b)": "a @> b", "(range-overlaps? a b)": "a && b", "(= a b)": "a = b", "(< a b)": "a < b",
		} {
			pairs = append(pairs, [2]string{"(if " + script + " 1 0)", "(" + sql + ")::int"})
		}
		expectSameAsServer(t, 300, drawSample, pairs)
	}
}

func TestTimesOfDayAndIntervalsAgreeWithPostgreSQL(t *testing.T) {
	expectSameAsServer(t, 500, func(r *rand.Rand) sample {
		drawTime := func() [2]string {
			fields := [][]any{{0, 0, 0}, {24, 0, 0}, {r.IntN(24), r.IntN(60), r.IntN(61)}, {r.IntN(24), 0, 0}}[r.IntN(4)]
			return [2]string{fmt.Sprintf("(make-time %d %d %d)", fields...), fmt.Sprintf("make_time(%d, %d, %d)", fields...)}
		}
		fields := []any{r.IntN(2) * (r.IntN(60) - 30), r.IntN(2) * (r.IntN(80) - 40), 3600 * (r.IntN(100) - 50)}
		factor := fmt.Sprintf("%d.%07d", r.IntN(9)-4, r.IntN(1e7))
		return sample{
			"a": drawTime(), "b": drawTime(), "f": {factor, factor + "::float8"}, "d": {"(make-date 2024 2 29)", "date '2024-02-29'"},
			"i": {fmt.Sprintf("(make-interval %d %d %d)", fields...), fmt.Sprintf("make_interval(0, %d, 0, %d, 0, 0, %d)", fields...)},
		}
	}, [][2]string{
		{"(interval-add a i)", "a + i"},
		{"(interval-add i a)", "i + a"},
		{"(interval-sub a i)", "a - i"},
		{"(interval-sub i a)", "i - a"},
		{"(interval-sub a b)", "a - b"},
		{"(interval-mul a 3)", "a * 3"},
		{"(interval-mul i f)", "i * f"},
		{"(date-add d a)", "d + a"},
		{"(date-sub d a)", "d - a"},
		{"(time-of-day (date-add d a))", "(d + a)::time"},
		{"(max a b)", "greatest(a, b)"},
		{"(if (< a i) 1 0)", "(a < i)::int"},
		{"(interval->seconds a)", "trim_scale(extract(epoch FROM a))"},
	})
}
