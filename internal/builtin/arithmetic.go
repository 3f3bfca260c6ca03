package builtin

import "github.com/pgsteel/pgsteel/internal/value"

func arithmeticBuiltins() manualSection {
	zero, one := value.Int(0), value.Int(1)
	return manualSection{"Arithmetic", "Every number is exact: an integer, a decimal such as `0.1`, or a fraction such as `1/3`. `2` and `2.0` are the same number.", []definition{
		def("+", "number...", "Adds.", "(+ 0.1 0.2) => 0.3", makeFoldFunc((*Context).add, zero)).withFoldingFastPath(value.AddSmall),
		def("-", "number number...", "Subtracts the rest from the first, or negates a single number.", "(- 10 2.5) => 7.5", makeFoldFunc((*Context).sub, zero)).withFoldingFastPath(value.SubSmall),
		def("*", "number...", "Multiplies.", "(* 3 19.99) => 59.97", makeFoldFunc((*Context).mul, one)).withFoldingFastPath(value.MulSmall),
		def("/", "number number...", "Divides the first by the rest, or inverts a single number. Gives a fraction; dividing by zero is an error.", "(/ 14 4) => 7/2", makeFoldFunc((*Context).div, one)).withFoldingFastPath(value.DivSmall),
		def("abs", "number", "Drops the sign.", "(abs -2.5) => 2.5", unary((*Context).abs)),
		def("add1", "number", "Adds 1.", "(add1 41) => 42", bindSecondArg((*Context).add, one)),
		def("sub1", "number", "Subtracts 1.", "(sub1 0) => -1", bindSecondArg((*Context).sub, one)),
		def("square", "number", "Multiplies a number by itself.", "(square 1.5) => 2.25", unary(square)),
		def("sum", "list", "Adds up a list of numbers.", "(sum '(5 10 20)) => 35", sum),
		def("floor", "number", "Rounds down to an integer.", "(floor -2.5) => -3", toInteger(value.Floor)),
		def("ceiling", "number", "Rounds up to an integer.", "(ceiling 2.1) => 3", toInteger(value.Ceiling)),
		def("truncate", "number", "Rounds toward zero to an integer.", "(truncate -2.9) => -2", toInteger(value.Down)),
		def("round", "number", "Rounds to the nearest integer, ties to even. To round as SQL does, use `decimal-round`.", "(round 6.5) => 6", toInteger(value.HalfEven)),
		def("zero?", "number", "Whether a number is 0.", "(zero? 0.00) => #true", hasSign(0)),
		def("positive?", "number", "Whether a number is above 0.", "(positive? 0) => #false", hasSign(1)),
		def("negative?", "number", "Whether a number is below 0.", "(negative? -1/9) => #true", hasSign(-1)),
	}}
}

// makeFoldFunc applies op from the left. With fewer than two arguments it starts from identity.
func makeFoldFunc(op operator, identity value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		if len(args) < 2 {
			return c.fold(op, identity, args)
		}
		return c.fold(op, args[0], args[1:])
	}
}

func unary(f func(*Context, value.Value) (value.Value, error)) function {
	return func(c *Context, args []value.Value) (value.Value, error) { return f(c, args[0]) }
}

func binary(op operator) function {
	return func(c *Context, args []value.Value) (value.Value, error) { return op(c, args[0], args[1]) }
}

// bindSecondArg fixes the second argument of op.
func bindSecondArg(op operator, second value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) { return op(c, args[0], second) }
}

func square(c *Context, n value.Value) (value.Value, error) { return c.mul(n, n) }

func sum(c *Context, args []value.Value) (value.Value, error) {
	items, isNull, err := c.getCheckedItems(args[0], "number")
	if isNull || err != nil {
		return value.Null, err
	}
	return c.fold((*Context).add, value.Int(0), items)
}

func toInteger(mode value.Rounding) function {
	return func(c *Context, args []value.Value) (value.Value, error) { return c.round(args[0], 0, mode) }
}

func hasSign(sign int) function {
	return predicate(func(n value.Value) bool { return n.Sign() == sign })
}
