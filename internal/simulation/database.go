package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/work"
)

const maxTables, maxColumns = 8, 10

// tuple is one version of a row. It is immutable once it is in a table.
type tuple struct {
	key    string
	values [maxColumns]datum
	xmin   uint32
}

// snapshot has the rows of each table in key order, by tableSpec.index. A transaction copies what it changes.
type snapshot [][]*tuple

func (s snapshot) search(t *tableSpec, key string) (index int, isFound bool) {
	return slices.BinarySearchFunc(s[t.index], key, func(row *tuple, key string) int { return strings.Compare(row.key, key) })
}

func (s snapshot) find(t *tableSpec, key string) *tuple {
	if i, isFound := s.search(t, key); isFound {
		return s[t.index][i]
	}
	return nil
}

// listMatches returns the rows that have the value d in column c.
func (s snapshot) listMatches(c *columnSpec, d datum) []*tuple {
	return slices.DeleteFunc(slices.Clone(s[c.table.index]), func(row *tuple) bool { return row.values[c.index] != d })
}

// change is what one statement does to one row, or a Truncate.
type change struct {
	op    work.Op
	table *tableSpec
	// before is nil for an Insert, and after for a Delete.
	before, after *tuple
	// corrected is the column of a Correct.
	corrected *columnSpec
	// truncateCount is set for a Truncate. It is the table's entry in database.truncateCounts afterwards.
	truncateCount int
}

// isMove reports whether the change is an update that the stream gives as a delete and an insert.
func (ch *change) isMove() bool {
	return ch.op == work.Update && ch.table.isPartitioned && ch.before.values[1] != ch.after.values[1]
}

func (ch *change) String() string {
	name := [...]string{work.Insert: "insert", work.Update: "update", work.Delete: "delete", work.Truncate: "truncate", work.Correct: "correct"}[ch.op]
	text := name + " " + ch.table.name
	if ch.before != nil {
		text += " " + ch.table.describeRow(ch.before)
	}
	for _, c := range ch.table.columns {
		if ch.after != nil && (ch.before == nil && c.cell == nil || ch.before != nil && ch.before.values[c.index] != ch.after.values[c.index]) {
			text += fmt.Sprintf(" %s=%s", c.name, ch.after.values[c.index])
		}
	}
	return text
}

func (t *tableSpec) describeRow(row *tuple) string {
	return fmt.Sprint(row.values[:len(t.getKeyColumns())])
}

// commit is a transaction in the log.
type commit struct {
	xid     uint32
	lsn     uint64
	changes []change
	// isWriteBack is true of the service's own transaction, and hasSideEffects if that can have changed more than computed columns.
	isWriteBack, hasSideEffects bool
	// isBarrier is true of a call of steel.wait.
	isBarrier bool
}

// database is the application's tables and the commit log.
type database struct {
	schema *schema
	tables snapshot
	log    []*commit
	// lsn is the end of the WAL.
	lsn     uint64
	lastXID uint32
	// truncateCounts goes by tableSpec.index. It stands for the files that store a table.
	truncateCounts []int
}

func newDatabase(s *schema) *database {
	return &database{schema: s, tables: make(snapshot, len(s.tables)), lsn: 10, lastXID: 100, truncateCounts: make([]int, len(s.tables))}
}

// transaction runs alone from begin to commit, so transactions are serializable, and become visible in commit order.
type transaction struct {
	db      *database
	xid     uint32
	tables  snapshot
	changes []change
}

func (db *database) begin() *transaction {
	db.lastXID++
	return &transaction{db: db, xid: db.lastXID, tables: slices.Clone(db.tables)}
}

func (tx *transaction) commit() *commit {
	db := tx.db
	db.tables = tx.tables
	db.lsn += 10
	c := &commit{xid: tx.xid, lsn: db.lsn, changes: tx.changes}
	db.log = append(db.log, c)
	for i, ch := range c.changes {
		if ch.op == work.Truncate {
			db.truncateCounts[ch.table.index]++
			c.changes[i].truncateCount = db.truncateCounts[ch.table.index]
		}
	}
	return c
}

func encodeKey(d datum) string {
	if d == null {
		return ""
	}
	return string(rowkey.AppendInteger(nil, int64(d)))
}

func (t *tableSpec) encodeRowKey(row *tuple) (key string) {
	for _, c := range t.getKeyColumns() {
		key += encodeKey(row.values[c.index])
	}
	return key
}

func (t *tableSpec) generateColumns(values *[maxColumns]datum) {
	for _, c := range t.columns {
		if c.factors != nil {
			values[c.index] = multiply(values[c.factorIndexes[0]], values[c.factorIndexes[1]])
		}
	}
}

// replace removes the row before and adds the row after, either of which may be nil.
func (tx *transaction) replace(op work.Op, t *tableSpec, before, after *tuple) {
	tx.tables[t.index] = slices.DeleteFunc(slices.Clone(tx.tables[t.index]), func(row *tuple) bool { return row == before })
	if after != nil {
		after.xmin = tx.xid
		after.key = t.encodeRowKey(after)
		t.generateColumns(&after.values)
		index, _ := tx.tables.search(t, after.key)
		tx.tables[t.index] = slices.Insert(tx.tables[t.index], index, after)
	}
	tx.changes = append(tx.changes, change{op: op, table: t, before: before, after: after})
}

func (tx *transaction) insert(t *tableSpec, row tuple) { tx.replace(work.Insert, t, nil, &row) }

// update replaces a row. Every foreign key is ON UPDATE CASCADE.
func (tx *transaction) update(t *tableSpec, before *tuple, after tuple) {
	tx.replace(work.Update, t, before, &after)
	tx.cascade(t, before, func(reference *columnSpec, child *tuple) {
		if key := after.values[reference.target.index]; key != child.values[reference.index] {
			tx.set(reference, child, key)
		}
	})
}

func (tx *transaction) set(c *columnSpec, row *tuple, d datum) {
	after := *row
	after.values[c.index] = d
	tx.update(c.table, row, after)
}

// delete removes a row. A nullable foreign key is ON DELETE SET NULL, and any other ON DELETE CASCADE.
func (tx *transaction) delete(t *tableSpec, row *tuple) {
	tx.replace(work.Delete, t, row, nil)
	tx.cascade(t, row, func(reference *columnSpec, child *tuple) {
		if reference.isNullable {
			tx.set(reference, child, null)
		} else {
			tx.delete(reference.table, child)
		}
	})
}

func (tx *transaction) cascade(t *tableSpec, parent *tuple, action func(reference *columnSpec, child *tuple)) {
	for _, reference := range t.references {
		for _, child := range tx.tables.listMatches(reference, parent.values[reference.target.index]) {
			action(reference, child)
		}
	}
}

// truncate is TRUNCATE CASCADE, which logs the table that it names first.
func (tx *transaction) truncate(t *tableSpec) {
	tx.tables[t.index] = nil
	tx.changes = append(tx.changes, change{op: work.Truncate, table: t})
	for _, reference := range t.references {
		tx.truncate(reference.table)
	}
}

// incrementFirstRow is the statement of a trigger that changes another table.
func (tx *transaction) incrementFirstRow(table, column string) {
	t := tx.db.schema.getTable(table)
	if rows := tx.tables[t.index]; len(rows) > 0 {
		c := t.getColumn(column)
		tx.set(c, rows[0], rows[0].values[c.index]+1)
	}
}
