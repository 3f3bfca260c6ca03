package engine

import (
	"sync"

	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/slab"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// arena is the memory of a batch. The next batch uses it again, while it is still in the processor's cache.
type arena struct {
	states      rowstate.Arena
	rows        slab.Slab[row]
	rowPointers slab.Slab[*row]
	results     slab.Slab[result]
	inputs      slab.Slab[relation.Row]
	values      slab.Slab[value.Value]
	errors      slab.Slab[error]
	keys        slab.Slab[string]
	postings    slab.Slab[ledger.Posting]
	writes      slab.Slab[Write]
	assignments slab.Slab[relation.Assignment]
	bytes       slab.Slab[byte]
	changes     []change
	// rowMaps goes by table index.
	rowMaps []map[string]*row
}

var arenaPool = sync.Pool{New: func() any { return new(arena) }}

func getArena() *arena { return arenaPool.Get().(*arena) }

func (a *arena) getRowMap(tableIndex int) map[string]*row {
	for len(a.rowMaps) <= tableIndex {
		a.rowMaps = append(a.rowMaps, nil)
	}
	if a.rowMaps[tableIndex] == nil {
		a.rowMaps[tableIndex] = map[string]*row{}
	}
	return a.rowMaps[tableIndex]
}

func (a *arena) newInputs(t *relation.Table) *relation.Row {
	inputs := a.inputs.New()
	inputs.Values = a.values.Take(len(t.Reads))
	inputs.Errors = a.errors.Take(len(t.Reads))
	inputs.Parents = a.keys.Take(len(t.References))
	return inputs
}

// release gives the arena to a later batch. Nothing taken from it may be used again.
func (a *arena) release() {
	for _, s := range []interface{ Reset() }{&a.states, &a.rows, &a.rowPointers, &a.results, &a.inputs, &a.values, &a.errors, &a.keys,
		&a.postings, &a.writes, &a.assignments, &a.bytes} {
		s.Reset()
	}
	clear(a.changes)
	a.changes = a.changes[:0]
	for _, rows := range a.rowMaps {
		clear(rows)
	}
	arenaPool.Put(a)
}
