package script

import (
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/vet"
)

// GetRollupKind returns what package rollup needs to know of an aggregate.
func GetRollupKind(a *vet.Aggregate) rollup.Kind {
	return rollup.Kind{Op: a.Op, Grouped: a.GroupBy != nil, ValueOrder: a.ValueOrder, GroupOrder: a.GroupOrder,
		OfIntervals:     a.Op == rollup.Sum && a.Value.Type.Is(types.Interval),
		HasIntervalKeys: a.GroupBy != nil && a.GroupBy.Type.MayContain(types.Interval|types.Range)}
}

// ListPostingRules returns the distinct values of the script's vet.Expr.AccountRules, sorted.
func (b *Bound) ListPostingRules() []string {
	if b.Expr == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(maps.Values(b.Expr.AccountRules)))
}

// assignBalanceRules fills in each script's BalanceRules.
func assignBalanceRules(all []*Bound) {
	for _, poster := range all {
		rules := poster.ListPostingRules()
		if len(rules) == 0 {
			continue
		}
		for _, reader := range all {
			for _, e := range reader.Exprs() {
				for _, profile := range e.Balances {
					if poster.PostsTo(reader, profile) {
						reader.addBalanceRules(profile, rules)
					}
				}
			}
		}
	}
}

func (b *Bound) addBalanceRules(profile string, rules []string) {
	if b.BalanceRules == nil {
		b.BalanceRules = map[string][]string{}
	}
	b.BalanceRules[profile] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.BalanceRules[profile], rules))))
}

// checkProfileEquality rejects a profile from a column whose equal values would name several profiles.
// A primary key has one spelling of each value.
func (b *Bound) checkProfileEquality() {
	for _, in := range b.Tenant.Inputs {
		table := b.Table
		if len(in.Path) > 0 {
			table = in.Path[len(in.Path)-1].Parent
		}
		if in.Column != nil && ordering.HasLooseEquality(in.Column) && (len(table.Key) > 1 || table.Key[0] != in.Column) {
			b.AddProblem("Use a generated column that holds its lower(), with a deterministic collation.",
				"the profile comes from column %s, whose values can be equal and yet differ", in.Column.Name)
		}
	}
}
