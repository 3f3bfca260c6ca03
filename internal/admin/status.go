package admin

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/script"
)

// Status is the row of steel.status, with the scripts that the role can see.
type Status struct {
	Database       string `json:"database"`
	ServiceRunning bool   `json:"alive"`
	// LagBytes and RetainedBytes are nil with no slot, and LagSeconds with no service.
	LagBytes      *int64   `json:"lag_bytes"`
	LagSeconds    *float64 `json:"lag_seconds"`
	RetainedBytes *int64   `json:"retained_bytes"`
	Pending       int64    `json:"pending"`
	Errors        int64    `json:"errors"`
	Backfilling   int64    `json:"backfilling"`
	Broken        int64    `json:"broken"`
	// IsPartial is true while the results may show only part of some transaction.
	IsPartial bool `json:"partial"`

	Scripts []ScriptStatus `json:"scripts"`
}

// ScriptStatus is the status of one script.
type ScriptStatus struct {
	Table   string `json:"table"`
	Name    string `json:"name"`
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	State   string `json:"state"`
	Reason  string `json:"reason"`
	// Progress runs from 0 to 1.
	Progress float64 `json:"progress"`
	// Errors counts the rows in steel.errors, and Error is the message of one of them.
	Errors int64  `json:"errors"`
	Error  string `json:"error"`
}

const scriptStatusSQL = `
SELECT table_name, name, s.version, s.kind, s.state, coalesce(s.reason, ''), coalesce(s.progress, 0)::float8, coalesce(e.count, 0), coalesce(e.message, '')
FROM steel.scripts s
LEFT JOIN (SELECT table_name, name, count(*), min(message) AS message FROM steel.errors GROUP BY 1, 2) e USING (table_name, name)
ORDER BY table_name, name`

// ReadStatus returns the health of the service and of each script.
func ReadStatus(ctx context.Context, conn *pgx.Conn) (s Status, err error) {
	err = conn.QueryRow(ctx, `
		SELECT current_database()::text, alive, lag_bytes, lag_seconds::float8, retained_bytes, pending::bigint, errors, partial
		FROM steel.status`).Scan(&s.Database, &s.ServiceRunning, &s.LagBytes, &s.LagSeconds, &s.RetainedBytes, &s.Pending, &s.Errors, &s.IsPartial)
	if err == nil {
		s.Scripts, err = queryRows[ScriptStatus](ctx, conn, scriptStatusSQL)
	}
	if err != nil {
		return s, fmt.Errorf("read the status: %w", err)
	}
	// Counting on the server would plan steel.scripts two more times.
	for _, status := range s.Scripts {
		switch status.State {
		case script.Backfilling:
			s.Backfilling++
		case script.Broken:
			s.Broken++
		}
	}
	return s, nil
}

// BrokenScript is a script that cannot run.
type BrokenScript struct{ Script, Reason string }

// ListBrokenScripts returns the role's broken scripts, or every owner's if it may run the service.
func ListBrokenScripts(ctx context.Context, conn *pgx.Conn) ([]BrokenScript, error) {
	return queryRows[BrokenScript](ctx, conn, "SELECT * FROM steel.list_broken_scripts()")
}

// IsServiceRunning reports whether the database has a leader.
func IsServiceRunning(ctx context.Context, conn *pgx.Conn) (isRunning bool, err error) {
	err = conn.QueryRow(ctx, "SELECT alive FROM steel.status").Scan(&isRunning)
	return isRunning, err
}
