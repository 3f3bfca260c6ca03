package engine

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// ChangeSet is all that a batch must write, in one transaction.
type ChangeSet struct {
	Tables []*TableChanges
	// Writes has the rows of each table together, in key order.
	Writes  []*Write
	Entries *ledger.EntryBuffer
	// Progress is how far the job's segments are applied. HasAppliedKeys is false if its keys are left for another job.
	Progress       work.Progress
	HasAppliedKeys bool
	// ReadAheadLSN is not 0 if the results may show part of any commit up to it, or lack rows that such a commit has removed.
	ReadAheadLSN uint64
	// RowCount counts the evaluated rows. Usage is the largest fraction of a table's row limit that the batch has used.
	RowCount int
	Usage    float64

	batch *batch
}

// TableChanges is the changes to one table's private data.
type TableChanges struct {
	Table            *plan.Table
	Items            rowstate.Changes
	Errors           []rowstate.RowError
	UncertainFreezes []rowstate.UncertainFreeze
	// DateRolloverAt is set if it is earlier than the stored one.
	DateRolloverAt time.Time
	// Applied differs from the table's stored position if the batch has applied changes to it.
	Applied plan.AppliedPosition
	// ChangedLSN is the table's new plan.TableState.ChangedLSN.
	ChangedLSN uint64
	// IsEvaluated is true if any row of the table was.
	IsEvaluated bool
}

// Write is new values for one row.
type Write struct {
	relation.Write
	Table *plan.Table
	// ClearsError is true if the batch removes one of the row's errors. The result may well be one that was rejected before.
	ClearsError bool

	row *row
}

// GetID identifies the row.
func (w *Write) GetID() RowID { return w.row.getID() }

// IsAheadOfInputs reports whether the row freezes with inputs that the table has since replaced.
// A constraint that rejects the write then says nothing about the frozen value.
func (w *Write) IsAheadOfInputs() bool { return w.row.isAheadOfInputs() }

func (b *batch) allRows() iter.Seq[*row] {
	return func(yield func(*row) bool) {
		for _, tb := range b.tables {
			for i := 0; tb != nil && i < len(tb.rows); i++ {
				if !yield(tb.rows[i]) {
					return
				}
			}
		}
	}
}

func (b *batch) buildChangeSet() *ChangeSet {
	cs := &ChangeSet{Entries: b.ledger.entries, Progress: b.progress, HasAppliedKeys: b.hasAppliedKeys, Usage: b.getUsage(), batch: b}
	for _, tb := range b.tables {
		if tb != nil {
			cs.Tables = append(cs.Tables, cs.buildTableChanges(tb))
		}
	}
	if b.hasReadAhead() {
		cs.ReadAheadLSN = b.env.Reader.GetSnapshot().LSN
	}
	b.queueRemainingWork()
	return cs
}

func (cs *ChangeSet) buildTableChanges(tb *tableBatch) *TableChanges {
	changes := &TableChanges{Table: tb.plan, Applied: tb.applied, ChangedLSN: tb.changedLSN}
	if stored := tb.plan.State.DateRolloverAt; stored.IsZero() || tb.dateRolloverAt.Before(stored) {
		changes.DateRolloverAt = tb.dateRolloverAt
	}
	slices.SortFunc(tb.rows, func(a, b *row) int { return strings.Compare(a.key, b.key) })
	uncertaintyReason := cs.batch.getUncertaintyReason(tb.plan)
	for _, r := range tb.rows {
		if r.isModified && tb.plan.HasFrozenWhen || r.wasUncertain {
			changes.addUncertainFreezes(r, uncertaintyReason)
		}
		if !r.isSettled() {
			continue
		}
		cs.RowCount++
		changes.IsEvaluated = true
		if !r.isCorrupt {
			r.updateSubscriptions(&changes.Items)
		}
		var hasCleared bool
		changes.Errors, hasCleared = r.updateErrors(changes.Errors)
		cs.addWrite(r, hasCleared)
	}
	changes.Items = tb.appendItemChanges(changes.Items)
	return changes
}

// getUncertaintyReason returns the reason under which steel.uncertain_freezes lists a table's rows now.
func (b *batch) getUncertaintyReason(t *plan.Table) string {
	if b.backfill != nil && !t.HasGap() {
		return plan.ReasonBackfill
	}
	return cmp.Or(t.GetGapReason(), "changes were missed")
}

func (changes *TableChanges) addUncertainFreezes(r *row, reason string) {
	for i := range r.state.Sources {
		source := &r.state.Sources[i]
		if source.Has(rowstate.Uncertain) && !source.Has(rowstate.Deleted) {
			changes.UncertainFreezes = append(changes.UncertainFreezes, rowstate.UncertainFreeze{Key: r.key, Source: source.ID, Reason: reason})
		} else if r.wasUncertain {
			changes.UncertainFreezes = append(changes.UncertainFreezes, rowstate.UncertainFreeze{Key: r.key, Source: source.ID})
		}
	}
}

func (r *row) updateSubscriptions(items *rowstate.Changes) {
	r.restoreFreezingSubscriptions()
	for _, prefix := range r.state.Subscriptions {
		if !slices.Contains(r.subscriptions, prefix) {
			items.Delete = append(items.Delete, rowstate.KeyValue{Key: prefix + r.key})
		}
	}
	for _, prefix := range r.subscriptions {
		if !slices.Contains(r.state.Subscriptions, prefix) {
			items.Insert = append(items.Insert, rowstate.KeyValue{Key: prefix + r.key})
		}
	}
	r.state.Subscriptions = r.subscriptions
}

func (cs *ChangeSet) addWrite(r *row, clearsError bool) {
	if r.inputs == nil || r.current == nil {
		return
	}
	arena, cells := cs.batch.arena, r.table.plan.Cells
	set := arena.assignments.Reserve(len(cells))
	for i, c := range cells {
		if res := &r.results[i]; c.Column >= 0 && !res.keepsColumn && r.differsFromTable(c, res.Value) {
			set = append(set, relation.Assignment{Column: c.Column, Value: res.Value})
		}
	}
	if len(set) > 0 {
		w := arena.writes.New()
		*w = Write{Write: relation.Write{Key: r.key, Row: r.current, Set: set}, Table: r.table.plan, ClearsError: clearsError, row: r}
		cs.Writes = append(cs.Writes, w)
	}
}

// StatesDependOnWrites reports whether a table's states must be encoded after the writes, as they record which frozen values the table holds.
func (changes *TableChanges) StatesDependOnWrites() bool {
	return changes.Table.Partitioned && changes.Table.HasFrozenWhen
}

// EncodeStates gives the new encoding of each changed row state of a table. An empty one is to be removed.
func (cs *ChangeSet) EncodeStates(changes *TableChanges, each func(key string, state []byte)) {
	t, arena := changes.Table, cs.batch.arena
	if changes.StatesDependOnWrites() {
		for _, w := range cs.Writes {
			for i := 0; w.Table == t && i < len(w.row.state.Sources); i++ {
				source := &w.row.state.Sources[i]
				source.SetFlags(rowstate.Unwritten, !w.IsDone && source.Has(rowstate.HasValue))
			}
		}
	}
	var data []byte
	inputs := []byte{}
	for _, r := range cs.batch.tables[t.Index].rows {
		if r.isCorrupt || !r.isModified {
			continue
		}
		if r.areInputsModified && t.InputField != nil {
			r.state.Inputs = nil
			if r.inputs != nil {
				inputs = rowstate.AppendInputs(inputs[:0], t, r.inputs)
				r.state.Inputs = inputs
			}
		}
		data = rowstate.Append(data[:0], t, &r.state)
		if !bytes.Equal(data, r.storedState) {
			each(r.key, append(arena.bytes.Reserve(len(data)), data...))
		}
	}
}

// ListQueued returns the work that the batch leaves, including the writes that are not done. Call it after the writes.
func (cs *ChangeSet) ListQueued() []work.Item {
	queue := cs.batch.queue.clone()
	for _, w := range cs.Writes {
		if !w.IsDone && !w.IsMissing {
			queue.addRow(w.row, work.WritePending, false)
		}
	}
	return queue.items
}

// PinRows has later attempts at the job see the table's rows as this one did.
func (cs *ChangeSet) PinRows(retry *Retry) {
	if retry.PinnedRows == nil {
		retry.PinnedRows = map[RowID]*relation.Row{}
	}
	for r := range cs.batch.allRows() {
		if r.isCurrentRequested {
			retry.PinnedRows[r.getID()] = r.current
		}
	}
}

// GetStats returns the runs of a cell's script in the batch.
func (cs *ChangeSet) GetStats(c *plan.Cell) Stats {
	if c.Script == nil {
		return Stats{}
	}
	return cs.batch.stats[c.Script.Index]
}

// EncodeEvent returns what listening plugins are told of the batch, or nil if it changed nothing. Call it after the writes.
func (cs *ChangeSet) EncodeEvent() ([]byte, error) {
	var event plugin.Batch
	indexes := map[*row]int{}
	getChange := func(r *row) *plugin.RowChange {
		if _, ok := indexes[r]; !ok {
			t := r.table.plan
			indexes[r] = len(event.Rows)
			event.Rows = append(event.Rows, plugin.RowChange{Table: t.Schema + "." + t.Name, Key: t.KeyCodec.AppendJSON(nil, r.key),
				Changed: map[string]value.Value{}, Postings: cs.batch.ledger.events[r]})
		}
		return &event.Rows[indexes[r]]
	}
	for _, w := range cs.Writes {
		for i := 0; w.IsDone && i < len(w.Set); i++ {
			getChange(w.row).Changed[w.Table.Reads[w.Set[i].Column].Name] = w.Set[i].Value
		}
	}
	for _, r := range cs.batch.ledger.postingRows {
		getChange(r)
	}
	if len(event.Rows) == 0 {
		return nil, nil
	}
	return event.MarshalBinary()
}

// UpdatePlan records in the plan's table states what the committed change set has stored there.
func (cs *ChangeSet) UpdatePlan() {
	for _, changes := range cs.Tables {
		changes.Table.State.AppliedPosition = changes.Applied
		changes.Table.State.ChangedLSN = changes.ChangedLSN
		if !changes.DateRolloverAt.IsZero() {
			changes.Table.State.DateRolloverAt = changes.DateRolloverAt
		}
	}
}

// Release frees the batch's memory. Neither the change set nor its writes may be used again.
func (cs *ChangeSet) Release() { cs.batch.arena.release() }
