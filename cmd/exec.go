package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/replicator"
	"github.com/pgsteel/pgsteel/service"
)

func (p *program) execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a program while a service is up",
		ArgsUsage: "[--] PROGRAM [ARGUMENT...]",
		Description: `For migrations and tests, since steel.register needs a service. If none is running, one
is started, and stopped once it has caught up with the program. The exit status is the
program's, or 1 if it succeeds and leaves a script broken. It finds the DSN in PGSTEEL_DSN.

Examples:
  pgsteel exec -- goose up
  pgsteel exec --settle 10m -- psql -v ON_ERROR_STOP=1 -f scripts.sql`,
		Flags: append([]cli.Flag{
			configFlag(),
			unboundedWALFlag(),
			&cli.DurationFlag{Name: "settle", Value: time.Minute, Usage: "give the service at most `DURATION` to catch up"},
		}, logFlags("warn")...),
		Action: p.runExec,
	}
}

func (p *program) runExec(c *cli.Context) error {
	cfg, err := p.loadServiceConfig(c)
	if err != nil {
		return err
	}
	child := exec.Command(c.Args().First(), c.Args().Tail()...)
	if _, err := exec.LookPath(c.Args().First()); err != nil {
		return usageError{err}
	}
	child.Stdin, child.Stdout, child.Stderr = p.stdin, p.out.w, p.err.w
	child.Env = append(os.Environ(), "PGSTEEL_DSN="+cfg.DSN)
	var isRunning bool
	var slot replicator.Slot
	err = p.withSchema(func(c *cli.Context, conn *pgx.Conn) (err error) {
		isRunning, err = admin.IsServiceRunning(c.Context, conn)
		if err == nil {
			slot, err = replicator.InspectSlot(c.Context, conn)
		}
		return err
	})(c)
	if err != nil {
		return err
	}
	if isRunning {
		return p.runMigration(c, child, false)
	}
	stop, err := p.startService(c, cfg)
	if err != nil {
		return err
	}
	err = p.runMigration(c, child, true)
	if stopErr := stop(); stopErr != nil {
		p.err.printLine("pgsteel: the service failed: %v", stopErr)
	}
	if !slot.Exists {
		p.err.printLine(`pgsteel: the new slot %s keeps WAL from now on: start "pgsteel run", or else use "pgsteel slot drop"`, slot.Name)
	}
	return err
}

// startService returns once a service is running. The service ignores signals, which the child must handle first.
func (p *program) startService(c *cli.Context, cfg service.Config) (stop func() error, err error) {
	findings, err := runDoctor(c.Context, cfg)
	if err == nil {
		err = findings.Err()
	}
	if err != nil {
		return nil, err
	}
	// The config's address belongs to the service that "pgsteel run" starts.
	cfg.Listen = ""
	// A single run cannot wait for a plugin to be fixed.
	cfg.RequirePlugins = true
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.Context))
	done := make(chan error, 1)
	go func() { done <- service.Run(ctx, cfg) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	// Querying the database also detects another service that became the leader first.
	err = p.withConnection(func(c *cli.Context, conn *pgx.Conn) error {
		for ; len(done) == 0; time.Sleep(10 * time.Millisecond) {
			if isRunning, err := admin.IsServiceRunning(c.Context, conn); isRunning || err != nil {
				return err
			}
		}
		return errors.New("the service did not start")
	})(c)
	if err != nil {
		if cause := stop(); cause != nil {
			err = fmt.Errorf("%w: %w", err, cause)
		}
		return nil, err
	}
	return stop, nil
}

// runMigration runs a program and, if it succeeds, checks that it has left no script broken.
func (p *program) runMigration(c *cli.Context, child *exec.Cmd, waitForBackfills bool) error {
	if err := runChildProcess(child); err != nil {
		return err
	}
	return p.withConnection(func(c *cli.Context, conn *pgx.Conn) error {
		if err := waitForService(c.Context, conn, c.Duration("settle"), waitForBackfills); err != nil {
			p.err.printLine("pgsteel: the service has not caught up, and what is left is kept: %v", err)
		}
		broken, err := admin.ListBrokenScripts(c.Context, conn)
		for _, b := range broken {
			p.err.printLine("pgsteel: script %s is broken: %s", b.Script, b.Reason)
		}
		return cmp.Or(err, exitErrorUnless(len(broken) == 0))
	})(c)
}

func waitForService(ctx context.Context, conn *pgx.Conn, timeout time.Duration, backfills bool) error {
	if timeout <= 0 {
		return nil
	}
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, migrations.DisableTimeoutsSQL)
		if err == nil {
			_, err = tx.Exec(ctx, "SELECT steel.wait($1, $2)", timeout, backfills)
		}
		return err
	})
}

// runChildProcess runs a program, forwards signals to it, and returns its exit status as a shell would.
func runChildProcess(child *exec.Cmd) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return usageError{err}
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	for {
		select {
		case s := <-signals:
			// A terminal has sent its Ctrl-C to the child too.
			if s != os.Interrupt || !isTerminal(child.Stdin) {
				_ = child.Process.Signal(s) // It fails only if the child has just ended.
			}
		case err := <-done:
			exited, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return err
			}
			if status, ok := exited.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitStatus(128 + int(status.Signal()))
			}
			return exitStatus(exited.ExitCode())
		}
	}
}
