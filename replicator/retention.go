package replicator

import (
	"context"
	"errors"
	"fmt"
)

// ErrUnboundedWAL means that the database's first slot was not created, as nothing limits the WAL that it would keep.
var ErrUnboundedWAL = errors.New("max_slot_wal_keep_size has no cap, so a replication slot would fill the disk while the service is down")

// RetentionFix is the statement that caps the WAL that a slot keeps.
const RetentionFix = "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();"

// CheckRetention returns ErrUnboundedWAL if the database has never had a slot on this server and WAL retention has no cap.
// A slot that was lost is replaced in any case, since recovery must not need an operator.
func CheckRetention(ctx context.Context, q Querier) error {
	var isRefused bool
	err := q.QueryRow(ctx, `SELECT pg_catalog.current_setting('max_slot_wal_keep_size') = '-1' AND NOT steel.has_stream() AND NOT EXISTS (
		SELECT FROM pg_catalog.pg_replication_slots WHERE slot_name = 'pgsteel_' || datoid AND database = pg_catalog.current_database())`).Scan(&isRefused)
	if isRefused {
		return fmt.Errorf("%w; run %s as a superuser, or pass --allow-unbounded-wal", ErrUnboundedWAL, RetentionFix)
	}
	return err
}
