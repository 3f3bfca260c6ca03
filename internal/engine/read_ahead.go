package engine

import (
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// The table's rows and indexes show every commit so far, and a batch only those that it applies. Where a table other than
// a history table must be read, the keys that the later commits change tell whether that makes a difference.

// getChangedKeys asks only if the answer can keep the results from being partial.
func (b *batch) getChangedKeys(tb *tableBatch) *work.ChangedKeys {
	if tb.changedKeys != nil {
		return tb.changedKeys
	}
	tb.changedKeys = &work.ChangedKeys{}
	if b.job.ListChangedKeys != nil && !b.job.Backlog.IsPartial {
		*tb.changedKeys = b.job.ListChangedKeys(tb.plan.ID)
	}
	// The keys are as the stream has spelled them.
	tb.changedKeys.IsComplete = tb.changedKeys.IsComplete && (tb.plan.KeyCodec.IsCanonical() || len(tb.changedKeys.ByKey) == 0)
	return tb.changedKeys
}

// appendDepartedChildren appends the rows that refer to these sorted parents as of the batch, and that later commits may have moved or deleted.
func (b *batch) appendDepartedChildren(keys []string, link *plan.Link, parents []string) ([]string, error) {
	tb := b.getTable(link.Child)
	if tb.plan.IsHistory {
		return keys, nil
	}
	changed := b.getChangedKeys(tb)
	if !changed.IsComplete {
		b.mayLackRows = true
		return keys, nil
	}
	var candidates []*row
	for _, key := range slices.Sorted(maps.Keys(changed.ByKey)) {
		if change := changed.ByKey[key]; !change.IsOnlyInserted && change.LSN > tb.applied.AppliedLSN {
			candidates = append(candidates, b.getRow(tb.plan, key))
		}
	}
	if err := b.load(); err != nil {
		return nil, err
	}
	for _, r := range candidates {
		if inputs := b.getKnownInputs(r); inputs != nil {
			if _, isChild := slices.BinarySearch(parents, inputs.Parents[link.Index]); isChild {
				keys = append(keys, r.key)
			}
		}
	}
	return keys, nil
}

// hasReadAhead reports whether the results may depend on a commit that the batch has not applied.
func (b *batch) hasReadAhead() bool {
	if b.mayLackRows {
		return true
	}
	for r := range b.allRows() {
		if !r.hasTableValues {
			continue
		}
		if changed := b.getChangedKeys(r.table); !changed.IsComplete || changed.ByKey[r.key].LSN > r.table.applied.AppliedLSN {
			return true
		}
	}
	return false
}
