package script

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/vet"
)

// rejectCycles rejects a script that depends on itself within one row, or by way of
// a ledger profile. A cycle across foreign keys is allowed: whether rows
// form a cycle is detected when they are computed.
func rejectCycles(all []*Bound) {
	g := scriptGraph{scriptByColumn: map[*catalog.Column]*Bound{}}
	for _, b := range all {
		if len(b.Problems) > 0 || b.Expr == nil {
			continue
		}
		if b.Column != nil {
			g.scriptByColumn[b.Column] = b
		}
		if b.Expr.Posts {
			g.posters = append(g.posters, b)
		}
		g.readsBalances = g.readsBalances || slices.ContainsFunc(b.Exprs(), func(e *vet.Expr) bool { return len(e.Balances) > 0 })
		if path := catalog.FindCycle(b, g.listSameRowDependencies); path != nil {
			b.AddProblem("Change one of these scripts so that it does not read the next.", "columns of one row form a cycle: %s", formatPath(path))
		} else if path := g.findLedgerCycle(b); path != nil {
			b.AddProblem("Post to one profile and read another, with nothing leading back.",
				"a script cannot both read a profile's balances and post to it, even through others: %s", formatPath(path))
		}
	}
}

func formatPath(path []*Bound) string {
	names := make([]string, len(path))
	for i, b := range path {
		names[i] = b.String()
	}
	return strings.Join(names, " -> ")
}

// scriptGraph holds the scripts that have been accepted so far, and the one being checked.
type scriptGraph struct {
	scriptByColumn map[*catalog.Column]*Bound
	posters        []*Bound
	// readsBalances is true once some script reads a balance.
	readsBalances bool
}

func (g *scriptGraph) appendComputingScripts(dependencies []*Bound, t *catalog.Table, columns ...*catalog.Column) []*Bound {
	return append(dependencies, slices.DeleteFunc(catalog.FindComputingScripts(g.scriptByColumn, t, columns...), func(b *Bound) bool { return len(b.Problems) > 0 })...)
}

// listOwnColumns returns the columns of its own row that an input depends on.
func listOwnColumns(in *vet.Input) []*catalog.Column {
	switch {
	case in.Aggregate != nil:
		return in.Aggregate.Via.Targets
	case len(in.Path) > 0:
		return in.Path[0].Columns
	}
	return []*catalog.Column{in.Column}
}

func (g *scriptGraph) listSameRowDependencies(b *Bound) (dependencies []*Bound) {
	for _, e := range b.Exprs() {
		for i := range e.Inputs {
			dependencies = g.appendComputingScripts(dependencies, b.Table, listOwnColumns(&e.Inputs[i])...)
		}
	}
	return dependencies
}

func (g *scriptGraph) listAllDependencies(b *Bound) []*Bound {
	dependencies := append(g.listSameRowDependencies(b), g.listPostersReadBy(b)...)
	for _, read := range b.Reads() {
		dependencies = g.appendComputingScripts(dependencies, read.Table, read.Column)
	}
	return dependencies
}

// listPostersReadBy returns the scripts that may post to a profile that b reads.
func (g *scriptGraph) listPostersReadBy(b *Bound) (posters []*Bound) {
	for _, e := range b.Exprs() {
		for _, profile := range e.Balances {
			for _, p := range g.posters {
				if len(p.Problems) == 0 && p.PostsTo(b, profile) {
					posters = append(posters, p)
				}
			}
		}
	}
	return posters
}

// findLedgerCycle returns a path from a script back to itself that reads a balance on the way.
func (g *scriptGraph) findLedgerCycle(start *Bound) []*Bound {
	if !g.readsBalances {
		return nil
	}
	for _, group := range catalog.FindComponents([]*Bound{start}, g.listAllDependencies) {
		for _, b := range group {
			if slices.ContainsFunc(g.listPostersReadBy(b), func(p *Bound) bool { return slices.Contains(group, p) }) {
				return catalog.FindCycle(b, g.listAllDependencies)
			}
		}
	}
	return nil
}
