package scheduler

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
)

// A batch of commits starts no sooner after the last one started than periodFactor times as long as that took. So batches
// grow with load, and hot parents and accounts are written once for many changes. There is no delay while a barrier waits.
const periodFactor = 4

// After a batch of retries that changes nothing, the next waits retryIdleFactor times as long as that
// took. Finding rejected rows is slow, and they may stay rejected for good.
const retryIdleFactor = 9

// workClass is background work of one sort. Classes take turns, so none can starve another.
type workClass struct {
	job                   JobKind
	table                 int32
	kind                  work.Kind
	isBackfill, isOrdered bool
}

// turns is what the scheduler records in order to be fair.
type turns struct {
	lastScheduled map[workClass]int
	count         int
	// wasLive is true if the last job took small commits.
	wasLive bool
	// nextBatchAt is when small commits are next taken under load, commitsNotBefore when any are
	// after a job that applied none, and retriesNotBefore when failed rows are.
	nextBatchAt, commitsNotBefore, retriesNotBefore time.Time
}

func (t *turns) record(config *timing.Config, now time.Time, job *Job, result Result, hasAppliedChanges bool) {
	took := now.Sub(job.startedAt)
	if job.isLive {
		t.nextBatchAt = job.startedAt.Add(min(periodFactor*took, config.MaxBatchPeriod))
	}
	if job.Kind == ApplyCommits && !hasAppliedChanges {
		t.commitsNotBefore = now.Add(config.DeferredRowBackoff.Max)
	}
	if len(job.items) > 0 && job.items[0].isRetry() && !result.HasChangedResults {
		t.retriesNotBefore = now.Add(retryIdleFactor * took)
	}
}

// selection is the state of one call of NextJob or JoinCommits.
type selection struct {
	now, wakeAt time.Time
	status      Status
	backlog     work.Backlog
}

// isDue reports whether a time has come, and otherwise has the caller woken then.
func (sel *selection) isDue(at time.Time) bool {
	if at.After(sel.now) {
		sel.wakeAt = minTime(sel.wakeAt, at)
	}
	return !at.After(sel.now)
}

func (sel *selection) isUnlocked(table int32) bool { return sel.isDue(sel.status.LockedUntil[table]) }

func (s *Scheduler) newSelection(now time.Time, status Status) *selection {
	return &selection{now: now, wakeAt: now.Add(s.config.RetryInterval), status: status, backlog: s.describeBacklog(status.Plan, &Job{})}
}

// NextJob returns the next job, or else when to ask again if nothing is added. Small commits alternate with all other work.
func (s *Scheduler) NextJob(now time.Time, status Status) (job *Job, wakeAt time.Time) {
	if len(status.Plan.Tables) > 0 && status.Plan.IsPartialStoredAs(false) {
		s.partialLSN = 0 // The results are whole, so a later partial batch need not wait for the backlog of the restart.
	}
	if !slices.ContainsFunc(status.Plan.Tables, (*plan.Table).HasGap) && !s.hasUnorderedFreezing() {
		s.segments = append(s.segments, s.corrections...)
		s.corrections = nil
	}
	sel := s.newSelection(now, status)
	var small []*segmentEntry
	candidates := s.listItemJobs(sel)
	if sel.isDue(s.turns.commitsNotBefore) {
		var large *segmentEntry
		small, large, _ = s.selectSegments(sel, true)
		if large != nil {
			candidates = append(candidates, candidate{workClass{job: ApplyCommits}, &Job{Kind: ApplyCommits, segments: []*segmentEntry{large}}})
		}
	}
	if !status.NextRescanAt.IsZero() && s.hasApplied(status.RescanLSN) && sel.isDue(status.NextRescanAt) {
		candidates = append(candidates, candidate{workClass{job: Rescan}, &Job{Kind: Rescan}})
	}
	small, isFull := limitSegments(small, status.Limits)
	isLiveDue := len(small) > 0 && (isFull || len(s.barriers) > 0 || sel.isDue(s.turns.nextBatchAt))
	switch {
	case isLiveDue && (!s.turns.wasLive || len(candidates) == 0):
		job = &Job{Kind: ApplyCommits, segments: small, isLive: true}
	case len(candidates) > 0:
		next := slices.MinFunc(candidates, func(a, b candidate) int { return s.turns.lastScheduled[a.class] - s.turns.lastScheduled[b.class] })
		s.turns.count++
		s.turns.lastScheduled[next.class] = s.turns.count
		job = next.job
	default:
		return nil, sel.wakeAt
	}
	s.turns.wasLive = job.isLive
	job.startedAt = now
	s.fillJob(status.Plan, job)
	return job, now
}

func (s *Scheduler) hasUnorderedFreezing() bool {
	return slices.ContainsFunc(s.items, func(it *itemEntry) bool { return it.Kind == work.Freezing && !it.IsOrdered })
}

func (s *Scheduler) fillJob(p *plan.Plan, job *Job) {
	job.Segments, job.Items = nil, nil
	for _, segment := range job.segments {
		job.Segments = append(job.Segments, segment.Segment)
	}
	for _, it := range job.items {
		job.Items = append(job.Items, it.Item)
	}
	job.Backlog = s.describeBacklog(p, job)
	job.appliedLSN = s.dispatchedLSN
	remaining := job.segments
	for _, segment := range s.segments {
		if len(remaining) > 0 && remaining[0] == segment {
			remaining = remaining[1:]
		} else if segment.Cursor.LSN != 0 {
			job.appliedLSN = min(job.appliedLSN, segment.Cursor.LSN-1)
		}
	}
}

// JoinCommits gives a job that reloads rows of a history table the commits that must be applied before them.
// It reports whether those are all the commits to history tables that have been added.
func (s *Scheduler) JoinCommits(now time.Time, status Status, job *Job) (isComplete bool) {
	segments, _, isHistoryBlocked := s.selectSegments(s.newSelection(now, status), false)
	for len(segments) > 0 && !segments[len(segments)-1].isHistory(status.Plan) {
		segments = segments[:len(segments)-1]
	}
	job.segments, _ = limitSegments(segments, status.Limits)
	s.fillJob(status.Plan, job)
	return !isHistoryBlocked && len(job.segments) == len(segments)
}

// selectSegments returns the segments that may be applied now, in order. One may overtake another that shares no table
// with it, unless both change history tables. If splitsLarge, the first that is larger than a batch is returned apart.
func (s *Scheduler) selectSegments(sel *selection, splitsLarge bool) (segments []*segmentEntry, large *segmentEntry, isHistoryBlocked bool) {
	p := sel.status.Plan
	historyLSN := p.GetHistoryLSN()
	var blockedTables []int32
	for _, segment := range s.segments {
		isBlocked := slices.ContainsFunc(segment.Tables, func(table int32) bool {
			return slices.Contains(blockedTables, table) || p.IsHistoryTable(table) && !sel.isUnlocked(table)
		})
		isHistory := segment.isHistory(p)
		if isHistory {
			isHeldBack := sel.status.MaxHistorySequence != 0 && segment.sequence > sel.status.MaxHistorySequence
			isBlocked = isBlocked || isHeldBack || isHistoryBlocked || sel.backlog.HasOrderedWork || sel.backlog.HasThawingRows ||
				sel.backlog.HasFreezingRows && (segment.Cursor.LSN > historyLSN || segment.Cursor.LSN == 0)
		}
		if !isBlocked && splitsLarge && len(segment.Chunks) > 1 && segment.CountRecords() > sel.status.Limits.GetMaxChanges() {
			// It waits for the earlier commits that it must follow. Those come first in any case.
			if large == nil && !slices.ContainsFunc(segments, func(earlier *segmentEntry) bool { return earlier.conflictsWith(segment, p) }) {
				large = segment
			}
			isBlocked = true
		}
		if !isBlocked {
			segments = append(segments, segment)
			continue
		}
		isHistoryBlocked = isHistoryBlocked || isHistory
		for _, table := range segment.Tables {
			if !slices.Contains(blockedTables, table) {
				blockedTables = append(blockedTables, table)
			}
		}
	}
	return segments, large, isHistoryBlocked
}

func (segment *segmentEntry) conflictsWith(other *segmentEntry, p *plan.Plan) bool {
	return segment.isHistory(p) && other.isHistory(p) || slices.ContainsFunc(segment.Tables, func(table int32) bool { return slices.Contains(other.Tables, table) })
}

// limitSegments returns the first segments, enough to fill a batch, and whether they do.
func limitSegments(segments []*segmentEntry, limits *Limits) (_ []*segmentEntry, isFull bool) {
	count := 0
	for i, segment := range segments {
		count += segment.CountRecords()
		if count >= limits.GetMaxChanges() {
			return segments[:i+1], true
		}
	}
	return segments, limits.IsCommitLimitReached()
}

type candidate struct {
	class workClass
	job   *Job
}

// listItemJobs returns a job for each class of items that may run now.
func (s *Scheduler) listItemJobs(sel *selection) (candidates []candidate) {
	keyCounts := map[workClass]int{}
	expanding := map[workClass]bool{}
	for _, it := range s.items {
		if it.isFromFanOut {
			expanding[workClass{ExpandFanOuts, it.Table, work.FanOut, it.IsBackfill, it.IsOrdered}] = true
		}
	}
	for _, it := range s.items {
		class := workClass{ProcessKeys, it.Table, it.Kind, it.IsBackfill, it.IsOrdered}
		if it.Kind == work.FanOut {
			class.job = ExpandFanOuts
		}
		// A fan-out waits until the last one of its table is worked off. However often a parent changes meanwhile, its children are queued once more.
		if expanding[class] || !s.mayRun(sel, it) {
			continue
		}
		count, isListed := keyCounts[class]
		if !isListed {
			candidates = append(candidates, candidate{class, &Job{Kind: class.job}})
		} else if count+int(it.Count) > sel.status.Limits.GetRowLimit(it.Table) {
			keyCounts[class] = count + int(it.Count)
			continue
		}
		keyCounts[class] = count + int(it.Count)
		job := candidates[slices.IndexFunc(candidates, func(c candidate) bool { return c.class == class })].job
		job.items = append(job.items, it)
	}
	return candidates
}

func (s *Scheduler) mayRun(sel *selection, it *itemEntry) bool {
	p, backlog := sel.status.Plan, &sel.backlog
	if !sel.isDue(it.notBefore) || !sel.isUnlocked(it.Table) || it.isRetry() && !sel.isDue(s.turns.retriesNotBefore) {
		return false
	}
	isBlocked := backlog.HasOrderedWork || backlog.HasThawingRows || backlog.IsMidCommit
	switch {
	case it.Kind == work.Thawing:
		return !backlog.HasOrderedWork
	case it.Kind == work.Freezing && it.IsOrdered:
		// No commit is applied meanwhile, so the stale rows come to an end, and nothing has to be pulled.
		return !isBlocked && !slices.ContainsFunc(backlog.StaleTables, p.IsHistoryTable)
	case it.Kind == work.Freezing:
		return !isBlocked && !slices.ContainsFunc(p.Tables, func(t *plan.Table) bool { return t.IsHistory && t.HasGap() }) &&
			!slices.ContainsFunc(p.Cells, (*plan.Cell).AwaitsPosters)
	case it.Kind.ReadsTable() && p.IsHistoryTable(it.Table):
		return !isBlocked && !backlog.HasFreezingRows
	}
	return true
}
