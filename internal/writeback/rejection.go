package writeback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/store"
)

// reject has the next attempt fail the cells of these assignments.
func (rw *rowWriter) reject(write *engine.Write, assignments []relation.Assignment, cause engine.Rejection) {
	retry := &rw.request.Attempts.Retry
	if retry.PinnedRows == nil {
		rw.request.ChangeSet.PinRows(retry)
	}
	retry.Reject(write, assignments, cause)
}

// skip has the next attempt queue these rows without writing them.
func (rw *rowWriter) skip(writes ...*engine.Write) {
	attempts := rw.request.Attempts
	if attempts.skippedRows == nil {
		attempts.skippedRows = map[engine.RowID]bool{}
	}
	for _, write := range writes {
		attempts.skippedRows[write.GetID()] = true
	}
}

// isolateRejectedRows finds the rows that made the writes fail, by trying ever smaller parts and rolling each back.
// It records them in the attempts, and returns ErrRetryBatch.
func (rw *rowWriter) isolateRejectedRows(ctx context.Context) error {
	rw.request.ChangeSet.PinRows(&rw.request.Attempts.Retry)
	var others, failedPreviously []*engine.Write
	for _, write := range rw.writes {
		if write.ClearsError {
			failedPreviously = append(failedPreviously, write)
		} else {
			others = append(others, write)
		}
	}
	search := bisection{rows: rw, deadline: time.Now().Add(rw.opts.Timing.BisectTimeout)}
	if _, err := search.bisect(ctx, append(others, failedPreviously...)); err != nil && !errors.Is(err, errWriteTimeout) {
		return err
	}
	return ErrRetryBatch
}

// dryRunWrite returns the error that an update of these rows meets, if any, and rolls it back. Its second error ends the search.
func (rw *rowWriter) dryRunWrite(ctx context.Context, writes ...*engine.Write) (rejection, err error) {
	q := rw.opts.Conn.NewPipeline()
	q.BeginWrite()
	rejection = rw.lockContendedRows(ctx, q, writes)
	if rejection == nil {
		rejection = rw.updateRows(ctx, q, writes)
	}
	if rejection == nil {
		rejection = q.Run(ctx)
	}
	switch {
	case errors.Is(rejection, errCancelled):
		rejection = nil
	case rejection != nil && (store.IsFatal(rejection) || !errors.As(rejection, new(*store.WriteError))):
		return nil, rejection
	}
	return rejection, rw.opts.Conn.Rollback(ctx)
}

type bisection struct {
	rows     *rowWriter
	deadline time.Time
	// hasIsolated is true once some row has been dealt with, so that the job gets somewhere.
	hasIsolated bool
}

func (s *bisection) bisect(ctx context.Context, writes []*engine.Write) (isRejected bool, err error) {
	if s.hasIsolated && time.Now().After(s.deadline) {
		// A result that may yet be rejected must not be posted or counted.
		retry := &s.rows.request.Attempts.Retry
		if retry.DeferredRows == nil {
			retry.DeferredRows = map[engine.RowID]bool{}
		}
		for _, write := range writes {
			retry.DeferredRows[write.GetID()] = true
		}
		return true, nil
	}
	rejection, err := s.rows.dryRunWrite(ctx, writes...)
	switch {
	case rejection == nil:
		return false, err
	case len(writes) == 1:
		s.hasIsolated = true
		return true, s.rows.isolateRejectedColumns(ctx, writes[0], rejection)
	}
	half := slices.IndexFunc(writes, func(write *engine.Write) bool { return write.ClearsError })
	if half <= 0 {
		half = len(writes) / 2
	}
	isLeftRejected, err := s.bisect(ctx, writes[:half])
	if err != nil {
		return true, err
	}
	isRightRejected, err := s.bisect(ctx, writes[half:])
	if !isLeftRejected && !isRightRejected {
		// They only fail together, as two equal values in a unique column do. The first half goes first.
		s.rows.skip(writes[half:]...)
	}
	return true, err
}

// isolateRejectedColumns rejects the columns that fail by themselves, or else all that were written.
func (rw *rowWriter) isolateRejectedColumns(ctx context.Context, write *engine.Write, rejection error) error {
	if store.IsRetryable(rejection) && time.Now().Before(rw.locks.deadline) {
		return nil // To skip the row would clear its error, and count a result that may be rejected. The next attempt waits for it again.
	}
	if store.IsRetryable(rejection) || write.IsAheadOfInputs() {
		rw.skip(write)
		return nil
	}
	var rejected []relation.Assignment
	for i := 0; len(write.Set) > 1 && i < len(write.Set); i++ {
		single := *write
		single.Set = write.Set[i : i+1]
		singleRejection, err := rw.dryRunWrite(ctx, &single)
		if err != nil {
			return err
		}
		if singleRejection != nil && getMessage(singleRejection) == getMessage(rejection) {
			rejected = append(rejected, write.Set[i])
		}
	}
	if len(rejected) == 0 {
		rejected = write.Set
	}
	rw.reject(write, rejected, engine.Rejection{Message: "the result was refused: " + getMessage(rejection)})
	return nil
}

func getMessage(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Message
	}
	return err.Error()
}
