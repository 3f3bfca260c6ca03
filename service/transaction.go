package service

import (
	"context"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/writeback"
	"github.com/pgsteel/pgsteel/replicator"
)

// transaction is what one transaction changed, or else a barrier.
type transaction struct {
	xid         uint32
	endLSN      replicator.LSN
	committedAt time.Time

	owners []*ownerChanges
	// unkeyed lists the tables that changed in ways that gave no keys.
	unkeyed []*route
	// mayChangeCatalog is true if scripts or tables may have changed, and hasCorrections if it called steel.set_frozen_value.
	mayChangeCatalog, hasCorrections bool
	// published has the OIDs of the tables that it added to the publication.
	published []uint32
	// own is set for one of a worker's transactions.
	own     *ownTransaction
	barrier *barrier
}

// ownTransaction is a transaction of a worker's that has yet to come back on the stream.
type ownTransaction struct {
	writeback.OwnTransaction
	worker *ownerWorker
}

// ownerChanges is a transaction's changes to the tables of one owner.
type ownerChanges struct {
	worker    *ownerWorker
	segment   work.Segment
	isHistory bool
	// recordCount counts the records of the segment.
	recordCount int
	// savepoints says where in the segment each savepoint of a streamed transaction begins. savepointIndexes finds them.
	savepoints       []savepoint
	savepointIndexes map[uint32]int
	// lastDeletes has the partitioned tables whose last change so far is a delete.
	lastDeletes map[int32]pendingDelete
}

type savepoint struct {
	subxid uint32
	// chunkCount counts the chunks, of which the last had recordCount records in byteCount bytes.
	chunkCount, byteCount int
	recordCount           int32
}

type pendingDelete struct {
	key    string
	subxid uint32
}

func (tx *transaction) getOwnerChanges(worker *ownerWorker) *ownerChanges {
	for _, changes := range tx.owners {
		if changes.worker == worker {
			return changes
		}
	}
	tx.owners = append(tx.owners, &ownerChanges{worker: worker})
	return tx.owners[len(tx.owners)-1]
}

func (tx *transaction) addUnkeyed(r *route) {
	tx.mayChangeCatalog = true
	if !slices.Contains(tx.unkeyed, r) {
		tx.unkeyed = append(tx.unkeyed, r)
	}
}

// needsImage reports whether a change of a table goes into the commit log. A transaction that is larger than
// any batch is shown in parts anyway, so only history tables need its images.
func (c *ownerChanges) needsImage(r *route) bool {
	return r.isHistory || c.recordCount < scheduler.DefaultSizes.Max
}

func isOpen(chunk *work.Chunk) bool {
	return chunk.ID == 0 && chunk.BufferedBytes == 0 && !chunk.IsFull()
}

// addRecord appends a record to the commit log. subxid is 0 unless it belongs to a savepoint that may yet be rolled back.
func (c *ownerChanges) addRecord(ctx context.Context, buffer *chunkBuffer, r *route, subxid uint32, record []byte) {
	chunks := c.segment.Chunks
	if len(chunks) == 0 || !isOpen(chunks[len(chunks)-1]) {
		if len(chunks) > 0 {
			buffer.bufferOrSpill(ctx, chunks[len(chunks)-1])
		}
		const initialCapacity = 128
		chunks = append(chunks, &work.Chunk{Kind: work.Log, Data: make([]byte, 0, initialCapacity)})
		c.segment.Chunks = chunks
	}
	last := chunks[len(chunks)-1]
	if _, isKnown := c.savepointIndexes[subxid]; subxid != 0 && !isKnown {
		if c.savepointIndexes == nil {
			c.savepointIndexes = map[uint32]int{}
		}
		c.savepointIndexes[subxid] = len(c.savepoints)
		c.savepoints = append(c.savepoints, savepoint{subxid: subxid, chunkCount: len(chunks), byteCount: len(last.Data), recordCount: last.Count})
	}
	last.Add(record)
	c.recordCount++
	c.segment.AddTable(r.table.ID)
	c.isHistory = c.isHistory || r.isHistory
}

// addReload adds the key of a change that has no image.
func (c *ownerChanges) addReload(ctx context.Context, buffer *chunkBuffer, table int32, key []byte) {
	for _, chunk := range slices.Backward(c.segment.Reloads) {
		if chunk.Table != table {
			continue
		}
		if isOpen(chunk) {
			chunk.Add(key)
			return
		}
		buffer.bufferOrSpill(ctx, chunk)
		break
	}
	chunk := &work.Chunk{Table: table, Kind: work.Reload}
	chunk.Add(key)
	c.segment.Reloads = append(c.segment.Reloads, chunk)
	c.segment.AddTable(table)
}

// rollBackSavepoint drops the records from a savepoint's first on, and returns the chunks that go with them.
// Keys without images stay, since reloading a row that did not change does nothing.
func (c *ownerChanges) rollBackSavepoint(subxid uint32) (dropped []*work.Chunk) {
	index, isKnown := c.savepointIndexes[subxid]
	if !isKnown {
		return nil
	}
	start := c.savepoints[index]
	for _, later := range c.savepoints[index:] {
		delete(c.savepointIndexes, later.subxid)
	}
	c.savepoints = c.savepoints[:index]
	dropped = slices.Clone(c.segment.Chunks[start.chunkCount:])
	c.segment.Chunks = c.segment.Chunks[:start.chunkCount]
	last := c.segment.Chunks[start.chunkCount-1]
	last.Count = start.recordCount
	if last.Data != nil {
		last.Data = last.Data[:start.byteCount]
	}
	clear(c.lastDeletes)
	return dropped
}

// trackDelete returns the key of the delete that an insert directly follows in a partitioned table. A row that moves to another partition is logged so.
func (c *ownerChanges) trackDelete(table int32, op work.Op, subxid uint32, oldKey []byte) (deletedKey []byte) {
	last, followsDelete := c.lastDeletes[table]
	delete(c.lastDeletes, table)
	if op == work.Delete {
		if c.lastDeletes == nil {
			c.lastDeletes = map[int32]pendingDelete{}
		}
		c.lastDeletes[table] = pendingDelete{string(oldKey), subxid}
	}
	if followsDelete && op == work.Insert && last.subxid == subxid {
		return []byte(last.key)
	}
	return nil
}
