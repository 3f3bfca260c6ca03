package typecheck_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

var scriptCount = flag.Int("scripts", 6000, "the number of scripts that TestSoundness generates")

// sampleValues has values of each column type. Each text column has strings of its own, with a colon.
var sampleValues = map[string]string{
	"integer": "0 1 -3", "numeric": "0 2.5", "boolean": "#t #f", "state": `"draft" "paid" "void"`, "size": `"small" "large"`,
	"text": `"name:a" "name:b"`, "character varying(3)": `"c:a"`, "citext": `"email:a"`,
	"date": "(make-date 2024 1 31) (today)", "timestamp": "(to-timestamp (today))", "timestamptz": "(to-timestamptz (today))",
	"jsonb": `1 "paid" #f '(1 "a") (hash "paid" 1)`, "text[]": `'() '("tag:a" "tag:b") (list "tag:a" sql-null) '(("tag:a"))`,
	"integer[]": `'() '(1 2) '(0) (list 1 sql-null) '((1) (2))`, "state[]": `'("draft" "paid")`,
}

// instrument returns e with each node that is not a function wrapped in a call (observe INDEX NODE), and the nodes by index.
func instrument(e *vet.Expr) (*vet.Expr, []syntax.Node) {
	var nodes []syntax.Node
	var wrap func(syntax.Node) syntax.Node
	wrap = func(n syntax.Node) syntax.Node {
		index := &syntax.Const{Value: value.Int(int64(len(nodes)))}
		nodes = append(nodes, n)
		observe := &syntax.Ref{Ident: syntax.Ident{Name: "observe"}, Builtin: true}
		return &syntax.Call{Fn: observe, Args: []syntax.Node{index, syntax.Scope{}.Rewrite(n, wrap)}}
	}
	plugins := map[string]vet.Signature{"observe": {Name: "observe", MaxArgs: -1}, "plugin": {Name: "plugin", MaxArgs: -1}}
	return &vet.Expr{Code: wrap(e.Code), Inputs: e.Inputs, Plugins: plugins}, nodes
}

// testRun is one run of a script on a row.
type testRun struct {
	expr     *vet.Expr
	inputs   []value.Value
	observed map[syntax.Node][]value.Value
}

func (tr *testRun) findColumns(text string) (columns []*catalog.Column) {
	for slot, in := range tr.expr.Inputs {
		if strings.Contains(tr.inputs[slot].String(), `"`+text+`"`) {
			columns = append(columns, in.Column)
		}
	}
	return columns
}

// hasArgument reports whether a value that was passed to the call n satisfies test.
func (tr *testRun) hasArgument(n syntax.Node, test func(value.Value) bool) bool {
	return slices.ContainsFunc(n.(*syntax.Call).Args, func(arg syntax.Node) bool { return slices.ContainsFunc(tr.observed[arg], test) })
}

// contradicts reports whether the run disproves p, by the value v of its node.
func (tr *testRun) contradicts(p typecheck.Problem, v value.Value) bool {
	isEmpty := func(v value.Value) bool { return v.Kind() == value.KindList && v.Len() == 0 }
	switch p.Claim {
	case typecheck.Fails:
		// A function such as map succeeds if it makes no call, or if NULL passes through each.
		hasNullItem := func(v value.Value) bool {
			return v.Kind() == value.KindList && (slices.ContainsFunc(v.Items(), value.Value.IsNull) || v.Len() == 1 && isCallOf(p.Node, "sort"))
		}
		return !v.IsNull() && !tr.hasArgument(p.Node, isEmpty) && !tr.hasArgument(p.Node, hasNullItem)
	case typecheck.AlwaysTrue:
		return !v.Truthy()
	case typecheck.NeverTrue:
		return v.Truthy()
	case typecheck.NeverMatches:
		hasAbsent := func(v value.Value) bool {
			return strings.Contains(v.String(), "sql-null") || strings.Contains(v.String(), "#<void>")
		}
		return isCallOf(p.Node, "equal?", "string=?") && v.Truthy() && !tr.hasArgument(p.Node, hasAbsent)
	default:
		return false
	}
}

func isCallOf(n syntax.Node, functions ...string) bool {
	ref, ok := n.(*syntax.Call).Fn.(*syntax.Ref)
	return ok && slices.Contains(functions, ref.Name)
}

// TestSoundness runs generated scripts on generated rows. Each value must be within its inferred type,
// and no value may contradict a problem that the checker reports.
func TestSoundness(t *testing.T) {
	random, table, lease := rand.New(rand.NewPCG(1, 2)), scripttest.Table(t, "; on invoices"), evaluator.NewUnpooledLease()
	samples := map[string][]value.Value{}
	for declared, values := range sampleValues {
		samples[declared] = mustEvaluate(t, "(list "+values+")").Items()
	}
	resultCount, failureCount, constantCount := 0, 0, 0
	for range *scriptCount {
		script := generateScript(random)
		expr := mustInfer(t, script, table)
		config := typecheck.Config{Functions: builtin.Types(), Budget: new(typecheck.Budget)}
		for _, in := range expr.Inputs {
			config.Inputs = append(config.Inputs, typecheck.Input{Name: in.Name, Type: in.Type})
		}
		problems := typecheck.Check(expr.Code, config).Problems
		instrumented, nodes := instrument(expr)
		program := evaluator.Compile(instrumented)
		for range 6 {
			tr := testRun{expr: expr, observed: map[syntax.Node][]value.Value{}}
			for _, in := range expr.Inputs {
				v := chooseRandom(random, samples[in.Column.Type.Declared]...)
				if random.IntN(5) == 0 && (!in.Column.NotNull || len(in.Path) > 0) {
					v = value.Null
				}
				tr.inputs = append(tr.inputs, v)
			}
			v, err := lease.Run(program, &fakeRow{inputs: tr.inputs, onCall: func(function string, args []value.Value) value.Value {
				if index, _ := args[0].Int64(); function == "observe" {
					tr.observed[nodes[index]] = append(tr.observed[nodes[index]], args[1])
				}
				return args[len(args)-1]
			}})
			if err == nil {
				resultCount++
				if !isWithin(v, expr.Type, tr.findColumns) {
					t.Fatalf("%s\ngave %v for %v, which is outside the type %v", script, v, tr.inputs, expr.Type.Kinds())
				}
			}
			tr.checkAccounts(t, script)
			for _, p := range problems {
				switch {
				case p.Claim == typecheck.Fails && strings.Contains(script, "shared"):
					continue // the claim is about one of the calls of that lambda
				case p.Claim == typecheck.Fails && err != nil && len(tr.observed[p.Node]) == 0:
					failureCount++
				case p.Claim != typecheck.Fails:
					constantCount += len(tr.observed[p.Node])
				}
				if index := slices.IndexFunc(tr.observed[p.Node], func(v value.Value) bool { return tr.contradicts(p, v) }); index >= 0 {
					t.Fatalf("%s\nat %v the checker says: %s\nbut the value is %v for %v", script, p.Node.Position(), p.Message, tr.observed[p.Node][index], tr.inputs)
				}
			}
		}
	}
	t.Logf("%d results, %d predicted failures, %d values of constant tests", resultCount, failureCount, constantCount)
	if min(resultCount/10, failureCount, constantCount) < *scriptCount/10 {
		t.Error("too few cases were checked")
	}
}

func (tr *testRun) checkAccounts(t *testing.T, script string) {
	syntax.Walk(tr.expr.Code, func(n syntax.Node) {
		call, isCall := n.(*syntax.Call)
		if !isCall {
			return
		}
		ref, _ := call.Fn.(*syntax.Ref)
		if ref == nil || !ref.Builtin || builtin.Types()[ref.Name] == nil || !builtin.Types()[ref.Name].TakesAccount {
			return
		}
		account := tr.expr.Accounts[ref]
		for _, v := range tr.observed[call.Args[0]] {
			if !isWithin(v, account, tr.findColumns) {
				t.Fatalf("%s\nthe account %v at %v is outside the type %v", script, v, call.Pos, account.Kinds())
			}
		}
	})
}
