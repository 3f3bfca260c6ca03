// Package relation describes the columns that are read of a user's table, and the rows that hold them. It does no I/O.
package relation

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Table is a user's table, and what is read of each of its rows.
type Table struct {
	*catalog.Table
	// ID is the table's number in steel.tables.
	ID       int32
	KeyCodec rowkey.Codec
	// Reads and References say what a Row's values and Parents hold.
	Reads      []Column
	References []Reference
}

// Column is a column whose values can be read and written.
type Column struct {
	*catalog.Column
	Codec *pgvalue.Codec
}

// Reference is columns that hold the key of another row.
type Reference struct {
	Columns  []*catalog.Column
	KeyCodec rowkey.Codec
	Indexed  bool
}

// Store returns what the column would hold if it were given v.
func (c Column) Store(v value.Value) (value.Value, error) {
	stored, err := c.Codec.Store(v)
	if err != nil {
		return stored, fmt.Errorf("cannot store the result in %s: %w", c.Type.Declared, err)
	}
	if stored.IsNull() && c.NotNull {
		return stored, fmt.Errorf("the result is NULL, and column %s is NOT NULL", c.Name)
	}
	return stored, nil
}

// Read returns a column's index in Reads, appending it if it is absent. The column's type must have a codec.
func (t *Table) Read(c *catalog.Column) int {
	if i := t.FindRead(c); i >= 0 {
		return i
	}
	codec, _ := pgvalue.NewCodec(c.Type) // Binding has checked the type.
	t.Reads = append(t.Reads, Column{Column: c, Codec: codec})
	return len(t.Reads) - 1
}

// FindRead returns a column's index in Reads, or -1.
func (t *Table) FindRead(c *catalog.Column) int {
	return slices.IndexFunc(t.Reads, func(read Column) bool { return read.Column == c })
}

// ListImageColumns returns the columns that a row image must hold. The stream has no generated columns.
func (t *Table) ListImageColumns() (columns []*catalog.Column) {
	for _, c := range t.Columns {
		isReferencing := slices.ContainsFunc(t.References, func(ref Reference) bool { return slices.Contains(ref.Columns, c) })
		if c.Expression == "" && (isReferencing || t.FindRead(c) >= 0) {
			columns = append(columns, c)
		}
	}
	return columns
}

// Derivation lists what PostgreSQL derives from other columns of a row: generated columns, and foreign keys that hold
// a generated or computed column.
type Derivation struct {
	// Sources and Columns are indexes in Table.Reads, and References in Table.References.
	Sources, Columns, References []int
}

// DescribeRow formats a row's table and key for messages: lines {"id":7}.
func (t *Table) DescribeRow(key string) string {
	return string(t.KeyCodec.AppendJSON([]byte(t.String()+" "), key))
}
