package store

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
)

// QuoteTable returns the table's quoted name.
func QuoteTable(t *relation.Table) string { return pgx.Identifier{t.Schema, t.Name}.Sanitize() }

func wrapTableError(t *relation.Table) func(error) error {
	return func(err error) error { return &TableError{Table: t, Err: err} }
}

func buildKeyColumns(t *relation.Table) []string { return buildTypedColumns(t.KeyCodec, t.Key) }

// addKeyLookup adds a query for the rows of sorted keys. Its columns are the key's and then those of list.
func (p *Pipeline) addKeyLookup(t *relation.Table, keys []string, list string, each func(key []byte, rest [][]byte)) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !t.KeyCodec.IsValidKey(key) })
	var params arrayParams
	var condition string
	if len(t.KeyCodec) == 1 && t.KeyCodec[0].Tag == rowkey.TagInteger {
		var firsts, lasts []string
		for first, last := range rowkey.ListConsecutiveRanges(keys, 1) {
			firsts = append(firsts, first)
			lasts = append(lasts, last)
		}
		condition = buildKeyColumns(t)[0] + " BETWEEN " + params.addKeys(t.KeyCodec, "a", firsts)[0] + " AND " + params.addKeys(t.KeyCodec, "z", lasts)[0]
	} else {
		condition = buildKeyEquality(t.KeyCodec, buildKeyColumns(t), params.addKeys(t.KeyCodec, "k", keys))
	}
	var key []byte
	p.addStatement(statement{rowCount: len(keys), wrapError: wrapTableError(t), each: func(row [][]byte) error {
		key = t.KeyCodec.AppendSelected(key[:0], row)
		each(key, row[len(t.KeyCodec):])
		return nil
	}}, fmt.Sprintf("SELECT r.* FROM %s, LATERAL (SELECT %s%s FROM %s t WHERE %s OFFSET 0) r", &params, buildKeySelectList(t.KeyCodec, buildKeyColumns(t)), list, QuoteTable(t), condition), params.args...)
}

// ReadRows reads the rows of sorted keys. The key is valid only during the call.
func (p *Pipeline) ReadRows(t *relation.Table, keys []string, each func(key []byte, row *relation.Row)) {
	decoder := newRowDecoder(t, len(keys))
	p.addKeyLookup(t, keys, buildRowSelectList(t), func(key []byte, columns [][]byte) {
		// More rows than keys mean that the table has lost its key, as the next catalog refresh will find.
		if !decoder.isExhausted() {
			each(key, decoder.decodeTableRow(columns))
		}
	})
}

// ReadPage reads at most limit rows after a key, in order, in a read transaction. The first page follows the key "".
func (p *Pipeline) ReadPage(t *relation.Table, after string, limit int, each func(key string, row *relation.Row)) {
	decoder := newRowDecoder(t, 0)
	p.addKeyQuery(buildPageQuery(t, after, buildRowSelectList(t)), limit, func(key string, columns [][]byte) {
		if decoder.isExhausted() {
			const rowsPerAllocation = 256
			decoder = newRowDecoder(t, rowsPerAllocation)
		}
		each(key, decoder.decodeTableRow(columns[len(t.KeyCodec):]))
	})
}
