package simulation

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/work"
)

// service is all that a crash loses. It stands in for the packages service, worker and writeback.
type service struct {
	sim       *simulation
	plan      *plan.Plan
	scheduler *scheduler.Scheduler
	limits    *scheduler.Limits
	loops     engine.LoopTracker

	// nextCommit is the index in the log of the commit that the stream delivers next.
	nextCommit   int
	deliveredLSN uint64
	// startedAtLSN is the end of the WAL at the start. Barriers before it were sent to an earlier leader.
	startedAtLSN uint64
	layouts      []*work.Layout
	// writeBacks has the service's own transactions, with the provenance of their changes.
	writeBacks map[uint32]work.Provenance
	// volatileReloads has the commit LSN of each unfinished Reload chunk that is only in memory.
	volatileReloads map[*work.Chunk]uint64

	// correctionChunk holds store.missedCorrections.
	correctionChunk *work.Chunk

	// truncateCounts is database.truncateCounts as of the last applyScripts.
	truncateCounts    []int
	hasPendingScripts bool
	lockedUntil       map[int32]time.Time
	rescans           rescanSet
}

// tableError means that a table is locked, or no longer stored as the plan says.
type tableError struct {
	table *plan.Table
}

func (e *tableError) Error() string { return "cannot lock table " + e.table.Name }

func (s *simulation) startService() {
	confirmedLSN := s.store.confirmedLSN
	v := &service{sim: s, plan: s.plan, scheduler: scheduler.New(s.timing, confirmedLSN, s.db.lsn), limits: scheduler.NewLimits(s.timing, s.options.sizes),
		deliveredLSN: confirmedLSN, startedAtLSN: s.db.lsn, writeBacks: map[uint32]work.Provenance{}, volatileReloads: map[*work.Chunk]uint64{}, lockedUntil: map[int32]time.Time{},
		rescans: rescanSet{byTable: make([]rescan, len(s.plan.Tables))}}
	for v.nextCommit < len(s.db.log) && s.db.log[v.nextCommit].lsn <= confirmedLSN {
		v.nextCommit++
	}
	s.service = v
	v.applyScripts()
	v.scheduler.AddStoredChunks(s.now, s.store.recoverChunks())
	v.dispatchMissedCorrections()
	// A caller of steel.wait sends its request again to the new leader.
	if s.lastBarrierLSN > s.releasedBarrierLSN {
		s.sendBarrier()
	}
}

func (v *service) refreshCatalog() {
	v.hasPendingScripts = v.hasPendingScripts || !slices.Equal(v.truncateCounts, v.sim.db.truncateCounts)
}

// applyScripts reads the tables' metadata, and starts the rescans that have become due.
func (v *service) applyScripts() {
	v.hasPendingScripts = false
	v.truncateCounts = slices.Clone(v.sim.db.truncateCounts)
	for _, t := range v.plan.Tables {
		t.StorageFingerprint = strconv.Itoa(v.truncateCounts[t.OID-1])
	}
	clear(v.lockedUntil)
	v.startRescans(func(*plan.Table) plan.RescanRequest { return plan.RescanRequest{} })
}

func (v *service) lockTable(t *plan.Table) error {
	index := t.OID - 1
	if v.truncateCounts[index] != v.sim.db.truncateCounts[index] {
		v.refreshCatalog()
		return &tableError{t}
	}
	if v.sim.now.Before(v.sim.tableLocks[index]) {
		return &tableError{t}
	}
	return nil
}

// handleTableError returns nil for a tableError, whose table it then leaves alone for a while, and any other err as it is.
func (v *service) handleTableError(err error) error {
	tableErr, ok := errors.AsType[*tableError](err)
	if !ok {
		return err
	}
	v.sim.tracef("  %v", err)
	v.lockedUntil[tableErr.table.ID] = v.sim.now.Add(v.sim.timing.LockedTableRetryDelay)
	return nil
}

func (v *service) isLocked(t *plan.Table) bool { return v.sim.now.Before(v.lockedUntil[t.ID]) }

func (v *service) getStatus() scheduler.Status {
	return scheduler.Status{Plan: v.plan, Limits: v.limits, LockedUntil: v.lockedUntil, NextRescanAt: v.getNextRescanTime(),
		RescanLSN: v.rescans.startLSN, HasPendingScripts: v.hasPendingScripts}
}

// step runs one turn of the worker's loop. It returns when to run the next.
func (v *service) step() (wakeAt time.Time, err error) {
	sim := v.sim
	if v.hasPendingScripts {
		v.applyScripts()
	}
	v.markScriptsLive()
	v.plan.SetPartial(v.scheduler.IsPartial(v.plan))
	for _, lsn := range v.scheduler.ReleaseBarriers(sim.now, v.getStatus(), v.scheduler.CountBarriers()) {
		sim.tracef("release barrier %d", lsn)
		sim.releasedBarrierLSN = max(sim.releasedBarrierLSN, lsn)
		if err := sim.oracle.checkBarrier(lsn); err != nil {
			return wakeAt, err
		}
	}
	if v.scheduler.IsIdle() {
		v.loops.Reset()
	}
	job, wakeAt := v.scheduler.NextJob(sim.now, v.getStatus())
	if job == nil {
		return wakeAt, nil
	}
	sim.traceJob(job)
	result, err := v.runJob(job)
	if err == nil {
		err = sim.interleave()
	}
	if err != nil {
		return wakeAt, err
	}
	v.scheduler.FinishJob(sim.now, job, result)
	return sim.now, nil
}

func (v *service) runJob(job *scheduler.Job) (scheduler.Result, error) {
	if err := v.sim.interleave(); err != nil {
		return scheduler.Result{}, err
	}
	switch job.Kind {
	case scheduler.Rescan:
		return v.stepRescan(job)
	case scheduler.ExpandFanOuts:
		return v.expandFanOuts(job)
	}
	return v.runQueuedWork(job)
}

func (v *service) markScriptsLive() {
	for _, c := range v.plan.ListFinishedBackfills(v.scheduler.HasBackfillWork) {
		c.Bound.State = script.Live
		v.sim.tracef("%s is live", c.Bound)
	}
}

// addRetries queues the rows whose errors may have passed.
func (v *service) addRetries() {
	if v.scheduler.HasRetries() {
		return
	}
	for _, t := range v.plan.Tables {
		for _, chunk := range v.sim.packKeys(work.Chunk{Table: t.ID, Kind: work.Retried}, v.sim.store.tables[t.Index].listRetryKeys()) {
			v.scheduler.AddStoredChunks(v.sim.now, []*work.Chunk{chunk})
		}
	}
}

// packKeys returns chunks like template that hold these keys.
func (s *simulation) packKeys(template work.Chunk, keys []string) (chunks []*work.Chunk) {
	for part := range slices.Chunk(keys, s.options.chunkSize) {
		chunk := template
		for _, key := range part {
			chunk.Add([]byte(key))
		}
		chunks = append(chunks, &chunk)
	}
	return chunks
}

// expandFanOuts replaces a job's FanOut chunks with chunks of the rows that they stand for.
func (v *service) expandFanOuts(job *scheduler.Job) (scheduler.Result, error) {
	sim, t := v.sim, v.plan.GetTable(job.Items[0].Table)
	var chunks []*work.Chunk
	provenance := work.NoProvenance
	for _, item := range job.Items {
		sim.store.fetch(item.Chunk)
		chunks = append(chunks, item.Chunk)
		provenance = provenance.Merge(item.Provenance)
	}
	selectors := engine.DecodeSelectors(t, chunks)
	keys := sim.store.tables[t.Index].listSubscribers(selectors.Prefixes)
	result := scheduler.Result{HasFinishedItems: true}
	for i, parents := range selectors.Parents {
		if len(parents) == 0 {
			continue
		}
		if err := v.lockTable(t); err != nil {
			return scheduler.Result{}, v.handleTableError(err)
		}
		keys = append(keys, sim.db.tables.listChildren(t.Links[i], parents)...)
		if !t.IsHistory && !provenance.IsBackfill {
			result.ReadAheadLSN = sim.db.lsn
		}
	}
	for _, chunk := range sim.packKeys(work.Chunk{Table: t.ID, Kind: work.Stale, IsBackfill: chunks[0].IsBackfill, IsOrdered: chunks[0].IsOrdered}, keys) {
		result.Queued = append(result.Queued, work.Item{Chunk: chunk, Provenance: provenance})
	}
	sim.traceItems("queue", result.Queued)
	sim.store.replaceChunks(chunks, result.Queued)
	return result, nil
}
