package pgdev

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// shutdownTimeout is how long Stop waits for a clean shutdown.
	shutdownTimeout = 30 * time.Second
	pollInterval    = 10 * time.Millisecond
)

var errPortInUse = errors.New("the port is in use")

// server is one run of the postmaster.
type server struct {
	process *os.Process
	exited  chan struct{}
}

// Start starts the server again, on the same port, after Shutdown or Crash.
func (c *Cluster) Start(ctx context.Context) error {
	if c.server != nil {
		return errors.New("the server is already running")
	}
	if err := c.writeSettings(); err != nil {
		return fmt.Errorf("write the server's settings: %w", err)
	}
	log, err := c.createFile("server.log")
	if err != nil {
		return fmt.Errorf("open the server's log: %w", err)
	}
	defer func() { _ = log.Close() }()
	cmd := c.buildCommand(context.WithoutCancel(ctx), c.Bin("postgres"),
		"-D", c.DataDir(), "-p", strconv.Itoa(c.port), "-c", "config_file="+c.path("server.conf"))
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start postgres: %w", err)
	}
	s := &server{process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The log is more informative than the exit status.
		close(s.exited)
	}()
	c.server = s
	if err := c.waitUntilReady(ctx); err != nil {
		return errors.Join(err, c.Crash())
	}
	return nil
}

// writeSettings puts the settings in a file, as ALTER SYSTEM could not override the command line.
func (c *Cluster) writeSettings() error {
	quote := strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`)
	var conf strings.Builder
	set := func(name, setting string) { fmt.Fprintf(&conf, "%s = '%s'\n", name, quote.Replace(setting)) }
	set("include", filepath.Join(c.DataDir(), "postgresql.conf"))
	for name, setting := range c.settings {
		set(name, setting)
	}
	return c.writeFile("server.conf", conf.String())
}

// waitUntilReady reads the server's state from its lock file, as pg_ctl does.
// Connecting instead could reach another process that took the port.
func (c *Cluster) waitUntilReady(ctx context.Context) error {
	const pidLine, stateLine = 0, 7
	for {
		lock, _ := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid")) // Not there at first.
		lines := strings.Split(string(lock), "\n")
		if len(lines) > stateLine && lines[pidLine] == strconv.Itoa(c.server.process.Pid) && strings.TrimSpace(lines[stateLine]) == "ready" {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for postgres to start: %w", ctx.Err())
		case <-c.server.exited:
			if strings.Contains(c.Log(), "could not bind") {
				return fmt.Errorf("start postgres on port %d: %w", c.port, errPortInUse)
			}
			return fmt.Errorf("postgres did not start:\n%s", c.Log())
		case <-time.After(pollInterval):
		}
	}
}

// Shutdown stops the server cleanly, in PostgreSQL's fast mode. If ctx ends
// first, it crashes the server and returns an error.
func (c *Cluster) Shutdown(ctx context.Context) error {
	if c.server == nil {
		return nil
	}
	if err := c.sendSignal(syscall.SIGINT); err != nil {
		return err
	}
	select {
	case <-c.server.exited:
		c.server = nil
		return nil
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("wait for postgres to shut down: %w", ctx.Err()), c.Crash())
	}
}

// Crash stops the server with no checkpoint, so that the next Start has to recover.
func (c *Cluster) Crash() error {
	if c.server == nil {
		return nil
	}
	if err := c.sendSignal(syscall.SIGQUIT); err != nil {
		return err
	}
	<-c.server.exited // The postmaster kills any child that is still there after five seconds.
	c.server = nil
	return nil
}

// Restart is Shutdown and then Start.
func (c *Cluster) Restart(ctx context.Context) error {
	if err := c.Shutdown(ctx); err != nil {
		return err
	}
	return c.Start(ctx)
}

func (c *Cluster) sendSignal(sig syscall.Signal) error {
	if err := c.server.process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal postgres: %w", err)
	}
	return nil
}

// Standby starts a streaming standby of c with the same password, on a port of
// its own. It takes c's settings and then those of opts. Its application_name,
// for synchronous_standby_names, is "standby".
func (c *Cluster) Standby(ctx context.Context, opts Options) (*Cluster, error) {
	inherited := maps.Clone(c.settings)
	inherited["primary_conninfo"] = fmt.Sprintf("host=127.0.0.1 port=%d user=%s password=%s dbname=postgres application_name=standby",
		c.port, Superuser, c.password)
	maps.Copy(inherited, opts.Settings)
	opts.Settings = inherited
	return startCluster(ctx, c.bin, opts, c.password, func(s *Cluster, ctx context.Context) error {
		err := s.runProgram(ctx, "pg_basebackup", "--pgdata", s.DataDir(), "--checkpoint", "fast", "--no-sync", "--no-manifest", "--no-password",
			"--host", "127.0.0.1", "--port", strconv.Itoa(c.port), "--username", Superuser)
		if err != nil {
			return err
		}
		return s.writeFile(filepath.Join("data", "standby.signal"), "")
	})
}

// Promote turns a standby into a primary, and returns once it accepts writes.
func (c *Cluster) Promote(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, c.DSN("postgres"))
	if err != nil {
		return fmt.Errorf("promote: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	var promoted bool
	if err := conn.QueryRow(ctx, "SELECT pg_promote()").Scan(&promoted); err != nil {
		return fmt.Errorf("promote: %w", err)
	}
	if !promoted {
		return errors.New("promote: the standby is still in recovery after a minute")
	}
	return nil
}
