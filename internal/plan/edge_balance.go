package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/script"
)

// BalanceEdge reads ledger balances. Which accounts is known only when the script runs, so its sources are all that may post to them.
type BalanceEdge struct {
	Posters []*Cell
}

// ListSources implements Edge.
func (e *BalanceEdge) ListSources() []*Node { return listNodes(e.Posters) }

// GetReach implements Edge.
func (*BalanceEdge) GetReach() Reach { return AnyRow }

// addBalanceEdge gives a node of reader's script an edge to the profiles that one of its expressions reads.
func (b *builder) addBalanceEdge(n *Node, reader *script.Bound, e *Expr) {
	if e == nil || len(e.Balances) == 0 {
		return
	}
	edge := &BalanceEdge{}
	for _, c := range b.plan.Cells {
		if slices.ContainsFunc(e.Balances, func(profile string) bool { return c.Bound.PostsTo(reader, profile) }) {
			edge.Posters = append(edge.Posters, c)
		}
	}
	n.Edges = append(n.Edges, edge)
	n.Table.ReadsBalances = true
	b.plan.ReadsBalances = true
}
