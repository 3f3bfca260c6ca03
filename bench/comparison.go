package main

import (
	"fmt"
	"slices"
	"strings"
)

// comparison is one metric of this tree beside the baseline, with a value of each for every round.
type comparison struct {
	label, unit            string
	values, baselineValues []float64
}

// compareRounds pairs the results of the two builds by label. A result that is repeated for several peers counts once.
func compareRounds(currentRounds, baselineRounds [][]result) (comparisons []comparison) {
	for _, r := range currentRounds[0] {
		if slices.ContainsFunc(comparisons, func(c comparison) bool { return c.label == r.label }) {
			continue
		}
		c := comparison{label: r.label, unit: r.unit, values: listValues(currentRounds, r.label), baselineValues: listValues(baselineRounds, r.label)}
		if len(c.baselineValues) == len(c.values) {
			comparisons = append(comparisons, c)
		}
	}
	return comparisons
}

// listValues returns the value of the result with this label in each round that has it.
func listValues(rounds [][]result, label string) (values []float64) {
	for _, round := range rounds {
		if i := slices.IndexFunc(round, func(r result) bool { return r.label == label }); i >= 0 {
			values = append(values, round[i].value)
		}
	}
	return values
}

// isHigherBetter is true for a rate. Every other unit is a cost.
func (c comparison) isHigherBetter() bool { return strings.HasSuffix(c.unit, "/s") }

// listRatios returns this tree's value divided by the baseline's for each round. Two zeros give 1.
func (c comparison) listRatios() []float64 {
	ratios := make([]float64, len(c.values))
	for i, value := range c.values {
		ratios[i] = 1
		if value != c.baselineValues[i] {
			ratios[i] = value / c.baselineValues[i]
		}
	}
	return ratios
}

// formatCells returns a row of the comparison table. The outcome is better or worse only if every round agrees.
func (c comparison) formatCells() []string {
	ratios := c.listRatios()
	lowest := slices.Min(ratios)
	highest := slices.Max(ratios)
	direction := "lower"
	isBetter, isWorse := highest < 1, lowest > 1
	if c.isHigherBetter() {
		direction = "higher"
		isBetter, isWorse = isWorse, isBetter
	}
	outcome := "mixed"
	switch {
	case isBetter:
		outcome = "better"
	case isWorse:
		outcome = "worse"
	case lowest == highest:
		outcome = "equal"
	}
	return []string{
		c.label, formatNumber(median(c.values)) + " " + c.unit, formatNumber(median(c.baselineValues)) + " " + c.unit,
		fmt.Sprintf("%.2fx", median(ratios)), fmt.Sprintf("%.2f to %.2f", lowest, highest), direction, outcome,
	}
}

func (b *bench) printComparisons() {
	if len(b.comparisons) == 0 {
		return
	}
	fmt.Printf("\nThe ratio is this tree divided by %s, as the median over the rounds. The outcome is better or worse only if every round agrees.\n", b.baseline.name)
	fmt.Printf("\n| Work | This tree | %s | Ratio | Range | Better is | Outcome |\n| --- | --- | --- | --- | --- | --- | --- |\n", b.baseline.name)
	for _, c := range b.comparisons {
		fmt.Println("|", strings.Join(c.formatCells(), " | "), "|")
	}
}
