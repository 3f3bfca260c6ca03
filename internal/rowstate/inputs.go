package rowstate

import (
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Stored inputs are a series of entries: a field ID times inputKindCount plus one of these kinds, and then the body.
const (
	inputValue = iota
	inputError
	inputKey
	inputKindCount
)

// MaxInputSize is the most bytes that a table other than a history table stores of one input. A larger one is read from the table.
const MaxInputSize = 256

// AppendInputs appends the encoding of those of a row's inputs that are known.
func AppendInputs(dst []byte, t *plan.Table, row *relation.Row) []byte {
	e := encoder(dst)
	for i, field := range t.ColumnFields {
		if field == nil || row.IsUnknown(i) {
			continue
		}
		start := len(e)
		v, err := row.Value(i)
		if err != nil {
			e.writeUvarint(uint64(field.ID)*inputKindCount + inputError)
			e.writeString(err.Error())
			continue
		}
		e.writeUvarint(uint64(field.ID)*inputKindCount + inputValue)
		if encoded, err := value.Append(e, v); err == nil && (t.IsHistory || len(encoded)-start <= MaxInputSize) {
			e = encoded
		} else {
			e = e[:start]
		}
	}
	for i, field := range t.ReferenceFields {
		if row.Parents[i] != relation.UnknownKey {
			e.writeUvarint(uint64(field.ID)*inputKindCount + inputKey)
			e.writeString(row.Parents[i])
		}
	}
	return e
}

// DecodeInputs fills in a row of t. What data lacks, or has under an obsolete field, is marked as unknown.
func DecodeInputs(data []byte, t *plan.Table, row *relation.Row) error {
	for i := range row.Values {
		row.Set(i, value.Null, relation.ErrUnknown)
	}
	for i := range row.Parents {
		row.Parents[i] = relation.UnknownKey
	}
	d := decoder{rest: data}
	for d.hasMore() {
		tag := d.readUvarint()
		hasID := func(field *plan.Field) bool { return field != nil && uint64(field.ID) == tag/inputKindCount }
		var v value.Value
		var err error
		switch tag % inputKindCount {
		case inputKey:
			key := d.readString()
			if i := slices.IndexFunc(t.ReferenceFields, hasID); i >= 0 {
				row.Parents[i] = key
			}
			continue
		case inputError:
			err = errors.New(d.readString())
		default:
			v = d.readValue()
		}
		if i := slices.IndexFunc(t.ColumnFields, hasID); i >= 0 {
			row.Set(i, v, err)
		}
	}
	if d.isCorrupt {
		return ErrCorrupt
	}
	return nil
}
