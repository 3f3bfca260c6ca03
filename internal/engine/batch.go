package engine

import (
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// batch is one attempt at a job.
type batch struct {
	job   *Job
	env   Environment
	arena *arena
	// tables goes by the plan's tables, and is nil for those that the batch has not touched.
	tables []*tableBatch
	// eval is the state of the evaluation under way.
	eval evalContext
	// exprDurations and stats go by plan.Expr.Index.
	exprDurations []time.Duration
	stats         []Stats
	// pluginWait is the time spent waiting for plugins, and awaitingPlugin the rows that wait now.
	pluginWait     time.Duration
	awaitingPlugin []*row

	fanOuts  fanOutSet
	balances balanceSet
	ledger   ledgerOutput
	queue    queueBuilder
	order
	// reason is that of ledger entries, if it is not the row's own change.
	reason string

	progress work.Progress
	// commitCount counts the commits that a smaller job could do without.
	commitCount int
	// hasUnappliedCommits is true if the job has visible commits that the batch has left.
	hasUnappliedCommits, hasAppliedKeys, isReloading bool
	// mayLackRows is true if a fan-out may have missed rows that later commits have taken out of an index, or a child waits for its parent's insert.
	mayLackRows bool
}

// tableBatch is a batch's part of one table.
type tableBatch struct {
	plan *plan.Table
	// rows has every row, in the order of first use, and dirty those that must be evaluated.
	rowsByKey   map[string]*row
	rows, dirty []*row
	// These wait for the next load.
	statesToLoad, rowsToLoad []*row
	rowsToDerive             []*relation.Row
	itemSetsToLoad           []*itemSet

	itemSets      map[string]*itemSet
	reservedCount int
	// changedKeys is nil until it has been requested.
	changedKeys *work.ChangedKeys
	isLocked    bool
	// isDescending is the direction of the next pass over a tree.
	isDescending bool
	// dateRolloverAt is when the date next changes for a script that read it.
	dateRolloverAt time.Time
	applied        plan.AppliedPosition
	// changedLSN is as in plan.TableState.
	changedLSN uint64
}

func newBatch(job *Job, env Environment) *batch {
	b := &batch{job: job, env: env, arena: getArena(), tables: make([]*tableBatch, len(job.Plan.Tables)),
		exprDurations: make([]time.Duration, job.Plan.ExprCount), stats: make([]Stats, job.Plan.ExprCount)}
	b.ledger.entries = ledger.NewEntryBuffer(len(job.Keys))
	b.historyLSN = job.Plan.GetHistoryLSN()
	b.backfill = job.Plan.GetHistoryBackfill()
	b.isMidCommit = job.Backlog.IsMidCommit
	b.hasOrderedWork = job.Backlog.HasOrderedWork
	b.hasThawingRows = job.Backlog.HasThawingRows
	for _, t := range job.Plan.Tables {
		b.hasStaleHistory = b.hasStaleHistory || t.IsHistory && slices.Contains(job.Backlog.StaleTables, t.ID)
	}
	return b
}

func (b *batch) getTable(t *plan.Table) *tableBatch {
	if b.tables[t.Index] == nil {
		b.tables[t.Index] = &tableBatch{plan: t, rowsByKey: b.arena.getRowMap(t.Index), isLocked: b.job.LockedTables[t.ID],
			applied: t.State.AppliedPosition, changedLSN: t.State.ChangedLSN}
	}
	return b.tables[t.Index]
}

// getRow returns the row of a key, whose state is there after the next load.
func (b *batch) getRow(t *plan.Table, key string) *row {
	tb := b.getTable(t)
	r := tb.rowsByKey[key]
	if r == nil {
		r = b.arena.rows.New()
		r.table, r.key = tb, key
		r.state = b.arena.states.NewState(t)
		r.parents = b.arena.rowPointers.Take(len(t.Links))
		r.provenance, r.weakProvenance, r.pendingProvenance = work.NoProvenance, work.NoProvenance, work.NoProvenance
		tb.rowsByKey[key] = r
		tb.rows = append(tb.rows, r)
		tb.statesToLoad = append(tb.statesToLoad, r)
	}
	return r
}

// getParent returns the row of a key that r has, or had, along a link. It is nil for no key.
func (b *batch) getParent(r *row, l *plan.Link, key string) *row {
	if key == "" || key == relation.UnknownKey {
		return nil
	}
	if parent := r.parents[l.Index]; parent == nil || parent.key != key {
		r.parents[l.Index] = b.getRow(l.Parent, key)
	}
	return r.parents[l.Index]
}

// reserveRow counts a row toward its table's limit, and asks for the table's row.
func (b *batch) reserveRow(r *row) {
	if !r.isReserved {
		r.isReserved = true
		r.table.reservedCount++
		b.requestCurrent(r)
	}
}

func (b *batch) requestCurrent(r *row) {
	tb := r.table
	if r.isCurrentRequested || tb.isLocked || tb.plan.IsVirtual() {
		return
	}
	r.isCurrentRequested = true
	if pinned, isPinned := b.job.Retry.PinnedRows[r.getID()]; isPinned {
		r.current = pinned
	} else {
		tb.rowsToLoad = append(tb.rowsToLoad, r)
	}
}

// load fetches, in one round trip, all that has been requested.
func (b *batch) load() error {
	var finishers []func()
	for _, tb := range b.tables {
		if tb == nil {
			continue
		}
		if rows := tb.statesToLoad; len(rows) > 0 {
			b.env.Reader.ReadStates(tb.plan, sortByKey(rows), func(i int, state []byte) { b.decodeState(rows[i], state) })
		}
		if len(tb.rowsToLoad) > 0 {
			b.env.Reader.ReadRows(tb.plan, sortByKey(tb.rowsToLoad), func(key []byte, current *relation.Row) {
				if r := tb.rowsByKey[string(key)]; r != nil {
					r.current = current
				}
			})
		}
		if len(tb.rowsToDerive) > 0 {
			b.env.Reader.DeriveColumns(tb.plan, tb.rowsToDerive)
		}
		if len(tb.itemSetsToLoad) > 0 {
			finishers = append(finishers, tb.requestItems(b.env.Reader))
		}
		tb.statesToLoad, tb.rowsToLoad, tb.rowsToDerive = nil, nil, nil
	}
	b.balances.requestMissing(b.env.Reader)
	if err := b.env.Reader.Flush(); err != nil {
		return err
	}
	for _, finish := range finishers {
		finish()
	}
	return nil
}

func (b *batch) decodeState(r *row, stored []byte) {
	r.storedState = stored
	if rowstate.Decode(stored, r.table.plan, &r.state) != nil {
		r.isCorrupt = true
		r.state = b.arena.states.NewState(r.table.plan)
	}
	for i := range r.state.Sources {
		r.wasUncertain = r.wasUncertain || r.state.Sources[i].Has(rowstate.Uncertain)
	}
}

// getUsage returns the largest fraction of its limit that any table has used.
func (b *batch) getUsage() (usage float64) {
	for i, tb := range b.tables {
		if tb != nil {
			usage = max(usage, float64(tb.reservedCount)/float64(b.job.RowLimits[i]))
		}
	}
	return usage
}
