// Package steeltest runs the whole product for tests: a database with pgsteel
// installed, the service in this process or in one that can be killed, and
// short assertions in SQL.
//
//	db := steeltest.New(t)
//	db.Exec(`CREATE TABLE ...; SELECT steel.register(...)`)
//	db.Wait()
//	db.ExpectSameRows(`SELECT id, net FROM lines`, `SELECT id, qty * price FROM lines`)
//
// Making a slot waits for every open writer in the cluster. So a test that keeps
// a writing transaction open for seconds, or that stops or reconfigures the
// server, needs a cluster of its own: InstallIn(t, pgtest.Cluster(t, nil)).
package steeltest

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/service"
)

// defaultParallelism is how many tests run at once unless -parallel says otherwise. The
// default of one a core would use up the shared cluster's connections on a large machine.
const defaultParallelism = "4"

// Main is TestMain for a package that uses this one. It also lets Spawn run the test binary as the service.
func Main(m *testing.M) {
	if dsn := os.Getenv(childEnv); dsn != "" {
		os.Exit(serveAsChild(dsn))
	}
	if err := flag.Set("test.parallel", defaultParallelism); err != nil {
		panic(err)
	}
	pgtest.Main(m)
}

// DB is one test's database. It is also a Session of the role that owns it, which
// is no superuser, has REPLICATION and is a member of steel_owner.
type DB struct {
	*Session
	Cluster *pgdev.Cluster
	Name    string
	Owner   string
	// Super is a session of the superuser, who installed pgsteel.
	Super *Session
	// Service is the one that was started last.
	Service *Service
}

// New returns a database in the shared cluster, with the service ready.
func New(t testing.TB, configure ...func(*service.Config)) *DB {
	t.Helper()
	db := Install(t)
	db.Start(configure...)
	return db
}

// Install returns a database in the shared cluster, with no service yet. Options are as for pgtest.Database.
func Install(t testing.TB, options ...string) *DB {
	t.Helper()
	name := strings.TrimPrefix(parseDSN(t, pgtest.Database(t, options...)).Path, "/")
	return Open(t, pgtest.Shared(t), name).install()
}

// InstallIn returns the database "app" in a cluster of the test's own, with no service yet.
func InstallIn(t testing.TB, cluster *pgdev.Cluster) *DB {
	t.Helper()
	pgtest.Exec(t, pgtest.Connect(t, cluster.DSN("postgres")), "CREATE DATABASE app")
	return Open(t, cluster, "app").install()
}

// Open returns a database that is already there, as on a standby. It changes
// nothing, and takes the owner to be the role <name>_owner.
func Open(t testing.TB, cluster *pgdev.Cluster, name string) *DB {
	t.Helper()
	db := &DB{Cluster: cluster, Name: name, Owner: name + "_owner", Super: newSession(t, cluster.DSN(name))}
	db.Session = db.As(db.Owner)
	return db
}

func (db *DB) install() *DB {
	t := db.Super.t
	t.Helper()
	if _, err := migrations.Install(t.Context(), db.Super.Conn(), migrations.Options{}); err != nil {
		t.Fatalf("install pgsteel: %v", err)
	}
	db.Role("owner", "REPLICATION IN ROLE steel_owner")
	// Before PostgreSQL 15, owning the database gives no say over the schema public.
	db.Super.Exec(fmt.Sprintf("ALTER DATABASE %s OWNER TO %[2]s; ALTER SCHEMA public OWNER TO %[2]s", db.Name, db.Owner))
	return db
}

// Role creates the login <database>_<suffix> with options such as "IN ROLE steel_owner", and returns its session.
func (db *DB) Role(suffix, options string) *Session {
	t := db.Super.t
	t.Helper()
	name := db.Name + "_" + suffix
	password, _ := parseDSN(t, db.Super.DSN).User.Password()
	db.Super.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' %s", pgx.Identifier{name}.Sanitize(), password, options))
	return db.As(name)
}

// As returns a new session of a role that Role made. As(db.Owner) is a second client of the application.
func (db *DB) As(role string) *Session {
	u := parseDSN(db.Super.t, db.Super.DSN)
	password, _ := u.User.Password()
	u.User = url.UserPassword(role, password)
	return newSession(db.Super.t, u.String())
}

// Psql runs a file as the owner, stops at its first error, and returns what it printed.
// Args are further options, such as "-v", "rows=10".
func (db *DB) Psql(file string, args ...string) string {
	db.t.Helper()
	return db.Program("psql", append([]string{"--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--dbname", db.DSN, "--file", file}, args...)...)
}

// Program runs one of PostgreSQL's programs to its end and returns its standard output.
func (db *DB) Program(name string, args ...string) string {
	db.t.Helper()
	ctx, cancel := context.WithTimeout(db.t.Context(), programTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, db.Cluster.Bin(name), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		db.t.Fatalf("%s: %v\n%s%s", name, err, out, &stderr)
	}
	return string(out)
}

func parseDSN(t testing.TB, dsn string) *url.URL {
	t.Helper()
	u, err := url.Parse(dsn)
	if err != nil {
		t.Fatalf("parse the cluster's DSN: %v", err)
	}
	return u
}
