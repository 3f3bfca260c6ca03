package types

import (
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Kinds is a set of value kinds. Bit k stands for value.Kind k, except that #f has a bit of its own.
type Kinds uint32

// The single kinds.
const (
	Null        Kinds = 1 << value.KindNull
	Void        Kinds = 1 << value.KindVoid
	True        Kinds = 1 << value.KindBool
	False       Kinds = 1 << 31
	Number      Kinds = 1 << value.KindNumber
	String      Kinds = 1 << value.KindString
	Char        Kinds = 1 << value.KindChar
	Symbol      Kinds = 1 << value.KindSymbol
	List        Kinds = 1 << value.KindList
	Pair        Kinds = 1 << value.KindPair
	Vector      Kinds = 1 << value.KindVector
	Hash        Kinds = 1 << value.KindHash
	Set         Kinds = 1 << value.KindSet
	Money       Kinds = 1 << value.KindMoney
	Date        Kinds = 1 << value.KindDate
	Timestamp   Kinds = 1 << value.KindTimestamp
	TimestampTZ Kinds = 1 << value.KindTimestampTZ
	Interval    Kinds = 1 << value.KindInterval
	Procedure   Kinds = 1 << value.KindProcedure
	Range       Kinds = 1 << value.KindRange
	JSONNull    Kinds = 1 << value.KindJSONNull
)

// The common unions.
const (
	Any     = ^Kinds(0)
	Boolean = True | False
	// Nulls are the values that make a call's result NULL, Falsy those that fail a test, and Absent those that aggregates skip.
	Nulls  = Null | JSONNull
	Falsy  = Nulls | False
	Absent = Null | Void
	Time   = Date | Timestamp | TimestampTZ
	// Collection are the kinds that contain other values.
	Collection = List | Pair | Vector | Hash | Set

	textual    = String | Symbol | Char
	structured = Collection | Procedure
)

// KindOf returns the kind of v.
func KindOf(v value.Value) Kinds {
	if v.Kind() == value.KindBool && !v.Truthy() {
		return False
	}
	return 1 << v.Kind()
}

// Intersects reports whether k and other have a kind in common.
func (k Kinds) Intersects(other Kinds) bool { return k&other != 0 }

// IsOnly reports whether k is a subset of other that is not empty.
func (k Kinds) IsOnly(other Kinds) bool { return k != 0 && k&^other == 0 }

// MergeBooleans returns k with both booleans if it has either.
func (k Kinds) MergeBooleans() Kinds {
	if k.Intersects(Boolean) {
		return k | Boolean
	}
	return k
}

func (k Kinds) listNames() (names []string) {
	for kind := value.KindVoid; kind <= value.KindJSONNull; kind++ {
		if k.MergeBooleans().Intersects(1 << kind) {
			names = append(names, kind.String())
		}
	}
	return names
}

// Describe names the kinds for a message, as in "a number or a string". It mentions NULL only if there is no other kind.
func (k Kinds) Describe() string {
	names := k.listNames()
	switch {
	case k == Null:
		return "NULL"
	case len(names) == 0:
		return "of another type"
	}
	for i, name := range names {
		switch name {
		case "void", "money":
		case "interval":
			names[i] = "an " + name
		default:
			names[i] = "a " + name
		}
	}
	return strings.Join(names, " or ")
}

// String lists the kinds, as in "number|null".
func (k Kinds) String() string {
	switch {
	case k == 0:
		return "never"
	case k == Any:
		return "any"
	case k.Intersects(Null):
		return strings.Join(append(k.listNames(), "null"), "|")
	}
	return strings.Join(k.listNames(), "|")
}
