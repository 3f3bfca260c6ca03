// Package rowkey encodes primary and foreign keys as byte strings. The encoding is stored, and tests pin it.
package rowkey

import (
	"encoding/hex"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// A key is one part for each column: a tag and then a body. Keys are stored in
// row state, so a tag's meaning may never change. Integer keys sort as their numbers do.
const (
	tagNegative = 0x0F // less the number of bytes that follow
	TagInteger  = 0x10 // plus the number of bytes that follow
	TagUUID     = 0x20 // 16 bytes
	// From here on the body is the value's canonical text and a zero byte.
	tagText        = 0x30
	tagNumeric     = 0x31
	tagDate        = 0x32
	tagTimestamp   = 0x33
	tagTimestampTZ = 0x34
	TagEnum        = 0x35
	tagOther       = 0x3F
)

// Codec says how the columns of a key become its bytes. Values that their type
// holds equal, such as 1.0 and 1.00, get the same bytes.
type Codec []KeyColumn

// KeyColumn is the encoding of one column of a key.
type KeyColumn struct {
	Column *catalog.Column
	Tag    byte
	// Canonical is the SQL, around a %s, for a type whose equal values can print differently.
	Canonical string
}

// NewCodec returns the codec of a key over these columns.
func NewCodec(columns []*catalog.Column) Codec {
	codec := make(Codec, len(columns))
	for i, c := range columns {
		codec[i].Column = c
		codec[i].Tag, codec[i].Canonical = classifyType(c.Type)
	}
	return codec
}

func classifyType(t *catalog.Type) (tag byte, canonical string) {
	if t.Labels != nil {
		return TagEnum, ""
	}
	switch t.Name {
	case "int2", "int4", "int8":
		return TagInteger, ""
	case "uuid":
		return TagUUID, ""
	case "text", "varchar":
		return tagText, ""
	case "date":
		return tagDate, ""
	case "timestamp":
		return tagTimestamp, ""
	case "timestamptz":
		return tagTimestampTZ, ""
	case "numeric":
		return tagNumeric, "pg_catalog.trim_scale(%s)"
	case "citext":
		return tagText, `pg_catalog.lower(%s::text COLLATE "default")`
	case "bpchar":
		return tagText, "%s"
	case "float4", "float8":
		return tagOther, "(%s + 0::float4)"
	case "interval":
		return tagOther, "pg_catalog.justify_interval(%s)"
	}
	return tagOther, "%s"
}

// IsCanonical reports whether the stream's text for a key is already canonical.
func (codec Codec) IsCanonical() bool {
	return !slices.ContainsFunc(codec, func(p KeyColumn) bool { return p.Canonical != "" })
}

// IsOrdered reports whether keys sort as PostgreSQL sorts their columns.
func (codec Codec) IsOrdered() bool {
	return !slices.ContainsFunc(codec, func(p KeyColumn) bool { return p.Tag >= tagText })
}

// String identifies the encoding.
func (codec Codec) String() string {
	var text []byte
	for _, p := range codec {
		text = append(hex.AppendEncode(text, []byte{p.Tag}), p.Canonical...)
	}
	return string(text)
}
