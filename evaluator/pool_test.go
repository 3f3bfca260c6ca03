package evaluator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
)

func acquireLease(t *testing.T, p *Pool) *Lease {
	t.Helper()
	l, err := p.Lease(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Release)
	return l
}

func expectStats(t *testing.T, p *Pool, expected Stats) {
	t.Helper()
	if got := p.Stats(); got != expected {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
}

// newCallbackRow returns a row that calls f whenever a script reads an input.
func newCallbackRow(f func()) *fakeRow {
	return &fakeRow{onInput: func(int) (value.Value, error) {
		f()
		return value.Int(1), nil
	}}
}

func TestEachRunStartsWithResetState(t *testing.T) {
	l := NewUnpooledLease()
	expectResult(t, l, "(let ((a $x)) (* a 2))", &fakeRow{inputs: []value.Value{value.Int(21)}}, "42")
	steps := l.Steps()
	if stack := l.engine.stack; slices.ContainsFunc(stack[:cap(stack)], value.Value.Truthy) || l.engine.run.Row != nil {
		t.Error("the engine still holds the row or its values")
	}
	expectResult(t, l, "(let ((a $x)) (* a 2))", &fakeRow{inputs: []value.Value{value.Int(4)}}, "8")
	if steps == 0 || l.Steps() != steps {
		t.Errorf("the same work took %d steps, then %d", steps, l.Steps())
	}
}

func TestPrecisionNeverLeaks(t *testing.T) {
	l := NewUnpooledLease()
	for _, script := range []string{"(set-precision 1)", "(set-precision 1) (/ 1 0)", "(set-precision 1) $crash"} {
		engine := l.engine
		result := formatResult(l.Run(mustCompile(t, script), newCallbackRow(func() { panic("bug") })))
		if _, set := engine.run.Precision(); set {
			t.Errorf("%s (%s) left its precision behind", script, result)
		}
		expectResult(t, l, "(decimal-div 1 8)", &fakeRow{}, "0.125")
	}
}

func TestPoolLeasesAtMostSixteenEngines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool()
		var last *Lease
		for range 16 {
			last = acquireLease(t, p)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := p.Lease(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a seventeenth lease returned %v", err)
		}
		// An unpooled lease runs while the pool is exhausted, and does not change its Stats.
		bulk := NewUnpooledLease()
		expectResult(t, bulk, "(+ 1 2)", &fakeRow{}, "3")
		bulk.Release()
		expectStats(t, p, Stats{Leased: 16, Created: 16})

		engine := last.engine
		time.AfterFunc(time.Minute, last.Release)
		if acquireLease(t, p).engine != engine {
			t.Error("the waiter did not get the engine that was released")
		}
		expectStats(t, p, Stats{Leased: 16, Created: 16})
	})
}

func TestEngineIsReplacedAfterTenThousandRuns(t *testing.T) {
	p, program := NewPool(), mustCompile(t, "1")
	for _, runs := range []int{5000, 4999} { // the count belongs to the engine, not to the lease
		l := acquireLease(t, p)
		for range runs {
			if _, err := l.Run(program, &fakeRow{}); err != nil {
				t.Fatal(err)
			}
		}
		l.Release()
	}
	expectStats(t, p, Stats{Idle: 1, Created: 1})
	l := acquireLease(t, p)
	old := l.engine
	expectResult(t, l, "1", &fakeRow{}, "1")
	expectStats(t, p, Stats{Leased: 1, Created: 2, Retired: 1})
	if l.engine == old {
		t.Error("the lease kept its engine")
	}
}

// No script can modify an engine's state, so the row's callback simulates a faulty builtin.
func TestDirtyEngineIsDiscarded(t *testing.T) {
	for name, corruptEngine := range map[string]func(*engine){
		"rebound global": func(e *engine) {
			g := globals{slices.Clone(e.globals.builtins), e.globals.slots}
			g.builtins[g.slots["+"]] = g.builtins[g.slots["-"]]
			e.globals = &g
		},
		"nonzero register": func(e *engine) { e.top = 7 },
	} {
		t.Run(name, func(t *testing.T) {
			p := NewPool()
			l := acquireLease(t, p)
			expectResult(t, l, "$x", newCallbackRow(func() { corruptEngine(l.engine) }), "1")
			expectResult(t, l, "(+ 5 3)", &fakeRow{}, "8")
			expectStats(t, p, Stats{Leased: 1, Created: 2, Discarded: 1})
		})
	}
}

func TestPanicEndsOnlyItsRun(t *testing.T) {
	p := NewPool()
	l := acquireLease(t, p)
	panickedEngine := l.engine
	got := formatResult(l.Run(mustCompile(t, "(map (lambda (n) $x) '(1))"), newCallbackRow(func() { panic("bug") })))
	if got != "error 1:1 internal error: bug" || panickedEngine.run.Row != nil {
		t.Errorf("got %s, and the row is %v", got, panickedEngine.run.Row)
	}
	expectResult(t, l, "$x", &fakeRow{inputs: []value.Value{value.Int(2)}}, "2")
	expectStats(t, p, Stats{Leased: 1, Created: 2, Discarded: 1})
}

func TestRowIsRestoredAfterANestedRun(t *testing.T) {
	l := NewUnpooledLease()
	outer := newCallbackRow(func() {
		expectResult(t, l, "(get-precision)", &fakeRow{}, "#false")
		if _, err := l.Run(mustCompile(t, "(set-precision 0) $x"), newCallbackRow(func() { panic("bug") })); err == nil {
			t.Error("the nested run did not fail")
		}
	})
	expectResult(t, l, `(set-precision 2) (let ((a 2)) (list $x a (quantity-add "outer" (decimal-div 2 3))))`, outer, "(1 2 0.67)")
	if !slices.Equal(outer.log, []string{"outer 0.67"}) {
		t.Errorf("the outer row saw %q", outer.log)
	}
}

func TestReleasedLeaseCannotRun(t *testing.T) {
	p := NewPool()
	l := acquireLease(t, p)
	l.Release()
	l.Release()
	expectStats(t, p, Stats{Idle: 1, Created: 1})
	if got := formatResult(l.Run(mustCompile(t, "1"), &fakeRow{})); !strings.Contains(got, "released") {
		t.Errorf("got %s", got)
	}
}

func TestGoroutinesShareAProgram(t *testing.T) {
	p, program := NewPool(), mustCompile(t, "(apply + (map (lambda (n) (* n $x)) '(1 2 3)))")
	var wg sync.WaitGroup
	for x := range int64(40) {
		wg.Go(func() {
			l, err := p.Lease(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			defer l.Release()
			for range 100 {
				if v, err := l.Run(program, &fakeRow{inputs: []value.Value{value.Int(x)}}); err != nil || !value.Equal(v, value.Int(6*x)) {
					t.Errorf("%d returned %v, %v", x, v, err)
				}
			}
		})
	}
	wg.Wait()
	if stats := p.Stats(); stats.Leased != 0 || stats.Created > 16 {
		t.Errorf("got %+v", stats)
	}
}
