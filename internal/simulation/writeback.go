package simulation

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
)

// rowLock is a lock that the application holds on a row.
type rowLock struct {
	table *tableSpec
	key   string
	until time.Time
}

// getLockExpiry returns when the row of a write is no longer locked.
func (s *simulation) getLockExpiry(w *engine.Write) time.Time {
	expiry := s.now
	for _, lock := range s.rowLocks {
		if lock.table == s.schema.getSpec(w.Table) && lock.key == w.Key && lock.until.After(expiry) {
			expiry = lock.until
		}
	}
	return expiry
}

// writeBack commits a change set, unless a table is locked, a write is rejected or the service crashes first.
func (v *service) writeBack(request *batchRequest, cs *engine.ChangeSet) (scheduler.Result, error) {
	sim := v.sim
	if len(request.job.Segments) > 0 {
		v.waitForRowLocks(cs.Writes)
	}
	if err := sim.interleave(); err != nil {
		return scheduler.Result{}, err
	}
	for _, w := range cs.Writes {
		if err := v.lockTable(w.Table); err != nil {
			return scheduler.Result{}, err
		}
	}
	writes := v.lockRows(cs.Writes)
	if v.rejectWrites(request, cs, writes) || v.timeOutWrites(writes) {
		return scheduler.Result{}, errRetryBatch
	}
	hasSideEffects := slices.ContainsFunc(cs.Writes, func(w *engine.Write) bool {
		return w.Table.WriteHasSideEffects || sim.schema.getSpec(w.Table).trigger != nil
	})
	if len(cs.Writes) > 0 {
		tx := v.updateRows(writes)
		provenance := v.loops.GetWriteBackProvenance(cs.Writes)
		if hasSideEffects {
			v.writeBacks[tx.xid] = provenance
			v.scheduler.RegisterWriteBack(tx.xid, provenance)
		}
		c := tx.commit()
		c.isWriteBack, c.hasSideEffects = true, hasSideEffects
		sim.traceCommit(c)
	}
	result := scheduler.Result{Progress: cs.Progress, HasFinishedItems: cs.HasAppliedKeys, Queued: cs.ListQueued(), HasWriteBack: hasSideEffects,
		ReadAheadLSN: cs.ReadAheadLSN, HasChangedResults: len(writes)+cs.Entries.Len() > 0}
	for _, changes := range cs.Tables {
		if changes.IsEvaluated {
			result.EvaluatedTables = append(result.EvaluatedTables, changes.Table.ID)
		}
	}
	err := v.saveResult(request.job, cs, result)
	v.loops.RecordBatch(cs, hasSideEffects)
	return result, err
}

// saveResult stores the private data of a write-back, and checks what readers see then.
func (v *service) saveResult(job *scheduler.Job, cs *engine.ChangeSet, result scheduler.Result) error {
	sim := v.sim
	if err := sim.store.saveChangeSet(cs); err != nil {
		return err
	}
	finished, isPartial := job.ListFinishedChunks(result), job.LeavesPartial(result)
	sim.traceResult(cs, result, isPartial)
	sim.store.replaceChunks(finished, result.Queued)
	for _, chunk := range finished {
		delete(v.volatileReloads, chunk)
		if chunk == v.correctionChunk {
			sim.store.missedCorrections = nil
		}
	}
	cs.UpdatePlan()
	v.plan.SetPartial(isPartial)
	if err := sim.checkStoredState(); err != nil {
		return err
	}
	return sim.oracle.checkResults()
}

// waitForRowLocks waits at most AtomicWriteTimeout for the rows to be free.
func (v *service) waitForRowLocks(writes []*engine.Write) {
	sim := v.sim
	var wait time.Duration
	for _, w := range writes {
		wait = max(wait, sim.getLockExpiry(w).Sub(sim.now))
	}
	sim.advanceClock(min(wait, sim.timing.AtomicWriteTimeout))
}

// lockRows returns the writes whose rows exist and are free.
func (v *service) lockRows(writes []*engine.Write) (locked []*engine.Write) {
	sim := v.sim
	for _, w := range writes {
		w.IsMissing = sim.db.tables.find(sim.schema.getSpec(w.Table), w.Key) == nil
		if !w.IsMissing && !sim.getLockExpiry(w).After(sim.now) {
			locked = append(locked, w)
		}
	}
	return locked
}

// rejectWrites records the assignments that violate a check constraint, and reports whether there are any.
func (v *service) rejectWrites(request *batchRequest, cs *engine.ChangeSet, writes []*engine.Write) (hasRejected bool) {
	for _, w := range writes {
		for _, assignment := range w.Set {
			cell := v.sim.schema.getSpec(w.Table).columns[getColumnIndex(w.Table.Reads[assignment.Column].Column)].cell
			if !v.sim.violatesConstraint(cell, toDatum(assignment.Value)) {
				continue
			}
			v.sim.tracef("  reject %s of %s", cell.name, w.Table.DescribeRow(w.Key))
			cs.PinRows(&request.retry)
			request.retry.Reject(w, []relation.Assignment{assignment}, engine.Rejection{Message: "the result violates a check constraint"})
			hasRejected = true
		}
	}
	return hasRejected
}

func (s *simulation) violatesConstraint(cell *cellSpec, d datum) bool {
	return s.options.hasConstraints && cell.isRejected != nil && d.isNumber() && cell.isRejected(d)
}

// timeOutWrites gives the limits a random duration of one table's writes, and reports whether that exceeds WriteTimeout.
func (v *service) timeOutWrites(writes []*engine.Write) bool {
	sim := v.sim
	if len(writes) == 0 {
		return false
	}
	table := pick(sim.random, writes).Table
	rowCount := len(slices.DeleteFunc(slices.Clone(writes), func(w *engine.Write) bool { return w.Table != table }))
	if v.limits.GetRowLimit(table.ID) > 1 && sim.isChosen(sim.options.writeTimeoutPercent) {
		sim.tracef("  write timeout in %s", table.Name)
		v.limits.RecordWriteTimeout(table.ID, rowCount)
		return true
	}
	v.limits.RecordWrite(table.ID, rowCount, time.Duration(sim.random.Int64N(int64(sim.timing.TargetLockDuration))), false)
	return false
}

// updateRows writes the rows as they are now, and fires their triggers.
func (v *service) updateRows(writes []*engine.Write) *transaction {
	sim := v.sim
	tx := sim.db.begin()
	v.writeBacks[tx.xid] = work.Provenance{}
	for _, w := range writes {
		t := sim.schema.getSpec(w.Table)
		updated := *tx.tables.find(t, w.Key)
		for _, assignment := range w.Set {
			updated.values[getColumnIndex(w.Table.Reads[assignment.Column].Column)] = toDatum(assignment.Value)
		}
		if t.trigger != nil {
			t.trigger(tx, t, &updated)
		}
		tx.update(t, tx.tables.find(t, w.Key), updated)
		w.IsDone = true
	}
	return tx
}
