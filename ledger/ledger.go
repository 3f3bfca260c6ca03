// Package ledger turns what rows post into entries and balances.
//
// A row's postings say what it should contribute now. Entries are the
// differences between that and what it contributed before, so reconciling a row
// twice posts nothing the second time.
package ledger

import (
	"cmp"
	"math"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Account names a balance.
type Account struct {
	Profile, Name string
}

// NoTimestamp is the At of a posting without #:at, until NormalizePostings replaces it.
const NoTimestamp = math.MinInt64

// Posting is an amount that counts toward an account from a given time.
type Posting struct {
	Account
	// At counts microseconds from 2000.
	At int64
	// WallClock is true if At is a date or a timestamp without time zone, read as UTC. Such a time is in each reader's own zone.
	WallClock bool
	Amount    value.Value
}

// LegacyTimeType is the type of #:at in a script of schema version 1, which did not record WallClock.
type LegacyTimeType string

// IsWallClock returns the WallClock of a posting of schema version 1. The view steel.timed_entries has the same rule for entries.
func (t LegacyTimeType) IsWallClock(at int64) bool {
	return t == "timestamp" || t == "date" && at%value.MicrosPerDay == 0
}

func comparePostings(a, b Posting) int {
	order := cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Profile, b.Profile), cmp.Compare(a.At, b.At))
	switch {
	case order != 0 || a.WallClock == b.WallClock:
		return order
	case a.WallClock:
		return 1
	}
	return -1
}

// NormalizePostings replaces NoTimestamp with the time first, and nets postings in place.
func NormalizePostings(postings []Posting, first int64) []Posting {
	for i := range postings {
		if postings[i].At == NoTimestamp {
			postings[i].At = first
		}
	}
	return netPostings(postings)
}

// netPostings sorts postings in place, adds up those of one account and time, and drops zeros.
func netPostings(postings []Posting) []Posting {
	slices.SortFunc(postings, comparePostings)
	out := postings[:0]
	for _, p := range postings {
		if last := len(out) - 1; last >= 0 && comparePostings(out[last], p) == 0 {
			out[last].Amount = value.Add(out[last].Amount, p.Amount)
		} else {
			out = append(out, p)
		}
	}
	return slices.DeleteFunc(out, func(p Posting) bool { return p.Amount.Sign() == 0 })
}

// Sum returns the net postings of a and b together.
func Sum(a, b []Posting) []Posting { return netPostings(slices.Concat(a, b)) }

// Difference returns the postings that turn the normalized list from into the normalized list to. A
// correction has the time of the posting that it corrects. The result may alias to.
func Difference(from, to []Posting) []Posting {
	if len(from) == 0 {
		return to
	}
	both := slices.Concat(from, to)
	for i := range from {
		both[i].Amount = value.Negate(both[i].Amount)
	}
	return netPostings(both)
}
