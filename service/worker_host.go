package service

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/writeback"
)

// workerHost implements worker.Host. Its methods run on the worker's goroutine.
type workerHost struct {
	worker *ownerWorker
}

// RegisterOwnTransaction has the stream drop a write-back, or has barriers wait for it.
func (h workerHost) RegisterOwnTransaction(xid uint32, own writeback.OwnTransaction) (cancel func()) {
	w := h.worker
	w.set.stream.registerOwnTransaction(xid, &ownTransaction{OwnTransaction: own, worker: w})
	if !own.IsIgnored {
		w.readScheduler(func(s *scheduler.Scheduler) { s.RegisterWriteBack(xid, own.Provenance) })
	}
	return func() {
		w.set.stream.removeOwnTransaction(xid)
		w.readScheduler(func(s *scheduler.Scheduler) { s.RemoveWriteBack(xid) })
	}
}

func (h workerHost) FlushWAL(ctx context.Context) (uint64, error) {
	lsn, err := h.worker.set.control.flushWAL(ctx)
	return uint64(lsn), err
}

func (h workerHost) JoinCommits(ctx context.Context, job *scheduler.Job) (isComplete bool, err error) {
	w := h.worker
	hasArrived, err := w.waitForStream(ctx, w.set.options.Timing.StreamWaitTimeout)
	if hasArrived {
		w.readScheduler(func(s *scheduler.Scheduler) { isComplete = s.JoinCommits(time.Now(), w.getStatus(), job) })
	}
	return isComplete, err
}

func (h workerHost) ListChangedKeys(ctx context.Context, table int32) (changed work.ChangedKeys) {
	w, config := h.worker, h.worker.set.options.Timing
	var canList bool
	w.readScheduler(func(s *scheduler.Scheduler) { canList = s.CanListChangedKeys(table) })
	if !canList || time.Now().Before(w.streamLagsUntil) {
		return changed
	}
	// The next use of the control connection finds a broken one.
	if hasArrived, _ := w.waitForStream(ctx, config.BriefStreamWaitTimeout); !hasArrived {
		w.streamLagsUntil = time.Now().Add(config.StreamWaitTimeout)
		return changed
	}
	w.readScheduler(func(s *scheduler.Scheduler) { changed = s.ListChangedKeys(table) })
	return changed
}

// waitForStream reports whether every commit so far has reached the scheduler before the timeout.
func (w *ownerWorker) waitForStream(ctx context.Context, timeout time.Duration) (hasArrived bool, err error) {
	w.set.signals.waiterCount.Add(1)
	defer w.set.signals.waiterCount.Add(-1)
	signal(w.set.signals.hurry)
	lsn, err := w.set.control.flushWAL(ctx)
	for deadline := time.After(timeout); err == nil; {
		w.readScheduler(func(s *scheduler.Scheduler) { hasArrived = s.GetDispatchedLSN() >= uint64(lsn) })
		if hasArrived {
			return true, nil
		}
		select {
		case <-w.wake:
		case <-deadline:
			return false, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return false, err
}

func (h workerHost) ClaimProfile(ctx context.Context, profile string) (isOwned bool, err error) {
	err = h.worker.set.control.withConn(func(conn *store.Conn) error {
		isOwned, err = conn.ClaimProfile(ctx, profile, h.worker.owner)
		return err
	})
	return isOwned, err
}

// MatchAccounts returns the spellings of accounts, and records those that are new.
func (h workerHost) MatchAccounts(ctx context.Context, queries []store.AccountQuery) (spellings [][]string, err error) {
	err = h.worker.set.control.withConn(func(conn *store.Conn) error {
		spellings, err = conn.ReserveAccountSpellings(ctx, queries)
		return err
	})
	return spellings, err
}

func (h workerHost) InvalidateCatalog() { h.worker.set.signals.invalidateCatalog() }
