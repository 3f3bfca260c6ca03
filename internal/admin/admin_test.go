package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/replicator"
)

// The transcripts of package cmd cover the rest, through the commands.

func TestMain(m *testing.M) { pgtest.Main(m) }

func mustConnect(t *testing.T, dsn string) *pgx.Conn {
	t.Helper()
	conn, err := Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { Close(conn) })
	return conn
}

func mustInstall(t *testing.T, dsn string) *pgx.Conn {
	t.Helper()
	conn := mustConnect(t, dsn)
	if _, err := Install(t.Context(), conn, nil, migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	if created, err := CreateSlot(t.Context(), conn); err != nil || !created {
		t.Fatalf("created %v: %v", created, err)
	}
	return conn
}

func expectFinding(t *testing.T, conn *pgx.Conn, check string, level Level) Finding {
	t.Helper()
	findings, err := Doctor(t.Context(), conn, DoctorOptions{})
	i := slices.IndexFunc(findings, func(f Finding) bool { return f.Check == check && f.Level == level })
	if err != nil || i < 0 {
		t.Fatalf("expected %s at level %s, got %v\n%v", check, level, err, findings)
	}
	return findings[i]
}

func TestDoctorOnReplicationProblems(t *testing.T) {
	primary := pgtest.Cluster(t, nil)
	conn := mustInstall(t, primary.DSN("postgres"))
	expectFinding(t, mustConnect(t, pgtest.Standby(t, primary, nil).DSN("postgres")), "server", Fatal)

	set := func(name, value string) {
		pgtest.Exec(t, conn, "ALTER SYSTEM SET "+name+" = '"+value+"'")
		pgtest.Exec(t, conn, "SELECT pg_reload_conf()")
		pgtest.WaitUntil(t, name+" is set", func() bool { return pgtest.Scalar[string](t, conn, "SELECT current_setting($1)", name) == value })
	}
	set("max_slot_wal_keep_size", "-1")
	expectFinding(t, conn, "retention", Warning)
	set("max_slot_wal_keep_size", "1MB")
	expectFinding(t, conn, "retention", OK)

	pgtest.WaitUntil(t, "the slot is lost", func() bool {
		pgtest.Exec(t, conn, "SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal(); CHECKPOINT")
		return pgtest.Scalar[bool](t, conn, "SELECT wal_status = 'lost' FROM pg_replication_slots WHERE slot_type = 'logical'")
	})
	if f := expectFinding(t, conn, "slots", Warning); f.Fix != "pgsteel slot reset" {
		t.Errorf("the fix is %q", f.Fix)
	}
	if err := ResetSlot(t.Context(), conn); err != nil {
		t.Fatal(err)
	}
	expectFinding(t, conn, "slots", OK)

	set("synchronous_standby_names", "*")
	expectFinding(t, conn, "standbys", Fatal)
}

// asExtension records the installed objects as CREATE EXTENSION would, which needs no file on the server.
const asExtension = `
INSERT INTO pg_extension VALUES (4000000000, 'steel', current_user::regrole, 'steel'::regnamespace, false, '1');
DO $$ DECLARE member text; BEGIN
    FOR member IN SELECT pg_describe_object(classid, objid, 0) FROM pg_depend WHERE refobjid = 'steel'::regnamespace AND deptype = 'n'
        AND classid IN ('pg_proc'::regclass, 'pg_class'::regclass)
    LOOP EXECUTE 'ALTER EXTENSION steel ADD ' || member; END LOOP;
END $$;
ALTER EXTENSION steel ADD EVENT TRIGGER steel_unpublish_unsupported;
CREATE TABLE steel.row_state_1 (key bytea PRIMARY KEY)`

func TestUninstallExtension(t *testing.T) {
	for name, first := range map[string]string{"whole": "", "after DROP EXTENSION": "DROP EXTENSION steel"} {
		t.Run(name, func(t *testing.T) {
			conn := mustInstall(t, pgtest.Database(t))
			pgtest.Exec(t, conn, asExtension)
			pgtest.Exec(t, conn, first)
			removal, err := Uninstall(t.Context(), conn, false)
			if err != nil || slices.Contains(removal.Removed, "extension steel") != (first == "") {
				t.Fatalf("removed %v: %v", removal.Removed, err)
			}
			remaining := pgtest.Scalar[string](t, conn, `SELECT concat(to_regnamespace('steel'), (SELECT extname FROM pg_extension WHERE extname = 'steel'),
				(SELECT pubname FROM pg_publication), (SELECT evtname FROM pg_event_trigger), (SELECT slot_name FROM pg_replication_slots), to_regrole('steel_owner'))`)
			if remaining != "" {
				t.Errorf("left behind: %s", remaining)
			}
		})
	}
}

func TestUninstallRollsBackIfTheSlotCannotBeDropped(t *testing.T) {
	dsn := pgtest.Database(t)
	super := mustConnect(t, dsn)
	pgtest.Exec(t, super, "CREATE ROLE installer CREATEROLE; ALTER DATABASE "+super.Config().Database+" OWNER TO installer")
	pgtest.Exec(t, super, "DROP ROLE IF EXISTS steel_owner; SET ROLE installer")
	if _, err := Install(t.Context(), super, nil, migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	if _, err := replicator.CreateSlot(t.Context(), mustConnect(t, dsn)); err != nil {
		t.Fatal(err)
	}
	if _, err := Uninstall(t.Context(), super, true); err == nil || !strings.Contains(err.Error(), "REPLICATION") {
		t.Errorf("got %v, expected advice on REPLICATION", err)
	}
	if err := RequireSchema(t.Context(), super); err != nil {
		t.Error(err)
	}
}

func TestLiteralsReadBack(t *testing.T) {
	conn := mustConnect(t, pgtest.Database(t))
	pieces := rapid.SampledFrom([]string{"'", `\`, "$", "$s", "$s$", "$s1$", "s", "\r", "\n", "\t", "\x1b", "\u009b", "\U000E0001", "é", "0", "--", `"`})
	for _, setting := range []string{"on", "off"} {
		pgtest.Exec(t, conn, "SET standard_conforming_strings = "+setting)
		for seed := range 300 {
			text := strings.Join(rapid.SliceOfN(pieces, 0, 8).Example(seed), "")
			for _, quoted := range []string{quoteLiteral(text), quoteScript(text)} {
				if got := pgtest.Scalar[string](t, conn, "SELECT "+quoted); got != text || strings.ContainsFunc(quoted, needsEscape) {
					t.Errorf("%q was quoted as %q, and read as %q", text, quoted, got)
				}
			}
		}
	}
}
