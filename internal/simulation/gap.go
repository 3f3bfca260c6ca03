package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/work"
)

// gap lasts from a lost slot, or from the registration of the scripts, until history is exact again.
// The model then takes over the frozen values of the row state, each of which must be right or listed as uncertain.
type gap struct {
	// registrationLSN is not 0 if the gap began with the registration. No value is promised for a row that froze at or before it.
	registrationLSN uint64
	// before is what was frozen at each loss of the slot. A row that thaws and freezes again unseen keeps its value.
	before []storedHistory
	// minArchived is what deleted frozen rows had posted at the first loss.
	minArchived balances
}

type cellID struct {
	cell *cellSpec
	key  string
}

// storedHistory is what the row state has of frozen rows, in the model's terms.
type storedHistory struct {
	cells       map[cellID]frozenState
	isUncertain map[cellID]bool
	// archived sums the postings of the rows that are gone.
	archived balances
}

func (s *simulation) readStoredHistory() storedHistory {
	history := storedHistory{cells: map[cellID]frozenState{}, isUncertain: map[cellID]bool{}}
	s.walkStates(func(t *plan.Table, key string, state *rowstate.State) {
		cells := s.schema.getSpec(t).cells
		for _, source := range state.Sources {
			id := cellID{cells[slices.IndexFunc(cells, func(cell *cellSpec) bool { return cell.name == t.GetSource(source.ID).Name })], key}
			history.archived.addPostings(source.ArchivedPostings)
			if source.Has(rowstate.Detached) {
				history.archived.addPostings(source.Postings)
			}
			history.cells[id] = toFrozenState(&source, id.cell)
			history.isUncertain[id] = s.store.tables[t.Index].uncertain[sourceID{key, source.ID}]
		}
	})
	return history
}

func toFrozenState(source *rowstate.Source, cell *cellSpec) frozenState {
	state := frozenState{isFrozen: source.Phase == rowstate.Frozen, isBlocked: source.Phase == rowstate.FreezeBlocked}
	switch {
	case state.isFrozen && cell.compute != nil:
		state.value = toDatum(source.Value)
	case state.isFrozen && len(source.Postings) > 0:
		state.posting = posting{getAccountNumber(source.Postings[0].Account), toDatum(source.Postings[0].Amount)}
	}
	return state
}

func (state frozenState) String() string {
	switch {
	case state.isFrozen:
		return fmt.Sprintf("frozen at the value %s and posting %v", state.value, state.posting)
	case state.isBlocked:
		return "blocked"
	}
	return "open"
}

func (state frozenState) equals(other frozenState) bool {
	return state.isFrozen == other.isFrozen && state.isBlocked == other.isBlocked && (!state.isFrozen ||
		state.value == other.value && (state.posting == other.posting || state.posting.amount == 0 && other.posting.amount == 0))
}

// recordLostSlot follows the loss of every commit that is not applied yet.
func (o *oracle) recordLostSlot() {
	stored := o.sim.readStoredHistory()
	if o.gap == nil {
		o.gap = &gap{minArchived: o.model.archived}
		o.model.deletedInGap = map[cellID]posting{}
		// A commit that is applied in part may have thawed a row, or deleted it.
		o.model.walkFreezableCells(func(r *modelRow, cell *cellSpec, state *frozenState) {
			state.predatesGap = state.isFrozen && state.equals(stored.cells[cellID{cell, r.key}])
		})
	}
	o.gap.before = append(o.gap.before, stored)
	o.lostLSN = o.sim.db.lsn
}

// isHistoryExact reports whether all scripts are live, and all that a rescan has found is processed.
func (s *simulation) isHistoryExact() bool {
	return len(s.store.missedCorrections) == 0 && !slices.ContainsFunc(s.plan.Tables, func(t *plan.Table) bool { return t.State.RescanPhase != "" }) &&
		!slices.ContainsFunc(s.plan.Cells, func(c *plan.Cell) bool { return c.Bound.State != script.Live }) &&
		!slices.ContainsFunc(s.store.queue, func(chunk work.Chunk) bool { return chunk.Kind == work.Freezing || chunk.IsBackfill })
}

// wasFrozenBefore reports whether some row had this state of a cell when a slot was lost.
func (g *gap) wasFrozenBefore(cell *cellSpec, state frozenState) bool {
	for _, history := range g.before {
		for id, earlier := range history.cells {
			if id.cell == cell && earlier.isFrozen && earlier.equals(state) {
				return true
			}
		}
	}
	return false
}

// closeGap checks the frozen rows, and has the model continue from them.
func (o *oracle) closeGap() (err error) {
	g, stored := o.gap, o.sim.readStoredHistory()
	o.gap = nil
	o.sim.tracef("the gap is closed")
	hasOtherBalances := o.model.getBalances() != o.sim.getBalances()
	o.model.walkFreezableCells(func(r *modelRow, cell *cellSpec, expected *frozenState) {
		id := cellID{cell, r.key}
		actual := stored.cells[id]
		// A missed correction is applied after the rescans, to whichever row then has its key.
		isExcused := expected.lsn <= g.registrationLSN || actual.value >= minCorrectedValue || stored.isUncertain[id] || g.wasFrozenBefore(cell, actual) || hasOtherBalances && strings.Contains(cell.script, "quantity-balance")
		passesTest := expected.isFrozen || expected.isBlocked
		if err == nil && (passesTest != (actual.isFrozen || actual.isBlocked) || !isExcused && !actual.equals(*expected)) {
			err = fmt.Errorf("after a gap, %s and not listed as uncertain", describeMismatch(r, cell, actual, *expected))
		}
		actual.lsn = expected.lsn
		*expected = actual
	})
	for _, p := range o.model.deletedInGap {
		g.minArchived[p.account] += p.amount
	}
	for account := range stored.archived {
		if err == nil && stored.archived[account] < g.minArchived[account] {
			err = fmt.Errorf("after a gap, deleted frozen rows post %v, expected at least %v", stored.archived, g.minArchived)
		}
	}
	o.model.archived, o.model.deletedInGap = stored.archived, nil
	return err
}

func describeMismatch(r *modelRow, cell *cellSpec, actual, expected frozenState) string {
	return fmt.Sprintf("%s.%s of row %s is %s, expected %s", r.table.name, cell.name, r.table.describeRow(r.tuple), actual, expected)
}

// compareFrozenCells checks that the row state and the model have the same frozen rows and values.
func (o *oracle) compareFrozenCells() (err error) {
	stored := o.sim.readStoredHistory()
	o.model.walkFreezableCells(func(r *modelRow, cell *cellSpec, expected *frozenState) {
		id := cellID{cell, r.key}
		switch {
		case err != nil:
		case !stored.cells[id].equals(*expected):
			err = fmt.Errorf("in the row state, %s", describeMismatch(r, cell, stored.cells[id], *expected))
		case stored.isUncertain[id] && o.lostLSN == 0:
			err = fmt.Errorf("%s.%s of row %s is listed as uncertain, and no slot was lost", r.table.name, cell.name, r.table.describeRow(r.tuple))
		}
	})
	return err
}
