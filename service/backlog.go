package service

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
)

// backlog is how much waits, and since when.
type backlog struct {
	rowCount int64
	oldestAt time.Time
}

// backlogReporter stores the backlog of all workers for steel.status. Any goroutine may use it.
type backlogReporter struct {
	control *controlConn
	workers *workerSet
	metrics *metrics
	// streamBehindSince is the time of the oldest commit, in Unix nanoseconds, that has not reached the workers when it should have. It is otherwise 0.
	streamBehindSince atomic.Int64
	// published belongs to whoever has the control connection.
	published backlog
}

func (r *backlogReporter) publish(ctx context.Context) error {
	return r.control.withConn(func(conn *store.Conn) error {
		current := r.measure()
		r.metrics.setBacklog(current)
		if current == r.published {
			return nil
		}
		r.published = current
		_, err := conn.Exec(ctx, "SELECT steel.set_backlog($1, nullif($2, '0001-01-01Z'::timestamptz), $3)", conn.Token, current.oldestAt, current.rowCount)
		return err
	})
}

func (r *backlogReporter) measure() (total backlog) {
	if since := r.streamBehindSince.Load(); since != 0 {
		total.oldestAt = time.Unix(0, since)
	}
	for _, w := range r.workers.list() {
		w.readScheduler(func(s *scheduler.Scheduler) {
			count, oldestAt := s.MeasureBacklog()
			total.rowCount += count
			if !oldestAt.IsZero() && (total.oldestAt.IsZero() || oldestAt.Before(total.oldestAt)) {
				total.oldestAt = oldestAt
			}
		})
	}
	return total
}
