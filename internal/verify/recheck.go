package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
)

// A row with discrepancies may only be behind, so it is checked again after the service has caught up. If neither it
// nor the rows that its cells read have been written since before the wait, their changes have been applied, and what
// follows from other changes is done or is in the queue. So unless the row is queued or its table is being rescanned,
// a discrepancy that it still has is real.

const (
	// maxCandidates is how many rows with discrepancies are collected before they are checked again.
	maxCandidates = 10_000
	// maxInconclusiveRechecks is how often a row may turn out to have changed before it counts as unstable.
	maxInconclusiveRechecks = 3
	// absenceConfirmations is how many rechecks must confirm a discrepancy that may be due to a missing row. Such a row has
	// no version, so it can have been inserted and deleted again between two snapshots.
	absenceConfirmations = 5
)

// candidate is a row that had discrepancies when it was last checked.
type candidate struct {
	result rowResult
	// confirmationCount counts the consecutive rechecks that have repeated result.
	confirmationCount, inconclusiveCount int
}

// recheckCandidates sorts the candidates into those that were only behind, those that are wrong, and those that kept changing.
func (a *audit) recheckCandidates(ctx context.Context) error {
	for len(a.candidates) > 0 {
		hasCaughtUp, err := a.waitForCatchUp(ctx)
		if err != nil {
			return err
		}
		if !hasCaughtUp {
			break
		}
		if err := a.recheckOnce(ctx); err != nil {
			return err
		}
	}
	a.report.UnstableRowCount += int64(len(a.candidates))
	a.candidates = nil
	return nil
}

// recheckOnce checks the candidates in a new snapshot, and keeps those that are still undecided.
func (a *audit) recheckOnce(ctx context.Context) error {
	snapshot, err := beginRead(ctx, a.conn)
	if err != nil {
		return err
	}
	live, err := loadLiveScripts(ctx, a.conn, a.plugins)
	if err != nil {
		return err
	}
	candidates, keysByTable := map[engine.RowID]candidate{}, map[int32][]string{}
	for _, c := range a.candidates {
		// A table that has left the plan has no live script to be checked against.
		id := c.result.id
		if _, isListed := candidates[id]; !isListed && live.plan.GetTable(id.Table) != nil {
			candidates[id] = c
			keysByTable[id.Table] = append(keysByTable[id.Table], id.Key)
		}
	}
	a.candidates = nil
	pending, err := readPendingWork(ctx, a.conn, live.plan, snapshot.Now, candidates)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(keysByTable)) {
		t := live.plan.GetTable(id)
		results, err := a.checkers.list[0].checkRows(ctx, page{live.plan, t, keysByTable[id], snapshot})
		if err != nil {
			return err
		}
		for _, result := range results {
			a.updateCandidate(t, candidates[result.id], result, pending.mayAffect(&result))
		}
	}
	return a.conn.Rollback(ctx)
}

func (a *audit) updateCandidate(t *plan.Table, c candidate, result rowResult, hasPendingWork bool) {
	if len(result.discrepancies) == 0 && !result.hasPluginFailure {
		return
	}
	if result.repeats(&c.result) && !hasPendingWork {
		c.confirmationCount++
	} else {
		c.confirmationCount = 0
		c.inconclusiveCount++
	}
	c.result = result
	requiredCount := 1
	if !result.exists || result.dependsOnChildren {
		requiredCount = absenceConfirmations
	}
	switch {
	case c.confirmationCount >= requiredCount:
		a.report.addDiscrepancies(t, result.discrepancies...)
	case c.inconclusiveCount >= maxInconclusiveRechecks:
		a.report.UnstableRowCount++
	default:
		a.candidates = append(a.candidates, c)
	}
}

// repeats reports whether two checks of a row have found the same discrepancies in the same row versions.
func (r *rowResult) repeats(earlier *rowResult) bool {
	return !r.hasPluginFailure && r.exists == earlier.exists && r.xmin == earlier.xmin && r.inputVersion == earlier.inputVersion &&
		slices.EqualFunc(r.discrepancies, earlier.discrepancies, func(a, b Discrepancy) bool { return a.Name == b.Name && a.Message == b.Message })
}

// pendingWork is what the service has yet to do in one snapshot.
type pendingWork struct {
	// rows has the candidates that are queued, and tables the tables in which a rescan or a fan-out can reach any row.
	rows    map[engine.RowID]bool
	tables  map[int32]bool
	isEmpty bool
}

func readPendingWork(ctx context.Context, conn *store.Conn, p *plan.Plan, now time.Time, candidates map[engine.RowID]candidate) (*pendingWork, error) {
	pending := &pendingWork{rows: map[engine.RowID]bool{}, tables: map[int32]bool{}, isEmpty: true}
	for _, t := range p.Tables {
		if isRescanDue(&t.State, now) {
			pending.tables[t.ID] = true
			pending.isEmpty = false
		}
	}
	pipeline := conn.NewPipeline()
	pipeline.ReadQueuedKeys(p.ListTableIDs(), func(table int32, kind work.Kind, key string) {
		pending.isEmpty = false
		id := engine.RowID{Table: table, Key: key}
		if kind == work.FanOut {
			pending.tables[table] = true
		} else if _, isCandidate := candidates[id]; isCandidate {
			pending.rows[id] = true
		}
	})
	return pending, pipeline.Run(ctx)
}

func isRescanDue(s *plan.TableState, now time.Time) bool {
	return s.RescanPhase != "" || s.Epoch != s.StreamEpoch || !s.DateRolloverAt.IsZero() && !now.Before(s.DateRolloverAt)
}

// mayAffect reports whether the work may remove a row's discrepancies. Any work may compute a value that a pending row lacks.
func (w *pendingWork) mayAffect(result *rowResult) bool {
	return w.rows[result.id] || w.tables[result.id.Table] || result.isPending && !w.isEmpty
}
