package syntax

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// This file translates infix text to prefix form, for hints. It runs only for a script that is already rejected.

// The precedences of infix operators, as in SQL.
const (
	precedenceOr = iota + 1
	precedenceAnd
	precedenceNot
	precedenceComparison
	precedenceConcatenation
	precedenceSum
	precedenceProduct
	precedencePower
)

type operator struct {
	function   string
	precedence int
}

// operators is indexed by an operator's source text in lower case.
var operators = map[string]operator{
	"or": {"or", precedenceOr}, "and": {"and", precedenceAnd}, "&&": {"and", precedenceAnd},
	"=": {"=", precedenceComparison}, "==": {"=", precedenceComparison}, "<>": {"<>", precedenceComparison}, "!=": {"<>", precedenceComparison},
	"<": {"<", precedenceComparison}, "<=": {"<=", precedenceComparison}, ">": {">", precedenceComparison}, ">=": {">=", precedenceComparison},
	"||": {"string-append", precedenceConcatenation},
	"+":  {"+", precedenceSum}, "-": {"-", precedenceSum},
	"*": {"*", precedenceProduct}, "/": {"/", precedenceProduct}, "%": {"remainder", precedenceProduct},
	"^": {"expt", precedencePower}, "**": {"expt", precedencePower},
}

// untranslatedWords belong to SQL constructs that have no translation here. No part of a list with one is translated.
var untranslatedWords = []string{"between", "is", "in", "like", "ilike", "then", "mod"}

// IsOperator reports whether name is an infix operator in SQL or in another common language.
func IsOperator(name string) bool {
	return name == "" || operators[strings.ToLower(name)].function != ""
}

// maxTranslationBytes bounds the text of a translation. A longer one is shown as "...".
const maxTranslationBytes = 300

// translation is an expression in prefix form.
type translation struct {
	text string
	// function is the operator or function that the translation put first, or "" for text that was not translated.
	function string
	// literal is the value of an atom, and Void for any other translation.
	literal value.Value
	// caveat says how the meaning differs from that of the same text in SQL.
	caveat string
}

func newCall(function string, operands ...translation) translation {
	call, parts := translation{function: function, literal: value.Void}, []string{function}
	for _, operand := range operands {
		parts = append(parts, operand.text)
		if operand.caveat != "" {
			call.caveat = operand.caveat
		}
	}
	call.text = "(" + strings.TrimSpace(strings.Join(parts, " ")) + ")"
	if len(call.text) > maxTranslationBytes {
		call.text = "..."
	}
	return call
}

func newNegation(operand translation) translation {
	negation := newCall("not", operand)
	if slices.Contains([]string{"equal?", "and", "or"}, operand.function) {
		negation.caveat = "unlike in SQL, " + operand.function + " can give #f for NULL, which not turns into #t"
	}
	return negation
}

// newOperation applies an infix operator to two or more operands.
func newOperation(function string, operands []translation) translation {
	hasLiteral := func(kinds ...value.Kind) bool {
		return slices.ContainsFunc(operands, func(p translation) bool { return slices.Contains(kinds, p.literal.Kind()) })
	}
	switch {
	case function == "<>" && hasLiteral(value.KindString):
		return newNegation(newCall("string=?", operands...))
	case function == "<>":
		return newNegation(newOperation("=", operands))
	case function != "=":
		return newCall(function, operands...)
	case strings.EqualFold(strings.TrimPrefix(operands[1].text, "sql-"), "null"):
		return newCall("sql-null?", operands[0])
	case hasLiteral(value.KindString, value.KindBool, value.KindChar):
		return newCall("equal?", operands...)
	}
	return newCall("=", operands...)
}

// newFunctionCall translates name(arguments), where a builtin of that name may differ from SQL's function.
func newFunctionCall(name string, arguments []translation) translation {
	switch strings.ToLower(name) {
	case "round":
		if len(arguments) == 1 {
			arguments = append(arguments, translation{text: "0"})
		}
		return newCall("decimal-round", arguments...)
	case "substring":
		call := newCall("substring", arguments...)
		call.caveat = "unlike in SQL, substring counts from 0 and takes an end index, not a length"
		return call
	case "if", "and", "or", "not":
		name = strings.ToLower(name)
	}
	return newCall(name, arguments...)
}

// infixParser parses a sequence of data by precedence climbing.
type infixParser struct {
	*Outline
	items      []*Datum
	next       int
	isTopLevel bool
}

// peek returns the source text of the next item in lower case if it is a name, and otherwise "".
func (p *infixParser) peek() string {
	if p.next == len(p.items) || !p.items[p.next].isName() {
		return ""
	}
	return strings.ToLower(p.getSource(p.items[p.next]))
}

// parseExpression parses operators of at least minPrecedence.
func (p *infixParser) parseExpression(minPrecedence int) (translation, bool) {
	left, ok := p.parseOperand()
	for ok {
		op := operators[p.peek()]
		if op.precedence < minPrecedence {
			break
		}
		operands := []translation{left}
		for ok && operators[p.peek()] == op && (len(operands) == 1 || isVariadic(op)) {
			p.next++
			var right translation
			right, ok = p.parseExpression(op.precedence + 1)
			operands = append(operands, right)
		}
		// Languages disagree on what a = b < c and a ^ b ^ c mean.
		isChained := operators[p.peek()].precedence == op.precedence
		if isChained && (op.precedence == precedenceComparison || op.precedence == precedencePower) {
			return translation{}, false
		}
		left = newOperation(op.function, operands)
	}
	return left, ok
}

func isVariadic(op operator) bool {
	return !slices.Contains([]string{"=", "<>", "remainder", "expt"}, op.function)
}

func (p *infixParser) parseOperand() (translation, bool) {
	if p.next == len(p.items) {
		return translation{}, false
	}
	d, word := p.items[p.next], p.peek()
	p.next++
	switch {
	case word == "-":
		operand, ok := p.parseOperand()
		return newCall("-", operand), ok && operators[p.peek()].precedence != precedencePower
	case word == "not":
		operand, ok := p.parseExpression(precedenceNot)
		return newNegation(operand), ok
	case p.isCall(d):
		arguments, ok := p.parseArguments(p.items[p.next])
		p.next++
		return newFunctionCall(d.atom.Text(), arguments), ok
	case word != "" && (IsOperator(word) || IsForm(d.atom.Text()) || p.isFunction(d.atom.Text())), d.isComma():
		return translation{}, false
	}
	return p.formatDatum(d), true
}

// isCall reports whether name and the next item are written as name(arguments).
func (p *infixParser) isCall(name *Datum) bool {
	if !name.isName() || p.next == len(p.items) || p.text[p.items[p.next].span.Start] != '(' {
		return false
	}
	word := name.atom.Text()
	if IsForm(word) || IsOperator(word) {
		return (p.isTopLevel || p.next > 1) && slices.Contains([]string{"if", "and", "or"}, strings.ToLower(word))
	}
	return !strings.HasPrefix(word, "$") && name.span.End == p.items[p.next].span.Start || p.isTopLevel && p.isFunction(word)
}

// parseArguments parses a list of expressions that commas separate. The reader has attached each comma to the datum after it.
func (o *Outline) parseArguments(d *Datum) (arguments []translation, ok bool) {
	var groups [][]*Datum
	for _, item := range d.items {
		switch {
		case item.isComma():
			groups = append(groups, []*Datum{item.items[1]})
		case groups == nil:
			groups = [][]*Datum{{item}}
		default:
			groups[len(groups)-1] = append(groups[len(groups)-1], item)
		}
	}
	for _, group := range groups {
		argument, ok := o.parseAll(group)
		if !ok {
			return nil, false
		}
		arguments = append(arguments, argument)
	}
	return arguments, true
}

// parseAll parses items as exactly one expression.
func (o *Outline) parseAll(items []*Datum) (translation, bool) {
	p := infixParser{Outline: o, items: items}
	result, ok := p.parseExpression(precedenceOr)
	return result, ok && p.next == len(items)
}

// formatDatum returns d on one line, with each list in it that is entirely infix translated.
func (o *Outline) formatDatum(d *Datum) translation {
	result, known := o.formatted[d]
	if known {
		return result
	}
	source := o.getSource(d)
	result = translation{text: source, literal: value.Void}
	switch {
	case d.kind == datumAtom:
		result.literal = d.atom
	case d.isList() && strings.Contains(openers, source[:1]):
		result = o.formatList(d)
	}
	if len(result.text) > maxTranslationBytes || strings.Contains(result.text, "\n") {
		result.text = "..."
	}
	o.formatted[d] = result
	return result
}

func (o *Outline) formatList(d *Datum) translation {
	// (today) is a call, but ($qty) is an operand in brackets.
	isCall := len(d.items) == 1 && d.items[0].isName() && !strings.HasPrefix(d.items[0].atom.Text(), "$")
	if result, ok := o.parseAll(d.items); ok && !isCall {
		return result
	}
	return newCall("", mapSlice(d.items, o.formatDatum)...)
}
