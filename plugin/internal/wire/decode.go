package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/bojanz/currency"

	"github.com/pgsteel/pgsteel/internal/value"
)

var errMalformed = errors.New("the result is not a valid script value")

// ExceptionError is an exception that plugin code threw.
type ExceptionError struct {
	Message string
	// ByHook is true if a hook threw it rather than a function.
	ByHook bool
}

func (t *ExceptionError) Error() string { return t.Message }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	var parsed any
	err = json.Unmarshal(data, &parsed)
	if err == nil {
		v.Value, err = decodeValue(parsed, 0)
	}
	return err
}

// DecodeResponse converts one response, as encoding/json parsed it, and validates all of it.
func DecodeResponse(parsed any) (value.Value, error) {
	if pair, ok := parsed.([]any); ok && len(pair) == 2 && (pair[0] == "e" || pair[0] == "E") {
		message, _ := pair[1].(string)
		return value.Null, &ExceptionError{Message: SanitizeError(message), ByHook: pair[0] == "E"}
	}
	return decodeValue(parsed, 0)
}

func decodeValue(parsed any, depth int) (value.Value, error) {
	switch x := parsed.(type) {
	case nil:
		return value.Null, nil
	case bool:
		return value.Bool(x), nil
	case string:
		return value.String(x), nil
	case float64:
		if x == math.Trunc(x) && math.Abs(x) <= maxSafeInteger {
			return value.Int(int64(x)), nil
		}
	case []any:
		if len(x) > 0 {
			tag, _ := x[0].(string)
			return decodeTagged(tag, x[1:], depth)
		}
	}
	return value.Null, errMalformed
}

func decodeTagged(tag string, parts []any, depth int) (_ value.Value, err error) {
	if depth > value.MaxDepth {
		return value.Null, value.ErrTooDeep
	}
	if len(parts) == 1 && tag != "l" && tag != "c" {
		text, _ := parts[0].(string)
		return decodeText(tag, text)
	}
	items := make([]value.Value, len(parts))
	for i, part := range parts {
		items[i], err = decodeValue(part, depth+1)
		if err != nil {
			return value.Null, err
		}
	}
	isNumber := func(i int) bool { return items[i].Kind() == value.KindNumber }
	switch {
	case tag == "l":
		return value.List(items), nil
	case tag == "h" && len(items)%2 == 0:
		return value.Hash(items)
	case tag == "m" && len(items) == 2 && isNumber(0):
		if code := items[1].Text(); code == "" || !currency.IsValid(code) {
			return value.Null, fmt.Errorf("the result's currency %.20q is not an ISO 4217 code", code)
		}
		return value.Money(items[0], items[1].Text()), nil
	case tag == "p" && len(items) == 3 && isNumber(0) && isNumber(1) && isNumber(2):
		return value.IntervalOf(items[0], items[1], items[2])
	case tag == "c" && len(items) == 1:
		if micros, fits := items[0].Int64(); fits && micros >= 0 && micros <= value.MicrosPerDay {
			return value.TimeOfDay(micros), nil
		}
	case tag == "r" && len(items) == 0:
		return value.EmptyRange(), nil
	case tag == "r" && len(items) == 3:
		return decodeRange(items[0], items[1], items[2].Text())
	}
	return value.Null, errMalformed
}

func decodeRange(lower, upper value.Value, brackets string) (value.Value, error) {
	lowerInclusive, upperInclusive, err := value.ParseBrackets(brackets)
	if err != nil {
		return value.Null, err
	}
	bounds := [...]value.Bound{{Value: lower, Inclusive: lowerInclusive}, {Value: upper, Inclusive: upperInclusive}}
	for i, bound := range bounds {
		if symbol := value.Symbol(bound.Value.Text()); value.IsInfiniteBound(symbol) {
			bounds[i].Value = symbol
		}
	}
	return value.Range(bounds[0], bounds[1])
}

func decodeText(tag, text string) (value.Value, error) {
	switch tag {
	case "i", "n":
		return value.ParseNumberRadix(text, 10)
	case "d":
		t, err := parseTime(dateLayout, text)
		return value.DateOf(t), err
	case "t":
		t, err := parseTime(timestampLayout, text)
		return value.Timestamp(value.TimestampTZOf(t).Micros()), err
	case "z":
		t, err := parseTime(instantLayout, text)
		return value.TimestampTZOf(t), err
	}
	return value.Null, errMalformed
}

func parseTime(layout, text string) (time.Time, error) {
	t, err := time.Parse(layout, text)
	if err != nil {
		return t, fmt.Errorf("the result %.40q is not a date or time of the years 1 to 9999", text)
	}
	return t, nil
}
