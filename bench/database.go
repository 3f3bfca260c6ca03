package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// waitTimeout bounds each wait for the service.
const waitTimeout = 5 * time.Minute

// A contender is pgsteel or a peer, set up for one scenario.
type contender struct {
	name string
	// tables is the SQL that makes the template, step by step.
	tables []string
	// runsService runs the service, with the config file if there is one.
	runsService bool
	config      string
	// scripts is SQL that has run and settled before measuring starts.
	scripts []string
	// mismatchSQL is a query that counts incorrect results afterwards. A contender that computes nothing has none.
	mismatchSQL string
}

// database is one contender's fresh copy of the tables.
type database struct {
	bench   *bench
	build   *build
	name    string
	conn    *pgx.Conn
	service *service // nil for a peer
	seed    int      // the last that measureChangeCost gave pgbench
}

// withDatabase sets a contender up, calls measure, checks the results and drops the database.
func (p *pass) withDatabase(ctx context.Context, c contender, measure func(*database) error) (err error) {
	db, err := p.copyTemplate(ctx, c.tables)
	if err != nil {
		return err
	}
	db.build = p.build
	defer func() {
		if err != nil && db.service != nil {
			err = fmt.Errorf("%w\nthe service's log ends:\n%s", err, db.service.readLogTail())
		}
		err = errors.Join(err, db.drop(ctx))
		if err != nil {
			err = fmt.Errorf("%s: %w", p.formatContender(c), err)
		}
	}()
	if c.runsService {
		if err := db.startService(ctx, c.config); err != nil {
			return err
		}
	}
	if len(c.scripts) > 0 {
		if err := db.registerScripts(ctx, c.scripts...); err != nil {
			return err
		}
	}
	if err := measure(db); err != nil {
		return err
	}
	return db.checkResults(ctx, c.mismatchSQL)
}

// registerScripts runs the SQL that registers scripts, waits for their backfill and vacuums the database.
func (db *database) registerScripts(ctx context.Context, scripts ...string) error {
	if err := db.exec(ctx, scripts...); err != nil {
		return err
	}
	if err := db.waitForResults(ctx); err != nil {
		return err
	}
	return db.exec(ctx, "VACUUM ANALYZE")
}

func (db *database) drop(ctx context.Context) error {
	var stopped error
	if db.service != nil {
		stopped = db.service.stop()
	}
	if ctx.Err() != nil {
		return nil // The whole cluster is about to be removed.
	}
	closed := db.conn.Close(ctx)
	// The walsender holds the slot for a moment after the service ends.
	const idle = "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = $1 AND active)"
	err := pollUntil(ctx, 10*time.Millisecond, func() (bool, error) { return queryScalar[bool](ctx, db.bench.admin, idle, db.name) })
	if err == nil {
		_, err = db.bench.admin.Exec(ctx, "DROP DATABASE "+db.name+" (FORCE)")
	}
	return errors.Join(stopped, closed, err)
}

// exec runs each piece of SQL as one transaction.
func (db *database) exec(ctx context.Context, pieces ...string) error {
	for _, sql := range pieces {
		if _, err := db.conn.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// waitForResults returns once every result is stored. A peer's are when it commits.
func (db *database) waitForResults(ctx context.Context) error {
	if db.service == nil {
		return nil
	}
	_, err := db.conn.Exec(ctx, "SELECT steel.wait($1)", waitTimeout)
	return err
}

// checkResults fails unless the query counts no incorrect results.
func (db *database) checkResults(ctx context.Context, mismatchSQL string) error {
	if mismatchSQL == "" {
		return nil
	}
	if err := db.waitForResults(ctx); err != nil {
		return err
	}
	if err := db.exec(ctx, "SET work_mem = '256MB'; SET jit = off"); err != nil {
		return err
	}
	n, err := queryScalar[int64](ctx, db.conn, mismatchSQL)
	if err == nil && n != 0 {
		return fmt.Errorf("%d results differ from plain SQL", n)
	}
	return err
}

// timing is how many seconds after its start some work had committed, and had all its results.
type timing struct {
	committed, settled float64
	deadlocks          int
}

// measureWork measures work until it settles.
func (db *database) measureWork(ctx context.Context, work func() error) (t timing, err error) {
	err = db.withProfile(ctx, func() error {
		start := time.Now()
		if err := work(); err != nil {
			return err
		}
		t.committed = time.Since(start).Seconds()
		err := db.waitForResults(ctx)
		t.settled = time.Since(start).Seconds()
		return err
	})
	return t, err
}

func (db *database) measureSQL(ctx context.Context, sql string) (timing, error) {
	return db.measureWork(ctx, func() error { return db.exec(ctx, sql) })
}

// measureMedianSeconds returns the median seconds that n calls take.
func measureMedianSeconds(n int, call func(i int) error) (float64, error) {
	times := make([]float64, n)
	for i := range times {
		start := time.Now()
		if err := call(i); err != nil {
			return 0, err
		}
		times[i] = time.Since(start).Seconds()
	}
	return median(times), nil
}

func queryScalar[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) (v T, err error) {
	err = conn.QueryRow(ctx, sql, args...).Scan(&v)
	return v, err
}

// pollUntil calls done, once per interval, until it reports true.
func pollUntil(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < waitTimeout; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, interval); err != nil {
			return err
		}
	}
	return fmt.Errorf("timed out after %s", waitTimeout)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
