// Package pgreader connects the engine to what it reads: a snapshot of PostgreSQL, and the plugins.
package pgreader

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// Options configures a Reader.
type Options struct {
	// Snapshot describes the connection's open read transaction. If it is nil, the Reader begins one.
	Snapshot *store.Snapshot
	// Clock converts the server's time to the time that scripts see. nil is the identity.
	Clock func(time.Time) time.Time
	// ResultLimit is the most bytes to receive before Flush returns store.ErrResultLimitExceeded. 0 is no limit.
	ResultLimit int
	// ReceivedBytes is what the caller has already read toward that limit.
	ReceivedBytes int
	// Accounts caches the spellings of accounts. nil is an empty cache.
	Accounts *store.AccountMatcher
	// MatchAccounts finds the spellings that Accounts lacks. nil is the connection's FindAccountSpellings.
	MatchAccounts store.MatchFunc
	// ClaimProfile implements engine.Reader.ClaimProfile. nil grants every profile.
	ClaimProfile func(ctx context.Context, profile string) (bool, error)
}

// Reader implements engine.Reader in one read transaction, which the caller ends. It is for one goroutine.
type Reader struct {
	ctx       context.Context
	conn      *store.Conn
	opts      Options
	pipeline  *store.Pipeline
	collator  store.Collator
	startedAt time.Time
	// isBeginQueued is true while the pipeline holds the transaction's BEGIN.
	isBeginQueued bool
	stateCaches   map[*plan.Table]*store.StateCache
	lockedTables  map[*plan.Table]bool
	// stateReads get their callbacks once the pipeline has filled the caches.
	stateReads []stateRead
}

type stateRead struct {
	cache *store.StateCache
	keys  []string
	each  func(i int, state []byte)
}

var _ engine.Reader = (*Reader)(nil)

// New returns a Reader that uses the connection's open read transaction, or queues BeginRead if opts.Snapshot is nil.
func New(ctx context.Context, conn *store.Conn, opts Options) *Reader {
	r := &Reader{ctx: ctx, conn: conn, opts: opts, pipeline: conn.NewPipeline(), startedAt: time.Now(),
		stateCaches: map[*plan.Table]*store.StateCache{}, lockedTables: map[*plan.Table]bool{}}
	r.pipeline.Limit, r.pipeline.Received = opts.ResultLimit, opts.ReceivedBytes
	if opts.Accounts == nil {
		r.opts.Accounts = new(store.AccountMatcher)
	}
	if opts.MatchAccounts == nil {
		r.opts.MatchAccounts = conn.FindAccountSpellings
	}
	if opts.Snapshot == nil {
		r.opts.Snapshot = new(store.Snapshot)
		r.pipeline.BeginRead(r.opts.Snapshot)
		r.isBeginQueued = true
	}
	return r
}

// GetStateCache returns the cache that holds every state of t that ReadStates has read.
func (r *Reader) GetStateCache(t *plan.Table) *store.StateCache {
	if r.stateCaches[t] == nil {
		r.stateCaches[t] = store.NewStateCache(&t.Table)
	}
	return r.stateCaches[t]
}

// GetReceivedBytes returns the size of all results so far.
func (r *Reader) GetReceivedBytes() int { return r.pipeline.Received }

// ReadStates implements engine.Reader.
func (r *Reader) ReadStates(t *plan.Table, keys []string, each func(i int, state []byte)) {
	cache := r.GetStateCache(t)
	r.pipeline.LoadStates(cache, keys)
	r.stateReads = append(r.stateReads, stateRead{cache, keys, each})
}

func (r *Reader) lockTable(t *plan.Table) {
	if !r.lockedTables[t] {
		r.lockedTables[t] = true
		r.pipeline.LockForRead(&t.Table)
	}
}

// ReadRows implements engine.Reader.
func (r *Reader) ReadRows(t *plan.Table, keys []string, each func(key []byte, row *relation.Row)) {
	r.lockTable(t)
	r.pipeline.ReadRows(&t.Table, keys, each)
}

// DecodeImages implements engine.Reader.
func (r *Reader) DecodeImages(t *plan.Table, images [][]relation.Text, each func(i int, row *relation.Row)) {
	r.pipeline.DecodeImages(&t.Table, images, each)
}

// DeriveColumns implements engine.Reader.
func (r *Reader) DeriveColumns(t *plan.Table, rows []*relation.Row) {
	r.pipeline.DeriveColumns(&t.Table, t.Derivation, rows)
}

// ScanItems implements engine.Reader.
func (r *Reader) ScanItems(t *plan.Table, ranges []rowstate.Range, collation string, reverse bool, each func(i int, key, data []byte)) {
	addItem := func(i int, key, data []byte) error {
		each(i, key, data)
		return nil
	}
	if collation == "" {
		r.pipeline.ScanRanges(store.GetItemTable(&t.Table), ranges, reverse, addItem)
	} else {
		r.pipeline.ScanSortedRanges(store.GetItemTable(&t.Table), ranges, collation, reverse, addItem)
	}
}

// ListChildren implements engine.Reader.
func (r *Reader) ListChildren(link *plan.Link, parents []string, limit int, keys *[]string) {
	r.lockTable(link.Child)
	r.pipeline.ReadKeys(store.ChildKeysQuery(&link.Child.Table, link.Child.References[link.Index], parents), limit, keys)
}

// ListSubscribers implements engine.Reader.
func (r *Reader) ListSubscribers(t *plan.Table, prefixes []string, limit int, keys *[]string) {
	r.pipeline.ReadKeys(store.SubscriberKeysQuery(&t.Table, prefixes), limit, keys)
}

// ListStateKeys implements engine.Reader.
func (r *Reader) ListStateKeys(t *plan.Table, cursor string, limit int, keys *[]string, next *string) {
	r.pipeline.ListStateKeys(&t.Table, cursor, limit, keys, next)
}

// ReadBalances implements engine.Reader.
func (r *Reader) ReadBalances(accounts []ledger.Account, each func(ledger.Account, value.Value)) {
	r.pipeline.ReadBalances(accounts, each)
}

// Flush implements engine.Reader. It makes no round trip if nothing is queued.
func (r *Reader) Flush() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	stateReads := r.stateReads
	r.stateReads = nil
	r.pipeline.Collate(&r.collator)
	if err := r.runPipeline(); err != nil {
		return err
	}
	for _, read := range stateReads {
		for i, key := range read.keys {
			read.each(i, read.cache.Get(key))
		}
	}
	return r.opts.Accounts.Load(r.ctx, r.opts.MatchAccounts)
}

func (r *Reader) runPipeline() error {
	r.isBeginQueued = false
	return r.pipeline.Run(r.ctx)
}

// sendBegin starts the transaction, so that a statement outside the pipeline runs in it.
func (r *Reader) sendBegin() error {
	if !r.isBeginQueued {
		return nil
	}
	return r.runPipeline()
}

// CanonicalizeKeys implements engine.Reader.
func (r *Reader) CanonicalizeKeys(codec rowkey.Codec, keys []string) error {
	if codec.IsCanonical() {
		return nil
	}
	if err := r.sendBegin(); err != nil {
		return err
	}
	return r.conn.CanonicalizeKeys(r.ctx, codec, keys)
}

// RankKeys implements engine.Reader.
func (r *Reader) RankKeys(codec rowkey.Codec, keys []string) (map[string]int, error) {
	if err := r.sendBegin(); err != nil {
		return nil, err
	}
	return r.conn.RankKeys(r.ctx, codec, keys)
}

// ClaimProfile implements engine.Reader.
func (r *Reader) ClaimProfile(profile string) (bool, error) {
	if r.opts.ClaimProfile == nil {
		return true, nil
	}
	return r.opts.ClaimProfile(r.ctx, profile)
}

// GetCollator implements engine.Reader.
func (r *Reader) GetCollator() ordering.Collator { return &r.collator }

// GetPostingAccount implements engine.Reader.
func (r *Reader) GetPostingAccount(account ledger.Account, rule string) (ledger.Account, error) {
	return r.opts.Accounts.GetPostingAccount(account, rule)
}

// ListEqualAccounts implements engine.Reader.
func (r *Reader) ListEqualAccounts(account ledger.Account, rules []string) ([]ledger.Account, error) {
	return r.opts.Accounts.ListEqualAccounts(account, rules)
}

// GetSnapshot implements engine.Reader.
func (r *Reader) GetSnapshot() engine.Snapshot {
	return engine.Snapshot{Now: r.opts.Snapshot.Now, Clock: r.opts.Clock, Xmax: r.opts.Snapshot.Xmax, LSN: r.opts.Snapshot.LSN}
}

// GetElapsed implements engine.Reader.
func (r *Reader) GetElapsed() time.Duration { return time.Since(r.startedAt) }
