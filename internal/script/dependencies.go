package script

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/vet"
)

// ColumnRef is a column that a script depends on.
type ColumnRef struct {
	Table  *catalog.Table
	Column *catalog.Column
}

// Reads lists the columns that the script names, and then those of the foreign keys and generated columns in between, each once.
func (b *Bound) Reads() []ColumnRef {
	var named, indirect []ColumnRef
	for _, e := range b.Exprs() {
		WalkInputs(b.Table, e, func(t *catalog.Table, in *vet.Input) {
			keys := in.Path
			if in.Aggregate != nil {
				t, keys = in.Aggregate.Via.Child, []*catalog.ForeignKey{in.Aggregate.Via}
			} else if len(keys) > 0 {
				t = keys[len(keys)-1].Parent
			}
			if in.Column != nil {
				named = append(named, ColumnRef{t, in.Column})
				for _, name := range in.Column.Sources {
					indirect = append(indirect, ColumnRef{t, t.Column(name)})
				}
			}
			for _, fk := range keys {
				for i, c := range fk.Columns {
					indirect = append(indirect, ColumnRef{fk.Child, c})
					if !slices.Contains(fk.Parent.Key, fk.Targets[i]) {
						indirect = append(indirect, ColumnRef{fk.Parent, fk.Targets[i]})
					}
				}
			}
		})
	}
	var reads []ColumnRef
	for _, read := range append(named, indirect...) {
		if !slices.Contains(reads, read) {
			reads = append(reads, read)
		}
	}
	return reads
}

// WalkInputs visits the inputs of an expression and of its aggregates, each with the table that it starts from.
func WalkInputs(t *catalog.Table, e *vet.Expr, visit func(*catalog.Table, *vet.Input)) {
	if e == nil {
		return
	}
	for i := range e.Inputs {
		visit(t, &e.Inputs[i])
		if a := e.Inputs[i].Aggregate; a != nil {
			for _, part := range []*vet.Expr{a.Where, a.Value, a.GroupBy} {
				WalkInputs(a.Via.Child, part, visit)
			}
		}
	}
}

// listFunctions returns the plugin functions that an expression and its aggregates call.
func listFunctions(e *vet.Expr) []string {
	if e == nil {
		return nil
	}
	functions := slices.Clone(e.Functions)
	for _, in := range e.Inputs {
		if a := in.Aggregate; a != nil {
			functions = slices.Concat(functions, listFunctions(a.Where), listFunctions(a.Value), listFunctions(a.GroupBy))
		}
	}
	return functions
}

// Profiles lists the ledger profiles that the script names.
func (b *Bound) Profiles() []string {
	profiles := []string{}
	for _, e := range b.Exprs() {
		profiles = append(profiles, e.Balances...)
		if e.Posts {
			profiles = append(profiles, "")
		}
	}
	for i, name := range profiles {
		if name == "" && b.Tenant == nil {
			profiles[i] = b.Profile
		}
	}
	slices.Sort(profiles)
	return slices.DeleteFunc(slices.Compact(profiles), func(name string) bool { return name == "" })
}

// PostsTo reports whether the script may post to a profile that reader names, where "" is
// the reader's own. A profile that comes from a column may be any.
func (b *Bound) PostsTo(reader *Bound, profile string) bool {
	same := b.Tenant != nil || profile == b.Profile || profile == "" && (reader.Tenant != nil || reader.Profile == b.Profile)
	return same && b.Expr != nil && b.Expr.Posts && b.Table.Owner == reader.Table.Owner
}
