// Package builtin holds the functions that scripts may call. One table provides the allow-list's
// signatures, the evaluator's implementations and the manual's text.
//
// Every function charges its run's Context before it does the work, which bounds a script's time and
// memory. Costs depend only on the arguments, so whether a script fits its budget is deterministic.
package builtin

import (
	"errors"
	"fmt"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
)

// The budgets of one run.
const (
	// MaxSteps bounds time; a step is about 10 ns.
	MaxSteps = 10_000_000
	// MaxDepth bounds the levels of Enter that are open at once, and so the Go stack.
	MaxDepth = 50_000
	// MaxBytes bounds all that a run allocates, whether or not it keeps it.
	MaxBytes = 64 << 20
)

// The errors of a run that has used up a budget.
var (
	ErrSteps  = fmt.Errorf("the script needs more than its budget of %d steps; look for endless recursion, or a huge list or number", MaxSteps)
	ErrDepth  = errors.New("the script's calls nest deeper than its budget allows; look for endless recursion")
	ErrMemory = fmt.Errorf("the script needs more than its budget of %d MiB of memory; look for a huge list, string or number", MaxBytes>>20)
)

// Row is a run's interface to its inputs, the clock, the ledger and plugins. Its errors end the run
// and stay visible to errors.Is and errors.As.
type Row interface {
	// Input returns the value of vet.Expr.Inputs[slot]. It is called only when the script reaches the input.
	Input(slot int) (value.Value, error)
	// Today returns the current date in zone.
	Today(zone *time.Location) value.Value
	// Balance reads the ledger. The profile "" is the script's own.
	Balance(profile, account string) (value.Value, error)
	// Post records a posting of a signed amount; at is Null, a date, a timestamp or a timestamptz. rule is
	// "" or one of vet.Expr.AccountRules.
	Post(account, rule string, amount, at value.Value) error
	// Call calls a plugin's function.
	Call(function string, args []value.Value) (value.Value, error)
}

// Context is the state of one run, for one goroutine. The evaluator sets Invoke once and Row for each run, and calls
// Reset after each run.
type Context struct {
	// Row is the row that the run computes.
	Row Row
	// Invoke calls a procedure that is not a Builtin, for higher-order builtins. It must neither retain
	// nor modify args. Builtin.Call returns its error unwrapped.
	Invoke func(proc *value.Procedure, args []value.Value) (value.Value, error)

	steps, bytes int64
	depth        int
	places       int
	hasPlaces    bool
	accountRule  string
}

// Reset restores the budgets and clears the row and the decimal precision.
func (c *Context) Reset() { *c = Context{Invoke: c.Invoke} }

// Precision returns the places that set-precision chose, if it has been called.
func (c *Context) Precision() (places int, ok bool) { return c.places, c.hasPlaces }

// Steps returns the steps used since Reset.
func (c *Context) Steps() int64 { return min(c.steps, MaxSteps) }

// ChargeSteps charges steps to the budget, before the work is done.
func (c *Context) ChargeSteps(steps int64) error {
	c.steps += min(steps, MaxSteps+1)
	if c.steps > MaxSteps {
		return ErrSteps
	}
	return nil
}

// Allocate charges bytes to the memory budget, and the time to fill and collect them to the step budget.
func (c *Context) Allocate(bytes int64) error {
	if bytes > MaxBytes-c.bytes {
		return ErrMemory
	}
	c.bytes += bytes
	return c.ChargeSteps(2 + bytes/16)
}

// Enter adds levels to the recursion depth; a level is about 1 KiB of Go stack. Unless it fails, the
// caller must call Leave with the same levels.
func (c *Context) Enter(levels int) error {
	if c.depth+levels > MaxDepth {
		return ErrDepth
	}
	c.depth += levels
	return nil
}

// Leave closes levels that Enter opened.
func (c *Context) Leave(levels int) { c.depth -= levels }

// ChargeTraversal charges for comparing, printing or encoding v. Call it before a value leaves a run,
// since shared structure can make a small value very expensive to traverse.
func (c *Context) ChargeTraversal(v value.Value) error {
	size, err := value.EstimateSize(v, MaxSteps-c.steps)
	if err != nil {
		return err
	}
	return c.ChargeSteps(size)
}

// makeItems charges for and returns an empty slice with capacity n.
func (c *Context) makeItems(n int) ([]value.Value, error) {
	if err := c.Allocate(int64(min(n, MaxBytes)) * value.Size); err != nil {
		return nil, err
	}
	return make([]value.Value, 0, n), nil
}

// getItems returns the items of a list, vector or set, charging for a pass over them and for any copy.
func (c *Context) getItems(v value.Value) ([]value.Value, error) {
	if !v.Contiguous() {
		if err := c.Allocate(int64(v.Len()) * value.Size); err != nil {
			return nil, err
		}
	}
	if err := c.ChargeSteps(int64(v.Len())); err != nil {
		return nil, err
	}
	return v.Items(), nil
}

// unprefixedError marks an error that Builtin.Call returns without prefixing the builtin's name.
type unprefixedError struct{ error }

// applyProcedure calls a procedure for a higher-order builtin.
func (c *Context) applyProcedure(f value.Value, args []value.Value) (v value.Value, err error) {
	if err := c.Enter(2); err != nil {
		return value.Null, unprefixedError{err}
	}
	proc := f.Procedure()
	if b, ok := proc.Impl.(*Builtin); ok {
		v, err = b.Call(c, args)
	} else {
		err = c.ChargeSteps(1)
		if err == nil {
			v, err = c.Invoke(proc, args)
		}
	}
	c.Leave(2)
	if err != nil {
		return value.Null, unprefixedError{err}
	}
	return v, nil
}
