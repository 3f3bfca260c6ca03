package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/worker"
	"github.com/pgsteel/pgsteel/replicator"
)

// ownerWorker drives the scheduler and the worker of one table owner, on a goroutine of its own.
type ownerWorker struct {
	set    *workerSet
	owner  string
	conn   *store.Conn
	worker *worker.Worker
	wake   chan struct{}

	// mu guards the rest of this group.
	mu        sync.Mutex
	scheduler *scheduler.Scheduler
	// barriers has those that wait, by the ID that the scheduler knows. lastBarrierID is the latest.
	barriers      map[uint64]*barrier
	lastBarrierID uint64
	// pendingScripts has the changes of the catalog since the scripts were last applied, in order.
	pendingScripts []*pendingScripts

	// These belong to the worker's goroutine.
	applyNotBefore, retryNotBefore time.Time
	// streamLagsUntil follows a brief wait for the stream that has timed out. No other is tried before then.
	streamLagsUntil time.Time
	// hasUnflushedWriteBack is true if a write-back that barriers wait for may not have been flushed, and so not streamed.
	hasUnflushedWriteBack bool
	// awaitsHistory is true while the pending scripts wait for earlier commits to history tables.
	awaitsHistory bool
}

func (w *ownerWorker) readScheduler(f func(*scheduler.Scheduler)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f(w.scheduler)
}

// withScheduler runs f under the lock, and then wakes the worker.
func (w *ownerWorker) withScheduler(f func(*scheduler.Scheduler)) {
	w.readScheduler(f)
	signal(w.wake)
}

func (w *ownerWorker) advanceLSN(lsn replicator.LSN) {
	w.readScheduler(func(s *scheduler.Scheduler) {
		if s.GetDispatchedLSN() < uint64(lsn) {
			s.AdvanceLSN(uint64(lsn))
			signal(w.wake)
		}
	})
}

func (w *ownerWorker) addBarrier(b *barrier) {
	w.withScheduler(func(s *scheduler.Scheduler) {
		w.lastBarrierID++
		w.barriers[w.lastBarrierID] = b
		s.AddBarrier(scheduler.Barrier{ID: w.lastBarrierID, Deadline: b.deadline, WaitsForBackfills: b.waitsForBackfills})
	})
}

// getStatus must be called under the lock, on the worker's goroutine.
func (w *ownerWorker) getStatus() scheduler.Status {
	status := w.worker.GetStatus()
	status.HasPendingScripts = len(w.pendingScripts) > 0
	// Changed scripts go before the commits that follow them, unless applying them has just failed.
	if status.HasPendingScripts && time.Now().After(w.applyNotBefore) {
		status.MaxHistorySequence = w.pendingScripts[0].sequence
	}
	return status
}

func (w *ownerWorker) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		if err := w.runMaintenance(ctx); err != nil {
			return err
		}
		var job *scheduler.Job
		var wakeAt time.Time
		w.readScheduler(func(s *scheduler.Scheduler) {
			if len(w.pendingScripts) > 0 && !w.awaitsHistory && time.Now().After(w.applyNotBefore) {
				return // They have arrived since the maintenance.
			}
			job, wakeAt = s.NextJob(time.Now(), w.getStatus())
			if len(w.pendingScripts) > 0 && w.applyNotBefore.After(time.Now()) && w.applyNotBefore.Before(wakeAt) {
				wakeAt = w.applyNotBefore
			}
		})
		if job != nil {
			if err := w.runJob(ctx, job); err != nil {
				return err
			}
			continue
		}
		timer.Reset(time.Until(wakeAt))
		select {
		case <-ctx.Done():
		case <-w.wake:
		case <-timer.C:
		}
	}
	return ctx.Err()
}

func (w *ownerWorker) runJob(ctx context.Context, job *scheduler.Job) error {
	started := time.Now()
	result, err := w.worker.Run(ctx, job)
	if err != nil {
		return err
	}
	var awaitsStream bool
	w.readScheduler(func(s *scheduler.Scheduler) {
		w.set.buffer.release(s.FinishJob(time.Now(), job, result.Result))
		awaitsStream = s.IsIdle() && result.ReadAheadLSN > s.GetDispatchedLSN()
	})
	if len(job.Items) > 0 && job.Items[0].Kind == work.Retried && result.HasChangedResults {
		w.retryNotBefore = time.Now() // What has let these rows recover may let others.
	}
	w.hasUnflushedWriteBack = w.hasUnflushedWriteBack || result.HasWriteBack
	w.set.hasWritten.Store(true)
	w.set.metrics.countBatch(result, time.Since(started))
	w.set.outbox.signalAll()
	if awaitsStream {
		// The results count as partial until the stream shows that they are not. A barrier should find that settled.
		_, err = w.waitForStream(ctx, w.set.options.Timing.StreamWaitTimeout)
	}
	return err
}

// runMaintenance does all that comes between jobs, and then releases the barriers that it can.
func (w *ownerWorker) runMaintenance(ctx context.Context) error {
	var barrierCount int
	var unkeyed []int32
	w.readScheduler(func(s *scheduler.Scheduler) {
		// Only the barriers that are there now are sure to be covered by what follows.
		barrierCount = s.CountBarriers()
		unkeyed = s.ListRescanRequests()
	})
	if barrierCount > 0 && w.hasUnflushedWriteBack {
		w.hasUnflushedWriteBack = false
		if _, err := w.set.control.flushWAL(ctx); err != nil {
			return err
		}
	}
	if err := w.applyScriptsIfDue(ctx); err != nil {
		return err
	}
	if err := w.worker.StartDueRescans(ctx, unkeyed); err != nil {
		return err
	}
	if err := w.enqueueDueRetries(ctx); err != nil {
		return err
	}
	var isIdle, isPartial bool
	w.readScheduler(func(s *scheduler.Scheduler) {
		s.RemoveRescanRequests(unkeyed)
		isIdle = s.IsIdle()
		isPartial = s.IsPartial(w.worker.GetPlan())
	})
	if isIdle {
		w.worker.ResetRowHistory()
	}
	err := w.worker.MarkScriptsLive(ctx, func(table int32) (hasWork bool) {
		w.readScheduler(func(s *scheduler.Scheduler) { hasWork = s.HasBackfillWork(table) })
		return hasWork
	})
	if err == nil {
		err = w.worker.SavePartial(ctx, isPartial)
	}
	if err == nil && barrierCount > 0 {
		w.releaseBarriers(barrierCount)
	}
	return err
}

func (w *ownerWorker) releaseBarriers(count int) {
	w.readScheduler(func(s *scheduler.Scheduler) {
		now := time.Now()
		for _, id := range s.ReleaseBarriers(now, w.getStatus(), count) {
			if b := w.barriers[id]; b != nil {
				b.release()
			}
			delete(w.barriers, id)
		}
		maps.DeleteFunc(w.barriers, func(_ uint64, b *barrier) bool { return now.After(b.deadline) })
	})
}

// enqueueDueRetries queues the failed rows that are due a retry.
func (w *ownerWorker) enqueueDueRetries(ctx context.Context) error {
	if time.Now().Before(w.retryNotBefore) {
		return nil
	}
	w.retryNotBefore = time.Now().Add(w.set.options.Timing.RetryInterval)
	w.worker.TakeStats(w.set.metrics.countRuns)
	var hasRetries bool
	w.readScheduler(func(s *scheduler.Scheduler) { hasRetries = s.HasRetries() })
	if hasRetries {
		return nil
	}
	chunks, err := w.conn.ClaimDueRetries(ctx, w.worker.GetPlan().ListTableIDs())
	w.readScheduler(func(s *scheduler.Scheduler) { s.AddStoredChunks(time.Now(), slices.Collect(maps.Values(chunks))) })
	return err
}
