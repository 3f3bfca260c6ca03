package plugin

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/pgsteel/pgsteel/plugin/internal/wire"
)

// Batch is what one committed transaction of the service changed.
type Batch struct {
	// ID is the same each time that the batch is delivered.
	ID   int64
	Rows []RowChange
}

// RowChange is what a batch did to one row.
type RowChange struct {
	Table string
	// Key is the row's primary key.
	Key json.RawMessage
	// Changed holds the new values of the computed columns that changed.
	Changed  map[string]Value
	Postings []Posting
}

// Posting is a change to one ledger account.
type Posting struct {
	Profile, Account string
	Delta            Value
}

type wireBatch struct {
	ID   int64     `json:"id,string"`
	Rows []wireRow `json:"rows"`
}

type wireRow struct {
	Table string `json:"table"`
	// Key stays text, for JSON.parse would round a 64-bit key.
	Key      string                `json:"key"`
	Changed  map[string]wire.Value `json:"changed,omitempty"`
	Postings []wirePosting         `json:"postings,omitempty"`
}

type wirePosting struct {
	Profile string     `json:"profile"`
	Account string     `json:"account"`
	Delta   wire.Value `json:"delta"`
}

// MarshalBinary encodes the batch for storage until it is delivered.
func (b Batch) MarshalBinary() ([]byte, error) {
	encoded := wireBatch{ID: b.ID, Rows: make([]wireRow, len(b.Rows))}
	for i, row := range b.Rows {
		encoded.Rows[i] = row.toWire()
	}
	return json.Marshal(encoded)
}

// UnmarshalBinary decodes what MarshalBinary wrote.
func (b *Batch) UnmarshalBinary(data []byte) error {
	var encoded wireBatch
	if err := json.Unmarshal(data, &encoded); err != nil {
		return fmt.Errorf("decode plugin batch: %w", err)
	}
	*b = Batch{ID: encoded.ID, Rows: make([]RowChange, len(encoded.Rows))}
	for i, row := range encoded.Rows {
		b.Rows[i] = row.toChange()
	}
	return nil
}

func (r RowChange) toWire() wireRow {
	row := wireRow{Table: r.Table, Key: string(r.Key), Changed: make(map[string]wire.Value, len(r.Changed))}
	for column, v := range r.Changed {
		row.Changed[column] = wire.Value{Value: v}
	}
	for _, p := range r.Postings {
		row.Postings = append(row.Postings, wirePosting{p.Profile, p.Account, wire.Value{Value: p.Delta}})
	}
	return row
}

func (w wireRow) toChange() RowChange {
	row := RowChange{Table: w.Table, Changed: make(map[string]Value, len(w.Changed))}
	if w.Key != "" {
		row.Key = json.RawMessage(w.Key)
	}
	for column, v := range w.Changed {
		row.Changed[column] = v.Value
	}
	for _, p := range w.Postings {
		row.Postings = append(row.Postings, Posting{p.Profile, p.Account, p.Delta.Value})
	}
	return row
}

// encodeChunks encodes the rows as JSON arrays of at most maxRequestBytes. A larger row gets an array of its own.
func (b Batch) encodeChunks() ([]json.RawMessage, error) {
	var parts []json.RawMessage
	var rows [][]byte
	size := 0
	flushChunk := func() {
		parts = append(parts, fmt.Appendf(nil, "[%s]", bytes.Join(rows, []byte(","))))
		rows, size = nil, 0
	}
	for _, row := range b.Rows {
		encoded, err := json.Marshal(row.toWire())
		if err != nil {
			return nil, fmt.Errorf("encode a row of %s: %w", row.Table, err)
		}
		if size > 0 && size+len(encoded) > maxRequestBytes {
			flushChunk()
		}
		rows = append(rows, encoded)
		size += len(encoded) + 1
	}
	flushChunk()
	return parts, nil
}
