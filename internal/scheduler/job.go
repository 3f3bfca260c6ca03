package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// JobKind says what a job does.
type JobKind int

// The kinds of job.
const (
	// ApplyCommits applies Segments.
	ApplyCommits JobKind = iota
	// ProcessKeys evaluates the rows of Items, which have one table and kind.
	ProcessKeys
	// ExpandFanOuts replaces Items, which are FanOut chunks of one table, with chunks of their rows.
	ExpandFanOuts
	// Rescan takes one step of one rescan.
	Rescan
)

// Job is the next work of a worker, which does one job at a time.
type Job struct {
	Kind     JobKind
	Segments []*work.Segment
	Items    []work.Item
	// Backlog describes the work outside the job.
	Backlog work.Backlog

	segments  []*segmentEntry
	items     []*itemEntry
	startedAt time.Time
	isLive    bool
	// appliedLSN is the position up to which every commit is applied or among Segments.
	appliedLSN uint64
}

// Result is what a job has committed.
type Result struct {
	Progress work.Progress
	// HasFinishedItems is true if the job's items are done or among Queued.
	HasFinishedItems bool
	// Queued is the work that follows. It is in steel.queue.
	Queued []work.Item
	// EvaluatedTables lists the tables whose rows were evaluated.
	EvaluatedTables []int32
	// HasWriteBack is true if the job has registered one.
	HasWriteBack bool
	// HasChangedResults is true if it has written a column or posted.
	HasChangedResults bool
	// ReadAheadLSN is engine.ChangeSet.ReadAheadLSN, or the position of the snapshot in which an index has expanded fan-outs.
	ReadAheadLSN uint64
}

// ListFinishedChunks returns the chunks that are no longer needed once a result has committed.
func (job *Job) ListFinishedChunks(result Result) (chunks []*work.Chunk) {
	for i, segment := range job.Segments {
		if i < result.Progress.SegmentCount {
			chunks = append(chunks, segment.Chunks...)
		} else if i == result.Progress.SegmentCount {
			chunks = append(chunks, segment.Chunks[:result.Progress.ChunkCount]...)
		}
	}
	for i := 0; result.HasFinishedItems && i < len(job.Items); i++ {
		chunks = append(chunks, job.Items[i].Chunk)
	}
	return chunks
}

// LeavesPartial reports whether the results show only part of some transaction once a result has committed.
func (job *Job) LeavesPartial(result Result) bool {
	if result.ReadAheadLSN > job.appliedLSN || result.ReadAheadLSN != 0 && result.Progress.SegmentCount < len(job.Segments) {
		return true
	}
	for i, segment := range job.Segments {
		switch {
		case i < result.Progress.SegmentCount && len(segment.Reloads) > 0,
			i == result.Progress.SegmentCount && isMidCommit(segment, result.Progress.Cursor),
			i > result.Progress.SegmentCount && isMidCommit(segment, segment.Cursor):
			return true
		}
	}
	return job.Backlog.IsPartial || slices.ContainsFunc(result.Queued, isPartOfTransaction) ||
		!result.HasFinishedItems && slices.ContainsFunc(job.Items, isPartOfTransaction)
}

// LeavesOrderedWork reports whether the result of some frozen_when may still change, with no further commit, once a result has committed.
func (job *Job) LeavesOrderedWork(result Result) bool {
	return job.Backlog.HasOrderedWork || job.Backlog.HasThawingRows || slices.ContainsFunc(result.Queued, func(it work.Item) bool { return it.IsOrdered })
}

func isMidCommit(segment *work.Segment, cursor work.Cursor) bool {
	return !segment.Provenance.IsBackfill && (len(cursor.ChangeCounts) > 0 || cursor.TruncateCursor != "")
}

// isPartOfTransaction reports whether an item holds results of an application's transaction that are not visible yet.
func isPartOfTransaction(it work.Item) bool {
	return !it.IsBackfill && it.Kind != work.Retried && (it.Kind != work.Freezing || it.IsOrdered)
}

// describeBacklog describes the work outside a job.
func (s *Scheduler) describeBacklog(p *plan.Plan, job *Job) work.Backlog {
	backlog := work.Backlog{Generation: s.generation, OldestGeneration: s.getOldestGeneration(), IsMidCommit: s.isMidCommit(p)}
	for _, it := range s.items {
		if slices.Contains(job.items, it) {
			continue
		}
		backlog.IsPartial = backlog.IsPartial || isPartOfTransaction(it.Item)
		switch {
		case it.Kind == work.Freezing:
			backlog.HasFreezingRows = backlog.HasFreezingRows || it.IsOrdered
		case it.Kind == work.Thawing:
			backlog.HasThawingRows = true
		case it.IsOrdered:
			backlog.HasOrderedWork = true
		}
		if it.isStale() && !slices.Contains(backlog.StaleTables, it.Table) {
			backlog.StaleTables = append(backlog.StaleTables, it.Table)
		}
	}
	for _, segment := range s.segments {
		backlog.IsPartial = backlog.IsPartial || isMidCommit(segment.Segment, segment.Cursor) && !slices.Contains(job.segments, segment)
	}
	for _, t := range p.Tables {
		// After a restart, the rest of a transaction may not have been delivered again yet.
		backlog.IsPartial = backlog.IsPartial || t.HasGap() || t.State.IsPartial && !s.hasApplied(s.partialLSN)
	}
	return backlog
}

// IsPartial reports whether the results show only part of some transaction, while no job runs.
func (s *Scheduler) IsPartial(p *plan.Plan) bool { return s.describeBacklog(p, &Job{}).IsPartial }

// isStale reports whether the item's rows have yet to see an application's change of another row.
func (it *itemEntry) isStale() bool {
	return !it.IsBackfill && (it.Kind == work.Stale || it.Kind == work.FanOut || it.Kind == work.Deferred)
}

// isMidCommit reports whether the latest commit that history tables show may have more changes.
func (s *Scheduler) isMidCommit(p *plan.Plan) bool {
	lsn := p.GetHistoryLSN()
	return s.dispatchedLSN < lsn || slices.ContainsFunc(s.segments, func(segment *segmentEntry) bool {
		return segment.Cursor.LSN != 0 && segment.Cursor.LSN <= lsn && segment.isHistory(p)
	})
}

// FinishJob replaces a job's work with what follows from it. It returns the chunks that it has dropped.
func (s *Scheduler) FinishJob(now time.Time, job *Job, result Result) (finished []*work.Chunk) {
	finished = job.ListFinishedChunks(result)
	s.partialLSN = max(s.partialLSN, result.ReadAheadLSN)
	receivedAt := now
	for _, segment := range job.segments {
		receivedAt = minTime(receivedAt, segment.receivedAt)
	}
	// Rows that are left again keep backing off.
	attemptCount := 0
	for i, it := range job.items {
		receivedAt = minTime(receivedAt, it.receivedAt)
		if i == 0 || it.attemptCount < attemptCount {
			attemptCount = it.attemptCount
		}
		it.isDone = result.HasFinishedItems
		it.attemptCount++
		it.notBefore = now.Add(s.config.DeferredRowBackoff.GetDelay(it.attemptCount))
	}
	s.items = slices.DeleteFunc(s.items, func(it *itemEntry) bool { return it.isDone })
	hasProgressed := s.finishSegments(job, result.Progress)
	s.extendBarriers(job, result)
	for _, queued := range result.Queued {
		entry := &itemEntry{Item: queued, receivedAt: receivedAt, isFromFanOut: job.Kind == ExpandFanOuts}
		if len(job.items) > 0 && job.items[0].Table == queued.Table && job.items[0].Kind == queued.Kind {
			entry.attemptCount = attemptCount + 1
			entry.isFromFanOut = slices.ContainsFunc(job.items, func(it *itemEntry) bool { return it.isFromFanOut })
		}
		entry.notBefore = now.Add(s.getDelay(queued.Kind, entry.attemptCount))
		s.items = append(s.items, entry)
	}
	s.turns.record(s.config, now, job, result, hasProgressed)
	return finished
}

func minTime(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (s *Scheduler) getDelay(kind work.Kind, attemptCount int) time.Duration {
	switch kind {
	case work.WritePending:
		return s.config.LockedRowBackoff.GetDelay(attemptCount / 2)
	case work.Deferred, work.Retried:
		return s.config.DeferredRowBackoff.GetDelay(attemptCount / 2)
	}
	return 0
}

// finishSegments drops what a job has applied, and reports whether that is anything.
func (s *Scheduler) finishSegments(job *Job, progress work.Progress) (hasProgressed bool) {
	finished := job.segments[:progress.SegmentCount]
	for _, segment := range finished {
		for _, chunk := range segment.Reloads {
			entry := &itemEntry{Item: work.Item{Chunk: chunk, Provenance: segment.Provenance}, receivedAt: segment.receivedAt}
			chunk.IsBackfill = segment.Provenance.IsBackfill
			if chunk.ID == 0 {
				entry.replayLSN = segment.ReplayLSN
			}
			s.items = append(s.items, entry)
		}
	}
	s.segments = slices.DeleteFunc(s.segments, func(segment *segmentEntry) bool {
		if len(finished) == 0 || finished[0] != segment {
			return false
		}
		finished = finished[1:]
		return true
	})
	if progress.SegmentCount == len(job.segments) || progress.Cursor.ChangeCounts == nil {
		return progress.SegmentCount > 0
	}
	next := job.segments[progress.SegmentCount]
	hasProgressed = cmp.Or(progress.SegmentCount, progress.ChunkCount) > 0 || progress.Cursor.Offset != next.Cursor.Offset ||
		progress.Cursor.TruncateCursor != next.Cursor.TruncateCursor
	next.Chunks = next.Chunks[progress.ChunkCount:]
	next.Cursor = progress.Cursor
	return hasProgressed
}
