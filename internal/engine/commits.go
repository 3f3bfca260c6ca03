package engine

import (
	"math"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/work"
)

// order is what a batch knows of the commit order of history tables.
type order struct {
	// historyLSN is the latest commit to a history table that has been applied, in part if isMidCommit.
	historyLSN  uint64
	isMidCommit bool
	// committedAt is the time of the commit to history tables that is being applied, as in work.Cursor.
	committedAt int64
	// commitXID is that commit's transaction.
	commitXID uint32
	// backfill is the earliest script that a frozen value depends on and that is not live yet, or nil.
	backfill *script.Bound
	// hasOrderedWork and hasThawingRows are as in work.Backlog, and include what the batch itself leaves.
	hasOrderedWork, hasThawingRows bool
	// hasStaleHistory is true if rows of history tables wait to be evaluated, so that a row that freezes must pull its inputs.
	hasStaleHistory bool

	// unposted rows have been evaluated since their postings were last compared. thawing ones are frozen and
	// fail their test, and freezing ones pass it and are not frozen yet.
	unposted, thawing, freezing []*row
	// atCommitEnd lists rows to evaluate again once the commit is complete.
	atCommitEnd []*row
	// cascadeEnds lists the parents of the child that the last change has applied to, if that was no cascade.
	cascadeEnds []*row
	pull        pullState
}

// isOrderBlocked reports whether the next change of a history table must wait for queued work.
func (o *order) isOrderBlocked() bool { return o.hasOrderedWork || o.hasThawingRows }

// applyCommits applies the job's segments, and sets b.progress.
func (b *batch) applyCommits() error {
	if len(b.job.Segments) == 0 {
		return nil
	}
	log := parseLog(b.job, b.arena.changes)
	b.arena.changes = log.changes
	b.selectCommits(&log)
	if err := b.loadChanges(&log); err != nil {
		return err
	}
	appliedCount, truncateCursor := 0, ""
	for i := range log.commits {
		c := &log.commits[i]
		if c.isHistory && b.shouldStopBefore(c) {
			break
		}
		if c.isHistory {
			b.committedAt, b.commitXID = c.committedAt, c.xid
		}
		var err error
		appliedCount, truncateCursor, err = b.applyCommit(&log, c)
		if err != nil {
			return err
		}
		if appliedCount < c.end {
			break
		}
	}
	b.progress = log.getProgress(appliedCount)
	if truncateCursor != "" {
		b.progress.Cursor.TruncateCursor = truncateCursor
	}
	b.hasUnappliedCommits = b.hasUnappliedCommits || appliedCount < len(log.changes)
	b.recordReloadedTables(b.job.Segments[:b.progress.SegmentCount])
	return b.finishStep()
}

// recordReloadedTables moves the positions of tables past the changes that had no image, so that no older image is replayed after them.
func (b *batch) recordReloadedTables(applied []*work.Segment) {
	for _, segment := range applied {
		position := plan.AppliedPosition{AppliedLSN: segment.Cursor.LSN, AppliedCount: math.MaxInt64}
		for _, chunk := range segment.Reloads {
			if t := b.job.Plan.GetTable(chunk.Table); t != nil && !b.getTable(t).applied.Includes(position) {
				b.getTable(t).applied = position
			}
		}
	}
}

// selectCommits drops the commits from the first on that a join's snapshot does not show.
func (b *batch) selectCommits(log *commitLog) {
	b.hasUnappliedCommits = int(log.end.segment) < len(b.job.Segments)
	if b.job.Join == nil {
		return
	}
	isVisible := func(c commit) bool { return c.lsn == 0 || b.job.Join.IsVisible(c.xid) }
	if count := slices.IndexFunc(log.commits, func(c commit) bool { return !isVisible(c) }); count >= 0 {
		b.hasUnappliedCommits = b.hasUnappliedCommits || slices.ContainsFunc(log.commits[count:], isVisible)
		log.keepCommits(count)
	}
}

// isAtSnapshot reports whether the stored inputs of history tables are as of the batch's snapshot.
func (b *batch) isAtSnapshot() bool {
	return b.job.Join.IsComplete && !b.hasUnappliedCommits && !b.isMidCommit && !b.isOrderBlocked() && !b.hasFreezingRows()
}

func (b *batch) hasFreezingRows() bool { return b.job.Backlog.HasFreezingRows || len(b.freezing) > 0 }

// shouldStopBefore reports whether a commit to history tables must be left to a later batch.
func (b *batch) shouldStopBefore(c *commit) bool {
	if b.isOrderBlocked() || (c.lsn > b.historyLSN || c.lsn == 0) && b.hasFreezingRows() {
		return true
	}
	// Half of each budget is kept for the commit, so that it is not split.
	config := b.env.Timing
	return b.commitCount > 0 && (b.hasDateChangedBy(c) || b.env.Reader.GetElapsed() > config.ReadPhaseTimeout/2 || b.pluginWait > config.PluginWaitTimeout/2 ||
		len(b.exprDurations) > 0 && slices.Max(b.exprDurations) > config.ExpressionBudget/2)
}

// applyCommit returns the index of the first change that it has not applied.
func (b *batch) applyCommit(log *commitLog, c *commit) (next int, truncateCursor string, err error) {
	if slices.ContainsFunc(log.changes[c.first:c.end], func(ch change) bool { return ch.table != nil }) {
		b.commitCount++
	}
	for i := c.first; i < c.end; i++ {
		ch := &log.changes[i]
		if ch.table == nil {
			continue
		}
		if ch.table.IsHistory && (b.isOrderBlocked() || b.getTable(ch.table).isLocked) {
			return i, "", nil
		}
		// After a restart the stream also delivers the write-backs that it dropped before, which may precede historyLSN.
		if ch.table.IsHistory && c.lsn != 0 && c.lsn >= b.historyLSN {
			b.historyLSN = c.lsn
			b.isMidCommit = true
		}
		mayThaw := false
		switch ch.Op {
		case work.Truncate:
			truncateCursor, err = b.applyTruncate(ch, c, i == c.first)
			if truncateCursor != "" || err != nil {
				// The position shows that the commit has begun, even if this is its first change.
				b.getTable(ch.table).applied = plan.AppliedPosition{AppliedLSN: c.lsn, AppliedCount: ch.ordinal - 1}
				return i, truncateCursor, err
			}
			mayThaw = ch.table.HasOrderedOutput
		case work.Correct:
			err = b.applyCorrection(ch, c)
		default:
			mayThaw = b.applyRowChange(ch, c) && !isFirstHalfOfMove(log.changes[i:c.end])
			err = b.resumeThawsAfterCascades()
		}
		if c.lsn != 0 {
			b.getTable(ch.table).applied = plan.AppliedPosition{AppliedLSN: c.lsn, AppliedCount: ch.ordinal}
		}
		if err == nil && mayThaw && (i+1 < c.end || !c.isComplete) {
			err = b.checkThaws()
		}
		if err != nil {
			return i, "", err
		}
	}
	if c.isComplete && (c.isHistory && c.lsn == 0 || b.isMidCommit && c.lsn == b.historyLSN) {
		err = b.finishCommit()
	}
	return c.end, "", err
}

// isFirstHalfOfMove reports whether the first of these changes is a delete that the second may undo.
func isFirstHalfOfMove(changes []change) bool {
	return len(changes) > 1 && changes[0].Op == work.Delete && changes[1].Op == work.Insert && changes[1].OldKey == changes[0].OldKey
}

// finishCommit brings history tables up to the end of a commit, at which rows freeze.
func (b *batch) finishCommit() error {
	b.isMidCommit = false
	for _, r := range b.atCommitEnd {
		r.markDirty(work.NoProvenance)
	}
	b.atCommitEnd = nil
	return b.finishStep()
}

// checkThaws follows a change inside a commit that may make a frozen row fail its test.
func (b *batch) checkThaws() error {
	if b.job.Plan.HasOrderedBalance {
		return b.finishStep()
	}
	if err := b.evaluateToFixpoint(); err != nil {
		return err
	}
	b.thawRows()
	return nil
}

// finishStep evaluates and posts all that follows from the changes so far, and thaws and freezes the rows that it may.
func (b *batch) finishStep() error {
	defer b.pull.reset()
	for {
		if err := b.evaluateToFixpoint(); err != nil {
			return err
		}
		b.postRows()
		if b.hasWork() || b.thawRows() {
			continue
		}
		if b.isMidCommit || b.isOrderBlocked() {
			return nil
		}
		isComplete, err := b.pullInputs()
		if err != nil {
			return err
		}
		if isComplete {
			b.freezeRows()
			return nil
		}
	}
}
