// Package evaluator runs vetted scripts, each run within a budget of steps, depth and memory, on
// engines that retain no state between runs.
//
// A script is compiled once to a tree of Go closures. Variables and arguments live in slots of one
// stack, at offsets fixed by the compiler, so arithmetic allocates nothing. Variables are immutable,
// so a lambda captures them by value. A call in tail position overwrites the caller's frame with its
// arguments and returns; the loop in engine.execute then runs the callee, on the same Go stack.
package evaluator

import (
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// Program is a compiled expression. It is immutable, and any number of goroutines may run it.
type Program struct {
	main       closure
	inputCount int
	pos        syntax.Pos
}

// Compile prepares an expression that vet.Check returned, or a part of one of its aggregates.
func Compile(e *vet.Expr) *Program {
	c := newCompiler(e, nil)
	main := c.compileFunction(&syntax.Lambda{Body: e.Code})
	return &Program{main: closure{function: main}, inputCount: len(e.Inputs), pos: e.Code.Position()}
}

// evalFunc is a compiled expression. Its error is always a *runtimeError.
//
// The constructors of the hottest closures are marked go:noinline, because Go inlines nothing in a
// closure whose constructor it has inlined.
type evalFunc func(e *engine) (value.Value, error)

// function is a compiled lambda.
type function struct {
	body       evalFunc
	paramCount int // with the rest parameter, if there is one
	isVariadic bool
	slotCount  int // the size of its frame
}

// compileContext describes the position of an expression within its function.
type compileContext struct {
	nextSlot int  // the first slot of the frame that is not in use
	depth    int  // number of enclosing expressions, each of which is a Go frame
	isTail   bool // the expression is in tail position
}

// forOperand returns the context of a subexpression that is not in tail position.
func (p compileContext) forOperand() compileContext {
	return compileContext{nextSlot: p.nextSlot, depth: p.depth + 1}
}

// forResult returns the context of a subexpression whose value is the result of the expression.
func (p compileContext) forResult() compileContext {
	return compileContext{nextSlot: p.nextSlot, depth: p.depth + 1, isTail: p.isTail}
}

// withSlots returns p with n more slots in use.
func (p compileContext) withSlots(n int) compileContext {
	p.nextSlot += n
	return p
}

// compiler compiles the body of one lambda.
type compiler struct {
	source    *vet.Expr
	outer     *compiler
	locals    map[syntax.Ident][]int // a name's slots, innermost last
	captures  map[syntax.Ident]int   // index in closure.captured
	captured  []evalFunc             // reads each captured variable in the outer function
	slotCount int
}

func newCompiler(source *vet.Expr, outer *compiler) *compiler {
	return &compiler{source: source, outer: outer, locals: map[syntax.Ident][]int{}, captures: map[syntax.Ident]int{}}
}

func (c *compiler) compileFunction(n *syntax.Lambda) *function {
	c.bind(0, n.Params...)
	body := c.compileNode(n.Body, compileContext{nextSlot: len(n.Params), isTail: true})
	return &function{body: body, paramCount: len(n.Params), isVariadic: n.Rest, slotCount: c.slotCount}
}

// bind assigns consecutive slots to ids, starting at slot.
func (c *compiler) bind(slot int, ids ...syntax.Ident) {
	for i, id := range ids {
		c.locals[id] = append(c.locals[id], slot+i)
	}
	c.slotCount = max(c.slotCount, slot+len(ids))
}

func (c *compiler) unbind(ids ...syntax.Ident) {
	for _, id := range ids {
		c.locals[id] = c.locals[id][:len(c.locals[id])-1]
	}
}

func (c *compiler) compileNode(n syntax.Node, p compileContext) evalFunc {
	switch n := n.(type) {
	case *syntax.Const:
		return compileConstant(n.Value)
	case *syntax.Input:
		return compileInput(n)
	case *syntax.Ref:
		if n.Builtin {
			return c.compileGlobal(n)
		}
		return c.compileVariable(n)
	case *syntax.If:
		return c.compileIf(n, p)
	case *syntax.And:
		return c.compileSequence(n.Pos, n.Items, p, func(v value.Value) (value.Value, bool) { return value.Bool(false), !v.Truthy() })
	case *syntax.Or:
		return c.compileSequence(n.Pos, n.Items, p, func(v value.Value) (value.Value, bool) { return v, v.Truthy() })
	case *syntax.Begin:
		return c.compileSequence(n.Pos, n.Items, p, func(v value.Value) (value.Value, bool) { return v, false })
	case *syntax.Let:
		return c.compileLet(n, p)
	case *syntax.Lambda:
		return c.compileLambda(n)
	case *syntax.Call:
		return c.compileCall(n, p)
	}
	return compileError(n.Position(), errors.New("this form was not vetted"))
}

func compileConstant(v value.Value) evalFunc {
	return func(*engine) (value.Value, error) { return v, nil }
}

func compileError(pos syntax.Pos, err error) evalFunc {
	return func(*engine) (value.Value, error) { return value.Null, withPosition(pos, err) }
}

// compileInput caches each input at the bottom of the stack, because the work of a Row is not charged
// to the budget. NULL marks an empty slot, so a NULL input is read on every use.
//
//go:noinline
func compileInput(n *syntax.Input) evalFunc {
	slot, pos := n.Slot, n.Pos
	read := func(e *engine) (value.Value, error) {
		if v := e.stack[slot]; !v.IsNull() {
			return v, nil
		}
		v, err := e.run.Row.Input(slot)
		if err != nil {
			return value.Null, withPosition(pos, err)
		}
		e.stack[slot] = v
		return v, nil
	}
	if !n.Present {
		return read
	}
	return func(e *engine) (value.Value, error) {
		v, err := read(e)
		return value.Bool(!v.IsNull()), err
	}
}

func (c *compiler) compileGlobal(n *syntax.Ref) evalFunc {
	if slot, ok := defaultGlobals().slots[n.Name]; ok {
		if rule := c.source.AccountRules[n]; rule != "" {
			return compileConstant(defaultGlobals().builtins[slot].WithAccountRule(rule))
		}
		return func(e *engine) (value.Value, error) { return e.globals.builtins[slot].Value, nil }
	}
	if sig, ok := c.source.Plugins[n.Name]; ok {
		return compileConstant(value.Proc(&value.Procedure{Name: n.Name, Impl: &sig}))
	}
	return compileError(n.Pos, fmt.Errorf("%s is on the allow-list but is neither a builtin nor a plugin's", n.Name))
}

func (c *compiler) compileVariable(n *syntax.Ref) evalFunc {
	if slots := c.locals[n.Ident]; len(slots) > 0 {
		slot := slots[len(slots)-1]
		return func(e *engine) (value.Value, error) { return e.stack[e.base+slot], nil }
	}
	if c.outer == nil {
		return compileError(n.Pos, fmt.Errorf("%s is not bound", n.Name))
	}
	i, ok := c.captures[n.Ident]
	if !ok {
		i = len(c.captured)
		c.captures[n.Ident] = i
		c.captured = append(c.captured, c.outer.compileVariable(n))
	}
	return func(e *engine) (value.Value, error) { return e.current.captured[i], nil }
}
