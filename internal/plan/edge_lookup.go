package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/value"
)

// LookupEdge reads a value of a parent row.
type LookupEdge struct {
	Link  *Link
	Value *LookupValue
	// NullKeyValue is the result if the foreign key is NULL.
	NullKeyValue value.Value
}

// ListSources implements Edge.
func (e *LookupEdge) ListSources() []*Node { return []*Node{&e.Value.Node} }

// GetReach implements Edge.
func (*LookupEdge) GetReach() Reach { return RelatedRows }

// LookupValue is a value that a row keeps in its row state for its children to look up.
type LookupValue struct {
	Node
	Field
	// Index is the value's index in Table.LookupValues.
	Index  int
	Origin Origin
	// Readers are the links along which it is looked up.
	Readers []*Link
}

// addLookup returns the origin of a column at the end of a path of foreign keys.
func (b *builder) addLookup(path []*catalog.ForeignKey, c *catalog.Column) Origin {
	link, uniqueKeyLink := b.followForeignKey(path[0])
	origin := b.addColumn(b.getTable(path[0].Parent), path[1:], c)
	if uniqueKeyLink != nil {
		origin = b.addSingleRowAggregate(uniqueKeyLink, rollup.One, origin)
	}
	return b.addLookupEdge(link, origin, value.Null)
}

func (b *builder) addLookupEdge(link *Link, origin Origin, nullKeyValue value.Value) Origin {
	parent, definition := link.Parent, hashParts("export", origin.name)
	lookupValue := findOrAdd(&parent.LookupValues, func(v *LookupValue) bool { return v.Definition == definition }, func() *LookupValue {
		v := &LookupValue{Node: Node{Table: parent}, Field: Field{Definition: definition}, Index: len(parent.LookupValues), Origin: origin}
		v.addOrigin(origin)
		return v
	})
	link.HasLookups = true
	if !slices.Contains(lookupValue.Readers, link) {
		lookupValue.Readers = append(lookupValue.Readers, link)
	}
	return Origin{
		Edge:          &LookupEdge{Link: link, Value: lookupValue, NullKeyValue: nullKeyValue},
		UpstreamCells: catalog.FindComputingScripts(b.cellsByColumn, link.Child.Table.Table, link.GetReference().Columns...),
		name:          hashParts(link.Definition, quoteTableName(parent), origin.name),
	}
}
