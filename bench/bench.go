package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/pgdev"
)

// applicationName is the application_name that distinguishes this program's connections from the service's.
const applicationName = "bench"

// bench holds what the scenarios share.
type bench struct {
	options
	dir           string // temporary; holds the binaries and generated files
	cluster       *pgdev.Cluster
	admin         *pgx.Conn
	templates     map[string]string // the SQL that made a database -> its name
	databaseCount int
	current       *build
	baseline      *build // nil if -baseline is empty
	comparisons   []comparison
	results       []result
}

// newBench builds this tree and the baseline, and starts the cluster.
func newBench(ctx context.Context, opts options) (*bench, error) {
	dir, err := os.MkdirTemp("", "pgsteel-bench-")
	if err != nil {
		return nil, err
	}
	b := &bench{options: opts, dir: dir, templates: map[string]string{}}
	b.current = &build{name: "this tree", sourceDirectory: "..", binary: filepath.Join(dir, "pgsteel")}
	var g errgroup.Group
	g.Go(func() error { return b.current.compile(ctx) })
	if opts.baselineRevision != "" {
		g.Go(func() (err error) {
			b.baseline, err = buildRevision(ctx, opts.baselineRevision, filepath.Join(dir, "baseline"))
			return err
		})
	}
	g.Go(func() error { return b.startCluster(ctx) })
	if err := g.Wait(); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *bench) startCluster(ctx context.Context) (err error) {
	settings := map[string]string{"fsync": "on", "shared_buffers": "2GB", "max_wal_size": "16GB"}
	if b.profile {
		settings["shared_preload_libraries"] = "pg_stat_statements"
		settings["pg_stat_statements.track"] = "all"
		settings["pg_stat_statements.track_planning"] = "on"
	}
	b.cluster, err = pgdev.Start(ctx, pgdev.Options{Settings: settings})
	if err != nil {
		return err
	}
	b.admin, err = b.connect(ctx, "postgres")
	if err != nil {
		return err
	}
	if b.profile {
		_, err = b.admin.Exec(ctx, "CREATE EXTENSION pg_stat_statements")
	}
	return err
}

func (b *bench) close() error {
	var err error
	if b.cluster != nil {
		err = b.cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(b.dir))
}

// scaleCount returns n times -scale, and at least 1.
func (b *bench) scaleCount(n int) int { return max(1, int(float64(n)*b.scale)) }

// repeatCount is how often a long scenario repeats a measurement within one round.
func (b *bench) repeatCount() int { return min(b.rounds, 3) }

func (b *bench) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(b.cluster.DSN(database))
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = applicationName
	return pgx.ConnectConfig(ctx, config)
}

// writeFile puts a file in the temporary directory and returns its path.
func (b *bench) writeFile(name, text string) (string, error) {
	path := filepath.Join(b.dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// getOrCreateTemplate returns the database that these steps of SQL make, and makes it only once.
func (b *bench) getOrCreateTemplate(ctx context.Context, steps []string) (string, error) {
	if len(steps) == 0 {
		return "template0", nil
	}
	key := strings.Join(steps, "\n")
	if name, ok := b.templates[key]; ok {
		return name, nil
	}
	last := len(steps) - 1
	db, err := b.copyTemplate(ctx, steps[:last])
	if err != nil {
		return "", err
	}
	if err := errors.Join(db.exec(ctx, steps[last], "VACUUM ANALYZE"), db.conn.Close(ctx)); err != nil {
		return "", fmt.Errorf("create the tables: %w", err)
	}
	b.templates[key] = db.name
	return db.name, nil
}

// copyTemplate connects to a fresh copy of a template.
func (b *bench) copyTemplate(ctx context.Context, steps []string) (*database, error) {
	template, err := b.getOrCreateTemplate(ctx, steps)
	if err != nil {
		return nil, err
	}
	b.databaseCount++
	db := &database{bench: b, name: fmt.Sprint("bench_", b.databaseCount)}
	if _, err := b.admin.Exec(ctx, "CREATE DATABASE "+db.name+" TEMPLATE "+template); err != nil {
		return nil, err
	}
	db.conn, err = b.connect(ctx, db.name)
	return db, err
}

// runCommand runs a program and returns all that it printed, which an error includes.
func runCommand(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, getLastLines(string(out)))
	}
	return string(out), nil
}

// getLastLines returns the last lines of a program's output.
func getLastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
