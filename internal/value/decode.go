package value

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"unicode/utf8"
)

// ErrCorrupt is the error of Decode.
var ErrCorrupt = errors.New("stored value is corrupt")

// maxStoredScale is the largest scale that checkEncodable accepts.
const maxStoredScale = maxEncoded / 8 * maxSmallScale

// Decode reads one value that Append wrote and returns the bytes after it. The value does not alias src.
func Decode(src []byte) (v Value, rest []byte, err error) {
	d := decoder{src: src}
	v = d.readValue(0)
	if d.corrupt {
		return Null, nil, ErrCorrupt
	}
	return v, d.src, nil
}

// decoder drops its input at the first error, so its methods then return zero values.
type decoder struct {
	src     []byte
	corrupt bool
}

func (d *decoder) markCorrupt() Value {
	d.src = nil
	d.corrupt = true
	return Null
}

func (d *decoder) readVarint(minValue, maxValue int64) int64 {
	n, size := binary.Varint(d.src)
	if size <= 0 || n < minValue || n > maxValue {
		d.markCorrupt()
		return max(minValue, 0)
	}
	d.src = d.src[size:]
	return n
}

func (d *decoder) readInt64() int64 { return d.readVarint(math.MinInt64, math.MaxInt64) }
func (d *decoder) readInt32() int32 { return int32(d.readVarint(math.MinInt32, math.MaxInt32)) }

func (d *decoder) readBytes(n uint64) []byte {
	if n > uint64(len(d.src)) {
		d.markCorrupt()
		return nil
	}
	field := d.src[:n]
	d.src = d.src[n:]
	return field
}

func (d *decoder) readText() string { return string(d.readBytes(uint64(d.readVarint(0, maxEncoded)))) }

func (d *decoder) readBigInt() *big.Int {
	size := d.readVarint(-maxEncoded, maxEncoded)
	n := new(big.Int).SetBytes(d.readBytes(magnitude(size)))
	if size < 0 {
		n.Neg(n)
	}
	return n
}

func (d *decoder) readValue(depth int) Value {
	if len(d.src) == 0 || depth > MaxDepth {
		return d.markCorrupt()
	}
	if d.src[0] >= codeFraction && d.src[0] != codeTimeOfDay {
		return d.readNumber()
	}
	switch kind := Kind(d.readBytes(1)[0]); kind {
	case KindNull, KindVoid, KindJSONNull:
		return Value{meta: int64(kind)}
	case codeTimeOfDay:
		return TimeOfDay(d.readVarint(0, MicrosPerDay))
	case KindBool:
		return Bool(d.readVarint(0, 1) == 1)
	case KindChar:
		return Char(rune(d.readVarint(0, utf8.MaxRune)))
	case KindDate:
		return Date(d.readInt32())
	case KindTimestamp, KindTimestampTZ:
		return Value{n: d.readInt64(), meta: int64(kind)}
	case KindInterval:
		return Interval(d.readInt32(), d.readInt32(), d.readInt64())
	case KindString, KindSymbol:
		return newText(kind, d.readText())
	case KindMoney:
		currency := d.readText()
		return Money(d.readNumber(), currency)
	case KindList, KindPair, KindVector, KindHash, KindSet, KindRange:
		return d.readCollection(kind, depth)
	}
	return d.markCorrupt()
}

func (d *decoder) readNumber() Value {
	if len(d.src) == 0 {
		return d.markCorrupt()
	}
	switch code := d.readBytes(1)[0]; {
	case code >= codeDecimal && code <= codeDecimal+maxSmallScale:
		return smallDecimal(d.readInt64(), int64(code-codeDecimal))
	case code == codeFraction:
		v, _ := smallFraction(d.readInt64(), d.readVarint(2, maxSmallDenominator))
		return v
	case code == codeBigDecimal:
		scale := d.readVarint(0, maxStoredScale)
		return BigDecimal(d.readBigInt(), int(scale))
	case code == codeBigFraction:
		if num, den := d.readBigInt(), d.readBigInt(); den.Sign() > 0 {
			return FromRat(new(big.Rat).SetFrac(num, den))
		}
	}
	return d.markCorrupt()
}

func (d *decoder) readCollection(kind Kind, depth int) Value {
	count := d.readVarint(0, maxEncoded)
	items := make([]Value, 0, min(count, 16)) // a corrupt count must not reserve memory
	for range count {
		items = append(items, d.readValue(depth+1))
		if d.corrupt {
			return Null
		}
	}
	var err error
	v := newSequence(kind, items)
	switch kind {
	case KindPair:
		if count != 2 {
			return d.markCorrupt()
		}
		v = Cons(items[0], items[1])
	case KindRange:
		v, err = decodeRange(items)
	case KindHash:
		v, err = Hash(items)
	case KindSet:
		v = EmptySet()
		for i := 0; i < len(items) && err == nil; i++ {
			v, err = v.Insert(items[i], Null)
		}
	}
	if err != nil {
		return d.markCorrupt()
	}
	return v
}

// decodeRange is the inverse of parts for a range.
func decodeRange(items []Value) (Value, error) {
	switch len(items) {
	case 0:
		return EmptyRange(), nil
	case 4:
		return Range(Bound{items[0], items[1].Truthy()}, Bound{items[2], items[3].Truthy()})
	}
	return Null, ErrCorrupt
}
