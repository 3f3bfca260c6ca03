package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// newTriggerFixture returns a table t whose y is twice its x and is summed in p.total. The
// statements in extraDDL run before the scripts are registered.
func newTriggerFixture(t *testing.T, extraDDL string) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE p (id int PRIMARY KEY, total bigint);
		CREATE TABLE t (id int PRIMARY KEY, p_id int DEFAULT 1 REFERENCES p, x int, y int, next int, touched timestamptz);
		INSERT INTO p VALUES (1);
		INSERT INTO t (id, x) SELECT i, i FROM generate_series(1, 40) i;` + extraDDL + `;
		SELECT steel.register('t', 'y', '(* 2 $x)', overwrite => true, fire_triggers => true);
		SELECT steel.register('t', 'next', '(+ 1 $id (* 0 (coalesce $x 0)))', fire_triggers => true);
		SELECT steel.register('p', 'total', '(steel_related_aggregate "sum" "t" "y")', fire_triggers => true)`)
	checkTriggerFixture(db)
	return db
}

func checkTriggerFixture(db *steeltest.DB) {
	db.Wait()
	db.ExpectRows(failedCellsQuery)
	db.ExpectSameRows(`SELECT id, y, next FROM t`, `SELECT id, 2 * x, id + 1 FROM t`)
	db.ExpectSameRows(`SELECT total FROM p`, `SELECT sum(2 * x) FROM t`)
}

// formatTrigger returns the SQL for a trigger on t with this body. The event may end in a WHEN clause.
func formatTrigger(event, body string) string {
	return fmt.Sprintf(`
		CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; RETURN NEW; END $$;
		CREATE %s EXECUTE FUNCTION react()`, body, event)
}

const beforeUpdate = `TRIGGER react BEFORE UPDATE ON t FOR EACH ROW`

func TestRejectedResultFailsOnlyItsCell(t *testing.T) {
	for name, c := range map[string]struct{ extraDDL, x, stored, message string }{
		"check":     {`ALTER TABLE t ADD CONSTRAINT small CHECK (y < 1000)`, "500", "NULL", "small"},
		"domain":    {`CREATE DOMAIN small AS int CHECK (VALUE < 1000); ALTER TABLE t ALTER y TYPE small`, "500", "NULL", "small"},
		"unique":    {`ALTER TABLE t ADD UNIQUE (y)`, "1", "NULL", "t_y_key"},
		"deferred":  {`ALTER TABLE t ADD UNIQUE (y) DEFERRABLE INITIALLY DEFERRED`, "1", "NULL", "t_y_key"},
		"not null":  {`UPDATE t SET y = 0; ALTER TABLE t ALTER y SET NOT NULL`, "NULL", "14", "(?i)null"},
		"overflow":  {`SELECT`, "2000000000", "NULL", "integer"},
		"precision": {`ALTER TABLE t ALTER y TYPE numeric(4,1)`, "500", "NULL", "numeric"},
		"foreign key": {`CREATE TABLE known (n int PRIMARY KEY); INSERT INTO known SELECT generate_series(1, 999);
			ALTER TABLE t ADD FOREIGN KEY (y) REFERENCES known DEFERRABLE INITIALLY DEFERRED`, "500", "NULL", "t_y_fkey"},
		"trigger": {formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `RAISE 'too much'`), "500", "NULL", "too much"},
		"deferred trigger": {formatTrigger(`CONSTRAINT TRIGGER react AFTER UPDATE ON t DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.y >= 1000)`,
			`RAISE 'too much'`), "500", "NULL", "too much"},
		"trigger with a server's code":   {formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `RAISE disk_full`), "500", "NULL", "disk_full"},
		"trigger with a conflict's code": {formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `RAISE lock_not_available`), "500", "NULL", "lock_not_available"},
		"trigger with a bug":             {formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `PERFORM FROM missing`), "500", "NULL", "missing"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, c.extraDDL)
			db.Exec(`UPDATE t SET x = CASE id WHEN 7 THEN ` + c.x + ` ELSE x + 100 END, next = NULL WHERE id > 1`)
			db.Wait()
			db.ExpectRows(failedCellsQuery, "p|total|1", "t|y|7")
			db.ExpectRows(`SELECT message FROM steel.errors WHERE name = 'y' AND message !~ '` + c.message + `'`)
			db.ExpectRows(`SELECT y::int, next, total FROM t, p WHERE t.id = 7`, c.stored+"|8|NULL")
			db.ExpectSameRows(`SELECT id, y FROM t WHERE id <> 7`, `SELECT id, 2 * x FROM t WHERE id <> 7`)

			db.Exec(`UPDATE t SET x = 7 WHERE id = 7`)
			checkTriggerFixture(db)
		})
	}
}

func TestErrorClearsWhenAnExternalCauseIsRemoved(t *testing.T) {
	db := newTriggerFixture(t, `ALTER TABLE t ADD UNIQUE (y), ADD CONSTRAINT small CHECK (y < 1000)`)
	db.Exec(`UPDATE t SET x = 500 WHERE id = 7`)
	db.Wait()
	db.Exec(`ALTER TABLE t DROP CONSTRAINT small`)
	checkTriggerFixture(db)

	db.Exec(`UPDATE t SET x = 1 WHERE id = 7`)
	db.Wait()
	db.Exec(`DELETE FROM t WHERE id = 1`)
	db.WaitUntil(`SELECT NOT EXISTS (TABLE steel.errors)`)
	checkTriggerFixture(db)

	// Each result violates the unique constraint until the other row is written.
	db.Exec(`UPDATE t SET x = 5 - x WHERE id IN (2, 3)`)
	db.Wait()
	db.WaitUntil(`SELECT NOT EXISTS (TABLE steel.errors)`)
	checkTriggerFixture(db)
}

// The rejected rows are too slow to be isolated in one batch.
func TestManyRejectedResultsPostNothingAndStayListed(t *testing.T) {
	for name, body := range map[string]string{"raised": `PERFORM pg_sleep(0.02); RAISE 'closed'`, "cancelled": `RETURN NULL`} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, `CREATE SEQUENCE attempts;`+formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, `PERFORM nextval('attempts');`+body))
			db.Exec(`SELECT steel.register('t', 'y', '(begin (quantity-add "a" $x) (* 2 $x))')`)
			db.Wait()
			db.Exec(`UPDATE t SET x = x + 500`)
			db.Wait()
			db.ExpectRows(`SELECT count(*) FROM steel.errors WHERE name = 'y'`, "40")
			const state = `SELECT xmin::text FROM p UNION ALL SELECT concat(row_key, message, since) FROM steel.errors ORDER BY 1`
			before := db.Rows(state)
			db.WaitUntil(`SELECT last_value >= $1 FROM attempts`, steeltest.Scalar[int](db, `SELECT last_value + 5 FROM attempts`))
			db.Wait()
			db.ExpectRows(state, before...)
			db.ExpectSameRows(`SELECT steel.balance('public', 'a')`, `SELECT sum(id) FROM t`)

			db.Exec(`DROP TRIGGER react ON t`)
			checkTriggerFixture(db)
			db.ExpectSameRows(`SELECT steel.balance('public', 'a')`, `SELECT sum(x) FROM t`)
		})
	}
}

func TestOverwrittenResultIsRestored(t *testing.T) {
	db := newTriggerFixture(t, `SELECT`)
	db.Exec(`UPDATE t SET y = -1 WHERE id < 5; UPDATE t SET y = NULL WHERE id = 9; UPDATE p SET total = 0; INSERT INTO t (id, x, y) VALUES (99, 1, 1)`)
	checkTriggerFixture(db)
}

func TestOnlyWhatDiffersIsWritten(t *testing.T) {
	db := newTriggerFixture(t, `CREATE TABLE audit (id int, writeback boolean);`+
		formatTrigger(beforeUpdate, `NEW.touched = clock_timestamp(); INSERT INTO audit VALUES (NEW.id, steel.is_writeback())`))
	db.ExpectRows(`SELECT count(*), count(DISTINCT id), bool_and(writeback) FROM audit`, "40|40|t")

	db.Exec(`TRUNCATE audit; UPDATE t SET x = 70 WHERE id = 7; UPDATE t SET x = x WHERE id = 8; SELECT steel.recompute('t')`)
	checkTriggerFixture(db)
	execWhileStopped(db)
	checkTriggerFixture(db)
	db.ExpectRows(`TABLE audit ORDER BY 1, 2`, "7|f", "7|t", "8|f")
}

func TestWriteBackFiresNoTriggerOfAnotherColumn(t *testing.T) {
	db := newTriggerFixture(t, `CREATE INDEX ON t (p_id); CREATE TABLE audit (id int);`+
		formatTrigger(`TRIGGER react AFTER UPDATE OF p_id, x ON t FOR EACH ROW`, `INSERT INTO audit VALUES (NEW.id)`))
	db.ExpectRows(`TABLE audit`)
}

// Neither change rewrites the table, and each alters the result type of a statement that has been prepared.
func TestWriteBackContinuesAfterAColumnIsWidened(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `CREATE TABLE t (id int PRIMARY KEY, code varchar(3), label varchar(3)); INSERT INTO t VALUES (0, 'a');
		SELECT steel.register('t', 'label', '(string-upcase $code)')`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectRows(failedCellsQuery)
		db.ExpectSameRows(`SELECT id, label FROM t`, `SELECT id, upper(code) FROM t`)
	}, `INSERT INTO t VALUES (1, 'abc')`,
		`ALTER TABLE t ALTER code TYPE varchar(9), ALTER label TYPE varchar(9); INSERT INTO t VALUES (2, 'abcdefghi')`,
		`ALTER TABLE t ALTER code TYPE text, ALTER label TYPE text; UPDATE t SET code = repeat(code, 9)`)
}

func TestIsWritebackSkipsAnUpdatedAtTrigger(t *testing.T) {
	db := newTriggerFixture(t, formatTrigger(beforeUpdate+` WHEN (NOT steel.is_writeback())`, `NEW.touched = now()`))
	clerk := db.Role("clerk", "")
	db.Exec(`GRANT SELECT, UPDATE ON t TO ` + clerk.User())
	clerk.Exec(`UPDATE t SET x = 70 WHERE id = 7`)
	touched := db.Rows(`SELECT id, touched FROM t WHERE id = 7`)
	checkTriggerFixture(db)
	db.ExpectRows(`SELECT id, touched FROM t WHERE touched IS NOT NULL`, touched...)
}

func TestTriggerThatEditsAnInputIsFollowed(t *testing.T) {
	for name, trigger := range map[string]string{
		"its own row": formatTrigger(beforeUpdate+` WHEN (NEW.y > 1000)`, `NEW.x = 500`),
		"afterwards":  formatTrigger(`TRIGGER react AFTER UPDATE OF y ON t FOR EACH ROW WHEN (NEW.y > 1000)`, `UPDATE t SET x = 500 WHERE id = NEW.id`),
		"another row": formatTrigger(`TRIGGER react AFTER UPDATE OF y ON t FOR EACH ROW WHEN (NEW.y > 1000)`,
			`UPDATE t SET x = 500 WHERE id = 8; DELETE FROM t WHERE id = 9; INSERT INTO t (id, x) VALUES (99, 3) ON CONFLICT DO NOTHING`),
	} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, trigger)
			db.Exec(`UPDATE t SET x = CASE id WHEN 7 THEN 900 ELSE x + 1 END`)
			checkTriggerFixture(db)
			db.ExpectRows(`SELECT count(*) FROM t WHERE y = 1000`, "1")
		})
	}
}

func TestTriggerThatUndoesTheWriteIsReported(t *testing.T) {
	for name, body := range map[string]string{"override": `NEW.y = 999`, "cancel": `RETURN NULL`} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, formatTrigger(beforeUpdate+` WHEN (NEW.y >= 1000)`, body))
			db.Exec(`UPDATE t SET x = CASE id WHEN 7 THEN 500 ELSE x + 1 END`)
			db.Wait()
			db.ExpectRows(failedCellsQuery, "p|total|1", "t|y|7")
			db.ExpectRows(`SELECT message FROM steel.errors WHERE name = 'y' AND message NOT LIKE '%trigger%'`)
			db.ExpectSameRows(`SELECT id, y FROM t WHERE id <> 7`, `SELECT id, 2 * x FROM t WHERE id <> 7`)
			db.ExpectRows(`SELECT total FROM p`, "NULL")

			db.Exec(`DROP TRIGGER react ON t`)
			checkTriggerFixture(db)
		})
	}
}

func TestScriptThatReadsUpdatedAtIsStopped(t *testing.T) {
	db := newTriggerFixture(t, `ALTER TABLE t ADD seen timestamptz; CREATE SEQUENCE writes;`+
		formatTrigger(beforeUpdate+` WHEN (NEW.id = 7)`, `NEW.touched = clock_timestamp(); PERFORM nextval('writes')`))
	db.Exec(`SELECT steel.register('t', 'seen', '$touched', fire_triggers => true)`)
	db.Wait()
	db.ExpectRows(`SELECT row_key, message LIKE '%trigger%' FROM steel.errors WHERE name = 'seen'`, `{"id": 7}|t`)
	db.ExpectRows(`SELECT last_value FROM writes WHERE last_value > 100`)

	db.Exec(`DROP TRIGGER react ON t; CREATE ` + beforeUpdate + ` WHEN (NOT steel.is_writeback()) EXECUTE FUNCTION react()`)
	db.Exec(`UPDATE t SET x = x + 1`)
	checkTriggerFixture(db)
	db.ExpectSameRows(`SELECT id, seen FROM t`, `SELECT id, touched FROM t`)
}

func TestBusyRowIsNotReportedAsATriggerLoop(t *testing.T) {
	db := newTriggerFixture(t, formatTrigger(beforeUpdate, `NEW.touched = clock_timestamp()`))
	for range 100 {
		db.Exec(`UPDATE t SET x = x + 1 WHERE id = 7`)
		db.Exec(`SELECT pg_sleep(0.003)`)
		db.ExpectRows(failedCellsQuery)
	}
	checkTriggerFixture(db)
}

// The trigger's delay keeps batches small, so the parent is written many times with no application write in between.
func TestParentOfManyEditedRowsIsNotReportedAsATriggerLoop(t *testing.T) {
	db := newTriggerFixture(t, formatTrigger(`TRIGGER react BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id > 40)`, `NEW.x = abs(NEW.x); PERFORM pg_sleep(0.001)`))
	db.Exec(`INSERT INTO t (id, x) SELECT i, -i FROM generate_series(41, 1500) i`)
	checkTriggerFixture(db)
}

func TestTriggerLoopThroughAParentIsStopped(t *testing.T) {
	for name, trigger := range map[string]string{
		"its trigger":       formatTrigger(`TRIGGER react BEFORE UPDATE ON p FOR EACH ROW`, `NEW.writes = OLD.writes + 1`),
		"a child's trigger": formatTrigger(`TRIGGER react AFTER UPDATE ON t FOR EACH STATEMENT`, `UPDATE p SET writes = writes + 1`),
	} {
		t.Run(name, func(t *testing.T) {
			db := newTriggerFixture(t, `ALTER TABLE p ADD writes int DEFAULT 0;`+trigger)
			execAndWait(t, db, `CREATE TABLE unrelated (id int PRIMARY KEY, x int, y int); INSERT INTO unrelated VALUES (1, 0);
				SELECT steel.register('unrelated', 'y', '$x')`, `SELECT steel.register('t', 'y', '(+ $x $p.writes)')`)
			db.ExpectRows(`SELECT writes >= 8 FROM p`, "t")
			db.ExpectRows(`SELECT bool_or(message LIKE '%trigger%') FROM steel.errors`, "t")
			writes := db.Rows(`SELECT writes FROM p`)
			// A loop that still ran would advance in each of these round trips through the stream.
			for range 3 {
				execAndWait(t, db, `UPDATE unrelated SET x = x + 1`)
			}
			db.ExpectRows(`SELECT y FROM unrelated`, "3")
			db.ExpectRows(`SELECT writes FROM p`, writes...)
		})
	}
}

func TestTriggersKeepTheOwnersSearchPath(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	db.Exec(`CREATE SCHEMA app; ALTER ROLE CURRENT_USER SET search_path = app, public; SET search_path = app`)
	db.Start()
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, y int);
		CREATE TABLE audit (y int);
		INSERT INTO t VALUES (21);` + formatTrigger(beforeUpdate, `INSERT INTO audit VALUES (NEW.y)`) + `;
		SELECT steel.register('t', 'y', '(* 2 $id)', fire_triggers => true)`)
	db.Wait()
	db.ExpectRows(`TABLE audit`, "42")
}

func TestGeneratedColumnBetweenTwoScripts(t *testing.T) {
	db := newTriggerFixture(t, `ALTER TABLE t ADD g int GENERATED ALWAYS AS (y + 1) STORED, ADD z int`)
	db.Exec(`SELECT steel.register('t', 'z', '(* 10 $g)')`)
	db.Wait()
	db.Exec(`UPDATE t SET x = x * 3`)
	checkTriggerFixture(db)
	db.ExpectSameRows(`SELECT id, z FROM t`, `SELECT id, 10 * (2 * x + 1) FROM t`)
}

func TestPostingThatCannotBeStoredFailsOnlyItsRow(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, account text, qty numeric, tenant text DEFAULT 'public');
		INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 10), (3, 'a', 100), (4, 'a', 1000);
		SELECT steel.register_posting('t', 'stock', '(quantity-add $account $qty)', profile => '$tenant')`)
	db.Wait()
	const long = `(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i)`
	db.Exec(`
		UPDATE t SET qty = 2 * qty;
		UPDATE t SET account = ` + long + ` WHERE id = 1;
		UPDATE t SET tenant = ` + long + ` WHERE id = 2;
		UPDATE t SET qty = NULL WHERE id = 3`)
	db.Wait()
	db.ExpectRows(failedCellsQuery, "t|stock|1", "t|stock|2", "t|stock|3")
	db.ExpectRows(`TABLE steel.ledger_balances`, "public|a|2111")
}
