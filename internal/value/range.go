package value

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// Bound is one end of a range. Its Value is Null if the range is unbounded there.
type Bound struct {
	Value     Value
	Inclusive bool
}

// The values of a bound that is PostgreSQL's infinite date or timestamp. Such a bound lies
// beyond every finite value, and inside an unbounded end.
var (
	InfiniteBound         = Symbol("infinity")
	NegativeInfiniteBound = Symbol("-infinity")
)

// IsFinite reports whether the bound is neither unbounded nor infinite.
func (b Bound) IsFinite() bool { return !b.Value.IsNull() && b.Value.Kind() != KindSymbol }

// The sides of a range, which are also the directions in which they are unbounded.
const (
	lowerSide = -1
	upperSide = 1
)

// endpoint is a bound with its side, which its position depends on.
type endpoint struct {
	Bound
	side int
}

// getRank orders endpoints coarsely: -2 and 2 if unbounded, -1 and 1 if infinite, and 0 if finite.
func (e endpoint) getRank() int {
	switch {
	case e.IsFinite():
		return 0
	case e.Value.IsNull():
		return 2 * e.side
	case Equal(e.Value, InfiniteBound):
		return 1
	}
	return -1
}

// getOffset says whether the endpoint lies just below its value (-1), on it (0) or just above it (1).
func (e endpoint) getOffset() int {
	if e.Inclusive {
		return 0
	}
	return -e.side
}

// comparePositions compares the values of two endpoints, whose finite values must be of one kind.
func comparePositions(a, b endpoint) int {
	if !a.IsFinite() || !b.IsFinite() {
		return cmp.Compare(a.getRank(), b.getRank())
	}
	order, _ := Compare(a.Value, b.Value)
	return order
}

func compareEndpoints(a, b endpoint) int {
	return cmp.Or(comparePositions(a, b), cmp.Compare(a.getOffset(), b.getOffset()))
}

// bounds is the content of a range that is not empty.
type bounds struct{ lower, upper endpoint }

// EmptyRange returns the range that contains nothing.
func EmptyRange() Value { return Value{meta: int64(KindRange)} }

// newRange returns the range between two endpoints, which is empty if they are out of order.
func newRange(lower, upper endpoint) Value {
	if compareEndpoints(lower, upper) > 0 {
		return EmptyRange()
	}
	return Value{ptr: unsafe.Pointer(&bounds{lower, upper}), meta: int64(KindRange)}
}

// Range returns the continuous range between two bounds, as PostgreSQL's numrange does.
func Range(lower, upper Bound) (Value, error) {
	endpoints := [...]endpoint{{lower, lowerSide}, {upper, upperSide}}
	for i, end := range endpoints {
		if !isBoundValue(end.Value) {
			return Null, fmt.Errorf("a range's bound must be a number, a date, a timestamp, an interval or NULL, got %s", end.Value.TypeName())
		}
		endpoints[i].Bound = Bound{Canonical(end.Value), end.Inclusive && !end.Value.IsNull()}
	}
	if lower.IsFinite() && upper.IsFinite() && lower.Value.Kind() != upper.Value.Kind() {
		return Null, fmt.Errorf("a range's bounds must have one type, got %s and %s", lower.Value.TypeName(), upper.Value.TypeName())
	}
	if comparePositions(endpoints[0], endpoints[1]) > 0 {
		return Null, fmt.Errorf("the lower bound %s is greater than the upper bound %s", lower.Value.Preview(), upper.Value.Preview())
	}
	return newRange(endpoints[0], endpoints[1]), nil
}

func isBoundValue(v Value) bool {
	switch v.Kind() {
	case KindNull, KindNumber, KindDate, KindTimestamp, KindTimestampTZ, KindInterval:
		return true
	}
	return IsInfiniteBound(v)
}

// IsInfiniteBound reports whether v is InfiniteBound or NegativeInfiniteBound.
func IsInfiniteBound(v Value) bool { return Equal(v, InfiniteBound) || Equal(v, NegativeInfiniteBound) }

// DiscreteRange returns a range of integers or dates, which the bounds must be, in the canonical form
// of int4range and daterange: a finite lower bound is inclusive and a finite upper bound is exclusive.
func DiscreteRange(lower, upper Bound) (Value, error) {
	for _, bound := range [...]Bound{lower, upper} {
		if bound.Value.Kind() == KindNumber && !bound.Value.IsInteger() {
			return Null, fmt.Errorf("the bound %s is not an integer; round it first", bound.Value.Preview())
		}
	}
	v, err := Range(lower, upper)
	if err != nil || v.IsEmptyRange() {
		return v, err
	}
	r := *v.getBounds()
	if r.lower.IsFinite() && !r.lower.Inclusive {
		r.lower.Bound = Bound{getSuccessor(r.lower.Value), true}
	}
	if r.upper.IsFinite() && r.upper.Inclusive {
		r.upper.Bound = Bound{getSuccessor(r.upper.Value), false}
	}
	return newRange(r.lower, r.upper), nil
}

func getSuccessor(v Value) Value {
	if v.Kind() == KindDate {
		return Date(v.Days() + 1)
	}
	return Add(v, Int(1))
}

// getBounds returns nil for an empty range and for any other kind.
func (v Value) getBounds() *bounds {
	if v.Kind() != KindRange {
		return nil
	}
	return (*bounds)(v.ptr)
}

// IsEmptyRange reports whether v is a range that contains nothing.
func (v Value) IsEmptyRange() bool { return v.Kind() == KindRange && v.ptr == nil }

// Bounds returns a range's bounds. They are zero for an empty range and for any other kind.
func (v Value) Bounds() (lower, upper Bound) {
	if r := v.getBounds(); r != nil {
		return r.lower.Bound, r.upper.Bound
	}
	return lower, upper
}

// BoundKind returns the kind of a range's finite bounds, or KindNull if it has none.
func (v Value) BoundKind() Kind {
	switch lower, upper := v.Bounds(); {
	case lower.IsFinite():
		return lower.Value.Kind()
	case upper.IsFinite():
		return upper.Value.Kind()
	}
	return KindNull
}

// ParseBrackets reads PostgreSQL's notation for which bounds of a range are inclusive.
func ParseBrackets(brackets string) (lowerInclusive, upperInclusive bool, err error) {
	if !slices.Contains([]string{"[)", "[]", "(]", "()"}, brackets) {
		return false, false, errors.New(`the brackets must be "[)", "[]", "(]" or "()"`)
	}
	return brackets[0] == '[', brackets[1] == ']', nil
}

// Brackets is the inverse of ParseBrackets for a range that is not empty.
func (v Value) Brackets() string {
	lower, upper := v.Bounds()
	brackets := []byte("()")
	if lower.Inclusive {
		brackets[0] = '['
	}
	if upper.Inclusive {
		brackets[1] = ']'
	}
	return string(brackets)
}

// FormatRange prints a range as PostgreSQL does, with formatValue for its finite bounds.
func FormatRange(v Value, formatValue func(Value) string) string {
	if v.IsEmptyRange() {
		return "empty"
	}
	formatBound := func(b Bound) string {
		if !b.IsFinite() {
			return b.Value.Text()
		}
		text := formatValue(b.Value)
		if strings.ContainsAny(text, " ,(") {
			return `"` + text + `"`
		}
		return text
	}
	lower, upper := v.Bounds()
	brackets := v.Brackets()
	return brackets[:1] + formatBound(lower) + "," + formatBound(upper) + brackets[1:]
}

func checkBoundKinds(a, b Value) error {
	if aKind, bKind := a.BoundKind(), b.BoundKind(); aKind != bKind && aKind != KindNull && bKind != KindNull {
		return fmt.Errorf("cannot compare bounds of type %s with values of type %s", aKind, bKind)
	}
	return nil
}

// compareRanges puts the empty range first, and orders the others by lower and then by upper bound.
func compareRanges(a, b Value) (int, error) {
	x, y := a.getBounds(), b.getBounds()
	switch err := checkBoundKinds(a, b); {
	case err != nil || x == y:
		return 0, err
	case x == nil:
		return -1, nil
	case y == nil:
		return 1, nil
	}
	return cmp.Or(compareEndpoints(x.lower, y.lower), compareEndpoints(x.upper, y.upper)), nil
}

// IntersectRanges returns the range of the values that are in both a and b.
func IntersectRanges(a, b Value) (Value, error) {
	if err := checkBoundKinds(a, b); err != nil || a.IsEmptyRange() || b.IsEmptyRange() {
		return EmptyRange(), err
	}
	r, other := *a.getBounds(), b.getBounds()
	if compareEndpoints(other.lower, r.lower) > 0 {
		r.lower = other.lower
	}
	if compareEndpoints(other.upper, r.upper) < 0 {
		r.upper = other.upper
	}
	return newRange(r.lower, r.upper), nil
}

// MergeRanges returns ranges in the canonical form of a multirange: sorted, with none empty,
// overlapping or adjacent. Their finite bounds must be of one kind.
func MergeRanges(ranges []Value) (merged []Value) {
	sorted := slices.DeleteFunc(slices.Clone(ranges), Value.IsEmptyRange)
	slices.SortFunc(sorted, func(a, b Value) int { return compareEndpoints(a.getBounds().lower, b.getBounds().lower) })
	for _, v := range sorted {
		if len(merged) == 0 {
			merged = append(merged, v)
			continue
		}
		last, next := merged[len(merged)-1].getBounds(), v.getBounds()
		switch order := comparePositions(last.upper, next.lower); {
		case order < 0 || order == 0 && !last.upper.Inclusive && !next.lower.Inclusive:
			merged = append(merged, v)
		case compareEndpoints(next.upper, last.upper) > 0:
			merged[len(merged)-1] = newRange(last.lower, next.upper)
		}
	}
	return merged
}
