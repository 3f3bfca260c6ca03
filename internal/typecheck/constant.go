package typecheck

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

// This file finds tests and comparisons whose outcome the types decide. One that involves only literals is deliberate.

func dependsOnRow(t *types.Type) bool { return t.Flags()&types.FromRow != 0 }

// isSpecific reports whether t depends on the row and is not flagged as generic.
func isSpecific(t *types.Type) bool { return t.Flags()&(types.FromRow|types.Generic) == types.FromRow }

// checkTest finds a test that cannot fail. One that returns only #t or only void is not a value mistaken for a test.
func (c *checker) checkTest(n syntax.Node, t *types.Type, ctx context) {
	var problem *Problem
	if kinds := t.Kinds(); isSpecific(t) && !kinds.Intersects(types.Falsy) && kinds != types.True && kinds != types.Void {
		problem = &Problem{
			Hint: getTestHint(kinds), MayBeInfix: true,
			Message: fmt.Sprintf("this test is always true: %s is %s and never NULL", c.describeNode(n, "it"), kinds.Describe()),
		}
	}
	c.recordClaim(ctx, nodeClaim{n, AlwaysTrue}, problem)
}

// findNullGuards returns the operands of an and that are a column which a later operand reads too, as in
// (and $qty (> $qty 5)). Each is a test for NULL; on a NOT NULL column it is redundant, but it is no mistake.
func findNullGuards(code syntax.Node) map[syntax.Node]bool {
	guards, lastReads := map[syntax.Node]bool{}, map[int]syntax.Node{}
	var visit func(syntax.Node)
	visit = func(n syntax.Node) {
		for _, child := range syntax.ListChildren(n) {
			visit(child)
		}
		switch n := n.(type) {
		case *syntax.Input:
			lastReads[n.Slot] = n
		case *syntax.And:
			for _, item := range n.Items {
				if input, ok := item.(*syntax.Input); ok && lastReads[input.Slot] != item {
					guards[item] = true
				}
			}
		}
	}
	visit(code)
	return guards
}

// getComparableKinds returns the kinds that a value of t may validly be compared with.
func getComparableKinds(t *types.Type) types.Kinds {
	if t.Flags()&types.IntervalSum != 0 {
		return t.Kinds() | types.Number
	}
	return t.Kinds().MergeBooleans()
}

// recordNeverTrue reports, if isConstant, that the call is never true because of the kinds of its first argument.
func (call *Call) recordNeverTrue(isConstant bool, hint string) {
	if !isConstant || call.args[0].Kinds() == types.Null {
		call.recordClaim(NeverTrue, nil)
		return
	}
	call.recordClaim(NeverTrue, &Problem{
		Hint:    hint,
		Message: fmt.Sprintf("%s is never true here: %s is %s", call.name, call.describeArgument(0), call.args[0].Kinds().Describe()),
	})
}

// checkNullComparison finds a comparison with the constant sql-null.
func (call *Call) checkNullComparison(flags types.Flags) {
	isNull := func(t *types.Type) bool { return t.Kinds() == types.Null && t.Flags() == 0 }
	var problem *Problem
	if flags&types.FromRow != 0 && slices.ContainsFunc(call.args, isNull) {
		problem = &Problem{Message: call.name + " with sql-null always gives NULL", Hint: "test for NULL with sql-null?"}
	}
	call.recordClaim(NeverTrue, problem)
}

// checkMatches finds a candidate that can never equal probe. at is where the candidates are written.
func (call *Call) checkMatches(probe *types.Type, candidates []*types.Type, at syntax.Node) {
	var problems []*Problem
	for _, candidate := range candidates {
		if !dependsOnRow(probe) && !dependsOnRow(candidate) {
			continue
		}
		if problem := call.checker.findMismatch(probe, candidate); problem != nil {
			problems = append(problems, problem)
		}
	}
	if probe.Flags()&types.Generic != 0 && len(problems) < len(candidates) {
		// A function for several types may list candidates of each.
		problems = slices.DeleteFunc(problems, func(p *Problem) bool { return p.Labels == nil })
	}
	var first *Problem
	if len(problems) > 0 {
		first = problems[0]
		first.At = at
	}
	call.recordClaim(NeverMatches, first)
}

// findMismatch returns why no value of a equals one of b, NULL and void aside, or nil if one may.
func (c *checker) findMismatch(a, b *types.Type) *Problem {
	kindsA, kindsB := getComparableKinds(a)&^types.Absent, getComparableKinds(b)&^types.Absent
	if kindsA == 0 || kindsB == 0 || !c.Budget.chargeComparisons(1) {
		return nil
	}
	switch kindsA & kindsB {
	case 0:
		c.Budget.chargeComparisons(messageCost)
		return &Problem{
			Message: fmt.Sprintf("%s can never equal %s", describeOperand(a), describeOperand(b)),
			Hint:    getComparisonHint(kindsA, kindsB),
		}
	case types.String:
		if problem := c.findUnknownLabel(a, b); problem != nil {
			return problem
		}
		return c.findUnknownLabel(b, a)
	case types.List:
		itemsA, _ := a.Items()
		itemsB, _ := b.Items()
		for i := range min(len(itemsA), len(itemsB)) {
			if problem := c.findMismatch(itemsA[i], itemsB[i]); problem != nil {
				return problem
			}
		}
	default:
	}
	return nil
}

// describeOperand is describeType, but leaves out the lists that an item of an array is only if that has several dimensions.
func describeOperand(t *types.Type) string {
	if scalar := t.Without(types.List | types.Absent); scalar != nil {
		return describeType(scalar)
	}
	return describeType(t)
}

// listStrings returns all strings of t. isClosed is false if they are not a known finite set.
func (c *checker) listStrings(t *types.Type) (all []string, isClosed bool) {
	literals, isClosed := t.Strings()
	all = slices.Clone(literals)
	for _, column := range t.Origins() {
		labels := types.GetLabels(column)
		if !isClosed || labels == nil || !c.Budget.chargeComparisons(len(labels)) {
			return nil, false
		}
		all = append(all, labels...)
	}
	return all, isClosed
}

// findUnknownLabel returns a problem if enum is the value of an enum column, and no string of other is one that it can have.
func (c *checker) findUnknownLabel(enum, other *types.Type) *Problem {
	if len(enum.Origins()) == 0 {
		return nil
	}
	labels, isClosed := c.listStrings(enum)
	given, isGivenClosed := c.listStrings(other)
	if !isClosed || !isGivenClosed || len(given) == 0 || !c.Budget.chargeComparisons(len(labels)*len(given)) ||
		slices.ContainsFunc(given, func(text string) bool { return slices.Contains(labels, text) }) {
		return nil
	}
	c.Budget.chargeComparisons(messageCost)
	name := strings.TrimSuffix(enum.Origins()[0].Type.Declared, "[]")
	if len(other.Origins()) > 0 {
		return newDisjointEnumsProblem(name, other.Origins()[0])
	}
	return newLabelProblem(name, given[0], types.GetLabels(enum.Origins()[0]))
}

func newDisjointEnumsProblem(enumName string, other *catalog.Column) *Problem {
	return &Problem{Message: fmt.Sprintf("the enums %s and %s have no label in common", enumName, other.Type.Declared)}
}

func newLabelProblem(enumName, label string, labels []string) *Problem {
	return &Problem{Message: fmt.Sprintf("the enum %s has no label %s", enumName, value.String(label).Preview()), Label: label, Labels: labels}
}

// checkAccount checks the parts of the account args[0].
func (call *Call) checkAccount() {
	if call.args[0].Is(types.List) {
		call.checkItems(0, Param{types.String | types.Symbol | types.Number, "a string or a number"})
	}
	for _, part := range listCandidates(call.args[0]) {
		if v := part.Literal(); v != nil && v.Kind() == value.KindSymbol && strings.HasPrefix(v.Text(), "$") {
			call.reportFailure(Problem{
				Claim: Misleading, At: call.getNode(0), Hint: `build the account with list, as in (list "stock" $sku)`,
				Message: fmt.Sprintf("%s is quoted, so the account has that text and not the column's value", syntax.FormatForMessage(v.Text())),
			})
		}
	}
}
