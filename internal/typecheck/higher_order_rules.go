package typecheck

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/types"
)

// maxFoldIterations is how often the procedure of a fold is evaluated before its result is taken to be anything.
const maxFoldIterations = 4

// getElement returns the type of the items of the list args[index]. They depend on whatever the list depends on.
func (call *Call) getElement(index int) *types.Type {
	return call.args[index].Element().WithFlags(call.args[index].Flags())
}

// Maps is the rule of map.
func Maps(call *Call) *types.Type {
	elements := make([]*types.Type, len(call.args)-1)
	for i := range elements {
		elements[i] = call.getElement(i + 1)
	}
	return types.ListOf(call.invoke(call.args[0], elements...))
}

// Iterates is the rule of a function that calls a procedure on the items of a list, and whose result is as rule says.
// Its arguments are the procedure and the list; rule sees the list alone.
func Iterates(rule Rule) Rule {
	return func(call *Call) *types.Type {
		resultType := call.invoke(call.args[0], call.getElement(1))
		call.args = call.args[1:]
		return rule(call).WithFlags(resultType.Flags())
	}
}

// TakesAnyItem is the rule of a function that returns one item of a list.
func TakesAnyItem(call *Call) *types.Type { return call.args[0].Element() }

// FindsEntryByTest is the rule of assf.
func FindsEntryByTest(call *Call) *types.Type {
	entry := call.getElement(1)
	resultType := call.invoke(call.args[0], entry.Car().WithFlags(entry.Flags()))
	return types.Join(entry, types.Of(types.False)).WithFlags(resultType.Flags())
}

// Sorts is the rule of a function whose two arguments are a list, at listIndex, and the procedure that compares its items.
func Sorts(listIndex int) Rule {
	return func(call *Call) *types.Type {
		element := call.getElement(listIndex)
		return types.ListOf(element).WithFlags(call.invoke(call.args[1-listIndex], element, element).Flags())
	}
}

// Folds is the rule of foldl and foldr. It finds a type of the accumulator that a further step does not change.
func Folds(call *Call) *types.Type {
	procedure, accumulator, element := call.args[0], call.args[1], call.getElement(2)
	suppressed := *call
	suppressed.ctx.isSuppressed = true
	isStable := false
	for i := 0; i < maxFoldIterations && !isStable; i++ {
		next := types.Join(accumulator, suppressed.invoke(procedure, element, accumulator))
		isStable = types.Equal(next, accumulator)
		accumulator = next
	}
	if !isStable {
		accumulator = call.checker.unknown
	}
	call.invoke(procedure, element, accumulator)
	return accumulator
}

// Applies is the rule of apply.
func Applies(call *Call) *types.Type {
	last := len(call.args) - 1
	procedure, fixed, list := call.args[0], call.args[1:last], call.args[last].Restrict(types.List)
	null := propagateNull(call.args[last])
	if list == nil && !call.args[last].Kinds().IsOnly(types.Nulls) {
		return call.reportFailure(*call.explainMismatch(last, "", Param{types.List, "a list as the last argument"}))
	}
	if list == nil {
		return null
	}
	if items, isKnown := list.Items(); isKnown {
		return types.Join(call.invoke(procedure, slices.Concat(fixed, items)...), null)
	}
	counts := call.listSpreadCounts(procedure, len(fixed))
	if counts == nil {
		return call.checker.skipCall()
	}
	result := null
	for i, count := range counts {
		callCopy := *call
		callCopy.ctx.isSuppressed = callCopy.ctx.isSuppressed || i > 0
		result = types.Join(result, callCopy.invoke(procedure, slices.Concat(fixed, slices.Repeat([]*types.Type{call.getElement(last)}, count))...))
	}
	return result
}

// listSpreadCounts returns lengths for a list of further arguments that together cover every result of procedure, the
// most representative first, or nil if there are none. fixedCount arguments precede the list.
func (call *Call) listSpreadCounts(procedure *types.Type, fixedCount int) []int {
	callees, isKnown := procedure.Callees()
	if !isKnown || len(callees) != 1 {
		return nil
	}
	switch callee := callees[0].(type) {
	case closure:
		if !callee.lambda.Rest {
			return []int{max(len(callee.lambda.Params)-fixedCount, 0)}
		}
	case functionName:
		f := call.checker.Functions[string(callee)]
		if f == nil || f.MaxArgs >= 0 || slices.ContainsFunc(f.Params, func(p Param) bool { return p.Kinds.Intersects(types.Collection | types.Procedure) }) {
			return nil
		}
		if fixedCount >= f.MinArgs {
			return []int{1, 0}
		}
		return []int{f.MinArgs - fixedCount}
	}
	return nil
}
