package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
)

type aggregateEdge plan.Aggregate

func (e *aggregateEdge) read(ev *evalContext) (value.Value, error) {
	a, r := (*plan.Aggregate)(e), ev.row
	if !a.IsReady {
		return value.Null, errPending
	}
	if a.CycleMarkers != nil {
		highest, err := (*aggregateEdge)(a.CycleMarkers).read(ev)
		if err != nil {
			return value.Null, err
		}
		ev.mergeMarker(&a.Node, rowstate.CycleMarker(highest.Text()))
	}
	state := r.state.Aggregates[a.Index]
	if bucket := state.Has(rollup.Failed); bucket != nil {
		items, err := ev.readItems(a, bucket)
		if err != nil || len(items) == 0 {
			return value.Null, cmp.Or(err, rowstate.ErrCorrupt)
		}
		return value.Null, fmt.Errorf("in %s: %s", a.Link.Child.DescribeRow(items[0].key), items[0].value.Text())
	}
	if state.Has(rollup.Pending) != nil {
		return value.Null, errPending
	}
	if a.Op == rollup.CountDistinct && slices.ContainsFunc(r.table.itemSetsToLoad, func(s *itemSet) bool { return s.owner == r }) {
		return value.Null, ev.retryAfterLoad()
	}
	return ev.retryIfPending(a.Result(ev.batch.env.Reader.GetCollator(), state, func(bucket *rollup.Bucket) ([]value.Value, error) {
		items, err := ev.readItems(a, bucket)
		values := make([]value.Value, len(items))
		for i, it := range items {
			values[i] = it.value
		}
		return values, err
	}))
}

// readItems returns the items of a bucket that the aggregate needs.
func (ev *evalContext) readItems(a *plan.Aggregate, bucket *rollup.Bucket) ([]item, error) {
	s, reader := ev.row.getItemSet(a, bucket, value.Null), ev.batch.env.Reader
	if !s.hasRequiredItems() {
		if len(s.stored) > len(s.removed)+rollup.MaxList {
			return nil, fmt.Errorf("%s: more than %d lists are equal up to their first collated item; put a more selective item first", a.Op, rollup.MaxList)
		}
		s.requestLoad()
		return nil, ev.retryAfterLoad()
	}
	if s.isCollated() {
		return s.findExtreme(reader.GetCollator())
	}
	if !s.needsAllItems() {
		if first, ok := s.getFirst(); ok {
			return []item{first}, nil
		}
		return nil, nil
	}
	items := s.listAll()
	if codec := a.Link.Child.KeyCodec; !codec.IsOrdered() && len(items) > 1 {
		keys := make([]string, len(items))
		for i, it := range items {
			keys[i] = it.key
		}
		ranks, err := reader.RankKeys(codec, keys)
		ev.fatalErr = cmp.Or(ev.fatalErr, err)
		slices.SortStableFunc(items, func(a, b item) int { return ranks[a.key] - ranks[b.key] })
	}
	return items, nil
}

func (e *aggregateEdge) pull(b *batch, r *row) {
	if e.MayBeStale {
		b.pullChildren(r, e.Link, &e.Node)
	}
}

type aggregateKind struct{}

func (aggregateKind) prefetch(b *batch, r *row) {
	t := r.table.plan
	for i, l := range t.Links {
		if len(l.Aggregates) == 0 {
			continue
		}
		b.getParent(r, l, r.state.Parents[i].Key)
		if r.inputs != nil {
			b.getParent(r, l, r.inputs.Parents[i])
		}
	}
	for i, a := range t.Aggregates {
		for j := range r.state.Aggregates[i] {
			if bucket := &r.state.Aggregates[i][j]; readsItems(a, bucket) {
				r.getItemSet(a, bucket, value.Null).requestLoad()
			}
		}
	}
}

// prefetchParentRows requests the table's rows of the parents that r contributes to. They are needed if its contributions change.
func (b *batch) prefetchParentRows(r *row) {
	for i, l := range r.table.plan.Links {
		if parent := r.parents[i]; parent != nil && len(l.Aggregates) > 0 {
			b.requestCurrent(parent)
		}
	}
}

// readsItems reports whether the aggregate's value takes items from the bucket's one item set.
func readsItems(a *plan.Aggregate, bucket *rollup.Bucket) bool {
	switch {
	case !a.IsReady || bucket.Count == 0 || !a.StoresItems(bucket.TypeClass):
		return false
	case bucket.TypeClass == rollup.Failed:
		return true
	}
	return a.Op != rollup.CountDistinct && (a.Op != rollup.List || bucket.Count <= rollup.MaxList)
}

func (aggregateKind) publish(b *batch, r *row) {
	for _, l := range r.table.plan.Links {
		if len(l.Aggregates) > 0 {
			b.updateContributions(r, l)
		}
	}
}

// updateContributions changes a row's contributions along one link from what its state has to what they are now.
func (b *batch) updateContributions(r *row, l *plan.Link) {
	stored, key := &r.state.Parents[l.Index], ""
	if r.inputs != nil {
		key = r.inputs.Parents[l.Index]
	}
	oldParent := b.getParent(r, l, stored.Key)
	newParent := b.getParent(r, l, key)
	stored.Key = key
	if newParent != nil && l.Child.IsHistory && l.NeedsChildIndex() {
		r.subscribe(rowstate.GetParentPrefix(l, key))
		newParent.children = appendUnlessLast(newParent.children, r)
	}
	for i, a := range l.Aggregates {
		old := stored.Contributions[i]
		var updated rowstate.Contribution
		if newParent != nil {
			updated = b.computeContribution(r, a)
		}
		if updated.TypeClass == rollup.Pending && old.Status != rowstate.Unset && old.TypeClass != rollup.Pending {
			updated = old
		}
		if oldParent == newParent && updated.Equals(old) {
			continue
		}
		stored.Contributions[i] = updated
		if old.Status == rowstate.Known && oldParent != nil {
			b.applyContribution(oldParent, a, r, old.Contribution, -1)
		}
		if updated.Status == rowstate.Known {
			newParent.isReferenced = newParent.isReferenced || len(l.Parent.Cells) > 0 && !l.Parent.IsVirtual() && newParent.state.Inputs == nil
			b.applyContribution(newParent, a, r, updated.Contribution, +1)
		}
	}
}

func (b *batch) computeContribution(r *row, a *plan.Aggregate) rowstate.Contribution {
	if a.MarkerSource != nil {
		b.computeContribution(r, a.MarkerSource)
		if b.eval.marker == "" {
			return rowstate.Contribution{Status: rowstate.Excluded}
		}
		return rowstate.Contribution{Status: rowstate.Known, Contribution: rollup.Contribution{TypeClass: "string", Value: value.String(string(b.eval.marker))}}
	}
	b.startEvaluation(r, &a.Node, nil)
	contribution, contributes, err := b.evaluateContribution(a)
	if err != nil && errors.As(err, new(*plugin.Failure)) {
		r.pluginErr = err
	}
	switch state := newValueState(contribution.Value, b.deferOnOutage(err), ""); {
	case state.Status == rowstate.Pending:
		contribution = rollup.Contribution{TypeClass: rollup.Pending}
	case state.Status == rowstate.Failed:
		contribution = rollup.Contribution{TypeClass: rollup.Failed, Value: state.Value}
	case !contributes:
		return rowstate.Contribution{Status: rowstate.Excluded}
	}
	return rowstate.Contribution{Status: rowstate.Known, Contribution: contribution}
}

func (b *batch) evaluateContribution(a *plan.Aggregate) (contribution rollup.Contribution, contributes bool, err error) {
	var v, group value.Value
	if a.Where != nil {
		if test, err := b.runExpr(a.Where); err != nil || !test.Truthy() {
			return contribution, false, err
		}
	}
	if a.Group != nil {
		group, err = b.runExpr(a.Group)
	}
	if err == nil && a.Origin != nil {
		v, err = b.eval.readOrigin(a.Origin)
	} else if err == nil && a.Value != nil {
		v, err = b.runExpr(a.Value)
	}
	if err != nil {
		return contribution, false, err
	}
	contribution, contributes, err = a.NewContribution(b.env.Reader.GetCollator(), b.eval.row.key, group, v)
	_, err = b.eval.retryIfPending(value.Null, err)
	return contribution, contributes, err
}

// applyContribution adds a child's contribution to a parent's aggregate, or with the sign -1 removes it.
func (b *batch) applyContribution(parent *row, a *plan.Aggregate, child *row, contribution rollup.Contribution, sign int64) {
	if parent.isCorrupt {
		return
	}
	parent.isModified = true
	if child.hasChangedInGap {
		parent.hasChangedInGap = true
		parent.markPossibleRefreeze(child.table.plan)
	}
	bucket, err := a.Add(&parent.state.Aggregates[a.Index], contribution, sign)
	if err != nil {
		b.eval.fatalErr = fmt.Errorf("aggregate of %s: %w", a.Link.Child, err)
	}
	if a.StoresItems(contribution.TypeClass) {
		s := parent.getItemSet(a, bucket, contribution.Value)
		s.update(child.key, contribution.Value, sign > 0)
		if s.countsDistinct() {
			s.updateDistinctCount()
		}
	}
	// Until the aggregate is complete nothing can come of it, and the parent's table is rescanned then.
	if a.IsReady {
		parent.markDirty(child.getProvenance())
	}
}
