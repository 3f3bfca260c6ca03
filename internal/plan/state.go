package plan

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/pgsteel/pgsteel/ledger"
)

// TableState is a table's row in steel.tables, with its state fields and posting sources.
type TableState struct {
	Epoch              int32  `json:"epoch"`
	StorageFingerprint string `json:"storage_fingerprint"`
	ScriptFingerprint  string `json:"script_fingerprint"`
	// RescanPhase is "" unless a rescan is under way.
	RescanPhase    RescanPhase `json:"rescan_phase"`
	RescanReason   string      `json:"rescan_reason"`
	RescanCursor   []byte      `json:"rescan_cursor"`
	RescanRowCount int64       `json:"rescan_row_count"`
	// RepairPending is true if the rescan must repair stored state before it enters RescanPhase.
	RepairPending bool `json:"repair_pending"`
	// HistoryLost is true if the rescan makes up for changes whose commit order is unknown.
	HistoryLost bool `json:"history_lost"`

	DateRolloverAt time.Time `json:"date_rollover_at"`
	AppliedPosition
	// ChangedLSN is at or after the latest commit that has changed the stored inputs of a history table, other than by adding unrelated rows.
	ChangedLSN uint64 `json:"changed_lsn"`
	// IsPartial is true while the results show only part of some transaction.
	IsPartial bool `json:"partial"`

	StreamEpoch  int32  `json:"stream_epoch"`
	StreamReason string `json:"stream_reason"`
	// UpgradeLSN is the end of the WAL at the upgrade from schema version 1, which may have applied the commits before it in any order.
	UpgradeLSN uint64 `json:"upgrade_lsn"`
	// ConstraintsChanged is true if a constraint or trigger changed while some row had an error.
	ConstraintsChanged bool            `json:"constraints_changed"`
	Fields             []StoredField   `json:"fields"`
	Sources            []PostingSource `json:"sources"`
}

// AppliedPosition is the last change of a table that its row state includes: so many into the commit at an LSN.
type AppliedPosition struct {
	AppliedLSN   uint64 `json:"applied_lsn"`
	AppliedCount int64  `json:"applied_count"`
}

// Includes reports whether the change at another position has been applied.
func (p AppliedPosition) Includes(other AppliedPosition) bool {
	return other.AppliedLSN < p.AppliedLSN || other.AppliedLSN == p.AppliedLSN && other.AppliedCount <= p.AppliedCount
}

// Field is a field of row state. The same definition keeps its ID from plan to plan.
type Field struct {
	Definition string
	ID         int32
	// IsReady is true once a whole rescan has filled the field in.
	IsReady bool
}

// StoredField is a row of steel.state_fields.
type StoredField struct {
	ID int32 `json:"id"`
	// TargetTable is 0 for a field of the row's inputs.
	TargetTable int32  `json:"target_table_id"`
	Definition  string `json:"definition"`
	IsReady     bool   `json:"ready"`
}

// FieldOwner is what a field belongs to: a *LookupValue, a *Link, an *Aggregate, or nil for inputs and subscriptions.
type FieldOwner any

// PostingSource numbers a script that posts or freezes. Row state omits its Profile.
type PostingSource struct {
	ID int32 `json:"id"`
	// Lineage identifies the script that uses the source now, or last did.
	Lineage        int32                 `json:"lineage"`
	Name           string                `json:"name"`
	Profile        string                `json:"profile"`
	LegacyTimeType ledger.LegacyTimeType `json:"legacy_time_type"`
	// AccountRules lists the rules that the script posts with, and AccountProfile is its profile unless a column gives that.
	AccountRules   []json.RawMessage `json:"account_rules,omitempty"`
	AccountProfile string            `json:"account_profile,omitempty"`
}

// GetSource returns the posting source with this ID, or an empty one.
func (t *Table) GetSource(id int32) *PostingSource {
	for i := range t.State.Sources {
		if t.State.Sources[i].ID == id {
			return &t.State.Sources[i]
		}
	}
	return &PostingSource{}
}

// walkFields visits the fields that the table's rows fill in, each with the ID of the table that it refers to.
func (t *Table) walkFields(visit func(field *Field, target int32, owner FieldOwner)) {
	for _, v := range t.LookupValues {
		visit(&v.Field, t.ID, v)
	}
	for _, l := range t.Links {
		if len(l.Aggregates) > 0 {
			visit(&l.Field, l.Parent.ID, l)
		}
		for _, a := range l.Aggregates {
			visit(&a.Field, l.Parent.ID, a)
		}
	}
	for _, field := range slices.Concat([]*Field{t.InputField, t.SubscriptionField}, t.ColumnFields, t.ReferenceFields) {
		if field != nil {
			visit(field, 0, nil)
		}
	}
}

// DescribeState returns the fields and posting sources that the table needs, without IDs. All tables must have their own IDs.
func (t *Table) DescribeState() (fields []StoredField, sources []PostingSource) {
	t.walkFields(func(field *Field, target int32, _ FieldOwner) {
		fields = append(fields, StoredField{TargetTable: target, Definition: field.Definition})
	})
	for _, c := range t.Cells {
		if c.HasSource() {
			sources = append(sources, c.describeSource())
		}
	}
	return fields, sources
}

func (c *Cell) describeSource() PostingSource {
	source := PostingSource{Lineage: c.Bound.Lineage, Name: c.Bound.Name, Profile: c.Bound.Profile}
	for _, rule := range c.Bound.ListPostingRules() {
		source.AccountRules = append(source.AccountRules, []byte(rule))
	}
	if c.Profile == nil && source.AccountRules != nil {
		source.AccountProfile = c.Bound.Profile
	}
	return source
}

// ApplyStates gives fields and cells the numbers in their tables' State. Call it once every table has its ID and State.
func (p *Plan) ApplyStates() {
	p.byID = map[int32]*Table{}
	for _, t := range p.Tables {
		p.byID[t.ID] = t
		t.applyState()
	}
	for _, t := range p.Tables {
		for _, a := range t.Aggregates {
			t.Fields[a.ID] = a
		}
	}
}

func (t *Table) applyState() {
	t.Fields = map[int32]FieldOwner{}
	t.walkFields(func(field *Field, target int32, owner FieldOwner) {
		for _, stored := range t.State.Fields {
			if stored.TargetTable == target && stored.Definition == field.Definition {
				field.ID = stored.ID
				field.IsReady = stored.IsReady
				t.Fields[stored.ID] = owner
			}
		}
	})
	for _, l := range t.Links {
		l.Hash = hashToUint32(l.Definition + strconv.Itoa(int(l.Parent.ID)))
	}
	for _, c := range t.Cells {
		if i := slices.IndexFunc(t.State.Sources, func(s PostingSource) bool { return s.Lineage == c.Bound.Lineage }); i >= 0 {
			c.Source = t.State.Sources[i]
		}
	}
}

// IsPartialStoredAs reports whether every table's stored partial flag equals isPartial.
func (p *Plan) IsPartialStoredAs(isPartial bool) bool {
	return !slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.State.IsPartial != isPartial })
}

// SetPartial records, in memory, whether the results show only part of some transaction.
func (p *Plan) SetPartial(isPartial bool) {
	for _, t := range p.Tables {
		t.State.IsPartial = isPartial
	}
}
