package builtin

import (
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// A relation is the set of orders that satisfy a comparison.
type relation uint8

const (
	lessThan relation = 1 << iota
	equalTo
	greaterThan
)

func (r relation) isSatisfiedBy(order int) bool { return r&(1<<(order+1)) != 0 }

func (r relation) compareSmall(a, b value.Value) (value.Value, bool) {
	order, ok := value.CompareSmall(a, b)
	return value.Bool(r.isSatisfiedBy(order)), ok
}

// A comparator returns -1, 0 or 1.
type comparator func(c *Context, a, b value.Value) (int, error)

// makeChainFunc compares each argument with the next. It continues after a false comparison, so that
// mixed types are an error whatever their values.
func (r relation) makeChainFunc(compare comparator) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		holds := true
		for i := 1; i < len(args); i++ {
			order, err := compare(c, args[i-1], args[i])
			if err != nil {
				return value.Null, err
			}
			holds = holds && r.isSatisfiedBy(order)
		}
		return value.Bool(holds), nil
	}
}

func comparisonBuiltins() manualSection {
	compare := func(name, usage, summary, example string, r relation) definition {
		return def(name, usage, summary, example, r.makeChainFunc((*Context).compare)).withFastPath(r.compareSmall)
	}
	const variadicUsage = "ordered ordered..."
	return manualSection{"Comparisons", "Mixing types is an error, also a date with a timestamp, or two currencies. Compare text with `equal?`, `string=?` or `string<?`.", []definition{
		compare("=", "ordered ordered", "Whether two values are equal.", "(= 7 7.00) => #true", equalTo),
		compare("<", variadicUsage, "Whether each is less than the next.", "(< 3 8 21) => #true", lessThan),
		compare("<=", variadicUsage, "Whether each is at most the next.", "(<= 4 4 5) => #true", lessThan|equalTo),
		compare(">", variadicUsage, "Whether each is greater than the next.", "(> 9 2 2) => #false", greaterThan),
		compare(">=", variadicUsage, "Whether each is at least the next.", "(>= 9 2 2) => #true", greaterThan|equalTo),
		def("min", variadicUsage, "The least.", "(min 8 -3 5) => -3", makeExtremumFunc(lessThan)),
		def("max", variadicUsage, "The greatest.", "(max 2/3 0.6) => 2/3", makeExtremumFunc(greaterThan)),
		def("equal?", "any any", "Whether two values have the same type and content. Like `IS NOT DISTINCT FROM`, it never gives NULL.", `(equal? '(1 "a") (list 1.0 "a")) => #true`, makeEqualityFunc((*Context).equal)).withFastPath(equalSmall),
		def("eq? eqv?", "any any", "Like `equal?`, but two collections must be the very same one.", "(eq? (list 1) (list 1)) => #false", makeEqualityFunc((*Context).eqv)),
	}}
}

// makeExtremumFunc returns the first minimum or maximum of the arguments, as preferred selects.
func makeExtremumFunc(preferred relation) function {
	return makeFoldFunc(func(c *Context, best, next value.Value) (value.Value, error) {
		if best.IsNull() {
			return next, nil
		}
		order, err := c.compare(next, best)
		if preferred.isSatisfiedBy(order) {
			best = next
		}
		return best, err
	}, value.Null)
}

// An equivalence says whether two values count as the same.
type equivalence func(c *Context, a, b value.Value) (bool, error)

func makeEqualityFunc(test equivalence) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		equal, err := test(c, args[0], args[1])
		return value.Bool(equal), err
	}
}

// equalSmall is the fast path of equal? for short strings and small numbers.
func equalSmall(a, b value.Value) (value.Value, bool) {
	const maxFastLength = 256
	if text := a.Text(); text != "" && len(text) <= maxFastLength {
		return value.Bool(a.Kind() == b.Kind() && text == b.Text()), true
	}
	return equalTo.compareSmall(a, b)
}

func (c *Context) equal(a, b value.Value) (bool, error) {
	if a.Kind() != b.Kind() || a.Len() != b.Len() {
		return false, nil
	}
	if err := c.ChargeTraversal(a); err != nil {
		return false, err
	}
	if err := c.ChargeTraversal(b); err != nil {
		return false, err
	}
	return value.Equal(a, b), nil
}

// eqv compares strings by content, since the address of a column's text is not deterministic.
func (c *Context) eqv(a, b value.Value) (bool, error) {
	if a.IsPair() || a.Len() > 0 {
		return value.Identical(a, b), nil
	}
	return c.equal(a, b)
}

// defineComparisons defines PREFIX=?, PREFIX<? and so on, which share a line of the manual.
func defineComparisons(prefix, typeName, summary, example string, compare comparator) definition {
	suffixes := map[string]relation{"=?": equalTo, "<?": lessThan, ">?": greaterThan, "<=?": lessThan | equalTo, ">=?": greaterThan | equalTo}
	names := strings.ReplaceAll("_=? _<? _>? _<=? _>=?", "_", prefix)
	d := def(names, typeName+" "+typeName+"...", summary, example, nil)
	d.makeForName = func(name string) function { return suffixes[name[len(prefix):]].makeChainFunc(compare) }
	return d
}
