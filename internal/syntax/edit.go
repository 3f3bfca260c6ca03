package syntax

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Span is a range of byte offsets in the result of NormalizeSource. End is exclusive.
type Span struct{ Start, End int }

// Editor replaces atoms of a script and preserves every other byte of it.
type Editor struct {
	source, text string
	atoms        map[Pos]*Datum
	replacements map[*Datum]string
}

// NewEditor reads source and returns an editor for it.
func NewEditor(source string) (*Editor, *Error) {
	text, err := ValidateSource(source)
	if err != nil {
		return nil, err
	}
	data, err := Read(text)
	if err != nil {
		return nil, err
	}
	e := &Editor{source: source, text: text, atoms: map[Pos]*Datum{}, replacements: map[*Datum]string{}}
	e.indexAtoms(data)
	return e, nil
}

// indexAtoms records each atom under the position of the node that it expands to.
func (e *Editor) indexAtoms(data []*Datum) {
	for _, d := range data {
		e.indexAtoms(d.items)
		if d.tail != nil {
			e.indexAtoms(d.tail.items)
		}
		switch {
		case d.kind == datumAtom:
			e.atoms[d.Pos] = d
		case len(d.items) == 2 && d.items[0].isName() && d.items[0].atom.Text() == "quote":
			e.atoms[d.Pos] = d.items[1]
		}
	}
}

// ReplaceName replaces the name that ref was expanded from with the source text replacement.
// It does nothing if the script has no such name at that position.
func (e *Editor) ReplaceName(ref *Ref, replacement string) {
	e.replaceAtom(ref.Pos, value.KindSymbol, ref.Name, replacement)
}

// ReplaceString replaces the string literal that literal was expanded from with one for text.
// It does nothing if the text is unchanged, or if the script has no such literal at that position.
func (e *Editor) ReplaceString(literal *Const, text string) {
	if text != literal.Value.Text() {
		e.replaceAtom(literal.Pos, value.KindString, literal.Value.Text(), FormatString(text))
	}
}

func (e *Editor) replaceAtom(at Pos, kind value.Kind, text, replacement string) {
	d := e.atoms[at]
	if d == nil || d.atom.Kind() != kind || d.atom.Text() != text {
		return
	}
	// A name between bars needs no delimiter after it, but a bare name does.
	if !strings.ContainsAny(replacement[:1], `|"(`) && wordLength(e.text[d.span.End:]) > 0 {
		replacement = delimit(replacement, '|')
	}
	e.replacements[d] = replacement
}

// Apply returns the source with the replacements made.
func (e *Editor) Apply() string {
	var out strings.Builder
	rest, hasMark := strings.CutPrefix(e.source, byteOrderMark)
	if hasMark {
		out.WriteString(byteOrderMark)
	}
	offset := 0
	// consume returns the source up to an offset of the normalized text, in which CRLF is one byte.
	consume := func(end int) string {
		length := 0
		for ; offset < end; offset++ {
			if strings.HasPrefix(rest[length:], "\r\n") {
				length++
			}
			length++
		}
		consumed := rest[:length]
		rest = rest[length:]
		return consumed
	}
	for _, d := range slices.SortedFunc(maps.Keys(e.replacements), func(a, b *Datum) int { return a.span.Start - b.span.Start }) {
		out.WriteString(consume(d.span.Start))
		out.WriteString(e.replacements[d])
		consume(d.span.End)
	}
	return out.String() + rest
}

// FormatName returns the source text for a name that starts with $, between bars if it needs them.
func FormatName(name string) string {
	needsBars := func(c rune) bool {
		if c > unicode.MaxASCII {
			return !unicode.In(c, unicode.Letter, unicode.Mark)
		}
		return !unicode.IsPrint(c) || c == '|' || c == '\\' || isDelimiter(c)
	}
	if strings.ContainsFunc(name, needsBars) {
		return delimit(name, '|')
	}
	return name
}

// FormatString returns a string literal for text.
func FormatString(text string) string { return delimit(text, '"') }

func delimit(text string, delimiter rune) string {
	var out strings.Builder
	out.WriteRune(delimiter)
	for _, c := range text {
		switch {
		case c == delimiter || c == '\\':
			out.WriteString(`\` + string(c))
		case !unicode.IsPrint(c):
			fmt.Fprintf(&out, `\x%X;`, c)
		default:
			out.WriteRune(c)
		}
	}
	out.WriteRune(delimiter)
	return out.String()
}
