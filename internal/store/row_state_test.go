package store

import (
	"bytes"
	"encoding/hex"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
)

func TestBlockEncodingIsStable(t *testing.T) {
	for key, expected := range map[string]string{
		"\x11\x13":          "1110 0008026869",
		"\x0e\xfe":          "0ef0 4000026869",
		"\x30a\x00\x11\x01": "3061001100 0002026869",
		"\x10":              "10 6869",
		"\x11\x01\x10":      "110110 6869",
		"\x11\x01\x30a\x00": "1101306100 6869",
	} {
		bl := newBlock(getBlockKey(key))
		bl.states[bl.indexOf(key)] = []byte("hi")
		if decoded := hex.EncodeToString([]byte(bl.key)) + " " + hex.EncodeToString(bl.appendTo(nil)); decoded != expected {
			t.Errorf("the row state of %q is stored as %s, expected %s", key, decoded, expected)
		}
	}
}

func TestBlocksRoundTripRowStates(t *testing.T) {
	number := rapid.OneOf(rapid.Int64Range(-40, 40), rapid.Int64Range(240, 280), rapid.Int64())
	key := rapid.Custom(func(t *rapid.T) string {
		prefix := rapid.SampledFrom([]string{"", "\x11\x07", "\x30a\x00"}).Draw(t, "prefix")
		return string(rowkey.AppendInteger([]byte(prefix), number.Draw(t, "number")))
	})
	rapid.Check(t, func(t *rapid.T) {
		expected := rapid.MapOf(key, rapid.SliceOfN(rapid.Byte(), 1, 300)).Draw(t, "states")
		cache := NewStateCache(new(relation.Table))
		for key, state := range expected {
			new(Conn).NewPipeline().LoadStates(cache, []string{key})
			cache.Set(key, state)
		}
		decoded := map[string][]byte{}
		for _, bl := range cache.changedBlocks {
			forEachState([]byte(bl.key), bl.appendTo(nil), func(key string, state []byte) { decoded[key] = state })
		}
		if !maps.EqualFunc(decoded, expected, bytes.Equal) {
			t.Fatalf("got %q, expected %q", decoded, expected)
		}
	})
}

func TestCorruptBlockYieldsOnlyCorruptStates(t *testing.T) {
	for _, data := range []string{"", "\x00", "\x00\x01", "\x00\x01\x05ab", "\x00\x01\x01ab", "\x00\x03\x01a", "\x00\x01\xff"} {
		count := 0
		forEachState([]byte("\x11\x10"), []byte(data), func(_ string, state []byte) {
			if bytes.Equal(state, corruptState) {
				count++
			}
		})
		if count != blockSize {
			t.Errorf("block %q has %d corrupt row states, expected %d", data, count, blockSize)
		}
	}
}
