package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// Until a backfill ends, a row that passes its test may need rows that have no stored inputs yet. It takes them from the table, or waits
// for the backfill. Either can give it later inputs than its commit's. So its source records that commit as PassedLSN, each history
// table records its latest change as ChangedLSN, and the row is listed as uncertain if any ChangedLSN is later than its PassedLSN.

func (tb *tableBatch) recordChange(lsn uint64) { tb.changedLSN = max(tb.changedLSN, lsn) }

// isNewerThan reports whether a version of a row was written by a transaction that began after a script's registration.
func (b *batch) isNewerThan(version *relation.Row, registration *script.Bound) bool {
	xmax := b.env.Reader.GetSnapshot().Xmax
	age := uint64(version.Xmin - uint32(registration.XID))
	return age != 0 && registration.XID < xmax && age < xmax-registration.XID
}

// predatesBackfill reports whether the table's row is as it was at every commit since the backfill began.
func (b *batch) predatesBackfill(r *row) bool {
	return b.backfill != nil && r.current != nil && !b.isNewerThan(r.current, b.backfill)
}

// recordTableRead follows a read of r's inputs from the table, which shows commits that may not be applied yet.
func (b *batch) recordTableRead(r *row) {
	tb := r.table
	r.hasTableValues = !tb.plan.IsHistory
	if isAtSnapshot := b.hasAppliedKeys && b.job.Join != nil; tb.plan.IsHistory && b.backfill != nil && !isAtSnapshot && !b.predatesBackfill(r) {
		tb.recordChange(b.env.Reader.GetSnapshot().LSN)
		// The commit that wrote this version will find nothing left to do.
		r.provenance = r.provenance.Merge(work.Provenance{Generation: b.job.Backlog.OldestGeneration})
	}
}

// isAfterRegistration reports whether the commit that is being applied came after a script's registration.
func (b *batch) isAfterRegistration(registration *script.Bound) bool {
	return b.historyLSN > registration.LSN && b.commitXID != uint32(registration.XID)
}

// recordHistoryChange follows a change that has given its row new inputs in place of previous.
func (b *batch) recordHistoryChange(ch *change, previous *relation.Row) {
	r := ch.row
	isRelevant := true
	switch {
	case !ch.table.IsHistory:
		return
	case ch.Op == work.Insert && ch.oldRow == nil:
		r.insertedLSN = b.historyLSN
		b.markNewRowOpen(r)
		isRelevant = b.mayAffectOlderRows(r)
	case ch.Op == work.Update && ch.oldRow == nil && previous != nil:
		isRelevant = haveInputsChanged(ch.table, previous, ch.inputs, nil)
	}
	if isRelevant && (b.backfill == nil || b.isAfterRegistration(b.backfill)) {
		r.table.recordChange(b.historyLSN)
	}
}

// markNewRowOpen keeps the values of a row that was inserted after a registration from counting as frozen before it.
func (b *batch) markNewRowOpen(r *row) {
	for _, c := range r.table.plan.Cells {
		if c.Test == nil || c.Bound.State != script.Backfilling || !b.isAfterRegistration(c.Bound) {
			continue
		}
		if source := r.state.GetSource(c.Source.ID); source.Phase == rowstate.Open {
			source.SeenVersion, source.PassedLSN = c.Bound.Version, 0
		}
	}
}

// mayAffectOlderRows reports whether an inserted row can change an input of a row from an earlier commit.
func (b *batch) mayAffectOlderRows(r *row) bool {
	t := r.table.plan
	return t.HasHistoryPoster || slices.ContainsFunc(t.Links, func(l *plan.Link) bool {
		if !slices.ContainsFunc(l.Aggregates, func(a *plan.Aggregate) bool { return a.IsHistory }) {
			return false
		}
		key := r.inputs.Parents[l.Index]
		parent := b.getTable(l.Parent).rowsByKey[key]
		return key != "" && (parent == nil || parent.insertedLSN != b.historyLSN)
	})
}

// getPassedLSN returns the earliest commit in which a row may have begun to pass its test, if it is not known to fail it now.
// It returns 0 if no backfill affects the cell, or if the row has passed since before the registration.
func (b *batch) getPassedLSN(r *row, c *plan.Cell, source *rowstate.Source) uint64 {
	if b.backfill == nil || source.PassedLSN != 0 {
		return source.PassedLSN
	}
	switch backfill := c.GetBackfill(); {
	case backfill == nil:
	case c.TestReadsRowSet && (c.AwaitsPosters() || c.Bound.State == script.Backfilling && c.Bound.SameTestVersion == 0):
		// A deleted row that had no stored inputs does not tell which rows' tests it has affected.
		return max(backfill.LSN, 1)
	case b.isCausedByCommitAfter(r, backfill):
		return max(b.historyLSN, 1)
	case c.Bound.State == script.Live && source.Phase == rowstate.Open:
		// The new results of another script have made the test pass.
		return max(backfill.LSN, 1)
	}
	return 0
}

// isCausedByCommitAfter reports whether r is evaluated for a change that came after a registration, and not for a rescan.
func (b *batch) isCausedByCommitAfter(r *row, registration *script.Bound) bool {
	if registration == nil || r.getProvenance().IsBackfill || b.reason != "" && b.reason != plan.ReasonBackfill {
		return false
	}
	return b.isAfterRegistration(registration) || b.hasChangedAfter(b.job.Plan.Tables, registration.LSN)
}

// updatePassedLSN follows the evaluation of a cell, before its source takes the new phase.
func (b *batch) updatePassedLSN(r *row, c *plan.Cell, source *rowstate.Source, res *result) {
	if res.isUncertain {
		source.Flags |= rowstate.Uncertain
	}
	if source.Phase == rowstate.Frozen || res.phase == rowstate.Open && !res.isTestPending {
		source.PassedLSN = 0
		return
	}
	source.PassedLSN = b.getPassedLSN(r, c, source)
	if res.phase == rowstate.FreezeBlocked && res.Status == rowstate.Failed {
		b.resolvePassedLSN(c, source)
	} else if res.phase == rowstate.Frozen {
		source.PassedLSN = 0
	}
}

// resolvePassedLSN lists a row whose script now has a result, if that may not be the result as of its PassedLSN.
func (b *batch) resolvePassedLSN(c *plan.Cell, source *rowstate.Source) {
	if source.PassedLSN != 0 && b.hasChangedAfter(c.HistoryTables, source.PassedLSN) {
		source.Flags |= rowstate.Uncertain
	}
	source.PassedLSN = 0
}

func (b *batch) hasChangedAfter(tables []*plan.Table, lsn uint64) bool {
	return slices.ContainsFunc(tables, func(t *plan.Table) bool { return t.IsHistory && b.getTable(t).changedLSN > lsn })
}

// isNeededByChild reports whether a child has referred to the row in this batch, or waits for one of its lookup values.
func (r *row) isNeededByChild() bool {
	return r.isReferenced || slices.ContainsFunc(r.state.LookupValues, func(state rowstate.ValueState) bool { return state.Status == rowstate.Pending })
}

// skipUnrecordedRow is for a row with no stored inputs, which a commit that is not applied yet may have inserted or updated.
func (b *batch) skipUnrecordedRow(r *row) {
	for _, c := range r.table.plan.Cells {
		if c.Test != nil {
			source := r.state.GetSource(c.Source.ID)
			source.PassedLSN = b.getPassedLSN(r, c, source)
			r.isModified = r.isModified || source.PassedLSN != 0
		}
	}
}

// isAdoptionUncertain reports whether a row holds other results than its script's, and may have passed its test only after the registration.
func (b *batch) isAdoptionUncertain(r *row, c *plan.Cell, source *rowstate.Source) bool {
	lsn := b.getPassedLSN(r, c, source)
	if !isHistoryLost(c) && (lsn == 0 || !b.hasChangedAfter(c.HistoryTables, lsn-1)) {
		return false
	}
	if !b.predatesBackfill(r) && (isHistoryLost(c) || b.hasChangedAfter(c.HistoryTables, lsn)) {
		return true
	}
	var res result
	err := b.runScript(c, &res)
	b.eval.postings = nil
	return err != nil || c.Column >= 0 && r.differsFromTable(c, res.Value) ||
		len(source.Postings) > 0 && len(ledger.Difference(source.Postings, ledger.NormalizePostings(res.postings, source.FirstPostedAt))) > 0
}

// mayHaveUnrecordedReaders reports whether a commit may have changed a frozen_when of children that have never looked up r's value.
func (b *batch) mayHaveUnrecordedReaders(r *row, v *plan.LookupValue, l *plan.Link) bool {
	return v.IsOrdered && l.Child.IsHistory && l.Child.State.RescanPhase != "" && r.insertedLSN == 0 && b.isCausedByCommitAfter(r, b.backfill)
}

// mayHaveOldScriptResults reports whether a row that freezes may read results that the backfill of another script has yet to replace.
// Rows that have passed their test since before their own script's registration are too many to pull for.
func (b *batch) mayHaveOldScriptResults(r *row, c *plan.Cell) bool {
	return b.backfill != nil && c.Test != nil && c.ReadsReplacedResults() && (c.Bound.State == script.Live || r.state.GetSource(c.Source.ID).PassedLSN != 0)
}
