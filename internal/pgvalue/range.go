package pgvalue

import (
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/value"
)

// The flags that start a binary range. Each bound that the range has follows, with its size.
const (
	rangeEmpty          = 0x01
	rangeLowerInclusive = 0x02
	rangeUpperInclusive = 0x04
	rangeLowerUnbounded = 0x08
	rangeUpperUnbounded = 0x10
)

// rangeFormat is a range type. It is read in binary and written as a literal, since a user's
// range type is no built-in one.
type rangeFormat struct {
	subtype    *Codec
	isDiscrete bool
}

// newRangeCodec returns nil unless scripts order the subtype's values as PostgreSQL does.
func newRangeCodec(t *catalog.RangeType) *Codec {
	subtype, err := NewCodec(t.Subtype)
	if err != nil {
		return nil
	}
	switch subtype.typeFormat.(type) {
	case integer, numeric, float, money, date, timestamp, timeOfDay, interval:
	default:
		return nil
	}
	single := rangeFormat{subtype, t.Discrete}
	if t.Multirange {
		return newTextCodec(multirange{single}, "")
	}
	return newTextCodec(single, "")
}

// hasInfinities reports whether the subtype is a date or a timestamp.
func (f rangeFormat) hasInfinities() bool {
	switch f.subtype.typeFormat.(type) {
	case date, timestamp:
		return true
	}
	return false
}

func (f rangeFormat) decode(src []byte) (value.Value, error) {
	if len(src) == 0 {
		return value.Null, errMalformed
	}
	flags, r := src[0], reader{rest: src[1:]}
	if flags&rangeEmpty != 0 && r.isFullyRead() {
		return value.EmptyRange(), nil
	}
	lower, lowerErr := f.readBound(&r, flags&rangeLowerUnbounded != 0)
	upper, upperErr := f.readBound(&r, flags&rangeUpperUnbounded != 0)
	switch {
	case !r.isFullyRead():
		return value.Null, errMalformed
	case lowerErr != nil:
		return value.Null, lowerErr
	case upperErr != nil:
		return value.Null, upperErr
	}
	return value.Range(value.Bound{Value: lower, Inclusive: flags&rangeLowerInclusive != 0}, value.Bound{Value: upper, Inclusive: flags&rangeUpperInclusive != 0})
}

func (f rangeFormat) readBound(r *reader, isUnbounded bool) (value.Value, error) {
	if isUnbounded {
		return value.Null, nil
	}
	src := r.readBytes(int(r.readInt(4)))
	v, err := f.subtype.decode(src)
	switch {
	case !errors.Is(err, errInfinite) || !f.hasInfinities():
		return v, err
	case int8(src[0]) < 0:
		return value.NegativeInfiniteBound, nil
	}
	return value.InfiniteBound, nil
}

func (f rangeFormat) store(v value.Value) (_ value.Value, err error) {
	if v.Kind() != value.KindRange {
		return value.Null, fmt.Errorf("%w; make one with make-range", newTypeError(v, "a range"))
	}
	if f.isDiscrete && (v.BoundKind() == value.KindNumber || v.BoundKind() == value.KindDate) {
		v, err = value.DiscreteRange(v.Bounds())
	}
	if err != nil || v.IsEmptyRange() {
		return v, err
	}
	lower, upper := v.Bounds()
	for _, bound := range [...]*value.Bound{&lower, &upper} {
		bound.Value, err = f.storeBound(*bound)
		if err != nil {
			return value.Null, err
		}
	}
	return value.Range(lower, upper)
}

// storeBound rounds a number to the subtype's scale, and rejects any other change. PostgreSQL has
// no casts between range types, and truncating a bound would change what the range contains.
func (f rangeFormat) storeBound(bound value.Bound) (value.Value, error) {
	if !bound.IsFinite() {
		if value.IsInfiniteBound(bound.Value) && !f.hasInfinities() {
			return value.Null, errors.New("only a range of dates or timestamps can have an infinite bound")
		}
		return bound.Value, nil
	}
	stored, err := f.subtype.Store(bound.Value)
	_, isInteger := f.subtype.typeFormat.(integer)
	if mayRound := stored.Kind() == value.KindNumber && !isInteger; err == nil && !mayRound && !value.Equal(stored, bound.Value) {
		return value.Null, fmt.Errorf("the %s %s is not a value of type %s; convert the bound first", bound.Value.TypeName(), bound.Value.Preview(), f.subtype.declared)
	}
	return stored, err
}

func (f rangeFormat) append(dst []byte, stored value.Value) []byte {
	return append(dst, value.FormatRange(stored, f.subtype.formatLiteral)...)
}

// multirange is a multirange type, which scripts see as a list of ranges in canonical form.
type multirange struct{ single rangeFormat }

func (m multirange) decode(src []byte) (value.Value, error) {
	r := reader{rest: src}
	var encoded [][]byte
	for count := r.readInt(4); count > 0 && !r.isTruncated; count-- {
		encoded = append(encoded, r.readBytes(int(r.readInt(4))))
	}
	if !r.isFullyRead() {
		return value.Null, errMalformed
	}
	return mapList(encoded, m.single.decode)
}

func (m multirange) store(v value.Value) (value.Value, error) {
	if !isSequence(v) {
		return value.Null, newTypeError(v, "a list of ranges")
	}
	if err := checkSize(v); err != nil {
		return value.Null, err
	}
	ranges, err := mapList(v.Items(), m.single.store)
	if err != nil {
		return value.Null, err
	}
	return value.List(value.MergeRanges(ranges.Items())), nil
}

func (m multirange) append(dst []byte, stored value.Value) []byte {
	dst = append(dst, '{')
	for i, item := range stored.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = m.single.append(dst, item)
	}
	return append(dst, '}')
}
