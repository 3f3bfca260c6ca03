package verify

import (
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

func formatValue(v value.Value) string {
	if v.IsNull() {
		return "NULL"
	}
	return v.Preview()
}

// formatColumnValue formats a column's value, or the error of decoding it.
func formatColumnValue(v value.Value, decodeErr error) string {
	if decodeErr != nil {
		return "a value that scripts cannot read"
	}
	return formatValue(v)
}

func formatLookupValue(state rowstate.ValueState) string {
	switch state.Status {
	case rowstate.Known:
		return formatValue(state.Value)
	case rowstate.Failed:
		return "an error"
	}
	return "nothing"
}

func formatContribution(c rowstate.Contribution) string {
	switch {
	case c.Status != rowstate.Known || c.TypeClass == rollup.Pending:
		return "nothing"
	case c.TypeClass == rollup.Failed:
		return "an error"
	case c.Value.IsNull():
		return "a row"
	}
	return formatValue(c.Value)
}

func formatParent(t *plan.Table, key string) string {
	if key == "" {
		return "no row of " + t.String()
	}
	return t.DescribeRow(key)
}

func formatPostings(postings []ledger.Posting) string {
	const maxShown = 3
	if len(postings) == 0 {
		return "nothing"
	}
	var parts []string
	for _, p := range postings[:min(len(postings), maxShown)] {
		parts = append(parts, fmt.Sprintf("%s to %q", formatValue(p.Amount), p.Name))
	}
	if len(postings) > maxShown {
		parts = append(parts, "more")
	}
	return strings.Join(parts, " and ")
}
