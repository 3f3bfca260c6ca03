package engine

import (
	"errors"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// result is the outcome of one cell.
type result struct {
	rowstate.ValueState
	// err says why the cell failed or is pending.
	err error
	// postings replace those of the row's state if hasPostings.
	postings    []ledger.Posting
	hasPostings bool
	// keepsColumn leaves the column as the table has it.
	keepsColumn bool
	// phase is the one that the cell's source should have.
	phase rowstate.Phase
	// isTestPending is true if frozen_when has no result yet. isUncertain is true if the frozen value that the cell keeps may be out of date.
	isTestPending, isUncertain bool
}

var errRowCycle = errors.New("it depends on itself: the rows form a loop through their foreign keys")

// evaluateRow evaluates a row, and passes on whatever that changes for its parents and children.
func (b *batch) evaluateRow(r *row) {
	b.evaluateCells(r)
	r.isModified = true
	if r.isCorrupt || b.eval.awaitsDerivation {
		return
	}
	for _, kind := range edgeKinds {
		kind.publish(b, r)
	}
	if len(r.table.plan.State.Sources) > 0 && !r.isUnposted {
		r.isUnposted = true
		b.unposted = append(b.unposted, r)
	}
}

func (b *batch) evaluateCells(r *row) {
	cells := r.table.plan.Cells
	if r.results == nil {
		r.results = b.arena.results.Take(max(len(cells), 1))[:len(cells)]
	}
	r.subscriptions, r.freezingSubscriptions = r.subscriptions[:0], r.freezingSubscriptions[:0]
	r.pluginErr = nil
	b.eval.awaitsDerivation = false
	if r.inputs == nil {
		clear(r.results)
		return
	}
	for i, c := range cells {
		r.results[i] = result{}
		b.evaluateCell(r, c, &r.results[i])
		if c.IsDerivationSource {
			b.updateDerivationSource(r, c, &r.results[i])
		}
	}
}

func (b *batch) evaluateCell(r *row, c *plan.Cell, res *result) {
	if c.Script == nil {
		res.Status = rowstate.Known
		res.hasPostings = true
		return
	}
	b.startEvaluation(r, &c.Node, c)
	var err error
	switch {
	case r.isCorrupt:
		res.keepsColumn = true
		err = rowstate.ErrCorrupt
	case c.Test != nil:
		err = b.evaluateFreezableCell(r, c, res)
	default:
		err = b.runScript(c, res)
	}
	err = b.deferOnOutage(err)
	if c.Cycle != 0 && res.phase != rowstate.Frozen {
		res.Marker = b.eval.marker.Next(c.Bound.Version, r.key)
		if res.Marker == rowstate.CycleDetected {
			err = withPosition(errRowCycle, err)
		}
	}
	if c.Column >= 0 && !res.keepsColumn && !errors.Is(err, errPending) {
		err = b.applyWriteRejection(r, c, res, err)
	}
	b.setStatus(c, res, err)
}

func (b *batch) setStatus(c *plan.Cell, res *result, err error) {
	if err == nil {
		res.Status = rowstate.Known
		return
	}
	res.err = err
	res.hasPostings = false
	if res.phase == rowstate.FreezePending {
		res.phase = rowstate.FreezeBlocked
	}
	if errors.Is(err, errPending) {
		res.Status = rowstate.Pending
		res.keepsColumn = true
		return
	}
	res.Status, res.Value = rowstate.Failed, value.Null
	res.keepsColumn = res.keepsColumn || res.phase == rowstate.Frozen || c.Column >= 0 && c.Bound.Column.NotNull
	b.stats[c.Script.Index].ErrorCount++
}

// deferOnOutage makes err pending if a plugin is unavailable, so that nothing stored changes. The
// row is retried until the plugin recovers, or until binding marks the script broken.
func (b *batch) deferOnOutage(err error) error {
	if err == nil || !errors.Is(err, plugin.ErrUnavailable) {
		return err
	}
	b.deferRow(b.eval.row, b.eval.node.IsHistory)
	return errors.Join(errPending, err)
}

// withPosition gives cause the position of another error, if that has one.
func withPosition(cause, other error) error {
	if positioned, ok := errors.AsType[*evaluator.Error](other); ok {
		return &evaluator.Error{Line: positioned.Line, Col: positioned.Col, Message: cause.Error(), Cause: cause}
	}
	return cause
}

// runScript runs a cell's script, and rounds the result as storing it will.
func (b *batch) runScript(c *plan.Cell, res *result) error {
	v, err := b.runExpr(c.Script)
	if err != nil {
		return err
	}
	res.postings, res.hasPostings = b.eval.postings, c.Script.Posts
	if c.Column < 0 {
		return nil
	}
	if c.IsTransformed {
		v, err = b.handlePluginResult(b.env.Plugins.TransformValue(c.Bound.PluginTable(), c.Bound.Name, v))
		if err != nil {
			return err
		}
	}
	res.Value, err = c.Table.Reads[c.Column].Store(v)
	return err
}

func checkStorable(v value.Value) error {
	if kind := v.Kind(); kind == value.KindNumber || kind == value.KindNull {
		return nil
	}
	_, err := value.Append(nil, v)
	return err
}

// newValueState makes a value or an error fit for row state.
func newValueState(v value.Value, err error, marker rowstate.CycleMarker) rowstate.ValueState {
	if err == nil {
		err = checkStorable(v)
	}
	switch {
	case err == nil:
		return rowstate.ValueState{Status: rowstate.Known, Value: v, Marker: marker}
	case errors.Is(err, errPending):
		return rowstate.ValueState{Status: rowstate.Pending, Marker: marker}
	}
	return rowstate.ValueState{Status: rowstate.Failed, Value: value.String(FormatStoredError(err)), Marker: marker}
}

// FormatStoredError returns an error's text without its position, cut to a length that is fit to store.
func FormatStoredError(err error) string {
	text := err.Error()
	if positioned, ok := errors.AsType[*evaluator.Error](err); ok {
		text = positioned.Message
	}
	const maxLength = 2000
	if len(text) > maxLength {
		return text[:maxLength] + "..."
	}
	return text
}
