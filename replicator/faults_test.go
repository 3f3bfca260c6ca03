package replicator_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/replicator"
)

func (db *database) expectStartError(expected error) {
	db.t.Helper()
	f, err := replicator.StartReplication(db.t.Context(), db.cfg)
	if err == nil {
		f.Close()
	}
	expectError(db.t, err, expected)
}

func TestSlotLifeCycle(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	ctx := t.Context()
	db.exec("INSERT INTO t VALUES ('', 1)")
	hasFailover := pgtest.Scalar[bool](t, db.conn, "SELECT current_setting('server_version_num')::int >= 170000")
	name := pgtest.Scalar[string](t, db.conn, "SELECT 'pgsteel_' || oid FROM pg_database WHERE datname = current_database()")
	if s := db.readSlot(); s.Name != name || !s.Exists || s.Active || s.Lost || s.Failover != hasFailover || s.LagBytes <= 0 || s.RetainedBytes < s.LagBytes {
		t.Fatalf("a new slot is %+v", s)
	}

	f, err := replicator.StartReplication(ctx, db.cfg)
	expectNoError(t, err)
	pid := pgtest.Scalar[int](t, db.conn, "SELECT pid FROM pg_stat_activity WHERE application_name = $1 AND datname = current_database()", replicator.ApplicationName)
	if s := db.readSlot(); !s.Active || s.ActivePID != pid {
		t.Errorf("a slot streamed by %d is %+v", pid, s)
	}
	db.expectStartError(replicator.ErrSlotBusy)
	expectError(t, replicator.DropSlot(ctx, db.conn), replicator.ErrSlotBusy)
	f.Close()

	expectNoError(t, replicator.DropSlot(ctx, db.conn))
	expectNoError(t, replicator.DropSlot(ctx, db.conn))
	if s := db.readSlot(); s != (replicator.Slot{Name: name}) {
		t.Fatalf("a dropped slot is %+v", s)
	}
	db.expectStartError(replicator.ErrSlotLost)

	start, err := replicator.CreateSlot(ctx, db.conn)
	if err != nil || start != db.readSlot().ConfirmedLSN {
		t.Fatalf("Create returned %s, %v for %+v", start, err, db.readSlot())
	}
	db.startStream().expectEvents("INSERT INTO t VALUES ('', 2)", "+2")
}

func TestSlotAsJSON(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	encoded, err := json.Marshal(db.readSlot())
	expectNoError(t, err)
	if !pgtest.Scalar[bool](t, db.conn, `
		SELECT $1::text::jsonb @> jsonb_build_object('name', slot_name, 'exists', true, 'confirmed_lsn', confirmed_flush_lsn, 'restart_lsn', restart_lsn)
		FROM pg_replication_slots WHERE database = current_database()`, string(encoded)) {
		t.Fatalf("%s differs from pg_replication_slots", encoded)
	}
}

func TestAnInvalidatedSlotIsLost(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Cluster(t, map[string]string{"max_slot_wal_keep_size": "1MB"}).DSN("postgres"), "")
	s := db.startStream()
	pgtest.WaitUntil(t, "the slot is invalidated", func() bool {
		db.exec("SELECT pg_logical_emit_message(true, 'p', ''), pg_switch_wal()", "CHECKPOINT")
		return db.readSlot().Lost
	})
	if err := s.waitForResult(); !strings.Contains(err.Error(), "terminating connection") {
		t.Errorf("the stream ended with %v", err)
	}
	for range 20 {
		db.expectStartError(replicator.ErrSlotLost)
		if s := db.readSlot(); s.Active {
			t.Fatalf("a refused stream still holds the slot: %+v", s)
		}
	}
	expectNoError(t, replicator.DropSlot(t.Context(), db.conn))
}

func TestADroppedPublicationLosesTheSlot(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	db.exec("ALTER DATABASE " + db.cfg.Conn.Database + " SET client_min_messages = error")
	s := db.startStream()
	s.expectEvents("INSERT INTO t VALUES ('', 1)", "+1")
	db.exec("DROP PUBLICATION "+publicationSQL, "INSERT INTO t VALUES ('', 2)")
	expectError(t, s.waitForResult(), replicator.ErrSlotLost)
	db.expectStartError(replicator.ErrSlotLost)

	// A new publication of the same name does not bring back the change that was missed.
	db.exec("CREATE PUBLICATION " + publicationSQL + " FOR TABLE t")
	expectError(t, db.startStream().waitForResult(), replicator.ErrSlotLost)
}

func TestAFastShutdownIsNotBlockedByUnconfirmedWAL(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Cluster(t, nil)
	db := newDatabase(t, cluster.DSN("postgres"), "")
	s := db.startStream()
	s.expectEvents("INSERT INTO t VALUES ('', 1)", "+1")
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	expectNoError(t, cluster.Restart(ctx))
	expectError(t, s.waitForResult(), replicator.ErrShutdown)

	s = db.startStream(func(s *stream) { s.onProgress = func(s *stream, pos replicator.LSN) { s.Confirm(pos) } })
	s.readUntil("+1")
	expectNoError(t, cluster.Restart(ctx))
	expectError(t, s.waitForResult(), replicator.ErrShutdown)

	s = db.startStream()
	expectNoError(t, cluster.Crash())
	if err := s.waitForResult(); errors.Is(err, replicator.ErrSlotLost) || !strings.HasPrefix(err.Error(), "stream changes") {
		t.Fatalf("a crash ended the stream with %v", err)
	}
}

func TestRefusesToBeASynchronousStandby(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Cluster(t, nil).DSN("postgres"), "")
	for setting, elected := range map[string]bool{
		"": false, "standby": false, "2 (pgsteel2, my_pgsteel)": false, `"a, pgsteel", "*b", "x""pgsteel"`: false,
		"*": true, `"*"`: true, "a,PgSteel": true, "ANY 1 (a, *)": true, `FIRST 2("PGSTEEL",b)`: true,
	} {
		db.exec("ALTER SYSTEM SET synchronous_standby_names = '"+setting+"'", "SELECT pg_reload_conf()")
		pgtest.WaitUntil(t, "the setting is loaded", func() bool {
			return pgtest.Scalar[string](t, db.conn, "SHOW synchronous_standby_names") == setting
		})
		var expected error
		if elected {
			expected = replicator.ErrSynchronous
		}
		expectError(t, replicator.CheckSynchronous(t.Context(), db.conn), expected)
		db.expectStartError(expected)
	}
}

func TestUnmetRequirementsHaveAHint(t *testing.T) {
	t.Parallel()
	conn := pgtest.Connect(t, pgtest.Cluster(t, map[string]string{"wal_level": "replica"}).DSN("postgres"))
	expectHint := func(err error, hint string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("got %v, expected %q", err, hint)
		}
	}
	_, err := replicator.CreateSlot(t.Context(), conn)
	expectHint(err, "set wal_level = logical")

	pgtest.Exec(t, conn, "CREATE ROLE app LOGIN PASSWORD 'secret'; SET ROLE app")
	_, err = replicator.CreateSlot(t.Context(), conn)
	expectHint(err, "ALTER ROLE ... REPLICATION")
	config := conn.Config().Config
	config.User, config.Password = "app", "secret"
	_, err = replicator.StartReplication(t.Context(), replicator.Config{Conn: &config})
	expectHint(err, "ALTER ROLE ... REPLICATION")
}

// discardingConn discards what the server sends once disconnected is set, as a failed network does.
type discardingConn struct {
	net.Conn
	disconnected *atomic.Bool
}

func (c discardingConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.disconnected.Load() {
			return n, err
		}
	}
}

func TestAnUnresponsiveServerTimesOut(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Database(t), "")
	var disconnected atomic.Bool
	dial := db.cfg.Conn.DialFunc
	db.cfg.Conn.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return discardingConn{conn, &disconnected}, err
	}
	db.cfg.MaxSilence = 1500 * time.Millisecond
	s := db.startStream()
	db.waitForStatusUpdates(3) // An idle server still responds to pings.
	s.drainEvents()
	disconnected.Store(true)
	if err := s.waitForResult(); !strings.Contains(err.Error(), "not responded") {
		t.Fatalf("the stream ended with %v", err)
	}
}
