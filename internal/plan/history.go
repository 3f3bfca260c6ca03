package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/script"
)

// markHistory marks what scripts with frozen_when depend on.
func (p *Plan) markHistory() {
	var freezable, tests []*Node
	cellsByNode := map[*Node]*Cell{}
	for _, c := range p.Cells {
		cellsByNode[&c.Node] = c
	}
	for _, c := range p.Cells {
		if c.Test != nil {
			freezable = append(freezable, &c.Node)
			tests = append(tests, &c.testNode)
			testInputs := listUpstreamNodes(AnyRow, &c.testNode)
			c.TestReadsDate = slices.ContainsFunc(testInputs, func(n *Node) bool { return n.readsDate })
			c.CanThaw = c.TestReadsDate || len(c.testNode.Edges)+len(c.testNode.columns) > 0
			c.TestReadsRowSet = slices.ContainsFunc(testInputs, readsRowSet)
			c.HistoryTables = c.ListUpstreamTables(AnyRow)
			c.findHistoryCells(cellsByNode)
		}
	}
	ordered := slices.Clone(tests)
	for _, n := range listUpstreamNodes(AnyRow, freezable...) {
		n.IsHistory = true
		n.Table.IsHistory = true
		n.Table.HistoryReadsDate = n.Table.HistoryReadsDate || n.readsDate
		ordered = append(ordered, listPosters(n)...)
	}
	for _, n := range listUpstreamNodes(AnyRow, ordered...) {
		n.IsOrdered = true
		p.HasOrderedBalanceReader = p.HasOrderedBalanceReader || len(listPosters(n)) > 0
	}
	for _, n := range listUpstreamNodes(AnyRow, tests...) {
		p.HasOrderedBalance = p.HasOrderedBalance || len(listPosters(n)) > 0
	}
}

func readsRowSet(n *Node) bool {
	return slices.ContainsFunc(n.Edges, func(edge Edge) bool {
		_, isLookup := edge.(*LookupEdge)
		return edge.GetReach() != SameRow && !isLookup
	})
}

func (c *Cell) findHistoryCells(cellsByNode map[*Node]*Cell) {
	for _, n := range listUpstreamNodes(AnyRow, &c.Node) {
		if upstream := cellsByNode[n]; upstream != nil {
			c.historyCells = append(c.historyCells, upstream)
		}
		for _, poster := range listPosters(n) {
			poster.Table.HasHistoryPoster = true
			c.historyPosters = append(c.historyPosters, cellsByNode[poster])
		}
	}
}

// listPosters returns the sources of the node's edges through the ledger.
func listPosters(n *Node) (posters []*Node) {
	for _, edge := range n.Edges {
		if edge.GetReach() == AnyRow {
			posters = append(posters, edge.ListSources()...)
		}
	}
	return posters
}

// markTestColumns fills in TestColumns and HasOrderedOutput. It runs once Reads is complete.
func (p *Plan) markTestColumns() {
	var tests []*Node
	for _, c := range p.Cells {
		if c.Test != nil {
			tests = append(tests, &c.testNode)
		}
	}
	for _, n := range listUpstreamNodes(AnyRow, tests...) {
		t := n.Table
		if t.TestColumns == nil {
			t.TestColumns = make([]bool, len(t.Reads))
		}
		for _, i := range n.columns {
			t.TestColumns[i] = true
		}
		for _, edge := range n.Edges {
			for _, source := range edge.ListSources() {
				source.Table.HasOrderedOutput = source.Table.HasOrderedOutput || edge.GetReach() != SameRow
			}
		}
	}
}

// GetHistoryLSN returns the latest commit to a history table that has been applied, whole or in part.
func (p *Plan) GetHistoryLSN() (lsn uint64) {
	for _, t := range p.Tables {
		if t.IsHistory {
			lsn = max(lsn, t.State.AppliedLSN)
		}
	}
	return lsn
}

// IsHistoryTable reports whether the plan has a history table with this ID.
func (p *Plan) IsHistoryTable(id int32) bool { return p.byID[id] != nil && p.byID[id].IsHistory }

// findEarliestBackfill returns the first registered script that frozen values depend on and that is backfilling, or nil.
func findEarliestBackfill(cells []*Cell) (earliest *script.Bound) {
	for _, c := range cells {
		if c.IsHistory && c.isBackfilling() && (earliest == nil || c.Bound.Version < earliest.Version) {
			earliest = c.Bound
		}
	}
	return earliest
}

func (c *Cell) isBackfilling() bool { return c.Bound.State == script.Backfilling }

// GetHistoryBackfill returns the earliest script that any frozen value depends on and that is backfilling, or nil.
func (p *Plan) GetHistoryBackfill() *script.Bound { return findEarliestBackfill(p.Cells) }

// GetBackfill is GetHistoryBackfill for one cell with frozen_when.
func (c *Cell) GetBackfill() *script.Bound { return findEarliestBackfill(c.historyCells) }

// AwaitsPosters reports whether a cell with frozen_when depends on a balance that a backfill is still posting to.
func (c *Cell) AwaitsPosters() bool {
	return slices.ContainsFunc(c.historyPosters, (*Cell).isBackfilling)
}

// ReadsReplacedResults reports whether a cell with frozen_when may read values of other rows that a backfill is replacing.
func (c *Cell) ReadsReplacedResults() bool {
	return c.MayBeStale && slices.ContainsFunc(c.historyCells, func(upstream *Cell) bool {
		return upstream != c && upstream.isBackfilling() && (upstream.Bound.Replacement || upstream.Bound.Version > c.Bound.Version)
	})
}
