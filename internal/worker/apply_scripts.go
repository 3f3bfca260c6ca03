package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
)

// ReplacesHistoryScript reports whether a script that frozen values depend on is not among these.
func (w *Worker) ReplacesHistoryScript(scripts []*script.Bound) bool {
	return slices.ContainsFunc(w.plan.Cells, func(c *plan.Cell) bool {
		return c.IsHistory && !slices.ContainsFunc(scripts, func(b *script.Bound) bool { return b.Version == c.Bound.Version })
	})
}

// ApplyScripts makes these the owner's scripts, and starts a rescan of each table whose rows may be affected. After an error the old ones stay.
func (w *Worker) ApplyScripts(ctx context.Context, scripts []*script.Bound) error {
	defer w.conn.Rollback(ctx) //nolint:errcheck // The next statement finds a broken connection.
	for _, b := range scripts {
		if err := w.dryRunReplacement(ctx, b, scripts); err != nil {
			return err
		}
	}
	p := plan.New(script.FilterRunnable(scripts), w.opts.Plugins)
	q := w.conn.NewPipeline()
	q.BeginWrite()
	recomputes, unpublished, err := w.registerPlan(ctx, q, p)
	if err != nil {
		return err
	}
	var resumed []*script.Bound
	for _, b := range scripts {
		if w.updateScriptState(q, b) {
			resumed = append(resumed, b)
		}
	}
	started := p.StartRescans(func(t *plan.Table) (request plan.RescanRequest) {
		if slices.Contains(recomputes, t.ID) {
			t.State.RepairPending = true
			request.Reason = plan.ReasonRecompute
		}
		// Rows that began to pass their test while the script was broken freeze only now.
		if slices.ContainsFunc(t.Cells, func(c *plan.Cell) bool { return c.Test != nil && slices.Contains(resumed, c.Bound) }) {
			request = plan.RescanRequest{Reason: cmp.Or(request.Reason, plan.ReasonBackfill), HistoryLost: true}
		}
		return request
	})
	saveRescans(q, started)
	var now time.Time
	q.ReadClock(&now)
	q.Commit()
	if err := q.Run(ctx); err != nil {
		return err
	}
	w.plan = p
	w.clockSkew = time.Until(now)
	w.publication.unpublished = unpublished
	clear(w.lockedUntil)
	clear(w.scriptStates)
	for _, b := range scripts {
		w.scriptStates[b.Version] = b.State
	}
	w.trackRescans(started)
	return nil
}

// registerPlan numbers a plan's tables, fields and sources, and drops the owner's other tables.
// It returns the tables that someone has asked to recompute, and the quoted names of those that must leave the publication.
func (w *Worker) registerPlan(ctx context.Context, q *store.Pipeline, p *plan.Plan) (recomputes []int32, unpublished []string, err error) {
	for _, t := range p.Tables {
		q.RegisterTable(&t.Table, t.UniqueKeyColumns, len(t.Aggregates) > 0)
	}
	if err := q.Run(ctx); err != nil {
		return nil, nil, err
	}
	if recomputes, err = w.conn.ClaimRecomputeRequests(ctx, p.ListTableIDs()); err != nil {
		return nil, nil, err
	}
	if err := w.assignFieldIDs(ctx, p); err != nil {
		return nil, nil, err
	}
	if err := w.indexItems(ctx, p); err != nil {
		return nil, nil, err
	}
	unpublished, err = w.conn.UnregisterTables(ctx, w.owner, p.ListTableIDs())
	return recomputes, unpublished, err
}

func (w *Worker) assignFieldIDs(ctx context.Context, p *plan.Plan) (err error) {
	for _, t := range p.Tables {
		fields, sources := t.DescribeState()
		if t.State, err = w.conn.AssignFieldIDs(ctx, &t.Table, fields, sources); err != nil {
			return err
		}
	}
	p.ApplyStates()
	return nil
}

// indexItems has the server keep in order the collated text of each table's min and max.
func (w *Worker) indexItems(ctx context.Context, p *plan.Plan) error {
	q := w.conn.NewPipeline()
	for _, t := range p.Tables {
		var rules []ordering.TextRule
		for _, a := range t.Aggregates {
			if rule := a.GetTextRule(value.KindString.String()); rule != nil {
				rules = append(rules, *rule)
			}
		}
		q.IndexItems(&t.Table, rules)
	}
	err := q.Run(ctx)
	if locked, ok := errors.AsType[*store.TableError](err); ok && w.conn.Rollback(ctx) == nil {
		w.interruptAutovacuum(ctx, string(store.GetItemTable(locked.Table)))
	}
	return err
}

// dryRunReplacement refuses a replacement that fails on all of its first rows.
func (w *Worker) dryRunReplacement(ctx context.Context, b *script.Bound, all []*script.Bound) error {
	if len(b.Problems) > 0 || !b.Replacement {
		return nil
	}
	if b.DryRunError == nil {
		message, err := w.opts.DryRunReplacement(ctx, w.conn, b, all)
		if err != nil {
			return err
		}
		q := w.conn.NewPipeline()
		q.SetScriptState(b.Version, b.State, b.Reason, &message)
		if err := q.Run(ctx); err != nil {
			return err
		}
		b.DryRunError = &message
	}
	if *b.DryRunError != "" {
		b.AddProblem("Fix it and register it again, or call steel.revert.", "%s", *b.DryRunError)
	}
	return nil
}

// updateScriptState records that a script has broken, or can run again. It reports the latter.
func (w *Worker) updateScriptState(q *store.Pipeline, b *script.Bound) (isResumed bool) {
	switch previous := cmp.Or(w.scriptStates[b.Version], b.State); {
	case len(b.Problems) > 0 && (previous != script.Broken || b.Reason != b.ProblemSummary()):
		b.State = script.Broken
		w.opts.Logger.Warn().Stringer("script", b).Str("reason", b.ProblemSummary()).Msg("script is broken; its values stay")
		q.SetScriptState(b.Version, script.Broken, b.ProblemSummary(), nil)
	case len(b.Problems) == 0 && previous == script.Broken:
		b.State = script.Backfilling
		q.SetScriptState(b.Version, b.State, "", nil)
		return true
	default:
		b.State = previous
	}
	return false
}

// MarkScriptsLive marks the scripts whose backfill is over. hasBackfillWork reports whether a table has any in the queue.
func (w *Worker) MarkScriptsLive(ctx context.Context, hasBackfillWork func(table int32) bool) error {
	q := w.conn.NewPipeline()
	for _, c := range w.plan.ListFinishedBackfills(hasBackfillWork) {
		b := c.Bound
		b.State = script.Live
		w.scriptStates[b.Version] = script.Live
		q.SetScriptState(b.Version, script.Live, "", nil)
		w.opts.Logger.Info().Stringer("script", b).Msg("script is live")
		if b.Kind == script.KindReversal {
			w.host.InvalidateCatalog()
		}
	}
	return q.Run(ctx)
}
