package evaluator

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

const (
	// formsPerLevel is how many nested forms fit in one level of the depth budget.
	formsPerLevel = 4
	// pluginSteps is the step cost of one plugin call, which bounds the number of calls in a run.
	pluginSteps = 200
)

// callSite is a call in a script. Its arguments occupy argCount frame slots from firstSlot.
type callSite struct {
	pos                 syntax.Pos
	firstSlot, argCount int
	depthCost           int // depth budget that the caller's Go frames use during the call
}

func (c *compiler) compileCall(n *syntax.Call, p compileContext) evalFunc {
	s := &callSite{pos: n.Pos, firstSlot: p.nextSlot, argCount: len(n.Args), depthCost: 1 + p.depth/formsPerLevel}
	c.slotCount = max(c.slotCount, s.firstSlot+s.argCount)
	args := make([]evalFunc, len(n.Args))
	for i, arg := range n.Args {
		args[i] = c.compileNode(arg, p.forOperand().withSlots(i))
	}
	if ref, ok := n.Fn.(*syntax.Ref); ok && ref.Builtin && c.source.AccountRules[ref] == "" {
		if slot, ok := defaultGlobals().slots[ref.Name]; ok {
			return s.compileBuiltinCall(slot, args)
		}
	}
	return s.compileProcedureCall(c.compileNode(n.Fn, p.forOperand()), args, p.isTail)
}

func (s *callSite) compileBuiltinCall(slot int, args []evalFunc) evalFunc {
	switch b := defaultGlobals().builtins[slot]; {
	case b.Fast != nil && len(args) == 2:
		return s.compileFastCall(slot, args[0], args[1])
	case b.Folds && len(args) == 3:
		return s.compileTernaryFold(slot, args[0], args[1], args[2])
	case b.Folds && len(args) > 3:
		return s.compileFoldingCall(slot, args)
	}
	return func(e *engine) (value.Value, error) {
		if err := e.evaluateIntoSlots(s.pos, s.firstSlot, args); err != nil {
			return value.Null, err
		}
		return s.callBuiltin(e, e.globals.builtins[slot])
	}
}

// compileFastCall stores the two arguments on the stack only if the builtin's fast path fails.
//
//go:noinline
func (s *callSite) compileFastCall(slot int, left, right evalFunc) evalFunc {
	return func(e *engine) (value.Value, error) {
		a, err := left(e)
		if err != nil {
			return a, err
		}
		b, err := right(e)
		if err != nil {
			return b, err
		}
		f := e.globals.builtins[slot]
		if v, ok := f.Fast(a, b); ok && e.run.ChargeSteps(2) == nil {
			return v, nil
		}
		e.stack[e.base+s.firstSlot], e.stack[e.base+s.firstSlot+1] = a, b
		return s.callBuiltin(e, f)
	}
}

// compileTernaryFold is compileFastCall for three arguments.
//
//go:noinline
func (s *callSite) compileTernaryFold(slot int, first, second, third evalFunc) evalFunc {
	return func(e *engine) (value.Value, error) {
		a, err := first(e)
		if err != nil {
			return a, err
		}
		b, err := second(e)
		if err != nil {
			return b, err
		}
		c, err := third(e)
		if err != nil {
			return c, err
		}
		f := e.globals.builtins[slot]
		v, ok := f.Fast(a, b)
		if ok {
			v, ok = f.Fast(v, c)
		}
		if ok && e.run.ChargeSteps(4) == nil {
			return v, nil
		}
		values := s.getArguments(e)
		values[0], values[1], values[2] = a, b, c
		return s.callBuiltin(e, f)
	}
}

//go:noinline
func (s *callSite) compileFoldingCall(slot int, args []evalFunc) evalFunc {
	return func(e *engine) (value.Value, error) {
		if err := e.evaluateIntoSlots(s.pos, s.firstSlot, args); err != nil {
			return value.Null, err
		}
		f, values := e.globals.builtins[slot], s.getArguments(e)
		accumulator := values[0]
		for _, v := range values[1:] {
			var ok bool
			accumulator, ok = f.Fast(accumulator, v)
			if !ok {
				return s.callBuiltin(e, f)
			}
		}
		return accumulator, nil
	}
}

func (s *callSite) getArguments(e *engine) []value.Value {
	return e.stack[e.base+s.firstSlot:][:s.argCount:s.argCount]
}

func (s *callSite) callBuiltin(e *engine, b *builtin.Builtin) (value.Value, error) {
	if err := e.run.Enter(s.depthCost); err != nil {
		return value.Null, withPosition(s.pos, err)
	}
	top := e.top
	e.top = e.base + s.firstSlot + s.argCount
	v, err := b.Call(&e.run, s.getArguments(e))
	e.top = top
	e.run.Leave(s.depthCost)
	if err != nil {
		return value.Null, withPosition(s.pos, err)
	}
	return v, nil
}

// compileProcedureCall compiles a call of the procedure that fn evaluates to.
//
//go:noinline
func (s *callSite) compileProcedureCall(fn evalFunc, args []evalFunc, tail bool) evalFunc {
	return func(e *engine) (value.Value, error) {
		f, err := fn(e)
		if err == nil {
			err = e.evaluateIntoSlots(s.pos, s.firstSlot, args)
		}
		if err != nil {
			return value.Null, err
		}
		v, err := s.dispatchCall(e, f, tail)
		if err != nil {
			return value.Null, withPosition(s.pos, err)
		}
		return v, nil
	}
}

func (s *callSite) dispatchCall(e *engine, f value.Value, tail bool) (value.Value, error) {
	proc := f.Procedure()
	if proc == nil {
		return value.Null, fmt.Errorf("%s is not a function", f.Preview())
	}
	switch callee := proc.Impl.(type) {
	case *builtin.Builtin:
		return s.callBuiltin(e, callee)
	case *closure:
		if tail {
			if err := e.setUpFrame(callee, e.base, s.getArguments(e)); err != nil {
				return value.Null, err
			}
			e.next = callee
			return value.Null, nil
		}
		return e.callClosure(callee, e.base+s.firstSlot, s.getArguments(e), s.depthCost)
	}
	return e.invokeProcedure(proc, s.getArguments(e))
}

// invokeProcedure calls a lambda or a plugin function. Higher-order builtins use it for callbacks.
func (e *engine) invokeProcedure(proc *value.Procedure, args []value.Value) (value.Value, error) {
	switch callee := proc.Impl.(type) {
	case *closure:
		return e.callClosure(callee, e.top, args, 1)
	case *vet.Signature:
		return e.callPlugin(callee, args)
	}
	return value.Null, fmt.Errorf("%s cannot be called", value.Proc(proc).Preview())
}

func (e *engine) callClosure(c *closure, base int, args []value.Value, depthCost int) (value.Value, error) {
	if err := e.setUpFrame(c, base, args); err != nil {
		return value.Null, err
	}
	if err := e.run.Enter(depthCost); err != nil {
		return value.Null, err
	}
	v, err := e.execute(c, base)
	e.run.Leave(depthCost)
	return v, err
}

// setUpFrame reserves a stack frame for c at base and copies args into it. The frame may overlap args.
func (e *engine) setUpFrame(c *closure, base int, args []value.Value) error {
	if err := e.run.ChargeSteps(2 + int64(len(args))); err != nil {
		return err
	}
	if err := e.reserveStack(base + c.slotCount); err != nil {
		return err
	}
	if c.isVariadic || len(args) != c.paramCount {
		return e.setUpVariadicFrame(c, base, args)
	}
	copy(e.stack[base:], args)
	return nil
}

func (e *engine) setUpVariadicFrame(c *closure, base int, args []value.Value) error {
	sig := vet.Signature{Name: "the lambda", MinArgs: c.paramCount, MaxArgs: c.paramCount}
	if c.isVariadic {
		sig.MinArgs, sig.MaxArgs = c.paramCount-1, -1
	}
	if err := sig.CheckCount(len(args)); err != nil {
		return err
	}
	fixedCount := sig.MinArgs
	if err := e.run.Allocate(int64(len(args)-fixedCount) * value.Size); err != nil {
		return err
	}
	rest := value.List(slices.Clone(args[fixedCount:]))
	copy(e.stack[base:], args[:fixedCount])
	e.stack[base+fixedCount] = rest
	return nil
}

func (e *engine) callPlugin(sig *vet.Signature, args []value.Value) (value.Value, error) {
	if err := sig.CheckCount(len(args)); err != nil {
		return value.Null, err
	}
	if err := e.run.ChargeSteps(pluginSteps); err != nil {
		return value.Null, err
	}
	// args is cloned because the Row may retain it until the batch of plugin calls is sent.
	args = slices.Clone(args)
	if err := e.run.ChargeTraversal(value.List(args)); err != nil {
		return value.Null, err
	}
	v, err := e.run.Row.Call(sig.Name, args)
	if err != nil {
		return value.Null, err
	}
	return v, e.run.ChargeTraversal(v)
}
