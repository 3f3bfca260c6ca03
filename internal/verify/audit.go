package verify

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/plugin"
)

// A page has minPageSize rows. If each page costs a scan of a child table, pages grow up to maxPageSize.
const minPageSize, maxPageSize = 2000, 200_000

// maxOrphanPageSize is the number of row states that one query looks for rows of.
const maxOrphanPageSize = 10_000

// audit is one check of all the tables of the connection's role, which needs no token. It writes nothing.
type audit struct {
	conn    *store.Conn
	login   *pgx.ConnConfig
	plugins *plugin.Set
	// waitForCatchUp reports whether all that was committed before the call has been applied.
	// It is nil if no service is running, and then a row that is only behind has discrepancies.
	waitForCatchUp func(context.Context) (bool, error)
	// onProgress receives the fraction of the work that is done.
	onProgress func(done float64)

	checkers   *checkerPool
	report     Report
	candidates []candidate
	// doneCount and estimatedCount count rows and row states. progressMu guards doneCount and the calls of onProgress.
	progressMu                sync.Mutex
	doneCount, estimatedCount int64
}

func (a *audit) run(ctx context.Context) (Report, error) {
	defer a.conn.Rollback(ctx) //nolint:errcheck // The next statement finds a broken connection.
	// The invariant scan runs beside the pages, unless the server refuses another connection.
	scanConn, err := connect(ctx, a.login)
	if err == nil {
		defer scanConn.Close(ctx) //nolint:errcheck // The server ends a connection that breaks.
	} else {
		scanConn = a.conn
	}
	live, err := a.beginScan(ctx, scanConn)
	if err != nil {
		return Report{}, err
	}
	a.checkers = newCheckerPool(a.conn, a.login, a.plugins)
	defer a.checkers.close(ctx)
	a.report = Report{ScriptCount: len(live.plan.Cells), Discrepancies: []Discrepancy{}, Unchecked: live.unchecked, Broken: live.broken,
		TablesToRepair: map[uint32]string{}}
	var findings invariantFindings
	var group errgroup.Group
	if scanConn == a.conn {
		group.SetLimit(1)
	}
	group.Go(func() error { return a.findInvariantViolations(ctx, scanConn, live.plan, &findings) })
	group.Go(func() error { return a.checkTables(ctx, live.plan) })
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	a.reportInvariantViolations(live.plan, &findings)
	err = a.recheckCandidates(ctx)
	return a.report, err
}

// beginScan starts the read transaction of the invariant scan, and loads the scripts in it.
func (a *audit) beginScan(ctx context.Context, conn *store.Conn) (*liveScripts, error) {
	if _, err := beginRead(ctx, conn); err != nil {
		return nil, err
	}
	live, err := loadLiveScripts(ctx, conn, a.plugins)
	if err != nil {
		return nil, err
	}
	pipeline := conn.NewPipeline()
	for _, t := range live.plan.Tables {
		pipeline.EstimateRowCount(&t.Table, &a.estimatedCount)
	}
	return live, pipeline.Run(ctx)
}

func (a *audit) checkTables(ctx context.Context, p *plan.Plan) error {
	for _, t := range p.Tables {
		if err := a.checkOrphanStates(ctx, p, t); err != nil {
			return err
		}
		if err := a.checkTableRows(ctx, p, t); err != nil {
			return err
		}
	}
	return nil
}

func (a *audit) addProgress(count int) {
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	a.doneCount += int64(count)
	a.onProgress(float64(a.doneCount) / float64(max(a.estimatedCount, a.doneCount)+1))
}

// invariantFindings is the outcome of the invariant scan and of the check of the balances.
type invariantFindings struct {
	scanResult
	mismatches []store.BalanceMismatch
}

// findInvariantViolations fills in findings, and ends the transaction of conn.
func (a *audit) findInvariantViolations(ctx context.Context, conn *store.Conn, p *plan.Plan, findings *invariantFindings) (err error) {
	if findings.scanResult, err = findViolations(ctx, conn, p, scanCursor{}, a.addProgress); err != nil {
		return err
	}
	pipeline := conn.NewPipeline()
	pipeline.ReadBalanceMismatches(func(mismatch store.BalanceMismatch) { findings.mismatches = append(findings.mismatches, mismatch) })
	pipeline.Commit()
	return pipeline.Run(ctx)
}

func (a *audit) reportInvariantViolations(p *plan.Plan, findings *invariantFindings) {
	a.report.DiscrepancyCount += int64(findings.remainingCount)
	for _, v := range findings.violations {
		if d := v.toDiscrepancy(); d.Kind != KindError || d.Name != engine.MoveErrorName {
			a.report.addDiscrepancies(v.table, d)
		}
	}
	for _, mismatch := range findings.mismatches {
		// A recompute of any table that has posted rebuilds all of its owner's balances.
		var postingTable *plan.Table
		if i := slices.IndexFunc(p.Tables, func(t *plan.Table) bool { return t.Owner == mismatch.Owner && hasSources(t) }); i >= 0 {
			postingTable = p.Tables[i]
		}
		a.report.addDiscrepancies(postingTable, Discrepancy{Kind: KindBalance, Name: mismatch.Profile + " " + mismatch.Name,
			Message: fmt.Sprintf("is %s, and its entries add up to %s", mismatch.Quantity, mismatch.Total)})
	}
}

// checkOrphanStates checks the keys that have row state and no row, which is all the keys of a virtual table.
func (a *audit) checkOrphanStates(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	for cursor := ""; ; {
		snapshot, pipeline := new(store.Snapshot), a.conn.NewPipeline()
		pipeline.BeginRead(snapshot)
		keys, next, err := pipeline.ListOrphanStates(ctx, &t.Table, cursor, maxOrphanPageSize, !t.IsVirtual())
		if err != nil {
			return err
		}
		a.checkers.startPage(ctx, page{p, t, keys, snapshot})
		if err := a.collectResults(ctx, t); err != nil || next == "" {
			return err
		}
		cursor = next
	}
}

// checkTableRows checks the rows of a table in key order. Each page has its own snapshot, so no lock is held for long.
func (a *audit) checkTableRows(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	if t.IsVirtual() {
		return nil
	}
	scansChildren := slices.ContainsFunc(t.Cells, hasUnindexedAggregate)
	for cursor, pageSize := "", minPageSize; ; {
		conn := a.checkers.getIdleConn(ctx)
		if conn == nil {
			if err := a.collectResults(ctx, t); err != nil {
				return err
			}
			continue
		}
		var keys []string
		snapshot, pipeline := new(store.Snapshot), conn.NewPipeline()
		pipeline.BeginRead(snapshot)
		pipeline.LockForRead(&t.Table)
		pipeline.ReadKeys(store.KeysAfterQuery(&t.Table, cursor), pageSize, &keys)
		if err := pipeline.Run(ctx); err != nil {
			return err
		}
		a.checkers.startPage(ctx, page{p, t, keys, snapshot})
		if len(keys) < pageSize {
			return a.collectResults(ctx, t)
		}
		cursor = keys[len(keys)-1]
		if scansChildren {
			// Only one page of this size is in memory at a time.
			pageSize = min(2*pageSize, maxPageSize)
			if err := a.collectResults(ctx, t); err != nil {
				return err
			}
		}
	}
}

// collectResults waits for the running pages, which are of table t, and adds their results to the report.
func (a *audit) collectResults(ctx context.Context, t *plan.Table) error {
	results, err := a.checkers.waitForPages()
	if err != nil {
		return err
	}
	for _, result := range results {
		a.report.RowCount += boolToInt(result.exists)
		a.report.FrozenRowCount += boolToInt(result.isFrozen)
		a.report.RejectedRowCount += boolToInt(result.isRejected)
		switch {
		case result.hasPluginFailure:
			a.report.UnstableRowCount++
		case len(result.discrepancies) == 0:
		case a.waitForCatchUp == nil:
			a.report.addDiscrepancies(t, result.discrepancies...)
		default:
			a.candidates = append(a.candidates, candidate{result: result})
		}
	}
	a.addProgress(len(results))
	if len(a.candidates) < maxCandidates {
		return nil
	}
	return a.recheckCandidates(ctx)
}

func boolToInt(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
