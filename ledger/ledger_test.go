package ledger

import (
	"flag"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgsteel/pgsteel/internal/value"
)

// The property tests are seeded, unless the command line sets another seed.
func init() { _ = flag.Set("rapid.seed", "1") }

type postingKey struct {
	Account
	at int64
}

func accumulatePostings(sums map[postingKey]int64, postings []Posting, defaultTime int64) {
	for _, p := range postings {
		key := postingKey{p.Account, p.At}
		if p.At == NoTimestamp {
			key.at = defaultTime
		}
		amount, _ := p.Amount.Int64()
		sums[key] += amount
		if sums[key] == 0 {
			delete(sums, key)
		}
	}
}

func TestEntriesAlwaysAddUpToTheLatestPostings(t *testing.T) {
	postings := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Posting {
		return Posting{
			Account: Account{rapid.SampledFrom([]string{"p", "q"}).Draw(t, "profile"), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")},
			At:      rapid.SampledFrom([]int64{NoTimestamp, 5, 7}).Draw(t, "at"),
			Amount:  value.Int(rapid.Int64Range(-2, 2).Draw(t, "amount")),
		}
	}), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		const first = 5
		var posted []Posting
		entries := map[postingKey]int64{}
		for _, current := range rapid.SliceOf(postings).Draw(t, "history") {
			expected := map[postingKey]int64{}
			accumulatePostings(expected, current, first)
			current = NormalizePostings(current, first)
			accumulatePostings(entries, Difference(posted, current), first)
			posted = current
			if !maps.Equal(entries, expected) {
				t.Fatalf("entries add up to %v, expected %v", entries, expected)
			}
			if repeated := Difference(posted, current); len(repeated) > 0 {
				t.Fatalf("the same postings again returned the entries %v", repeated)
			}
		}
	})
}
