package replicator

import (
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

// counter keys every table by its first column. Any other call of it panics.
type counter struct {
	Handler
	changes int
}

func (*counter) Relation(uint32, []string) []int       { return []int{0} }
func (c *counter) Change(_, _, _ uint32, _ *RowChange) { c.changes++ }

// update changes the key of table 7 from 1 to 22, beside an unchanged TOASTed column.
const update = "\x00\x00\x00\x07" + "K\x00\x02t\x00\x00\x00\x011n" + "N\x00\x02t\x00\x00\x00\x0222u"

func newDescribedDecoder(t testing.TB, h Handler) *decoder {
	const typeAndModifier = "\x00\x00\x00\x19\xff\xff\xff\xff"
	d := newDecoder(h, 0)
	relation := "\x00\x00\x00\x07public\x00t\x00d\x00\x02" + "\x01k\x00" + typeAndModifier + "\x00note\x00" + typeAndModifier
	if err := d.decode(pglogrepl.MessageTypeRelation, []byte(relation)); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRowsAreDecodedWithoutAllocating(t *testing.T) {
	h := &counter{}
	d, body := newDescribedDecoder(t, h), []byte(update)
	allocations := testing.AllocsPerRun(9, func() {
		if err := d.decode(pglogrepl.MessageTypeUpdate, body); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 || h.changes != 10 {
		t.Fatalf("%v allocations a row, %d changes", allocations, h.changes)
	}
}

func TestCorruptRowsAreErrors(t *testing.T) {
	d := newDescribedDecoder(t, &counter{})
	corrupt := []string{update + "x", "\x00\x00\x00\x08" + update[4:], update[:8] + "\xff" + update[9:]}
	for size := range len(update) {
		corrupt = append(corrupt, update[:size])
	}
	for _, body := range corrupt {
		if err := d.decode(pglogrepl.MessageTypeUpdate, slices.Clip([]byte(body))); !errors.Is(err, errMalformed) {
			t.Errorf("%q: %v", body, err)
		}
	}
}

func BenchmarkRow(b *testing.B) {
	d, body := newDescribedDecoder(b, &counter{}), []byte(update)
	for b.Loop() {
		if err := d.decode(pglogrepl.MessageTypeUpdate, body); err != nil {
			b.Fatal(err)
		}
	}
}
