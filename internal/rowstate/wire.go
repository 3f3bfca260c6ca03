package rowstate

import (
	"encoding/binary"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

type encoder []byte

func (e *encoder) writeUvarint(n uint64) { *e = binary.AppendUvarint(*e, n) }
func (e *encoder) writeVarint(n int64)   { *e = binary.AppendVarint(*e, n) }

func (e *encoder) writeString(s string) {
	e.writeUvarint(uint64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) writeValue(v value.Value) {
	*e, _ = value.Append(*e, v) // Only storable values reach row state.
}

// writeField adds a field whose body is whatever writeBody appends.
func (e *encoder) writeField(id int32, kind uint64, writeBody func()) {
	e.writeUvarint(uint64(id)*tagKindCount + kind)
	sizeOffset := len(*e)
	*e = append(*e, 0)
	writeBody()
	if size := uint64(len(*e) - sizeOffset - 1); size < 0x80 {
		(*e)[sizeOffset] = byte(size)
	} else {
		*e = slices.Replace(*e, sizeOffset, sizeOffset+1, binary.AppendUvarint(nil, size)...)
	}
}

// decoder reads what an encoder wrote. After a failure it reads nothing more.
type decoder struct {
	rest      []byte
	isCorrupt bool
}

func (d *decoder) hasMore() bool { return len(d.rest) > 0 }
func (d *decoder) fail()         { *d = decoder{isCorrupt: true} }

func (d *decoder) readBytes(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	data := d.rest[:n:n]
	d.rest = d.rest[n:]
	return data
}

func (d *decoder) readUvarint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) readVarint() int64 {
	n := d.readUvarint()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *decoder) readString() string { return string(d.readBytes(d.readUvarint())) }
func (d *decoder) readRest() string   { return string(d.readBytes(uint64(len(d.rest)))) }

func (d *decoder) readValue() value.Value {
	v, rest, err := value.Decode(d.rest)
	d.rest = rest
	if err != nil {
		d.fail()
	}
	return v
}
