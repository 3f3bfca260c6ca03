package scheduler

import (
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/timing"
)

func newTestLimits() *Limits {
	return NewLimits(timing.NewConfig(), Sizes{Initial: 1000, Max: 4000, MinForMemory: 10})
}

func TestRowLimitFollowsWriteDuration(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		name        string
		rowCount    int
		took        time.Duration
		hasTriggers bool
		expected    int
	}{
		{"a fast write doubles it", 1000, ms, true, 2000},
		{"a small fast write leaves it", 10, ms, true, 1000},
		{"slow triggers fit it to TargetLockDuration", 1000, 1000*ms - 1, true, 100},
		{"it is at least 1", 1, 1000 * ms, true, 1},
		{"without triggers it stays at Initial", 1000, 150 * ms, false, 1000},
		{"without triggers it shrinks near WriteTimeout", 1000, 250*ms - 1, false, 400},
	} {
		limits := newTestLimits()
		limits.RecordWrite(1, test.rowCount, test.took, test.hasTriggers)
		if limit, other := limits.GetRowLimit(1), limits.GetRowLimit(2); limit != test.expected || other != 1000 {
			t.Errorf("%s: the limit is %d and that of another table %d, expected %d and 1000", test.name, limit, other, test.expected)
		}
	}
}

func TestWriteTimeoutReducesRowLimit(t *testing.T) {
	limits := newTestLimits()
	for _, expected := range []int{100, 12, 1, 1} {
		limits.RecordWriteTimeout(1, 800)
		if limit := limits.GetRowLimit(1); limit != expected {
			t.Errorf("the limit is %d, expected %d", limit, expected)
		}
	}
}

func TestCommitLimitGrowsOnlyAfterSmallBatches(t *testing.T) {
	limits := newTestLimits()
	limits.RecordTooManyCommits(10)
	limits.RecordCommits(0.9, true)
	if limit := limits.GetMaxCommits(); limit != 5 || !limits.IsCommitLimitReached() {
		t.Errorf("the limit is %d, expected 5 and reached", limit)
	}
	limits.RecordCommits(0.5, false)
	if limit := limits.GetMaxCommits(); limit != 10 || limits.IsCommitLimitReached() {
		t.Errorf("the limit is %d, expected 10 and not reached", limit)
	}
}

func TestMemoryLimitBoundsEveryTable(t *testing.T) {
	limits := newTestLimits()
	limits.RecordTooManyBytes(20)
	if limits.GetRowLimit(1) != 10 || limits.GetMaxChanges() != 10 || limits.MayLimitBytes() {
		t.Errorf("the limits are %+v, expected MinForMemory", limits)
	}
	limits.RecordBytes(10, 0.1)
	if limits.GetRowLimit(1) != 20 || !limits.MayLimitBytes() {
		t.Errorf("the limits are %+v, expected twice MinForMemory", limits)
	}
}
