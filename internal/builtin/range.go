package builtin

import (
	"cmp"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/value"
)

// rangeSteps is the step cost of one operation on ranges, besides the size of their bounds.
const rangeSteps = 20

func rangeBuiltins() manualSection {
	const sample = "(make-range 1 5)"
	test := func(name, summary, result string, holds func(value.Value) bool) definition {
		return def(name, "range", summary, fmt.Sprintf("(%s %s) => %s", name, sample, result), predicate(holds))
	}
	const intro = "A range holds numbers, dates, timestamps or intervals, as PostgreSQL's range types do. `=`, `<` and the like compare " +
		"lower and then upper bounds, and the empty range is the least. A multirange column reads as a list of ranges."
	return manualSection{"Ranges", intro, []definition{
		def("make-range", "lower:bound upper:bound [brackets:string]", "Makes a range. A NULL bound means unbounded, and the brackets are `\"[)\"` (the default), `\"[]\"`, `\"(]\"` or `\"()\"`. A range of dates gets the form `[)`.",
			`(make-range (make-date 2024 2 1) (make-date 2024 2 29) "[]") => [2024-02-01,2024-03-01)`, makeRange(false)),
		def("make-integer-range", "lower:integer-bound upper:integer-bound [brackets:string]", "Makes a range of integers in the form `[)`, as `int4range` does.", `(make-integer-range 1 5 "(]") => [2,6)`, makeRange(true)),
		def("range-lower", "range", "The lower bound, or NULL if the range is empty or has none. An infinite date is an error.", "(range-lower "+sample+") => 1", makeBoundReader(getLowerBound)),
		def("range-upper", "range", "The same for the upper bound.", "(range-upper "+sample+") => 5", makeBoundReader(getUpperBound)),
		test("range-lower-inclusive?", "Whether the lower bound is in the range.", "#true", func(r value.Value) bool { return getLowerBound(r).Inclusive }),
		test("range-upper-inclusive?", "Whether the upper bound is in the range.", "#false", func(r value.Value) bool { return getUpperBound(r).Inclusive }),
		test("range-lower-unbounded?", "Whether a range is unbounded below, as `lower_inf` says.", "#false", func(r value.Value) bool { return isUnbounded(r, getLowerBound) }),
		test("range-upper-unbounded?", "Whether a range is unbounded above.", "#false", func(r value.Value) bool { return isUnbounded(r, getUpperBound) }),
		test("range-empty?", "Whether a range contains nothing.", "#false", value.Value.IsEmptyRange),
		def("range-contains?", "range ordered", "Whether a range contains a value or another range, as `@>` says.", "(range-contains? "+sample+" 5) => #false", binary(testContainment)),
		def("range-overlaps?", "range range", "Whether two ranges have a value in common, as `&&` says.", "(range-overlaps? "+sample+" (make-range 4 sql-null)) => #true", binary(testOverlap)),
		def("range-intersection", "range range", "The range of the values that are in both.", "(range-intersection "+sample+" (make-range 4 9)) => [4,5)", binary(intersectRanges)),
	}}
}

func getLowerBound(r value.Value) value.Bound {
	lower, _ := r.Bounds()
	return lower
}

func getUpperBound(r value.Value) value.Bound {
	_, upper := r.Bounds()
	return upper
}

func isUnbounded(r value.Value, getBound func(value.Value) value.Bound) bool {
	return !r.IsEmptyRange() && getBound(r).Value.IsNull()
}

func makeBoundReader(getBound func(value.Value) value.Bound) function {
	return func(_ *Context, args []value.Value) (value.Value, error) {
		bound := getBound(args[0])
		if value.IsInfiniteBound(bound.Value) {
			return value.Null, fmt.Errorf("the bound is %s, and scripts compute only with finite values; limit the range with range-intersection first", bound.Value)
		}
		return bound.Value, nil
	}
}

// chargeRanges charges for comparing the bounds of a and b, and for a range as the result.
func (c *Context) chargeRanges(a, b value.Value) error {
	return cmp.Or(c.ChargeTraversal(a), c.ChargeTraversal(b), c.ChargeSteps(rangeSteps), c.Allocate(4*value.Size))
}

func makeRange(ofIntegers bool) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		lowerInclusive, upperInclusive, err := value.ParseBrackets(getOptionalArg(args, 2, value.String("[)")).Text())
		if err != nil {
			return value.Null, err
		}
		if err := c.chargeRanges(args[0], args[1]); err != nil {
			return value.Null, err
		}
		lower, upper := value.Bound{Value: args[0], Inclusive: lowerInclusive}, value.Bound{Value: args[1], Inclusive: upperInclusive}
		if ofIntegers || args[0].Kind() == value.KindDate || args[1].Kind() == value.KindDate {
			return value.DiscreteRange(lower, upper)
		}
		return value.Range(lower, upper)
	}
}

func intersectRanges(c *Context, a, b value.Value) (value.Value, error) {
	if err := c.chargeRanges(a, b); err != nil {
		return value.Null, err
	}
	return value.IntersectRanges(a, b)
}

func testOverlap(c *Context, a, b value.Value) (value.Value, error) {
	common, err := intersectRanges(c, a, b)
	return value.Bool(!common.IsEmptyRange()), err
}

func testContainment(c *Context, outer, inner value.Value) (value.Value, error) {
	if inner.Kind() != value.KindRange {
		point := value.Bound{Value: inner, Inclusive: true}
		err := c.chargeRanges(inner, inner)
		if err == nil {
			inner, err = value.Range(point, point)
		}
		if err != nil {
			return value.Null, err
		}
	}
	common, err := intersectRanges(c, outer, inner)
	return value.Bool(value.Equal(common, inner)), err
}
