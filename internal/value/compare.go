package value

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Identical reports whether a and b have the same representation: the same small value, or the same memory.
func Identical(a, b Value) bool { return a.ptr == b.ptr && a.n == b.n && a.meta == b.meta }

// Equal reports whether a and b have the same type and content. Numbers are equal by value (1/2
// and 0.5), intervals by length, and NULL equals NULL.
func Equal(a, b Value) bool { return byLength.equal(a, b) }

// Interchangeable is Equal for change detection. It distinguishes intervals of equal length, such as 1
// mon and 30 days, which yield different results when added to a date.
func Interchangeable(a, b Value) bool { return byFields.equal(a, b) }

// equality says how intervals are compared.
type equality bool

const byLength, byFields equality = false, true

func (e equality) equal(a, b Value) bool {
	if Identical(a, b) {
		return true
	}
	if a.Kind() != b.Kind() || a.Len() != b.Len() {
		return false
	}
	switch a.Kind() {
	case KindNumber, KindMoney:
		return a.Currency() == b.Currency() && compareNumbers(a.Amount(), b.Amount()) == 0
	case KindString, KindSymbol:
		return a.Text() == b.Text()
	case KindInterval:
		if e == byFields {
			return a.tag() == b.tag() && *(*interval)(a.ptr) == *(*interval)(b.ptr)
		}
		return compareIntervals(a, b) == 0
	case KindRange:
		x, y := a.getBounds(), b.getBounds()
		return x != nil && y != nil && e.equalBounds(x.lower, y.lower) && e.equalBounds(x.upper, y.upper)
	case KindPair:
		return e.equal(a.Car(), b.Car()) && e.equal(a.Cdr(), b.Cdr())
	case KindVector:
		return slices.EqualFunc(a.Items(), b.Items(), e.equal)
	case KindList:
		for ; a.IsPair(); a, b = a.Cdr(), b.Cdr() {
			if !e.equal(a.Car(), b.Car()) {
				return false
			}
		}
		return true
	case KindHash, KindSet:
		return a.root().forEach(func(own *entry) bool {
			other := b.root().find(own.sortKey)
			return other != nil && (e == byLength || e.equal(own.key, other.key)) && e.equal(own.val, other.val)
		})
	}
	return false
}

func (e equality) equalBounds(a, b endpoint) bool {
	return a.Inclusive == b.Inclusive && e.equal(a.Value, b.Value)
}

// Compare orders two values of one unit, as their sort keys do: strings by code point, lists and
// vectors item by item, and NULL after everything. Mixed and unordered types are an error.
func Compare(a, b Value) (int, error) {
	if a.IsNull() || b.IsNull() {
		return cmp.Compare(min(b.Kind(), 1), min(a.Kind(), 1)), nil
	}
	if a.Kind() == b.Kind() && a.Currency() == b.Currency() {
		switch a.Kind() {
		case KindNumber, KindMoney:
			return compareNumbers(a.Amount(), b.Amount()), nil
		case KindString, KindSymbol:
			return strings.Compare(a.Text(), b.Text()), nil
		case KindBool, KindChar, KindDate, KindTimestamp, KindTimestampTZ:
			return cmp.Compare(a.n, b.n), nil
		case KindInterval:
			return compareIntervals(a, b), nil
		case KindRange:
			return compareRanges(a, b)
		case KindList, KindVector:
			return compareItems(a.Items(), b.Items())
		}
	}
	return 0, fmt.Errorf("cannot compare %s with %s", describeTypeClass(a), describeTypeClass(b))
}

func compareItems(a, b []Value) (int, error) {
	for i := range min(len(a), len(b)) {
		if order, err := Compare(a[i], b[i]); order != 0 || err != nil {
			return order, err
		}
	}
	return cmp.Compare(len(a), len(b)), nil
}
