package typecheck_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

const argumentPool = `(list sql-null void #f #t 0 1 2 3 -1 12 2024 0.5 -2/3 "" "ab" "1" "EUR" "UTC" "day" "up" "2024-01-31" "2024" "%Y" "2024 7" "%Y %H" "2024Z" "%Y%z"
	#\a #\1 'up #:at #:profile '() '(1 2) '("a" "b") '(#\a) (list 1 sql-null) (list "a" sql-null) '((1 . 2) ("ab" 3)) '(1 . 2) (list (money-new 1 "EUR"))
	'((((1 . 2) . (3 . 4)) . ((5 . 6) . (7 . 8))) . (((1 . 2) . (3 . 4)) . ((5 . 6) . (7 . 8))))
	(let* ((a '(1 2 3 4)) (b (list a a a a)) (c (list b b b b))) (list c c c c))
	#() #(#\a) (immutable-vector sql-null 1) (hash) (hash 1 "a" "ab" 2) (hashset 1) list < + cons even? string-append
	(money-new 1 "EUR") (today) (make-timestamp 2024 1 1 0 0 0) (to-timestamptz (today)) (make-interval 1 1 0)
	(make-time 8 0 0) (make-range 1 5) (make-range (today) sql-null) "[]")`

// generateArguments mostly chooses values that the parameters accept, so that every function succeeds often.
func generateArguments(random *rand.Rand, f *typecheck.Function, pool []value.Value) []value.Value {
	count := f.MinArgs + random.IntN(3)
	if f.MaxArgs >= 0 && f.Keywords == nil {
		count = min(count, f.MaxArgs)
	}
	args := make([]value.Value, count)
	for i := range args {
		args[i] = chooseRandom(random, pool...)
		for random.IntN(100) > 0 && !f.Params[min(i, len(f.Params)-1)].Kinds.Intersects(types.KindOf(args[i])) {
			args[i] = chooseRandom(random, pool...)
		}
	}
	if f.Keywords != nil && count == f.MaxArgs+2 {
		args[f.MaxArgs] = value.Symbol(chooseRandom(random, "#:at", "#:profile"))
	}
	return args
}

// generateArgumentType returns the code for an argument whose type includes v, from the most precise to the least.
func generateArgumentType(random *rand.Rand, v value.Value, config *typecheck.Config) syntax.Node {
	if v.Kind() == value.KindProcedure {
		return &syntax.Ref{Ident: syntax.Ident{Name: v.Procedure().Name}, Builtin: true}
	}
	exact := types.OfValue(v)
	t := chooseRandom(random, exact, exact, types.Join(exact, types.OfValue(value.List(nil))), types.Of(types.KindOf(v)), types.Of(types.Any))
	config.Inputs = append(config.Inputs, typecheck.Input{Type: t.WithFlags(types.FromRow)})
	return &syntax.Input{Slot: len(config.Inputs) - 1}
}

func isEmptyOrNull(v value.Value) bool {
	return v.IsNull() || v.Kind() == value.KindList && v.Len() == 0
}

// TestSignaturesDescribeTheBuiltins calls each builtin, and compares the outcome with what the checker says of that call.
func TestSignaturesDescribeTheBuiltins(t *testing.T) {
	random, pool := rand.New(rand.NewPCG(1, 2)), append(slices.Clone(mustEvaluate(t, argumentPool).Items()), value.JSONNull)
	for _, sig := range builtin.Signatures() {
		f, successCount := builtin.Types()[sig.Name], 0
		if f == nil || sig.Constant {
			continue
		}
		for attempt := 0; attempt < 400 || successCount == 0 && attempt < 20_000; attempt++ {
			args := generateArguments(random, f, pool)
			v, err := builtin.Lookup(sig.Name).Call(&builtin.Context{Row: &fakeRow{}}, args)
			if err != nil {
				continue
			}
			config := typecheck.Config{Functions: builtin.Types(), Budget: new(typecheck.Budget)}
			call := &syntax.Call{Fn: &syntax.Ref{Ident: syntax.Ident{Name: sig.Name}, Builtin: true}}
			for _, arg := range args {
				call.Args = append(call.Args, generateArgumentType(random, arg, &config))
			}
			result := typecheck.Check(call, config)
			if !isWithin(v, result.Type, nil) {
				t.Fatalf("%s of %v returned %v, which is outside the type %v", sig.Name, args, v, result.Type.Kinds())
			}
			if v.IsNull() {
				continue
			}
			successCount++
			for _, p := range result.Problems {
				if p.Claim == typecheck.Fails && !slices.ContainsFunc(args, isEmptyOrNull) && !callsProcedure(f) || p.Claim == typecheck.NeverTrue && v.Truthy() && !callsProcedure(f) {
					t.Fatalf("%s of %v returned %v, but the checker says: %s", sig.Name, args, v, p.Message)
				}
			}
		}
		if raises := sig.Name == "error" || sig.Name == "error!"; raises != (successCount == 0) {
			t.Errorf("%s succeeded %d times", sig.Name, successCount)
		}
	}
}

// callsProcedure reports whether f takes a procedure. A problem at its call is about that procedure, which it need not call.
func callsProcedure(f *typecheck.Function) bool {
	return slices.ContainsFunc(f.Params, func(p typecheck.Param) bool { return p.Kinds == types.Procedure })
}
