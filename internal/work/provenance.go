package work

import "math"

// NoGeneration is later than every generation.
const NoGeneration = math.MaxUint64

// Provenance describes the change that caused a piece of work. Derived work inherits it.
type Provenance struct {
	// Generation counts the barriers that were registered before the change. A barrier waits for all work of its generation or an earlier one.
	Generation uint64
	// WriteBackDepth counts pgsteel's own transactions between an application's change and the work.
	WriteBackDepth int32
	// IsBackfill is true if only a new script needs the work.
	IsBackfill bool
}

// NoProvenance is the identity element of Merge.
var NoProvenance = Provenance{Generation: NoGeneration, WriteBackDepth: math.MaxInt32, IsBackfill: true}

// Merge returns the provenance of work that has both causes.
func (p Provenance) Merge(other Provenance) Provenance {
	depth := min(p.WriteBackDepth, other.WriteBackDepth)
	// The generation of backfill work means nothing to a barrier.
	if p.IsBackfill && !other.IsBackfill || p.IsBackfill == other.IsBackfill && other.Generation < p.Generation {
		p = other
	}
	p.WriteBackDepth = depth
	return p
}
