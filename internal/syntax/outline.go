package syntax

import (
	"cmp"
	"slices"
)

// Outline is a script's text with its data. It explains a problem at a position in terms of what was written there.
// It is not safe for concurrent use.
type Outline struct {
	text string
	root *Datum // a list of the top-level data
	// isFunction reports whether a name is that of a function.
	isFunction func(name string) bool

	formatted map[*Datum]translation
	runs      map[*Datum][]infixRun
}

// NewOutline returns the outline of text, whose top-level data are data.
func NewOutline(text string, data []*Datum, isFunction func(name string) bool) *Outline {
	return &Outline{text: text, root: newList(Pos{}, data...), isFunction: isFunction, formatted: map[*Datum]translation{}, runs: map[*Datum][]infixRun{}}
}

func comparePositions(a, b Pos) int { return cmp.Or(a.Line-b.Line, a.Col-b.Col) }

// findPath returns the data that lead from the root to the outermost datum at a position, or nil if none starts there.
func (o *Outline) findPath(at Pos) []*Datum {
	path := []*Datum{o.root}
	for d := o.root; d.Pos != at; path = append(path, d) {
		index, found := slices.BinarySearchFunc(d.items, at, func(item *Datum, at Pos) int { return comparePositions(item.Pos, at) })
		if !found {
			index--
		}
		if index < 0 {
			return nil
		}
		d = d.items[index]
	}
	return path
}

func (o *Outline) getSource(d *Datum) string { return o.text[d.span.Start:d.span.End] }

// FindInvisible returns an error for an invisible character in the name at a position, unless the name is between bars.
func (o *Outline) FindInvisible(at Pos) *Error {
	path := o.findPath(at)
	if path == nil {
		return nil
	}
	if d := path[len(path)-1]; d.isName() && o.getSource(d) == d.atom.Text() {
		return findCharacter(at, d.atom.Text(), isInvisible)
	}
	return nil
}
