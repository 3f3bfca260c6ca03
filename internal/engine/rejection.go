package engine

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
)

// CellID identifies a cell of a row by its plan.Cell.Index.
type CellID struct {
	RowID
	Cell int
}

// Rejection is an error that the database gave for a value. It may pass with no change to the row, so it is retried.
type Rejection struct {
	Message string
	// RejectsNull is true if NULL was rejected too, so that the column must keep its value.
	RejectsNull bool

	// onlyValue is the rejected result after a first rejection. The next attempt may apply other commits, and so have another result.
	onlyValue *value.Value
}

func (r *Rejection) appliesTo(res *result, err error) bool {
	return err != nil || r.onlyValue == nil || value.Interchangeable(*r.onlyValue, res.Value)
}

func (r *Rejection) Error() string { return r.Message }

// Reject records for the next attempt that the database has rejected these assignments of a write.
func (retry *Retry) Reject(w *Write, assignments []relation.Assignment, cause Rejection) {
	if retry.Rejections == nil {
		retry.Rejections = map[CellID]*Rejection{}
	}
	// The rejected value may be the one that a derived column failed on.
	retry.UndecodableTables = nil
	for _, a := range assignments {
		id := CellID{w.GetID(), slices.IndexFunc(w.Table.Cells, func(c *plan.Cell) bool { return c.Column == a.Column })}
		rejection := &Rejection{Message: cause.Message, RejectsNull: cause.RejectsNull || a.Value.IsNull()}
		if earlier := retry.Rejections[id]; earlier != nil {
			rejection.Message = earlier.Message
		} else if !rejection.RejectsNull {
			rejection.onlyValue = &a.Value
		}
		retry.Rejections[id] = rejection
	}
}

// applyWriteRejection fails a cell whose value, or NULL after an error, is known not to get written.
func (b *batch) applyWriteRejection(r *row, c *plan.Cell, res *result, err error) error {
	if len(b.job.Retry.Rejections) > 0 {
		if rejection := b.job.Retry.Rejections[CellID{r.getID(), c.Index}]; rejection != nil && rejection.appliesTo(res, err) {
			res.keepsColumn = rejection.RejectsNull
			if err == nil {
				err = rejection
			}
			return err
		}
	}
	// A cell that has failed for another reason, such as a child's trigger loop, still gets its NULL.
	if count := b.job.Loops.getConsecutiveWriteCount(r); count >= MaxWriteBackDepth && (err == nil || count >= 2*MaxWriteBackDepth) {
		res.keepsColumn = true
		if err == nil && r.differsFromTable(c, res.Value) {
			return ErrTriggerLoop
		}
	}
	return err
}

// MaxWriteBackDepth is how often in succession a row may be written only because it was written.
const MaxWriteBackDepth = 16

// maxTrackedRows bounds the memory of a LoopTracker.
const maxTrackedRows = 100_000

// ErrTriggerLoop is the error of a cell that a trigger keeps changing. Its text is stored, and pgsteel verify recognizes it.
var ErrTriggerLoop = fmt.Errorf("the value did not settle after %d writes: a trigger changes it, or an input, each time that it is written; "+
	"add WHEN (NOT steel.is_writeback()) to the trigger", MaxWriteBackDepth)

// LoopTracker follows write-backs through the triggers that they fire, from batch to batch. The zero value is ready for use.
type LoopTracker struct {
	writeCounts map[RowID]int32
	// hasOverflowed is true if the rows that write-backs keep changing are too many to count singly.
	hasOverflowed bool
	// generation is the one that the last repeatCount write-backs have passed on.
	generation  uint64
	repeatCount int
}

// Reset drops the counts. Call it when there is no work.
func (l *LoopTracker) Reset() {
	clear(l.writeCounts)
	l.hasOverflowed = false
}

// getConsecutiveWriteCount returns how often in succession a row has been written only because it was. A count of its writes
// would not do: a parent is also written for each batch of children that a trigger has changed just once.
func (l *LoopTracker) getConsecutiveWriteCount(r *row) int32 {
	if l == nil || len(l.writeCounts) == 0 && !l.hasOverflowed {
		return 0
	}
	depth := r.getProvenance().WriteBackDepth
	if l.hasOverflowed {
		return depth
	}
	return min(depth, l.writeCounts[r.getID()])
}

// GetWriteBackProvenance returns the provenance of the changes that triggers make during these writes.
func (l *LoopTracker) GetWriteBackProvenance(writes []*Write) work.Provenance {
	all, external := work.NoProvenance, work.NoProvenance
	var depth int32
	for _, w := range writes {
		provenance := w.row.getProvenance()
		depth = max(depth, provenance.WriteBackDepth)
		all = all.Merge(provenance).Merge(w.row.pendingProvenance)
		if provenance.WriteBackDepth == 0 {
			external = external.Merge(provenance)
		}
	}
	// A transaction has one generation for all its rows. Under steady writes it must not pass an old one on for ever.
	if all.Generation != l.generation {
		l.generation, l.repeatCount = all.Generation, 0
	}
	l.repeatCount++
	if l.repeatCount > 2*MaxWriteBackDepth && external != work.NoProvenance {
		all = external
	}
	all.WriteBackDepth = min(depth, 4*MaxWriteBackDepth) + 1
	return all
}

// RecordBatch counts the writes of a batch that has committed. firedTriggers is true if they can have changed anything else.
func (l *LoopTracker) RecordBatch(cs *ChangeSet, firedTriggers bool) {
	if len(l.writeCounts) > 0 {
		for r := range cs.batch.allRows() {
			if r.results != nil && r.getProvenance().WriteBackDepth == 0 {
				delete(l.writeCounts, r.getID())
			}
		}
	}
	if !firedTriggers {
		return
	}
	if l.writeCounts == nil {
		l.writeCounts = map[RowID]int32{}
	}
	minDepth := work.NoProvenance.WriteBackDepth
	for _, w := range cs.Writes {
		depth := w.row.getProvenance().WriteBackDepth
		minDepth = min(minDepth, depth)
		if w.IsDone && depth > 0 {
			l.writeCounts[w.GetID()]++
		}
	}
	if len(l.writeCounts) > maxTrackedRows {
		l.Reset()
		l.hasOverflowed = minDepth > MaxWriteBackDepth
	}
}

// isAheadOfInputs reports whether a row that freezes or is about to has changed again in the table.
func (r *row) isAheadOfInputs() bool {
	isFreezing := slices.ContainsFunc(r.results, func(res result) bool { return res.phase == rowstate.Frozen || res.phase == rowstate.FreezePending })
	return isFreezing && r.inputs != r.current && haveKnownInputsChanged(r.table.plan, r.inputs, r.current)
}
