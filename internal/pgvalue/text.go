package pgvalue

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/value"
)

// castToText returns the result of PostgreSQL's assignment cast to text for the scalar v.
func castToText(v value.Value) (string, error) {
	switch v.Kind() {
	case value.KindString, value.KindSymbol:
		return v.Text(), checkText(v.Text())
	case value.KindChar:
		return castToText(value.String(string(v.Rune())))
	case value.KindBool:
		return strconv.FormatBool(v.Truthy()), nil
	case value.KindNumber, value.KindMoney:
		stored, err := Numeric.store(v.Amount())
		return stored.String(), err
	case value.KindDate, value.KindTimestamp, value.KindTimestampTZ, value.KindInterval:
		return v.String(), nil
	case value.KindRange:
		var err error
		text := value.FormatRange(v, func(bound value.Value) string {
			text, boundErr := castToText(bound)
			err = cmp.Or(err, boundErr)
			return text
		})
		return text, err
	}
	return "", newTypeError(v, "a string, number, boolean, date or time")
}

func checkText(s string) error {
	switch {
	case strings.IndexByte(s, 0) >= 0:
		return errors.New("PostgreSQL cannot hold the character NUL in text; remove it")
	case !utf8.ValidString(s):
		return errors.New("the text is not valid UTF-8")
	}
	return nil
}

type text struct {
	maxChars int  // no limit unless positive
	padded   bool // char(n), whose trailing spaces mean nothing in SQL and are hidden from scripts
}

// errNotUTF8 can occur only in a SQL_ASCII database, which stores any bytes.
var errNotUTF8 = errors.New("the stored text is not valid UTF-8; convert it with convert_from")

func (t text) decode(src []byte) (value.Value, error) {
	if !utf8.Valid(src) {
		return value.Null, errNotUTF8
	}
	return t.trimPadding(string(src)), nil
}

func (text) append(dst []byte, stored value.Value) []byte { return append(dst, stored.Text()...) }

func (t text) trimPadding(s string) value.Value {
	if t.padded {
		s = strings.TrimRight(s, " ")
	}
	return value.String(s)
}

func (t text) store(v value.Value) (value.Value, error) {
	s, err := castToText(v)
	if err != nil {
		return value.Null, err
	}
	if t.maxChars > 0 && len(s) > t.maxChars {
		// Only trailing spaces may be truncated.
		chars := utf8.RuneCountInString(s)
		excess := max(0, chars-t.maxChars)
		if len(s)-len(strings.TrimRight(s, " ")) < excess {
			return value.Null, fmt.Errorf("it has %d characters, and the limit is %d", chars, t.maxChars)
		}
		s = s[:len(s)-excess]
	}
	return t.trimPadding(s), nil
}

// name is the type of identifiers, which PostgreSQL truncates silently.
type name struct{ text }

const maxNameBytes = 63

func (name) store(v value.Value) (value.Value, error) {
	s, err := castToText(v)
	return value.String(strings.ToValidUTF8(s[:min(len(s), maxNameBytes)], "")), err
}

type enum struct {
	text
	labels    map[string]bool
	labelList string
}

func newEnum(labels []string) enum {
	const maxListed = 10
	e := enum{labels: make(map[string]bool, len(labels)), labelList: fmt.Sprintf("%q", labels[:min(len(labels), maxListed)])}
	if len(labels) > maxListed {
		e.labelList += fmt.Sprintf(" and %d more", len(labels)-maxListed)
	}
	for _, label := range labels {
		e.labels[label] = true
	}
	return e
}

func (e enum) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindString && v.Kind() != value.KindSymbol {
		return value.Null, newTypeError(v, "a string")
	}
	if !e.labels[v.Text()] {
		return value.Null, fmt.Errorf("the enum's labels are %s", e.labelList)
	}
	return value.String(v.Text()), nil
}
