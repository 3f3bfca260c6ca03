package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/script"
)

// profile is the ledger profile of every script.
const profile = "public"

// schema is tables and their scripts. It is immutable once it is bound, so all seeds share it.
type schema struct {
	name string
	// tables has parents before their children.
	tables  []*tableSpec
	scripts []*script.Bound
}

// tableSpec is a table of bigint columns, of which the first is id.
type tableSpec struct {
	name    string
	columns []*columnSpec
	cells   []*cellSpec
	// maxRows bounds the rows that the application inserts.
	maxRows int
	// isPartitioned makes the second column the partition key, and part of the primary key.
	isPartitioned bool
	// trigger fires when a write-back updates a row.
	trigger func(tx *transaction, t *tableSpec, row *tuple)

	index int
	// references lists the foreign keys that point to the table.
	references []*columnSpec
}

type columnSpec struct {
	name string
	// The application chooses values below limit. It is 0 for a key, a computed column and a generated one.
	limit datum
	// isToasted columns are left out of the image of an update that does not change them.
	isNullable, isUnique, isToasted bool
	// isTestInput is true of a column that reopens and reissues a row.
	isTestInput bool
	// parentName and targetName are set for a foreign key. An empty targetName is id.
	parentName, targetName string
	// factors names the columns whose product a generated column is.
	factors []string

	index         int
	table         *tableSpec
	target        *columnSpec
	cell          *cellSpec
	factorIndexes []int
}

// cellSpec is a script in Steel, and the same in Go for the model.
type cellSpec struct {
	name, script, frozenWhen string
	// compute is nil unless the script has a column, post unless it posts, and test without frozenWhen.
	compute func(rowView) datum
	post    func(rowView) posting
	test    func(rowView) bool
	// isRejected is a check constraint on the column.
	isRejected func(datum) bool

	index  int
	column *columnSpec
}

type posting struct {
	account, amount datum
}

func (s *schema) getTable(name string) *tableSpec {
	return s.tables[slices.IndexFunc(s.tables, func(t *tableSpec) bool { return t.name == name })]
}

func (t *tableSpec) getColumn(name string) *columnSpec {
	for _, c := range t.columns {
		if c.name == name {
			return c
		}
	}
	panic(fmt.Sprintf("table %s has no column %s", t.name, name))
}

func (t *tableSpec) getOID() uint32 { return uint32(t.index + 1) }

func (t *tableSpec) getKeyColumns() []*columnSpec {
	if t.isPartitioned {
		return t.columns[:2]
	}
	return t.columns[:1]
}

// resolve adds the id and computed columns of each table, and resolves names.
func (s *schema) resolve() {
	for i, t := range s.tables {
		t.index = i
		t.columns = slices.Insert(t.columns, 0, &columnSpec{name: "id", isUnique: true})
		for j, cell := range t.cells {
			cell.index = j
			if cell.compute != nil {
				cell.column = &columnSpec{name: cell.name, isNullable: true, cell: cell}
				t.columns = append(t.columns, cell.column)
			}
		}
		for j, c := range t.columns {
			c.index = j
			c.table = t
			for _, factor := range c.factors {
				c.factorIndexes = append(c.factorIndexes, slices.Index(t.columns, t.getColumn(factor)))
			}
			if c.parentName != "" {
				parent := s.getTable(c.parentName)
				c.target = parent.getColumn(cmp.Or(c.targetName, "id"))
				parent.references = append(parent.references, c)
			}
		}
	}
}

// describe returns the table as steel.get_table_metadata would.
func (t *tableSpec) describe() *catalog.Table {
	table := &catalog.Table{OID: t.getOID(), Schema: "public", Name: t.name, Owner: "owner", Published: true, PublicationEntry: 1, Partitioned: t.isPartitioned}
	for _, c := range t.getKeyColumns() {
		table.KeyNames = append(table.KeyNames, c.name)
	}
	if t.isPartitioned {
		table.PartitionKey = table.KeyNames[1:]
	}
	for _, c := range t.columns {
		column := &catalog.Column{Name: c.name, Number: c.index + 1, NotNull: !c.isNullable, Sources: c.factors,
			Type: &catalog.Type{Declared: "bigint", Base: "bigint", Name: "int8", OperatorSchema: "pg_catalog", Typmod: -1}}
		if c.factors != nil {
			column.Generated = true
			column.Expression = c.factors[0] + " * " + c.factors[1]
		}
		table.Columns = append(table.Columns, column)
		if c.target != nil {
			table.Parents = append(table.Parents, &catalog.ForeignKey{OID: 100*t.getOID() + uint32(c.index), Name: t.name + "_" + c.name + "_fkey",
				ParentOID: c.target.table.getOID(), ColumnNames: []string{c.name}, TargetNames: []string{c.target.name}, Indexed: true})
		}
	}
	return table
}

// bind resolves the schema and vets its scripts.
func (s *schema) bind() error {
	s.resolve()
	var tables []*catalog.Table
	var snapshot script.CatalogSnapshot
	for _, t := range s.tables {
		tables = append(tables, t.describe())
		for _, cell := range t.cells {
			version := int32(len(snapshot.Scripts) + 1)
			registered := script.Script{Version: version, Lineage: version, Rel: t.getOID(), Name: cell.name, Kind: script.KindColumn,
				Source: cell.script, Profile: profile, State: script.Live}
			if cell.column == nil {
				registered.Kind = script.KindPosting
			}
			if cell.test != nil {
				registered.FrozenWhen = &cell.frozenWhen
			}
			snapshot.Scripts = append(snapshot.Scripts, registered)
		}
	}
	var err error
	snapshot.TableMetadata, err = json.Marshal(tables)
	if err != nil {
		return err
	}
	s.scripts, err = script.NewBinder(nil).Bind(context.Background(), snapshot)
	for _, bound := range s.scripts {
		if len(bound.Problems) > 0 {
			return fmt.Errorf("schema %s, script %s: %s", s.name, bound, bound.ProblemSummary())
		}
	}
	return err
}
