package worker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/store"
)

type publicationState struct {
	// unpublished lists the quoted names of tables that must leave the publication, as soon as their locks allow.
	unpublished []string
	notBefore   time.Time
	// interruptUntil holds, by quoted name, until when a connection waits to interrupt a table's autovacuum.
	interruptUntil map[string]time.Time
}

func (w *Worker) unpublishTables(ctx context.Context) error {
	if time.Now().Before(w.publication.notBefore) {
		return nil
	}
	var remaining []string
	for _, name := range w.publication.unpublished {
		if err := w.conn.Unpublish(ctx, name); store.IsRetryable(err) {
			remaining = append(remaining, name)
			w.publication.notBefore = time.Now().Add(w.opts.Timing.LockedTableRetryDelay)
			w.interruptAutovacuum(ctx, name)
		} else if err != nil {
			return err
		}
	}
	w.publication.unpublished = remaining
	return nil
}

// interruptAutovacuum follows a failure to change a table's publication. The server cancels an autovacuum only for a
// lock request that has waited deadlock_timeout, and the worker cannot wait that long, so another connection does.
func (w *Worker) interruptAutovacuum(ctx context.Context, quotedName string) {
	maps.DeleteFunc(w.publication.interruptUntil, func(_ string, until time.Time) bool { return time.Now().After(until) })
	if _, isWaiting := w.publication.interruptUntil[quotedName]; isWaiting {
		return
	}
	delay, _ := w.conn.GetAutovacuumDelay(ctx, quotedName) // The next statement finds a broken connection.
	if delay == 0 {
		return
	}
	timeout, login := delay+time.Second, w.conn.Config()
	w.publication.interruptUntil[quotedName] = time.Now().Add(timeout)
	go func() {
		if err := store.InterruptAutovacuum(ctx, login, quotedName, timeout); err != nil && ctx.Err() == nil {
			w.opts.Logger.Warn().Err(err).Str("table", quotedName).Msg("cannot interrupt autovacuum, which keeps the publication from changing")
		}
	}()
}

// awaitWriters publishes tables, and moves a rescan on once every transaction that could have written to its table unseen has ended.
func (w *Worker) awaitWriters(ctx context.Context) error {
	var ready []*plan.Table
	hasPublished := false
	for _, t := range w.plan.Tables {
		r := w.rescans.byTable[t.ID]
		if r == nil || !awaitsWriters(t) || time.Now().Before(r.notBefore) {
			continue
		}
		r.notBefore = time.Now().Add(w.opts.Timing.RescanPollInterval)
		if !t.Published {
			if err := w.publishTable(ctx, t, r); err != nil {
				return err
			}
			hasPublished = true
			continue
		}
		open, err := w.conn.ListOpenWriters(ctx, &t.Table)
		if err != nil {
			return err
		}
		if r.writers != nil {
			open = slices.DeleteFunc(open, func(name string) bool { return name != store.PreparedWriter && !slices.Contains(r.writers, name) })
		}
		r.writers = open
		if len(open) == 0 {
			ready = append(ready, t)
		}
	}
	if hasPublished {
		w.host.InvalidateCatalog()
	}
	if len(ready) == 0 {
		return nil
	}
	if err := w.conn.InvalidatePublicationCache(ctx); store.IsRetryable(err) {
		return nil // Another owner's worker is doing the same.
	} else if err != nil {
		return err
	}
	q := w.conn.NewPipeline()
	for _, t := range ready {
		t.State.RescanPhase = plan.OrphanScan
		w.rescans.byTable[t.ID].notBefore = time.Time{}
		q.SaveRescanProgress(&t.Table, plan.OrphanScan, nil, 0)
	}
	return q.Run(ctx)
}

// publishTable adds a table to the publication. The next catalog refresh then starts its rescan again.
func (w *Worker) publishTable(ctx context.Context, t *plan.Table, r *rescan) error {
	if err := w.conn.Publish(ctx, &t.Table); err != nil && store.IsFatal(err) {
		return err
	} else if err != nil {
		w.opts.Logger.Warn().Err(err).Stringer("table", t).Msg("cannot publish the table yet")
		r.notBefore = time.Now().Add(w.opts.Timing.LockedTableRetryDelay)
		w.interruptAutovacuum(ctx, store.QuoteTable(&t.Table))
	}
	return nil
}
