package types

import "slices"

// ListOf returns the type of lists of any length whose items are within element.
func ListOf(element *Type) *Type {
	return normalize(Type{kinds: List, flags: element.Flags(), element: element})
}

// Tuple returns the type of lists that have one item of each of the given types.
func Tuple(items ...*Type) *Type {
	if slices.Contains(items, nil) {
		return nil
	}
	element := Join(items...)
	return normalize(Type{kinds: List, flags: element.Flags(), element: element, items: slices.Clone(items), isTuple: true})
}

// Keyed returns the type of a pair, a hash or a set. keys and values are list types; values is nil for a set.
func Keyed(kind Kinds, keys, values *Type) *Type {
	return normalize(Type{kinds: kind, flags: keys.Flags() | values.Flags(), keys: keys, values: values})
}

// Cons returns the type of the lists and pairs that start with car and continue with cdr.
func Cons(car, cdr *Type) *Type {
	var pair *Type
	if tail := cdr.Without(List); tail != nil {
		pair = Keyed(Pair, Tuple(car), Tuple(tail))
	}
	return Join(Concat(Tuple(car), cdr.Restrict(List)), pair)
}

// Concat returns the type of the concatenation of lists of the given types.
func Concat(lists ...*Type) *Type {
	var items []*Type
	var element *Type
	isTuple := true
	for _, list := range lists {
		if list == nil {
			return nil
		}
		isTuple = isTuple && list.isTuple && len(items) <= maxSize
		if isTuple {
			items = append(items, list.items...)
		}
		element = Join(element, list.Element())
	}
	if isTuple {
		return Tuple(items...)
	}
	return ListOf(element)
}

// Items returns the types of a list's items by position. isKnown is false unless all lists of t have that many items.
// The caller must not modify the result.
func (t *Type) Items() (items []*Type, isKnown bool) {
	if t == nil {
		return nil, false
	}
	return t.items, t.isTuple
}

// Element returns the type of any item of the lists of t.
func (t *Type) Element() *Type {
	switch {
	case !t.Kinds().Intersects(List):
		return nil
	case t.isOpaque:
		return Containing(Any, t)
	}
	return t.element
}

// Item returns the type of the item at index in the lists of t. If they have no such item it returns Element.
func (t *Type) Item(index int) *Type {
	if items, _ := t.Items(); index >= 0 && index < len(items) {
		return items[index]
	}
	return t.Element()
}

// Keys returns a list type for the keys of the hashes, the members of the sets and the cars of the pairs of t.
func (t *Type) Keys() *Type { return t.getContents(func() *Type { return t.keys }) }

// Values returns a list type for the values of the hashes and the cdrs of the pairs of t.
func (t *Type) Values() *Type { return t.getContents(func() *Type { return t.values }) }

func (t *Type) getContents(getField func() *Type) *Type {
	switch {
	case !t.Kinds().Intersects(Collection &^ List):
		return nil
	case t.isOpaque:
		return Containing(List, t)
	}
	return getField()
}

// Car returns the type of the first part of the lists and pairs of t.
func (t *Type) Car() *Type { return Join(t.Item(0), t.Restrict(Pair).Keys().Element()) }

// Cdr returns the type of the rest of the lists and pairs of t.
func (t *Type) Cdr() *Type {
	var rest *Type
	if items, _ := t.Items(); len(items) > 0 {
		rest = Tuple(items[1:]...)
	} else if t.Kinds().Intersects(List) {
		rest = ListOf(t.Element())
	}
	return Join(rest, t.Restrict(Pair).Values().Element())
}
