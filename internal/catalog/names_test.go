package catalog

import (
	"slices"
	"testing"
)

func TestWithNamesRestoresRecordedNames(t *testing.T) {
	schema, err := Parse([]byte(`[{"oid": 1, "schema": "public", "name": "rows", "key": ["b"], "columns": [
		{"name": "b", "number": 1, "type": {}}, {"name": "a", "number": 2, "type": {}}, {"name": "c", "number": 3, "type": {}}]}]`))
	if err != nil {
		t.Fatal(err)
	}
	// Column 1 was called a, and column 2 has taken that name.
	recorded := Names{1: {Schema: "public", Name: "lines", Columns: map[int]string{1: "a"}}}
	if schema.HasNames(recorded) {
		t.Error("the current schema has the old names")
	}
	old := schema.WithNames(recorded, true)
	table := old.Table(1)
	if !old.HasNames(recorded) || table.Name != "lines" || table.Column("a").Number != 1 || table.Column("b") != nil || table.Column("c").Number != 3 ||
		!slices.Equal(table.Key, table.Columns[:1]) {
		t.Errorf("the restored table is %+v", table)
	}
	if name := schema.WithNames(recorded, false).Table(1).Name; name != "rows" || schema.Table(1).Column("a").Number != 2 {
		t.Errorf("without tables the name is %s, and the original is %+v", name, schema.Table(1))
	}
}
