package vet

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/types"
)

// effects records which nodes of bound code may have a side effect: post, raise an explicit error, set
// the precision, or call an unknown procedure.
type effects struct {
	functions typecheck.Functions
	bindings  map[*syntax.Ref]syntax.Binding
	// onEvaluation has the nodes whose evaluation may have an effect. isPureProcedure has the nodes whose value is
	// known to be a procedure that has none when it is called.
	onEvaluation, isPureProcedure map[syntax.Node]bool
}

func analyzeEffects(code syntax.Node, functions typecheck.Functions) *effects {
	e := &effects{functions, syntax.Resolve(code), map[syntax.Node]bool{}, map[syntax.Node]bool{}}
	e.visit(code)
	return e
}

// visit analyzes n. A let's inits come before the references to them.
func (e *effects) visit(n syntax.Node) {
	children := syntax.ListChildren(n)
	hasEffect := false
	for _, child := range children {
		e.visit(child)
		hasEffect = hasEffect || e.onEvaluation[child]
	}
	switch n := n.(type) {
	case *syntax.Lambda:
		e.isPureProcedure[n] = !hasEffect
		return
	case *syntax.Ref:
		if f := e.findFunction(n); f != nil {
			e.isPureProcedure[n] = !f.HasEffect && findProcedureIndex(f) < 0
		} else if let, ok := e.bindings[n].Owner.(*syntax.Let); ok {
			e.isPureProcedure[n] = e.isPureProcedure[let.Inits[e.bindings[n].Index]]
		}
	case *syntax.Call:
		hasEffect = hasEffect || !e.isPureProcedure[e.findInvoked(n)]
	}
	e.onEvaluation[n] = hasEffect
}

// findFunction returns the type signature of the builtin that n names, or nil.
func (e *effects) findFunction(n syntax.Node) *typecheck.Function {
	if ref, ok := n.(*syntax.Ref); ok && ref.Builtin {
		return e.functions[ref.Name]
	}
	return nil
}

// findProcedureIndex returns the index of the parameter that f calls, or -1.
func findProcedureIndex(f *typecheck.Function) int {
	return slices.IndexFunc(f.Params, func(p typecheck.Param) bool { return p.Kinds == types.Procedure })
}

// findInvoked returns the procedure that decides the effect of a call: its function, or what a function such as map calls.
func (e *effects) findInvoked(call *syntax.Call) syntax.Node {
	if f := e.findFunction(call.Fn); f != nil && findProcedureIndex(f) >= 0 {
		return call.Args[findProcedureIndex(f)]
	}
	return call.Fn
}
