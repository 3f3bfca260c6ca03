package typecheck

import (
	"math"
	"slices"

	"github.com/pgsteel/pgsteel/internal/types"
)

// ReturnsListOf is the rule of a function that computes a list of new values of the given kinds.
func ReturnsListOf(kinds types.Kinds) Rule {
	return func(call *Call) *types.Type { return types.ListOf(types.DerivedFrom(kinds, call.args...)) }
}

// Rearranges is the rule of a function whose result has the given kinds, and may be or contain any part of its arguments.
func Rearranges(kinds types.Kinds) Rule {
	return func(call *Call) *types.Type { return types.Containing(kinds, call.args...) }
}

// Reduces is the rule of a function that computes a value of the kinds result from a list of item. A NULL item makes that NULL.
func Reduces(item Param, result types.Kinds) Rule {
	return func(call *Call) *types.Type {
		if call.checkItems(0, item) {
			return types.DerivedFrom(result|types.Null, call.args...)
		}
		return types.DerivedFrom(result, call.args...)
	}
}

// MakesList is the rule of list.
func MakesList(call *Call) *types.Type { return types.Tuple(call.args...) }

// Prepends is the rule of cons.
func Prepends(call *Call) *types.Type { return types.Cons(call.args[0], call.args[1]) }

// PushesBack is the rule of push-back.
func PushesBack(call *Call) *types.Type { return types.Concat(call.args[0], types.Tuple(call.args[1])) }

// propagateNull returns the type of NULL if an argument of type t may make a call's result NULL, and otherwise nil.
func propagateNull(t *types.Type) *types.Type {
	if !t.Kinds().Intersects(types.Nulls) {
		return nil
	}
	return types.Of(types.Null).WithFlags(t.Flags())
}

// Appends is the rule of append.
func Appends(call *Call) *types.Type {
	var otherResults *types.Type
	lists := make([]*types.Type, len(call.args))
	for i, arg := range call.args {
		lists[i] = arg.Restrict(types.List)
		otherResults = types.Join(otherResults, propagateNull(arg))
		switch {
		case i == len(lists)-1 && arg.Without(types.List|types.Nulls) != nil:
			otherResults = types.Join(otherResults, types.Containing(arg.Kinds()|types.Pair, call.args...))
		case lists[i] == nil && !arg.Kinds().IsOnly(types.Nulls):
			return call.reportFailure(*call.explainMismatch(i, "", Param{types.List, "lists"}))
		}
	}
	return types.Join(types.Concat(lists...), otherResults)
}

// TakesPart is the rule of car, cdr, cadr and the like, whose name says which part they take.
func TakesPart(call *Call) *types.Type {
	part := call.args[0]
	for i := len(call.name) - 2; i > 0; i-- {
		if call.name[i] == 'a' {
			part = part.Car()
		} else {
			part = part.Cdr()
		}
	}
	return part
}

// TakesItem is the rule of a function that returns a list's item at index, or the last for -1.
func TakesItem(index int) Rule {
	return func(call *Call) *types.Type {
		if items, _ := call.args[0].Items(); index < 0 {
			return call.args[0].Item(len(items) - 1)
		}
		return call.args[0].Item(index)
	}
}

// TakesIndexedItem is the rule of list-ref.
func TakesIndexedItem(call *Call) *types.Type {
	if literal := call.args[1].Literal(); literal != nil {
		if index, ok := literal.Int64(); ok && index < math.MaxInt32 {
			return call.args[0].Item(int(index))
		}
	}
	return call.args[0].Element()
}

// TakesRest is the rule of rest.
func TakesRest(call *Call) *types.Type { return call.args[0].Cdr() }

// TakesSublist is the rule of a function that returns some items of a list, in any order.
func TakesSublist(call *Call) *types.Type { return types.ListOf(call.args[0].Element()) }

// FindsMember is the rule of member.
func FindsMember(call *Call) *types.Type {
	return types.Join(types.ListOf(call.args[1].Element()), TestsMember(call).Restrict(types.False))
}

// TestsMember is the rule of list-contains, to which case expands.
func TestsMember(call *Call) *types.Type {
	call.checkMatches(call.args[0], listCandidates(call.args[1]), call.getNode(1))
	return types.Of(types.Boolean)
}

// FindsEntry is the rule of assoc.
func FindsEntry(call *Call) *types.Type {
	keys := slices.Clone(listCandidates(call.args[1]))
	for i, entry := range keys {
		keys[i] = entry.Car()
	}
	call.checkMatches(call.args[0], keys, call.getNode(1))
	return types.Join(call.args[1].Element().Restrict(types.List|types.Pair), types.Of(types.False))
}

// MakesHash is the rule of hash.
func MakesHash(call *Call) *types.Type {
	var keysAndValues [2][]*types.Type
	for i, arg := range call.args {
		keysAndValues[i%2] = append(keysAndValues[i%2], arg)
	}
	return types.Keyed(types.Hash, types.Tuple(keysAndValues[0]...), types.ListOf(types.Join(keysAndValues[1]...)))
}

// MakesSet is the rule of hashset.
func MakesSet(call *Call) *types.Type { return types.Keyed(types.Set, types.Tuple(call.args...), nil) }

// ConvertsToSet is the rule of list->hashset.
func ConvertsToSet(call *Call) *types.Type { return types.Keyed(types.Set, call.args[0], nil) }

// TestsKey is the rule of hash-contains? and hashset-contains?.
func TestsKey(call *Call) *types.Type {
	call.checkMatches(call.args[1], listCandidates(call.args[0].Keys()), call.site)
	return types.Of(types.Boolean)
}

// TakesValue is the rule of hash-ref.
func TakesValue(call *Call) *types.Type {
	TestsKey(call)
	return call.args[0].Values().Element()
}

// ListsKeys is the rule of hash-keys->list and hashset->list.
func ListsKeys(call *Call) *types.Type { return types.ListOf(call.args[0].Keys().Element()) }

// ListsValues is the rule of hash-values->list.
func ListsValues(call *Call) *types.Type { return types.ListOf(call.args[0].Values().Element()) }
