//go:build soak

package e2e

import (
	"testing"
	"time"
)

func TestSoakFaults(t *testing.T) { runUnderFaults(t, getEnvInt(t, "PGSTEEL_FAULTS", 1000)) }

func TestSoakOneLargeTransaction(t *testing.T) { runLargeTransaction(t, 5_000_000) }

func TestSoakOneParentOfMany(t *testing.T) { runParentOfMany(t, 1_000_000) }

func TestSoakModelOfHistory(t *testing.T) { runHistoryModels(t, getEnvInt(t, "PGSTEEL_SEEDS", 100)) }

func TestSoakConcurrentTransfers(t *testing.T) { runConcurrentTransfers(t, 400) }

func TestSoakWaitNeverReturnsEarly(t *testing.T) { runWaitThroughChain(t, 50_000, 10) }

func TestSoakSlowTrigger(t *testing.T) { runSlowTrigger(t, 6000) }

func TestSoakFrequentParentChanges(t *testing.T) {
	runFrequentParentChanges(t, 200_000, 30, time.Second)
}

func TestSoakSteadyDeletes(t *testing.T) { runSteadyDeletes(t, "numeric", 20_000) }

// There are more such rows than the service tracks individually.
func TestSoakTriggerThatUndoesEveryWrite(t *testing.T) {
	db := newTriggerFixture(t, formatTrigger(beforeUpdate+` WHEN (NEW.id > 40)`, `NEW.y = 0`))
	db.Exec(`INSERT INTO t (id, x) SELECT i, i FROM generate_series(41, 120040) i`)
	db.Exec(`SELECT steel.wait('10min')`)
	db.ExpectRows(`SELECT name, count(*), bool_and(message LIKE '%trigger%') FROM steel.errors GROUP BY 1 ORDER BY 1`, "total|1|f", "y|120000|t")
	db.ExpectRows(`SELECT total FROM p`, "NULL")
}
