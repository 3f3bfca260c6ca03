package builtin

import (
	"cmp"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/value"
)

func charBuiltins() manualSection {
	return manualSection{"Characters and symbols", "", []definition{
		def("char-upcase", "char", "Converts to upper case.", `(char-upcase #\ž) => #\Ž`, mapChar(unicode.ToUpper)),
		def("char-downcase", "char", "Converts to lower case.", `(char-downcase #\Q) => #\q`, mapChar(unicode.ToLower)),
		def("char-foldcase", "char", "Converts to the form in which case does not matter.", `(char-foldcase #\ς) => #\σ`, mapChar(foldRune)),
		def("char-whitespace?", "char", "Whether a character is white space.", `(char-whitespace? #\tab) => #true`, predicate(func(v value.Value) bool { return unicode.IsSpace(v.Rune()) })),
		def("char-digit?", "char", "Whether a character is one of 0 to 9.", `(char-digit? #\8) => #true`, predicate(isDigit)),
		def("char->number", "char", "A digit's value, or `#f`.", `(char->number #\8) => 8`, pure(digitValue)),
		def("char->integer", "char", "The code point.", `(char->integer #\€) => 8364`, pure(func(v value.Value) value.Value { return value.Int(int64(v.Rune())) })),
		def("integer->char", "index", "The character with a code point.", `(integer->char 107) => #\k`, unary(integerToChar)),
		defineComparisons("char", "char", "Compare each character with the next.", `(char=? #\m #\M) => #false`, (*Context).compare),
		defineComparisons("char-ci", "char", "The same, ignoring case.", `(char-ci=? #\m #\M) => #true`, compareFoldedChars),
		def("symbol->string", "symbol", "A symbol's name.", `(symbol->string 'net) => "net"`, pure(func(v value.Value) value.Value { return value.String(v.Text()) })),
		def("string->symbol", "string", "The symbol with a name.", `(string->symbol "paid") => paid`, pure(func(v value.Value) value.Value { return value.Symbol(v.Text()) })),
		def("symbol=?", "symbol symbol...", "Whether all the symbols are the same.", "(symbol=? 'paid 'due) => #false", equalTo.makeChainFunc(compareTexts)),
		def("concat-symbols", "symbol...", "Joins symbols.", "(concat-symbols 'line '- 'total) => line-total", concatenate(value.Symbol)),
	}}
}

func mapChar(f func(rune) rune) function {
	return pure(func(v value.Value) value.Value { return value.Char(f(v.Rune())) })
}

// foldRune returns r unchanged if it has no case folding, like the Turkish ı and İ.
func foldRune(r rune) rune {
	if unicode.SimpleFold(r) == r {
		return r
	}
	return unicode.ToLower(unicode.ToUpper(r))
}

func compareFoldedChars(c *Context, a, b value.Value) (int, error) {
	return cmp.Compare(foldRune(a.Rune()), foldRune(b.Rune())), c.ChargeSteps(10)
}

func isDigit(char value.Value) bool { return char.Rune() >= '0' && char.Rune() <= '9' }

func digitValue(char value.Value) value.Value {
	if !isDigit(char) {
		return value.Bool(false)
	}
	return value.Int(int64(char.Rune() - '0'))
}

func integerToChar(_ *Context, code value.Value) (value.Value, error) {
	n := asIndex(code)
	if n > utf8.MaxRune || !utf8.ValidRune(rune(n)) {
		return value.Null, fmt.Errorf("%d is not the code point of a character", n)
	}
	return value.Char(rune(n)), nil
}
