// Package script binds registered scripts to their tables, and walks their dependencies. It does no I/O of its own.
package script

import (
	"encoding/json"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/vet"
)

// The kinds and states of a script, as the catalog spells them.
const (
	KindColumn   = "column"
	KindPosting  = "posting"
	KindReversal = "reversal"

	Backfilling = "backfilling"
	Live        = "live"
	Broken      = "broken"
)

// DraftName is the name of a script that is only previewed, with no column. Its value is shown, so it need not post.
const DraftName = "(draft)"

// Script is a registration, as steel.script_to_json gives it.
type Script struct {
	Version    int32   `json:"version"`
	Rel        uint32  `json:"rel"`
	Name       string  `json:"name"`
	Kind       string  `json:"kind"`
	Source     string  `json:"script"`
	Profile    string  `json:"profile"`
	FrozenWhen *string `json:"frozen_when"`
	// Lineage is the first version of the same script. It is the same across renames.
	Lineage int32 `json:"lineage"`
	// Names has the names that the text uses. It is nil if those are the current ones.
	Names catalog.Names `json:"names"`
	// ColumnDropped is true if the computed column was dropped, whichever column has its name now.
	ColumnDropped bool `json:"column_dropped"`
	// IsTypeChecked is true once the script has passed the type checks. A later SET NOT NULL then cannot break it.
	IsTypeChecked bool `json:"is_type_checked"`
	// XID is the transaction that registered it, and LSN the end of the WAL at that time.
	XID         uint64 `json:"xid"`
	LSN         uint64 `json:"lsn"`
	Replacement bool   `json:"replacement"`
	// SameTestVersion is the version that this one replaces, if both have the same frozen_when, and otherwise 0.
	SameTestVersion int32  `json:"same_test_version"`
	State           string `json:"state"`
	Reason          string `json:"reason"`
	// DryRunError is nil until a replacement has had a dry run on its first rows, and then "" or why it failed.
	DryRunError *string `json:"dry_run_error"`
}

// CatalogSnapshot is the registered scripts and the table metadata that they are bound to.
type CatalogSnapshot struct {
	TableMetadata json.RawMessage `json:"table_metadata"`
	Scripts       []Script        `json:"scripts"`
}

// Bound is a script that has been vetted against its table. It can run if it has no problems.
type Bound struct {
	Script
	// Table is nil if the table was dropped. Column is nil unless the kind is KindColumn.
	Table  *catalog.Table
	Column *catalog.Column
	// Expr is nil for a reversal, Frozen without frozen_when, and Tenant unless the profile comes from a column.
	Expr, Frozen, Tenant *vet.Expr
	// BalanceRules has, for each of vet.Expr.Balances, the rules of the scripts that may post to that profile; see ListPostingRules.
	BalanceRules map[string][]string
	Problems     []Problem
	// PluginFailed is set if a plugin failed while it was being vetted, so that binding again may succeed.
	PluginFailed bool
}

// String returns the script's name for messages: lines.net.
func (b *Bound) String() string {
	if b.Table == nil {
		return b.Name
	}
	return b.Table.String() + "." + b.Name
}

// Exprs returns those of the script's expressions that it has.
func (b *Bound) Exprs() []*vet.Expr {
	return slices.DeleteFunc([]*vet.Expr{b.Expr, b.Frozen, b.Tenant}, func(e *vet.Expr) bool { return e == nil })
}

// PluginTable returns the schema-qualified table name that plugins use.
func (b *Bound) PluginTable() string { return b.Table.Schema + "." + b.Table.Name }
