// Package pgdev runs a private PostgreSQL cluster for `pgsteel dev` and the tests.
//
// The cluster listens on one loopback port and no Unix socket, and accepts only a random password, so other users
// of the machine cannot log in. It exits with the process that started it, even if that process is killed.
package pgdev

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Superuser is the role that DSN logs in as.
const Superuser = "postgres"

// Options configures a cluster. The zero value gives a temporary one.
type Options struct {
	// Dir keeps the cluster, with its port and password, between runs. It must be
	// new, empty or made by an earlier Start. Empty means a temporary directory that Stop removes.
	Dir string
	// Settings overrides server settings. Unless set here, fsync is off in a temporary cluster.
	Settings map[string]string
	// Bin is the directory of the server's programs. Empty means what FindBin finds.
	Bin string
}

// Cluster is a private PostgreSQL server. Bin, DSN, Port and DataDir may be
// called from any goroutine, and the methods that start and stop it from one at a time.
type Cluster struct {
	bin       string
	dir       string
	temporary bool
	account   *syscall.Credential
	password  string
	port      int
	settings  map[string]string
	watchdog  *watchdog
	server    *server // nil while the server is down
}

// Start creates the cluster if need be, and returns once it accepts connections.
// The context bounds only the start; the server runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Bin == "" {
		bin, err := FindBin(ctx)
		if err != nil {
			return nil, err
		}
		opts.Bin = bin
	}
	return startCluster(ctx, opts.Bin, opts, rand.Text(), (*Cluster).initdb)
}

// startCluster starts a cluster, calling populate to make its data directory if it has none.
func startCluster(ctx context.Context, bin string, opts Options, password string, populate func(*Cluster, context.Context) error) (*Cluster, error) {
	account, err := getServerAccount()
	if err != nil {
		return nil, err
	}
	c := &Cluster{bin: bin, account: account, password: password, temporary: opts.Dir == "", settings: buildSettings(opts)}
	if err := c.prepareDirectory(opts.Dir); err != nil {
		return nil, err
	}
	if err := c.initializeAndStart(ctx, populate); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func buildSettings(opts Options) map[string]string {
	s := map[string]string{
		"listen_addresses":        "127.0.0.1",
		"unix_socket_directories": "",
		"wal_level":               "logical",
		"max_replication_slots":   "64",
		"max_wal_senders":         "64",
		"max_slot_wal_keep_size":  "10GB",
		"max_connections":         "200",
		"timezone":                "UTC",
		"log_timezone":            "UTC",
	}
	if opts.Dir == "" {
		s["fsync"] = "off"
	}
	maps.Copy(s, opts.Settings)
	return s
}

// prepareDirectory creates the cluster's directory, or reuses one that an earlier Start created.
func (c *Cluster) prepareDirectory(dir string) (err error) {
	if c.temporary {
		// Not TMPDIR when the server runs as another user, who may be unable to enter it.
		parent := ""
		if c.account != nil {
			parent = "/tmp"
		}
		dir, err = os.MkdirTemp(parent, "pgsteel-")
	} else {
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil {
		c.dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return fmt.Errorf("make the cluster's directory: %w", err)
	}
	password, err := os.ReadFile(c.path("password"))
	if err == nil {
		c.password = strings.TrimSpace(string(password))
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the cluster's password: %w", err)
	}
	if entries, err := os.ReadDir(c.dir); err != nil || len(entries) > 0 {
		return fmt.Errorf("%s is not empty and holds no cluster made by pgsteel: choose another directory", c.dir)
	}
	return errors.Join(os.Chmod(c.dir, 0o700), c.writeFile("password", c.password), c.chownToServerUser(c.dir))
}

func (c *Cluster) initializeAndStart(ctx context.Context, populate func(*Cluster, context.Context) error) (err error) {
	if c.isRunning() {
		return fmt.Errorf("the cluster in %s is already running: stop it, or choose another directory", c.dir)
	}
	c.watchdog, err = c.startWatchdog()
	if err != nil {
		return err
	}
	if _, err := os.Stat(c.DataDir()); err != nil {
		if err := populate(c, ctx); err != nil {
			return errors.Join(err, os.RemoveAll(c.DataDir()))
		}
	}
	if saved, err := os.ReadFile(c.path("port")); err == nil {
		c.port, _ = strconv.Atoi(string(saved))
	}
	// Another process may take a port between our choosing it and the server binding it.
	for range 5 {
		c.port, err = findFreePort(c.port)
		if err != nil {
			return err
		}
		err = c.Start(ctx)
		if !errors.Is(err, errPortInUse) {
			break
		}
	}
	if err != nil {
		return err
	}
	return c.writeFile("port", strconv.Itoa(c.port))
}

// isRunning reports whether a running server has locked the data directory.
func (c *Cluster) isRunning() bool {
	lock, err := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid"))
	if err != nil {
		return false
	}
	line, _, _ := strings.Cut(string(lock), "\n")
	pid, err := strconv.Atoi(line)
	return err == nil && pid > 0 && syscall.Kill(pid, 0) == nil
}

func (c *Cluster) initdb(ctx context.Context) error {
	args := []string{"--pgdata", c.DataDir(), "--username", Superuser, "--pwfile", c.path("password"),
		"--auth", "scram-sha-256", "--encoding", "UTF8"}
	if c.settings["fsync"] == "off" {
		args = append(args, "--no-sync")
	}
	// C.UTF-8 folds the case of all letters, but not every system has it.
	if c.runProgram(ctx, "initdb", append(args, "--locale", "C.UTF-8")...) == nil {
		return nil
	}
	return c.runProgram(ctx, "initdb", append(args, "--locale", "C")...)
}

// findFreePort returns preferred if that is free, and otherwise any free port.
func findFreePort(preferred int) (int, error) {
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(preferred)))
	if err != nil && preferred != 0 {
		return findFreePort(0)
	}
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// Stop shuts the server down permanently and removes a temporary directory. It is idempotent.
func (c *Cluster) Stop() error {
	var err error
	if c.temporary {
		err = errors.Join(c.Crash(), os.RemoveAll(c.dir))
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		err = c.Shutdown(ctx)
	}
	if c.watchdog != nil {
		c.watchdog.stop()
		c.watchdog = nil
	}
	return err
}

// DSN returns the URL, with its password, that logs in to a database as the superuser.
func (c *Cluster) DSN(database string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(Superuser, c.password),
		Host:     net.JoinHostPort("127.0.0.1", strconv.Itoa(c.port)),
		Path:     "/" + database,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Port returns the loopback port that the server listens on.
func (c *Cluster) Port() int { return c.port }

// Bin returns the path of one of PostgreSQL's programs, such as psql or pg_dump.
func (c *Cluster) Bin(name string) string { return filepath.Join(c.bin, name) }

// DataDir returns the server's data directory.
func (c *Cluster) DataDir() string { return c.path("data") }

// Log returns what the server has logged since it last started.
func (c *Cluster) Log() string {
	log, _ := os.ReadFile(c.path("server.log")) // There is no log before the first start.
	return string(log)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// createFile makes an empty private file. The directory may belong to the
// server's account, so a link that is found there is not followed.
func (c *Cluster) createFile(name string) (*os.File, error) {
	return os.OpenFile(c.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
}

func (c *Cluster) writeFile(name, content string) error {
	f, err := c.createFile(name)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	return errors.Join(err, f.Close(), c.chownToServerUser(f.Name()))
}

// chownToServerUser makes the server's account the owner of path.
func (c *Cluster) chownToServerUser(path string) error {
	if c.account == nil {
		return nil
	}
	return os.Lchown(path, int(c.account.Uid), int(c.account.Gid))
}
