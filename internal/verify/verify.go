// Package verify checks what pgsteel has stored against the tables, and repairs what a rescan relies on.
//
// An audit has three parts. The invariant scan checks, in one snapshot, that row states agree with each other and with
// the ledger. The engine's dry run checks each row's state against the table's row and the states that it reads.
// The reference evaluator, which shares neither row state nor the dependency graph with the engine, checks each cell.
package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/plugin"
)

// catalogTimeout bounds the wait before an audit. The service reads the catalog as soon as it gets the request.
const catalogTimeout = 2 * time.Second

// Options holds the parameters of Run.
type Options struct {
	// Plugins must be the service's. It may be nil.
	Plugins *plugin.Set
	// Repair recomputes the tables with discrepancies, and verifies again.
	Repair bool
	// CatchUpTimeout bounds the wait for the service to catch up. After it, rows that differ count as unstable.
	CatchUpTimeout time.Duration
	// Progress, if set, receives the stage and its completed fraction, or -1 if that is unknown.
	Progress func(stage string, done float64)
}

// Result is the outcome of Run.
type Result struct {
	// OK is true if no script is broken and there is no discrepancy, or none remains after a repair.
	OK bool `json:"ok"`
	// ServiceRunning is false if no service was running, so that rows which differ may only be stale.
	ServiceRunning bool `json:"alive"`
	Report
	// Recomputed names the tables that a repair queued, and After is the report of the audit that followed.
	Recomputed []string `json:"recomputed"`
	After      *Report  `json:"after"`
}

type verifier struct {
	Options
	conn  *store.Conn
	login *pgx.ConnConfig
}

func connect(ctx context.Context, login *pgx.ConnConfig) (*store.Conn, error) {
	return store.Connect(ctx, login, "pgsteel verify", "0")
}

// Run checks the columns, row state and ledger of the login's tables, on connections of its own.
func Run(ctx context.Context, login *pgx.ConnConfig, opts Options) (*Result, error) {
	conn, err := connect(ctx, login)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx) //nolint:errcheck // The server ends a connection that breaks.
	v, out := verifier{opts, conn, login}, &Result{Recomputed: []string{}}
	if v.Progress == nil {
		v.Progress = func(string, float64) {}
	}
	if err := conn.QueryRow(ctx, "SELECT steel.get_leader_term() IS NOT NULL").Scan(&out.ServiceRunning); err != nil {
		return nil, err
	}
	// The service must first have seen any migration, which may have broken a script or renamed what it reads.
	if out.ServiceRunning {
		if _, err := v.waitForCatchUp(ctx, min(v.CatchUpTimeout, catalogTimeout), false); err != nil {
			return nil, err
		}
	}
	out.Report, err = v.runAudit(ctx, "verifying", out.ServiceRunning)
	if err != nil {
		return nil, err
	}
	out.OK = out.IsClean()
	if !opts.Repair || len(out.TablesToRepair) == 0 {
		return out, nil
	}
	out.Recomputed = slices.Sorted(maps.Values(out.TablesToRepair))
	_, err = conn.Exec(ctx, "SELECT steel.recompute(t) FROM unnest($1::oid[]) t", slices.Collect(maps.Keys(out.TablesToRepair)))
	if err != nil || !out.ServiceRunning {
		return out, err
	}
	if err := v.waitForRepair(ctx); err != nil {
		return nil, fmt.Errorf("the repair is queued, but waiting for it failed: %w", err)
	}
	after, err := v.runAudit(ctx, "verifying again", true)
	out.After, out.OK = &after, err == nil && after.IsClean()
	return out, err
}

func (v verifier) runAudit(ctx context.Context, stage string, serviceRunning bool) (Report, error) {
	a := &audit{conn: v.conn, login: v.login, plugins: v.Plugins, onProgress: func(done float64) { v.Progress(stage, done) }}
	if serviceRunning {
		a.waitForCatchUp = func(ctx context.Context) (bool, error) { return v.waitForCatchUp(ctx, v.CatchUpTimeout, false) }
	}
	return a.run(ctx)
}

// waitForCatchUp reports whether the service caught up in time.
func (v verifier) waitForCatchUp(ctx context.Context, timeout time.Duration, backfills bool) (bool, error) {
	_, err := v.conn.Exec(ctx, "SELECT steel.wait($1, $2)", timeout, backfills)
	if store.GetSQLState(err) == "PS003" {
		return false, nil
	}
	return err == nil, err
}

// waitForRepair waits without a timeout while a service is running, as the duration of a recompute depends on the
// table.
func (v verifier) waitForRepair(ctx context.Context) error {
	for {
		v.Progress("recomputing", -1)
		if done, err := v.waitForCatchUp(ctx, v.CatchUpTimeout, true); done || err != nil {
			return err
		}
		var serviceRunning bool
		if err := v.conn.QueryRow(ctx, "SELECT steel.get_leader_term() IS NOT NULL").Scan(&serviceRunning); err != nil {
			return err
		} else if !serviceRunning {
			return errors.New("the service has stopped; the next one will finish it")
		}
	}
}
