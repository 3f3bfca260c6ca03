package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
)

// hasImage reports whether the change at an index of a commit is logged. The rows of other changes are reloaded.
func (s *simulation) hasImage(c *commit, index int) bool {
	if ch := &c.changes[index]; s.getTable(ch.table).IsHistory || s.needsRescan(ch) {
		return !s.needsRescan(ch)
	}
	return index < s.options.maxImageCount || index == slices.IndexFunc(c.changes, func(ch change) bool { return !s.needsRescan(&ch) })
}

// needsRescan reports whether a change reaches the service only through a rescan.
func (s *simulation) needsRescan(ch *change) bool {
	return ch.op == work.Truncate && !s.getTable(ch.table).IsHistory
}

// dispatch gives the scheduler up to maxCount commits that it has not seen.
func (v *service) dispatch(maxCount int) {
	var open *work.Segment
	flush := func() {
		if open != nil {
			v.scheduler.AddSegment(open, v.sim.now)
			open = nil
		}
	}
	log := v.sim.db.log
	for ; maxCount > 0 && v.nextCommit < len(log); maxCount-- {
		c := log[v.nextCommit]
		v.nextCommit++
		own, isOwn := v.writeBacks[c.xid]
		switch {
		case c.isBarrier && c.lsn > v.startedAtLSN:
			flush()
			v.refreshCatalog()
			v.scheduler.AddBarrier(scheduler.Barrier{ID: c.lsn, Deadline: v.sim.now.Add(24 * time.Hour), WaitsForBackfills: true})
		case len(c.changes) > 0 && (!isOwn || c.hasSideEffects):
			segment := v.buildSegment(c)
			segment.Provenance = own
			if len(segment.Chunks) > 0 && (open == nil || v.isHistory(open) != v.isHistory(segment) || !open.TryAppend(segment)) {
				flush()
				open = segment
			}
		}
		v.scheduler.RemoveWriteBack(c.xid)
		v.deliveredLSN = c.lsn
	}
	flush()
	v.scheduler.AdvanceLSN(v.deliveredLSN)
	v.sim.tracef("dispatch up to %d", v.deliveredLSN)
}

// dispatchMissedCorrections gives the scheduler the corrections from before a lost slot, in a segment with no LSN.
func (v *service) dispatchMissedCorrections() {
	missed := &commit{changes: v.sim.store.missedCorrections}
	if len(missed.changes) == 0 {
		return
	}
	v.correctionChunk = &work.Chunk{Kind: work.Log}
	segment := &work.Segment{Chunks: []*work.Chunk{v.correctionChunk}, ReplayLSN: v.deliveredLSN}
	for i, ch := range missed.changes {
		v.correctionChunk.Add(v.encodeChange(missed, i)[0])
		segment.AddTable(v.sim.getTable(ch.table).ID)
	}
	segment.Layouts = v.layouts
	v.scheduler.AddSegment(segment, v.sim.now)
}

func (v *service) isHistory(segment *work.Segment) bool {
	return slices.ContainsFunc(segment.Tables, v.plan.IsHistoryTable)
}

func (v *service) isCaughtUp() bool { return v.nextCommit == len(v.sim.db.log) }

func (v *service) buildSegment(c *commit) *work.Segment {
	sim := v.sim
	segment := &work.Segment{Cursor: work.Cursor{XID: c.xid, LSN: c.lsn}, ReplayLSN: v.deliveredLSN}
	for i := range c.changes {
		ch := &c.changes[i]
		if ch.op == work.Truncate {
			v.refreshCatalog()
		}
		if sim.needsRescan(ch) {
			continue
		}
		segment.AddTable(sim.getTable(ch.table).ID)
		if !sim.hasImage(c, i) {
			v.addReloads(segment, ch)
			continue
		}
		for _, record := range v.encodeChange(c, i) {
			last := len(segment.Chunks) - 1
			if last < 0 || int(segment.Chunks[last].Count) >= sim.options.chunkSize {
				segment.Chunks = append(segment.Chunks, &work.Chunk{Kind: work.Log})
				last++
			}
			segment.Chunks[last].Add(record)
		}
	}
	segment.Layouts = v.layouts
	for _, chunk := range slices.Concat(segment.Chunks, segment.Reloads) {
		if sim.isChosen(sim.options.spillPercent) {
			sim.store.enqueue(chunk)
		} else if chunk.Kind == work.Reload {
			v.volatileReloads[chunk] = c.lsn
		}
	}
	return segment
}

func (v *service) addReloads(segment *work.Segment, ch *change) {
	id := v.sim.getTable(ch.table).ID
	index := slices.IndexFunc(segment.Reloads, func(chunk *work.Chunk) bool { return chunk.Table == id && int(chunk.Count) < v.sim.options.chunkSize })
	if index < 0 {
		index = len(segment.Reloads)
		segment.Reloads = append(segment.Reloads, &work.Chunk{Table: id, Kind: work.Reload})
	}
	if ch.before != nil && (ch.after == nil || ch.after.key != ch.before.key) {
		segment.Reloads[index].Add([]byte(ch.before.key))
	}
	if ch.after != nil {
		segment.Reloads[index].Add([]byte(ch.after.key))
	}
}

// getLayout returns the index of the layout that has these columns of t.
func (v *service) getLayout(t *tableSpec, columns []int) int {
	id := v.sim.getTable(t).ID
	if i := slices.IndexFunc(v.layouts, func(l *work.Layout) bool { return l.Table == id && slices.Equal(l.Columns, columns) }); i >= 0 {
		return i
	}
	v.layouts = append(v.layouts, &work.Layout{Table: id, Columns: columns})
	return len(v.layouts) - 1
}

// encodeChange returns the records of the change at an index of a commit.
func (v *service) encodeChange(c *commit, index int) [][]byte {
	ch := &c.changes[index]
	var columns []int
	for _, column := range v.sim.getTable(ch.table).ListImageColumns() {
		columns = append(columns, column.Number)
	}
	if ch.op == work.Correct {
		columns = []int{ch.corrected.index + 1}
	}
	layout, image := v.getLayout(ch.table, columns), encodeImage(ch, columns)
	encode := func(op work.Op, oldKey, key string, image []byte) []byte {
		return work.AppendChange(nil, op, layout, []byte(oldKey), []byte(key), image)
	}
	switch {
	case ch.op == work.Truncate:
		return [][]byte{encode(work.Truncate, "", "", nil)}
	case ch.op == work.Delete:
		return [][]byte{encode(work.Delete, ch.before.key, "", nil)}
	case ch.isMove():
		return [][]byte{encode(work.Delete, ch.before.key, "", nil), encode(work.Insert, ch.before.key, ch.after.key, image)}
	case ch.op == work.Update && ch.before.key != ch.after.key:
		return [][]byte{encode(work.Update, ch.before.key, ch.after.key, image)}
	case ch.op == work.Insert && ch.table.isPartitioned:
		if deleted := getLastDeleted(c.changes[:index], ch.table); deleted != nil {
			return [][]byte{encode(work.Insert, deleted.key, ch.after.key, image)}
		}
	}
	return [][]byte{encode(ch.op, "", ch.after.key, image)}
}

// getLastDeleted returns the row that the last of the changes to t deletes, or nil if that is no delete.
func getLastDeleted(changes []change, t *tableSpec) *tuple {
	for _, ch := range slices.Backward(changes) {
		if ch.table == t && ch.op == work.Delete {
			return ch.before
		}
		if ch.table == t {
			break
		}
	}
	return nil
}

func encodeImage(ch *change, columnNumbers []int) (image []byte) {
	for i := 0; ch.after != nil && i < len(columnNumbers); i++ {
		c := ch.table.columns[columnNumbers[i]-1]
		switch d := ch.after.values[c.index]; {
		case d == null:
			image = work.AppendValue(image, work.Null, nil)
		case c.isToasted && ch.op == work.Update && !ch.isMove() && d == ch.before.values[c.index]:
			image = work.AppendValue(image, work.Unchanged, nil)
		default:
			image = work.AppendValue(image, work.Text, strconv.AppendInt(nil, int64(d), 10))
		}
	}
	return image
}
