package store

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/ledger"
)

// AccountQuery requests the spellings of an account under Rule, which is the JSON form of a loose ordering.Order.
type AccountQuery struct {
	ledger.Account
	Rule string
}

// MatchFunc returns the spellings of each account in the ledger. The first is the one that postings use.
type MatchFunc func(ctx context.Context, queries []AccountQuery) ([][]string, error)

// FindAccountSpellings is a MatchFunc that writes nothing and needs no token. An account that is new has only its own spelling.
func (c *Conn) FindAccountSpellings(ctx context.Context, queries []AccountQuery) ([][]string, error) {
	return c.matchAccounts(ctx, queries, "coalesce(steel.find_account_spellings(profile, account, rule::jsonb), ARRAY[account])")
}

// ReserveAccountSpellings is the service's MatchFunc. The first spelling of an account that it sees becomes its name.
func (c *Conn) ReserveAccountSpellings(ctx context.Context, queries []AccountQuery) ([][]string, error) {
	return c.matchAccounts(ctx, queries, "steel.reserve_account_spelling($4, profile, account, rule::jsonb)", c.Token)
}

func (c *Conn) matchAccounts(ctx context.Context, queries []AccountQuery, call string, args ...any) ([][]string, error) {
	var profiles, accounts, rules []string
	for _, q := range queries {
		profiles = append(profiles, q.Profile)
		accounts = append(accounts, q.Name)
		rules = append(rules, q.Rule)
	}
	// CollectRows returns the error.
	rows, _ := c.Query(ctx, "SELECT "+call+" FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[]), pg_catalog.unnest($3::text[])) q (profile, account, rule)",
		append([]any{profiles, accounts, rules}, args...)...)
	return pgx.CollectRows(rows, pgx.RowTo[[]string])
}

// AccountMatcher collects queries until Load runs them, and caches the results. The zero value is ready to use.
type AccountMatcher struct {
	spellings map[AccountQuery][]string
	// pending maps each unresolved query to its index in request order.
	pending map[AccountQuery]int
}

// getSpellings returns the cached result of q, or ordering.ErrPending.
func (m *AccountMatcher) getSpellings(q AccountQuery) ([]string, error) {
	if spellings := m.spellings[q]; spellings != nil {
		return spellings, nil
	}
	if m.pending == nil {
		m.pending = map[AccountQuery]int{}
	}
	if _, ok := m.pending[q]; !ok {
		m.pending[q] = len(m.pending)
	}
	return nil, ordering.ErrPending
}

// GetPostingAccount returns an account under the spelling that postings use, or ordering.ErrPending. rule may be "".
func (m *AccountMatcher) GetPostingAccount(account ledger.Account, rule string) (ledger.Account, error) {
	if rule == "" {
		return account, nil
	}
	spellings, err := m.getSpellings(AccountQuery{account, rule})
	if err == nil {
		account.Name = spellings[0]
	}
	return account, err
}

// ListEqualAccounts returns an account and the others that equal it under any of the rules, or ordering.ErrPending.
func (m *AccountMatcher) ListEqualAccounts(account ledger.Account, rules []string) (accounts []ledger.Account, err error) {
	accounts = []ledger.Account{account}
	for _, rule := range rules {
		spellings, pending := m.getSpellings(AccountQuery{account, rule})
		if pending != nil {
			err = pending
		}
		for _, name := range spellings {
			if other := (ledger.Account{Profile: account.Profile, Name: name}); !slices.Contains(accounts, other) {
				accounts = append(accounts, other)
			}
		}
	}
	return accounts, err
}

// HasRequests reports whether any query is pending.
func (m *AccountMatcher) HasRequests() bool { return len(m.pending) > 0 }

// Load resolves the pending queries with match.
func (m *AccountMatcher) Load(ctx context.Context, match MatchFunc) error {
	if !m.HasRequests() {
		return nil
	}
	queries := slices.SortedFunc(maps.Keys(m.pending), func(a, b AccountQuery) int { return m.pending[a] - m.pending[b] })
	m.pending = nil
	results, err := match(ctx, queries)
	if m.spellings == nil {
		m.spellings = map[AccountQuery][]string{}
	}
	for i, spellings := range results {
		m.spellings[queries[i]] = spellings
	}
	return err
}

// Trim drops the pending queries, and the cached results if there are more than maxAccounts.
func (m *AccountMatcher) Trim() {
	m.pending = nil
	if len(m.spellings) > maxAccounts {
		m.spellings = nil
	}
}
