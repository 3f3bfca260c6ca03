package builtin

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/value"
)

func integerBuiltins() manualSection {
	const two = "integer divisor:integer"
	return manualSection{"Integers and fractions", "", []definition{
		def("quotient truncate-quotient", two, "Divides, rounding toward zero.", "(quotient -23 5) => -4", division(truncatedSign).quotient),
		def("remainder truncate-remainder", two, "What `quotient` leaves; it has the sign of the first argument.", "(remainder -23 5) => -3", division(truncatedSign).remainder),
		def("truncate/", two, "Both of those, as a list.", "(truncate/ -23 5) => (-4 -3)", division(truncatedSign).quotientAndRemainder),
		def("floor-quotient", two, "Divides, rounding down.", "(floor-quotient -23 5) => -5", division(flooredSign).quotient),
		def("modulo floor-remainder", two, "What `floor-quotient` leaves; it has the sign of the divisor.", "(modulo -23 5) => 2", division(flooredSign).remainder),
		def("floor/", two, "Both of those, as a list.", "(floor/ -23 5) => (-5 2)", division(flooredSign).quotientAndRemainder),
		def("euclidean-quotient", two, "Divides so that what is left is never negative.", "(euclidean-quotient -23 -5) => 5", division(euclideanSign).quotient),
		def("euclidean-remainder", two, "What `euclidean-quotient` leaves.", "(euclidean-remainder -23 -5) => 2", division(euclideanSign).remainder),
		def("euclidean/", two, "Both of those, as a list.", "(euclidean/ -23 -5) => (5 2)", division(euclideanSign).quotientAndRemainder),
		def("even?", "integer", "Whether an integer is even.", "(even? -14) => #true", hasParity(0)),
		def("odd?", "integer", "Whether an integer is odd.", "(odd? -14) => #false", hasParity(1)),
		def("gcd", "integer integer", "The greatest common divisor.", "(gcd 84 -36) => 12", binary(gcd)),
		def("lcm", "integer integer", "The least common multiple.", "(lcm 6 -15) => 30", binary(lcm)),
		def("numerator", "number", "The numerator in lowest terms.", "(numerator 1.5) => 3", makeRatioFunc(func(r *big.Rat) value.Value { return fromBig(r.Num()) })),
		def("denominator", "number", "The denominator in lowest terms.", "(denominator 1.5) => 2", makeRatioFunc(func(r *big.Rat) value.Value { return fromBig(r.Denom()) })),
		def("exact inexact->exact", "number", "The same number as a fraction.", "(exact 6.25) => 25/4", makeRatioFunc(value.FromRat)),
		def("inexact exact->inexact", "number", "The number as a decimal, of 28 significant digits if it does not end.", "(inexact 3/8) => 0.375", unary((*Context).toDecimal)),
		def("number->string", "number [radix:index]", "Prints a number, in a radix from 2 to 16.", `(number->string 171 16) => "ab"`, numberToString),
		def("string->number", "string [radix:index]", "Reads a number as a script would spell it, or gives `#f`.", `(string->number "6/8") => 3/4`, stringToNumber),
		def("int->string", "integer", "Prints a 64-bit integer.", `(int->string -73) => "-73"`, unary(intToString)),
		def("string->int", "string", "Reads a 64-bit integer; other text is an error.", `(string->int "0042") => 42`, unary(stringToInt)),
	}}
}

func fromBig(n *big.Int) value.Value { return value.BigDecimal(n, 0) }

func asBig(integer value.Value) *big.Int {
	n, _, _ := integer.BigParts()
	return n
}

// A division returns the sign that a remainder must have, from the signs of dividend and divisor.
type division func(dividend, divisor int) int

func truncatedSign(dividend, _ int) int { return dividend }
func flooredSign(_, divisor int) int    { return divisor }
func euclideanSign(_, _ int) int        { return 1 }

func (rule division) divide(c *Context, n, d value.Value) (q, r value.Value, err error) {
	if d.Sign() == 0 {
		return q, r, value.ErrDivisionByZero
	}
	x, smallX := n.Int64()
	y, smallY := d.Int64()
	if smallX && smallY && y != -1 { // negating the minimum int64 overflows
		q, r = value.Int(x/y), value.Int(x%y)
	} else {
		if err := c.chargeWords(2*(n.Words()+d.Words()), false); err != nil {
			return q, r, err
		}
		bigQ, bigR := new(big.Int).QuoRem(asBig(n), asBig(d), new(big.Int))
		q, r = fromBig(bigQ), fromBig(bigR)
	}
	switch {
	case r.Sign() != -rule(n.Sign(), d.Sign()) || r.Sign() == 0:
		return q, r, nil
	case r.Sign() == d.Sign():
		return value.Add(q, value.Int(1)), value.Sub(r, d), nil
	}
	return value.Sub(q, value.Int(1)), value.Add(r, d), nil
}

func (rule division) quotient(c *Context, args []value.Value) (value.Value, error) {
	q, _, err := rule.divide(c, args[0], args[1])
	return q, err
}

func (rule division) remainder(c *Context, args []value.Value) (value.Value, error) {
	_, r, err := rule.divide(c, args[0], args[1])
	return r, err
}

func (rule division) quotientAndRemainder(c *Context, args []value.Value) (value.Value, error) {
	q, r, err := rule.divide(c, args[0], args[1])
	if err != nil {
		return value.Null, err
	}
	return c.newList(q, r)
}

func hasParity(expected int) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		_, r, err := division(euclideanSign).divide(c, args[0], value.Int(2))
		return value.Bool(r.Sign() == expected), err
	}
}

func gcd(c *Context, a, b value.Value) (value.Value, error) {
	if err := c.chargeWords(a.Words()+b.Words(), true); err != nil {
		return value.Null, err
	}
	return fromBig(new(big.Int).GCD(nil, nil, asBig(a), asBig(b))), nil
}

func lcm(c *Context, a, b value.Value) (value.Value, error) {
	common, err := gcd(c, a, b)
	if err != nil || common.Sign() == 0 {
		return common, err
	}
	a, _, err = division(truncatedSign).divide(c, a, common)
	if err != nil {
		return value.Null, err
	}
	a, err = c.mul(a, b)
	if err != nil {
		return value.Null, err
	}
	return c.abs(a)
}

// toRat returns a number in lowest terms.
func (c *Context) toRat(n value.Value) (*big.Rat, error) {
	if err := c.chargeWords(n.Words(), true); err != nil {
		return nil, err
	}
	return n.Rat(), nil
}

func makeRatioFunc(f func(*big.Rat) value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		r, err := c.toRat(args[0])
		if err != nil {
			return value.Null, err
		}
		return f(r), nil
	}
}

func parseRadix(args []value.Value) (int, error) {
	radix := asIndex(getOptionalArg(args, 1, value.Int(10)))
	if radix < 2 || radix > 16 {
		return 0, fmt.Errorf("the radix must be from 2 to 16, got %d", radix)
	}
	return radix, nil
}

func numberToString(c *Context, args []value.Value) (value.Value, error) {
	radix, err := parseRadix(args)
	if err != nil {
		return value.Null, err
	}
	if radix == 10 {
		return toString(c, args[:1])
	}
	if err := c.Allocate(64 * (args[0].Words() + 2)); err != nil {
		return value.Null, err
	}
	r, err := c.toRat(args[0])
	if err != nil {
		return value.Null, err
	}
	text := r.Num().Text(radix)
	if !r.IsInt() {
		text += "/" + r.Denom().Text(radix)
	}
	return value.String(text), nil
}

func stringToNumber(c *Context, args []value.Value) (value.Value, error) {
	radix, err := parseRadix(args)
	if err != nil {
		return value.Null, err
	}
	n, err := c.parseNumber(args[0].Text(), radix)
	if errors.Is(err, value.ErrNotNumber) || errors.Is(err, value.ErrZeroDenominator) {
		return value.Bool(false), nil
	}
	return n, err
}

func intToString(c *Context, integer value.Value) (value.Value, error) {
	n, ok := integer.Int64()
	if !ok {
		return value.Null, fmt.Errorf("%s does not fit in 64 bits; use number->string", integer.Preview())
	}
	return c.chargeString(strconv.FormatInt(n, 10))
}

func stringToInt(c *Context, text value.Value) (value.Value, error) {
	if err := c.chargeScan(text); err != nil {
		return value.Null, err
	}
	n, err := strconv.ParseInt(text.Text(), 10, 64)
	if err != nil {
		return value.Null, fmt.Errorf("%s is not a 64-bit integer; string->number reads any number", text.Preview())
	}
	return value.Int(n), nil
}
