package simulation

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/work"
)

// oracle compares what readers see with the model, which it keeps at the commits that the service has applied.
type oracle struct {
	sim   *simulation
	model *model
	// unapplied has the commits that the model lacks, of the first logLength in the log.
	unapplied []*commit
	logLength int
	// gap is set while the history of frozen rows is unknown.
	gap *gap
	// lostLSN is the position at which the stream last started anew. It never delivers a commit up to there.
	lostLSN uint64
}

func newOracle(s *simulation) *oracle {
	o := &oracle{sim: s}
	// The service learns of a rejection only by writing, which it cannot do to a row that a later commit has removed.
	o.model = newModel(s.schema, func(r *modelRow, cell *cellSpec, result datum) bool {
		return s.violatesConstraint(cell, result) && s.getTableStore(r.table).hasError(r.key, cell.name)
	})
	return o
}

// listUnapplied returns the commits that the model lacks, apart from those that can have changed no input.
func (o *oracle) listUnapplied() []*commit {
	for _, c := range o.sim.db.log[o.logLength:] {
		if len(c.changes) > 0 && (!c.isWriteBack || c.hasSideEffects) {
			o.unapplied = append(o.unapplied, c)
		}
	}
	o.logLength = len(o.sim.db.log)
	return o.unapplied
}

// countAppliedRecords returns how many of a commit's records the tables' stored positions include, and how many it has.
func (o *oracle) countAppliedRecords(c *commit) (appliedCount, recordCount int) {
	var ordinals [maxTables]int64
	for i := range c.changes {
		ch := &c.changes[i]
		if !o.sim.hasImage(c, i) {
			continue
		}
		ordinals[ch.table.index]++
		if ch.isMove() {
			ordinals[ch.table.index]++
		}
		recordCount++
		if c.lsn <= o.lostLSN || o.sim.getTable(ch.table).State.Includes(plan.AppliedPosition{AppliedLSN: c.lsn, AppliedCount: ordinals[ch.table.index]}) {
			appliedCount++
		}
	}
	return appliedCount, recordCount
}

func (o *oracle) isApplied(c *commit) bool {
	appliedCount, recordCount := o.countAppliedRecords(c)
	return appliedCount == recordCount
}

// conflicts reports whether the order of two commits matters: they share a table, or both change history tables.
// It leaves out the changes for which isIgnored is true.
func (o *oracle) conflicts(c, other *commit, isIgnored func(*change) bool) bool {
	return slices.ContainsFunc(c.changes, func(a change) bool {
		return !isIgnored(&a) && slices.ContainsFunc(other.changes, func(b change) bool {
			return !isIgnored(&b) && (a.table == b.table || o.sim.getTable(a.table).IsHistory && o.sim.getTable(b.table).IsHistory)
		})
	})
}

// awaitsRescan reports whether a commit has a change whose rescan has not started.
func (o *oracle) awaitsRescan(c *commit) bool {
	return slices.ContainsFunc(c.changes, func(ch change) bool {
		return o.sim.needsRescan(&ch) && ch.truncateCount > o.sim.service.truncateCounts[ch.table.index]
	})
}

// advanceModel gives the model the commits that are applied whole. It returns one that is applied in part, if there is any.
func (o *oracle) advanceModel() (split *commit, err error) {
	var remaining []*commit
	for _, c := range o.listUnapplied() {
		appliedCount, recordCount := o.countAppliedRecords(c)
		isWaiting := appliedCount < recordCount || o.awaitsRescan(c)
		for i := 0; appliedCount == recordCount && i < len(remaining); i++ {
			earlier := remaining[i]
			if o.conflicts(c, earlier, o.sim.needsRescan) && !o.isApplied(earlier) {
				return nil, fmt.Errorf("the commit at %d is applied before the one at %d", c.lsn, earlier.lsn)
			}
			isWaiting = isWaiting || o.conflicts(c, earlier, func(*change) bool { return false })
		}
		if !isWaiting {
			o.model.applyCommit(c)
			continue
		}
		remaining = append(remaining, c)
		if appliedCount > 0 {
			split = c
		}
	}
	o.unapplied = remaining
	return split, nil
}

// checkResults checks that, unless partial is true, the results are those of whole commits. They are a prefix of
// the commits to each table, and of those to all history tables.
func (o *oracle) checkResults() error {
	split, err := o.advanceModel()
	if err != nil || o.sim.plan.Tables[0].State.IsPartial {
		return err
	}
	// A backfill reads rows ahead of the commits, and partial does not show that. Nor does it show a backfill's write-backs that a restart must replay.
	hasReplayed := o.sim.service.scheduler.GetConfirmableLSN() >= o.sim.service.startedAtLSN
	if o.gap != nil && o.sim.isHistoryExact() && (o.gap.registrationLSN == 0 || len(o.unapplied) == 0 && hasReplayed) {
		err = o.closeGap()
	}
	if err != nil || o.gap != nil {
		return err
	}
	if split != nil {
		return fmt.Errorf("partial is false, and the commit at %d is applied in part", split.lsn)
	}
	err = o.compareResults(o.model, func(r *modelRow, c *columnSpec) bool { return r == nil || !o.isOverwritten(r, c) })
	if err != nil {
		return fmt.Errorf("partial is false, and %w", err)
	}
	return nil
}

// isOverwritten reports whether an unapplied commit of the application has replaced the row, or set its computed column c.
func (o *oracle) isOverwritten(r *modelRow, c *columnSpec) bool {
	for _, unapplied := range o.unapplied {
		for _, ch := range unapplied.changes {
			if ch.table == r.table && ch.after != nil && ch.after.key == r.key && ch.op != work.Correct &&
				(ch.before == nil || ch.before.key != r.key || !unapplied.isWriteBack && ch.before.values[c.index] != ch.after.values[c.index]) {
				return true
			}
		}
	}
	return false
}

// compareResults compares the computed columns and the ledger with a model. It calls isComparable with a nil row for the ledger,
// and sets m.readLSN before each call.
func (o *oracle) compareResults(m *model, isComparable func(r *modelRow, c *columnSpec) bool) error {
	for _, t := range m.schema.tables {
		for _, r := range m.tables[t.index] {
			if err := o.compareRow(rowView{m, r}, isComparable); err != nil {
				return err
			}
		}
	}
	m.readLSN = 0
	if expected, actual := m.getBalances(), o.sim.getBalances(); expected != actual && isComparable(nil, nil) {
		return fmt.Errorf("the balances are %v, expected %v", actual, expected)
	}
	return nil
}

func (o *oracle) compareRow(view rowView, isComparable func(r *modelRow, c *columnSpec) bool) error {
	r, t := view.row, view.row.table
	stored := o.sim.db.tables.find(t, r.key)
	for _, cell := range t.cells {
		if stored == nil || cell.column == nil {
			continue
		}
		view.model.readLSN = r.changeLSNs[cell.column.index]
		expected, actual := view.getColumn(cell.column), stored.values[cell.column.index]
		if actual == null && o.sim.getTableStore(t).hasError(r.key, cell.name) {
			actual = failed
		}
		// A rejected result is not listed as an error while its next write waits for a lock.
		if actual == null && o.sim.violatesConstraint(cell, expected) && o.sim.plan.Tables[0].State.IsPartial {
			continue
		}
		if actual != expected && isComparable(r, cell.column) {
			return fmt.Errorf("%s.%s of row %s is %s, expected %s", t.name, cell.name, t.describeRow(stored), actual, expected)
		}
	}
	return nil
}

// checkBarrier checks the release of the barrier at lsn. It covers the commits before it, and the triggers that their write-backs fire.
// Later commits may be applied in any part, so it compares the results that depend on nothing which those have changed.
func (o *oracle) checkBarrier(lsn uint64) error {
	if err := o.checkResults(); err != nil {
		return err
	}
	coveredLSN := o.sim.db.lsn
	if i := slices.IndexFunc(o.sim.db.log, func(c *commit) bool { return c.lsn > lsn && !c.isWriteBack && len(c.changes) > 0 }); i >= 0 {
		coveredLSN = o.sim.db.log[i].lsn - 1
	}
	latest := o.model.clone()
	for _, c := range o.unapplied {
		if c.lsn <= lsn {
			return fmt.Errorf("the barrier at %d is released before the commit at %d is applied", lsn, c.lsn)
		}
		latest.applyCommit(c)
	}
	if o.gap != nil {
		return nil
	}
	if err := o.compareResults(latest, func(*modelRow, *columnSpec) bool { return latest.readLSN <= coveredLSN }); err != nil {
		return fmt.Errorf("the barrier at %d is released, and %w", lsn, err)
	}
	return nil
}

// checkFinalState checks a service that has no more work.
func (o *oracle) checkFinalState() error {
	if err := o.checkResults(); err != nil {
		return err
	}
	sim := o.sim
	if isPartial := sim.plan.Tables[0].State.IsPartial; isPartial || o.gap != nil || len(o.unapplied)+len(sim.store.queue)+sim.service.scheduler.CountBarriers() > 0 {
		return fmt.Errorf("the service is idle with partial %t, an open gap %t, %d unapplied commits, %d queued chunks and %d barriers",
			isPartial, o.gap != nil, len(o.unapplied), len(sim.store.queue), sim.service.scheduler.CountBarriers())
	}
	return o.compareFrozenCells()
}
