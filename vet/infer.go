package vet

import (
	"slices"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/types"
)

// checkTypes infers the types of e and its inputs, and reports type errors. target may be nil.
func checkTypes(e *Expr, target typecheck.Target, env Env, r *report) {
	inputs := make([]typecheck.Input, len(e.Inputs))
	for i := range e.Inputs {
		in := &e.Inputs[i]
		in.Type = inferInput(in, env, r)
		inputs[i] = typecheck.Input{Name: in.describe(), Type: in.Type, IsKey: isKey(e.table, in)}
	}
	result := typecheck.Check(e.Code, typecheck.Config{Functions: env.Types, Inputs: inputs, Target: target, Budget: &r.typeBudget})
	e.Type = result.Type
	e.Accounts = result.Accounts
	if env.AllowsTypeErrors {
		deriveComparisons(e, env, &report{})
		return
	}
	deriveComparisons(e, env, r)
	for _, p := range result.Problems {
		switch {
		case r.isFull():
			return
		case p.Labels != nil:
			r.add(StageTypes, p.Position(), p.Message, getLabelHint(p.Label, p.Labels))
		case p.MayBeInfix:
			r.addInfix(StageTypes, p.Position(), p.Message, p.Hint)
		default:
			r.add(StageTypes, p.Position(), p.Message, p.Hint)
		}
	}
}

func getLabelHint(label string, labels []string) string {
	all := "its labels are " + formatChoices(labels)
	if nearest := suggestNearest(label, labels, ""); nearest != "" {
		return nearest + " " + all
	}
	return all
}

// describe names the input for a message.
func (in *Input) describe() string {
	if in.Aggregate != nil {
		return in.Name
	}
	return syntax.FormatForMessage("$" + in.Name)
}

// isKey reports whether in, which starts at table, is a column of a primary or a foreign key.
func isKey(table *catalog.Table, in *Input) bool {
	if in.Column == nil {
		return false
	}
	if len(in.Path) > 0 {
		table = in.Path[len(in.Path)-1].Parent
	}
	hasColumn := func(fk *catalog.ForeignKey) bool { return slices.Contains(fk.Columns, in.Column) }
	return slices.Contains(table.Key, in.Column) || slices.ContainsFunc(table.Parents, hasColumn)
}

func inferInput(in *Input, env Env, r *report) *types.Type {
	switch {
	case in.Aggregate != nil:
		return inferAggregate(in.Aggregate, env, r)
	case in.Column == nil:
		return types.Of(types.Any).WithFlags(types.FromRow)
	case len(in.Path) > 0 || env.IgnoresNotNull:
		// Even over NOT NULL keys the parent may be missing, since a constraint may be NOT VALID or disabled.
		return types.Join(types.OfColumn(in.Column), types.Of(types.Null))
	}
	return types.OfColumn(in.Column)
}

// operandDescriptions describes types.GetOperandKinds for the operations that do not accept every value.
var operandDescriptions = map[string]string{
	"sum": "a number, money or an interval", "avg": "a number, money or an interval", "any": "a boolean", "all": "a boolean",
	"min": "a value that has an order", "max": "a value that has an order", "list": "data", "count-distinct": "data",
}

func inferAggregate(a *Aggregate, env Env, r *report) *types.Type {
	var operand *types.Type
	if a.Value != nil {
		accepted := typecheck.Param{Kinds: types.GetOperandKinds(a.Op), Noun: operandDescriptions[a.Op]}
		checkTypes(a.Value, typecheck.KindsTarget{Name: "the aggregate " + strconv.Quote(a.Op), Param: accepted}, env, r)
		operand = a.Value.Type
	}
	if a.Where != nil {
		checkTypes(a.Where, typecheck.TestTarget{Name: keyWhere}, env, r)
	}
	result := types.OfAggregate(a.Op, operand)
	if a.GroupBy == nil {
		return result
	}
	checkTypes(a.GroupBy, typecheck.KindsTarget{Name: keyGroupBy, Param: typecheck.Param{Kinds: ^types.Procedure, Noun: "data"}}, env, r)
	return types.OfGroups(a.GroupBy.Type, result)
}
