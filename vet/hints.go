package vet

import "github.com/pgsteel/pgsteel/internal/syntax"

const (
	hintDefine   = "name values with let or let*, and functions with let and lambda"
	hintLoop     = "scripts cannot recurse: use fold, map or filter over a list or a range"
	hintMacro    = "write a function with lambda instead"
	hintMutation = "values cannot change: make a new one, as hash-insert does, and name it with let"
	hintImport   = "a script stands alone; an operator can add functions with a plugin"
	hintBranch   = "choose the result with if or cond"
	hintVector   = "that would be a mutable vector: use immutable-vector or a list"
	hintClock    = "(today) is the only clock"
	hintOutput   = "a script has no output but its value; pgsteel try shows it for real rows"
)

// describeDeniedForm returns the reason why a form of this kind is rejected, and a hint with the alternative.
func describeDeniedForm(kind syntax.EffectKind) (reason, hint string) {
	switch kind {
	case syntax.Define:
		return "it makes a definition", hintDefine
	case syntax.Loop:
		return "it defines a recursive function", hintLoop
	case syntax.Set:
		return "it assigns to a variable", hintMutation
	case syntax.Macro:
		return "it makes or runs code during expansion", hintMacro
	case syntax.Require:
		return "it imports or exports a module", hintImport
	case syntax.Return:
		return "it leaves a function early", hintBranch
	case syntax.Control:
		return "it changes the state of the engine", hintBranch
	default:
		return "it is not part of the language", "use let, lambda, cond or case"
	}
}

// maxHintedArity is the argumentCount in arityHints that also matches any greater count.
const maxHintedArity = 3

type arity struct {
	function      string
	argumentCount int
}

// arityHints has hints for calls that are valid in SQL, in a spreadsheet or in another Scheme.
var arityHints = map[arity]string{
	{"round", 2}:         "write (decimal-round x places), which rounds ties away from zero as SQL does; round takes them to even",
	{"truncate", 2}:      `write (decimal-round x places "down")`,
	{"floor", 2}:         `write (decimal-round x places "floor") for decimal places, or (* step (floor (/ x step))) for a multiple`,
	{"ceiling", 2}:       `write (decimal-round x places "ceiling") for decimal places, or (* step (ceiling (/ x step))) for a multiple`,
	{"decimal-round", 1}: "give the number of places: (decimal-round x 0)",
	{"sum", 2}:           "add values with +, which gives NULL if one is NULL",
	{"sum", 3}:           "add values with +, which gives NULL if one is NULL",
	{"=", 3}:             "write (and (= a b) (= b c))",
	{"hash-ref", 3}:      "write (if (hash-contains? hash key) (hash-ref hash key) default)",
	{"sort", 1}:          "give the order: (sort items <)",
	{"trim", 2}:          "trim removes white space; trim-start-matches and trim-end-matches remove a whole part, not a set of characters",
}
