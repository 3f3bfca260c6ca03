package migrations

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestInstallersMayRace(t *testing.T) {
	dsn := pgtest.Database(t)
	var group errgroup.Group
	for range 3 {
		conn := pgtest.Connect(t, dsn)
		group.Go(func() error {
			_, err := Install(t.Context(), conn, Options{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	conn := pgtest.Connect(t, dsn)
	if actual, err := GetInstalledVersion(t.Context(), conn); actual != GetLatestVersion() || err != nil {
		t.Fatalf("installed version %d, %v; expected %d", actual, err, GetLatestVersion())
	}
	if owner := pgtest.Scalar[string](t, conn, "SELECT pubowner::regrole::text FROM pg_publication"); owner != "steel_owner" {
		t.Errorf("the publication belongs to %s", owner)
	}
}

func TestUpgradeConvertsRescanPhases(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t))
	pgtest.Exec(t, conn, "CREATE SCHEMA steel;\n"+readDirectory("1")+`
		INSERT INTO steel.tables (alternate, name, owner, sweep_pass)
		SELECT '', 't', current_user::text::regrole, unnest(ARRAY[NULL, 'writers', 'memos', 'rows', 'relearn, then writers', 'relearn, then memos']);
		DO $$ BEGIN FOR id IN 1..6 LOOP
			EXECUTE format('CREATE TABLE steel.memo_%s (key bytea PRIMARY KEY); CREATE TABLE steel.item_%1$s (key bytea PRIMARY KEY)', id);
		END LOOP; END $$`)
	pgtest.Exec(t, conn, buildUpgradeScript(1))

	const expected = "f, await_writers f, orphan_scan f, row_scan f, await_writers t, orphan_scan t"
	if actual := pgtest.Scalar[string](t, conn, "SELECT string_agg(concat_ws(' ', rescan_phase, repair_pending), ', ' ORDER BY id) FROM steel.tables"); actual != expected {
		t.Errorf("rescan_phase and repair_pending are %q, expected %q", actual, expected)
	}
	if names := pgtest.Scalar[string](t, conn, `SELECT coalesce(string_agg(relname, ', '), '') FROM pg_class
		WHERE relnamespace = 'steel'::regnamespace AND relname ~ '^(memo|item|versions|states|recomputes|slots|sources|failures|verdicts|quantities)(_|$)'`); names != "" {
		t.Errorf("relations still have names of schema version 1: %s", names)
	}
}
