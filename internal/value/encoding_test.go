package value

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func mustEncode(t testing.TB, encode func([]byte, Value) ([]byte, error), v Value) []byte {
	t.Helper()
	out, err := encode(nil, v)
	if err != nil {
		t.Fatalf("%v: %v", v, err)
	}
	return out
}

func TestStoredFormRoundTrips(t *testing.T) {
	g := newSeededGenerator()
	for range 10_000 {
		v := g.drawValue(g.drawKind(), g.drawKind())
		stored := mustEncode(t, Append, v)
		got, rest, err := Decode(append(stored, "next"...))
		if err != nil || string(rest) != "next" || !Interchangeable(got, v) || got.String() != v.String() {
			t.Fatalf("%v decoded as %v, %q, %v", v, got, rest, err)
		}
		if _, _, err := Decode(stored[:g.IntN(len(stored))]); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("part of %v returned %v", v, err)
		}
	}
}

func TestSortKeysOrderAsCompareDoes(t *testing.T) {
	g := newSeededGenerator()
	for i := range 40_000 {
		kind, itemKind := g.drawKind(), g.drawKind()
		if i%2 == 0 {
			kind = KindNumber
		}
		a, b := g.drawValue(kind, itemKind), g.drawValue(kind, itemKind)
		switch g.IntN(10) {
		case 0:
			b = Null
		case 1:
			b = Canonical(a)
		}
		keyA, keyB := mustEncode(t, AppendSortKey, a), mustEncode(t, AppendSortKey, b)
		if bytes.HasPrefix(keyA, keyB) != Equal(a, b) || bytes.HasPrefix(keyB, keyA) != Equal(a, b) {
			t.Fatalf("%v and %v have keys %x and %x", a, b, keyA, keyB)
		}
		if order, err := Compare(a, b); err == nil && order != bytes.Compare(keyA, keyB) {
			t.Fatalf("%v and %v compare as %d, but have keys %x and %x", a, b, order, keyA, keyB)
		}
	}
}

func TestEqualDecimalsHaveOneEncoding(t *testing.T) {
	for _, v := range []Value{Decimal(7500, 3), mustParseNumber(t, "7.5"+strings.Repeat("0", 30)), Mul(Decimal(25, 1), Int(3))} {
		if got, expected := mustEncode(t, Append, v), mustEncode(t, Append, Decimal(75, 1)); !bytes.Equal(got, expected) {
			t.Errorf("%v is stored as %x, expected %x", v, got, expected)
		}
	}
}

// Both encodings are kept in databases, so a change to these bytes needs a migration.
func TestEncodingsAreStable(t *testing.T) {
	v := List([]Value{Null, Bool(true), Decimal(-15, 1), mustParseNumber(t, "1/3"), String("a"), Money(Int(2), "EUR"), Date(1)})
	const stored = "07 0e 00 02 02 21 1d 18 02 06 04 02 61 0c 06 45 55 52 20 04 0d 02"
	const key = "07 ff 02 80 01 03 7f fe 02 00 03 80 00 fc ff 04 61 00 0c 45 55 52 00 80 02 00 0d 80 01 00"
	if got := fmt.Sprintf("% x", mustEncode(t, Append, v)); got != stored {
		t.Errorf("the stored form is %s", got)
	}
	if got := fmt.Sprintf("% x", mustEncode(t, AppendSortKey, v)); got != key {
		t.Errorf("the sort key is %s", got)
	}
}

func TestRangeAndTimeEncodingsAreStable(t *testing.T) {
	period, err := Range(Bound{Date(1), true}, Bound{InfiniteBound, false})
	if err != nil {
		t.Fatal(err)
	}
	v := List([]Value{EmptyRange(), period, TimeOfDay(1), JSONNull})
	const stored = "07 08 12 00 12 08 0d 02 02 02 06 10 69 6e 66 69 6e 69 74 79 02 00 1b 02 13"
	const key = "07 12 00 12 03 0d 80 01 01 04 00 10 80 00 80 01 13 00"
	if actual := fmt.Sprintf("% x", mustEncode(t, Append, v)); actual != stored {
		t.Errorf("the stored form is %s", actual)
	}
	if actual := fmt.Sprintf("% x", mustEncode(t, AppendSortKey, v)); actual != key {
		t.Errorf("the sort key is %s", actual)
	}
}

func TestEncodingRejectsInvalidValues(t *testing.T) {
	for expected, v := range map[error]Value{ErrTooLarge: makeSharedList(60), ErrTooDeep: makeNestedList(MaxDepth + 1), errProcedure: Proc(&Procedure{})} {
		for _, encode := range []func([]byte, Value) ([]byte, error){Append, AppendSortKey} {
			if out, err := encode([]byte("kept"), v); !errors.Is(err, expected) || string(out) != "kept" {
				t.Errorf("got %.20q, %v; expected %v", out, err, expected)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	g := newSeededGenerator()
	for kind := range KindProcedure {
		f.Add(mustEncode(f, Append, g.drawValue(kind, KindNumber)))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		v, _, err := Decode(src)
		if err != nil {
			return
		}
		if stored, err := Append(nil, v); err == nil {
			if decoded, _, err := Decode(stored); err != nil || !Equal(v, decoded) {
				t.Fatalf("%v decoded as %v, %v", v, decoded, err)
			}
		}
	})
}
