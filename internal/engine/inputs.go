package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
)

// setInputs replaces the row's inputs. With nil the row no longer exists.
func (r *row) setInputs(inputs *relation.Row) {
	r.inputs = inputs
	r.hasInputs = true
	r.areInputsModified = true
	r.isModified = true
}

// getKnownInputs returns the inputs that a change or the row's state has given it, or nil.
func (b *batch) getKnownInputs(r *row) *relation.Row {
	if !r.hasInputs && r.state.Inputs != nil {
		r.hasInputs = true
		r.inputs = b.arena.newInputs(&r.table.plan.Table)
		if rowstate.DecodeInputs(r.state.Inputs, r.table.plan, r.inputs) != nil {
			r.inputs = relation.NewUnknownRow(&r.table.plan.Table)
		}
	}
	return r.inputs
}

// getMutableInputs returns inputs that are not shared with the table's row.
func (r *row) getMutableInputs() *relation.Row {
	if r.inputs == r.current {
		r.inputs = r.current.Clone()
	}
	r.areInputsModified = true
	return r.inputs
}

// reloadInputs replaces a row's inputs with the table's.
func (b *batch) reloadInputs(r *row) {
	t := r.table.plan
	if r.table.isLocked {
		r.needsReload = true
		return
	}
	hasStoredInputs := t.InputField != nil && t.InputField.IsReady
	// The stored inputs of a backfilled or retried row are those of the applied commits, so only a difference from them reads ahead.
	if !r.provenance.IsBackfill && (!r.isRetried || !hasStoredInputs) {
		b.recordTableRead(r)
	}
	if hasStoredInputs {
		previous := b.getKnownInputs(r)
		r.recordChangeInGap(previous, r.current)
		// Only a partition brings rows with no insert. In another table, DDL has given a row this key.
		r.hasRewrittenKey = previous == nil && !t.Partitioned && t.State.RescanReason == plan.ReasonTableChanged
		if (previous == nil) != (r.current == nil) || previous != nil && haveKnownInputsChanged(t, previous, r.current) {
			// The application has changed the row. The commit will find nothing left to do, so a barrier must wait for what follows from this.
			r.provenance = r.provenance.Merge(work.Provenance{Generation: b.job.Backlog.OldestGeneration})
			b.recordTableRead(r)
		}
	}
	r.setInputs(r.current)
	if r.current != nil && t.GetGapReason() == t.State.StreamReason {
		r.archiveDeletedSources()
	}
}

// resolveInputs completes a dirty row's inputs from the table, and reports whether the row can be evaluated.
// A row that cannot be has a later change on its way.
func (b *batch) resolveInputs(r *row) bool {
	t := r.table.plan
	if t.IsVirtual() {
		return true
	}
	isUnrecorded := b.getKnownInputs(r) == nil && !r.hasInputs
	awaitsBackfill := isUnrecorded && b.backfill != nil && t.IsHistory && !t.InputField.IsReady && r.current != nil
	if awaitsBackfill && !r.isNeededByChild() && !b.predatesBackfill(r) {
		b.skipUnrecordedRow(r)
		return false
	}
	if isUnrecorded && (awaitsBackfill || mayReadFromTable(r)) {
		if t.IsHistory && t.InputField.IsReady && !t.HasGap() && r.current != nil {
			// A child has come first. The row's insert is on its way, and it must not freeze with the table's later values.
			b.mayLackRows = b.mayLackRows || !b.isMidCommit
			return false
		}
		b.recordTableRead(r)
		r.setInputs(r.current)
	}
	if r.inputs == nil || r.inputs == r.current {
		return true
	}
	derivation := b.getDerivation(t)
	needsDerivation := false
	for i := range t.Reads {
		switch {
		case !r.inputs.IsUnknown(i) || t.InputField != nil && t.ColumnFields[i] == nil:
		case derivation != nil && slices.Contains(derivation.Columns, i):
			needsDerivation = true
		case r.current == nil:
			b.recordTableRead(r)
			return false
		default:
			b.recordTableRead(r)
			r.getMutableInputs().CopyValue(i, r.current)
		}
	}
	for i, key := range r.inputs.Parents {
		switch {
		case key != relation.UnknownKey:
		case derivation != nil && slices.Contains(derivation.References, i):
			needsDerivation = true
		case r.current == nil:
			b.recordTableRead(r)
			return false
		default:
			b.recordTableRead(r)
			r.getMutableInputs().Parents[i] = r.current.Parents[i]
		}
	}
	return !needsDerivation || b.requestDerivation(r)
}

// mayReadFromTable reports whether the table decides if a row without stored inputs exists. Otherwise the row is taken
// to be missing: if the table has it, its insert has yet to be applied, and reading it would show a later transaction.
func mayReadFromTable(r *row) bool {
	t := r.table.plan
	if t.InputField == nil || r.isReferenced {
		return true
	}
	return !t.InputField.IsReady && (!t.IsHistory || r.storedState != nil)
}

func (b *batch) getDerivation(t *plan.Table) *relation.Derivation {
	if b.job.Retry.UndecodableTables[t.ID] {
		return nil
	}
	return t.Derivation
}

// requestDerivation has a row's derived values set by the next load, and reports whether that is possible.
func (b *batch) requestDerivation(r *row) bool {
	derivation, inputs := r.table.plan.Derivation, r.getMutableInputs()
	isUnreadable := slices.ContainsFunc(derivation.Sources, func(i int) bool {
		_, err := inputs.Value(i)
		return err != nil
	})
	if !isUnreadable && (r.current == nil || slices.ContainsFunc(derivation.Sources, func(i int) bool { return !inputs.HasSameValue(i, r.current) })) {
		r.table.rowsToDerive = append(r.table.rowsToDerive, inputs)
		return true
	}
	if r.current == nil {
		return false
	}
	for _, i := range derivation.Columns {
		inputs.CopyValue(i, r.current)
	}
	for _, i := range derivation.References {
		inputs.Parents[i] = r.current.Parents[i]
	}
	return true
}

// updateDerivationSource gives the row's inputs the value that a cell's column will hold. If that
// changes them, the derived values become unknown, and the row is evaluated again.
func (b *batch) updateDerivationSource(r *row, c *plan.Cell, res *result) {
	derivation := b.getDerivation(c.Table)
	if derivation == nil || res.Status == rowstate.Pending || res.keepsColumn && r.current == nil {
		return
	}
	v := res.Value
	if res.keepsColumn {
		v = r.current.Values[c.Column]
	}
	if old, err := r.inputs.Value(c.Column); err == nil && value.Interchangeable(old, v) {
		return
	}
	inputs := r.getMutableInputs()
	inputs.Set(c.Column, v, nil)
	for _, i := range derivation.Columns {
		inputs.Set(i, value.Null, relation.ErrUnknown)
	}
	for _, i := range derivation.References {
		inputs.Parents[i] = relation.UnknownKey
	}
	b.eval.awaitsDerivation = true
	r.markDirty(work.NoProvenance)
}

// copyUnchangedValues replaces the unchanged values of an image with the row's previous ones, which may be nil.
func copyUnchangedValues(t *plan.Table, inputs, previous *relation.Row) {
	for i := range t.Reads {
		if inputs.IsUnchanged(i) && previous != nil {
			inputs.CopyValue(i, previous)
		} else if inputs.IsUnchanged(i) {
			inputs.Set(i, value.Null, relation.ErrUnknown)
		}
	}
	for i, key := range inputs.Parents {
		if key == relation.UnchangedKey && previous != nil {
			inputs.Parents[i] = previous.Parents[i]
		} else if key == relation.UnchangedKey {
			inputs.Parents[i] = relation.UnknownKey
		}
	}
}

// isInput reports whether scripts read the column at index i of Reads from the row, and not from a cell's result.
func isInput(t *plan.Table, i int) bool {
	return !slices.ContainsFunc(t.Cells, func(c *plan.Cell) bool { return c.Column == i })
}

// haveInputsChanged reports whether a reference or an input may differ between two rows. A mask, by Reads, limits the inputs.
func haveInputsChanged(t *plan.Table, a, b *relation.Row, mask []bool) bool {
	for i := range t.Reads {
		if (mask == nil || mask[i]) && isInput(t, i) && (a.IsUnknown(i) || b.IsUnknown(i) || !a.HasSameValue(i, b)) {
			return true
		}
	}
	return !slices.Equal(a.Parents, b.Parents) || slices.Contains(a.Parents, relation.UnknownKey)
}

// haveKnownInputsChanged reports whether the table's row differs from what stored inputs are known to hold.
func haveKnownInputsChanged(t *plan.Table, stored, current *relation.Row) bool {
	isDerived := func(i int) bool { return t.Reads[i].Expression != "" }
	for i := range t.Reads {
		if isInput(t, i) && !isDerived(i) && !stored.IsUnknown(i) && !stored.HasSameValue(i, current) {
			return true
		}
	}
	for i, key := range stored.Parents {
		if key != relation.UnknownKey && key != current.Parents[i] {
			return true
		}
	}
	return false
}
