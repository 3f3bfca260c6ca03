package builtin

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/pgsteel/pgsteel/internal/value"
)

func hashBuiltins() manualSection {
	const two = "hashset hashset"
	return manualSection{"Hashes and sets", "Both are immutable, compare keys as `equal?` does, and iterate in the order of their keys. A key is any value up to 1 MiB that holds no procedure. A JSON object reads as a hash with string keys.", []definition{
		def("hash", "any...", "Makes a hash of alternating keys and values. The last of equal keys wins.", `(hash "b" 2 "a" 1) => #<hash ("a" . 1) ("b" . 2)>`, makeHash),
		def("hash-ref hash-get", "hash key:any", "The value of a key. A missing key is an error.", `(hash-ref (hash "std" 23) "std") => 23`, binary(hashRef)),
		def("hash-try-get", "hash key:any", "The value of a key, or `#f`.", `(hash-try-get (hash "std" 23) "low") => #false`, binary(hashTryGet)),
		def("hash-contains?", "hash key:any", "Whether a hash has a key.", "(hash-contains? (hash 'on #f) 'on) => #true", binary(hasKey)),
		def("hash-insert", "hash key:any any", "Sets a key.", "(hash-insert (hash 'k 1) 'k 9) => #<hash (k . 9)>", hashInsert),
		def("hash-remove", "hash key:any", "Drops a key, if it is there.", "(hash-remove (hash 'k 1) 'k) => #<hash>", binary((*Context).remove)),
		def("hash-union", "hash hash", "The entries of both. For a key in both, the first wins.", "(hash-union (hash 'k 1) (hash 'k 8 'r 9)) => #<hash (k . 1) (r . 9)>", binary(union)),
		def("hash-length", "hash", "The number of keys.", "(hash-length (hash 'k 1)) => 1", pure(length)),
		def("hash-empty?", "hash", "Whether a hash has no keys.", "(hash-empty? (hash)) => #true", predicate(func(h value.Value) bool { return h.Len() == 0 })),
		def("hash-clear", "hash", "An empty hash.", "(hash-clear (hash 'k 1)) => #<hash>", makeConstantFunc(value.EmptyHash())),
		def("hash-keys->list", "hash", "The keys.", "(hash-keys->list (hash 2 'b 1 'a)) => (1 2)", listEntries(func(_ *Context, key, _ value.Value) (value.Value, error) { return key, nil })),
		def("hash-values->list", "hash", "The values.", "(hash-values->list (hash 2 'b 1 'a)) => (a b)", listEntries(func(_ *Context, _, val value.Value) (value.Value, error) { return val, nil })),
		def("hash->list", "hash", "The entries, as pairs.", "(hash->list (hash 'k 6)) => ((k . 6))", listEntries((*Context).cons)),
		def("hashset", "any...", "Makes a set.", "(hashset 5 4 4) => #<hashset 4 5>", makeSet),
		def("list->hashset", "list", "A list's items as a set.", "(list->hashset '(1 1)) => #<hashset 1>", unary(listToSet)),
		def("hashset->list", "hashset", "The members.", "(hashset->list (hashset 5 4)) => (4 5)", makeConvertFunc(value.List)),
		def("hashset-contains?", "hashset any", "Whether a value is a member.", `(hashset-contains? (hashset 4) "4") => #false`, binary(hasKey)),
		def("hashset-insert", "hashset any", "Adds a member.", "(hashset-insert (hashset 4) 5) => #<hashset 4 5>", binary((*Context).insertMember)),
		def("hashset-length", "hashset", "The number of members.", "(hashset-length (hashset 4 4 5)) => 2", pure(length)),
		def("hashset-clear", "hashset", "An empty set.", "(hashset-clear (hashset 4)) => #<hashset>", makeConstantFunc(value.EmptySet())),
		def("hashset-union", two, "The members of either.", "(hashset-union (hashset 4 5) (hashset 5 6)) => #<hashset 4 5 6>", binary(union)),
		def("hashset-intersection", two, "The members of both.", "(hashset-intersection (hashset 4 5) (hashset 5 6)) => #<hashset 5>", binary(intersection)),
		def("hashset-difference", two, "The members of exactly one.", "(hashset-difference (hashset 4 5) (hashset 5 6)) => #<hashset 4 6>", binary(symmetricDifference)),
		def("hashset-subset?", two, "Whether every member of the first is in the second.", "(hashset-subset? (hashset 4) (hashset 4 5)) => #true", binary(isSubset)),
	}}
}

// chargeKey charges for encoding key and searching tree for it. If changes is true, it also charges
// for storing the encoding and copying the path.
func (c *Context) chargeKey(tree, key value.Value, changes bool) error {
	before := c.steps
	if err := c.ChargeTraversal(key); err != nil {
		return err
	}
	keySize, depth := c.steps-before, int64(1+bits.Len(uint(tree.Len())))
	if err := c.ChargeSteps(10 + 5*keySize + depth*(1+keySize/32)); err != nil || !changes {
		return err
	}
	return c.Allocate(64 + 8*keySize + 48*depth)
}

func (c *Context) lookup(tree, key value.Value) (val value.Value, found bool, err error) {
	if err := c.chargeKey(tree, key, false); err != nil {
		return value.Null, false, err
	}
	val, found = tree.Lookup(key)
	return val, found, nil
}

func (c *Context) insert(tree, key, val value.Value) (value.Value, error) {
	if err := c.chargeKey(tree, key, true); err != nil {
		return value.Null, err
	}
	return tree.Insert(key, val)
}

func (c *Context) insertMember(set, member value.Value) (value.Value, error) {
	return c.insert(set, member, value.Null)
}

func (c *Context) remove(tree, key value.Value) (value.Value, error) {
	if err := c.chargeKey(tree, key, true); err != nil {
		return value.Null, err
	}
	return tree.Remove(key), nil
}

func makeHash(c *Context, args []value.Value) (h value.Value, err error) {
	if len(args)%2 != 0 {
		return value.Null, errors.New("needs a value after every key")
	}
	h = value.EmptyHash()
	for ; len(args) > 0 && err == nil; args = args[2:] {
		h, err = c.insert(h, args[0], args[1])
	}
	return h, err
}

func hashRef(c *Context, h, key value.Value) (value.Value, error) {
	val, found, err := c.lookup(h, key)
	if !found && err == nil {
		err = fmt.Errorf("the hash has no key %s; hash-try-get gives #f for a missing key", key.Preview())
	}
	return val, err
}

func hashTryGet(c *Context, h, key value.Value) (value.Value, error) {
	val, found, err := c.lookup(h, key)
	if !found {
		val = value.Bool(false)
	}
	return val, err
}

func hasKey(c *Context, tree, key value.Value) (value.Value, error) {
	_, found, err := c.lookup(tree, key)
	return value.Bool(found), err
}

func hashInsert(c *Context, args []value.Value) (value.Value, error) {
	return c.insert(args[0], args[1], args[2])
}

func listEntries(item func(c *Context, key, val value.Value) (value.Value, error)) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		items, err := c.makeItems(args[0].Len())
		if err != nil {
			return value.Null, err
		}
		for key, val := range args[0].Entries() {
			v, err := item(c, key, val)
			if err != nil {
				return value.Null, err
			}
			items = append(items, v)
		}
		return value.List(items), nil
	}
}

func makeSet(c *Context, members []value.Value) (value.Value, error) {
	return c.fold((*Context).insertMember, value.EmptySet(), members)
}

func listToSet(c *Context, list value.Value) (value.Value, error) {
	members, err := c.getItems(list)
	if err != nil {
		return value.Null, err
	}
	return makeSet(c, members)
}

// mergeEntries folds step over the entries of from, passing whether other has the entry's key.
func (c *Context) mergeEntries(result, from, other value.Value, step func(result, key, val value.Value, inBoth bool) (value.Value, error)) (value.Value, error) {
	for key, val := range from.Entries() {
		_, inBoth, err := c.lookup(other, key)
		if err != nil {
			return value.Null, err
		}
		result, err = step(result, key, val, inBoth)
		if err != nil {
			return value.Null, err
		}
	}
	return result, nil
}

// union adds the smaller to the larger, so that folding it over many takes no quadratic time.
func union(c *Context, a, b value.Value) (value.Value, error) {
	smallerWins := a.Len() < b.Len()
	if smallerWins {
		a, b = b, a
	}
	return c.mergeEntries(a, b, a, func(result, key, val value.Value, inBoth bool) (value.Value, error) {
		if inBoth && !smallerWins {
			return result, nil
		}
		return c.insert(result, key, val)
	})
}

func intersection(c *Context, a, b value.Value) (value.Value, error) {
	return c.mergeEntries(value.EmptySet(), a, b, func(result, key, _ value.Value, inBoth bool) (value.Value, error) {
		if !inBoth {
			return result, nil
		}
		return c.insertMember(result, key)
	})
}

func symmetricDifference(c *Context, a, b value.Value) (value.Value, error) {
	return c.mergeEntries(a, b, a, func(result, key, _ value.Value, inBoth bool) (value.Value, error) {
		if inBoth {
			return c.remove(result, key)
		}
		return c.insertMember(result, key)
	})
}

func isSubset(c *Context, a, b value.Value) (value.Value, error) {
	return c.mergeEntries(value.Bool(true), a, b, func(result, _, _ value.Value, inBoth bool) (value.Value, error) {
		return value.Bool(inBoth && result.Truthy()), nil
	})
}
