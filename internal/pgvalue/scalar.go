package pgvalue

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

var errRange = errors.New("it is out of range")

// readInt reads a big-endian signed integer of 2, 4 or 8 bytes.
func readInt(src []byte, size int) (int64, error) {
	switch {
	case len(src) != size:
		return 0, errMalformed
	case size == 2:
		return int64(int16(binary.BigEndian.Uint16(src))), nil
	case size == 4:
		return int64(int32(binary.BigEndian.Uint32(src))), nil
	}
	return int64(binary.BigEndian.Uint64(src)), nil
}

func appendInt(dst []byte, n int64, size int) []byte {
	switch size {
	case 2:
		return binary.BigEndian.AppendUint16(dst, uint16(n))
	case 4:
		return binary.BigEndian.AppendUint32(dst, uint32(n))
	}
	return binary.BigEndian.AppendUint64(dst, uint64(n))
}

type integer struct{ size int }

func (i integer) decode(src []byte) (value.Value, error) {
	n, err := readInt(src, i.size)
	return value.Int(n), err
}

func (i integer) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindNumber {
		return value.Null, newNonNumberError(v)
	}
	largest := int64(math.MaxInt64) >> (64 - 8*i.size)
	n, ok := value.Round(v, 0, value.HalfUp).Int64()
	if !ok || n > largest || n < -largest-1 {
		return value.Null, fmt.Errorf("%w (%d to %d)", errRange, -largest-1, largest)
	}
	return value.Int(n), nil
}

func (i integer) append(dst []byte, stored value.Value) []byte {
	n, _ := stored.Int64()
	return appendInt(dst, n, i.size)
}

type float struct{ bits int }

func (f float) decode(src []byte) (value.Value, error) {
	n, err := readInt(src, f.bits/8)
	if err != nil {
		return value.Null, err
	}
	if f.bits == 32 {
		return f.toShortestDecimal(float64(math.Float32frombits(uint32(n))))
	}
	return f.toShortestDecimal(math.Float64frombits(uint64(n)))
}

// toShortestDecimal returns the shortest decimal that rounds to x.
func (f float) toShortestDecimal(x float64) (value.Value, error) {
	switch {
	case math.IsNaN(x):
		return value.Null, newNonFiniteError("NaN")
	case math.IsInf(x, 0):
		return value.Null, errInfinite
	}
	return value.ParseNumberRadix(strconv.FormatFloat(x, 'e', -1, f.bits), 10)
}

// toNearestFloat returns the float nearest to the number v, which is infinite if v is too large.
func (f float) toNearestFloat(v value.Value) float64 {
	if f.bits == 32 {
		x, _ := v.Rat().Float32()
		return float64(x)
	}
	x, _ := v.Rat().Float64()
	return x
}

func (f float) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindNumber {
		return value.Null, newNonNumberError(v)
	}
	x := f.toNearestFloat(v)
	if math.IsInf(x, 0) || x == 0 && v.Sign() != 0 {
		return value.Null, errRange
	}
	return f.toShortestDecimal(x)
}

func (f float) append(dst []byte, stored value.Value) []byte {
	if f.bits == 32 {
		return binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(f.toNearestFloat(stored))))
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f.toNearestFloat(stored)))
}

type boolean struct{}

func (boolean) decode(src []byte) (value.Value, error) {
	if len(src) != 1 {
		return value.Null, errMalformed
	}
	return value.Bool(src[0] != 0), nil
}

func (boolean) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindBool {
		return value.Null, newTypeError(v, "#true or #false")
	}
	return v, nil
}

func (boolean) append(dst []byte, stored value.Value) []byte {
	if stored.Truthy() {
		return append(dst, 1)
	}
	return append(dst, 0)
}

type uuid struct{}

const uuidSize = 16

func (uuid) decode(src []byte) (value.Value, error) {
	if len(src) != uuidSize {
		return value.Null, errMalformed
	}
	return value.String(fmt.Sprintf("%x-%x-%x-%x-%x", src[:4], src[4:6], src[6:8], src[8:10], src[10:])), nil
}

func (u uuid) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindString {
		return value.Null, newTypeError(v, "a string")
	}
	raw, ok := appendUUID(nil, v.Text())
	if !ok {
		return value.Null, errors.New("a uuid is 32 hexadecimal digits, as in a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
	}
	return u.decode(raw)
}

func (uuid) append(dst []byte, stored value.Value) []byte {
	dst, _ = appendUUID(dst, stored.Text())
	return dst
}

// appendUUID parses as PostgreSQL does: braces are optional, and so is a hyphen after any four digits.
func appendUUID(dst []byte, s string) (_ []byte, ok bool) {
	if strings.HasPrefix(s, "{") && strings.HasSuffix(s, "}") {
		s = s[1 : len(s)-1]
	}
	for i := range uuidSize / 2 {
		if i > 0 {
			s = strings.TrimPrefix(s, "-")
		}
		if len(s) < 4 {
			return dst, false
		}
		var err error
		dst, err = hex.AppendDecode(dst, []byte(s[:4]))
		if err != nil {
			return dst, false
		}
		s = s[4:]
	}
	return dst, s == ""
}
