package e2e

import (
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// checkResults compares every cell, error, entry and balance with plain SQL. No one may be writing.
func (m *model) checkResults() {
	m.t.Helper()
	m.db.Exec("BEGIN; SET LOCAL jit = off")
	m.computeExpected()
	var report []string
	compare := func(what, actual, expected string) {
		if diff := m.db.Diff(actual, expected); diff != "" {
			report = append(report, what+":\n"+diff)
		}
	}
	for _, s := range m.scripts {
		what := s.table.name + "." + s.name
		compare("errors of "+what,
			fmt.Sprintf("SELECT row_key FROM steel.errors WHERE table_name = '%s' AND name = '%s'", s.table.name, s.name),
			fmt.Sprintf("SELECT row_key FROM expected_%s WHERE %s_failed", s.table.name, s.name))
		if s.columnType == nil {
			compare("entries of "+what+" (row, account, day, sum)", s.formatPostedSums(), s.formatExpectedSums())
			continue
		}
		cells := fmt.Sprintf("SELECT n, %s, %s FROM ", formatColumns("", s.table.key), s.name)
		compare("cells of "+what+" (n, key, value)", cells+s.table.name, cells+"expected_"+s.table.name)
		m.checkedValueCount += steeltest.Scalar[int](m.db, fmt.Sprintf("SELECT count(%s) FROM %s", s.name, s.table.name))
	}
	compare("balances", "SELECT profile, account, quantity FROM steel.ledger_balances WHERE quantity <> 0",
		"SELECT profile, account, sum(delta) FROM steel.ledger_entries GROUP BY 1, 2 HAVING sum(delta) <> 0")
	m.checkedErrorCount += steeltest.Scalar[int](m.db, "SELECT count(*) FROM steel.errors")
	if len(report) > 0 {
		// Later scripts read earlier ones, so the first differences show the cause.
		m.t.Fatalf("pgsteel differs from plain SQL in %d comparisons, first in\n%s\nsome errors listed:\n%s", len(report), strings.Join(report[:min(3, len(report))], "\n"),
			strings.Join(m.db.Rows("SELECT DISTINCT ON (name) table_name, name, row_key, message FROM steel.errors"), "\n"))
	}
	m.db.Exec("ROLLBACK")
}

// computeExpected fills the tables expected_* from the inputs alone.
func (m *model) computeExpected() {
	m.t.Helper()
	for _, t := range m.tables {
		columns := []string{"n, code, a, b, label, flag, day"}
		own, _ := t.formatOwnKey("n")
		columns = append(columns, own, fmt.Sprintf("(SELECT to_jsonb(k) FROM (SELECT %s) k) AS row_key", formatColumns("r.", t.key)))
		for _, l := range t.parents {
			columns = append(columns, formatColumns("", l.columns))
		}
		for _, s := range m.scripts {
			if s.table == t {
				columns = append(columns, "true AS "+s.name+"_failed")
			}
			if s.table == t && s.columnType != nil {
				columns = append(columns, fmt.Sprintf("NULL::%s AS %s", s.columnType.sqlType, s.name))
			}
		}
		m.db.Exec(fmt.Sprintf("CREATE TEMP TABLE expected_%s AS SELECT %s FROM %[1]s r", t.name, strings.Join(columns, ", ")))
	}
	for _, s := range m.scripts {
		step := fmt.Sprintf("WITH computed AS (%s RETURNING 1) SELECT count(*) > 0 FROM computed", s.formatOracleSQL())
		for more := true; more; {
			more = steeltest.Scalar[bool](m.db, step) && s.recursive
		}
	}
}

// formatPostedSums adds up each row's entries. A failing row is left out, as its earlier
// postings remain; a deleted row is included, and must sum to zero.
func (s *modelScript) formatPostedSums() string {
	return fmt.Sprintf(`SELECT row_key, account, CASE WHEN %t THEN effective_at::date END, sum(delta) FROM steel.ledger_entries
		WHERE profile = '%[2]s' AND row_key NOT IN (SELECT row_key FROM expected_%[3]s WHERE %[2]s_failed)
		GROUP BY 1, 2, 3 HAVING sum(delta) <> 0`, s.dated, s.name, s.table.name)
}

func (s *modelScript) formatExpectedSums() string {
	var postings []string
	for _, p := range s.postings {
		postings = append(postings, fmt.Sprintf("SELECT row_key, %s AS account, day, %s AS delta FROM expected_%s r WHERE NOT %s_failed AND %s",
			p.account, p.amount, s.table.name, s.name, p.when))
	}
	return fmt.Sprintf("SELECT row_key, account, CASE WHEN %t THEN day END, sum(delta) FROM (%s) p GROUP BY 1, 2, 3 HAVING sum(delta) <> 0",
		s.dated, strings.Join(postings, " UNION ALL "))
}
