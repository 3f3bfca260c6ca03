package vet

import (
	"encoding/json"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/syntax"
)

const comparisonHint = "name one column directly, or give the columns the same type and collation"

// deriveComparisons sets how the aggregates of e compare strings, and how its postings compare accounts.
func deriveComparisons(e *Expr, env Env, r *report) {
	for _, in := range e.Inputs {
		if in.Aggregate == nil || in.Aggregate.Via == nil {
			continue
		}
		if err := deriveOrders(in.Aggregate); err != nil {
			r.add(StageTypes, syntax.Pos{Line: in.Line, Col: in.Col}, fmt.Sprintf("%s cannot be compared: %v", in.Name, err), comparisonHint)
		}
	}
	for ref, account := range e.Accounts {
		if !env.Types[ref.Name].HasEffect {
			continue // A balance is read under the rules of the scripts that post.
		}
		order, err := ordering.ForEquality(account)
		if err != nil {
			r.add(StageTypes, ref.Pos, fmt.Sprintf("the account of %s cannot be compared: %v", ref.Name, err), comparisonHint)
		} else if order != nil {
			if e.AccountRules == nil {
				e.AccountRules = map[*syntax.Ref]string{}
			}
			rule, _ := json.Marshal(order) // Marshal cannot fail: an Order has only strings and booleans.
			e.AccountRules[ref] = string(rule)
		}
	}
}

func deriveOrders(a *Aggregate) (err error) {
	defaultCollation := a.Via.Child.DefaultCollation
	switch a.Op {
	case "min", "max":
		a.ValueOrder, err = ordering.ForSorting(a.Value.Type, defaultCollation)
	case "count-distinct":
		a.ValueOrder, err = ordering.ForEquality(a.Value.Type)
	}
	if err == nil && a.GroupBy != nil {
		a.GroupOrder, err = ordering.ForSorting(a.GroupBy.Type, defaultCollation)
	}
	return err
}
