package value

import (
	"encoding/binary"
	"errors"
	"math/big"
)

// The stored form is a code followed by varints and counted bytes. It is kept in the database, so
// a code's meaning may never change. Codes below codeFraction are Kinds.
const (
	codeFraction    = 0x18 // numerator, denominator
	codeBigDecimal  = 0x19 // scale, big coefficient
	codeBigFraction = 0x1A // big numerator, big denominator
	codeTimeOfDay   = 0x1B // microseconds
	codeDecimal     = 0x20 // plus the scale; coefficient

	maxEncoded = 1 << 20
)

// Errors of Append and AppendSortKey.
var (
	ErrTooLarge  = errors.New("value is larger than 1 MiB")
	errProcedure = errors.New("a procedure cannot be stored or used as a key")
)

// Append appends v's stored form. Equal decimals give equal bytes whatever their scale. It fails
// for procedures and past 1 MiB.
func Append(dst []byte, v Value) ([]byte, error) {
	out, err := appendStored(dst, v, len(dst)+maxEncoded, 0)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// checkEncodable rejects v, before any encoding work, if it has no encoding or certainly exceeds remainingBytes.
func checkEncodable(v Value, remainingBytes, depth int) error {
	switch {
	case v.Kind() == KindProcedure:
		return errProcedure
	case depth > MaxDepth:
		return ErrTooDeep
	case v.Len()+len(v.Text())+int(v.Words())*8 > remainingBytes:
		return ErrTooLarge
	}
	return nil
}

// listEncodedParts returns what a collection is encoded as: its items, its car and cdr, or its keys and values
// in turn. A range that is not empty has the value and the inclusiveness of each bound.
func listEncodedParts(v Value) []Value {
	switch v.Kind() {
	case KindPair:
		return []Value{v.Car(), v.Cdr()}
	case KindRange:
		if r := v.getBounds(); r != nil {
			return []Value{r.lower.Value, Bool(r.lower.Inclusive), r.upper.Value, Bool(r.upper.Inclusive)}
		}
		return nil
	case KindHash:
		pairs := make([]Value, 0, 2*v.Len())
		for key, val := range v.Entries() {
			pairs = append(pairs, key, val)
		}
		return pairs
	}
	return v.Items()
}

func appendStored(dst []byte, v Value, limit, depth int) (_ []byte, err error) {
	if err := checkEncodable(v, limit-len(dst), depth); err != nil {
		return nil, err
	}
	if v.IsTimeOfDay() {
		_, _, micros := v.Interval()
		return binary.AppendVarint(append(dst, codeTimeOfDay), micros), nil
	}
	if v.Kind() != KindNumber {
		dst = append(dst, byte(v.Kind()))
	}
	switch v.Kind() {
	case KindBool, KindChar, KindDate, KindTimestamp, KindTimestampTZ:
		dst = binary.AppendVarint(dst, v.n)
	case KindNumber:
		dst = appendNumber(dst, v)
	case KindMoney:
		dst = appendNumber(appendText(dst, v.Currency()), v.Amount())
	case KindString, KindSymbol:
		dst = appendText(dst, v.Text())
	case KindInterval:
		months, days, micros := v.Interval()
		dst = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, int64(months)), int64(days)), micros)
	case KindList, KindPair, KindVector, KindHash, KindSet, KindRange:
		items := listEncodedParts(v)
		dst = binary.AppendVarint(dst, int64(len(items)))
		for _, item := range items {
			dst, err = appendStored(dst, item, limit, depth+1)
			if err != nil {
				return nil, err
			}
		}
	}
	if len(dst) > limit {
		return nil, ErrTooLarge
	}
	return dst, nil
}

func appendText(dst []byte, s string) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

func appendNumber(dst []byte, v Value) []byte {
	switch v.tag() {
	case tagDecimal:
		coef, scale, _ := v.Parts()
		return binary.AppendVarint(append(dst, codeDecimal+byte(scale)), coef)
	case tagFraction:
		return binary.AppendVarint(binary.AppendVarint(append(dst, codeFraction), v.n), v.aux())
	case tagBigDecimal:
		coef, scale, _ := v.BigParts()
		return appendBig(binary.AppendVarint(append(dst, codeBigDecimal), int64(scale)), coef)
	}
	num, den := v.bigRatio()
	return appendBig(appendBig(append(dst, codeBigFraction), num), den)
}

// appendBig writes a length that carries n's sign, then its magnitude.
func appendBig(dst []byte, n *big.Int) []byte {
	digits := n.Bytes()
	return append(binary.AppendVarint(dst, int64(n.Sign()*len(digits))), digits...)
}
