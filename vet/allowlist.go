package vet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/pgsteel/pgsteel/internal/syntax"
)

// checkAllowList is the second, authoritative check. It accepts only the forms that walk enumerates,
// and only names that are bound, listed, or columns.
func checkAllowList(code syntax.Node, env Env, r *report) {
	a := allowListChecker{Env: env, report: r, scope: syntax.Scope{}, defined: map[string]bool{}}
	a.walk(code)
}

type allowListChecker struct {
	Env
	report  *report
	scope   syntax.Scope
	defined map[string]bool // names whose definition was rejected; their uses are not reported again
}

func (a *allowListChecker) addProblem(n syntax.Node, message, hint string) {
	a.report.add(StageAllowList, n.Position(), message, hint)
}

func (a *allowListChecker) addInfixProblem(n syntax.Node, message, hint string) {
	a.report.addInfix(StageAllowList, n.Position(), message, hint)
}

func (a *allowListChecker) walk(n syntax.Node) syntax.Node {
	if a.report.isFull() {
		return n
	}
	switch n := n.(type) {
	case *syntax.Const:
	case *syntax.If, *syntax.And, *syntax.Or, *syntax.Begin, *syntax.Let, *syntax.Lambda:
		a.scope.Rewrite(n, a.walk)
	case *syntax.Ref:
		if sig, listed := a.resolveName(n, false); listed && (isRowReader(sig.Name) || sig.ReadsBalance) {
			a.addProblem(n, sig.Name+" can only be called, so that what it reads is known", "wrap the call in a lambda")
		}
	case *syntax.Call:
		a.checkCallee(n)
		for _, arg := range n.Args {
			a.walk(arg)
		}
	case *syntax.Effect:
		reason, hint := describeDeniedForm(n.Kind)
		a.addProblem(n, fmt.Sprintf("%s is not allowed: %s", cmp.Or(n.Word, "this form"), reason), hint)
		if n.Name != "" {
			a.defined[n.Name] = true
		}
	default:
		a.addProblem(n, "this form is not allowed", "")
	}
	return n
}

// resolveName returns the signature of a listed name. It rejects a name that is
// neither that, a variable nor a column.
func (a *allowListChecker) resolveName(ref *syntax.Ref, isCalled bool) (sig Signature, listed bool) {
	if _, ok := asFreeRef(ref, a.scope); !ok {
		return sig, false
	}
	if _, ok := parseColumnRef(ref); ok {
		return sig, false
	}
	sig, listed = a.Names.signatures[ref.Name]
	if !listed && !a.defined[ref.Name] {
		a.reportUnknownName(ref, isCalled)
	}
	return sig, listed
}

func (a *allowListChecker) reportUnknownName(ref *syntax.Ref, isCalled bool) {
	message := "unknown name " + syntax.FormatForMessage(ref.Name)
	if syntax.IsOperator(ref.Name) {
		a.addInfixProblem(ref, message, a.findHint(ref.Name, isCalled))
	} else {
		a.addProblem(ref, message, a.findHint(ref.Name, isCalled))
	}
}

func (a *allowListChecker) findHint(name string, isCalled bool) string {
	var column string
	if a.Table != nil && a.Table.Column(name) != nil {
		column = "write " + formatColumnRef(name) + " for the column"
	}
	if column != "" && !isCalled {
		return column
	}
	if hint := cmp.Or(getDenyListHint(name), findNameHint(name), syntax.GetLiteralHint(name), syntax.SuggestSpacing(name), column); hint != "" {
		return hint
	}
	var variables []string
	for id := range a.scope {
		if id.Mark == 0 && a.scope.Has(id) {
			variables = append(variables, id.Name)
		}
	}
	hint := cmp.Or(suggestFunction(name, a.Names.spellings), suggestNearest(name, variables, "only the listed functions can be used; a column starts with $"))
	if index := strings.IndexFunc(name, func(c rune) bool { return c > unicode.MaxASCII }); index >= 0 {
		hint += fmt.Sprintf(" (the name contains %U)", []rune(name[index:])[0])
	}
	return hint
}

func (a *allowListChecker) checkCallee(call *syntax.Call) {
	switch fn := call.Fn.(type) {
	case *syntax.Const:
		a.addInfixProblem(fn, fn.Value.Preview()+" is not a function", "the function comes first: (+ 1 2)")
	case *syntax.Ref:
		sig, listed := a.resolveName(fn, true)
		_, isFree := asFreeRef(fn, a.scope)
		_, isColumn := parseColumnRef(fn)
		switch {
		case isFree && isColumn:
			a.addInfixProblem(fn, syntax.FormatForMessage(fn.Name)+" is a column, not a function", "the function comes first: (* $qty $price)")
		case sig.Constant && len(call.Args) > 0 && a.Names.isFunction(sig.Name+"?"):
			a.addProblem(fn, sig.Name+" is a value, not a function", "test for it with "+sig.Name+"?")
		case sig.Constant:
			a.addProblem(fn, sig.Name+" is a value, not a function", "write it without brackets")
		case listed:
			a.checkArguments(call, sig)
		}
	default:
		a.walk(fn)
	}
}

func (a *allowListChecker) checkArguments(call *syntax.Call, sig Signature) {
	positional, named := sig.splitArgs(call.Args)
	if err := sig.CheckCount(len(positional)); err != nil {
		a.addInfixProblem(call, err.Error(), arityHints[arity{sig.Name, min(len(positional), maxHintedArity)}])
	}
	var seen []string
	for i := 0; i < len(named) && !a.report.isFull(); i += 2 {
		word, ok := asKeyword(named[i])
		switch {
		case !ok:
			a.addProblem(named[i], "expected a keyword of "+sig.Name, "plain arguments come before "+formatChoices(sig.Keywords))
			return
		case !slices.Contains(sig.Keywords, word):
			a.addProblem(named[i], sig.Name+" has no keyword "+syntax.FormatForMessage(word), suggestNearest(word, sig.Keywords, "it takes "+formatChoices(sig.Keywords)))
		case slices.Contains(seen, word):
			a.addProblem(named[i], word+" is given twice", "")
		case i+1 == len(named) || isKeyword(named[i+1]):
			a.addProblem(named[i], word+" needs a value after it", "")
			return
		default:
			seen = append(seen, word)
		}
	}
}

func isKeyword(n syntax.Node) bool {
	_, ok := asKeyword(n)
	return ok
}

// CheckCount returns an error unless the function takes n positional arguments.
func (s Signature) CheckCount(n int) error {
	if n >= s.MinArgs && (s.MaxArgs < 0 || n <= s.MaxArgs) {
		return nil
	}
	expected, last := fmt.Sprint(s.MinArgs), s.MinArgs
	switch {
	case s.MaxArgs < 0:
		expected = "at least " + expected
	case s.MaxArgs > s.MinArgs:
		expected = fmt.Sprintf("%d to %d", s.MinArgs, s.MaxArgs)
		last = s.MaxArgs
	}
	noun := "arguments"
	if last == 1 {
		noun = "argument"
	}
	return fmt.Errorf("%s takes %s %s, not %d", s.Name, expected, noun, n)
}
