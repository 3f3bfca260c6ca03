package engine

import (
	"fmt"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/value"
)

// edge is how a batch follows a plan.Edge from the row that reads it.
type edge interface {
	// read returns the edge's value for the row that is being evaluated.
	read(ev *evalContext) (value.Value, error)
	// pull asks for the rows that the edge reads for r to be brought up to date.
	pull(b *batch, r *row)
}

// edgeKind is how a batch serves all edges of one kind from the row that they read.
type edgeKind interface {
	// prefetch requests what evaluating r is sure to need.
	prefetch(b *batch, r *row)
	// publish stores what other rows read of r, and marks as dirty those for which that changes.
	publish(b *batch, r *row)
}

var edgeKinds = [...]edgeKind{lookupKind{}, aggregateKind{}}

func getEdge(e plan.Edge) edge {
	switch e := e.(type) {
	case *plan.CellEdge:
		return (*cellEdge)(e)
	case *plan.LookupEdge:
		return (*lookupEdge)(e)
	case *plan.Aggregate:
		return (*aggregateEdge)(e)
	case *plan.BalanceEdge:
		return (*balanceEdge)(e)
	}
	panic(fmt.Sprintf("engine: no implementation of the edge %T", e))
}

// prefetchDependencies requests the state of a row's parents, and whatever else its edges need.
func (b *batch) prefetchDependencies(r *row) {
	for _, kind := range edgeKinds {
		kind.prefetch(b, r)
	}
}
