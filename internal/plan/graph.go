package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// Edge is one kind of dependency of a value on other values. Each kind has a file here, and one of the same name in package engine.
type Edge interface {
	// ListSources returns the nodes that the edge reads.
	ListSources() []*Node
	// GetReach says which rows those nodes belong to.
	GetReach() Reach
}

// Reach is how far an edge leads.
type Reach int

// The reaches, nearest first.
const (
	SameRow Reach = iota
	// RelatedRows are found from the row's own values.
	RelatedRows
	// AnyRow is reached through the ledger.
	AnyRow
)

// Node is a value that each row of a table computes.
type Node struct {
	Table *Table
	Edges []Edge
	// Cycle is the same for nodes that depend on each other across rows, and 0 for others.
	Cycle int
	// IsHistory is true if a script with frozen_when depends on the value.
	IsHistory bool
	// IsOrdered is true if the value must be up to date after every change, because a row that freezes cannot ask for it:
	// a frozen_when depends on it, or a balance that a script with frozen_when reads.
	IsOrdered bool
	// MayBeStale is true if the value can change with no change to its own row: it reads other rows, or the date.
	MayBeStale bool

	// columns lists the indexes in Reads that the node reads directly.
	columns   []int
	readsDate bool
}

func (n *Node) addOrigin(origin Origin) {
	if origin.Edge == nil {
		n.columns = append(n.columns, origin.Column)
	} else {
		n.Edges = append(n.Edges, origin.Edge)
	}
	for _, c := range origin.UpstreamCells {
		n.Edges = append(n.Edges, &CellEdge{Cell: c})
	}
}

// walk is the one traversal of the graph. It returns roots and all that they depend on along edges of at most maxReach,
// as strongly connected components, each after those that it depends on.
func walk(maxReach Reach, roots ...*Node) [][]*Node {
	return catalog.FindComponents(roots, func(n *Node) (sources []*Node) {
		for _, edge := range n.Edges {
			if edge.GetReach() <= maxReach {
				sources = append(sources, edge.ListSources()...)
			}
		}
		return sources
	})
}

func listUpstreamNodes(maxReach Reach, roots ...*Node) []*Node {
	return slices.Concat(walk(maxReach, roots...)...)
}

// ListUpstreamTables returns the tables that the node's value passes through along edges of at most maxReach.
func (n *Node) ListUpstreamTables(maxReach Reach) (tables []*Table) {
	for _, upstream := range listUpstreamNodes(maxReach, n) {
		if !slices.Contains(tables, upstream.Table) {
			tables = append(tables, upstream.Table)
		}
	}
	return tables
}

func listNodes(cells []*Cell) []*Node {
	nodes := make([]*Node, len(cells))
	for i, c := range cells {
		nodes[i] = &c.Node
	}
	return nodes
}

// analyzeGraph finds cycles and the plan's depth, and which nodes may be stale.
func (p *Plan) analyzeGraph() {
	depths := map[*Node]int{}
	for i, component := range walk(AnyRow, listNodes(p.Cells)...) {
		depth, mayBeStale := 0, false
		for _, n := range component {
			mayBeStale = mayBeStale || n.readsDate
			for _, edge := range n.Edges {
				hop := min(int(edge.GetReach()), 1)
				depth = max(depth, hop)
				for _, source := range edge.ListSources() {
					depth = max(depth, depths[source]+hop)
					mayBeStale = mayBeStale || source.MayBeStale
				}
			}
		}
		for _, n := range component {
			depths[n] = depth
			n.MayBeStale = mayBeStale || depth > 0
			if len(component) > 1 {
				n.Cycle = i + 1
				p.IsRecursive = true
			}
		}
		p.Depth = max(p.Depth, depth)
	}
}

// sortCells puts each cell after the cells of the same row that it reads.
func (t *Table) sortCells() {
	order := listUpstreamNodes(SameRow, listNodes(t.Cells)...)
	slices.SortStableFunc(t.Cells, func(a, b *Cell) int { return slices.Index(order, &a.Node) - slices.Index(order, &b.Node) })
	for i, c := range t.Cells {
		c.Index = i
	}
}

func (p *Plan) sortTables() {
	p.Tables = slices.Concat(catalog.FindComponents(p.Tables, func(t *Table) (children []*Table) {
		for _, a := range t.Aggregates {
			children = append(children, a.Link.Child)
		}
		return children
	})...)
	for i, t := range p.Tables {
		t.Index = i
	}
}
