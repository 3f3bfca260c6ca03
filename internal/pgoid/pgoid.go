// Package pgoid lists OIDs of built-in PostgreSQL types, so that packages without I/O need not import a driver.
package pgoid

// The OIDs are the same in every version of PostgreSQL.
const (
	Bool             = 16
	BoolArray        = 1000
	Bytea            = 17
	Int8             = 20
	Int8Array        = 1016
	Int2             = 21
	Int2Array        = 1005
	Int4             = 23
	Int4Array        = 1007
	Text             = 25
	TextArray        = 1009
	TID              = 27
	XID              = 28
	Float4           = 700
	Float4Array      = 1021
	Float8           = 701
	Float8Array      = 1022
	Date             = 1082
	DateArray        = 1182
	Time             = 1083
	TimeArray        = 1183
	Timestamp        = 1114
	TimestampArray   = 1115
	Timestamptz      = 1184
	TimestamptzArray = 1185
	Interval         = 1186
	IntervalArray    = 1187
	Numeric          = 1700
	NumericArray     = 1231
	UUID             = 2950
	UUIDArray        = 2951
)
