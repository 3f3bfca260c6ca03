package replicator_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/replicator"
)

// waitForStatusUpdates returns once the server has received this many more status updates.
func (db *database) waitForStatusUpdates(updates int) {
	db.t.Helper()
	seen := map[string]bool{}
	pgtest.WaitUntil(db.t, "status updates arrive", func() bool {
		seen[pgtest.Scalar[string](db.t, db.conn, `
			SELECT coalesce(max(reply_time)::text, '') FROM pg_stat_replication WHERE pid = $1`, db.readSlot().ActivePID)] = true
		return len(seen) > updates
	})
}

func TestUnconfirmedCommitsAreRedelivered(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	start := db.readSlot().ConfirmedLSN
	s := db.startStream()
	s.expectEvents("INSERT INTO t VALUES ('', 1)", "+1")
	s.Confirm(0)
	db.waitForStatusUpdates(1)
	s.stop()
	if slot := db.readSlot(); slot.ConfirmedLSN != start || s.Start() != start || slot.Active {
		t.Fatalf("the slot started at %s, and with nothing confirmed is %+v", start, slot)
	}

	s = db.startStream()
	s.readUntil("+1")
	_, commit := s.readUntil("commit")
	db.exec("INSERT INTO t VALUES ('', 2)")
	s.readUntil("+2")
	s.Confirm(commit.pos)
	s.Confirm(start)
	s.stop()
	if got := db.readSlot().ConfirmedLSN; got != commit.pos {
		t.Fatalf("confirmed %s, but the slot is at %s", commit.pos, got)
	}
	before, _ := db.startStream().readUntil("+2")
	for _, e := range before {
		if e.xid == commit.xid {
			t.Fatalf("%v came again after it was confirmed", e)
		}
	}
}

func TestTheConnectionOutlivesABlockedHandler(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.Cluster(t, map[string]string{"wal_sender_timeout": "2s"}).DSN("postgres"), "")
	db.cfg.MaxSilence = 2 * time.Second // Time blocked in the handler must not count as a server timeout.
	release := make(chan struct{})
	s := db.startStream(func(s *stream) {
		s.onBegin = func(uint32) bool {
			select {
			case <-release:
			case <-t.Context().Done():
			}
			return false
		}
	})
	confirmed := db.readCurrentLSN()
	db.exec("INSERT INTO t SELECT repeat('x', 10000), generate_series(1, 3000)") // More than the sockets hold.
	s.readUntil("begin")
	s.Confirm(confirmed)
	db.waitForStatusUpdates(12) // Over twice the timeout.
	if got := db.readSlot().ConfirmedLSN; got != confirmed {
		t.Errorf("confirmed %s while blocked, but the slot is at %s", confirmed, got)
	}
	close(release)
	s.readUntil("+3000")
	s.drainEvents()
}

func TestNoWALIsRetainedWhileOnlyOthersAreBusy(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Cluster(t, nil)
	db := newDatabase(t, cluster.DSN("postgres"), "")
	otherDatabase := pgtest.Connect(t, cluster.DSN("template1"))
	// Another database's changes are never decoded, so only keepalives can move the slot past them.
	db.startStream(func(s *stream) { s.onProgress = func(s *stream, pos replicator.LSN) { s.Confirm(pos) } })
	const busy = "CREATE TABLE other AS SELECT generate_series(1, 50000)"
	db.exec(busy)
	pgtest.Exec(t, otherDatabase, busy)
	head := db.readCurrentLSN()
	pgtest.WaitUntil(t, "the slot releases the WAL", func() bool {
		db.exec("CHECKPOINT") // The server moves restart_lsn only at the records that this writes.
		slot := db.readSlot()
		return slot.ConfirmedLSN >= head && slot.RestartLSN >= head
	})
}

func TestProgressNeverPassesAnUndeliveredCommitOrGoesBack(t *testing.T) {
	db := newDatabase(t, pgtest.Database(t), "")
	record := func(s *stream) {
		s.onProgress = func(s *stream, pos replicator.LSN) { s.events <- event{text: "progress", pos: pos} }
	}
	for round := range 2 {
		s := db.startStream(record)
		for range 100 {
			db.exec("INSERT INTO t SELECT '', coalesce(max(k), 0) + 1 FROM t")
		}
		events := s.drainEvents()
		_, idle := s.readUntil("progress")
		reached := s.Start()
		rows := 0
		for _, e := range append(events, idle) {
			if e.text == "progress" && e.pos < reached || e.text == "commit" && e.pos <= reached {
				t.Fatalf("%v came after %s", e, reached)
			}
			reached = max(reached, e.pos)
			if strings.HasPrefix(e.text, "+") {
				rows++
			}
		}
		if rows != 100 {
			t.Fatalf("round %d delivered %d rows", round, rows)
		}
		s.Confirm(reached)
		s.stop()
	}
}
