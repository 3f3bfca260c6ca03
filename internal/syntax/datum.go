package syntax

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

type datumKind uint8

const (
	datumAtom datumKind = iota
	datumList
	datumVector
)

// Datum is a piece of data as it was written.
type Datum struct {
	Pos
	kind  datumKind
	atom  value.Value
	mark  int // set on the symbols that the expander introduces
	items []*Datum
	tail  *Datum // what follows the dot of a list; never itself a list
	span  Span   // empty for a datum that has no source text
}

// Value returns the value of d as quoted data.
func (d *Datum) Value() value.Value {
	if d.kind == datumAtom {
		return d.atom
	}
	items := mapSlice(d.items, (*Datum).Value)
	switch {
	case d.kind == datumVector:
		return value.Vector(items)
	case d.tail == nil:
		return value.List(items)
	}
	return newDottedList(items, d.tail.Value())
}

func newDottedList(items []value.Value, tail value.Value) value.Value {
	for _, item := range slices.Backward(items) {
		tail = value.Cons(item, tail)
	}
	return tail
}

// IsKeyword reports whether v is a symbol such as #:at.
func IsKeyword(v value.Value) bool {
	return v.Kind() == value.KindSymbol && strings.HasPrefix(v.Text(), "#:")
}

// isName reports whether d is a symbol that does not evaluate to itself.
func (d *Datum) isName() bool { return d.atom.Kind() == value.KindSymbol && !IsKeyword(d.atom) }

func (d *Datum) isList() bool { return d.kind == datumList && d.tail == nil }

// isAbbreviation reports whether d is the given form written as a prefix character, as 'x is for quote.
func (d *Datum) isAbbreviation(form string) bool {
	return len(d.items) == 2 && d.items[0].Pos == d.Pos && d.items[0].atom.Text() == form
}

func (d *Datum) isComma() bool {
	return d.isAbbreviation("unquote") || d.isAbbreviation("unquote-splicing")
}

func (d *Datum) ident() Ident { return Ident{d.atom.Text(), d.mark} }

func newSymbol(at Pos, name string) *Datum { return &Datum{Pos: at, atom: value.Symbol(name)} }

func newList(at Pos, items ...*Datum) *Datum { return &Datum{Pos: at, kind: datumList, items: items} }
