package worker

import (
	"context"
	"slices"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
)

// expandFanOuts replaces a job's FanOut chunks with chunks of the rows that they stand for, each row once.
func (w *Worker) expandFanOuts(ctx context.Context, job *scheduler.Job) (Result, error) {
	t := w.plan.GetTable(job.Items[0].Table)
	if t == nil {
		return w.replaceItems(ctx, job, nil)
	}
	if err := w.fetchChunks(ctx, job); err != nil {
		return Result{}, err
	}
	result, err := w.queueDependents(ctx, job, t)
	if err != nil && w.conn.Rollback(ctx) == nil && w.handleTableError(err) {
		return Result{}, nil
	}
	return result, err
}

func (w *Worker) queueDependents(ctx context.Context, job *scheduler.Job, t *plan.Table) (Result, error) {
	chunks, provenance := make([]*work.Chunk, len(job.Items)), work.NoProvenance
	for i, item := range job.Items {
		chunks[i] = item.Chunk
		provenance = provenance.Merge(item.Provenance)
	}
	selectors := engine.DecodeSelectors(t, chunks)
	q := w.conn.NewPipeline()
	q.BeginWrite()
	var queries []store.KeyQuery
	if len(selectors.Prefixes) > 0 {
		queries = append(queries, store.SubscriberKeysQuery(&t.Table, selectors.Prefixes))
	}
	for i, parents := range selectors.Parents {
		if len(parents) > 0 {
			q.LockForRead(&t.Table)
			queries = append(queries, store.ChildKeysQuery(&t.Table, t.Links[i].GetReference(), parents))
		}
	}
	result := Result{Result: scheduler.Result{HasFinishedItems: true}}
	for _, query := range queries {
		queued, err := q.EnqueueQueryKeys(ctx, query, work.Chunk{Table: t.ID, Kind: work.Stale, IsBackfill: chunks[0].IsBackfill, IsOrdered: chunks[0].IsOrdered})
		if err != nil {
			return Result{}, err
		}
		for _, chunk := range queued {
			result.Queued = append(result.Queued, work.Item{Chunk: chunk, Provenance: provenance})
		}
	}
	if !t.IsHistory && !provenance.IsBackfill && slices.ContainsFunc(selectors.Parents, func(parents []string) bool { return len(parents) > 0 }) {
		q.ReadInsertLSN(&result.ReadAheadLSN)
	}
	q.Dequeue(chunks)
	q.Commit()
	err := q.Run(ctx)
	return result, err
}
