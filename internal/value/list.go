package value

import (
	"iter"
	"unsafe"
)

// Size is the bytes that one Value takes in a list or vector.
const Size = int64(unsafe.Sizeof(Value{}))

// A list is a run of cells, which Cons adds, in front of a slice. Each list value carries its own
// length, so Cons, Car, Cdr and Len take constant time.
type cell struct{ car, cdr Value }

// List returns a list of items, which the caller must not change afterwards.
func List(items []Value) Value { return newSequence(KindList, items) }

// Vector returns a vector of items, which the caller must not change afterwards.
func Vector(items []Value) Value { return newSequence(KindVector, items) }

func newSequence(kind Kind, items []Value) Value {
	if len(items) == 0 {
		return Value{meta: int64(kind)}
	}
	return Value{ptr: unsafe.Pointer(&items[0]), n: int64(len(items)), meta: int64(kind)}
}

func (v Value) slice() []Value { return unsafe.Slice((*Value)(v.ptr), v.n) }

// Cons returns a longer list if cdr is a list, and a dotted pair otherwise.
func Cons(car, cdr Value) Value {
	ptr := unsafe.Pointer(&cell{car, cdr})
	if cdr.Kind() == KindList {
		return Value{ptr: ptr, n: cdr.n + 1, meta: int64(tagCellList)}
	}
	return Value{ptr: ptr, meta: int64(KindPair)}
}

// IsPair reports whether v has a car and a cdr: it is a dotted pair or a list that is not empty.
func (v Value) IsPair() bool { return v.Kind() == KindPair || v.Kind() == KindList && v.n > 0 }

func (v Value) isCell() bool { return v.tag() == tagCellList || v.Kind() == KindPair }

// Car returns the first half of a pair, and Null unless v.IsPair().
func (v Value) Car() Value {
	switch {
	case v.isCell():
		return (*cell)(v.ptr).car
	case v.IsPair():
		return v.slice()[0]
	}
	return Null
}

// Cdr returns the second half of a pair, and Null unless v.IsPair().
func (v Value) Cdr() Value {
	switch {
	case v.isCell():
		return (*cell)(v.ptr).cdr
	case v.IsPair():
		return List(v.slice()[1:])
	}
	return Null
}

// Drop returns a list without its first n items, n <= Len, and the number of cons cells that it visited.
func (v Value) Drop(n int) (rest Value, visitedCount int) {
	for ; visitedCount < n && v.tag() == tagCellList; visitedCount++ {
		v = v.Cdr()
	}
	if visitedCount < n {
		v = List(v.Items()[n-visitedCount:])
	}
	return v, visitedCount
}

// Len returns the number of items in a list, vector, hash or set, and 0 for any other kind.
func (v Value) Len() int {
	switch v.Kind() {
	case KindList, KindVector, KindHash, KindSet:
		return int(v.n)
	}
	return 0
}

// Contiguous reports whether v is a list or vector whose Items need no copy.
func (v Value) Contiguous() bool { return v.meta == int64(KindList) || v.Kind() == KindVector }

// Items returns the items of a list, vector or set, and nil for any other kind. The caller must not
// change them. It copies only a set, or a list that Cons built.
func (v Value) Items() []Value {
	if v.Contiguous() {
		return v.slice()
	}
	if v.Kind() != KindList && v.Kind() != KindSet {
		return nil
	}
	items := make([]Value, 0, v.n)
	for item := range v.All() {
		items = append(items, item)
	}
	return items
}

// All yields what Items returns, without copying.
func (v Value) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() == KindSet {
			v.root().forEach(func(e *entry) bool { return yield(e.key) })
			return
		}
		rest := v
		for ; rest.tag() == tagCellList; rest = rest.Cdr() {
			if !yield(rest.Car()) {
				return
			}
		}
		if rest.Len() == 0 || rest.Kind() == KindHash {
			return
		}
		for _, item := range rest.slice() {
			if !yield(item) {
				return
			}
		}
	}
}
