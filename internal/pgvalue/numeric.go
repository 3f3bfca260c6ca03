package pgvalue

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/value"
)

// A binary numeric is four 16-bit fields (count of groups, weight of the first, sign, display
// scale) and then its digits in groups of four.
const (
	numericHeader = 8
	groupDigits   = 4
	groupBase     = 10_000

	signPositive = 0x0000
	signNegative = 0x4000
	signNaN      = 0xC000

	maxWholeDigits = 131_072
	maxScale       = 16_383
)

type numeric struct {
	constrained bool
	scale       int // may be negative
	wholeDigits int // a value is less than 10^wholeDigits; may be negative too
}

func newNumericCodec(declared string, typmod int32) *Codec {
	n := numeric{wholeDigits: maxWholeDigits}
	if typmod >= typmodHeader {
		// The precision is in the high half, and the scale in the low 11 bits, signed.
		packed := typmod - typmodHeader
		scale := int(packed << 21 >> 21)
		n = numeric{constrained: true, scale: scale, wholeDigits: int(packed>>16) - scale}
	}
	return &Codec{typeFormat: n, declared: declared, wire: wireType{pgoid.Numeric, pgoid.NumericArray, "numeric"}}
}

func (numeric) decode(src []byte) (value.Value, error) {
	if len(src) < numericHeader || len(src) != numericHeader+2*int(binary.BigEndian.Uint16(src)) {
		return value.Null, errMalformed
	}
	weight, sign, groups := int(int16(binary.BigEndian.Uint16(src[2:]))), binary.BigEndian.Uint16(src[4:]), src[numericHeader:]
	switch {
	case sign == signNaN:
		return value.Null, newNonFiniteError("NaN")
	case sign != signPositive && sign != signNegative:
		return value.Null, errInfinite
	case len(groups) == 0:
		return value.Int(0), nil
	}
	scale := groupDigits * (len(groups)/2 - 1 - weight)
	v, ok := decodeSmallNumeric(groups, scale)
	if !ok {
		v = decodeBigNumeric(groups, scale)
	}
	if sign == signNegative {
		v = value.Negate(v)
	}
	return v, nil
}

// decodeSmallNumeric returns groups / 10^scale if its coefficient fits in an int64.
func decodeSmallNumeric(groups []byte, scale int) (value.Value, bool) {
	var coef int64
	for len(groups) > 0 || scale < 0 {
		group, base := int64(0), int64(groupBase)
		if len(groups) == 0 {
			scale += groupDigits
		} else {
			group = int64(binary.BigEndian.Uint16(groups))
			groups = groups[2:]
		}
		for len(groups) == 0 && scale > 0 && base > 1 && group%10 == 0 {
			group, base, scale = group/10, base/10, scale-1
		}
		if coef >= math.MaxInt64/groupBase && coef > (math.MaxInt64-group)/base {
			return value.Null, false
		}
		coef = coef*base + group
	}
	return value.Decimal(coef, scale), true
}

func decodeBigNumeric(groups []byte, scale int) value.Value {
	digits := make([]byte, 0, len(groups)/2*groupDigits)
	for ; len(groups) > 0; groups = groups[2:] {
		g := binary.BigEndian.Uint16(groups)
		digits = append(digits, '0'+byte(g/1000%10), '0'+byte(g/100%10), '0'+byte(g/10%10), '0'+byte(g%10))
	}
	coef, _ := new(big.Int).SetString(string(digits), 10) // It holds only digits.
	return value.BigDecimal(coef, scale)
}

func (n numeric) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindNumber {
		return value.Null, newNonNumberError(v)
	}
	if n.constrained {
		v = value.Round(v, n.scale, value.HalfUp)
	} else {
		v = value.ToDecimal(v)
	}
	var buf [20]byte
	switch digits, scale := appendDigits(buf[:0], v); {
	case v.Sign() != 0 && len(digits)-scale > n.wholeDigits:
		return value.Null, fmt.Errorf("it must round to an absolute value less than 10^%d", n.wholeDigits)
	case scale > maxScale:
		return value.Null, fmt.Errorf("it has more than %d decimal places; round it", maxScale)
	}
	return v, nil
}

// appendDigits appends the digits of a decimal's coefficient, with no sign.
func appendDigits(dst []byte, v value.Value) (digits []byte, scale int) {
	if coef, scale, ok := v.Parts(); ok {
		magnitude := uint64(coef)
		if coef < 0 {
			magnitude = -magnitude
		}
		return strconv.AppendUint(dst, magnitude, 10), scale
	}
	coef, scale, _ := v.BigParts()
	return coef.Abs(coef).Append(dst, 10), scale
}

func (n numeric) append(dst []byte, stored value.Value) []byte {
	var buf [20]byte
	digits, scale := appendDigits(buf[:0], stored)
	exponent := len(digits) - scale - 1
	for len(digits) > 0 && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	// Groups are aligned on the decimal point, so the first may start with zeros.
	weight, lead := exponent>>2, groupDigits-1-exponent&3
	count := (lead + len(digits) + groupDigits - 1) / groupDigits
	if len(digits) == 0 {
		count = 0
	}
	sign := signPositive
	if stored.Sign() < 0 {
		sign = signNegative
	}
	for _, field := range [...]int{count, weight, sign, max(scale, n.scale)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(field))
	}
	for start := -lead; count > 0; start, count = start+groupDigits, count-1 {
		var group uint16
		for i := start; i < start+groupDigits; i++ {
			group *= 10
			if i >= 0 && i < len(digits) {
				group += uint16(digits[i] - '0')
			}
		}
		dst = binary.BigEndian.AppendUint16(dst, group)
	}
	return dst
}

func newNonNumberError(v value.Value) error {
	if v.Kind() == value.KindString {
		return fmt.Errorf("%w; convert it with to-decimal", newTypeError(v, "a number"))
	}
	return newTypeError(v, "a number")
}
