package writeback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/store"
)

var (
	// errWriteTimeout means that a write held its row locks too long, and that the limits have been reduced.
	errWriteTimeout = errors.New("the write-back exceeded its timeout")
	// errCancelled means that a trigger or rule has cancelled writes, which the attempts now know of.
	errCancelled = errors.New("a write was cancelled")
)

// rowWriter writes the users' rows of one change set, in as many attempts as that takes.
type rowWriter struct {
	opts    *Options
	request Request
	// writes are those of the change set that are not skipped.
	writes []*engine.Write
	locks  lockPolicy
	// hasTriggers is true if any of the tables has triggers or rules, and hasSideEffects if the writes can change anything else at all.
	hasTriggers, hasSideEffects bool
	// lockedAt is when the transaction took its first row lock, or zero.
	lockedAt time.Time
}

func (w *Writer) newRowWriter(request Request) *rowWriter {
	writes := request.ChangeSet.Writes
	if skipped := request.Attempts.skippedRows; len(skipped) > 0 {
		writes = slices.DeleteFunc(slices.Clone(writes), func(write *engine.Write) bool { return skipped[write.GetID()] })
	}
	return &rowWriter{opts: &w.opts, request: request, writes: writes, locks: w.newLockPolicy(request, writes)}
}

// splitByTable splits writes, which have the rows of each table together.
func splitByTable(writes []*engine.Write) (groups [][]*engine.Write) {
	for len(writes) > 0 {
		count := slices.IndexFunc(writes, func(write *engine.Write) bool { return write.Table != writes[0].Table })
		if count < 0 {
			count = len(writes)
		}
		groups = append(groups, writes[:count])
		writes = writes[count:]
	}
	return groups
}

func toRowWrites(writes []*engine.Write) []*relation.Write {
	rowWrites := make([]*relation.Write, len(writes))
	for i, write := range writes {
		rowWrites[i] = &write.Write
	}
	return rowWrites
}

// updateRows runs what q holds, and then writes these rows as far as the lock policy lets it.
// Unless there are triggers, it leaves the check of deferred constraints in q, which saves a round trip.
func (rw *rowWriter) updateRows(ctx context.Context, q *store.Pipeline, writes []*engine.Write) error {
	groups := splitByTable(writes)
	hasTriggers := make([]bool, len(groups))
	for i, group := range groups {
		q.LockForWrite(&group[0].Table.Table, &hasTriggers[i])
	}
	if err := q.Run(ctx); err != nil {
		return err
	}
	rw.hasTriggers = slices.Contains(hasTriggers, true)
	rw.hasSideEffects = rw.hasTriggers || slices.ContainsFunc(groups, func(group []*engine.Write) bool { return group[0].Table.WriteHasSideEffects })
	rw.startClock()
	q.BeginUserWrites(rw.hasTriggers)
	durations := make([]time.Duration, len(groups))
	var err error
	for start, end := 0, 0; err == nil && start < len(groups); start = end {
		end = start + countGroupsPerRoundTrip(groups[start:], hasTriggers[start:])
		err = rw.updateTables(ctx, q, groups[start:end], hasTriggers[start], durations[start:end])
	}
	if err == nil {
		rw.setTimeouts(q, rw.opts.Timing.LockTimeout)
		q.EndUserWrites(rw.hasTriggers)
	}
	if err == nil && rw.hasTriggers {
		err = q.Run(ctx)
	}
	if isStatementTimeout(err) && !rw.locks.hasTimedOut {
		return rw.reduceLimits(groups, durations)
	}
	for i := 0; err == nil && len(writes) == len(rw.writes) && i < len(groups); i++ {
		rw.opts.Limits.RecordWrite(groups[i][0].Table.ID, len(groups[i]), durations[i], hasTriggers[i])
	}
	return err
}

func isStatementTimeout(err error) bool {
	return store.GetSQLState(err) == "57014" && store.IsRetryable(err)
}

// reduceLimits follows a timeout. It reduces the limit of the slowest table that is not at its minimum.
func (rw *rowWriter) reduceLimits(groups [][]*engine.Write, durations []time.Duration) error {
	slowest := -1
	for i, group := range groups {
		if rw.opts.Limits.GetRowLimit(group[0].Table.ID) > 1 && (slowest < 0 || durations[i] > durations[slowest]) {
			slowest = i
		}
	}
	if slowest >= 0 {
		rw.opts.Limits.RecordWriteTimeout(groups[slowest][0].Table.ID, len(groups[slowest]))
	}
	return errWriteTimeout
}

func (rw *rowWriter) startClock() {
	if rw.lockedAt.IsZero() {
		rw.lockedAt = time.Now()
	}
}

// setTimeouts gives the next statements the time that is left of WriteTimeout. A batch that cannot be made smaller has no limit.
func (rw *rowWriter) setTimeouts(q *store.Pipeline, lockTimeout time.Duration) {
	timeout := max(rw.opts.Timing.WriteTimeout-time.Since(rw.lockedAt), time.Millisecond)
	if !slices.ContainsFunc(rw.writes, func(write *engine.Write) bool { return rw.opts.Limits.GetRowLimit(write.Table.ID) > 1 }) {
		timeout = 0
	}
	q.SetTimeouts(timeout, lockTimeout)
}

// countGroupsPerRoundTrip returns how many of the first groups to send together. They share one timeout, so they must be quick.
func countGroupsPerRoundTrip(groups [][]*engine.Write, hasTriggers []bool) (count int) {
	const maxGroupCount, maxRowCount = 16, 500
	for rowCount := 0; count < min(len(groups), maxGroupCount); count++ {
		rowCount += len(groups[count])
		if hasTriggers[count] || rowCount > maxRowCount {
			break
		}
	}
	return max(count, 1)
}

// updateTables writes groups of rows, and sets the time that each took. Most rows are as they were read, and need no lookup.
func (rw *rowWriter) updateTables(ctx context.Context, q *store.Pipeline, groups [][]*engine.Write, hasTriggers bool, durations []time.Duration) error {
	started := time.Now()
	rw.setTimeouts(q, rw.opts.Timing.LockTimeout)
	for _, group := range groups {
		q.UpdateUnchangedRows(&group[0].Table.Table, toRowWrites(group), hasTriggers)
	}
	err := q.Run(ctx)
	took := time.Since(started) / time.Duration(len(groups))
	for i, group := range groups {
		durations[i] = took
		if remaining := slices.DeleteFunc(slices.Clone(group), func(write *engine.Write) bool { return write.IsDone }); err == nil && len(remaining) > 0 {
			var extra time.Duration
			extra, err = rw.updateChangedRows(ctx, q, remaining)
			durations[i] += extra
		}
	}
	return err
}

// updateChangedRows writes rows of one table that are locked or have changed since they were read, and returns the time that the update took.
// They still get their results, which are right for the commits of the batch. Their later changes come in a later one.
func (rw *rowWriter) updateChangedRows(ctx context.Context, q *store.Pipeline, remaining []*engine.Write) (took time.Duration, err error) {
	t := remaining[0].Table
	locked, err := rw.lockRemainingRows(ctx, q, t, remaining)
	if err != nil || len(locked) == 0 {
		return took, err
	}
	started := time.Now()
	rw.setTimeouts(q, rw.opts.Timing.LockTimeout)
	q.UpdateLockedRows(&t.Table, toRowWrites(locked))
	err = q.Run(ctx)
	took = time.Since(started)
	for _, write := range locked {
		if !write.IsDone && (err == nil || errors.Is(err, errCancelled)) {
			rw.reject(write, write.Set, engine.Rejection{Message: "a trigger or rule cancelled the write", RejectsNull: true})
			err = errCancelled
		}
	}
	return took, err
}

// lockRemainingRows locks those of the rows that are free or that the lock policy waits for, and returns them.
func (rw *rowWriter) lockRemainingRows(ctx context.Context, q *store.Pipeline, t *plan.Table, writes []*engine.Write) (locked []*engine.Write, err error) {
	var required, optional []*engine.Write
	for _, write := range writes {
		if rw.locks.isRequired(write) {
			required = append(required, write)
		} else {
			optional = append(optional, write)
		}
	}
	rw.locks.addContended(required)
	rw.setTimeouts(q, rw.opts.Timing.LockTimeout)
	if len(required) > 0 {
		q.LockRows(&t.Table, toRowWrites(required), true, func(i int) { locked = append(locked, required[i]) })
	}
	if len(optional) > 0 {
		q.LockRows(&t.Table, toRowWrites(optional), false, func(i int) { locked = append(locked, optional[i]) })
	}
	err = q.Run(ctx)
	rw.locks.hasTimedOut = len(required) > 0 && isStatementTimeout(err)
	return locked, err
}
