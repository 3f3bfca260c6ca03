package store

import (
	"fmt"

	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/value"
)

// rowDecoder makes rows of one table from the columns of results.
type rowDecoder struct {
	table *relation.Table
	// rows, values and parents are preallocated memory for the remaining rows.
	rows    []relation.Row
	values  []value.Value
	parents []string
	buffer  []byte
}

func newRowDecoder(t *relation.Table, rowCount int) *rowDecoder {
	return &rowDecoder{table: t, rows: make([]relation.Row, rowCount), values: make([]value.Value, rowCount*len(t.Reads)), parents: make([]string, rowCount*len(t.References))}
}

func (d *rowDecoder) isExhausted() bool { return len(d.rows) == 0 }

func (d *rowDecoder) newRow() *relation.Row {
	row, valueCount, parentCount := &d.rows[0], len(d.table.Reads), len(d.table.References)
	row.Values, row.Parents = d.values[:valueCount], d.parents[:parentCount]
	d.rows, d.values, d.parents = d.rows[1:], d.values[valueCount:], d.parents[parentCount:]
	return row
}

// buildRowSelectList returns the select list that decodeTableRow decodes, with a leading comma.
func buildRowSelectList(t *relation.Table) string {
	list := ", t.ctid, t.xmin, t.xmax"
	for _, c := range t.Reads {
		list += ", " + qualifyColumn(c.Column) + c.Codec.ReadCast()
	}
	for _, ref := range t.References {
		list += ", " + buildReferenceSelectList(ref)
	}
	if t.Partitioned {
		// A transaction that deletes or updates the row overwrites cmin.
		list += ", t.cmin = '0'::cid AND t.xmax = '0'::xid"
	}
	return list
}

func (d *rowDecoder) decodeTableRow(columns [][]byte) *relation.Row {
	row := d.newRow()
	row.TID = [6]byte(columns[0])
	row.Xmin, row.Xmax = uint32(decodeInt32(columns[1])), uint32(decodeInt32(columns[2]))
	columns = columns[3:]
	for i := range d.table.Reads {
		columns = d.decodeValue(row, i, columns)
	}
	for i := range d.table.References {
		columns = d.decodeReference(row, i, columns)
	}
	row.IsFromFirstStatement = d.table.Partitioned && columns[0][0] == 1
	return row
}

// decodeValue sets the value at index i of Reads from the first of the columns, and returns the others.
func (d *rowDecoder) decodeValue(row *relation.Row, i int, columns [][]byte) [][]byte {
	c := d.table.Reads[i]
	v, err := c.Codec.Decode(columns[0])
	if err != nil {
		err = fmt.Errorf("%s.%s: %w", d.table, c.Name, err)
	}
	row.Set(i, v, err)
	return columns[1:]
}

// decodeReference sets the parent at index i from the columns that buildReferenceSelectList gave, and returns those that follow.
func (d *rowDecoder) decodeReference(row *relation.Row, i int, columns [][]byte) [][]byte {
	codec := d.table.References[i].KeyCodec
	d.buffer = codec.AppendSelected(d.buffer[:0], columns)
	row.Parents[i] = string(d.buffer)
	return columns[len(codec):]
}

func buildReferenceSelectList(ref relation.Reference) string {
	return buildKeySelectList(ref.KeyCodec, buildTypedColumns(ref.KeyCodec, ref.Columns))
}
