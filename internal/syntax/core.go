package syntax

import "github.com/pgsteel/pgsteel/internal/value"

// Node is an expression of the core language.
type Node interface{ Position() Pos }

// Ident names a variable. Mark is 0 for a name from the script, and distinct
// for each variable that the expander introduces.
type Ident struct {
	Name string
	Mark int
}

// The forms that compute.
type (
	// Const is a literal or a quoted datum.
	Const struct {
		Pos
		Value value.Value
	}
	// Ref is a name used as a variable. Builtin is set where the expander means
	// the builtin of that name whatever is bound locally.
	Ref struct {
		Pos
		Ident
		Builtin bool
	}
	// If returns the Then of the first clause whose Test passes, or Else.
	If struct {
		Pos
		Clauses []Clause
		Else    Node
	}
	// And returns #f at the first of its Items that fails, or the value of the last.
	And struct {
		Pos
		Items []Node
	}
	// Or returns the first of its Items that passes, or the value of the last.
	Or struct {
		Pos
		Items []Node
	}
	// Begin evaluates its Items in order and returns the value of the last.
	Begin struct {
		Pos
		Items []Node
	}
	// Let is %plain-let or, if Sequential, a chain of them with one binding each.
	Let struct {
		Pos
		Sequential bool
		Names      []Ident
		Inits      []Node
		Body       Node
	}
	// Lambda makes a function. If Rest is set, the last parameter takes the remaining arguments.
	Lambda struct {
		Pos
		Params []Ident
		Rest   bool
		Body   Node
	}
	// Call applies a function.
	Call struct {
		Pos
		Fn   Node
		Args []Node
	}
)

// Clause is one branch of an If. If Bind is not nil, it holds the test's value within Then.
type Clause struct {
	Test, Then Node
	Bind       *Ident
}

// Input reads a value from outside the script. Only the binder creates one; neither source text nor
// JSON can. If Present is set, it evaluates to whether the value is not NULL.
type Input struct {
	Pos
	Slot    int
	Present bool
}

// Effect is a form that acts on the engine instead of computing. The expander
// only classifies it: it runs no macro and opens no module.
type Effect struct {
	Pos
	Kind EffectKind
	// Word is how the script spelled the form, and Name what it defines, if anything.
	Word, Name string
}

// EffectKind says what an Effect would expand to in Steel.
type EffectKind string

// The kinds of Effect.
const (
	Define  EffectKind = "define"
	Loop    EffectKind = "loop" // the definition of a recursive function
	Set     EffectKind = "set"
	Macro   EffectKind = "macro"
	Require EffectKind = "require"
	Return  EffectKind = "return"
	Control EffectKind = "control" // captures a continuation or changes a parameter
	Foreign EffectKind = "foreign" // pure, but outside the subset
)

// Scope counts the bindings that are in force for each name.
type Scope map[Ident]int

// Has reports whether id is bound.
func (s Scope) Has(id Ident) bool { return s[id] > 0 }

// Enter binds ids until the matching Leave.
func (s Scope) Enter(ids ...Ident) {
	for _, id := range ids {
		s[id]++
	}
}

// Leave undoes Enter.
func (s Scope) Leave(ids ...Ident) {
	for _, id := range ids {
		s[id]--
	}
}
