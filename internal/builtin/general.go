package builtin

import (
	"errors"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// maxMessageBytes bounds the bytes of an error that a script raises, which are stored for every failing row.
const maxMessageBytes = 1000

func generalBuiltins() manualSection {
	return manualSection{"NULL, types and errors", "", []definition{
		defineConstant("sql-null", "SQL's NULL. `if` takes it as false.", "(+ 1 sql-null) => sql-null", value.Null),
		defineConstant("void", "The result of a form that has none. It is stored as NULL.", "void => #<void>", value.Void),
		def("coalesce", "any any...", "The first argument that is neither NULL nor void. All are evaluated.", "(coalesce sql-null 0) => 0", coalesce).withFoldingFastPath(firstPresent),
		def("not", "value", "True for `#f`, false for any other value.", "(not 0) => #false", predicate(func(v value.Value) bool { return !v.Truthy() })),
		def("error error!", "any any...", "Fails the row, with the arguments as its message.", `(if (> 5 4) "fine" (error "over the limit:" 5)) => "fine"`, raiseError),
		def("to-string", "value...", "Prints the arguments, joined by spaces.", `(to-string "qty" 12 'kg) => "qty 12 kg"`, toString),
		def("sql-null?", "any", "Whether a value is NULL.", "(sql-null? sql-null) => #true", makeKindPredicate(value.KindNull)),
		def("void?", "any", "Whether a value is void.", "(void? (when #f 1)) => #true", makeKindPredicate(value.KindVoid)),
		def("boolean? bool?", "any", "Whether a value is a boolean.", "(boolean? #f) => #true", makeKindPredicate(value.KindBool)),
		def("number? real? rational? exact?", "any", "Whether a value is a number.", `(number? "29") => #false`, makeKindPredicate(value.KindNumber)),
		def("integer? int? exact-integer?", "any", "Whether a value is a whole number.", "(integer? 2.0) => #true", predicate(value.Value.IsInteger)),
		def("float?", "any", "Whether a value is a decimal that is not whole.", "(float? 2.5) => #true", predicate(isNonIntegerDecimal)),
		def("inexact?", "any", "False, since every number is exact.", "(inexact? 0.1) => #false", makeConstantFunc(value.Bool(false))),
		def("string?", "any", "Whether a value is a string.", `(string? "a") => #true`, makeKindPredicate(value.KindString)),
		def("char?", "any", "Whether a value is a character.", `(char? #\a) => #true`, makeKindPredicate(value.KindChar)),
		def("symbol?", "any", "Whether a value is a symbol or a keyword.", "(symbol? 'paid) => #true", makeKindPredicate(value.KindSymbol)),
		def("list?", "any", "Whether a value is a list.", "(list? '(4 . 5)) => #false", makeKindPredicate(value.KindList)),
		def("pair?", "any", "Whether a value is a pair or a list that is not empty.", "(pair? '()) => #false", predicate(value.Value.IsPair)),
		def("null? empty?", "any", "Whether a value is the empty list. For NULL, see `sql-null?`.", "(null? '()) => #true", predicate(isEmptyList)),
		def("vector? immutable-vector?", "any", "Whether a value is a vector.", "(vector? #(1)) => #true", makeKindPredicate(value.KindVector)),
		def("hash?", "any", "Whether a value is a hash.", "(hash? '()) => #false", makeKindPredicate(value.KindHash)),
		def("set?", "any", "Whether a value is a hashset.", "(set? '()) => #false", makeKindPredicate(value.KindSet)),
		def("procedure? function?", "any", "Whether a value can be called.", "(procedure? +) => #true", makeKindPredicate(value.KindProcedure)),
		def("money?", "any", "Whether a value is money.", "(money? 5) => #false", makeKindPredicate(value.KindMoney)),
		def("date?", "any", "Whether a value is a date.", `(date? "2024-03-09") => #false`, makeKindPredicate(value.KindDate)),
		def("timestamp?", "any", "Whether a value is a timestamp, with or without a zone.", "(timestamp? 0) => #false", makeKindPredicate(value.KindTimestamp, value.KindTimestampTZ)),
		def("interval?", "any", "Whether a value is an interval.", "(interval? 30) => #false", makeKindPredicate(value.KindInterval)),
		def("range?", "any", "Whether a value is a range.", "(range? (range 3)) => #false", makeKindPredicate(value.KindRange)),
		def("json-null?", "any", "Whether a value is a JSON column's `null`, which is not NULL.", "(json-null? sql-null) => #false", makeKindPredicate(value.KindJSONNull)),
	}}
}

func makeKindPredicate(ks ...value.Kind) function { return predicate(newKindSet(ks...).has) }

func isEmptyList(v value.Value) bool { return v.Kind() == value.KindList && v.Len() == 0 }

func isNonIntegerDecimal(v value.Value) bool {
	return v.Kind() == value.KindNumber && !v.IsInteger() && !v.IsFraction()
}

func firstPresent(a, b value.Value) (value.Value, bool) {
	switch {
	case a.Kind() > value.KindVoid:
		return a, true
	case b.Kind() > value.KindVoid:
		return b, true
	}
	return value.Null, true
}

func coalesce(_ *Context, args []value.Value) (v value.Value, _ error) {
	for _, arg := range args {
		v, _ = firstPresent(v, arg)
	}
	return v, nil
}

func raiseError(c *Context, args []value.Value) (value.Value, error) {
	var message []byte
	for _, arg := range args {
		if err := c.ChargeTraversal(arg); err != nil {
			return value.Null, err
		}
		text := arg.Text()
		if arg.Kind() != value.KindString {
			text, _ = value.Print(arg, maxMessageBytes)
		}
		message = append(append(message, ' '), text[:min(len(text), maxMessageBytes+1)]...)
		if len(message) > 1+maxMessageBytes {
			message = append(message[:1+maxMessageBytes], "..."...)
			break
		}
	}
	// PostgreSQL's text cannot contain a NUL byte or a partial UTF-8 sequence.
	text := strings.ToValidUTF8(strings.ReplaceAll(string(message[1:]), "\x00", `\0`), "")
	return value.Null, unprefixedError{errors.New(text)}
}

func toString(c *Context, args []value.Value) (value.Value, error) {
	var out strings.Builder
	for i, arg := range args {
		text, err := c.printValue(arg)
		if err != nil {
			return value.Null, err
		}
		if i > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(strings.Trim(text, `"`))
	}
	return value.String(out.String()), nil
}

// printValue prints all of v. Escapes make the length unpredictable, so the remaining budget is the
// printer's limit.
func (c *Context) printValue(v value.Value) (string, error) {
	if err := c.ChargeTraversal(v); err != nil {
		return "", err
	}
	const stepsPerByte = 2
	text, complete := value.Print(v, int(MaxSteps-c.steps)/stepsPerByte)
	if !complete {
		return "", c.ChargeSteps(MaxSteps)
	}
	if err := c.ChargeSteps(10 + stepsPerByte*int64(len(text))); err != nil {
		return "", err
	}
	return text, c.Allocate(int64(len(text)))
}
