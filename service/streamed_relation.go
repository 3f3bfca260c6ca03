package service

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// streamedRelation is a table as the stream has described it.
type streamedRelation struct {
	columnNames []string
	// keyNames are the columns that the stream was told to give as the key. It is nil if the table lacked them.
	keyNames []string
	// positions has the index in columnNames of each of route's image columns, or -1. layout is the index of their layout.
	route     *route
	positions []int
	layout    int
}

// bind finds a route's image columns among the relation's. The stream has the names of its own time, which a rename may have changed.
func (relation *streamedRelation) bind(r *route, routes *routeTable) {
	relation.route = r
	relation.layout = routes.getLayoutIndex(r.table.ID, r.imageColumns)
	relation.positions = nil
	streamed := slices.DeleteFunc(slices.Clone(r.table.Columns), func(c *catalog.Column) bool { return c.Expression != "" })
	for _, c := range r.imageColumns {
		byName, byOrder := slices.Index(relation.columnNames, c.Name), slices.Index(streamed, c)
		switch {
		case len(streamed) != len(relation.columnNames) || byName == byOrder:
			relation.positions = append(relation.positions, byName)
		case byName < 0 && r.table.Column(relation.columnNames[byOrder]) == nil:
			relation.positions = append(relation.positions, byOrder)
		default:
			relation.positions = append(relation.positions, -1)
		}
	}
}
