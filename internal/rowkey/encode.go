package rowkey

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strconv"
)

// AppendInteger appends an integer part of a key.
func AppendInteger(dst []byte, n int64) []byte {
	size := (bits.Len64(uint64(max(n, ^n))) + 7) / 8
	tag := byte(TagInteger + size)
	if n < 0 {
		tag = byte(tagNegative - size)
	}
	var body [8]byte
	binary.BigEndian.PutUint64(body[:], uint64(n))
	return append(append(dst, tag), body[8-size:]...)
}

// AppendStreamed appends the key whose columns the stream gives as text. It
// reports false for text of another type, as a row from before an ALTER may have.
func (codec Codec) AppendStreamed(dst []byte, columns [][]byte) ([]byte, bool) {
	for i, p := range codec {
		switch text := columns[i]; p.Tag {
		case TagInteger:
			n, err := strconv.ParseInt(string(text), 10, 64)
			if err != nil {
				return dst, false
			}
			dst = AppendInteger(dst, n)
		case TagUUID:
			if len(text) != 36 {
				return dst, false
			}
			dst = append(dst, TagUUID)
			for _, group := range [][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
				var err error
				dst, err = hex.AppendDecode(dst, group)
				if err != nil {
					return dst, false
				}
			}
		default:
			dst = append(append(append(dst, p.Tag), text...), 0)
		}
	}
	return dst, true
}

// AppendSelected appends the key whose columns store's buildKeySelectList selected. It appends nothing if one is NULL.
func (codec Codec) AppendSelected(dst []byte, columns [][]byte) []byte {
	start := len(dst)
	for i, p := range codec {
		switch c := columns[i]; {
		case c == nil:
			return dst[:start]
		case p.Tag == TagInteger:
			dst = AppendInteger(dst, int64(binary.BigEndian.Uint64(c)))
		case p.Tag == TagUUID:
			dst = append(append(dst, TagUUID), c...)
		default:
			dst = append(append(append(dst, p.Tag), c...), 0)
		}
	}
	return dst
}
