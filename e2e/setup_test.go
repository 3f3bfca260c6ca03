package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

// createOwnedDatabase creates a database without pgsteel, whose owner has these role options and is a member of steel_owner.
func createOwnedDatabase(t *testing.T, cluster *pgdev.Cluster, name, roleOptions string) *steeltest.DB {
	t.Helper()
	server := steeltest.Open(t, cluster, "postgres")
	server.Super.Exec(`DO $$ BEGIN CREATE ROLE steel_owner; EXCEPTION WHEN duplicate_object THEN NULL; END $$`)
	server.Super.Exec(`CREATE DATABASE ` + name)
	db := steeltest.Open(t, cluster, name)
	db.Role("owner", roleOptions+" IN ROLE steel_owner")
	db.Super.Exec(fmt.Sprintf("ALTER DATABASE %s OWNER TO %s", name, db.Owner))
	return db
}

// installServiceRole runs the documented command, and returns the DSN that it prints.
func installServiceRole(t *testing.T, binary installedBinary, db *steeltest.DB, args ...string) string {
	t.Helper()
	output := mustOutput(t, binary.command(t, db.Super.DSN, append([]string{"install", "--service-role", db.Name + "_service"}, args...)...))
	match := regexp.MustCompile(`PGSTEEL_DSN='(.*)'`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("install printed no DSN: %s", output)
	}
	return match[1]
}

func useDSN(dsn string) func(*service.Config) { return func(c *service.Config) { c.DSN = dsn } }

func expectFailure(t *testing.T, cmd *exec.Cmd, expectedText string) {
	t.Helper()
	if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), expectedText) {
		t.Fatalf("%s exited with %d, expected 1 and %q:\n%s", cmd, cmd.ProcessState.ExitCode(), expectedText, output)
	}
}

func TestSetup(t *testing.T) {
	t.Parallel()
	binary := installBinary(t)
	for name, test := range map[string]func(*testing.T, installedBinary){
		"service role":     checkServiceRole,
		"unbounded WAL":    checkUnboundedWAL,
		"FOR ALL TABLES":   checkAllTablesPublication,
		"dump and restore": checkDumpAndRestoreByOwner,
		"broken script":    checkBrokenScriptFailsCommands,
		"libpq parameters": checkLibpqParameters,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, binary)
		})
	}
}

func checkServiceRole(t *testing.T, binary installedBinary) {
	db := createOwnedDatabase(t, pgtest.Cluster(t, map[string]string{"log_statement": "ddl"}), "app", "")
	db.Super.Exec(`REVOKE CONNECT ON DATABASE app FROM PUBLIC; ALTER ROLE app_owner SET TimeZone = 'Asia/Tokyo'`)
	dsn := installServiceRole(t, binary, db)
	mustOutput(t, binary.command(t, dsn, "doctor"))
	db.Start(useDSN(dsn))
	setUpOrders(db.Session)
	db.Exec(`
		CREATE TABLE seen (role name, zone text, may_stream boolean);
		CREATE TABLE t (id int PRIMARY KEY, y int);` + formatTrigger(beforeUpdate, `
			INSERT INTO seen VALUES (current_user, current_setting('TimeZone'), false);
			SET LOCAL ROLE NONE;
			UPDATE seen SET may_stream = steel.may_replicate(current_user) OR pg_has_role('app_service', 'MEMBER');
			RESET ROLE`) + `;
		SELECT steel.register('t', 'y', '$id'); INSERT INTO t VALUES (1)`)
	db.Wait()
	db.ExpectRows(`TABLE seen`, "app_owner|Asia/Tokyo|f")
	db.ExpectError(`SELECT pg_create_logical_replication_slot('mine', 'pgoutput')`, insufficientPrivilege)
	if output := mustOutput(t, binary.command(t, dsn, "verify")); !strings.Contains(output, "Checked 5 scripts") {
		t.Errorf("verify with the service's DSN printed: %s", output)
	}

	// Another owner is added while the service runs, with no password given.
	bob := addSecondOwner(db)
	db.Super.Exec(`GRANT CONNECT ON DATABASE app TO app_bob`)
	const register = `CREATE TABLE u (id int PRIMARY KEY, y int); INSERT INTO u VALUES (4); SELECT steel.register('u', 'y', '$id')`
	bob.ExpectError(register, "--service-role NAME --grant app_bob")
	installServiceRole(t, binary, db, "--grant", "app_bob")
	bob.Exec(register)
	bob.Wait()
	bob.ExpectRows(`SELECT y FROM u`, "4")
	expectFailure(t, binary.command(t, dsn, "verify"), "connect as app_bob or app_owner")

	const password = "n€w 'hunter2'"
	rotate := binary.command(t, db.Super.DSN, "install", "--service-role", "app_service")
	rotate.Env = append(rotate.Env, "PGSTEEL_SERVICE_PASSWORD="+password)
	if output := mustOutput(t, rotate); strings.Contains(output+db.Cluster.Log(), "hunter2") {
		t.Errorf("the password is in the output or the server's log: %s", output)
	}
	db.Service.Stop()
	db.Start(useDSN(fmt.Sprintf(`host=127.0.0.1 port=%d dbname=app user=app_service password='%s'`, db.Cluster.Port(), strings.ReplaceAll(password, "'", `\'`))))
	bob.Exec(`UPDATE u SET id = 5`)
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1`)
	bob.ExpectRows(`SELECT y FROM u`, "5")

	db.Super.Exec(`CREATE ROLE taken_app_owner LOGIN`)
	expectFailure(t, binary.command(t, db.Super.DSN, "install", "--service-role", "taken"), "is not a member")
	db.Super.ExpectRows(`SELECT to_regrole('taken')`, "NULL")
}

func checkUnboundedWAL(t *testing.T, binary installedBinary) {
	db := steeltest.InstallIn(t, pgtest.Cluster(t, map[string]string{"max_slot_wal_keep_size": "-1"}))
	for _, args := range [][]string{{"run"}, {"exec", "true"}, {"doctor"}, {"slot", "create"}, {"slot", "reset", "--yes"}} {
		expectFailure(t, binary.command(t, db.DSN, args...), "--allow-unbounded-wal")
	}
	if err := service.Run(t.Context(), service.Config{DSN: db.DSN}); err == nil {
		t.Error("the service ran")
	}
	db.ExpectRows(`SELECT slot_name FROM pg_replication_slots`)

	mustOutput(t, binary.command(t, db.DSN, "exec", "--allow-unbounded-wal", "true"))
	// A slot that is lost later is replaced with no operator.
	dropSlot(db)
	db.Start()
	setUpOrders(db.Session)
}

func checkAllTablesPublication(t *testing.T, binary installedBinary) {
	db := createOwnedDatabase(t, pgtest.Cluster(t, nil), "app", "REPLICATION")
	db.Super.Exec(`CREATE PUBLICATION everything FOR ALL TABLES`)
	expectFailure(t, binary.command(t, db.Super.DSN, "install"), "ALTER SUBSCRIPTION")
	db.Super.ExpectRows(`SELECT to_regnamespace('steel')`, "NULL")

	mustOutput(t, binary.command(t, db.Super.DSN, "install", "--allow-all-tables-publication"))
	db.Start()
	setUpOrders(db.Session)
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1`)
	if output := mustOutput(t, binary.command(t, db.DSN, "doctor")); !strings.Contains(output, "publication everything is FOR ALL TABLES") {
		t.Errorf("doctor printed: %s", output)
	}
}

func checkDumpAndRestoreByOwner(t *testing.T, binary installedBinary) {
	cluster := pgtest.Cluster(t, nil)
	for _, installer := range []string{"owner", "service_role", "superuser"} {
		db := createOwnedDatabase(t, cluster, installer, "REPLICATION CREATEDB")
		switch installer {
		case "owner":
			mustOutput(t, binary.command(t, db.DSN, "install"))
		case "service_role":
			installServiceRole(t, binary, db)
		default:
			mustOutput(t, binary.command(t, db.Super.DSN, "install"))
		}
		db.Start()
		setUpOrders(db.Session)
		// A restore renumbers the columns after a dropped one.
		runOrdersSteps(db.Session, `ALTER TABLE orders DROP note`)
		db.Service.Stop()
		db.Exec(`UPDATE lines SET qty = 50 WHERE id = 1`)
		dump := filepath.Join(t.TempDir(), "dump")
		db.Program("pg_dump", "--format=custom", "--file", dump, db.DSN)

		db.Exec(`CREATE DATABASE ` + installer + `_restored`)
		restored := steeltest.Open(t, cluster, installer+"_restored")
		restored.Session = restored.As(db.Owner)
		args := []string{"--single-transaction", "--dbname", restored.DSN, dump}
		if installer != "owner" {
			args = append(args, "--no-owner")
		}
		if installer == "superuser" {
			list := regexp.MustCompile(`.*EVENT TRIGGER.*`).ReplaceAllString(db.Program("pg_restore", "--list", dump), "")
			args = append(args, "--use-list", writePublicFile(t, t.TempDir(), "list", list))
		}
		db.Program("pg_restore", args...)
		restored.Start()
		checkOrders(restored.Session)
		restored.ExpectRows(`SELECT count(*) FROM steel.ledger_entries`, "13")
		restored.Exec(`ALTER TABLE lines RENAME qty TO units; ALTER TABLE orders RENAME total TO amount; UPDATE lines SET units = 2`)
		restored.Wait()
		restored.ExpectSameRows(`SELECT sum(amount) FROM orders`, `SELECT sum(2 * (1 + rate)) FROM lines JOIN products p ON p.id = product_id`)
		restored.Service.Stop()
	}
}

func checkBrokenScriptFailsCommands(t *testing.T, binary installedBinary) {
	db := createOwnedDatabase(t, pgtest.Cluster(t, nil), "app", "")
	dsn := installServiceRole(t, binary, db)
	migrate := func(sql string) *exec.Cmd {
		return binary.command(t, dsn, "exec", "--", db.Cluster.Bin("psql"), "--no-psqlrc", "--dbname", db.DSN, "--command", sql)
	}
	mustOutput(t, migrate(`CREATE TABLE t (id int PRIMARY KEY, x int, y int); SELECT steel.register('t', 'y', '$x')`))
	expectFailure(t, migrate(`ALTER TABLE t DROP x`), "script t.y is broken")
	expectFailure(t, binary.command(t, db.DSN, "verify"), "Broken: t.y")

	db.Start(useDSN(dsn))
	mustOutput(t, migrate(`ALTER TABLE t ADD x int`))
	db.Wait()
	mustOutput(t, binary.command(t, db.DSN, "verify"))
	expectFailure(t, migrate(`DROP TABLE t`), "its table was dropped")
	expectFailure(t, binary.command(t, db.DSN, "verify", "--json"), `"ok": false`)
}

func checkLibpqParameters(t *testing.T, binary installedBinary) {
	db := steeltest.Install(t)
	dsn := db.DSN + "&keepalives=1&keepalives_idle=30&tcp_user_timeout=5000&gssencmode=disable"
	mustOutput(t, binary.command(t, dsn, "exec", "--", db.Cluster.Bin("psql"), "--no-psqlrc", "--dbname", dsn, "--command",
		`CREATE TABLE t (id int PRIMARY KEY, y int); INSERT INTO t VALUES (3); SELECT steel.register('t', 'y', '$id')`))
	db.ExpectRows(`SELECT y FROM t`, "3")
}

func TestOwnerCanDumpAnExtension(t *testing.T) {
	usePrivatePostgres(t)
	db := createOwnedDatabase(t, pgtest.Cluster(t, nil), "app", "REPLICATION")
	db.Super.Exec(`CREATE EXTENSION steel`)
	db.Program("pg_dump", "--file", os.DevNull, db.DSN)
	db.Start()
	setUpOrders(db.Session)
	if dump := db.Program("pg_dump", db.DSN); !strings.Contains(dump, "(quantity-add $product_id $qty)") {
		t.Error("the dump lacks the scripts")
	}
}

func TestDatabaseOwnerReadsNoHiddenOwnersState(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	db.Exec(`TABLE steel.entries`)
	bob.Exec(`SELECT steel.register_posting('t', 'own', '(quantity-add "a" $x)', profile => 'bob')`)
	bob.Wait()
	db.ExpectRows(`SELECT relname FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind IN ('r', 'S')
		AND relname !~ '^(row_state|aggregate_items)_' AND has_table_privilege(oid, 'SELECT')`)

	bob.Exec(fmt.Sprintf(`GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON t TO %[2]s`, bob.User(), db.Owner))
	bob.Wait()
	db.Program("pg_dump", "--file", os.DevNull, db.DSN)
}

func TestAdvisoryLocksOfAnotherRoleStopNothing(t *testing.T) {
	db := newOrdersFixture(t)
	clerk := db.Role("clerk", "")
	// The clerk takes the keys of schema version 1, and each key that it has seen in use as soon as that is free.
	clerk.Exec(`CREATE TEMPORARY TABLE keys AS
		SELECT 1937007980 AS class, generate_series(1, 4) AS key UNION SELECT 1937007981, oid::int FROM pg_roles
		UNION SELECT classid::int, objid::int FROM pg_locks WHERE locktype = 'advisory' AND classid = 1937007980`)
	db.Service.Stop()
	clerk.Exec(`SELECT pg_advisory_lock(class, key) FROM keys`)
	installSchema(t, db)
	db.ExpectRows(`SELECT alive FROM steel.status`, "f")
	db.Start()
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1; SELECT steel.register_posting('lines', 'stock', '(quantity-add $product_id (* 1 $qty))')`)
}
