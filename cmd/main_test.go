package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pgsteel/pgsteel/examples/plugins/trusted/luhn"
	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
)

// TestMain makes the test binary act as the program that it is linked as.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "pgsteel":
		Main()
	case "pgsteel-luhn":
		Main(luhn.Plugin{})
	}
	pgtest.Main(m)
}

// TestTranscripts runs testdata/*.txtar. Besides testscript's own commands they have:
//
//	exits N PROGRAM ARG...   runs a program, which must exit with status N
//	database                 makes a database, and points libpq's variables and $DSN to it
//	cluster [SETTING=VALUE]  does the same in a server of the transcript's own
//	sql SQL                  runs statements, and prints their rows as a|b
//	wait-until SQL           waits until a query gives true
func TestTranscripts(t *testing.T) {
	bin, err := pgdev.FindBin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	self, selfErr := os.Executable()
	root, rootErr := filepath.Abs("..")
	links := t.TempDir()
	err = errors.Join(selfErr, rootErr, os.Symlink(self, filepath.Join(links, "pgsteel")), os.Symlink(self, filepath.Join(links, "pgsteel-luhn")))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			path := []string{links, bin, filepath.Join(root, ".tools", "deno", "bin"), os.Getenv("PATH")}
			env.Setenv("PATH", strings.Join(path, string(filepath.ListSeparator)))
			env.Setenv("LD_LIBRARY_PATH", os.Getenv("LD_LIBRARY_PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("ROOT", root)
			env.Setenv(pgdev.BinEnv, bin)
			// Until a transcript makes a database, there is none to reach.
			env.Setenv("PGHOST", links)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": expectExitStatus, "database": createDatabase, "cluster": startCluster, "sql": runSQL, "wait-until": waitUntil,
		},
	})
}

type testKey struct{}

func getTest(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

func expectExitStatus(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exited.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

func createDatabase(ts *testscript.TestScript, _ bool, _ []string) {
	setConnectionEnv(ts, pgtest.Database(getTest(ts)))
}

func startCluster(ts *testscript.TestScript, _ bool, args []string) {
	settings := map[string]string{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		settings[name] = value
	}
	setConnectionEnv(ts, pgtest.Cluster(getTest(ts), settings).DSN("postgres"))
}

func setConnectionEnv(ts *testscript.TestScript, dsn string) {
	config, err := pgx.ParseConfig(dsn)
	ts.Check(err)
	ts.Setenv("DSN", dsn)
	ts.Setenv("PGHOST", config.Host)
	ts.Setenv("PGPORT", strconv.Itoa(int(config.Port)))
	ts.Setenv("PGUSER", config.User)
	ts.Setenv("PGPASSWORD", config.Password)
	ts.Setenv("PGDATABASE", config.Database)
}

// withSuperuser connects to $DSN, whatever the transcript has done to libpq's variables.
func withSuperuser(ts *testscript.TestScript, use func(context.Context, *pgx.Conn)) {
	ctx := getTest(ts).Context()
	conn, err := pgx.Connect(ctx, ts.Getenv("DSN"))
	ts.Check(err)
	defer func() { ts.Check(conn.Close(ctx)) }()
	use(ctx, conn)
}

func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	withSuperuser(ts, func(ctx context.Context, conn *pgx.Conn) {
		results, err := conn.PgConn().Exec(ctx, args[0]).ReadAll()
		ts.Check(err)
		out := ts.Stdout()
		for _, result := range results {
			for _, row := range result.Rows {
				var cells []string
				for _, cell := range row {
					cells = append(cells, string(cell))
				}
				_, err := fmt.Fprintln(out, strings.Join(cells, "|"))
				ts.Check(err)
			}
		}
	})
}

func waitUntil(ts *testscript.TestScript, _ bool, args []string) {
	withSuperuser(ts, func(_ context.Context, conn *pgx.Conn) {
		pgtest.WaitUntil(getTest(ts), args[0], func() bool { return pgtest.Scalar[bool](getTest(ts), conn, args[0]) })
	})
}

// runPgsteel runs a command line in this process.
func runPgsteel(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, err strings.Builder
	status = newProgram(strings.NewReader(stdin), &out, &err, nil).runCommandLine(t.Context(), args)
	return status, out.String(), err.String()
}
