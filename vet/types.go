// Package vet decides whether a script may run, and resolves its inputs.
//
// Two independent checks guard every script: a deny-list over its text, then a fail-closed allow-list
// over its expanded code. An accepted script is bound to the columns, foreign keys and child tables
// that it names, and then checked for discarded values and type errors.
package vet

import (
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/types"
)

// Signature describes a function that scripts may call.
type Signature struct {
	Name string
	// MinArgs and MaxArgs count positional arguments. A MaxArgs of -1 means any number.
	MinArgs, MaxArgs int
	// Keywords lists the keyword arguments, each spelled with its prefix: "#:at".
	Keywords []string
	// Posts is true for a function that writes to the ledger, ReadsBalance for
	// one that reads it, and ReadsToday for one that reads the date.
	Posts, ReadsBalance, ReadsToday bool
	// Plugin is true for a function that a plugin supplies.
	Plugin bool
	// Constant is true for a name that is a value and cannot be called, such as void.
	Constant bool
}

// The stages at which a script can be rejected.
const (
	StageRead      = "read"
	StageDenyList  = "denylist"
	StageAllowList = "allowlist"
	StageBind      = "bind"
	StageTypes     = "types"
)

// Problem is one reason to reject a script. Line and Col start at 1, and Col counts characters.
type Problem struct {
	Stage   string `json:"stage"`
	Line    int    `json:"line"`
	Col     int    `json:"col"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// String formats the position, the message and the hint on one line.
func (p Problem) String() string {
	text := fmt.Sprintf("line %d, column %d: %s", p.Line, p.Col, p.Message)
	if p.Hint != "" {
		text += " (" + p.Hint + ")"
	}
	return text
}

// Problems lists the problems of a script. It is nil for an accepted script.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Expr is a vetted expression, bound to what it reads. It is immutable.
// ReadsToday and Functions cover the expressions of its aggregates too.
type Expr struct {
	// Source is the whole script that the expression is part of.
	Source string
	// Canonical identifies the expression and its inputs, whatever its layout and comments.
	Canonical string
	// Inputs lists the distinct inputs of the expression.
	Inputs            []Input
	Posts, ReadsToday bool
	// Balances lists the profiles whose balances are read; "" is the script's own.
	Balances []string
	// Functions lists the plugin functions that are used.
	Functions []string
	// Code is the expression with each input replaced by its index in Inputs, and
	// each function marked as a builtin. Plugins describes those in Functions.
	Code    syntax.Node
	Plugins map[string]Signature
	// Type includes every value that the expression can have. It is nil if the expression always raises an error.
	Type *types.Type
	// Accounts has, for each mention in Code of a function that takes an account, the type of the accounts that it is called with.
	Accounts map[*syntax.Ref]*types.Type
	// AccountRules has the JSON form of an ordering.Order for each of those that posts
	// to accounts which can be equal although they are spelled differently.
	AccountRules map[*syntax.Ref]string

	table *catalog.Table // where the inputs start; nil if there is no table
}

// Input is a value that an expression reads: a column, or an aggregate over child rows.
type Input struct {
	// Name is the input as first written, without its $.
	Name      string
	Line, Col int
	// Path leads from the script's row to the row that has Column. It is empty for the row itself.
	Path   []*catalog.ForeignKey
	Column *catalog.Column
	// Aggregate is set instead of Path and Column.
	Aggregate *Aggregate
	// Type includes every value that the input can have.
	Type *types.Type
}

// Aggregate is an aggregation over the child rows that reference the script's row.
type Aggregate struct {
	// Op is sum, avg, min, max, count, count-distinct, any, all, list, rows or exists.
	Op string
	// Via is nil when there is no table to bind to.
	Via *catalog.ForeignKey
	// Value, Where and GroupBy are bound to Via.Child, and each may be nil. They
	// never post, read balances or hold aggregates.
	Value, Where, GroupBy *Expr
	// ValueOrder says how min, max and count-distinct compare values, and GroupOrder how groups are compared.
	ValueOrder, GroupOrder *ordering.Order
}
