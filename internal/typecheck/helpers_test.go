package typecheck_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// getNames allows the builtins, and a plugin's function that has no type signature.
var getNames = sync.OnceValue(func() *vet.Names {
	return vet.NewNames(append(builtin.Signatures(), vet.Signature{Name: "plugin", MinArgs: 1, MaxArgs: 1, Plugin: true})...)
})

// inferScript binds a script and infers its types. table may be nil.
func inferScript(script string, table *catalog.Table) (*vet.Expr, vet.Problems) {
	return vet.Check(script, vet.Env{Names: getNames(), Types: builtin.Types(), Table: table, AllowsTypeErrors: true})
}

func mustInfer(t testing.TB, script string, table *catalog.Table) *vet.Expr {
	t.Helper()
	expr, problems := inferScript(script, table)
	if problems != nil {
		t.Fatalf("%.200s: %v", script, problems)
	}
	return expr
}

// fakeRow returns inputs by slot, and passes calls of plugin functions to onCall.
type fakeRow struct {
	inputs []value.Value
	onCall func(function string, args []value.Value) value.Value
}

func (r *fakeRow) Input(slot int) (value.Value, error)    { return r.inputs[slot], nil }
func (*fakeRow) Today(*time.Location) value.Value         { return value.Date(9000) }
func (*fakeRow) Balance(_, _ string) (value.Value, error) { return value.Int(0), nil }
func (*fakeRow) Post(_, _ string, _, _ value.Value) error { return nil }
func (r *fakeRow) Call(function string, args []value.Value) (value.Value, error) {
	return r.onCall(function, args), nil
}

func mustEvaluate(t testing.TB, script string) value.Value {
	t.Helper()
	v, err := evaluator.NewUnpooledLease().Run(evaluator.Compile(mustInfer(t, script, nil)), &fakeRow{})
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return v
}

func chooseRandom[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// isWithin reports whether v is a value of t. findColumns, which may be nil, returns the columns that have a string.
func isWithin(v value.Value, t *types.Type, findColumns func(string) []*catalog.Column) bool {
	isOutside := func(t *types.Type) func(value.Value) bool {
		return func(item value.Value) bool { return !isWithin(item, t, findColumns) }
	}
	if !t.Kinds().Intersects(types.KindOf(v)) || t.Literal() != nil && !value.Equal(*t.Literal(), v) {
		return false
	}
	switch v.Kind() {
	case value.KindString:
		var columns []*catalog.Column
		if findColumns != nil {
			columns = findColumns(v.Text())
		}
		includesColumn := func(recorded []*catalog.Column) bool {
			return slices.ContainsFunc(columns, func(c *catalog.Column) bool { return slices.Contains(recorded, c) })
		}
		// Only a column can supply a string with a colon, so the type must record that column.
		if strings.Contains(v.Text(), ":") && columns != nil && !includesColumn(t.Origins()) && !includesColumn(t.DerivedColumns()) {
			return false
		}
		literals, isClosed := t.Strings()
		return !isClosed || slices.Contains(literals, v.Text()) || includesColumn(t.Origins())
	case value.KindList:
		items, isKnown := t.Items()
		hasItems := slices.EqualFunc(v.Items(), items, func(item value.Value, t *types.Type) bool { return isWithin(item, t, findColumns) })
		return (hasItems || !isKnown) && !slices.ContainsFunc(v.Items(), isOutside(t.Element()))
	case value.KindPair:
		return isWithin(v.Car(), t.Car(), findColumns) && isWithin(v.Cdr(), t.Cdr(), findColumns)
	case value.KindHash, value.KindSet:
		for key, member := range v.Entries() {
			if isOutside(t.Keys().Element())(key) || v.Kind() == value.KindHash && isOutside(t.Values().Element())(member) {
				return false
			}
		}
	default:
	}
	return true
}
