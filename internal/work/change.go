package work

import (
	"encoding/binary"
	"iter"
)

// Op is the kind of a record in the commit log.
type Op byte

// The kinds of record.
const (
	// Begin starts the next commit of a segment.
	Begin Op = iota
	Insert
	Update
	Delete
	Truncate
	// Correct is a call of steel.set_frozen_value. Its image has the corrected column alone.
	Correct
)

// Layout describes the row images of one table.
type Layout struct {
	Table int32
	// Columns has the catalog.Column.Number of each value in an image.
	Columns []int
}

// Change is one record of the commit log.
type Change struct {
	Op Op
	// XID, LSN and CommittedAt are set for Begin, as in Cursor.
	XID         uint32
	LSN         uint64
	CommittedAt int64
	// Layout is an index in Segment.Layouts.
	Layout int
	// OldKey is set for a Delete and for an Update of the key. An Insert has the key of a Delete that may be
	// the first half of a move between partitions.
	OldKey, Key string
	Image       Image
}

// AppendChange appends the encoding of a record other than Begin.
func AppendChange(dst []byte, op Op, layout int, oldKey, key, image []byte) []byte {
	dst = binary.AppendUvarint(append(dst, byte(op)), uint64(layout))
	dst = append(binary.AppendUvarint(dst, uint64(len(oldKey))), oldKey...)
	dst = append(binary.AppendUvarint(dst, uint64(len(key))), key...)
	return append(dst, image...)
}

func appendBegin(dst []byte, commit Cursor) []byte {
	dst = binary.AppendUvarint(append(dst, byte(Begin)), uint64(commit.XID))
	return binary.AppendUvarint(binary.AppendUvarint(dst, commit.LSN), uint64(commit.CommittedAt))
}

func cutUvarint(text string) (n uint64, rest string) {
	for i := 0; i < len(text); i++ {
		n |= uint64(text[i]&0x7F) << (7 * i)
		if text[i] < 0x80 {
			return n, text[i+1:]
		}
	}
	return 0, ""
}

func cutString(text string) (s, rest string) {
	size, rest := cutUvarint(text)
	return rest[:size], rest[size:]
}

// DecodeChange reads an entry of a Log chunk that this process has written.
func DecodeChange(entry string) Change {
	change := Change{Op: Op(entry[0])}
	n, rest := cutUvarint(entry[1:])
	if change.Op == Begin {
		change.XID = uint32(n)
		change.LSN, rest = cutUvarint(rest)
		committedAt, _ := cutUvarint(rest)
		change.CommittedAt = int64(committedAt)
		return change
	}
	change.Layout = int(n)
	change.OldKey, rest = cutString(rest)
	change.Key, rest = cutString(rest)
	change.Image = Image(rest)
	return change
}

// Image is the values of a row after a change, as the stream gave them.
type Image string

// Form says what an image holds for a column.
type Form uint8

// The forms of a value.
const (
	Null Form = iota
	// Unchanged is a TOASTed value that the change left alone. The stream omits it.
	Unchanged
	// Absent is a value that must be read from the table.
	Absent
	Text
)

// AppendValue appends one value to an image. Only the form Text has a text.
func AppendValue(image []byte, form Form, text []byte) []byte {
	if form != Text {
		return append(image, byte(form))
	}
	return append(binary.AppendUvarint(image, uint64(Text)+uint64(len(text))), text...)
}

// All yields each value's form and text.
func (image Image) All() iter.Seq2[Form, string] {
	return func(yield func(Form, string) bool) {
		for rest := string(image); rest != ""; {
			var header uint64
			header, rest = cutUvarint(rest)
			size := max(header, uint64(Text)) - uint64(Text)
			if !yield(Form(header-size), rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// HasUnchangedValue reports whether the image depends on the row's previous values.
func (image Image) HasUnchangedValue() bool {
	for form := range image.All() {
		if form == Unchanged {
			return true
		}
	}
	return false
}
