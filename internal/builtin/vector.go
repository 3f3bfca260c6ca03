package builtin

import "github.com/pgsteel/pgsteel/internal/value"

func vectorBuiltins() manualSection {
	const part = "vector [start:index] [end:index]"
	return manualSection{"Vectors", "Vectors are immutable: each function returns a new one.", []definition{
		def("immutable-vector vector-immutable", "any...", "Makes a vector.", "(immutable-vector 1 2) => #(1 2)", makeCollectFunc(value.Vector)),
		def("make-immutable-vector", "count:index [fill:any]", "Repeats a value, void unless given.", "(make-immutable-vector 3 'x) => #(x x x)", makeVector),
		def("list->vector", "list", "A list's items as a vector.", "(list->vector '(6 7)) => #(6 7)", makeConvertFunc(value.Vector)),
		def("vector->list immutable-vector->list", part, "A vector's items as a list.", "(vector->list #(6 7 8 9) 1 3) => (7 8)", makeConvertFunc(value.List)),
		def("immutable-vector-copy", part, "The items from start up to but not including end.", "(immutable-vector-copy #(6 7 8) 1) => #(7 8)", makeConvertFunc(value.Vector)),
		def("vector-length", "vector", "The number of items.", "(vector-length #(6 7 8)) => 3", pure(length)),
		def("vector-ref", "vector index", "The item at an index.", "(vector-ref #(6 7) 1) => 7", binary(vectorRef)),
		def("immutable-vector-set", "vector index any", "Replaces the item at an index.", "(immutable-vector-set #(6 7) 1 'x) => #(6 x)", vectorSet),
		def("immutable-vector-push", "vector any", "Puts a value at the end.", "(immutable-vector-push #(6) 7) => #(6 7)", makePushFunc(value.Vector)),
		def("vector-push-front", "vector any", "Puts a value in front.", "(vector-push-front #(6) 5) => #(5 6)", vectorPushFront),
		def("immutable-vector-rest", "vector", "All but the first item.", "(immutable-vector-rest #(6 7)) => #(7)", bindSecondArg(vectorDrop, value.Int(1))),
		def("immutable-vector-take", "vector count:index", "The first items, or as many as there are.", "(immutable-vector-take #(6 7 8) 2) => #(6 7)", binary(vectorTake)),
		def("immutable-vector-drop", "vector count:index", "All but the first items.", "(immutable-vector-drop #(6 7 8) 2) => #(8)", binary(vectorDrop)),
		def("immutable-vector-append", "vector...", "Joins vectors.", "(immutable-vector-append #(6) #(7 8)) => #(6 7 8)", vectorAppend),
	}}
}

// getItemRange returns the items of args[0] within the optional start and end that follow it.
func (c *Context) getItemRange(args []value.Value) ([]value.Value, error) {
	start, end, err := parseBounds(args[1:], args[0].Len())
	if err != nil {
		return nil, err
	}
	items, err := c.getItems(args[0])
	if err != nil {
		return nil, err
	}
	return items[start:end], nil
}

func makeConvertFunc(build sequenceConstructor) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		items, err := c.getItemRange(args)
		return build(items), err
	}
}

func makeVector(c *Context, args []value.Value) (value.Value, error) {
	items, err := c.makeItems(asIndex(args[0]))
	for range cap(items) {
		items = append(items, getOptionalArg(args, 1, value.Void))
	}
	return value.Vector(items), err
}

func vectorRef(_ *Context, vector, i value.Value) (value.Value, error) {
	if asIndex(i) >= vector.Len() {
		return value.Null, indexOutOfRangeError(asIndex(i), vector.Len())
	}
	return vector.Items()[asIndex(i)], nil
}

func vectorSet(c *Context, args []value.Value) (value.Value, error) {
	if _, err := vectorRef(c, args[0], args[1]); err != nil {
		return value.Null, err
	}
	old, i := args[0].Items(), asIndex(args[1])
	items, err := c.concat(old[:i], args[2:], old[i+1:])
	return value.Vector(items), err
}

func vectorPushFront(c *Context, args []value.Value) (value.Value, error) {
	items, err := c.concat(args[1:], args[0].Items())
	return value.Vector(items), err
}

func vectorTake(_ *Context, vector, count value.Value) (value.Value, error) {
	return value.Vector(vector.Items()[:min(asIndex(count), vector.Len())]), nil
}

func vectorDrop(_ *Context, vector, count value.Value) (value.Value, error) {
	return value.Vector(vector.Items()[min(asIndex(count), vector.Len()):]), nil
}

func vectorAppend(c *Context, args []value.Value) (value.Value, error) {
	items, err := c.concatSequences(args)
	return value.Vector(items), err
}
