// Package work defines what waits to be processed: segments of the commit log, and chunks of keys. It does no I/O.
package work

import (
	"encoding/binary"
	"iter"
)

// Kind says what a chunk holds. The numbers are stored in steel.queue.
type Kind int16

// The kinds of chunk.
const (
	// Reload rows take their inputs from the table, since no row image is at hand.
	Reload Kind = iota
	// Deferred rows could not be evaluated a moment ago.
	Deferred
	// WritePending rows have correct row state, but were locked when their columns were written.
	WritePending
	// Freezing rows pass frozen_when, and freeze once their commit has been applied completely.
	Freezing
	// Log chunks hold the records of a Segment. The stream delivers them again after a restart, so they are dropped then.
	Log
	// Retried rows are in steel.errors, and due a retry.
	Retried
	// FanOut chunks hold no keys but selectors, each of which stands for the rows that depend on one value.
	FanOut
	// Stale rows depend on a value that has changed.
	Stale
	// Thawing rows are frozen and fail frozen_when. They thaw if that still holds once their change has been applied completely.
	Thawing
)

// ReadsTable reports whether rows of this kind replace their stored inputs with the table's.
func (k Kind) ReadsTable() bool { return k == Reload || k == Retried }

// MaxChunkCount is the most entries in a chunk, and MaxChunkBytes about the most bytes.
const (
	MaxChunkCount = 1000
	MaxChunkBytes = 256 << 10
)

// Chunk is a list of entries of one kind, usually keys of one table.
type Chunk struct {
	// ID is 0 for a chunk that is only in memory. One in steel.queue need not hold its Data.
	ID    int64
	Table int32
	Kind  Kind
	// IsBackfill is true if only a new script needs the work.
	IsBackfill bool
	// IsOrdered is true if no later change to a history table may be applied before the work is done.
	IsOrdered bool
	Count     int32
	Data      []byte
	// BufferedBytes is the memory that the service has counted for the chunk.
	BufferedBytes int64
}

// Add appends an entry.
func (c *Chunk) Add(entry []byte) {
	c.Data = append(binary.AppendUvarint(c.Data, uint64(len(entry))), entry...)
	c.Count++
}

// IsFull reports whether the next entry belongs in a new chunk.
func (c *Chunk) IsFull() bool { return c.Count >= MaxChunkCount || len(c.Data) >= MaxChunkBytes }

// All yields the first Count entries, in the order in which they were added.
func (c *Chunk) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		text := string(c.Data)
		for offset, count := 0, int32(0); offset < len(text) && count < c.Count; count++ {
			size, headerSize := binary.Uvarint(c.Data[offset:])
			if headerSize <= 0 || size > uint64(len(text)-offset-headerSize) {
				return
			}
			offset += headerSize + int(size)
			if !yield(text[offset-int(size) : offset]) {
				return
			}
		}
	}
}

// Item is a chunk of keys or selectors with its provenance.
type Item struct {
	*Chunk
	Provenance Provenance
}
