package verify

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// compareState adds the differences between a row's stored state and the result of its dry run.
func (r *checkedRow) compareState(outcome *engine.CheckedRow) {
	r.result.isPending, r.result.hasPluginFailure = outcome.IsPending, outcome.HasPluginFailure
	r.compareInputs(outcome.Stored.Inputs, outcome.Row)
	for _, c := range r.table.Cells {
		if !slices.Contains(r.ignoredErrors, c.Bound.Name) {
			r.compareCellState(c, outcome)
		}
	}
	for i, expected := range outcome.Expected.LookupValues {
		r.compareLookupValue(outcome.Stored.LookupValues[i], expected)
	}
	for i, l := range r.table.Links {
		if len(l.Aggregates) > 0 && !slices.Contains(r.ignoredErrors, engine.AggregateErrorName) {
			r.compareContributions(l, outcome.Stored.Parents[i], outcome.Expected.Parents[i])
		}
	}
	r.compareSubscriptions(outcome.Stored.Subscriptions, outcome.Expected.Subscriptions)
	if outcome.IsPending && len(r.result.discrepancies) == 0 {
		r.addDiscrepancy(KindRowState, "", "an aggregate or a lookup value that it needs is missing")
	}
}

// compareInputs compares the encoding of stored inputs, or nil, with the table's row, or nil.
func (r *checkedRow) compareInputs(encoded []byte, current *relation.Row) {
	t := r.table
	switch {
	case encoded == nil:
		if current != nil && t.InputField != nil && t.InputField.IsReady {
			r.addDiscrepancy(KindRowState, "", "its stored inputs are missing")
		}
		return
	case current == nil:
		r.addDiscrepancy(KindRowState, "", "it has stored inputs, and the table has no such row")
		return
	}
	stored := relation.NewUnknownRow(&t.Table)
	if rowstate.DecodeInputs(encoded, t, stored) != nil {
		r.addDiscrepancy(KindRowState, "", "its stored inputs cannot be decoded")
		return
	}
	for i, column := range t.Reads {
		// A computed column is checked as a cell.
		if !stored.IsUnknown(i) && !stored.HasSameValue(i, current) && !slices.ContainsFunc(t.Cells, func(c *plan.Cell) bool { return c.Column == i }) {
			r.addDiscrepancy(KindRowState, "", "stored input %s is %s, expected %s", column.Name, formatColumnValue(stored.Value(i)), formatColumnValue(current.Value(i)))
		}
	}
	for i, key := range stored.Parents {
		if parent := t.Links[i].Parent; key != relation.UnknownKey && key != current.Parents[i] {
			r.addDiscrepancy(KindRowState, "", "stored input refers to %s, expected %s", formatParent(parent, key), formatParent(parent, current.Parents[i]))
		}
	}
}

// compareCellState compares a cell's postings, and checks that a missing row has no error and is not frozen.
func (r *checkedRow) compareCellState(c *plan.Cell, outcome *engine.CheckedRow) {
	name := c.Bound.Name
	if outcome.Row == nil && outcome.Stored.FindError(name) >= 0 {
		r.addDiscrepancy(KindError, name, "steel.errors lists an error, and the table has no such row")
	}
	stored, _ := findSource(outcome.Stored.Sources, c)
	expected, isKnown := findSource(outcome.Expected.Sources, c)
	if !isKnown || outcome.Row == nil && stored.Has(rowstate.Detached) {
		return
	}
	if outcome.Row == nil && stored.Phase != rowstate.Open {
		r.addDiscrepancy(KindRowState, name, "it is frozen in row state, and the table has no such row")
	}
	if len(ledger.Difference(stored.Postings, expected.Postings)) > 0 {
		r.addDiscrepancy(KindLedger, name, "stored postings are %s, expected %s", formatPostings(stored.Postings), formatPostings(expected.Postings))
	}
}

// findSource returns a cell's source, or an empty one.
func findSource(sources []rowstate.Source, c *plan.Cell) (source rowstate.Source, isFound bool) {
	i := slices.IndexFunc(sources, func(s rowstate.Source) bool { return s.ID == c.Source.ID })
	if i < 0 {
		return rowstate.Source{}, false
	}
	return sources[i], true
}

func (r *checkedRow) compareLookupValue(stored, expected rowstate.ValueState) {
	isSame := stored.Status == expected.Status && stored.Marker == expected.Marker &&
		(expected.Status != rowstate.Known || value.Interchangeable(stored.Value, expected.Value))
	if !isSame && expected.Status != rowstate.Pending {
		r.addDiscrepancy(KindRowState, "", "cached lookup value is %s, expected %s", formatLookupValue(stored), formatLookupValue(expected))
	}
}

func (r *checkedRow) compareContributions(l *plan.Link, stored, expected rowstate.Parent) {
	if stored.Key != expected.Key {
		r.addDiscrepancy(KindRowState, "", "it contributes to %s, expected %s", formatParent(l.Parent, stored.Key), formatParent(l.Parent, expected.Key))
		return
	}
	if expected.Key == "" {
		return
	}
	for i, a := range l.Aggregates {
		storedPart, expectedPart := stored.Contributions[i], expected.Contributions[i]
		// The message of an error may name a column that has been renamed since.
		isSame := storedPart.Equals(expectedPart) || storedPart.TypeClass == rollup.Failed && expectedPart.TypeClass == rollup.Failed
		if !isSame && expectedPart.Status != rowstate.Pending {
			r.addDiscrepancy(KindRowState, "", "stored contribution to aggregate %s of parent %s is %s, expected %s",
				a.Op, formatParent(l.Parent, expected.Key), formatContribution(storedPart), formatContribution(expectedPart))
		}
	}
}

// compareSubscriptions accepts additional stored subscriptions, which may belong to a script that is not live.
func (r *checkedRow) compareSubscriptions(stored, expected []string) {
	if field := r.table.SubscriptionField; r.result.isPending || r.result.isRejected || field != nil && !field.IsReady {
		return
	}
	if slices.ContainsFunc(expected, func(prefix string) bool { return !slices.Contains(stored, prefix) }) {
		r.addDiscrepancy(KindRowState, "", "it has no subscription to a balance or a parent that it reads")
	}
}
