package vet

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/syntax"
)

// getDenyListHint returns the hint for a word that is on the deny-list, and "" for any other.
func getDenyListHint(word string) string {
	switch word {
	case "define", "define-values":
		return hintDefine
	case "define-syntax":
		return hintMacro
	case "set!", "set-car!", "set-cdr!", "set-box!", "box-set!",
		"vector-set!", "mutable-vector-set!", "string-set!", "bytes-set!",
		"hash-set!", "hash-remove!":
		return hintMutation
	case "eval", "load", "require":
		return hintImport + "; if this is a name of your own, choose another"
	case "steel_query_sql":
		return "read other tables with $parent.column or steel_related_aggregate"
	}
	return ""
}

// checkDenyList is the first check: it reports each form whose head is a denied word. It has its own
// tokenizer so that one bug in the reader cannot defeat both checks, and it leaves malformed text for
// the reader to report.
func checkDenyList(text string, r *report) {
	var (
		t                   = tokenizer{text: text}
		cursor              = syntax.NewCursor(text)
		atHead              bool // no datum has followed the last opening bracket
		pendingCommentCount int  // #; comments whose datum has not been skipped yet
		commentDepth        int  // bracket depth inside a commented-out datum
	)
	if strings.HasPrefix(text, "#!") {
		t.skipPast("\n")
	}
	for tok := t.next(); tok.kind != tokenEnd; tok = t.next() {
		switch {
		case commentDepth > 0 || pendingCommentCount > 0 && tok.kind == tokenOpen:
			commentDepth += tok.kind.depthDelta()
			if commentDepth == 0 {
				pendingCommentCount--
			}
		case tok.kind == tokenDatumComment:
			pendingCommentCount++
		case tok.kind == tokenClose:
			atHead = false
			pendingCommentCount = 0
		case pendingCommentCount > 0:
			if tok.kind != tokenQuote {
				pendingCommentCount--
			}
		default:
			word := text[tok.start:t.offset]
			if hint := getDenyListHint(word); atHead && hint != "" {
				r.add(StageDenyList, cursor.At(tok.start), fmt.Sprintf("%s is not allowed in a script", word), hint)
			}
			atHead = tok.kind == tokenOpen
		}
	}
}

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenOpen
	tokenClose
	tokenQuote        // a prefix that belongs to the next datum
	tokenDatumComment // #;
	tokenAtom
)

func (k tokenKind) depthDelta() int {
	switch k {
	case tokenOpen:
		return 1
	case tokenClose:
		return -1
	default:
		return 0
	}
}

// token is the text from start to the tokenizer's current offset.
type token struct {
	kind  tokenKind
	start int
}

type tokenizer struct {
	text   string
	offset int
}

func (t *tokenizer) next() token {
	t.skipWhitespaceAndComments()
	tok := token{kind: tokenAtom, start: t.offset}
	switch {
	case t.offset == len(t.text):
		tok.kind = tokenEnd
	case t.consumePrefix("(", "[", "{", "#(", "#u8("):
		tok.kind = tokenOpen
	case t.consumePrefix(")", "]", "}"):
		tok.kind = tokenClose
	case t.consumePrefix("'", "`", ",@", ",", "#'", "#`", "#,@", "#,"):
		tok.kind = tokenQuote
	case t.consumePrefix("#;"):
		tok.kind = tokenDatumComment
	case t.consumePrefix(`"`):
		t.skipQuoted('"')
	case t.consumePrefix("|"):
		t.skipQuoted('|')
	case t.consumePrefix("#<<"):
		tag, _, _ := strings.Cut(t.text[t.offset:], "\n")
		t.skipPast("\n")
		t.skipPast(tag)
	case t.consumePrefix(`#\u{`):
		t.skipPast("}")
	default:
		t.skipWord()
	}
	return tok
}

// consumePrefix advances past the first of prefixes that matches, and reports whether one did.
func (t *tokenizer) consumePrefix(prefixes ...string) bool {
	for _, p := range prefixes {
		if strings.HasPrefix(t.text[t.offset:], p) {
			t.offset += len(p)
			return true
		}
	}
	return false
}

func (t *tokenizer) peek() rune {
	r, _ := utf8.DecodeRuneInString(t.text[t.offset:])
	return r
}

func (t *tokenizer) skipRune() {
	_, size := utf8.DecodeRuneInString(t.text[t.offset:])
	t.offset += size
}

func (t *tokenizer) skipPast(end string) {
	_, rest, _ := strings.Cut(t.text[t.offset:], end)
	t.offset = len(t.text) - len(rest)
}

func (t *tokenizer) skipWhitespaceAndComments() {
	for comments := 0; t.offset < len(t.text); {
		switch {
		case t.consumePrefix("#|"):
			comments++
		case comments > 0 && t.consumePrefix("|#"):
			comments--
		case comments > 0 || unicode.IsSpace(t.peek()):
			t.skipRune()
		case t.consumePrefix(";"):
			t.skipPast("\n")
		default:
			return
		}
	}
}

func (t *tokenizer) skipQuoted(quote rune) {
	for t.offset < len(t.text) && t.peek() != quote {
		t.consumePrefix(`\`)
		t.skipRune()
	}
	t.skipRune()
}

// skipWord also skips character literals such as #\( because a backslash escapes the next rune.
func (t *tokenizer) skipWord() {
	for t.offset < len(t.text) && !unicode.IsSpace(t.peek()) && !strings.ContainsRune("()[]{}'\"`;,", t.peek()) {
		t.consumePrefix(`\`)
		t.skipRune()
	}
}
