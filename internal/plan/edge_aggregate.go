package plan

import (
	"cmp"

	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/vet"
)

// Aggregate is an edge that reads all the children of a row. Each child's row state has its contribution,
// and the parent's has their sum. The Node is the contribution, so its table is the child.
type Aggregate struct {
	Node
	Field
	rollup.Kind
	Link *Link
	// Index is the index in the parent's Aggregates, and LinkIndex that in Link.Aggregates.
	Index, LinkIndex int
	// Any of these may be nil. Origin takes the place of Value if the child has the value itself.
	Where, Value, Group *Expr
	Origin              *Origin
	// CycleMarkers finds the highest cycle marker among the contributions to an aggregate that lies on a cycle. Its MarkerSource points back.
	CycleMarkers, MarkerSource *Aggregate

	pluginFingerprint string
}

// ListSources implements Edge.
func (a *Aggregate) ListSources() []*Node { return []*Node{&a.Node} }

// GetReach implements Edge.
func (*Aggregate) GetReach() Reach { return RelatedRows }

func (b *builder) addAggregate(a *vet.Aggregate) Origin {
	link, uniqueKeyLink := b.followForeignKey(a.Via)
	kind := script.GetRollupKind(a)
	var parts, functions []string
	if a.Op == rollup.List {
		parts = append(parts, describeColumnOrder(a.Via.Child.Key))
	}
	for _, e := range []*vet.Expr{a.Where, a.Value, a.GroupBy} {
		e = cmp.Or(e, &vet.Expr{})
		parts = append(parts, e.Canonical)
		functions = append(functions, e.Functions...)
	}
	aggregate := b.getAggregate(link, kind, hashParts(parts...), func(created *Aggregate) {
		if len(functions) > 0 {
			created.pluginFingerprint = b.plugins.Fingerprint(functions, "", "")
		}
		created.Where = b.compileExpr(&created.Node, a.Where)
		created.Value = b.compileExpr(&created.Node, a.Value)
		created.Group = b.compileExpr(&created.Node, a.GroupBy)
	})
	if uniqueKeyLink == nil {
		return aggregate.toOrigin()
	}
	emptyResult, _ := kind.Result(nil, nil, nil) // An aggregate of no rows has no error.
	return b.addLookupEdge(uniqueKeyLink, aggregate.toOrigin(), emptyResult)
}

// addSingleRowAggregate passes a value of a real row to its virtual one.
func (b *builder) addSingleRowAggregate(link *Link, op string, origin Origin) Origin {
	return b.getAggregate(link, rollup.Kind{Op: op}, origin.name, func(created *Aggregate) {
		created.Origin = &origin
		created.addOrigin(origin)
	}).toOrigin()
}

// getAggregate returns the aggregate with this kind and description along a link. If it is new, initialize completes it.
func (b *builder) getAggregate(link *Link, kind rollup.Kind, description string, initialize func(*Aggregate)) *Aggregate {
	definition := hashParts("share", link.Definition, link.Child.KeyCodec.String(), encodeJSON(kind), description)
	for _, a := range link.Aggregates {
		if a.Definition == definition {
			return a
		}
	}
	a := &Aggregate{Node: Node{Table: link.Child}, Field: Field{Definition: definition}, Kind: kind, Link: link,
		Index: len(link.Parent.Aggregates), LinkIndex: len(link.Aggregates)}
	link.Aggregates = append(link.Aggregates, a)
	link.Parent.Aggregates = append(link.Parent.Aggregates, a)
	initialize(a)
	return a
}

func (a *Aggregate) toOrigin() Origin {
	return Origin{Edge: a, name: hashParts(a.Definition, quoteTableName(a.Link.Child))}
}

// addCycleMarkers gives each aggregate that lies on a cycle its CycleMarkers.
func (b *builder) addCycleMarkers(t *Table) {
	for _, a := range t.Aggregates {
		if a.Cycle != 0 {
			a.CycleMarkers = b.getAggregate(a.Link, rollup.Kind{Op: rollup.Max}, "trails of "+a.Definition, func(created *Aggregate) { created.MarkerSource = a })
		}
	}
}
