package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// randomSource draws the model's choices. Each goroutine has its own.
type randomSource struct{ *rand.Rand }

func newRandomSource(seed, stream int) randomSource {
	return randomSource{rand.New(rand.NewPCG(uint64(seed), uint64(stream)))}
}

func (d randomSource) oneIn(n int) bool { return d.IntN(n) == 0 }

func pickOne[T any](d randomSource, choices ...T) T { return choices[d.IntN(len(choices))] }

// modelColumn is a column of a key. Derive is SQL that makes its value from the
// row's number, written as #; it is empty where the value is a parent's.
type modelColumn struct{ name, sqlType, derive string }

// modelTable is a generated table. Each has the same inputs, and a number n that
// is unique and changes with the key.
type modelTable struct {
	name          string
	key           []modelColumn
	parents       []*modelForeignKey // the foreign key to the table itself included
	children      []*modelForeignKey
	selfReference *modelForeignKey // the foreign key to the table itself, or nil
	partitioned   bool
}

// modelForeignKey is a foreign key.
type modelForeignKey struct {
	name          string
	child, parent *modelTable
	columns       []modelColumn
	targets       []modelColumn
	identifying   bool // its columns are part of the child's primary key
	onDelete      string
}

func drawKey(d randomSource) []modelColumn {
	return pickOne(d,
		[]modelColumn{{"id", "int", "# - 150"}},
		[]modelColumn{{"id", "bigint", "# * 10000000000"}},
		[]modelColumn{{"id", "uuid", "md5(#::text)::uuid"}},
		[]modelColumn{{"id", "text", `(ARRAY['k', 'Ž "', 'a''\'])[1 + # % 3] || #`}},
		[]modelColumn{{"id", "numeric", "# / 8.0"}},
		[]modelColumn{{"region", "text", "repeat('r', # % 3)"}, {"id", "smallint", "# / 3"}},
	)
}

// drawTables returns tables whose foreign keys point to earlier ones, or to themselves.
func drawTables(d randomSource) []*modelTable {
	var tables []*modelTable
	for i := range 3 + d.IntN(3) {
		t := &modelTable{name: fmt.Sprintf("t%d", i), key: drawKey(d), partitioned: d.oneIn(6)}
		for j := range min(i, 1+d.IntN(2)) {
			parent := pickOne(d, tables...)
			if !parent.partitioned && d.oneIn(4) {
				t.addForeignKey(d, parent, []modelColumn{{name: "code", sqlType: "int"}})
			} else if l := t.addForeignKey(d, parent, parent.key); j == 0 && !t.partitioned && d.oneIn(4) {
				l.identifying = true
				l.onDelete = "CASCADE"
				t.key = slices.Concat(l.columns, t.key)
			}
		}
		if !t.partitioned && d.oneIn(2) {
			t.selfReference = t.addForeignKey(d, t, t.key)
		}
		tables = append(tables, t)
	}
	return tables
}

func (t *modelTable) addForeignKey(d randomSource, parent *modelTable, targets []modelColumn) *modelForeignKey {
	l := &modelForeignKey{
		name: fmt.Sprintf("%s_fk%d", t.name, len(t.parents)), child: t, parent: parent,
		targets: targets, onDelete: pickOne(d, "CASCADE", "SET NULL"),
	}
	for _, target := range targets {
		l.columns = append(l.columns, modelColumn{name: fmt.Sprintf("f%d_%s", len(t.parents), target.name), sqlType: target.sqlType})
	}
	t.parents = append(t.parents, l)
	parent.children = append(parent.children, l)
	return l
}

// formatColumns lists the columns' names, each after a prefix such as "r.".
func formatColumns(prefix string, columns []modelColumn) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = prefix + c.name
	}
	return strings.Join(names, ", ")
}

// formatOwnKey returns the key's columns that come from the row's number, and their values for one.
func (t *modelTable) formatOwnKey(number string) (columns, values string) {
	own := slices.DeleteFunc(slices.Clone(t.key), func(c modelColumn) bool { return c.derive == "" })
	derived := make([]string, len(own))
	for i, c := range own {
		derived[i] = strings.ReplaceAll(c.derive, "#", number)
	}
	return formatColumns("", own), strings.Join(derived, ", ")
}

// formatJoin is the condition that a child row points to a parent row.
func (l *modelForeignKey) formatJoin(child, parent string) string {
	return fmt.Sprintf("(%s) = (%s)", formatColumns(child+".", l.columns), formatColumns(parent+".", l.targets))
}

func (t *modelTable) formatDDL(scripts []*modelScript) string {
	parts := []string{"n int NOT NULL, code int, a int, b numeric(8,2), label text, flag boolean, day date NOT NULL"}
	for _, c := range t.key {
		if c.derive != "" {
			parts = append(parts, c.name+" "+c.sqlType)
		}
	}
	for _, s := range scripts {
		if s.table == t && s.columnType != nil {
			parts = append(parts, s.name+" "+s.columnType.sqlType)
		}
	}
	parts = append(parts, "PRIMARY KEY ("+formatColumns("", t.key)+")")
	for _, l := range t.parents {
		for _, c := range l.columns {
			parts = append(parts, c.name+" "+c.sqlType)
		}
		// Deferred, as PostgreSQL may check a row between two cascades that reach it.
		parts = append(parts, fmt.Sprintf("CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s (%s) ON UPDATE CASCADE ON DELETE %s INITIALLY DEFERRED",
			l.name, formatColumns("", l.columns), l.parent.name, formatColumns("", l.targets), l.onDelete))
	}
	create := fmt.Sprintf("CREATE TABLE %s (\n    %s", t.name, strings.Join(parts, ",\n    "))
	if !t.partitioned {
		return create + ",\n    UNIQUE (code));\n"
	}
	return create + fmt.Sprintf(`) PARTITION BY HASH (id);
CREATE TABLE %[1]s_0 PARTITION OF %[1]s FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE %[1]s_1 PARTITION OF %[1]s FOR VALUES WITH (MODULUS 2, REMAINDER 1);
`, t.name)
}
