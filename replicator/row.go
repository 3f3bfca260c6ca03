package replicator

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
)

// RowChange is a change of one row, in text format.
type RowChange struct {
	// An insert has no OldKey and a delete no NewKey. An update has an OldKey only if the key changed.
	OldKey, NewKey [][]byte
	// Values has every column of the new row. It means nothing for a delete.
	Values   []Value
	IsInsert bool
}

// Value is one column of a row. Text is nil for NULL, and for a TOASTed value that IsUnchanged.
type Value struct {
	Text        []byte
	IsUnchanged bool
}

// relation is what it takes to read a table's rows in keyIndex. pglogrepl would copy every column.
type relation struct {
	// keyIndexes gives each column's index in the key, or -1. It is nil for an ignored table.
	keyIndexes []int
	// identityHasKey is true if the replica identity includes the key, so a change of key logs the old one.
	identityHasKey bool
	oldKey, newKey [][]byte
	change         RowChange
}

func (d *decoder) decodeRelation(body []byte) error {
	var m pglogrepl.RelationMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	names := make([]string, len(m.Columns))
	for i, column := range m.Columns {
		names[i] = column.Name
	}
	key := d.handler.Relation(m.RelationID, names)
	r := &relation{identityHasKey: true, oldKey: make([][]byte, len(key)), newKey: make([][]byte, len(key))}
	if len(key) > 0 {
		r.keyIndexes = slices.Repeat([]int{-1}, len(names))
		r.change.Values = make([]Value, len(names))
	}
	for keyIndex, column := range key {
		if column < 0 || column >= len(names) {
			return fmt.Errorf("the handler chose column %d of %s, which has %d", column, m.RelationName, len(names))
		}
		r.keyIndexes[column] = keyIndex
		r.identityHasKey = r.identityHasKey && m.Columns[column].Flags&1 != 0
	}
	d.relations[m.RelationID] = r
	return nil
}

// decodeRow reads an insert, update or delete without allocating.
func (d *decoder) decodeRow(kind pglogrepl.MessageType, subxid uint32, body []byte) error {
	if d.skip {
		return nil
	}
	if len(body) < 4 {
		return errMalformed
	}
	oid := binary.BigEndian.Uint32(body)
	r := d.relations[oid]
	if r == nil {
		return fmt.Errorf("%w: table %d was not described", errMalformed, oid)
	}
	if r.keyIndexes == nil {
		return nil
	}
	oldKey, newKey, ok := r.readKeys(body[4:])
	if !ok || (newKey == nil) != (kind == pglogrepl.MessageTypeDelete) {
		return errMalformed
	}
	if isIncomplete(oldKey) || isIncomplete(newKey) || kind == pglogrepl.MessageTypeUpdate && oldKey == nil && !r.identityHasKey {
		d.handler.Unkeyed(d.xid, oid)
		return nil
	}
	if slices.EqualFunc(oldKey, newKey, bytes.Equal) {
		oldKey = nil
	}
	r.change.OldKey, r.change.NewKey = oldKey, newKey
	r.change.IsInsert = kind == pglogrepl.MessageTypeInsert
	d.handler.Change(d.xid, subxid, oid, &r.change)
	return nil
}

func isIncomplete(key [][]byte) bool {
	return slices.ContainsFunc(key, func(column []byte) bool { return column == nil })
}

// readKeys reads an old tuple, a new one, or both.
func (r *relation) readKeys(tuples []byte) (oldKey, newKey [][]byte, ok bool) {
	if len(tuples) > 0 && (tuples[0] == 'K' || tuples[0] == 'O') {
		oldKey = r.oldKey
		if tuples, ok = r.readTuple(tuples[1:], oldKey, nil); !ok {
			return nil, nil, false
		}
	}
	if len(tuples) > 0 && tuples[0] == 'N' {
		newKey = r.newKey
		tuples, ok = r.readTuple(tuples[1:], newKey, oldKey)
	}
	return oldKey, newKey, ok && len(tuples) == 0
}

// readTuple points key and the change's values into a tuple, with nil for a column that it lacks, and returns what
// follows the tuple. An unchanged TOASTed column of the key is not sent again, so it is taken from old.
func (r *relation) readTuple(tuple []byte, key, old [][]byte) (rest []byte, ok bool) {
	if len(tuple) < 2 || int(binary.BigEndian.Uint16(tuple)) != len(r.keyIndexes) {
		return nil, false
	}
	rest = tuple[2:]
	for i, keyIndex := range r.keyIndexes {
		if len(rest) == 0 {
			return nil, false
		}
		var column []byte
		form := rest[0]
		rest = rest[1:]
		switch form {
		case pglogrepl.TupleDataTypeText:
			if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
				return nil, false
			}
			end := 4 + int(binary.BigEndian.Uint32(rest))
			column, rest = rest[4:end:end], rest[end:]
		case pglogrepl.TupleDataTypeToast:
			if keyIndex >= 0 && old != nil {
				column = old[keyIndex]
			}
		case pglogrepl.TupleDataTypeNull:
		default:
			return nil, false
		}
		r.change.Values[i] = Value{Text: column, IsUnchanged: form == pglogrepl.TupleDataTypeToast}
		if keyIndex >= 0 {
			key[keyIndex] = column
		}
	}
	return rest, true
}
