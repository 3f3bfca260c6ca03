package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/relation"
)

// parseKey encodes a user-supplied primary key. PostgreSQL parses each part, so any input syntax of its type is
// valid.
func (r *Reader) parseKey(ctx context.Context, t *relation.Table, text string) (string, error) {
	parts := splitKey(t.KeyNames, text)
	if len(parts) != len(t.Key) {
		return "", fmt.Errorf("the primary key of %s is (%s); give each part, with commas between them or as a JSON object", t, strings.Join(t.KeyNames, ", "))
	}
	canonicalParts := make([][]byte, len(parts))
	for i, c := range t.Key {
		if err := r.conn.QueryRow(ctx, "SELECT $1::text::"+c.Type.Base+"::text", parts[i]).Scan(&canonicalParts[i]); err != nil {
			return "", fmt.Errorf("%s of the key: %w", c.Name, err)
		}
	}
	key, _ := t.KeyCodec.AppendStreamed(nil, canonicalParts) // PostgreSQL has just printed each part in its type.
	keys := []string{string(key)}
	err := r.conn.CanonicalizeKeys(ctx, t.KeyCodec, keys)
	return keys[0], err
}

// splitKey returns the text of each key column. If text does not match columns, len(parts) != len(columns).
func splitKey(columns []string, text string) (parts []string) {
	var object map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &object) != nil || object == nil {
		if len(columns) == 1 {
			return []string{text}
		}
		return strings.Split(text, ",")
	}
	for _, name := range columns {
		part := string(object[name])
		if part == "" || len(object) != len(columns) {
			return nil
		}
		_ = json.Unmarshal(object[name], &part) // A value other than a string keeps its JSON text.
		parts = append(parts, part)
	}
	return parts
}
