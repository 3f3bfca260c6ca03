package vet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/typecheck"
)

// maxProblems is the maximum number of problems reported for one script.
const maxProblems = 100

type report struct {
	problems     Problems
	attemptCount int // includes duplicates, since a plugin's tree can have thousands of errors at one position
	// outline is nil until the text has been read. infixStarts has the infix expressions that have been reported.
	outline     *syntax.Outline
	infixStarts []syntax.Pos
	typeBudget  typecheck.Budget
}

// isFull reports whether the problem limit is reached, so that the checks can stop.
func (r *report) isFull() bool {
	return len(r.problems) >= maxProblems || r.attemptCount >= 10*maxProblems
}

// add records a problem, unless it is a duplicate or an earlier stage reported one at the same position.
func (r *report) add(stage string, at syntax.Pos, message, hint string) {
	isDuplicate := func(p Problem) bool {
		return p.Line == at.Line && p.Col == at.Col && (p.Stage != stage || p.Message == message)
	}
	if !r.isFull() && !slices.ContainsFunc(r.problems, isDuplicate) {
		r.problems = append(r.problems, Problem{stage, at.Line, at.Col, message, hint})
	}
	r.attemptCount++
}

// addInfix is add for a problem that infix notation can cause. If the text there is infix, the hint is its prefix
// form, and further such problems in it are left out.
func (r *report) addInfix(stage string, at syntax.Pos, message, hint string) {
	if r.outline != nil && !r.isFull() {
		prefixHint, start := r.outline.SuggestPrefix(at)
		switch {
		case prefixHint == "":
		case slices.Contains(r.infixStarts, start):
			r.attemptCount++
			return
		default:
			hint = prefixHint
			r.infixStarts = append(r.infixStarts, start)
		}
	}
	r.add(stage, at, message, hint)
}

func (r *report) addError(stage string, err *syntax.Error) {
	r.add(stage, err.Pos, err.Message, err.Hint)
}

func (r *report) sortProblems() Problems {
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, a.Col-b.Col) })
	return r.problems
}

// formatChoices joins the first 12 names with commas.
func formatChoices(names []string) string {
	const maxChoices = 12
	var shown []string
	for _, name := range names[:min(len(names), maxChoices)] {
		shown = append(shown, syntax.FormatForMessage(name))
	}
	if len(names) > maxChoices {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

// Excerpt returns a line of the script and, on a second line, a caret under the
// column. It shows only part of a long line, and returns "" if there is no such line.
func Excerpt(source string, line, col int) string {
	const before, after = 70, 40
	lines := strings.Split(syntax.NormalizeSource(source), "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	text := []rune(strings.Map(toPrintable, lines[line-1]))
	at := min(max(col-1, 0), len(text))
	head, tail := text[:at], text[at:]
	if len(head) > before {
		head = append([]rune("..."), head[at-before:]...)
	}
	if len(head)+len(tail) > before+after {
		tail = append(tail[:min(len(tail), before+after-len(head))], []rune("...")...)
	}
	number := strconv.Itoa(line)
	return fmt.Sprintf("%s | %s%s\n%*s | %s^", number, string(head), string(tail), len(number), "", strings.Map(toPadding, string(head)))
}

// toPrintable replaces a control character with '?', so that it cannot reach the terminal.
func toPrintable(c rune) rune {
	if c == '\t' || unicode.IsGraphic(c) {
		return c
	}
	return '?'
}

func toPadding(c rune) rune {
	if c == '\t' {
		return c
	}
	return ' '
}
