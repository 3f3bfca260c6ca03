package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

// lockLedger keeps the service from posting until the returned session ends its transaction.
func (d recoveryFixture) lockLedger() *steeltest.Session {
	blocker := d.As(d.Super.User())
	blocker.Exec("BEGIN; LOCK steel.entries IN EXCLUSIVE MODE")
	return blocker
}

// waitUntilSent returns once the server has streamed all that it has written.
func (d recoveryFixture) waitUntilSent() {
	d.t.Helper()
	written := steeltest.Scalar[string](d, "SELECT pg_current_wal_lsn()::text")
	d.Super.WaitUntil("SELECT bool_and(sent_lsn >= $1::text::pg_lsn) FROM pg_stat_replication", written)
}

// The service has work that it cannot finish, so it cannot confirm all that the server would wait for.
func TestRecoveryFastShutdownIsNotBlocked(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, nil)
	d.lockLedger()
	d.Exec(recoveryChanges)
	d.waitUntilSent()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := d.Cluster.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	d.checkStreamed()
}

func TestRecoveryServerCrash(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, nil)
	crashAndRestart(t, d.DB)
	d.checkResults()
	d.lockLedger()
	d.Exec(recoveryChanges)
	d.waitUntilSent()
	crashAndRestart(t, d.DB)
	d.checkStreamed()
}

// One service, given both servers, fails over to the new primary automatically.
func TestRecoveryPromotion(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, nil)
	standby := pgtest.Standby(t, d.Cluster, nil)
	d.Service.Stop()
	d.Start(func(c *service.Config) {
		c.DSN = strings.Replace(c.DSN, "/"+d.Name+"?", fmt.Sprintf(",127.0.0.1:%d/%s?target_session_attrs=read-write&", standby.Port(), d.Name), 1)
	})
	d.lockLedger()
	d.Exec(recoveryChanges)
	promoted := recoveryFixture{steeltest.Open(t, standby, d.Name), t}
	promoted.WaitUntil("SELECT EXISTS (SELECT FROM orders WHERE id = 6)")
	promoted.ExpectError("SELECT steel.wait()", "this server is a standby")
	promoted.ExpectError("TABLE steel.status", "this server is a standby")
	if err := d.Cluster.Crash(); err != nil {
		t.Fatal(err)
	}
	if err := standby.Promote(t.Context()); err != nil {
		t.Fatal(err)
	}
	// Some of the changes may have been queued, and those keep their own reasons.
	promoted.checkChanges("failover or restore", "insert", "update", "delete")
	promoted.Super.ExpectRows("SELECT reason FROM steel.stream", "failover or restore")
	d.Service.Stop()
}

// The dump is taken with changes that the service has not seen, which the new cluster must post once.
func TestRecoveryDumpAndRestore(t *testing.T) {
	t.Parallel()
	d := newRecoveryFixture(t, steeltest.Install(t))
	d.Service.Stop()
	d.Exec(recoveryChanges)
	dump := filepath.Join(t.TempDir(), "dump")
	d.Program("pg_dump", "--format=custom", "--no-sync", "--file", dump, d.Super.DSN)

	cluster := pgtest.Cluster(t, nil)
	admin := steeltest.Open(t, cluster, "postgres").Super
	admin.Exec("CREATE DATABASE " + d.Name)
	restored := recoveryFixture{steeltest.Open(t, cluster, d.Name), t}
	admin.Exec("CREATE ROLE steel_owner")
	restored.Role("owner", "REPLICATION IN ROLE steel_owner")
	restored.Program("pg_restore", "--exit-on-error", "--dbname", restored.Super.DSN, dump)
	restored.Start()
	restored.checkChanges("failover or restore")
}

func TestRecoverySecondServiceTakesOver(t *testing.T) {
	t.Parallel()
	d := newRecoveryFixture(t, steeltest.Install(t))
	d.Service.Stop()
	first := d.Spawn()
	first.WaitUntilReady()
	term := steeltest.Scalar[string](d, "SELECT steel.get_leader_term()::text")
	second := d.StartWithoutWaiting()
	pgtest.WaitUntil(t, "the second service loses the election", func() bool { return strings.Contains(second.Log(), "standing by") })
	d.checkResults()
	d.ExpectRows("SELECT steel.get_leader_term()", term)

	killed := time.Now()
	first.Kill()
	d.Exec(recoveryChanges)
	second.WaitUntilReady()
	if elapsed := time.Since(killed); elapsed > 5*time.Second {
		t.Errorf("the second service took over after %s, and the promise is 5 s", elapsed)
	}
	d.checkStreamed()
}

// The stream outlives the timeout twice, while the service cannot write.
func TestRecoveryShortSenderTimeout(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, map[string]string{"wal_sender_timeout": "2s"})
	sender := steeltest.Scalar[string](d, "SELECT active_pid::text"+fromSlot)
	blocker := d.lockLedger()
	d.Exec(recoveryChanges)
	time.Sleep(4500 * time.Millisecond)
	blocker.Exec("ROLLBACK")
	d.checkStreamed()
	d.ExpectRows("SELECT active_pid"+fromSlot, sender)
}

func TestRecoveryKeepsNoWALForOthers(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, nil)
	for _, busy := range []*steeltest.Session{d.Session, steeltest.Open(t, d.Cluster, "postgres").Super} {
		busy.Exec("CREATE TABLE other AS SELECT generate_series(1, 50000) AS id")
		written := steeltest.Scalar[string](d, "SELECT pg_current_wal_lsn()::text")
		pgtest.WaitUntil(t, "restart_lsn passes the written WAL", func() bool {
			// A slot can restart only from a point that a checkpoint or the background writer marks.
			d.Super.Exec("CHECKPOINT")
			time.Sleep(100 * time.Millisecond)
			return steeltest.Scalar[bool](d, "SELECT restart_lsn >= $1::text::pg_lsn"+fromSlot, written)
		})
	}
}

// The commit is streamed, but no snapshot sees it until the standby answers. A service
// that read the rows meanwhile would find nothing to do, and never come back to them.
func TestRecoveryStalledSynchronousStandby(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, map[string]string{"synchronous_standby_names": "stalled", "synchronous_commit": "local"})
	writer := d.As(d.Owner).Conn()
	committed := make(chan error, 1)
	go func() {
		_, err := writer.Exec(t.Context(), "SET synchronous_commit = on;"+recoveryChanges)
		committed <- err
	}()
	d.Super.WaitUntil("SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $1", writer.PgConn().PID())
	d.waitUntilSent()
	// The service reports the commit as lag, and holds back a later barrier, until the commit is visible.
	d.WaitUntil("SELECT lag_seconds > 0.5 FROM steel.status")
	d.ExpectError("SELECT steel.wait('300ms')", "PS003")
	d.ExpectRows("SELECT count(*) FROM "+laterEntries, "0")

	d.Super.Exec("ALTER SYSTEM SET synchronous_standby_names = ''")
	d.Super.Exec("SELECT pg_reload_conf()")
	if err := <-committed; err != nil {
		t.Fatal(err)
	}
	d.checkStreamed()
}
