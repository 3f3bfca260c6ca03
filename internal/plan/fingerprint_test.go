package plan

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/rollup"
)

// Schema version 1 hashed the Go syntax of its arguments, and the hashes of key codecs must stay what it stored.
func TestHashOfStringsIsThatOfSchemaVersion1(t *testing.T) {
	expected := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%#v", []any{"int4", "é\"\x00"})))
	if got := hashParts("int4", "é\"\x00"); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

// A change to this text would make every upgraded database rescan its tables.
func TestRollupKindHasAStableEncoding(t *testing.T) {
	order := &ordering.Order{Labels: []string{"a"}, Rest: &ordering.Order{Text: &ordering.TextRule{Collation: "c", Version: "1", Citext: true}}}
	got := encodeJSON(rollup.Kind{Op: rollup.Sum}, rollup.Kind{Op: rollup.Min, Grouped: true, GroupOrder: order, OfIntervals: true, HasIntervalKeys: true})
	const expected = `[{"op":"sum"},{"op":"min","grouped":true,"group_order":{"labels":["a"],"rest":{"text":{"collation":"c","version":"1","citext":true}}},` +
		`"of_intervals":true,"has_interval_keys":true}]`
	if got != expected {
		t.Errorf("got %s", got)
	}
}
