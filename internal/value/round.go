package value

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
)

// Rounding is a rounding mode.
type Rounding uint8

// The rounding modes. HalfUp is PostgreSQL's.
const (
	HalfUp   Rounding = iota // nearest, ties away from zero
	HalfEven                 // nearest, ties to the even neighbour
	HalfDown                 // nearest, ties toward zero
	Up                       // away from zero
	Down                     // toward zero
	Ceiling                  // toward positive infinity
	Floor                    // toward negative infinity
)

// Precision is the significant digits kept of a number that has no exact decimal form.
const Precision = 28

// roundsAwayFromZero reports whether an inexact quotient moves away from zero. half compares the remainder with
// half of the divisor.
func (mode Rounding) roundsAwayFromZero(half int, negative, odd bool) bool {
	switch mode {
	case HalfUp:
		return half >= 0
	case HalfEven:
		return half > 0 || half == 0 && odd
	case HalfDown:
		return half > 0
	case Ceiling:
		return !negative
	case Floor:
		return negative
	}
	return mode == Up
}

// Round returns the number v as a decimal of at most the given places, which may be negative. It
// does not allocate when v and the result are small.
func Round(v Value, places int, mode Rounding) Value {
	if rounded, ok := RoundSmall(v, places, mode); ok {
		return rounded
	}
	if d, ok := v.AsDecimal(); ok && int(-d.Exponent()) <= places {
		return v
	}
	num, den := shiftedRatio(v, places)
	q, r := new(big.Int).QuoRem(num, den, new(big.Int))
	if r.Sign() != 0 && mode.roundsAwayFromZero(r.Lsh(r, 1).CmpAbs(den), num.Sign() < 0, q.Bit(0) == 1) {
		q.Add(q, big.NewInt(int64(num.Sign())))
	}
	return BigDecimal(q, places)
}

// RoundSmall is Round for small numbers; see AddSmall.
func RoundSmall(v Value, places int, mode Rounding) (Value, bool) {
	if v.tag() == tagDecimal && v.aux() <= int64(places) {
		return v, true
	}
	num, den, ok := v.ratio()
	if !ok || places < 0 || places > maxSmallScale {
		return Null, false
	}
	hi, lo := bits.Mul64(magnitude(num), uint64(pow10[places]))
	if hi >= uint64(den) {
		return Null, false
	}
	q, r := bits.Div64(hi, lo, uint64(den))
	if q >= math.MaxInt64 {
		return Null, false
	}
	if r != 0 && mode.roundsAwayFromZero(cmp.Compare(2*r, uint64(den)), num < 0, q&1 == 1) {
		q++
	}
	if num < 0 {
		q = -q
	}
	return smallDecimal(int64(q), int64(places)), true
}

// shiftedRatio returns v * 10^places as a ratio that the caller must not change.
func shiftedRatio(v Value, places int) (num, den *big.Int) {
	num, den = v.bigRatio()
	if places < 0 {
		return num, new(big.Int).Mul(den, bigPow10(-places))
	}
	return new(big.Int).Mul(num, bigPow10(places)), den
}

// Exponent returns the power of ten of a number's first digit: 2 for 123, -2 for 0.05, 0 for 0.
func Exponent(v Value) int {
	if v.Sign() == 0 {
		return 0
	}
	num, den := v.bigRatio()
	// The bit lengths give an upper bound that is at most one too high.
	exponent := int(math.Floor(float64(num.BitLen()-den.BitLen()+1) * math.Log10(2)))
	num, den = shiftedRatio(v, -exponent)
	if num.CmpAbs(den) < 0 {
		exponent--
	}
	return exponent
}

// RoundSignificant rounds the number v to at most digits significant digits, half away from zero.
func RoundSignificant(v Value, digits int) Value { return Round(v, digits-1-Exponent(v), HalfUp) }

// ToDecimal converts the number v to a decimal: exactly if its expansion terminates, else to Precision
// significant digits.
func ToDecimal(v Value) Value {
	v = Canonical(v)
	if v.IsFraction() {
		return RoundSignificant(v, Precision)
	}
	return v
}
