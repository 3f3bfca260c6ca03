package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// The hashes in this file are stored in steel.tables and steel.state_fields. A table is rescanned when one
// differs, so their encoding is explicit: no name of a Go type or field is part of it. The literals that callers pass are stored too.

// hashParts hashes a list of strings. Their framing is the one that schema version 1 stored, in which a
// changed hash of a key codec would mean that the primary key was replaced.
func hashParts(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = strconv.Quote(part)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte("[]interface {}{"+strings.Join(quoted, ", ")+"}")))
}

func hashToUint32(text string) uint32 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint32(sum[:])
}

// encodeJSON encodes plain data, whose struct fields all have JSON names.
func encodeJSON(data ...any) string {
	text, _ := json.Marshal(data) // Plain data always has a JSON form.
	return string(text)
}

func quoteNames(columns []*catalog.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return fmt.Sprintf("%q", names)
}

func quoteTableName(t *Table) string {
	return `"` + strings.ReplaceAll(t.Schema, `"`, `""`) + `"."` + strings.ReplaceAll(t.Name, `"`, `""`) + `"`
}

// describeColumnOrder encodes all that decides the order of rows by these columns.
func describeColumnOrder(columns []*catalog.Column) (description string) {
	for _, c := range columns {
		description += encodeJSON(c.Type.Labels, c.Collation)
	}
	return description
}

// getStorageFingerprint hashes what decides whether the stream has shown every change of the table, and then its key codec.
// Schema version 1 stored only those two parts. The third is the table's entry in the publication.
func (t *Table) getStorageFingerprint() string {
	return fmt.Sprint(hashParts(t.StorageFingerprint, t.Owner, quoteNames(t.Key)), " ", hashParts(t.KeyCodec.String()), " ", t.PublicationEntry)
}

func hasPartChanged(oldFingerprint, newFingerprint string, index int) bool {
	oldParts := strings.Fields(oldFingerprint)
	return index < len(oldParts) && oldParts[index] != "0" && oldParts[index] != strings.Fields(newFingerprint)[index]
}

// hasStorageChanged reports whether rows may have changed with no row event between two storage fingerprints, as in a TRUNCATE.
// Joining the publication for the first time does not count.
func hasStorageChanged(oldFingerprint, newFingerprint string) bool {
	wasPublished := !strings.HasSuffix(oldFingerprint, " 0")
	return wasPublished && hasPartChanged(oldFingerprint, newFingerprint, 0)
}

// hasKeyFormatChanged reports whether two storage fingerprints have different key codecs.
func hasKeyFormatChanged(oldFingerprint, newFingerprint string) bool {
	return hasPartChanged(oldFingerprint, newFingerprint, 1)
}

// wasRepublished reports whether the table left the publication between two storage fingerprints.
func wasRepublished(oldFingerprint, newFingerprint string) bool {
	return hasPartChanged(oldFingerprint, newFingerprint, 2)
}

// GetScriptFingerprint hashes all that the table's rows compute, and then each column that they read.
func (t *Table) GetScriptFingerprint() string {
	parts := []any{t.IsHistory}
	t.walkFields(func(field *Field, _ int32, _ FieldOwner) { parts = append(parts, field.ID) })
	for _, a := range t.Aggregates {
		parts = append(parts, a.ID, a.IsReady)
	}
	for _, c := range t.Cells {
		parts = append(parts, c.Bound.Version, c.pluginFingerprint, c.Cycle != 0, c.Bound.ListPostingRules(), c.Bound.BalanceRules)
		for _, e := range c.Bound.Exprs() {
			parts = append(parts, e.Canonical)
		}
	}
	for _, l := range t.Links {
		for _, v := range l.Parent.LookupValues {
			if slices.Contains(v.Readers, l) {
				parts = append(parts, v.ID, v.Cycle != 0)
			}
		}
		for _, a := range l.Aggregates {
			parts = append(parts, a.pluginFingerprint)
		}
	}
	columns := slices.Clone(t.Key)
	for _, c := range t.Reads {
		columns = append(columns, c.Column)
	}
	for _, ref := range t.References {
		columns = append(columns, ref.Columns...)
	}
	hashes := []string{hashParts(encodeJSON(parts...))}
	for _, c := range columns {
		hashes = append(hashes, hashParts(c.Name)[:8]+":"+hashParts(encodeJSON(c.Number, c.NotNull, c.Type))[:8])
	}
	slices.Sort(hashes[1:])
	return strings.Join(slices.Compact(hashes), " ")
}

// hasColumnChanged reports whether a column that both script fingerprints cover differs between them.
func hasColumnChanged(oldFingerprint, newFingerprint string) bool {
	return slices.ContainsFunc(strings.Fields(newFingerprint)[1:], func(column string) bool {
		return strings.Contains(oldFingerprint, " "+column[:9]) && !strings.Contains(oldFingerprint, " "+column)
	})
}
