// Package plan turns one owner's scripts into a dependency graph that says what each row of each table computes. It does no I/O.
//
// The graph is built once by New. Only the numbers and progress that the database assigns change afterwards: see ApplyStates.
package plan

import (
	"slices"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/vet"
)

// Plan is the graph of one owner's scripts.
type Plan struct {
	// Tables has children before their parents, as far as cycles allow.
	Tables []*Table
	Cells  []*Cell
	// ExprCount is the number of compiled expressions.
	ExprCount int
	// Depth is the most edges between rows on any path. IsRecursive is true if a cycle makes paths unbounded.
	Depth       int
	IsRecursive bool
	// ReadsBalances is true if any script does, and HasOrderedBalance if a frozen_when depends on one.
	ReadsBalances, HasOrderedBalance bool
	// HasOrderedBalanceReader is true if any ordered node reads a balance.
	HasOrderedBalanceReader bool

	byID map[int32]*Table
}

// GetTable returns the table with this ID, or nil.
func (p *Plan) GetTable(id int32) *Table { return p.byID[id] }

// ListTableIDs returns the IDs of all tables.
func (p *Plan) ListTableIDs() []int32 {
	ids := make([]int32, len(p.Tables))
	for i, t := range p.Tables {
		ids[i] = t.ID
	}
	return ids
}

// Table is what the rows of one table compute.
//
// A foreign key to other columns than the primary key gets a virtual table, keyed by those columns. It has row state
// and no rows, and the real table is its child, one row to one. So everything else deals in primary keys alone.
type Table struct {
	relation.Table
	// Index is the table's index in Plan.Tables.
	Index int
	// UniqueKeyColumns is empty unless the table is virtual. RowCount then counts the real rows of a key.
	UniqueKeyColumns string
	RowCount         *Aggregate
	// Cells is in evaluation order.
	Cells        []*Cell
	LookupValues []*LookupValue
	// Links lead to parents. Aggregates come from children.
	Links      []*Link
	Aggregates []*Aggregate

	// InputField is the field of row state that holds a row's inputs. It is nil if no other row can affect a row or be affected by it.
	InputField *Field
	// ColumnFields and ReferenceFields number those inputs, by Reads and References. An input that is not stored has nil.
	ColumnFields, ReferenceFields []*Field
	// Derivation is nil unless derived columns must be computed from inputs that the table may not hold.
	Derivation *relation.Derivation

	// IsHistory is true if a script with frozen_when depends on the table. Its changes are then applied strictly in commit order.
	IsHistory bool
	// HistoryReadsDate is true if such a script depends on a value of the table that reads the date.
	HistoryReadsDate bool
	// SubscriptionField is set for a history table with links. It is ready once every row has subscribed to the parents that it reads.
	SubscriptionField *Field
	// TestColumns marks, by Reads, the columns that some frozen_when depends on. It is nil if none depends on the table.
	TestColumns []bool
	// HasOrderedOutput is true if another row's frozen_when can depend on whether a row exists.
	HasOrderedOutput bool
	// HasHistoryPoster is true if a script with frozen_when depends on a balance that the table posts to.
	HasHistoryPoster bool

	HasFrozenWhen, ReadsBalances bool
	// WriteHasSideEffects is true if writing a computed column can change other columns or rows.
	WriteHasSideEffects bool

	State TableState
	// Fields finds what each field ID of the table's row state stands for.
	Fields map[int32]FieldOwner
}

// IsVirtual reports whether the table has row state but no rows.
func (t *Table) IsVirtual() bool { return t.UniqueKeyColumns != "" }

// HasFreezableSource reports whether a posting source belongs to a script with frozen_when.
func (t *Table) HasFreezableSource(source int32) bool {
	return slices.ContainsFunc(t.Cells, func(c *Cell) bool { return c.Test != nil && c.Source.ID == source })
}

// Cell is a script on one row.
type Cell struct {
	Node
	Bound *script.Bound
	// Index is the cell's index in Table.Cells, and Column that of the computed column in Reads, or -1.
	Index, Column int
	// Script is nil for a reversal, Test without frozen_when, and Profile unless the profile comes from a column.
	Script, Test, Profile *Expr
	// Source is set if HasSource.
	Source PostingSource
	// TypeHash identifies the column's type. A frozen value that was recorded under another type is read from the table again.
	TypeHash uint32
	// PropagatedErr is the error of whatever reads the cell after it has failed.
	PropagatedErr error
	// IsTransformed is true if a plugin transforms the result, and IsDerivationSource if the table's Derivation reads the column.
	IsTransformed, IsDerivationSource bool
	// HistoryTables lists the tables that a cell with frozen_when depends on.
	HistoryTables []*Table
	// TestReadsDate is true if the passing of time can freeze or thaw the row.
	TestReadsDate bool
	// TestReadsRowSet is true if frozen_when depends on an aggregate or a balance.
	TestReadsRowSet bool
	// CanThaw is false if frozen_when is a constant.
	CanThaw bool

	// historyCells lists the cells that a cell with frozen_when depends on, itself included, and historyPosters those that it reads through the ledger.
	historyCells, historyPosters []*Cell
	// testNode has the edges of Test alone.
	testNode          Node
	pluginFingerprint string
}

// HasSource reports whether row state has a posting source for the cell: it posts, reverses or freezes.
func (c *Cell) HasSource() bool { return c.Script == nil || c.Script.Posts || c.Test != nil }

// Expr is a compiled expression and the origins of its inputs.
type Expr struct {
	*vet.Expr
	Program *evaluator.Program
	// Origins goes by vet.Expr.Inputs.
	Origins []Origin
	// Index is less than Plan.ExprCount.
	Index int
}

// Origin says where a row finds a value.
type Origin struct {
	// Edge is nil for a plain column, whose index in Reads is Column.
	Edge   Edge
	Column int
	// UpstreamCells compute the columns from which PostgreSQL derives the value, or the key that leads to it. Their errors propagate to it.
	UpstreamCells []*Cell

	// name identifies the value in field definitions.
	name string
}
