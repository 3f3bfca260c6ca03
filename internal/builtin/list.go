package builtin

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

func listBuiltins() manualSection {
	return manualSection{"Lists", "Lists are immutable, and indexes start at 0. An array column reads as a list.", append([]definition{
		def("list", "any...", "Makes a list.", "(list 1 (+ 1 1)) => (1 2)", makeCollectFunc(value.List)),
		def("cons", "any any", "Puts a value in front of a list, or makes a pair.", "(cons 4 '(5)) => (4 5)", binary((*Context).cons)),
		def("range", "index [end:index]", "The integers from a start (0 if only the end is given) up to but not including the end.", "(range 6 9) => (6 7 8)", integerRange),
		def("length", "list", "The number of items.", "(length '(a b c)) => 3", pure(length)),
		def("car", "pair", "The first item of a list, or the first half of a pair.", "(car '(6 7)) => 6", pure(value.Value.Car)),
		def("cdr", "pair", "The rest of a list, or the second half of a pair.", "(cdr '(6 . 7)) => 7", pure(value.Value.Cdr)),
		def("rest", "list", "All but the first item.", "(rest '(a b c)) => (b c)", bindSecondArg(drop, value.Int(1))),
		def("first", "list", "The first item.", "(first '(a b c)) => a", bindSecondArg(listRef, value.Int(0))),
		def("second", "list", "The second item.", "(second '(a b c)) => b", bindSecondArg(listRef, value.Int(1))),
		def("third", "list", "The third item.", "(third '(a b c)) => c", bindSecondArg(listRef, value.Int(2))),
		def("last", "list", "The last item.", "(last '(a b c)) => c", unary(last)),
		def("list-ref", "list index", "The item at an index.", "(list-ref '(a b c) 2) => c", binary(listRef)),
		def("try-list-ref", "list index", "The item at an index, or `#f` past the end.", "(try-list-ref '(a b) 2) => #false", binary(tryListRef)),
		def("take", "list count:index", "The first items, or as many as there are.", "(take '(5 6 7) 2) => (5 6)", binary(take)),
		def("drop list-tail", "list count:index", "All but the first items.", "(drop '(5 6 7) 2) => (7)", binary(drop)),
		def("slice", "list offset:index count:index", "Up to so many items from an offset.", "(slice '(a b c d e) 1 2) => (b c)", slice),
		def("append", "any...", "Joins lists. If the last argument is not a list, it ends a chain of pairs.", "(append '(1) '(2 3)) => (1 2 3)", appendLists),
		def("push-back", "list any", "Puts a value at the end.", "(push-back '(5 6) 7) => (5 6 7)", makePushFunc(value.List)),
		def("reverse", "list", "The items in the opposite order.", "(reverse '(1 2 3)) => (3 2 1)", unary(reverse)),
		def("flatten", "any", "The values in nested lists and pairs, as one list.", "(flatten '(1 (2 (3)) ())) => (1 2 3)", unary(flatten)),
	}, defineAccessors())}
}

// A sequenceConstructor is value.List or value.Vector.
type sequenceConstructor func([]value.Value) value.Value

// concat returns the runs of items as one new slice.
func (c *Context) concat(runs ...[]value.Value) ([]value.Value, error) {
	total := 0
	for _, run := range runs {
		total += len(run)
	}
	items, err := c.makeItems(total)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		items = append(items, run...)
	}
	return items, nil
}

// copyItems returns the items of a list, vector or set in a new slice with capacity for more.
func (c *Context) copyItems(v value.Value, more int) ([]value.Value, error) {
	items, err := c.makeItems(v.Len() + more)
	if err != nil {
		return nil, err
	}
	return slices.AppendSeq(items, v.All()), nil
}

// concatSequences returns the items of several lists or vectors as one new slice.
func (c *Context) concatSequences(sequences []value.Value) ([]value.Value, error) {
	items, err := c.makeItems(totalLength(sequences))
	if err != nil {
		return nil, err
	}
	for _, sequence := range sequences {
		items = slices.AppendSeq(items, sequence.All())
	}
	return items, nil
}

func totalLength(sequences []value.Value) (total int) {
	for _, sequence := range sequences {
		total += sequence.Len()
	}
	return total
}

func (c *Context) newList(items ...value.Value) (value.Value, error) {
	kept, err := c.concat(items)
	return value.List(kept), err
}

func makeCollectFunc(build sequenceConstructor) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		items, err := c.concat(args)
		return build(items), err
	}
}

func makePushFunc(build sequenceConstructor) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		items, err := c.copyItems(args[0], 1)
		return build(append(items, args[1])), err
	}
}

func (c *Context) cons(car, cdr value.Value) (value.Value, error) {
	return value.Cons(car, cdr), c.Allocate(2 * value.Size)
}

func length(v value.Value) value.Value { return value.Int(int64(v.Len())) }

func integerRange(c *Context, args []value.Value) (value.Value, error) {
	start, end := 0, asIndex(args[len(args)-1])
	if len(args) == 2 {
		start = asIndex(args[0])
	}
	items, err := c.makeItems(max(0, end-start))
	for i := range cap(items) {
		items = append(items, value.Int(int64(start+i)))
	}
	return value.List(items), err
}

func drop(c *Context, list, count value.Value) (value.Value, error) {
	if asIndex(count) > list.Len() {
		return value.Null, indexOutOfRangeError(asIndex(count), list.Len())
	}
	rest, visitedCount := list.Drop(asIndex(count))
	return rest, c.ChargeSteps(int64(visitedCount))
}

func listRef(c *Context, list, i value.Value) (value.Value, error) {
	if asIndex(i) >= list.Len() {
		return value.Null, indexOutOfRangeError(asIndex(i), list.Len())
	}
	rest, err := drop(c, list, i)
	return rest.Car(), err
}

func tryListRef(c *Context, list, i value.Value) (value.Value, error) {
	if asIndex(i) >= list.Len() {
		return value.Bool(false), nil
	}
	return listRef(c, list, i)
}

func last(c *Context, list value.Value) (value.Value, error) {
	return listRef(c, list, value.Int(int64(max(0, list.Len()-1))))
}

func take(c *Context, list, count value.Value) (value.Value, error) {
	n := min(asIndex(count), list.Len())
	if list.Contiguous() {
		return value.List(list.Items()[:n]), nil
	}
	items, err := c.makeItems(n)
	for ; len(items) < cap(items); list = list.Cdr() {
		items = append(items, list.Car())
	}
	return value.List(items), err
}

func slice(c *Context, args []value.Value) (value.Value, error) {
	rest, err := drop(c, args[0], args[1])
	if err != nil {
		return value.Null, err
	}
	return take(c, rest, args[2])
}

// appendLists shares the last argument when the others are short, so that building a list from
// the back takes linear time.
func appendLists(c *Context, args []value.Value) (value.Value, error) {
	if len(args) == 0 {
		return value.List(nil), nil
	}
	front, tail := args[:len(args)-1], args[len(args)-1]
	if isNull, err := checkItems(front, "list"); isNull || nullKinds.has(tail) || err != nil {
		return value.Null, err
	}
	if tail.Kind() == value.KindList && tail.Len() <= 8*totalLength(front) {
		items, err := c.concatSequences(args)
		return value.List(items), err
	}
	items, err := c.concatSequences(front)
	for i := len(items) - 1; i >= 0 && err == nil; i-- {
		tail, err = c.cons(items[i], tail)
	}
	return tail, err
}

func reverse(c *Context, list value.Value) (value.Value, error) {
	items, err := c.copyItems(list, 0)
	slices.Reverse(items)
	return value.List(items), err
}

func flatten(c *Context, tree value.Value) (value.Value, error) {
	if err := c.ChargeTraversal(tree); err != nil {
		return value.Null, err
	}
	count := 0
	forEachLeaf(tree, func(value.Value) { count++ })
	items, err := c.makeItems(count)
	if err != nil {
		return value.Null, err
	}
	forEachLeaf(tree, func(leaf value.Value) { items = append(items, leaf) })
	return value.List(items), nil
}

func forEachLeaf(tree value.Value, visit func(value.Value)) {
	for ; tree.IsPair(); tree = tree.Cdr() {
		forEachLeaf(tree.Car(), visit)
	}
	if !isEmptyList(tree) {
		visit(tree)
	}
}

// defineAccessors defines caar to cddddr, which share a line of the manual.
func defineAccessors() definition {
	var names string
	for paths := []string{"a", "d"}; len(paths[0]) < 4; {
		var longer []string
		for _, path := range paths {
			longer = append(longer, path+"a", path+"d")
			names += " c" + path + "ar c" + path + "dr"
		}
		paths = longer
	}
	d := def(names[1:], "pair", "Takes `car` for each a and `cdr` for each d, from right to left.", "(cadr '(1 2 3)) => 2", nil)
	d.makeForName = makeAccessorFunc
	return d
}

func makeAccessorFunc(name string) function {
	return func(_ *Context, args []value.Value) (value.Value, error) {
		v := args[0]
		for i := len(name) - 2; i > 0; i-- {
			switch {
			case !v.IsPair():
				return value.Null, fmt.Errorf("%s has no such part", describeValue(args[0]))
			case name[i] == 'a':
				v = v.Car()
			default:
				v = v.Cdr()
			}
		}
		return v, nil
	}
}
