package engine

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/plugin"
)

// The names under which steel.errors lists what is no cell's error.
const (
	// RowErrorName is for a row that cannot be processed at all.
	RowErrorName = "(row)"
	// AggregateErrorName is for a row whose contribution a plugin has failed to compute.
	AggregateErrorName = "(aggregate)"
)

// updateErrors appends the row's new errors to changes, and those that have cleared. One stays while its cell is pending.
func (r *row) updateErrors(changes []rowstate.RowError) (_ []rowstate.RowError, hasCleared bool) {
	var recorded []rowstate.RecordedError
	record := func(name string, err error) {
		rowError := newRowError(r.key, name, err)
		hash := fnv.New32a()
		_, _ = fmt.Fprint(hash, rowError) // A hash accepts any write.
		entry := rowstate.RecordedError{Name: name, Hash: uint64(hash.Sum32())}
		recorded = append(recorded, entry)
		if !slices.Contains(r.state.Errors, entry) {
			changes = append(changes, rowError)
		}
	}
	for i, c := range r.table.plan.Cells {
		if res := &r.results[i]; res.Status == rowstate.Failed {
			record(c.Bound.Name, res.err)
		} else if res.Status == rowstate.Pending && r.state.FindError(c.Bound.Name) >= 0 {
			recorded = append(recorded, r.state.Errors[r.state.FindError(c.Bound.Name)])
		}
	}
	if r.isRetried {
		changes = append(changes, rowstate.RowError{Key: r.key, Name: RowErrorName})
	}
	if r.pluginErr != nil {
		// No cell of this row fails, but the row must be listed to be retried.
		record(AggregateErrorName, r.pluginErr)
	}
	if err := r.getMoveError(); err != nil {
		record(MoveErrorName, err)
	}
	for _, old := range r.state.Errors {
		if !slices.ContainsFunc(recorded, func(e rowstate.RecordedError) bool { return e.Name == old.Name }) {
			changes = append(changes, rowstate.RowError{Key: r.key, Name: old.Name})
			hasCleared = true
		}
	}
	r.state.Errors = recorded
	return changes, hasCleared
}

func newRowError(key, name string, err error) rowstate.RowError {
	rowError := rowstate.RowError{Key: key, Name: name, Message: cmp.Or(FormatStoredError(err), "error"),
		Retry: errors.As(err, new(*Rejection)) || errors.As(err, new(*plugin.Failure)) || errors.Is(err, rowstate.ErrCorrupt)}
	if positioned, ok := errors.AsType[*evaluator.Error](err); ok {
		rowError.Line, rowError.Col = positioned.Line, positioned.Col
	}
	return rowError
}
