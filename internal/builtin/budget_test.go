package builtin_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/value"
)

// loadOverBudgetScripts returns non-terminating scripts. A line of the file is "START | NEXT": x is
// initially START and is set to NEXT in an infinite loop. A line with "||" evaluates NEXT but keeps x.
func loadOverBudgetScripts(t testing.TB) (scripts map[string]string) {
	const loop = `(let* ((grow (lambda (f x n) (foldl (lambda (i x) (f x)) x (range n))))
	                     (shared (lambda (n) (grow (lambda (x) (list x x)) 1 n))))
	                ((lambda (f) (f f %s)) (lambda (f x) (f f %s))))`
	scripts = map[string]string{}
	for _, line := range readCaseLines(t, "testdata/over_budget.txt") {
		start, next, keepsValue := strings.Cut(line, " || ")
		next = "(begin " + next + " x)"
		if !keepsValue {
			start, next, _ = strings.Cut(line, " | ")
		}
		scripts[line] = fmt.Sprintf(loop, start, next)
	}
	return scripts
}

func isOverBudget(err error) bool {
	return errors.Is(err, builtin.ErrSteps) || errors.Is(err, builtin.ErrMemory) || errors.Is(err, builtin.ErrDepth) || errors.Is(err, value.ErrTooDeep)
}

func TestBudgetsStopEveryScript(t *testing.T) {
	for line, script := range loadOverBudgetScripts(t) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := runScript(script, &fakeRow{})
		runtime.ReadMemStats(&after)
		if !isOverBudget(err) {
			t.Errorf("%s returned %v", line, err)
		}
		// This counts garbage too, so the live heap is far smaller.
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 256 {
			t.Errorf("%s allocated %d MiB", line, allocated)
		}
	}
}

// BenchmarkOverBudgetScripts checks the calibration of the step costs: each script should take about
// 100 ms or less.
func BenchmarkOverBudgetScripts(b *testing.B) {
	for line, script := range loadOverBudgetScripts(b) {
		b.Run(line, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := runScript(script, &fakeRow{}); !isOverBudget(err) {
					b.Fatal(err)
				}
			}
		})
	}
}
