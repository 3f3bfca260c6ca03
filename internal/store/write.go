package store

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/relation"
)

func wrapWriteError(err error) error { return &WriteError{Err: err} }

// BeginWrite starts a transaction that fails unless this service is still the leader.
func (p *Pipeline) BeginWrite() {
	p.addControl("BEGIN")
	p.addStatement(statement{rowCount: 1}, "SELECT steel.fence($1), "+forceIndexScanSQL, p.conn.Token)
}

// BeginWriteAt is BeginWrite followed by SaveAppliedPositions, which checks the leadership itself.
func (p *Pipeline) BeginWriteAt(positions []TablePosition) {
	p.addControl("BEGIN")
	p.addControl("SELECT " + forceIndexScanSQL)
	p.SaveAppliedPositions(positions...)
}

// ReadXID finds the open transaction's id, as the stream will give it.
func (p *Pipeline) ReadXID(xid *uint32) {
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		*xid = uint32(decodeInt64(row[0]))
		return nil
	}}, "SELECT pg_catalog.pg_current_xact_id()")
}

// EmitMarker makes sure that the stream delivers the open transaction, even if it changes no published row.
func (p *Pipeline) EmitMarker() {
	p.Exec("SELECT pg_catalog.pg_logical_emit_message(true, 'steel.mark', '')")
}

// BeginUserWrites lets users' triggers and constraints see the database's own settings. hasTriggers must be what LockForWrite found.
func (p *Pipeline) BeginUserWrites(hasTriggers bool) {
	p.unpinSettings()
	if hasTriggers {
		p.resetPlannerSettings()
	}
}

// EndUserWrites fires the constraints that were deferred, and then lifts the statement timeout.
func (p *Pipeline) EndUserWrites(hasTriggers bool) {
	p.addStatement(statement{rowCount: 1, wrapError: wrapWriteError}, "SET CONSTRAINTS ALL IMMEDIATE")
	p.addStatement(statement{rowCount: 1}, "SELECT pg_catalog.set_config('statement_timeout', '0', true)")
	if hasTriggers {
		p.addControl("SELECT " + forceIndexScanSQL)
	}
}

// SetTimeouts limits the rest of the transaction's statements, and their waits for each lock. A statementTimeout of 0 sets no limit.
func (p *Pipeline) SetTimeouts(statementTimeout, lockTimeout time.Duration) {
	toMilliseconds := func(d time.Duration) int32 { return int32((d + time.Millisecond - 1) / time.Millisecond) }
	p.addStatement(statement{rowCount: 1}, "SELECT pg_catalog.set_config('statement_timeout', $1::int4::text, true), pg_catalog.set_config('lock_timeout', $2::int4::text, true)",
		toMilliseconds(statementTimeout), toMilliseconds(lockTimeout))
}

// UpdateUnchangedRows writes the rows that are unchanged since they were read and are not locked. The table must be locked.
func (p *Pipeline) UpdateUnchangedRows(t *relation.Table, writes []*relation.Write, hasTriggers bool) {
	var params arrayParams
	p.addUpdate(t, &params, writes, !hasTriggers && !t.Partitioned, buildWritableCondition(t, &params, writes))
}

// LockRows locks rows by key, in the order given, and calls each for those that it has locked. It sets IsMissing of those that no longer exist.
// Unless waits is true it skips the rows that others have locked.
func (p *Pipeline) LockRows(t *relation.Table, writes []*relation.Write, shouldWait bool, each func(i int)) {
	var params arrayParams
	find := fmt.Sprintf("SELECT FROM %s t WHERE %s", QuoteTable(t), buildKeyCondition(t, &params, writes))
	params.addIndexColumn(len(writes))
	list := fmt.Sprintf("EXISTS (%s FOR NO KEY UPDATE SKIP LOCKED), EXISTS (%[1]s OFFSET 0)", find)
	if shouldWait {
		list = fmt.Sprintf("EXISTS (%s FOR NO KEY UPDATE), false", find)
	}
	p.addStatement(statement{rowCount: len(writes), wrapError: wrapWriteError, each: func(row [][]byte) error {
		i, isLocked := int(decodeInt32(row[0])), row[1][0] == 1
		writes[i].IsMissing = !isLocked && row[2][0] == 0
		if isLocked {
			each(i)
		}
		return nil
	}}, fmt.Sprintf("SELECT u.i, %s FROM %s", list, &params), params.args...)
}

// UpdateLockedRows writes rows that the transaction has locked, even if they have changed since they were read.
func (p *Pipeline) UpdateLockedRows(t *relation.Table, writes []*relation.Write) {
	var params arrayParams
	p.addUpdate(t, &params, writes, false, buildKeyCondition(t, &params, writes))
}

// buildWritableCondition returns the condition for rows that are unchanged since they were read and that no other transaction has locked.
func buildWritableCondition(t *relation.Table, params *arrayParams, writes []*relation.Write) string {
	var locate, same string
	if t.Partitioned {
		locate, same = buildKeyCondition(t, params, writes), "l.tableoid = t.tableoid AND "
		for _, c := range t.Key {
			// Only the key lets the planner go straight to the row's partition.
			name := pgx.Identifier{c.Name}.Sanitize()
			same += "l." + name + " = t." + name + " AND "
		}
	} else {
		locate = "t.ctid = u.tid"
		tids := params.addArray("tid", pgoid.TID, "tid")
		for _, w := range writes {
			tids.Bytes(w.Row.TID[:])
		}
	}
	versions := params.addArray("version", pgoid.XID, "xid")
	for _, w := range writes {
		versions.Int32(int32(w.Row.Xmin))
	}
	// A row with no xmax has no lock, so it is updated without locking it first.
	return fmt.Sprintf(`%s AND CASE WHEN t.xmin <> u.version THEN false WHEN t.xmax = '0'::xid THEN true
		ELSE EXISTS (SELECT FROM %s l WHERE %sl.ctid = t.ctid FOR NO KEY UPDATE SKIP LOCKED) END`, locate, QuoteTable(t), same)
}

func buildKeyCondition(t *relation.Table, params *arrayParams, writes []*relation.Write) string {
	keys := make([]string, len(writes))
	for i, w := range writes {
		keys[i] = w.Key
	}
	return buildKeyEquality(t.KeyCodec, buildKeyColumns(t), params.addKeys(t.KeyCodec, "k", keys))
}

// addUpdate adds the UPDATE of writes. isSimple means that it fires no trigger and has only one possible plan.
func (p *Pipeline) addUpdate(t *relation.Table, params *arrayParams, writes []*relation.Write, isSimple bool, condition string) {
	assignmentCounts := make([]int, len(t.Reads))
	for _, w := range writes {
		w.IsDone = false
		for _, a := range w.Set {
			assignmentCounts[a.Column]++
		}
	}
	var sets []string
	for i, c := range t.Reads {
		if assignmentCounts[i] > 0 {
			sets = append(sets, pgx.Identifier{c.Name}.Sanitize()+" = "+buildAssignment(params, i, c, writes, assignmentCounts[i] < len(writes)))
		}
	}
	params.addIndexColumn(len(writes))
	s := statement{wrapError: wrapWriteError, each: func(row [][]byte) error {
		writes[decodeInt32(row[0])].IsDone = true
		return nil
	}}
	if isSimple {
		s.rowCount = len(writes)
		sets = append(sets, buildSelfAssignments(t, writes, assignmentCounts)...)
	}
	p.addStatement(s, fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s RETURNING u.i", QuoteTable(t), strings.Join(sets, ", "), params, condition), params.args...)
}

// buildSelfAssignments returns assignments of indexed foreign keys to themselves, if most rows get their first results.
// Before PostgreSQL splits a page of an index that an UPDATE does not name, it searches the table for dead
// versions. Where rows are written just once, that takes a fifth of the time and saves an entry a row until vacuum.
func buildSelfAssignments(t *relation.Table, writes []*relation.Write, assignmentCounts []int) (sets []string) {
	firstWriteCount := 0
	for _, w := range writes {
		if w.Row.Values[w.Set[0].Column].IsNull() {
			firstWriteCount++
		}
	}
	for _, ref := range t.References {
		c := ref.Columns[0]
		read := slices.IndexFunc(t.Reads, func(r relation.Column) bool { return r.Column == c })
		set := pgx.Identifier{c.Name}.Sanitize() + " = " + qualifyColumn(c)
		if 2*firstWriteCount > len(writes) && ref.Indexed && !c.Generated && !slices.Contains(t.Key, c) && (read < 0 || assignmentCounts[read] == 0) && !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	return sets
}

// buildAssignment adds one column's new values and returns the SQL for them. If isPartial, the rows that do not set the column keep their value.
func buildAssignment(params *arrayParams, index int, c relation.Column, writes []*relation.Write, isPartial bool) string {
	elemOID, _, sqlType := c.Codec.WireType()
	values := params.addArray(fmt.Sprint("v", index), elemOID, sqlType)
	expr := fmt.Sprintf("u.v%d::%s", index, c.Type.Base)
	var isAssigned *pgvalue.Array
	if isPartial {
		isAssigned = params.addArray(fmt.Sprint("g", index), pgoid.Bool, "bool")
		expr = fmt.Sprintf("CASE WHEN u.g%d THEN %s ELSE %s::%s END", index, expr, qualifyColumn(c.Column), c.Type.Base)
	}
	for _, w := range writes {
		at := slices.IndexFunc(w.Set, func(a relation.Assignment) bool { return a.Column == index })
		if at >= 0 {
			values.Value(c.Codec, w.Set[at].Value)
		} else {
			values.Null()
		}
		if isPartial {
			isAssigned.Bool(at >= 0)
		}
	}
	return expr
}

func newTextArray() *pgvalue.Array { return pgvalue.NewArray(pgoid.Text) }
