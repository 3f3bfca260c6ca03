package simulation

import (
	"math/rand/v2"
	"slices"

	"github.com/pgsteel/pgsteel/internal/work"
)

// application makes random transactions that satisfy the schema's constraints.
type application struct {
	random *rand.Rand
	db     *database
	// statements has each enabled kind of statement as often as its weight says.
	statements       []statement
	maxStatements    int
	makesCorrections bool
	// retiredKeys are not used again.
	retiredKeys map[retiredKey]bool
	tx          *transaction
}

type retiredKey struct {
	table *tableSpec
	key   string
}

type statement func(a *application, t *tableSpec)

// newApplication enables a random subset of the rarer statements, so that some seeds combine a few of them often.
func newApplication(random *rand.Rand, db *database) *application {
	a := &application{random: random, db: db, retiredKeys: map[retiredKey]bool{}, maxStatements: pick(random, []int{1, 2, 4, 6}), makesCorrections: random.IntN(3) == 0}
	a.statements = slices.Concat(slices.Repeat([]statement{(*application).updateInput}, 6), slices.Repeat([]statement{(*application).insertRow}, 2))
	for _, optional := range []statement{(*application).deleteRow, (*application).deleteRow, (*application).changeKey, (*application).reparentRow,
		(*application).reissueRow, (*application).toggleTestInput, (*application).toggleTestInput, (*application).saveWholeRow, (*application).updateAllRows,
		(*application).touchRow, (*application).insertChildFirst, (*application).replaceRow} {
		if random.IntN(2) == 0 {
			a.statements = append(a.statements, optional)
		}
	}
	if random.IntN(8) == 0 {
		a.statements = append(a.statements, (*application).truncateTable)
	}
	return a
}

func pick[E any](random *rand.Rand, list []E) (element E) {
	if len(list) == 0 {
		return element
	}
	return list[random.IntN(len(list))]
}

// populate commits the first rows of a table.
func (a *application) populate(t *tableSpec) *commit {
	a.tx = a.db.begin()
	for range t.maxRows - a.random.IntN(t.maxRows/2+1) {
		a.insertRow(t)
	}
	return a.tx.commit()
}

func (a *application) commitTransaction() *commit {
	a.tx = a.db.begin()
	for range 1 + a.random.IntN(a.maxStatements) {
		pick(a.random, a.statements)(a, pick(a.random, a.db.schema.tables))
	}
	if a.makesCorrections && a.random.IntN(3) == 0 {
		a.correctFrozenValue(pick(a.random, a.db.schema.tables))
	}
	return a.tx.commit()
}

// commitTouches updates rows and changes none of their values.
func (a *application) commitTouches() *commit {
	a.tx = a.db.begin()
	t := pick(a.random, a.db.schema.tables)
	for range 1 + a.random.IntN(3) {
		a.touchRow(t)
	}
	return a.tx.commit()
}

func (a *application) pickRow(t *tableSpec) *tuple { return pick(a.random, a.tx.tables[t.index]) }

func (a *application) pickColumn(t *tableSpec, isEligible func(*columnSpec) bool) *columnSpec {
	return pick(a.random, slices.DeleteFunc(slices.Clone(t.columns), func(c *columnSpec) bool { return !isEligible(c) }))
}

func isPlainInput(c *columnSpec) bool { return c.limit > 0 }
func isTestInput(c *columnSpec) bool  { return c.isTestInput }

// pickValue returns a value that column c may be set to, or failed if there is none.
func (a *application) pickValue(c *columnSpec) datum {
	switch {
	case c.isUnique:
		return a.pickUnusedValue(c)
	case c.cell != nil || c.factors != nil || c.isNullable && a.random.IntN(6) == 0:
		return null
	case c.target == nil:
		return datum(a.random.Int64N(int64(c.limit)))
	}
	if parent := a.pickRow(c.target.table); parent != nil {
		return parent.values[c.target.index]
	}
	return failed
}

// pickUnusedValue draws from a small range, so that keys are used again.
func (a *application) pickUnusedValue(c *columnSpec) datum {
	d := datum(1 + a.random.IntN(c.table.maxRows+3))
	for len(a.tx.tables.listMatches(c, d)) > 0 {
		d++
	}
	return d
}

// retireKeys follows a lost slot. A frozen row that has vanished in the gap would come back with its values if its key were used again.
func (a *application) retireKeys(t *tableSpec, states map[string][]byte) {
	for key := range states {
		if a.db.tables.find(t, key) == nil {
			a.retiredKeys[retiredKey{t, key}] = true
		}
	}
}

func (a *application) isRetired(t *tableSpec, row *tuple) bool {
	return a.retiredKeys[retiredKey{t, t.encodeRowKey(row)}] && a.tx.tables.find(t, t.encodeRowKey(row)) == nil
}

// newRow returns a row that t has capacity for, or nil.
func (a *application) newRow(t *tableSpec) *tuple {
	if len(a.tx.tables[t.index]) >= t.maxRows {
		return nil
	}
	row := &tuple{}
	for _, c := range t.columns {
		row.values[c.index] = a.pickValue(c)
	}
	if slices.Contains(row.values[:], failed) || a.resemblesMove(t, row) || a.isRetired(t, row) {
		return nil
	}
	return row
}

// resemblesMove reports whether inserting the row now would log what a move between partitions does.
func (a *application) resemblesMove(t *tableSpec, row *tuple) bool {
	deleted := getLastDeleted(a.tx.changes, t)
	return t.isPartitioned && deleted != nil && deleted.values[0] == row.values[0]
}

func (a *application) insertRow(t *tableSpec) {
	if row := a.newRow(t); row != nil {
		a.tx.insert(t, *row)
	}
}

// insertChildFirst inserts a child before its parent, as a deferred foreign key allows.
func (a *application) insertChildFirst(t *tableSpec) {
	reference := pick(a.random, t.references)
	if reference == nil {
		return
	}
	parent, child := a.newRow(t), a.newRow(reference.table)
	if parent != nil && child != nil {
		child.values[reference.index] = parent.values[reference.target.index]
		a.tx.insert(reference.table, *child)
		a.tx.insert(t, *parent)
	}
}

func (a *application) deleteRow(t *tableSpec) {
	if row := a.pickRow(t); row != nil {
		a.tx.delete(t, row)
	}
}

// replaceRow deletes a row and inserts another with the same key.
func (a *application) replaceRow(t *tableSpec) {
	old := a.pickRow(t)
	if old == nil {
		return
	}
	a.tx.delete(t, old)
	if row := a.newRow(t); row != nil {
		copy(row.values[:len(t.getKeyColumns())], old.values[:])
		a.tx.insert(t, *row)
	}
}

func (a *application) setRandomValue(c *columnSpec, row *tuple) {
	if c == nil || row == nil {
		return
	}
	after := *row
	after.values[c.index] = a.pickValue(c)
	if after.values[c.index] == failed || a.isRetired(c.table, &after) {
		return
	}
	// If a write-back found another row under the old key, the service could not tell a move from an unrelated delete and insert.
	if c.table.isPartitioned && c.table.encodeRowKey(&after) != row.key {
		a.retiredKeys[retiredKey{c.table, row.key}] = true
	}
	a.tx.update(c.table, row, after)
}

func (a *application) updateInput(t *tableSpec) {
	a.setRandomValue(a.pickColumn(t, isPlainInput), a.pickRow(t))
}

func (a *application) toggleTestInput(t *tableSpec) {
	a.setRandomValue(a.pickColumn(t, isTestInput), a.pickRow(t))
}

func (a *application) changeKey(t *tableSpec) {
	a.setRandomValue(a.pickColumn(t, func(c *columnSpec) bool { return c.isUnique }), a.pickRow(t))
}

func (a *application) reparentRow(t *tableSpec) {
	a.setRandomValue(a.pickColumn(t, func(c *columnSpec) bool { return c.target != nil }), a.pickRow(t))
}

func (a *application) updateAllRows(t *tableSpec) {
	c := a.pickColumn(t, isPlainInput)
	for _, row := range a.tx.tables[t.index] {
		a.setRandomValue(c, row)
	}
}

func (a *application) touchRow(t *tableSpec) {
	if row := a.pickRow(t); row != nil {
		a.tx.update(t, row, *row)
	}
}

// reissueRow reopens a row, changes an input of any table, and closes the row again.
func (a *application) reissueRow(t *tableSpec) {
	c, row := a.pickColumn(t, isTestInput), a.pickRow(t)
	if c == nil || row == nil {
		return
	}
	a.tx.set(c, row, 0)
	a.updateInput(pick(a.random, a.db.schema.tables))
	if reopened := a.tx.tables.find(t, row.key); reopened != nil {
		a.tx.set(c, reopened, max(row.values[c.index], 1))
	}
}

// saveWholeRow overwrites the computed columns, as an ORM does. In a partitioned table that would make a later move ambiguous.
func (a *application) saveWholeRow(t *tableSpec) {
	row := a.pickRow(t)
	if row == nil || t.isPartitioned {
		return
	}
	saved := *row
	for _, c := range t.columns {
		if c.cell != nil {
			saved.values[c.index] = pick(a.random, []datum{null, 0, 1})
		}
	}
	a.tx.update(t, row, saved)
}

func (a *application) truncateTable(t *tableSpec) { a.tx.truncate(t) }

// minCorrectedValue is above every result of a script.
const minCorrectedValue datum = 100_000

// correctFrozenValue calls steel.set_frozen_value. The stream gives a correction after the other changes of its commit.
func (a *application) correctFrozenValue(t *tableSpec) {
	c, row := a.pickColumn(t, func(c *columnSpec) bool { return c.cell != nil && c.cell.test != nil }), a.pickRow(t)
	if c == nil || row == nil || t.isPartitioned {
		return
	}
	a.tx.set(c, row, minCorrectedValue+datum(a.random.IntN(1000)))
	a.tx.changes = append(a.tx.changes, change{op: work.Correct, table: t, before: row, after: a.tx.tables.find(t, row.key), corrected: c})
}
