package syntax

// Rewrite returns a copy of n in which f has replaced each direct child, in the
// order of evaluation. While f runs, s holds the variables that the child sees.
// A node without children is returned as it is.
func (s Scope) Rewrite(n Node, f func(Node) Node) Node {
	switch n := n.(type) {
	case *If:
		clauses := make([]Clause, len(n.Clauses))
		for i, c := range n.Clauses {
			clauses[i] = Clause{Test: f(c.Test), Bind: c.Bind}
			if c.Bind == nil {
				clauses[i].Then = f(c.Then)
			} else {
				clauses[i].Then = s.rewriteInScope([]Ident{*c.Bind}, c.Then, f)
			}
		}
		return &If{n.Pos, clauses, f(n.Else)}
	case *And:
		return &And{n.Pos, mapSlice(n.Items, f)}
	case *Or:
		return &Or{n.Pos, mapSlice(n.Items, f)}
	case *Begin:
		return &Begin{n.Pos, mapSlice(n.Items, f)}
	case *Let:
		return s.rewriteLet(n, f)
	case *Lambda:
		return &Lambda{n.Pos, n.Params, n.Rest, s.rewriteInScope(n.Params, n.Body, f)}
	case *Call:
		return &Call{n.Pos, f(n.Fn), mapSlice(n.Args, f)}
	}
	return n
}

func (s Scope) rewriteLet(n *Let, f func(Node) Node) Node {
	inits := make([]Node, len(n.Inits))
	for i, init := range n.Inits {
		inits[i] = f(init)
		if n.Sequential {
			s.Enter(n.Names[i])
		}
	}
	if n.Sequential {
		s.Leave(n.Names...)
	}
	return &Let{n.Pos, n.Sequential, n.Names, inits, s.rewriteInScope(n.Names, n.Body, f)}
}

func (s Scope) rewriteInScope(ids []Ident, n Node, f func(Node) Node) Node {
	s.Enter(ids...)
	defer s.Leave(ids...)
	return f(n)
}

func mapSlice[From, To any](items []From, f func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
