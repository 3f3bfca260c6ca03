package e2e

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

// installedBinary is the path of pgsteel, as "go install" leaves it.
type installedBinary string

func installBinary(t *testing.T) installedBinary {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "install", "../cmd/pgsteel")
	cmd.Env = append(os.Environ(), "GOBIN="+dir)
	mustOutput(t, cmd)
	return installedBinary(filepath.Join(dir, "pgsteel"))
}

// command runs the binary outside the checkout, where it has no other file to rely on.
func (b installedBinary) command(t *testing.T, dsn string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Dir = filepath.Dir(string(b))
	cmd.Env = append(os.Environ(), "PGSTEEL_DSN="+dsn)
	return cmd
}

// serve starts "pgsteel run", and returns once it is ready.
func (b installedBinary) serve(t *testing.T, dsn string, args ...string) {
	t.Helper()
	conn := pgtest.Connect(t, dsn)
	runUntilCleanup(t, b.command(t, dsn, append([]string{"run"}, args...)...), syscall.SIGTERM, func() bool {
		return pgtest.Scalar[bool](t, conn, "SELECT alive FROM steel.status")
	})
}

// wrapWithTool returns the command line that runs command with tool installed and on PATH.
func wrapWithTool(t *testing.T, tool string, command ...string) []string {
	t.Helper()
	return append([]string{getAbsolutePath(t, "../scripts/tool.sh"), tool, "--"}, command...)
}

func getAbsolutePath(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// mustOutput runs a command to its end and returns its standard output.
func mustOutput(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// runUntilCleanup starts a server and waits until it is ready. When the test ends, the signal must stop it cleanly.
func runUntilCleanup(t *testing.T, cmd *exec.Cmd, stop os.Signal, ready func() bool) {
	t.Helper()
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(stop) // It may have ended.
		if err := <-exited; err != nil {
			t.Errorf("%s: %v", cmd, err)
		}
	})
	pgtest.WaitUntil(t, cmd.String()+" is ready", func() bool {
		if len(exited) > 0 {
			t.Fatalf("%s ended early", cmd)
		}
		return ready()
	})
}

// createPublicTempDir is a directory that servers can read when the tests run as root and they do not.
func createPublicTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "pgsteel-e2e-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func writePublicFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func findUnusedAddress(t *testing.T) *net.TCPAddr {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr)
}
