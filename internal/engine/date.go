package engine

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/value"
)

// The date is an input like any other, so a commit to history tables is evaluated with the date of its own time.

// getScriptTime returns the time that scripts see at a commit's time, or with 0 at the snapshot's.
func (b *batch) getScriptTime(committedAt int64) time.Time {
	snapshot := b.env.Reader.GetSnapshot()
	at := snapshot.Now
	if committedAt != 0 {
		at = time.Unix(committedAt, 0)
	}
	if snapshot.Clock != nil {
		at = snapshot.Clock(at)
	}
	return at
}

// hasDateChangedBy reports whether a row that the batch has evaluated would see another date at a commit's time.
func (b *batch) hasDateChangedBy(c *commit) bool {
	return slices.ContainsFunc(b.tables, func(tb *tableBatch) bool {
		return tb != nil && !tb.dateRolloverAt.IsZero() && !b.getScriptTime(c.committedAt).Before(tb.dateRolloverAt)
	})
}

// mayHaveStaleDate reports whether rows of history tables may hold values of an earlier date, which a rescan has yet to replace.
// Rows that have had to wait to freeze do not ask again, since that rescan waits for them.
func (b *batch) mayHaveStaleDate() bool {
	if b.isResumingFreezes() {
		return false
	}
	return slices.ContainsFunc(b.job.Plan.Tables, func(t *plan.Table) bool {
		if !t.HistoryReadsDate {
			return false
		}
		rollover := t.State.DateRolloverAt
		return t.State.RescanReason == plan.ReasonDateRollover || !rollover.IsZero() && !b.getScriptTime(b.committedAt).Before(rollover)
	})
}

// Today returns the date in a zone, and records when it changes there.
func (ev *evalContext) Today(zone *time.Location) value.Value {
	now := ev.batch.getScriptTime(ev.batch.committedAt).In(zone)
	year, month, day := now.Date()
	rollover := time.Date(year, month, day+1, 0, 0, 0, 0, zone)
	if rollover.Day() == day {
		rollover = rollover.Add(time.Hour) // The clocks skip that midnight.
	}
	if tb := ev.row.table; tb.dateRolloverAt.IsZero() || rollover.Before(tb.dateRolloverAt) {
		tb.dateRolloverAt = rollover
	}
	return value.DateOf(now)
}
