package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func newTestBench() *bench {
	return &bench{options: options{rounds: 3}, current: &build{name: "tree"}, baseline: &build{name: "base"}}
}

func TestSteadyDriftFavoursNeitherBuild(t *testing.T) {
	b := newTestBench()
	var order []string
	err := b.runScenario(t.Context(), scenario{measure: func(p *pass, _ context.Context) error {
		order = append(order, p.build.name)
		p.report(result{label: "work", unit: "ms", value: float64(100 + len(order))})
		return nil
	}})
	if expected := strings.Fields("base tree tree base base tree tree base"); err != nil || !slices.Equal(order, expected) {
		t.Fatalf("got the order %v and %v, expected %v", order, err, expected)
	}
	if cells := b.comparisons[0].formatCells(); cells[3] != "1.00x" || cells[6] != "mixed" {
		t.Errorf("got %v, expected the ratio 1.00x and the outcome mixed", cells)
	}
}

func TestOutcomeFollowsTheUnit(t *testing.T) {
	for _, c := range []struct {
		unit            string
		value, baseline float64
		expected        string
	}{
		{"tx/s", 2, 1, "higher better"}, {"tx/s", 1, 2, "higher worse"},
		{"s", 2, 1, "lower worse"}, {"s", 1, 2, "lower better"},
		{"allocations", 0, 0, "lower equal"}, {"allocations", 1, 0, "lower worse"},
	} {
		cells := comparison{unit: c.unit, values: []float64{c.value}, baselineValues: []float64{c.baseline}}.formatCells()
		if actual := strings.Join(cells[5:], " "); actual != c.expected {
			t.Errorf("%+v: got %s", c, actual)
		}
	}
}

func TestBaselineFailureKeepsTheCurrentResults(t *testing.T) {
	b := newTestBench()
	err := b.runScenario(t.Context(), scenario{measure: func(p *pass, _ context.Context) error {
		if p.build == b.baseline {
			return errors.New("unsupported")
		}
		p.report(result{label: "work", unit: "ms", value: 1})
		return nil
	}})
	if err == nil || len(b.results) != 1 || len(b.comparisons) != 0 {
		t.Errorf("got %v, the results %v and the comparisons %v", err, b.results, b.comparisons)
	}
}
