package scheduler

import (
	"cmp"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/timing"
)

// Sizes bounds the rows that a batch evaluates of one table.
type Sizes struct {
	// Initial is the limit of a table that has not been written yet. It is also the least of one without triggers, unless writing it is slow.
	Initial, Max int
	// MinForMemory is the limit below which a batch may read any number of bytes.
	MinForMemory int
}

// DefaultSizes are those of the service.
var DefaultSizes = Sizes{Initial: 5000, Max: 10_000, MinForMemory: 10}

// Limits fits the size of batches to each table: to the time that writing takes, which users' triggers and indexes decide, and to memory.
type Limits struct {
	config    *timing.Config
	sizes     Sizes
	rowLimits map[int32]int
	// memoryLimit is as many rows as fit in memory, and commitLimit as many commits as fit the row limits.
	memoryLimit, commitLimit int
	isCommitLimitReached     bool
}

// NewLimits returns the limits of a worker that has run no batch.
func NewLimits(config *timing.Config, sizes Sizes) *Limits {
	return &Limits{config: config, sizes: sizes, rowLimits: map[int32]int{}, memoryLimit: sizes.Max, commitLimit: sizes.Max}
}

// GetRowLimit returns the most rows of a table that the next batch may evaluate.
func (l *Limits) GetRowLimit(table int32) int {
	return min(cmp.Or(l.rowLimits[table], l.sizes.Initial), l.memoryLimit)
}

// ListRowLimits returns engine.Job.RowLimits.
func (l *Limits) ListRowLimits(p *plan.Plan) []int {
	limits := make([]int, len(p.Tables))
	for i, t := range p.Tables {
		limits[i] = l.GetRowLimit(t.ID)
	}
	return limits
}

// GetMaxChanges returns the most changes that the next batch may apply.
func (l *Limits) GetMaxChanges() int { return l.memoryLimit }

// GetMaxCommits returns the most commits that the next batch may apply.
func (l *Limits) GetMaxCommits() int { return l.commitLimit }

// IsCommitLimitReached reports whether the last batch of commits had to leave some.
func (l *Limits) IsCommitLimitReached() bool { return l.isCommitLimitReached }

// RecordWrite follows a write of rowCount rows of a table.
func (l *Limits) RecordWrite(table int32, rowCount int, took time.Duration, hasTriggers bool) {
	limit := l.GetRowLimit(table)
	if took <= l.config.TargetLockDuration && rowCount < limit/4 {
		return
	}
	fitting := max(int(float64(rowCount)*float64(l.config.TargetLockDuration)/float64(took+1)), 1)
	// While an old snapshot is open, hot parents get slower with each write. Smaller batches would write them still more often.
	if !hasTriggers && took < l.config.WriteTimeout*2/3 {
		fitting = max(fitting, l.sizes.Initial)
	}
	l.rowLimits[table] = min(fitting, 2*limit, l.sizes.Max)
}

// RecordWriteTimeout follows a write of rowCount rows of a table that was cancelled for holding its locks too long.
func (l *Limits) RecordWriteTimeout(table int32, rowCount int) {
	l.rowLimits[table] = max(min(l.GetRowLimit(table), rowCount)/8, 1)
}

// RecordTooManyCommits follows a batch whose commitCount commits together affected too many rows.
func (l *Limits) RecordTooManyCommits(commitCount int) { l.commitLimit = max(commitCount/2, 1) }

// RecordCommits follows a batch of commits that used this fraction of its row limits. hasLeftCommits is true if it could have taken more.
func (l *Limits) RecordCommits(usage float64, hasLeftCommits bool) {
	l.isCommitLimitReached = hasLeftCommits
	if usage <= 0.5 {
		l.commitLimit = min(2*l.commitLimit, l.sizes.Max)
	}
}

// MayLimitBytes reports whether a batch can still be made smaller if it reads too much.
func (l *Limits) MayLimitBytes() bool { return l.memoryLimit > l.sizes.MinForMemory }

// RecordTooManyBytes follows a batch that was offered keyCount keys and changes, and read too much.
func (l *Limits) RecordTooManyBytes(keyCount int) {
	l.memoryLimit = max(min(l.memoryLimit, keyCount)/4, l.sizes.MinForMemory)
}

// RecordBytes follows a batch of rowCount rows that read this fraction of the bytes that it may.
func (l *Limits) RecordBytes(rowCount int, fraction float64) {
	if fraction > 0.25 {
		l.memoryLimit = min(max(int(float64(rowCount)/(2*fraction)), l.sizes.MinForMemory), l.sizes.Max)
	} else {
		l.memoryLimit = min(2*l.memoryLimit, l.sizes.Max)
	}
}
