package syntax

import "slices"

// checkBindingNames checks the names that one form binds.
func (x *expander) checkBindingNames(data []*Datum, mayRepeat bool) []Ident {
	seen := Scope{}
	return mapSlice(data, func(d *Datum) Ident {
		id := d.ident()
		switch {
		case !d.isName():
			x.addError(d.Pos, "expected a plain name to bind", "default values, keyword parameters and patterns are not supported")
			return x.newTemporary(d.Pos).ident()
		case reservedWords[id.Name]:
			x.addError(d.Pos, id.Name+" is a reserved word", "choose another name")
			return x.newTemporary(d.Pos).ident()
		case seen.Has(id) && !mayRepeat:
			x.addError(d.Pos, FormatForMessage(id.Name)+" is bound twice", "choose another name")
		}
		seen.Enter(id)
		return id
	})
}

func (x *expander) expandLambda(f form) Node {
	if len(f.args) < 2 {
		return x.reportMalformed(f.Pos, f, "(NAME...) BODY...")
	}
	names, rest := f.args[0].items, f.args[0].tail
	if f.args[0].kind != datumList {
		names = nil
		rest = f.args[0]
	}
	if rest != nil {
		names = append(slices.Clip(names), rest)
	}
	params := x.checkBindingNames(names, false)
	x.scope.Enter(params...)
	defer x.scope.Leave(params...)
	return &Lambda{f.Pos, params, rest != nil, x.expandBody(f.Pos, f.args[1:])}
}

func (x *expander) expandLet(f form) Node {
	const usage = "((NAME VALUE)...) BODY..."
	switch {
	case len(f.args) > 1 && f.word == "let" && f.args[0].isName():
		return &Effect{Pos: f.Pos, Kind: Loop, Word: "named let"}
	case len(f.args) < 2 || !f.args[0].isList():
		return x.reportMalformed(f.Pos, f, usage)
	}
	var names, inits []*Datum
	for _, d := range f.args[0].items {
		if !d.isList() || len(d.items) != 2 {
			return x.reportMalformed(d.Pos, f, usage)
		}
		names = append(names, d.items[0])
		inits = append(inits, d.items[1])
	}
	return x.expandBindings(f.Pos, f.word == "let*", names, inits, f.args[1:])
}

func (x *expander) expandBindings(at Pos, sequential bool, names, inits, body []*Datum) Node {
	n := &Let{Pos: at, Sequential: sequential, Names: x.checkBindingNames(names, sequential)}
	for i, init := range inits {
		n.Inits = append(n.Inits, x.expandExpr(init))
		if sequential {
			x.scope.Enter(n.Names[i])
		}
	}
	if !sequential {
		x.scope.Enter(n.Names...)
	}
	defer x.scope.Leave(n.Names...)
	n.Body = x.expandBody(at, body)
	return n
}

// expandThreading expands -> and ->> to a let* that holds the value between steps.
func (x *expander) expandThreading(f form) Node {
	if len(f.args) == 0 {
		return x.reportMalformed(f.Pos, f, "VALUE STEP...")
	}
	var names, inits []*Datum
	current := f.args[0]
	for _, step := range f.args[1:] {
		name := x.newTemporary(step.Pos)
		names = append(names, name)
		inits = append(inits, current)
		switch {
		case !step.isList() || len(step.items) == 0:
			current = newList(step.Pos, step, name)
		case f.word == "->" || f.word == "~>":
			current = newList(step.Pos, slices.Concat(step.items[:1], []*Datum{name}, step.items[1:])...)
		default:
			current = newList(step.Pos, slices.Concat(step.items, []*Datum{name})...)
		}
	}
	return x.expandBindings(f.Pos, true, names, inits, []*Datum{current})
}
