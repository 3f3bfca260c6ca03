package scheduler

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/work"
)

// maxListedRecords bounds the records that ListChangedKeys reads.
const maxListedRecords = 20_000

// CanListChangedKeys reports whether the changes of a table that have been added are few enough for ListChangedKeys, and all in memory.
func (s *Scheduler) CanListChangedKeys(table int32) bool {
	recordCount := 0
	for _, segment := range s.segments {
		if !slices.Contains(segment.Tables, table) {
			continue
		}
		recordCount += segment.CountRecords()
		if recordCount > maxListedRecords || len(segment.Reloads) > 0 || slices.ContainsFunc(segment.Chunks, func(c *work.Chunk) bool { return c.Data == nil }) {
			return false
		}
	}
	return true
}

// ListChangedKeys returns the keys of a table that the segments change, including those of the running job.
func (s *Scheduler) ListChangedKeys(table int32) work.ChangedKeys {
	if !s.CanListChangedKeys(table) {
		return work.ChangedKeys{}
	}
	changed := work.ChangedKeys{ByKey: map[string]work.KeyChange{}, IsComplete: true}
	for _, segment := range s.segments {
		if !slices.Contains(segment.Tables, table) {
			continue
		}
		for lsn, change := range segment.AllChanges() {
			if segment.Layouts[change.Layout].Table != table {
				continue
			}
			for _, key := range [2]string{change.OldKey, change.Key} {
				if previous, isListed := changed.ByKey[key]; key != "" {
					changed.ByKey[key] = work.KeyChange{LSN: lsn, IsOnlyInserted: change.Op == work.Insert && (!isListed || previous.IsOnlyInserted)}
				}
			}
		}
	}
	return changed
}
