package simulation

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
)

// maxSteps bounds the turns of the worker's loop in one run. A run that needs more has a livelock.
const maxSteps = 5000

var startTime = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// errCrash unwinds the simulated service.
var errCrash = errors.New("the service has crashed")

// simulation is the run of one seed.
type simulation struct {
	random      *rand.Rand
	options     options
	trace       io.Writer
	tracedCells map[cellID]frozenState
	now         time.Time

	schema *schema
	plan   *plan.Plan
	// tables has the plan's table for each of the schema's.
	tables []*plan.Table
	timing *timing.Config
	lease  *evaluator.Lease
	arena  *rowstate.Arena

	db          *database
	application *application
	// tableLocks has, by tableSpec.index, when each table is no longer locked.
	tableLocks []time.Time
	rowLocks   []rowLock
	store      *store
	service    *service
	oracle     *oracle

	lastBarrierLSN, releasedBarrierLSN uint64
	transactionCount                   int
	// finalEventCount counts the events since the application's last transaction.
	finalEventCount int
}

func (s *simulation) getTable(t *tableSpec) *plan.Table { return s.tables[t.index] }

func (s *simulation) getTableStore(t *tableSpec) *tableStore {
	return s.store.tables[s.getTable(t).Index]
}

func (s *simulation) advanceClock(d time.Duration) { s.now = s.now.Add(d) }

func (s *simulation) isChosen(percent int) bool { return percent > 0 && s.random.IntN(100) < percent }

// hasEvents reports whether the application or a fault may still disturb the service.
func (s *simulation) hasEvents() bool {
	const maxFinalEvents = 10
	return s.finalEventCount < maxFinalEvents
}

func (s *simulation) run() error {
	s.store.confirmedLSN = s.db.lsn
	for _, t := range s.schema.tables {
		s.traceCommit(s.application.populate(t))
	}
	if s.options.hasBackfill {
		s.store.confirmedLSN = s.db.lsn
		s.oracle.recordLostSlot()
		s.oracle.gap.registrationLSN = s.db.lsn
		for _, c := range s.plan.Cells {
			c.Bound.XID, c.Bound.LSN = uint64(s.db.lastXID), s.db.lsn
		}
	}
	s.startService()
	for range maxSteps {
		isDone, err := s.step()
		if errors.Is(err, errCrash) {
			s.startService()
		} else if err != nil {
			return err
		}
		if isDone {
			return s.oracle.checkFinalState()
		}
	}
	return fmt.Errorf("the service still has work after %d steps", maxSteps)
}

// step runs one turn of the worker's loop, and reports whether the run is over.
func (s *simulation) step() (isDone bool, err error) {
	v := s.service
	wakeAt, err := v.step()
	if err == nil {
		err = s.checkConfirmableLSN(v.scheduler.GetConfirmableLSN())
	}
	if err != nil || !wakeAt.After(s.now) {
		return false, err
	}
	if err := s.oracle.checkResults(); err != nil {
		return false, err
	}
	switch {
	case s.hasEvents() && !s.isChosen(20):
		return false, s.runEvent()
	case !v.isCaughtUp():
		v.dispatch(len(s.db.log))
	case !s.hasEvents() && v.scheduler.IsIdle() && v.scheduler.CountBarriers() == 0 && v.getNextRescanTime().IsZero():
		return true, nil
	default:
		s.now = wakeAt
	}
	return false, nil
}

// interleave runs the events that happen while the worker waits. It returns errCrash if the service must start again.
func (s *simulation) interleave() error {
	for s.hasEvents() && s.isChosen(s.options.eventPercent) {
		if err := s.runEvent(); err != nil {
			return err
		}
	}
	return nil
}

func (s *simulation) runEvent() error {
	if s.transactionCount == s.options.transactionCount {
		s.finalEventCount++
	}
	const confirmWeight, retryWeight = 10, 2
	o := &s.options
	events := [...]struct {
		weight int
		run    func(*simulation) error
	}{
		{o.commitWeight, (*simulation).commitTransaction}, {o.dispatchWeight, (*simulation).dispatchCommits}, {o.barrierWeight, (*simulation).addBarrier},
		{o.rowLockWeight, (*simulation).lockRow}, {o.tableLockWeight, (*simulation).lockTable}, {o.crashWeight, (*simulation).crash},
		{o.lostSlotWeight, (*simulation).loseSlot}, {confirmWeight, (*simulation).confirmLSN}, {retryWeight, (*simulation).retryRows},
	}
	total := 0
	for _, event := range events {
		total += event.weight
	}
	index := 0
	for n := s.random.IntN(total); n >= events[index].weight; index++ {
		n -= events[index].weight
	}
	return events[index].run(s)
}

func (s *simulation) commitTransaction() error {
	if s.transactionCount == s.options.transactionCount {
		return nil
	}
	if s.options.waitsAfterCommit && s.lastBarrierLSN > s.releasedBarrierLSN && !s.isChosen(15) {
		s.traceCommit(s.application.commitTouches())
		return nil
	}
	s.transactionCount++
	s.traceCommit(s.application.commitTransaction())
	if s.options.waitsAfterCommit {
		s.sendBarrier()
	}
	return nil
}

func (s *simulation) dispatchCommits() error {
	if !s.service.isCaughtUp() {
		s.service.dispatch(pick(s.random, []int{1, 3, len(s.db.log)}))
	}
	return nil
}

func (s *simulation) addBarrier() error {
	s.sendBarrier()
	return nil
}

func (s *simulation) sendBarrier() {
	c := s.db.begin().commit()
	c.isBarrier = true
	s.lastBarrierLSN = c.lsn
	s.tracef("barrier %d", c.lsn)
}

func (s *simulation) pickLockExpiry() time.Time {
	return s.now.Add(pick(s.random, []time.Duration{10 * time.Millisecond, 300 * time.Millisecond, 1500 * time.Millisecond}))
}

func (s *simulation) lockRow() error {
	t := pick(s.random, s.schema.tables)
	if row := pick(s.random, s.db.tables[t.index]); row != nil {
		s.rowLocks = slices.DeleteFunc(s.rowLocks, func(lock rowLock) bool { return lock.until.Before(s.now) })
		s.rowLocks = append(s.rowLocks, rowLock{t, row.key, s.pickLockExpiry()})
		s.tracef("lock %s %x", t.name, row.key)
	}
	return nil
}

func (s *simulation) lockTable() error {
	t := pick(s.random, s.schema.tables)
	s.tableLocks[t.index] = s.pickLockExpiry()
	s.tracef("lock table %s", t.name)
	return nil
}

func (s *simulation) confirmLSN() error {
	lsn := s.service.scheduler.GetConfirmableLSN()
	s.store.confirmedLSN = max(s.store.confirmedLSN, lsn)
	return s.checkConfirmableLSN(lsn)
}

func (s *simulation) retryRows() error {
	s.service.addRetries()
	return nil
}

func (s *simulation) crash() error {
	s.tracef("crash; the confirmed LSN is %d", s.store.confirmedLSN)
	return errCrash
}

// loseSlot stops the service, and replaces its slot some transactions later.
func (s *simulation) loseSlot() error {
	for range s.random.IntN(4) {
		s.traceCommit(s.application.commitTransaction())
	}
	s.tracef("the slot is lost")
	s.oracle.recordLostSlot()
	for _, c := range s.db.log {
		for _, ch := range c.changes {
			if c.lsn > s.store.confirmedLSN && ch.op == work.Correct {
				s.store.missedCorrections = append(s.store.missedCorrections, ch)
			}
		}
	}
	s.store.confirmedLSN = s.db.lsn
	for _, t := range s.plan.Tables {
		t.State.StreamEpoch++
	}
	for _, t := range s.schema.tables {
		s.application.retireKeys(t, s.getTableStore(t).states)
	}
	return errCrash
}
