// Package writeback stores a batch's change set in one transaction. It handles row locks, and isolates the rows that the database rejects.
package writeback

import (
	"context"
	"errors"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
)

// ErrRetryBatch asks for the job to be evaluated again, with what Request.Attempts or the limits now say.
var ErrRetryBatch = errors.New("the batch must be evaluated again")

// OwnTransaction says what to do when a write-back comes back on the stream.
type OwnTransaction struct {
	// IsIgnored is true if it can have changed nothing but computed columns. Otherwise its changes have Provenance.
	IsIgnored  bool
	Provenance work.Provenance
}

// Options is what a Writer works with.
type Options struct {
	Conn   *store.Conn
	Timing *timing.Config
	Limits *scheduler.Limits
	Loops  *engine.LoopTracker
	// Listeners names the plugins that are told of each batch.
	Listeners []string
	// RegisterOwnTransaction announces a transaction that is about to commit. cancel is called if it does not.
	RegisterOwnTransaction func(xid uint32, own OwnTransaction) (cancel func())
}

// Writer writes the batches of one worker.
type Writer struct {
	opts Options
	// lockedRows has the rows that earlier batches have left unwritten.
	lockedRows map[engine.RowID]lockedRow
}

// NewWriter returns a writer that knows of no locked row.
func NewWriter(opts Options) *Writer {
	return &Writer{opts: opts, lockedRows: map[engine.RowID]lockedRow{}}
}

// Reset drops what the writer knows of single rows. Call it when there is no work.
func (w *Writer) Reset() { clear(w.lockedRows) }

// Attempts is what the attempts at one job have found. The zero value is that of the first.
type Attempts struct {
	Retry engine.Retry
	// skippedRows are evaluated and not written.
	skippedRows map[engine.RowID]bool
	// atomicDeadline is when the job stops waiting for locked rows.
	atomicDeadline time.Time
}

// Request is one change set to write.
type Request struct {
	Plan      *plan.Plan
	Job       *scheduler.Job
	ChangeSet *engine.ChangeSet
	// GetStateCache returns the row state that the batch has read.
	GetStateCache func(*plan.Table) *store.StateCache
	Attempts      *Attempts
}

// Result is what a write-back has committed.
type Result struct {
	scheduler.Result
	WrittenCount int
}

// Write ends the connection's read transaction and commits a change set. After an error the caller must roll back.
func (w *Writer) Write(ctx context.Context, request Request) (Result, error) {
	q := w.opts.Conn.NewPipeline()
	q.Commit()
	rows := w.newRowWriter(request)
	for _, changes := range request.ChangeSet.Tables {
		if !changes.StatesDependOnWrites() {
			request.ChangeSet.EncodeStates(changes, request.GetStateCache(changes.Table).Set)
		}
	}
	for {
		result, err := w.commit(ctx, q, request, rows)
		if err == nil || store.IsFatal(err) && !errors.Is(err, errWriteTimeout) && !errors.Is(err, errCancelled) {
			return result, err
		}
		if rollbackErr := w.opts.Conn.Rollback(ctx); rollbackErr != nil {
			return Result{}, rollbackErr
		}
		switch {
		case errors.Is(err, errWriteTimeout), errors.Is(err, errCancelled):
			return Result{}, ErrRetryBatch
		case !errors.As(err, new(*store.WriteError)):
			return Result{}, err
		case !store.IsRetryable(err) || !rows.relaxAfterConflict():
			return Result{}, rows.isolateRejectedRows(ctx)
		}
		q = w.opts.Conn.NewPipeline()
	}
}

// commit writes private data first and users' rows last, so that those are locked for as short a time as can be.
func (w *Writer) commit(ctx context.Context, q *store.Pipeline, request Request, rows *rowWriter) (Result, error) {
	cs := request.ChangeSet
	beginBatch(q, cs)
	if err := rows.lockContendedRows(ctx, q, rows.writes); err != nil {
		return Result{}, err
	}
	saveTableChanges(q, request)
	if err := q.PostEntries(ctx, cs.Entries); err != nil {
		return Result{}, err
	}
	var xid uint32
	if len(rows.writes) > 0 {
		q.ReadXID(&xid)
		if err := rows.updateRows(ctx, q, rows.writes); err != nil {
			return Result{}, err
		}
	}
	result := describeResult(cs)
	isPartial := request.Job.LeavesPartial(result.Result)
	if err := w.saveRemainingWork(q, request, result, isPartial); err != nil {
		return Result{}, err
	}
	cancel := func() {}
	if rows.hasSideEffects {
		q.EmitMarker()
		result.HasWriteBack = true
		cancel = w.opts.RegisterOwnTransaction(xid, OwnTransaction{Provenance: w.opts.Loops.GetWriteBackProvenance(rows.writes)})
	} else if result.WrittenCount > 0 {
		cancel = w.opts.RegisterOwnTransaction(xid, OwnTransaction{IsIgnored: true})
	}
	q.Commit()
	if err := q.Run(ctx); err != nil {
		cancel()
		return Result{}, err
	}
	cs.UpdatePlan()
	request.Plan.SetPartial(isPartial)
	w.opts.Loops.RecordBatch(cs, rows.hasSideEffects)
	w.recordLockedRows(cs.Writes)
	return result, nil
}

// beginBatch starts the write transaction, and stores the positions that have moved.
func beginBatch(q *store.Pipeline, cs *engine.ChangeSet) {
	var positions []store.TablePosition
	for _, changes := range cs.Tables {
		if state := &changes.Table.State; changes.Applied != state.AppliedPosition || changes.ChangedLSN != state.ChangedLSN {
			positions = append(positions, store.TablePosition{Table: changes.Table.ID, AppliedPosition: changes.Applied, ChangedLSN: changes.ChangedLSN})
		}
	}
	q.BeginWriteAt(positions)
}

func saveTableChanges(q *store.Pipeline, request Request) {
	for _, changes := range request.ChangeSet.Tables {
		t := changes.Table
		if !changes.StatesDependOnWrites() {
			q.SaveStates(request.GetStateCache(t))
		}
		q.ApplyChanges(store.GetItemTable(&t.Table), changes.Items)
		q.SetRowErrors(&t.Table, changes.Errors)
		q.SetUncertainFreezes(&t.Table, changes.UncertainFreezes)
		if !changes.DateRolloverAt.IsZero() {
			q.SetDateRollover(&t.Table, changes.DateRolloverAt)
		}
	}
}

func describeResult(cs *engine.ChangeSet) Result {
	result := Result{Result: scheduler.Result{Progress: cs.Progress, HasFinishedItems: cs.HasAppliedKeys, Queued: cs.ListQueued(), ReadAheadLSN: cs.ReadAheadLSN}}
	for _, changes := range cs.Tables {
		if changes.IsEvaluated {
			result.EvaluatedTables = append(result.EvaluatedTables, changes.Table.ID)
		}
	}
	for _, write := range cs.Writes {
		if write.IsDone {
			result.WrittenCount++
		}
	}
	result.HasChangedResults = result.WrittenCount+cs.Entries.Len() > 0
	return result
}

// saveRemainingWork adds what depends on the outcome of the writes.
func (w *Writer) saveRemainingWork(q *store.Pipeline, request Request, result Result, isPartial bool) error {
	cs := request.ChangeSet
	for _, changes := range cs.Tables {
		if changes.StatesDependOnWrites() {
			states := request.GetStateCache(changes.Table)
			cs.EncodeStates(changes, states.Set)
			q.SaveStates(states)
		}
	}
	q.Dequeue(request.Job.ListFinishedChunks(result.Result))
	for _, item := range result.Queued {
		q.Enqueue(item.Chunk)
	}
	if !request.Plan.IsPartialStoredAs(isPartial) {
		q.SetPartial(request.Plan.ListTableIDs(), isPartial)
	}
	if len(w.opts.Listeners) == 0 {
		return nil
	}
	event, err := cs.EncodeEvent()
	for i := 0; event != nil && i < len(w.opts.Listeners); i++ {
		q.AppendOutbox(w.opts.Listeners[i], event)
	}
	return err
}
