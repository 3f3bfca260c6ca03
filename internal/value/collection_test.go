package value

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"testing"
)

func TestHashAgreesWithMap(t *testing.T) {
	g, h, model := newSeededGenerator(), EmptyHash(), map[int64]int64{}
	for i := range int64(5000) {
		key, before := g.Int64N(600)-300, h
		_, existed := model[key]
		if g.IntN(3) == 0 {
			h = h.Remove(Int(key))
			delete(model, key)
		} else {
			h, _ = h.Insert(Decimal(10*key, 1), Int(i))
			model[key] = i
		}
		if _, found := before.Lookup(Int(key)); found != existed {
			t.Fatalf("changing key %d changed the earlier hash", key)
		}
		if depth := h.root().getHeight(); h.Len() != len(model) || 2*depth > 3*bits.Len(uint(h.Len())) {
			t.Fatalf("%d entries in %d levels, expected %d entries", h.Len(), depth, len(model))
		}
	}
	keys := slices.Sorted(maps.Keys(model))
	for key, val := range h.Entries() {
		if !Equal(key, Int(keys[0])) || !Equal(val, Int(model[keys[0]])) {
			t.Fatalf("got %v: %v, expected key %d", key, val, keys[0])
		}
		keys = keys[1:]
	}
	if len(keys) > 0 {
		t.Errorf("keys %v are missing", keys)
	}
}

func TestConsedAndSlicedListsAreEqual(t *testing.T) {
	items := []Value{Int(1), Int(2), Int(3), Int(4)}
	for cells := range len(items) + 1 {
		list := List(items[cells:])
		for _, item := range slices.Backward(items[:cells]) {
			list = Cons(item, list)
		}
		for n := range len(items) + 1 {
			if rest, visitedCount := list.Drop(n); !slices.EqualFunc(rest.Items(), items[n:], Equal) || !Equal(rest, List(items[n:])) || visitedCount != min(n, cells) {
				t.Errorf("with %d cells, dropping %d returned %v after %d", cells, n, rest, visitedCount)
			}
		}
	}
}

func TestSharedAndDeepDataIsBounded(t *testing.T) {
	if size, err := EstimateSize(makeSharedList(60), 1000); size <= 1000 || size > 2000 || err != nil {
		t.Errorf("shared structure has the size %d, %v", size, err)
	}
	if _, err := EstimateSize(makeNestedList(MaxDepth+1), 1e6); !errors.Is(err, ErrTooDeep) {
		t.Errorf("deep data returned %v", err)
	}
	for _, v := range []Value{makeSharedList(60), makeNestedList(100_000), String(strings.Repeat("é", 100))} {
		if s := v.Preview(); len(s) > previewLength+3 || !strings.HasSuffix(s, "...") || strings.ToValidUTF8(s, "") != s {
			t.Errorf("printed as %q", s)
		}
	}
}

func TestPrint(t *testing.T) {
	for expected, v := range map[string]Value{
		`(#true sql-null #<void> "a\"\n\u{1}" b)`: List([]Value{Bool(true), Null, Void, String("a\"\n\x01"), Symbol("b")}),
		`#(#\z #\space (1 . -0.05))`:              Vector([]Value{Char('z'), Char(' '), Cons(Int(1), Decimal(-50, 3))}),
		"5 JPY":                                   Money(Int(5), "JPY"),
		"1999-12-31 23:59:59.5+00":                TimestampTZ(-500_000),
		"0001-12-31 BC":                           Date(-730_120),
		"-1 years -2 mons +3 days -00:00:01":      Interval(-14, 3, -1e6),
		"00:00:00":                                Interval(0, 0, 0),
	} {
		if got := v.String(); got != expected {
			t.Errorf("got %s, expected %s", got, expected)
		}
	}
}
