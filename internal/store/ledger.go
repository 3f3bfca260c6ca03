package store

import (
	"context"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// ReadBalances reads ledger balances. An account that has none is left out.
func (p *Pipeline) ReadBalances(accounts []ledger.Account, each func(ledger.Account, value.Value)) {
	var params arrayParams
	profiles, names := params.addArray("profile", pgoid.Text, "text"), params.addArray("account", pgoid.Text, "text")
	for _, a := range accounts {
		profiles.Text(a.Profile)
		names.Text(a.Name)
	}
	params.addIndexColumn(len(accounts))
	p.addStatement(statement{each: func(row [][]byte) error {
		quantity, err := pgvalue.Numeric.Decode(row[1])
		each(accounts[decodeInt32(row[0])], quantity)
		return err
	}}, "SELECT u.i, b.quantity FROM "+params.String()+`, LATERAL (SELECT quantity FROM steel.ledger_balances
		WHERE profile = u.profile AND account = u.account OFFSET 0) b`, params.args...)
}

// maxAccounts bounds the number of accounts that a Conn or an AccountMatcher caches.
const maxAccounts = 100_000

// PostEntries appends the entries of buffer and updates their balances. If an account's ID is not cached, it first runs the pipeline.
func (p *Pipeline) PostEntries(ctx context.Context, buffer *ledger.EntryBuffer) error {
	if buffer.Len() == 0 {
		return nil
	}
	if p.conn.accountIDs == nil || len(p.conn.accountIDs) > maxAccounts {
		p.conn.accountIDs = map[ledger.Account]int64{}
	}
	var unknown []ledger.Account
	profiles, names := newTextArray(), newTextArray()
	for _, a := range buffer.Accounts() {
		if p.conn.accountIDs[a] == 0 {
			unknown = append(unknown, a)
			profiles.Text(a.Profile)
			names.Text(a.Name)
		}
	}
	if len(unknown) > 0 {
		p.addCall(func(row [][]byte) error {
			p.conn.accountIDs[unknown[0]] = decodeInt64(row[0])
			unknown = unknown[1:]
			return nil
		}, "get_or_create_accounts", profiles, names)
		if err := p.Run(ctx); err != nil {
			return err
		}
	}
	p.addCall(nil, "post_entries", buffer.Args(func(a ledger.Account) int64 { return p.conn.accountIDs[a] })...)
	return nil
}
