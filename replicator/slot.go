package replicator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// LSN is a position in the write-ahead log.
type LSN = pglogrepl.LSN

// Querier is an ordinary connection to the database, such as a *pgx.Conn.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

// Slot is the state of a database's replication slot. Only Name is set unless it Exists.
type Slot struct {
	Name      string `json:"name"`
	Exists    bool   `json:"exists"`
	Active    bool   `json:"active"`
	ActivePID int    `json:"active_pid"`
	// Lost is true once the server has invalidated the slot. It can then only be dropped.
	Lost bool `json:"lost"`
	// Failover is true if standbys may keep a copy of the slot.
	Failover     bool `json:"failover"`
	ConfirmedLSN LSN  `json:"confirmed_lsn"`
	RestartLSN   LSN  `json:"restart_lsn"`
	// LagBytes is the WAL after ConfirmedLSN, and RetainedBytes the WAL that the slot keeps on disk.
	LagBytes      int64 `json:"lag_bytes"`
	RetainedBytes int64 `json:"retained_bytes"`
}

// MarshalJSON writes positions as PostgreSQL does, such as "0/16B3748", since a JSON number may lose digits.
func (s Slot) MarshalJSON() ([]byte, error) {
	type fields Slot
	return json.Marshal(struct {
		fields
		ConfirmedLSN string `json:"confirmed_lsn"`
		RestartLSN   string `json:"restart_lsn"`
	}{fields(s), s.ConfirmedLSN.String(), s.RestartLSN.String()})
}

// SlotName returns the name of the database's slot. Names are shared by the whole server, so it holds the database's OID.
func SlotName(ctx context.Context, q Querier) (string, error) {
	var oid uint32
	err := q.QueryRow(ctx, "SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()").Scan(&oid)
	if err != nil {
		return "", fmt.Errorf("name the replication slot: %w", err)
	}
	return fmt.Sprintf("pgsteel_%d", oid), nil
}

// inspectSQL reads the columns that only newer servers have through JSON.
const inspectSQL = `
SELECT s.active, coalesce(s.active_pid, 0),
       coalesce(s.wal_status = 'lost' OR (j->>'conflicting')::boolean OR j->>'invalidation_reason' IS NOT NULL, false),
       coalesce((j->>'failover')::boolean, false),
       coalesce(s.confirmed_flush_lsn, '0/0')::text, coalesce(s.restart_lsn, '0/0')::text,
       greatest(head - s.confirmed_flush_lsn, 0)::bigint, greatest(head - s.restart_lsn, 0)::bigint
FROM pg_catalog.pg_replication_slots s, pg_catalog.to_jsonb(s) j,
     (SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn()
                  ELSE pg_catalog.pg_current_wal_lsn() END) wal (head)
WHERE s.slot_name = $1`

// InspectSlot returns the state of the database's slot.
func InspectSlot(ctx context.Context, q Querier) (s Slot, err error) {
	s.Name, err = SlotName(ctx, q)
	if err != nil {
		return s, err
	}
	err = q.QueryRow(ctx, inspectSQL, s.Name).Scan(
		&s.Active, &s.ActivePID, &s.Lost, &s.Failover, &s.ConfirmedLSN, &s.RestartLSN, &s.LagBytes, &s.RetainedBytes)
	s.Exists = err == nil
	if !s.Exists && !errors.Is(err, pgx.ErrNoRows) {
		return s, fmt.Errorf("inspect slot %s: %w", s.Name, err)
	}
	return s, nil
}

// minFailoverVersion is the first server version that can copy logical slots to standbys.
const minFailoverVersion = 170000

// CreateSlot makes the database's slot and returns the position from which it streams. It waits for all
// transactions that have written to end. The publication must be older than the slot.
func CreateSlot(ctx context.Context, q Querier) (LSN, error) {
	name, err := SlotName(ctx, q)
	if err != nil {
		return 0, err
	}
	var version int
	if err := q.QueryRow(ctx, "SELECT pg_catalog.current_setting('server_version_num')::integer").Scan(&version); err != nil {
		return 0, fmt.Errorf("read the server's version: %w", err)
	}
	options := ""
	if version >= minFailoverVersion {
		options = ", failover => NOT pg_catalog.pg_is_in_recovery()"
	}
	var start LSN
	err = q.QueryRow(ctx, "SELECT lsn::text FROM pg_catalog.pg_create_logical_replication_slot($1, 'pgoutput'"+options+")", name).Scan(&start)
	if err != nil {
		return 0, fmt.Errorf("create slot %s: %w%s", name, err, errorHint(err))
	}
	return start, nil
}

// DropSlot removes the database's slot if there is one. It returns ErrSlotBusy while the slot is streaming.
func DropSlot(ctx context.Context, q Querier) error {
	name, err := SlotName(ctx, q)
	if err != nil {
		return err
	}
	_, err = q.Exec(ctx, "SELECT pg_catalog.pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots WHERE slot_name = $1", name)
	switch {
	case err == nil || sqlState(err) == undefinedObject:
		return nil
	case sqlState(err) == objectInUse:
		return fmt.Errorf("%w: %w", ErrSlotBusy, err)
	}
	return fmt.Errorf("drop slot %s: %w%s", name, err, errorHint(err))
}
