package simulation

import "slices"

// rowView is a row of the model as a script sees it. Its row is nil for a missing parent, whose columns are NULL.
type rowView struct {
	model *model
	row   *modelRow
}

func (m *model) recordRead(lsn uint64) { m.readLSN = max(m.readLSN, lsn) }

func (v rowView) get(column string) datum {
	if v.row == nil {
		return null
	}
	return v.getColumn(v.row.table.getColumn(column))
}

func (v rowView) getColumn(c *columnSpec) datum {
	if c.cell == nil {
		v.model.recordRead(v.row.changeLSNs[c.index])
		return v.row.values[c.index]
	}
	v.model.recordRead(v.row.changeLSNs[0])
	if state := v.getFrozenState(c.cell); state.isFrozen {
		return state.value
	}
	result := c.cell.compute(v)
	if v.model.isRejected(v.row, c.cell, result) {
		return failed
	}
	return result
}

func (v rowView) getFrozenState(cell *cellSpec) *frozenState {
	state := &v.row.cells[cell.index]
	v.model.recordRead(state.lsn)
	return state
}

// getParent follows a foreign key. A parent that the current commit has removed is found unless another row has its key.
func (v rowView) getParent(reference string) rowView {
	if v.row == nil {
		return v
	}
	c := v.row.table.getColumn(reference)
	key := v.getColumn(c)
	isParent := func(r *modelRow) bool { return r.table == c.target.table && r.values[c.target.index] == key }
	rows := v.model.tables[c.target.table.index]
	if i := slices.IndexFunc(rows, isParent); i >= 0 {
		v.model.recordRead(rows[i].changeLSNs[c.target.index])
		return rowView{v.model, rows[i]}
	}
	for _, removed := range slices.Backward(v.model.removed) {
		if isParent(removed.row) {
			return removed
		}
	}
	return rowView{model: v.model}
}

func (v rowView) walkChildren(table string, visit func(child rowView)) {
	references := v.row.table.references
	c := references[slices.IndexFunc(references, func(c *columnSpec) bool { return c.table.name == table })]
	key := v.getColumn(c.target)
	v.model.recordRead(v.model.memberLSNs[childSet{c, key}])
	for _, r := range v.model.tables[c.table.index] {
		if r.values[c.index] == key {
			visit(rowView{v.model, r})
		}
	}
}

func (v rowView) count(table string) (rowCount datum) {
	v.walkChildren(table, func(rowView) { rowCount++ })
	return rowCount
}

func (v rowView) sum(table, column string) (total datum) {
	v.walkChildren(table, func(child rowView) { total = add(total, coalesce(child.get(column), 0)) })
	return total
}

func (v rowView) min(table, column string) datum {
	least := null
	v.walkChildren(table, func(child rowView) {
		if d := child.get(column); d != null {
			least = combine(coalesce(least, d), d, func(a, b datum) datum { return min(a, b) })
		}
	})
	return least
}

func (v rowView) getBalance(account datum) datum { return v.model.getBalances()[account] }

// maxAccounts bounds the account numbers that scripts post to.
const maxAccounts = 5

type balances [maxAccounts]datum

// getBalances returns what all rows post, and what deleted frozen rows have posted.
func (m *model) getBalances() balances {
	totals := m.archived
	m.recordRead(m.archiveLSN)
	for _, t := range m.schema.tables {
		for _, cell := range t.cells {
			for i := 0; cell.post != nil && i < len(m.tables[t.index]); i++ {
				view := rowView{m, m.tables[t.index][i]}
				m.recordRead(view.row.changeLSNs[0])
				state := view.getFrozenState(cell)
				p := state.posting
				if !state.isFrozen {
					p = cell.post(view)
				}
				totals[p.account] += p.amount
			}
		}
	}
	return totals
}
