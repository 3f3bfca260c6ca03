package plan

// CellEdge reads a computed column of the same row.
type CellEdge struct {
	Cell *Cell
}

// ListSources implements Edge.
func (e *CellEdge) ListSources() []*Node { return []*Node{&e.Cell.Node} }

// GetReach implements Edge.
func (*CellEdge) GetReach() Reach { return SameRow }
