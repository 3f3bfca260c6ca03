package worker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
)

// rescanPage reloads the next page of a table, and records the progress.
func (w *Worker) rescanPage(ctx context.Context, job *scheduler.Job, t *plan.Table, r *rescan) (result Result, err error) {
	state := &t.State
	request := &batchRequest{job: job, keyReason: state.RescanReason, isPage: state.RescanPhase == plan.RowScan, isBulk: true}
	var page plan.RescanPage
	if request.isPage {
		page, err = w.readRowPage(ctx, t, request)
	} else {
		page, err = w.listOrphans(ctx, t, request)
	}
	if errors.Is(err, store.ErrResultLimitExceeded) {
		w.limits.RecordTooManyBytes(w.limits.GetRowLimit(t.ID))
		return result, w.conn.Rollback(ctx)
	} else if err != nil {
		return result, err
	}
	if len(request.keys) > 0 {
		result, err = w.runBatch(ctx, request)
	}
	// An empty page leaves its read transaction open.
	if err = cmp.Or(err, w.conn.Rollback(ctx)); err != nil || len(request.keys) > 0 && !result.HasFinishedItems {
		r.notBefore = time.Now().Add(w.opts.Timing.RescanPollInterval)
		return result, err
	}
	q := w.conn.NewPipeline()
	switch t.AdvanceRescan(&r.RescanFences, page, job.LeavesOrderedWork(result.Result)) {
	case plan.FinishRescan:
		return result, w.finishRescan(ctx, q, t)
	case plan.FenceRescanEnd:
		err = w.fenceRescans(ctx)
	case plan.AwaitOrderedWork:
		r.notBefore = time.Now().Add(w.opts.Timing.RescanPollInterval)
	case plan.StartRowScan:
		q.DeleteRanges(store.GetItemTable(&t.Table), listObsoleteItemRanges(t))
	case plan.ReadNextPage:
	}
	q.SaveRescanProgress(&t.Table, state.RescanPhase, state.RescanCursor, state.RescanRowCount)
	return result, cmp.Or(err, q.Run(ctx))
}

func (request *batchRequest) addReload(t *plan.Table, key string, row *relation.Row) {
	provenance := work.Provenance{IsBackfill: t.State.RescanReason == plan.ReasonBackfill}
	request.keys = append(request.keys, engine.Key{Table: t, Key: key, Kind: work.Reload, Provenance: provenance, Row: row})
}

// readRowPage gives request the next rows of a table, and leaves their read transaction open for its first attempt.
func (w *Worker) readRowPage(ctx context.Context, t *plan.Table, request *batchRequest) (page plan.RescanPage, err error) {
	if t.IsVirtual() {
		return plan.RescanPage{IsLast: true}, nil
	}
	q, limit := w.conn.NewPipeline(), w.limits.GetRowLimit(t.ID)
	q.Limit = w.getResultLimit()
	request.snapshot, request.keys = new(store.Snapshot), make([]engine.Key, 0, limit)
	q.BeginRead(request.snapshot)
	q.LockForRead(&t.Table)
	q.ReadPage(&t.Table, string(t.State.RescanCursor), limit, func(key string, row *relation.Row) {
		request.addReload(t, key, row)
		page.Cursor = key
	})
	err = q.Run(ctx)
	request.receivedBytes = q.Received
	page.RowCount, page.IsLast = len(request.keys), len(request.keys) < limit
	return page, err
}

// listOrphans gives request the next keys that have row state and no row. A block of row state can hold more keys than the smallest limit. Those are queued.
func (w *Worker) listOrphans(ctx context.Context, t *plan.Table, request *batchRequest) (page plan.RescanPage, err error) {
	q := w.conn.NewPipeline()
	q.BeginRead(new(store.Snapshot))
	orphans, next, err := q.ListOrphanStates(ctx, &t.Table, string(t.State.RescanCursor), w.limits.GetRowLimit(t.ID), !t.IsVirtual())
	for _, key := range orphans {
		request.addReload(t, key, nil)
	}
	return plan.RescanPage{Cursor: next, IsLast: next == ""}, cmp.Or(err, w.conn.Rollback(ctx))
}

// listObsoleteItemRanges returns the ranges of items that belong to no field of the plan.
func listObsoleteItemRanges(t *plan.Table) (ranges []rowstate.Range) {
	var ids []int32
	for _, a := range t.Aggregates {
		ids = append(ids, a.ID)
	}
	slices.Sort(ids)
	from := int32(1) // Field 0 holds the subscriptions.
	for _, id := range append(ids, math.MaxInt32) {
		ranges = append(ranges, rowstate.Range{From: string(rowstate.GetFieldPrefix(from)), To: string(rowstate.GetFieldPrefix(id))})
		from = id + 1
	}
	return ranges
}
