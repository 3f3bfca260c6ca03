package syntax

// Binding identifies a variable: Index is into the Names of a Let, the Params of a Lambda or the Clauses of an If.
type Binding struct {
	Owner Node
	Index int
}

// Resolve returns the binding of each reference to a local variable in code.
func Resolve(code Node) map[*Ref]Binding {
	r := resolver{visible: map[Ident][]Binding{}, bindings: map[*Ref]Binding{}}
	r.visit(code)
	return r.bindings
}

type resolver struct {
	visible  map[Ident][]Binding // innermost last
	bindings map[*Ref]Binding
}

func (r *resolver) enter(owner Node, firstIndex int, ids ...Ident) {
	for i, id := range ids {
		r.visible[id] = append(r.visible[id], Binding{owner, firstIndex + i})
	}
}

func (r *resolver) leave(ids ...Ident) {
	for _, id := range ids {
		r.visible[id] = r.visible[id][:len(r.visible[id])-1]
	}
}

func (r *resolver) visit(n Node) {
	switch n := n.(type) {
	case *Ref:
		if visible := r.visible[n.Ident]; len(visible) > 0 && !n.Builtin {
			r.bindings[n] = visible[len(visible)-1]
		}
	case *Lambda:
		r.enter(n, 0, n.Params...)
		r.visit(n.Body)
		r.leave(n.Params...)
	case *Let:
		for i, init := range n.Inits {
			r.visit(init)
			if n.Sequential {
				r.enter(n, i, n.Names[i])
			}
		}
		if !n.Sequential {
			r.enter(n, 0, n.Names...)
		}
		r.visit(n.Body)
		r.leave(n.Names...)
	case *If:
		for i, clause := range n.Clauses {
			r.visit(clause.Test)
			var bound []Ident
			if clause.Bind != nil {
				bound = []Ident{*clause.Bind}
			}
			r.enter(n, i, bound...)
			r.visit(clause.Then)
			r.leave(bound...)
		}
		r.visit(n.Else)
	default:
		for _, child := range ListChildren(n) {
			r.visit(child)
		}
	}
}

// ListChildren returns the direct children of n, in the order of evaluation.
func ListChildren(n Node) (children []Node) {
	Scope{}.Rewrite(n, func(child Node) Node {
		children = append(children, child)
		return child
	})
	return children
}

// Walk calls visit for n and then for each node within it.
func Walk(n Node, visit func(Node)) {
	visit(n)
	for _, child := range ListChildren(n) {
		Walk(child, visit)
	}
}
