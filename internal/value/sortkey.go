package value

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"strings"
)

// A sort key is a byte for the kind followed by the content. Keys are kept in the database, so
// neither this layout nor the order of the kinds may change.
const (
	keyEnd  = 0x00 // closes a string or a collection
	keyNull = 0xFF

	// A natural number below keyLong is one byte. keyLong+k introduces k+1 bytes, and keyHuge a
	// length of four bytes.
	keyLong     = 0xF0
	keyHuge     = 0xF8
	keyInfinity = 0xFF

	// Expanding a continued fraction is quadratic. This admits every scale of PostgreSQL's numeric.
	maxKeyDenominatorBits = 1 << 16
)

var errKeyTooPrecise = errors.New("number has too many decimal places to be used as a key; round it first")

// AppendSortKey appends bytes that are equal exactly for Equal values, are never a prefix of another
// key, and sort as Compare does. It fails for procedures and past 1 MiB.
func AppendSortKey(dst []byte, v Value) ([]byte, error) {
	out, err := appendKey(dst, v, len(dst)+maxEncoded, 0)
	if err != nil {
		return dst, err
	}
	return out, nil
}

func appendKey(dst []byte, v Value, limit, depth int) (_ []byte, err error) {
	if err := checkEncodable(v, limit-len(dst), depth); err != nil {
		return nil, err
	}
	if v.IsNull() {
		return append(dst, keyNull), nil
	}
	dst = append(dst, byte(v.Kind()))
	switch v.Kind() {
	case KindBool, KindChar, KindDate, KindTimestamp, KindTimestampTZ:
		dst = appendIntKey(dst, v.n)
	case KindNumber:
		dst, err = appendNumberKey(dst, v)
	case KindMoney:
		dst, err = appendNumberKey(appendTextKey(dst, v.Currency()), v.Amount())
	case KindString, KindSymbol:
		dst = appendTextKey(dst, v.Text())
	case KindInterval:
		days, micros := v.intervalLength()
		dst = appendIntKey(appendIntKey(dst, days), micros)
	case KindRange:
		dst, err = appendRangeKey(dst, v, limit, depth)
	case KindList, KindPair, KindVector, KindHash, KindSet:
		for _, part := range listEncodedParts(v) {
			dst, err = appendKey(dst, part, limit, depth+1)
			if err != nil {
				return nil, err
			}
		}
		dst = append(dst, keyEnd)
	}
	if len(dst) > limit {
		return nil, ErrTooLarge
	}
	return dst, err
}

// appendRangeKey writes each endpoint as its rank, its value if that is finite, and its offset.
// A rank starts above keyEnd, which stands for the empty range.
func appendRangeKey(dst []byte, v Value, limit, depth int) (_ []byte, err error) {
	r := v.getBounds()
	if r == nil {
		return append(dst, keyEnd), nil
	}
	for _, end := range [...]endpoint{r.lower, r.upper} {
		dst = append(dst, byte(end.getRank()+3))
		if end.IsFinite() {
			dst, err = appendKey(dst, end.Value, limit, depth+1)
		}
		if err != nil {
			return nil, err
		}
		dst = append(dst, byte(end.getOffset()+1))
	}
	return dst, nil
}

// appendTextKey escapes the bytes 0 and 1 as 1 1 and 1 2, so that a zero byte can terminate the text.
func appendTextKey(dst []byte, s string) []byte {
	if strings.IndexByte(s, 0) < 0 && strings.IndexByte(s, 1) < 0 {
		return append(append(dst, s...), keyEnd)
	}
	for _, c := range []byte(s) {
		if c <= 1 {
			dst = append(dst, 1)
			c++
		}
		dst = append(dst, c)
	}
	return append(dst, keyEnd)
}

func appendIntKey(dst []byte, n int64) []byte {
	start := len(dst)
	return invertIf(n < 0, appendNatural(append(dst, 0x80), magnitude(n)), start)
}

// appendNumberKey writes the continued fraction of v's magnitude, which is finite and unique for every
// rational number. A larger term in an odd position makes a smaller number, so those terms are
// inverted, and the expansion ends as if with an infinite term. A negative number is inverted whole.
func appendNumberKey(dst []byte, v Value) ([]byte, error) {
	start, odd := len(dst), false
	dst = append(dst, 0x80)
	if num, den, ok := v.ratio(); ok {
		for n, d := magnitude(num), uint64(den); d != 0; n, d, odd = d, n%d, !odd {
			dst = invertIf(odd, appendNatural(dst, n/d), len(dst))
		}
	} else {
		num, den := v.bigRatio()
		if den.BitLen() > maxKeyDenominatorBits {
			return nil, errKeyTooPrecise
		}
		n, d, q, r := new(big.Int).Abs(num), new(big.Int).Set(den), new(big.Int), new(big.Int)
		for ; d.Sign() != 0; n, d, r, odd = d, r, n, !odd {
			q.QuoRem(n, d, r)
			dst = invertIf(odd, appendBigNatural(dst, q), len(dst))
		}
	}
	dst = invertIf(odd, append(dst, keyInfinity), len(dst))
	return invertIf(v.Sign() < 0, dst, start), nil
}

func appendNatural(dst []byte, n uint64) []byte {
	if n < keyLong {
		return append(dst, byte(n))
	}
	size := (bits.Len64(n) + 7) / 8
	dst = append(dst, keyLong+byte(size-1))
	for i := size - 1; i >= 0; i-- {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func appendBigNatural(dst []byte, n *big.Int) []byte {
	if n.IsUint64() {
		return appendNatural(dst, n.Uint64())
	}
	digits := n.Bytes()
	return append(binary.BigEndian.AppendUint32(append(dst, keyHuge), uint32(len(digits))), digits...)
}

// invertIf reverses the order that key[from:] sorts in.
func invertIf(invert bool, key []byte, from int) []byte {
	for i := from; invert && i < len(key); i++ {
		key[i] = ^key[i]
	}
	return key
}
