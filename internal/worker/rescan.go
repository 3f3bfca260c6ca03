package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/verify"
)

// rescan is the part of a rescan's state that a restart may lose.
type rescan struct {
	notBefore time.Time
	// writers is nil until they have been listed, and then those still open.
	writers []string
	repair  verify.Repair
	plan.RescanFences
}

type rescanSet struct {
	byTable map[int32]*rescan
	// lastIndex is the index of the table that had the last turn.
	lastIndex int
	// startLSN follows every commit before the latest rescan for missed changes. If the image of such
	// a commit were applied after the rescan had read its row, it would undo what the rescan found.
	startLSN uint64
}

// trackRescans brings the rescans in memory into line with the plan.
func (w *Worker) trackRescans(started []*plan.Table) {
	for id := range w.rescans.byTable {
		if t := w.plan.GetTable(id); t == nil || t.State.RescanPhase == "" {
			delete(w.rescans.byTable, id)
		}
	}
	for _, t := range started {
		w.rescans.byTable[t.ID] = &rescan{}
		w.opts.Logger.Info().Stringer("table", t).Str("reason", t.State.RescanReason).Msg("rescan started")
	}
	for _, t := range w.plan.Tables {
		if t.State.RescanPhase != "" && w.rescans.byTable[t.ID] == nil {
			w.rescans.byTable[t.ID] = &rescan{}
		}
	}
}

// StartDueRescans starts rescans of the tables for which the date has changed, and of those whose changes came without keys.
func (w *Worker) StartDueRescans(ctx context.Context, unkeyed []int32) error {
	now := time.Now().Add(w.clockSkew)
	if w.opts.Clock != nil {
		now = w.opts.Clock(now)
	}
	getRequest := func(t *plan.Table) plan.RescanRequest {
		switch {
		case slices.Contains(unkeyed, t.ID):
			return plan.RescanRequest{Reason: plan.ReasonTableChanged, HistoryLost: true}
		case !t.State.DateRolloverAt.IsZero() && !now.Before(t.State.DateRolloverAt):
			return plan.RescanRequest{Reason: cmp.Or(t.GetGapReason(), plan.ReasonDateRollover)}
		}
		return plan.RescanRequest{}
	}
	if !slices.ContainsFunc(w.plan.Tables, func(t *plan.Table) bool { return getRequest(t).Reason != "" }) {
		return nil
	}
	return w.startRescans(ctx, w.conn.NewPipeline(), getRequest)
}

// startRescans commits q together with the start of the rescans that have become due.
func (w *Worker) startRescans(ctx context.Context, q *store.Pipeline, getRequest func(*plan.Table) plan.RescanRequest) error {
	started := w.plan.StartRescans(getRequest)
	saveRescans(q, started)
	w.trackRescans(started)
	return q.Run(ctx)
}

func saveRescans(q *store.Pipeline, started []*plan.Table) {
	for _, t := range started {
		q.StartRescan(&t.Table, &t.State)
	}
}

// awaitsWriters reports whether a table's rescan is in that phase. A pending repair comes before it.
func awaitsWriters(t *plan.Table) bool {
	return t.State.RescanPhase == plan.AwaitWriters && !t.State.RepairPending
}

// getNextRescanTime returns when stepRescan will have something to do, or the zero time if it will not.
func (w *Worker) getNextRescanTime() (next time.Time) {
	consider := func(times ...time.Time) {
		at := slices.MaxFunc(append(times, time.Unix(1, 0)), time.Time.Compare)
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	if len(w.publication.unpublished) > 0 {
		consider(w.publication.notBefore)
	}
	for id, r := range w.rescans.byTable {
		if t := w.plan.GetTable(id); awaitsWriters(t) || !t.IsRescanBlocked() {
			consider(r.notBefore, w.lockedUntil[id])
		}
	}
	return next
}

// stepRescan takes one step of one rescan. The tables take turns.
func (w *Worker) stepRescan(ctx context.Context, job *scheduler.Job) (Result, error) {
	if err := errors.Join(w.unpublishTables(ctx), w.awaitWriters(ctx)); err != nil {
		return Result{}, err
	}
	for range w.plan.Tables {
		w.rescans.lastIndex = (w.rescans.lastIndex + 1) % len(w.plan.Tables)
		t := w.plan.Tables[w.rescans.lastIndex]
		r := w.rescans.byTable[t.ID]
		if r == nil || awaitsWriters(t) || t.IsRescanBlocked() || w.isLocked(t) || time.Now().Before(r.notBefore) {
			continue
		}
		if t.State.RepairPending {
			return w.stepRepair(ctx, t, r)
		}
		if !r.IsFenced && t.HasGap() {
			return Result{}, w.fenceRescans(ctx)
		}
		if t.HasGap() && t.AdvanceAppliedPosition(w.rescans.startLSN) {
			q := w.conn.NewPipeline()
			q.SaveAppliedPositions(store.TablePosition{Table: t.ID, AppliedPosition: t.State.AppliedPosition, ChangedLSN: t.State.ChangedLSN})
			return Result{}, q.Run(ctx)
		}
		result, err := w.rescanPage(ctx, job, t, r)
		if err != nil && w.conn.Rollback(ctx) == nil && w.handleTableError(err) {
			return result, nil
		}
		return result, err
	}
	return Result{}, nil
}

func (w *Worker) fenceRescans(ctx context.Context) (err error) {
	w.rescans.startLSN, err = w.host.FlushWAL(ctx)
	for id, r := range w.rescans.byTable {
		r.IsFenced = w.plan.GetTable(id).State.RescanPhase != plan.AwaitWriters
	}
	return err
}

// finishRescan ends a table's rescan. Its contributions are all in, so its parents can now be computed.
func (w *Worker) finishRescan(ctx context.Context, q *store.Pipeline, t *plan.Table) error {
	request := plan.RescanRequest{Reason: t.State.RescanReason, HistoryLost: t.State.HistoryLost}
	parents := t.FinishRescan()
	q.SaveRescanProgress(&t.Table, "", nil, t.State.RescanRowCount)
	return w.startRescans(ctx, q, func(other *plan.Table) plan.RescanRequest {
		if slices.Contains(parents, other) {
			return request
		}
		return plan.RescanRequest{}
	})
}

// stepRepair takes one step of the repair with which a recompute begins.
func (w *Worker) stepRepair(ctx context.Context, t *plan.Table, r *rescan) (Result, error) {
	step, err := r.repair.Step(ctx, w.conn, w.plan, t, w.opts.Timing, w.opts.Logger)
	r.notBefore = time.Now().Add(step.RetryDelay)
	if err == nil && step.IsDone {
		err = w.reassignFieldIDs(ctx, t)
	}
	return Result{Result: scheduler.Result{Queued: step.Queued}}, err
}

// reassignFieldIDs ends a repair. Aggregates left out whatever met corrupt row state until now, so the table's fields are made anew.
func (w *Worker) reassignFieldIDs(ctx context.Context, t *plan.Table) error {
	q := w.conn.NewPipeline()
	q.BeginWrite()
	q.DeleteStateFields(&t.Table)
	if err := q.Run(ctx); err != nil {
		return err
	}
	if err := w.assignFieldIDs(ctx, w.plan); err != nil {
		return err
	}
	t.State.RepairPending = false
	started := w.plan.StartRescans(func(other *plan.Table) (request plan.RescanRequest) {
		if other == t {
			request.Reason = plan.ReasonRecompute
		}
		return request
	})
	saveRescans(q, started)
	// Another table's repair does not depend on fields, so it goes on.
	w.trackRescans(slices.DeleteFunc(started, func(other *plan.Table) bool { return other.State.RepairPending }))
	q.Commit()
	return q.Run(ctx)
}
