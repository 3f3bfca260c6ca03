package value

import (
	"cmp"
	"errors"
	"math"
	"math/big"
	"math/bits"

	"github.com/shopspring/decimal"
)

// ErrDivisionByZero is the error of Div.
var ErrDivisionByZero = errors.New("division by zero")

func mul64(a, b int64) (int64, bool) {
	hi, lo := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, hi == 0 && lo <= math.MaxInt64
}

func add64(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}

// AddSmall returns a + b without allocating. Like the other Small functions it takes any values,
// and reports false unless both of them and the result are small numbers.
func AddSmall(a, b Value) (Value, bool) {
	if a.tag() != tagDecimal || b.tag() != tagDecimal {
		return addRatios(a, b)
	}
	if a.meta < b.meta {
		a, b = b, a
	}
	aligned, fits := mul64(b.n, pow10[a.aux()-b.aux()])
	sum, ok := add64(a.n, aligned)
	return Value{n: sum, meta: a.meta}, fits && ok
}

func addRatios(a, b Value) (Value, bool) {
	an, ad, okA := a.ratio()
	bn, bd, okB := b.ratio()
	if !okA || !okB {
		return Null, false
	}
	g := int64(gcd(uint64(ad), uint64(bd)))
	x, okX := mul64(an, bd/g)
	y, okY := mul64(bn, ad/g)
	den, okDen := mul64(ad, bd/g)
	num, okNum := add64(x, y)
	if !okX || !okY || !okDen || !okNum {
		return Null, false
	}
	return smallFraction(num, den)
}

// SubSmall returns a - b; see AddSmall.
func SubSmall(a, b Value) (Value, bool) {
	if b.n == math.MinInt64 {
		return Null, false
	}
	b.n = -b.n // AddSmall reads only the tag of a value that is not a small number
	return AddSmall(a, b)
}

// MulSmall returns a * b; see AddSmall.
func MulSmall(a, b Value) (Value, bool) {
	if a.tag() == tagDecimal && b.tag() == tagDecimal {
		product, ok := mul64(a.n, b.n)
		scale := a.aux() + b.aux()
		return smallDecimal(product, scale), ok && scale <= maxSmallScale
	}
	num, den, ok := b.ratio()
	if !ok {
		return Null, false
	}
	return mulRatio(a, num, den)
}

// DivSmall returns a / b; see AddSmall. It reports false if b is zero.
func DivSmall(a, b Value) (Value, bool) {
	num, den, ok := b.ratio()
	if !ok || num == 0 || num == math.MinInt64 {
		return Null, false
	}
	if num < 0 {
		num, den = -num, -den
	}
	return mulRatio(a, den, num)
}

func mulRatio(a Value, bn, bd int64) (Value, bool) {
	an, ad, ok := a.ratio()
	num, okNum := mul64(an, bn)
	den, okDen := mul64(ad, bd)
	if !ok || !okNum || !okDen {
		return Null, false
	}
	return smallFraction(num, den)
}

// CompareSmall returns the sign of a - b; see AddSmall.
func CompareSmall(a, b Value) (int, bool) {
	if a.meta == b.meta && a.tag() == tagDecimal {
		return cmp.Compare(a.n, b.n), true
	}
	an, ad, okA := a.ratio()
	bn, bd, okB := b.ratio()
	if !okA || !okB {
		return 0, false
	}
	if (an < 0) != (bn < 0) {
		return cmp.Compare(an, bn), true
	}
	aHi, aLo := bits.Mul64(magnitude(an), uint64(bd))
	bHi, bLo := bits.Mul64(magnitude(bn), uint64(ad))
	order := cmp.Compare(aHi, bHi)
	if order == 0 {
		order = cmp.Compare(aLo, bLo)
	}
	if an < 0 {
		return -order, true
	}
	return order, true
}

func compareNumbers(a, b Value) int {
	if order, ok := CompareSmall(a, b); ok {
		return order
	}
	an, ad := a.bigRatio()
	bn, bd := b.bigRatio()
	return new(big.Int).Mul(an, bd).Cmp(new(big.Int).Mul(bn, ad))
}

// Add returns the sum of two numbers: a decimal if both are, else a fraction.
func Add(a, b Value) Value {
	if v, ok := AddSmall(a, b); ok {
		return v
	}
	return bigArithmetic(a, b, decimal.Decimal.Add, (*big.Rat).Add)
}

// Sub returns the difference of two numbers: a decimal if both are, else a fraction.
func Sub(a, b Value) Value {
	if v, ok := SubSmall(a, b); ok {
		return v
	}
	return bigArithmetic(a, b, decimal.Decimal.Sub, (*big.Rat).Sub)
}

// Mul returns the product of two numbers: a decimal if both are, else a fraction.
func Mul(a, b Value) Value {
	if v, ok := MulSmall(a, b); ok {
		return v
	}
	return bigArithmetic(a, b, decimal.Decimal.Mul, (*big.Rat).Mul)
}

// Div returns the exact quotient of two numbers, as a fraction.
func Div(a, b Value) (Value, error) {
	if v, ok := DivSmall(a, b); ok {
		return v, nil
	}
	if b.Sign() == 0 {
		return Null, ErrDivisionByZero
	}
	return FromRat(new(big.Rat).Quo(a.Rat(), b.Rat())), nil
}

func bigArithmetic(a, b Value, onDecimals func(x, y decimal.Decimal) decimal.Decimal, onRats func(z, x, y *big.Rat) *big.Rat) Value {
	if a.IsFraction() || b.IsFraction() {
		return FromRat(onRats(new(big.Rat), a.Rat(), b.Rat()))
	}
	x, _ := a.AsDecimal()
	y, _ := b.AsDecimal()
	return FromDecimal(onDecimals(x, y))
}
