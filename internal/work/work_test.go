package work

import (
	"slices"
	"strings"
	"testing"
)

func TestChangeRoundTrip(t *testing.T) {
	longKey := strings.Repeat("k", 200)
	for _, expected := range []Change{
		{Op: Insert, Key: "\x11\x05", Image: "\x04a"},
		{Op: Update, Layout: 300, OldKey: longKey, Key: "\x00", Image: "\x00\x01"},
		{Op: Delete, Layout: 1, OldKey: "old"},
		{Op: Truncate, Layout: 2},
	} {
		entry := AppendChange(nil, expected.Op, expected.Layout, []byte(expected.OldKey), []byte(expected.Key), []byte(expected.Image))
		if decoded := DecodeChange(string(entry)); decoded != expected {
			t.Errorf("decoded %+v, expected %+v", decoded, expected)
		}
	}
}

func TestImageRoundTrip(t *testing.T) {
	type column struct {
		form Form
		text string
	}
	expected := []column{{Text, ""}, {Null, ""}, {Absent, ""}, {Text, strings.Repeat("x", 125)}, {Unchanged, ""}, {Text, "7"}}
	var image []byte
	for i, c := range expected {
		image = AppendValue(image, c.form, []byte(c.text))
		if hasUnchanged := Image(image).HasUnchangedValue(); hasUnchanged != (i >= 4) {
			t.Errorf("HasUnchangedValue is %t after %d values", hasUnchanged, i+1)
		}
	}
	var decoded []column
	for form, text := range Image(image).All() {
		decoded = append(decoded, column{form, text})
	}
	if !slices.Equal(decoded, expected) {
		t.Errorf("decoded %v, expected %v", decoded, expected)
	}
}

func TestChunkYieldsOnlyCountedAndCompleteEntries(t *testing.T) {
	var chunk Chunk
	for _, entry := range []string{"a", "", "bc"} {
		chunk.Add([]byte(entry))
	}
	// Chunks of keys are stored in steel.queue.
	if expected := "\x01a\x00\x02bc"; string(chunk.Data) != expected {
		t.Errorf("the chunk is stored as %q, expected %q", chunk.Data, expected)
	}
	for _, shortened := range []Chunk{{Count: 2, Data: chunk.Data}, {Count: 3, Data: chunk.Data[:len(chunk.Data)-1]}} {
		if entries := slices.Collect(shortened.All()); !slices.Equal(entries, []string{"a", ""}) {
			t.Errorf("%+v yields %q, expected its first two entries", shortened, entries)
		}
	}
}

func newTestSegment(xid uint32, lsn uint64, table int32) *Segment {
	chunk := &Chunk{Kind: Log}
	chunk.Add(AppendChange(nil, Truncate, 0, nil, nil, nil))
	return &Segment{Chunks: []*Chunk{chunk}, Cursor: Cursor{XID: xid, LSN: lsn}, Tables: []int32{table}}
}

func TestTryAppendSeparatesCommitsWithBegin(t *testing.T) {
	segment := newTestSegment(7, 100, 1)
	if !segment.TryAppend(newTestSegment(1<<31, 1<<40, 2)) {
		t.Fatal("TryAppend refused a small segment")
	}
	var records []Change
	for entry := range segment.Chunks[0].All() {
		records = append(records, DecodeChange(entry))
	}
	expected := []Change{{Op: Truncate}, {Op: Begin, XID: 1 << 31, LSN: 1 << 40}, {Op: Truncate}}
	if !slices.Equal(records, expected) || !slices.Equal(segment.Tables, []int32{1, 2}) {
		t.Errorf("the segment has the records %+v and the tables %v, expected %+v and both tables", records, segment.Tables, expected)
	}
	writeBack := newTestSegment(9, 1<<41, 1)
	writeBack.Provenance.WriteBackDepth = 1
	if segment.TryAppend(writeBack) {
		t.Error("TryAppend accepted a segment with another provenance")
	}
}
