package types

// GetOperandKinds returns the kinds of value that an aggregate operation accepts. Each skips NULL and void.
func GetOperandKinds(op string) Kinds {
	switch op {
	case "sum", "avg":
		return Number | Money | Interval
	case "any", "all":
		return Boolean
	case "min", "max":
		return ^(Absent | JSONNull | Pair | Hash | Set | Procedure)
	case "list", "count-distinct":
		return ^(Absent | Procedure)
	}
	return ^Absent
}

// OfAggregate returns the type of an aggregate over values of the type operand, which rows and exists ignore.
func OfAggregate(op string, operand *Type) *Type {
	operand = operand.Restrict(GetOperandKinds(op))
	var result *Type
	switch op {
	case "sum":
		if operand.Is(Interval) {
			return Of(Interval).WithFlags(FromRow | IntervalSum)
		}
		result = Of(operand.Kinds() | Number) // the sum of no amounts of money is the number 0
	case "avg":
		result = Of(operand.Kinds() | Null)
	case "min", "max":
		result = Join(operand, Of(Null))
	case "any", "all", "exists":
		result = Of(Boolean)
	case "list":
		result = ListOf(operand)
	case "count", "count-distinct", "rows":
		result = Of(Number)
	default:
		result = Containing(Any, operand)
	}
	return result.WithFlags(FromRow)
}

// OfGroups returns the type of a grouped aggregate: a list of (key value).
func OfGroups(key, aggregate *Type) *Type { return ListOf(Tuple(key, aggregate)).WithFlags(FromRow) }
