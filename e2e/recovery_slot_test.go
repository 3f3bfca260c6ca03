package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const fromSlot = " FROM pg_replication_slots WHERE database = current_database()"

func TestRecoverySlotLostWhileDown(t *testing.T) {
	t.Parallel()
	for name, loseSlot := range map[string]func(recoveryFixture){
		"dropped": func(d recoveryFixture) { dropSlot(d.DB) },
		"re-created": func(d recoveryFixture) {
			name := steeltest.Scalar[string](d, "SELECT slot_name"+fromSlot)
			dropSlot(d.DB)
			d.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
		},
		"advanced": func(d recoveryFixture) {
			d.WaitUntil("SELECT NOT active" + fromSlot)
			d.Exec("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())" + fromSlot)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newRecoveryFixture(t, steeltest.Install(t))
			d.Service.Stop()
			d.Exec(recoveryChanges)
			loseSlot(d)
			d.Start()
			d.checkChanges("slot lost")
		})
	}
}

func TestRecoverySlotDroppedWhileRunning(t *testing.T) {
	t.Parallel()
	d := newRecoveryFixture(t, steeltest.Install(t))
	// The slot goes before the changes commit, so it never carries them.
	d.Super.Exec("BEGIN;" + recoveryChanges)
	dropSlot(d.DB)
	d.Super.Exec("COMMIT")
	d.checkChanges("slot lost")
}

func TestRecoverySlotInvalidated(t *testing.T) {
	t.Parallel()
	d := newIsolatedRecoveryFixture(t, map[string]string{"max_slot_wal_keep_size": "0", "min_wal_size": "32MB"})
	d.Service.Stop()
	d.Exec(recoveryChanges)
	for steeltest.Scalar[bool](d, "SELECT wal_status <> 'lost'"+fromSlot) {
		d.Super.Exec("SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
		d.Super.Exec("CHECKPOINT")
	}
	d.Start()
	d.checkChanges("slot lost")
}

func TestRecoveryPublication(t *testing.T) {
	t.Parallel()
	const every = "publish = 'insert, update, delete, truncate'"
	// What is done before the changes, and after them.
	for name, around := range map[string][2]string{
		"dropped":                {"DROP PUBLICATION steel", ""},
		"re-created":             {"DROP PUBLICATION steel", "CREATE PUBLICATION steel FOR TABLE products, orders, lines WITH (publish_via_partition_root); ALTER PUBLICATION steel OWNER TO steel_owner"},
		"narrowed":               {"ALTER PUBLICATION steel SET (publish = 'truncate')", ""},
		"narrowed and widened":   {"ALTER PUBLICATION steel SET (publish = 'truncate')", "ALTER PUBLICATION steel SET (" + every + ")"},
		"table removed":          {"ALTER PUBLICATION steel DROP TABLE lines", ""},
		"table removed and back": {"ALTER PUBLICATION steel DROP TABLE lines", "ALTER PUBLICATION steel ADD TABLE lines"},
	} {
		// The stream cannot pass the point where its publication was missing, which costs the slot too.
		reasons := []string{"publication replaced", "slot lost", "table changed"}
		t.Run(name+" while running", func(t *testing.T) {
			t.Parallel()
			d := newRecoveryFixture(t, steeltest.Install(t))
			d.Super.Exec(around[0] + ";" + recoveryChanges + around[1])
			d.checkChanges(reasons...)
		})
		t.Run(name+" while down", func(t *testing.T) {
			t.Parallel()
			d := newRecoveryFixture(t, steeltest.Install(t))
			// A change left to replay could reach a row before the rescan, with its own reason.
			written := steeltest.Scalar[string](d, "SELECT pg_current_wal_lsn()::text")
			d.WaitUntil("SELECT confirmed_flush_lsn >= $1::text::pg_lsn"+fromSlot, written)
			d.Service.Stop()
			d.Super.Exec(around[0])
			d.Exec(recoveryChanges)
			d.Super.Exec(around[1] + ";")
			d.Start()
			d.checkChanges(reasons...)
		})
	}
}
