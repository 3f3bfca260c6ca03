// Package worker runs the jobs and rescans of one table owner: it reads, has package engine evaluate, and has package writeback commit.
package worker

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/internal/writeback"
	"github.com/pgsteel/pgsteel/plugin"
)

// Host is what a worker needs from the rest of the service.
type Host interface {
	// RegisterOwnTransaction announces a transaction that is about to commit. Call cancel if it does not.
	RegisterOwnTransaction(xid uint32, own writeback.OwnTransaction) (cancel func())
	// FlushWAL returns a position that the stream reaches after all that has committed so far.
	FlushWAL(ctx context.Context) (lsn uint64, err error)
	// JoinCommits waits for the commits so far, and then calls Scheduler.JoinCommits. It reports false if they do not arrive in time.
	JoinCommits(ctx context.Context, job *scheduler.Job) (isComplete bool, err error)
	// ListChangedKeys waits briefly for the commits so far, and then calls Scheduler.ListChangedKeys. The result is incomplete if they do not arrive in time.
	ListChangedKeys(ctx context.Context, table int32) work.ChangedKeys
	// ClaimProfile reports whether a ledger profile is the owner's, in a transaction of its own.
	ClaimProfile(ctx context.Context, profile string) (bool, error)
	// MatchAccounts is a store.MatchFunc. It too has a transaction of its own.
	MatchAccounts(ctx context.Context, queries []store.AccountQuery) ([][]string, error)
	// InvalidateCatalog says that the tables no longer match their metadata, which must be read again.
	InvalidateCatalog()
}

// Options is what the workers of a service share.
type Options struct {
	Pool    *evaluator.Pool
	Plugins *plugin.Set
	Timing  *timing.Config
	// Clock maps the server's time to the one that scripts see. It may be nil.
	Clock func(time.Time) time.Time
	// DryRunReplacement runs a replacement on its first rows, and returns why it cannot be used, or "".
	DryRunReplacement func(ctx context.Context, conn *store.Conn, replacement *script.Bound, all []*script.Bound) (string, error)
	Logger            zerolog.Logger
}

// Result is what a job has committed.
type Result struct {
	scheduler.Result
	RowCount, WrittenCount, EntryCount int
}

// Worker processes the tables of one owner, on a connection that logs in as that owner. It is for one goroutine.
type Worker struct {
	owner string
	conn  *store.Conn
	host  Host
	opts  Options
	plan  *plan.Plan
	// scriptStates is what the worker last stored of each script version. A catalog snapshot may be older.
	scriptStates map[int32]string
	// clockSkew is how far the server's clock is ahead of this process's.
	clockSkew time.Duration

	limits      *scheduler.Limits
	loops       *engine.LoopTracker
	writer      *writeback.Writer
	callBatcher *plugin.CallBatcher
	hasListener bool
	accounts    store.AccountMatcher
	// ownedProfiles caches the answers of Host.ClaimProfile that were true.
	ownedProfiles map[string]bool
	lockedUntil   map[int32]time.Time
	rescans       rescanSet
	publication   publicationState
	stats         map[*plan.Cell]engine.Stats
}

// New returns a worker that has no scripts until ApplyScripts.
func New(owner string, conn *store.Conn, host Host, opts Options) *Worker {
	w := &Worker{
		owner: owner, conn: conn, host: host, opts: opts, plan: plan.New(nil, nil), scriptStates: map[int32]string{},
		limits: scheduler.NewLimits(opts.Timing, scheduler.DefaultSizes), loops: new(engine.LoopTracker),
		callBatcher: opts.Plugins.NewCallBatcher(), hasListener: len(opts.Plugins.Listeners()) > 0,
		ownedProfiles: map[string]bool{}, lockedUntil: map[int32]time.Time{}, stats: map[*plan.Cell]engine.Stats{},
		rescans: rescanSet{byTable: map[int32]*rescan{}}, publication: publicationState{interruptUntil: map[string]time.Time{}},
	}
	w.writer = writeback.NewWriter(writeback.Options{Conn: conn, Timing: opts.Timing, Limits: w.limits, Loops: w.loops,
		Listeners: opts.Plugins.Listeners(), RegisterOwnTransaction: host.RegisterOwnTransaction})
	return w
}

// GetPlan returns the plan of the scripts that were last applied.
func (w *Worker) GetPlan() *plan.Plan { return w.plan }

// GetStatus describes the worker to its scheduler.
func (w *Worker) GetStatus() scheduler.Status {
	return scheduler.Status{Plan: w.plan, Limits: w.limits, LockedUntil: w.lockedUntil, NextRescanAt: w.getNextRescanTime(), RescanLSN: w.rescans.startLSN}
}

// Run does a job. After an error the worker's state is unknown, and it must not be used again.
func (w *Worker) Run(ctx context.Context, job *scheduler.Job) (Result, error) {
	switch job.Kind {
	case scheduler.Rescan:
		return w.stepRescan(ctx, job)
	case scheduler.ExpandFanOuts:
		return w.expandFanOuts(ctx, job)
	}
	return w.runQueuedWork(ctx, job)
}

// ResetRowHistory drops what the worker knows of single rows. Call it when there is no work.
func (w *Worker) ResetRowHistory() {
	w.loops.Reset()
	w.writer.Reset()
}

// TakeStats reports each script's runs since the last call.
func (w *Worker) TakeStats(report func(*script.Bound, engine.Stats)) {
	for c, stats := range w.stats {
		report(c.Bound, stats)
	}
	clear(w.stats)
}

// SavePartial stores whether the results show only part of some transaction, if that has changed outside a batch.
func (w *Worker) SavePartial(ctx context.Context, isPartial bool) error {
	if w.plan.IsPartialStoredAs(isPartial) {
		return nil
	}
	q := w.conn.NewPipeline()
	q.SetPartial(w.plan.ListTableIDs(), isPartial)
	err := q.Run(ctx)
	if err == nil {
		w.plan.SetPartial(isPartial)
	} else if store.IsRetryable(err) {
		return nil
	}
	return err
}

// HasUnusableTable reports whether a table could not be read or locked since the scripts were last applied.
func (w *Worker) HasUnusableTable() bool { return len(w.lockedUntil) > 0 }

func (w *Worker) isLocked(t *plan.Table) bool { return time.Now().Before(w.lockedUntil[t.ID]) }

func (w *Worker) claimProfile(ctx context.Context, profile string) (bool, error) {
	if w.ownedProfiles[profile] {
		return true, nil
	}
	isOwned, err := w.host.ClaimProfile(ctx, profile)
	if isOwned {
		w.ownedProfiles[profile] = true
	}
	return isOwned, err
}
