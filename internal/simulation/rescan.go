package simulation

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
)

// rescan and rescanSet are as in package worker.
type rescan struct {
	notBefore time.Time
	plan.RescanFences
}

type rescanSet struct {
	// byTable goes by plan.Table.Index.
	byTable   []rescan
	lastIndex int
	startLSN  uint64
}

func (v *service) startRescans(getRequest func(*plan.Table) plan.RescanRequest) {
	for _, t := range v.plan.StartRescans(getRequest) {
		v.sim.tracef("start rescan of %s: %s", describeTable(t), t.State.RescanReason)
		v.rescans.byTable[t.Index] = rescan{}
		// No transaction stays open, so there is no writer to wait for.
		t.State.RescanPhase = plan.OrphanScan
	}
}

func isRescanRunnable(t *plan.Table) bool { return t.State.RescanPhase != "" && !t.IsRescanBlocked() }

func (v *service) getNextRescanTime() (next time.Time) {
	for _, t := range v.plan.Tables {
		if !isRescanRunnable(t) {
			continue
		}
		at := slices.MaxFunc([]time.Time{startTime, v.rescans.byTable[t.Index].notBefore, v.lockedUntil[t.ID]}, time.Time.Compare)
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next
}

// stepRescan takes one step of one rescan. The tables take turns.
func (v *service) stepRescan(job *scheduler.Job) (scheduler.Result, error) {
	for range v.plan.Tables {
		v.rescans.lastIndex = (v.rescans.lastIndex + 1) % len(v.plan.Tables)
		t := v.plan.Tables[v.rescans.lastIndex]
		r := &v.rescans.byTable[t.Index]
		if !isRescanRunnable(t) || v.isLocked(t) || v.sim.now.Before(r.notBefore) {
			continue
		}
		if !r.IsFenced && t.HasGap() {
			v.fenceRescans()
			break
		}
		if t.HasGap() && t.AdvanceAppliedPosition(v.rescans.startLSN) {
			break
		}
		result, err := v.rescanPage(job, t, r)
		return result, v.handleTableError(err)
	}
	return scheduler.Result{}, nil
}

func (v *service) fenceRescans() {
	v.rescans.startLSN = v.sim.db.lsn
	for i := range v.rescans.byTable {
		v.rescans.byTable[i].IsFenced = true
	}
}

// listPage returns the keys to reload next.
func (v *service) listPage(t *plan.Table) (keys []string, page plan.RescanPage) {
	spec, tables := v.sim.schema.getSpec(t), v.sim.db.tables
	limit, cursor := v.limits.GetRowLimit(t.ID), string(t.State.RescanCursor)
	if t.State.RescanPhase == plan.OrphanScan {
		keys, page.Cursor = v.sim.store.tables[t.Index].listStateKeys(cursor, limit)
		page.IsLast = page.Cursor == ""
		return slices.DeleteFunc(keys, func(key string) bool { return !t.IsVirtual() && tables.find(spec, key) != nil }), page
	}
	for _, row := range tables[spec.index] {
		if !t.IsVirtual() && row.key > cursor && len(keys) < limit {
			keys = append(keys, row.key)
			page.Cursor = row.key
		}
	}
	page.RowCount, page.IsLast = len(keys), len(keys) < limit
	return keys, page
}

func (v *service) rescanPage(job *scheduler.Job, t *plan.Table, r *rescan) (result scheduler.Result, err error) {
	if !t.IsVirtual() {
		if err := v.lockTable(t); err != nil {
			return result, err
		}
	}
	state := &t.State
	keys, page := v.listPage(t)
	v.sim.tracef("  %s of %s: %x", state.RescanPhase, describeTable(t), keys)
	if len(keys) > 0 {
		request := &batchRequest{job: job, keyReason: state.RescanReason, isPage: state.RescanPhase == plan.RowScan}
		for _, key := range keys {
			request.keys = append(request.keys, engine.Key{Table: t, Key: key, Kind: work.Reload, Provenance: work.Provenance{IsBackfill: state.RescanReason == plan.ReasonBackfill}})
		}
		result, err = v.runBatch(request)
		if err == nil {
			err = v.sim.interleave()
		}
		if err != nil || !result.HasFinishedItems {
			r.notBefore = v.sim.now.Add(v.sim.timing.RescanPollInterval)
			return result, err
		}
	}
	switch t.AdvanceRescan(&r.RescanFences, page, job.LeavesOrderedWork(result)) {
	case plan.FinishRescan:
		v.finishRescan(t)
	case plan.FenceRescanEnd:
		v.fenceRescans()
	case plan.AwaitOrderedWork:
		r.notBefore = v.sim.now.Add(v.sim.timing.RescanPollInterval)
	case plan.ReadNextPage, plan.StartRowScan:
	}
	return result, nil
}

func (v *service) finishRescan(t *plan.Table) {
	request := plan.RescanRequest{Reason: t.State.RescanReason, HistoryLost: t.State.HistoryLost}
	v.sim.tracef("finish rescan of %s", describeTable(t))
	parents := t.FinishRescan()
	if len(parents) == 0 {
		return
	}
	v.startRescans(func(other *plan.Table) plan.RescanRequest {
		if slices.Contains(parents, other) {
			return request
		}
		return plan.RescanRequest{}
	})
}
