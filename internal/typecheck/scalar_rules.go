package typecheck

import (
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/types"
)

// Returns is the rule of a function that computes a new value of the given kinds.
func Returns(kinds types.Kinds) Rule {
	return func(call *Call) *types.Type { return types.DerivedFrom(kinds, call.args...) }
}

// ReturnsKindOf is the rule of a function whose result has the kind of the argument at index.
func ReturnsKindOf(index int) Rule {
	return func(call *Call) *types.Type { return types.Of(call.args[index].Kinds()) }
}

// OrElse extends rule with further kinds of result, such as #f for a search that finds nothing.
func OrElse(rule Rule, kinds types.Kinds) Rule {
	return func(call *Call) *types.Type { return types.Join(rule(call), types.Of(kinds)) }
}

// Raises is the rule of a function that never returns.
func Raises(*Call) *types.Type { return nil }

// Coalesce returns its first argument that is neither NULL nor void.
func Coalesce(call *Call) *types.Type {
	var result *types.Type
	isReached := true
	for i, arg := range call.args {
		if call.ctx.role == roleResult && isReached {
			call.checker.checkBranch(call.getNode(i), arg, call.ctx)
		}
		// An argument that is never chosen still counts, so that the result's origins do not depend on NOT NULL.
		result = types.Join(result, arg.Without(types.Absent))
		isReached = isReached && arg.Kinds().Intersects(types.Absent)
	}
	if isReached {
		return types.Join(result, types.Of(types.Null))
	}
	return result
}

// decideTest returns the booleans that a test returns for the kinds actual, if it is true for all of passing and may be for some of partial.
func decideTest(actual, passing, partial types.Kinds) *types.Type {
	var result types.Kinds
	if actual.Intersects(passing | partial) {
		result |= types.True
	}
	if actual.Intersects(^passing) {
		result |= types.False
	}
	return types.Of(result)
}

// TestsKind is the rule of a predicate that is true for every value of the kinds passing, and for some of the kinds partial.
func TestsKind(passing, partial types.Kinds) Rule {
	return func(call *Call) *types.Type {
		arg := call.args[0]
		hint := "remove the test; to test for NULL, use sql-null?"
		if passing == types.Void {
			hint = "NULL is not void; test for it with sql-null?"
		}
		call.recordNeverTrue(isSpecific(arg) && !getComparableKinds(arg).Intersects(passing|partial), hint)
		result := decideTest(arg.Kinds(), passing, partial)
		if arg.Kinds() == types.Any {
			return result
		}
		return result.WithFlags(types.FromTypeTest)
	}
}

// TestsNull is the rule of sql-null?. On a NOT NULL column it is redundant, but it is no mistake.
func TestsNull(call *Call) *types.Type { return decideTest(call.args[0].Kinds(), types.Null, 0) }

// TestsEmptyList is the rule of null?.
func TestsEmptyList(call *Call) *types.Type {
	arg := call.args[0]
	hint := "it tests for the empty list; test for NULL with sql-null?"
	if arg.Is(types.String) {
		hint += `, and for empty text with (equal? x "")`
	}
	call.recordNeverTrue(dependsOnRow(arg) && !arg.Kinds().Intersects(types.List), hint)
	return decideTest(arg.Kinds(), 0, types.List)
}

// Negates is the rule of not.
func Negates(call *Call) *types.Type {
	arg := call.args[0]
	hint := "not gives NULL for NULL, and #f for all else but #f; test for NULL with sql-null?"
	if arg.Is(types.Number) {
		hint += ", and for 0 with zero?"
	}
	isConstant := !arg.Kinds().Intersects(types.False) && arg.Kinds() != types.True && arg.Kinds() != types.Void
	call.recordNeverTrue(dependsOnRow(arg) && isConstant, hint)
	return decideTest(arg.Kinds(), types.False, 0)
}

// TestsEquality is the rule of a function that tests whether all its arguments are equal.
func TestsEquality(call *Call) *types.Type {
	call.checkMatches(call.args[0], call.args[1:], call.site)
	return types.Of(types.Boolean)
}

// findCommonKinds returns the kinds that every argument may have, and reports the call if there are none.
func (call *Call) findCommonKinds() types.Kinds {
	common := types.Any
	for i, arg := range call.args {
		if !common.Intersects(arg.Kinds()) {
			call.reportFailure(Problem{
				At: call.getNode(i), Hint: getComparisonHint(common, arg.Kinds()),
				Message: fmt.Sprintf("%s cannot compare %s with %s", call.name, common.Describe(), describeType(arg)),
			})
			return types.Any
		}
		common &= arg.Kinds()
	}
	return common
}

// Compares is the rule of a function whose arguments must have one kind, and whose result has the given kinds.
func Compares(result types.Kinds) Rule {
	return func(call *Call) *types.Type {
		call.findCommonKinds()
		return types.Of(result)
	}
}

// ChoosesExtreme is the rule of min and max.
func ChoosesExtreme(call *Call) *types.Type {
	return types.Containing(call.findCommonKinds(), call.args...)
}

// DividesMoney is the rule of money-div.
func DividesMoney(call *Call) *types.Type {
	var result types.Kinds
	divisor := call.args[1].Kinds()
	if divisor.Intersects(types.Number | types.String) {
		result |= types.Money
	}
	if divisor.Intersects(types.Money) {
		result |= types.Number
	}
	if result == 0 {
		return call.reportFailure(*call.explainMismatch(1, "", Param{types.Number | types.Money, "a number or money as the divisor"}))
	}
	return types.Of(result)
}

// AddsInterval is the rule of date-add. A date stays a date unless the interval is a time of day.
func AddsInterval(call *Call) *types.Type {
	if kinds := call.args[0].Kinds(); kinds.Intersects(types.Date) {
		return types.Of(kinds | types.Timestamp)
	}
	return types.Of(call.args[0].Kinds())
}

// ParsesTime is the rule of date-parse, whose pattern decides the kind of the result.
func ParsesTime(call *Call) *types.Type {
	literal := call.args[1].Literal()
	if literal == nil {
		return types.Of(types.Time)
	}
	kind := types.Date
	for _, directive := range strings.Split(strings.ReplaceAll(literal.Text(), "%%", ""), "%")[1:] {
		switch {
		case strings.HasPrefix(directive, "z"):
			return types.Of(types.TimestampTZ)
		case strings.IndexAny(directive, "HMSfT") == 0:
			kind = types.Timestamp
		}
	}
	return types.Of(kind)
}
