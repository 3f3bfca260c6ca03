package engine

import (
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Evaluating a cell only proposes a phase. A row thaws and freezes once a fixpoint has confirmed that,
// since a row can be evaluated several times on the way there, with some inputs new and others not.

// evaluateFreezableCell evaluates a cell that has a frozen_when.
func (b *batch) evaluateFreezableCell(r *row, c *plan.Cell, res *result) error {
	source := *r.state.GetSource(c.Source.ID)
	res.phase = source.Phase
	if source.Phase == rowstate.Open && b.mayBeFrozenAlready(r, c, &source) {
		res.phase = rowstate.Preexisting
	}
	test, err := b.runExpr(c.Test)
	isThawSuspended := source.Has(rowstate.HasNewKey) && b.isMidCommit || source.Has(rowstate.ThawDeferred)
	if err == nil && !test.Truthy() && b.backfill != nil && c.TestReadsRowSet && c.AwaitsPosters() {
		// The test may pass once the balances are complete.
		res.isTestPending, r.awaitsRescan = true, true
		res.isUncertain = source.Phase == rowstate.Frozen
		isThawSuspended = isThawSuspended || source.Phase == rowstate.Frozen
	}
	switch {
	case err == nil && !test.Truthy() && !isThawSuspended:
		res.phase = rowstate.Open
		if source.Phase == rowstate.Frozen && !r.isThawing {
			r.isThawing = true
			b.thawing = append(b.thawing, r)
		}
		return b.runScript(c, res)
	case res.phase == rowstate.Frozen:
		// Only a test that is known to fail thaws a row.
		return r.keepFrozenValue(c, &source, res)
	case err != nil:
		res.keepsColumn = res.phase == rowstate.Preexisting
		res.isTestPending = errors.Is(err, errPending)
		// The position is left out, as it is not one in the script.
		return &evaluator.Error{Message: "frozen_when: " + FormatStoredError(err), Cause: err}
	case res.phase == rowstate.Preexisting:
		return b.adoptPreexistingValue(r, c, &source, res)
	}
	res.phase = rowstate.FreezePending
	subscriptionCount := len(r.subscriptions)
	err = b.runScript(c, res)
	r.freezingSubscriptions = append(r.freezingSubscriptions, r.subscriptions[subscriptionCount:]...)
	r.subscriptions = r.subscriptions[:subscriptionCount]
	if err != nil {
		return err
	}
	return checkStorable(res.Value)
}

// mayBeFrozenAlready reports whether a row has a value or postings from before the script knew it by its key.
func (b *batch) mayBeFrozenAlready(r *row, c *plan.Cell, source *rowstate.Source) bool {
	isBackfilling := c.Bound.State == script.Backfilling
	if !isBackfilling && c.Table.State.RescanReason != plan.ReasonKeyReplaced || isKnownOpen(c, source) {
		return false
	}
	if len(source.Postings) > 0 {
		return true
	}
	if c.Column < 0 || !r.differsFromTable(c, value.Null) {
		return false
	}
	// In a row that was written after the registration, a column's default does not count as a value.
	return !c.Bound.Column.HasDefault || !isBackfilling || !b.isNewerThan(r.current, c.Bound)
}

// isKnownOpen reports whether the cell's frozen_when has been evaluated for a row that is open.
func isKnownOpen(c *plan.Cell, source *rowstate.Source) bool {
	return source.SeenVersion != 0 && (source.SeenVersion == c.Bound.Version || source.SeenVersion == c.Bound.SameTestVersion)
}

// adoptPreexistingValue keeps what a row that passes its test held before registration. What it lacks is computed once.
func (b *batch) adoptPreexistingValue(r *row, c *plan.Cell, source *rowstate.Source, res *result) error {
	res.isUncertain = b.isAdoptionUncertain(r, c, source)
	lacksValue := c.Column >= 0 && !r.differsFromTable(c, value.Null)
	if lacksValue || c.Script.Posts && len(source.Postings) == 0 {
		res.keepsColumn = !lacksValue
		if err := b.runScript(c, res); err != nil {
			return err
		}
		res.hasPostings = res.hasPostings && len(source.Postings) == 0
	}
	res.phase = rowstate.Frozen
	if lacksValue {
		return checkStorable(res.Value)
	}
	return r.keepFrozenValue(c, source, res)
}

// keepFrozenValue gives a frozen cell its recorded value, so that any other write to it is put back.
// The table's value takes its place after a change of the column's type, or if it was written while no script was registered.
func (r *row) keepFrozenValue(c *plan.Cell, source *rowstate.Source, res *result) (err error) {
	if c.Column < 0 {
		return nil
	}
	isRegisteredAnew := !c.Bound.Replacement && source.SeenVersion != c.Bound.Version && r.differsFromTable(c, value.Null)
	if source.Has(rowstate.HasValue) && source.TypeHash == c.TypeHash && !isRegisteredAnew {
		res.Value = source.Value
		return nil
	}
	res.keepsColumn = true
	if r.current == nil {
		return errPending
	}
	res.Value, err = r.current.Value(c.Column)
	return err
}

func recordFrozenValue(r *row, c *plan.Cell, source *rowstate.Source, v value.Value) {
	if c.Column < 0 || checkStorable(v) != nil {
		return
	}
	source.Flags |= rowstate.HasValue
	source.Value, source.TypeHash = v, c.TypeHash
	source.SetFlags(rowstate.Unwritten, c.Table.Partitioned && r.current == nil)
}

// updatePhase gives a source the phase that its cell has proposed, short of thawing and freezing. It reports whether the row may post.
func (b *batch) updatePhase(r *row, c *plan.Cell, source *rowstate.Source, res *result) (mayPost bool) {
	if c.Test == nil {
		source.Phase, source.Flags, source.SeenVersion, source.PassedLSN = rowstate.Open, 0, 0, 0
		return true
	}
	if source.Phase == rowstate.Frozen && res.phase == rowstate.Open {
		return false
	}
	b.updatePassedLSN(r, c, source, res)
	oldPhase := source.Phase
	source.Phase = res.phase
	source.SeenVersion = c.Bound.Version
	if b.reason == plan.ReasonRecompute {
		source.SetFlags(rowstate.AmbiguousMove, false)
	}
	switch res.phase {
	case rowstate.Open:
		source.Flags &= rowstate.AmbiguousMove
		if !c.Script.Posts {
			source.Flags = 0 // An open row has the same value whichever row it is.
		}
	case rowstate.Frozen:
		source.SetFlags(rowstate.Detached|rowstate.Deleted, false)
		source.SetFlags(rowstate.HasNewKey, source.Has(rowstate.HasNewKey) && b.isMidCommit)
		if res.Status == rowstate.Known {
			recordFrozenValue(r, c, source, res.Value)
		}
	case rowstate.FreezeBlocked:
		// An input that stays unknown after the commit, as during a recompute, will have a later value.
		if res.Status == rowstate.Pending && !b.isMidCommit && !b.isOrderBlocked() && c.Bound.State == script.Live && !b.hasWork() {
			source.Flags |= rowstate.Uncertain
		}
		// The script may have succeeded in one of the missed commits.
		if isHistoryLost(c) {
			source.Flags |= rowstate.Uncertain
		}
	case rowstate.FreezePending:
		b.prepareFreeze(r, c, source, oldPhase)
	}
	return true
}

// markPossibleRefreeze lists the frozen cells of r that depend on a table whose rows changed in a gap. Only the net
// change shows, and it is also that of a row which was reopened, corrected and frozen again.
func (r *row) markPossibleRefreeze(changed *plan.Table) {
	for _, c := range r.table.plan.Cells {
		if c.Test == nil || !c.CanThaw || !slices.Contains(c.HistoryTables, changed) {
			continue
		}
		if source := r.state.GetSource(c.Source.ID); source.Phase == rowstate.Frozen {
			source.Flags |= rowstate.Uncertain
		}
	}
}

// recordChangeInGap follows a change of r's inputs from previous, which is nil for a new row, while its table's history is lost.
func (r *row) recordChangeInGap(previous, inputs *relation.Row) {
	t := r.table.plan
	if !t.State.HistoryLost || t.InputField == nil || !t.InputField.IsReady {
		return
	}
	isUpdated := previous != nil && inputs != nil && haveKnownInputsChanged(t, previous, inputs)
	r.hasChangedInGap = r.hasChangedInGap || isUpdated || (previous == nil) != (inputs == nil)
	if isUpdated {
		r.markPossibleRefreeze(t)
	}
}

func isHistoryLost(c *plan.Cell) bool {
	return slices.ContainsFunc(c.HistoryTables, func(t *plan.Table) bool { return t.State.HistoryLost })
}

// prepareFreeze lists a row that passes its test as freezing, unless its inputs may lack changes or postings that a rescan has yet to find.
func (b *batch) prepareFreeze(r *row, c *plan.Cell, source *rowstate.Source, oldPhase rowstate.Phase) {
	if c.TestReadsDate && b.committedAt != 0 && b.mayHaveStaleDate() {
		// The row may have been due to freeze at midnight, before this commit.
		source.Flags |= rowstate.Uncertain
	}
	mayWait := b.isReloading || oldPhase == rowstate.Provisional
	if isHistoryLost(c) || b.backfill != nil && c.AwaitsPosters() || mayWait && slices.ContainsFunc(c.HistoryTables, (*plan.Table).HasGap) {
		source.Phase = rowstate.Provisional
		r.awaitsRescan = r.awaitsRescan || oldPhase != rowstate.Provisional || r.isFromQueue
		if isHistoryLost(c) || r.hasRewrittenKey && oldPhase != rowstate.Provisional {
			source.Flags |= rowstate.Uncertain
		}
	} else if !r.isFreezing {
		r.isFreezing = true
		b.freezing = append(b.freezing, r)
	}
}

// freezeRows freezes the rows that pass their test at the end of a commit, with all their inputs up to date.
func (b *batch) freezeRows() {
	for _, r := range b.freezing {
		r.isFreezing = false
		if !r.isSettled() || r.inputs == nil {
			continue
		}
		for i, c := range r.table.plan.Cells {
			if c.Test == nil {
				continue
			}
			if source := r.state.GetSource(c.Source.ID); source.Phase == rowstate.FreezePending && r.results[i].Status == rowstate.Known {
				source.Phase = rowstate.Frozen
				r.results[i].phase = rowstate.Frozen
				if b.isResumingFreezes() && b.mayHaveOldScriptResults(r, c) {
					source.Flags |= rowstate.Uncertain
				}
				b.resolvePassedLSN(c, source)
				recordFrozenValue(r, c, source, r.results[i].Value)
			}
		}
	}
	b.freezing = b.freezing[:0]
}

// applyCorrection applies a call of steel.set_frozen_value. Corrections follow the other changes of their commit. That of an open row has no effect.
func (b *batch) applyCorrection(ch *change, c *commit) error {
	if b.isMidCommit {
		if err := b.finishCommit(); err != nil {
			return err
		}
	}
	r := ch.row
	for _, cell := range ch.table.Cells {
		if cell.Test == nil || cell.Column < 0 || cell.Bound.Column.Number != ch.layout.Columns[0] || ch.inputs == nil {
			continue
		}
		v, err := ch.inputs.Value(cell.Column)
		if source := r.state.GetSource(cell.Source.ID); err == nil && (source.Phase != rowstate.Open || source.PassedLSN != 0) {
			// An open row with a PassedLSN has no result of frozen_when yet.
			source.SetFlags(rowstate.Uncertain, source.Phase == rowstate.Open)
			source.Phase, source.PassedLSN = rowstate.Frozen, 0
			source.SeenVersion = cell.Bound.Version
			recordFrozenValue(r, cell, source, v)
			r.isModified = true
		}
	}
	r.markDirty(c.segment.Provenance)
	b.isMidCommit = c.lsn != 0
	return nil
}
