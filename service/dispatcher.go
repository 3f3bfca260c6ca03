package service

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/replicator"
)

// dispatcher hands commits to the workers in order, each once other connections can
// see it. The stream shows a commit earlier, and much earlier while it waits for a standby.
type dispatcher struct {
	timing      *timing.Config
	leader      *store.Conn
	group       *errgroup.Group
	stream      *streamHandler
	routes      *routeTable
	buffer      *chunkBuffer
	workers     *workerSet
	signals     *dispatcherSignals
	catalog     *catalogRefresher
	flusher     *walFlusher
	maintenance *maintenance

	waiting []*transaction
	// dispatchedLSN is the position up to which the workers have every commit.
	dispatchedLSN replicator.LSN
	isRunning     map[*ownerWorker]bool
	// pending has each worker's changes that wait to be handed over together.
	pending map[*ownerWorker][]pendingChanges
}

type pendingChanges struct {
	*ownerChanges
	committedAt time.Time
}

func (d *dispatcher) run(ctx context.Context) error {
	ticker := time.NewTicker(d.timing.MaintenanceInterval)
	defer ticker.Stop()
	for invisibleCount := 0; ; {
		started := time.Now()
		count, err := d.dispatchVisibleCommits(ctx)
		if err != nil {
			return err
		}
		if count > 0 {
			invisibleCount = 0
		}
		if len(d.waiting) > 0 {
			// Usually the commit is visible within microseconds.
			sleep(ctx, d.timing.VisibilityBackoff.GetDelay(invisibleCount/2))
			invisibleCount++
			signal(d.stream.wake)
		}
		if count > 2 && d.signals.waiterCount.Load() == 0 {
			select {
			case <-d.signals.hurry:
			case <-time.After(d.timing.MinDispatchInterval - time.Since(started)):
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-d.stream.wake:
		case <-ticker.C:
			if err := d.maintenance.runPeriodicTasks(ctx, d.dispatchedLSN); err != nil {
				return err
			}
		}
	}
}

// dispatchVisibleCommits returns how many transactions and barriers it has dispatched.
func (d *dispatcher) dispatchVisibleCommits(ctx context.Context) (count int, err error) {
	arrived, deliveredLSN := d.stream.drainCommits()
	d.waiting = append(d.waiting, arrived...)
	count = len(d.waiting)
	if slices.ContainsFunc(d.waiting, func(tx *transaction) bool { return tx.barrier == nil }) {
		signal(d.flusher.committed)
		visibility, err := d.leader.ReadVisibility(ctx)
		if err != nil {
			return 0, err
		}
		if i := slices.IndexFunc(d.waiting, func(tx *transaction) bool { return tx.barrier == nil && !visibility.IsVisible(tx.xid) }); i >= 0 {
			count = i
		}
	}
	if err := d.dispatchWithCatalog(ctx, d.waiting[:count]); err != nil {
		return 0, err
	}
	d.waiting = slices.Delete(d.waiting, 0, count)
	if len(d.waiting) == 0 {
		d.dispatchedLSN = max(d.dispatchedLSN, deliveredLSN)
	}
	d.catalog.advanceLSN(d.dispatchedLSN)
	for _, w := range d.workers.list() {
		w.advanceLSN(d.dispatchedLSN)
		if !d.isRunning[w] {
			d.isRunning[w] = true
			d.group.Go(func() error { return w.run(ctx) })
		}
	}
	return count, nil
}

// dispatchWithCatalog refreshes the catalog before the first transaction that may have changed it, and before
// each that replaces a script, so that earlier commits meet the earlier scripts.
func (d *dispatcher) dispatchWithCatalog(ctx context.Context, transactions []*transaction) error {
	start, hasRefreshed := 0, false
	for i, tx := range transactions {
		if !tx.mayChangeCatalog || hasRefreshed && !d.catalog.isAwaiting(tx.xid) {
			continue
		}
		if err := d.dispatch(ctx, transactions[start:i]); err != nil {
			return err
		}
		d.catalog.reachTransaction(tx.xid)
		if err := d.catalog.refresh(ctx); err != nil {
			return err
		}
		start, hasRefreshed = i, true
	}
	if err := d.dispatch(ctx, transactions[start:]); err != nil || !d.signals.isCatalogInvalid.Load() {
		return err
	}
	return d.catalog.refresh(ctx)
}

// dispatch packs small transactions together. A barrier comes after all before it and before the rest.
func (d *dispatcher) dispatch(ctx context.Context, transactions []*transaction) error {
	for _, tx := range transactions {
		if tx.barrier != nil {
			d.handOver(ctx)
			tx.barrier.register(d.workers.list(), d.dispatchedLSN)
			continue
		}
		if tx.hasCorrections {
			if err := d.addCorrections(ctx, tx); err != nil {
				return err
			}
		}
		if len(tx.owners) > 1 {
			if err := d.maintenance.crossOwner.setPartial(ctx, d.leader, tx.endLSN); err != nil {
				return err
			}
		}
		d.addTransaction(tx)
		for _, r := range tx.unkeyed {
			r.worker.withScheduler(func(s *scheduler.Scheduler) { s.RequestRescan(r.table.ID, uint64(d.dispatchedLSN)) })
		}
		if tx.own != nil {
			d.handOver(ctx)
			tx.own.worker.withScheduler(func(s *scheduler.Scheduler) { s.RemoveWriteBack(tx.xid) })
		}
		d.dispatchedLSN = max(d.dispatchedLSN, tx.endLSN)
	}
	d.handOver(ctx)
	return nil
}

func (d *dispatcher) addTransaction(tx *transaction) {
	for _, changes := range tx.owners {
		segment := &changes.segment
		segment.Cursor = work.Cursor{XID: tx.xid, LSN: uint64(tx.endLSN), CommittedAt: tx.committedAt.Unix()}
		segment.ReplayLSN = uint64(d.dispatchedLSN)
		segment.Layouts = d.routes.getLayouts()
		if tx.own != nil && tx.own.worker == changes.worker {
			segment.Provenance = tx.own.Provenance
		}
		// Commits to history tables may have to wait, and must not keep others waiting with them.
		pending := d.pending[changes.worker]
		if n := len(pending); n == 0 || pending[n-1].isHistory != changes.isHistory || !pending[n-1].segment.TryAppend(segment) {
			d.pending[changes.worker] = append(pending, pendingChanges{changes, tx.committedAt})
		}
	}
}

// handOver gives the pending segments to their workers' schedulers.
func (d *dispatcher) handOver(ctx context.Context) {
	for w, pending := range d.pending {
		for _, changes := range pending {
			for _, chunk := range slices.Concat(changes.segment.Chunks, changes.segment.Reloads) {
				d.buffer.bufferOrSpill(ctx, chunk)
			}
		}
		w.withScheduler(func(s *scheduler.Scheduler) {
			for _, changes := range pending {
				s.AddSegment(&changes.segment, changes.committedAt)
			}
		})
	}
	clear(d.pending)
}
