package vet

import (
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

// renamer chooses a new spelling for each reference while a binder resolves the script against the old names.
// It tries candidates in order of preference, each with a binder for the new names. If none resolves it leaves
// the reference as it is, and the final check in Rename reports that.
type renamer struct {
	table  *catalog.Table // the script's table, with the new names
	editor *syntax.Editor

	// The child table of the aggregate that is being bound, or nil if it has no counterpart, and its new spelling.
	child     *catalog.Table
	childName string
}

// listCandidates orders the spellings of one object: as written, then the new spelling of the same style, then the
// others. old and renamed list the object's spellings in corresponding order.
func listCandidates(written string, old, renamed []string) []string {
	candidates := []string{written}
	if index := slices.Index(old, written); index >= 0 && index < len(renamed) {
		candidates = append(candidates, renamed[index])
	}
	return append(candidates, renamed...)
}

func listKeyNames(fk *catalog.ForeignKey) []string {
	return append(slices.Clone(fk.ColumnNames), fk.Name)
}

func listStepNames(fk *catalog.ForeignKey) []string {
	return slices.Concat(listKeyNames(fk), listTableNames(fk.Parent))
}

// listPrefixes lists the ways to name a script's own table before a column. The first is to leave it out.
func listPrefixes(t *catalog.Table) []string { return []string{"", t.Name, t.Schema + "." + t.Name} }

func joinName(prefix string, parts ...string) string {
	if prefix != "" {
		parts = append([]string{prefix}, parts...)
	}
	return strings.Join(parts, ".")
}

func newStringLiteral(text string) *syntax.Const { return &syntax.Const{Value: value.String(text)} }

// renameAggregate rewrites the table and the #:via of an aggregate over fk. viaArg may be nil.
func (r *renamer) renameAggregate(fk *catalog.ForeignKey, tableArg, viaArg syntax.Node) {
	r.child = nil
	expected := findChildKey(fk, r.table)
	if expected == nil {
		return
	}
	vias := []syntax.Node{nil}
	if written, ok := asStringLiteral(viaArg); ok {
		vias = nil
		for _, name := range listCandidates(written, listKeyNames(fk), listKeyNames(expected)) {
			vias = append(vias, newStringLiteral(name))
		}
	}
	written, _ := asStringLiteral(tableArg)
	for _, table := range listCandidates(written, listTableNames(fk.Child), listTableNames(expected.Child)) {
		for _, via := range vias {
			var probe Aggregate
			if _, ok := newBinder("", Env{Table: r.table}, new(report)).bindVia(&probe, tableArg, table, via); !ok || probe.Via != expected {
				continue
			}
			r.child = expected.Child
			r.childName = table
			r.editor.ReplaceString(tableArg.(*syntax.Const), table)
			if name, ok := asStringLiteral(via); ok {
				r.editor.ReplaceString(viaArg.(*syntax.Const), name)
			}
			return
		}
	}
}

// reference is one use of a column, and the candidates for its new spelling.
type reference struct {
	scopeBinder *binder        // binds the old names; its scopes are those at the reference
	table       *catalog.Table // where the reference starts, with the new names
	expected    target
	prefixes    []string // for the table, in order of preference
	parts       []string // a name for each foreign key of expected.path, then the column's
}

// renameColumn rewrites the reference at, which b has resolved to column along the path from.
func (r *renamer) renameColumn(b *binder, at syntax.Node, from foreignKeyPath, column *catalog.Column) {
	ref := reference{scopeBinder: b, table: r.table}
	if b.outer != nil {
		ref.table = r.child
	}
	if ref.table == nil {
		return
	}
	ref.expected = target{from.keys, column}.translate(b.Table, ref.table)
	if ref.expected.column == nil {
		return
	}
	ref.prefixes = listCandidates(from.prefix, listPrefixes(b.Table), listPrefixes(ref.table))
	ref.parts = choosePathNames(from, ref.expected)
	switch at := at.(type) {
	case *syntax.Ref:
		r.renameVariable(ref, at)
	case *syntax.Const: // a string for the value or the #:group-by of an aggregate
		r.renameString(ref, at, r.childName)
	case *syntax.Call:
		if at.Fn.(*syntax.Ref).Name == fnGetColumn {
			r.renameGetColumn(ref, from, at.Args[0].(*syntax.Const), at.Args[1].(*syntax.Const))
		} else {
			r.renameString(ref, at.Args[0].(*syntax.Const), "")
		}
	}
}

// renameString rewrites a string literal that is resolved with impliedPrefix before it.
func (r *renamer) renameString(ref reference, literal *syntax.Const, impliedPrefix string) {
	isValid := func(name string) bool { return ref.resolvesName(joinName(impliedPrefix, name)) }
	if name, ok := ref.findName(literal.Value.Text(), isValid); ok {
		r.editor.ReplaceString(literal, name)
	}
}

// choosePathNames names each foreign key of expected, and its column. It starts with the last,
// because what a step resolves to depends on the text that follows it.
func choosePathNames(from foreignKeyPath, expected target) []string {
	parts := []string{expected.column.Name}
	for i, fk := range slices.Backward(expected.path) {
		candidates := listCandidates(from.steps[i], listStepNames(from.keys[i]), listStepNames(fk))
		index := slices.IndexFunc(candidates, func(step string) bool {
			probe := newPath(fk.Child, "")
			column, _ := probe.resolveColumn(joinName(step, parts...))
			return target{probe.keys, column}.equals(target{expected.path[i:], expected.column})
		})
		parts = slices.Insert(parts, 0, candidates[max(index, 0)])
	}
	return parts
}

// renameVariable rewrites a $name. If local variables capture all its spellings, it becomes a call of steel_get_column.
func (r *renamer) renameVariable(ref reference, at *syntax.Ref) {
	written, _ := parseColumnRef(at)
	name, ok := ref.findName(written, func(name string) bool { return !ref.isCaptured("$"+name) && ref.resolvesName(name) })
	switch {
	case !ok:
		function := fnGetColumn
		if ref.isCaptured(function) {
			function = "#%prim." + function
		}
		r.editor.ReplaceName(at, "("+function+" "+syntax.FormatString(ref.table.Name)+" "+syntax.FormatString(joinName("", ref.parts...))+")")
	case name != written:
		r.editor.ReplaceName(at, formatColumnRef(name))
	}
}

// renameGetColumn rewrites the arguments of steel_get_column, and divides the path between them as it was if it can.
func (r *renamer) renameGetColumn(ref reference, from foreignKeyPath, tableArg, columnArg *syntax.Const) {
	candidates := [][2]string{{tableArg.Value.Text(), columnArg.Value.Text()}}
	stepCount := len(from.steps)
	for stepCount > 0 && joinName(from.prefix, from.steps[:stepCount]...) != tableArg.Value.Text() {
		stepCount--
	}
	for _, prefix := range ref.prefixes {
		for _, split := range []int{stepCount, 0} {
			candidates = append(candidates, [2]string{joinName(prefix, ref.parts[:split]...), joinName("", ref.parts[split:]...)})
		}
	}
	for _, c := range candidates {
		if ref.resolves(func(b *binder) { b.bindGetColumn(new(syntax.Call), newStringLiteral(c[0]), newStringLiteral(c[1])) }) {
			r.editor.ReplaceString(tableArg, c[0])
			r.editor.ReplaceString(columnArg, c[1])
			return
		}
	}
}

// findName returns the first dotted name that isValid accepts, starting with the one written.
func (ref reference) findName(written string, isValid func(string) bool) (string, bool) {
	if isValid(written) {
		return written, true
	}
	for _, prefix := range ref.prefixes {
		if name := joinName(prefix, ref.parts...); isValid(name) {
			return name, true
		}
	}
	return "", false
}

func (ref reference) isCaptured(name string) bool {
	variable := &syntax.Ref{Ident: syntax.Ident{Name: name}}
	return ref.scopeBinder.scope.Has(variable.Ident) || ref.scopeBinder.isOuterVariable(variable)
}

func (ref reference) resolvesName(name string) bool {
	return ref.resolves(func(b *binder) { b.bindColumn(new(syntax.Ref), name) })
}

// resolves reports whether bind, given a binder for the new names, reads the expected column.
func (ref reference) resolves(bind func(*binder)) bool {
	probe := newBinder("", Env{Table: ref.table}, new(report))
	probe.outer = ref.scopeBinder.outer
	bind(probe)
	inputs := probe.expr.Inputs
	return len(inputs) == 1 && target{inputs[0].Path, inputs[0].Column}.equals(ref.expected)
}
