package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

// Cell names one script on one row.
type Cell struct {
	// Table is a table name in SQL syntax, and Name is a column or a posting script.
	Table, Name string
	// Key is the primary key: a single value, comma-separated values, or a JSON object.
	Key string
}

// Explanation describes how a cell's value is computed.
type Explanation struct {
	Table      string          `json:"table"`
	Name       string          `json:"name"`
	RowKey     json.RawMessage `json:"row_key"`
	Kind       string          `json:"kind"`
	Script     string          `json:"script"`
	State      string          `json:"state"`
	Reason     string          `json:"reason,omitempty"`
	FrozenWhen *string         `json:"frozen_when"`
	Frozen     bool            `json:"frozen"`
	// Stored is the column's value. Computed is the script's current result, unless Error is set.
	Stored   FormattedValue `json:"stored"`
	Computed FormattedValue `json:"computed"`
	Differs  bool           `json:"differs"`
	Error    *Failure       `json:"error"`
	// RecordedError is the row's message in steel.errors.
	RecordedError *string  `json:"listed_error"`
	Inputs        []Input  `json:"inputs"`
	Balances      []Amount `json:"balances"`
	Postings      []Amount `json:"postings"`
	// Entries holds the most recent of the row's EntryCount ledger entries, from any script, oldest first.
	Entries    []Entry `json:"entries"`
	EntryCount int64   `json:"entry_count"`
}

// Input is a column, lookup or aggregate that a script reads.
type Input struct {
	Name  string         `json:"name"`
	Value FormattedValue `json:"value"`
	Error string         `json:"error,omitempty"`
	// Table and RowKey identify the source row. RowKey is nil for an aggregate, or if a foreign key is NULL.
	Table  string          `json:"table"`
	RowKey json.RawMessage `json:"row_key"`
	// Computed is true if it is the column of a script.
	Computed bool `json:"computed"`
	// Aggregate is an aggregate's operation. Children is the first of the ChildCount rows that contribute or fail.
	Aggregate  string  `json:"aggregate,omitempty"`
	Children   []Child `json:"children,omitempty"`
	ChildCount int64   `json:"child_count,omitempty"`
}

// Child is a child row's contribution to an aggregate.
type Child struct {
	RowKey json.RawMessage `json:"row_key"`
	Value  FormattedValue  `json:"value"`
	Group  FormattedValue  `json:"group,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// Entry is a row of steel.ledger_entries.
type Entry struct {
	Name        string `json:"name"`
	Profile     string `json:"profile"`
	Account     string `json:"account"`
	Delta       string `json:"delta"`
	EffectiveAt string `json:"effective_at"`
	PostedAt    string `json:"posted_at"`
	Reason      string `json:"reason"`
}

// Explain computes one cell. It lists at most limit entries, and as many children of each aggregate.
func Explain(ctx context.Context, conn *pgx.Conn, cell Cell, limit int, plugins *plugin.Set) (_ *Explanation, err error) {
	scripts, err := LoadScripts(ctx, conn, plugins)
	if err != nil {
		return nil, err
	}
	b, err := cell.findScript(ctx, conn, scripts)
	if err != nil {
		return nil, err
	}
	r, err := Open(ctx, conn, scripts, Options{Plugins: plugins, maxChildren: limit})
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, r.Close(ctx)) }()
	compiled := r.Prepare(b)
	key, err := r.parseKey(ctx, &compiled.plan.Table, cell.Key)
	if err != nil {
		return nil, err
	}
	found, err := compiled.ComputeRows(ctx, []string{key})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no row %s", b.Table, compiled.plan.KeyCodec.AppendJSON(nil, key))
	}
	e := compiled.explainResult(&found[0])
	if found[0].HasRecordedError {
		if err := e.readError(ctx, conn, b.Rel); err != nil {
			return nil, err
		}
	}
	// Entries have no index by row, so they are searched only if the table has a script that posts.
	if slices.ContainsFunc(scripts, func(o *script.Bound) bool { return o.Rel == b.Rel && (o.Expr == nil || o.Expr.Posts) }) {
		return e, e.readEntries(ctx, conn, b.Rel, limit)
	}
	return e, nil
}

func (c Cell) findScript(ctx context.Context, conn *pgx.Conn, scripts []*script.Bound) (*script.Bound, error) {
	rel, _, err := findTable(ctx, conn, c.Table)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, b := range scripts {
		switch {
		case b.Rel != rel:
		case b.Name != c.Name:
			others = append(others, b.Name)
		case len(b.Problems) > 0 && b.State != script.Broken:
			return nil, fmt.Errorf("%s cannot run here: %s; if it uses a plugin, give the service's --config", b, b.ProblemSummary())
		case len(b.Problems) > 0:
			return nil, fmt.Errorf("%s is broken: %s", b, b.ProblemSummary())
		default:
			return b, nil
		}
	}
	if len(others) == 0 {
		return nil, fmt.Errorf("table %s has no scripts that this role may see; only its owner sees them", c.Table)
	}
	return nil, fmt.Errorf("table %s has no script named %q; it has %s", c.Table, c.Name, strings.Join(others, ", "))
}

func (s *Script) explainResult(res *Result) *Explanation {
	e := &Explanation{
		Table: s.Table.String(), Name: s.Name, RowKey: res.RowKey(), Kind: s.Kind, Script: s.Source, State: s.State, Reason: s.Reason,
		FrozenWhen: s.FrozenWhen, Frozen: res.Frozen, Stored: res.formatStored(), Computed: formatValue(res.Value),
		Differs: s.Column != nil && res.Err == nil && res.differsFromStored(), Error: NewFailure(res.Err),
		Inputs: []Input{}, Balances: formatAmounts(res.balances), Postings: formatAmounts(res.Postings), Entries: []Entry{},
	}
	for _, f := range []*compiledExpr{s.expr, s.frozen, s.tenant} {
		if f == nil {
			continue
		}
		previousInputs := e.Inputs
		for i := range f.Inputs {
			if in := s.explainInput(res.row, &f.Inputs[i], &f.inputRefs[i]); in.Aggregate != "" || !slices.ContainsFunc(previousInputs, func(o Input) bool { return o.Name == in.Name }) {
				e.Inputs = append(e.Inputs, in)
			}
		}
	}
	return e
}

func (s *Script) explainInput(row *record, named *vet.Input, src *inputRef) Input {
	v, err := row.getInput(src)
	in := Input{Name: named.Name, Value: formatValue(v), Error: getErrorMessage(err)}
	if a := named.Aggregate; a != nil {
		t := row.accumulators[src.index]
		in.Table = a.Via.Child.String()
		in.Aggregate = a.Op
		in.ChildCount = t.rowCount
		for _, c := range t.samples {
			in.Children = append(in.Children, Child{RowKey: c.row.keyJSON(), Value: formatValue(c.input), Group: formatValue(c.Group), Error: getErrorMessage(c.err)})
		}
		return in
	}
	table := s.Table
	for _, fk := range named.Path {
		table = fk.Parent
		if row != nil {
			row, src = row.parents[src.index], src.next
		}
	}
	in.Table = table.String()
	in.Computed = s.reader.scriptByColumn[named.Column] != nil
	if row != nil {
		in.RowKey = row.keyJSON()
	}
	return in
}

func getErrorMessage(err error) string {
	if err == nil {
		return ""
	}
	return NewFailure(err).Message
}

func (e *Explanation) readError(ctx context.Context, conn *pgx.Conn, rel uint32) error {
	return conn.QueryRow(ctx, `SELECT pg_catalog.min(message) FROM steel.errors
		WHERE table_name = (SELECT steel.get_table_name($1)) AND name = $2 AND row_key = $3`, rel, e.Name, e.RowKey).Scan(&e.RecordedError)
}

func (e *Explanation) readEntries(ctx context.Context, conn *pgx.Conn, rel uint32, limit int) error {
	if _, err := conn.Exec(ctx, "SET LOCAL enable_seqscan = on"); err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, `SELECT name, profile, account, delta::text, effective_at::timestamptz(0)::text, posted_at::timestamptz(0)::text, reason,
			pg_catalog.count(*) OVER ()
		FROM steel.ledger_entries e WHERE table_name = (SELECT steel.get_table_name($1)) AND row_key = $2
		ORDER BY e.posted_at DESC, id DESC LIMIT $3`, rel, e.RowKey, max(limit, 1)) // ForEachRow reports the error.
	var n Entry
	_, err := pgx.ForEachRow(rows, []any{&n.Name, &n.Profile, &n.Account, &n.Delta, &n.EffectiveAt, &n.PostedAt, &n.Reason, &e.EntryCount}, func() error {
		e.Entries = append(e.Entries, n)
		return nil
	})
	e.Entries = e.Entries[:min(limit, len(e.Entries))]
	slices.Reverse(e.Entries)
	return err
}
