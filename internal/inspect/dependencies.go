package inspect

import (
	"cmp"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/vet"
)

// dependencies finds the scripts whose results a script reads.
type dependencies struct {
	scripts        []*script.Bound
	scriptByColumn map[*catalog.Column]*script.Bound
}

func newDependencies(scripts []*script.Bound) dependencies {
	return dependencies{scripts, indexScriptsByColumn(scripts)}
}

func (d dependencies) listDependencies(b *script.Bound) (upstream []*script.Bound) {
	for _, e := range b.Exprs() {
		forEachUse(b.Table, e, "", func(u columnUse) {
			if u.Column != nil {
				upstream = append(upstream, catalog.FindComputingScripts(d.scriptByColumn, u.Table, u.Column)...)
			}
		})
		for _, profile := range e.Balances {
			upstream = append(upstream, d.listPostingScripts(b, profile)...)
		}
	}
	return upstream
}

// columnUse is a column that an expression depends on. Column is nil if the expression only counts rows.
type columnUse struct {
	script.ColumnRef
	// access is "" for the script's own row, and otherwise names the access path, such as lookup or sum.
	access string
	// isKey is true for a column of a foreign key that is followed.
	isKey bool
}

func forEachUse(t *catalog.Table, e *vet.Expr, access string, visit func(columnUse)) {
	if e == nil {
		return
	}
	visitForeignKey := func(fk *catalog.ForeignKey) {
		for _, c := range fk.Columns {
			visit(columnUse{script.ColumnRef{Table: fk.Child, Column: c}, "foreign key", true})
		}
	}
	for _, in := range e.Inputs {
		if a := in.Aggregate; a != nil {
			visitForeignKey(a.Via)
			if a.Value == nil || len(a.Value.Inputs) == 0 {
				visit(columnUse{ColumnRef: script.ColumnRef{Table: a.Via.Child}, access: a.Op})
			}
			forEachUse(a.Via.Child, a.Value, a.Op, visit)
			forEachUse(a.Via.Child, a.Where, "where", visit)
			forEachUse(a.Via.Child, a.GroupBy, "group-by", visit)
			continue
		}
		u := columnUse{ColumnRef: script.ColumnRef{Table: t, Column: in.Column}, access: access}
		for _, fk := range in.Path {
			visitForeignKey(fk)
			u.Table = fk.Parent
			u.access = cmp.Or(access, "lookup")
		}
		visit(u)
	}
}

// listPostingScripts returns the scripts that may post to profile, which b reads. "" is b's own profile.
func (d dependencies) listPostingScripts(b *script.Bound, profile string) []*script.Bound {
	return slices.DeleteFunc(slices.Clone(d.scripts), func(p *script.Bound) bool {
		return !p.PostsTo(b, profile)
	})
}
