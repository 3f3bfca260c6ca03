package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

func TestFirstRegistrationThatWouldFireATriggerIsRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE parent (id int PRIMARY KEY);
		CREATE TABLE t (id int PRIMARY KEY REFERENCES parent, x int, note varchar(9), y int, twice int GENERATED ALWAYS AS (2 * y) STORED) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF t DEFAULT;
		INSERT INTO parent VALUES (1);
		INSERT INTO t VALUES (1, 1);
		CREATE FUNCTION plain() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; /* steel.is_writeback() */ END $$;
		CREATE FUNCTION aware() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NOT steel.is_writeback() THEN NEW.x := 0; END IF; RETURN NEW; END $$`)
	const plain = ` EXECUTE FUNCTION plain()`
	for trigger, isRefused := range map[string]bool{
		`BEFORE UPDATE ON t FOR EACH ROW` + plain:                                               true,
		`AFTER INSERT OR UPDATE ON t FOR EACH STATEMENT` + plain:                                true,
		`AFTER UPDATE ON part FOR EACH ROW` + plain:                                             true,
		`AFTER UPDATE OF x, y ON t FOR EACH ROW` + plain:                                        true,
		`AFTER UPDATE OF twice ON t FOR EACH ROW` + plain:                                       true,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.* IS DISTINCT FROM NEW.*)` + plain:            true,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.y IS DISTINCT FROM NEW.y)` + plain:            true,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.x > 0)` + plain:                               true,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.x <> NEW.id)` + plain:                         true,
		`AFTER INSERT OR DELETE ON t FOR EACH ROW` + plain:                                      false,
		`AFTER UPDATE OF x ON t FOR EACH ROW` + plain:                                           false,
		`AFTER UPDATE ON part FOR EACH STATEMENT` + plain:                                       false,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (NOT steel.is_writeback())` + plain:                false,
		`AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.x <> NEW.x OR OLD.note <> NEW.note)` + plain:  false,
		`BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION aware()`:                              false,
		`BEFORE UPDATE ON t FOR EACH ROW` + plain + `; DELETE FROM t`:                           false,
		`BEFORE UPDATE ON part FOR EACH ROW` + plain + `; ALTER TABLE part DISABLE TRIGGER hit`: false,
	} {
		migration := `BEGIN; CREATE TRIGGER hit ` + trigger + `; SELECT steel.register('t', 'y', '$x')`
		if isRefused {
			db.ExpectError(migration, "would fire trigger hit")
		} else {
			db.Exec(migration)
		}
		db.Exec(`ROLLBACK`)
	}
	// A replacement does not need fire_triggers again.
	execAndWait(t, db, `CREATE TRIGGER hit BEFORE UPDATE ON t FOR EACH ROW`+plain+`; SELECT steel.register('t', 'y', '$x', fire_triggers => true)`,
		`SELECT steel.register('t', 'y', '(+ 1 $x)')`)
	db.ExpectRows(`SELECT y FROM t`, "2")
}

func TestWriteBackSeesTheDatabasesOwnSettings(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	for _, setting := range []string{`TimeZone = 'Asia/Kolkata'`, `DateStyle = 'SQL, DMY'`, `IntervalStyle = sql_standard`, `bytea_output = escape`, `extra_float_digits = -3`} {
		db.Super.Exec(`ALTER DATABASE ` + db.Name + ` SET ` + setting)
	}
	db.Start(func(c *service.Config) { c.DSN += "&timezone=America/Lima" })
	const settings = `concat_ws(' ', timestamptz '2025-02-01 00:00Z', interval '1 day 2 hours', '\x41'::bytea, pi(), current_setting('row_security'))`
	// The keys' text must mean the same under these settings. The table is partitioned, so its rows are written by key.
	execAndWait(t, db, `
		CREATE TABLE seen (settings text);
		CREATE TABLE t (at timestamptz, span interval, day date, y date[], PRIMARY KEY (at, span, day)) PARTITION BY RANGE (day);
		CREATE TABLE part PARTITION OF t DEFAULT;`+formatTrigger(`CONSTRAINT TRIGGER react AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW`,
		`INSERT INTO seen VALUES (`+settings+`)`)+`;
		CREATE TABLE checked (id int PRIMARY KEY, at timestamptz, y timestamptz CHECK (y::date = '2025-02-02'));
		SELECT steel.register('t', 'y', '(list $day)');
		SELECT steel.register('checked', 'y', '$at')`,
		`INSERT INTO t VALUES ('2025-02-01 10:00Z', '-1 day +2 hours', '2025-02-01'), ('2025-03-04 10:00Z', '-1 year -3 days', '2025-03-04');
		INSERT INTO checked VALUES (1, '2025-02-01 20:00Z')`)
	db.ExpectRows(failedCellsQuery)
	db.ExpectRows(`SELECT count(*) FROM t WHERE y = ARRAY[day]`, "2")
	db.ExpectSameRows(`SELECT DISTINCT settings FROM seen`, `SELECT `+settings)
	db.ExpectRows(`SELECT y = at FROM checked`, "t")
}
