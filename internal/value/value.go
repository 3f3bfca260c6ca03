// Package value holds the values that scripts compute with: exact numbers, text, money, dates, ranges,
// collections and SQL NULL. It also defines their order, their printed form and their stored form.
//
// Values are immutable and may be shared between goroutines. The package enforces no budget: a caller
// that handles values built by a script charges for them first, using Words and EstimateSize.
package value

import "unsafe"

// Value is any script value. The zero Value is SQL NULL. Compare values with Equal.
//
// It is three words so that it is passed in registers. The low byte of meta is the tag, which says
// what ptr, n and the rest of meta hold.
type Value struct {
	_    [0]func() // == would compare addresses
	ptr  unsafe.Pointer
	n    int64
	meta int64
}

// Kind is the type of a value as scripts see it.
type Kind uint8

// The kinds. KindList is a proper list, empty or not; KindPair is a pair whose cdr is not a list.
const (
	KindNull Kind = iota
	KindVoid
	KindBool
	KindNumber
	KindString
	KindChar
	KindSymbol
	KindList
	KindPair
	KindVector
	KindHash
	KindSet
	KindMoney
	KindDate
	KindTimestamp
	KindTimestampTZ
	KindInterval
	KindProcedure
	KindRange
	KindJSONNull
)

// A tag is a Kind in the low five bits, and above them which of its representations is in use.
const (
	kindBits = 5

	tagDecimal     = uint8(KindNumber)                 // n / 10^aux
	tagFraction    = uint8(KindNumber) | 1<<kindBits   // n / aux, in lowest terms
	tagBigDecimal  = uint8(KindNumber) | 2<<kindBits   // ptr is a *decimal.Decimal of n words
	tagBigFraction = uint8(KindNumber) | 3<<kindBits   // ptr is a *big.Rat of n words
	tagCellList    = uint8(KindList) | 1<<kindBits     // ptr is the first *cell of n items
	tagTimeOfDay   = uint8(KindInterval) | 1<<kindBits // ptr is an *interval of only microseconds
)

var (
	// Null is SQL NULL.
	Null = Value{}
	// Void is the result of a form that has none, such as a skipped `when`.
	Void = Value{meta: int64(KindVoid)}
	// JSONNull is a JSON document that is only null. As in PostgreSQL, it is not SQL NULL.
	JSONNull = Value{meta: int64(KindJSONNull)}
)

var kindNames = [...]string{
	"sql-null", "void", "boolean", "number", "string", "char", "symbol", "list", "pair", "vector",
	"hash", "hashset", "money", "date", "timestamp", "timestamptz", "interval", "procedure", "range", "json-null",
}

func (k Kind) String() string { return kindNames[k] }

func (v Value) tag() uint8 { return uint8(v.meta) }
func (v Value) aux() int64 { return v.meta >> 8 }

// Kind returns v's type.
func (v Value) Kind() Kind { return Kind(v.meta & (1<<kindBits - 1)) }

// TypeName names v's type for messages.
func (v Value) TypeName() string { return v.Kind().String() }

// IsNull reports whether v is SQL NULL.
func (v Value) IsNull() bool { return v.meta == 0 }

// Truthy reports how `if` takes v: everything is true but #f, NULL and JSONNull.
func (v Value) Truthy() bool {
	return v.n != 0 || v.meta != 0 && v.meta != int64(KindBool) && v.meta != int64(KindJSONNull)
}

// Bool returns #t or #f.
func Bool(b bool) Value {
	if b {
		return Value{n: 1, meta: int64(KindBool)}
	}
	return Value{meta: int64(KindBool)}
}

// String returns a string value.
func String(s string) Value { return newText(KindString, s) }

// Symbol returns a symbol. A keyword is a symbol whose name starts with "#:".
func Symbol(name string) Value { return newText(KindSymbol, name) }

func newText(kind Kind, s string) Value {
	return Value{ptr: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s)), meta: int64(kind)}
}

// Text returns a string's content or a symbol's name, and "" for any other kind.
func (v Value) Text() string {
	if k := v.Kind(); k != KindString && k != KindSymbol {
		return ""
	}
	return unsafe.String((*byte)(v.ptr), v.n)
}

// Char returns a character.
func Char(r rune) Value { return Value{n: int64(r), meta: int64(KindChar)} }

// Rune returns a character's code point.
func (v Value) Rune() rune { return rune(v.n) }

// Procedure is a callable value. The evaluator defines what Impl holds; it can embed a Procedure in
// its closure type to create one with a single allocation.
type Procedure struct {
	Name string // empty for a lambda
	Impl any
}

// Proc returns p as a value. Procedures are equal when their addresses are.
func Proc(p *Procedure) Value { return Value{ptr: unsafe.Pointer(p), meta: int64(KindProcedure)} }

// Procedure returns the procedure that v holds, or nil.
func (v Value) Procedure() *Procedure {
	if v.Kind() != KindProcedure {
		return nil
	}
	return (*Procedure)(v.ptr)
}

type money struct {
	amount   Value
	currency string
}

// Money returns an exact amount of a currency. The caller has checked the currency code.
func Money(amount Value, currency string) Value {
	return Value{ptr: unsafe.Pointer(&money{amount, currency}), meta: int64(KindMoney)}
}

// Amount returns the number in a money value; any other value is returned unchanged.
func (v Value) Amount() Value {
	if v.Kind() != KindMoney {
		return v
	}
	return (*money)(v.ptr).amount
}

// Currency returns a money value's ISO 4217 code, and "" for any other kind.
func (v Value) Currency() string {
	if v.Kind() != KindMoney {
		return ""
	}
	return (*money)(v.ptr).currency
}
