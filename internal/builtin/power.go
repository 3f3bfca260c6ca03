package builtin

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/cockroachdb/apd/v3"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Inexact results are computed to workingDigits, and rounded to value.Precision significant digits.
const (
	workingDigits = 50
	// seriesSteps is the step cost of one logarithm, exponential or angle.
	seriesSteps = 20_000
	// maxMagnitude bounds the decimal exponent of the argument and the result of a series.
	maxMagnitude = 1000
	// maxAngleMagnitude keeps enough digits of pi significant after range reduction of an angle.
	maxAngleMagnitude = 30

	piDigits   = "3.1415926535897932384626433832795028841971693993751058209749445923078164062862089986280348253421170679"
	eDigits    = "2.718281828459045235360287471352662"
	ln10Digits = "2.30258509299404568401799145468436420760110148862877297603333"
)

var (
	errNegativeRoot = errors.New("a negative number has no real root")
	errMagnitude    = fmt.Errorf("out of range: it works on and gives numbers from 1e-%d to 1e%d", maxMagnitude, maxMagnitude)
)

func powerBuiltins() manualSection {
	pi, _ := value.ParseNumber(piDigits)
	e, _ := value.ParseNumber(eDigits)
	halfPi := value.Mul(pi, value.Decimal(5, 1))
	return manualSection{"Powers, logarithms and angles", "A result that has no exact form gets 28 significant digits. The `decimal-` functions take numeric strings too, and follow `set-precision`. Angles are in radians.", []definition{
		def("expt", "base:number power:number", "Raises to a power; exactly, if the power is whole.", "(expt 1.05 2) => 1.1025", binary(power)),
		def("sqrt", "number", "The square root; exact for a perfect square.", "(sqrt 9/49) => 3/7", unary(squareRoot)),
		def("exact-integer-sqrt", "integer", "The whole square root and what it leaves, as a list.", "(exact-integer-sqrt 55) => (7 6)", unary(integerRoot)),
		def("decimal-pow", "base:decimal power:decimal", "Raises to a power.", "(decimal-pow 2 -2) => 0.25", withDecimalPrecision(binary(power))),
		def("decimal-compound", "principal:decimal rate:decimal periods:decimal", "The principal times (1 + rate) to the power of the periods.", "(decimal-compound 1000 0.05 2) => 1102.5", withDecimalPrecision(computeCompound)),
		def("decimal-sqrt", "decimal", "The square root.", "(decimal-sqrt 2) => 1.414213562373095048801688724", withDecimalPrecision(unary(squareRoot))),
		def("decimal-exp", "decimal", "e to a power.", "(decimal-exp 2) => 7.389056098930650227230427461", withDecimalPrecision(unary(exponential))),
		def("decimal-ln", "decimal", "The natural logarithm.", "(decimal-ln 10) => 2.302585092994045684017991455", withDecimalPrecision(makeLogFunc((*apd.Context).Ln))),
		def("decimal-log10", "decimal", "The logarithm to base 10.", "(decimal-log10 1000) => 3", withDecimalPrecision(makeLogFunc((*apd.Context).Log10))),
		def("decimal-sin", "decimal", "The sine.", "(decimal-sin 1) => 0.8414709848078965066525023216", withDecimalPrecision(makeTrigFunc(halfPi, func(sin, _ value.Value) (value.Value, error) { return sin, nil }))),
		def("decimal-cos", "decimal", "The cosine.", "(decimal-cos 0) => 1", withDecimalPrecision(makeTrigFunc(halfPi, func(_, cos value.Value) (value.Value, error) { return cos, nil }))),
		def("decimal-tan", "decimal", "The tangent.", "(decimal-tan 1) => 1.557407724654902230506974807", withDecimalPrecision(makeTrigFunc(halfPi, value.Div))),
		def("decimal-pi", "", "Pi.", "(decimal-pi) => 3.141592653589793238462643383", withDecimalPrecision(makeConstantFunc(roundToPrecision(pi)))),
		def("decimal-e", "", "Euler's number.", "(decimal-e) => 2.718281828459045235360287471", withDecimalPrecision(makeConstantFunc(roundToPrecision(e)))),
	}}
}

func roundToPrecision(n value.Value) value.Value { return value.RoundSignificant(n, value.Precision) }

func power(c *Context, base, exponent value.Value) (value.Value, error) {
	switch {
	case base.Sign() == 0 && exponent.Sign() < 0:
		return value.Null, value.ErrDivisionByZero
	case exponent.IsInteger() && base.IsFraction():
		return fractionPower(c, base, exponent)
	case exponent.IsInteger():
		return integerPower(c, base, exponent)
	case base.Sign() < 0:
		return value.Null, errNegativeRoot
	case base.Sign() == 0:
		return base, nil
	}
	ln, err := c.evaluateSeries((*apd.Context).Ln, base)
	if err != nil {
		return value.Null, err
	}
	ln, err = c.mul(ln, exponent)
	if err != nil {
		return value.Null, err
	}
	return exponential(c, ln)
}

// fractionPower raises the numerator and the denominator apart, to reduce one fraction and not every product.
func fractionPower(c *Context, base, exponent value.Value) (value.Value, error) {
	r, err := c.toRat(base)
	if err != nil {
		return value.Null, err
	}
	parts := [2]value.Value{fromBig(r.Num()), fromBig(r.Denom())}
	if exponent.Sign() < 0 {
		parts[0], parts[1] = parts[1], parts[0]
		exponent = value.Negate(exponent)
	}
	for i := range parts {
		parts[i], err = integerPower(c, parts[i], exponent)
		if err != nil {
			return value.Null, err
		}
	}
	return c.div(parts[0], parts[1])
}

// integerPower uses exponentiation by squaring, and charges for each product before computing it.
func integerPower(c *Context, base, exponent value.Value) (result value.Value, err error) {
	bits := asBig(exponent)
	if err := c.ChargeSteps(10 + 3*int64(bits.Abs(bits).BitLen())); err != nil {
		return value.Null, err
	}
	result = value.Int(1)
	for i := bits.BitLen() - 1; i >= 0 && err == nil; i-- {
		result, err = square(c, result)
		if err == nil && bits.Bit(i) == 1 {
			result, err = c.mul(result, base)
		}
	}
	if err != nil || exponent.Sign() >= 0 {
		return result, err
	}
	return c.div(value.Int(1), result)
}

func computeCompound(c *Context, args []value.Value) (value.Value, error) {
	growth, err := c.add(value.Int(1), args[1])
	if err != nil {
		return value.Null, err
	}
	growth, err = power(c, growth, args[2])
	if err != nil {
		return value.Null, err
	}
	return c.mul(args[0], growth)
}

// integerSqrt returns the integer square root of n and the remainder.
func (c *Context) integerSqrt(n *big.Int) (root, rest *big.Int, err error) {
	if n.Sign() < 0 {
		return nil, nil, errNegativeRoot
	}
	if err := c.chargeWords(2*int64(n.BitLen()/64), true); err != nil {
		return nil, nil, err
	}
	root = new(big.Int).Sqrt(n)
	rest = new(big.Int).Mul(root, root)
	return root, rest.Sub(n, rest), nil
}

func integerRoot(c *Context, n value.Value) (value.Value, error) {
	root, rest, err := c.integerSqrt(asBig(n))
	if err != nil {
		return value.Null, err
	}
	return c.newList(fromBig(root), fromBig(rest))
}

// squareRoot uses that the root of n/d is the root of n*d, over d.
func squareRoot(c *Context, n value.Value) (value.Value, error) {
	r, err := c.toRat(n)
	if err != nil {
		return value.Null, err
	}
	const guardBits = 4 * workingDigits
	product := new(big.Int).Mul(r.Num(), r.Denom())
	root, rest, err := c.integerSqrt(product.Lsh(product, 2*guardBits))
	if err != nil {
		return value.Null, err
	}
	result, err := c.div(fromBig(root), fromBig(new(big.Int).Lsh(r.Denom(), guardBits)))
	switch {
	case err != nil:
		return value.Null, err
	case rest.Sign() != 0:
		return roundToPrecision(result), nil
	case n.IsFraction():
		return result, nil
	}
	return c.canonicalize(result)
}

type seriesFunc func(ctx *apd.Context, result, x *apd.Decimal) (apd.Condition, error)

// prepareSeriesArg charges for a series and returns its argument with twice the working digits, which a
// logarithm needs near 1.
func (c *Context) prepareSeriesArg(n value.Value) (value.Value, error) {
	if err := c.ChargeSteps(seriesSteps); err != nil {
		return value.Null, err
	}
	if err := c.chargeWords(n.Words(), true); err != nil {
		return value.Null, err
	}
	if e := value.Exponent(n); e < -maxMagnitude || e > maxMagnitude {
		return value.Null, errMagnitude
	}
	return value.RoundSignificant(n, 2*workingDigits), nil
}

func (c *Context) evaluateSeries(f seriesFunc, n value.Value) (value.Value, error) {
	n, err := c.prepareSeriesArg(n)
	if err != nil {
		return value.Null, err
	}
	coef, scale, _ := n.BigParts()
	x := apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(coef), int32(-scale))
	x.Reduce(x)
	var result apd.Decimal
	if _, err := f(apd.BaseContext.WithPrecision(workingDigits), &result, x); err != nil {
		return value.Null, fmt.Errorf("%w (%w)", errMagnitude, err)
	}
	coef = result.Coeff.MathBigInt()
	if result.Negative {
		coef.Neg(coef)
	}
	return value.BigDecimal(coef, int(-result.Exponent)), nil
}

func makeLogFunc(f seriesFunc) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		if args[0].Sign() <= 0 {
			return value.Null, fmt.Errorf("only a positive number has a logarithm, got %s", args[0].Preview())
		}
		result, err := c.evaluateSeries(f, args[0])
		if err != nil {
			return value.Null, err
		}
		return roundToPrecision(result), nil
	}
}

// exponential takes the powers of ten out first, since the series is slow for large arguments.
func exponential(c *Context, n value.Value) (value.Value, error) {
	n, err := c.prepareSeriesArg(n)
	if err != nil {
		return value.Null, err
	}
	approximate, _ := n.Rat().Float64()
	tens := math.Round(approximate / math.Ln10)
	if math.Abs(tens) > maxMagnitude {
		return value.Null, errMagnitude
	}
	ln10, _ := value.ParseNumber(ln10Digits)
	result, err := c.evaluateSeries((*apd.Context).Exp, value.Sub(n, value.Mul(ln10, value.Int(int64(tens)))))
	if err != nil {
		return value.Null, err
	}
	return value.Mul(roundToPrecision(result), value.Decimal(1, -int(tens))), nil
}

// makeTrigFunc defines a function of an angle's sine and cosine.
func makeTrigFunc(halfPi value.Value, f func(sin, cos value.Value) (value.Value, error)) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		x, err := c.prepareSeriesArg(args[0])
		if err != nil {
			return value.Null, err
		}
		if value.Exponent(x) >= maxAngleMagnitude {
			return value.Null, fmt.Errorf("the angle must be less than 1e%d", maxAngleMagnitude)
		}
		quarters, _ := value.Div(x, halfPi)
		quarters = value.Round(quarters, 0, value.HalfUp)
		sin, cos := sineAndCosine(value.Sub(x, value.Mul(quarters, halfPi)))
		for range new(big.Int).Mod(asBig(quarters), big.NewInt(4)).Int64() {
			sin, cos = cos, value.Negate(sin)
		}
		result, err := f(sin, cos)
		if err != nil {
			return value.Null, err
		}
		return roundToPrecision(result), nil
	}
}

// sineAndCosine sums both Taylor series for an angle within pi/4. The sine's is summed without its
// factor x, so that fixed-point terms keep their digits however small the angle.
func sineAndCosine(x value.Value) (sin, cos value.Value) {
	one := asBig(value.Decimal(1, -workingDigits))
	minusSquare := asBig(value.Round(value.Mul(value.Mul(x, x), value.Decimal(-1, -workingDigits)), 0, value.HalfUp))
	sinSum, cosSum, term := new(big.Int), new(big.Int), new(big.Int).Set(one)
	for k := int64(1); term.Sign() != 0; k += 2 {
		cosSum.Add(cosSum, term)
		sinSum.Add(sinSum, term.Quo(term, big.NewInt(k)))
		term.Quo(term.Quo(term.Mul(term, minusSquare), one), big.NewInt(k+1))
	}
	return value.Mul(x, value.BigDecimal(sinSum, workingDigits)), value.BigDecimal(cosSum, workingDigits)
}
