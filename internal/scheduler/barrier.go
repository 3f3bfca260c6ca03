package scheduler

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// Barrier is a call of steel.wait. It is released once all work of its generation or an earlier one is done.
//
// A batch of a later generation can evaluate a row for which older work waits, and so pass the older change on under its
// own generation. The barrier then moves to the current generation and waits again. Each such round takes the change at
// least one edge further, so the plan's depth bounds the rounds, however long the application keeps writing.
type Barrier struct {
	// ID is the caller's.
	ID       uint64
	Deadline time.Time
	// WaitsForBackfills is false if backfills need not be done.
	WaitsForBackfills bool
}

type barrier struct {
	Barrier
	generation uint64
	// needsExtension is true if a later generation may hold part of the barrier's work.
	needsExtension bool
	// extensionCount counts the rounds since a trigger last passed the work on, and writeBackDepth how often triggers have.
	extensionCount int
	writeBackDepth int32
}

// AddBarrier registers a barrier after all that has been added.
func (s *Scheduler) AddBarrier(b Barrier) {
	s.barriers = append(s.barriers, &barrier{Barrier: b, generation: s.generation})
	s.generation++
}

// CountBarriers returns the number of barriers that wait.
func (s *Scheduler) CountBarriers() int { return len(s.barriers) }

// getOldestGeneration returns the oldest generation of the work that every barrier waits for, or else the current one.
func (s *Scheduler) getOldestGeneration() uint64 {
	oldest := s.generation
	s.walkProvenances(func(provenance work.Provenance) {
		if !provenance.IsBackfill {
			oldest = min(oldest, provenance.Generation)
		}
	})
	return oldest
}

func (s *Scheduler) walkProvenances(visit func(work.Provenance)) {
	for _, segment := range slices.Concat(s.segments, s.corrections) {
		visit(segment.Provenance)
	}
	for _, it := range s.items {
		if !it.isRetry() {
			visit(it.Provenance)
		}
	}
	for _, w := range s.writeBacks {
		visit(w.provenance)
	}
}

// extendBarriers marks the barriers whose work a job may have taken over. It runs before the job's own queued work is added.
func (s *Scheduler) extendBarriers(job *Job, result Result) {
	for _, b := range s.barriers {
		hasLaterWork := result.HasWriteBack && job.Backlog.Generation > b.generation
		for _, queued := range result.Queued {
			provenance := queued.Provenance
			isLater := provenance.IsBackfill || provenance.Generation > b.generation
			hasLaterWork = hasLaterWork || isLater
			if !isLater && provenance.WriteBackDepth > b.writeBackDepth {
				b.writeBackDepth = provenance.WriteBackDepth
				b.extensionCount = 0
			}
		}
		b.needsExtension = b.needsExtension || hasLaterWork && slices.ContainsFunc(s.items, func(it *itemEntry) bool {
			return !it.isRetry() && !it.IsBackfill && it.Provenance.Generation <= b.generation && slices.Contains(result.EvaluatedTables, it.Table)
		})
	}
}

// ReleaseBarriers returns the IDs of those of the first count barriers that nothing holds back. It drops those past their deadline.
func (s *Scheduler) ReleaseBarriers(now time.Time, status Status, count int) (released []uint64) {
	if count == 0 {
		return nil
	}
	oldest, isBackfilling, isRescanning := s.getOldestGeneration(), false, false
	if status.HasPendingScripts || len(s.rescanRequests) > 0 {
		oldest = 0
	}
	for _, t := range status.Plan.Tables {
		if t.State.RescanReason == plan.ReasonBackfill && !t.State.HistoryLost {
			isBackfilling = true
		} else if t.State.RescanPhase != "" {
			isRescanning = true
		}
	}
	s.walkProvenances(func(provenance work.Provenance) { isBackfilling = isBackfilling || provenance.IsBackfill })
	var kept []*barrier
	for _, b := range s.barriers[:count] {
		switch {
		case now.After(b.Deadline):
			continue
		case isRescanning || b.WaitsForBackfills && isBackfilling:
			// Any batch may take over the work of a rescan or a backfill.
			b.needsExtension = true
		case oldest <= b.generation:
		case b.needsExtension && s.hasAwaitedWork() && (status.Plan.IsRecursive || b.extensionCount <= status.Plan.Depth):
			b.needsExtension = false
			b.extensionCount++
			b.generation = s.generation
			s.generation++
		default:
			released = append(released, b.ID)
			continue
		}
		kept = append(kept, b)
	}
	s.barriers = append(kept, s.barriers[count:]...)
	return released
}

// hasAwaitedWork reports whether there is any work that every barrier waits for.
func (s *Scheduler) hasAwaitedWork() (found bool) {
	s.walkProvenances(func(provenance work.Provenance) { found = found || !provenance.IsBackfill })
	return found
}
