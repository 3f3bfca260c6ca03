package engine

import (
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
)

// Fold adds stored contributions to parents that start empty, which gives the aggregates and items that those contributions imply.
type Fold struct {
	batch *batch
}

// NewFold returns a Fold with no contributions.
func NewFold(p *plan.Plan) *Fold { return &Fold{batch: newBatch(&Job{Plan: p}, Environment{})} }

// AddContributions adds what the state of a row of t contributes to aggregates that are ready.
func (f *Fold) AddContributions(t *plan.Table, key string, state *rowstate.State) {
	child := row{key: key}
	for i, l := range t.Links {
		parent := &state.Parents[i]
		for j, c := range parent.Contributions {
			if a := l.Aggregates[j]; c.Status == rowstate.Known && a.IsReady && parent.Key != "" {
				f.batch.applyContribution(f.batch.getRow(l.Parent, parent.Key), a, &child, c.Contribution, +1)
			}
		}
	}
}

// Finish visits each parent's aggregates, which go by Table.Aggregates, and each item. The Fold cannot be used again.
func (f *Fold) Finish(visitParent func(t *plan.Table, key string, aggregates []rollup.AggregateState), visitItem func(*plan.Table, rowstate.KeyValue)) {
	defer f.batch.arena.release()
	for _, tb := range f.batch.tables {
		if tb == nil {
			continue
		}
		for _, parent := range tb.rows {
			visitParent(tb.plan, parent.key, parent.state.Aggregates)
		}
		for _, item := range tb.appendItemChanges(rowstate.Changes{}).Insert {
			visitItem(tb.plan, item)
		}
	}
}
