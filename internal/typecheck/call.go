package typecheck

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/types"
)

// Functions has the type signatures of functions by name. A function that it lacks takes and returns anything.
type Functions map[string]*Function

// Function is a type signature.
type Function struct {
	// Value is set, and nothing else, for a name that is a constant.
	Value *types.Type
	// Params are the positional parameters. The last repeats if MaxArgs is -1.
	Params           []Param
	MinArgs, MaxArgs int
	// Keywords is indexed by the keyword with its prefix: "#:at".
	Keywords map[string]Param
	// Rule returns the result for arguments that the parameters accept.
	Rule Rule
	// HasEffect is true for a function that is called for more than its result, and ReadsRow for one whose result
	// depends on more than its arguments.
	HasEffect, ReadsRow bool
	// RejectsNull makes a NULL argument an error. Otherwise one that the parameter does not accept makes the result NULL.
	RejectsNull bool
	// TakesAccount says that the first argument is a ledger account, and Compares that the function is a comparison.
	TakesAccount, Compares bool
}

// Param is the type of a parameter.
type Param struct {
	Kinds types.Kinds
	// Noun describes the accepted values in a message: "a number".
	Noun string
}

// Rule computes the type of a call's result, and reports what the types of the parameters cannot express.
type Rule func(*Call) *types.Type

// Call is one evaluation of a call.
type Call struct {
	checker *checker
	ctx     context
	site    *syntax.Call
	name    string
	// args are the positional arguments, restricted to what the parameters accept by the time a Rule sees them.
	args []*types.Type
	// nodes has the code of each argument. It is nil if a function makes the call, as map does.
	nodes []syntax.Node
}

// The callees that a types.Type enumerates.
type (
	functionName string
	// ledgerFunction is one mention of a function that takes an account.
	ledgerFunction struct{ *syntax.Ref }
	closure        struct {
		lambda *syntax.Lambda
		frame  *frame
	}
)

func (c *checker) evaluateCall(n *syntax.Call, ctx context) *types.Type {
	callee := c.evaluate(n.Fn, ctx.withRole(roleOperand))
	args := make([]*types.Type, len(n.Args))
	for i, arg := range n.Args {
		args[i] = c.evaluate(arg, ctx.withRole(roleOperand))
	}
	call := Call{checker: c, ctx: ctx, site: n, args: args, nodes: n.Args}
	if callee != nil && !callee.Kinds().Intersects(types.Procedure) {
		return call.reportFailure(Problem{
			At: n.Fn, MayBeInfix: true, Hint: "remove the brackets around a value; in a call the function comes first: (+ 1 2)",
			Message: fmt.Sprintf("%s is %s, not a function", c.describeNode(n.Fn, "the first item of this call"), callee.Kinds().Describe()),
		})
	}
	return call.dispatch(callee)
}

// reportFailure reports that the call always fails, unless NULL passes through it, and returns its type.
// After a report that type is unknown, which causes no further problems.
func (call *Call) reportFailure(p Problem) *types.Type {
	if call.ctx.isLenient || call.ctx.isSuppressed {
		return types.Of(types.Null).WithFlags(types.FromRow)
	}
	p.Node = call.site
	call.checker.addFailure(call.ctx, p)
	return call.checker.unknown
}

// recordClaim records whether this evaluation finds the call constant; see diagnostics.recordClaim.
func (call *Call) recordClaim(claim Claim, p *Problem) {
	call.checker.recordClaim(call.ctx, nodeClaim{call.site, claim}, p)
}

// getNode returns the code of an argument, or the call if that is not known.
func (call *Call) getNode(index int) syntax.Node {
	if index < len(call.nodes) {
		return call.nodes[index]
	}
	return call.site
}

func (call *Call) describeArgument(index int) string {
	return call.checker.describeNode(call.getNode(index), fmt.Sprintf("argument %d", index+1))
}

// invoke evaluates a call that the function being called makes.
func (call *Call) invoke(callee *types.Type, args ...*types.Type) *types.Type {
	inner := Call{checker: call.checker, ctx: call.ctx.withRole(roleOperand), site: call.site, args: slices.Clone(args)}
	for i, arg := range args {
		inner.args[i] = arg.WithFlags(types.Generic)
	}
	if !call.checker.Budget.chargeCalls(1 + len(args)) {
		return call.checker.skipCall()
	}
	return inner.dispatch(callee)
}

// skipCall returns the result of a call that is not evaluated.
func (c *checker) skipCall() *types.Type {
	c.hasUnknownCalls = true
	return c.unknown
}

// dispatch evaluates the call for each procedure that callee may be.
func (call *Call) dispatch(callee *types.Type) *types.Type {
	if slices.Contains(call.args, nil) {
		return nil
	}
	callees, isKnown := callee.Callees()
	if !isKnown {
		return call.checker.skipCall()
	}
	var result *types.Type
	for _, procedure := range callees {
		callCopy := *call
		// The test that chooses among several procedures may also choose the arguments.
		callCopy.ctx.isLenient = callCopy.ctx.isLenient || len(callees) > 1
		switch procedure := procedure.(type) {
		case functionName:
			callCopy.name = string(procedure)
			result = types.Join(result, callCopy.evaluateFunction())
		case ledgerFunction:
			if accounts := call.checker.accounts; len(call.args) > 0 && !call.ctx.isSuppressed {
				accounts[procedure.Ref] = types.Join(accounts[procedure.Ref], call.args[0])
			}
			callCopy.name = procedure.Name
			result = types.Join(result, callCopy.evaluateFunction())
		case closure:
			result = types.Join(result, callCopy.evaluateClosure(procedure))
		}
	}
	return result.WithFlags(callee.Flags())
}

func (call *Call) evaluateClosure(callee closure) *types.Type {
	c, lambda := call.checker, callee.lambda
	fixedCount := len(lambda.Params)
	if lambda.Rest {
		fixedCount--
	}
	if len(call.args) < fixedCount || len(call.args) > fixedCount && !lambda.Rest {
		return call.reportArityError(fmt.Sprintf("the lambda at line %d, column %d", lambda.Line, lambda.Col))
	}
	if c.isGeneric || !c.Budget.chargeCalls(len(call.args)) || c.depth >= maxCallDepth || c.active[lambda] {
		return c.skipCall()
	}
	values := slices.Clone(call.args[:fixedCount])
	if lambda.Rest {
		values = append(values, types.Tuple(call.args[fixedCount:]...))
	}
	for i, t := range values {
		values[i] = t.WithFlags(types.Generic)
	}
	ctx := call.ctx.withRole(roleOperand)
	ctx.frame = &frame{callee.frame, lambda, 0, values}
	c.depth++
	c.active[lambda] = true
	result := c.evaluate(lambda.Body, ctx)
	c.active[lambda] = false
	c.depth--
	return result
}

func (call *Call) reportArityError(callee string) *types.Type {
	return call.reportFailure(Problem{Message: fmt.Sprintf("%s cannot be called with %d argument(s)", callee, len(call.args)), MayBeInfix: true})
}

func (call *Call) evaluateFunction() *types.Type {
	f := call.checker.Functions[call.name]
	if f == nil {
		if slices.ContainsFunc(call.args, mayBeKnownProcedure) {
			call.checker.skipCall()
		}
		return types.DerivedFrom(types.Any, call.args...).WithFlags(types.FromRow)
	}
	if len(call.args) < f.MinArgs || f.MaxArgs >= 0 && len(call.args) > f.MaxArgs && f.Keywords == nil {
		return call.reportArityError(call.name)
	}
	var flags types.Flags
	for _, arg := range call.args {
		flags |= arg.Flags() &^ types.IntervalSum
	}
	if f.ReadsRow {
		flags |= types.FromRow
	}
	if f.HasEffect {
		flags |= types.Generic // (and POSTING POSTING) is a way to make both
	}
	if f.Compares {
		call.checkNullComparison(flags)
	}
	accepted, mayBeNull, mismatch := call.matchArguments(f)
	if mismatch != nil {
		return call.reportFailure(*mismatch)
	}
	var result *types.Type
	if !slices.Contains(accepted, nil) {
		call.args = accepted
		if f.TakesAccount {
			call.checkAccount()
		}
		result = f.Rule(call)
	}
	if mayBeNull {
		result = types.Join(result, types.Of(types.Null))
	}
	return result.WithFlags(flags)
}

func mayBeKnownProcedure(t *types.Type) bool {
	callees, _ := t.Callees()
	return len(callees) > 0
}

// matchArguments restricts each argument to what its parameter accepts. accepted has nil for one that can only be NULL.
func (call *Call) matchArguments(f *Function) (accepted []*types.Type, mayBeNull bool, mismatch *Problem) {
	for i, arg := range call.args {
		param, keywordName := Param{Kinds: types.Any}, ""
		switch {
		case f.Keywords == nil || i < f.MaxArgs:
			param = f.Params[min(i, len(f.Params)-1)]
		case (i-f.MaxArgs)%2 == 1:
			keyword := call.args[i-1].Literal()
			if keyword == nil || f.Keywords[keyword.Text()].Kinds == 0 {
				mayBeNull = true
				break
			}
			param = f.Keywords[keyword.Text()]
			keywordName = keyword.Text()
			param.Kinds |= types.Void // as if the keyword were left out
		}
		propagated := types.Nulls &^ param.Kinds
		if f.RejectsNull {
			propagated = 0
		}
		mayBeNull = mayBeNull || arg.Kinds().Intersects(propagated)
		accepted = append(accepted, arg.Restrict(param.Kinds))
		if accepted[i] == nil && !arg.Kinds().IsOnly(propagated) {
			return nil, false, call.explainMismatch(i, keywordName, param)
		}
	}
	return accepted, mayBeNull, nil
}

// explainMismatch describes an argument that param never accepts. keyword is "" for a positional argument.
func (call *Call) explainMismatch(index int, keyword string, param Param) *Problem {
	arg := call.args[index]
	subject := call.describeArgument(index)
	if keyword != "" {
		subject = call.checker.describeNode(call.getNode(index), "its value")
		keyword = " for " + keyword
	}
	return &Problem{
		At: call.getNode(index), MayBeInfix: arg.Is(types.Procedure), Hint: call.getConversionHint(arg.Kinds(), param.Kinds),
		Message: fmt.Sprintf("%s takes %s%s, but %s is %s", call.name, param.Noun, keyword, subject, describeType(arg)),
	}
}

// checkItems reports an item of the list args[index] that param never accepts, and whether an item may be NULL.
func (call *Call) checkItems(index int, param Param) (mayBeNull bool) {
	list := call.args[index].Restrict(types.List)
	for _, item := range listCandidates(list) {
		if kinds := item.Kinds() &^ types.Nulls; kinds != 0 && !kinds.Intersects(param.Kinds) {
			call.reportFailure(Problem{
				At: call.getNode(index), MayBeInfix: item.Is(types.Procedure), Hint: call.getConversionHint(kinds, param.Kinds),
				Message: fmt.Sprintf("%s takes a list in which each item is %s, but %s contains %s", call.name, param.Noun, call.describeArgument(index), describeType(item)),
			})
			break
		}
	}
	return list.Element().Kinds().Intersects(types.Nulls)
}

// listCandidates returns the type of each item of a list if those are known, and otherwise the type of any item.
func listCandidates(list *types.Type) []*types.Type {
	if items, isKnown := list.Items(); isKnown {
		return items
	}
	return []*types.Type{list.Element()}
}
