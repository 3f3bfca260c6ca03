package pgvalue

import (
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/value"
)

const maxDimensions = 6

// arrayFormat is an array column: a list, or nested lists for several dimensions. Scripts do not see lower
// bounds. It is read in binary and written as a literal, since arrays of arrays cannot be parameters.
type arrayFormat struct {
	elem *Codec
	// hasListElements is true for arrays of JSON and of multiranges, where a nested list is an element and not a dimension.
	hasListElements bool
}

// newArrayCodec returns nil for an unsupported element type.
func newArrayCodec(elemType *catalog.Type) *Codec {
	elem, err := NewCodec(elemType)
	if err != nil || elemType.Elem != nil {
		return nil
	}
	readCast := elem.readCast
	if readCast != "" {
		readCast += "[]"
	}
	_, isJSON := elem.typeFormat.(jsonFormat)
	_, isMultirange := elem.typeFormat.(multirange)
	return newTextCodec(arrayFormat{elem, isJSON || isMultirange}, readCast)
}

func (l arrayFormat) decode(src []byte) (value.Value, error) {
	r := reader{rest: src}
	dimensions := r.readInt(4)
	r.readBytes(8) // The flags and the element type.
	if dimensions < 0 || dimensions > maxDimensions {
		return value.Null, errMalformed
	}
	shape := make([]int, dimensions)
	for i := range shape {
		shape[i] = int(r.readInt(4))
		r.readBytes(4) // The lower bound.
	}
	v, err := l.readDimension(&r, shape)
	if err == nil && !r.isFullyRead() {
		return value.Null, errMalformed
	}
	return v, err
}

func (l arrayFormat) readDimension(r *reader, shape []int) (_ value.Value, err error) {
	if len(shape) == 0 {
		return value.List(nil), nil
	}
	if shape[0] < 0 || shape[0] > len(r.rest)/4 {
		return value.Null, errMalformed
	}
	items := make([]value.Value, shape[0])
	for i := range items {
		if len(shape) > 1 {
			items[i], err = l.readDimension(r, shape[1:])
		} else if size := r.readInt(4); size != nullSize {
			items[i], err = l.elem.Decode(r.readBytes(int(size)))
		}
		if err != nil {
			return value.Null, err
		}
	}
	return value.List(items), nil
}

func (l arrayFormat) store(v value.Value) (value.Value, error) {
	if !isSequence(v) {
		return value.Null, newTypeError(v, "a list")
	}
	if err := checkSize(v); err != nil {
		return value.Null, err
	}
	shape := []int{v.Len()}
	for first := v; first.Len() > 0 && l.isDimension(first.Items()[0]); {
		first = first.Items()[0]
		if first.Len() == 0 {
			return value.Null, errors.New("an array cannot hold an empty list; use jsonb")
		}
		shape = append(shape, first.Len())
	}
	if len(shape) > maxDimensions {
		return value.Null, fmt.Errorf("an array has at most %d dimensions; use jsonb", maxDimensions)
	}
	return l.storeShaped(v, shape)
}

func (l arrayFormat) isDimension(item value.Value) bool {
	return !l.hasListElements && isSequence(item)
}

func (l arrayFormat) storeShaped(v value.Value, shape []int) (value.Value, error) {
	switch {
	case len(shape) == 0 && !l.isDimension(v):
		return l.elem.Store(v)
	case len(shape) == 0 || !isSequence(v) || v.Len() != shape[0]:
		return value.Null, errors.New("the lists in an array must all have the same length and depth; use jsonb")
	}
	return mapList(v.Items(), func(item value.Value) (value.Value, error) { return l.storeShaped(item, shape[1:]) })
}

func (l arrayFormat) append(dst []byte, stored value.Value) []byte {
	dst = append(dst, '{')
	for i, item := range stored.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch {
		case item.IsNull():
			dst = append(dst, "NULL"...)
		case l.isDimension(item):
			dst = l.append(dst, item)
		default:
			dst = appendQuoted(dst, l.elem.formatLiteral(item))
		}
	}
	return append(dst, '}')
}

func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(s) {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// reader consumes the fields of a binary value. Past the end it returns zeros, and isFullyRead is false.
type reader struct {
	rest        []byte
	isTruncated bool
}

func (r *reader) readBytes(n int) (field []byte) {
	if n < 0 || n > len(r.rest) {
		r.rest = nil
		r.isTruncated = true
		return nil
	}
	field = r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) readInt(size int) int64 {
	n, _ := readInt(r.readBytes(size), size) // isFullyRead reports the failure.
	return n
}

func (r *reader) isFullyRead() bool { return !r.isTruncated && len(r.rest) == 0 }
