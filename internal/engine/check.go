package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// Check asks for a dry run of some rows of one table. Each is evaluated from the table's row and from the stored
// state of the rows that it reads, and nothing is passed on to other rows.
type Check struct {
	Plan  *plan.Plan
	Table *plan.Table
	Keys  []string
	// IgnoredErrors has, by key, the names of recorded errors that do not follow from the row, such as a constraint's. Those cells fail.
	IgnoredErrors map[string][]string
	// PluginTimeout bounds each wait for plugins.
	PluginTimeout time.Duration
}

// CheckedRow is a row's stored state, and the state that its evaluation calls for. The states are empty if IsCorrupt.
type CheckedRow struct {
	Key string
	// Row is the table's row, or nil.
	Row       *relation.Row
	IsCorrupt bool
	Stored    rowstate.State
	// Expected has lookup values, parents, subscriptions, and the sources of the cells that post or of a missing row.
	// A lookup value or a contribution that cannot be computed is pending, and such a source is left out.
	Expected rowstate.State
	// IsPending is true if a value that the row needs is not computed, and HasPluginFailure if a plugin has failed.
	IsPending, HasPluginFailure bool
}

// RunCheck returns the outcome for each key, in their order. env.Timing.ExpressionBudget must suffice for all the rows.
func RunCheck(check *Check, env Environment) ([]CheckedRow, error) {
	t := check.Table
	// Derived columns are read from the table, like every other input.
	b := newBatch(&Job{Plan: check.Plan, Retry: Retry{Rejections: check.listRejections(), UndecodableTables: map[int32]bool{t.ID: true}}}, env)
	defer b.arena.release()
	rows, err := b.loadCheckedRows(t, check.Keys)
	if err != nil {
		return nil, err
	}
	// The outcomes outlive the batch's arena.
	var states rowstate.Arena
	checked := make([]CheckedRow, len(rows))
	for round := 0; round < maxRounds && slices.ContainsFunc(rows, func(r *row) bool { return r.isDirty }); round++ {
		for i, r := range rows {
			if r.isDirty {
				r.isDirty = false
				checked[i] = b.checkRow(r, &states, check.IgnoredErrors[r.key])
			}
		}
		if err := errors.Join(b.eval.fatalErr, b.load()); err != nil {
			return nil, err
		}
		b.waitForCheckedRows(check.PluginTimeout)
	}
	return checked, nil
}

func (check *Check) listRejections() map[CellID]*Rejection {
	rejections := map[CellID]*Rejection{}
	for key, names := range check.IgnoredErrors {
		for _, c := range check.Table.Cells {
			if slices.Contains(names, c.Bound.Name) {
				rejections[CellID{RowID{check.Table.ID, key}, c.Index}] = &Rejection{Message: "the write was rejected", RejectsNull: true}
			}
		}
	}
	return rejections
}

// loadCheckedRows returns dirty rows that have the table's inputs, with the state of their parents loaded.
func (b *batch) loadCheckedRows(t *plan.Table, keys []string) ([]*row, error) {
	rows := make([]*row, len(keys))
	for i, key := range keys {
		rows[i] = b.getRow(t, key)
		b.requestCurrent(rows[i])
	}
	if err := b.load(); err != nil {
		return nil, err
	}
	for _, r := range rows {
		r.setInputs(r.current)
		r.markDirty(work.NoProvenance)
		b.prefetchDependencies(r)
	}
	return rows, b.load()
}

func (b *batch) waitForCheckedRows(timeout time.Duration) {
	awaiting := b.awaitingPlugin
	b.awaitingPlugin = nil
	if len(awaiting) == 0 {
		return
	}
	if hasAnswers, _ := b.env.Plugins.Flush(timeout); hasAnswers {
		for _, r := range awaiting {
			r.markDirty(work.NoProvenance)
		}
	}
}

func (b *batch) checkRow(r *row, states *rowstate.Arena, ignoredErrors []string) CheckedRow {
	t := r.table.plan
	checked := CheckedRow{Key: r.key, Row: r.current, Stored: states.NewState(t), Expected: states.NewState(t)}
	// A child that reads r can change r.state, so Stored is decoded again.
	if rowstate.Decode(r.storedState, t, &checked.Stored) != nil {
		return CheckedRow{Key: r.key, Row: r.current, IsCorrupt: true}
	}
	b.evaluateCells(r)
	for i, c := range t.Cells {
		if !slices.Contains(ignoredErrors, c.Bound.Name) {
			checked.addCell(c, &r.results[i])
		}
	}
	for i, v := range t.LookupValues {
		// A missing row has lookup values only once a child has referred to it.
		r.isReferenced = checked.Stored.LookupValues[i].Status != rowstate.Unset
		expected := b.computeLookupValue(r, v)
		checked.Expected.LookupValues[i] = expected
		checked.IsPending = checked.IsPending || expected.Status == rowstate.Pending
	}
	for i, l := range t.Links {
		if len(l.Aggregates) > 0 && r.inputs != nil && r.inputs.Parents[i] != "" {
			b.addExpectedParent(&checked, r, l)
		}
	}
	checked.HasPluginFailure = checked.HasPluginFailure || r.pluginErr != nil && !slices.Contains(ignoredErrors, AggregateErrorName)
	r.restoreFreezingSubscriptions()
	checked.Expected.Subscriptions = slices.Clone(r.subscriptions)
	return checked
}

func (checked *CheckedRow) addCell(c *plan.Cell, res *result) {
	hasPluginFailure := errors.As(res.err, new(*plugin.Failure))
	checked.HasPluginFailure = checked.HasPluginFailure || hasPluginFailure
	checked.IsPending = checked.IsPending || res.Status == rowstate.Pending
	if c.HasSource() && (checked.Row == nil || res.hasPostings) {
		postings := ledger.NormalizePostings(res.postings, checked.Stored.GetSource(c.Source.ID).FirstPostedAt)
		checked.Expected.GetSource(c.Source.ID).Postings = slices.Clone(postings)
	}
}

func (b *batch) addExpectedParent(checked *CheckedRow, r *row, l *plan.Link) {
	parent := &checked.Expected.Parents[l.Index]
	parent.Key = r.inputs.Parents[l.Index]
	if l.Child.IsHistory && l.NeedsChildIndex() {
		r.subscribe(rowstate.GetParentPrefix(l, parent.Key))
	}
	for i, a := range l.Aggregates {
		contribution := b.computeContribution(r, a)
		if contribution.TypeClass == rollup.Pending {
			contribution.Status = rowstate.Pending
			checked.IsPending = true
		}
		parent.Contributions[i] = contribution
	}
}
