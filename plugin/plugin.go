// Package plugin extends scripts with real code: functions that join the allow-list, and hooks
// around vetting and recomputing.
//
// An isolated plugin is JavaScript or TypeScript in a Deno process of its own, with every
// capability denied unless it is granted. A trusted plugin is Go code compiled into the program.
//
// A pipe round trip for each call would be slow, so calls to isolated plugins are batched. Scripts are pure: a run
// that needs a result that is not available yet stops with ErrPending, and is replayed once a CallBatcher has sent
// the calls of the whole batch.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Plugin is a trusted plugin. It runs inside the service, with all of the service's rights.
type Plugin interface {
	// Name is what a config entry with `mode: trusted` gives as its package.
	Name() string
	// Open is called with the entry's options as a JSON object. The service calls it until it succeeds.
	Open(ctx context.Context, options json.RawMessage) (Definition, error)
}

// Definition is what a trusted plugin provides. Every field is optional. Functions and hooks are
// called from several goroutines at once, and an error or a panic fails only that call.
type Definition struct {
	// Version must change whenever results do, for the scripts that use the plugin are then
	// recomputed. If it is empty, every new build of the program counts as a change.
	Version   string
	Functions map[string]Function
	// Columns limits TransformAST and TransformValue to these scripts, each written as
	// "table.column" or "schema.table.column". Empty means all.
	Columns []string

	// BeforeBatch runs before the plugin's first call in each batch of rows.
	BeforeBatch func(ctx context.Context) error
	// TransformAST rewrites a script's expanded code, in JSON, before the allow-list checks it.
	TransformAST func(ctx context.Context, ast []byte, script Script) ([]byte, error)
	// TransformValue replaces a script's result before it is stored.
	TransformValue func(v Value, script Script) (Value, error)
	// AfterRow runs for each row of a committed batch, and then AfterBatch; both at least once.
	AfterRow   func(ctx context.Context, row RowChange) error
	AfterBatch func(ctx context.Context, batch Batch) error
}

// Function is a function for scripts. Equal arguments must always give equal results.
type Function struct {
	// MinArgs and MaxArgs bound the number of arguments. A MaxArgs of -1 means any number.
	MinArgs, MaxArgs int
	// Call must not keep or change args.
	Call func(args []Value) (Value, error)
}

// Script names a registered script: its table, and its column or rule.
type Script struct {
	Table string `json:"table"`
	Name  string `json:"name"`
}

// The hook names of isolated plugins.
const (
	hookBeforeBatch    = "beforeBatch"
	hookTransformAST   = "transformAst"
	hookTransformValue = "transformValue"
	hookAfterRow       = "afterRow"
	hookAfterBatch     = "afterBatch"
)

// ErrPending means that a call was queued. Discard the run, and replay it after CallBatcher.Flush.
var ErrPending = errors.New("waiting for a plugin")

// ErrCancelled is the cause of a Failure when Set.Cancel or Set.Close interrupted the call.
var ErrCancelled = errors.New("cancelled")

// ErrUnknown reports a plugin or function that is not loaded.
var ErrUnknown = errors.New("not loaded")

// Failure reports that a plugin failed. The same call may succeed later.
type Failure struct {
	Plugin string
	Err    error
}

func (f *Failure) Error() string { return fmt.Sprintf("plugin %s: %v", f.Plugin, f.Err) }
func (f *Failure) Unwrap() error { return f.Err }

// Value is a script value. The zero Value is SQL NULL. Its methods IsNull, TypeName, Text, Truthy,
// Int64, AsDecimal, Rat, Time, Amount, Currency, Bounds, Items and Entries read it.
type Value = value.Value

// String returns a string.
func String(s string) Value { return value.String(s) }

// Bool returns a boolean.
func Bool(b bool) Value { return value.Bool(b) }

// Int returns an integer.
func Int(n int64) Value { return value.Int(n) }

// Decimal returns an exact decimal.
func Decimal(d decimal.Decimal) Value { return value.FromDecimal(d) }

// Date returns the date that t falls on in its own location.
func Date(t time.Time) Value { return value.DateOf(t) }

// Instant returns t as a timestamptz.
func Instant(t time.Time) Value { return value.TimestampTZOf(t) }

// List returns a list of items, which the caller must not change afterwards.
func List(items ...Value) Value { return value.List(items) }

// Hash returns a hash of alternating keys and values.
func Hash(pairs ...Value) (Value, error) { return value.Hash(pairs) }
