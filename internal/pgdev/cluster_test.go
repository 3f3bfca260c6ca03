package pgdev_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
)

const childEnv = "PGDEV_TEST_CHILD"

func TestMain(m *testing.M) { pgtest.Main(m) }

func expectNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func TestIsPrivateAndReadyForLogicalReplication(t *testing.T) {
	dsn := pgtest.Database(t)
	conn := pgtest.Connect(t, dsn)
	for name, expected := range map[string]string{
		"wal_level": "logical", "server_encoding": "UTF8", "listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": "off",
	} {
		if got := pgtest.Scalar[string](t, conn, "SELECT current_setting($1)", name); got != expected {
			t.Errorf("%s = %q, expected %q", name, got, expected)
		}
	}
	if got := pgtest.Scalar[string](t, conn, "SELECT string_agg(DISTINCT auth_method, ',') FROM pg_hba_file_rules"); got != "scram-sha-256" {
		t.Errorf("authentication methods: %s", got)
	}
	config, err := pgx.ParseConfig(dsn)
	expectNoError(t, err)
	config.Password = "wrong"
	_, err = pgx.ConnectConfig(t.Context(), config)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "28P01" {
		t.Errorf("a wrong password gave %v", err)
	}
	info, err := os.Stat(filepath.Dir(pgtest.Shared(t).DataDir()))
	expectNoError(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the directory's mode is %v", info.Mode())
	}
}

func TestCrashRestartAndPromotion(t *testing.T) {
	ctx := t.Context()
	primary := pgtest.Cluster(t, map[string]string{"cluster_name": `it's a \ name`})
	dsn := primary.DSN("postgres")
	pgtest.Exec(t, pgtest.Connect(t, dsn), "CREATE TABLE kept AS SELECT 1 n; CREATE UNLOGGED TABLE lost AS SELECT 1 n")
	const state = "SELECT format('%s %s %s', (SELECT count(*) FROM kept), (SELECT count(*) FROM lost), current_setting('cluster_name'))"

	expectNoError(t, primary.Restart(ctx))
	if got := pgtest.Scalar[string](t, pgtest.Connect(t, dsn), state); got != `1 1 it's a \ name` {
		t.Errorf("after a restart: %s", got)
	}
	expectNoError(t, primary.Crash())
	expectNoError(t, primary.Start(ctx))
	conn := pgtest.Connect(t, dsn)
	if got := pgtest.Scalar[string](t, conn, state); got != `1 0 it's a \ name` {
		t.Errorf("a crash empties only the unlogged table, got: %s", got)
	}

	standby := pgtest.Standby(t, primary, nil)
	replica := pgtest.Connect(t, standby.DSN("postgres"))
	pgtest.Exec(t, conn, "INSERT INTO kept VALUES (2)")
	pgtest.WaitUntil(t, "the standby has the row", func() bool { return pgtest.Scalar[int](t, replica, "SELECT count(*) FROM kept") == 2 })
	expectNoError(t, primary.Stop())
	expectNoError(t, standby.Promote(ctx))
	pgtest.Exec(t, replica, "INSERT INTO kept VALUES (3)")
	if !isMissing(filepath.Dir(primary.DataDir())) {
		t.Error("Stop left the temporary directory")
	}
}

func TestDirKeepsTheCluster(t *testing.T) {
	// Not t.TempDir, whose parent the server's account cannot enter when the tests run as root.
	dir, err := os.MkdirTemp("/tmp", "pgsteel-kept-")
	expectNoError(t, err)
	t.Cleanup(func() { expectNoError(t, os.RemoveAll(dir)) })
	opts := pgdev.Options{Dir: dir, Settings: map[string]string{"fsync": "off"}}

	first, err := pgdev.Start(t.Context(), opts)
	expectNoError(t, err)
	if _, err := pgdev.Start(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second start gave %v", err)
	}
	pgtest.Exec(t, pgtest.Connect(t, first.DSN("postgres")), "CREATE TABLE t AS SELECT 7 n")
	expectNoError(t, first.Stop())

	second, err := pgdev.Start(t.Context(), opts)
	expectNoError(t, err)
	defer func() { expectNoError(t, second.Stop()) }()
	if got := pgtest.Scalar[int](t, pgtest.Connect(t, second.DSN("postgres")), "TABLE t"); got != 7 {
		t.Errorf("read %d", got)
	}
}

func TestRefusesADirectoryWithOtherFiles(t *testing.T) {
	dir := t.TempDir()
	expectNoError(t, os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600))
	if _, err := pgdev.Start(t.Context(), pgdev.Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("got %v", err)
	}
}

func TestFindBinExplainsAnUnusableDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(pgdev.BinEnv, dir)
	if _, err := pgdev.FindBin(t.Context()); err == nil || !strings.Contains(err.Error(), "postgres is missing") {
		t.Errorf("an empty directory gave %v", err)
	}
	for _, name := range []string{"postgres", "initdb", "pg_basebackup"} {
		expectNoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"), 0o700))
	}
	if _, err := pgdev.FindBin(t.Context()); err == nil || !strings.Contains(err.Error(), "wrapper") {
		t.Errorf("a wrapper gave %v", err)
	}
}

func TestExitsWithItsParent(t *testing.T) {
	if os.Getenv(childEnv) != "" {
		c := pgtest.Cluster(t, nil)
		fmt.Println(c.Port(), filepath.Dir(c.DataDir()))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestExitsWithItsParent$")
	child.Env = append(os.Environ(), childEnv+"=1")
	_, err := child.StdinPipe()
	expectNoError(t, err)
	out, err := child.StdoutPipe()
	expectNoError(t, err)
	expectNoError(t, child.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	expectNoError(t, err)
	port, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	if _, err := strconv.Atoi(port); err != nil || isMissing(dir) {
		t.Fatalf("the child printed %q", line)
	}
	client, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", port))
	expectNoError(t, err)
	defer func() { _ = client.Close() }()
	// A reply shows that a backend has the connection. One accepted during shutdown would only wait for its client.
	request, err := new(pgproto3.SSLRequest).Encode(nil)
	expectNoError(t, err)
	_, err = client.Write(request)
	expectNoError(t, err)
	_, err = client.Read(make([]byte, 1))
	expectNoError(t, err)

	expectNoError(t, child.Process.Kill())
	_ = child.Wait()
	pgtest.WaitUntil(t, "the directory is removed", func() bool { return isMissing(dir) })
	expectNoError(t, client.SetReadDeadline(time.Now().Add(10*time.Second)))
	if _, err := io.ReadAll(client); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the server outlived its parent")
	}
}
