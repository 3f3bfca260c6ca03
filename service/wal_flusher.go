package service

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
)

// A request is most likely just after a response. Polls then come at 1/pollBackoffDivisor of the time since.
const pollBackoffDivisor = 8

// pollsPerQuery is how often one query of the slow loop tests the lock on the server, which saves round trips.
const pollsPerQuery = 4

// walFlusher flushes the WAL for callers of steel.wait and steel.register. Before PostgreSQL 17 they cannot flush their
// own message, and nothing else may for seconds. So they hold an advisory lock, which the flusher polls.
type walFlusher struct {
	timing  *timing.Config
	control *controlConn
	// conn is for the slow loop. It is nil where callers flush for themselves.
	conn *store.Conn
	// responseSent and committed say that a request is likely. slowLoopSignal passes responseSent on to the slow loop.
	responseSent, committed, slowLoopSignal chan struct{}
}

func newWALFlusher(config *timing.Config, control *controlConn) *walFlusher {
	return &walFlusher{timing: config, control: control, responseSent: make(chan struct{}, 1), committed: make(chan struct{}, 1), slowLoopSignal: make(chan struct{}, 1)}
}

func (f *walFlusher) connect(ctx context.Context, leader *store.Conn, login *pgx.ConnConfig) error {
	var isNeeded bool
	err := leader.QueryRow(ctx, "SELECT pg_catalog.current_setting('server_version_num')::int < 170000").Scan(&isNeeded)
	if isNeeded {
		f.conn, err = store.Connect(ctx, login, "pgsteel doorbell", "200ms")
	}
	return err
}

func (f *walFlusher) start(ctx context.Context, group *errgroup.Group) {
	if f.conn != nil {
		group.Go(func() error { return f.runSlowPollLoop(ctx) })
		group.Go(func() error { return f.runFastPollLoop(ctx) })
	}
}

// pollFlushLock tests the lock up to pollCount times, with a delay before each.
func pollFlushLock(ctx context.Context, c *store.Conn, pollCount int, delay time.Duration) (isHeld bool, err error) {
	err = c.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.generate_series(1, $1::int) WHERE CASE WHEN pg_catalog.pg_sleep($2) IS NULL THEN false
		WHEN pg_catalog.pg_try_advisory_lock(1937007980, 3) THEN NOT pg_catalog.pg_advisory_unlock(1937007980, 3) ELSE true END)`, pollCount, delay.Seconds()).Scan(&isHeld)
	return isHeld, err
}

func (f *walFlusher) getQueryDuration() time.Duration {
	return pollsPerQuery * f.timing.FlushPollInterval.Max
}

// runSlowPollLoop polls on the server for ActivePollWindow after a response. After that it tests once a query, and the connection rests in between.
func (f *walFlusher) runSlowPollLoop(ctx context.Context) error {
	for respondedAt := time.Now(); ; {
		if len(f.slowLoopSignal) > 0 {
			<-f.slowLoopSignal
			respondedAt = time.Now()
		}
		pollCount, delay := pollsPerQuery, f.timing.FlushPollInterval.Max
		if time.Since(respondedAt) > f.timing.ActivePollWindow {
			pollCount, delay = 1, 0
			sleep(ctx, f.getQueryDuration())
		}
		isHeld, err := pollFlushLock(ctx, f.conn, pollCount, delay)
		if isHeld {
			_, err = f.control.flushWAL(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// runFastPollLoop polls sooner than the slow loop would, after each response and after the first commit in a while.
func (f *walFlusher) runFastPollLoop(ctx context.Context) error {
	interval := f.timing.FlushPollInterval
	for respondedAt, committedAt := time.Now(), time.Now(); ; {
		var due <-chan time.Time
		if delay := max(time.Since(respondedAt)/pollBackoffDivisor, interval.Min); delay < interval.Max {
			due = time.After(delay)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
		case <-f.responseSent:
			respondedAt = time.Now()
			signal(f.slowLoopSignal)
			sleep(ctx, interval.Min)
		case <-f.committed:
			isFirst := time.Since(committedAt) > f.getQueryDuration()
			committedAt = time.Now()
			if !isFirst && due == nil {
				continue
			}
			sleep(ctx, interval.Min)
		}
		var isHeld bool
		err := f.control.withConn(func(c *store.Conn) (err error) {
			isHeld, err = pollFlushLock(ctx, c, 1, 0)
			return err
		})
		if isHeld {
			_, err = f.control.flushWAL(ctx)
		}
		if err != nil {
			return err
		}
	}
}
