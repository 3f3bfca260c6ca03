package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/value"
)

// RegisterTable sets t.ID. A non-empty uniqueKeyColumns names other key columns than the primary key's.
func (p *Pipeline) RegisterTable(t *relation.Table, uniqueKeyColumns string, hasAggregates bool) {
	p.addCall(func(row [][]byte) error {
		t.ID = decodeInt32(row[0])
		return nil
	}, "register_table", t.OID, uniqueKeyColumns, hasAggregates)
}

// ClaimRecomputeRequests returns those of tables that have a recompute request, and deletes their state fields.
func (c *Conn) ClaimRecomputeRequests(ctx context.Context, tables []int32) (requested []int32, err error) {
	err = c.QueryRow(ctx, "SELECT steel.claim_recompute_requests($1, $2)", c.Token, tables).Scan(&requested)
	return requested, err
}

// AssignFieldIDs replaces t's state fields with fields, adds the posting sources that it lacks, and returns its state.
func (c *Conn) AssignFieldIDs(ctx context.Context, t *relation.Table, fields []plan.StoredField, sources []plan.PostingSource) (state plan.TableState, err error) {
	targetTables, definitions := []int32{}, []string{}
	for _, s := range fields {
		targetTables = append(targetTables, s.TargetTable)
		definitions = append(definitions, s.Definition)
	}
	err = c.QueryRow(ctx, "SELECT steel.assign_field_ids($1, $2, $3, $4, $5, $6)", c.Token, t.ID, targetTables, definitions, append([]plan.PostingSource{}, sources...), t.ConstraintFingerprint).Scan(&state)
	return state, err
}

// IndexItems gives a table's items an index for each of these rules, and no other.
func (p *Pipeline) IndexItems(t *relation.Table, rules []ordering.TextRule) {
	rulesJSON, _ := json.Marshal(append([]ordering.TextRule{}, rules...)) // They hold only strings and booleans.
	p.addStatement(statement{rowCount: 1, wrapError: wrapTableError(t)}, "SELECT steel.sync_item_indexes($1, $2, $3::text::jsonb)", p.conn.Token, t.ID, rulesJSON)
}

// UnregisterTables stops tracking owner's tables other than kept, and returns the quoted names of those to unpublish.
func (c *Conn) UnregisterTables(ctx context.Context, owner string, kept []int32) ([]string, error) {
	rows, _ := c.Query(ctx, "SELECT steel.unregister_tables($1, $2, $3)", c.Token, owner, kept) // CollectRows returns the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// ReadClock reads the server's clock.
func (p *Pipeline) ReadClock(now *time.Time) {
	p.addStatement(statement{each: func(row [][]byte) error {
		*now = value.TimestampTZ(decodeInt64(row[0])).Time()
		return nil
	}}, "SELECT pg_catalog.clock_timestamp()")
}

// StartRescan records what a new rescan covers.
func (p *Pipeline) StartRescan(t *relation.Table, s *plan.TableState) {
	p.addCall(nil, "start_rescan", t.ID, s.Epoch, s.StorageFingerprint, s.ScriptFingerprint, s.RescanReason, string(s.RescanPhase), s.RepairPending, s.HistoryLost)
}

// SaveRescanProgress records a rescan's progress. An empty phase ends it.
func (p *Pipeline) SaveRescanProgress(t *relation.Table, phase plan.RescanPhase, cursor []byte, rowCount int64) {
	p.addCall(nil, "save_rescan_progress", t.ID, string(phase), cursor, rowCount)
}

// SetDateRollover records when the date rolls over for some row of the table.
func (p *Pipeline) SetDateRollover(t *relation.Table, at time.Time) {
	p.addCall(nil, "set_date_rollover", t.ID, value.TimestampTZOf(at).Micros())
}

// TablePosition is how far a table's row state has followed the stream, as in plan.TableState.
type TablePosition struct {
	Table int32
	plan.AppliedPosition
	ChangedLSN uint64
}

// SaveAppliedPositions records, for each table, the last change that its row state includes.
func (p *Pipeline) SaveAppliedPositions(positions ...TablePosition) {
	var tables []int32
	lsns, counts, changedLSNs := pgvalue.NewArray(pgoid.Int8), pgvalue.NewArray(pgoid.Int8), pgvalue.NewArray(pgoid.Int8)
	for _, position := range positions {
		tables = append(tables, position.Table)
		changedLSNs.Int64(int64(position.ChangedLSN))
		lsns.Int64(int64(position.AppliedLSN))
		counts.Int64(position.AppliedCount)
	}
	p.addCall(nil, "save_applied_positions", newIDArray(tables), lsns, counts, changedLSNs)
}

// SetPartial records whether the results in these tables show only part of some transaction.
func (p *Pipeline) SetPartial(tables []int32, isPartial bool) {
	p.addCall(nil, "set_partial", newIDArray(tables), isPartial)
}

// SetScriptState records a script's state. A nil dryRunError leaves the stored one unchanged.
func (p *Pipeline) SetScriptState(version int32, state, reason string, dryRunError *string) {
	var encodedError []byte
	if dryRunError != nil {
		encodedError = []byte(toStorableText(*dryRunError))
	}
	p.addCall(nil, "set_script_state", version, state, toStorableText(reason), encodedError)
}

// ClaimProfile reports whether a ledger profile belongs to owner, and assigns it to owner if it is unclaimed.
func (c *Conn) ClaimProfile(ctx context.Context, profile, owner string) (owned bool, err error) {
	err = c.QueryRow(ctx, "SELECT steel.claim_profile_for_owner($1, $2, $3)", c.Token, profile, owner).Scan(&owned)
	return owned, err
}
