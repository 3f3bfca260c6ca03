package engine

import (
	"cmp"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// balanceEdge is read through evalContext.Balance, and published by addEntries.
type balanceEdge plan.BalanceEdge

func (*balanceEdge) read(*evalContext) (value.Value, error) {
	panic("engine: no input has a balance edge as its origin")
}

// pull has nothing to do, as the plan marks the posters of such a balance as ordered.
func (*balanceEdge) pull(*batch, *row) {}

// balance is an account as a batch sees it.
type balance struct {
	// stored is the balance in the snapshot, if isLoaded. delta is the sum of the batch's entries.
	stored, delta         value.Value
	isRequested, isLoaded bool
	prefix                string
	// readers have read the balance since it last changed.
	readers []*row
}

type balanceSet struct {
	byAccount map[ledger.Account]*balance
	toLoad    []ledger.Account
}

func (s *balanceSet) get(account ledger.Account) *balance {
	if s.byAccount == nil {
		s.byAccount = map[ledger.Account]*balance{}
	}
	if s.byAccount[account] == nil {
		s.byAccount[account] = &balance{stored: value.Int(0), delta: value.Int(0), prefix: rowstate.GetAccountPrefix(account)}
	}
	return s.byAccount[account]
}

func (s *balanceSet) requestMissing(reader Reader) {
	if len(s.toLoad) == 0 {
		return
	}
	for _, account := range s.toLoad {
		s.byAccount[account].isLoaded = true
	}
	reader.ReadBalances(s.toLoad, func(account ledger.Account, quantity value.Value) { s.byAccount[account].stored = quantity })
	s.toLoad = nil
}

// moveBalance applies an entry of the row poster, and marks the rows that read the account as dirty.
func (b *batch) moveBalance(poster *row, entry ledger.Posting) {
	bal := b.balances.get(entry.Account)
	bal.delta = value.Add(bal.delta, entry.Amount)
	for _, reader := range bal.readers {
		reader.markDirty(poster.getProvenance())
	}
	bal.readers = nil
	for _, t := range b.job.Plan.Tables {
		if t.ReadsBalances {
			b.requestFanOut(fanOut{child: t, selector: bal.prefix}, poster.getProvenance(), t.IsHistory && b.job.Plan.HasOrderedBalanceReader)
		}
	}
}

// resolveAccount names an account in a profile, where "" is the cell's own. The row has used usedCount accounts before.
func (ev *evalContext) resolveAccount(profile, name string, usedCount int) (ledger.Account, error) {
	if err := ledger.CheckAccountLimit(usedCount); err != nil {
		return ledger.Account{}, err
	}
	if profile == "" {
		if err := ev.resolveOwnProfile(); err != nil {
			return ledger.Account{}, err
		}
		profile = ev.profile
	}
	isOwned, err := ev.batch.env.Reader.ClaimProfile(profile)
	ev.fatalErr = cmp.Or(ev.fatalErr, err)
	if !isOwned {
		return ledger.Account{}, &Rejection{Message: fmt.Sprintf("ledger profile %q belongs to another role", profile)}
	}
	return ledger.Account{Profile: profile, Name: name}, nil
}

func (ev *evalContext) resolveOwnProfile() error {
	if ev.cell.Profile == nil {
		ev.profile = ev.cell.Bound.Profile
	}
	if ev.profile != "" {
		return nil
	}
	v, err := ev.batch.runExpr(ev.cell.Profile)
	if err == nil {
		ev.profile, err = ledger.ProfileName(v)
	}
	return err
}

// Balance returns a balance, and has the row evaluated again when it changes.
func (ev *evalContext) Balance(profile, name string) (value.Value, error) {
	account, err := ev.resolveAccount(profile, name, len(ev.row.subscriptions))
	if err != nil {
		return value.Null, err
	}
	spellings, err := ev.batch.env.Reader.ListEqualAccounts(account, ev.cell.Bound.BalanceRules[profile])
	if err != nil {
		return ev.retryIfPending(value.Null, err)
	}
	quantity, isLoaded, balances := value.Int(0), true, &ev.batch.balances
	for _, account := range spellings {
		bal := balances.get(account)
		ev.row.subscribe(bal.prefix)
		bal.readers = appendUnlessLast(bal.readers, ev.row)
		if !bal.isRequested {
			bal.isRequested = true
			balances.toLoad = append(balances.toLoad, account)
		}
		quantity = value.Add(quantity, value.Add(bal.stored, bal.delta))
		isLoaded = isLoaded && bal.isLoaded
	}
	if !isLoaded {
		return value.Null, ev.retryAfterLoad()
	}
	return quantity, nil
}

// Post records a posting. It counts only if the whole cell succeeds.
func (ev *evalContext) Post(name, rule string, amount, at value.Value) error {
	account, err := ev.resolveAccount("", name, len(ev.postings))
	if err != nil {
		return err
	}
	account, err = ev.batch.env.Reader.GetPostingAccount(account, rule)
	if err != nil {
		return ev.retryAfterLoad()
	}
	posting, err := ledger.NewPosting(account, amount, at)
	if ev.postings == nil {
		ev.postings = ev.batch.arena.postings.Reserve(1)
	}
	ev.postings = append(ev.postings, posting)
	return err
}
