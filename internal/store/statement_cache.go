package store

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// Planning a statement costs as much as running it on fifty rows, so one that handles fewer is
// prepared. But a plan made while a table was small can be very slow once it is large. Each new
// row of a table passes through its statements, so a plan is dropped after maxRowsPerPlan rows.
const (
	maxRowsPerPlan = 1000
	// maxPreparedStatements bounds the server's memory for prepared statements.
	maxPreparedStatements = 1000
)

// statementCache is a connection's prepared statements, by their SQL. With a nil map nothing is prepared.
type statementCache struct {
	bySQL map[string]*preparedStatement
	// nameCount counts the names generated. isOutOfSync is true if the server may hold statements that bySQL lacks.
	nameCount   int
	isOutOfSync bool
}

type preparedStatement struct {
	name     string
	rowCount int
}

// send adds a statement to a pipeline.
func (c *statementCache) send(pipe *pgconn.Pipeline, s *statement) {
	if c.bySQL == nil || s.rowCount == 0 || s.rowCount > maxRowsPerPlan/2 {
		if prepared := c.bySQL[s.sql]; prepared != nil {
			prepared.rowCount += s.rowCount
		}
		pipe.SendQueryParams(s.sql, s.params, nil, binaryFormat, binaryFormat)
		return
	}
	prepared := c.bySQL[s.sql]
	if prepared != nil && prepared.rowCount > maxRowsPerPlan {
		pipe.SendDeallocate(prepared.name)
		prepared = nil
		s.pendingResponses = 1
	}
	if prepared == nil {
		c.nameCount++
		prepared = &preparedStatement{name: "steel_" + strconv.Itoa(c.nameCount)}
		pipe.SendPrepare(prepared.name, s.sql, nil)
		c.bySQL[s.sql] = prepared
		s.pendingResponses++
	}
	prepared.rowCount += s.rowCount
	pipe.SendQueryPrepared(prepared.name, s.params, binaryFormat, binaryFormat)
}

// invalidate drops the entries that may be invalid after err, on which the server skipped the rest of the pipeline.
// A rejected write leaves the prepared statements valid, and isolating the rejected row reuses them.
func (c *statementCache) invalidate(statements []statement, err error) {
	if !errors.As(err, new(*WriteError)) || IsRetryable(err) {
		c.isOutOfSync = c.isOutOfSync || len(c.bySQL) > 0
		clear(c.bySQL)
	}
	for _, s := range statements {
		if s.pendingResponses > 0 {
			delete(c.bySQL, s.sql)
			c.isOutOfSync = c.isOutOfSync || s.pendingResponses > 1
		}
	}
}

// evictStatements drops the prepared statements if there are more than maxPreparedStatements, or the cache is out of sync.
func (c *Conn) evictStatements(ctx context.Context) error {
	if !c.statementCache.isOutOfSync && len(c.statementCache.bySQL) <= maxPreparedStatements || c.PgConn().TxStatus() != 'I' {
		return nil
	}
	clear(c.statementCache.bySQL)
	c.statementCache.isOutOfSync = false
	return c.DeallocateAll(ctx)
}

// forceIndexScanSQL keeps the planner, for the rest of the transaction, from choosing a full scan
// of a table that it estimates to be small. No plan then depends on parameters. Users' triggers must not run meanwhile.
const forceIndexScanSQL = "pg_catalog.set_config('enable_seqscan', 'off', true), pg_catalog.set_config('enable_bitmapscan', 'off', true), " +
	"pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true)"

func (p *Pipeline) resetPlannerSettings() {
	p.Exec("SET LOCAL enable_seqscan TO DEFAULT")
	p.Exec("SET LOCAL enable_bitmapscan TO DEFAULT")
	p.Exec("SET LOCAL plan_cache_mode TO DEFAULT")
}
