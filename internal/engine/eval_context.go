package engine

import (
	"errors"
	"time"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// stepDuration is about what one step of a script takes. Reading a clock would cost as much as a short script.
const stepDuration = 10 * time.Nanosecond

// errPending ends a run that needs something which is not there yet. Whoever returns it has arranged for the row to be evaluated again.
var errPending = errors.New("not yet known")

// evalContext is a row as a running script sees it. It implements builtin.Row.
type evalContext struct {
	batch *batch
	row   *row
	// node is being evaluated, and cell is set if it is one.
	node *plan.Node
	cell *plan.Cell
	expr *plan.Expr
	// marker is the highest of the inputs read so far.
	marker   rowstate.CycleMarker
	postings []ledger.Posting
	profile  string
	// awaitsDerivation is true if a cell of the row has changed a column that others are derived from.
	awaitsDerivation bool
	// fatalErr is an error of the service's, not the script's. It ends the batch.
	fatalErr error
}

func (b *batch) startEvaluation(r *row, n *plan.Node, c *plan.Cell) {
	b.eval = evalContext{batch: b, row: r, node: n, cell: c, awaitsDerivation: b.eval.awaitsDerivation, fatalErr: b.eval.fatalErr}
}

func (b *batch) runExpr(e *plan.Expr) (value.Value, error) {
	ev := &b.eval
	if b.exprDurations[e.Index] > b.env.Timing.ExpressionBudget {
		b.deferRow(ev.row, ev.node.IsHistory)
		return value.Null, errPending
	}
	outer := ev.expr
	ev.expr = e
	v, err := b.env.Lease.Run(e.Program, ev)
	ev.addElapsed(time.Duration(b.env.Lease.Steps()) * stepDuration)
	ev.expr = outer
	if ev.cell != nil {
		b.stats[ev.cell.Script.Index].RunCount++
	}
	return v, err
}

func (ev *evalContext) addElapsed(took time.Duration) {
	ev.batch.exprDurations[ev.expr.Index] += took
	if ev.cell != nil {
		ev.batch.stats[ev.cell.Script.Index].Duration += took
	}
}

// retryAfterLoad has the row evaluated again in this batch, once what it has requested is loaded.
func (ev *evalContext) retryAfterLoad() error {
	ev.row.markDirty(work.NoProvenance)
	return errPending
}

// retryIfPending passes a result on, unless it waits for the server to compare strings.
func (ev *evalContext) retryIfPending(v value.Value, err error) (value.Value, error) {
	if err != nil && errors.Is(err, ordering.ErrPending) {
		return value.Null, ev.retryAfterLoad()
	}
	return v, err
}

// Input returns one of the running expression's inputs.
func (ev *evalContext) Input(slot int) (value.Value, error) {
	return ev.readOrigin(&ev.expr.Origins[slot])
}

func (ev *evalContext) readOrigin(origin *plan.Origin) (value.Value, error) {
	for _, c := range origin.UpstreamCells {
		if _, err := ev.readCell(c); err != nil {
			return value.Null, err
		}
	}
	if origin.Edge == nil {
		if ev.awaitsDerivation && ev.row.inputs.IsUnknown(origin.Column) {
			return value.Null, errPending
		}
		return ev.row.inputs.Value(origin.Column)
	}
	return getEdge(origin.Edge).read(ev)
}

// mergeMarker takes over the cycle marker of an input that lies on the same cycle.
func (ev *evalContext) mergeMarker(source *plan.Node, marker rowstate.CycleMarker) {
	if ev.node.Cycle != 0 && ev.node.Cycle == source.Cycle {
		ev.marker = max(ev.marker, marker)
	}
}

// Call calls a plugin's function.
func (ev *evalContext) Call(function string, args []value.Value) (value.Value, error) {
	v, took, err := ev.batch.env.Plugins.Call(function, args)
	ev.addElapsed(took)
	return ev.batch.handlePluginResult(v, err)
}

// handlePluginResult passes on a plugin's answer, or has the row wait for it.
func (b *batch) handlePluginResult(v value.Value, err error) (value.Value, error) {
	if err != nil && errors.Is(err, plugin.ErrPending) {
		b.awaitingPlugin = append(b.awaitingPlugin, b.eval.row)
		return value.Null, errPending
	}
	return v, err
}
