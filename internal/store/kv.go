package store

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
)

// KVTable names one of a table's two private tables, which map keys to bytes.
type KVTable string

// GetItemTable returns the table that stores the items of t's aggregates and the balance subscriptions of its rows.
func GetItemTable(t *relation.Table) KVTable {
	return KVTable(fmt.Sprint("steel.aggregate_items_", t.ID))
}

func (params *arrayParams) addRanges(ranges []rowstate.Range) {
	from, to, limits := params.addArray("a", pgoid.Bytea, "bytea"), params.addArray("z", pgoid.Bytea, "bytea"), params.addArray("n", pgoid.Int4, "int4")
	for _, r := range ranges {
		from.Text(r.From)
		to.Text(r.To)
		limits.Int32(int32(r.Limit))
	}
	params.addIndexColumn(len(ranges))
}

// ScanRanges reads the first pairs of each range, or the last ones in reverse.
func (p *Pipeline) ScanRanges(table KVTable, ranges []rowstate.Range, reverse bool, each func(i int, key, data []byte) error) {
	order := "key"
	if reverse {
		order += " DESC"
	}
	p.addRangeScan(table, ranges, "key >= u.a AND key < u.z", order, each)
}

// ScanSortedRanges is ScanRanges for ranges from rowstate.NewPrefixRange, in the order of their items' SortEntry under a collation.
func (p *Pipeline) ScanSortedRanges(table KVTable, ranges []rowstate.Range, collation string, reverse bool, each func(i int, key, data []byte) error) {
	order := "sort_text COLLATE " + collation + ", key"
	if reverse {
		order = "sort_text COLLATE " + collation + " DESC, key DESC"
	}
	p.addRangeScan(table, ranges, "prefix = u.a AND sort_text IS NOT NULL", order, each)
}

func (p *Pipeline) addRangeScan(table KVTable, ranges []rowstate.Range, condition, order string, each func(i int, key, data []byte) error) {
	var params arrayParams
	params.addRanges(ranges)
	p.addStatement(statement{rowCount: len(ranges), each: func(row [][]byte) error { return each(int(decodeInt32(row[0])), row[1], row[2]) }},
		fmt.Sprintf("SELECT u.i, r.* FROM %s, LATERAL (SELECT key, data FROM %s WHERE %s ORDER BY %s LIMIT u.n) r", &params, table, condition, order), params.args...)
}

// SubscriberKeysQuery returns the query for the keys of t that its items hold after a prefix of fixed length.
func SubscriberKeysQuery(t *relation.Table, prefixes []string) KeyQuery {
	ranges := make([]rowstate.Range, len(prefixes))
	for i, prefix := range prefixes {
		ranges[i] = rowstate.NewPrefixRange(prefix, 0)
	}
	var params arrayParams
	params.addRanges(ranges)
	return KeyQuery{table: t, args: params.args,
		decode: func(dst []byte, row [][]byte) []byte { return append(dst, row[0][len(prefixes[0]):]...) },
		sql:    fmt.Sprintf("SELECT r.key FROM %s, LATERAL (SELECT key FROM %s WHERE key >= u.a AND key < u.z OFFSET 0) r", &params, GetItemTable(t))}
}

// DeleteRanges deletes the pairs in these ranges.
func (p *Pipeline) DeleteRanges(table KVTable, ranges []rowstate.Range) {
	var params arrayParams
	params.addRanges(ranges)
	p.Exec(fmt.Sprintf("DELETE FROM %s t USING %s WHERE t.key >= u.a AND t.key < u.z", table, &params), params.args...)
}

// ApplyChanges deletes, updates and inserts the pairs of changes in table. It must follow BeginWrite.
func (p *Pipeline) ApplyChanges(table KVTable, changes rowstate.Changes) {
	// A plain join could be planned as a full index scan.
	where := " WHERE t.ctid = (SELECT ctid FROM " + string(table) + " WHERE key = u.key)"
	p.addPairStatement(changes.Delete, "DELETE FROM "+string(table)+" t USING %s"+where)
	p.addPairStatement(changes.Update, "UPDATE "+string(table)+" t SET data = u.data FROM %s"+where)
	if slices.ContainsFunc(changes.Insert, func(pair rowstate.KeyValue) bool { return pair.Sort != nil }) {
		p.insertSorted(table, changes.Insert)
	} else {
		p.addPairStatement(changes.Insert, "INSERT INTO "+string(table)+" SELECT * FROM %s")
	}
}

func (p *Pipeline) insertSorted(table KVTable, pairs []rowstate.KeyValue) {
	var params arrayParams
	params.addPairs(pairs)
	prefixes, texts, citexts := params.addArray("prefix", pgoid.Bytea, "bytea"), params.addArray("t", pgoid.Text, "text"), params.addArray("citext", pgoid.Bool, "bool")
	for _, pair := range pairs {
		citexts.Bool(pair.Sort != nil && pair.Sort.Citext)
		if pair.Sort == nil {
			prefixes.Null()
			texts.Null()
		} else {
			prefixes.Text(pair.Sort.Prefix)
			texts.Text(pair.Sort.Text)
		}
	}
	p.addStatement(statement{rowCount: len(pairs)}, fmt.Sprintf("INSERT INTO %s SELECT u.key, u.data, u.prefix, %s FROM %s", table, buildSortText("u.t", "u.citext"), &params), params.args...)
}

func (params *arrayParams) addPairs(pairs []rowstate.KeyValue) {
	keys, data := params.addArray("key", pgoid.Bytea, "bytea"), params.addArray("data", pgoid.Bytea, "bytea")
	for _, pair := range pairs {
		keys.Text(pair.Key)
		data.Bytes(pair.Data)
	}
}

func (p *Pipeline) addPairStatement(pairs []rowstate.KeyValue, format string) {
	if len(pairs) == 0 {
		return
	}
	var params arrayParams
	params.addPairs(pairs)
	p.addStatement(statement{rowCount: len(pairs)}, fmt.Sprintf(format, &params), params.args...)
}
