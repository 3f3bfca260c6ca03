package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestSuspendAllowsDDLThatAPublicationRefuses(t *testing.T) {
	db := newOrdersFixture(t)
	db.Super.Exec(`DROP EVENT TRIGGER steel_unpublish_unsupported`)
	for _, migration := range []string{
		`ALTER TABLE lines DROP CONSTRAINT lines_pkey; SET CONSTRAINTS ALL IMMEDIATE; UPDATE lines SET qty = qty + 1, id = id + 100; ALTER TABLE lines ADD PRIMARY KEY (id)`,
		`ALTER TABLE lines SET UNLOGGED; DELETE FROM lines WHERE id = 101; ALTER TABLE lines SET LOGGED`,
	} {
		db.ExpectError(migration, "publi")
		runOrdersSteps(db.Session, `SELECT steel.suspend('lines');`+migration)
	}

	// The table is back at the commit, and after a rollback, with no service.
	db.Service.Stop()
	db.Exec(`BEGIN; SELECT steel.suspend('lines'); SELECT steel.suspend('lines')`)
	db.ExpectRows(publishedTablesQuery, "orders", "products")
	db.Exec(`UPDATE lines SET qty = 1; COMMIT; BEGIN; SELECT steel.suspend('orders'); ROLLBACK`)
	db.ExpectRows(publishedTablesQuery, "lines", "orders", "products")
	db.Super.ExpectRows(`TABLE steel.deferred_publications`)

	// A table that is left unsupported stays unpublished, and so stays writable.
	db.Exec(`SELECT steel.suspend('lines'); ALTER TABLE lines DROP CONSTRAINT lines_pkey`)
	db.Exec(`UPDATE lines SET qty = 2`)
	db.Exec(`ALTER TABLE lines ADD PRIMARY KEY (id)`)
	db.Start()
	checkOrders(db.Session)
	db.Role("other", "IN ROLE steel_owner").ExpectError(`SELECT steel.suspend('lines')`, "must be owner")
}

func TestTableStaysPublishedForAConcurrentRegistration(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `CREATE TABLE t (id int PRIMARY KEY, x int, y int); INSERT INTO t VALUES (1, 1); SELECT steel.register('t', 'y', '$x')`)
	const entryQuery = `SELECT oid FROM pg_publication_rel WHERE prrelid = 't'::regclass`
	const isWorkerBlockedQuery = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND $1 = ANY (pg_blocking_pids(pid)))`
	entries := db.Rows(entryQuery)

	// The worker decides to unpublish the table, and keeps retrying behind this lock.
	locker := db.As(db.Owner)
	locker.Exec(`BEGIN; LOCK TABLE t IN SHARE UPDATE EXCLUSIVE MODE`)
	db.Exec(`SELECT steel.unregister('t', 'y')`)
	db.Super.WaitUntil(isWorkerBlockedQuery, locker.Conn().PgConn().PID())

	db.Exec(`BEGIN; SELECT steel.register('t', 'y', '(+ $x 1)', overwrite => true)`)
	locker.Exec(`COMMIT`)
	db.Super.WaitUntil(isWorkerBlockedQuery+` OR NOT EXISTS (`+entryQuery+`)`, db.Conn().PgConn().PID())
	execAndWait(t, db, `COMMIT`, `UPDATE t SET x = 5`)
	db.ExpectRows(entryQuery, entries...)
	db.ExpectRows(`SELECT y FROM t`, "6")

	db.Exec(`SELECT steel.unregister('t', 'y')`)
	db.WaitUntil(`SELECT NOT EXISTS (` + entryQuery + `)`)
}

func TestReplicaIdentityWithAGeneratedColumnIsRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.InstallIn(t, startClusterOfVersion(t, 18))
	db.Start()
	const columns = `(id int PRIMARY KEY, twice int NOT NULL GENERATED ALWAYS AS (2 * id) STORED, y int)`
	useIndex := func(table string) string {
		return `CREATE UNIQUE INDEX wide ON ` + table + ` (id, twice); ALTER TABLE ` + table + ` REPLICA IDENTITY USING INDEX wide;`
	}
	for _, schema := range []string{
		`CREATE TABLE t ` + columns + `;` + useIndex("t") + `SELECT steel.register('t', 'y', '$id')`,
		`CREATE TABLE t ` + columns + ` PARTITION BY LIST (id); CREATE TABLE u PARTITION OF t DEFAULT;` + useIndex("u") + `SELECT steel.register('t', 'y', '$id')`,
		`CREATE TABLE t ` + columns + `;` + useIndex("t") + `CREATE TABLE c (id int PRIMARY KEY REFERENCES t, y int); SELECT steel.register('c', 'y', '$t.y')`,
	} {
		db.ExpectError(schema, "REPLICA IDENTITY DEFAULT")
	}
	execAndWait(t, db, `CREATE TABLE t `+columns+`; INSERT INTO t (id) VALUES (1); SELECT steel.register('t', 'y', '$id')`, useIndex("t")+`UPDATE t SET id = 2`)
	db.ExpectRows(brokenScriptsQuery, "y")
}

func TestTableThatWriteBackCannotUpdateIsRefused(t *testing.T) {
	db := newTriggerFixture(t, `CREATE TABLE log (id int); CREATE RULE logged AS ON UPDATE TO t WHERE NEW.x > 100 DO ALSO INSERT INTO log VALUES (NEW.id)`)
	db.Exec(`UPDATE t SET x = x + 90`)
	checkTriggerFixture(db)
	for _, c := range []struct{ block, reason, unblock string }{
		{`CREATE RULE keep AS ON UPDATE TO t WHERE OLD.x < 0 DO INSTEAD NOTHING`, "rule keep", `ALTER TABLE t DISABLE RULE keep`},
		{`REVOKE UPDATE ON t FROM CURRENT_USER`, "GRANT UPDATE", `GRANT UPDATE ON t TO CURRENT_USER`},
	} {
		execAndWait(t, db, `INSERT INTO t (id, x) SELECT max(id) + 1, 1 FROM t;`+c.block)
		db.ExpectRows(`SELECT name FROM steel.scripts WHERE reason LIKE '%`+c.reason+`%' ORDER BY 1`, "next", "y")
		db.ExpectError(`SELECT steel.register('t', 'y', '$x')`, c.reason)
		// A posting needs no UPDATE.
		execAndWait(t, db, `SELECT steel.register_posting('t', 'all', '(quantity-add "all" $x)')`)
		db.ExpectSameRows(`SELECT steel.balance('public', 'all')`, `SELECT sum(x) FROM t`)
		db.Exec(c.unblock)
		checkTriggerFixture(db)
	}
}

func TestBackfillInterruptsAutovacuum(t *testing.T) {
	t.Parallel()
	// At this cost limit the vacuum takes several minutes.
	db := steeltest.InstallIn(t, pgtest.Cluster(t, map[string]string{"autovacuum_naptime": "1s"}))
	db.Start()
	db.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, y int) WITH (fillfactor = 10, autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100);
		INSERT INTO t SELECT generate_series(1, 40000);
		DELETE FROM t WHERE id % 20 > 0`)
	// Before PostgreSQL 15, a session that stays idle may not report its writes to autovacuum.
	db.WaitUntil(`SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND mode = 'ShareUpdateExclusiveLock')`)
	db.Exec(`SELECT steel.register('t', 'y', '$id')`)
	db.Wait()
	db.ExpectRows(`SELECT count(*) FROM t WHERE y = id`, "2000")
}
