package relation

import (
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

// A row that comes from an image or from row state may lack values. These errors and keys stand in for them.
var (
	// ErrUnknown marks a value that must be read from the table or derived.
	ErrUnknown = errors.New("the value has not been read")
	// ErrUnchanged marks a value that equals the row's previous one.
	ErrUnchanged = errors.New("the value is unchanged")
)

// UnknownKey and UnchangedKey are ErrUnknown and ErrUnchanged for an element of Row.Parents. No valid key starts with their first byte.
const (
	UnknownKey   = "\xff?"
	UnchangedKey = "\xff="
)

// Row is the values of one row.
type Row struct {
	Values []value.Value
	// Errors is nil, or has an error for each value that scripts cannot read, such as NaN.
	Errors []error
	// Parents holds a key for each reference, or "" where a column of it is NULL.
	Parents []string
	// Xmin, Xmax and TID are set for a row that was read from the table.
	Xmin, Xmax uint32
	TID        [6]byte
	// IsFromFirstStatement is set for a row of a partitioned table if the first writing statement of Xmin is known to have written it.
	IsFromFirstStatement bool
}

// NewUnknownRow returns a row of t whose values and parents are all unknown.
func NewUnknownRow(t *Table) *Row {
	return &Row{
		Values:  make([]value.Value, len(t.Reads)),
		Errors:  slices.Repeat([]error{ErrUnknown}, len(t.Reads)),
		Parents: slices.Repeat([]string{UnknownKey}, len(t.References)),
	}
}

// Value returns the value of the column at an index of Table.Reads.
func (r *Row) Value(i int) (value.Value, error) {
	if r.Errors != nil && r.Errors[i] != nil {
		return value.Null, r.Errors[i]
	}
	return r.Values[i], nil
}

// Set replaces the value at an index of Table.Reads.
func (r *Row) Set(i int, v value.Value, err error) {
	r.Values[i] = v
	if r.Errors == nil && err != nil {
		r.Errors = make([]error, len(r.Values))
	}
	if r.Errors != nil {
		r.Errors[i] = err
	}
}

// CopyValue sets the value at index i to that of another row.
func (r *Row) CopyValue(i int, from *Row) {
	v, err := from.Value(i)
	r.Set(i, v, err)
}

// IsUnknown reports whether the value at index i is marked with ErrUnknown.
func (r *Row) IsUnknown(i int) bool { return r.hasMarker(i, ErrUnknown) }

// IsUnchanged reports whether the value at index i is marked with ErrUnchanged.
func (r *Row) IsUnchanged(i int) bool { return r.hasMarker(i, ErrUnchanged) }

func (r *Row) hasMarker(i int, marker error) bool {
	return r.Errors != nil && r.Errors[i] != nil && errors.Is(r.Errors[i], marker)
}

// HasSameValue reports whether two rows agree at index i.
func (r *Row) HasSameValue(i int, other *Row) bool {
	a, errA := r.Value(i)
	b, errB := other.Value(i)
	if errA != nil || errB != nil {
		return errA != nil && errB != nil && errA.Error() == errB.Error()
	}
	return value.Interchangeable(a, b)
}

// Clone returns a copy that can be changed.
func (r *Row) Clone() *Row {
	return &Row{Values: slices.Clone(r.Values), Errors: slices.Clone(r.Errors), Parents: slices.Clone(r.Parents)}
}

// Write is new values for some columns of a row.
type Write struct {
	Key string
	// Row is the row as it was read from the table.
	Row *Row
	Set []Assignment
	// IsDone is set once the row is updated, and IsMissing if it no longer exists.
	IsDone, IsMissing bool
}

// Assignment gives a value to the column at an index of Table.Reads.
type Assignment struct {
	Column int
	Value  value.Value
}

// Text is a value in PostgreSQL's text format.
type Text struct {
	Value string
	// IsValid is false for NULL.
	IsValid bool
}
