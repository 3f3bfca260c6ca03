package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/writeback"
)

// maxAttempts bounds the attempts that end in an error which may pass. The job then goes back to the scheduler.
const maxAttempts = 16

// runBatch makes attempts at a request until one commits. An unexpected error halves the work, until the change or key that causes it stands alone.
func (w *Worker) runBatch(ctx context.Context, request *batchRequest) (Result, error) {
	defer w.callBatcher.EndBatch()
	for attemptCount := 0; attemptCount < maxAttempts; {
		if request.isPage && (w.isLocked(request.keys[0].Table) || len(request.keys) > w.limits.GetRowLimit(request.keys[0].Table.ID)) {
			break // The rescan takes a smaller page at its next turn.
		}
		result, err := w.attempt(ctx, request)
		if err == nil && request.attempts.Retry.DiscardsImages {
			err = w.startRescansAfterDiscard(ctx, request)
			return result, err
		}
		if err == nil || ctx.Err() != nil || w.conn.IsConnectionLost(err) {
			return result, err
		}
		if err := w.conn.Rollback(ctx); err != nil {
			return Result{}, err
		}
		if w.prepareRetry(request, err) {
			attemptCount++
			continue
		}
		count := request.maxCount
		if count == 0 {
			count = min(request.countWork(), w.limits.GetMaxChanges())
		}
		switch {
		case count > 1 && !request.isPage:
			request.maxCount = count / 2
		case len(request.keys) > 0:
			return w.setAsideKeys(ctx, request, err)
		case request.attempts.Retry.DiscardsImages:
			return Result{}, err
		default:
			w.opts.Logger.Error().Err(err).Msg("cannot apply a change; its row will be read from the table")
			request.attempts.Retry.DiscardsImages = true
		}
	}
	return Result{}, nil
}

// prepareRetry reports whether another attempt may get past an error, and changes what it must.
func (w *Worker) prepareRetry(request *batchRequest, err error) bool {
	if tooLarge, ok := errors.AsType[*engine.TooLargeError](err); ok {
		w.limits.RecordTooManyCommits(tooLarge.CommitCount)
		return true
	}
	if errors.Is(err, store.ErrResultLimitExceeded) {
		w.limits.RecordTooManyBytes(request.countWork())
		return true
	}
	if imageErr, ok := errors.AsType[*store.ImageError](err); ok && !store.IsRetryable(err) {
		retry := &request.attempts.Retry
		if retry.UndecodableTables == nil {
			retry.UndecodableTables = map[int32]bool{}
		}
		retry.UndecodableTables[imageErr.Table.ID] = true
		return true
	}
	return errors.Is(err, writeback.ErrRetryBatch) || w.handleTableError(err)
}

// handleTableError reports whether an error may pass by itself. If it is about one table, that is left alone for a while.
func (w *Worker) handleTableError(err error) bool {
	tableErr, ok := errors.AsType[*store.TableError](err)
	if !ok {
		return store.IsRetryable(err)
	}
	if code := store.GetSQLState(err); !store.IsRetryable(err) {
		if !store.IsStaleMetadata(err) {
			return false
		}
		w.opts.Logger.Warn().Err(err).Stringer("table", tableErr.Table).Str("sqlstate", code).Stringer("retry_delay", w.opts.Timing.LockedTableRetryDelay).
			Msg("table changed since the last catalog refresh; retrying")
		w.host.InvalidateCatalog()
	}
	w.lockedUntil[tableErr.Table.ID] = time.Now().Add(w.opts.Timing.LockedTableRetryDelay)
	return true
}

// setAsideKeys queues the keys of a request that has failed. Unless they are a page, the first is the cause:
// it goes into steel.errors instead, where it holds up no barrier.
func (w *Worker) setAsideKeys(ctx context.Context, request *batchRequest, cause error) (Result, error) {
	keys, first := request.keys, request.keys[0]
	listError := func(*store.Pipeline) {}
	if !request.isPage {
		keys = keys[1:]
	}
	if !request.isPage && first.Kind != work.Retried {
		w.opts.Logger.Error().Err(cause).Stringer("table", first.Table).Msg("cannot process a row; it is listed in steel.errors")
		listError = func(q *store.Pipeline) {
			q.SetRowErrors(&first.Table.Table, []rowstate.RowError{{Key: first.Key, Name: engine.RowErrorName, Message: engine.FormatStoredError(cause), Retry: true}})
		}
	}
	return w.replaceItems(ctx, request.job, engine.PackKeys(keys), listError)
}

// startRescansAfterDiscard follows a change that was not applied in commit order.
func (w *Worker) startRescansAfterDiscard(ctx context.Context, request *batchRequest) error {
	tables := request.job.Segments[0].Tables
	return w.startRescans(ctx, w.conn.NewPipeline(), func(t *plan.Table) plan.RescanRequest {
		if t.IsHistory && slices.Contains(tables, t.ID) {
			return plan.RescanRequest{Reason: plan.ReasonTableChanged, HistoryLost: true}
		}
		return plan.RescanRequest{}
	})
}
