package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
)

// loadChanges loads the rows that a log changes, and decodes its images.
func (b *batch) loadChanges(log *commitLog) error {
	if err := b.canonicalizeKeys(log.changes); err != nil {
		return err
	}
	// Only a change that nothing is evaluated after can be superseded. The change of a write-back is compared with the one before.
	canCoalesce := !slices.ContainsFunc(log.commits, func(c commit) bool { return c.isHistory || c.segment.Provenance.WriteBackDepth > 0 })
	for i := range log.changes {
		b.requestChangedRows(&log.changes[i])
	}
	if err := b.load(); err != nil {
		return err
	}
	images := make([][]*change, len(b.tables))
	for i := range log.changes {
		ch := &log.changes[i]
		if ch.row == nil || ch.Op == work.Delete || ch.row.table.isLocked {
			continue
		}
		c, last := &log.commits[ch.commitIndex], ch.row.lastChange
		switch {
		case b.discardsImages(ch.table, c) && ch.Op != work.Correct:
		case last == ch && ch.Op != work.Correct && ch.row.current != nil && ch.row.current.Xmin == c.xid && (c.isComplete || !ch.table.IsHistory):
			ch.inputs = ch.row.current
		case canCoalesce && last != ch && last.oldRow == nil && !last.Image.HasUnchangedValue():
		case b.job.Retry.UndecodableTables[ch.table.ID]:
			ch.inputs = relation.NewUnknownRow(&ch.table.Table)
		default:
			images[ch.table.Index] = append(images[ch.table.Index], ch)
		}
	}
	if err := b.decodeImages(images); err != nil {
		return err
	}
	return b.prefetchHistory(log)
}

func (b *batch) requestChangedRows(ch *change) {
	if ch.table == nil || ch.Op == work.Truncate {
		return
	}
	key := ch.Key
	if ch.Op == work.Delete {
		key = ch.OldKey
	}
	ch.row = b.getRow(ch.table, key)
	ch.row.lastChange = ch
	b.reserveRow(ch.row)
	if ch.OldKey != "" && ch.OldKey != key {
		ch.oldRow = b.getRow(ch.table, ch.OldKey)
	}
	if ch.oldRow != nil && ch.Op == work.Update {
		ch.oldRow.lastChange = ch
		b.reserveRow(ch.oldRow)
	}
}

// canonicalizeKeys gives equal keys equal bytes, in tables where the stream does not.
func (b *batch) canonicalizeKeys(changes []change) error {
	for _, t := range b.job.Plan.Tables {
		if t.KeyCodec.IsCanonical() {
			continue
		}
		var keys []string
		for i := range changes {
			if changes[i].table == t {
				keys = append(keys, changes[i].OldKey, changes[i].Key)
			}
		}
		if len(keys) == 0 {
			continue
		}
		if err := b.env.Reader.CanonicalizeKeys(t.KeyCodec, keys); err != nil {
			return err
		}
		for i := range changes {
			if changes[i].table == t {
				changes[i].OldKey, changes[i].Key = keys[0], keys[1]
				keys = keys[2:]
			}
		}
	}
	return nil
}

// discardsImages reports whether a commit's rows must be reloaded instead. Schema version 1 may have read them at a later state already.
func (b *batch) discardsImages(t *plan.Table, c *commit) bool {
	return b.job.Retry.DiscardsImages || c.lsn != 0 && c.lsn <= t.State.UpgradeLSN
}

// decodeImages sets the inputs of changes, which go by table index.
func (b *batch) decodeImages(changesByTable [][]*change) error {
	for index, changes := range changesByTable {
		if len(changes) == 0 {
			continue
		}
		t := b.job.Plan.Tables[index]
		columns := t.ListImageColumns()
		images, forms := make([][]relation.Text, len(changes)), make([][]work.Form, len(changes))
		for i, ch := range changes {
			images[i], forms[i] = alignImage(ch, columns)
		}
		b.env.Reader.DecodeImages(t, images, func(i int, inputs *relation.Row) {
			markOmittedValues(t, inputs, columns, forms[i])
			changes[i].inputs = inputs
		})
	}
	return b.load()
}

// alignImage returns a change's values in the order of columns. Its layout may be that of an earlier plan.
func alignImage(ch *change, columns []*catalog.Column) ([]relation.Text, []work.Form) {
	texts, forms := make([]relation.Text, len(columns)), slices.Repeat([]work.Form{work.Absent}, len(columns))
	position := 0
	for form, text := range ch.Image.All() {
		if i := slices.IndexFunc(columns, func(c *catalog.Column) bool { return c.Number == ch.layout.Columns[position] }); i >= 0 {
			texts[i] = relation.Text{Value: text, IsValid: form == work.Text}
			forms[i] = form
		}
		position++
	}
	return texts, forms
}

// markOmittedValues marks what an image lacks, which was decoded as NULL.
func markOmittedValues(t *plan.Table, inputs *relation.Row, columns []*catalog.Column, forms []work.Form) {
	for i, form := range forms {
		if form != work.Absent && form != work.Unchanged {
			continue
		}
		if read := t.FindRead(columns[i]); read >= 0 && form == work.Unchanged {
			inputs.Set(read, value.Null, relation.ErrUnchanged)
		} else if read >= 0 {
			inputs.Set(read, value.Null, relation.ErrUnknown)
		}
		for j, ref := range t.References {
			if slices.Contains(ref.Columns, columns[i]) && len(ref.Columns) == 1 && form == work.Unchanged {
				inputs.Parents[j] = relation.UnchangedKey
			} else if slices.Contains(ref.Columns, columns[i]) {
				inputs.Parents[j] = relation.UnknownKey
			}
		}
	}
}

// applyRowChange applies an insert, update or delete, and reports whether it can make a frozen row fail its test.
func (b *batch) applyRowChange(ch *change, c *commit) (mayThaw bool) {
	r, t, provenance := ch.row, ch.table, c.segment.Provenance
	isDiscarded := b.discardsImages(t, c)
	if t.HasFrozenWhen {
		b.updateIdentity(ch, isDiscarded)
	}
	if isDiscarded || r.table.isLocked {
		b.queue.add(Key{Table: t, Key: r.key, Kind: work.Reload, Provenance: provenance})
		if ch.oldRow != nil {
			b.queue.add(Key{Table: t, Key: ch.oldRow.key, Kind: work.Reload, Provenance: provenance})
		}
		return false
	}
	if ch.Op == work.Delete {
		b.endCascades(r, nil)
		r.setInputs(nil)
		b.recordHistoryChange(ch, nil)
		r.markDirty(provenance)
		return t.HasOrderedOutput
	}
	previousRow := r
	if ch.Op == work.Update && ch.oldRow != nil {
		previousRow = ch.oldRow
	}
	var previous *relation.Row
	if ch.inputs != nil && (ch.inputs != r.current || t.IsHistory || provenance.WriteBackDepth > 0) {
		// Outside history tables, a reload may have given the old key the inputs of a later row that has taken it.
		if previousRow == r || t.IsHistory {
			previous = b.getKnownInputs(previousRow)
		}
		copyUnchangedValues(t, ch.inputs, previous)
	}
	if previousRow != r {
		previousRow.setInputs(nil)
		previousRow.markDirty(provenance)
		b.protectNewKey(r)
	}
	if ch.inputs == nil {
		r.markDirty(provenance)
		return false
	}
	r.recordChangeInGap(previous, ch.inputs)
	r.setInputs(ch.inputs)
	b.recordHistoryChange(ch, previous)
	if provenance.WriteBackDepth > 0 && previousRow == r && previous != nil && !haveInputsChanged(t, previous, ch.inputs, nil) {
		r.markDirtyWeakly(provenance)
		return false
	}
	r.markDirty(provenance)
	if ch.Op == work.Insert {
		b.endCascades(r, nil)
		return t.HasOrderedOutput
	}
	mayThaw = t.TestColumns != nil && (previous == nil || haveInputsChanged(t, previous, ch.inputs, t.TestColumns))
	if mayThaw && previousRow == r {
		// A later statement has changed the row, so the cascade is over.
		r.setHasNewKey(false)
		b.endCascades(r, previous)
	}
	return mayThaw
}

// prefetchHistory loads what the changes to history tables are likely to need. They are evaluated one
// commit at a time, and each would otherwise take several round trips.
func (b *batch) prefetchHistory(log *commitLog) error {
	var rows, updated []*row
	for i := range log.changes {
		ch := &log.changes[i]
		if ch.row == nil || !ch.table.IsHistory || ch.row.table.isLocked {
			continue
		}
		rows = append(rows, ch.row)
		if ch.inputs != nil {
			rows = b.prefetchParents(rows, ch.row, ch.inputs)
		}
		if previous := b.getKnownInputs(ch.row); ch.inputs != nil && previous != nil && haveInputsChanged(ch.table, previous, ch.inputs, nil) {
			updated = append(updated, ch.row)
		}
	}
	if len(rows) < 2 {
		return nil
	}
	children, err := b.prefetchSubscribers(updated)
	rows = append(rows, children...)
	for level := 0; err == nil && level <= b.job.Plan.Depth && len(rows) > 0; level++ {
		if err = b.load(); err != nil {
			break
		}
		var parents []*row
		for _, r := range rows {
			if inputs := b.getKnownInputs(r); inputs != nil {
				parents = b.prefetchParents(parents, r, inputs)
			}
		}
		rows = parents
	}
	return err
}

// prefetchParents requests the parents that inputs refer to, and appends those that r contributes to and that are new.
func (b *batch) prefetchParents(rows []*row, r *row, inputs *relation.Row) []*row {
	for i, l := range r.table.plan.Links {
		if inputs.Parents[i] == relation.UnchangedKey {
			continue
		}
		if parent := b.getParent(r, l, inputs.Parents[i]); parent != nil && len(l.Aggregates) > 0 && !parent.isCurrentRequested {
			b.requestCurrent(parent)
			rows = append(rows, parent)
		}
	}
	return rows
}
