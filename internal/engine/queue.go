package engine

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/work"
)

// queueBuilder packs the keys that a batch leaves into chunks.
type queueBuilder struct {
	items []work.Item
	open  map[queueClass]*work.Chunk
}

type queueClass struct {
	table      int32
	kind       work.Kind
	isOrdered  bool
	provenance work.Provenance
}

func (q *queueBuilder) add(key Key) {
	class := queueClass{key.Table.ID, key.Kind, key.IsOrdered, key.Provenance}
	chunk := q.open[class]
	if chunk == nil || chunk.IsFull() {
		if q.open == nil {
			q.open = map[queueClass]*work.Chunk{}
		}
		chunk = &work.Chunk{Table: class.table, Kind: key.Kind, IsOrdered: key.IsOrdered, IsBackfill: key.Provenance.IsBackfill}
		q.open[class] = chunk
		q.items = append(q.items, work.Item{Chunk: chunk, Provenance: key.Provenance})
	}
	chunk.Add([]byte(key.Key))
}

func (q *queueBuilder) addRow(r *row, kind work.Kind, isOrdered bool) {
	q.add(Key{Table: r.table.plan, Key: r.key, Kind: kind, IsOrdered: isOrdered, Provenance: r.getProvenance().Merge(r.pendingProvenance)})
}

func (q *queueBuilder) clone() queueBuilder { return queueBuilder{items: slices.Clone(q.items)} }

// queueRemainingWork queues the rows and fan-outs that the batch has not finished.
func (b *batch) queueRemainingWork() {
	for r := range b.allRows() {
		switch {
		case r.isOnlyRetried && r.isDirty:
			b.queue.addRow(r, work.Retried, false)
		case r.needsReload:
			b.queue.addRow(r, work.Reload, false)
		case r.isDeferred:
			b.queue.addRow(r, work.Deferred, r.isOrdered)
		case r.isDirty:
			b.queue.addRow(r, work.Stale, r.isOrdered)
		}
		if r.isThawing {
			b.queue.addRow(r, work.Thawing, true)
		}
		if r.isFreezing || r.awaitsRescan {
			b.queue.addRow(r, work.Freezing, r.isFreezing)
		}
	}
	for _, r := range b.atCommitEnd {
		b.queue.addRow(r, work.Freezing, true)
	}
	for _, f := range b.fanOuts.queued {
		b.queue.add(Key{Table: f.child, Key: f.encode(), Kind: work.FanOut, IsOrdered: f.isOrdered, Provenance: f.provenance})
	}
}

// PackKeys returns chunks that hold these keys.
func PackKeys(keys []Key) []work.Item {
	var queue queueBuilder
	for _, key := range keys {
		queue.add(key)
	}
	return queue.items
}
