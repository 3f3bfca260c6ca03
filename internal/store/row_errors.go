package store

import (
	"strings"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
)

// SetRowErrors replaces the errors of cells.
func (p *Pipeline) SetRowErrors(t *relation.Table, rowErrors []rowstate.RowError) {
	if len(rowErrors) == 0 {
		return
	}
	keys, names, rowKeys, messages := pgvalue.NewArray(pgoid.Bytea), newTextArray(), newTextArray(), pgvalue.NewArray(pgoid.Bytea)
	lines, cols, retries := pgvalue.NewArray(pgoid.Int4), pgvalue.NewArray(pgoid.Int4), pgvalue.NewArray(pgoid.Bool)
	for _, f := range rowErrors {
		keys.Text(f.Key)
		names.Text(f.Name)
		rowKeys.Bytes(t.KeyCodec.AppendJSON(nil, f.Key))
		messages.Text(toStorableText(f.Message))
		lines.Int32(int32(f.Line))
		cols.Int32(int32(f.Col))
		retries.Bool(f.Retry)
	}
	p.addCall(nil, "set_row_errors", t.ID, keys, names, rowKeys, messages, lines, cols, retries)
}

// toStorableText makes a message valid for steel.decode_text.
func toStorableText(message string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(message, "\x00", `\0`), "?")
}

// SetUncertainFreezes adds frozen cells to steel.uncertain_freezes, and removes others.
func (p *Pipeline) SetUncertainFreezes(t *relation.Table, freezes []rowstate.UncertainFreeze) {
	if len(freezes) == 0 {
		return
	}
	keys, sources, rowKeys, reasons := pgvalue.NewArray(pgoid.Bytea), pgvalue.NewArray(pgoid.Int4), newTextArray(), newTextArray()
	for _, freeze := range freezes {
		keys.Text(freeze.Key)
		sources.Int32(freeze.Source)
		rowKeys.Bytes(t.KeyCodec.AppendJSON(nil, freeze.Key))
		reasons.Text(freeze.Reason)
	}
	p.addCall(nil, "set_uncertain_rows", t.ID, keys, sources, rowKeys, reasons)
}
