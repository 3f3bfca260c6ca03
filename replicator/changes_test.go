package replicator_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/replicator"
)

func TestKeysUnderEveryReplicaIdentity(t *testing.T) {
	for _, identity := range []string{"DEFAULT", "FULL", "USING INDEX wider"} {
		t.Run(identity, func(t *testing.T) {
			db := newDatabase(t, pgtest.Database(t), `
				CREATE TABLE t (k2 text, note text, k1 integer, code integer NOT NULL DEFAULT 0, PRIMARY KEY (k1, k2));
				CREATE UNIQUE INDEX wider ON t (code, k1, k2);
				ALTER TABLE t REPLICA IDENTITY `+identity)
			s := db.startStream()
			s.expectEvents("INSERT INTO t VALUES ('', NULL, 1), ('é', 'x', 2)", "+1|", "+2|é")
			s.expectEvents("UPDATE t SET note = 'y', code = 1 WHERE k1 = 2", "+2|é")
			s.expectEvents("UPDATE t SET k2 = 'b' WHERE k1 = 1", "-1| +1|b")
			s.expectEvents("ALTER TABLE t DROP note, ADD extra date; DELETE FROM t WHERE k1 = 2", "-2|é")
			s.expectEvents("BEGIN; DELETE FROM t; ROLLBACK")
			s.expectEvents("TRUNCATE t", db.formatTruncateEvent())
		})
	}
}

func TestAKeyMissingFromTheLogMarksTheWholeTable(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), `
		CREATE TABLE t (k integer PRIMARY KEY, code integer NOT NULL UNIQUE);
		ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key`)
	s := db.startStream()
	s.expectEvents("INSERT INTO t VALUES (1, 1)", "+1")
	s.expectEvents("UPDATE t SET k = 2", "unkeyed")
	s.expectEvents("UPDATE t SET k = 3, code = 3", "unkeyed")
	s.expectEvents("DELETE FROM t", "unkeyed")
}

func TestAnUnchangedToastedKeyIsFilledIn(t *testing.T) {
	for _, identity := range []string{"DEFAULT", "FULL"} {
		db := newDatabase(t, pgtest.Database(t), `
			CREATE TABLE t (k1 text, k2 integer, note text, n integer, PRIMARY KEY (k1, k2));
			ALTER TABLE t ALTER k1 SET STORAGE EXTERNAL, ALTER note SET STORAGE EXTERNAL, REPLICA IDENTITY `+identity)
		s := db.startStream()
		long := strings.Repeat("long", 600)
		s.expectEvents("INSERT INTO t VALUES (repeat('long', 600), 1, repeat('x', 9000))", "+"+long+"|1")
		s.expectEvents("UPDATE t SET n = 1", "+"+long+"|1")
		s.expectEvents("UPDATE t SET k2 = 2", "-"+long+"|1 +"+long+"|2")
		s.expectEvents("DELETE FROM t", "-"+long+"|2")
	}
}

func TestPartitionsAndIgnoredTables(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), `
		CREATE TABLE t (k integer PRIMARY KEY, note text) PARTITION BY LIST (k);
		CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
		CREATE TABLE t2 (note text, k integer NOT NULL);
		ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2);
		CREATE TABLE ignored (id integer)`)
	s := db.startStream()
	s.expectEvents("ALTER PUBLICATION " + publicationSQL + " ADD TABLE ignored")
	s.expectEvents("INSERT INTO ignored VALUES (1); INSERT INTO t VALUES (1, 'a')", "+1")
	s.expectEvents("UPDATE t SET k = 2", "-1", "+2")
}

func TestKeysArePrintedTheSameWhateverTheDatabasesSettings(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "CREATE TABLE t (k1 timestamptz, k2 bytea, k3 float8, k4 interval, k5 text, PRIMARY KEY (k1, k2, k3, k4, k5))")
	for _, setting := range []string{
		"TimeZone = 'Asia/Tokyo'", "DateStyle = 'German'", "bytea_output = escape", "extra_float_digits = -10", "IntervalStyle = iso_8601", "client_encoding = LATIN1",
	} {
		db.exec("ALTER DATABASE " + db.cfg.Conn.Database + " SET " + setting)
	}
	db.startStream().expectEvents(`INSERT INTO t VALUES ('2024-02-03 04:05+00', 'a', 0.123456789012, '1 day', 'λ')`, `+2024-02-03 04:05:00+00|\x61|0.123456789012|1 day|λ`)
}

func TestStrayBytesInASQLASCIIDatabaseDoNotEndTheStream(t *testing.T) {
	cluster := pgtest.Cluster(t, nil)
	pgtest.Exec(t, pgtest.Connect(t, cluster.DSN("postgres")), "CREATE DATABASE legacy TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
	newDatabase(t, cluster.DSN("legacy"), "").startStream().expectEvents(`INSERT INTO t VALUES (E'\xff', 1)`, "+1")
}

// The reader's buffers are reused, so sizes on both sides of theirs must arrive whole.
func TestContentSurvivesTheReuseOfBuffers(t *testing.T) {
	s := newDatabase(t, pgtest.Database(t), "").startStream()
	var sql string
	var expected []string
	for i, size := range []int{0, 10, 9_000, 300_000, 1, 2_000_000, 8_100} {
		letter := string(rune('a' + i))
		sql += fmt.Sprintf("SELECT pg_logical_emit_message(true, 'p', repeat('%s', %d)); INSERT INTO t VALUES (repeat('z', %[2]d), %d);", letter, size, i)
		expected = append(expected, "message true p "+strings.Repeat(letter, size), fmt.Sprint("+", i))
	}
	s.expectEvents(sql, expected...)
}

func TestANonTransactionalMessageArrivesWhileItsSenderIsOpen(t *testing.T) {
	dsn := pgtest.Database(t)
	s := newDatabase(t, dsn, "").startStream()
	sender := pgtest.Connect(t, dsn)
	pgtest.Exec(t, sender, "BEGIN; INSERT INTO t VALUES ('', 1)")
	lsn := pgtest.Scalar[replicator.LSN](t, sender, "SELECT pg_logical_emit_message(false, 'p', 'hello')::text")
	if got, expected := s.drainEvents(), (event{text: "message false p hello", pos: lsn}); !slices.Contains(got, expected) {
		t.Fatalf("got %v, expected %v", got, expected)
	}
}

func TestSkippingDropsOnlyRows(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	db.exec("ALTER DATABASE " + db.cfg.Conn.Database + " SET logical_decoding_work_mem = '64kB'")
	db.exec("BEGIN; INSERT INTO t SELECT '', generate_series(10, 5000); SELECT pg_logical_emit_message(true, 'p', 'kept')")
	large := currentXID(db.t, db.conn)
	db.exec("COMMIT", "BEGIN; INSERT INTO t VALUES ('', 1)")
	small := currentXID(db.t, db.conn)
	db.exec("COMMIT")
	s := db.startStream(func(s *stream) { s.onBegin = func(xid uint32) bool { return xid == large || xid == small } })
	s.expectEvents("INSERT INTO t VALUES ('', 2)", "message true p kept", "+2")
}

func currentXID(t testing.TB, conn *pgx.Conn) uint32 {
	return uint32(pgtest.Scalar[int64](t, conn, "SELECT txid_current()"))
}

func TestStreamedTransactionsWithAbortedSavepoints(t *testing.T) {
	dsn := pgtest.Database(t)
	db := newDatabase(t, dsn, "")
	large := pgtest.Connect(t, dsn)
	db.exec("ALTER DATABASE " + db.cfg.Conn.Database + " SET logical_decoding_work_mem = '64kB'")
	s := db.startStream()

	var events []event
	for i, step := range []string{"BEGIN", "SAVEPOINT a", "SAVEPOINT b", "ROLLBACK TO a", "RELEASE a", "COMMIT; BEGIN"} {
		pgtest.Exec(t, large, fmt.Sprintf("%s; INSERT INTO t SELECT '', %d + generate_series(1, 2000)", step, i*10_000))
		db.exec(fmt.Sprintf("INSERT INTO t VALUES ('between', %d)", -i))
		drained := s.drainEvents()
		if len(drained) < 1000 {
			t.Fatalf("after %s only %d events came before the commit", step, len(drained))
		}
		events = append(events, drained...)
	}
	pgtest.Exec(t, large, "ROLLBACK")
	events = append(events, s.drainEvents()...)

	open := map[uint32][]event{}
	committed := []string(nil)
	for _, e := range events {
		switch _, begun := open[e.xid]; {
		case begun == (e.text == "begin"):
			t.Fatalf("%v is out of order", e)
		case e.text == "begin":
			open[e.xid] = nil
		case e.text == "commit":
			for _, change := range open[e.xid] {
				committed = append(committed, change.text)
			}
			delete(open, e.xid)
		case e.text == "abort" && e.subxid == e.xid:
			delete(open, e.xid)
		case e.text == "abort":
			open[e.xid] = slices.DeleteFunc(open[e.xid], func(change event) bool { return change.subxid == e.subxid })
		default:
			open[e.xid] = append(open[e.xid], e)
		}
	}
	slices.Sort(committed)
	expected := pgtest.Scalar[[]string](t, db.conn, `SELECT array_agg('+' || k ORDER BY k::text COLLATE "C") FROM t`)
	if !slices.Equal(committed, expected) || len(open) > 0 {
		t.Fatalf("the stream gave %d keys and left %v open; the table has %d", len(committed), slices.Collect(maps.Keys(open)), len(expected))
	}
}
