package typecheck

import "github.com/pgsteel/pgsteel/internal/syntax"

// Claim is what a Problem asserts about its node, whenever that is evaluated.
type Claim uint8

// The claims.
const (
	// Fails says that the call raises an error, unless an argument is NULL or an empty list.
	Fails Claim = iota
	// AlwaysTrue and NeverTrue say that the node's value passes every test, or none.
	AlwaysTrue
	NeverTrue
	// NeverMatches says that the call compares two values that are equal only if both are NULL or void.
	NeverMatches
	// Rejected says that the target accepts no value of the node other than NULL or void.
	Rejected
	// Misleading says that the node's value is valid, but cannot be what was meant.
	Misleading
)

// Problem is a reason to reject code.
type Problem struct {
	Claim Claim
	Node  syntax.Node
	// At is the part of Node to point at; if it is nil, Node itself.
	At            syntax.Node
	Message, Hint string
	// Label is set, instead of Hint, for a string that is not one of an enum's Labels.
	Label  string
	Labels []string
	// MayBeInfix says that writing an operator between its operands causes such a problem.
	MayBeInfix bool
}

// Position returns where to report the problem.
func (p Problem) Position() syntax.Pos {
	if p.At != nil {
		return p.At.Position()
	}
	return p.Node.Position()
}

// nodeClaim is a claim about a node that each evaluation either confirms or refutes.
type nodeClaim struct {
	node  syntax.Node
	claim Claim
}

type diagnostics struct {
	failures []Problem
	failed   map[syntax.Node]bool
	// confirmed has the problem that every evaluation has found so far, or nil once one has not.
	confirmed  map[nodeClaim]*Problem
	claimOrder []nodeClaim
}

// addFailure reports a problem that one evaluation proves.
func (f *diagnostics) addFailure(ctx context, p Problem) {
	if !ctx.isLenient && !ctx.isSuppressed && !f.failed[p.Node] {
		f.failures = append(f.failures, p)
		f.failed[p.Node] = true
	}
}

// recordClaim records the result of one evaluation: p confirms h, and nil refutes it.
func (f *diagnostics) recordClaim(ctx context, h nodeClaim, p *Problem) {
	earlier, isRecorded := f.confirmed[h]
	switch {
	case ctx.isSuppressed || ctx.isLenient && p != nil:
	case !isRecorded && p != nil:
		p.Node = h.node
		p.Claim = h.claim
		f.confirmed[h] = p
		f.claimOrder = append(f.claimOrder, h)
	case p == nil || earlier != nil && earlier.Message != p.Message:
		f.confirmed[h] = nil
	}
}

func (f *diagnostics) listProblems() []Problem {
	problems := f.failures
	for _, h := range f.claimOrder {
		if p := f.confirmed[h]; p != nil && !f.failed[h.node] {
			problems = append(problems, *p)
		}
	}
	return problems
}
