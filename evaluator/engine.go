package evaluator

import (
	"fmt"
	"slices"
	"sync"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

const (
	// maxSlots bounds the stack of variables and arguments, at 12 MiB.
	maxSlots = 1 << 19
	// maxRetainedSlots is the largest stack that an engine keeps between runs.
	maxRetainedSlots = 1 << 12
)

// globals is a set of global bindings. It is immutable, so two sets are the
// same if their addresses are.
type globals struct {
	builtins []*builtin.Builtin
	slots    map[string]int // index in builtins
}

// defaultGlobals returns the globals that every engine starts with.
var defaultGlobals = sync.OnceValue(func() *globals {
	g := &globals{slots: map[string]int{}}
	for i, sig := range builtin.Signatures() {
		g.builtins = append(g.builtins, builtin.Lookup(sig.Name))
		g.slots[sig.Name] = i
	}
	return g
})

// registers are all zero between runs.
type registers struct {
	base    int      // where the current frame starts in the stack
	top     int      // where the frame of a builtin's callback may start
	current *closure // the closure of the current frame
	next    *closure // the callee of a pending tail call
}

// engine runs one program at a time.
type engine struct {
	registers
	run      builtin.Context // the row, the budgets and the decimal precision
	stack    []value.Value   // the inputs read so far, then the frames; zero past its length
	globals  *globals
	defaults *globals // what globals was when the engine was made
	runCount int
	steps    int64 // used by the last run
	panicked bool
}

func newEngine() *engine {
	e := &engine{globals: defaultGlobals(), defaults: defaultGlobals()}
	e.run.Invoke = e.invokeProcedure
	return e
}

// isDirty reports whether a run panicked, or left the globals or registers different from a new engine's.
func (e *engine) isDirty() bool {
	return e.panicked || e.globals != e.defaults || e.registers != registers{}
}

// evaluate runs p for row. It clears the stack and the context afterwards, even after a panic.
func (e *engine) evaluate(p *Program, row builtin.Row) (v value.Value, err error) {
	e.runCount++
	e.run.Row = row
	defer func() {
		if cause := recover(); cause != nil {
			e.panicked = true
			v, err = value.Null, withPosition(syntax.Start(), fmt.Errorf("internal error: %v", cause)).toPublicError()
		}
		e.steps = e.run.Steps()
		e.run.Reset()
		if cap(e.stack) > maxRetainedSlots {
			e.stack = nil
		}
		clear(e.stack)
		e.stack = e.stack[:0]
	}()
	err = e.reserveStack(p.inputCount + p.main.slotCount)
	if err == nil {
		v, err = e.execute(&p.main, p.inputCount)
	}
	if err == nil {
		err = e.run.ChargeTraversal(v) // the caller will print, compare or store it
	}
	if err != nil {
		return value.Null, withPosition(p.pos, err).toPublicError()
	}
	return v, nil
}

// execute runs c on the frame at base, and then each closure that it calls in tail position.
func (e *engine) execute(c *closure, base int) (v value.Value, err error) {
	callerBase, caller := e.base, e.current
	e.base = base
	for c != nil {
		e.current = c
		v, err = c.body(e)
		c = e.next
		e.next = nil
	}
	e.base = callerBase
	e.current = caller
	return v, err
}

// reserveStack makes the stack at least size slots long.
func (e *engine) reserveStack(size int) error {
	if size > maxSlots {
		return builtin.ErrDepth
	}
	if size > cap(e.stack) {
		e.stack = slices.Grow(e.stack, max(size, 2*cap(e.stack))-len(e.stack))
	}
	e.stack = e.stack[:max(size, len(e.stack))]
	return nil
}

// evaluateIntoSlots evaluates parts into consecutive slots of the current frame, starting at first.
func (e *engine) evaluateIntoSlots(pos syntax.Pos, first int, parts []evalFunc) error {
	if err := e.run.ChargeSteps(1 + int64(len(parts))); err != nil {
		return withPosition(pos, err)
	}
	for i, part := range parts {
		v, err := part(e) // may reallocate the stack
		if err != nil {
			return err
		}
		e.stack[e.base+first+i] = v
	}
	return nil
}
