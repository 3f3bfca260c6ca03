package pgdev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// getServerAccount returns the account that runs the server, or nil for our own.
// PostgreSQL refuses to run as root.
func getServerAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.ParseUint(u.Uid, 10, 32)
		gid, gidErr := strconv.ParseUint(u.Gid, 10, 32)
		if uidErr == nil && gidErr == nil {
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New("PostgreSQL does not run as root and there is no account postgres or nobody: create one, or run as another user")
}

// buildCommand prepares a program to run as the server's account. It gets its own
// process group, so that Ctrl-C reaches only us and we choose the order of shutdown.
func (c *Cluster) buildCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.account, Setpgid: true}
	// The user's PGPORT, PGDATA and the like describe some other server.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C", "HOME="+c.dir)
	return cmd
}

// runProgram runs one of PostgreSQL's programs to its end.
func (c *Cluster) runProgram(ctx context.Context, name string, args ...string) error {
	cmd := c.buildCommand(ctx, c.Bin(name), args...)
	cmd.Env = append(cmd.Env, "PGPASSWORD="+c.password)
	out, err := cmd.CombinedOutput()
	if errors.Is(err, fs.ErrPermission) && c.account != nil {
		return fmt.Errorf("%s runs as user %d, who cannot reach %s: set %s to a directory that all users can read", name, c.account.Uid, c.bin, BinEnv)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}

// watchdogScript waits for its input to close, which happens however our
// process ends. It then stops the server, and removes a temporary directory.
// Linux's parent-death signal could do only the first, and macOS has none.
const watchdogScript = `
read -r _
if read -r pid <"$1/postmaster.pid" && kill -QUIT "$pid"; then
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		[ -e "$1/postmaster.pid" ] || break
		sleep 0.5
	done
	[ ! -e "$1/postmaster.pid" ] || kill -KILL "$pid"
fi
[ -z "$2" ] || rm -rf -- "$2"
`

// watchdog cleans up after a process that ends without calling Stop.
type watchdog struct {
	cmd   *exec.Cmd
	stdin io.Closer
}

func (c *Cluster) startWatchdog() (*watchdog, error) {
	remove := ""
	if c.temporary {
		remove = c.dir
	}
	cmd := c.buildCommand(context.Background(), "/bin/sh", "-c", watchdogScript, "pgsteel-watchdog", c.DataDir(), remove)
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start watchdog: %w", err)
	}
	return &watchdog{cmd: cmd, stdin: stdin}, nil
}

// stop kills the watchdog before it can run its cleanup.
func (w *watchdog) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
	_ = w.stdin.Close()
}
