package syntax

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// This file recognizes characters that word processors, web pages and input methods put in place of ASCII syntax.

const hintMarkdown = "remove the backquotes; they are not part of the script"

// confusables lists the characters that stand for ASCII syntax, apart from whole Unicode categories.
var confusables = []struct{ characters, description, hint string }{
	{"\u201C\u201D\u201E\u201F\u00AB\u00BB\u2033\u301D\u301E\u300C\u300D", "a typographic quotation mark", `write a string between ASCII double quotes: "text"`},
	{"\u2018\u2019\u201A\u201B\u2039\u203A\u2032\u00B4", "a typographic apostrophe", `write a string between ASCII double quotes, "text", and a number with no separators; ' quotes data`},
	{"\u2212\u2796\u02D7", "a Unicode minus sign", "write the ASCII character -"},
	{"\u00D7\u2217\u22C5\u2219\u00B7\u2715\u2716\u2A2F", "a multiplication sign", "write *, before its operands: (* a b)"},
	{"\u00F7\u2044\u2215", "a division sign", "write /, before its operands: (/ a b)"},
	{"\u2264\u2A7D", "a less-or-equal sign", "write <=, before its operands: (<= a b)"},
	{"\u2265\u2A7E", "a greater-or-equal sign", "write >=, before its operands: (>= a b)"},
	{"\u2260", "a not-equal sign", "write (not (= a b)), or (not (string=? a b)) for text"},
	{"\u3010\u3011\u3014\u3015\u27E8\u27E9", "a typographic bracket", "write the ASCII characters ( and )"},
	{"\u3001\u3002\u2026", "typographic punctuation", "separate items with a space, and write a decimal point as ."},
	{"\uFFFD", "the replacement character", "the text was converted from another encoding; type the original again"},
}

// isInvisible reports whether c has no glyph: a control, zero-width or bidirectional formatting character.
func isInvisible(c rune) bool {
	return !unicode.IsSpace(c) && unicode.In(c, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// describeCharacter returns what c is and how to replace it, or "" if c may be part of a name.
func describeCharacter(c rune) (description, hint string) {
	switch {
	case isInvisible(c):
		return "an invisible character", "delete it, or type the text around it again"
	case c <= unicode.MaxASCII || unicode.IsLetter(c):
		return "", ""
	case unicode.Is(unicode.Dash, c) && c != '\u2212':
		return "a typographic dash", "write the ASCII character -"
	}
	if properties := width.LookupRune(c); properties.Kind() == width.EastAsianFullwidth && properties.Narrow() <= unicode.MaxASCII {
		return "a full-width character", "write the ASCII character " + string(properties.Narrow())
	}
	for _, l := range confusables {
		if strings.ContainsRune(l.characters, c) {
			return l.description, l.hint
		}
	}
	return "", ""
}

// isOrthographic reports whether word[i] is part of the spelling of a word: the Catalan middle dot between two
// letters l, or a joiner or variation selector after a letter outside ASCII.
func isOrthographic(word []rune, i int) bool {
	if i == 0 {
		return false
	}
	previous := word[i-1]
	if word[i] == '\u00B7' {
		return i+1 < len(word) && unicode.ToLower(previous) == 'l' && unicode.ToLower(word[i+1]) == 'l'
	}
	return unicode.In(word[i], unicode.Join_Control, unicode.Variation_Selector) && previous > unicode.MaxASCII && unicode.In(previous, unicode.Letter, unicode.Mark)
}

// findCharacter returns an error for the first character of word that is pasted and that isSelected accepts, or nil.
func findCharacter(at Pos, word string, isSelected func(rune) bool) *Error {
	characters := []rune(word)
	for i, c := range characters {
		if description, hint := describeCharacter(c); description != "" && isSelected(c) && !isOrthographic(characters, i) {
			return &Error{Pos{at.Line, at.Col + i}, fmt.Sprintf("%U is %s", c, description), hint}
		}
	}
	return nil
}

// FindConfusable returns an error for the first pasted character of a word that starts at the position at, or nil.
func FindConfusable(at Pos, word string) *Error {
	return findCharacter(at, word, func(rune) bool { return true })
}

// checkWord rejects a word, not between bars, that the reader has just read. A word that starts with $ is left to
// binding, since a column's name may contain any character.
func (r *reader) checkWord(at Pos, word string) *Error {
	switch {
	case r.commentDepth > 0 || strings.HasPrefix(word, "$"):
		return nil
	case strings.HasPrefix(word, "~~~"):
		return &Error{at, "~~~ (U+007E) is a Markdown code fence", "remove the fence lines; they are not part of the script"}
	}
	if err := FindConfusable(at, word); err != nil {
		return err
	}
	return checkSeparators(at, word, r.rest())
}

// checkClosingQuote rejects 'text' and `text`, after the reader has read the quote character at the position at and one datum.
// The second quote character would quote whatever follows.
func (r *reader) checkClosingQuote(at Pos, form string) *Error {
	rest := r.rest()
	if r.commentDepth > 0 || rest == "" || len(rest) > 1 && !strings.ContainsAny(rest[1:2], " \t\n,"+closers) {
		return nil
	}
	switch {
	case form == "quote" && rest[0] == '\'':
		return &Error{at, "single quotes do not make a string", `write it in double quotes: "text"`}
	case form == "quasiquote" && rest[0] == '`':
		return &Error{at, "a pair of backquotes (U+0060) is Markdown inline code", hintMarkdown}
	}
	return nil
}

// newUnclosedStringError returns the error for a string that starts at the position at and contains the rest of the script.
func newUnclosedStringError(at Pos, content string) *Error {
	err := &Error{at, "this string is never closed", `end it with "`}
	if pasted := findCharacter(at, content, func(c rune) bool { return strings.ContainsRune(confusables[0].characters, c) }); pasted != nil {
		err.Hint += "; " + pasted.Message + ", which does not end a string"
	}
	return err
}
