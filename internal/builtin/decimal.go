package builtin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

func decimalBuiltins() manualSection {
	compare := func(name, summary, example string, r relation) definition {
		return def(name, "decimal decimal", summary, example, numeric(r.makeChainFunc((*Context).compare))).withFastPath(r.compareSmall)
	}
	return manualSection{"Decimals", "These take numbers or numeric strings, and their results are exact. See also [powers, logarithms and angles](#powers-logarithms-and-angles).", []definition{
		def("decimal-add", "decimal decimal...", "Adds.", `(decimal-add "0.1" 0.2) => 0.3`, withDecimalPrecision(makeFoldFunc((*Context).add, value.Int(0)))),
		def("decimal-sub", "decimal decimal", "Subtracts.", `(decimal-sub "5" 0.01) => 4.99`, withDecimalPrecision(binary((*Context).sub))),
		def("decimal-mul", "decimal decimal...", "Multiplies.", `(decimal-mul "19.99" 3) => 59.97`, withDecimalPrecision(makeFoldFunc((*Context).mul, value.Int(1)))),
		def("decimal-div", "decimal decimal", "Divides. A quotient that does not end stays a fraction until it is rounded or stored.", "(decimal-div 10 4) => 2.5", withDecimalPrecision(binary((*Context).div))),
		def("decimal-abs", "decimal", "Drops the sign.", `(decimal-abs "-4.2") => 4.2`, withDecimalPrecision(unary((*Context).abs))),
		def("decimal-min", "decimal decimal...", "The least.", `(decimal-min "10" 9.5) => 9.5`, withDecimalPrecision(makeExtremumFunc(lessThan))),
		def("decimal-max", "decimal decimal...", "The greatest.", `(decimal-max "10" 9.5) => 10`, withDecimalPrecision(makeExtremumFunc(greaterThan))),
		def("decimal-round", "decimal places:integer [mode:word]", "Rounds to so many places, which may be negative. The mode is `half-up` (ties away from zero, the default), `half-even`, `half-down`, `up`, `down`, `ceiling` or `floor`.", "(decimal-round 2.665 2) => 2.67", decimalRound),
		def("decimal-format", "decimal places:index", "Prints with exactly so many places, rounding half away from zero.", `(decimal-format 5 2) => "5.00"`, numeric(decimalFormat)),
		def("decimal-percentage", "amount:decimal percent:decimal", "So many percent of an amount.", "(decimal-percentage 80 15) => 12", withDecimalPrecision(binary(computePercentage))),
		compare("decimal-eq", "Whether two numbers are equal.", `(decimal-eq "7.00" 7) => #true`, equalTo),
		compare("decimal-lt", "Whether the first is less.", `(decimal-lt "9" "10") => #true`, lessThan),
		compare("decimal-lte", "Whether the first is less or equal.", "(decimal-lte 2 2) => #true", lessThan|equalTo),
		compare("decimal-gt", "Whether the first is greater.", "(decimal-gt 2 2) => #false", greaterThan),
		compare("decimal-gte", "Whether the first is greater or equal.", "(decimal-gte 2 2) => #true", greaterThan|equalTo),
		def("decimal-zero", "", "0.", "(decimal-zero) => 0", makeConstantFunc(value.Int(0))),
		def("decimal-one", "", "1.", "(decimal-one) => 1", makeConstantFunc(value.Int(1))),
		def("to-decimal", "decimal", "Converts to a decimal. A fraction that does not end gets 28 significant digits.", "(to-decimal 2/3) => 0.6666666666666666666666666667", numeric(unary((*Context).toDecimal))),
		def("set-precision", "places:index", "Rounds every later `decimal-*` result of this run to so many places, half away from zero.", "(begin (set-precision 2) (decimal-div 2 3)) => 0.67", setPrecision),
		def("get-precision", "", "The places that were set, or `#f`.", "(begin (set-precision 4) (get-precision)) => 4", getPrecision),
		def("clear-precision", "", "Ends the rounding that `set-precision` began.", "(begin (set-precision 0) (clear-precision) (decimal-div 1 8)) => 0.125", clearPrecision),
	}}
}

// coerceNumber reads an argument of type decimal.
func (c *Context) coerceNumber(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindString {
		return v, nil
	}
	n, err := c.parseNumber(strings.TrimSpace(v.Text()), 10)
	if errors.Is(err, value.ErrNotNumber) || err == nil && strings.Contains(v.Text(), "#") {
		return value.Null, fmt.Errorf(`%s is not a number such as "-1234.5"`, v.Preview())
	}
	return n, err
}

// numeric wraps fn to convert numeric string arguments to numbers.
func numeric(fn function) function {
	return func(c *Context, args []value.Value) (_ value.Value, err error) {
		if slices.ContainsFunc(args, func(v value.Value) bool { return v.Kind() == value.KindString }) {
			args = slices.Clone(args)
			for i := range args {
				args[i], err = c.coerceNumber(args[i])
				if err != nil {
					return value.Null, err
				}
			}
		}
		return fn(c, args)
	}
}

// withDecimalPrecision is numeric, and applies the run's precision to the result.
func withDecimalPrecision(fn function) function {
	fn = numeric(fn)
	return func(c *Context, args []value.Value) (value.Value, error) {
		n, err := fn(c, args)
		if err != nil {
			return value.Null, err
		}
		return c.applyPrecision(n)
	}
}

func (c *Context) applyPrecision(n value.Value) (value.Value, error) {
	if c.hasPlaces {
		return c.round(n, c.places, value.HalfUp)
	}
	return c.canonicalize(n)
}

func decimalRound(c *Context, args []value.Value) (value.Value, error) {
	n, err := c.coerceNumber(args[0])
	if err != nil {
		return value.Null, err
	}
	n, err = c.roundWithMode(n, args[1], args[2:])
	if err != nil {
		return value.Null, err
	}
	return c.applyPrecision(n)
}

// roundWithMode rounds n by a script's count of places and optional mode.
func (c *Context) roundWithMode(n, count value.Value, mode []value.Value) (value.Value, error) {
	places, err := asPlaces(count, -maxPlaces)
	if err != nil {
		return value.Null, err
	}
	if len(mode) == 0 {
		return c.round(n, places, value.HalfUp)
	}
	i, err := parseChoice("the rounding mode", mode[0], "half-up", "half-even", "half-down", "up", "down", "ceiling", "floor")
	if err != nil {
		return value.Null, err
	}
	modes := [...]value.Rounding{value.HalfUp, value.HalfEven, value.HalfDown, value.Up, value.Down, value.Ceiling, value.Floor}
	return c.round(n, places, modes[i])
}

func decimalFormat(c *Context, args []value.Value) (value.Value, error) {
	places, err := asPlaces(args[1], 0)
	if err != nil {
		return value.Null, err
	}
	if err := c.chargeWords(args[0].Words()+int64(places/18), true); err != nil {
		return value.Null, err
	}
	return value.String(value.FormatFixed(args[0], places)), nil
}

func computePercentage(c *Context, amount, percent value.Value) (value.Value, error) {
	return c.fold((*Context).mul, amount, []value.Value{percent, value.Decimal(1, 2)})
}

func setPrecision(c *Context, args []value.Value) (value.Value, error) {
	places, err := asPlaces(args[0], 0)
	c.places = places
	c.hasPlaces = err == nil
	return value.Void, err
}

func getPrecision(c *Context, _ []value.Value) (value.Value, error) {
	if !c.hasPlaces {
		return value.Bool(false), nil
	}
	return value.Int(int64(c.places)), nil
}

func clearPrecision(c *Context, _ []value.Value) (value.Value, error) {
	c.hasPlaces = false
	return value.Void, nil
}
