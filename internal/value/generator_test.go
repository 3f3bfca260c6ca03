package value

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

// generator draws random values, biased toward the limits of the small forms.
type generator struct{ *rand.Rand }

func newSeededGenerator() generator { return generator{rand.New(rand.NewPCG(1, 2))} }

func (g generator) drawInteger() *big.Int {
	n := new(big.Int)
	switch g.IntN(5) {
	case 0:
		n.SetInt64(g.Int64N(20))
	case 1:
		edges := []int64{math.MaxInt64, math.MinInt64, maxSmallDenominator, 1 << 32, 1e18, keyLong}
		n.Add(big.NewInt(edges[g.IntN(len(edges))]), big.NewInt(g.Int64N(5)-2))
	case 2:
		n.Mul(big.NewInt(g.Int64()), big.NewInt(g.Int64()))
	case 3:
		n.Mul(big.NewInt(5*g.Int64N(30)), bigPow10(g.IntN(22)))
	default:
		n.SetInt64(g.Int64() >> g.IntN(63))
	}
	if g.IntN(2) == 0 {
		n.Neg(n)
	}
	return n
}

// drawNumber returns a number, and the same made by math/big alone.
func (g generator) drawNumber() (Value, *big.Rat) {
	num, scale := g.drawInteger(), g.IntN(3)*g.IntN(12)
	if den := g.drawInteger(); g.IntN(3) == 0 && den.Sign() != 0 {
		return FromRat(new(big.Rat).SetFrac(num, den)), new(big.Rat).SetFrac(num, den)
	}
	expected := new(big.Rat).SetFrac(num, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil))
	if num.IsInt64() {
		return Decimal(num.Int64(), scale), expected
	}
	return BigDecimal(num, scale), expected
}

func (g generator) drawText() string {
	runes := make([]rune, g.IntN(4))
	for i := range runes {
		runes[i] = []rune("\x00\x01\x02abž€")[g.IntN(7)]
	}
	return string(runes)
}

// drawValue makes a value of a kind. The items of a collection are of one kind too, so that it has an order.
func (g generator) drawValue(kind, itemKind Kind) Value {
	small := g.Int64() >> g.IntN(64) * int64(g.IntN(3)-1)
	switch kind {
	case KindVoid:
		return Void
	case KindBool:
		return Bool(g.IntN(2) == 0)
	case KindNumber:
		n, _ := g.drawNumber()
		return n
	case KindString, KindSymbol:
		return newText(kind, g.drawText())
	case KindChar:
		return Char(g.Int32N(0x800))
	case KindMoney:
		return Money(g.drawValue(KindNumber, 0), "EUR")
	case KindDate:
		return Date(int32(small))
	case KindTimestamp:
		return Timestamp(small)
	case KindTimestampTZ:
		return TimestampTZ(small)
	case KindJSONNull:
		return JSONNull
	case KindRange:
		return g.drawRange()
	case KindInterval:
		if g.IntN(4) == 0 {
			return TimeOfDay(g.Int64N(3) * MicrosPerDay / 2)
		}
		return Interval(g.Int32N(3)-1, 30*(g.Int32N(3)-1), small*g.Int64N(2))
	case KindPair:
		return Cons(g.drawValue(itemKind, KindNumber), g.drawValue(KindBool, 0))
	case KindList, KindVector, KindHash, KindSet:
		return g.drawCollection(kind, itemKind)
	}
	return Null
}

func (g generator) drawCollection(kind, itemKind Kind) Value {
	items := make([]Value, g.IntN(4))
	v := Value{meta: int64(kind)}
	for i := range items {
		items[i] = g.drawValue(itemKind, KindNumber)
		switch kind {
		case KindList:
			v = Cons(items[i], v)
		case KindHash:
			v, _ = v.Insert(items[i], g.drawValue(KindBool, 0))
		case KindSet:
			v, _ = v.Insert(items[i], Null)
		}
	}
	if kind == KindVector || kind == KindList && g.IntN(2) == 0 {
		return newSequence(kind, items)
	}
	return v
}

func (g generator) drawRange() Value {
	values := []Value{Null, Null, InfiniteBound, NegativeInfiniteBound, Date(-1), Date(0), Date(300), Int(0), Decimal(15, 1)}
	makeBound := func() Bound { return Bound{values[g.IntN(len(values))], g.IntN(2) == 0} }
	for {
		if v, err := Range(makeBound(), makeBound()); err == nil {
			return v
		}
	}
}

// drawKind returns any kind that can be stored.
func (g generator) drawKind() Kind {
	if kind := Kind(g.IntN(len(kindNames))); kind != KindProcedure {
		return kind
	}
	return KindRange
}

func mustParseNumber(t testing.TB, s string) Value {
	t.Helper()
	v, ok := ParseNumber(s)
	if !ok {
		t.Fatalf("%s is not a number", s)
	}
	return v
}

// makeSharedList returns a list that reaches one leaf 2^levels times.
func makeSharedList(levels int) Value {
	v := Int(1)
	for range levels {
		v = List([]Value{v, v})
	}
	return v
}

func makeNestedList(levels int) Value {
	v := Int(1)
	for range levels {
		v = List([]Value{v})
	}
	return v
}
