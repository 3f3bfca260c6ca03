package pgvalue

import (
	"encoding/binary"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

// The header of a one-dimensional binary array is five 32-bit fields.
const (
	offsetDimensions = 0
	offsetHasNull    = 4
	offsetElemOID    = 8
	offsetLength     = 12
	offsetLowerBound = 16
	arrayHeader      = 20

	// nullSize is the element size that encodes NULL.
	nullSize = -1
)

// Array builds a one-dimensional array parameter in binary format. Its methods add one element each.
type Array struct {
	buf    []byte
	length int
}

// NewArray returns an empty array of a built-in type.
func NewArray(elemOID uint32) *Array {
	a := &Array{buf: make([]byte, arrayHeader, 256)}
	a.setField(offsetDimensions, 1)
	a.setField(offsetElemOID, elemOID)
	a.setField(offsetLowerBound, 1)
	return a
}

func (a *Array) setField(offset int, field uint32) { binary.BigEndian.PutUint32(a.buf[offset:], field) }

// startElement starts an element and returns the buffer to append it to.
func (a *Array) startElement(size int) []byte {
	a.length++
	// append grows a large slice by only a quarter, which would copy each byte five times in total.
	const typicalElementSize = 32
	if requiredBytes := max(size, 0) + typicalElementSize; cap(a.buf)-len(a.buf) < requiredBytes {
		a.buf = slices.Grow(a.buf, len(a.buf)+requiredBytes)
	}
	return appendInt(a.buf, int64(size), 4)
}

// Null adds NULL.
func (a *Array) Null() {
	a.buf = a.startElement(nullSize)
	a.setField(offsetHasNull, 1)
}

// Bytes adds a bytea, or any element that is already in binary format. Nil is empty, not NULL.
func (a *Array) Bytes(b []byte) { a.buf = append(a.startElement(len(b)), b...) }

// Text adds a text.
func (a *Array) Text(s string) { a.buf = append(a.startElement(len(s)), s...) }

// Int32 adds an integer or an oid.
func (a *Array) Int32(n int32) { a.buf = appendInt(a.startElement(4), int64(n), 4) }

// Int64 adds a bigint.
func (a *Array) Int64(n int64) { a.buf = appendInt(a.startElement(8), n, 8) }

// Bool adds a boolean.
func (a *Array) Bool(b bool) { a.buf = boolean{}.append(a.startElement(1), value.Bool(b)) }

// Value adds a result of c.Store, which may be NULL, to an array of c.WireType.
func (a *Array) Value(c *Codec, stored value.Value) {
	if stored.IsNull() {
		a.Null()
		return
	}
	start := len(a.buf)
	a.buf = c.Append(a.startElement(0), stored)
	a.setField(start, uint32(len(a.buf)-start-4))
}

// Len returns the number of elements.
func (a *Array) Len() int { return a.length }

// Finish returns the parameter, which is valid until the array next changes.
func (a *Array) Finish() []byte {
	a.setField(offsetLength, uint32(a.length))
	return a.buf
}
