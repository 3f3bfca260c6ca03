package vet

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

const hintDiscarded = "only the last expression of a body gives its value; check the brackets, or remove this one"

// checkEffects rejects the expressions of a script whose value is discarded and that have no effect,
// and the functions that are written where an operand belongs.
func checkEffects(e *Expr, env Env, r *report) {
	d := checkDiscards(e, env, r, len(e.Inputs) == 0 && !e.Posts && !e.ReadsToday && e.Balances == nil)
	if env.NeedsEffect && len(r.problems) == 0 && !d.onEvaluation[e.Code] {
		d.addProblem(e.Code, "the script never posts, and its value is not stored", "call quantity-add or quantity-subtract; to store a value, register the script on a column")
	}
}

func checkDiscards(e *Expr, env Env, r *report, isConstant bool) *discardChecker {
	d := &discardChecker{effects: analyzeEffects(e.Code, env.Types), names: env.Names, report: r, inputs: e.Inputs, isConstant: isConstant}
	d.checkUsed(e.Code)
	for _, in := range e.Inputs {
		for _, part := range in.Aggregate.listParts() {
			checkDiscards(part, env, r, false)
		}
	}
	return d
}

// listParts returns those of the aggregate's expressions that it has. a may be nil.
func (a *Aggregate) listParts() []*Expr {
	if a == nil {
		return nil
	}
	return slices.DeleteFunc([]*Expr{a.Value, a.Where, a.GroupBy}, func(e *Expr) bool { return e == nil })
}

type discardChecker struct {
	*effects
	names  *Names
	report *report
	inputs []Input
	// isConstant is true for a script that reads and posts nothing.
	isConstant bool
}

func (d *discardChecker) addProblem(n syntax.Node, message, hint string) {
	d.report.addInfix(StageAllowList, n.Position(), message, hint)
}

// checkUsed checks an expression whose value is used.
func (d *discardChecker) checkUsed(n syntax.Node) {
	d.checkOperands(n)
	children := syntax.ListChildren(n)
	switch n := n.(type) {
	case *syntax.Begin:
		d.checkSequence(n.Items[:len(n.Items)-1])
		children = children[len(children)-1:]
	case *syntax.Call:
		if isBuiltin(n.Fn, "for-each") && !d.isConstant {
			d.checkForEach(n)
			return
		}
	}
	for _, child := range children {
		d.checkUsed(child)
	}
}

func isBuiltin(n syntax.Node, names ...string) bool {
	ref, ok := n.(*syntax.Ref)
	return ok && ref.Builtin && slices.Contains(names, ref.Name)
}

func (d *discardChecker) checkForEach(call *syntax.Call) {
	lambda, isLambda := call.Args[0].(*syntax.Lambda)
	switch {
	case d.isPureProcedure[call.Args[0]]:
		d.addProblem(call, "for-each discards the results of its procedure, which has no effect", "use map to keep the results, or fold to combine them")
	case isLambda:
		d.checkBranch(lambda.Body)
	default:
		d.checkUsed(call.Args[0])
	}
	d.checkUsed(call.Args[1])
}

// checkSequence checks consecutive expressions whose values are discarded. Of adjacent ones with no effect it reports the first.
func (d *discardChecker) checkSequence(items []syntax.Node) {
	followsProblem := false
	for _, item := range items {
		isAllowed := d.onEvaluation[item] || d.isConstant && isLabel(item)
		switch {
		case isAllowed:
			d.checkDiscarded(item)
		case !followsProblem:
			d.reportDiscarded(item)
		}
		followsProblem = !isAllowed
	}
}

// isLabel reports whether n is a quoted symbol, or a conditional of literals. A script that is a constant may discard one.
func isLabel(n syntax.Node) bool {
	isComputed := func(n syntax.Node) bool { return !isLiteral(n) }
	switch n := n.(type) {
	case *syntax.Const:
		return n.Value.Kind() == value.KindSymbol
	case *syntax.If:
		return !slices.ContainsFunc(syntax.ListChildren(n), isComputed)
	}
	return false
}

func isLiteral(n syntax.Node) bool {
	_, ok := n.(*syntax.Const)
	return ok || isBuiltin(n, "void", "sql-null")
}

func (d *discardChecker) reportDiscarded(n syntax.Node) {
	label := "this expression"
	switch n := n.(type) {
	case *syntax.Const:
		label = n.Value.Preview()
	case *syntax.Ref:
		label = syntax.FormatForMessage(n.Name)
	case *syntax.Input:
		if in := d.inputs[n.Slot]; in.Aggregate == nil && !n.Present {
			label = in.describe()
		}
	}
	d.addProblem(n, "the value of "+label+" is discarded, and it has no effect", hintDiscarded)
}

// checkBranch checks the last expression of a form whose value is discarded. A literal is accepted as a no-op.
func (d *discardChecker) checkBranch(n syntax.Node) {
	switch {
	case d.onEvaluation[n]:
		d.checkDiscarded(n)
	case !isLiteral(n):
		d.reportDiscarded(n)
	}
}

// checkDiscarded checks the parts of an expression that may have an effect, and whose value is discarded.
func (d *discardChecker) checkDiscarded(n syntax.Node) {
	switch n := n.(type) {
	case *syntax.If:
		d.checkOperands(n)
		for _, clause := range n.Clauses {
			d.checkUsed(clause.Test)
			if _, isTestValue := clause.Then.(*syntax.Ref); !isTestValue || clause.Bind == nil {
				d.checkBranch(clause.Then)
			}
		}
		d.checkBranch(n.Else)
	case *syntax.Begin:
		d.checkSequence(n.Items[:len(n.Items)-1])
		d.checkBranch(n.Items[len(n.Items)-1])
	case *syntax.Let, *syntax.And, *syntax.Or:
		d.checkOperands(n)
		children := syntax.ListChildren(n)
		for _, child := range children[:len(children)-1] {
			d.checkUsed(child)
		}
		d.checkBranch(children[len(children)-1])
	default:
		d.checkUsed(n)
	}
}

// checkOperands rejects a function that is a direct operand of n, where any value is valid but a function is never meant.
func (d *discardChecker) checkOperands(n syntax.Node) {
	var tests, operands []syntax.Node
	switch n := n.(type) {
	case *syntax.And:
		tests = n.Items[:len(n.Items)-1]
	case *syntax.Or:
		tests = n.Items[:len(n.Items)-1]
	case *syntax.If:
		for _, clause := range n.Clauses {
			tests = append(tests, clause.Test)
		}
		if len(n.Clauses) == 1 && isRightOperand(n.Else) {
			operands = []syntax.Node{n.Clauses[0].Then}
		}
	case *syntax.Call:
		if isBuiltin(n.Fn, "coalesce", "to-string", "error", "error!") && len(n.Args) > 2 {
			operands = n.Args[1 : len(n.Args)-1]
		}
	}
	for i, operand := range slices.Concat(tests, operands) {
		ref, ok := operand.(*syntax.Ref)
		if ok && ref.Builtin && d.names.isFunction(ref.Name) && (i < len(tests) || syntax.IsOperator(ref.Name)) {
			d.addProblem(ref, "the function "+ref.Name+" is used as an operand, and is not called", "put brackets around it and its arguments: ("+ref.Name+" ...)")
		}
	}
}

// isRightOperand reports whether n is certainly data: an input, or a literal that is truthy and not void.
func isRightOperand(n syntax.Node) bool {
	literal, isLiteral := n.(*syntax.Const)
	_, isInput := n.(*syntax.Input)
	return isInput || isLiteral && literal.Value.Truthy() && literal.Value.Kind() != value.KindVoid
}
