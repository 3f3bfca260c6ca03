package vet

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
)

var operations = []string{"sum", "avg", "min", "max", "count", "count-distinct", "any", "all", "list"}

// bindAggregate binds a call of one of the three functions over child rows.
func (b *binder) bindAggregate(call *syntax.Call, function string, args, named []syntax.Node) syntax.Node {
	if b.outer != nil {
		b.addProblem(call, "an aggregate cannot hold another", "store the inner one in a column of the child table, and aggregate that")
		return call
	}
	agg, tableArg, valueArg := &Aggregate{Op: "rows"}, args[0], syntax.Node(nil)
	switch function {
	case fnExists:
		agg.Op = "exists"
	case fnAggregate:
		agg.Op = b.bindOperation(args[0])
		tableArg = args[1]
		valueArg = args[2]
	}
	table, ok := b.requireLiteral(tableArg, "the table of "+function)
	if !ok {
		return call
	}
	via, ok := b.bindVia(agg, tableArg, table, findKeywordArgument(named, keyVia))
	if !ok {
		return call
	}
	if b.renamer != nil {
		b.renamer.renameAggregate(agg.Via, tableArg, findKeywordArgument(named, keyVia))
	}
	where := findKeywordArgument(named, keyWhere)
	if _, isString := asStringLiteral(where); isString {
		b.addProblem(where, keyWhere+" takes a test, and a string is always true", fmt.Sprintf("write a test such as (> $%s.qty 0)", syntax.FormatForMessage(table)))
		where = nil
	}
	key := agg.Op + "(" + via
	bind := func(code syntax.Node) *Expr {
		key += ";"
		if code == nil {
			return nil
		}
		e := b.bindChildExpression(agg.Via, table, code)
		key += e.Canonical
		return e
	}
	agg.Value = bind(valueArg)
	agg.Where = bind(where)
	agg.GroupBy = bind(findKeywordArgument(named, keyGroupBy))
	return b.addInput(call, key+")", Input{Name: agg.describe(table), Aggregate: agg})
}

func (b *binder) bindOperation(n syntax.Node) string {
	op, ok := b.requireLiteral(n, "the operation of "+fnAggregate)
	if ok && !slices.Contains(operations, op) {
		b.addProblem(n, "unknown aggregate "+syntax.FormatForMessage(op), getOperationHint(op))
	}
	return op
}

// bindVia sets the foreign key by which the child table points to the script's own, and returns its canonical name.
func (b *binder) bindVia(agg *Aggregate, at syntax.Node, table string, via syntax.Node) (canonical string, ok bool) {
	name := ""
	if via != nil {
		name, ok = b.requireLiteral(via, keyVia)
		if !ok {
			return "", false
		}
	}
	if b.Table == nil {
		return fmt.Sprintf("%q:%q", name, table), true
	}
	all := findChildKeys(b.Table, table)
	if len(all) == 0 {
		b.addProblem(at, fmt.Sprintf("no table %s has a foreign key to %s", syntax.FormatForMessage(table), b.Table), getChildTableHint(b.Table, table))
		return "", false
	}
	keys := all
	if via != nil {
		declared := slices.DeleteFunc(slices.Clone(b.Table.Children), func(fk *catalog.ForeignKey) bool { return !isNamed(fk.Child, table) })
		at = via
		keys = findKeysByName(declared, name, nil)
	}
	var err *bindError
	switch {
	case len(keys) == 0:
		err = &bindError{fmt.Sprintf("%s has no foreign key %s to %s", table, syntax.FormatForMessage(name), b.Table), suggestNearest(name, listDistinctKeyNames(all), "use one of "+formatChoices(listDistinctKeyNames(all)))}
	case slices.ContainsFunc(keys, func(fk *catalog.ForeignKey) bool { return fk.Child != keys[0].Child }):
		err = &bindError{table + " is ambiguous: several schemas have such a table", fmt.Sprintf("qualify it, as in %q", listTableNames(keys[0].Child)[0])}
	case len(keys) > 1:
		err = &bindError{fmt.Sprintf("%s has %d foreign keys to %s", table, len(keys), b.Table), "choose with " + keyVia + ": " + formatChoices(listDistinctKeyNames(keys))}
	default:
		agg.Via = keys[0]
		err = checkReadable(b.Table, keys[0].Child)
	}
	if err != nil {
		b.addProblem(at, err.message, err.hint)
		return "", false
	}
	return formatCanonicalKey(agg.Via), true
}

func getChildTableHint(t *catalog.Table, name string) string {
	if len(findParentKeys(t, name)) > 0 {
		return "that is a parent: read it with " + formatColumnRef(name+".column")
	}
	if len(t.Children) == 0 {
		return "declare one with ALTER TABLE ... ADD FOREIGN KEY"
	}
	var children []string
	for _, fk := range t.Children {
		children = append(children, fk.Child.String())
	}
	children = slices.Compact(slices.Sorted(slices.Values(children)))
	return suggestNearest(name, children, "its child tables are "+formatChoices(children))
}

// bindChildExpression binds code to the child row. A string is the name of a column.
func (b *binder) bindChildExpression(via *catalog.ForeignKey, table string, code syntax.Node) *Expr {
	inner := newBinder(b.expr.Source, Env{Names: b.Names}, b.report)
	inner.outer = b
	inner.childName = table
	inner.renamer = b.renamer
	if via != nil {
		inner.Table = via.Child
	}
	return inner.bindExpression(code)
}

// describe names the aggregate for messages: sum(lines.net), rows(lines where ...).
func (a *Aggregate) describe(table string) string {
	label := func(e *Expr, fallback string) string {
		if in, ok := e.Code.(*syntax.Input); ok && !in.Present && len(e.Inputs) == 1 {
			return e.Inputs[0].Name
		}
		return fallback
	}
	text := table
	if a.Value != nil {
		text = label(a.Value, "... of "+table)
	}
	if a.Where != nil {
		text += " where " + label(a.Where, "...")
	}
	if a.GroupBy != nil {
		text += " by " + label(a.GroupBy, "...")
	}
	return a.Op + "(" + text + ")"
}
