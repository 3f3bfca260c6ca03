package builtin

import (
	"fmt"
	"math/bits"
	"slices"
	"sort"

	"github.com/pgsteel/pgsteel/internal/value"
)

func higherOrderBuiltins() manualSection {
	return manualSection{"Mapping, folding and searching", "There are no loops and no recursion by name: use these.", []definition{
		def("map", "procedure list list...", "Applies a procedure to each item, or to the items of several lists until the shortest ends.", "(map * '(2 3 4) '(10 20)) => (20 60)", mapLists),
		def("for-each", "procedure list", "Applies a procedure to each item, and gives void.", "(for-each abs '(1 2)) => #<void>", forEach),
		def("filter", "test:procedure list", "The items that pass a test.", "(filter even? '(1 2 3 4)) => (2 4)", filter),
		def("foldl fold reduce", "procedure initial:any list", "Calls `(procedure item result)` on each item in turn.", "(foldl cons '() '(1 2 3)) => (3 2 1)", foldList(false)),
		def("foldr", "procedure initial:any list", "The same, from the last item to the first.", "(foldr cons '() '(1 2 3)) => (1 2 3)", foldList(true)),
		def("apply", "procedure any any...", "Calls a procedure. The last argument is a list of further arguments.", "(apply max 3 '(12 7)) => 12", applyTo),
		def("sort", "list less:procedure", "Sorts, keeping the order of equal items.", "(sort '(31 4 15) <) => (4 15 31)", binary(sortList)),
		def("list-sort", "less:procedure list", "The same, with the arguments the other way round.", "(list-sort > '(31 4 15)) => (31 15 4)", binary(listSort)),
		def("findf", "test:procedure list", "The first item that passes a test, or `#f`.", "(findf even? '(3 8 6)) => 8", makeFindFunc(matchByPredicate, returnItem)),
		def("memf", "test:procedure list", "The list from the first item that passes a test, or `#f`.", "(memf even? '(3 8 5)) => (8 5)", makeFindFunc(matchByPredicate, returnTail)),
		def("assf", "test:procedure list", "The first entry whose `car` passes a test, or `#f`.", "(assf even? '((3 a) (8 b))) => (8 b)", makeFindFunc(matchByKey(matchByPredicate), returnItem)),
		def("contains?", "test:procedure list", "Whether any item passes a test.", "(contains? negative? '(4 -1)) => #true", makeFindFunc(matchByPredicate, returnTrue)),
		def("member", "any list", "The list from the first item that is `equal?`, or `#f`.", `(member "b" '("a" "b" "c")) => ("b" "c")`, makeFindFunc(matchByEquality((*Context).equal), returnTail)),
		def("memv memq", "any list", "The same, by `eqv?`.", "(memq 'z '(x y)) => #false", makeFindFunc(matchByEquality((*Context).eqv), returnTail)),
		def("list-contains", "any list", "Whether any item is `equal?`.", "(list-contains 2 '(1 2)) => #true", makeFindFunc(matchByEquality((*Context).equal), returnTrue)),
		def("assoc", "key:any list", "The first entry whose `car` is `equal?`, or `#f`.", `(assoc "kg" '(("g" 1) ("kg" 1000))) => ("kg" 1000)`, makeFindFunc(matchByKey(matchByEquality((*Context).equal)), returnItem)),
		def("assv assq", "key:any list", "The same, by `eqv?`.", "(assq 'm '((cm 1) (m 100))) => (m 100)", makeFindFunc(matchByKey(matchByEquality((*Context).eqv)), returnItem)),
	}}
}

// A procedureCaller calls one procedure many times, with one slice for the arguments.
type procedureCaller struct {
	c    *Context
	proc value.Value
	args []value.Value
}

func (c *Context) newCaller(proc value.Value) procedureCaller {
	return procedureCaller{c, proc, make([]value.Value, 2)}
}

func (f procedureCaller) call(args ...value.Value) (value.Value, error) {
	return f.c.applyProcedure(f.proc, f.args[:copy(f.args, args)])
}

func mapLists(c *Context, args []value.Value) (value.Value, error) {
	// One half holds what is left of each list, and the other the arguments of a call.
	state, err := c.concat(args[1:], args[1:])
	if err != nil {
		return value.Null, err
	}
	rests, heads := state[:len(state)/2], state[len(state)/2:]
	count := rests[0].Len()
	for _, list := range rests {
		count = min(count, list.Len())
	}
	results, err := c.makeItems(count)
	for len(results) < count && err == nil {
		for i, list := range rests {
			heads[i] = list.Car()
			rests[i] = list.Cdr()
		}
		var result value.Value
		result, err = c.applyProcedure(args[0], heads)
		results = append(results, result)
	}
	return value.List(results), err
}

func forEach(c *Context, args []value.Value) (value.Value, error) {
	f := c.newCaller(args[0])
	for item := range args[1].All() {
		if _, err := f.call(item); err != nil {
			return value.Null, err
		}
	}
	return value.Void, nil
}

func filter(c *Context, args []value.Value) (value.Value, error) {
	kept, err := c.makeItems(args[1].Len())
	if err != nil {
		return value.Null, err
	}
	test := c.newCaller(args[0])
	for item := range args[1].All() {
		testResult, err := test.call(item)
		if err != nil {
			return value.Null, err
		}
		if testResult.Truthy() {
			kept = append(kept, item)
		}
	}
	return value.List(kept), nil
}

func foldList(backward bool) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		f, result := c.newCaller(args[0]), args[1]
		items, err := c.getItems(args[2])
		for i := 0; i < len(items) && err == nil; i++ {
			item := items[i]
			if backward {
				item = items[len(items)-1-i]
			}
			result, err = f.call(item, result)
		}
		return result, err
	}
}

func applyTo(c *Context, args []value.Value) (value.Value, error) {
	first, list := args[1:len(args)-1], args[len(args)-1]
	if nullKinds.has(list) {
		return value.Null, nil
	}
	if list.Kind() != value.KindList {
		return value.Null, fmt.Errorf("the last argument must be a list, got %s", describeValue(list))
	}
	all, err := c.makeItems(len(first) + list.Len())
	if err != nil {
		return value.Null, err
	}
	return c.applyProcedure(args[0], slices.AppendSeq(append(all, first...), list.All()))
}

// A sorter stops calling the script at its first error.
type sorter struct {
	items []value.Value
	less  procedureCaller
	err   error
}

func (s *sorter) Len() int      { return len(s.items) }
func (s *sorter) Swap(i, j int) { s.items[i], s.items[j] = s.items[j], s.items[i] }

func (s *sorter) Less(i, j int) bool {
	if s.err != nil {
		return false
	}
	var testResult value.Value
	testResult, s.err = s.less.call(s.items[i], s.items[j])
	return testResult.Truthy()
}

func listSort(c *Context, less, list value.Value) (value.Value, error) {
	return sortList(c, list, less)
}

func sortList(c *Context, list, less value.Value) (value.Value, error) {
	// Each comparison charges its own steps; this charge covers the swaps.
	levels := bits.Len(uint(list.Len()))
	if err := c.ChargeSteps(10 + int64(list.Len()*levels*levels/8)); err != nil {
		return value.Null, err
	}
	items, err := c.copyItems(list, 0)
	if err != nil {
		return value.Null, err
	}
	s := sorter{items: items, less: c.newCaller(less)}
	sort.Stable(&s)
	return value.List(items), s.err
}

// A matcher makes the test of a search from the search's first argument.
type (
	matcher  func(c *Context, target value.Value) itemTest
	itemTest func(item value.Value) (bool, error)
)

func matchByPredicate(c *Context, test value.Value) itemTest {
	f := c.newCaller(test)
	return func(item value.Value) (bool, error) {
		testResult, err := f.call(item)
		return testResult.Truthy(), err
	}
}

func matchByEquality(test equivalence) matcher {
	return func(c *Context, target value.Value) itemTest {
		return func(item value.Value) (bool, error) { return test(c, target, item) }
	}
}

func matchByKey(match matcher) matcher {
	return func(c *Context, target value.Value) itemTest {
		test := match(c, target)
		return func(entry value.Value) (bool, error) {
			if !entry.IsPair() {
				return false, fmt.Errorf("each entry must be a pair or a list that is not empty, got %s", describeValue(entry))
			}
			return test(entry.Car())
		}
	}
}

// These functions compute a search's result from the sublist that starts at the match.
func returnTail(rest value.Value) value.Value { return rest }
func returnItem(rest value.Value) value.Value { return rest.Car() }
func returnTrue(value.Value) value.Value      { return value.Bool(true) }

func makeFindFunc(match matcher, makeResult func(rest value.Value) value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		test := match(c, args[0])
		for rest := args[1]; rest.IsPair(); rest = rest.Cdr() {
			if err := c.ChargeSteps(2); err != nil {
				return value.Null, err
			}
			if found, err := test(rest.Car()); found || err != nil {
				return makeResult(rest), err
			}
		}
		return value.Bool(false), nil
	}
}
