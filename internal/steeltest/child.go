package steeltest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/pgsteel/pgsteel/service"
)

// childEnv holds the DSN, and turns the test binary into the service.
const childEnv = "PGSTEEL_TEST_SERVICE_DSN"

// Process is the service in a child process.
type Process struct {
	*Service
	cmd *exec.Cmd
}

// Spawn runs the service in a child process and returns at once; WaitUntilReady waits
// for it. The package's TestMain must call Main.
func (db *DB) Spawn() *Process {
	db.t.Helper()
	executable, err := os.Executable()
	if err != nil {
		db.t.Fatalf("find the test binary: %v", err)
	}
	p := &Process{Service: db.newService(), cmd: exec.Command(executable)}
	p.cmd.Env = append(os.Environ(), childEnv+"="+db.DSN)
	p.cmd.Stdout, p.cmd.Stderr = readinessWriter{p.Service}, &p.log
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		close(p.exited)
		db.t.Fatalf("start the service's process: %v", err)
	}
	p.stop = func() { _ = stdin.Close() }
	go func() {
		defer close(p.exited)
		if err := p.cmd.Wait(); err != nil && p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			p.err = err
		}
	}()
	return p
}

// Kill sends SIGKILL and waits for the end. It fails the test if the service had already failed.
func (p *Process) Kill() {
	p.t.Helper()
	_ = p.cmd.Process.Kill() // Stop reports a process that ended by itself.
	p.Stop()
}

// StopAndMeasure stops the service and returns the most memory that it had resident, in bytes.
func (p *Process) StopAndMeasure() int64 {
	p.t.Helper()
	if runtime.GOOS != "linux" {
		p.Stop()
		return p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	}
	// Linux counts the parent's memory, as it was at the fork, in Maxrss.
	defer p.Stop()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	var kilobytes int64
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &kilobytes)
	}
	if err != nil {
		p.t.Fatalf("read the service's peak memory: %v", err)
	}
	return kilobytes << 10
}

// readinessWriter marks the service as ready on any output of the child process.
type readinessWriter struct{ service *Service }

func (r readinessWriter) Write(p []byte) (int, error) {
	r.service.markReady()
	return len(p), nil
}

// serveAsChild runs the service until standard input closes, which happens however the test's process ends.
func serveAsChild(dsn string) (exitCode int) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	if err := service.Run(ctx, service.Config{DSN: dsn, Logger: newLogger(os.Stderr), Ready: func() { fmt.Println("ready") }}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
