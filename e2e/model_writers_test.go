package e2e

import (
	"context"
	"fmt"
	"strings"
)

const (
	modelWriterCount = 4
	// Writer w has the row numbers from w*numberStride on, rowsPerWriter of them.
	numberStride  = 100
	rowsPerWriter = 14
)

// modelWriter draws an application's transactions. None can fail or deadlock by
// the application's fault, so that any error is pgsteel's: a writer changes only
// its own rows, and points them to its own or to writer 0's. Writer 0 runs alone
// when it removes rows or changes keys, which cascades to everyone's.
type modelWriter struct {
	randomSource
	model       *model
	id          int
	isExclusive bool // about the transaction being drawn
}

func (w *modelWriter) drawNumber() int { return w.id*numberStride + w.IntN(rowsPerWriter) }

// drawRowFilter is a condition for one of the writer's rows, or for several.
func (w *modelWriter) drawRowFilter() string {
	if w.oneIn(4) {
		return fmt.Sprintf("r.n / %d = %d AND r.n %% 3 = %d", numberStride, w.id, w.IntN(3))
	}
	return fmt.Sprintf("r.n = %d", w.drawNumber())
}

func (w *modelWriter) drawValue(column string) string {
	switch {
	case column == "day":
		return fmt.Sprintf("date '2026-01-01' + %d", w.IntN(3))
	case w.oneIn(10):
		return "NULL"
	case column == "a" && w.oneIn(12):
		return pickOne(w.randomSource, "0", "13", "13") // What the scripts fail on.
	case column == "a":
		return pickOne(w.randomSource, "-2", "1", "2", "3", "6")
	case column == "b":
		return fmt.Sprintf("%d / 100.0", 25*(w.IntN(60)-10))
	case column == "label":
		return pickOne(w.randomSource, "'ash'", "'Birch'", "'cedar'", "'ébène'", "'it''s'")
	default:
		return pickOne(w.randomSource, "true", "false")
	}
}

// drawParentQuery returns a query for the key of a row that r may point to. Trees occasionally get a cycle.
func (w *modelWriter) drawParentQuery(l *modelForeignKey) string {
	allowed := fmt.Sprintf("p.n / %d IN (0, %d)", numberStride, w.id)
	if l.parent == l.child && !w.oneIn(12) {
		allowed += " AND p.n < r.n"
	}
	if !l.identifying && w.oneIn(10) {
		allowed = "false"
	}
	return fmt.Sprintf("SELECT %s FROM %s p WHERE %s ORDER BY md5(r.n || ' %d ' || p.n) LIMIT 1",
		formatColumns("p.", l.targets), l.parent.name, allowed, w.Uint32())
}

// drawInsert adds the rows that are missing from a range of numbers.
func (w *modelWriter) drawInsert(t *modelTable, first, last int) string {
	columns, values := t.formatOwnKey("r.n")
	columns += ", n, code"
	values += fmt.Sprintf(", r.n, (SELECT r.n WHERE NOT EXISTS (SELECT FROM %s WHERE code = r.n))", t.name)
	for _, column := range []string{"a", "b", "label", "flag", "day"} {
		columns += ", " + column
		values += fmt.Sprintf(", CASE r.n %% 3 WHEN 0 THEN %s WHEN 1 THEN %s WHEN 2 THEN %s ELSE (NULL::%s).%s END",
			w.drawValue(column), w.drawValue(column), w.drawValue(column), t.name, column)
	}
	from := fmt.Sprintf("generate_series(%d, %d) r (n)", first, last)
	for _, l := range t.parents {
		join := "LEFT JOIN"
		if l.identifying {
			join = "JOIN"
		}
		columns += ", " + formatColumns("", l.columns)
		values += ", " + l.name + ".*"
		from += fmt.Sprintf(" %s LATERAL (%s) %s ON true", join, w.drawParentQuery(l), l.name)
	}
	return fmt.Sprintf("INSERT INTO %[1]s (%s) SELECT %s FROM %s WHERE NOT EXISTS (SELECT FROM %[1]s WHERE n = r.n)", t.name, columns, values, from)
}

func (w *modelWriter) drawFill(t *modelTable) string {
	return w.drawInsert(t, w.id*numberStride, w.id*numberStride+rowsPerWriter-1)
}

func (w *modelWriter) drawUpdate(t *modelTable) string {
	column := pickOne(w.randomSource, "a", "a", "b", "b", "label", "flag", "day")
	return fmt.Sprintf("UPDATE %s r SET %s = %s WHERE %s", t.name, column, w.drawValue(column), w.drawRowFilter())
}

func (w *modelWriter) drawOverwrite() string {
	s := pickOne(w.randomSource, w.model.scripts...)
	if s.columnType == nil {
		return w.drawUpdate(s.table)
	}
	return fmt.Sprintf("UPDATE %s r SET %s = %s WHERE %s", s.table.name, s.name, pickOne(w.randomSource, s.columnType.overwriteValue, "NULL"), w.drawRowFilter())
}

// drawStructuralChange removes rows, or changes a key or a parent.
func (w *modelWriter) drawStructuralChange(t *modelTable) string {
	w.isExclusive = w.id == 0
	from, to := w.drawNumber(), w.drawNumber()
	unused := func(column string) string {
		return fmt.Sprintf("n = %d AND NOT EXISTS (SELECT FROM %s WHERE %s = %d)", from, t.name, column, to)
	}
	switch choice := w.IntN(10); {
	case choice < 4 && len(t.parents) > 0:
		l := pickOne(w.randomSource, t.parents...)
		parent, where := w.drawParentQuery(l), w.drawRowFilter()
		if l.identifying {
			where += " AND EXISTS (" + parent + ")"
		}
		return fmt.Sprintf("UPDATE %s r SET (%s) = (%s) WHERE %s", t.name, formatColumns("", l.columns), parent, where)
	case choice < 6:
		// The new key is freed first, and the old one may be used again at once.
		columns, values := t.formatOwnKey(fmt.Sprint(to))
		return fmt.Sprintf("DELETE FROM %[1]s WHERE n = %[2]d; UPDATE %[1]s SET (n, %[3]s) = (%[2]d, %[4]s) WHERE n = %[5]d; %[6]s",
			t.name, to, columns, values, from, w.drawInsert(t, from, from-w.IntN(2)))
	case choice < 8:
		return fmt.Sprintf("UPDATE %[1]s SET code = NULL WHERE code = %[2]d AND %[3]t; UPDATE %[1]s SET code = %[2]d WHERE %[4]s",
			t.name, to, w.oneIn(2), unused("code"))
	default:
		return fmt.Sprintf("DELETE FROM %s r WHERE %s", t.name, w.drawRowFilter())
	}
}

func (w *modelWriter) drawStatement() string {
	t := pickOne(w.randomSource, w.model.tables...)
	switch choice := w.IntN(100); {
	case choice < 30:
		return w.drawUpdate(t)
	case choice < 60:
		return w.drawStructuralChange(t)
	case choice < 80:
		return w.drawFill(t)
	case choice < 87:
		return w.drawOverwrite()
	case choice < 95:
		return fmt.Sprintf("SAVEPOINT s; %s; %s; %s SAVEPOINT s", w.drawStatement(), w.drawStatement(), pickOne(w.randomSource, "ROLLBACK TO", "RELEASE"))
	case choice < 96:
		// Enough changes for the server to stream the transaction before it commits.
		return fmt.Sprintf("DO $$ BEGIN FOR i IN 1..40 LOOP UPDATE %s SET b = -b WHERE n / %d = %d; END LOOP; END $$", t.name, numberStride, w.id)
	default:
		return fmt.Sprintf("SELECT pg_sleep(%d / 1000.0)", w.IntN(40))
	}
}

func (w *modelWriter) drawTransaction() string {
	w.isExclusive = false
	statements := []string{"BEGIN", "SET LOCAL synchronous_commit = " + pickOne(w.randomSource, "on", "off")}
	if w.id == 0 && w.oneIn(40) {
		w.isExclusive = true
		statements = append(statements, fmt.Sprintf("TRUNCATE %s CASCADE", pickOne(w.randomSource, w.model.tables...).name))
		for _, t := range w.model.tables {
			statements = append(statements, w.drawFill(t))
		}
	}
	for range 1 + w.IntN(5) {
		statements = append(statements, w.drawStatement())
	}
	if w.oneIn(12) {
		return strings.Join(append(statements, "ROLLBACK"), ";\n")
	}
	return strings.Join(append(statements, "COMMIT"), ";\n")
}

// runTransaction runs one transaction.
func (w *modelWriter) runTransaction(ctx context.Context, client *modelClient) error {
	sql := w.drawTransaction()
	if w.isExclusive {
		w.model.exclusiveLock.Lock()
		defer w.model.exclusiveLock.Unlock()
	} else {
		w.model.exclusiveLock.RLock()
		defer w.model.exclusiveLock.RUnlock()
	}
	return client.exec(ctx, sql)
}
