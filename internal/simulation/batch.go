package simulation

import (
	"errors"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
)

// maxAttempts is as in package worker.
const maxAttempts = 16

// errRetryBatch asks for the job to be evaluated again.
var errRetryBatch = errors.New("the batch must be evaluated again")

// batchRequest is a job on its way through its attempts.
type batchRequest struct {
	job       *scheduler.Job
	keys      []engine.Key
	keyReason string
	// isPage is true if the keys are a page of a rescan, which is applied whole or not at all.
	isPage bool
	retry  engine.Retry
	join   *engine.Join
}

func (v *service) runQueuedWork(job *scheduler.Job) (scheduler.Result, error) {
	v.fetchLogChunks(job)
	request := &batchRequest{job: job}
	for _, item := range job.Items {
		v.sim.store.fetch(item.Chunk)
		for key := range item.All() {
			request.keys = append(request.keys, engine.Key{Table: v.plan.GetTable(item.Table), Key: key, Kind: item.Kind, IsOrdered: item.IsOrdered, Provenance: item.Provenance})
		}
		if item.IsBackfill {
			request.keyReason = plan.ReasonBackfill
		}
	}
	v.sim.traceItems("take", job.Items)
	return v.runBatch(request)
}

// fetchLogChunks loads the spilled chunks that a batch can reach.
func (v *service) fetchLogChunks(job *scheduler.Job) {
	recordCount := 0
	for _, segment := range job.Segments {
		recordCount -= segment.Cursor.Offset
		for i := 0; i < len(segment.Chunks) && recordCount <= v.limits.GetMaxChanges(); i++ {
			recordCount += int(segment.Chunks[i].Count)
			v.sim.store.fetch(segment.Chunks[i])
		}
	}
}

// runBatch makes attempts at a request until one commits. After maxAttempts the job goes back to the scheduler.
func (v *service) runBatch(request *batchRequest) (scheduler.Result, error) {
	for range maxAttempts {
		if request.isPage && (v.isLocked(request.keys[0].Table) || len(request.keys) > v.limits.GetRowLimit(request.keys[0].Table.ID)) {
			break
		}
		result, err := v.attempt(request)
		if err == nil {
			return result, nil
		}
		if tooLarge, ok := errors.AsType[*engine.TooLargeError](err); ok {
			v.sim.tracef("  %v", err)
			v.limits.RecordTooManyCommits(tooLarge.CommitCount)
		} else if !errors.Is(err, errRetryBatch) && v.handleTableError(err) != nil {
			return result, err
		}
	}
	return scheduler.Result{}, nil
}

func (v *service) attempt(request *batchRequest) (scheduler.Result, error) {
	sim := v.sim
	reader := sim.newReader()
	if err := v.joinCommits(request, reader); err != nil {
		return scheduler.Result{}, err
	}
	reader.startedAt = sim.now
	job := &engine.Job{Plan: v.plan, Segments: request.job.Segments, MaxCommits: v.limits.GetMaxCommits(), MaxChanges: v.limits.GetMaxChanges(),
		Keys: request.keys, KeyReason: request.keyReason, RowLimits: v.limits.ListRowLimits(v.plan), Backlog: request.job.Backlog,
		Join: request.join, LockedTables: map[int32]bool{}, Loops: &v.loops, Retry: request.retry, ListChangedKeys: v.listChangedKeys}
	for _, t := range v.plan.Tables {
		if v.isLocked(t) {
			job.LockedTables[t.ID] = true
		}
	}
	cs, err := engine.Run(job, engine.Environment{Reader: reader, Lease: sim.lease, Timing: sim.timing})
	if err != nil {
		return scheduler.Result{}, err
	}
	defer cs.Release()
	if err := reader.Flush(); err != nil {
		return scheduler.Result{}, err
	}
	result, err := v.writeBack(request, cs)
	if err == nil && len(job.Segments) > 0 {
		v.limits.RecordCommits(cs.Usage, cs.Progress.SegmentCount < len(job.Segments))
	}
	return result, err
}

// listChangedKeys waits for the stream, which sometimes takes too long.
func (v *service) listChangedKeys(table int32) work.ChangedKeys {
	if !v.isCaughtUp() && v.sim.isChosen(10) {
		return work.ChangedKeys{}
	}
	v.dispatch(len(v.sim.db.log))
	return v.scheduler.ListChangedKeys(table)
}

// joinCommits gives a job that reloads rows of a history table the commits that its snapshot shows.
func (v *service) joinCommits(request *batchRequest, snapshot *reader) error {
	sim := v.sim
	if len(request.keys) == 0 || !request.keys[0].Kind.ReadsTable() || !request.keys[0].Table.IsHistory || request.retry.PinnedRows != nil {
		return nil
	}
	if err := sim.interleave(); err != nil {
		return err
	}
	request.join = &engine.Join{IsVisible: func(xid uint32) bool { return xid <= snapshot.lastXID }}
	if !v.isCaughtUp() && sim.isChosen(10) {
		sim.advanceClock(sim.timing.StreamWaitTimeout)
		return nil
	}
	v.dispatch(len(sim.db.log))
	request.join.IsComplete = v.scheduler.JoinCommits(sim.now, v.getStatus(), request.job)
	v.fetchLogChunks(request.job)
	sim.traceJob(request.job)
	return nil
}
