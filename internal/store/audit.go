package store

import (
	"context"
	"fmt"
	"math"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// The reads in this file need no token: they show a role its own tables.

// ReadTableState sets t.ID and returns the table's state, or nil if the table is not tracked.
func (c *Conn) ReadTableState(ctx context.Context, t *relation.Table, uniqueKeyColumns string) (*plan.TableState, error) {
	var found *struct {
		plan.TableState
		ID int32 `json:"id"`
	}
	if err := c.QueryRow(ctx, "SELECT steel.get_caller_table_state($1, $2)", t.OID, uniqueKeyColumns).Scan(&found); err != nil || found == nil {
		return nil, err
	}
	t.ID = found.ID
	return &found.TableState, nil
}

// EstimateRowCount adds the planner's estimate of t's rows plus its row states to total.
func (p *Pipeline) EstimateRowCount(t *relation.Table, total *int64) {
	p.addStatement(statement{each: func(row [][]byte) error {
		tuples, blocks := decodeInt64(row[0]), decodeInt64(row[1])
		*total += tuples + max(blocks, min(tuples, blocks*int64(getStatesPerBlock(t))))
		return nil
	}}, `SELECT (SELECT coalesce(sum(greatest(reltuples, pg_catalog.pg_stat_get_live_tuples(oid))), 0)::int8
			FROM pg_catalog.pg_class WHERE oid IN (SELECT steel.list_partitions($1)) AND relkind = 'r'),
		(SELECT greatest(reltuples, pg_catalog.pg_stat_get_live_tuples(oid))::int8 FROM pg_catalog.pg_class WHERE oid = $2::text::regclass)`,
		t.OID, string(getStateTable(t)))
}

// addFullScan adds a query that reads a whole table, in a read transaction. Its rows are streamed to each, so their count is unbounded.
func (p *Pipeline) addFullScan(each func([][]byte) error, sql string, args ...any) {
	p.Exec("SET LOCAL enable_seqscan = on")
	p.addStatement(statement{each: each}, sql, args...)
	p.Exec("SET LOCAL enable_seqscan = off")
}

// ScanKeyValues reads all of a KVTable in key order. Both slices are valid only during the call.
func (p *Pipeline) ScanKeyValues(from KVTable, each func(key, data []byte)) {
	p.addStatement(statement{each: func(row [][]byte) error {
		each(row[0], row[1])
		return nil
	}}, fmt.Sprintf("SELECT key, data FROM %s ORDER BY key", from))
}

// Entry is a row of the ledger.
type Entry struct {
	ledger.Posting
	Table, Source int32
	RowKey        string
	// PostedAt counts microseconds from 2000. First is true if the row had never posted before.
	PostedAt int64
	First    bool
}

func newIDArray(ids []int32) *pgvalue.Array {
	array := pgvalue.NewArray(pgoid.Int4)
	for _, id := range ids {
		array.Int32(id)
	}
	return array
}

// ScanEntries reads all ledger entries that tables have posted, in unspecified order.
func (p *Pipeline) ScanEntries(tables []int32, each func(Entry)) {
	p.addFullScan(func(row [][]byte) error {
		amount, err := pgvalue.Numeric.Decode(row[5])
		if err != nil {
			return fmt.Errorf("a ledger entry of %s: %w", row[2], err)
		}
		each(Entry{Table: decodeInt32(row[0]), Source: decodeInt32(row[1]), RowKey: string(row[2]), PostedAt: decodeInt64(row[7]), First: row[8][0] == 1,
			Posting: ledger.Posting{Account: ledger.Account{Profile: string(row[3]), Name: string(row[4])}, Amount: amount, At: decodeInt64(row[6]), WallClock: row[9][0] == 1}})
		return nil
	}, `SELECT table_id, source_id, row_key, profile, account, delta, effective_at, posted_at, reason = 'insert', wall_clock
		FROM steel.audit_entries WHERE table_id = ANY ($1::int4[])`, newIDArray(tables))
}

// HasRowErrors finds whether a table has any row in steel.errors.
func (p *Pipeline) HasRowErrors(t *relation.Table, hasErrors *bool) {
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		*hasErrors = row[0][0] == 1
		return nil
	}}, "SELECT EXISTS (SELECT FROM steel.audit_row_errors WHERE table_id = $1)", t.ID)
}

// ReadRowErrors reads a table's errors, or with keys only those of these rows. Line and Col are not set.
func (p *Pipeline) ReadRowErrors(t *relation.Table, keys []string, each func(rowstate.RowError)) {
	sql, args := "SELECT key, name, message, retried FROM steel.audit_row_errors WHERE table_id = $1", []any{t.ID}
	if keys != nil {
		array := pgvalue.NewArray(pgoid.Bytea)
		for _, key := range keys {
			array.Text(key)
		}
		// The subquery keeps the planner from estimating each key.
		sql, args = sql+" AND key = ANY ((SELECT $2::bytea[])::bytea[])", append(args, array)
	}
	p.addStatement(statement{each: func(row [][]byte) error {
		each(rowstate.RowError{Key: string(row[0]), Name: string(row[1]), Message: string(row[2]), Retry: row[3][0] == 1})
		return nil
	}}, sql, args...)
}

// ReadQueuedKeys reads the queued keys of these tables, and the selectors of their fan-outs.
func (p *Pipeline) ReadQueuedKeys(tables []int32, each func(table int32, kind work.Kind, key string)) {
	p.addFullScan(func(row [][]byte) error {
		for key := range (&work.Chunk{Data: row[1], Count: math.MaxInt32}).All() {
			each(decodeInt32(row[0]), work.Kind(decodeInt32(row[2])), key)
		}
		return nil
	}, "SELECT table_id, keys, kind::int4 FROM steel.audit_queue WHERE table_id = ANY ($1::int4[]) AND kind <> $2", newIDArray(tables), work.Log)
}

// BalanceMismatch is a balance that is not the sum of its entries.
type BalanceMismatch struct {
	ledger.Account
	Owner, Quantity, Total string
}

// ReadBalanceMismatches reads the balances that differ from the sum of their entries.
func (p *Pipeline) ReadBalanceMismatches(each func(BalanceMismatch)) {
	p.addFullScan(func(row [][]byte) error {
		each(BalanceMismatch{ledger.Account{Profile: string(row[0]), Name: string(row[1])}, string(row[2]), string(row[3]), string(row[4])})
		return nil
	}, "SELECT profile, account, owner, quantity::text, total::text FROM steel.audit_balances")
}
