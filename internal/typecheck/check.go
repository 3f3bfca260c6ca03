// Package typecheck infers the type of a bound expression, and finds the parts of it that always fail or that are
// constant by mistake. It does no I/O.
//
// It evaluates the code over types instead of values. A lambda is evaluated again for each call, with the types of
// that call's arguments, and a branch that a test's type rules out is skipped. The work spent on calls is bounded by
// a Budget; beyond that, and for recursion, a call may return anything.
//
// The checker is gradual: it reports only what holds for every value of a type, so an unknown type is never wrong.
// A failure is reported if one evaluation of the expression finds it. A constant test is reported only if every
// evaluation does, because a function may be written for several types.
package typecheck

import (
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Input is a column or an aggregate that the code reads.
type Input struct {
	// Name is how messages refer to the input.
	Name string
	Type *types.Type
	// IsKey is true for a column of a primary or foreign key, in which 0 means nothing special.
	IsKey bool
}

// Config is what code is checked against.
type Config struct {
	Functions Functions
	// Inputs is indexed by syntax.Input.Slot.
	Inputs []Input
	// Target, if not nil, is what receives the result.
	Target Target
	// Budget is shared by the expressions of one script, so that their number does not multiply it.
	Budget *Budget
}

// Result is what Check finds.
type Result struct {
	Type *types.Type
	// Accounts has, for each mention of a function that takes an account, the type of the accounts that it is called with.
	Accounts map[*syntax.Ref]*types.Type
	Problems []Problem
}

// Check infers the type of code, in which every free name is marked as a builtin. It is safe for concurrent use.
func Check(code syntax.Node, config Config) Result {
	c := &checker{
		Config: config, bindings: syntax.Resolve(code), nullGuards: findNullGuards(code),
		literals: map[*syntax.Const]*types.Type{}, accounts: map[*syntax.Ref]*types.Type{}, active: map[*syntax.Lambda]bool{},
		diagnostics: diagnostics{confirmed: map[nodeClaim]*Problem{}, failed: map[syntax.Node]bool{}},
	}
	sources := make([]*types.Type, len(config.Inputs))
	for i, input := range config.Inputs {
		sources[i] = input.Type
	}
	c.unknown = types.Join(types.Containing(types.Any, sources...), types.DerivedFrom(types.Any, sources...)).WithFlags(types.FromRow)
	root := context{role: roleResult}
	if _, isTest := config.Target.(TestTarget); isTest {
		root.role = roleCondition
	}
	result := c.evaluate(code, root)
	c.checkTarget(code, result)
	if c.hasUnknownCalls {
		c.isGeneric = true
		c.evaluate(code, context{isSuppressed: true})
		c.widenEscapedAccounts(code)
	}
	return Result{result, c.accounts, c.listProblems()}
}

// widenEscapedAccounts gives an unknown account to each ledger function that is passed as a value, and so may have calls that were not evaluated.
func (c *checker) widenEscapedAccounts(code syntax.Node) {
	isCalled := map[syntax.Node]bool{}
	syntax.Walk(code, func(n syntax.Node) {
		if call, ok := n.(*syntax.Call); ok {
			isCalled[call.Fn] = true
		}
	})
	syntax.Walk(code, func(n syntax.Node) {
		if ref, ok := n.(*syntax.Ref); ok && !isCalled[n] && c.takesAccount(ref) {
			c.accounts[ref] = types.Join(c.accounts[ref], c.unknown)
		}
	})
}

func (c *checker) takesAccount(ref *syntax.Ref) bool {
	return ref.Builtin && c.Functions[ref.Name] != nil && c.Functions[ref.Name].TakesAccount
}

type checker struct {
	Config
	diagnostics
	bindings   map[*syntax.Ref]syntax.Binding
	nullGuards map[syntax.Node]bool
	literals   map[*syntax.Const]*types.Type
	accounts   map[*syntax.Ref]*types.Type
	// unknown is the type of a value that was not tracked: anything, from any input.
	unknown *types.Type

	depth  int
	active map[*syntax.Lambda]bool // the lambdas being evaluated
	// hasUnknownCalls says that a lambda may have calls that were not evaluated. A second, generic pass then
	// evaluates each lambda once with unknown arguments.
	hasUnknownCalls, isGeneric bool
}

// role is what the code around an expression does with its value.
type role uint8

const (
	roleOperand   role = iota
	roleTest           // uses only whether it is true
	roleCondition      // is roleTest for a TestTarget
	roleResult         // gives it to the target
)

// context is the surroundings of one evaluation of an expression.
type context struct {
	frame *frame
	role  role
	// isLenient is set in a branch that may be dead for a reason that types do not show. Nothing in it is reported.
	isLenient bool
	// isSuppressed is set in an evaluation that a more general one supersedes. It neither reports nor refutes anything.
	isSuppressed bool
}

func (ctx context) withRole(role role) context {
	ctx.role = role
	return ctx
}

// withGuard returns the context for code that runs depending on a test of the given type.
func (ctx context) withGuard(test *types.Type) context {
	isUndecided := test.Kinds().Intersects(types.Falsy) && test.Kinds().Intersects(^types.Falsy)
	if isUndecided && (test.Flags()&types.FromRow == 0 || test.Flags()&types.FromTypeTest != 0) {
		ctx.isLenient = true
	}
	return ctx
}

// frame holds the variables that one node binds, from the Binding.Index firstIndex on.
type frame struct {
	parent     *frame
	owner      syntax.Node
	firstIndex int
	values     []*types.Type
}

func (c *checker) evaluate(n syntax.Node, ctx context) (t *types.Type) {
	switch n := n.(type) {
	case *syntax.If:
		if ctx.role != roleTest && ctx.role != roleCondition {
			return c.evaluateIf(n, ctx)
		}
		t = c.evaluateIf(n, ctx.withRole(roleOperand)) // one branch of a test may well be always true
	case *syntax.And:
		return c.evaluateAnd(n, ctx)
	case *syntax.Or:
		return c.evaluateOr(n, ctx)
	case *syntax.Begin:
		return c.evaluateBegin(n, ctx)
	case *syntax.Let:
		return c.evaluateLet(n, ctx)
	case *syntax.Const:
		t = c.evaluateLiteral(n)
	case *syntax.Input:
		t = c.Inputs[n.Slot].Type
		if n.Present {
			t = types.Of(types.Boolean).WithFlags(types.FromRow)
		}
	case *syntax.Ref:
		t = c.evaluateRef(n, ctx)
	case *syntax.Lambda:
		t = c.evaluateLambda(n, ctx)
	case *syntax.Call:
		t = c.evaluateCall(n, ctx)
	default:
		t = c.unknown
	}
	if c.depth > 0 {
		c.Budget.chargeCalls(1 + t.Size())
	}
	if t.Size() > maxFreeTypeSize && !c.Budget.chargeTypes(t.Size()) {
		t = c.unknown
	}
	switch ctx.role {
	case roleTest:
		c.checkTest(n, t, ctx)
	case roleCondition:
		c.checkTest(n, t, ctx)
		c.checkCondition(n, t, ctx)
	case roleResult:
		c.checkBranch(n, t, ctx)
	default:
	}
	return t
}

func (c *checker) evaluateLiteral(n *syntax.Const) *types.Type {
	if c.literals[n] == nil {
		c.literals[n] = types.OfValue(n.Value)
	}
	return c.literals[n]
}

func (c *checker) evaluateRef(n *syntax.Ref, ctx context) *types.Type {
	if n.Builtin {
		if f := c.Functions[n.Name]; f != nil && f.Value != nil {
			return f.Value
		}
		if c.Functions == nil {
			return c.unknown // not even the constants are known
		}
		if c.takesAccount(n) {
			return types.OfCallee(ledgerFunction{n})
		}
		return types.OfCallee(functionName(n.Name))
	}
	binding := c.bindings[n]
	for f := ctx.frame; f != nil; f = f.parent {
		if f.owner == binding.Owner {
			return f.values[binding.Index-f.firstIndex]
		}
	}
	return c.unknown
}

func (c *checker) evaluateLambda(n *syntax.Lambda, ctx context) *types.Type {
	if c.isGeneric {
		values := make([]*types.Type, len(n.Params))
		for i := range values {
			values[i] = c.unknown
		}
		c.evaluate(n.Body, context{frame: &frame{ctx.frame, n, 0, values}, isLenient: ctx.isLenient})
	}
	return types.OfCallee(closure{n, ctx.frame})
}

func (c *checker) evaluateIf(n *syntax.If, ctx context) *types.Type {
	var result *types.Type
	var flags types.Flags
	for i, clause := range n.Clauses {
		testRole := roleTest
		if clause.Bind != nil {
			testRole = roleOperand
		}
		test := c.evaluate(clause.Test, ctx.withRole(testRole))
		ctx = ctx.withGuard(test)
		flags |= test.Flags()
		if passed := test.Without(types.Falsy); passed != nil {
			branch := ctx
			if clause.Bind != nil {
				branch.frame = &frame{ctx.frame, n, i, []*types.Type{passed}}
			}
			result = types.Join(result, c.evaluate(clause.Then, branch))
		}
		if !test.Kinds().Intersects(types.Falsy) {
			return result.WithFlags(flags)
		}
	}
	return types.Join(result, c.evaluate(n.Else, ctx)).WithFlags(flags)
}

func (c *checker) evaluateAnd(n *syntax.And, ctx context) *types.Type {
	var result *types.Type
	last := len(n.Items) - 1
	for _, item := range n.Items[:last] {
		itemRole := roleTest
		switch {
		case c.nullGuards[item]:
			itemRole = roleOperand
		case ctx.role == roleCondition:
			itemRole = roleCondition
		}
		test := c.evaluate(item, ctx.withRole(itemRole))
		if test.Kinds().Intersects(types.Falsy) {
			result = types.Join(result, types.Of(types.False).WithFlags(test.Flags()))
		}
		if !test.Kinds().Intersects(^types.Falsy) {
			return result
		}
		ctx = ctx.withGuard(test)
	}
	return types.Join(result, c.evaluate(n.Items[last], ctx))
}

func (c *checker) evaluateOr(n *syntax.Or, ctx context) *types.Type {
	var result *types.Type
	var flags types.Flags
	last := len(n.Items) - 1
	for _, item := range n.Items[:last] {
		itemContext := ctx
		if ctx.role == roleResult {
			itemContext.role = roleOperand
		}
		test := c.evaluate(item, itemContext)
		passed := test.Without(types.Falsy)
		if ctx.role == roleResult {
			c.checkBranch(item, passed, ctx)
		}
		result = types.Join(result, passed)
		flags |= test.Flags()
		if !test.Kinds().Intersects(types.Falsy) {
			return result.WithFlags(flags)
		}
		ctx = ctx.withGuard(test)
	}
	return types.Join(result, c.evaluate(n.Items[last], ctx)).WithFlags(flags)
}

func (c *checker) evaluateBegin(n *syntax.Begin, ctx context) *types.Type {
	last := len(n.Items) - 1
	for _, item := range n.Items[:last] {
		if c.evaluate(item, ctx.withRole(roleOperand)) == nil {
			return nil
		}
	}
	return c.evaluate(n.Items[last], ctx)
}

func (c *checker) evaluateLet(n *syntax.Let, ctx context) *types.Type {
	// The frame is filled as the inits are evaluated. No reference resolves to a variable that is not yet set.
	ctx.frame = &frame{ctx.frame, n, 0, make([]*types.Type, len(n.Inits))}
	for i, init := range n.Inits {
		t := c.evaluate(init, ctx.withRole(roleOperand))
		if t == nil {
			return nil
		}
		ctx.frame.values[i] = t
	}
	return c.evaluate(n.Body, ctx)
}

// describeNode names an expression for a message.
func (c *checker) describeNode(n syntax.Node, fallback string) string {
	switch n := n.(type) {
	case *syntax.Input:
		if !n.Present {
			return c.Inputs[n.Slot].Name
		}
	case *syntax.Ref:
		if n.Mark == 0 {
			return syntax.FormatForMessage(n.Name)
		}
	}
	return fallback
}

// describeType names the values of t for a message: `the string "paid"`, or `a number`.
func describeType(t *types.Type) string {
	if v := t.Literal(); v != nil && v.Kind() > value.KindVoid {
		return "the " + v.TypeName() + " " + v.Preview()
	}
	return t.Kinds().Describe()
}
