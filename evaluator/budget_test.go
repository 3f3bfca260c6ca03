package evaluator

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/value"
)

type nonTerminatingScript struct {
	name, script string
	expected     error // nil accepts either ErrSteps or ErrMemory
}

func listNonTerminatingScripts() []nonTerminatingScript {
	recurse := func(body string) string { return "((lambda (f) (f f)) (lambda (f) " + body + "))" }
	grow := func(start, next string) string {
		return "((lambda (f) (f f " + start + ")) (lambda (f x) (f f " + next + ")))"
	}
	const shared = "(foldl (lambda (_ x) (list x x)) 0 (range 200))"
	return []nonTerminatingScript{
		{"self-application", recurse("(f f)"), builtin.ErrSteps},
		{"long body", recurse("(and " + strings.Repeat("f ", 20_000) + "(f f))"), builtin.ErrSteps},
		{"long cond", recurse("(cond " + strings.Repeat("(#f 1)", 9000) + "(else (f f)))"), builtin.ErrSteps},
		{"reading", recurse("(or $a (f f))"), builtin.ErrSteps},
		{"posting", recurse(`(quantity-add "a" 1) (f f)`), builtin.ErrSteps},
		{"plugin calls", recurse("(echo 1) (f f)"), builtin.ErrSteps},
		{"recursion", recurse("(+ 1 (f f))"), builtin.ErrDepth},
		{"recursion in nested forms", recurse(strings.Repeat("(list ", 190) + "(f f)" + strings.Repeat(")", 190)), builtin.ErrDepth},
		{"recursion with wide frames", recurse("(list " + strings.Repeat("1 ", 20_000) + "(f f))"), builtin.ErrDepth},
		{"recursion through map", recurse("(map f (list f))"), builtin.ErrDepth},
		{"recursion through apply", recurse("(apply f (list f))"), builtin.ErrDepth},
		{"recursion through sort", recurse("(sort '(1 2) (lambda (a b) (f f)))"), builtin.ErrDepth},
		{"chain of closures", grow("0", "(lambda () x)"), nil},
		{"rest arguments", grow("0", "((lambda all all) x x x x x x x x)"), nil},
		{"growing list", grow("'()", "(cons 1 x)"), nil},
		{"growing integer", grow("3", "(* x x)"), nil},
		{"growing fraction", grow("1/3", "(+ x (/ 1 x))"), nil},
		{"growing string", grow(`"a"`, "(string-append x x)"), nil},
		{"huge power", "(expt 7 1000000000000)", nil},
		{"huge range", "(range 1000000000000)", builtin.ErrMemory},
		{"shared structure returned", shared, builtin.ErrSteps},
		{"shared structure compared", "(equal? " + shared + shared + ")", builtin.ErrSteps},
		{"shared structure printed", "(to-string " + shared + ")", nil},
		{"shared structure sent to a plugin", "(echo " + shared + ") 1", builtin.ErrSteps},
		{"deep data", "(foldl (lambda (_ x) (list x)) 0 (range 100000))", value.ErrTooDeep},
	}
}

func TestBudgetsStopEveryNonTerminatingScript(t *testing.T) {
	l := NewUnpooledLease()
	for _, c := range listNonTerminatingScripts() {
		t.Run(c.name, func(t *testing.T) {
			p, engine := mustCompile(t, c.script), l.engine
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := l.Run(p, &fakeRow{})
			runtime.ReadMemStats(&after)
			isOverBudget := errors.Is(err, builtin.ErrSteps) || errors.Is(err, builtin.ErrMemory)
			if c.expected == nil && !isOverBudget || c.expected != nil && !errors.Is(err, c.expected) {
				t.Errorf("got %v, expected %v", err, c.expected)
			}
			if used := after.TotalAlloc - before.TotalAlloc + after.StackInuse; used > 256<<20 {
				t.Errorf("used %d MiB", used>>20)
			}
			if l.engine != engine || cap(engine.stack) > maxRetainedSlots {
				t.Error("the engine was replaced, or its stack exceeds maxRetainedSlots")
			}
			expectResult(t, l, "(apply + (range 100))", &fakeRow{}, "4950")
		})
	}
}

func BenchmarkNonTerminatingScript(b *testing.B) {
	for _, c := range listNonTerminatingScripts() {
		b.Run(c.name, func(b *testing.B) {
			p, l := mustCompile(b, c.script), NewUnpooledLease()
			for b.Loop() {
				if _, err := l.Run(p, &fakeRow{}); err == nil {
					b.Fatal("the script finished")
				}
			}
		})
	}
}
