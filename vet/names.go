package vet

import (
	"maps"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/syntax"
)

// The functions that read rows. Binding replaces each call with an Input.
const (
	fnGetColumn = "steel_get_column"
	fnHasVar    = "has-var?"
	fnAggregate = "steel_related_aggregate"
	fnCountRows = "steel_related_count_rows"
	fnExists    = "steel_related_exists"
)

const (
	keyWhere   = "#:where"
	keyVia     = "#:via"
	keyGroupBy = "#:group-by"
	keyProfile = "#:profile"
)

var (
	aggregateKeywords = []string{keyWhere, keyVia, keyGroupBy}

	rowReaders = map[string]Signature{
		fnGetColumn: {Name: fnGetColumn, MinArgs: 2, MaxArgs: 2},
		fnHasVar:    {Name: fnHasVar, MinArgs: 1, MaxArgs: 1},
		fnAggregate: {Name: fnAggregate, MinArgs: 3, MaxArgs: 3, Keywords: aggregateKeywords},
		fnCountRows: {Name: fnCountRows, MinArgs: 1, MaxArgs: 1, Keywords: aggregateKeywords},
		fnExists:    {Name: fnExists, MinArgs: 1, MaxArgs: 1, Keywords: aggregateKeywords},
	}
)

// Names is the allow-list: all that a script may name without binding it. It is immutable.
type Names struct {
	signatures map[string]Signature
	spellings  []string // candidates for the suggestion of a misspelled name
}

// NewNames allows sigs and the functions that read rows. The first signature of a name takes
// precedence, so a later one cannot replace a builtin.
func NewNames(sigs ...Signature) *Names {
	n := &Names{signatures: maps.Clone(rowReaders)}
	for _, sig := range sigs {
		if _, exists := n.signatures[sig.Name]; !exists {
			n.signatures[sig.Name] = sig
		}
	}
	n.spellings = slices.AppendSeq(syntax.Forms(), maps.Keys(n.signatures))
	slices.Sort(n.spellings)
	return n
}

func (n *Names) isFunction(name string) bool {
	sig, listed := n.signatures[name]
	return listed && !sig.Constant
}

// IsReserved reports whether the language itself defines name, so that no function can have it.
func IsReserved(name string) bool {
	return isRowReader(name) || getDenyListHint(name) != "" || syntax.IsForm(name) || strings.HasPrefix(name, "$") || strings.HasPrefix(name, "#")
}

func isRowReader(name string) bool {
	_, ok := rowReaders[name]
	return ok
}

// parseColumnRef returns what follows the $ of a free name that reads a column.
func parseColumnRef(ref *syntax.Ref) (string, bool) {
	name, ok := strings.CutPrefix(ref.Name, "$")
	return name, ok && name != "" && !ref.Builtin
}

// asFreeRef returns n as a reference, and reports whether no local binding shadows it.
func asFreeRef(n syntax.Node, scope syntax.Scope) (*syntax.Ref, bool) {
	ref, ok := n.(*syntax.Ref)
	return ref, ok && (ref.Builtin || !scope.Has(ref.Ident))
}

func asKeyword(n syntax.Node) (string, bool) {
	if c, ok := n.(*syntax.Const); ok && syntax.IsKeyword(c.Value) {
		return c.Value.Text(), true
	}
	return "", false
}

// splitArgs splits args at the first keyword. If s takes no keywords, all arguments are positional.
func (s Signature) splitArgs(args []syntax.Node) (positional, named []syntax.Node) {
	for i, arg := range args {
		if _, ok := asKeyword(arg); ok && len(s.Keywords) > 0 {
			return args[:i], args[i:]
		}
	}
	return args, nil
}

// findKeywordArgument returns the value that follows a keyword, or nil.
func findKeywordArgument(named []syntax.Node, key string) syntax.Node {
	for i := 0; i+1 < len(named); i += 2 {
		if word, _ := asKeyword(named[i]); word == key {
			return named[i+1]
		}
	}
	return nil
}
