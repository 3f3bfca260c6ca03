package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
)

// thawRows thaws the frozen rows that fail their test, and reports whether there were any. While ordered work is queued they wait for it.
func (b *batch) thawRows() (hasThawed bool) {
	b.thawing = slices.DeleteFunc(b.thawing, func(r *row) bool {
		if !r.isSettled() {
			r.isThawing = false
			return true
		}
		failsTest := false
		for i, c := range r.table.plan.Cells {
			if c.Test == nil || r.inputs == nil || r.results[i].phase != rowstate.Open || r.state.GetSource(c.Source.ID).Phase != rowstate.Frozen {
				continue
			}
			failsTest = true
			if !b.hasOrderedWork {
				b.thawUnlessVanished(r, c)
				hasThawed = true
			}
		}
		r.isThawing = failsTest && b.hasOrderedWork
		return !r.isThawing
	})
	return hasThawed
}

// thawUnlessVanished defers the thaw of a row that may have been deleted in a gap, while it was still frozen.
// If it was not, the stream brings a change of the row before the rescan finds it gone: see resumeThaws.
func (b *batch) thawUnlessVanished(r *row, c *plan.Cell) {
	if state := &c.Table.State; !state.HistoryLost || state.RescanPhase == plan.RowScan || r.current != nil {
		b.thaw(r, c)
		return
	}
	r.state.GetSource(c.Source.ID).Flags |= rowstate.ThawDeferred
	r.markDirty(work.NoProvenance)
}

// resumeThaws follows a change which shows that the row has outlasted the gap.
func (b *batch) resumeThaws(r *row) {
	for _, c := range r.table.plan.Cells {
		if c.Test != nil && r.state.GetSource(c.Source.ID).Has(rowstate.ThawDeferred) {
			b.thaw(r, c)
		}
	}
}

func (b *batch) thaw(r *row, c *plan.Cell) {
	source := r.state.GetSource(c.Source.ID)
	if source.Has(rowstate.Detached) && c.Table.GetGapReason() == "" {
		// A row that comes back with its partition is found by a rescan, so this open one is new.
		source.Archive()
	}
	source.Phase, source.Flags, source.Value = rowstate.Open, source.Flags&rowstate.AmbiguousMove, value.Null
	source.SeenVersion = c.Bound.Version
	if !r.isUnposted {
		r.isUnposted = true
		b.unposted = append(b.unposted, r)
	}
}
