package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// reader implements engine.Reader. As on PostgreSQL, a request has no result until Flush.
type reader struct {
	sim    *simulation
	tables snapshot
	// lsn is the end of the WAL at the snapshot, and lastXID the last transaction that it shows.
	lsn       uint64
	lastXID   uint32
	startedAt time.Time
	requests  []func()
	err       error
}

func (s *simulation) newReader() *reader {
	return &reader{sim: s, tables: s.db.tables, lsn: s.db.lsn, lastXID: s.db.lastXID, startedAt: s.now}
}

func (s *schema) getSpec(t *plan.Table) *tableSpec { return s.tables[t.OID-1] }

func getColumnIndex(c *catalog.Column) int { return c.Number - 1 }

// toRow returns what t reads of a row's values.
func toRow(t *plan.Table, values *[maxColumns]datum) *relation.Row {
	row := &relation.Row{Values: make([]value.Value, len(t.Reads)), Parents: make([]string, len(t.References))}
	for i, c := range t.Reads {
		row.Values[i] = values[getColumnIndex(c.Column)].toValue()
	}
	for i, reference := range t.References {
		row.Parents[i] = encodeKey(values[getColumnIndex(reference.Columns[0])])
	}
	return row
}

// listChildren returns the keys of the rows that refer to these parents.
func (s snapshot) listChildren(link *plan.Link, parents []string) (keys []string) {
	column := getColumnIndex(link.GetReference().Columns[0])
	for _, row := range s[link.Child.OID-1] {
		if slices.Contains(parents, encodeKey(row.values[column])) {
			keys = append(keys, row.key)
		}
	}
	return keys
}

func (r *reader) request(run func()) { r.requests = append(r.requests, run) }

func (r *reader) lockTable(t *plan.Table) {
	if r.err == nil {
		r.err = r.sim.service.lockTable(t)
	}
}

func (r *reader) Flush() error {
	if len(r.requests) > 0 {
		r.sim.advanceClock(r.sim.options.roundTripTime)
	}
	for i := 0; r.err == nil && i < len(r.requests); i++ {
		r.requests[i]()
	}
	r.requests = r.requests[:0]
	return r.err
}

func (r *reader) ReadStates(t *plan.Table, keys []string, each func(i int, state []byte)) {
	r.request(func() {
		for i, key := range keys {
			each(i, r.sim.store.tables[t.Index].states[key])
		}
	})
}

func (r *reader) ReadRows(t *plan.Table, keys []string, each func(key []byte, row *relation.Row)) {
	r.lockTable(t)
	r.request(func() {
		for _, key := range keys {
			if found := r.tables.find(r.sim.schema.getSpec(t), key); found != nil {
				row := toRow(t, &found.values)
				row.Xmin = found.xmin
				each([]byte(key), row)
			}
		}
	})
}

func (r *reader) DecodeImages(t *plan.Table, images [][]relation.Text, each func(i int, row *relation.Row)) {
	r.request(func() {
		columns := t.ListImageColumns()
		for i, image := range images {
			var values [maxColumns]datum
			for j, text := range image {
				values[getColumnIndex(columns[j])] = parseText(text)
			}
			row := toRow(t, &values)
			for j, c := range t.Reads {
				if c.Generated {
					row.Set(j, value.Null, relation.ErrUnknown)
				}
			}
			each(i, row)
		}
	})
}

func parseText(text relation.Text) datum {
	n, err := strconv.ParseInt(text.Value, 10, 64)
	if err != nil || !text.IsValid {
		return null
	}
	return datum(n)
}

func (r *reader) DeriveColumns(t *plan.Table, rows []*relation.Row) {
	r.request(func() {
		for _, row := range rows {
			var values [maxColumns]datum
			for _, i := range t.Derivation.Sources {
				values[getColumnIndex(t.Reads[i].Column)] = toDatum(row.Values[i])
			}
			r.sim.schema.getSpec(t).generateColumns(&values)
			for _, i := range t.Derivation.Columns {
				row.Set(i, values[getColumnIndex(t.Reads[i].Column)].toValue(), nil)
			}
		}
	})
}

func (r *reader) ScanItems(t *plan.Table, ranges []rowstate.Range, _ string, reverse bool, each func(i int, key, data []byte)) {
	r.request(func() {
		items := r.sim.store.tables[t.Index].items
		for i, keyRange := range ranges {
			keys := listKeys(items, keyRange)
			if reverse {
				slices.Reverse(keys)
			}
			for _, key := range takeFirst(keys, keyRange.Limit) {
				each(i, []byte(key), items[key])
			}
		}
	})
}

func (r *reader) ListChildren(link *plan.Link, parents []string, limit int, keys *[]string) {
	r.lockTable(link.Child)
	r.request(func() { *keys = append(*keys, takeFirst(r.tables.listChildren(link, parents), limit)...) })
}

func (r *reader) ListSubscribers(t *plan.Table, prefixes []string, limit int, keys *[]string) {
	r.request(func() {
		*keys = append(*keys, takeFirst(r.sim.store.tables[t.Index].listSubscribers(prefixes), limit)...)
	})
}

func (r *reader) ListStateKeys(t *plan.Table, cursor string, limit int, keys *[]string, next *string) {
	r.request(func() { *keys, *next = r.sim.store.tables[t.Index].listStateKeys(cursor, limit) })
}

func (r *reader) ReadBalances(accounts []ledger.Account, each func(ledger.Account, value.Value)) {
	r.request(func() {
		for _, account := range accounts {
			if balance, exists := r.sim.store.balances[account]; exists {
				each(account, balance.toValue())
			}
		}
	})
}

func (r *reader) GetSnapshot() engine.Snapshot {
	return engine.Snapshot{Now: r.startedAt, Xmax: uint64(r.lastXID) + 1, LSN: r.lsn}
}

func (r *reader) GetElapsed() time.Duration { return r.sim.now.Sub(r.startedAt) }

// Every key and account is made of integers, and every profile is the owner's, so the remaining methods have nothing to do.

func (*reader) CanonicalizeKeys(rowkey.Codec, []string) error           { return nil }
func (*reader) RankKeys(rowkey.Codec, []string) (map[string]int, error) { return nil, nil }
func (*reader) ClaimProfile(string) (bool, error)                       { return true, nil }
func (*reader) GetCollator() ordering.Collator                          { return nil }

func (*reader) GetPostingAccount(account ledger.Account, _ string) (ledger.Account, error) {
	return account, nil
}

func (*reader) ListEqualAccounts(account ledger.Account, _ []string) ([]ledger.Account, error) {
	return []ledger.Account{account}, nil
}
