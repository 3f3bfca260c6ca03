package verify

import (
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/pgsteel/pgsteel/internal/value"
)

// addTestTerms adds two sets of sums that are split into different terms, and differ only in the groups listed.
func addTestTerms(table *checksumTable, differing []string) {
	for i := range int64(10_000) {
		groupKey := strconv.FormatInt(i, 10)
		table.addValue(groupKey, "sum", value.Int(i), plus)
		table.addValue(groupKey, "sum", value.Int(i+7), minus)
		if slices.Contains(differing, groupKey) {
			table.addValue(groupKey, "another sum", value.Int(-7), minus)
		} else {
			table.addValue(groupKey, "sum", value.Int(-7), minus)
		}
	}
}

func TestChecksumTableFindsEachMismatchedGroup(t *testing.T) {
	for _, expected := range [][]string{nil, {"12", "4096", "9999"}} {
		found, passCount := map[string]bool{}, 0
		for cursor := 0; cursor < bucketCount; passCount++ {
			table := &checksumTable{seed: maphash.MakeSeed()}
			addTestTerms(table, expected)
			_, _, cursor = table.selectMismatchedBuckets(cursor, 1)
			addTestTerms(table, expected)
			for groupKey, group := range table.groups {
				if group.sum != 0 {
					found[groupKey] = true
				}
			}
		}
		if actual := slices.Sorted(maps.Keys(found)); !slices.Equal(actual, expected) || passCount != max(len(expected), 1) {
			t.Errorf("found groups %v in %d passes, expected %v with one in each pass", actual, passCount, expected)
		}
	}
}
