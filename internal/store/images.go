package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/value"
)

// The stream gives values as text, and omits generated columns. The server converts and derives them,
// so that they reach scripts exactly as those of a row that is read from the table.

// ImageError is a failure to convert the images of a table or to derive its columns, as after a change of a column's type.
type ImageError struct {
	Table *relation.Table
	Err   error
}

func (e *ImageError) Error() string { return fmt.Sprintf("row images of table %s: %v", e.Table, e.Err) }
func (e *ImageError) Unwrap() error { return e.Err }

func wrapImageError(t *relation.Table) func(error) error {
	return func(err error) error { return &ImageError{Table: t, Err: err} }
}

func quoteColumn(c *catalog.Column) string { return pgx.Identifier{c.Name}.Sanitize() }

func isGenerated(c *catalog.Column) bool { return c.Expression != "" }

// DecodeImages converts rows of text, whose columns are those of t.ListImageColumns. What depends on a generated column is unknown in the result.
func (p *Pipeline) DecodeImages(t *relation.Table, images [][]relation.Text, each func(i int, row *relation.Row)) {
	var params arrayParams
	var casts []string
	for i, c := range t.ListImageColumns() {
		texts := params.addArray(fmt.Sprint("c", i), pgoid.Text, "text")
		for _, image := range images {
			if image[i].IsValid {
				texts.Text(image[i].Value)
			} else {
				texts.Null()
			}
		}
		cast := "::" + c.Type.Base
		if c.Type.Labels != nil && !slices.ContainsFunc(t.References, func(ref relation.Reference) bool { return slices.Contains(ref.Columns, c) }) {
			cast = "" // Scripts read a label as text, and this one may have been renamed since.
		}
		casts = append(casts, fmt.Sprintf("u.c%d%s AS %s", i, cast, quoteColumn(c)))
	}
	params.addIndexColumn(len(images))
	list := "u.i"
	for _, c := range t.Reads {
		if !isGenerated(c.Column) {
			list += ", " + qualifyColumn(c.Column) + c.Codec.ReadCast()
		}
	}
	for _, ref := range t.References {
		if !slices.ContainsFunc(ref.Columns, isGenerated) {
			list += ", " + buildReferenceSelectList(ref)
		}
	}
	decoder := newRowDecoder(t, len(images))
	p.addStatement(statement{rowCount: 1, wrapError: wrapImageError(t), each: func(result [][]byte) error {
		row, columns := decoder.newRow(), result[1:]
		for i, c := range t.Reads {
			if isGenerated(c.Column) {
				row.Set(i, value.Null, relation.ErrUnknown)
			} else {
				columns = decoder.decodeValue(row, i, columns)
			}
		}
		for i, ref := range t.References {
			if slices.ContainsFunc(ref.Columns, isGenerated) {
				row.Parents[i] = relation.UnknownKey
			} else {
				columns = decoder.decodeReference(row, i, columns)
			}
		}
		each(int(decodeInt32(result[0])), row)
		return nil
	}}, fmt.Sprintf("SELECT %s FROM %s, LATERAL (SELECT %s) t", list, &params, strings.Join(casts, ", ")), params.args...)
}

// DeriveColumns sets the columns and references of a derivation in each row, from its sources.
func (p *Pipeline) DeriveColumns(t *relation.Table, derivation *relation.Derivation, rows []*relation.Row) {
	var params arrayParams
	var sources []string
	for _, i := range derivation.Sources {
		c := t.Reads[i]
		elemOID, _, sqlType := c.Codec.WireType()
		values := params.addArray(fmt.Sprint("v", i), elemOID, sqlType)
		for _, row := range rows {
			values.Value(c.Codec, row.Values[i])
		}
		sources = append(sources, buildColumnDefinition(fmt.Sprintf("u.v%d::%s", i, c.Type.Base), c.Column))
	}
	params.addIndexColumn(len(rows))
	list, derived := "u.i", []string{"s.*"}
	var columns []*catalog.Column
	for _, i := range derivation.Columns {
		list += ", " + qualifyColumn(t.Reads[i].Column) + t.Reads[i].Codec.ReadCast()
		columns = append(columns, t.Reads[i].Column)
	}
	for _, i := range derivation.References {
		list += ", " + buildReferenceSelectList(t.References[i])
		columns = append(columns, t.References[i].Columns...)
	}
	for _, c := range t.Columns {
		if isGenerated(c) && slices.Contains(columns, c) {
			derived = append(derived, buildColumnDefinition(c.Expression, c))
		}
	}
	decoder := newRowDecoder(t, 0)
	p.addStatement(statement{rowCount: 1, wrapError: wrapImageError(t), each: func(result [][]byte) error {
		row, columns := rows[decodeInt32(result[0])], result[1:]
		for _, i := range derivation.Columns {
			columns = decoder.decodeValue(row, i, columns)
		}
		for _, i := range derivation.References {
			columns = decoder.decodeReference(row, i, columns)
		}
		return nil
	}}, fmt.Sprintf("SELECT %s FROM %s, LATERAL (SELECT %s FROM (SELECT %s) s) t", list, &params, strings.Join(derived, ", "), strings.Join(sources, ", ")), params.args...)
}

// buildColumnDefinition returns an item of a select list that gives an expression the type, collation and name of a column.
func buildColumnDefinition(expression string, c *catalog.Column) string {
	definition := fmt.Sprintf("(%s)::%s", expression, c.Type.Declared)
	if c.Collation != nil {
		definition += " COLLATE " + c.Collation.Name
	}
	return definition + " AS " + quoteColumn(c)
}
