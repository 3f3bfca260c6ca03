package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rollup"
)

// Link is a foreign key that scripts follow.
type Link struct {
	Field
	// Index is the index in the child's Links and References.
	Index         int
	Child, Parent *Table
	// Aggregates are those that the child contributes to along the link.
	Aggregates []*Aggregate
	HasLookups bool
	// Hash tells the link from the child's others, in every plan that has it.
	Hash uint32
}

// GetReference returns the link's columns in the child.
func (l *Link) GetReference() relation.Reference { return l.Child.References[l.Index] }

func (b *builder) getLink(child, parent *Table, columns []*catalog.Column, isIndexed bool) *Link {
	definition := hashParts("link", quoteNames(columns), parent.KeyCodec.String())
	return findOrAdd(&child.Links, func(l *Link) bool { return l.Parent == parent && l.Definition == definition }, func() *Link {
		child.References = append(child.References, relation.Reference{Columns: columns, KeyCodec: parent.KeyCodec, Indexed: isIndexed})
		return &Link{Field: Field{Definition: definition}, Index: len(child.Links), Child: child, Parent: parent}
	})
}

// followForeignKey returns the link along a foreign key. If that ends in a virtual table, uniqueKeyLink leads there from the real parent.
func (b *builder) followForeignKey(fk *catalog.ForeignKey) (link, uniqueKeyLink *Link) {
	child, parent := b.getTable(fk.Child), b.getTable(fk.Parent)
	var columns []*catalog.Column
	for _, c := range fk.Parent.Key {
		if i := slices.Index(fk.Targets, c); i >= 0 {
			columns = append(columns, fk.Columns[i])
		}
	}
	if len(columns) == len(fk.Parent.Key) && len(columns) == len(fk.Columns) {
		return b.getLink(child, parent, columns, fk.Indexed), nil
	}
	virtual := b.getKeyedTable(fk.Parent, fk.Targets, quoteNames(fk.Targets))
	uniqueKeyLink = b.getLink(parent, virtual, fk.Targets, true)
	// The real row counts toward its virtual one, whose row state therefore goes when it does.
	virtual.RowCount = b.getAggregate(uniqueKeyLink, rollup.Kind{Op: rollup.Rows}, "itself", func(*Aggregate) {})
	return b.getLink(child, virtual, fk.Columns, fk.Indexed), uniqueKeyLink
}
