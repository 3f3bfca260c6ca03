package e2e

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// The kills begin during the backfill of the workload's 100,000 lines.
func TestRecoveryUnderPgbench(t *testing.T) {
	t.Parallel()
	db := steeltest.InstallIn(t, pgtest.Cluster(t, nil))
	process := db.Spawn()
	process.WaitUntilReady()
	db.Psql("../bench/schema.sql")
	db.Psql("../bench/scripts.sql")

	var report strings.Builder
	pgbench := exec.CommandContext(t.Context(), db.Cluster.Bin("pgbench"), "--no-vacuum", "--protocol=prepared", "--client=4",
		"--rate=300", "--transactions=400", "--file=../bench/order.pgbench", "--file=../bench/hot.pgbench", db.DSN)
	pgbench.Stdout, pgbench.Stderr = &report, &report
	if err := pgbench.Start(); err != nil {
		t.Fatal(err)
	}
	for kill := range 8 {
		time.Sleep(time.Duration(200+kill*97) * time.Millisecond)
		process.Kill()
		process = db.Spawn()
		process.WaitUntilReady()
	}
	if err := pgbench.Wait(); err != nil || !strings.Contains(report.String(), "processed: 1600/1600") {
		t.Fatalf("not all of pgbench's transactions succeeded: %v\n%s", err, &report)
	}
	db.Wait()
	if wrong := db.Psql("../bench/mismatches.sql", "--tuples-only", "--no-align"); wrong != "0\n" {
		t.Errorf("wrong results: %s", wrong)
	}
}
