package replicator_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/replicator"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// publication needs quoting both as a name and as a literal.
const (
	publication    = `it's "Ours"`
	publicationSQL = `"it's ""Ours"""`
	waitTimeout    = time.Minute
)

// database has a slot, and a published table t. Columns whose names start with k are keys, in the order of their names.
type database struct {
	t    testing.TB
	conn *pgx.Conn
	cfg  replicator.Config
}

func newDatabase(t testing.TB, dsn, tables string) *database {
	db := &database{t: t, conn: pgtest.Connect(t, dsn)}
	if tables == "" {
		tables = "CREATE TABLE t (note text, k integer PRIMARY KEY)"
	}
	db.exec(tables, "CREATE PUBLICATION "+publicationSQL+" FOR TABLE t WITH (publish_via_partition_root)")
	_, err := replicator.CreateSlot(t.Context(), db.conn)
	expectNoError(t, err)
	db.cfg = replicator.Config{Conn: &db.conn.Config().Config, Slot: db.readSlot().Name, Publication: publication}
	return db
}

func expectNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, got, expected error) {
	t.Helper()
	if !errors.Is(got, expected) {
		t.Fatalf("got error %v, expected %v", got, expected)
	}
}

func (db *database) exec(statements ...string) {
	db.t.Helper()
	for _, sql := range statements {
		pgtest.Exec(db.t, db.conn, sql)
	}
}

func (db *database) readSlot() replicator.Slot {
	db.t.Helper()
	slot, err := replicator.InspectSlot(db.t.Context(), db.conn)
	expectNoError(db.t, err)
	return slot
}

func (db *database) readCurrentLSN() replicator.LSN {
	return pgtest.Scalar[replicator.LSN](db.t, db.conn, "SELECT pg_current_wal_lsn()::text")
}

// event is a call of the handler.
type event struct {
	text        string
	xid, subxid uint32
	pos         replicator.LSN
}

// stream is a running Consumer, and the Handler that records its calls.
type stream struct {
	*replicator.Consumer
	db     *database
	events chan event
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	onBegin    func(xid uint32) (skip bool)
	onProgress func(*stream, replicator.LSN)
}

func (db *database) startStream(options ...func(*stream)) *stream {
	db.t.Helper()
	f, err := replicator.StartReplication(db.t.Context(), db.cfg)
	expectNoError(db.t, err)
	ctx, cancel := context.WithCancel(db.t.Context())
	s := &stream{Consumer: f, db: db, events: make(chan event, 50_000), cancel: cancel, done: make(chan struct{})}
	for _, option := range options {
		option(s)
	}
	go func() {
		defer close(s.done)
		s.err = f.Run(ctx, s)
	}()
	db.t.Cleanup(func() { <-s.done })
	return s
}

// waitForResult waits for Run to return.
func (s *stream) waitForResult() error {
	select {
	case <-s.done:
		return s.err
	case <-time.After(waitTimeout):
		return errors.New("the stream is still running")
	}
}

func (s *stream) stop() {
	s.db.t.Helper()
	s.cancel()
	expectError(s.db.t, s.waitForResult(), context.Canceled)
}

// readUntil returns the events before the first one with this text, and that one.
func (s *stream) readUntil(text string) (before []event, last event) {
	s.db.t.Helper()
	timeout := time.After(waitTimeout)
	for {
		select {
		case e := <-s.events:
			if e.text == text {
				return before, e
			}
			before = append(before, e)
		case <-s.done:
			s.db.t.Fatalf("the stream ended before %q: %v", text, s.err)
		case <-timeout:
			s.db.t.Fatalf("no %q after %v", text, before)
		}
	}
}

// drainEvents returns all that has committed so far.
func (s *stream) drainEvents() []event {
	s.db.t.Helper()
	s.db.exec("SELECT pg_logical_emit_message(true, 'drain', '')")
	events, marker := s.readUntil("message true drain ")
	s.readUntil("commit")
	return slices.DeleteFunc(events, func(e event) bool { return e.xid == marker.xid })
}

// expectEvents runs SQL and checks the calls that follow, other than Begin and Commit.
func (s *stream) expectEvents(sql string, expected ...string) {
	s.db.t.Helper()
	s.db.exec(sql)
	var got []string
	for _, e := range s.drainEvents() {
		if e.text != "begin" && e.text != "commit" {
			got = append(got, e.text)
		}
	}
	if !slices.Equal(got, expected) {
		s.db.t.Fatalf("%.200s\n got %.200q\nexpected %.200q", sql, got, expected)
	}
}

func (*stream) Relation(_ uint32, columns []string) (key []int) {
	for _, name := range slices.Sorted(slices.Values(columns)) {
		if strings.HasPrefix(name, "k") {
			key = append(key, slices.Index(columns, name))
		}
	}
	return key
}

func (s *stream) Begin(xid uint32) bool {
	s.events <- event{text: "begin", xid: xid}
	return s.onBegin != nil && s.onBegin(xid)
}

func (s *stream) Change(xid, subxid, _ uint32, change *replicator.RowChange) {
	oldKey, newKey := change.OldKey, change.NewKey
	var sides []string
	if oldKey != nil {
		sides = append(sides, "-"+string(bytes.Join(oldKey, []byte("|"))))
	}
	if newKey != nil {
		sides = append(sides, "+"+string(bytes.Join(newKey, []byte("|"))))
	}
	s.events <- event{text: strings.Join(sides, " "), xid: xid, subxid: subxid}
}

func (s *stream) Unkeyed(xid, _ uint32) { s.events <- event{text: "unkeyed", xid: xid} }

func (s *stream) Truncate(xid, _ uint32, oids []uint32) {
	s.events <- event{text: fmt.Sprint("truncate ", oids), xid: xid}
}

func (s *stream) Message(xid uint32, transactional bool, lsn replicator.LSN, prefix string, content []byte) {
	s.events <- event{text: fmt.Sprintf("message %v %s %s", transactional, prefix, content), xid: xid, pos: lsn}
}

func (s *stream) Commit(xid uint32, end replicator.LSN, _ time.Time) {
	s.events <- event{text: "commit", xid: xid, pos: end}
}

func (s *stream) Abort(xid, subxid uint32) {
	s.events <- event{text: "abort", xid: xid, subxid: subxid}
}

func (s *stream) Progress(pos replicator.LSN) {
	if s.onProgress != nil {
		s.onProgress(s, pos)
	}
}

func (db *database) formatTruncateEvent() string {
	return fmt.Sprintf("truncate [%d]", pgtest.Scalar[uint32](db.t, db.conn, "SELECT 't'::regclass::oid"))
}
