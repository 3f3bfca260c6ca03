package admin

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/vet"
)

// scriptDependencies is the tables and foreign keys that a role's scripts use, as arrays for SQL. Each may have
// duplicates.
type scriptDependencies struct {
	tables []uint32
	// The unindexed foreign keys that they follow: children[i] has one named keys[i].
	children []uint32
	keys     []string
}

// readScriptDependencies binds the scripts, since steel.scripts does not list the foreign keys through which a
// column is read.
func readScriptDependencies(ctx context.Context, conn *pgx.Conn) (r scriptDependencies, err error) {
	var snapshot script.CatalogSnapshot
	if err := conn.QueryRow(ctx, "SELECT steel.get_caller_catalog_snapshot()").Scan(&snapshot); err != nil {
		return r, err
	}
	schema, err := catalog.Parse(snapshot.TableMetadata)
	if err != nil {
		return r, err
	}
	for _, t := range schema.Tables {
		t.UnsupportedReason = "" // Binding would fail at the unsupported tables, which are the ones to report.
	}
	for _, script := range snapshot.Scripts {
		r.tables = append(r.tables, script.Rel)
		sources := []string{script.Source}
		if script.FrozenWhen != nil {
			sources = append(sources, *script.FrozenWhen)
		}
		for _, source := range sources {
			// A script that does not bind is broken, which another check reports.
			expr, _ := vet.Check(source, vet.Env{Names: namesWithUnknownPlugins(source), Table: schema.Table(script.Rel)})
			r.addExpr(expr)
		}
	}
	return r, nil
}

var wordPattern = lazyregexp.New(`[^\s()\[\]{}'",;]+`)

// namesWithUnknownPlugins treats every other word of source as a plugin function, so that no plugin has to be
// started.
func namesWithUnknownPlugins(source string) *vet.Names {
	signatures := builtin.Signatures()
	for _, word := range wordPattern().FindAllString(source, -1) {
		if !vet.IsReserved(word) && !strings.HasPrefix(word, "$") {
			signatures = append(signatures, vet.Signature{Name: word, MaxArgs: -1, Plugin: true})
		}
	}
	return vet.NewNames(signatures...)
}

func (r *scriptDependencies) addExpr(e *vet.Expr) {
	if e == nil {
		return
	}
	for _, in := range e.Inputs {
		for _, key := range in.Path {
			r.addForeignKey(key)
		}
		if a := in.Aggregate; a != nil && a.Via != nil {
			r.addForeignKey(a.Via)
			r.addExpr(a.Value)
			r.addExpr(a.Where)
			r.addExpr(a.GroupBy)
		}
	}
}

func (r *scriptDependencies) addForeignKey(key *catalog.ForeignKey) {
	r.tables = append(r.tables, key.Child.OID, key.Parent.OID)
	if !key.Indexed {
		r.children = append(r.children, key.Child.OID)
		r.keys = append(r.keys, key.Name)
	}
}
