package worker

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/pgreader"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/writeback"
)

// maxBatchBytes bounds the bytes that a batch reads, unless it is as small as can be.
const maxBatchBytes = 16 << 20

// batchRequest is a job on its way through its attempts.
type batchRequest struct {
	job  *scheduler.Job
	keys []engine.Key
	// keyReason is engine.Job.KeyReason.
	keyReason string
	// isPage is true if the keys are a page of a rescan. It is applied whole or not at all.
	isPage bool
	// isBulk work has an evaluator of its own.
	isBulk bool
	// snapshot is that of the open read transaction in which the keys' rows were read, in receivedBytes. It is nil after the first attempt.
	snapshot      *store.Snapshot
	receivedBytes int

	attempts writeback.Attempts
	join     *engine.Join
	// maxCount bounds the changes or keys, in the search for one that fails. It is 0 otherwise.
	maxCount int
}

// runQueuedWork applies a job's segments, or evaluates the rows of its items.
func (w *Worker) runQueuedWork(ctx context.Context, job *scheduler.Job) (Result, error) {
	if err := w.fetchChunks(ctx, job); err != nil {
		return Result{}, err
	}
	request := &batchRequest{job: job}
	for _, item := range job.Items {
		t := w.plan.GetTable(item.Table)
		if t == nil {
			return w.replaceItems(ctx, job, nil)
		}
		for key := range item.All() {
			request.keys = append(request.keys, engine.Key{Table: t, Key: key, Kind: item.Kind, IsOrdered: item.IsOrdered, Provenance: item.Provenance})
		}
		request.isBulk = request.isBulk || item.IsBackfill || item.ID != 0 && item.IsFull()
		if item.IsBackfill {
			request.keyReason = plan.ReasonBackfill
		}
	}
	if len(job.Items) > 0 && len(request.keys) == 0 {
		return w.replaceItems(ctx, job, nil)
	}
	return w.runBatch(ctx, request)
}

// fetchChunks loads the data of those of a job's stored chunks that a batch can reach.
func (w *Worker) fetchChunks(ctx context.Context, job *scheduler.Job) error {
	const maxLogChunks = maxBatchBytes / work.MaxChunkBytes
	q := w.conn.NewPipeline()
	for _, item := range job.Items {
		q.FetchChunk(item.Chunk)
	}
	recordCount, chunkCount := 0, 0
	for _, segment := range job.Segments {
		recordCount -= segment.Cursor.Offset
		for _, chunk := range segment.Chunks {
			if recordCount > w.limits.GetMaxChanges() || chunkCount >= maxLogChunks {
				break
			}
			recordCount += int(chunk.Count)
			if chunk.ID != 0 {
				chunkCount++
				q.FetchChunk(chunk)
			}
		}
	}
	return q.Run(ctx)
}

// replaceItems commits the removal of a job's items, and the addition of others.
func (w *Worker) replaceItems(ctx context.Context, job *scheduler.Job, queued []work.Item, extra ...func(*store.Pipeline)) (Result, error) {
	result := Result{Result: scheduler.Result{HasFinishedItems: true, Queued: queued}}
	q := w.conn.NewPipeline()
	for _, add := range extra {
		add(q)
	}
	for _, item := range queued {
		q.Enqueue(item.Chunk)
	}
	q.Dequeue(job.ListFinishedChunks(result.Result))
	return result, q.Run(ctx)
}

// attempt evaluates a job in one snapshot, and commits the result.
func (w *Worker) attempt(ctx context.Context, request *batchRequest) (Result, error) {
	defer request.dropSnapshot()
	lease, err := w.leaseEvaluator(ctx, request)
	if err != nil {
		return Result{}, err
	}
	defer lease.Release()
	w.accounts.Trim()
	options := pgreader.Options{Clock: w.opts.Clock, Accounts: &w.accounts, MatchAccounts: w.host.MatchAccounts, ClaimProfile: w.claimProfile}
	options.ResultLimit, options.ReceivedBytes = w.getResultLimit(), request.receivedBytes
	if err := w.joinCommits(ctx, request); err != nil {
		return Result{}, err
	}
	options.Snapshot = request.snapshot
	reader := pgreader.New(ctx, w.conn, options)
	if err := canonicalizeKeys(reader, request.keys); err != nil {
		return Result{}, err
	}
	cs, err := engine.Run(w.buildEngineJob(ctx, request), engine.Environment{Reader: reader, Plugins: pgreader.NewPlugins(ctx, w.callBatcher), Lease: lease, Timing: w.opts.Timing})
	if err != nil {
		return Result{}, err
	}
	defer cs.Release()
	if err := reader.Flush(); err != nil {
		return Result{}, err
	}
	written, err := w.writer.Write(ctx, writeback.Request{Plan: w.plan, Job: request.job, ChangeSet: cs, GetStateCache: reader.GetStateCache, Attempts: &request.attempts})
	if err != nil {
		return Result{}, err
	}
	w.recordBatch(request, cs, reader.GetReceivedBytes())
	return Result{Result: written.Result, RowCount: cs.RowCount, WrittenCount: written.WrittenCount, EntryCount: cs.Entries.Len()}, nil
}

func (request *batchRequest) dropSnapshot() {
	request.snapshot, request.receivedBytes = nil, 0
	for i := range request.keys {
		request.keys[i].Row = nil
	}
}

// getResultLimit returns the most bytes that a batch may read, or 0 for any number.
func (w *Worker) getResultLimit() int {
	if w.limits.MayLimitBytes() {
		return maxBatchBytes
	}
	return 0
}

func (w *Worker) leaseEvaluator(ctx context.Context, request *batchRequest) (*evaluator.Lease, error) {
	if request.isBulk {
		return evaluator.NewUnpooledLease(), nil
	}
	return w.opts.Pool.Lease(ctx)
}

// joinCommits gives a job that reloads rows of a history table a snapshot, and the commits that it shows.
// Pinned rows are those of an earlier snapshot, so its commits stay.
func (w *Worker) joinCommits(ctx context.Context, request *batchRequest) error {
	if len(request.keys) == 0 || !request.keys[0].Kind.ReadsTable() || !request.keys[0].Table.IsHistory || request.attempts.Retry.PinnedRows != nil {
		return nil
	}
	if request.snapshot == nil {
		request.snapshot = new(store.Snapshot)
		q := w.conn.NewPipeline()
		q.BeginRead(request.snapshot)
		if err := q.Run(ctx); err != nil {
			return err
		}
	}
	visibility, err := w.conn.ReadVisibility(ctx)
	if err != nil {
		return err
	}
	isComplete, err := w.host.JoinCommits(ctx, request.job)
	request.join = &engine.Join{IsVisible: visibility.IsVisible, IsComplete: isComplete}
	return err
}

// canonicalizeKeys gives equal keys equal bytes, where they come from the stream.
func canonicalizeKeys(reader engine.Reader, keys []engine.Key) error {
	if len(keys) == 0 || keys[0].Kind != work.Reload || keys[0].Row != nil || keys[0].Table.KeyCodec.IsCanonical() {
		return nil
	}
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = key.Key
	}
	err := reader.CanonicalizeKeys(keys[0].Table.KeyCodec, texts)
	for i, text := range texts {
		keys[i].Key = text
	}
	return err
}

func (w *Worker) buildEngineJob(ctx context.Context, request *batchRequest) *engine.Job {
	job := &engine.Job{
		Plan: w.plan, Segments: request.job.Segments, MaxCommits: w.limits.GetMaxCommits(), MaxChanges: w.limits.GetMaxChanges(),
		Keys: request.keys, KeyReason: request.keyReason, RowLimits: w.limits.ListRowLimits(w.plan), Backlog: request.job.Backlog,
		Join: request.join, Loops: w.loops, RecordsEvents: w.hasListener, Retry: request.attempts.Retry,
		ListChangedKeys: func(table int32) work.ChangedKeys { return w.host.ListChangedKeys(ctx, table) },
	}
	if request.maxCount > 0 && len(request.keys) > 0 {
		index := request.keys[0].Table.Index
		job.RowLimits[index] = min(job.RowLimits[index], request.maxCount)
	} else if request.maxCount > 0 {
		job.MaxChanges = request.maxCount
	}
	for id, until := range w.lockedUntil {
		if job.LockedTables == nil {
			job.LockedTables = map[int32]bool{}
		}
		job.LockedTables[id] = time.Now().Before(until)
	}
	return job
}

func (w *Worker) recordBatch(request *batchRequest, cs *engine.ChangeSet, receivedBytes int) {
	if request.attempts.Retry.PinnedRows == nil {
		w.limits.RecordBytes(cs.RowCount, float64(receivedBytes)/maxBatchBytes)
	}
	if segments := request.job.Segments; len(segments) > 0 {
		w.limits.RecordCommits(cs.Usage, cs.Progress.SegmentCount < len(segments))
	}
	for _, c := range w.plan.Cells {
		if stats := cs.GetStats(c); stats != (engine.Stats{}) {
			total := w.stats[c]
			w.stats[c] = engine.Stats{RunCount: total.RunCount + stats.RunCount, ErrorCount: total.ErrorCount + stats.ErrorCount, Duration: total.Duration + stats.Duration}
		}
	}
}

// countWork returns the number of keys and records that a request offers.
func (request *batchRequest) countWork() int {
	count := len(request.keys)
	for _, segment := range request.job.Segments {
		count += segment.CountRecords()
	}
	return count
}
