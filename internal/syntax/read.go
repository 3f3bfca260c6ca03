package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Read returns the top-level data of text, which ValidateSource has accepted. It stops at the first
// error, since the text after one cannot be parsed reliably.
func Read(text string) ([]*Datum, *Error) {
	r := reader{text: text, cursor: NewCursor(text)}
	if strings.HasPrefix(text, "#!") {
		r.skipLine()
	}
	var data []*Datum
	for {
		if err := r.skipComments(); err != nil {
			return nil, err
		}
		if r.atEnd() {
			return data, nil
		}
		d, err := r.readDatum()
		if err != nil {
			return nil, err
		}
		data = append(data, d)
	}
}

const (
	openers = "([{"
	closers = ")]}"
)

type reader struct {
	text         string
	offset       int
	cursor       *Cursor
	depth        int
	numberWords  int64 // the size of the big numbers so far
	commentDepth int   // the data being read that #; comments out
}

func (r *reader) atEnd() bool  { return r.offset == len(r.text) }
func (r *reader) rest() string { return r.text[r.offset:] }
func (r *reader) pos() Pos     { return r.cursor.At(r.offset) }

func (r *reader) atCloser() bool {
	return !r.atEnd() && strings.IndexByte(closers, r.text[r.offset]) >= 0
}

func (r *reader) consumePrefix(prefix string) bool {
	found := strings.HasPrefix(r.rest(), prefix)
	if found {
		r.offset += len(prefix)
	}
	return found
}

func (r *reader) nextRune() rune {
	c, size := utf8.DecodeRuneInString(r.rest())
	r.offset += size
	return c
}

func (r *reader) skipWhile(f func(rune) bool) {
	r.offset = len(r.text) - len(strings.TrimLeftFunc(r.rest(), f))
}

func (r *reader) skipLine() { r.skipWhile(func(c rune) bool { return c != '\n' }) }

// skipComments moves to the next datum, closing bracket or the end.
func (r *reader) skipComments() *Error {
	var pendingComments []Pos // positions of the #; comments whose datum has not been read yet
	for {
		r.skipWhile(unicode.IsSpace)
		at := r.pos()
		var err *Error
		switch {
		case r.consumePrefix(";"):
			err = r.skipLineComment(at)
		case r.consumePrefix("#|"):
			err = r.skipBlockComment(at)
		case r.consumePrefix("#;"):
			pendingComments = append(pendingComments, at)
		case len(pendingComments) == 0:
			return nil
		case r.atEnd() || r.atCloser():
			return &Error{pendingComments[0], "#; has nothing to comment out", ""}
		default:
			pendingComments = pendingComments[:len(pendingComments)-1]
			r.commentDepth++
			_, err = r.readDatum()
			r.commentDepth--
		}
		if err != nil {
			return err
		}
	}
}

// skipLineComment rejects a comment that would hide the lines of a file whose line ending is a lone CR.
func (r *reader) skipLineComment(start Pos) *Error {
	from := r.offset
	r.skipLine()
	if _, hidden, _ := strings.Cut(r.text[from:r.offset], "\r"); strings.TrimSpace(hidden) != "" {
		return &Error{start, "this comment continues past a carriage return (U+000D), which ends no line", "save the script with LF or CRLF line endings"}
	}
	return nil
}

func (r *reader) skipBlockComment(start Pos) *Error {
	for open := 1; open > 0; {
		switch {
		case r.atEnd():
			return &Error{start, "this comment is never closed", "end it with |#"}
		case r.consumePrefix("#|"):
			open++
		case r.consumePrefix("|#"):
			open--
		default:
			r.offset++
		}
	}
	return nil
}

// readDatum reads the datum that starts here.
func (r *reader) readDatum() (*Datum, *Error) {
	start := r.offset
	d, err := r.dispatchDatum(r.pos())
	if err != nil {
		return nil, err
	}
	d.span = Span{start, r.offset}
	return d, nil
}

// dispatchDatum reads a datum according to its first characters.
func (r *reader) dispatchDatum(at Pos) (*Datum, *Error) {
	if kind := strings.IndexByte(openers, r.text[r.offset]); kind >= 0 {
		r.offset++
		return r.readSequence(&Datum{Pos: at, kind: datumList}, kind)
	}
	switch {
	case r.atCloser():
		return nil, &Error{at, fmt.Sprintf("this %c closes nothing", r.text[r.offset]), "remove it, or add the opening bracket"}
	case r.consumePrefix("#("):
		return r.readSequence(&Datum{Pos: at, kind: datumVector}, 0)
	case r.consumePrefix("'"):
		return r.readQuoted(at, "quote")
	case r.consumePrefix("```"):
		return nil, &Error{at, "``` (U+0060) is a Markdown code fence", "remove the fence lines, with the language's name; they are not part of the script"}
	case r.consumePrefix("`"):
		return r.readQuoted(at, "quasiquote")
	case r.consumePrefix(",@"):
		return r.readQuoted(at, "unquote-splicing")
	case r.consumePrefix(","):
		return r.readQuoted(at, "unquote")
	case r.consumePrefix("#u8("):
		return nil, &Error{at, "bytevectors are not part of the language", "use a list or #(...)"}
	case r.consumePrefix("#'"), r.consumePrefix("#`"), r.consumePrefix("#,"):
		return nil, &Error{at, "syntax objects are not part of the language", ""}
	}
	atom, err := r.readAtom(at)
	return &Datum{Pos: at, atom: atom}, err
}

func (r *reader) descend(at Pos) *Error {
	r.depth++
	if r.depth > MaxDepth {
		return &Error{at, fmt.Sprintf("the script is nested more than %d levels deep", MaxDepth), "flatten it with let* or cond"}
	}
	return r.skipComments()
}

func (r *reader) readQuoted(at Pos, form string) (*Datum, *Error) {
	if err := r.descend(at); err != nil {
		return nil, err
	}
	if r.atEnd() || r.atCloser() {
		return nil, newDanglingQuoteError(at, form)
	}
	d, err := r.readDatum()
	if err != nil {
		return nil, err
	}
	r.depth--
	return newList(at, newSymbol(at, form), d), r.checkClosingQuote(at, form)
}

func newDanglingQuoteError(at Pos, form string) *Error {
	switch form {
	case "quote":
		return &Error{at, "quote has nothing after it", `a string goes in double quotes: "text"`}
	case "quasiquote":
		return &Error{at, "this backquote (U+0060) has nothing after it", hintMarkdown}
	}
	return &Error{at, "this comma has nothing after it", "remove it"}
}

// readSequence reads the rest of the list or vector d, which openers[kind] began.
func (r *reader) readSequence(d *Datum, kind int) (*Datum, *Error) {
	if err := r.descend(d.Pos); err != nil {
		return nil, err
	}
	for !r.atEnd() && !r.atCloser() {
		if d.kind == datumList && len(d.items) > 0 && r.atDot() {
			if err := r.readDottedTail(d); err != nil {
				return nil, err
			}
			break
		}
		item, err := r.readItem()
		if err != nil {
			return nil, err
		}
		d.items = append(d.items, item)
	}
	opener, closer := openers[kind:kind+1], closers[kind:kind+1]
	switch {
	case r.atEnd():
		return nil, &Error{d.Pos, "this " + opener + " is never closed", "add the missing " + closer}
	case !r.consumePrefix(closer):
		return nil, &Error{r.pos(), fmt.Sprintf("this %c does not match the %s at line %d, column %d", r.text[r.offset], opener, d.Line, d.Col), "write " + closer}
	}
	r.depth--
	return d, nil
}

func (r *reader) readItem() (*Datum, *Error) {
	d, err := r.readDatum()
	if err != nil {
		return nil, err
	}
	return d, r.skipComments()
}

func (r *reader) atDot() bool { return r.text[r.offset] == '.' && wordLength(r.rest()) == 1 }

func (r *reader) readDottedTail(d *Datum) *Error {
	misplaced := newMisplacedDotError(r.pos())
	r.offset++
	if err := r.skipComments(); err != nil {
		return err
	}
	if r.atEnd() || r.atCloser() {
		return misplaced
	}
	tail, err := r.readItem()
	switch {
	case err != nil:
		return err
	case !r.atEnd() && !r.atCloser():
		return misplaced
	case tail.kind == datumList:
		d.items = append(d.items, tail.items...)
		d.tail = tail.tail
	default:
		d.tail = tail
	}
	return nil
}

func newMisplacedDotError(at Pos) *Error {
	return &Error{at, "a dot belongs before the last item of a list", "write (a . b) for a pair, and $parent.column without blanks"}
}
