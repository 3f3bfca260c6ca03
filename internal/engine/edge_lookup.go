package engine

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
)

type lookupEdge plan.LookupEdge

// read takes the value from the parent's state. Reading the parent's row instead could leave
// this row with a value that the parent's state never saw come and go.
func (e *lookupEdge) read(ev *evalContext) (value.Value, error) {
	r := ev.row
	key := r.inputs.Parents[e.Link.Index]
	if key == relation.UnknownKey {
		return value.Null, errPending
	}
	parent := ev.batch.getParent(r, e.Link, key)
	if parent == nil {
		return e.NullKeyValue, nil
	}
	if parent.isCorrupt {
		return value.Null, fmt.Errorf("in %s: %w", parent, rowstate.ErrCorrupt)
	}
	if r.table.plan.IsHistory {
		r.subscribe(rowstate.GetParentPrefix(e.Link, key))
	}
	parent.readers = appendUnlessLast(parent.readers, r)
	parent.isReferenced = true
	state := &parent.state.LookupValues[e.Value.Index]
	if state.Status == rowstate.Unset {
		state.Status = rowstate.Pending
		parent.isModified = true
		parent.markDirty(r.getProvenance())
	}
	if state.Status == rowstate.Known && !parent.exists() {
		r.addMissingParent(rowstate.MissingParent{Link: e.Link.Hash, Key: key})
	}
	ev.mergeMarker(&e.Value.Node, state.Marker)
	switch state.Status {
	case rowstate.Failed:
		return value.Null, fmt.Errorf("in %s: %s", parent, state.Value.Text())
	case rowstate.Pending:
		return value.Null, errPending
	}
	return state.Value, nil
}

func (r *row) addMissingParent(parent rowstate.MissingParent) {
	if !slices.Contains(r.state.MissingParents, parent) {
		r.state.MissingParents = append(r.state.MissingParents, parent)
	}
}

// releaseMissingParents has the missing parents that r no longer refers to drop their lookup values. Any other child then asks for them again.
func (b *batch) releaseMissingParents(r *row) {
	links := r.table.plan.Links
	r.state.MissingParents = slices.DeleteFunc(r.state.MissingParents, func(missing rowstate.MissingParent) bool {
		i := slices.IndexFunc(links, func(l *plan.Link) bool { return l.Hash == missing.Link })
		if i >= 0 && r.inputs != nil && r.inputs.Parents[i] == missing.Key {
			return false
		}
		if i >= 0 {
			parent := b.getRow(links[i].Parent, missing.Key)
			parent.isReferenced = false
			parent.markDirty(r.getProvenance())
		}
		return true
	})
}

func (e *lookupEdge) pull(b *batch, r *row) {
	if r.inputs == nil || !e.Value.MayBeStale {
		return
	}
	if parent := b.getParent(r, e.Link, r.inputs.Parents[e.Link.Index]); parent != nil {
		b.pullRow(parent, &e.Value.Node, r.getProvenance())
	}
}

type lookupKind struct{}

func (lookupKind) prefetch(b *batch, r *row) {
	for i, l := range r.table.plan.Links {
		if l.HasLookups && r.inputs != nil {
			b.getParent(r, l, r.inputs.Parents[i])
		}
	}
}

func (lookupKind) publish(b *batch, r *row) {
	t := r.table.plan
	b.releaseMissingParents(r)
	if len(t.LookupValues) == 0 {
		return
	}
	exists := r.exists()
	if t.IsVirtual() && !exists && r.isReferenced && t.RowCount.IsReady {
		// A child has come before the row that it refers to, which must not look missing.
		b.requestFanOut(fanOut{child: t.RowCount.Link.Child, link: t.RowCount.Link, selector: r.key, isReference: true}, r.getProvenance(), false)
	}
	// A cascade deletes or moves the children next. Until the commit ends they see the values that the row had.
	keepsValues := !exists && b.isMidCommit && t.IsHistory
	for _, v := range t.LookupValues {
		if keepsValues && !isUnresolved(r.state.LookupValues[v.Index]) {
			b.atCommitEnd = appendUnlessLast(b.atCommitEnd, r)
		} else {
			b.updateLookupValue(r, v)
		}
	}
}

func isUnresolved(state rowstate.ValueState) bool {
	return state.Status == rowstate.Unset || state.Status == rowstate.Pending
}

// computeLookupValue returns what the children of r should find.
func (b *batch) computeLookupValue(r *row, v *plan.LookupValue) rowstate.ValueState {
	switch {
	case r.inputs != nil || r.table.plan.IsVirtual() && (r.isReferenced || slices.ContainsFunc(r.state.Aggregates, rowstate.HasContributors)):
		b.startEvaluation(r, &v.Node, nil)
		result, err := b.eval.readOrigin(&v.Origin)
		return newValueState(result, err, b.eval.marker)
	case r.isReferenced:
		// A missing row's columns are NULL, and its children must be told if it appears.
		return rowstate.ValueState{Status: rowstate.Known}
	}
	return rowstate.ValueState{}
}

// updateLookupValue brings one lookup value up to date. If it changes, the children that read it become dirty.
func (b *batch) updateLookupValue(r *row, v *plan.LookupValue) {
	state, updated := &r.state.LookupValues[v.Index], b.computeLookupValue(r, v)
	if updated.Status == rowstate.Pending && !isUnresolved(*state) ||
		updated.Status == state.Status && updated.Marker == state.Marker && value.Interchangeable(updated.Value, state.Value) {
		return
	}
	updated.IsStored = state.IsStored
	*state = updated
	for _, reader := range r.readers {
		reader.markDirty(r.getProvenance())
	}
	r.readers = nil
	for _, l := range v.Readers {
		if !state.IsStored && !b.mayHaveUnrecordedReaders(r, v, l) {
			continue
		}
		for _, f := range listChildFanOuts(l, r.key) {
			b.requestFanOut(f, r.getProvenance(), v.IsOrdered && l.Child.IsHistory)
		}
	}
}

// listChildFanOuts returns the ways to find a parent's children. The index of a history table may be ahead of the applied commits.
func listChildFanOuts(l *plan.Link, parentKey string) []fanOut {
	byIndex := fanOut{child: l.Child, link: l, selector: parentKey}
	if !l.Child.IsHistory {
		return []fanOut{byIndex}
	}
	bySubscription := fanOut{child: l.Child, selector: rowstate.GetParentPrefix(l, parentKey)}
	if l.Child.SubscriptionField.IsReady {
		return []fanOut{bySubscription}
	}
	return []fanOut{bySubscription, byIndex}
}
