package value

import (
	"math"
	"math/big"
	"math/bits"
	"unsafe"

	"github.com/shopspring/decimal"
)

// A number is a decimal or a fraction; an integer is always a decimal. Each has a small form that
// lives in the Value and a big one, used only when the small form cannot hold the number.
const (
	maxSmallScale       = 18
	maxSmallDenominator = 1<<55 - 1
)

var pow10 = [maxSmallScale + 1]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// Int returns an integer.
func Int(n int64) Value { return Value{n: n, meta: int64(tagDecimal)} }

func smallDecimal(coef, scale int64) Value { return Value{n: coef, meta: scale<<8 | int64(tagDecimal)} }

// Decimal returns coef / 10^scale. The scale may be negative.
func Decimal(coef int64, scale int) Value {
	if scale < 0 || scale > maxSmallScale {
		return BigDecimal(big.NewInt(coef), scale)
	}
	return smallDecimal(coef, int64(scale))
}

// BigDecimal returns coef / 10^scale. The scale may be negative. It neither retains nor modifies coef.
func BigDecimal(coef *big.Int, scale int) Value {
	switch {
	case coef.Sign() == 0:
		return Int(0)
	case scale < 0:
		coef = new(big.Int).Mul(coef, bigPow10(-scale))
		scale = 0
	default:
		var zeros int
		coef, zeros = divideOut(coef, 10, min(scale, int(coef.TrailingZeroBits())))
		scale -= zeros
	}
	if coef.IsInt64() && scale <= maxSmallScale {
		return smallDecimal(coef.Int64(), int64(scale))
	}
	d := decimal.NewFromBigInt(coef, int32(-scale))
	words := len(coef.Bits()) + scale/maxSmallScale
	return Value{ptr: unsafe.Pointer(&d), n: int64(words), meta: int64(tagBigDecimal)}
}

// divideOut divides n by factor as often as it can, up to limit times, in a logarithmic number of
// divisions. It does not change n.
func divideOut(n *big.Int, factor int64, limit int) (rest *big.Int, times int) {
	for chunk := 1; chunk > 0 && times < limit; {
		chunk = min(chunk, limit-times)
		q, r := new(big.Int).QuoRem(n, bigPow(factor, chunk), new(big.Int))
		if r.Sign() != 0 {
			limit = times + chunk - 1
			chunk /= 2
			continue
		}
		n = q
		times += chunk
		chunk *= 2
	}
	return n, times
}

func bigPow(base int64, n int) *big.Int {
	b := big.NewInt(base)
	if n == 1 {
		return b
	}
	return b.Exp(b, big.NewInt(int64(n)), nil)
}

func bigPow10(n int) *big.Int {
	if n <= maxSmallScale {
		return big.NewInt(pow10[n])
	}
	return bigPow(10, n)
}

// FromDecimal returns d as a number.
func FromDecimal(d decimal.Decimal) Value { return BigDecimal(d.Coefficient(), int(-d.Exponent())) }

// FromRat returns r as a fraction, or as an integer if it is one. The caller must not change r afterwards.
func FromRat(r *big.Rat) Value {
	if r.IsInt() {
		return BigDecimal(r.Num(), 0)
	}
	num, den := r.Num(), r.Denom()
	if num.IsInt64() && den.IsInt64() && den.Int64() <= maxSmallDenominator {
		return Value{n: num.Int64(), meta: den.Int64()<<8 | int64(tagFraction)}
	}
	return Value{ptr: unsafe.Pointer(r), n: int64(len(num.Bits()) + len(den.Bits())), meta: int64(tagBigFraction)}
}

// smallFraction reduces num/den, den > 0, if the result has a small form.
func smallFraction(num, den int64) (Value, bool) {
	g := int64(gcd(magnitude(num), uint64(den)))
	num, den = num/g, den/g
	if den == 1 {
		return Int(num), true
	}
	return Value{n: num, meta: den<<8 | int64(tagFraction)}, den <= maxSmallDenominator
}

// gcd returns the greatest common divisor of a and b. It requires b > 0.
func gcd(a, b uint64) uint64 {
	a %= b
	if a == 0 {
		return b
	}
	shift := bits.TrailingZeros64(a | b)
	a >>= bits.TrailingZeros64(a)
	for b != 0 {
		b >>= bits.TrailingZeros64(b)
		a, b = min(a, b), max(a, b)-min(a, b)
	}
	return a << shift
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

// ratio returns a small number as num/den, den > 0, not always in lowest terms.
func (v Value) ratio() (num, den int64, ok bool) {
	switch v.tag() {
	case tagDecimal:
		return v.n, pow10[v.aux()], true
	case tagFraction:
		return v.n, v.aux(), true
	}
	return 0, 0, false
}

// bigRatio is ratio for any number. The caller must not change the results.
func (v Value) bigRatio() (num, den *big.Int) {
	switch v.tag() {
	case tagBigDecimal:
		coef, scale, _ := v.BigParts()
		return coef, bigPow10(scale)
	case tagBigFraction:
		return (*big.Rat)(v.ptr).Num(), (*big.Rat)(v.ptr).Denom()
	}
	n, d, _ := v.ratio()
	return big.NewInt(n), big.NewInt(d)
}

// Rat returns the number v as a new big.Rat.
func (v Value) Rat() *big.Rat {
	if v.tag() == tagBigFraction {
		return new(big.Rat).Set((*big.Rat)(v.ptr))
	}
	return new(big.Rat).SetFrac(v.bigRatio())
}

// Parts returns a small decimal as coef / 10^scale, with the least scale in 0..18, without
// allocating. It reports false for fractions, big numbers and other kinds.
func (v Value) Parts() (coef int64, scale int, ok bool) {
	if v.tag() != tagDecimal {
		return 0, 0, false
	}
	coef, scale = v.n, int(v.aux())
	for scale > 0 && coef%10 == 0 {
		coef, scale = coef/10, scale-1
	}
	return coef, scale, true
}

// BigParts is Parts for a decimal of any size. The caller owns coef.
func (v Value) BigParts() (coef *big.Int, scale int, ok bool) {
	if v.tag() == tagBigDecimal {
		d := (*decimal.Decimal)(v.ptr)
		return d.Coefficient(), int(-d.Exponent()), true
	}
	small, scale, ok := v.Parts()
	return big.NewInt(small), scale, ok
}

// AsDecimal returns a decimal as shopspring's type. It reports false for fractions and other kinds.
func (v Value) AsDecimal() (decimal.Decimal, bool) {
	switch v.tag() {
	case tagBigDecimal:
		return *(*decimal.Decimal)(v.ptr), true
	case tagDecimal:
		return decimal.New(v.n, int32(-v.aux())), true
	}
	return decimal.Decimal{}, false
}

// Int64 returns v if it is an integer that fits.
func (v Value) Int64() (int64, bool) {
	if coef, scale, ok := v.Parts(); ok && scale == 0 {
		return coef, true
	}
	return 0, false
}

// IsInteger reports whether v is a whole number.
func (v Value) IsInteger() bool {
	if v.tag() == tagBigDecimal {
		return (*decimal.Decimal)(v.ptr).Exponent() == 0
	}
	_, ok := v.Int64()
	return ok
}

// IsFraction reports whether v is a number in fraction form, as 7/2 is and 3.5 is not.
func (v Value) IsFraction() bool { return v.tag() == tagFraction || v.tag() == tagBigFraction }

// Words returns the size of a big number in 64-bit words, and 0 for any other value.
func (v Value) Words() int64 {
	if v.tag() == tagBigDecimal || v.tag() == tagBigFraction {
		return v.n
	}
	return 0
}

// Sign returns -1, 0 or 1 for a number, money or an interval, and 0 for any other kind.
func (v Value) Sign() int {
	switch v.tag() {
	case tagDecimal, tagFraction:
		return int(max(-1, min(1, v.n)))
	case tagBigDecimal:
		return (*decimal.Decimal)(v.ptr).Sign()
	case tagBigFraction:
		return (*big.Rat)(v.ptr).Sign()
	case uint8(KindMoney):
		return v.Amount().Sign()
	case uint8(KindInterval):
		return compareIntervals(v, Interval(0, 0, 0))
	}
	return 0
}

// Canonical converts a fraction with a terminating expansion to a decimal, also inside money. It
// returns any other value unchanged.
func Canonical(v Value) Value {
	if v.Amount().IsFraction() {
		if v.Kind() == KindMoney {
			return Money(Canonical(v.Amount()), v.Currency())
		}
		if places, terminates := FractionPlaces(v); terminates {
			return Round(v, places, Down)
		}
	}
	return v
}

// FractionPlaces returns the number of decimal places of the fraction v, and whether its expansion terminates.
func FractionPlaces(v Value) (places int, terminates bool) {
	places, rest := splitDenominator(v)
	return places, rest == 1
}

// splitDenominator returns the decimal places that the factors 2 and 5 of v's denominator require, and
// the remaining factor, capped at the largest int64.
func splitDenominator(v Value) (places int, rest int64) {
	if _, den, ok := v.ratio(); ok {
		twos, fives := bits.TrailingZeros64(uint64(den)), 0
		den >>= twos
		for ; den%5 == 0; den /= 5 {
			fives++
		}
		return max(twos, fives), den
	}
	_, den := v.bigRatio()
	twos := den.TrailingZeroBits()
	odd, fives := divideOut(new(big.Int).Rsh(den, twos), 5, den.BitLen())
	if !odd.IsInt64() {
		return max(int(twos), fives), math.MaxInt64
	}
	return max(int(twos), fives), odd.Int64()
}
