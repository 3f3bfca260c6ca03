package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// TestTools uses the installed binary with the programs that people run beside it.
func TestTools(t *testing.T) {
	t.Parallel()
	binary := installBinary(t)
	for name, test := range map[string]func(*testing.T, installedBinary){
		"goose":         checkGooseMigration,
		"psql":          checkPsqlRegistration,
		"node-postgres": checkNodePostgresRegistration,
		"PgBouncer":     checkPgBouncer,
		"TLS":           checkTLSAndSCRAM,
		"monitoring":    checkMonitoringEndpoints,
		"manual":        checkManualSetup,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, binary)
		})
	}
}

func checkGooseMigration(t *testing.T, binary installedBinary) {
	db := steeltest.Install(t)
	goose := func(args ...string) *exec.Cmd {
		commandLine := wrapWithTool(t, "goose", "goose", "-dir", getAbsolutePath(t, "testdata/tools/goose"), "postgres", db.DSN)
		return binary.command(t, db.DSN, append(append([]string{"exec", "--"}, commandLine...), args...)...)
	}
	mustOutput(t, goose("up-to", "1"))
	db.ExpectRows("SELECT alive FROM steel.status", "f")

	if out, err := goose("up").CombinedOutput(); err == nil || !strings.Contains(string(out), "$nett") {
		t.Errorf("a refused script gave %v:\n%s", err, out)
	}
	db.ExpectRows("SELECT max(version_id) FROM goose_db_version", "1")
	db.ExpectRows("SELECT * FROM lines", "1|3|19.99|59.97")

	mustOutput(t, goose("down"))
	db.ExpectRows("SELECT count(*) FROM steel.scripts", "0")
}

func checkPsqlRegistration(t *testing.T, binary installedBinary) {
	db := steeltest.Install(t)
	binary.serve(t, db.DSN)
	if out := db.Psql("testdata/tools/register.sql", "--tuples-only", "--no-align"); out != "59.97\n" {
		t.Errorf("psql printed %q", out)
	}
}

func checkNodePostgresRegistration(t *testing.T, binary installedBinary) {
	db := steeltest.Install(t)
	client := wrapWithTool(t, "node-postgres", wrapWithTool(t, "node", "node", getAbsolutePath(t, "testdata/tools/client.cjs"))...)
	if out := mustOutput(t, binary.command(t, db.DSN, append([]string{"exec", "--"}, client...)...)); out != "59.97\nPS001\n" {
		t.Errorf("node printed %q", out)
	}
}

// startPgBouncer pools the owner's connections by transaction, and returns the DSN that goes through it.
func startPgBouncer(t *testing.T, db *steeltest.DB) string {
	t.Helper()
	dir, address, password := createPublicTempDir(t), findUnusedAddress(t), db.Conn().Config().Password
	settings := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
log_connections = 0
log_disconnections = 0
`, db.Cluster.Port(), address.Port, writePublicFile(t, dir, "users.txt", fmt.Sprintf("%q %q\n", db.Owner, password)))
	if os.Geteuid() == 0 {
		settings += "user = nobody\n"
	}
	commandLine := wrapWithTool(t, "pgbouncer", "pgbouncer", writePublicFile(t, dir, "pgbouncer.ini", settings))
	dsn := fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", db.Owner, password, address, db.Name)
	runUntilCleanup(t, exec.Command(commandLine[0], commandLine[1:]...), os.Interrupt, func() bool {
		conn, err := pgx.Connect(t.Context(), dsn)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return dsn
}

func checkPgBouncer(t *testing.T, binary installedBinary) {
	db := steeltest.Install(t)
	pooled := startPgBouncer(t, db)
	binary.serve(t, db.DSN)

	// More clients than server connections, so that each statement may get another session.
	var clients errgroup.Group
	for client := range 4 {
		clients.Go(func() error { return readOwnWrites(t, pooled, fmt.Sprint("lines_", client)) })
	}
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}
	db.ExpectRows("SELECT count(*) FROM steel.scripts WHERE state = 'live'", "4")

	if out, err := binary.command(t, pooled, "run").CombinedOutput(); err == nil || !strings.Contains(string(out), "pooler") {
		t.Errorf("running the service through the pooler gave %v:\n%s", err, out)
	}
}

func readOwnWrites(t *testing.T, dsn, table string) error {
	conn, err := pgx.Connect(t.Context(), dsn+"&default_query_exec_mode=exec")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(t.Context()) }()
	_, err = conn.Exec(t.Context(), "CREATE TABLE "+table+" (id int PRIMARY KEY, twice int); SELECT steel.register('"+table+"', 'twice', '(* 2 $id)')")
	if err != nil {
		return err
	}
	for id := range 5 {
		for _, sql := range []string{fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, id), "SELECT steel.wait()"} {
			if _, err := conn.Exec(t.Context(), sql); err != nil {
				return err
			}
		}
		var twice int
		if err := conn.QueryRow(t.Context(), "SELECT coalesce(twice, -1) FROM "+table+" WHERE id = $1", id).Scan(&twice); err != nil {
			return err
		}
		if twice != 2*id {
			return fmt.Errorf("row %d of %s holds %d after the wait", id, table, twice)
		}
	}
	return nil
}
