package syntax

import (
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Expand turns a script's data into one core expression. A form that is
// malformed is reported and replaced by void, so the rest can still be checked.
func Expand(data []*Datum) (Node, []*Error) {
	x := expander{scope: Scope{}}
	if len(data) == 0 {
		x.addError(Start(), "the script is empty", "write an expression, such as (* $qty $price)")
	}
	return x.expandBody(Start(), data), x.errors
}

// Forms lists the names of the forms that compute.
func Forms() []string {
	return strings.Fields("and begin case cond if lambda let let* or quasiquote quote unless when -> ->> ~> ~>>")
}

// reservedWords holds the words that cannot name a variable.
var reservedWords = map[string]bool{
	"if": true, "let": true, "begin": true, "quote": true, "%plain-let": true, "...": true,
	"lambda": true, "fn": true, "λ": true, "#%plain-lambda": true,
	"define": true, "defn": true, "#%define": true, "set!": true, "require": true, "return!": true,
	"define-syntax": true, "syntax-rules": true,
}

// effectKinds classifies the forms of Steel that do not merely compute.
var effectKinds = map[string]EffectKind{
	"define": Define, "defn": Define, "#%define": Define, "define-values": Define, "match-define": Define,
	"define/contract": Define, "struct": Define, "module": Define,
	"letrec": Loop, "letrec*": Loop, "do": Loop, "while": Loop,
	"set!": Set, "swap": Set,
	"define-syntax": Macro, "syntax-rules": Macro, "syntax-case": Macro, "defmacro": Macro, "begin-for-syntax": Macro,
	"require": Require, "require-builtin": Require, "#%require-dylib": Require, "provide": Require,
	"return!":      Return,
	"with-handler": Control, "reset": Control, "shift": Control, "parameterize": Control,
	"match": Foreign, "case-lambda": Foreign, "delay": Foreign,
}

type expander struct {
	scope     Scope
	markCount int
	errors    []*Error
}

// form is a list whose head names a form.
type form struct {
	Pos
	word string
	args []*Datum
}

func (x *expander) addError(at Pos, message, hint string) Node {
	x.errors = append(x.errors, &Error{at, message, hint})
	return newVoid(at)
}

func (x *expander) reportMalformed(at Pos, f form, usage string) Node {
	return x.addError(at, "malformed "+f.word, "write ("+f.word+" "+usage+")")
}

func newVoid(at Pos) Node { return &Const{at, value.Void} }

func newBuiltinCall(at Pos, name string, args ...Node) Node {
	return &Call{at, &Ref{at, Ident{Name: name}, true}, args}
}

// newTemporary returns a fresh name that cannot occur in source text.
func (x *expander) newTemporary(at Pos) *Datum {
	x.markCount++
	return &Datum{Pos: at, atom: value.Symbol("value"), mark: x.markCount}
}

// isUnshadowedWord reports whether d is the symbol word, and no local binding shadows it.
func (x *expander) isUnshadowedWord(d *Datum, word string) bool {
	return d.isName() && d.ident() == Ident{Name: word} && !x.scope.Has(d.ident())
}

func (x *expander) expandExpr(d *Datum) Node {
	switch {
	case d.isName():
		return x.expandVariable(d)
	case d.kind != datumList:
		return x.quoteDatum(d.Pos, d)
	case d.tail != nil:
		return x.addError(d.Pos, "a call cannot have a dot", "quote it to make a pair: '(a . b)")
	case len(d.items) == 0:
		return x.addError(d.Pos, "() calls nothing", "write '() for the empty list")
	}
	if head := d.items[0]; x.isUnshadowedWord(head, head.atom.Text()) {
		f := form{d.Pos, head.atom.Text(), d.items[1:]}
		if kind, ok := effectKinds[f.word]; ok {
			return newEffect(head.Pos, kind, f)
		}
		if expand := x.findRule(f.word); expand != nil {
			return expand(f)
		}
	}
	return &Call{d.Pos, x.expandExpr(d.items[0]), mapSlice(d.items[1:], x.expandExpr)}
}

// findRule returns how to expand the form of this name, or nil if there is none.
func (x *expander) findRule(word string) func(form) Node {
	switch word {
	case "quote":
		return x.expandQuote
	case "quasiquote":
		return x.expandQuasiquote
	case "unquote", "unquote-splicing":
		return func(f form) Node {
			return x.addError(f.Pos, "a comma belongs inside a quasiquote", hintComma)
		}
	case "if":
		return x.expandIf
	case "when", "unless":
		return x.expandWhen
	case "cond":
		return x.expandCond
	case "case":
		return x.expandCase
	case "and", "or":
		return x.expandAndOr
	case "begin":
		return func(f form) Node { return x.expandBody(f.Pos, f.args) }
	case "lambda", "fn", "λ", "#%plain-lambda":
		return x.expandLambda
	case "let", "let*", "%plain-let":
		return x.expandLet
	case "->", "~>", "->>", "~>>":
		return x.expandThreading
	}
	return nil
}

func newEffect(at Pos, kind EffectKind, f form) Node {
	e := &Effect{Pos: at, Kind: kind, Word: f.word}
	if (kind == Define || kind == Macro) && len(f.args) > 0 {
		target := f.args[0]
		if len(target.items) > 0 {
			target = target.items[0]
		}
		e.Name = target.atom.Text()
	}
	return e
}

func (x *expander) expandVariable(d *Datum) Node {
	id := d.ident()
	if x.scope.Has(id) {
		return &Ref{d.Pos, id, false}
	}
	if x.findRule(id.Name) != nil {
		return x.addError(d.Pos, id.Name+" is a form, not a value", "put it first in a list; to pass it to a function, wrap it in a lambda")
	}
	name, primitive := strings.CutPrefix(id.Name, "#%prim.")
	return &Ref{d.Pos, Ident{Name: name}, primitive}
}

func (x *expander) expandBody(at Pos, data []*Datum) Node {
	switch len(data) {
	case 0:
		return newVoid(at)
	case 1:
		return x.expandExpr(data[0])
	}
	return &Begin{at, mapSlice(data, x.expandExpr)}
}

// IsForm reports whether a list that starts with word is something other than a call.
func IsForm(word string) bool {
	return reservedWords[word] || effectKinds[word] != "" || new(expander).findRule(word) != nil
}
