package syntax

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// This file finds the infix expression that a problem belongs to.

// infixRun is consecutive items of a list that are one infix expression.
type infixRun struct {
	items []*Datum
	translation
}

// findRuns returns the infix expressions among the items of a list.
func (o *Outline) findRuns(d *Datum) []infixRun {
	runs, known := o.runs[d]
	isUntranslated := func(item *Datum) bool {
		return item.isName() && slices.Contains(untranslatedWords, strings.ToLower(item.atom.Text()))
	}
	if known || slices.ContainsFunc(d.items, isUntranslated) {
		return runs
	}
	p := infixParser{Outline: o, items: d.items, isTopLevel: d == o.root}
	if !p.isTopLevel && (p.peek() == "not" || p.peek() == "-") {
		p.next++ // the list's own function
	}
	for p.next < len(p.items) {
		start := p.next
		result, ok := p.parseExpression(precedenceOr)
		switch {
		case p.next-start < 2:
		case !ok || start > 0 && o.isAmbiguous(d.items[0], d.items[start:p.next]):
			o.runs[d] = nil
			return nil // a part of the expression would be a misleading hint
		default:
			runs = append(runs, infixRun{d.items[start:p.next], result})
		}
	}
	o.runs[d] = runs
	return runs
}

// isAmbiguous reports whether the first item of a list is an operator that binds at least as tightly as one in run,
// a later part of it: in (* a b - 5) the 5 may be subtracted from b or from the product.
func (o *Outline) isAmbiguous(first *Datum, run []*Datum) bool {
	getPrecedence := func(d *Datum) int { return operators[strings.ToLower(o.getSource(d))].precedence }
	return first.isName() && slices.ContainsFunc(run, func(d *Datum) bool {
		return d.isName() && getPrecedence(d) > 0 && getPrecedence(d) <= getPrecedence(first)
	})
}

func (p translation) formatHint() string {
	hint := "the function comes first: " + p.text
	if p.caveat != "" {
		hint += "; " + p.caveat
	}
	return hint
}

// SuggestPrefix returns a hint with the prefix form of the infix expression that the datum at a position is part of, or
// contains, and the position where that expression starts. The hint is "" if there is no such expression.
func (o *Outline) SuggestPrefix(at Pos) (hint string, start Pos) {
	path := o.findPath(at)
	if path == nil {
		return "", at
	}
	// The list around the datum's own list comes first, since its translation includes the inner one.
	for i := max(len(path)-3, 0); i < len(path)-1; i++ {
		for _, run := range o.findRuns(path[i]) {
			if slices.Contains(run.items, path[i+1]) {
				return run.formatHint(), run.items[0].Pos
			}
		}
	}
	if runs := o.findRuns(path[len(path)-1]); len(runs) > 0 {
		return runs[0].formatHint(), runs[0].items[0].Pos
	}
	return "", at
}

var (
	unspacedOperator = lazyregexp.New(`\*\*|[<>!=]=|<>|[-+*/^<>=]`)
	unspacedOperand  = lazyregexp.New(`^(?:\$[\pL_][\pL\d_.]*|[\d.]+)?$`)
)

// SuggestSpacing returns a hint with the prefix form of a name such as $qty*2, in which operators join columns and numbers, or "".
func SuggestSpacing(name string) string {
	operands := unspacedOperator().Split(name, -1)
	if len(operands) < 2 || slices.ContainsFunc(operands, func(operand string) bool { return !unspacedOperand().MatchString(operand) }) {
		return ""
	}
	text := unspacedOperator().ReplaceAllString(name, " $0 ")
	data, err := Read(text)
	if err != nil {
		return ""
	}
	if result, ok := NewOutline(text, data, IsOperator).parseAll(data); ok {
		return result.formatHint()
	}
	return ""
}
