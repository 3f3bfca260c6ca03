package simulation

import (
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/work"
)

const maxCells = 4

// model is the specification of promises 1 and 2. It applies one change at a time and recomputes every value from
// the rows whenever it is asked. It shares no code with the engine.
type model struct {
	schema *schema
	// tables goes by tableSpec.index.
	tables [][]*modelRow
	// removed has the rows that the current commit has deleted or given another key. Their children still find them, as they were just before.
	removed []rowView
	// archived has, by account, the postings of frozen rows that were deleted.
	archived balances
	// deletedInGap has the postings of rows that were frozen before a gap and deleted during it, unless another row has taken the key.
	deletedInGap map[cellID]posting
	// isRejected reports whether the database has rejected a cell's result.
	isRejected func(r *modelRow, cell *cellSpec, result datum) bool

	// lsn is that of the current commit.
	lsn uint64
	// memberLSNs has the last commit that changed the set of rows with a value in a foreign key.
	memberLSNs map[childSet]uint64
	// archiveLSN is the last commit that removed a row which posts.
	archiveLSN uint64
	// readLSN is the latest commit that changed anything which has been read since readLSN was reset.
	readLSN uint64
}

type childSet struct {
	reference *columnSpec
	key       datum
}

type modelRow struct {
	table *tableSpec
	*tuple
	// changeLSNs has, by column, the last commit that changed it.
	changeLSNs [maxColumns]uint64
	// cells goes by cellSpec.index.
	cells [maxCells]frozenState
	// hasNewKey keeps the row from thawing while its children follow its key: until the commit ends, or changes a test input of the row or of a child.
	hasNewKey bool
}

// frozenState is the history of a cell with frozen_when.
type frozenState struct {
	// isBlocked is true if the cell passed its test at the end of the last commit, and its script failed.
	isFrozen, isBlocked bool
	// predatesGap is true if the row state had the cell frozen when a gap began, under the key that the row still has.
	predatesGap bool
	value       datum
	posting     posting
	// lsn is the last commit that froze, thawed or corrected the cell.
	lsn uint64
}

func newModel(s *schema, isRejected func(*modelRow, *cellSpec, datum) bool) *model {
	return &model{schema: s, tables: make([][]*modelRow, len(s.tables)), memberLSNs: map[childSet]uint64{}, isRejected: isRejected}
}

func (m *model) clone() *model {
	copied := *m
	copied.removed = slices.Clone(m.removed)
	copied.deletedInGap = nil
	copied.memberLSNs = maps.Clone(m.memberLSNs)
	copied.tables = make([][]*modelRow, len(m.tables))
	for i, rows := range m.tables {
		for _, r := range rows {
			copied.tables[i] = append(copied.tables[i], new(*r))
		}
	}
	return &copied
}

func (m *model) findRow(t *tableSpec, key string) *modelRow {
	for _, r := range m.tables[t.index] {
		if r.key == key {
			return r
		}
	}
	return nil
}

// walkFreezableCells visits each cell that has a frozen_when.
func (m *model) walkFreezableCells(visit func(r *modelRow, cell *cellSpec, state *frozenState)) {
	for _, t := range m.schema.tables {
		for _, cell := range t.cells {
			for i := 0; cell.test != nil && i < len(m.tables[t.index]); i++ {
				r := m.tables[t.index][i]
				visit(r, cell, &r.cells[cell.index])
			}
		}
	}
}

// applyCommit thaws rows after each change, and freezes rows after the last.
func (m *model) applyCommit(c *commit) {
	m.lsn = c.lsn
	var corrections []change
	for _, ch := range c.changes {
		if ch.op == work.Correct {
			corrections = append(corrections, ch)
			continue
		}
		m.applyChange(ch)
		m.thawCells()
	}
	m.removed = nil
	for _, rows := range m.tables {
		for _, r := range rows {
			r.hasNewKey = false
		}
	}
	m.thawCells()
	m.freezeCells()
	for _, ch := range corrections {
		if state := &m.findRow(ch.table, ch.after.key).cells[ch.corrected.cell.index]; state.isFrozen || state.isBlocked {
			*state = frozenState{isFrozen: true, value: ch.after.values[ch.corrected.index], lsn: m.lsn}
		}
	}
}

func (m *model) applyChange(ch change) {
	t := ch.table
	switch ch.op {
	case work.Insert:
		r := &modelRow{table: t, tuple: ch.after}
		m.tables[t.index] = append(m.tables[t.index], r)
		m.recordChanges(r, nil, ch.after)
		m.recordNewKey(r)
		m.endCascades(t, ch.after)
	case work.Update:
		r := m.findRow(t, ch.before.key)
		if slices.ContainsFunc(t.references, func(c *columnSpec) bool { return ch.before.values[c.target.index] != ch.after.values[c.target.index] }) {
			m.recordRemoval(r)
			r.hasNewKey = r.hasNewKey || ch.before.key != ch.after.key
		}
		r.tuple = ch.after
		m.recordChanges(r, ch.before, ch.after)
		if ch.before.key != ch.after.key {
			m.recordNewKey(r)
		}
		if slices.ContainsFunc(t.columns, func(c *columnSpec) bool {
			return c.isTestInput && ch.before.values[c.index] != ch.after.values[c.index]
		}) {
			r.hasNewKey = false
			m.endCascades(t, ch.after)
		}
	case work.Delete:
		m.endCascades(t, ch.before)
		m.deleteRow(m.findRow(t, ch.before.key))
	case work.Truncate:
		for _, r := range slices.Clone(m.tables[t.index]) {
			m.deleteRow(r)
		}
	}
}

// endCascades follows a change of a child that no cascade makes, so that its parents can thaw again.
func (m *model) endCascades(t *tableSpec, child *tuple) {
	for _, c := range t.columns {
		if c.target == nil || !slices.ContainsFunc(t.columns, isTestInput) {
			continue
		}
		for _, parent := range m.tables[c.target.table.index] {
			parent.hasNewKey = parent.hasNewKey && parent.values[c.target.index] != child.values[c.index]
		}
	}
}

func (m *model) deleteRow(r *modelRow) {
	t := r.table
	if len(t.references) > 0 {
		m.recordRemoval(r)
	}
	for _, cell := range t.cells {
		if cell.post != nil {
			m.archiveLSN = m.lsn
		}
		if state := r.cells[cell.index]; state.isFrozen && cell.post != nil {
			m.archived[state.posting.account] += state.posting.amount
			if state.predatesGap && m.deletedInGap != nil {
				m.deletedInGap[cellID{cell, r.key}] = state.posting
			}
		}
	}
	m.tables[t.index] = slices.DeleteFunc(m.tables[t.index], func(other *modelRow) bool { return other == r })
	m.recordChanges(r, r.tuple, nil)
}

// recordNewKey follows a change that a rescan cannot trace back to the row's state.
func (m *model) recordNewKey(r *modelRow) {
	for _, cell := range r.table.cells {
		r.cells[cell.index].predatesGap = false
		delete(m.deletedInGap, cellID{cell, r.key})
	}
}

func (m *model) recordRemoval(r *modelRow) {
	before := m.clone()
	m.removed = append(m.removed, rowView{before, before.findRow(r.table, r.key)})
}

// recordChanges updates changeLSNs and memberLSNs. A row with another key counts as changed in every column.
func (m *model) recordChanges(r *modelRow, before, after *tuple) {
	isReplaced := before == nil || after == nil || before.key != after.key
	for _, c := range r.table.columns {
		if !isReplaced && before.values[c.index] == after.values[c.index] {
			continue
		}
		r.changeLSNs[c.index] = m.lsn
		// A rescan may evaluate a row before it finds the row's new parent. The row then thaws, and freezes again as uncertain.
		for i := 0; c.target != nil && i < len(r.cells); i++ {
			r.cells[i].predatesGap = false
		}
		for _, version := range [...]*tuple{before, after} {
			if version != nil && c.target != nil {
				m.memberLSNs[childSet{c, version.values[c.index]}] = m.lsn
			}
		}
	}
}

func (m *model) thawCells() {
	m.walkFreezableCells(func(r *modelRow, cell *cellSpec, state *frozenState) {
		if (state.isFrozen || state.isBlocked) && !r.hasNewKey && !cell.test(rowView{m, r}) {
			*state = frozenState{lsn: m.lsn}
		}
	})
}

func (m *model) freezeCells() {
	m.walkFreezableCells(func(r *modelRow, cell *cellSpec, state *frozenState) {
		view := rowView{m, r}
		if state.isFrozen || !cell.test(view) {
			return
		}
		frozen := frozenState{lsn: m.lsn}
		if cell.compute != nil {
			frozen.value = cell.compute(view)
		} else {
			frozen.posting = cell.post(view)
		}
		frozen.isBlocked = frozen.value == failed
		frozen.isFrozen = !frozen.isBlocked
		*state = frozen
	})
}
