// Package service runs pgsteel: it follows one database's changes, answers
// steel.register and steel.wait, and runs the workers that compute the results.
//
// One service leads, and any others stand by. All that a leader keeps in memory
// belongs to a session. After any fault it drops the session and starts a new
// one from what the database holds, so recovery is the same code as start-up.
//
// In a session, the stream handler reads the stream and never waits for write-back;
// the dispatcher passes each commit on once other connections can see it; a worker
// for each table owner does the work; and the RPC server answers SQL's requests.
package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/plugin"
)

// service is what outlives a session.
type service struct {
	config      Config
	timing      *timing.Config
	login       *pgx.ConnConfig
	ownerLogins map[string]*pgx.ConnConfig
	plugins     *plugin.Set
	binder      *script.Binder
	pool        *evaluator.Pool
	metrics     *metrics
	// hasReachedDatabase is true once the database has answered and has the right schema.
	hasReachedDatabase bool
	// isSlotLost is true from when the stream says so until the slot is replaced.
	isSlotLost bool
}

// Run serves until ctx ends, and then returns nil. It returns an error only if
// it cannot start; once it has reached the database it reconnects for ever.
func Run(ctx context.Context, cfg Config) (err error) {
	s := &service{config: cfg, timing: cmp.Or(cfg.Timing, timing.NewConfig()), ownerLogins: map[string]*pgx.ConnConfig{}, pool: evaluator.NewPool()}
	if s.login, err = parseDSN("the DSN", cfg.DSN); err != nil {
		return err
	}
	for owner, dsn := range cfg.Owners {
		if s.ownerLogins[owner], err = parseDSN(fmt.Sprintf("the DSN of owner %q", owner), dsn); err != nil {
			return err
		}
	}
	s.plugins, err = startPlugins(ctx, cfg)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer s.plugins.Close()
	s.binder = script.NewBinder(s.plugins)
	s.metrics = newMetrics(s.pool, s.plugins)
	if cfg.Listen != "" {
		stop, err := s.metrics.listen(ctx, cfg.Listen, cfg.Logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	for failureCount := 0; ; failureCount++ {
		served, err := s.runSession(ctx)
		if ctx.Err() != nil || !s.hasReachedDatabase {
			cfg.Logger.Info().Msg("stopped")
			return unlessStopped(ctx, err)
		}
		if served > s.timing.ReconnectBackoff.Max {
			failureCount = 0
		}
		delay := s.timing.ReconnectBackoff.GetDelay(failureCount)
		cfg.Logger.Warn().Err(err).Stringer("retry_delay", delay).Msg("interrupted; starting again")
		sleep(ctx, delay)
	}
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// signal wakes whoever waits on a channel with room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// CancelPlugin has the running service kill a plugin's worker, or every worker if name is "".
func CancelPlugin(ctx context.Context, conn *pgx.Conn, name string) error {
	_, err := conn.Exec(ctx, "SELECT steel.cancel_plugin($1)", name)
	return err
}
