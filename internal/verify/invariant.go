package verify

import (
	"strconv"
	"strings"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/ledger"
)

// invariant holds for a table in every committed state, whatever work is pending.
type invariant int

const (
	// stateDecodes: row state can be decoded. The group key is the row's key.
	stateDecodes invariant = iota
	// aggregatesMatch: aggregates and items are the fold of the children's contributions. The group key is the parent's bounded key.
	aggregatesMatch
	// ledgerMatches: entries add up to the postings in row state. The group key is from encodeLedgerGroupKey.
	ledgerMatches
	// subscriptionsMatch: the items have the subscriptions that row state has. The group key is the item's key.
	subscriptionsMatch
	// errorsMatch: steel.errors has the errors that row state has. The group key is from encodeErrorGroupKey.
	errorsMatch
	invariantCount
)

// violation is a group of terms for which an invariant does not hold.
type violation struct {
	table     *plan.Table
	invariant invariant
	groupKey  string
	group     *termGroup
}

func encodeLedgerGroupKey(source int32, keyJSON string) string {
	return strconv.Itoa(int(source)) + " " + rowkey.GetValues(keyJSON)
}

func (v violation) decodeLedgerGroupKey() (source int32, keyValues string) {
	number, keyValues, _ := strings.Cut(v.groupKey, " ")
	id, _ := strconv.ParseInt(number, 10, 32) // encodeLedgerGroupKey wrote it.
	return int32(id), keyValues
}

func encodeErrorGroupKey(name, key string) string { return name + "\x00" + key }

func (v violation) decodeErrorGroupKey() (name, key string) {
	name, key, _ = strings.Cut(v.groupKey, "\x00")
	return name, key
}

// getRowKey returns the key of the violation's row, or "" if that is unknown.
func (v violation) getRowKey() string {
	if v.group.rowKey != "" {
		return v.group.rowKey
	}
	switch v.invariant {
	case stateDecodes:
		return v.groupKey
	case errorsMatch:
		_, key := v.decodeErrorGroupKey()
		return key
	case subscriptionsMatch:
		return v.groupKey[min(rowstate.SubscriptionPrefixSize, len(v.groupKey)):]
	case ledgerMatches:
		_, keyValues := v.decodeLedgerGroupKey()
		if key, ok := v.table.KeyCodec.ParseValues(keyValues); ok {
			return key
		}
	}
	return ""
}

func (v violation) toDiscrepancy() Discrepancy {
	t, key := v.table, v.getRowKey()
	switch v.invariant {
	case stateDecodes:
		return newDiscrepancy(t, key, KindRowState, "", "its row state cannot be decoded")
	case aggregatesMatch:
		return newDiscrepancy(t, key, KindAggregate, "", "a stored aggregate differs from the contributions of the child rows")
	case subscriptionsMatch:
		return newDiscrepancy(t, key, KindRowState, "", "the index of subscriptions differs from its row state")
	case errorsMatch:
		name, _ := v.decodeErrorGroupKey()
		return newDiscrepancy(t, key, KindError, name, "steel.errors and row state disagree on whether it has an error")
	}
	source, _ := v.decodeLedgerGroupKey()
	return newDiscrepancy(t, key, KindLedger, t.GetSource(source).Name, "its entries add up to %s, and its stored postings to %s",
		formatPostings(sumEntries(v.group.entries)), formatPostings(ledger.Sum(v.group.storedPostings, nil)))
}

func sumEntries(entries []store.Entry) []ledger.Posting {
	postings := make([]ledger.Posting, len(entries))
	for i, e := range entries {
		postings[i] = e.Posting
	}
	return ledger.Sum(postings, nil)
}

func hasSources(t *plan.Table) bool { return len(t.State.Sources) > 0 }
