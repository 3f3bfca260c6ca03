package work

import (
	"iter"
	"slices"
)

// Segment is consecutive commits of one owner's tables: one transaction of any size, or several small ones.
type Segment struct {
	// Chunks have the kind Log. The scheduler removes those that are applied.
	Chunks []*Chunk
	Cursor Cursor
	// Layouts is shared between segments, and only ever appended to.
	Layouts []*Layout
	// Tables lists the tables that the commits change.
	Tables []int32
	// Reloads has the keys of a large transaction's changes that were given no image. They become work once the segment is applied,
	// so that no older image can follow them.
	Reloads    []*Chunk
	Provenance Provenance
	// ReplayLSN is the position from which the stream would deliver the segment again.
	ReplayLSN uint64
}

// Cursor is the position of the next record in a segment.
type Cursor struct {
	// XID and LSN identify the record's commit. The LSN is the end of its commit record, or 0 for changes that do not come from the stream.
	XID uint32
	LSN uint64
	// CommittedAt is the commit's time in Unix seconds, or 0.
	CommittedAt int64
	// Offset counts the applied records of the first chunk.
	Offset int
	// ChangeCounts counts, by table, the commit's changes before the record.
	ChangeCounts map[int32]int64
	// TruncateCursor is the last block of row state that a Truncate has deleted.
	TruncateCursor string
}

// Progress says how much of a list of segments a batch has applied.
type Progress struct {
	// SegmentCount counts whole segments, and ChunkCount the whole chunks of the next one, in which Cursor lies.
	SegmentCount, ChunkCount int
	Cursor                   Cursor
}

// CountRecords returns the number of records that are not applied.
func (s *Segment) CountRecords() int {
	count := -s.Cursor.Offset
	for _, c := range s.Chunks {
		count += int(c.Count)
	}
	return count
}

// AllChanges yields the changes that are not applied, each with the LSN of its commit. Every chunk must hold its data.
func (s *Segment) AllChanges() iter.Seq2[uint64, Change] {
	return func(yield func(uint64, Change) bool) {
		lsn, skipCount := s.Cursor.LSN, s.Cursor.Offset
		for _, chunk := range s.Chunks {
			for entry := range chunk.All() {
				if skipCount > 0 {
					skipCount--
				} else if change := DecodeChange(entry); change.Op == Begin {
					lsn = change.LSN
				} else if !yield(lsn, change) {
					return
				}
			}
		}
	}
}

// AddTable records that the segment changes a table.
func (s *Segment) AddTable(table int32) {
	if !slices.Contains(s.Tables, table) {
		s.Tables = append(s.Tables, table)
	}
}

func (s *Segment) isSmall() bool {
	return len(s.Chunks) == 1 && len(s.Reloads) == 0 && s.Chunks[0].ID == 0 && s.Chunks[0].BufferedBytes == 0 && !s.Chunks[0].IsFull()
}

// TryAppend adds the commits of next to s if both are small and have the same provenance, and reports whether it did.
func (s *Segment) TryAppend(next *Segment) bool {
	if !s.isSmall() || !next.isSmall() || s.Provenance != next.Provenance {
		return false
	}
	chunk := s.Chunks[0]
	var begin [32]byte
	chunk.Add(appendBegin(begin[:0], next.Cursor))
	chunk.Data = append(chunk.Data, next.Chunks[0].Data...)
	chunk.Count += next.Chunks[0].Count
	s.Layouts = next.Layouts
	for _, table := range next.Tables {
		s.AddTable(table)
	}
	return true
}

// Backlog describes the work that waits outside a job.
type Backlog struct {
	// Generation is the current generation, and OldestGeneration the oldest of any work that a barrier waits for.
	Generation, OldestGeneration uint64
	// IsMidCommit is true if a commit to history tables has been applied in part.
	IsMidCommit bool
	// HasOrderedWork is true if ordered rows or fan-outs wait, apart from those that HasThawingRows and HasFreezingRows tell of.
	HasOrderedWork, HasThawingRows, HasFreezingRows bool
	// StaleTables lists the tables in which rows wait to be evaluated for another row's change.
	StaleTables []int32
	// IsPartial is true if that work keeps the results from showing only whole transactions.
	IsPartial bool
}

// ChangedKeys is the keys of one table that some commits change.
type ChangedKeys struct {
	ByKey map[string]KeyChange
	// IsComplete is false if there may be others.
	IsComplete bool
}

// KeyChange sums up the changes of one key.
type KeyChange struct {
	// LSN is that of the last commit.
	LSN            uint64
	IsOnlyInserted bool
}
