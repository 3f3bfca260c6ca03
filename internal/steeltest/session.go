package steeltest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

const (
	// waitTimeout bounds a wait for the service, and programTimeout a program's run.
	waitTimeout    = time.Minute
	programTimeout = 20 * time.Minute
	// maxReportedRows bounds each side of a difference in a failure message.
	maxReportedRows = 12
)

// ApplicationName tells a test's sessions from the service's in pg_stat_activity.
const ApplicationName = "steeltest"

// Session is one client, for one goroutine. Its methods end the test on an
// unexpected error. It connects on first use, and again after a server restart.
type Session struct {
	DSN  string
	t    testing.TB
	conn *pgx.Conn
}

func newSession(t testing.TB, dsn string) *Session { return &Session{t: t, DSN: dsn} }

// Conn returns the session's connection.
func (s *Session) Conn() *pgx.Conn {
	s.t.Helper()
	if s.conn != nil && s.conn.Ping(s.t.Context()) == nil {
		return s.conn
	}
	conn, err := s.Dial(s.t.Context())
	if err != nil {
		s.t.Fatalf("connect: %v", err)
	}
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	s.conn = conn
	return conn
}

// Dial opens another connection with the session's login, for the caller to close. Any goroutine may call it.
func (s *Session) Dial(ctx context.Context) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(s.DSN)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = ApplicationName
	// Tests alter tables, which a cached statement would not survive.
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	return pgx.ConnectConfig(ctx, config)
}

// User returns the role that the session logs in as.
func (s *Session) User() string { return parseDSN(s.t, s.DSN).User.Username() }

// Exec runs SQL. With no arguments it may hold several statements, which are one transaction.
func (s *Session) Exec(sql string, args ...any) {
	s.t.Helper()
	if _, err := s.Conn().Exec(s.t.Context(), sql, args...); err != nil {
		s.t.Fatalf("%s\n%s", sql, formatError(err))
	}
}

// Wait returns once all that was committed has had its effect, backfills included.
func (s *Session) Wait() {
	s.t.Helper()
	s.Exec("SELECT steel.wait($1)", waitTimeout)
}

// ExpectError checks that a statement raises with text in its message, SQLSTATE, detail or hint, and returns the error.
func (s *Session) ExpectError(sql, text string) pgconn.PgError {
	s.t.Helper()
	_, err := s.Conn().Exec(s.t.Context(), sql)
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) || !strings.Contains(formatError(err), text) {
		s.t.Fatalf("%s\n  actual: %s\nexpected: an error with %q", sql, formatError(err), text)
	}
	return *pgErr
}

// Rows returns a query's rows as text: PostgreSQL's spelling of each value, or NULL, joined with "|".
func (s *Session) Rows(sql string, args ...any) []string {
	s.t.Helper()
	args = append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)
	rows, _ := s.Conn().Query(s.t.Context(), sql, args...) // CollectRows reports the error.
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, raw := range row.RawValues() {
			if raw == nil {
				raw = []byte("NULL")
			}
			cells = append(cells, string(raw))
		}
		return strings.Join(cells, "|"), nil
	})
	if err != nil {
		s.t.Fatalf("%s\n%s", sql, formatError(err))
	}
	return lines
}

// ExpectRows checks that a query gives these rows in this order, spelled as Rows spells them.
func (s *Session) ExpectRows(sql string, expected ...string) {
	s.t.Helper()
	if actual := s.Rows(sql); len(actual) != len(expected) || strings.Join(actual, "\n") != strings.Join(expected, "\n") {
		s.t.Fatalf("%s\n  actual: %q\nexpected: %q", sql, actual, expected)
	}
}

// ExpectSameRows checks that two queries give the same rows, in any order, and at least one row.
func (s *Session) ExpectSameRows(actual, expected string) {
	s.t.Helper()
	s.ExpectSameRowsAllowEmpty(actual, expected)
	if !Scalar[bool](s, "SELECT EXISTS ("+expected+")") {
		s.t.Fatalf("both queries give no rows; if that is intended, use ExpectRows or ExpectSameRowsAllowEmpty\n  actual: %s\nexpected: %s", actual, expected)
	}
}

// ExpectSameRowsAllowEmpty is ExpectSameRows for a caller whose expected query may give no rows.
func (s *Session) ExpectSameRowsAllowEmpty(actual, expected string) {
	s.t.Helper()
	if diff := s.Diff(actual, expected); diff != "" {
		s.t.Fatalf("the queries differ\n  actual: %s\nexpected: %s\n%s", actual, expected, diff)
	}
}

// Diff describes the rows that only one of two queries gives, or returns "".
// The server compares them in one snapshot, so 1.0 equals 1.00.
func (s *Session) Diff(actual, expected string) string {
	s.t.Helper()
	return strings.Join(s.Rows(fmt.Sprintf(`
		WITH actual AS (%s), expected AS (%s), differences AS (
			SELECT 'unexpected' AS side, d::text AS line FROM (TABLE actual EXCEPT ALL TABLE expected) d
			UNION ALL
			SELECT '   missing', d::text FROM (TABLE expected EXCEPT ALL TABLE actual) d)
		SELECT format('%%s (%%s of %%s) %%s', side, row_index, total, line)
		FROM (SELECT *, row_number() OVER (PARTITION BY side ORDER BY line) AS row_index, count(*) OVER (PARTITION BY side) AS total FROM differences) d
		WHERE row_index <= %d ORDER BY line`, actual, expected, maxReportedRows)), "\n")
}

// WaitUntil polls a query until it gives true, and fails the test if that takes a minute.
func (s *Session) WaitUntil(sql string, args ...any) {
	s.t.Helper()
	pgtest.WaitUntil(s.t, sql, func() bool { return strings.Join(s.Rows(sql, args...), "\n") == "t" })
}

// Scalar returns the one value that a query yields, on a DB or a Session.
func Scalar[T any](on interface{ session() *Session }, sql string, args ...any) T {
	s := on.session()
	s.t.Helper()
	return pgtest.Scalar[T](s.t, s.Conn(), sql, args...)
}

func (s *Session) session() *Session { return s }

// formatError formats err with the detail and hint that its Error method omits.
func formatError(err error) string {
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) {
		return fmt.Sprint(err)
	}
	return strings.TrimSpace(strings.Join([]string{err.Error(), pgErr.Detail, pgErr.Hint}, "\n"))
}
