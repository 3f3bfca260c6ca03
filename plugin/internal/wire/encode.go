// Package wire converts script values to and from the JSON that is exchanged with an isolated plugin.
//
// NULL, booleans, strings and the integers that JavaScript holds exactly are themselves. Anything
// else is an array that starts with a tag:
//
//	["i", "9007199254740993"]   integer        ["d", "2027-01-04"]                  date
//	["n", "1.0832"]             decimal        ["t", "2027-01-04T12:00:00.000001"]  timestamp
//	["m", amount, "EUR"]        money          ["z", "2027-01-04T12:00:00Z"]        timestamptz
//	["l", item...]              list           ["p", months, days, microseconds]    interval
//	["h", key, value...]        hash           ["c", microseconds]                  time of day
//	["r", lower, upper, "[)"]   range          ["r"]                                the empty range
//
// A range's bound is null if there is none, and "infinity" or "-infinity" for an infinite date.
//
// In place of a result, ["e", message] is a function's exception and ["E", message] a hook's.
package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/value"
)

const (
	maxSafeInteger = 1<<53 - 1

	dateLayout      = "2006-01-02"
	timestampLayout = "2006-01-02T15:04:05.999999"
	instantLayout   = timestampLayout + "Z07:00"
)

// Value is a script value that encoding/json reads and writes in this package's form.
type Value struct{ value.Value }

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	e := encoder{limit: math.MaxInt32}
	err := e.appendValue(v.Value, 0)
	return e.out, err
}

// AppendCall appends [function, args...], and fails once dst is longer than limit. The function's
// name must need no escaping.
func AppendCall(dst []byte, function string, args []value.Value, limit int) ([]byte, error) {
	e := encoder{out: dst, limit: limit}
	err := e.appendTagged(function, 0, args...)
	return e.out, err
}

type encoder struct {
	out   []byte
	limit int
}

func (e *encoder) appendValue(v value.Value, depth int) error {
	if depth > value.MaxDepth {
		return value.ErrTooDeep
	}
	switch v.Kind() {
	case value.KindNull, value.KindVoid, value.KindJSONNull:
		e.out = append(e.out, "null"...)
	case value.KindBool:
		e.out = strconv.AppendBool(e.out, v.Truthy())
	case value.KindNumber:
		e.appendNumber(value.ToDecimal(v))
	case value.KindString, value.KindSymbol:
		return e.appendString(v.Text())
	case value.KindChar:
		return e.appendString(string(v.Rune()))
	case value.KindList, value.KindVector, value.KindSet:
		return e.appendTagged("l", depth, v.Items()...)
	case value.KindPair:
		return e.appendTagged("l", depth, v.Car(), v.Cdr())
	case value.KindHash:
		pairs := make([]value.Value, 0, 2*v.Len())
		for key, item := range v.Entries() {
			pairs = append(pairs, key, item)
		}
		return e.appendTagged("h", depth, pairs...)
	case value.KindMoney:
		return e.appendTagged("m", depth, v.Amount(), value.String(v.Currency()))
	case value.KindDate:
		return e.appendTime("d", dateLayout, v)
	case value.KindTimestamp:
		return e.appendTime("t", timestampLayout, v)
	case value.KindTimestampTZ:
		return e.appendTime("z", instantLayout, v)
	case value.KindInterval:
		months, days, micros := v.Interval()
		if v.IsTimeOfDay() {
			return e.appendTagged("c", depth, value.Int(micros))
		}
		return e.appendTagged("p", depth, value.Int(int64(months)), value.Int(int64(days)), value.Int(micros))
	case value.KindRange:
		if v.IsEmptyRange() {
			return e.appendTagged("r", depth)
		}
		lower, upper := v.Bounds()
		return e.appendTagged("r", depth, lower.Value, upper.Value, value.String(v.Brackets()))
	default:
		return fmt.Errorf("a %s cannot be passed to a plugin", v.TypeName())
	}
	return e.checkSizeLimit(0)
}

func (e *encoder) checkSizeLimit(extraBytes int) error {
	if len(e.out)+extraBytes > e.limit {
		return fmt.Errorf("the arguments are larger than %d bytes", e.limit)
	}
	return nil
}

func (e *encoder) appendTag(tag string) { e.out = append(append(append(e.out, `["`...), tag...), '"') }

func (e *encoder) appendTagged(tag string, depth int, items ...value.Value) error {
	e.appendTag(tag)
	for _, item := range items {
		e.out = append(e.out, ',')
		if err := e.appendValue(item, depth+1); err != nil {
			return err
		}
	}
	e.out = append(e.out, ']')
	return nil
}

func (e *encoder) appendNumber(v value.Value) {
	if n, ok := v.Int64(); ok && -maxSafeInteger <= n && n <= maxSafeInteger {
		e.out = strconv.AppendInt(e.out, n, 10)
		return
	}
	_, scale, small := v.Parts()
	if !small {
		_, scale, _ = v.BigParts()
	}
	if v.IsInteger() {
		e.appendTag("i")
		scale = 0
	} else {
		e.appendTag("n")
	}
	e.out = append(append(append(e.out, `,"`...), value.FormatFixed(v, scale)...), `"]`...)
}

func (e *encoder) appendString(s string) error {
	if err := e.checkSizeLimit(len(s)); err != nil {
		return err
	}
	quoted, err := json.Marshal(s)
	if err != nil {
		return err
	}
	e.out = append(e.out, quoted...)
	return e.checkSizeLimit(0)
}

// appendTime writes ISO 8601. PostgreSQL's year range exceeds JavaScript's, so years outside 1 to 9999 are written
// as strings.
func (e *encoder) appendTime(tag, layout string, v value.Value) error {
	t := v.Time()
	if t.Year() < 1 || t.Year() > 9999 {
		return e.appendString(v.String())
	}
	e.appendTag(tag)
	e.out = append(t.AppendFormat(append(e.out, `,"`...), layout), `"]`...)
	return e.checkSizeLimit(0)
}
