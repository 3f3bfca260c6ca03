package value

import (
	"errors"
	"iter"
	"unsafe"
)

// Hashes and sets are persistent AVL trees ordered by sort key. An insert shares all but one path with
// the original, the worst case is logarithmic, and the order of iteration depends only on the content.
// A set is a hash whose values are all Null.
type node struct {
	*entry
	left, right *node
	height      int
}

type entry struct {
	sortKey  string // key's sort key
	key, val Value
}

// EmptyHash returns a hash with no entries.
func EmptyHash() Value { return Value{meta: int64(KindHash)} }

// EmptySet returns a set with no members.
func EmptySet() Value { return Value{meta: int64(KindSet)} }

// Hash returns a hash of alternating keys and values. The last of equal keys wins.
func Hash(pairs []Value) (h Value, err error) {
	if len(pairs)%2 != 0 {
		return Null, errors.New("a hash needs a value for every key")
	}
	h = EmptyHash()
	for i := 0; i < len(pairs) && err == nil; i += 2 {
		h, err = h.Insert(pairs[i], pairs[i+1])
	}
	return h, err
}

func (v Value) root() *node {
	if k := v.Kind(); k != KindHash && k != KindSet {
		return nil
	}
	return (*node)(v.ptr)
}

// Entries yields a hash's keys and values, or a set's members with Null, in key order.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		v.root().forEach(func(e *entry) bool { return yield(e.key, e.val) })
	}
}

// Lookup finds key in a hash or set. A key that has no sort key is in neither.
func (v Value) Lookup(key Value) (val Value, found bool) {
	order, err := AppendSortKey(nil, key)
	if err != nil {
		return Null, false
	}
	if e := v.root().find(string(order)); e != nil {
		return e.val, true
	}
	return Null, false
}

// Insert returns the hash or set v with key set to val. It fails if key has no sort key.
func (v Value) Insert(key, val Value) (Value, error) {
	order, err := AppendSortKey(nil, key)
	if err != nil {
		return Null, err
	}
	e := &entry{string(order), key, val}
	if v.root().find(e.sortKey) == nil {
		v.n++
	}
	v.ptr = unsafe.Pointer(v.root().insert(e))
	return v, nil
}

// Remove returns the hash or set v without key.
func (v Value) Remove(key Value) Value {
	order, err := AppendSortKey(nil, key)
	if err != nil || v.root().find(string(order)) == nil {
		return v
	}
	return Value{ptr: unsafe.Pointer(v.root().remove(string(order))), n: v.n - 1, meta: v.meta}
}

func (n *node) forEach(yield func(*entry) bool) bool {
	return n == nil || n.left.forEach(yield) && yield(n.entry) && n.right.forEach(yield)
}

func (n *node) find(order string) *entry {
	for n != nil {
		switch {
		case order == n.sortKey:
			return n.entry
		case order < n.sortKey:
			n = n.left
		default:
			n = n.right
		}
	}
	return nil
}

func (n *node) insert(e *entry) *node {
	switch {
	case n == nil:
		return newNode(nil, e, nil)
	case e.sortKey == n.sortKey:
		return newNode(n.left, e, n.right)
	case e.sortKey < n.sortKey:
		return newBalancedNode(n.left.insert(e), n.entry, n.right)
	}
	return newBalancedNode(n.left, n.entry, n.right.insert(e))
}

// remove drops an entry that is known to be present.
func (n *node) remove(order string) *node {
	switch {
	case order < n.sortKey:
		return newBalancedNode(n.left.remove(order), n.entry, n.right)
	case order > n.sortKey:
		return newBalancedNode(n.left, n.entry, n.right.remove(order))
	case n.right == nil:
		return n.left
	}
	next := n.right
	for next.left != nil {
		next = next.left
	}
	return newBalancedNode(n.left, next.entry, n.right.remove(next.sortKey))
}

func (n *node) getHeight() int {
	if n == nil {
		return 0
	}
	return n.height
}

func newNode(left *node, e *entry, right *node) *node {
	return &node{e, left, right, max(left.getHeight(), right.getHeight()) + 1}
}

// newBalancedNode joins subtrees whose heights differ by at most two.
func newBalancedNode(l *node, e *entry, r *node) *node {
	switch {
	case l.getHeight() > r.getHeight()+1:
		if l.left.getHeight() >= l.right.getHeight() {
			return newNode(l.left, l.entry, newNode(l.right, e, r))
		}
		return newNode(newNode(l.left, l.entry, l.right.left), l.right.entry, newNode(l.right.right, e, r))
	case r.getHeight() > l.getHeight()+1:
		if r.right.getHeight() >= r.left.getHeight() {
			return newNode(newNode(l, e, r.left), r.entry, r.right)
		}
		return newNode(newNode(l, e, r.left.left), r.left.entry, newNode(r.left.right, r.entry, r.right))
	}
	return newNode(l, e, r)
}
