package catalog

import (
	"cmp"
	"slices"
)

// Names records what tables, columns and foreign keys were called when a script was bound to them, by table OID.
// It is stored in steel.script_versions.
type Names map[uint32]*TableNames

// TableNames has the names of one table's columns by number, and of its foreign keys by OID.
type TableNames struct {
	Schema      string            `json:"schema"`
	Name        string            `json:"name"`
	Columns     map[int]string    `json:"columns"`
	ForeignKeys map[uint32]string `json:"foreign_keys"`
}

// AddTable records a table's name.
func (n Names) AddTable(t *Table) *TableNames {
	if n[t.OID] == nil {
		n[t.OID] = &TableNames{Schema: t.Schema, Name: t.Name, Columns: map[int]string{}, ForeignKeys: map[uint32]string{}}
	}
	return n[t.OID]
}

// AddColumn records the names of a column and its table.
func (n Names) AddColumn(t *Table, c *Column) { n.AddTable(t).Columns[c.Number] = c.Name }

// AddForeignKey records the names of a foreign key and its two tables.
func (n Names) AddForeignKey(fk *ForeignKey) {
	n.AddTable(fk.Child).ForeignKeys[fk.OID] = fk.Name
	n.AddTable(fk.Parent)
}

// HasNames reports whether each recorded object that still exists has its recorded name.
func (s *Schema) HasNames(names Names) bool {
	for oid, old := range names {
		t := s.Table(oid)
		if t == nil {
			continue
		}
		if t.Schema != old.Schema || t.Name != old.Name ||
			slices.ContainsFunc(t.Columns, func(c *Column) bool { return cmp.Or(old.Columns[c.Number], c.Name) != c.Name }) ||
			slices.ContainsFunc(t.Parents, func(fk *ForeignKey) bool { return cmp.Or(old.ForeignKeys[fk.OID], fk.Name) != fk.Name }) {
			return false
		}
	}
	return true
}

// WithNames returns a copy of the schema in which the recorded columns and foreign keys have their
// recorded names, as do the tables if includeTables is true.
func (s *Schema) WithNames(names Names, includeTables bool) *Schema {
	renamed := &Schema{byOID: map[uint32]*Table{}}
	tableNames := restoreNames(s.Tables, func(t *Table) (current, old string) {
		current = t.Schema + "." + t.Name
		if n := names[t.OID]; n != nil && includeTables {
			old = n.Schema + "." + n.Name
		}
		return current, old
	})
	// columnNames maps each table's current column names to the restored ones.
	columnNames := map[uint32]map[string]string{}
	for _, t := range s.Tables {
		old := cmp.Or(names[t.OID], &TableNames{})
		columnNames[t.OID] = restoreNames(t.Columns, func(c *Column) (string, string) { return c.Name, old.Columns[c.Number] })
	}
	for _, t := range s.Tables {
		clone := t.cloneWithColumnNames(columnNames)
		old := cmp.Or(names[t.OID], &TableNames{})
		if current := t.Schema + "." + t.Name; tableNames[current] == hiddenPrefix+current {
			clone.Name = hiddenPrefix + t.Name
		} else if includeTables && old.Name != "" {
			clone.Schema = old.Schema
			clone.Name = old.Name
		}
		keyNames := restoreNames(t.Parents, func(fk *ForeignKey) (string, string) { return fk.Name, old.ForeignKeys[fk.OID] })
		for _, fk := range clone.Parents {
			fk.Name = keyNames[fk.Name]
		}
		renamed.Tables = append(renamed.Tables, clone)
		renamed.byOID[t.OID] = clone
	}
	for _, t := range renamed.Tables {
		_ = renamed.resolveKeys(t) // The original's keys resolved, and names were replaced consistently.
	}
	return renamed
}

// hiddenPrefix starts the name of an object whose current name is recorded for another. No identifier
// can contain it.
const hiddenPrefix = "\x00"

// restoreNames maps the current name of each object to its old one, where it has one. The names stay distinct.
func restoreNames[T any](objects []T, getNames func(T) (current, old string)) map[string]string {
	isRecorded := map[string]bool{}
	for _, object := range objects {
		_, old := getNames(object)
		isRecorded[old] = true
	}
	restored := make(map[string]string, len(objects))
	for _, object := range objects {
		current, old := getNames(object)
		if old == "" && isRecorded[current] {
			old = hiddenPrefix + current
		}
		restored[current] = cmp.Or(old, current)
	}
	return restored
}

// cloneWithColumnNames returns a copy of the table with unresolved keys, and with every column name
// mapped by its table's entry in columnNames.
func (t *Table) cloneWithColumnNames(columnNames map[uint32]map[string]string) *Table {
	mapNames := func(oid uint32, current []string) (mapped []string) {
		for _, name := range current {
			mapped = append(mapped, columnNames[oid][name])
		}
		return mapped
	}
	clone := *t
	clone.KeyNames = mapNames(t.OID, t.KeyNames)
	clone.PartitionKey = mapNames(t.OID, t.PartitionKey)
	clone.Columns, clone.Parents, clone.Children = nil, nil, nil
	for _, c := range t.Columns {
		column := *c
		column.Name = columnNames[t.OID][c.Name]
		column.Sources = mapNames(t.OID, c.Sources)
		clone.Columns = append(clone.Columns, &column)
	}
	for _, fk := range t.Parents {
		key := *fk
		key.ColumnNames = mapNames(t.OID, fk.ColumnNames)
		key.TargetNames = mapNames(fk.ParentOID, fk.TargetNames)
		clone.Parents = append(clone.Parents, &key)
	}
	return &clone
}
