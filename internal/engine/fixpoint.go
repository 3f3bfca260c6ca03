package engine

import (
	"cmp"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// A fixpoint takes at most maxRounds, and at least minRounds however slow they are. What is dirty after that is queued.
const minRounds, maxRounds = 3, 2000

// maxSpeculativeRows is the most rows for which a round trip costs more than reading parents that may turn out unchanged.
const maxSpeculativeRows = 16

// hasWork reports whether any row is dirty, or any fan-out waits to be expanded.
func (b *batch) hasWork() bool {
	return len(b.fanOuts.pending) > 0 || slices.ContainsFunc(b.tables, func(tb *tableBatch) bool { return tb != nil && len(tb.dirty) > 0 })
}

// evaluateToFixpoint evaluates dirty rows until there are none. It is the only loop that does.
func (b *batch) evaluateToFixpoint() error {
	if !b.hasWork() {
		return nil
	}
	for round := 0; b.hasWork() || b.waitForPlugins(); round++ {
		if round >= maxRounds || round >= minRounds && b.env.Reader.GetElapsed() > b.env.Timing.ReadPhaseTimeout {
			b.postponeRemainingWork()
			break
		}
		for _, tb := range b.tables {
			if tb != nil && len(tb.dirty) > 0 {
				if err := b.evaluateDirtyRows(tb); err != nil {
					return err
				}
			}
		}
		if err := b.expandFanOuts(); err != nil {
			return err
		}
	}
	if len(b.awaitingPlugin) > 0 {
		b.env.Plugins.Flush(0)
	}
	for _, r := range b.awaitingPlugin {
		b.deferRow(r, r.table.plan.IsHistory)
	}
	b.awaitingPlugin = nil
	// Counts of distinct values must be right in every state that is stored.
	return b.load()
}

// waitForPlugins reports whether plugins have answered, and then marks the rows that asked as dirty.
func (b *batch) waitForPlugins() bool {
	if len(b.awaitingPlugin) == 0 {
		return false
	}
	hasAnswers, took := b.env.Plugins.Flush(max(b.env.Timing.PluginWaitTimeout-b.pluginWait, 0))
	b.pluginWait += took
	if hasAnswers {
		for _, r := range b.awaitingPlugin {
			r.markDirty(work.NoProvenance)
		}
		b.awaitingPlugin = nil
	}
	return hasAnswers
}

// deferRow has a row evaluated again in a later batch, after a delay.
func (b *batch) deferRow(r *row, isOrdered bool) {
	r.isDeferred = true
	b.setOrdered(r, isOrdered)
}

func (b *batch) setOrdered(r *row, isOrdered bool) {
	r.isOrdered = r.isOrdered || isOrdered
	b.hasOrderedWork = b.hasOrderedWork || isOrdered
}

// postponeRemainingWork leaves what is dirty to the queue. The rows stay dirty, and so are never listed again.
func (b *batch) postponeRemainingWork() {
	for _, tb := range b.tables {
		if tb == nil {
			continue
		}
		for _, r := range tb.dirty {
			b.setOrdered(r, tb.plan.IsHistory)
		}
		tb.dirty = nil
	}
	for _, f := range b.fanOuts.pending {
		b.queueFanOut(f)
	}
	b.fanOuts.pending = nil
}

// admitDirtyRows returns those of a table's dirty rows that the batch can evaluate. The others stay dirty.
func (b *batch) admitDirtyRows(tb *tableBatch) (rows []*row, err error) {
	t := tb.plan
	rows = slices.DeleteFunc(tb.dirty, func(r *row) bool {
		switch {
		case tb.isLocked || len(b.job.Retry.DeferredRows) > 0 && b.job.Retry.DeferredRows[r.getID()]:
			b.deferRow(r, t.IsHistory && !r.needsReload)
		case r.isReserved || tb.reservedCount < b.job.RowLimits[t.Index]:
			b.reserveRow(r)
			return false
		case b.commitCount > 1:
			err = &TooLargeError{CommitCount: b.commitCount}
		default:
			b.setOrdered(r, t.IsHistory)
		}
		return true
	})
	tb.dirty = nil
	return rows, err
}

// evaluateDirtyRows evaluates the rows of one table that are dirty now.
func (b *batch) evaluateDirtyRows(tb *tableBatch) error {
	rows, err := b.admitDirtyRows(tb)
	if err != nil {
		return err
	}
	if err := b.load(); err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(r *row) bool {
		r.isDirty = b.resolveInputs(r)
		if !r.isDirty {
			r.results = nil
		}
		return !r.isDirty
	})
	if len(tb.rowsToDerive) > 0 {
		if err := b.load(); err != nil {
			return err
		}
	}
	for _, r := range rows {
		b.prefetchDependencies(r)
		if len(rows) <= maxSpeculativeRows {
			b.prefetchParentRows(r)
		}
	}
	if err := b.load(); err != nil {
		return err
	}
	tb.sortTree(rows)
	for _, r := range rows {
		r.isDirty = false
		b.evaluateRow(r)
	}
	return b.eval.fatalErr
}

// sortTree orders the rows of a table that refers to itself: leaves first in one pass and roots
// first in the next. Aggregates then climb, and lookups descend, a whole tree in a single pass.
func (tb *tableBatch) sortTree(rows []*row) {
	i := slices.IndexFunc(tb.plan.Links, func(l *plan.Link) bool { return l.Parent == tb.plan })
	if i < 0 {
		return
	}
	for _, r := range rows {
		r.depth = 0
	}
	for _, r := range rows {
		var path []*row
		for ; r != nil && r.isDirty && r.inputs != nil && r.depth == 0; r = tb.rowsByKey[r.inputs.Parents[i]] {
			r.depth = 1
			path = append(path, r)
		}
		for n, descendant := range path {
			descendant.depth = int32(len(path) - n)
			if r != nil {
				descendant.depth += r.depth
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(a.depth, b.depth) })
	link := tb.plan.Links[i]
	if !tb.isDescending && len(link.Aggregates) > 0 {
		slices.Reverse(rows)
	}
	tb.isDescending = !tb.isDescending && link.HasLookups
}
