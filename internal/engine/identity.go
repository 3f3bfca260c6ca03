package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// A frozen row's values and postings are stored under its key. This file follows them through deletes and key changes.

// updateIdentity applies a change of a table with frozen_when to its rows' sources. It runs before the inputs change.
func (b *batch) updateIdentity(ch *change, isImageDiscarded bool) {
	r := ch.row
	if ch.Op == work.Update && ch.oldRow != nil {
		b.resumeThaws(ch.oldRow)
	} else if ch.Op != work.Insert {
		b.resumeThaws(r)
	}
	switch {
	case ch.Op == work.Delete:
		b.deleteFrozenSources(r, ch.table.Partitioned, isImageDiscarded)
	case ch.Op == work.Insert:
		r.archiveDeletedSources()
		if ch.oldRow != nil {
			b.detectMove(ch)
		}
	case ch.oldRow != nil:
		r.archiveDeletedSources()
		b.transferSources(ch.oldRow, r, isImageDiscarded)
	default:
		// The row's insert may have been lost in a gap.
		r.archiveDeletedSources()
	}
}

// hasPassedTest is Source.HasPassedTest. In schema version 1, and so before its changes, FreezePending outlasted its commit.
func hasPassedTest(source *rowstate.Source, isLegacy bool) bool {
	return source.HasPassedTest() || isLegacy && source.Phase == rowstate.FreezePending
}

// deleteFrozenSources keeps the postings of a frozen row that is deleted. If mayReturn, the row may be on its way to another partition.
func (b *batch) deleteFrozenSources(r *row, mayReturn, isLegacy bool) {
	for i := range r.state.Sources {
		source := &r.state.Sources[i]
		switch {
		case !hasPassedTest(source, isLegacy):
			continue
		case mayReturn:
			source.Phase = rowstate.Frozen
			source.Flags |= rowstate.Detached | rowstate.Deleted
			source.InputHash = hashInputs(r.table.plan, b.getKnownInputs(r))
		default:
			source.Archive()
		}
		r.isModified = true
	}
}

// archiveDeletedSources frees the key of a deleted frozen row for a new one.
func (r *row) archiveDeletedSources() {
	for i := range r.state.Sources {
		if source := &r.state.Sources[i]; source.Has(rowstate.Deleted | rowstate.ThawDeferred) {
			source.Archive()
			r.isModified = true
		}
	}
}

// markVanished is for a frozen row that is gone, though the stream has not deleted it. Unless that delete was missed, the row may come back.
func markVanished(t *plan.Table, source *rowstate.Source) {
	if t.Partitioned || source.Has(rowstate.Detached) || t.GetGapReason() != t.State.StreamReason {
		source.Phase = rowstate.Frozen
		source.Flags |= rowstate.Detached
		source.SetFlags(rowstate.ThawDeferred, false)
	} else {
		source.Archive()
	}
}

// transferSources gives a frozen row's values and postings to its new key. The entries that it makes add up to nothing.
func (b *batch) transferSources(from, to *row, isLegacy bool) {
	if to.isCorrupt {
		return
	}
	for i := range from.state.Sources {
		source := &from.state.Sources[i]
		if !hasPassedTest(source, isLegacy) {
			continue
		}
		target := to.state.GetSource(source.ID)
		if target.HasPassedTest() {
			target.Archive()
		}
		b.addEntries(from, source.ID, "key change", ledger.Difference(source.Postings, nil))
		b.addEntries(to, source.ID, "key change", ledger.Difference(target.Postings, source.Postings))
		archived := target.ArchivedPostings
		*target = *source
		target.ArchivedPostings = archived
		target.SetFlags(rowstate.Detached|rowstate.Deleted, false)
		source.Clear()
		// The queue has a provisional row under its old key.
		to.awaitsRescan = to.awaitsRescan || target.Phase == rowstate.Provisional
		from.isModified, to.isModified = true, true
	}
}

// protectNewKey keeps a row from thawing while its children are on their way from its old key.
func (b *batch) protectNewKey(r *row) {
	if r.table.plan.HasFrozenWhen && len(r.table.plan.Aggregates) > 0 && b.isMidCommit {
		r.setHasNewKey(true)
		b.atCommitEnd = append(b.atCommitEnd, r)
	}
}

func (r *row) setHasNewKey(hasNewKey bool) {
	for i := range r.state.Sources {
		source := &r.state.Sources[i]
		source.SetFlags(rowstate.HasNewKey, hasNewKey && source.Phase == rowstate.Frozen)
	}
}

// endCascades follows a change of a child that no cascade makes: an insert or delete, or an update from previous that keeps
// its foreign keys. All children have then reached the new key of its parents, which can thaw again.
func (b *batch) endCascades(child *row, previous *relation.Row) {
	t := child.table.plan
	if !t.HasOrderedOutput || b.getKnownInputs(child) == nil || previous != nil && !slices.Equal(previous.Parents, child.inputs.Parents) {
		return
	}
	// A cascade that moves a child to another partition is logged as a delete and an insert.
	if previous == nil && slices.ContainsFunc(t.References, func(ref relation.Reference) bool {
		return slices.ContainsFunc(ref.Columns, func(c *catalog.Column) bool { return slices.Contains(t.PartitionKey, c.Name) })
	}) {
		return
	}
	for i, l := range t.Links {
		if len(l.Aggregates) == 0 || !l.Parent.HasFrozenWhen {
			continue
		}
		if parent := b.getParent(child, l, child.inputs.Parents[i]); parent != nil {
			b.cascadeEnds = append(b.cascadeEnds, parent)
		}
	}
}

// resumeThawsAfterCascades ends the effect of protectNewKey on the rows that endCascades has listed.
func (b *batch) resumeThawsAfterCascades() error {
	if len(b.cascadeEnds) == 0 {
		return nil
	}
	err := b.load()
	for _, r := range b.cascadeEnds {
		if slices.ContainsFunc(r.state.Sources, func(s rowstate.Source) bool { return s.Has(rowstate.HasNewKey) }) {
			r.setHasNewKey(false)
			r.isModified = true
			r.markDirty(work.NoProvenance)
		}
	}
	b.cascadeEnds = b.cascadeEnds[:0]
	return err
}

// applyTruncate deletes the rows of a history table, as many as fit. It returns the cursor to resume from, or "" once all are deleted.
func (b *batch) applyTruncate(ch *change, c *commit, isFirstChange bool) (next string, err error) {
	t, cursor := ch.table, ""
	if !t.IsHistory {
		return "", nil // The table's new files start a rescan.
	}
	b.getTable(t).recordChange(c.lsn)
	if isFirstChange && c.resumeCursor != nil {
		cursor = c.resumeCursor.TruncateCursor
	}
	var keys []string
	b.env.Reader.ListStateKeys(t, cursor, b.job.RowLimits[t.Index], &keys, &next)
	if err := b.load(); err != nil {
		return "", err
	}
	if next != "" && b.commitCount > 1 {
		return "", &TooLargeError{CommitCount: b.commitCount}
	}
	for _, key := range keys {
		b.getRow(t, key)
	}
	if err := b.load(); err != nil {
		return "", err
	}
	isDiscarded := b.discardsImages(t, c)
	for _, r := range b.getTable(t).rows {
		b.deleteFrozenSources(r, false, isDiscarded)
		if !isDiscarded {
			b.reserveRow(r)
			r.setInputs(nil)
			r.markDirty(c.segment.Provenance)
		}
	}
	return next, nil
}
