package syntax

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/value"
)

// maxNumberWords bounds the total size of a script's big numbers, since a short literal such as 1e4000
// has thousands of digits.
const maxNumberWords = MaxBytes / 4

func (r *reader) readAtom(at Pos) (value.Value, *Error) {
	switch {
	case r.consumePrefix(`"`):
		text, err := r.readDelimited(at, `"`, "string")
		return value.String(text), err
	case r.consumePrefix("|"):
		name, err := r.readDelimited(at, "|", "name")
		return value.Symbol(name), err
	case r.consumePrefix("#<<"):
		return r.readHereString(at)
	case r.consumePrefix(`#\u{`):
		c, err := r.readCodePoint(at, "}")
		return value.Char(c), err
	}
	word := r.rest()[:wordLength(r.rest())]
	r.offset += len(word)
	if name, ok := strings.CutPrefix(word, `#\`); ok {
		return parseCharacter(at, name)
	}
	if err := r.checkWord(at, word); err != nil {
		return value.Null, err
	}
	return r.parseWord(at, word)
}

// wordLength returns the bytes up to the first delimiter that no backslash precedes.
func wordLength(text string) int {
	escaped := false
	for i, c := range text {
		if !escaped && isDelimiter(c) {
			return i
		}
		escaped = !escaped && c == '\\'
	}
	return len(text)
}

func isDelimiter(c rune) bool {
	return unicode.IsSpace(c) || strings.ContainsRune(openers+closers+"'\"`;,", c)
}

func (r *reader) parseWord(at Pos, word string) (value.Value, *Error) {
	switch word {
	case "#t", "#true":
		return value.Bool(true), nil
	case "#f", "#false":
		return value.Bool(false), nil
	case ".":
		return value.Null, newMisplacedDotError(at)
	case "+inf.0", "-inf.0", "+nan.0", "-nan.0":
		return value.Null, &Error{at, word + " is not an exact number", "use sql-null for a missing value"}
	}
	number, err := parseNumber(word, &r.numberWords)
	switch {
	case err == nil:
		return number, nil
	case !errors.Is(err, value.ErrNotNumber):
		return value.Null, &Error{at, err.Error(), ""}
	case strings.HasPrefix(word, "##"):
		return value.Null, &Error{at, "a name cannot start with ##", ""}
	}
	return value.Symbol(word), nil
}

// parseNumber reads a number and adds its size to words.
func parseNumber(text string, words *int64) (value.Value, error) {
	number, err := value.ParseNumberRadix(text, 10)
	*words += number.Words()
	if *words > maxNumberWords {
		return value.Null, errors.New("the script's numbers have too many digits in all")
	}
	return number, err
}

func parseCharacter(at Pos, name string) (value.Value, *Error) {
	if c, size := utf8.DecodeRuneInString(name); size > 0 && size == len(name) {
		return value.Char(c), nil
	}
	if c, ok := namedCharacters[strings.ToLower(name)]; ok {
		return value.Char(c), nil
	}
	if strings.HasPrefix(name, "x") || strings.HasPrefix(name, "u") {
		if c, ok := parseCodePoint(name[1:]); ok {
			return value.Char(c), nil
		}
	}
	return value.Null, &Error{at, "unknown character " + FormatForMessage(name), `write #\a, #\space or #\x41`}
}

var (
	namedCharacters = map[string]rune{
		"alarm": '\a', "backspace": '\b', "delete": 0x7f, "escape": 0x1b, "newline": '\n',
		"null": 0, "return": '\r', "space": ' ', "tab": '\t',
	}
	escapes = map[rune]rune{'"': '"', '\\': '\\', '|': '|', 'a': '\a', 'b': '\b', 't': '\t', 'n': '\n', 'r': '\r', '0': 0}
)

func parseCodePoint(hex string) (rune, bool) {
	n, err := strconv.ParseUint(hex, 16, 31)
	return rune(n), err == nil && utf8.ValidRune(rune(n))
}

// readCodePoint reads hexadecimal digits and the text that ends them.
func (r *reader) readCodePoint(at Pos, end string) (rune, *Error) {
	hex, _, found := strings.Cut(r.rest(), end)
	c, ok := parseCodePoint(hex)
	if !found || !ok {
		return 0, &Error{at, "this escape is not a Unicode code point", `write \x41; or \u{41}`}
	}
	r.offset += len(hex) + len(end)
	return c, nil
}

// readDelimited reads the rest of a string or of a name between bars.
func (r *reader) readDelimited(start Pos, quote, description string) (string, *Error) {
	var text strings.Builder
	for !r.consumePrefix(quote) {
		switch {
		case r.atEnd() && quote == `"`:
			return "", newUnclosedStringError(start, text.String())
		case r.atEnd():
			return "", &Error{start, "this " + description + " is never closed", "end it with " + quote}
		case r.text[r.offset] != '\\':
			text.WriteRune(r.nextRune())
		default:
			if err := r.readEscape(&text); err != nil {
				return "", err
			}
		}
	}
	return text.String(), nil
}

func (r *reader) readEscape(text *strings.Builder) *Error {
	at := r.pos()
	r.offset++
	var (
		c   rune
		err *Error
	)
	switch {
	case r.consumePrefix("u{"):
		c, err = r.readCodePoint(at, "}")
	case r.consumePrefix("x"), r.consumePrefix("u"):
		c, err = r.readCodePoint(at, ";")
	case r.skipLineContinuation():
		return nil
	case r.consumePrefix("'"):
		err = &Error{at, "unknown escape", "write an apostrophe with no backslash"}
	default:
		var known bool
		c, known = escapes[r.nextRune()]
		if !known {
			err = &Error{at, "unknown escape", `write \\ for a backslash`}
		}
	}
	text.WriteRune(c)
	return err
}

// skipLineContinuation skips a newline and the spaces and tabs around it, and reports whether one came next.
func (r *reader) skipLineContinuation() bool {
	const whitespace = " \t"
	next, found := strings.CutPrefix(strings.TrimLeft(r.rest(), whitespace), "\n")
	if found {
		r.offset = len(r.text) - len(strings.TrimLeft(next, whitespace))
	}
	return found
}

func (r *reader) readHereString(at Pos) (value.Value, *Error) {
	tag, body, _ := strings.Cut(r.rest(), "\n")
	text, after, found := strings.Cut(body, tag)
	if tag == "" || !found {
		return value.Null, &Error{at, "this here-string is never closed", "write #<<END, a new line, the text, then END"}
	}
	r.offset = len(r.text) - len(after)
	return value.String(text), nil
}
