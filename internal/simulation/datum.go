package simulation

import (
	"math"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/value"
)

// datum is the value of a bigint column, or the result of a script.
type datum int64

const (
	null datum = math.MinInt64 + iota
	// failed is the result of a script that has an error. Its column holds NULL.
	failed
)

func (d datum) isNumber() bool { return d > failed }

func (d datum) String() string {
	if !d.isNumber() {
		return [...]string{"NULL", "error"}[d-null]
	}
	return strconv.FormatInt(int64(d), 10)
}

func (d datum) toValue() value.Value {
	if d == null {
		return value.Null
	}
	return value.Int(int64(d))
}

func toDatum(v value.Value) datum {
	if n, isInteger := v.Int64(); isInteger {
		return datum(n)
	}
	return null
}

// combine applies an operator to two numbers. Otherwise the result is failed if a or b is, and else NULL.
func combine(a, b datum, operator func(a, b datum) datum) datum {
	switch {
	case a == failed || b == failed:
		return failed
	case a == null || b == null:
		return null
	}
	return operator(a, b)
}

func add(a, b datum) datum      { return combine(a, b, func(a, b datum) datum { return a + b }) }
func multiply(a, b datum) datum { return combine(a, b, func(a, b datum) datum { return a * b }) }

func divide(dividend, divisor datum) datum {
	return combine(dividend, divisor, func(a, b datum) datum {
		if b == 0 {
			return failed
		}
		return a / b
	})
}

func coalesce(d, fallback datum) datum {
	if d == null {
		return fallback
	}
	return d
}
