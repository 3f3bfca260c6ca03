// Package types describes sets of script values: what a column may contain, and what an expression may evaluate to.
// It does no I/O and knows no syntax, so any language over the same values can use it.
//
// A Type is an upper bound: every value that can occur is within it, but not every value within it can occur. Types
// are immutable and bounded in size. One that would exceed maxSize loses detail, so doubling a type cannot make it grow.
package types

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/value"
)

const (
	// maxSize bounds the nodes of a type, counted as a tree.
	maxSize = 256
	// maxStrings and maxCallees bound the string literals and the procedures that a type enumerates.
	maxStrings = 32
	maxCallees = 4
)

// Flags says where a value comes from. An operation's result has the flags of its operands.
type Flags uint8

// The flags.
const (
	// FromRow marks a value that depends on the row, as opposed to one computed from literals.
	FromRow Flags = 1 << iota
	// Generic marks a value on which a test is valid whatever its inferred type, such as the parameter of a function.
	Generic
	// FromTypeTest marks a value that depends on a predicate such as string?.
	FromTypeTest
	// IntervalSum marks a sum of intervals, which code may compare with the number 0 to detect that it is empty.
	IntervalSum
)

// Type is a set of values. The nil *Type is the empty set, the type of an expression that never returns.
// Any goroutine may use a Type.
type Type struct {
	kinds   Kinds
	flags   Flags
	literal *value.Value // the only value, if it is known

	// A string is one of strings or the value of one of origins, unless isOpen is set.
	strings          []string
	isOpen           bool
	origins, derived []*catalog.Column

	// isOpaque says that the fields below are unset because the contents of collections, and the procedures, are
	// unknown. origins and derived then cover the nested values too.
	isOpaque bool
	// A list's items are within element. If isTuple is set, there is one for each of items.
	element *Type
	items   []*Type
	isTuple bool
	// keys and values are list types for the contents of the other collections. A pair's are its car and its cdr.
	keys, values *Type
	callees      []any

	size int
}

// Of returns the type of all values of the given kinds.
func Of(kinds Kinds) *Type {
	return normalize(Type{kinds: kinds, isOpen: kinds.Intersects(String), isOpaque: kinds.Intersects(structured)})
}

// OfValue returns the type whose only value is v.
func OfValue(v value.Value) *Type {
	t := *Of(KindOf(v))
	switch v.Kind() {
	case value.KindString:
		t.strings = []string{v.Text()}
		t.isOpen = false
	case value.KindList:
		items := make([]*Type, 0, v.Len())
		for item := range v.All() {
			items = append(items, OfValue(item))
		}
		t = *Tuple(items...)
	case value.KindPair:
		t = *Cons(OfValue(v.Car()), OfValue(v.Cdr()))
	default:
	}
	t.literal = &v
	return &t
}

// OfCallee returns the type of one procedure. The caller defines what callee is; it must be comparable.
func OfCallee(callee any) *Type { return normalize(Type{kinds: Procedure, callees: []any{callee}}) }

// Containing returns the type of values of the given kinds that may be, or contain, any part of the sources unchanged.
func Containing(kinds Kinds, sources ...*Type) *Type {
	t := *Of(Any)
	for _, source := range sources {
		t.addProvenance(source)
	}
	return normalize(t).Restrict(kinds)
}

// DerivedFrom returns the type of values of the given kinds that a function computes from the sources.
func DerivedFrom(kinds Kinds, sources ...*Type) *Type {
	if !kinds.Intersects(textual | structured) {
		return Of(kinds)
	}
	t := *Containing(Any, sources...)
	t.derived = mergeSets(t.origins, t.derived)
	t.origins = nil
	return normalize(t).Restrict(kinds)
}

// addProvenance adds the flags and the columns of source and of all that it contains.
func (t *Type) addProvenance(source *Type) {
	if source == nil {
		return
	}
	t.flags |= source.flags
	t.origins = mergeSets(t.origins, source.origins)
	t.derived = mergeSets(t.derived, source.derived)
	t.addProvenance(source.element)
	t.addProvenance(source.keys)
	t.addProvenance(source.values)
}

// normalize computes the size of t, and drops detail if that exceeds maxSize.
func normalize(t Type) *Type {
	if t.kinds == 0 {
		return nil
	}
	t.size = 1 + (len(t.origins)+len(t.derived))/2 + t.element.Size() + t.keys.Size() + t.values.Size()
	itemsSize := 0
	for _, item := range t.items {
		itemsSize += item.Size()
	}
	switch {
	case t.size+itemsSize <= maxSize:
		t.size += itemsSize
	case t.size <= maxSize || t.isOpaque || !t.kinds.Intersects(Collection):
		t.items = nil
		t.isTuple = false
	default:
		return Containing(t.kinds, new(t))
	}
	return &t
}

// Size returns the number of nodes in t, which bounds the cost of an operation on it.
func (t *Type) Size() int {
	if t == nil {
		return 0
	}
	return t.size
}

// Kinds returns the kinds that a value of t may have.
func (t *Type) Kinds() Kinds {
	if t == nil {
		return 0
	}
	return t.kinds
}

// Is reports whether every value of t, apart from NULL and void, has one of the kinds, and there is such a value.
func (t *Type) Is(kinds Kinds) bool { return (t.Kinds() &^ Absent).IsOnly(kinds) }

// MayContain reports whether a value of t, or one nested in it, may have one of the kinds.
func (t *Type) MayContain(kinds Kinds) bool {
	return t != nil && (t.kinds.Intersects(kinds) || t.isOpaque || t.element.MayContain(kinds) ||
		t.keys.Element().MayContain(kinds) || t.values.Element().MayContain(kinds))
}

// Flags returns the flags of t.
func (t *Type) Flags() Flags {
	if t == nil {
		return 0
	}
	return t.flags
}

// WithFlags returns t with the flags added.
func (t *Type) WithFlags(flags Flags) *Type {
	if t == nil || flags&^t.flags == 0 {
		return t
	}
	flagged := *t
	flagged.flags |= flags
	return &flagged
}

// Literal returns the only value of t, or nil if that is not known. Types for the same literal return the same pointer.
func (t *Type) Literal() *value.Value {
	if t == nil {
		return nil
	}
	return t.literal
}

// Origins returns the columns whose value, or an element of whose array, a string of t may be unchanged.
// For the strings in a list, call it on Element or Items. The caller must not modify the result.
func (t *Type) Origins() []*catalog.Column {
	if !t.Kinds().Intersects(String) {
		return nil
	}
	return t.origins
}

// DerivedColumns returns the columns from whose strings functions may have computed a string, symbol or character of t.
// The caller must not modify the result.
func (t *Type) DerivedColumns() []*catalog.Column {
	if !t.Kinds().Intersects(textual) {
		return nil
	}
	return t.derived
}

// Strings returns the literals that a string of t may be. If isClosed is true, it is one of those or comes from Origins.
func (t *Type) Strings() (literals []string, isClosed bool) {
	if t == nil {
		return nil, true
	}
	return t.strings, !t.isOpen
}

// Callees returns the procedures that a value of t may be. isKnown is false if it may be another.
func (t *Type) Callees() (callees []any, isKnown bool) {
	if !t.Kinds().Intersects(Procedure) {
		return nil, true
	}
	return t.callees, !t.isOpaque
}

// Restrict returns the values of t that have one of the kinds.
func (t *Type) Restrict(kinds Kinds) *Type {
	if t == nil || t.kinds&^kinds == 0 {
		return t
	}
	r := *t
	r.kinds &= kinds
	r.isOpaque = r.isOpaque && r.kinds.Intersects(structured)
	if !r.kinds.Intersects(String) {
		r.strings = nil
		r.isOpen = false
	}
	if !r.kinds.Intersects(String) && !r.isOpaque {
		r.origins = nil
	}
	if !r.kinds.Intersects(textual) && !r.isOpaque {
		r.derived = nil
	}
	if !r.kinds.Intersects(List) {
		r.element = nil
		r.items = nil
		r.isTuple = false
	}
	if !r.kinds.Intersects(Collection &^ List) {
		r.keys, r.values = nil, nil
	}
	if !r.kinds.Intersects(Procedure) {
		r.callees = nil
	}
	return normalize(r)
}

// Without returns the values of t that have none of the kinds.
func (t *Type) Without(kinds Kinds) *Type { return t.Restrict(^kinds) }

// Join returns a type that includes all the given ones.
func Join(all ...*Type) (joined *Type) {
	for _, t := range all {
		joined = joinPair(joined, t)
	}
	return joined
}

func joinPair(a, b *Type) *Type {
	switch {
	case a == nil:
		return b
	case b == nil || a == b:
		return a
	}
	t := Type{
		kinds: a.kinds | b.kinds, flags: a.flags | b.flags, callees: mergeSets(a.callees, b.callees),
		strings: mergeSets(a.strings, b.strings), isOpen: a.isOpen || b.isOpen,
		origins: mergeSets(a.origins, b.origins), derived: mergeSets(a.derived, b.derived),
	}
	if a.isOpaque || b.isOpaque || len(t.callees) > maxCallees {
		return Containing(t.kinds, a, b)
	}
	if t.isOpen || len(t.strings) > maxStrings {
		t.strings = nil
		t.isOpen = true
	}
	t.element = joinPair(a.element, b.element)
	t.keys = joinPair(a.keys, b.keys)
	t.values = joinPair(a.values, b.values)
	switch {
	case !a.kinds.Intersects(List):
		t.items = b.items
		t.isTuple = b.isTuple
	case !b.kinds.Intersects(List):
		t.items = a.items
		t.isTuple = a.isTuple
	case a.isTuple && b.isTuple && len(a.items) == len(b.items):
		t.isTuple = true
		for i, item := range a.items {
			t.items = append(t.items, joinPair(item, b.items[i]))
		}
	}
	return normalize(t)
}

// mergeSets returns the elements of a, then those of b that a lacks. It may return a or b itself.
func mergeSets[T comparable](a, b []T) []T {
	if len(a) == 0 {
		return b
	}
	contains := func(item T) bool { return slices.Contains(a, item) }
	if len(b) > maxStrings {
		if slices.Equal(a, b) {
			return a
		}
		members := make(map[T]bool, len(a))
		for _, item := range a {
			members[item] = true
		}
		contains = func(item T) bool { return members[item] }
	}
	merged := slices.Clip(a)
	for _, item := range b {
		if !contains(item) {
			merged = append(merged, item)
		}
	}
	return merged
}

// Equal reports whether a and b have the same structure.
func Equal(a, b *Type) bool {
	if a == nil || b == nil || a == b {
		return a == b
	}
	return a.kinds == b.kinds && a.flags == b.flags && a.literal == b.literal &&
		a.isOpen == b.isOpen && a.isOpaque == b.isOpaque && a.isTuple == b.isTuple &&
		slices.Equal(a.strings, b.strings) && slices.Equal(a.origins, b.origins) && slices.Equal(a.derived, b.derived) &&
		slices.Equal(a.callees, b.callees) && slices.EqualFunc(a.items, b.items, Equal) &&
		Equal(a.element, b.element) && Equal(a.keys, b.keys) && Equal(a.values, b.values)
}
