package engine

import (
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// A fan-out that is larger than a batch is worked off while later commits are applied, so rows of history tables can be stale.
// A row that freezes meanwhile first pulls its inputs: it has every row that they come from evaluated.

type pullTarget struct {
	row  *row
	node *plan.Node
}

type childPull struct {
	parent *row
	link   *plan.Link
	node   *plan.Node
}

// pullState is the progress of pulling for one commit.
type pullState struct {
	visited map[pullTarget]bool
	// targets have their edges followed once their rows are evaluated, and children wait for a query.
	targets  []pullTarget
	children []childPull
}

func (p *pullState) reset() { *p = pullState{} }

// isResumingFreezes reports whether the job's rows have had to wait to freeze, so that pulling their inputs could make them wait again.
func (b *batch) isResumingFreezes() bool {
	keys := b.job.Keys
	return len(keys) > 0 && keys[0].Kind == work.Freezing && keys[0].IsOrdered
}

// pullInputs takes one step, and reports whether the inputs of all freezing rows are up to date.
func (b *batch) pullInputs() (isComplete bool, err error) {
	if len(b.freezing) == 0 {
		return true, nil
	}
	mayBeStale := b.hasStaleHistory || b.mayHaveStaleDate()
	if !mayBeStale && (b.backfill == nil || b.isResumingFreezes()) {
		return true, nil
	}
	if b.pull.visited == nil {
		b.pull.visited = map[pullTarget]bool{}
	}
	targets := b.pull.targets
	b.pull.targets = nil
	for _, r := range b.freezing {
		for _, c := range r.table.plan.Cells {
			if c.Test != nil && mayBeStale || b.mayHaveOldScriptResults(r, c) {
				targets = append(targets, pullTarget{r, &c.Node})
			}
		}
	}
	for _, target := range targets {
		b.pullNode(target.row, target.node)
	}
	if err := b.listPulledChildren(); err != nil {
		return false, err
	}
	return len(b.pull.targets) == 0 && !b.isOrderBlocked(), nil
}

// pullNode follows the edges of a node from a row that has been evaluated.
func (b *batch) pullNode(r *row, n *plan.Node) {
	if target := (pullTarget{r, n}); n.MayBeStale && !b.pull.visited[target] {
		b.pull.visited[target] = true
		for _, e := range n.Edges {
			getEdge(e).pull(b, r)
		}
	}
}

// pullRow has a row evaluated, and then the edges of one of its nodes followed.
func (b *batch) pullRow(r *row, n *plan.Node, provenance work.Provenance) {
	if b.pull.visited[pullTarget{r, n}] {
		return
	}
	if r.results == nil {
		r.markDirty(provenance)
	}
	b.pull.targets = append(b.pull.targets, pullTarget{r, n})
}

func (b *batch) pullChildren(parent *row, l *plan.Link, n *plan.Node) {
	b.pull.children = append(b.pull.children, childPull{parent, l, n})
}

func (b *batch) listPulledChildren() error {
	pulls := b.pull.children
	b.pull.children = nil
	for _, p := range pulls {
		child, provenance := p.link.Child, p.parent.getProvenance()
		for _, r := range p.parent.children {
			if r.table.plan == child {
				b.pullRow(r, p.node, provenance)
			}
		}
		for _, f := range listChildFanOuts(p.link, p.parent.key) {
			limit := b.job.RowLimits[child.Index]
			isLocked := b.getTable(child).isLocked
			var keys []string
			if !isLocked {
				var err error
				if keys, err = b.listDependents([]fanOut{f}, limit+1); err != nil {
					return err
				}
			}
			if isLocked || len(keys) > limit {
				// The rows stay in the queue as freezing, which waits until no row is stale.
				b.hasOrderedWork = true
				return nil
			}
			for _, key := range keys {
				b.pullRow(b.getRow(child, key), p.node, provenance)
			}
		}
	}
	return nil
}
