package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// service is a child process of `pgsteel run`.
type service struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // the result of cmd.Wait
}

// buildCommand prepares a pgsteel command for this database.
func (db *database) buildCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, db.build.binary, args...)
	cmd.Env = append(os.Environ(), "PGSTEEL_DSN="+db.bench.cluster.DSN(db.name))
	return cmd
}

func (db *database) install(ctx context.Context) error {
	_, err := runCommand(db.buildCommand(ctx, "install"))
	return err
}

// startService installs pgsteel and returns once its service is running.
func (db *database) startService(ctx context.Context, config string) error {
	if err := db.install(ctx); err != nil {
		return err
	}
	s := &service{cmd: db.buildCommand(ctx, "run"), logPath: filepath.Join(db.bench.dir, "service.log"), exited: make(chan struct{})}
	if config != "" {
		s.cmd.Args = append(s.cmd.Args, "--config", config)
	}
	log, err := os.Create(s.logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // The child has its own descriptor.
	s.cmd.Stdout, s.cmd.Stderr = log, log
	if err := s.cmd.Start(); err != nil {
		return err
	}
	db.service = s
	go func() {
		s.err = s.cmd.Wait()
		close(s.exited)
	}()
	return pollUntil(ctx, 10*time.Millisecond, func() (bool, error) {
		select {
		case <-s.exited:
			return false, errors.New("the service did not start")
		default:
			return queryScalar[bool](ctx, db.conn, "SELECT alive FROM steel.status")
		}
	})
}

// stop terminates the service, and fails unless it exits cleanly.
func (s *service) stop() error {
	// Signalling fails only once the process has ended, and s.err then says how.
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(15*time.Second, func() { _ = s.cmd.Process.Kill() })
	defer kill.Stop()
	<-s.exited
	if s.err != nil {
		return fmt.Errorf("the service exited with %w", s.err)
	}
	return nil
}

func (s *service) readLogTail() string {
	text, err := os.ReadFile(s.logPath)
	if err != nil {
		return err.Error()
	}
	return getLastLines(string(text))
}
