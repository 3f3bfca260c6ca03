package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

// checkCells compares the cells of a page's rows with the results of the reference evaluator, which reads no row state.
func (c *rowChecker) checkCells(ctx context.Context, pg page, rows []checkedRow) error {
	var keys []string
	rowsByKey := make(map[string]*checkedRow, len(rows))
	for i := range rows {
		if r := &rows[i]; r.hasCells {
			keys = append(keys, r.result.id.Key)
			rowsByKey[r.result.id.Key] = r
		}
	}
	if len(keys) == 0 {
		return nil
	}
	reader := c.newReferenceReader(pg)
	defer reader.Release()
	// A child table without an index is scanned once for the whole page.
	for _, scansChildren := range []bool{false, true} {
		cells := slices.DeleteFunc(slices.Clone(pg.table.Cells), func(cell *plan.Cell) bool {
			return cell.Script == nil || hasUnindexedAggregate(cell) != scansChildren
		})
		if len(cells) == 0 {
			continue
		}
		batchSize := c.batchSize
		if scansChildren {
			batchSize = len(keys)
		}
		group := reader.PrepareGroup(listScripts(cells)...)
		for batch := range slices.Chunk(keys, batchSize) {
			if err := group.ComputeRows(ctx, batch, func(cellIndex int, results []inspect.Result) {
				for i := range results {
					rowsByKey[results[i].Key].checkCell(cells[cellIndex], &results[i])
				}
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func listScripts(cells []*plan.Cell) []*script.Bound {
	scripts := make([]*script.Bound, len(cells))
	for i, cell := range cells {
		scripts[i] = cell.Bound
	}
	return scripts
}

func (c *rowChecker) newReferenceReader(pg page) *inspect.Reader {
	readErrors := func(ctx context.Context, table *catalog.Table, keys []string) (map[string]inspect.RowErrors, error) {
		i := slices.IndexFunc(pg.plan.Tables, func(t *plan.Table) bool { return t.OID == table.OID && !t.IsVirtual() })
		return c.readRowErrors(ctx, pg.plan.Tables[i], keys)
	}
	return inspect.NewReader(c.conn, *pg.snapshot, listScripts(pg.plan.Cells), inspect.Options{Plugins: c.plugins, ReadErrors: readErrors})
}

func (c *rowChecker) readRowErrors(ctx context.Context, t *plan.Table, keys []string) (map[string]inspect.RowErrors, error) {
	errorsByKey := map[string]inspect.RowErrors{}
	return errorsByKey, c.forEachError(ctx, t, keys, func(e rowstate.RowError) {
		found := errorsByKey[e.Key]
		found.Names = append(found.Names, e.Name)
		found.IsUnprocessed = found.IsUnprocessed || e.Name == engine.RowErrorName || e.Name == engine.AggregateErrorName
		errorsByKey[e.Key] = found
	})
}

// hasAggregate reports whether an expression, which may be nil, has an aggregate at any depth that matches.
func hasAggregate(e *vet.Expr, matches func(*vet.Aggregate) bool) bool {
	return e != nil && slices.ContainsFunc(e.Inputs, func(in vet.Input) bool {
		a := in.Aggregate
		return a != nil && (matches(a) || hasAggregate(a.Where, matches) || hasAggregate(a.Value, matches) || hasAggregate(a.GroupBy, matches))
	})
}

func readsChildren(c *plan.Cell) bool {
	return slices.ContainsFunc(c.Bound.Exprs(), func(e *vet.Expr) bool { return hasAggregate(e, func(*vet.Aggregate) bool { return true }) })
}

// hasUnindexedAggregate reports whether the reference evaluator scans a child table for each batch of a cell's rows.
func hasUnindexedAggregate(c *plan.Cell) bool {
	return slices.ContainsFunc(c.Bound.Exprs(), func(e *vet.Expr) bool { return hasAggregate(e, func(a *vet.Aggregate) bool { return !a.Via.Indexed }) })
}

// checkCell compares a cell with its reference result, or with its recorded value if it is frozen.
func (r *checkedRow) checkCell(c *plan.Cell, reference *inspect.Result) {
	if slices.Contains(r.ignoredErrors, c.Bound.Name) {
		return
	}
	previousCount := len(r.result.discrepancies)
	r.compareCell(c, reference)
	if len(r.result.discrepancies) > previousCount {
		r.result.inputVersion += reference.InputVersion
		r.result.dependsOnChildren = r.result.dependsOnChildren || readsChildren(c)
	}
}

func (r *checkedRow) compareCell(c *plan.Cell, reference *inspect.Result) {
	var source rowstate.Source
	if c.Test != nil {
		source, _ = findSource(r.sources, c)
	}
	// Only a frozen_when that is known to be false thaws a row.
	isTestKnown := !reference.HasFrozenWhenError && !reference.ReadsUnprocessedRow
	switch {
	case isTestKnown && reference.Frozen != (source.Phase != rowstate.Open):
		r.addDiscrepancy(KindRowState, c.Bound.Name, "row state and frozen_when disagree on whether it is frozen")
	case source.Phase == rowstate.Frozen:
		r.result.isFrozen = true
		r.compareFrozenValue(c, &source, reference)
	case reference.ReadsUnprocessedRow:
		r.result.isRejected = true
	case errors.As(reference.Err, new(*plugin.Failure)):
		r.result.hasPluginFailure = true
	case source.Phase == rowstate.Preexisting:
		// The column keeps its value from before registration.
	default:
		r.compareResult(c, reference)
	}
}

func (r *checkedRow) compareFrozenValue(c *plan.Cell, source *rowstate.Source, reference *inspect.Result) {
	if reference.HasRecordedError && reference.DecodeErr == nil {
		r.addDiscrepancy(KindError, c.Bound.Name, "steel.errors lists an error for a frozen value")
	}
	if c.Column >= 0 && source.Has(rowstate.HasValue) && source.TypeHash == c.TypeHash && !holdsValue(reference, source.Value) {
		r.addDiscrepancy(KindCell, c.Bound.Name, "holds %s, and its frozen value is %s", formatColumnValue(reference.Stored, reference.DecodeErr), formatValue(source.Value))
	}
}

func (r *checkedRow) compareResult(c *plan.Cell, reference *inspect.Result) {
	name, hasFailed := c.Bound.Name, reference.Err != nil
	switch {
	case hasFailed && !reference.HasRecordedError:
		r.addDiscrepancy(KindError, name, "the script fails, which steel.errors does not list: %s", engine.FormatStoredError(reference.Err))
	case !hasFailed && reference.HasRecordedError:
		r.addDiscrepancy(KindError, name, "steel.errors lists an error that the script does not have")
	}
	// A cell that fails is NULL, unless its column is NOT NULL.
	if c.Column < 0 || hasFailed && c.Bound.Column.NotNull {
		return
	}
	if !holdsValue(reference, reference.Value) {
		r.addDiscrepancy(KindCell, name, "holds %s, and the script gives %s", formatColumnValue(reference.Stored, reference.DecodeErr), formatValue(reference.Value))
	}
}

func holdsValue(reference *inspect.Result, v value.Value) bool {
	return reference.DecodeErr == nil && value.Interchangeable(reference.Stored, v)
}
