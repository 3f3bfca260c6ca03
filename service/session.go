package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/worker"
	"github.com/pgsteel/pgsteel/replicator"
)

// leaderSession is one term as leader. It wires the parts together, and owns their connections.
type leaderSession struct {
	service *service
	group   *errgroup.Group
	// leader holds the leader's lock, and belongs to the dispatcher once that runs.
	leader   *store.Conn
	control  *controlConn
	consumer *replicator.Consumer

	signals *dispatcherSignals
	flusher *walFlusher
	outbox  *outbox
	workers *workerSet
	rpc     *rpcServer
	catalog *catalogRefresher
}

// runSession leads until something fails, and returns for how long it served.
func (sv *service) runSession(ctx context.Context) (served time.Duration, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &leaderSession{service: sv, control: &controlConn{}, workers: &workerSet{}}
	s.group, ctx = errgroup.WithContext(ctx)
	s.flusher = newWALFlusher(sv.timing, s.control)
	defer s.close()
	if err := s.start(ctx); err != nil {
		return 0, s.recordSlotLoss(err)
	}
	started := time.Now()
	s.serve(ctx)
	err = s.group.Wait()
	return time.Since(started), err
}

func (s *leaderSession) close() {
	s.service.metrics.resetLeader()
	if s.consumer != nil {
		s.consumer.Close()
	}
	for _, w := range s.workers.list() {
		closeConn(w.conn)
	}
	closeConn(s.flusher.conn)
	closeConn(s.control.conn)
	closeConn(s.leader)
}

func (s *leaderSession) connect(ctx context.Context) (err error) {
	if s.leader, err = store.Connect(ctx, s.service.login, "pgsteel leader", "5s"); err != nil {
		return err
	}
	if err := s.acquireLeadership(ctx); err != nil {
		return err
	}
	if s.control.conn, err = store.Connect(ctx, s.service.login, "pgsteel control", "200ms"); err != nil {
		return err
	}
	s.control.conn.Token = s.leader.Token
	return s.flusher.connect(ctx, s.leader, s.service.login)
}

// createParts makes all that does not need the stream. recoveryLSN is the end of the WAL.
func (s *leaderSession) createParts(ctx context.Context, recoveryLSN replicator.LSN) {
	sv, logger := s.service, s.service.config.Logger
	s.signals = &dispatcherSignals{wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
	s.outbox = newOutbox(sv.plugins, s.control, sv.timing, logger)
	routes, buffer := newRouteTable(), &chunkBuffer{control: s.control}
	logins := &ownerLogins{service: sv.login, configured: sv.ownerLogins, leader: s.leader, signals: s.signals, timing: sv.timing}
	s.rpc = &rpcServer{control: s.control, binder: sv.binder, plugins: sv.plugins, logins: logins, flusher: s.flusher, logger: logger,
		backlog:    &backlogReporter{control: s.control, workers: s.workers, metrics: sv.metrics},
		crossOwner: &crossOwnerFlag{control: s.control, lsn: recoveryLSN},
		requests:   make(chan request, maxRequests), wake: make(chan struct{}, 1)}
	*s.workers = workerSet{
		options:     worker.Options{Pool: sv.pool, Plugins: sv.plugins, Timing: sv.timing, Clock: sv.config.Clock, DryRunReplacement: sv.dryRunReplacement, Logger: logger},
		recoveryLSN: uint64(recoveryLSN), logins: logins, control: s.control, buffer: buffer, routes: routes,
		stream: newStreamHandler(ctx, routes, buffer, s.rpc, s.signals.wake, sv.timing.RouteTimeout), signals: s.signals, outbox: s.outbox, metrics: sv.metrics,
	}
	s.catalog = &catalogRefresher{leader: s.leader, binder: sv.binder, workers: s.workers, routes: routes, logins: logins, signals: s.signals, logger: logger,
		awaited: map[int32]*awaitedRegistration{}}
}

func (s *leaderSession) start(ctx context.Context) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	slot, err := s.openSlot(ctx)
	if err != nil {
		return err
	}
	recoveryLSN, err := s.control.flushWAL(ctx)
	if err != nil {
		return err
	}
	s.createParts(ctx, recoveryLSN)
	// The workers must say which tables they need before the stream delivers any row.
	if err := s.catalog.refresh(ctx); err != nil {
		return err
	}
	for _, w := range s.workers.list() {
		for len(w.pendingScripts) > 0 {
			if err := w.applyScripts(ctx, w.pendingScripts[0]); err != nil {
				return err
			}
		}
	}
	if err := s.loadQueue(ctx); err != nil {
		return err
	}
	s.consumer, err = replicator.StartReplication(ctx, replicator.Config{Conn: &s.service.login.Config, Slot: slot, Publication: store.Publication, Logger: s.service.config.Logger})
	if err != nil {
		return err
	}
	// Only now is the slot this session's, so that nobody can replace it.
	held, err := replicator.InspectSlot(ctx, s.leader)
	if err != nil {
		return err
	}
	if missed, err := s.checkStreamContinuity(ctx, held.ConfirmedLSN, false); missed || err != nil {
		return cmp.Or(err, errors.New("the slot was replaced during start-up"))
	}
	return s.leader.QueryRow(ctx, "SELECT steel.start_term($1)::text", s.leader.Token).Scan(&s.rpc.term)
}

// loadQueue gives the workers the work that earlier sessions left.
func (s *leaderSession) loadQueue(ctx context.Context) error {
	chunks, err := s.leader.ListChunks(ctx)
	if err != nil {
		return err
	}
	for _, w := range s.workers.list() {
		var owned []*work.Chunk
		chunks = slices.DeleteFunc(chunks, func(chunk *work.Chunk) bool {
			isOwned := chunk.Kind != work.Log && w.worker.GetPlan().GetTable(chunk.Table) != nil
			if isOwned {
				owned = append(owned, chunk)
			}
			return isOwned
		})
		w.scheduler.AddStoredChunks(time.Now(), owned)
	}
	q := s.leader.NewPipeline()
	q.Dequeue(chunks)
	return q.Run(ctx)
}

func (s *leaderSession) newDispatcher() *dispatcher {
	sv, start := s.service, s.consumer.Start()
	periodic := &maintenance{timing: sv.timing, leader: s.leader, consumer: s.consumer, workers: s.workers, signals: s.signals, backlog: s.rpc.backlog,
		crossOwner: s.rpc.crossOwner, confirmedLSN: start, confirmedAt: time.Now()}
	if sv.config.Listen != "" {
		periodic.metrics = sv.metrics
	}
	return &dispatcher{timing: sv.timing, leader: s.leader, group: s.group, stream: s.workers.stream, routes: s.workers.routes, buffer: s.workers.buffer,
		workers: s.workers, signals: s.signals, catalog: s.catalog, flusher: s.flusher, maintenance: periodic,
		dispatchedLSN: start, isRunning: map[*ownerWorker]bool{}, pending: map[*ownerWorker][]pendingChanges{}}
}

// serve starts the session's goroutines. The first to fail ends them all.
func (s *leaderSession) serve(ctx context.Context) {
	sv, d := s.service, s.newDispatcher()
	d.stream.deliveredLSN = s.consumer.Start()
	s.group.Go(func() error { return s.recordSlotLoss(s.consumer.Run(ctx, d.stream)) })
	s.group.Go(func() error {
		if err := errors.Join(d.dispatchMissedCorrections(ctx), s.catalog.prepareMetadataQueries(ctx)); err != nil {
			return err
		}
		return d.run(ctx)
	})
	s.group.Go(func() error { return s.rpc.respondToBarriers(ctx) })
	s.group.Go(func() error { return s.rpc.serveRequests(ctx) })
	s.flusher.start(ctx, s.group)
	if sv.plugins != nil {
		s.group.Go(func() error { return s.watchPlugins(ctx) })
	}
	s.outbox.start(ctx, s.group)
	sv.metrics.setLeader()
	sv.config.Logger.Info().Stringer("lsn", s.consumer.Start()).Msg("acquired leadership")
	if sv.config.Ready != nil {
		sv.config.Ready()
	}
}
