package vet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
)

// Rename returns source, which binds against env.Table, with the names that the same objects have in renamed.
//
// The two tables belong to schemas of the same structure: objects correspond by Table.OID and by their
// index in Table.Columns, Table.Parents and Table.Children. Only a reference that no longer resolves
// to the same column over the same foreign keys is rewritten. Rename returns an error unless the
// result, bound against renamed, is the same code over the same objects; a reference that
// env.Transform adds, for example, has no text to rewrite. It is safe for concurrent use.
func Rename(source string, env Env, renamed *catalog.Table) (string, error) {
	if env.Table == nil || renamed == nil || env.Table.OID != renamed.OID {
		return "", errors.New("env.Table and renamed must be the same table")
	}
	editor, err := syntax.NewEditor(source)
	if err != nil {
		return "", fmt.Errorf("read the script: %w", err)
	}
	r := &renamer{table: renamed, editor: editor}
	if env.Transform != nil {
		// A transform may drop the positions of the references that it keeps. Problems are expected
		// here, since the text may use names that only the transform understands.
		bindScript(source, Env{Names: env.Names, Table: env.Table}, new(report), r)
	}
	var problems report
	before := bindScript(source, env, &problems, r)
	if len(problems.problems) > 0 {
		return "", fmt.Errorf("bind the script to the old names: %w", problems.sortProblems())
	}
	result := editor.Apply()
	env.Table = renamed
	after := bindScript(result, env, &problems, nil)
	if len(problems.problems) > 0 {
		return "", fmt.Errorf("bind the script to the new names: %w", problems.sortProblems())
	}
	if !isSameExpr(before, after, renamed) {
		return "", errors.New("with the new names the script would read other columns than it did")
	}
	return result, nil
}

// findCounterpart returns the element of renamed at the index that item has in old, or nil if the lists differ in length.
func findCounterpart[T any](item *T, old, renamed []*T) *T {
	if len(old) != len(renamed) {
		return nil
	}
	return renamed[slices.Index(old, item)]
}

// findChildKey returns the foreign key to renamed that corresponds to fk, or nil.
func findChildKey(fk *catalog.ForeignKey, renamed *catalog.Table) *catalog.ForeignKey {
	found := findCounterpart(fk, fk.Parent.Children, renamed.Children)
	if found == nil || found.Child.OID != fk.Child.OID {
		return nil
	}
	return found
}

// target is what a column reference resolves to. Its column is nil if it resolves to nothing.
type target struct {
	path   []*catalog.ForeignKey
	column *catalog.Column
}

func (t target) equals(other target) bool {
	return t.column != nil && t.column == other.column && slices.Equal(t.path, other.path)
}

// translate returns the target that corresponds to t, which starts at the table old, from the table renamed.
func (t target) translate(old, renamed *catalog.Table) target {
	var path []*catalog.ForeignKey
	for _, fk := range t.path {
		found := findCounterpart(fk, old.Parents, renamed.Parents)
		if found == nil || found.Parent.OID != fk.Parent.OID {
			return target{}
		}
		path = append(path, found)
		old = fk.Parent
		renamed = found.Parent
	}
	return target{path, findCounterpart(t.column, old.Columns, renamed.Columns)}
}

// isSameExpr reports whether after, which is bound to renamed, is the code of before over the corresponding objects.
func isSameExpr(before, after *Expr, renamed *catalog.Table) bool {
	if before == nil || after == nil {
		return before == after
	}
	return syntax.Canonical(before.Code) == syntax.Canonical(after.Code) &&
		slices.EqualFunc(before.Inputs, after.Inputs, func(old, current Input) bool {
			a, b := old.Aggregate, current.Aggregate
			if a == nil || b == nil {
				return a == b && target{old.Path, old.Column}.translate(before.table, renamed).equals(target{current.Path, current.Column})
			}
			return a.Op == b.Op && findChildKey(a.Via, renamed) == b.Via && isSameExpr(a.Value, b.Value, b.Via.Child) &&
				isSameExpr(a.Where, b.Where, b.Via.Child) && isSameExpr(a.GroupBy, b.GroupBy, b.Via.Child)
		})
}
