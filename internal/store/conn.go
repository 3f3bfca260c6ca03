// Package store is the service's database access layer: keys, users' rows,
// row state and the queue. All dynamic SQL is built here.
package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// Conn is one connection of the leader. It is for one goroutine at a time.
type Conn struct {
	*pgx.Conn
	// Token is what steel.acquire_leadership returned.
	Token string
	// accountIDs caches account IDs. A rollback clears it, since that may undo the creation of an account.
	accountIDs     map[ledger.Account]int64
	statementCache statementCache
}

// Connect opens a connection with name as its application_name and lockTimeout as its lock_timeout.
func Connect(ctx context.Context, base *pgx.ConnConfig, name, lockTimeout string) (*Conn, error) {
	cfg := base.Copy()
	maps.Copy(cfg.RuntimeParams, map[string]string{
		"application_name": name, "lock_timeout": lockTimeout, "statement_timeout": "0", "client_encoding": "UTF8",
		"idle_in_transaction_session_timeout": "0", "idle_session_timeout": "0",
		"default_transaction_isolation": "read committed", "default_transaction_read_only": "off",
		// Nothing is confirmed to the slot before a later commit has flushed these.
		"synchronous_commit": "off",
		// The server must quickly detect a dead leader, whose locks block a standby.
		"tcp_keepalives_idle": "5", "tcp_keepalives_interval": "2", "tcp_keepalives_count": "3",
	})
	conn, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return &Conn{}, err
	}
	if _, err := conn.Exec(ctx, buildPinSQL(false)); err != nil {
		_ = conn.Close(ctx) // The first error is the cause.
		return &Conn{}, err
	}
	return &Conn{Conn: conn, statementCache: statementCache{bySQL: map[string]*preparedStatement{}}}, nil
}

// MarkWriteBackSession makes steel.is_writeback true on this connection.
func (c *Conn) MarkWriteBackSession(ctx context.Context) error {
	_, err := c.Exec(ctx, "SELECT pg_catalog.set_config('steel.writeback', steel.get_writeback_proof($1), false)", c.Token)
	return err
}

// Pipeline is a list of statements that are sent in one round trip. Parameters and results are binary.
type Pipeline struct {
	conn       *Conn
	statements []statement
	// Received counts the bytes of all results so far. If it exceeds a non-zero Limit, Run discards the rest and returns ErrResultLimitExceeded.
	Received, Limit int
}

// ErrResultLimitExceeded means that results exceeded Pipeline.Limit.
var ErrResultLimitExceeded = errors.New("the query results exceed the size limit of the pipeline")

type statement struct {
	sql    string
	params [][]byte
	// rowCount is the number of rows that the statement processes, or 0 if it must be planned each time.
	rowCount int
	each     func(columns [][]byte) error
	// wrapError wraps the statement's error, if it has one.
	wrapError func(error) error
	// pendingResponses counts the statement's deallocate and prepare requests whose responses have not been read.
	pendingResponses int
}

// NewPipeline returns an empty pipeline.
func (c *Conn) NewPipeline() *Pipeline { return &Pipeline{conn: c} }

// Len returns the number of statements that have not been run.
func (p *Pipeline) Len() int { return len(p.statements) }

// Exec adds a statement whose result rows are discarded.
func (p *Pipeline) Exec(sql string, args ...any) { p.addStatement(statement{}, sql, args...) }

// addControl adds a fixed statement that reads no table.
func (p *Pipeline) addControl(sql string) { p.addStatement(statement{rowCount: 1}, sql) }

// Commit ends the transaction.
func (p *Pipeline) Commit() { p.addControl("COMMIT") }

// addCall adds a call of one of the service's functions, which all take the token first.
func (p *Pipeline) addCall(each func([][]byte) error, function string, args ...any) {
	sql := "SELECT steel." + function + "($1"
	for i := range args {
		sql += fmt.Sprintf(", $%d", i+2)
	}
	p.addStatement(statement{rowCount: 1, each: each}, sql+")", append([]any{p.conn.Token}, args...)...)
}

func (p *Pipeline) addStatement(s statement, sql string, args ...any) {
	s.sql, s.params = sql, make([][]byte, len(args))
	for i, arg := range args {
		s.params[i] = encodeParam(arg)
	}
	p.statements = append(p.statements, s)
}

var binaryFormat = []int16{pgx.BinaryFormatCode}

func encodeParam(arg any) []byte {
	switch v := arg.(type) {
	case *pgvalue.Array:
		return v.Finish()
	case []byte:
		return v
	case string:
		return append([]byte{}, v...)
	case bool:
		if v {
			return []byte{1}
		}
		return []byte{0}
	case work.Kind:
		return binary.BigEndian.AppendUint16(nil, uint16(v))
	case int32:
		return binary.BigEndian.AppendUint32(nil, uint32(v))
	case uint32:
		return binary.BigEndian.AppendUint32(nil, v)
	case int64:
		return binary.BigEndian.AppendUint64(nil, uint64(v))
	}
	panic(fmt.Sprintf("store: no binary form for %T", arg))
}

func decodeInt32(data []byte) int32 { return int32(binary.BigEndian.Uint32(data)) }
func decodeInt64(data []byte) int64 { return int64(binary.BigEndian.Uint64(data)) }

// columnOverhead estimates the memory that a decoded value takes besides its bytes.
const columnOverhead = 24

// Run sends the statements in one round trip, stops at the first error, and empties the pipeline.
func (p *Pipeline) Run(ctx context.Context) error {
	if len(p.statements) == 0 {
		return nil
	}
	statements := p.statements
	p.statements = nil
	if err := p.conn.evictStatements(ctx); err != nil {
		return err
	}
	pipe := p.conn.PgConn().StartPipeline(ctx)
	for i := range statements {
		p.conn.statementCache.send(pipe, &statements[i])
	}
	var rowErr error
	err := pipe.Sync()
	for i := 0; err == nil && i < len(statements); i++ {
		err = p.receiveResults(pipe, &statements[i], &rowErr)
		if err != nil && statements[i].wrapError != nil {
			err = statements[i].wrapError(err)
		}
	}
	if err = cmp.Or(err, pipe.Close()); err != nil {
		p.conn.accountIDs = nil
		p.conn.statementCache.invalidate(statements, err)
	}
	if errors.Is(rowErr, ErrTableReplaced) {
		return rowErr // It is the cause of any later statement's error.
	}
	return cmp.Or(err, rowErr)
}

// receiveResults reads a statement's results. Once *rowErr is set, by a callback or by Limit, it only counts their bytes.
func (p *Pipeline) receiveResults(pipe *pgconn.Pipeline, s *statement, rowErr *error) error {
	for ; s.pendingResponses > 0; s.pendingResponses-- {
		if _, err := pipe.GetResults(); err != nil {
			return err
		}
	}
	result, err := pipe.GetResults()
	if err != nil {
		return err
	}
	rows := result.(*pgconn.ResultReader)
	for rows.NextRow() {
		for _, column := range rows.Values() {
			p.Received += len(column) + columnOverhead
		}
		if p.Limit > 0 && p.Received > p.Limit && *rowErr == nil {
			*rowErr = ErrResultLimitExceeded
		}
		if s.each != nil && *rowErr == nil {
			*rowErr = s.each(rows.Values())
		}
	}
	_, err = rows.Close()
	return err
}

// Rollback ends the connection's transaction, if it is in one.
func (c *Conn) Rollback(ctx context.Context) error {
	if c.PgConn().TxStatus() == 'I' {
		return nil
	}
	c.accountIDs = nil
	_, err := c.Exec(ctx, "ROLLBACK")
	return err
}

// TableError is a failure to lock or read one table.
type TableError struct {
	Table *relation.Table
	Err   error
}

func (e *TableError) Error() string { return fmt.Sprintf("table %s: %v", e.Table, e.Err) }
func (e *TableError) Unwrap() error { return e.Err }

// WriteError is a failure of an UPDATE of users' rows, or of a constraint that it deferred.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// GetSQLState returns an error's SQLSTATE, or "" if the server did not raise it.
func GetSQLState(err error) string {
	if pg := (*pgconn.PgError)(nil); errors.As(err, &pg) {
		return pg.Code
	}
	return ""
}

// IsRetryable reports whether a statement failed on a conflict with another transaction, and can be retried.
func IsRetryable(err error) bool {
	var pg *pgconn.PgError
	if !errors.As(err, &pg) || isRaisedByTrigger(err) {
		return false
	}
	// The last is a prepared statement whose columns have been altered.
	return pg.Code == "55P03" || pg.Code == "57014" || strings.HasPrefix(pg.Code, "40") || pg.Routine == "RevalidateCachedQuery"
}

// isRaisedByTrigger reports whether a user's code chose the SQLSTATE, which then says nothing of the server.
func isRaisedByTrigger(err error) bool {
	var pg *pgconn.PgError
	return errors.As(err, new(*WriteError)) && errors.As(err, &pg) && pg.Routine == "exec_stmt_raise"
}

// IsConnectionLost is IsFatal for an error that may also be the service's own, which leaves the connection usable.
func (c *Conn) IsConnectionLost(err error) bool {
	return c.IsClosed() || GetSQLState(err) != "" && IsFatal(err)
}

// IsFatal reports whether an error is about the server or the connection, not about the statement.
func IsFatal(err error) bool {
	var pg *pgconn.PgError
	if !errors.As(err, &pg) {
		return !errors.Is(err, ErrTableReplaced)
	}
	if isRaisedByTrigger(err) {
		return false
	}
	class := pg.Code[:2]
	return pg.SeverityUnlocalized != "ERROR" || class == "53" || class == "58" || pg.Code == "PS004" || pg.Code == "25006"
}
