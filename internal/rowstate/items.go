package rowstate

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/ledger"
)

// Beside its row state a table has items: the sorted values behind min, max, list and count-distinct, and subscriptions.
// An item's key starts with a field ID, which is 0 for a subscription.

// KeyValue is an item, or a block of row state.
type KeyValue struct {
	Key  string
	Data []byte
	// Sort is set for an item that the server orders by its text.
	Sort *SortEntry
}

// SortEntry is the text by which the server orders the items that have one prefix.
type SortEntry struct {
	Prefix, Text string
	Citext       bool
}

// Changes is what one transaction does to a table of KeyValues. Deletes come first.
type Changes struct {
	Delete, Insert, Update []KeyValue
}

// Range is the keys from From up to, but without, To.
type Range struct {
	From, To string
	// Limit is the most keys that a scan reads.
	Limit int
}

// NewPrefixRange returns the range of the keys that start with a prefix, which must have a byte below 0xFF.
func NewPrefixRange(prefix string, limit int) Range {
	end := []byte(prefix)
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Range{From: prefix, To: string(end), Limit: limit}
}

// GetFieldPrefix returns the start of the keys of a field's items.
func GetFieldPrefix(id int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(id)) }

// AppendBounded appends a prefix-free form of s that is short enough to index.
func AppendBounded(dst []byte, s string) []byte {
	const maxLength = 32
	if len(s) > maxLength {
		sum := sha256.Sum256([]byte(s))
		return append(append(dst, maxLength+1), sum[:20]...)
	}
	return append(append(dst, byte(len(s))), s...)
}

// SubscriptionPrefixSize is the length of the part of a subscription's key that precedes the subscriber's.
const SubscriptionPrefixSize = 16

// GetAccountPrefix returns the subscription prefix of the rows that read an account's balance.
func GetAccountPrefix(a ledger.Account) string {
	sum := sha256.Sum256([]byte(a.Profile + "\x00" + a.Name))
	var prefix [SubscriptionPrefixSize]byte
	copy(prefix[4:], sum[:])
	return string(prefix[:])
}

// GetParentPrefix returns the subscription prefix of the rows that read a parent along a link.
// A short key is kept as it is, so that neighbouring parents have neighbouring items.
func GetParentPrefix(l *plan.Link, parentKey string) string {
	var prefix [SubscriptionPrefixSize]byte
	binary.BigEndian.PutUint32(prefix[4:], l.Hash)
	if copy(prefix[8:], parentKey) < len(parentKey) {
		sum := sha256.Sum256([]byte(parentKey))
		copy(prefix[8:], sum[:])
	}
	return string(prefix[:])
}

// RowError is a row of steel.errors. With no message it stands for an error that has cleared.
type RowError struct {
	Key, Name, Message string
	Line, Col          int
	// Retry is true if the cause can pass with no change to the row.
	Retry bool
}

// UncertainFreeze adds a frozen cell to steel.uncertain_freezes, or with no reason removes it.
type UncertainFreeze struct {
	Key    string
	Source int32
	Reason string
}
