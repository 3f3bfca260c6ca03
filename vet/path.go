package vet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
)

// maxHops is how many foreign keys one name may follow.
const maxHops = 16

// bindError is a problem that has no position yet.
type bindError struct{ message, hint string }

// foreignKeyPath is the chain of foreign keys from the table where a name starts to the current table.
type foreignKeyPath struct {
	table        *catalog.Table
	keys         []*catalog.ForeignKey
	isTableNamed bool // the first table has been named, or a foreign key has been followed
	// prefix is the name written for the first table, if any, and steps[i] the name written for keys[i].
	prefix string
	steps  []string
}

// newPath returns an empty path from a table that the script has named as prefix.
func newPath(table *catalog.Table, prefix string) foreignKeyPath {
	return foreignKeyPath{table: table, isTableNamed: true, prefix: prefix}
}

// resolveColumn returns the column that a dotted name refers to. An identifier may itself contain
// dots, so it tries a column first, and then the shortest prefix that names a foreign key.
func (r *foreignKeyPath) resolveColumn(name string) (*catalog.Column, *bindError) {
	for len(r.keys) <= maxHops {
		if column := r.table.Column(name); column != nil {
			return column, nil
		}
		var err *bindError
		name, err = r.resolveStep(name)
		if err != nil {
			return nil, err
		}
		r.isTableNamed = true
	}
	return nil, &bindError{fmt.Sprintf("a name may follow at most %d foreign keys", maxHops), "give a table on the way a computed column, and read that"}
}

// resolveStep resolves the first component of name, and returns the remainder.
func (r *foreignKeyPath) resolveStep(name string) (string, *bindError) {
	for i, c := range name {
		if c != '.' {
			continue
		}
		step, rest := name[:i], name[i+1:]
		keys := findParentKeys(r.table, step)
		switch {
		case len(keys) == 0 && !r.isTableNamed && isNamed(r.table, step):
			r.prefix = step
			return rest, nil
		case len(keys) == 0:
			continue
		case len(keys) > 1:
			return "", &bindError{fmt.Sprintf("%s is ambiguous: %s has %d foreign keys that it could mean", syntax.FormatForMessage(step), r.table, len(keys)),
				"name the key's column or constraint: " + formatChoices(listDistinctKeyNames(keys))}
		case keys[0].Parent == r.table && !matchesKeyName(keys[0], step):
			return "", &bindError{fmt.Sprintf("%s is ambiguous: the table has a foreign key to itself", syntax.FormatForMessage(step)),
				fmt.Sprintf("leave it out for the row itself, or write %s in its place for the parent row", formatChoices(listDistinctKeyNames(keys)))}
		}
		if err := checkReadable(r.table, keys[0].Parent); err != nil {
			return "", err
		}
		r.table = keys[0].Parent
		r.keys = append(r.keys, keys[0])
		r.steps = append(r.steps, step)
		return rest, nil
	}
	return "", newUnknownNameError(r.table, name)
}

func newUnknownNameError(t *catalog.Table, name string) *bindError {
	step, _, dotted := strings.Cut(name, ".")
	if !dotted {
		columns := make([]string, len(t.Columns))
		for i, c := range t.Columns {
			columns[i] = c.Name
		}
		return &bindError{fmt.Sprintf("%s has no column %s", t, syntax.FormatForMessage(name)), suggestNearest(name, columns, "its columns are "+formatChoices(columns))}
	}
	message := fmt.Sprintf("%s has no foreign key that %s names", t, syntax.FormatForMessage(step))
	if len(findChildKeys(t, step)) > 0 {
		return &bindError{message, "that table holds child rows: roll them up with " + fnAggregate}
	}
	if len(t.Parents) == 0 {
		return &bindError{message, "declare one with ALTER TABLE ... ADD FOREIGN KEY"}
	}
	var parents []string
	for _, fk := range t.Parents {
		parents = append(parents, fk.Parent.Name)
	}
	parents = slices.Compact(slices.Sorted(slices.Values(parents)))
	return &bindError{message, suggestNearest(step, slices.Concat(parents, listDistinctKeyNames(t.Parents)), "its parents are "+formatChoices(parents))}
}

// checkReadable returns an error if a script on the table from may not read the table to.
func checkReadable(from, to *catalog.Table) *bindError {
	switch {
	case to.Owner != from.Owner:
		return &bindError{fmt.Sprintf("%s belongs to %s, and a script reads only the tables of its own table's owner, %s", to, to.Owner, from.Owner),
			"give both tables one owner with ALTER TABLE ... OWNER TO"}
	case to.UnsupportedReason != "":
		return &bindError{to.UnsupportedReason, to.Hint}
	}
	return nil
}

func listTableNames(t *catalog.Table) []string { return []string{t.Schema + "." + t.Name, t.Name} }

func isNamed(t *catalog.Table, name string) bool {
	return name == t.Name || len(name) == len(t.Schema)+1+len(t.Name) && name == t.Schema+"."+t.Name
}

// matchesKeyName reports whether name is the constraint or one of its columns.
func matchesKeyName(fk *catalog.ForeignKey, name string) bool {
	return fk.Name == name || slices.Contains(fk.ColumnNames, name)
}

// findParentKeys returns the foreign keys of t that name could mean.
func findParentKeys(t *catalog.Table, name string) []*catalog.ForeignKey {
	return findKeysByName(t.Parents, name, func(fk *catalog.ForeignKey) bool { return isNamed(fk.Parent, name) })
}

// findChildKeys returns the foreign keys to t from the tables of this name.
func findChildKeys(t *catalog.Table, name string) []*catalog.ForeignKey {
	return filterKeys(t.Children, func(fk *catalog.ForeignKey) bool { return isNamed(fk.Child, name) })
}

// findKeysByName selects keys by constraint name, single column, or alias. A column of a composite key
// matches only if nothing else does, because a column such as tenant_id is part of many keys.
func findKeysByName(keys []*catalog.ForeignKey, name string, alias func(*catalog.ForeignKey) bool) []*catalog.ForeignKey {
	found := filterKeys(keys, func(fk *catalog.ForeignKey) bool {
		return fk.Name == name || len(fk.ColumnNames) == 1 && fk.ColumnNames[0] == name || alias != nil && alias(fk)
	})
	if len(found) > 0 {
		return found
	}
	return filterKeys(keys, func(fk *catalog.ForeignKey) bool { return matchesKeyName(fk, name) })
}

// filterKeys filters keys. A key that was declared twice counts once.
func filterKeys(keys []*catalog.ForeignKey, keep func(*catalog.ForeignKey) bool) []*catalog.ForeignKey {
	var found []*catalog.ForeignKey
	for _, fk := range keys {
		isDuplicate := func(other *catalog.ForeignKey) bool {
			return slices.Equal(fk.Columns, other.Columns) && slices.Equal(fk.Targets, other.Targets)
		}
		if keep(fk) && !slices.ContainsFunc(found, isDuplicate) {
			found = append(found, fk)
		}
	}
	return found
}

// listDistinctKeyNames returns an unambiguous name for each key.
func listDistinctKeyNames(keys []*catalog.ForeignKey) []string {
	names := make([]string, len(keys))
	for i, fk := range keys {
		names[i] = fk.Name
		if len(fk.ColumnNames) == 1 && len(findParentKeys(fk.Child, fk.ColumnNames[0])) == 1 {
			names[i] = fk.ColumnNames[0]
		}
	}
	return names
}

// formatCanonicalKey describes a foreign key by names alone, which survive a restore.
func formatCanonicalKey(fk *catalog.ForeignKey) string {
	return fmt.Sprintf("%q:%q%q>%q%q", fk.Name, fk.Child, fk.ColumnNames, fk.Parent, fk.TargetNames)
}

// formatColumnRef returns the script syntax that references column.
func formatColumnRef(column string) string { return syntax.FormatName("$" + column) }
