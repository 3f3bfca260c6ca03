package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

func waitForMetrics(t *testing.T, address string, samples ...string) {
	t.Helper()
	for _, sample := range samples {
		pgtest.WaitUntil(t, "/metrics has "+sample, func() bool {
			status, body := fetchEndpoint(t, address, "/metrics")
			return status == http.StatusOK && strings.Contains(body, "\npgsteel_"+sample+"\n")
		})
	}
}

func TestLagIncludesAStreamThatTheServerDelays(t *testing.T) {
	t.Parallel()
	db := steeltest.InstallIn(t, startClusterOfVersion(t, 17))
	db.Start()
	setUpOrders(db.Session)
	setStandbySlots := func(slots string) {
		db.Super.Exec(`ALTER SYSTEM SET synchronized_standby_slots = '` + slots + `'`)
		db.Super.Exec(`SELECT pg_reload_conf()`)
		db.WaitUntil(`SELECT current_setting('synchronized_standby_slots') = $1`, slots)
	}
	db.Super.Exec(`SELECT pg_create_physical_replication_slot('absent', true)`)
	setStandbySlots("absent")
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.WaitUntil(`SELECT lag_seconds > 1 FROM steel.status`)
	findings, err := admin.Doctor(t.Context(), db.Conn(), admin.DoctorOptions{})
	if err != nil || !strings.Contains(findings.Error(), "no standby uses slot absent") {
		t.Errorf("doctor found %v, %v", findings, err)
	}

	setStandbySlots("")
	checkOrders(db.Session)
	db.WaitUntil(`SELECT lag_seconds = 0 FROM steel.status`)
}

func TestDeposedLeaderReportsNoStaleMetrics(t *testing.T) {
	t.Parallel()
	db, address := steeltest.Install(t), findUnusedAddress(t).String()
	first := db.Role("first", "REPLICATION IN ROLE steel_owner")
	db.Start(useDSN(first.DSN), useOwnerLogin(db.Owner, db.DSN), func(c *service.Config) { c.Listen = address })
	execAndWait(t, db, `CREATE TABLE t (id int PRIMARY KEY, x int, y int, z int); INSERT INTO t VALUES (0);
		SELECT steel.register('t', 'y', '(/ 1 $id)'); SELECT steel.register('t', 'z', '$x'); ALTER TABLE t DROP x`)
	waitForMetrics(t, address, "leader 1", "row_errors 1", "broken_scripts 1")

	second := db.StartWithoutWaiting()
	db.Super.Exec(`ALTER ROLE ` + first.User() + ` NOLOGIN`)
	db.Super.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1`, first.User())
	second.WaitUntilReady()
	waitForMetrics(t, address, "leader 0", "row_errors 0", "broken_scripts 0", "retained_wal_bytes 0", "lag_bytes 0", "lag_seconds 0", "pending_rows 0")
}
