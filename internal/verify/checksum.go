package verify

import (
	"hash/fnv"
	"hash/maphash"
	"math/big"
	"math/bits"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// residue is a number modulo a prime. Exact sums that are equal have equal residues.
type residue uint64

const (
	prime         = 1<<61 - 1
	plus  residue = 1
	minus residue = prime - 1
	// inverseOfTen times 10 is 1.
	inverseOfTen residue = (9*prime + 1) / 10
)

func (a residue) add(b residue) residue { return (a + b) % prime }

func (a residue) multiply(b residue) residue {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return residue(bits.Rem64(high, low, prime))
}

func reduceInteger(n int64) residue { return residue((n%prime + prime) % prime) }

func reduceNumber(v value.Value) residue {
	if coefficient, scale, ok := v.Parts(); ok {
		r := reduceInteger(coefficient)
		for range scale {
			r = r.multiply(inverseOfTen)
		}
		return r
	}
	rat, modulus := v.Rat(), big.NewInt(prime)
	n := new(big.Int).Exp(rat.Denom(), big.NewInt(prime-2), modulus)
	n.Mul(n, rat.Num())
	return residue(n.Mod(n, modulus).Uint64())
}

const bucketCount = 4096

// checksumTable compares two sets of sums that are too large to hold and come in different orders.
//
// Each term is weighted by a random hash of the sum that it belongs to, and added to the bucket of its group key, with
// opposite signs for the two sets. A bucket that is not zero holds a difference. One that is zero hides a difference
// with a probability of 2^-61. When the same terms are added again after selectMismatchedBuckets, the table keeps
// a separate sum for each group key of the selected buckets, which identifies the groups that differ.
type checksumTable struct {
	seed    maphash.Seed
	buckets [bucketCount]struct {
		sum        residue
		termCount  int32
		isSelected bool
	}
	// groups is nil until selectMismatchedBuckets.
	groups map[string]*termGroup
}

// termGroup is the terms of one group key. The two sets differ in it unless sum is zero.
type termGroup struct {
	sum residue
	// rowKey is set if some row state has named the group's row.
	rowKey string
	// entries and storedPostings are what the ledger and row state have for one source and row.
	entries        []store.Entry
	storedPostings []ledger.Posting
}

// addTerm adds an amount to the sum called sumName. It returns the group if its bucket is selected, and otherwise nil.
func (t *checksumTable) addTerm(groupKey, sumName string, amount residue) *termGroup {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(groupKey)) // A hash accepts any write.
	bucket := &t.buckets[hash.Sum32()%bucketCount]
	term := amount.multiply(residue(maphash.Comparable(t.seed, [2]string{groupKey, sumName}) % prime))
	if t.groups == nil {
		bucket.sum = bucket.sum.add(term)
		bucket.termCount++
	}
	if !bucket.isSelected {
		return nil
	}
	group := t.groups[groupKey]
	if group == nil {
		group = &termGroup{}
		t.groups[groupKey] = group
	}
	group.sum = group.sum.add(term)
	return group
}

// addValue is addTerm for a number, money or an interval. It ignores any other value.
func (t *checksumTable) addValue(groupKey, sumName string, v value.Value, sign residue) {
	switch v.Kind() {
	case value.KindNumber, value.KindMoney:
		t.addTerm(groupKey, value.GetTypeClass(v)+"$"+sumName, reduceNumber(v.Amount()).multiply(sign))
	case value.KindInterval:
		months, days, micros := v.Interval()
		t.addTerm(groupKey, "m"+sumName, reduceInteger(int64(months)).multiply(sign))
		t.addTerm(groupKey, "d"+sumName, reduceInteger(int64(days)).multiply(sign))
		t.addTerm(groupKey, "u"+sumName, reduceInteger(micros).multiply(sign))
	}
}

// selectMismatchedBuckets selects the buckets that are not zero, from the index first on, until they hold about maxTerms terms.
// It returns how many it has selected and how many remain, and the index to continue from.
func (t *checksumTable) selectMismatchedBuckets(first, maxTerms int) (selectedCount, remainingCount, next int) {
	t.groups = map[string]*termGroup{}
	next = bucketCount
	for i := first; i < bucketCount; i++ {
		switch bucket := &t.buckets[i]; {
		case bucket.sum == 0:
		case maxTerms > 0:
			bucket.isSelected = true
			maxTerms -= int(bucket.termCount)
			selectedCount++
		default:
			remainingCount++
			next = min(next, i)
		}
	}
	return selectedCount, remainingCount, next
}
