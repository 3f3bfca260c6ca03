package engine

import (
	"time"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// Reader is one snapshot of the database. Its methods that return nothing only queue a request;
// Flush sends them together, and they have called their callbacks or filled in their results when it returns.
type Reader interface {
	// ReadStates gives the state of each of the sorted keys, or nil.
	ReadStates(t *plan.Table, keys []string, each func(i int, state []byte))
	// ReadRows gives the rows that exist of the sorted keys. The key is valid only during the call.
	ReadRows(t *plan.Table, keys []string, each func(key []byte, row *relation.Row))
	// DecodeImages converts rows of text, which go by t.ListImageColumns. What depends on a generated column is unknown in the result.
	DecodeImages(t *plan.Table, images [][]relation.Text, each func(i int, row *relation.Row))
	// DeriveColumns sets the columns and references of t.Derivation in each row, from its sources.
	DeriveColumns(t *plan.Table, rows []*relation.Row)
	// ScanItems gives the first items of each range, or the last in reverse. With a collation they are in the order of their SortEntry.
	ScanItems(t *plan.Table, ranges []rowstate.Range, collation string, reverse bool, each func(i int, key, data []byte))
	// ListChildren appends at most limit keys of the rows that refer to these parents now.
	ListChildren(link *plan.Link, parents []string, limit int, keys *[]string)
	// ListSubscribers appends at most limit keys of the rows that have subscribed to these prefixes.
	ListSubscribers(t *plan.Table, prefixes []string, limit int, keys *[]string)
	// ListStateKeys appends about limit keys that have state, from a cursor on. The first cursor is "", and so is next after the last keys.
	ListStateKeys(t *plan.Table, cursor string, limit int, keys *[]string, next *string)
	// ReadBalances omits an account that has no balance.
	ReadBalances(accounts []ledger.Account, each func(ledger.Account, value.Value))
	// Flush also answers what the Collator and the account methods have left pending.
	Flush() error

	// CanonicalizeKeys rewrites keys from the stream in place, so that equal keys have equal bytes.
	CanonicalizeKeys(codec rowkey.Codec, keys []string) error
	// RankKeys returns each key's index in the order that PostgreSQL gives the key's columns.
	RankKeys(codec rowkey.Codec, keys []string) (map[string]int, error)
	// ClaimProfile reports whether a ledger profile is the owner's, and makes it so if it is nobody's.
	ClaimProfile(profile string) (bool, error)

	// GetCollator, GetPostingAccount and ListEqualAccounts give ordering.ErrPending until the next Flush.
	GetCollator() ordering.Collator
	GetPostingAccount(account ledger.Account, rule string) (ledger.Account, error)
	ListEqualAccounts(account ledger.Account, rules []string) ([]ledger.Account, error)

	// GetSnapshot is valid after the first Flush.
	GetSnapshot() Snapshot
	// GetElapsed returns the time since the batch started.
	GetElapsed() time.Duration
}

// Snapshot describes the transaction that a Reader reads in.
type Snapshot struct {
	// Now is the server's time. Clock, unless it is nil, maps such a time to the one that scripts see.
	Now   time.Time
	Clock func(time.Time) time.Time
	// Xmax is the first transaction that had not yet ended.
	Xmax uint64
	// LSN follows the commits that the snapshot shows.
	LSN uint64
}

// Plugins calls plugin functions and hooks. Call and TransformValue give plugin.ErrPending until a Flush has the answer.
type Plugins interface {
	Call(function string, args []value.Value) (result value.Value, took time.Duration, err error)
	TransformValue(table, name string, v value.Value) (value.Value, error)
	// Flush sends the pending calls, and waits at most timeout for them.
	Flush(timeout time.Duration) (hasAnswers bool, took time.Duration)
}
