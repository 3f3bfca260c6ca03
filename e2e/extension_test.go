package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/migrations"
)

// usePrivatePostgres makes this test's clusters run from a private installation that has the
// extension. The server finds its files from the path
// of its own program, so only that is copied, and the rest is linked.
func usePrivatePostgres(t *testing.T) {
	t.Helper()
	bin, err := pgdev.FindBin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	root, pgConfig := createPublicTempDir(t), filepath.Join(bin, "pg_config")
	readPgConfig := func(option string) string { return strings.TrimSpace(mustOutput(t, exec.Command(pgConfig, option))) }
	bin, share := readPgConfig("--bindir"), readPgConfig("--sharedir")
	extensions := filepath.Join(share, "extension")

	linkEntries(t, extensions, root+extensions, "steel*")
	linkEntries(t, share, root+share, "extension")
	linkEntries(t, readPgConfig("--pkglibdir"), root+readPgConfig("--pkglibdir"), "")
	linkEntries(t, bin, root+bin, "postgres")
	copyServer(t, filepath.Join(bin, "postgres"), share, root)

	mustOutput(t, exec.Command("make", "-C", "..", "install-extension", "PG_CONFIG="+pgConfig, "DESTDIR="+root))
	t.Setenv(pgdev.BinEnv, root+bin)
}

// copyServer copies the server's program to the same path under root. conda's build ignores its
// own location, and holds a padded path that conda rewrites, so the copy has that rewritten too.
func copyServer(t *testing.T, path, share, root string) {
	t.Helper()
	program, err := os.ReadFile(path)
	if err == nil {
		padding := strings.Repeat("\x00", 2*len(root))
		program = bytes.ReplaceAll(program, []byte(share+padding), []byte(root+share+padding[len(root):]))
		err = os.WriteFile(root+path, program, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// linkEntries makes the directory to, with a link to each entry of from that does not match except.
func linkEntries(t *testing.T, from, to, except string) {
	t.Helper()
	entries, err := os.ReadDir(from)
	if err == nil {
		err = os.MkdirAll(to, 0o755)
	}
	for _, entry := range entries {
		if skip, _ := filepath.Match(except, entry.Name()); !skip && err == nil {
			err = os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

// createEmptyDatabase creates a database whose default privileges would expose every new table.
func createEmptyDatabase(t *testing.T, cluster *pgdev.Cluster, name string) *steeltest.DB {
	t.Helper()
	pgtest.Exec(t, pgtest.Connect(t, cluster.DSN("postgres")), "CREATE DATABASE "+name)
	db := steeltest.Open(t, cluster, name)
	db.Super.Exec("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO pg_monitor")
	return db
}

func installSchema(t *testing.T, db *steeltest.DB) {
	t.Helper()
	if _, err := migrations.Install(t.Context(), db.Super.Conn(), migrations.Options{}); err != nil {
		t.Fatal(err)
	}
}

// installReleasedSchema does what "pgsteel install" did at schema version 1. The extension's script has the same statements.
func installReleasedSchema(t *testing.T, installer *steeltest.Session) {
	t.Helper()
	script, err := os.ReadFile("../sql/steel--1.sql")
	if err != nil {
		t.Fatal(err)
	}
	_, statements, _ := strings.Cut(string(script), "-- The tables.")
	statements, _, _ = strings.Cut(statements, "-- Without this, pg_dump")
	installer.Exec("SET LOCAL search_path = pg_catalog, pg_temp; CREATE SCHEMA steel; --" + statements + "SELECT steel.publish()")
}

// schemaObjects lists the definition, owner and rights of all that pgsteel installs. It cannot
// use pg_dump, which leaves out what belongs to an extension.
const schemaObjects = `
WITH rel AS (SELECT * FROM pg_class WHERE relnamespace = 'steel'::regnamespace)
SELECT concat_ws(' ', nspname, nspowner::regrole, nspacl) FROM pg_namespace WHERE nspname = 'steel'
UNION ALL SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions, relowner::regrole, relacl,
    pg_get_viewdef(oid), pg_get_indexdef(oid)) FROM rel
UNION ALL SELECT concat_ws(' ', relname, attnum, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attstorage,
    attcollation, attacl, pg_get_expr(adbin, adrelid))
  FROM rel JOIN pg_attribute ON attrelid = rel.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid IN (SELECT oid FROM rel)
UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM rel) AND NOT tgisinternal
UNION ALL SELECT concat_ws(' ', pg_get_functiondef(oid), proowner::regrole, proacl) FROM pg_proc WHERE pronamespace = 'steel'::regnamespace
UNION ALL SELECT s::text FROM pg_sequences s WHERE schemaname = 'steel'
UNION ALL SELECT concat_ws(' ', evtname, evtevent, evttags, evtfoid::regproc, evtenabled) FROM pg_event_trigger
ORDER BY 1`

func expectSameSchema(t *testing.T, a, b *steeltest.DB) {
	t.Helper()
	for _, pair := range [][2]*steeltest.DB{{a, b}, {b, a}} {
		other := pair[1].Super.Rows(schemaObjects)
		for _, object := range pair[0].Super.Rows(schemaObjects) {
			if !slices.Contains(other, object) {
				t.Errorf("%s has, and %s lacks: %s", pair[0].Name, pair[1].Name, object)
			}
		}
	}
}

func TestEveryInstallAndUpgradeGivesTheSameSchema(t *testing.T) {
	usePrivatePostgres(t)
	cluster := pgtest.Cluster(t, nil)
	plain, extension := createEmptyDatabase(t, cluster, "plain"), createEmptyDatabase(t, cluster, "extension")
	installSchema(t, plain)
	extension.Super.Exec("CREATE EXTENSION steel")

	upgradedPlain, upgradedExtension := createEmptyDatabase(t, cluster, "upgraded_plain"), createEmptyDatabase(t, cluster, "upgraded_extension")
	installReleasedSchema(t, upgradedPlain.Super)
	upgradedExtension.Super.Exec("CREATE EXTENSION steel VERSION '1'")
	latest := fmt.Sprint(migrations.GetLatestVersion())
	for _, db := range []*steeltest.DB{upgradedPlain, upgradedExtension} {
		db.Super.Exec("INSERT INTO steel.profiles VALUES ('kept', 'postgres')")
		installSchema(t, db)
		db.Super.ExpectRows("SELECT steel.version(), name FROM steel.profiles", latest+"|kept")
	}
	for _, db := range []*steeltest.DB{extension, upgradedPlain, upgradedExtension} {
		expectSameSchema(t, plain, db)
	}
	for _, db := range []*steeltest.DB{extension, upgradedExtension} {
		db.Super.ExpectRows("SELECT extversion FROM pg_extension WHERE extname = 'steel'", latest)
		db.Super.ExpectSameRows("SELECT unnest(extconfig)::regclass FROM pg_extension WHERE extname = 'steel'",
			"SELECT oid::regclass FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind IN ('r', 'S') AND relpersistence = 'p'")
	}
	for _, db := range []*steeltest.DB{plain, extension} {
		db.Super.Exec("CREATE OR REPLACE FUNCTION steel.version() RETURNS int LANGUAGE sql IMMUTABLE RETURN 1 + " + latest)
		if _, err := migrations.Install(t.Context(), db.Super.Conn(), migrations.Options{}); err == nil || !strings.Contains(err.Error(), "newer pgsteel") {
			t.Errorf("installing an older version in %s gave %v", db.Name, err)
		}
	}

	taken := createEmptyDatabase(t, cluster, "taken")
	taken.Super.Exec("CREATE SCHEMA steel AUTHORIZATION steel_owner")
	taken.Super.ExpectError("CREATE EXTENSION steel", "does not belong to a superuser")
}

func TestExtensionSurvivesDumpAndRestore(t *testing.T) {
	usePrivatePostgres(t)
	old := createEmptyDatabase(t, pgtest.Cluster(t, nil), "app")
	old.Super.Exec("CREATE EXTENSION steel")
	old.Role("owner", "REPLICATION IN ROLE steel_owner")
	old.Super.Exec("ALTER DATABASE app OWNER TO app_owner; ALTER SCHEMA public OWNER TO app_owner")
	// Transaction numbers in the dump then lie in the new cluster's future.
	old.Super.Exec("DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$")
	old.Start()
	old.Exec(`
		CREATE TABLE orders (id int PRIMARY KEY, total numeric);
		CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, qty int);
		INSERT INTO orders VALUES (1), (2);
		INSERT INTO lines SELECT i, 1 + i % 2, i FROM generate_series(1, 20) i;
		SELECT steel.register('orders', 'total', $s$ (steel_related_aggregate "sum" "lines" "qty") $s$);
		SELECT steel.register_posting('lines', 'stock', $s$ (quantity-subtract $order_id $qty) $s$)`)
	old.Wait()
	const entries = "SELECT * FROM steel.ledger_entries WHERE reason = 'backfill' ORDER BY id"
	posted := old.Rows(entries)
	old.Service.Stop()
	old.Exec("UPDATE lines SET qty = 100 WHERE id = 1; DELETE FROM lines WHERE id = 2") // The dump has no slot to tell of these.
	dump := filepath.Join(t.TempDir(), "app.dump")
	old.Program("pg_dump", "--format=custom", "--file", dump, old.Super.DSN)

	db := steeltest.Open(t, pgtest.Cluster(t, nil), "app")
	roles := steeltest.Open(t, db.Cluster, "postgres")
	roles.Super.Exec("CREATE ROLE steel_owner")
	roles.Super.Exec("CREATE ROLE app_owner LOGIN REPLICATION IN ROLE steel_owner PASSWORD '" + roles.Super.Conn().Config().Password + "'")
	db.Program("pg_restore", "--exit-on-error", "--create", "--dbname", roles.Super.DSN, dump)
	db.Start()
	db.Wait()
	db.ExpectRows(entries, posted...)
	db.ExpectRows("SELECT row_key ->> 'id', delta FROM steel.ledger_entries WHERE reason <> 'backfill' ORDER BY 1", "1|-99", "2|2")

	db.Exec(`ALTER TABLE lines ADD twice int; SELECT steel.register('lines', 'twice', '(* 2 $qty)'); INSERT INTO lines VALUES (21, 1, 7)`)
	db.Wait()
	db.ExpectRows("SELECT name, state FROM steel.scripts ORDER BY version", "total|live", "stock|live", "twice|live")
	db.ExpectRows("SELECT count(*), count(DISTINCT id) FROM steel.ledger_entries", "23|23")
	db.ExpectSameRows("SELECT id, total FROM orders", "SELECT order_id, sum(qty) FROM lines GROUP BY 1")
	db.ExpectSameRows("SELECT account::int, quantity FROM steel.ledger_balances", "SELECT order_id, -sum(qty) FROM lines GROUP BY 1")
}
