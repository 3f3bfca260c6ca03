package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/relation"
)

// Publication is the name of the publication that holds the tracked tables.
const Publication = "steel"

// Publish adds a table to the publication, unless it is already published or is no longer supported.
func (c *Conn) Publish(ctx context.Context, t *relation.Table) error {
	_, err := c.Exec(ctx, "SELECT steel.add_to_publication($1::oid)", t.OID)
	return err
}

// Unpublish takes a table out of the publication, if it is there and no script has begun to use it.
func (c *Conn) Unpublish(ctx context.Context, quotedName string) error {
	_, err := c.Exec(ctx, "SELECT steel.remove_from_publication($1, $2)", c.Token, quotedName)
	if code := GetSQLState(err); code == "42704" || code == "42P01" {
		return nil
	}
	return err
}

// GetAutovacuumDelay returns how long a lock request must wait before the server cancels the
// autovacuum of a table, or 0 if none is running. Only a server's own processes have no role.
func (c *Conn) GetAutovacuumDelay(ctx context.Context, quotedName string) (delay time.Duration, err error) {
	err = c.QueryRow(ctx, `SELECT CASE WHEN EXISTS (SELECT FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a USING (pid)
			WHERE l.relation = pg_catalog.to_regclass($1) AND l.granted AND a.datname = pg_catalog.current_database() AND a.usesysid IS NULL)
		THEN pg_catalog.current_setting('deadlock_timeout')::interval ELSE '0' END`, quotedName).Scan(&delay)
	return delay, err
}

// InterruptAutovacuum makes the server cancel a table's autovacuum, by waiting up to timeout for its lock on a
// connection of its own. That wait holds no other lock and no snapshot, and reads and writes do not queue behind it.
func InterruptAutovacuum(ctx context.Context, login *pgx.ConnConfig, quotedName string, timeout time.Duration) error {
	conn, err := Connect(ctx, login, "pgsteel publication", fmt.Sprint(timeout.Milliseconds()))
	if err != nil {
		return err
	}
	defer conn.Close(ctx) //nolint:errcheck // The server ends a connection that breaks.
	_, err = conn.Exec(ctx, "BEGIN; LOCK TABLE ONLY "+quotedName+" IN SHARE UPDATE EXCLUSIVE MODE; ROLLBACK")
	return err
}

// InvalidatePublicationCache makes the stream reload the publication and resend its relation messages.
func (c *Conn) InvalidatePublicationCache(ctx context.Context) error {
	_, err := c.Exec(ctx, "SELECT steel.invalidate_publication_cache($1)", c.Token)
	return err
}

// PreparedWriter is the name that ListOpenWriters gives every prepared transaction. Any writer may become one.
const PreparedWriter = "prepared"

// ListOpenWriters names the transactions that may be writing to a table now.
func (c *Conn) ListOpenWriters(ctx context.Context, t *relation.Table) (writers []string, err error) {
	err = c.QueryRow(ctx, `SELECT ARRAY(SELECT CASE WHEN pid IS NULL THEN $2 ELSE virtualtransaction END FROM pg_catalog.pg_locks
		WHERE locktype = 'relation' AND mode = 'RowExclusiveLock' AND relation IN (SELECT steel.list_partitions($1))
		AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()))`, t.OID, PreparedWriter).Scan(&writers)
	return writers, err
}
