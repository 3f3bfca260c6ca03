package evaluator

import (
	"unsafe"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Each form charges one step for each subexpression that it evaluates, so variables and constants charge none.

func (c *compiler) compileIf(n *syntax.If, p compileContext) evalFunc {
	type clause struct {
		test, then evalFunc
		binds      bool
	}
	clauses := make([]clause, len(n.Clauses))
	for i, cl := range n.Clauses {
		clauses[i] = clause{test: c.compileNode(cl.Test, p.forOperand()), binds: cl.Bind != nil}
		if cl.Bind == nil {
			clauses[i].then = c.compileNode(cl.Then, p.forResult())
			continue
		}
		c.bind(p.nextSlot, *cl.Bind)
		clauses[i].then = c.compileNode(cl.Then, p.forResult().withSlots(1))
		c.unbind(*cl.Bind)
	}
	elseBranch, pos, slot := c.compileNode(n.Else, p.forResult()), n.Pos, p.nextSlot
	return func(e *engine) (value.Value, error) {
		for i := range clauses {
			if err := e.run.ChargeSteps(1); err != nil {
				return value.Null, withPosition(pos, err)
			}
			v, err := clauses[i].test(e)
			if err != nil {
				return v, err
			}
			if v.Truthy() {
				if clauses[i].binds {
					e.stack[e.base+slot] = v
				}
				return clauses[i].then(e)
			}
		}
		return elseBranch(e)
	}
}

// compileSequence evaluates items in order until stop returns a result. Otherwise the result is the last item's.
func (c *compiler) compileSequence(pos syntax.Pos, items []syntax.Node, p compileContext, stop func(value.Value) (value.Value, bool)) evalFunc {
	first := make([]evalFunc, len(items)-1)
	for i := range first {
		first[i] = c.compileNode(items[i], p.forOperand())
	}
	last := c.compileNode(items[len(first)], p.forResult())
	return func(e *engine) (value.Value, error) {
		if err := e.run.ChargeSteps(int64(len(first)) + 1); err != nil {
			return value.Null, withPosition(pos, err)
		}
		for _, item := range first {
			v, err := item(e)
			if err != nil {
				return v, err
			}
			if result, found := stop(v); found {
				return result, nil
			}
		}
		return last(e)
	}
}

func (c *compiler) compileLet(n *syntax.Let, p compileContext) evalFunc {
	inits := make([]evalFunc, len(n.Inits))
	for i, init := range n.Inits {
		inits[i] = c.compileNode(init, p.forOperand().withSlots(i))
		if n.Sequential {
			c.bind(p.nextSlot+i, n.Names[i])
		}
	}
	if !n.Sequential {
		c.bind(p.nextSlot, n.Names...)
	}
	body, pos, slot := c.compileNode(n.Body, p.forResult().withSlots(len(inits))), n.Pos, p.nextSlot
	c.unbind(n.Names...)
	return func(e *engine) (value.Value, error) {
		if err := e.evaluateIntoSlots(pos, slot, inits); err != nil {
			return value.Null, err
		}
		return body(e)
	}
}

// closure is a function with the values of the outer variables that it uses.
type closure struct {
	value.Procedure
	*function
	captured []value.Value
}

func newClosure(f *function, captured []value.Value) value.Value {
	c := &closure{function: f, captured: captured}
	c.Impl = c
	return value.Proc(&c.Procedure)
}

func (c *compiler) compileLambda(n *syntax.Lambda) evalFunc {
	inner := newCompiler(c.source, c)
	f, reads, pos := inner.compileFunction(n), inner.captured, n.Pos
	if len(reads) == 0 {
		return compileConstant(newClosure(f, nil))
	}
	bytes := int64(unsafe.Sizeof(closure{})) + int64(len(reads))*value.Size
	return func(e *engine) (v value.Value, err error) {
		if err := e.run.Allocate(bytes); err != nil {
			return value.Null, withPosition(pos, err)
		}
		captured := make([]value.Value, len(reads))
		for i, read := range reads {
			captured[i], err = read(e)
			if err != nil {
				return value.Null, err
			}
		}
		return newClosure(f, captured), nil
	}
}
