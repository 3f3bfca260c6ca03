package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/work"
)

// KeyQuery is a query that yields keys of one table.
type KeyQuery struct {
	table  *relation.Table
	sql    string
	args   []any
	decode func(dst []byte, row [][]byte) []byte
	// needsSeqScan is true if no index applies, so that one sequential scan is the cheapest plan.
	needsSeqScan bool
}

// ChildKeysQuery returns the query for the rows of t that refer to any of these parents.
func ChildKeysQuery(t *relation.Table, ref relation.Reference, parents []string) KeyQuery {
	var params arrayParams
	validKeys := slices.DeleteFunc(slices.Clone(parents), func(key string) bool { return !ref.KeyCodec.IsValidKey(key) })
	condition := buildKeyEquality(ref.KeyCodec, buildTypedColumns(ref.KeyCodec, ref.Columns), params.addKeys(ref.KeyCodec, "k", validKeys))
	q := KeyQuery{table: t, args: params.args, decode: t.KeyCodec.AppendSelected, needsSeqScan: !ref.Indexed}
	for i, c := range ref.Columns {
		// An index is of no use on a column that must be cast.
		q.needsSeqScan = q.needsSeqScan || c.Type.Base != ref.KeyCodec[i].Column.Type.Base && ref.KeyCodec[i].Tag != rowkey.TagInteger
	}
	from := fmt.Sprintf("SELECT %s FROM %s t", buildKeySelectList(t.KeyCodec, buildKeyColumns(t)), QuoteTable(t))
	q.sql = fmt.Sprintf("SELECT r.* FROM %s, LATERAL (%s WHERE %s OFFSET 0) r", &params, from, condition)
	if q.needsSeqScan {
		q.sql = fmt.Sprintf("%s WHERE EXISTS (SELECT FROM %s WHERE %s)", from, &params, condition)
	}
	return q
}

// KeysAfterQuery returns the query for the keys of t after key, in order, or for all keys if key is "".
func KeysAfterQuery(t *relation.Table, key string) KeyQuery { return buildPageQuery(t, key, "") }

// buildPageQuery is KeysAfterQuery with further columns, which list gives with a leading comma.
func buildPageQuery(t *relation.Table, key, list string) KeyQuery {
	var params arrayParams
	columns, condition := strings.Join(buildKeyColumns(t), ", "), ""
	if key != "" {
		exprs := params.addKeys(t.KeyCodec, "k", []string{key})
		for i, expr := range exprs {
			exprs[i] = fmt.Sprintf("(SELECT %s FROM %s)", expr, &params)
		}
		condition = fmt.Sprintf("WHERE (%s) > (%s)", columns, strings.Join(exprs, ", "))
	}
	return KeyQuery{table: t, args: params.args, decode: t.KeyCodec.AppendSelected,
		sql: fmt.Sprintf("SELECT %s%s FROM %s t %s ORDER BY %s", buildKeySelectList(t.KeyCodec, buildKeyColumns(t)), list, QuoteTable(t), condition, columns)}
}

// ReadKeys adds a query for at most limit keys, in a read transaction.
func (p *Pipeline) ReadKeys(q KeyQuery, limit int, keys *[]string) {
	p.addKeyQuery(q, limit, func(key string, _ [][]byte) { *keys = append(*keys, key) })
}

func (p *Pipeline) addKeyQuery(q KeyQuery, limit int, each func(key string, columns [][]byte)) {
	var key []byte
	path := "pg_catalog"
	for _, part := range q.table.KeyCodec {
		path += ", " + part.Column.Type.OperatorSchema
	}
	// A row comparison cannot qualify its operators.
	p.Exec("SELECT pg_catalog.set_config('enable_seqscan', $1::bool::text, true), pg_catalog.set_config('search_path', $2, true)", q.needsSeqScan, path)
	p.addStatement(statement{wrapError: wrapTableError(q.table), each: func(row [][]byte) error {
		key = q.decode(key[:0], row)
		each(string(key), row)
		return nil
	}}, fmt.Sprint(q.sql, " LIMIT ", limit), q.args...)
	if q.needsSeqScan {
		p.Exec("SET LOCAL enable_seqscan = off")
	}
}

// EnqueueQueryKeys runs a query in the open transaction and queues its keys, in bounded memory.
// It returns the chunks, which are copies of template. Once the pipeline has run they do not hold their keys.
func (p *Pipeline) EnqueueQueryKeys(ctx context.Context, q KeyQuery, template work.Chunk) ([]*work.Chunk, error) {
	const chunksPerFetch = 20
	var queued []*work.Chunk
	var key []byte
	p.Exec("SELECT pg_catalog.set_config('enable_seqscan', $1::bool::text, true), pg_catalog.set_config('cursor_tuple_fraction', '1', true)", q.needsSeqScan)
	p.addStatement(statement{wrapError: wrapTableError(q.table)}, "DECLARE pgsteel_spill NO SCROLL CURSOR FOR "+q.sql, q.args...)
	for more := true; more; {
		var chunks []*work.Chunk
		p.addStatement(statement{wrapError: wrapTableError(q.table), each: func(row [][]byte) error {
			if len(chunks) == 0 || chunks[len(chunks)-1].IsFull() {
				next := template
				chunks = append(chunks, &next)
			}
			key = q.decode(key[:0], row)
			chunks[len(chunks)-1].Add(key)
			return nil
		}}, fmt.Sprint("FETCH ", chunksPerFetch*work.MaxChunkCount, " FROM pgsteel_spill"))
		if err := p.Run(ctx); err != nil {
			return nil, err
		}
		for _, chunk := range chunks {
			p.Enqueue(chunk)
		}
		queued = append(queued, chunks...)
		more = len(chunks) >= chunksPerFetch
	}
	p.Exec("CLOSE pgsteel_spill")
	p.Exec("SET LOCAL enable_seqscan = off")
	return queued, nil
}
