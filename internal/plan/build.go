package plan

import (
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

type builder struct {
	plan          *Plan
	cellsByColumn map[*catalog.Column]*Cell
	plugins       *plugin.Set
}

// New returns the plan of scripts that have no problems. plugins may be nil.
func New(scripts []*script.Bound, plugins *plugin.Set) *Plan {
	p := &Plan{}
	b := builder{plan: p, cellsByColumn: map[*catalog.Column]*Cell{}, plugins: plugins}
	for _, bound := range scripts {
		b.addCell(bound)
	}
	for _, c := range p.Cells {
		b.compileCell(c)
	}
	p.analyzeGraph()
	for _, t := range p.Tables {
		b.addCycleMarkers(t)
		t.sortCells()
	}
	p.sortTables()
	p.markHistory()
	for _, t := range p.Tables {
		b.addDerivation(t)
		b.addInputFields(t)
	}
	p.markTestColumns()
	return p
}

func (b *builder) addCell(bound *script.Bound) {
	t := b.getTable(bound.Table)
	c := &Cell{Node: Node{Table: t}, Bound: bound, Column: -1, PropagatedErr: errors.New(bound.String() + " has an error"), testNode: Node{Table: t}}
	if bound.Column != nil {
		c.Column = t.Read(bound.Column)
		c.TypeHash = hashToUint32(encodeJSON(bound.Column.Type.Name, bound.Column.Type.Typmod, bound.Column.Type.Labels, bound.Column.Type.Elem))
		b.cellsByColumn[bound.Column] = c
		t.WriteHasSideEffects = t.WriteHasSideEffects || hasDependentColumn(bound.Table, bound.Column)
	}
	t.Cells = append(t.Cells, c)
	b.plan.Cells = append(b.plan.Cells, c)
}

func (b *builder) compileCell(c *Cell) {
	bound := c.Bound
	c.Script = b.compileExpr(&c.Node, bound.Expr)
	c.Test = b.compileExpr(&c.testNode, bound.Frozen)
	c.Profile = b.compileExpr(&c.Node, bound.Tenant)
	b.addBalanceEdge(&c.Node, bound, c.Script)
	b.addBalanceEdge(&c.testNode, bound, c.Test)
	c.Edges = append(c.Edges, c.testNode.Edges...)
	c.columns = append(c.columns, c.testNode.columns...)
	c.readsDate = c.readsDate || c.testNode.readsDate
	var functions []string
	for _, e := range bound.Exprs() {
		functions = append(functions, e.Functions...)
	}
	c.Table.HasFrozenWhen = c.Table.HasFrozenWhen || c.Test != nil
	c.IsTransformed = bound.Column != nil && b.plugins.TransformsValue(bound.PluginTable(), bound.Name)
	c.pluginFingerprint = b.plugins.Fingerprint(functions, bound.PluginTable(), bound.Name)
}

// hasDependentColumn reports whether c is a source of a generated column, or part of a foreign key.
func hasDependentColumn(t *catalog.Table, c *catalog.Column) bool {
	return slices.ContainsFunc(t.Columns, func(other *catalog.Column) bool { return slices.Contains(other.Sources, c.Name) }) ||
		slices.ContainsFunc(t.Parents, func(fk *catalog.ForeignKey) bool { return slices.Contains(fk.Columns, c) }) ||
		slices.ContainsFunc(t.Children, func(fk *catalog.ForeignKey) bool { return slices.Contains(fk.Targets, c) })
}

// findOrAdd returns the first element that matches, after appending the result of create if none does.
func findOrAdd[E any](list *[]E, match func(E) bool, create func() E) E {
	if i := slices.IndexFunc(*list, match); i >= 0 {
		return (*list)[i]
	}
	element := create()
	*list = append(*list, element)
	return element
}

func (b *builder) getTable(t *catalog.Table) *Table { return b.getKeyedTable(t, t.Key, "") }

func (b *builder) getKeyedTable(t *catalog.Table, key []*catalog.Column, uniqueKeyColumns string) *Table {
	return findOrAdd(&b.plan.Tables, func(other *Table) bool { return other.Table.Table == t && other.UniqueKeyColumns == uniqueKeyColumns }, func() *Table {
		return &Table{Table: relation.Table{Table: t, KeyCodec: rowkey.NewCodec(key)}, UniqueKeyColumns: uniqueKeyColumns}
	})
}

// compileExpr compiles an expression of node n, and adds the edges of its inputs to n.
func (b *builder) compileExpr(n *Node, e *vet.Expr) *Expr {
	if e == nil {
		return nil
	}
	compiled := &Expr{Expr: e, Program: evaluator.Compile(e), Index: b.plan.ExprCount}
	b.plan.ExprCount++
	n.readsDate = n.readsDate || e.ReadsToday
	for _, in := range e.Inputs {
		var origin Origin
		if in.Aggregate != nil {
			origin = b.addAggregate(in.Aggregate)
		} else {
			origin = b.addColumn(n.Table, in.Path, in.Column)
		}
		compiled.Origins = append(compiled.Origins, origin)
		n.addOrigin(origin)
	}
	return compiled
}

func (b *builder) addColumn(t *Table, path []*catalog.ForeignKey, c *catalog.Column) Origin {
	if len(path) > 0 {
		return b.addLookup(path, c)
	}
	if cell := b.cellsByColumn[c]; cell != nil {
		return Origin{name: c.Name, Edge: &CellEdge{Cell: cell}}
	}
	return Origin{name: c.Name, Column: t.Read(c), UpstreamCells: catalog.FindComputingScripts(b.cellsByColumn, t.Table.Table, c)}
}
