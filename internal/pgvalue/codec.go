// Package pgvalue converts between column values, in PostgreSQL's binary formats, and script values.
//
// Its invariant is that Store predicts the database: reading a column after writing a result of Store
// returns that result. Write-back compares the two, and would never converge otherwise. Store accepts
// what PostgreSQL's assignment casts accept, with the time zone UTC, and strings for uuids and enums,
// since that is how scripts read them.
package pgvalue

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Codec converts the values of one column type. It is safe for concurrent use.
type Codec struct {
	typeFormat
	declared string
	readCast string
	wire     wireType
}

// typeFormat is the type-specific part of a Codec. Its methods are never called with NULL.
type typeFormat interface {
	decode(src []byte) (value.Value, error)
	store(v value.Value) (value.Value, error)
	append(dst []byte, stored value.Value) []byte
}

// wireType is the built-in type in which values are sent to the server.
type wireType struct {
	elemOID, arrayOID uint32
	sqlType           string
}

const (
	noTypmod = -1
	// typmodHeader is added to the modifiers of numeric and the character types.
	typmodHeader = 4
	asText       = "::text"
)

var errMalformed = errors.New("the server sent a value of another type; the column may have been altered")

// Numeric is the codec of an unconstrained numeric.
var Numeric = newNumericCodec("numeric", noTypmod)

// NewCodec returns the codec of a type, or an error that says what to use instead.
func NewCodec(t *catalog.Type) (*Codec, error) {
	var c *Codec
	switch {
	case t.Labels != nil:
		c = newTextCodec(newEnum(t.Labels), asText)
	case t.Elem != nil:
		c = newArrayCodec(t.Elem)
	case t.Range != nil:
		c = newRangeCodec(t.Range)
	case t.Money != nil:
		c = &Codec{typeFormat: money{*t.Money}, wire: wireType{moneyOID, moneyArrayOID, "money"}}
	case !t.NoCanonicalText || t.Base == "jsonb": // A user's composite type may have the name of a built-in one.
		c = newScalarCodec(t)
	}
	if c == nil {
		return nil, fmt.Errorf("scripts cannot use the type %s: %s", t.Declared, getUnsupportedTypeHint(t))
	}
	c.declared = t.Declared
	return c, nil
}

func getUnsupportedTypeHint(t *catalog.Type) string {
	if cmp.Or(t.Elem, t).Name == "timetz" {
		return "use time or timestamptz, or a generated column that casts this one to time"
	}
	return "use a number, money, text, boolean, date, time, timestamp, interval, uuid, enum or json column, " +
		"a range of numbers or times in their default order, or an array of one, such as a generated column that casts this one"
}

func newScalarCodec(t *catalog.Type) *Codec {
	binary := func(f typeFormat, elemOID, arrayOID uint32) *Codec {
		return &Codec{typeFormat: f, wire: wireType{elemOID, arrayOID, t.Name}}
	}
	switch t.Name {
	case "numeric":
		return newNumericCodec(t.Declared, t.Typmod)
	case "int2":
		return binary(integer{2}, pgoid.Int2, pgoid.Int2Array)
	case "int4":
		return binary(integer{4}, pgoid.Int4, pgoid.Int4Array)
	case "int8":
		return binary(integer{8}, pgoid.Int8, pgoid.Int8Array)
	case "float4":
		return binary(float{32}, pgoid.Float4, pgoid.Float4Array)
	case "float8":
		return binary(float{64}, pgoid.Float8, pgoid.Float8Array)
	case "bool":
		return binary(boolean{}, pgoid.Bool, pgoid.BoolArray)
	case "uuid":
		return binary(uuid{}, pgoid.UUID, pgoid.UUIDArray)
	case "date":
		return binary(date{}, pgoid.Date, pgoid.DateArray)
	case "timestamp":
		return binary(timestamp{value.Timestamp, t.Typmod}, pgoid.Timestamp, pgoid.TimestampArray)
	case "timestamptz":
		return binary(timestamp{value.TimestampTZ, t.Typmod}, pgoid.Timestamptz, pgoid.TimestamptzArray)
	case "time":
		return binary(timeOfDay{t.Typmod}, pgoid.Time, pgoid.TimeArray)
	case "interval":
		return binary(interval{t.Typmod}, pgoid.Interval, pgoid.IntervalArray)
	case "text", "varchar":
		return newTextCodec(text{maxChars: int(t.Typmod - typmodHeader)}, "")
	case "bpchar":
		return newTextCodec(text{maxChars: int(t.Typmod - typmodHeader), padded: true}, "")
	case "name":
		return newTextCodec(name{}, "")
	case "citext":
		return newTextCodec(text{}, asText)
	case "json", "jsonb":
		return newTextCodec(jsonFormat{}, asText)
	}
	return nil
}

func newTextCodec(f typeFormat, readCast string) *Codec {
	return &Codec{typeFormat: f, readCast: readCast, wire: wireType{pgoid.Text, pgoid.TextArray, "text"}}
}

// ReadCast returns "" or a cast, such as "::text", to append to the column in a SELECT.
func (c *Codec) ReadCast() string { return c.readCast }

// Decode reads the binary result of that SELECT, where nil is NULL. The value does not alias src.
// NaN and the infinities are errors.
func (c *Codec) Decode(src []byte) (value.Value, error) {
	if src == nil {
		return value.Null, nil
	}
	return c.decode(src)
}

// Store returns the value that the column has after storing v, or an error if v cannot be stored. Void
// becomes NULL, as does JSON's null outside a JSON column, and money becomes its amount.
func (c *Codec) Store(v value.Value) (value.Value, error) {
	if _, isJSON := c.typeFormat.(jsonFormat); isNullOrVoid(v) || v.Kind() == value.KindJSONNull && !isJSON {
		return value.Null, nil
	}
	stored, err := c.store(v.Amount())
	if err != nil {
		return value.Null, fmt.Errorf("cannot store %s as %s: %w", v.Preview(), c.declared, err)
	}
	return stored, nil
}

// WireType returns the built-in type in which values are sent in an array parameter. Each element must
// then be cast to the column's base type.
func (c *Codec) WireType() (elemOID, arrayOID uint32, sqlType string) {
	return c.wire.elemOID, c.wire.arrayOID, c.wire.sqlType
}

// Append appends the binary form, in the wire type, of a result of Store or Decode that is not NULL.
func (c *Codec) Append(dst []byte, stored value.Value) []byte { return c.append(dst, stored) }

// formatLiteral returns the text that the type's input function reads as stored, which is not NULL.
func (c *Codec) formatLiteral(stored value.Value) string {
	if c.wire.elemOID == pgoid.Text {
		return string(c.append(nil, stored))
	}
	text, _ := castToText(stored) // Store has accepted it.
	if m, isMoney := c.typeFormat.(money); isMoney {
		return m.localize(text)
	}
	return text
}

func isNullOrVoid(v value.Value) bool { return v.IsNull() || v.Kind() == value.KindVoid }

func newTypeError(v value.Value, expected string) error {
	return fmt.Errorf("expected %s, got %s", expected, v.TypeName())
}

var errInfinite = newNonFiniteError("infinite")

func newNonFiniteError(description string) error {
	return fmt.Errorf("the value is %s, and scripts compute only with finite values", description)
}

// maxEstimatedSize bounds the work of storing a collection, in the steps of value.EstimateSize.
const maxEstimatedSize = 10_000_000

// checkSize rejects a collection whose serialized size, with shared structure expanded, exceeds maxEstimatedSize.
func checkSize(v value.Value) error {
	size, err := value.EstimateSize(v, maxEstimatedSize)
	if err == nil && size > maxEstimatedSize {
		return errors.New("it is too large to write out")
	}
	return err
}

func isSequence(v value.Value) bool {
	return v.Kind() == value.KindList || v.Kind() == value.KindVector || v.Kind() == value.KindSet
}

// mapList returns the list of f's results for items.
func mapList[T any](items []T, f func(T) (value.Value, error)) (_ value.Value, err error) {
	results := make([]value.Value, len(items))
	for i, item := range items {
		results[i], err = f(item)
		if err != nil {
			return value.Null, err
		}
	}
	return value.List(results), nil
}
