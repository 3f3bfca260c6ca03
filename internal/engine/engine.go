// Package engine evaluates one batch of work in memory, and returns all that must be written for it.
// It has no connection, clock or goroutine: every read goes through a Reader, so the same job and reads give the same result.
//
// A batch applies changes to the rows' stored inputs in commit order, and evaluates rows until nothing more changes.
// In every committed state each aggregate is the sum of its contributions, the ledger is the sum of the postings,
// and whatever a changed row state implies has been done or is in the queue.
package engine

import (
	"fmt"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
)

// TooLargeError means that a job's commits together affect more rows than its RowLimits allow. Fewer of them may fit.
type TooLargeError struct {
	CommitCount int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%d commits affect more rows than one batch can hold", e.CommitCount)
}

// RowID identifies a row.
type RowID struct {
	Table int32
	Key   string
}

// Key is a row to evaluate, from a chunk or from a page of a rescan.
type Key struct {
	Table      *plan.Table
	Key        string
	Kind       work.Kind
	IsOrdered  bool
	Provenance work.Provenance
	// Row is the table's row in the batch's snapshot, if the caller has read it.
	Row *relation.Row
}

// Job is the work of one batch. Segments are applied first, and then Keys.
type Job struct {
	Plan *plan.Plan
	// Segments are applied up to their first chunk that has no data, and as far as MaxCommits, MaxChanges and RowLimits allow.
	Segments               []*work.Segment
	MaxCommits, MaxChanges int
	Keys                   []Key
	// KeyReason is the reason of the ledger entries that Keys lead to, if it is not the rows' own change.
	KeyReason string
	// RowLimits has the most rows to evaluate of each table, by Plan.Tables.
	RowLimits []int
	Backlog   work.Backlog
	// Join is set if Keys reload rows of a history table.
	Join *Join
	// ListChangedKeys returns the keys of a table that unapplied commits change, up to the batch's snapshot at least. It may be nil.
	ListChangedKeys func(table int32) work.ChangedKeys
	// LockedTables cannot be read now.
	LockedTables map[int32]bool
	Loops        *LoopTracker
	// RecordsEvents is true if a plugin listens to batches.
	RecordsEvents bool
	Retry         Retry
}

// Join keeps rows that are reloaded from a history table in commit order. They are applied only if the batch has
// applied exactly the commits that its snapshot shows.
type Join struct {
	// IsVisible reports whether the snapshot shows a transaction.
	IsVisible func(xid uint32) bool
	// IsComplete is true if Job.Segments include every unapplied commit to a history table that the snapshot shows.
	IsComplete bool
}

// Retry is what earlier attempts at a job have found. The zero value is that of a first attempt.
type Retry struct {
	// Rejections has the cells whose results the database has rejected.
	Rejections map[CellID]*Rejection
	// DeferredRows are left for a later batch.
	DeferredRows map[RowID]bool
	// PinnedRows are used in place of the table's rows, with nil for a missing one. Otherwise writers could
	// cause new rejections faster than attempts find the old ones.
	PinnedRows map[RowID]*relation.Row
	// UndecodableTables have an image or a derived column that the server cannot evaluate. Their values come from the table.
	UndecodableTables map[int32]bool
	// DiscardsImages turns each change into a Reload of its row.
	DiscardsImages bool
}

// Environment is what a batch runs on.
type Environment struct {
	Reader  Reader
	Plugins Plugins
	Lease   *evaluator.Lease
	Timing  *timing.Config
}

// Stats counts the runs of a script.
type Stats struct {
	RunCount, ErrorCount int64
	Duration             time.Duration
}

// Run evaluates a job. Call Release on the result once it is written or discarded.
func Run(job *Job, env Environment) (*ChangeSet, error) {
	b := newBatch(job, env)
	err := b.applyCommits()
	if err == nil {
		err = b.applyKeys()
	}
	if err != nil {
		b.arena.release()
		return nil, err
	}
	return b.buildChangeSet(), nil
}

// applyKeys evaluates the job's keys.
func (b *batch) applyKeys() error {
	keys := b.job.Keys
	if len(keys) == 0 || b.job.Join != nil && !b.isAtSnapshot() {
		return nil
	}
	b.hasAppliedKeys = true
	b.reason = b.job.KeyReason
	b.commitCount, b.committedAt = 0, 0
	keyCounts := make([]int, len(b.tables))
	var reloaded []*row
	for _, key := range keys {
		keyCounts[key.Table.Index]++
		if keyCounts[key.Table.Index] > b.job.RowLimits[key.Table.Index] {
			b.requeueKey(key)
			continue
		}
		r := b.getRow(key.Table, key.Key)
		b.addKey(r, key)
		if key.Kind.ReadsTable() && !key.Table.IsVirtual() {
			reloaded = append(reloaded, r)
		}
	}
	if err := b.load(); err != nil {
		return err
	}
	b.isReloading = len(reloaded) > 0
	for _, r := range reloaded {
		b.reloadInputs(r)
	}
	return b.finishStep()
}

func (b *batch) addKey(r *row, key Key) {
	if key.Row != nil && !r.isCurrentRequested {
		r.current, r.isCurrentRequested = key.Row, true
	}
	b.reserveRow(r)
	if key.Kind == work.WritePending || key.Kind == work.Freezing {
		// What the row's change implies is done. It alone answers for the old generation.
		r.markDirtyWeakly(key.Provenance)
		r.pendingProvenance = r.pendingProvenance.Merge(key.Provenance)
	} else {
		r.markDirty(key.Provenance)
	}
	r.isFromQueue = r.isFromQueue || key.Kind != work.Reload
	r.isRetried = r.isRetried || key.Kind == work.Retried
	r.isOnlyRetried = key.Kind == work.Retried
}

// requeueKey leaves a key that does not fit for a later batch.
func (b *batch) requeueKey(key Key) {
	b.queue.add(key)
	b.hasOrderedWork = b.hasOrderedWork || key.IsOrdered && key.Kind != work.Freezing && key.Kind != work.Thawing
	b.hasThawingRows = b.hasThawingRows || key.Kind == work.Thawing
	b.hasStaleHistory = b.hasStaleHistory || key.Table.IsHistory && key.Kind == work.Stale
}
