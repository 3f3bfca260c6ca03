package syntax

import "github.com/pgsteel/pgsteel/internal/value"

func (x *expander) expandIf(f form) Node {
	if len(f.args) != 2 && len(f.args) != 3 {
		return x.reportMalformed(f.Pos, f, "TEST THEN [ELSE]")
	}
	return &If{f.Pos, []Clause{{Test: x.expandExpr(f.args[0]), Then: x.expandExpr(f.args[1])}}, x.expandBody(f.Pos, f.args[2:])}
}

func (x *expander) expandWhen(f form) Node {
	if len(f.args) == 0 {
		return x.reportMalformed(f.Pos, f, "TEST BODY...")
	}
	test, then, elseBranch := x.expandExpr(f.args[0]), x.expandBody(f.Pos, f.args[1:]), newVoid(f.Pos)
	if f.word == "unless" {
		then, elseBranch = elseBranch, then
	}
	return &If{f.Pos, []Clause{{Test: test, Then: then}}, elseBranch}
}

func (x *expander) expandAndOr(f form) Node {
	switch {
	case len(f.args) == 0:
		return &Const{f.Pos, value.Bool(f.word == "and")}
	case f.word == "and":
		return &And{f.Pos, mapSlice(f.args, x.expandExpr)}
	}
	return &Or{f.Pos, mapSlice(f.args, x.expandExpr)}
}

// expandClauses expands the clauses of cond or case. It handles else, and gives the others to expand.
func (x *expander) expandClauses(f form, data []*Datum, usage string, expand func(*Datum) (Clause, bool)) Node {
	n := &If{Pos: f.Pos, Else: newVoid(f.Pos)}
	for i, d := range data {
		switch {
		case !d.isList() || len(d.items) == 0:
			x.reportMalformed(d.Pos, f, usage)
		case !x.isUnshadowedWord(d.items[0], "else"):
			if clause, ok := expand(d); ok {
				n.Clauses = append(n.Clauses, clause)
			} else {
				x.reportMalformed(d.Pos, f, usage)
			}
		case i < len(data)-1:
			x.addError(d.Pos, "else must be the last clause of "+f.word, "")
		default:
			n.Else = x.expandBody(d.Pos, d.items[1:])
		}
	}
	return n
}

func (x *expander) expandCond(f form) Node {
	return x.expandClauses(f, f.args, "(TEST BODY...)... (else BODY...)", func(d *Datum) (Clause, bool) {
		test, body := x.expandExpr(d.items[0]), d.items[1:]
		if len(body) > 0 && !x.isUnshadowedWord(body[0], "=>") {
			return Clause{Test: test, Then: x.expandBody(d.Pos, body)}, true
		}
		id := x.newTemporary(d.Pos).ident()
		tested := &Ref{d.Pos, id, false}
		if len(body) == 2 {
			return Clause{test, &Call{body[1].Pos, x.expandExpr(body[1]), []Node{tested}}, &id}, true
		}
		return Clause{test, tested, &id}, len(body) == 0
	})
}

func (x *expander) expandCase(f form) Node {
	const usage = "KEY ((DATUM...) BODY...)... (else BODY...)"
	if len(f.args) == 0 {
		return x.reportMalformed(f.Pos, f, usage)
	}
	key, id := x.expandExpr(f.args[0]), x.newTemporary(f.Pos).ident()
	branches := x.expandClauses(f, f.args[1:], usage, func(d *Datum) (Clause, bool) {
		choices := d.items[0]
		x.checkChoices(choices.items)
		test := newBuiltinCall(d.Pos, "list-contains", &Ref{d.Pos, id, false}, x.quoteDatum(choices.Pos, choices))
		return Clause{Test: test, Then: x.expandBody(d.Pos, d.items[1:])}, choices.isList()
	})
	return &Let{Pos: f.Pos, Names: []Ident{id}, Inits: []Node{key}, Body: branches}
}

// checkChoices reports a datum of case that is read as a symbol although it looks like a number or a date.
func (x *expander) checkChoices(choices []*Datum) {
	for _, d := range choices {
		// A name between bars is a symbol on purpose.
		if name := d.atom.Text(); d.isName() && d.span.End-d.span.Start == len(name) && GetLiteralHint(name) != "" {
			x.addError(d.Pos, FormatForMessage(name)+" is a symbol, not a number or a date", GetLiteralHint(name)+"; case takes only literals, and cond any test")
		}
	}
}
