package script

import (
	"context"
	"reflect"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/vet"
)

// Binding is what steel.script_versions stores of a vetted script: its text, and the objects that the text names.
type Binding struct {
	Source     string            `json:"script"`
	Profile    string            `json:"profile"`
	FrozenWhen *string           `json:"frozen_when"`
	Names      catalog.Names     `json:"names"`
	Reads      []storedColumnRef `json:"reads"`
}

type storedColumnRef struct {
	Rel  uint32 `json:"rel"`
	Name string `json:"name"`
}

// GetBinding returns the binding of a script that has no problems.
func (b *Bound) GetBinding() Binding {
	binding := Binding{Source: b.Source, Profile: b.Profile, FrozenWhen: b.FrozenWhen, Names: catalog.Names{}, Reads: []storedColumnRef{}}
	binding.Names.AddTable(b.Table)
	for _, read := range b.Reads() {
		binding.Names.AddColumn(read.Table, read.Column)
		binding.Reads = append(binding.Reads, storedColumnRef{Rel: read.Table.OID, Name: read.Column.Name})
	}
	for _, e := range b.Exprs() {
		WalkInputs(b.Table, e, func(_ *catalog.Table, in *vet.Input) {
			for _, fk := range in.Path {
				binding.Names.AddForeignKey(fk)
			}
			if in.Aggregate != nil {
				binding.Names.AddForeignKey(in.Aggregate.Via)
			}
		})
	}
	return binding
}

// IsBindingStale reports whether a stored script has just passed the type checks, or is now bound to other names or objects than were stored with it.
func (b *Bound) IsBindingStale() bool {
	return len(b.Problems) == 0 && b.Expr != nil && (!b.IsTypeChecked || !reflect.DeepEqual(b.Names, b.GetBinding().Names))
}

// applyRenames rewrites a script's text so that it names the same objects as when it was stored.
// If that is not possible it rejects the script, whose text could by now mean other columns.
func (bi *Binder) applyRenames(ctx context.Context, b *Bound, schema *catalog.Schema) {
	if schema.HasNames(b.Names) {
		return
	}
	renamed, err := bi.renameScript(ctx, b, schema.WithNames(b.Names, true))
	if err != nil {
		// A foreign key may have been moved from a renamed table to the one that took its name.
		var retryErr error
		renamed, retryErr = bi.renameScript(ctx, b, schema.WithNames(b.Names, false))
		if retryErr != nil {
			b.AddProblem("Register it again with the current names.", "a table or column that it reads was renamed, and the script cannot follow: %v", err)
			return
		}
	}
	b.Script = renamed
}

// renameScript returns the script with the current names in place of those that old has.
func (bi *Binder) renameScript(ctx context.Context, b *Bound, old *catalog.Schema) (renamed Script, err error) {
	rename := func(source string, env vet.Env) string {
		if err != nil {
			return source
		}
		env.Names, env.Table = bi.names, old.Table(b.Rel)
		source, err = vet.Rename(source, env, b.Table)
		return source
	}
	renamed = b.Script
	renamed.Source = rename(b.Source, bi.newScriptEnv(ctx, b))
	if b.FrozenWhen != nil {
		renamed.FrozenWhen = new(rename(*b.FrozenWhen, vet.Env{}))
	}
	if b.hasProfileColumn() {
		renamed.Profile = rename(b.Profile, vet.Env{})
	}
	return renamed, err
}
