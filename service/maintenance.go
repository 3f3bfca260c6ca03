package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/replicator"
)

// idleWALBytes is the WAL that an idle service leaves unconfirmed until timing.Config.IdleConfirmInterval has passed.
const idleWALBytes = 8 << 10

// maintenance looks for changes that the stream does not show, and lets the slot move on. It runs on the dispatcher's goroutine.
type maintenance struct {
	timing     *timing.Config
	leader     *store.Conn
	consumer   *replicator.Consumer
	workers    *workerSet
	signals    *dispatcherSignals
	backlog    *backlogReporter
	crossOwner *crossOwnerFlag
	// metrics is nil if nobody can read them.
	metrics *metrics

	// confirmedLSN is what the slot was last told, at confirmedAt.
	confirmedLSN replicator.LSN
	confirmedAt  time.Time
	// checkedVisibility is the snapshot of the last check of the catalog, and runCount counts the periodic runs.
	checkedVisibility store.Visibility
	runCount          int64
	// walSample is a position that the server had flushed at sampledAt, until the stream has reached it. It is otherwise 0.
	walSample replicator.LSN
	sampledAt time.Time
}

func (m *maintenance) runPeriodicTasks(ctx context.Context, dispatchedLSN replicator.LSN) error {
	m.measureStreamLag(dispatchedLSN)
	m.runCount++
	if m.runCount%int64(m.timing.CatalogRefreshInterval/m.timing.MaintenanceInterval) == 0 {
		if err := errors.Join(m.checkCatalog(ctx), m.checkServer(ctx), m.sampleWAL(ctx)); err != nil {
			return err
		}
	}
	if err := m.backlog.publish(ctx); err != nil {
		return err
	}
	return m.confirmLSN(ctx, dispatchedLSN)
}

// checkCatalog asks for a refresh, unless no transaction has ended, so that no table can have changed.
func (m *maintenance) checkCatalog(ctx context.Context) error {
	visibility, err := m.leader.ReadVisibility(ctx)
	if visibility.Xmax != m.checkedVisibility.Xmax || !slices.Equal(visibility.Open, m.checkedVisibility.Open) || m.signals.needsRebind.Load() {
		m.checkedVisibility = visibility
		m.signals.isCatalogInvalid.Store(true)
	}
	return err
}

// checkServer looks at what can go wrong with no transaction, and at what only the metrics need.
func (m *maintenance) checkServer(ctx context.Context) error {
	if err := replicator.CheckSynchronous(ctx, m.leader); err != nil || m.metrics == nil {
		return err
	}
	return m.metrics.refreshFromDatabase(ctx, m.leader)
}

// sampleWAL records how far the WAL goes now, unless the stream has yet to reach the last sample.
// No queue shows the lag of a stream that the server holds back, as synchronized_standby_slots can.
func (m *maintenance) sampleWAL(ctx context.Context) error {
	if m.walSample != 0 {
		return nil
	}
	m.sampledAt = time.Now()
	return m.leader.QueryRow(ctx, "SELECT pg_catalog.pg_current_wal_flush_lsn()::text").Scan(&m.walSample)
}

// measureStreamLag counts a sample as lag if the stream has not reached it by the next run.
func (m *maintenance) measureStreamLag(dispatchedLSN replicator.LSN) {
	if dispatchedLSN >= m.walSample {
		m.walSample = 0
		m.backlog.streamBehindSince.Store(0)
		return
	}
	m.backlog.streamBehindSince.Store(m.sampledAt.UnixNano())
}

func (m *maintenance) confirmLSN(ctx context.Context, lsn replicator.LSN) error {
	for _, w := range m.workers.list() {
		w.readScheduler(func(s *scheduler.Scheduler) { lsn = min(lsn, replicator.LSN(s.GetConfirmableLSN())) })
	}
	if err := m.crossOwner.clearPartialIfApplied(ctx, lsn); err != nil {
		return err
	}
	isIdle := !m.workers.hasWritten.Load() && lsn < m.confirmedLSN+idleWALBytes
	if lsn <= m.confirmedLSN || isIdle && time.Since(m.confirmedAt) < m.timing.IdleConfirmInterval {
		return nil
	}
	m.workers.hasWritten.Store(false)
	// This commit flushes all that the workers did before, so the slot never gets ahead of what is on disk.
	var xid int64
	err := m.leader.QueryRow(ctx, `SELECT pg_catalog.pg_current_xact_id()::text::bigint
		FROM pg_catalog.set_config('synchronous_commit', 'local', true), steel.save_stream_lsn($1, $2::text::pg_lsn)`, m.leader.Token, lsn.String()).Scan(&xid)
	if err != nil {
		return err
	}
	if m.checkedVisibility.Xmax == xid {
		m.checkedVisibility.Xmax++ // This transaction has changed no table, so it need not cause a catalog refresh.
	}
	m.consumer.Confirm(lsn)
	m.confirmedLSN, m.confirmedAt = lsn, time.Now()
	return nil
}
