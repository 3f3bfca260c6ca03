package service

import (
	"context"
	"maps"
	"sync/atomic"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/worker"
)

// workerSet has a worker for each table owner. Only the dispatcher adds to it; any goroutine may list it.
type workerSet struct {
	logins *ownerLogins
	// byOwner is replaced whole, never changed.
	byOwner atomic.Pointer[map[string]*ownerWorker]
	// hasWritten is set by each job, and cleared when that has been flushed.
	hasWritten atomic.Bool

	// These are what each worker gets.
	options     worker.Options
	recoveryLSN uint64
	control     *controlConn
	buffer      *chunkBuffer
	routes      *routeTable
	stream      *streamHandler
	signals     *dispatcherSignals
	outbox      *outbox
	metrics     *metrics
}

// list returns the workers by owner.
func (set *workerSet) list() map[string]*ownerWorker {
	if workers := set.byOwner.Load(); workers != nil {
		return *workers
	}
	return nil
}

func (set *workerSet) getOrCreateWorker(ctx context.Context, owner string) (*ownerWorker, error) {
	if w := set.list()[owner]; w != nil {
		return w, nil
	}
	conn, err := set.logins.connectAs(ctx, owner)
	if err != nil {
		return nil, err
	}
	w := &ownerWorker{set: set, owner: owner, conn: conn, wake: make(chan struct{}, 1),
		scheduler: scheduler.New(set.options.Timing, 0, set.recoveryLSN), barriers: map[uint64]*barrier{}}
	w.worker = worker.New(owner, conn, workerHost{w}, set.options)
	workers := map[string]*ownerWorker{owner: w}
	maps.Copy(workers, set.list())
	set.byOwner.Store(&workers)
	return w, nil
}
