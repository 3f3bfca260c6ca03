package engine

import (
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
)

type cellEdge plan.CellEdge

func (e *cellEdge) read(ev *evalContext) (value.Value, error) { return ev.readCell(e.Cell) }

func (e *cellEdge) pull(b *batch, r *row) { b.pullNode(r, &e.Cell.Node) }

func (ev *evalContext) readCell(c *plan.Cell) (value.Value, error) {
	res := &ev.row.results[c.Index]
	ev.mergeMarker(&c.Node, res.Marker)
	switch res.Status {
	case rowstate.Failed:
		return value.Null, c.PropagatedErr
	case rowstate.Pending:
		return value.Null, errPending
	}
	return res.Value, nil
}
