package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// transactionsPerRound is how many transactions the writers run between two checks.
const transactionsPerRound = 60

func TestModel(t *testing.T) {
	t.Parallel()
	first, rounds := getEnvInt(t, "PGSTEEL_SEED", 1), getEnvInt(t, "PGSTEEL_ROUNDS", 5)
	for i := range getEnvInt(t, "PGSTEEL_SEEDS", 10) {
		t.Run(fmt.Sprint("seed=", first+i), func(t *testing.T) {
			t.Parallel()
			db := steeltest.Install(t)
			enableEarlyStreaming(db)
			db.Start()
			m := newModel(t, db, first+i)
			m.runRound(m.registerAll)
			for range rounds {
				m.runRound(m.runOperatorAction)
			}
			m.deleteAllAndCheck()
		})
	}
}

func getEnvInt(t *testing.T, name string, otherwise int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", name, err)
	}
	return n
}

// model is a generated application: its tables, its scripts and its writers.
type model struct {
	randomSource
	t       *testing.T
	db      *steeltest.DB
	tables  []*modelTable
	scripts []*modelScript
	writers []*modelWriter

	exclusiveLock sync.RWMutex // held exclusively by a transaction that must run alone
	// outageCount is incremented before a server crash and again after the restart, so it is odd in between.
	outageCount      atomic.Int64
	transactionCount atomic.Int64
	// checkedValueCount and checkedErrorCount count the cells that the checks have seen.
	checkedValueCount, checkedErrorCount int
}

func newModel(t *testing.T, db *steeltest.DB, seed int) *model {
	t.Helper()
	m := &model{randomSource: newRandomSource(seed, modelWriterCount), t: t, db: db}
	m.tables = drawTables(m.randomSource)
	m.scripts = drawScripts(m.randomSource, m.tables)
	var schema strings.Builder
	for _, table := range m.tables {
		schema.WriteString(table.formatDDL(m.scripts))
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("PGSTEEL_SEED=%d gave these tables, and ended with these scripts:\n%s%s", seed, &schema, m.formatRegistrations())
		}
	})
	db.Exec(schema.String())
	for id := range modelWriterCount {
		w := &modelWriter{randomSource: newRandomSource(seed, id), model: m, id: id}
		m.writers = append(m.writers, w)
		for _, table := range m.tables {
			db.Exec(w.drawFill(table))
		}
	}
	return m
}

func (m *model) formatRegistrations() string {
	var sql strings.Builder
	for _, s := range m.scripts {
		sql.WriteString(s.formatRegistration() + "\n")
	}
	return sql.String()
}

// registerAll registers the scripts as one migration, or one by one.
func (m *model) registerAll() {
	if m.oneIn(2) {
		m.db.Exec(m.formatRegistrations())
		return
	}
	for _, s := range m.scripts {
		m.db.Exec(s.formatRegistration())
	}
}

// runOperatorAction runs a random operator action while the application writes. Half the rounds
// have none, as a rescan could repair a wrong cell before the check sees it.
func (m *model) runOperatorAction() {
	s := pickOne(m.randomSource, m.scripts...)
	switch choice := m.IntN(10); {
	case choice < 3:
		m.replaceScript(s)
	case choice < 4:
		m.db.Service.Stop()
		m.db.Start()
	case choice < 5 && s.columnType == nil:
		m.db.Exec("SELECT steel.unregister($1, $2, reverse => $3)", s.table.name, s.name, m.oneIn(2))
		m.replaceScript(s)
	case choice < 5:
		m.db.Exec("SELECT steel.recompute($1)", s.table.name)
	}
}

func (m *model) replaceScript(s *modelScript) {
	s.redraw(m.randomSource)
	s.replaced = true
	m.db.Exec(s.formatRegistration())
}

// runRound runs the writers until action returns and transactionsPerRound
// transactions have run. Then it waits for pgsteel and checks the results.
func (m *model) runRound(action func()) {
	m.t.Helper()
	var actionDone atomic.Bool
	var group errgroup.Group
	targetCount := m.transactionCount.Load() + transactionsPerRound
	for _, w := range m.writers {
		group.Go(func() error {
			client := &modelClient{model: m}
			defer client.closeConn()
			for !actionDone.Load() || m.transactionCount.Load() < targetCount {
				if err := w.runTransaction(m.t.Context(), client); err != nil {
					return err
				}
				m.transactionCount.Add(1)
				time.Sleep(time.Duration(w.IntN(20)) * time.Millisecond)
			}
			return nil
		})
	}
	action()
	actionDone.Store(true)
	if err := group.Wait(); err != nil {
		m.t.Fatalf("an application's transaction failed: %v", err)
	}
	m.waitUntilLive()
	m.checkResults()
}

// waitUntilLive waits until every script is live. A replacement that fails all the rows of
// its dry run is expected to be broken, and gets a body that cannot fail.
func (m *model) waitUntilLive() {
	m.t.Helper()
	m.db.Wait()
	for _, s := range m.scripts {
		if s.replaced && steeltest.Scalar[bool](m.db.Super,
			"SELECT coalesce(dry_run_error <> '', false) FROM steel.script_versions v LEFT JOIN steel.script_states ON version = v.id WHERE name = $1 AND retired_at IS NULL", s.name) {
			s.simplify()
			m.db.Exec(s.formatRegistration())
			m.db.Wait()
		}
	}
	m.db.ExpectRows("SELECT table_name, name, state, reason FROM steel.scripts WHERE state <> 'live'")
}

// deleteAllAndCheck deletes every row, after which nothing may be left of them.
func (m *model) deleteAllAndCheck() {
	m.t.Helper()
	m.t.Logf("%d transactions; checked %d values and %d errors", m.transactionCount.Load(), m.checkedValueCount, m.checkedErrorCount)
	if m.checkedValueCount == 0 {
		m.t.Error("no cell ever had a value, so the checks proved nothing")
	}
	for _, table := range m.tables {
		m.db.Exec("DELETE FROM " + table.name)
	}
	m.db.Wait()
	m.checkResults()
	for _, id := range m.db.Super.Rows("SELECT id FROM steel.tables") {
		m.db.Super.ExpectRows(fmt.Sprintf(`SELECT name, unique_key_columns, tracked, leftover.* FROM steel.tables,
			(SELECT m::text FROM steel.row_state_%[1]s m UNION ALL SELECT i::text FROM steel.aggregate_items_%[1]s i LIMIT 5) leftover WHERE id = %[1]s`, id))
	}
}

// modelClient is a writer's connection. It ignores only the errors of a server crash.
type modelClient struct {
	model                *model
	conn                 *pgx.Conn
	outageCountAtConnect int64 // the model's outageCount when the connection was made
}

func (c *modelClient) exec(ctx context.Context, sql string) (err error) {
	if c.conn == nil {
		c.outageCountAtConnect = c.model.outageCount.Load()
		c.conn, err = c.model.db.Dial(ctx)
	}
	if err == nil {
		_, err = c.conn.Exec(ctx, sql)
	}
	if err == nil {
		return nil
	}
	isDisconnected := c.conn == nil || c.conn.IsClosed()
	c.closeConn()
	if isDisconnected && ctx.Err() == nil && (c.outageCountAtConnect%2 == 1 || c.outageCountAtConnect != c.model.outageCount.Load()) {
		return nil
	}
	if pgErr := new(pgconn.PgError); errors.As(err, &pgErr) {
		return fmt.Errorf("%w\n%s\n%s", err, pgErr.Detail, sql)
	}
	return err
}

func (c *modelClient) closeConn() {
	if c.conn != nil {
		_ = c.conn.Close(context.Background())
		c.conn = nil
	}
}
