package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

// PreviewRequest holds the parameters of Try.
type PreviewRequest struct {
	// Table is a table name in SQL syntax. If Column is set, results are rounded to its type and compared with its
	// values.
	Table, Column string
	// Profile, if empty, is that of the column's script, or else the table's schema.
	Source, Profile string
	// Limit is the maximum number of rows to read, or 0 for all. MaxSamples is the maximum length of Preview.Samples.
	Limit, MaxSamples int
}

// Preview is what a script would do.
type Preview struct {
	// Problems lists the reasons the script is rejected. If there are any, the other fields are empty.
	Problems vet.Problems `json:"problems"`
	// Rows is the number of rows read. Complete is true if that is the entire table.
	Rows     int  `json:"rows"`
	Complete bool `json:"whole"`
	// A row counts in the first of Frozen, Failed and Changed that applies. Posting counts the rows that post.
	Frozen  int `json:"frozen"`
	Failed  int `json:"failed"`
	Changed int `json:"changed"`
	Posting int `json:"posting"`
	// Samples is in key order. Rows that change or fail are preferred.
	Samples []Sample `json:"samples"`
	// Errors has one group for each position in the script at which rows fail.
	Errors []*ErrorGroup `json:"errors"`
}

// The outcomes of a sample.
const (
	Computed  = "computed"
	Unchanged = "unchanged"
	Changed   = "changed"
	Failed    = "failed"
	Frozen    = "frozen"
)

// Sample is one row of a preview.
type Sample struct {
	RowKey   json.RawMessage `json:"row_key"`
	Outcome  string          `json:"outcome"`
	Old      FormattedValue  `json:"old"`
	New      FormattedValue  `json:"new"`
	Postings []Amount        `json:"postings"`
	Error    *Failure        `json:"error,omitempty"`
}

// ErrorGroup counts the rows that fail at one position, and identifies the first.
type ErrorGroup struct {
	Failure
	RowKey json.RawMessage `json:"row_key"`
	Rows   int             `json:"rows"`
}

// FormattedValue is a value as Steel prints it, or "" for NULL.
type FormattedValue string

// MarshalJSON gives a string, or null.
func (s FormattedValue) MarshalJSON() ([]byte, error) {
	if s == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(s))
}

func (s FormattedValue) String() string { return cmp.Or(string(s), "NULL") }

func formatValue(v value.Value) FormattedValue {
	if v.IsNull() {
		return ""
	}
	return FormattedValue(v.String())
}

func (res *Result) formatStored() FormattedValue {
	if res.DecodeErr != nil {
		return "#<unreadable>"
	}
	return formatValue(res.Stored)
}

// differsFromStored reports whether the stored value of a row without an error differs from its result.
func (res *Result) differsFromStored() bool {
	return res.DecodeErr != nil || !value.Interchangeable(res.Stored, res.Value)
}

// Amount is a posting or a balance.
type Amount struct {
	Profile string `json:"profile"`
	Account string `json:"account"`
	Amount  string `json:"amount"`
	At      string `json:"at,omitempty"`
}

func formatAmounts(postings []ledger.Posting) []Amount {
	list := make([]Amount, len(postings))
	for i, p := range postings {
		list[i] = (Amount{Profile: p.Profile, Account: p.Name, Amount: p.Amount.String()})
		if p.At != ledger.NoTimestamp {
			list[i].At = value.TimestampTZ(p.At).String()
		}
	}
	return list
}

// findTable resolves a name as SQL does.
func findTable(ctx context.Context, conn *pgx.Conn, name string) (oid uint32, schema string, err error) {
	err = conn.QueryRow(ctx, `SELECT c.oid, n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = pg_catalog.to_regclass($1)`, name).Scan(&oid, &schema)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf(`there is no table %s; spell it as in SQL, such as sales."Order Lines"`, name)
	}
	return oid, schema, err
}

// bindScripts returns the caller's scripts as they would be with the draft registered, which comes last.
func (d PreviewRequest) bindScripts(ctx context.Context, conn *pgx.Conn, plugins *plugin.Set) ([]*script.Bound, error) {
	rel, schema, err := findTable(ctx, conn, d.Table)
	if err != nil {
		return nil, err
	}
	var snapshot script.CatalogSnapshot
	err = conn.QueryRow(ctx, `SELECT s -> 'scripts', steel.get_table_metadata($1::oid || ARRAY(SELECT (e ->> 'rel')::oid FROM pg_catalog.json_array_elements(s -> 'scripts') e))
		FROM steel.get_caller_catalog_snapshot() s`, rel).Scan(&snapshot.Scripts, &snapshot.TableMetadata)
	if err != nil {
		return nil, err
	}
	draft := script.Script{Rel: rel, Name: d.Column, Kind: script.KindColumn, Source: d.Source, Profile: cmp.Or(d.Profile, schema)}
	if d.Column == "" {
		draft.Name, draft.Kind = script.DraftName, script.KindPosting
	} else if i := slices.IndexFunc(snapshot.Scripts, func(s script.Script) bool { return s.Rel == rel && s.Name == d.Column }); i >= 0 {
		draft.FrozenWhen = snapshot.Scripts[i].FrozenWhen
		draft.Profile = cmp.Or(d.Profile, snapshot.Scripts[i].Profile)
		snapshot.Scripts = slices.Delete(snapshot.Scripts, i, i+1)
	}
	snapshot.Scripts = append(snapshot.Scripts, draft)
	return script.NewBinder(plugins).Bind(ctx, snapshot)
}

// Try runs a draft on the rows of its table.
func Try(ctx context.Context, conn *pgx.Conn, d PreviewRequest, plugins *plugin.Set) (_ *Preview, err error) {
	scripts, err := d.bindScripts(ctx, conn, plugins)
	if err != nil {
		return nil, err
	}
	b := scripts[len(scripts)-1]
	p := &Preview{Problems: vet.Problems{}, Samples: []Sample{}, Errors: []*ErrorGroup{}}
	for _, problem := range b.Problems {
		if problem.Excerpt == "" || problem.Excerpt != vet.Excerpt(d.Source, problem.Line, problem.Col) {
			problem.Line, problem.Col = 0, 0 // It is about the table, the column or the profile.
		}
		p.Problems = append(p.Problems, problem.Problem)
	}
	if len(p.Problems) > 0 {
		return p, nil
	}
	r, err := Open(ctx, conn, scripts, Options{Plugins: plugins})
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, r.Close(ctx)) }()
	script := r.Prepare(b)
	for after := ""; !p.Complete; {
		size := PageSize
		if d.Limit > 0 {
			size = min(size-1, d.Limit-p.Rows) + 1 // The extra row tells whether there are more.
		}
		page, err := script.ComputePage(ctx, after, size)
		if err != nil {
			return nil, err
		}
		for i := range page {
			if d.Limit > 0 && p.Rows == d.Limit {
				return p, nil
			}
			after = page[i].Key
			p.addSample(&page[i], p.countRow(&page[i], b.Column != nil), d.MaxSamples)
		}
		p.Complete = len(page) < size
	}
	return p, nil
}

// countRow adds a row to the totals, and returns its outcome.
func (p *Preview) countRow(res *Result, hasColumn bool) string {
	p.Rows++
	if len(res.Postings) > 0 && !res.Frozen {
		p.Posting++
	}
	switch {
	case res.Frozen:
		p.Frozen++
		return Frozen
	case res.Err != nil:
		p.Failed++
		f := NewFailure(res.Err)
		i := slices.IndexFunc(p.Errors, func(g *ErrorGroup) bool { return g.Line == f.Line && g.Col == f.Col })
		if i < 0 {
			i = len(p.Errors)
			p.Errors = append(p.Errors, &ErrorGroup{Failure: *f, RowKey: res.RowKey()})
		}
		p.Errors[i].Rows++
		return Failed
	case !hasColumn:
		return Computed
	case res.differsFromStored():
		p.Changed++
		return Changed
	}
	return Unchanged
}

// addSample appends a sample. At maxSamples, a row that is not unchanged or frozen replaces the last sample that
// is.
func (p *Preview) addSample(res *Result, outcome string, maxSamples int) {
	isUnchanged := func(outcome string) bool { return outcome == Unchanged || outcome == Frozen }
	if len(p.Samples) >= maxSamples {
		i := len(p.Samples) - 1
		for i >= 0 && !isUnchanged(p.Samples[i].Outcome) {
			i--
		}
		if i < 0 || isUnchanged(outcome) {
			return
		}
		p.Samples = slices.Delete(p.Samples, i, i+1)
	}
	s := Sample{RowKey: res.RowKey(), Outcome: outcome, Old: res.formatStored(), New: formatValue(res.Value), Postings: formatAmounts(res.Postings), Error: NewFailure(res.Err)}
	if res.Frozen {
		s.New, s.Postings, s.Error = s.Old, []Amount{}, nil
	}
	p.Samples = append(p.Samples, s)
}
