// Package pgtest gives tests a real PostgreSQL: a fresh database in a cluster
// that the package's tests share, or a cluster of their own to break.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgdev"
)

// waitTimeout bounds every wait, so that a hung server fails one test and not the whole run.
const waitTimeout = time.Minute

// shared is the test binary's cluster. It is global because TestMain has no
// other way to reach the tests, and it starts on first use.
var shared struct {
	once      sync.Once
	cluster   *pgdev.Cluster
	err       error
	databases atomic.Int64
}

// Main runs a package's tests and then stops the shared cluster. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the test cluster:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Shared returns the cluster that Database uses. Tests must not stop it.
func Shared(t testing.TB) *pgdev.Cluster {
	t.Helper()
	shared.once.Do(func() { shared.cluster, shared.err = startWithTimeout(pgdev.Options{}) })
	if shared.err != nil {
		t.Fatalf("start the test cluster: %v", shared.err)
	}
	return shared.cluster
}

// Cluster starts a cluster that only this test uses, and stops it when the test ends.
func Cluster(t testing.TB, settings map[string]string) *pgdev.Cluster {
	t.Helper()
	return StartCluster(t, pgdev.Options{Settings: settings})
}

// StartCluster is Cluster with all of pgdev's options.
func StartCluster(t testing.TB, opts pgdev.Options) *pgdev.Cluster {
	t.Helper()
	c, err := startWithTimeout(opts)
	return stopOnCleanup(t, c, err)
}

// Standby starts a streaming standby of primary, and stops it when the test ends.
func Standby(t testing.TB, primary *pgdev.Cluster, settings map[string]string) *pgdev.Cluster {
	t.Helper()
	c, err := primary.Standby(t.Context(), pgdev.Options{Settings: settings})
	return stopOnCleanup(t, c, err)
}

func startWithTimeout(opts pgdev.Options) (*pgdev.Cluster, error) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	return pgdev.Start(ctx, opts)
}

func stopOnCleanup(t testing.TB, c *pgdev.Cluster, startErr error) *pgdev.Cluster {
	t.Helper()
	if startErr != nil {
		t.Fatalf("start a cluster: %v", startErr)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Errorf("stop a cluster: %v", err)
		}
	})
	return c
}

// Database creates an empty database in the shared cluster and returns the
// superuser's DSN for it. The database and its slots are dropped when the test ends.
// Options are further clauses of CREATE DATABASE.
func Database(t testing.TB, options ...string) string {
	t.Helper()
	c := Shared(t)
	name := fmt.Sprintf("test_%d", shared.databases.Add(1))
	err := withAdminConn(c, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0 "+strings.Join(options, " "))
		return err
	})
	if err != nil {
		t.Fatalf("create a database: %v", err)
	}
	t.Cleanup(func() {
		err := withAdminConn(c, func(ctx context.Context, conn *pgx.Conn) error { return dropDatabase(ctx, conn, name) })
		if err != nil {
			t.Errorf("drop database %s: %v", name, err)
		}
	})
	return c.DSN(name)
}

func withAdminConn(c *pgdev.Cluster, run func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, c.DSN("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return run(ctx, conn)
}

// dropDatabase terminates the walsenders first: DROP DATABASE removes idle slots, but even FORCE refuses active ones.
func dropDatabase(ctx context.Context, conn *pgx.Conn, name string) error {
	if _, err := conn.Exec(ctx, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS false"); err != nil {
		return err
	}
	for {
		tag, err := conn.Exec(ctx, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active", name)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			_, err := conn.Exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Connect opens a connection that is closed when the test ends.
func Connect(t testing.TB, dsn string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	if err != nil {
		t.Fatalf("connect: %v", err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs SQL and fails the test on an error. With no arguments it may hold several statements.
func Exec(t testing.TB, conn *pgx.Conn, sql string, args ...any) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Scalar returns the one value that a query yields.
func Scalar[T any](t testing.TB, conn *pgx.Conn, sql string, args ...any) T {
	t.Helper()
	var result T
	if err := conn.QueryRow(t.Context(), sql, args...).Scan(&result); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return result
}

// WaitUntil polls until condition returns true, and fails the test after waitTimeout.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}
