package verify

import (
	"encoding/json"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/plan"
)

// The kinds of discrepancy. Their values are documented.
const (
	KindCell      = "cell"
	KindError     = "error"
	KindRowState  = "memo"
	KindAggregate = "total"
	KindLedger    = "ledger"
	KindBalance   = "balance"
)

// maxDiscrepanciesPerKind is how many discrepancies of each kind a report describes.
const maxDiscrepanciesPerKind = 20

// Discrepancy is a stored value that differs from the expected one.
type Discrepancy struct {
	Kind string `json:"kind"`
	// Table and Key identify the row. A balance has neither, and Name is its account.
	Table   string          `json:"table"`
	Key     json.RawMessage `json:"key"`
	Name    string          `json:"name"`
	Message string          `json:"message"`
}

func newDiscrepancy(t *plan.Table, key, kind, name, format string, args ...any) Discrepancy {
	d := Discrepancy{Kind: kind, Table: t.String(), Name: name, Message: fmt.Sprintf(format, args...)}
	if keyJSON := t.KeyCodec.AppendJSON(nil, key); key != "" && json.Valid(keyJSON) {
		d.Key = keyJSON
	}
	return d
}

// SkippedScript is a script that is not checked.
type SkippedScript struct {
	Script string `json:"script"`
	Reason string `json:"reason"`
}

// Report is the outcome of one check of all tables.
type Report struct {
	ScriptCount int   `json:"scripts"`
	RowCount    int64 `json:"rows"`
	// DiscrepancyCount is a lower bound if there are very many. Discrepancies describes the first of each kind.
	DiscrepancyCount int64         `json:"wrong"`
	Discrepancies    []Discrepancy `json:"faults"`
	// UnstableRowCount counts the rows that kept changing, and so could not be checked.
	UnstableRowCount int64 `json:"busy"`
	// FrozenRowCount counts the rows with a frozen cell, and RejectedRowCount those with a result that cannot be written.
	FrozenRowCount   int64           `json:"frozen"`
	RejectedRowCount int64           `json:"refused"`
	Unchecked        []SkippedScript `json:"unchecked"`
	// Broken lists those unchecked scripts that cannot run, each with its cause. Their values may be stale.
	Broken []SkippedScript `json:"broken"`
	// FingerprintMismatch is true if a table with discrepancies was last rescanned with other scripts or plugins than the check's.
	FingerprintMismatch bool `json:"-"`
	// TablesToRepair names, by OID, the tables whose recompute removes the discrepancies.
	TablesToRepair map[uint32]string `json:"-"`
}

// IsClean reports whether there is no discrepancy and no broken script.
func (r *Report) IsClean() bool { return r.DiscrepancyCount == 0 && len(r.Broken) == 0 }

// addDiscrepancies records discrepancies that a recompute of t removes. t is nil if there is no such table.
func (r *Report) addDiscrepancies(t *plan.Table, discrepancies ...Discrepancy) {
	for _, d := range discrepancies {
		r.DiscrepancyCount++
		if r.countDescribed(d.Kind) < maxDiscrepanciesPerKind {
			r.Discrepancies = append(r.Discrepancies, d)
		}
	}
	if t != nil && r.TablesToRepair[t.OID] == "" {
		r.TablesToRepair[t.OID] = t.String()
		r.FingerprintMismatch = r.FingerprintMismatch || len(r.Unchecked) == 0 && t.GetScriptFingerprint() != t.State.ScriptFingerprint
	}
}

func (r *Report) countDescribed(kind string) (count int) {
	for _, d := range r.Discrepancies {
		if d.Kind == kind {
			count++
		}
	}
	return count
}
