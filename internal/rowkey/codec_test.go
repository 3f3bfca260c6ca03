package rowkey

import (
	"cmp"
	"encoding/json"
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// The property tests are seeded, unless the command line gives another seed.
func init() { _ = flag.Set("rapid.seed", "1") }

func newTestCodec(types ...string) Codec {
	var columns []*catalog.Column
	for i, name := range types {
		columns = append(columns, &catalog.Column{Name: `c"` + strconv.Itoa(i), Type: &catalog.Type{Name: name}})
	}
	return NewCodec(columns)
}

// Keys are stored, so these bytes may never change.
func TestStoredFormOfKeys(t *testing.T) {
	codec := newTestCodec("int4", "int8", "uuid", "text")
	key, ok := codec.AppendStreamed(nil, [][]byte{[]byte("258"), []byte("-2"), []byte("00010203-0405-0607-0809-0a0b0c0d0e0f"), []byte("é")})
	const expected = "\x12\x01\x02" + "\x0e\xfe" + "\x20\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f" + "\x30é\x00"
	if string(key) != expected || !ok || !codec.IsValidKey(expected) {
		t.Fatalf("got %q, %t; expected %q", key, ok, expected)
	}
	var got map[string]any
	if err := json.Unmarshal(codec.AppendJSON(nil, expected), &got); err != nil {
		t.Fatal(err)
	}
	if got[`c"0`] != 258.0 || got[`c"1`] != -2.0 || got[`c"2`] != "00010203-0405-0607-0809-0a0b0c0d0e0f" || got[`c"3`] != "é" {
		t.Errorf("AppendJSON gave %v", got)
	}
	for n := range len(expected) {
		if codec.IsValidKey(expected[:n]) || !json.Valid(codec.AppendJSON(nil, expected[:n])) {
			t.Errorf("the first %d bytes are a valid key, or their JSON is invalid", n)
		}
	}
}

func TestIntegerKeysPreserveOrderAndRanges(t *testing.T) {
	nearBoundary := rapid.Custom(func(t *rapid.T) int64 {
		return rapid.SampledFrom([]int64{0, 256, -256, 1 << 32, 1<<63 - 4, -1<<63 + 3}).Draw(t, "edge") + rapid.Int64Range(-3, 3).Draw(t, "offset")
	})
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.SliceOfDistinct(rapid.OneOf(nearBoundary, rapid.Int64()), rapid.ID).Draw(t, "numbers")
		slices.Sort(numbers)
		var keys []string
		for _, n := range numbers {
			keys = append(keys, string(AppendInteger(nil, n)))
		}
		if !slices.IsSortedFunc(keys, cmp.Compare) {
			t.Fatalf("%v gave %q", numbers, keys)
		}
		var covered []int64
		for first, last := range ListConsecutiveRanges(keys, 1) {
			from, _ := DecodePart(first)
			to, _ := DecodePart(last)
			for i := range to.Integer - from.Integer + 1 {
				covered = append(covered, from.Integer+i)
			}
		}
		if !slices.Equal(covered, numbers) {
			t.Fatalf("the ranges of %v cover %v", numbers, covered)
		}
	})
}
