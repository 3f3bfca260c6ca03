// Package scheduler decides which of one owner's work runs next, when a barrier is released, and which LSN may be confirmed.
// It has no connection, clock or goroutine: its caller passes the time in, and serializes the calls.
//
// Commits are applied in order for each table, and in one order for all history tables. What a batch leaves is queued as
// items, which take turns with commits. Ordered items come before any later change of a history table.
package scheduler

import (
	"math"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
)

// Scheduler holds the work of one owner. An entry stays until the batch that finishes it has committed.
type Scheduler struct {
	config *timing.Config
	// generation advances at each barrier.
	generation uint64
	segments   []*segmentEntry
	// corrections were made while changes were missed. They wait for the rescans, which find the rows that froze meanwhile.
	corrections []*segmentEntry
	items       []*itemEntry
	// writeBacks are the worker's own transactions that may bring more changes.
	writeBacks []writeBack
	barriers   []*barrier
	// rescanRequests holds the tables whose changes came without keys, each with the replay LSN of the first.
	rescanRequests map[int32]uint64

	// dispatchedLSN is the position up to which every commit has been added.
	dispatchedLSN uint64
	// partialLSN must be applied before the results show whole transactions again. It is the end of the WAL when
	// the scheduler was made, or a later Result.ReadAheadLSN.
	partialLSN uint64
	// sequence numbers segments.
	sequence uint64
	turns    turns
}

type segmentEntry struct {
	*work.Segment
	sequence   uint64
	receivedAt time.Time
}

type itemEntry struct {
	work.Item
	// replayLSN is the position from which the stream would deliver a chunk again that is only in memory. It is otherwise 0.
	replayLSN  uint64
	receivedAt time.Time
	// notBefore and attemptCount are the backoff of rows that could not be finished.
	notBefore    time.Time
	attemptCount int
	// isFromFanOut is true of the rows that a FanOut chunk has been expanded into.
	isFromFanOut bool
	isDone       bool
}

// isRetry reports whether the rows are only due a retry. They are in steel.errors, so nothing waits for them.
func (it *itemEntry) isRetry() bool { return it.Kind == work.Retried }

type writeBack struct {
	xid        uint32
	provenance work.Provenance
}

// Status is what the scheduler must know of its worker.
type Status struct {
	Plan   *plan.Plan
	Limits *Limits
	// LockedUntil has the tables that could not be locked a moment ago.
	LockedUntil map[int32]time.Time
	// NextRescanAt is when a rescan has something to do, or zero. No page is read before the commits up to RescanLSN are applied.
	NextRescanAt time.Time
	RescanLSN    uint64
	// HasPendingScripts is true if changed scripts have yet to be applied.
	HasPendingScripts bool
	// MaxHistorySequence, unless it is 0, holds back the commits to history tables that were added later.
	MaxHistorySequence uint64
}

// New returns an empty scheduler for a stream that starts at startLSN, while the WAL ends at recoveryLSN.
func New(config *timing.Config, startLSN, recoveryLSN uint64) *Scheduler {
	return &Scheduler{config: config, generation: 1, sequence: 1, dispatchedLSN: startLSN, partialLSN: recoveryLSN, rescanRequests: map[int32]uint64{},
		turns: turns{lastScheduled: map[workClass]int{}}}
}

// AddSegment adds the next commits. It sets their provenance unless they are a write-back's. A segment without an LSN holds corrections.
func (s *Scheduler) AddSegment(segment *work.Segment, committedAt time.Time) {
	if segment.Provenance.WriteBackDepth == 0 {
		segment.Provenance = work.Provenance{Generation: s.generation}
	}
	s.sequence++
	entry := &segmentEntry{Segment: segment, sequence: s.sequence, receivedAt: committedAt}
	if segment.Cursor.LSN == 0 {
		s.corrections = append(s.corrections, entry)
	} else {
		s.segments = append(s.segments, entry)
	}
}

// AddStoredChunks adds chunks that an earlier leader left in steel.queue, or that hold rows due a retry.
func (s *Scheduler) AddStoredChunks(now time.Time, chunks []*work.Chunk) {
	for _, chunk := range chunks {
		provenance := work.Provenance{IsBackfill: chunk.IsBackfill}
		if chunk.Kind == work.Retried {
			provenance.Generation = s.generation
		}
		s.items = append(s.items, &itemEntry{Item: work.Item{Chunk: chunk, Provenance: provenance}, receivedAt: now, isFromFanOut: chunk.Kind == work.Stale})
	}
}

// AdvanceLSN says that every commit up to lsn has been added.
func (s *Scheduler) AdvanceLSN(lsn uint64) { s.dispatchedLSN = max(s.dispatchedLSN, lsn) }

// GetDispatchedLSN returns the position up to which every commit has been added.
func (s *Scheduler) GetDispatchedLSN() uint64 { return s.dispatchedLSN }

// RegisterWriteBack has barriers wait for one of the worker's transactions, until RemoveWriteBack.
func (s *Scheduler) RegisterWriteBack(xid uint32, provenance work.Provenance) {
	s.writeBacks = append(s.writeBacks, writeBack{xid, provenance})
}

// RemoveWriteBack follows the AddSegment of a write-back's changes, or its rollback.
func (s *Scheduler) RemoveWriteBack(xid uint32) {
	s.writeBacks = slices.DeleteFunc(s.writeBacks, func(w writeBack) bool { return w.xid == xid })
}

// RequestRescan records that a table has changed in a commit after replayLSN in a way that gave no keys.
func (s *Scheduler) RequestRescan(table int32, replayLSN uint64) {
	if _, isRequested := s.rescanRequests[table]; !isRequested {
		s.rescanRequests[table] = replayLSN
	}
}

// ListRescanRequests returns the tables to rescan. Call RemoveRescanRequests once their rescans are stored.
func (s *Scheduler) ListRescanRequests() (tables []int32) {
	for table := range s.rescanRequests {
		tables = append(tables, table)
	}
	slices.Sort(tables)
	return tables
}

// RemoveRescanRequests drops requests. A rescan that has been stored and has read no page yet covers any that came meanwhile.
func (s *Scheduler) RemoveRescanRequests(tables []int32) {
	for _, table := range tables {
		delete(s.rescanRequests, table)
	}
}

// GetConfirmableLSN returns the position before which the stream holds no work that is only in memory.
func (s *Scheduler) GetConfirmableLSN() uint64 {
	lsn := uint64(math.MaxUint64)
	for _, segment := range slices.Concat(s.segments, s.corrections) {
		lsn = min(lsn, segment.ReplayLSN)
	}
	for _, it := range s.items {
		if it.replayLSN != 0 {
			lsn = min(lsn, it.replayLSN)
		}
	}
	for _, replayLSN := range s.rescanRequests {
		lsn = min(lsn, replayLSN)
	}
	return min(lsn, s.dispatchedLSN)
}

// GetSequence returns a number that tells the segments so far from later ones.
func (s *Scheduler) GetSequence() uint64 { return s.sequence }

// IsApplyingHistoryBefore reports whether a commit to history tables that was added up to a sequence number has yet to be applied
// completely. It reports false while deferred rows, which may wait for a plugin that has failed, keep that from happening.
func (s *Scheduler) IsApplyingHistoryBefore(p *plan.Plan, sequence uint64) bool {
	const maxAttemptCount = 8
	if slices.ContainsFunc(s.items, func(it *itemEntry) bool {
		return it.Kind == work.Deferred && it.IsOrdered && it.attemptCount > maxAttemptCount
	}) {
		return false
	}
	return slices.ContainsFunc(s.items, func(it *itemEntry) bool { return it.IsOrdered && !it.IsBackfill }) ||
		slices.ContainsFunc(s.segments, func(segment *segmentEntry) bool { return segment.sequence <= sequence && segment.isHistory(p) })
}

func (segment *segmentEntry) isHistory(p *plan.Plan) bool {
	return slices.ContainsFunc(segment.Tables, p.IsHistoryTable)
}

// hasApplied reports whether every commit up to lsn has been applied.
func (s *Scheduler) hasApplied(lsn uint64) bool {
	return s.dispatchedLSN >= lsn && !slices.ContainsFunc(s.segments, func(segment *segmentEntry) bool { return segment.Cursor.LSN <= lsn })
}

// IsIdle reports whether there is no work at all.
func (s *Scheduler) IsIdle() bool { return len(s.segments)+len(s.items)+len(s.writeBacks) == 0 }

// HasRetries reports whether rows that are due a retry wait.
func (s *Scheduler) HasRetries() bool { return slices.ContainsFunc(s.items, (*itemEntry).isRetry) }

// HasBackfillWork reports whether a backfill may still change rows of a table. Freezing items do not count, since they can wait for a poster to become live.
func (s *Scheduler) HasBackfillWork(table int32) bool {
	return slices.ContainsFunc(s.items, func(it *itemEntry) bool { return it.IsBackfill && it.Table == table && it.Kind != work.Freezing }) ||
		slices.ContainsFunc(s.writeBacks, func(w writeBack) bool { return w.provenance.IsBackfill }) ||
		slices.ContainsFunc(s.segments, func(segment *segmentEntry) bool { return segment.Provenance.IsBackfill })
}

// MeasureBacklog returns how many changes, keys and selectors wait, and since when the oldest has that is no backfill's.
func (s *Scheduler) MeasureBacklog() (count int64, oldest time.Time) {
	add := func(n int, provenance work.Provenance, receivedAt time.Time) {
		count += int64(n)
		if !provenance.IsBackfill && (oldest.IsZero() || receivedAt.Before(oldest)) {
			oldest = receivedAt
		}
	}
	for _, segment := range s.segments {
		add(segment.CountRecords(), segment.Provenance, segment.receivedAt)
		for _, chunk := range segment.Reloads {
			count += int64(chunk.Count)
		}
	}
	for _, it := range s.items {
		if !it.isRetry() {
			add(int(it.Count), it.Provenance, it.receivedAt)
		}
	}
	return count, oldest
}
