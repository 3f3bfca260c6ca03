package engine

import (
	"maps"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/work"
)

// commit is the part of one transaction that a job holds.
type commit struct {
	xid         uint32
	lsn         uint64
	committedAt int64
	segment     *work.Segment
	// The commit's changes are commitLog.changes[first:end]. isComplete is true if the last of them ends the transaction.
	first, end int
	isComplete bool
	// isHistory is true if it has an unapplied change of a history table.
	isHistory bool
	// resumeCursor is the segment's cursor if the commit starts there.
	resumeCursor *work.Cursor
}

// change is a record of the commit log with all that applying it needs.
type change struct {
	work.Change
	// table is nil for a change that needs no work: it was applied before a restart, or its table has left the plan.
	table  *plan.Table
	layout *work.Layout
	// commitIndex is the index in commitLog.commits.
	commitIndex int32
	location    location
	// ordinal numbers the commit's changes to the table, from 1.
	ordinal     int64
	row, oldRow *row
	// inputs is the decoded image. It is nil if a later change supersedes it.
	inputs *relation.Row
}

// location is where a record lies in a job's segments.
type location struct {
	segment, chunk, offset int32
}

// commitLog is the records that a batch may apply.
type commitLog struct {
	commits []commit
	changes []change
	// end is the location that follows the last change, and endCommit identifies the commit there unless that is a segment's first.
	end       location
	endCommit commit
}

// logParser selects whole commits up to the job's limits, or else part of the first.
type logParser struct {
	commitLog
	job *Job
	// ordinals counts the current commit's changes by table ID, and tableCounts all that need work by table index.
	ordinals                 map[int32]int64
	tableCounts              []int
	changeCount, commitCount int
	// firstWork and lastWork are the indexes of the first and last change that needs work.
	firstWork, lastWork int
}

func parseLog(job *Job, buffer []change) commitLog {
	p := logParser{job: job, ordinals: map[int32]int64{}, tableCounts: make([]int, len(job.Plan.Tables))}
	p.changes = buffer
	for i, segment := range job.Segments {
		if !p.parseSegment(int32(i), segment) {
			p.dropIncompleteCommit()
			return p.commitLog
		}
	}
	p.end = location{segment: int32(len(job.Segments))}
	return p.commitLog
}

// parseSegment reports whether all of a segment fits.
func (p *logParser) parseSegment(index int32, segment *work.Segment) bool {
	p.beginCommit(commit{xid: segment.Cursor.XID, lsn: segment.Cursor.LSN, committedAt: segment.Cursor.CommittedAt, segment: segment, resumeCursor: &segment.Cursor})
	maps.Copy(p.ordinals, segment.Cursor.ChangeCounts)
	for i, chunk := range segment.Chunks {
		p.end = location{segment: index, chunk: int32(i)}
		skipCount := 0
		if i == 0 {
			skipCount = segment.Cursor.Offset
		}
		if chunk.Data == nil && chunk.Count > 0 {
			p.end.offset = int32(skipCount)
			return false
		}
		for entry := range chunk.All() {
			if int(p.end.offset) >= skipCount && !p.parseRecord(segment, work.DecodeChange(entry)) {
				return false
			}
			p.end.offset++
		}
	}
	p.commits[len(p.commits)-1].isComplete = true
	return true
}

func (p *logParser) beginCommit(c commit) {
	c.first, c.end = len(p.changes), len(p.changes)
	p.commits = append(p.commits, c)
	clear(p.ordinals)
}

func (p *logParser) parseRecord(segment *work.Segment, record work.Change) (fits bool) {
	current := &p.commits[len(p.commits)-1]
	if record.Op == work.Begin {
		current.isComplete = true
		p.beginCommit(commit{xid: record.XID, lsn: record.LSN, committedAt: record.CommittedAt, segment: segment})
		return true
	}
	c := change{Change: record, layout: segment.Layouts[record.Layout], commitIndex: int32(len(p.commits) - 1), location: p.end}
	c.ordinal = p.ordinals[c.layout.Table] + 1
	t := p.job.Plan.GetTable(c.layout.Table)
	if t != nil && (current.lsn == 0 || !t.State.Includes(plan.AppliedPosition{AppliedLSN: current.lsn, AppliedCount: c.ordinal})) {
		if p.changeCount == 0 || p.lastWork < current.first {
			p.commitCount++
		}
		if p.commitCount > p.job.MaxCommits || p.changeCount >= p.job.MaxChanges || p.tableCounts[t.Index] >= p.job.RowLimits[t.Index] {
			return false
		}
		p.lastWork = len(p.changes)
		if p.changeCount == 0 {
			p.firstWork = len(p.changes)
		}
		p.changeCount++
		p.tableCounts[t.Index]++
		c.table = t
		current.isHistory = current.isHistory || t.IsHistory
	}
	p.ordinals[c.layout.Table] = c.ordinal
	p.changes = append(p.changes, c)
	current.end++
	return true
}

// dropIncompleteCommit leaves a commit that does not fit to the next batch, unless it is the first with any work.
func (p *logParser) dropIncompleteCommit() {
	last := p.commits[len(p.commits)-1]
	p.endCommit = last
	if p.changeCount == 0 || p.firstWork >= last.first {
		return
	}
	if last.end > last.first {
		p.end = p.changes[last.first].location
	}
	clear(p.changes[last.first:])
	p.changes = p.changes[:last.first]
	p.commits = p.commits[:len(p.commits)-1]
	p.endCommit.end = last.first
}

// getProgress returns the progress of a batch that has applied the first appliedCount changes.
func (l *commitLog) getProgress(appliedCount int) work.Progress {
	next, c := l.end, &l.endCommit
	if appliedCount < len(l.changes) {
		next, c = l.changes[appliedCount].location, &l.commits[l.changes[appliedCount].commitIndex]
	}
	cursor := work.Cursor{XID: c.xid, LSN: c.lsn, CommittedAt: c.committedAt, Offset: int(next.offset), ChangeCounts: map[int32]int64{}}
	if c.resumeCursor != nil {
		maps.Copy(cursor.ChangeCounts, c.resumeCursor.ChangeCounts)
	}
	if c.segment != nil {
		for i := c.first; i < appliedCount; i++ {
			cursor.ChangeCounts[l.changes[i].layout.Table] = l.changes[i].ordinal
		}
	}
	if c.resumeCursor != nil && appliedCount == c.first {
		cursor.TruncateCursor = c.resumeCursor.TruncateCursor
	}
	return work.Progress{SegmentCount: int(next.segment), ChunkCount: int(next.chunk), Cursor: cursor}
}

// keepCommits drops all but the first count commits.
func (l *commitLog) keepCommits(count int) {
	if count == len(l.commits) {
		return
	}
	if first := l.commits[count].first; first < len(l.changes) {
		l.end = l.changes[first].location
		l.endCommit = l.commits[l.changes[first].commitIndex]
		l.changes = l.changes[:first]
	}
	l.commits = l.commits[:count]
}
