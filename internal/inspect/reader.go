// Package inspect runs scripts on real rows and writes nothing. It implements try, explain, graph and the dry run
// of a replacement, and is the reference evaluator of verify.
//
// A Reader reads only the application's tables, never row state, so it is independent of package engine. An
// input that is itself computed is read as stored, and is an error if steel.errors lists it.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// PageSize is how many rows are best read at a time.
const PageSize = 1000

// ErrDeadlineExceeded is returned once Options.Deadline has passed.
var ErrDeadlineExceeded = errors.New("inspection deadline exceeded")

// errPending aborts an evaluation that needs a balance or a plugin result. The evaluation is repeated once that is
// loaded.
var errPending = plugin.ErrPending

func isPending(err error) bool {
	return errors.Is(err, errPending) || errors.Is(err, ordering.ErrPending)
}

// Options are a Reader's settings. The zero value is usable.
type Options struct {
	Plugins *plugin.Set
	// Clock, if set, maps the server's time to the one that scripts see.
	Clock func(time.Time) time.Time
	// Deadline, if set, bounds all work. Unlike a context's, it leaves the connection open.
	Deadline time.Time
	// ReadErrors, if set, replaces the queries of steel.errors. It returns the errors of rows of t, by primary key.
	ReadErrors func(ctx context.Context, t *catalog.Table, keys []string) (map[string]RowErrors, error)
	// maxChildren is the number of contributing rows that each aggregate retains for Explain.
	maxChildren int
	// maxChildKeys replaces defaultMaxChildKeys unless it is 0.
	maxChildKeys int
}

// LoadScripts returns the caller's scripts, bound to their tables. Those with Problems cannot run.
// Call it before Open: a Reader then notices a table that was rewritten in between.
func LoadScripts(ctx context.Context, conn *pgx.Conn, plugins *plugin.Set) ([]*script.Bound, error) {
	var snapshot script.CatalogSnapshot
	if err := conn.QueryRow(ctx, "SELECT steel.get_caller_catalog_snapshot()").Scan(&snapshot); err != nil {
		return nil, err
	}
	return script.NewBinder(plugins).Bind(ctx, snapshot)
}

// Reader is one snapshot of the database. It is for one goroutine, which may run
// its own queries on the connection between calls, and so in the same snapshot.
// They find enable_seqscan off, and must qualify their names.
type Reader struct {
	store.Snapshot
	opts           Options
	conn           *store.Conn
	lease          *evaluator.Lease
	callBatcher    *plugin.CallBatcher
	scriptByColumn map[*catalog.Column]*script.Bound
	lockedTables   map[uint32]bool
	recordedErrors map[*script.Bound]*recordedErrors
	// balances caches the balances that the current rows have read. balancesToLoad holds those still to be queried.
	balances       map[ledger.Account]value.Value
	balancesToLoad map[ledger.Account]bool
	collator       store.Collator
	accounts       store.AccountMatcher
}

// Open starts a REPEATABLE READ READ ONLY transaction with the settings that reading rows needs. scripts, from one
// call of Bind, determines which columns are computed.
func Open(ctx context.Context, conn *pgx.Conn, scripts []*script.Bound, opts Options) (*Reader, error) {
	r := NewReader(&store.Conn{Conn: conn}, store.Snapshot{}, scripts, opts)
	q := r.conn.NewPipeline()
	q.BeginRead(&r.Snapshot)
	q.PinSettings()
	if err := q.Run(ctx); err != nil {
		return nil, errors.Join(err, r.Close(ctx))
	}
	return r, nil
}

// NewReader is Open for a connection from store.Connect that is already in the read transaction of snapshot.
func NewReader(conn *store.Conn, snapshot store.Snapshot, scripts []*script.Bound, opts Options) *Reader {
	return &Reader{
		Snapshot: snapshot, opts: opts, conn: conn, lease: evaluator.NewUnpooledLease(), callBatcher: opts.Plugins.NewCallBatcher(),
		scriptByColumn: indexScriptsByColumn(scripts), lockedTables: map[uint32]bool{}, recordedErrors: map[*script.Bound]*recordedErrors{},
		balances: map[ledger.Account]value.Value{}, balancesToLoad: map[ledger.Account]bool{},
	}
}

func indexScriptsByColumn(scripts []*script.Bound) map[*catalog.Column]*script.Bound {
	scriptByColumn := map[*catalog.Column]*script.Bound{}
	for _, b := range scripts {
		if b.Column != nil {
			scriptByColumn[b.Column] = b
		}
	}
	return scriptByColumn
}

// Release frees the Reader's resources, and leaves the transaction open.
func (r *Reader) Release() { r.lease.Release() }

// Close releases the Reader and ends the transaction.
func (r *Reader) Close(ctx context.Context) error {
	r.Release()
	return r.conn.Rollback(ctx)
}

// getRemainingTime returns the time until Options.Deadline, or an hour if there is none.
func (r *Reader) getRemainingTime(ctx context.Context) (time.Duration, error) {
	if r.opts.Deadline.IsZero() {
		return time.Hour, ctx.Err()
	}
	remaining := time.Until(r.opts.Deadline)
	if remaining <= 0 {
		return 0, ErrDeadlineExceeded
	}
	return remaining, ctx.Err()
}

// newPipeline starts a pipeline whose statements time out at the deadline. It locks t for reading unless t is nil.
func (r *Reader) newPipeline(ctx context.Context, t *relation.Table) (*store.Pipeline, error) {
	remaining, err := r.getRemainingTime(ctx)
	if err != nil {
		return nil, err
	}
	q := r.conn.NewPipeline()
	if !r.opts.Deadline.IsZero() {
		q.Exec("SELECT pg_catalog.set_config('statement_timeout', $1, true)", fmt.Sprint(remaining.Milliseconds()+1))
	}
	if t != nil && !r.lockedTables[t.OID] {
		r.lockedTables[t.OID] = true
		q.LockForRead(t)
	}
	return q, nil
}

func (r *Reader) readKeys(ctx context.Context, t *relation.Table, query store.KeyQuery, limit int) (keys []string, err error) {
	q, err := r.newPipeline(ctx, t)
	if err != nil {
		return nil, err
	}
	q.ReadKeys(query, limit, &keys)
	err = q.Run(ctx)
	return keys, err
}

// evaluateUntilResolved calls compute for each of rowCount rows, and repeats it for the pending ones after loading
// their inputs.
func (r *Reader) evaluateUntilResolved(ctx context.Context, rowCount int, compute func(i int) error) error {
	defer clear(r.balances)
	defer r.callBatcher.EndBatch()
	r.collator = store.Collator{}
	r.accounts.Trim()
	pending := make([]int, rowCount)
	for i := range pending {
		pending[i] = i
	}
	for {
		stillPending := pending[:0]
		for _, i := range pending {
			if _, err := r.getRemainingTime(ctx); err != nil {
				return err
			}
			if isPending(compute(i)) {
				stillPending = append(stillPending, i)
			}
		}
		pending = stillPending
		if len(pending) == 0 {
			return nil
		}
		if err := r.loadPendingInputs(ctx); err != nil {
			return err
		}
	}
}

// loadPendingInputs queries the requested balances, comparisons and account spellings, or else waits for the
// plugin calls.
func (r *Reader) loadPendingInputs(ctx context.Context) error {
	if len(r.balancesToLoad) == 0 && !r.collator.HasRequests() && !r.accounts.HasRequests() {
		remaining, err := r.getRemainingTime(ctx)
		r.callBatcher.Flush(ctx, remaining)
		return err
	}
	var accounts []ledger.Account
	for account := range r.balancesToLoad {
		accounts = append(accounts, account)
		r.balances[account] = value.Int(0)
	}
	clear(r.balancesToLoad)
	q, err := r.newPipeline(ctx, nil)
	if err != nil {
		return err
	}
	q.ReadBalances(accounts, func(a ledger.Account, quantity value.Value) { r.balances[a] = quantity })
	q.Collate(&r.collator)
	if err := q.Run(ctx); err != nil {
		return err
	}
	return r.accounts.Load(ctx, r.conn.FindAccountSpellings)
}
