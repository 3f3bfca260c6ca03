package ledger

import (
	"iter"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Origin identifies the script and row that produced an entry, and the reason for it.
type Origin struct {
	// Source is the id in steel.posting_sources of the script's name.
	Source int32
	// RowKey is the row's primary key as JSON.
	RowKey []byte
	Reason string
}

// maxGroupSize is the maximum number of entries in an entry group, and the increment of the ids of steel.entries.
const maxGroupSize = 100

// EntryBuffer collects the entries of one transaction, so that each balance is updated only once.
//
// Entries that differ only in amount and row are stored as one entry group. Under load most entries
// qualify, and a row of steel.entries costs far more than an array element.
type EntryBuffer struct {
	accountIndexes map[Account]int32
	accounts       []Account
	// deltas and lastGroups are parallel to accounts. lastGroups has the index of each account's newest group.
	deltas     []value.Value
	lastGroups []int32

	capacityHint int
	groups       []entryGroup
	entries      []entry
	rowKeys      []byte
}

type entryGroup struct {
	entryGroupKey
	// first and last index the ends of a linked list of size entries.
	first, last, size int32
}

// entryGroupKey has the fields that the entries of a group have in common.
type entryGroupKey struct {
	accountIndex, source int32
	at                   int64
	wallClock            bool
	reason               string
}

type entry struct {
	amount value.Value
	// The row's key is EntryBuffer.rowKeys[keyStart:keyEnd].
	keyStart, keyEnd int
	next             int32
}

// NewEntryBuffer returns an empty buffer. Its first Add allocates capacity for expected entries.
func NewEntryBuffer(expected int) *EntryBuffer {
	return &EntryBuffer{accountIndexes: map[Account]int32{}, capacityHint: expected}
}

// Add appends one entry for each posting.
func (b *EntryBuffer) Add(from Origin, postings []Posting) {
	if b.entries == nil {
		b.entries = make([]entry, 0, b.capacityHint)
		b.rowKeys = make([]byte, 0, b.capacityHint*min(len(from.RowKey), 64))
	}
	start := len(b.rowKeys)
	b.rowKeys = append(b.rowKeys, from.RowKey...)
	for _, p := range postings {
		accountIndex, ok := b.accountIndexes[p.Account]
		if !ok {
			accountIndex = int32(len(b.accounts))
			b.accountIndexes[p.Account] = accountIndex
			b.accounts = append(b.accounts, p.Account)
			b.deltas = append(b.deltas, value.Int(0))
			b.lastGroups = append(b.lastGroups, 0)
		}
		b.deltas[accountIndex] = value.Add(b.deltas[accountIndex], p.Amount)
		entryIndex, groupKey := int32(len(b.entries)), entryGroupKey{accountIndex: accountIndex, source: from.Source, at: p.At, wallClock: p.WallClock, reason: from.Reason}
		b.entries = append(b.entries, entry{amount: p.Amount, keyStart: start, keyEnd: len(b.rowKeys)})
		if lastGroup := b.lastGroups[accountIndex]; !ok || b.groups[lastGroup].entryGroupKey != groupKey || b.groups[lastGroup].size == maxGroupSize {
			b.lastGroups[accountIndex] = int32(len(b.groups))
			b.groups = append(b.groups, entryGroup{entryGroupKey: groupKey, first: entryIndex, last: entryIndex})
		}
		group := &b.groups[b.lastGroups[accountIndex]]
		b.entries[group.last].next = entryIndex
		group.last = entryIndex
		group.size++
	}
}

// Len returns the number of entries.
func (b *EntryBuffer) Len() int { return len(b.entries) }

// ChangedAccounts yields the accounts whose balances change.
func (b *EntryBuffer) ChangedAccounts() iter.Seq[Account] {
	return func(yield func(Account) bool) {
		for i, account := range b.accounts {
			if b.deltas[i].Sign() != 0 && !yield(account) {
				return
			}
		}
	}
}

// GetDelta returns the sum of the entries of an account that Accounts lists.
func (b *EntryBuffer) GetDelta(account Account) value.Value {
	return b.deltas[b.accountIndexes[account]]
}

// Accounts lists the accounts that have entries.
func (b *EntryBuffer) Accounts() []Account { return b.accounts }

// Args returns the arguments of steel.post_entries after its token, given the ids of Accounts.
func (b *EntryBuffer) Args(id func(Account) int64) []any {
	ids, deltas := pgvalue.NewArray(pgoid.Int8), pgvalue.NewArray(pgoid.Numeric)
	for i, account := range b.accounts {
		ids.Int64(id(account))
		deltas.Value(pgvalue.Numeric, b.deltas[i])
	}
	accounts, times, sources := pgvalue.NewArray(pgoid.Int8), pgvalue.NewArray(pgoid.Timestamptz), pgvalue.NewArray(pgoid.Int4)
	sums, amountArrays := pgvalue.NewArray(pgoid.Numeric), pgvalue.NewArray(pgoid.Text)
	rowKeys, reasons := pgvalue.NewArray(pgoid.Text), pgvalue.NewArray(pgoid.Text)
	wallClocks := pgvalue.NewArray(pgoid.Bool)
	var amounts, keys []byte
	for _, group := range b.groups {
		var sum value.Value
		sum, amounts, keys = b.encodeGroup(group, amounts[:0], keys[:0])
		if group.size == 1 {
			amountArrays.Null()
		} else {
			amountArrays.Bytes(amounts)
		}
		accounts.Int64(id(b.accounts[group.accountIndex]))
		times.Int64(group.at)
		wallClocks.Bool(group.wallClock)
		sources.Int32(group.source)
		sums.Value(pgvalue.Numeric, sum)
		rowKeys.Bytes(keys)
		reasons.Text(group.reason)
	}
	return []any{ids, deltas, accounts, times, wallClocks, sources, sums, amountArrays, rowKeys, reasons}
}

// encodeGroup returns the sum of group, and appends its amounts as an array literal and its row keys
// as a JSON array.
func (b *EntryBuffer) encodeGroup(group entryGroup, amounts, keys []byte) (sum value.Value, _, _ []byte) {
	sum = value.Int(0)
	amounts = append(amounts, '{')
	keys = append(keys, '[')
	for e, remaining := b.entries[group.first], group.size; remaining > 0; e, remaining = b.entries[e.next], remaining-1 {
		sum = value.Add(sum, e.amount)
		amounts = append(value.AppendDecimal(amounts, e.amount, 0), ',')
		keys = append(append(keys, b.rowKeys[e.keyStart:e.keyEnd]...), ',')
	}
	amounts[len(amounts)-1], keys[len(keys)-1] = '}', ']'
	return sum, amounts, keys
}
