package evaluator

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

func TestSteelValues(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/steel-values.jsonl") {
		got, err := eval(c.Expr)
		switch {
		case c.Recursion:
			if problems, ok := errors.AsType[vet.Problems](err); !ok || !strings.Contains(problems[0].Hint, "fold") {
				t.Errorf("%s returned %v, %v; expected a rejection that suggests fold", c.Expr, got, err)
			}
		case c.Error:
			if err == nil || strings.Contains(err.Error(), "unknown name") || strings.Contains(err.Error(), "internal error") {
				t.Errorf("%s returned %v, %v; expected the script's own error", c.Expr, got, err)
			}
		default:
			expected, readErr := syntax.Read(c.Expected)
			if readErr != nil {
				t.Fatal(readErr)
			}
			if err != nil || !value.Equal(got, expected[0].Value()) {
				t.Errorf("%s returned %v, %v; expected %s", c.Expr, got, err, c.Expected)
			}
		}
	}
}

func TestTranscripts(t *testing.T) {
	scripttest.Run(t, "testdata/*.scm", func(script string) string { return formatResult(eval(script)) })
}

// Each example in the manual is vetted, and run if it shows a result.
func TestManual(t *testing.T) {
	sample := map[string]value.Value{
		"qty": value.Int(3), "price": value.Decimal(1999, 2), "Unit Price": value.Decimal(1999, 2),
		"products.tax_rate": value.Decimal(2, 1), "product_id": value.Int(7),
	}
	manual := string(scripttest.Read(t, "../docs/language.md")) + string(scripttest.Read(t, "../docs/sandbox.md"))
	blocks := regexp.MustCompile("(?s)```scheme\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, block := range blocks {
		for _, example := range scripttest.Parse(block[1]) {
			got := ""
			expr, problems := vet.Check(example.Script, vet.Env{Names: getNames(), Types: builtin.Types(), Table: scripttest.Table(t, example.Script)})
			if problems != nil {
				got = formatResult(value.Null, problems)
			} else if example.Expected != "" {
				r := &fakeRow{onInput: func(slot int) (value.Value, error) { return sample[expr.Inputs[slot].Name], nil }}
				got = formatResult(NewUnpooledLease().Run(Compile(expr), r))
			}
			if got != example.Expected {
				t.Errorf("%s\n got: %s\nexpected: %s", example.Script, got, example.Expected)
			}
		}
	}
}

func TestInputsAreReadOnceAndOnlyWhenReached(t *testing.T) {
	var read []int
	r := &fakeRow{onInput: func(slot int) (value.Value, error) {
		read = append(read, slot)
		return value.Int(int64(slot + 1)), nil
	}}
	expectResult(t, NewUnpooledLease(), `(if (has-var? "a") (map (lambda (n) (* n $a $b)) '(1 2 3)) $c)`, r, "(2 4 6)")
	if !slices.Equal(read, []int{0, 1}) {
		t.Errorf("read the slots %v", read)
	}
}

func TestEffectsHappenFromLeftToRight(t *testing.T) {
	r := &fakeRow{}
	expectResult(t, NewUnpooledLease(), `(let ((a (quantity-add "a" 1))) (+ (quantity-subtract "b" 2) (echo a) (quantity-add "c" 3)))`, r, "6")
	if expected := []string{"a 1", "b -2", "echo", "c 3"}; !slices.Equal(r.log, expected) {
		t.Errorf("got %q, expected %q", r.log, expected)
	}
}

func TestRowErrorsPropagate(t *testing.T) {
	cause := &Error{Line: 9, Col: 9, Message: "another script failed"}
	r := &fakeRow{err: cause, onInput: func(int) (value.Value, error) { return value.Null, cause }}
	for _, script := range []string{
		"(list $a)", `(list (has-var? "a"))`, "(list (echo 1))", `(list (quantity-add "a" 1))`, `(list (quantity-balance "a"))`,
		"(list (map echo '(1)))", "(map (lambda (n)\n      $a) '(1))",
	} {
		_, err := NewUnpooledLease().Run(mustCompile(t, script), r)
		if runErr, ok := errors.AsType[*Error](err); !ok || !errors.Is(err, cause) || runErr.Col != 7 {
			t.Errorf("%s returned %v", script, err)
		}
	}
}

func TestAggregateExpressionsRunIndependently(t *testing.T) {
	expr, problems := vet.Check(`(+ $x (steel_related_aggregate "sum" "t" (echo (* $t.a $t.b)) #:where (> $t.b $t.a)))`, vet.Env{Names: getNames()})
	if problems != nil {
		t.Fatal(problems)
	}
	agg, r := expr.Inputs[1].Aggregate, &fakeRow{inputs: []value.Value{value.Int(5), value.Int(4)}}
	got := formatResult(NewUnpooledLease().Run(Compile(agg.Value), r)) + " " + formatResult(NewUnpooledLease().Run(Compile(agg.Where), r))
	if got != "20 #true" {
		t.Errorf("got %s", got)
	}
}

func TestLongestScriptsRun(t *testing.T) {
	for script, expected := range map[string]string{
		"(-> 0" + strings.Repeat(" add1", 13_000) + ")":                                   "13000",
		"(+" + strings.Repeat(" 1", 32_000) + ")":                                         "32000",
		"(let* ((a 0)" + strings.Repeat("(a(+ a 1))", 6000) + ") a)":                      "6000",
		"(cond" + strings.Repeat("(#f 1)", 10_000) + "(else 2))":                          "2",
		"(let ((a 1)) " + strings.Repeat("((fn () ", 98) + "a" + strings.Repeat(")", 197): "1",
	} {
		if got := formatResult(eval(script)); got != expected {
			t.Errorf("%.30s returned %s, expected %s", script, got, expected)
		}
	}
}

// newLineAmountRunner returns a function that computes one invoice line.
func newLineAmountRunner(t testing.TB) func() {
	p, l := mustCompile(t, "(* $qty $price (- 1 $discount))"), NewUnpooledLease()
	r := &fakeRow{inputs: []value.Value{value.Int(3), value.Decimal(1999, 2), value.Decimal(15, 2)}}
	expected := value.Decimal(5097, 2)
	return func() {
		if v, err := l.Run(p, r); err != nil || !value.Identical(value.Round(v, 2, value.HalfUp), expected) {
			t.Fatalf("got %v, %v", v, err)
		}
	}
}

func TestArithmeticDoesNotAllocate(t *testing.T) {
	if allocations := testing.AllocsPerRun(1000, newLineAmountRunner(t)); allocations != 0 {
		t.Errorf("%v allocations a run", allocations)
	}
}

func BenchmarkLineAmount(b *testing.B) {
	run := newLineAmountRunner(b)
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
}

// A vetted script deterministically returns a value or an error, and never panics.
func FuzzRun(f *testing.F) {
	for _, script := range scripttest.Corpus(f, "..") {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		expr, problems := vetForRun(script)
		if problems != nil {
			return
		}
		p, l := Compile(expr), NewUnpooledLease()
		engine, r := l.engine, &fakeRow{inputs: []value.Value{value.Decimal(25, 1), value.String("text")}}
		first, steps := formatResult(l.Run(p, r)), l.Steps()
		if second := formatResult(l.Run(p, r)); second != first || l.Steps() != steps {
			t.Fatalf("got %s in %d steps, then %s in %d", first, steps, second, l.Steps())
		}
		if l.engine != engine {
			t.Fatalf("the engine is dirty: %s", first)
		}
	})
}
