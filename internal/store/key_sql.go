package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/rowkey"
)

// qualifyColumn returns c's quoted name, qualified by the table alias t.
func qualifyColumn(c *catalog.Column) string { return "t." + pgx.Identifier{c.Name}.Sanitize() }

// arrayParams is array parameters of equal length, which a statement unnests as the columns of the subquery u.
type arrayParams struct {
	args    []any
	outputs []string
}

// addArray adds a parameter, which the statement sees as u.name.
func (params *arrayParams) addArray(name string, elemOID uint32, sqlType string) *pgvalue.Array {
	a := pgvalue.NewArray(elemOID)
	params.args = append(params.args, a)
	// The subquery hides the length. Knowing it, the planner would often scan the whole table.
	params.outputs = append(params.outputs, fmt.Sprintf("pg_catalog.unnest((SELECT $%d::%s[])) AS %s", len(params.args), sqlType, name))
	return a
}

// addIndexColumn adds u.i, which numbers the rows from 0.
func (params *arrayParams) addIndexColumn(n int) {
	// From generate_series the planner would learn the length after all.
	indexes := params.addArray("i", pgoid.Int4, "int4")
	for i := range n {
		indexes.Int32(int32(i))
	}
}

func (params *arrayParams) String() string {
	return "(SELECT " + strings.Join(params.outputs, ", ") + ") u"
}

// addKeys adds an array for each part of keys, which must be valid for codec, and returns the SQL for each in its column's type.
func (params *arrayParams) addKeys(codec rowkey.Codec, name string, keys []string) []string {
	arrays, exprs := make([]*pgvalue.Array, len(codec)), make([]string, len(codec))
	for i, part := range codec {
		label := fmt.Sprint(name, i)
		exprs[i] = "u." + label
		switch part.Tag {
		case rowkey.TagInteger:
			arrays[i] = params.addArray(label, pgoid.Int8, "int8")
		case rowkey.TagUUID:
			arrays[i] = params.addArray(label, pgoid.UUID, "uuid")
		default:
			arrays[i] = params.addArray(label, pgoid.Text, "text")
			exprs[i] += "::" + part.Column.Type.Base
		}
	}
	for _, key := range keys {
		for _, a := range arrays {
			var decoded rowkey.Part
			decoded, key = rowkey.DecodePart(key)
			if decoded.Tag == rowkey.TagInteger {
				a.Int64(decoded.Integer)
			} else {
				a.Text(decoded.Body)
			}
		}
	}
	return exprs
}

// buildTypedColumns returns the SQL for columns, cast where necessary to the types of codec's columns.
func buildTypedColumns(codec rowkey.Codec, columns []*catalog.Column) []string {
	exprs := make([]string, len(codec))
	for i, part := range codec {
		exprs[i] = qualifyColumn(columns[i])
		// An enum's operators do not take a domain over it.
		if from := columns[i].Type; from.Base != part.Column.Type.Base && part.Tag != rowkey.TagInteger || part.Tag == rowkey.TagEnum {
			exprs[i] += "::" + part.Column.Type.Base
		}
	}
	return exprs
}

// buildKeySelectList returns the select list from which Codec.AppendSelected encodes a key.
func buildKeySelectList(codec rowkey.Codec, exprs []string) string {
	list := make([]string, len(codec))
	for i, part := range codec {
		switch {
		case part.Tag == rowkey.TagInteger:
			list[i] = exprs[i] + "::int8"
		case part.Tag == rowkey.TagUUID:
			list[i] = exprs[i] + "::uuid"
		case part.Canonical != "":
			list[i] = fmt.Sprintf(part.Canonical, exprs[i]) + "::text"
		default:
			list[i] = exprs[i] + "::text"
		}
	}
	return strings.Join(list, ", ")
}

// buildKeyEquality returns the condition that two lists of key parts are equal.
func buildKeyEquality(codec rowkey.Codec, remainingCount, right []string) string {
	tests := make([]string, len(codec))
	for i, part := range codec {
		// An extension's operators may be off the search path.
		tests[i] = remainingCount[i] + " OPERATOR(" + part.Column.Type.OperatorSchema + ".=) " + right[i]
	}
	return strings.Join(tests, " AND ")
}

// CanonicalizeKeys rewrites in place keys that came from the stream, so that equal keys have equal bytes.
func (c *Conn) CanonicalizeKeys(ctx context.Context, codec rowkey.Codec, keys []string) error {
	if codec.IsCanonical() {
		return nil
	}
	var indexes []int
	var validKeys []string
	for i, key := range keys {
		if codec.IsValidKey(key) {
			indexes = append(indexes, i)
			validKeys = append(validKeys, key)
		}
	}
	var params arrayParams
	exprs := params.addKeys(codec, "k", validKeys)
	params.addIndexColumn(len(validKeys))
	p := c.NewPipeline()
	p.addStatement(statement{each: func(row [][]byte) error {
		keys[indexes[decodeInt32(row[0])]] = string(codec.AppendSelected(nil, row[1:]))
		return nil
	}}, "SELECT u.i, "+buildKeySelectList(codec, exprs)+" FROM "+params.String(), params.args...)
	return p.Run(ctx)
}

// RankKeys returns each key's index in the order that PostgreSQL gives the key's columns.
func (c *Conn) RankKeys(ctx context.Context, codec rowkey.Codec, keys []string) (map[string]int, error) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !codec.IsValidKey(key) })
	var params arrayParams
	exprs := params.addKeys(codec, "k", keys)
	params.addIndexColumn(len(keys))
	for i, part := range codec {
		if part.Column.Collation != nil {
			exprs[i] += " COLLATE " + part.Column.Collation.Name
		}
	}
	ranks := make(map[string]int, len(keys))
	p := c.NewPipeline()
	p.addStatement(statement{each: func(row [][]byte) error {
		ranks[keys[decodeInt32(row[0])]] = len(ranks)
		return nil
	}}, "SELECT u.i FROM "+params.String()+" ORDER BY "+strings.Join(exprs, ", "), params.args...)
	return ranks, p.Run(ctx)
}
