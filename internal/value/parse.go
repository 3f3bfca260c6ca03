package value

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Limits on a written number. The length admits every value of PostgreSQL's numeric.
const (
	maxNumberLength = 150_000
	maxExponent     = 4096
)

// Errors of ParseNumberRadix.
var (
	ErrNotNumber       = errors.New("not a number")
	ErrZeroDenominator = errors.New("a fraction's denominator cannot be zero")
	ErrNumberTooLarge  = fmt.Errorf("number is too large: the limit is %d digits, and an exponent of %d in either direction", maxNumberLength, maxExponent)
)

// ParseNumber reads a number in the reader's syntax: 12, -6/8, 1.5, .5, 5., 2e3, #xff.
func ParseNumber(s string) (Value, bool) {
	v, err := ParseNumberRadix(s, 10)
	return v, err == nil
}

// ParseNumberRadix is ParseNumber with a default radix of 2 to 16, and a reason for failure. Only
// radix 10 has points and exponents.
func ParseNumberRadix(s string, radix int) (Value, error) {
	if len(s) > 2 && s[0] == '#' {
		i := strings.IndexByte("bodx", s[1])
		if i < 0 {
			return Null, ErrNotNumber
		}
		s = s[2:]
		radix = [...]int{2, 8, 10, 16}[i]
	}
	s, negative := cutSign(s)
	v, err := parseUnsigned(s, radix)
	if err == nil && negative {
		v = Negate(v)
	}
	return v, err
}

// ParsedWords returns an upper bound on the Words of the number in s, in any radix, without parsing it.
func ParsedWords(s string) (words int64, isFraction bool) {
	digits := min(len(s), maxNumberLength)
	if i := strings.LastIndexAny(s, "eE"); i >= 0 && len(s)-i <= maxNumberLength {
		exponent, _ := strconv.Atoi(s[i+1:])
		digits += int(min(magnitude(int64(exponent)), maxExponent))
	}
	return int64(digits / 16), strings.Contains(s, "/")
}

func cutSign(s string) (rest string, negative bool) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:], s[0] == '-'
	}
	return s, false
}

func parseUnsigned(s string, radix int) (Value, error) {
	if numerator, denominator, ok := strings.Cut(s, "/"); ok {
		return parseFraction(numerator, denominator, radix)
	}
	if radix != 10 {
		return parseDigits(s, radix, 0)
	}
	exponent := 0
	if i := strings.IndexAny(s, "eE"); i >= 0 {
		if digits, _ := cutSign(s[i+1:]); !isAllDigits(digits, 10) {
			return Null, ErrNotNumber
		}
		exponent, _ = strconv.Atoi(s[i+1:]) // saturates when out of range
		s = s[:i]
	}
	whole, part, _ := strings.Cut(s, ".")
	digits := whole + part
	if (exponent > maxExponent || exponent < -maxExponent) && isAllDigits(digits, 10) {
		return Null, ErrNumberTooLarge
	}
	return parseDigits(digits, 10, len(part)-exponent)
}

func parseFraction(numerator, denominator string, radix int) (Value, error) {
	num, err := parseDigits(numerator, radix, 0)
	if err != nil {
		return Null, err
	}
	den, err := parseDigits(denominator, radix, 0)
	switch {
	case err != nil:
		return Null, err
	case len(numerator)+len(denominator) > maxNumberLength:
		return Null, ErrNumberTooLarge
	case den.Sign() == 0:
		return Null, ErrZeroDenominator
	}
	return Div(num, den)
}

func parseDigits(digits string, radix, scale int) (Value, error) {
	if !isAllDigits(digits, radix) {
		return Null, ErrNotNumber
	}
	if len(digits) > maxNumberLength {
		return Null, ErrNumberTooLarge
	}
	if n, err := strconv.ParseInt(digits, radix, 64); err == nil {
		return Decimal(n, scale), nil
	}
	n, _ := new(big.Int).SetString(digits, radix)
	return BigDecimal(n, scale), nil
}

func isAllDigits(s string, radix int) bool {
	for _, c := range []byte(s) {
		digit := radix
		switch lower := c | 0x20; {
		case c >= '0' && c <= '9':
			digit = int(c - '0')
		case lower >= 'a' && lower <= 'f':
			digit = int(lower-'a') + 10
		}
		if digit >= radix {
			return false
		}
	}
	return s != ""
}
