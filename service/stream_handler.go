package service

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/replicator"
)

// maxImageValueSize is the longest text that the image of a table other than a history table keeps. A longer one is read from the table.
const maxImageValueSize = 4 * rowstate.MaxInputSize

// streamHandler gathers the stream's changes by transaction. It implements replicator.Handler, and never waits for write-back.
type streamHandler struct {
	ctx    context.Context
	routes *routeTable
	buffer *chunkBuffer
	rpc    *rpcServer
	// wake wakes the dispatcher.
	wake chan struct{}

	// These belong to the stream's goroutine.
	open                          map[uint32]*transaction
	relations                     map[uint32]*streamedRelation
	oldKey, newKey, image, record []byte
	// hasSeenRelation is true from a table's description until the next commit.
	hasSeenRelation bool
	// routeDeadlines has, by OID, until when to wait for the route of a table that has been published and not yet described.
	routeDeadlines map[uint32]time.Time
	routeTimeout   time.Duration

	mu sync.Mutex
	// committed waits for the dispatcher, in order. deliveredLSN is the position that it reaches.
	committed       []*transaction
	deliveredLSN    replicator.LSN
	ownTransactions map[uint32]*ownTransaction
}

func newStreamHandler(ctx context.Context, routes *routeTable, buffer *chunkBuffer, rpc *rpcServer, wake chan struct{}, routeTimeout time.Duration) *streamHandler {
	return &streamHandler{ctx: ctx, routes: routes, buffer: buffer, rpc: rpc, wake: wake, routeTimeout: routeTimeout, routeDeadlines: map[uint32]time.Time{},
		open: map[uint32]*transaction{}, relations: map[uint32]*streamedRelation{}, ownTransactions: map[uint32]*ownTransaction{}}
}

func (h *streamHandler) Relation(oid uint32, columns []string) (keyColumns []int) {
	h.hasSeenRelation = true
	r := h.routes.get(oid)
	if deadline, isPublished := h.routeDeadlines[oid]; isPublished && r == nil {
		r = h.routes.waitForRoute(h.ctx, oid, deadline)
	}
	delete(h.routeDeadlines, oid)
	if r == nil {
		return nil
	}
	relation := &streamedRelation{columnNames: slices.Clone(columns)}
	h.relations[oid] = relation
	for _, name := range r.table.KeyNames {
		keyColumns = append(keyColumns, slices.Index(columns, name))
	}
	if slices.Contains(keyColumns, -1) {
		return []int{0} // The key is not what it was. Any column will show that rows change.
	}
	relation.keyNames = r.table.KeyNames
	return keyColumns
}

func (h *streamHandler) Begin(xid uint32) (skip bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := h.ownTransactions[xid]
	return own != nil && own.IsIgnored
}

func (h *streamHandler) getTransaction(xid uint32) *transaction {
	tx := h.open[xid]
	if tx == nil {
		tx = &transaction{xid: xid}
		h.open[xid] = tx
	}
	return tx
}

func (h *streamHandler) Change(xid, subxid, oid uint32, change *replicator.RowChange) {
	r, relation := h.routes.get(oid), h.relations[oid]
	if r == nil {
		return
	}
	tx := h.getTransaction(xid)
	if !slices.Equal(relation.keyNames, r.table.KeyNames) || !h.encodeKeys(r, change) {
		tx.addUnkeyed(r)
		return
	}
	changes := tx.getOwnerChanges(r.worker)
	if !changes.needsImage(r) {
		for _, key := range [2][]byte{h.oldKey, h.newKey} {
			if len(key) > 0 {
				changes.addReload(h.ctx, h.buffer, r.table.ID, key)
			}
		}
		return
	}
	if relation.route != r {
		relation.bind(r, h.routes)
	}
	op, oldKey := work.Update, h.oldKey
	h.image = h.image[:0]
	if change.NewKey == nil {
		op = work.Delete
	} else {
		h.encodeImage(relation, change.Values)
	}
	if change.IsInsert {
		op = work.Insert
	}
	if r.hasFrozenWhen && r.table.Partitioned {
		if deletedKey := changes.trackDelete(r.table.ID, op, subxid, oldKey); deletedKey != nil {
			oldKey = deletedKey
		}
	}
	h.record = work.AppendChange(h.record[:0], op, relation.layout, oldKey, h.newKey, h.image)
	changes.addRecord(h.ctx, h.buffer, r, getSavepoint(xid, subxid), h.record)
}

func getSavepoint(xid, subxid uint32) uint32 {
	if subxid == xid {
		return 0
	}
	return subxid
}

// encodeKeys sets h.oldKey and h.newKey, and reports whether the stream's text fits the key's types.
func (h *streamHandler) encodeKeys(r *route, change *replicator.RowChange) bool {
	h.oldKey, h.newKey = h.oldKey[:0], h.newKey[:0]
	ok := true
	if change.OldKey != nil {
		h.oldKey, ok = r.table.KeyCodec.AppendStreamed(h.oldKey, change.OldKey)
	}
	if ok && change.NewKey != nil {
		h.newKey, ok = r.table.KeyCodec.AppendStreamed(h.newKey, change.NewKey)
	}
	return ok
}

func (h *streamHandler) encodeImage(relation *streamedRelation, values []replicator.Value) {
	for _, position := range relation.positions {
		switch {
		case position < 0 || len(values[position].Text) > maxImageValueSize && !relation.route.isHistory:
			h.image = work.AppendValue(h.image, work.Absent, nil)
		case values[position].Text != nil:
			h.image = work.AppendValue(h.image, work.Text, values[position].Text)
		case values[position].IsUnchanged:
			h.image = work.AppendValue(h.image, work.Unchanged, nil)
		default:
			h.image = work.AppendValue(h.image, work.Null, nil)
		}
	}
}

func (h *streamHandler) Truncate(xid, subxid uint32, oids []uint32) {
	for _, oid := range oids {
		r := h.routes.get(oid)
		if r == nil {
			continue
		}
		// The catalog refresh sees the table's new files, and starts a rescan.
		tx := h.getTransaction(xid)
		tx.mayChangeCatalog = true
		if r.isHistory {
			changes := tx.getOwnerChanges(r.worker)
			delete(changes.lastDeletes, r.table.ID)
			record := work.AppendChange(nil, work.Truncate, h.routes.getLayoutIndex(r.table.ID, nil), nil, nil, nil)
			changes.addRecord(h.ctx, h.buffer, r, getSavepoint(xid, subxid), record)
		}
	}
}

func (h *streamHandler) Unkeyed(xid, oid uint32) {
	if r := h.routes.get(oid); r != nil {
		h.getTransaction(xid).addUnkeyed(r)
	}
}

func (h *streamHandler) Message(xid uint32, transactional bool, _ replicator.LSN, prefix string, content []byte) {
	switch {
	case transactional && prefix == "steel.catalog":
		h.getTransaction(xid).mayChangeCatalog = true
	case transactional && prefix == "steel.publish":
		if oid, err := strconv.ParseUint(string(content), 10, 32); err == nil {
			tx := h.getTransaction(xid)
			tx.published = append(tx.published, uint32(oid))
		}
	case transactional && prefix == "steel.correction":
		h.getTransaction(xid).hasCorrections = true
	case !transactional:
		if b := h.rpc.receive(prefix, content); b != nil {
			h.push(&transaction{barrier: b, mayChangeCatalog: true}, 0)
		}
	}
}

func (h *streamHandler) Commit(xid uint32, end replicator.LSN, at time.Time) {
	tx := h.open[xid]
	delete(h.open, xid)
	own := h.removeOwnTransaction(xid)
	if own != nil && own.IsIgnored {
		own = nil
	}
	if tx == nil && own == nil {
		h.push(nil, end)
		return
	}
	if tx == nil {
		tx = &transaction{xid: xid}
	}
	tx.endLSN, tx.committedAt, tx.own = end, at, own
	tx.mayChangeCatalog = tx.mayChangeCatalog || h.hasSeenRelation
	h.hasSeenRelation = false
	for _, oid := range tx.published {
		if h.routes.get(oid) == nil {
			h.routeDeadlines[oid] = time.Now().Add(h.routeTimeout)
		}
	}
	h.push(tx, end)
}

func (h *streamHandler) Abort(xid, subxid uint32) {
	tx := h.open[xid]
	if tx == nil {
		return
	}
	var dropped []*work.Chunk
	for _, changes := range tx.owners {
		if subxid == xid {
			dropped = slices.Concat(dropped, changes.segment.Chunks, changes.segment.Reloads)
		} else {
			dropped = append(dropped, changes.rollBackSavepoint(subxid)...)
		}
	}
	if subxid == xid {
		delete(h.open, xid)
	}
	h.buffer.discard(h.ctx, dropped)
}

func (h *streamHandler) Progress(lsn replicator.LSN) { h.push(nil, lsn) }

// push passes on a transaction, if there is one, and the position that the stream has reached.
func (h *streamHandler) push(tx *transaction, lsn replicator.LSN) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if tx != nil {
		h.committed = append(h.committed, tx)
	}
	h.deliveredLSN = max(h.deliveredLSN, lsn)
	signal(h.wake)
}

// drainCommits returns the transactions that wait, and the position that they reach.
func (h *streamHandler) drainCommits() ([]*transaction, replicator.LSN) {
	h.mu.Lock()
	defer h.mu.Unlock()
	committed := h.committed
	h.committed = nil
	return committed, h.deliveredLSN
}

func (h *streamHandler) registerOwnTransaction(xid uint32, own *ownTransaction) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ownTransactions[xid] = own
}

func (h *streamHandler) removeOwnTransaction(xid uint32) *ownTransaction {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := h.ownTransactions[xid]
	delete(h.ownTransactions, xid)
	return own
}
