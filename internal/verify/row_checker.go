package verify

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/pgreader"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/plugin"
)

const (
	// pluginTimeout bounds a dry run's wait for plugins, which have their own timeouts.
	pluginTimeout = 10 * time.Minute
	// maxReceivedBytes bounds what a dry run reads, unless it has only minBatchSize rows.
	maxReceivedBytes = 16 << 20
	minBatchSize     = 10
)

// page is distinct keys of one table, to be checked in the connection's open read transaction.
type page struct {
	plan     *plan.Plan
	table    *plan.Table
	keys     []string
	snapshot *store.Snapshot
}

// rowResult is the outcome of checking one row.
type rowResult struct {
	id     engine.RowID
	exists bool
	// xmin changes whenever the row is written, or if there is no row, its state.
	xmin uint32
	// inputVersion changes whenever a row is written that a cell with a discrepancy reads.
	inputVersion  uint64
	discrepancies []Discrepancy
	// dependsOnChildren is true if a cell with a discrepancy has an aggregate.
	dependsOnChildren bool
	// isPending is true if a value that the row needs is not computed.
	isPending, hasPluginFailure bool
	isFrozen, isRejected        bool
}

// checkedRow is a row whose cells remain to be checked.
type checkedRow struct {
	table  *plan.Table
	result rowResult
	// hasCells is false if the row is missing, or if its cells cannot be checked.
	hasCells bool
	sources  []rowstate.Source
	// ignoredErrors names the recorded errors that do not follow from the row.
	ignoredErrors []string
}

func (r *checkedRow) addDiscrepancy(kind, name, format string, args ...any) {
	r.result.discrepancies = append(r.result.discrepancies, newDiscrepancy(r.table, r.result.id.Key, kind, name, format, args...))
}

// rowChecker checks row state with the engine's dry run, and cells with the reference evaluator.
type rowChecker struct {
	conn     *store.Conn
	plugins  *plugin.Set
	batcher  *plugin.CallBatcher
	accounts store.AccountMatcher
	// batchSize is how many rows of batchTable are known to fit in memory.
	batchSize  int
	batchTable int32
	// hasErrors says which tables have any row in steel.errors, in the snapshot of the current page.
	hasErrors map[*plan.Table]bool
}

func newRowChecker(conn *store.Conn, plugins *plugin.Set) *rowChecker {
	return &rowChecker{conn: conn, plugins: plugins, batcher: plugins.NewCallBatcher()}
}

// checkRows returns a result for each key of the page.
func (c *rowChecker) checkRows(ctx context.Context, pg page) ([]rowResult, error) {
	c.hasErrors = map[*plan.Table]bool{}
	if c.batchTable != pg.table.ID {
		c.batchTable, c.batchSize = pg.table.ID, minPageSize
	}
	rows := make([]checkedRow, 0, len(pg.keys))
	for len(rows) < len(pg.keys) {
		batch := pg
		batch.keys = pg.keys[len(rows):min(len(rows)+c.batchSize, len(pg.keys))]
		checked, err := c.checkStates(ctx, batch)
		if errors.Is(err, store.ErrResultLimitExceeded) {
			c.batchSize = max(len(batch.keys)/4, minBatchSize)
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, checked...)
	}
	if err := c.checkCells(ctx, pg, rows); err != nil {
		return nil, err
	}
	results := make([]rowResult, len(rows))
	for i := range rows {
		results[i] = rows[i].result
	}
	return results, nil
}

// checkStates compares the stored state of each row of a batch with the result of a dry run.
func (c *rowChecker) checkStates(ctx context.Context, batch page) ([]checkedRow, error) {
	t := batch.table
	ignoredErrors, err := c.readIgnoredErrors(ctx, t, batch.keys)
	if err != nil {
		return nil, err
	}
	c.accounts.Trim()
	opts := pgreader.Options{Snapshot: batch.snapshot, Accounts: &c.accounts}
	if len(batch.keys) > minBatchSize {
		opts.ResultLimit = maxReceivedBytes
	}
	reader, lease := pgreader.New(ctx, c.conn, opts), evaluator.NewUnpooledLease()
	defer lease.Release()
	defer c.batcher.EndBatch()
	// No other work waits for a dry run, so no script is too slow for it.
	env := engine.Environment{Reader: reader, Plugins: pgreader.NewPlugins(ctx, c.batcher), Lease: lease, Timing: &timing.Config{ExpressionBudget: math.MaxInt64}}
	outcomes, err := engine.RunCheck(&engine.Check{Plan: batch.plan, Table: t, Keys: batch.keys, IgnoredErrors: ignoredErrors, PluginTimeout: pluginTimeout}, env)
	if err != nil {
		return nil, err
	}
	rows := make([]checkedRow, len(outcomes))
	for i := range outcomes {
		outcome, r := &outcomes[i], &rows[i]
		r.table, r.ignoredErrors = t, ignoredErrors[outcome.Key]
		r.result = rowResult{id: engine.RowID{Table: t.ID, Key: outcome.Key}, exists: outcome.Row != nil, isRejected: len(r.ignoredErrors) > 0}
		if outcome.Row != nil {
			r.result.xmin = outcome.Row.Xmin
		} else {
			r.result.xmin = reader.GetStateCache(t).GetXmin(outcome.Key)
		}
		// The invariant scan reports a corrupt state, and steel.errors a row that cannot be processed at all.
		if !outcome.IsCorrupt && !slices.Contains(r.ignoredErrors, engine.RowErrorName) {
			r.hasCells, r.sources = outcome.Row != nil, outcome.Stored.Sources
			r.compareState(outcome)
		}
	}
	return rows, nil
}

// readIgnoredErrors returns, by key, the names of the recorded errors that evaluating a row cannot reproduce.
func (c *rowChecker) readIgnoredErrors(ctx context.Context, t *plan.Table, keys []string) (map[string][]string, error) {
	names := map[string][]string{}
	return names, c.forEachError(ctx, t, keys, func(e rowstate.RowError) {
		if e.Retry || e.Message == engine.ErrTriggerLoop.Error() {
			names[e.Key] = append(names[e.Key], e.Name)
		}
	})
}

// forEachError finds the errors of these rows by their index, so that the cost of a page does not grow with the table's errors.
func (c *rowChecker) forEachError(ctx context.Context, t *plan.Table, keys []string, each func(rowstate.RowError)) error {
	pipeline := c.conn.NewPipeline()
	hasErrors, isKnown := c.hasErrors[t]
	if !isKnown {
		pipeline.HasRowErrors(&t.Table, &hasErrors)
		if err := pipeline.Run(ctx); err != nil {
			return err
		}
		c.hasErrors[t] = hasErrors
	}
	if !hasErrors {
		return nil
	}
	pipeline.ReadRowErrors(&t.Table, keys, each)
	return pipeline.Run(ctx)
}
