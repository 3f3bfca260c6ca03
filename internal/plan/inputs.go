package plan

import (
	"slices"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/relation"
)

// addDerivation gives a table its Derivation if the table's own derived values may not match a row's inputs:
// in a history table, whose inputs can be older, or if they depend on a computed column that is not written yet.
func (b *builder) addDerivation(t *Table) {
	isGenerated := func(c *catalog.Column) bool { return c.Expression != "" }
	isComputed := func(c *catalog.Column) bool { return b.cellsByColumn[c] != nil }
	var derivation relation.Derivation
	var columns []*catalog.Column
	for i, c := range t.Reads {
		if isGenerated(c.Column) {
			derivation.Columns = append(derivation.Columns, i)
			columns = append(columns, c.Column)
		}
	}
	for i, ref := range t.References {
		if slices.ContainsFunc(ref.Columns, isGenerated) || slices.ContainsFunc(ref.Columns, isComputed) {
			derivation.References = append(derivation.References, i)
			columns = append(columns, ref.Columns...)
		}
	}
	sources := listSourceColumns(t.Table.Table, columns)
	if len(columns) == 0 || !t.IsHistory && !slices.ContainsFunc(sources, isComputed) || slices.ContainsFunc(sources, lacksCodec) {
		return
	}
	for _, c := range sources {
		derivation.Sources = append(derivation.Sources, t.Read(c))
		if isComputed(c) {
			b.cellsByColumn[c].IsDerivationSource = true
		}
	}
	t.Derivation = &derivation
}

func lacksCodec(c *catalog.Column) bool {
	_, err := pgvalue.NewCodec(c.Type)
	return err != nil
}

// listSourceColumns returns these columns, with each generated one replaced by its sources.
func listSourceColumns(t *catalog.Table, columns []*catalog.Column) []*catalog.Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(candidate *catalog.Column) bool {
		return candidate.Expression != "" || !slices.ContainsFunc(columns, func(c *catalog.Column) bool {
			return c == candidate || slices.Contains(c.Sources, candidate.Name)
		})
	})
}

// addInputFields has row state keep a row's inputs if the row may be evaluated for another row's change.
// Reading the table then would show a later transaction.
func (b *builder) addInputFields(t *Table) {
	hasEdges := len(t.Links)+len(t.Aggregates)+len(t.LookupValues) > 0 || t.ReadsBalances
	if t.IsVirtual() || !hasEdges && !t.IsHistory {
		return
	}
	t.InputField = &Field{Definition: hashParts("inputs")}
	for _, c := range t.Reads {
		var field *Field
		if cell := b.cellsByColumn[c.Column]; cell == nil || cell.IsDerivationSource {
			field = &Field{Definition: hashParts("input", t.describeInput(c.Column))}
		}
		t.ColumnFields = append(t.ColumnFields, field)
	}
	for _, ref := range t.References {
		t.ReferenceFields = append(t.ReferenceFields, &Field{Definition: hashParts("reference", t.describeInput(ref.Columns...), ref.KeyCodec.String())})
	}
	if t.IsHistory && len(t.Links) > 0 {
		parts := []string{"subscriptions"}
		for _, l := range t.Links {
			parts = append(parts, l.Definition, strconv.FormatBool(l.NeedsChildIndex()))
		}
		slices.Sort(parts)
		t.SubscriptionField = &Field{Definition: hashParts(parts...)}
	}
}

// describeInput identifies columns across renames. A restore renumbers columns, and gives the table another OID.
func (t *Table) describeInput(columns ...*catalog.Column) string {
	parts := []any{t.OID}
	for _, c := range columns {
		parts = append(parts, c.Number, c.Type)
	}
	return encodeJSON(parts...)
}

// NeedsChildIndex reports whether a parent that freezes may have to bring its children up to date first.
func (l *Link) NeedsChildIndex() bool {
	return slices.ContainsFunc(l.Aggregates, func(a *Aggregate) bool { return a.IsHistory && a.MayBeStale })
}
