package store

import (
	"context"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Snapshot describes a read transaction.
type Snapshot struct {
	Now time.Time
	// Xmax is the first transaction that had not yet ended.
	Xmax uint64
	// LSN is the WAL insert position, which follows each commit that the snapshot shows, asynchronous ones too. It is 0 on a standby.
	LSN uint64
}

const selectInsertLSN = "CASE WHEN pg_catalog.pg_is_in_recovery() THEN 0 ELSE (pg_catalog.pg_current_wal_insert_lsn() - '0/0')::int8 END"

// ReadInsertLSN reads the WAL insert position.
func (p *Pipeline) ReadInsertLSN(lsn *uint64) {
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		*lsn = uint64(decodeInt64(row[0]))
		return nil
	}}, "SELECT "+selectInsertLSN)
}

// Visibility says which transactions a snapshot shows.
type Visibility struct {
	Xmax int64
	// Open lists the transactions before Xmax that had not ended.
	Open []int64
}

// IsVisible reports whether a transaction, as the stream numbers it, had ended.
func (v Visibility) IsVisible(xid uint32) bool {
	return int32(xid-uint32(v.Xmax)) < 0 && !slices.ContainsFunc(v.Open, func(open int64) bool { return uint32(open) == xid })
}

// ReadVisibility reads the snapshot of the open transaction, or else a new one.
func (c *Conn) ReadVisibility(ctx context.Context) (v Visibility, err error) {
	err = c.QueryRow(ctx, `SELECT pg_catalog.pg_snapshot_xmax(s)::text::int8, ARRAY(SELECT pg_catalog.pg_snapshot_xip(s)::text::int8)
		FROM pg_catalog.pg_current_snapshot() s`).Scan(&v.Xmax, &v.Open)
	return v, err
}

// BeginRead starts a transaction that sees one state of the database.
func (p *Pipeline) BeginRead(s *Snapshot) {
	p.addControl("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		*s = Snapshot{Now: value.TimestampTZ(decodeInt64(row[0])).Time(), Xmax: uint64(decodeInt64(row[1])), LSN: uint64(decodeInt64(row[2]))}
		return nil
	}}, "SELECT pg_catalog.now(), pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot()), "+selectInsertLSN+", "+forceIndexScanSQL)
}
