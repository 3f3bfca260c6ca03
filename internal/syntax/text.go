// Package syntax reads a script's text into data and expands the data into a small core language.
// Every datum and node carries a position.
//
// The expander is hygienic. The variables that it introduces carry a mark that source text cannot
// contain, and the builtins that it introduces bypass local bindings. Chains such as cond, and, let*
// and -> stay flat, so the depth of the core tree follows the nesting of the text and not its length.
package syntax

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// The limits of a script.
const (
	MaxBytes = 64 << 10
	MaxDepth = 200
)

const byteOrderMark = "\uFEFF"

// Pos is a position in a script. Line and Col start at 1, and Col counts characters.
type Pos struct{ Line, Col int }

// Position returns p, so that a type that embeds Pos implements Node.
func (p Pos) Position() Pos { return p }

// Start is the first position of every script.
func Start() Pos { return Pos{Line: 1, Col: 1} }

// Error is a lexical error or a malformed form.
type Error struct {
	Pos
	Message, Hint string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Col, e.Message)
}

// NormalizeSource returns source without a byte order mark and with line feeds for CRLF. As in Steel, a lone CR ends no line.
// Positions refer to this form of the text.
func NormalizeSource(source string) string {
	return strings.ReplaceAll(strings.TrimPrefix(source, byteOrderMark), "\r\n", "\n")
}

// ValidateSource returns the NormalizeSource form of source, if that is UTF-8 text within MaxBytes.
func ValidateSource(source string) (string, *Error) {
	// NormalizeSource at most halves the text, so a longer source is rejected without being normalized.
	text := source
	if len(source) <= 2*MaxBytes+len(byteOrderMark) {
		text = NormalizeSource(source)
	}
	if len(text) > MaxBytes {
		return "", &Error{Start(), fmt.Sprintf("the script is longer than the limit of %d KiB", MaxBytes>>10),
			"move its data into a table, or split it over several columns"}
	}
	for i, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return "", &Error{NewCursor(text).At(i), fmt.Sprintf("the script is not valid UTF-8: byte 0x%02X", text[i]), "save it as UTF-8"}
		case r == 0:
			return "", &Error{NewCursor(text).At(i), "the script contains a NUL byte", "save it as UTF-8, not UTF-16"}
		}
	}
	return text, nil
}

// Cursor turns byte offsets into positions in one pass over the text.
type Cursor struct {
	text   string
	offset int
	pos    Pos
}

// NewCursor returns a cursor at the start of text.
func NewCursor(text string) *Cursor { return &Cursor{text: text, pos: Start()} }

// At returns the position of offset, which must not be less than the offset of the previous call.
func (c *Cursor) At(offset int) Pos {
	for _, r := range c.text[c.offset:offset] {
		c.pos.Col++
		if r == '\n' {
			c.pos = Pos{Line: c.pos.Line + 1, Col: 1}
		}
	}
	c.offset = offset
	return c.pos
}

// FormatForMessage formats a name from a script for a one-line message: truncated, and quoted if it contains
// spaces or unprintable characters.
func FormatForMessage(name string) string {
	const limit = 80
	if utf8.RuneCountInString(name) > limit {
		name = string([]rune(name)[:limit]) + "..."
	}
	if quoted := fmt.Sprintf("%q", name); name == "" || strings.Contains(name, " ") || len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}
