package writeback

import (
	"context"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
)

// A batch of commits is written whole, so it waits for locked rows. Every wait is far shorter than deadlock_timeout,
// so in a deadlock it is always the write-back that rolls back. It then takes the contended rows first, in key order,
// as applications do. After AtomicWriteTimeout it writes the rows that are free, and queues the others.

// maxLockedRows bounds the memory of Writer.lockedRows.
const maxLockedRows = 100_000

// lockedRow is the history of a row whose writes were skipped.
type lockedRow struct {
	skipCount  int
	xmin, xmax uint32
}

func (w *Writer) recordLockedRows(writes []*engine.Write) {
	if len(w.lockedRows) > maxLockedRows {
		w.Reset()
	}
	for _, write := range writes {
		if !write.IsDone && !write.IsMissing {
			w.lockedRows[write.GetID()] = lockedRow{skipCount: w.lockedRows[write.GetID()].skipCount + 1, xmin: write.Row.Xmin, xmax: write.Row.Xmax}
		} else if len(w.lockedRows) > 0 {
			delete(w.lockedRows, write.GetID())
		}
	}
}

// lockPolicy says which locked rows a write-back waits for.
type lockPolicy struct {
	lockedRows map[engine.RowID]lockedRow
	// deadline is when an atomic write-back gives up. It is zero for any other.
	deadline time.Time
	// contended rows are locked before all else.
	contended map[*engine.Write]bool
	// hasTimedOut is true if the last statement timeout came from waiting for locks, and not from writing.
	hasTimedOut bool
}

func (w *Writer) newLockPolicy(request Request, writes []*engine.Write) lockPolicy {
	policy := lockPolicy{lockedRows: w.lockedRows, contended: map[*engine.Write]bool{}}
	if attempts := request.Attempts; len(request.Job.Segments) > 0 && !request.Job.Segments[0].Provenance.IsBackfill {
		if attempts.atomicDeadline.IsZero() {
			attempts.atomicDeadline = time.Now().Add(w.opts.Timing.AtomicWriteTimeout)
		}
		if time.Now().Before(attempts.atomicDeadline) {
			policy.deadline = attempts.atomicDeadline
		}
	}
	if len(request.Job.Items) == 0 || request.Job.Items[0].Kind != work.WritePending {
		return policy
	}
	// Rows that others keep locking in turn would never be found free. There is no use in waiting for one that has had the same holder all along.
	for _, write := range writes {
		if history := w.lockedRows[write.GetID()]; history.skipCount > 0 && (write.Row.Xmin != history.xmin || write.Row.Xmax != history.xmax) {
			policy.contended[write] = true
		}
	}
	return policy
}

// isRequired reports whether to wait for a row. One that an earlier batch has left is behind already.
func (p *lockPolicy) isRequired(write *engine.Write) bool {
	return p.contended[write] || !p.deadline.IsZero() && p.lockedRows[write.GetID()].skipCount == 0
}

func (p *lockPolicy) addContended(writes []*engine.Write) {
	for _, write := range writes {
		p.contended[write] = true
	}
}

// relaxAfterConflict follows a failure to get some lock, and reports whether another attempt may succeed.
func (rw *rowWriter) relaxAfterConflict() bool {
	p := &rw.locks
	switch {
	case time.Now().Before(p.deadline):
	case !p.deadline.IsZero():
		p.deadline = time.Time{}
		clear(p.contended)
	case len(p.contended) > 1:
		oldest := slices.MaxFunc(rw.listContended(rw.writes), func(a, b *engine.Write) int {
			return p.lockedRows[a.GetID()].skipCount - p.lockedRows[b.GetID()].skipCount
		})
		p.contended = map[*engine.Write]bool{oldest: true}
	case len(p.contended) == 1:
		clear(p.contended)
	default:
		return false
	}
	return true
}

func (rw *rowWriter) listContended(writes []*engine.Write) []*engine.Write {
	return slices.DeleteFunc(slices.Clone(writes), func(write *engine.Write) bool { return !rw.locks.contended[write] })
}

// lockContendedRows starts an attempt at these writes. It waits for the contended ones while the transaction holds no others.
func (rw *rowWriter) lockContendedRows(ctx context.Context, q *store.Pipeline, writes []*engine.Write) error {
	rw.lockedAt = time.Time{}
	rw.locks.hasTimedOut = false
	groups := splitByTable(rw.listContended(writes))
	if len(groups) == 0 {
		return nil
	}
	rw.startClock()
	config := rw.opts.Timing
	for _, group := range groups {
		t := &group[0].Table.Table
		q.LockForWrite(t, new(bool))
		q.SetTimeouts(config.FirstLockTimeout*3/2/time.Duration(len(groups)), config.FirstLockTimeout)
		q.LockRows(t, toRowWrites(group), true, func(int) {})
	}
	q.SetTimeouts(0, config.LockTimeout)
	return q.Run(ctx)
}
