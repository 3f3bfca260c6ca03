package pgvalue

import (
	"fmt"
	"math"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/value"
)

const moneyOID, moneyArrayOID = 790, 791

// money is a 64-bit count of minor units, whose size lc_monetary sets. Scripts see a plain number.
type money struct{ catalog.MoneyFormat }

func (m money) fromMinorUnits(count int64) value.Value { return value.Decimal(count, m.FractionDigits) }

func (m money) toMinorUnits(v value.Value) (count int64, fits bool) {
	return value.Round(value.Mul(v, value.Decimal(1, -m.FractionDigits)), 0, value.HalfUp).Int64()
}

func (m money) decode(src []byte) (value.Value, error) {
	count, err := readInt(src, 8)
	return m.fromMinorUnits(count), err
}

func (m money) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindNumber {
		return value.Null, newNonNumberError(v)
	}
	count, fits := m.toMinorUnits(v)
	if !fits {
		return value.Null, fmt.Errorf("%w (%s to %s)", errRange, m.fromMinorUnits(math.MinInt64), m.fromMinorUnits(math.MaxInt64))
	}
	return m.fromMinorUnits(count), nil
}

func (m money) append(dst []byte, stored value.Value) []byte {
	count, _ := m.toMinorUnits(stored)
	return appendInt(dst, count, 8)
}

// localize rewrites a decimal for money's input function, which may take "." for a thousands
// separator. Parentheses mean a negative amount in every locale.
func (m money) localize(decimal string) string {
	text, isNegative := strings.CutPrefix(strings.Replace(decimal, ".", m.DecimalPoint, 1), "-")
	if isNegative {
		return "(" + text + ")"
	}
	return text
}
