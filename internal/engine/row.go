package engine

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
)

// row is a key in a batch: its state, and if it is evaluated, its inputs and results.
type row struct {
	table *tableBatch
	key   string
	state rowstate.State
	// storedState is the state as it was read, or nil if there was none.
	storedState []byte
	// inputs is the row as of the changes applied so far. It is nil if the row does not exist, or unless hasInputs.
	inputs *relation.Row
	// current is the row in the batch's snapshot, which may be newer. It is nil if there is none, or unless isCurrentRequested.
	current *relation.Row
	// results goes by the table's cells, and is nil until the row is evaluated.
	results []result
	// parents holds the row that was last reached along each link.
	parents []*row
	// readers have looked up a value of the row since it last changed. children have subscribed to it in this batch.
	readers, children []*row
	// subscriptions are those of the latest evaluation.
	subscriptions []string
	// freezingSubscriptions are those that only the scripts of cells about to freeze have made. They are dropped if those do freeze.
	freezingSubscriptions []string
	// pluginErr is the failure of a plugin that one of the row's contributions needs.
	pluginErr error

	// provenance passes to other rows. weakProvenance takes its place if nothing but a check has asked for the row.
	// pendingProvenance is that of older work which the row alone has yet to finish.
	provenance, weakProvenance, pendingProvenance work.Provenance
	// lastChange is the last change of the key in the job.
	lastChange *change
	// insertedLSN is the commit of the batch that has inserted the row into a history table, or 0.
	insertedLSN uint64
	// depth is the row's distance from the root of its tree.
	depth int32

	hasInputs, isCurrentRequested bool
	// isModified is true if state may differ from storedState, and areInputsModified if inputs may differ from state.Inputs.
	isModified, areInputsModified bool
	// isReserved is true once the row counts toward its table's limit.
	isReserved bool
	// isDirty rows must be evaluated. isDeferred ones must be too, in a later batch, after a delay. isOrdered is as in work.Chunk.
	isDirty, isDeferred, isOrdered bool
	// needsReload is true if the table had to be read for the row and could not be.
	needsReload bool
	// isReferenced is true once a child has referred to the key, even if there is no row.
	isReferenced, isCorrupt bool
	// isFromQueue and isRetried say what kind of key asked for the row. isOnlyRetried is true while nothing else has.
	isFromQueue, isRetried, isOnlyRetried bool
	// hasTableValues is true if the inputs come, at least in part, from the table in place of images and stored inputs.
	hasTableValues bool
	// These say whether the row is in the batch's list of that name.
	isUnposted, isThawing, isFreezing bool
	// awaitsRescan is true if the row must be queued to freeze after a rescan.
	awaitsRescan bool
	// hasChangedInGap is true if the inputs of the row, or of a child, have changed while history was lost.
	hasChangedInGap bool
	// hasRewrittenKey is true if the row may have frozen, and posted, under another key.
	hasRewrittenKey bool
	// wasUncertain is true if steel.uncertain_freezes lists the row.
	wasUncertain bool
}

func (r *row) getID() RowID { return RowID{r.table.plan.ID, r.key} }

// String names the row for people.
func (r *row) String() string { return r.table.plan.DescribeRow(r.key) }

// markDirty says that the row must be evaluated, or evaluated again.
func (r *row) markDirty(provenance work.Provenance) {
	r.provenance = r.provenance.Merge(provenance)
	r.isOnlyRetried = false
	if !r.isDirty {
		r.isDirty = true
		r.table.dirty = append(r.table.dirty, r)
	}
}

// markDirtyWeakly is markDirty for a cause that has changed none of the row's inputs. Under steady writes, passing
// its old generation on to all that follows would keep a barrier waiting for ever.
func (r *row) markDirtyWeakly(provenance work.Provenance) {
	r.weakProvenance = r.weakProvenance.Merge(provenance)
	r.markDirty(work.NoProvenance)
}

func (r *row) getProvenance() work.Provenance {
	if r.provenance == work.NoProvenance {
		return r.weakProvenance
	}
	return r.provenance
}

// exists reports whether the row is known to exist, as of the changes applied so far.
func (r *row) exists() bool {
	switch t := r.table.plan; {
	case t.IsVirtual():
		return rowstate.HasContributors(r.state.Aggregates[t.RowCount.Index])
	case r.hasInputs:
		return r.inputs != nil
	}
	return r.state.Inputs != nil
}

// isSettled reports whether the row's results are those of its present inputs.
func (r *row) isSettled() bool { return r.results != nil && !r.isDirty }

// differsFromTable reports whether the table's row holds something other than v in a cell's column.
func (r *row) differsFromTable(c *plan.Cell, v value.Value) bool {
	if r.current == nil {
		return false
	}
	stored, err := r.current.Value(c.Column)
	return err != nil || !value.Interchangeable(stored, v)
}

func (r *row) subscribe(prefix string) {
	if !slices.Contains(r.subscriptions, prefix) {
		r.subscriptions = append(r.subscriptions, prefix)
	}
}

// restoreFreezingSubscriptions adds freezingSubscriptions to subscriptions if a cell that passes its test has not frozen.
func (r *row) restoreFreezingSubscriptions() {
	if slices.ContainsFunc(r.results, func(res result) bool {
		return res.phase == rowstate.FreezePending || res.phase == rowstate.FreezeBlocked
	}) {
		for _, prefix := range r.freezingSubscriptions {
			r.subscribe(prefix)
		}
	}
}

func appendUnlessLast(rows []*row, r *row) []*row {
	if len(rows) > 0 && rows[len(rows)-1] == r {
		return rows
	}
	return append(rows, r)
}

// sortByKey sorts rows in place, and returns their keys.
func sortByKey(rows []*row) []string {
	slices.SortFunc(rows, func(a, b *row) int { return strings.Compare(a.key, b.key) })
	keys := make([]string, len(rows))
	for i, r := range rows {
		keys[i] = r.key
	}
	return keys
}
