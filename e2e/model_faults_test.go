package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const (
	faultsPerRound = 5
	faultsPerSeed  = 100
)

func TestModelUnderFaults(t *testing.T) {
	t.Parallel()
	runUnderFaults(t, 15)
}

// runUnderFaults runs the model with fault injection, and draws a new schema every faultsPerSeed faults.
func runUnderFaults(t *testing.T, faults int) {
	first := getEnvInt(t, "PGSTEEL_SEED", 1)
	for done := 0; done < faults; done += faultsPerSeed {
		seed := first + done/faultsPerSeed
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			db := steeltest.InstallIn(t, pgtest.Cluster(t, nil))
			enableEarlyStreaming(db)
			s := &faultInjector{model: newModel(t, db, seed), process: db.Spawn(), faultCounts: map[string]int{}}
			s.process.WaitUntilReady()
			s.runRound(s.registerAll)
			for round := range (min(faults-done, faultsPerSeed) + faultsPerRound - 1) / faultsPerRound {
				s.runRound(func() { s.injectFaults(round) })
			}
			s.deleteAllAndCheck()
			t.Logf("faults: %v", s.faultCounts)
		})
	}
}

// enableEarlyStreaming has the server stream transactions of a few hundred changes before they commit.
func enableEarlyStreaming(db *steeltest.DB) {
	db.Super.Exec("ALTER DATABASE " + db.Name + " SET logical_decoding_work_mem = '64kB'")
}

// faultInjector injects faults while a model runs.
type faultInjector struct {
	*model
	process *steeltest.Process
	// isStarting is true until the process has connected. Until then it exits, as intended, if the server is down.
	isStarting  bool
	faultCounts map[string]int
}

// injectFaults injects one round's faults. A fault that starts a rescan comes first, so that the
// rescan overlaps the other faults and cannot mask the wrong results that they cause.
func (s *faultInjector) injectFaults(round int) {
	remainingCount := faultsPerRound
	switch round % 4 {
	case 1:
		s.waitForService()
		dropSlot(s.db)
		s.faultCounts["slot dropped"]++
		remainingCount--
	case 2:
		s.replaceScript(pickOne(s.randomSource, s.scripts...))
	}
	for ; remainingCount > 0; remainingCount-- {
		switch choice := s.IntN(10); {
		case remainingCount == 2 && round%2 == 0:
			s.crashServer()
		case choice < 3:
			s.terminateConnections()
		default:
			s.killService()
		}
	}
	s.waitForService()
}

// waitForService returns at a random moment of the service's work.
func (s *faultInjector) waitForService() {
	if s.isStarting {
		s.process.WaitUntilReady()
		s.isStarting = false
	}
	s.db.WaitUntil("SELECT alive FROM steel.status")
	s.sleepRandomly(120 * time.Millisecond)
}

func (s *faultInjector) sleepRandomly(maxDuration time.Duration) {
	time.Sleep(time.Duration(s.Int64N(int64(maxDuration))))
}

func (s *faultInjector) killService() {
	if s.oneIn(5) {
		s.sleepRandomly(100 * time.Millisecond) // It may still be starting.
	} else {
		s.waitForService()
	}
	s.process.Kill()
	s.process = s.db.Spawn()
	s.isStarting = true
	s.faultCounts["service killed"]++
}

// terminateConnections ends one of the service's connections, or all.
func (s *faultInjector) terminateConnections() {
	s.waitForService()
	s.db.Super.WaitUntil(`SELECT bool_or(pg_terminate_backend(pid)) FROM (
		SELECT pid FROM pg_stat_activity WHERE usename = $1 AND application_name <> $2 ORDER BY random() LIMIT $3) victims`,
		s.db.Owner, steeltest.ApplicationName, pickOne(s.randomSource, 1, 1, 100))
	s.faultCounts["connections terminated"]++
}

func (s *faultInjector) crashServer() {
	s.waitForService()
	s.outageCount.Add(1)
	crashAndRestart(s.t, s.db)
	s.outageCount.Add(1)
	s.faultCounts["server crashed"]++
}

func crashAndRestart(t *testing.T, db *steeltest.DB) {
	t.Helper()
	if err := db.Cluster.Crash(); err != nil {
		t.Fatal(err)
	}
	if err := db.Cluster.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// dropSlot drops the slot, and terminates the walsender if the slot is active.
func dropSlot(db *steeltest.DB) {
	db.Super.Exec(`DO $$ BEGIN LOOP
		BEGIN
			PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database();
			EXIT WHEN FOUND;
		EXCEPTION WHEN object_in_use THEN
			PERFORM pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database();
		END;
		PERFORM pg_sleep(0.001);
	END LOOP; END $$`)
}
