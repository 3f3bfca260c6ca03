package service

import (
	"context"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/script"
)

// pendingScripts is all of an owner's scripts after a change of the catalog.
type pendingScripts struct {
	scripts []*script.Bound
	// sequence is that of the last segment before the catalog changed.
	sequence uint64
}

// isExtendedBy reports whether scripts has every script version that p has.
func (p *pendingScripts) isExtendedBy(scripts []*script.Bound) bool {
	hasVersion := map[int32]bool{}
	for _, b := range scripts {
		hasVersion[b.Version] = true
	}
	return !slices.ContainsFunc(p.scripts, func(b *script.Bound) bool { return !hasVersion[b.Version] })
}

// addPendingScripts takes the place of the last pending scripts, unless a commit between the two needs a script that only those have.
func (w *ownerWorker) addPendingScripts(scripts []*script.Bound) {
	w.withScheduler(func(s *scheduler.Scheduler) {
		pending := &pendingScripts{scripts: scripts, sequence: s.GetSequence()}
		if n := len(w.pendingScripts); n > 0 && (w.pendingScripts[n-1].sequence == pending.sequence || w.pendingScripts[n-1].isExtendedBy(scripts)) {
			pending.sequence = w.pendingScripts[n-1].sequence
			w.pendingScripts = w.pendingScripts[:n-1]
		}
		w.pendingScripts = append(w.pendingScripts, pending)
	})
}

// applyScriptsIfDue applies the first pending scripts. Rows that froze before a script was replaced must freeze
// with the old one, so their commits go first, for as long as the old plan can make progress.
func (w *ownerWorker) applyScriptsIfDue(ctx context.Context) error {
	var pending *pendingScripts
	w.readScheduler(func(s *scheduler.Scheduler) {
		if len(w.pendingScripts) > 0 {
			pending = w.pendingScripts[0]
		}
		w.awaitsHistory = pending != nil && !w.worker.HasUnusableTable() && w.worker.ReplacesHistoryScript(pending.scripts) &&
			s.IsApplyingHistoryBefore(w.worker.GetPlan(), pending.sequence)
	})
	if pending == nil || w.awaitsHistory || time.Now().Before(w.applyNotBefore) {
		return nil
	}
	err := w.applyScripts(ctx, pending)
	if err == nil || w.conn.IsConnectionLost(err) {
		return err
	}
	w.set.options.Logger.Warn().Err(err).Str("owner", w.owner).Msg("failed to apply script changes; retrying")
	w.applyNotBefore = time.Now().Add(w.set.options.Timing.ApplyRetryDelay)
	w.set.signals.invalidateCatalog()
	return nil
}

// applyScripts applies pending, which must have been the first of w.pendingScripts.
func (w *ownerWorker) applyScripts(ctx context.Context, pending *pendingScripts) error {
	err := w.worker.ApplyScripts(ctx, pending.scripts)
	if err == nil {
		err = w.worker.StartDueRescans(ctx, w.set.routes.replace(w, w.worker.GetPlan()))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// Scripts that later ones supersede may name tables that are gone, so they are tried once.
	if w.pendingScripts[0] == pending && (err == nil || len(w.pendingScripts) > 1) {
		w.pendingScripts = w.pendingScripts[1:]
	}
	return err
}
