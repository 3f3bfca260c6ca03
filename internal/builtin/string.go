package builtin

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/pgsteel/pgsteel/internal/value"
)

func stringBuiltins() manualSection {
	return manualSection{"Strings", "Indexes count characters (code points) from 0. Order is by code point, whatever the column's collation.", append([]definition{
		def("string-append", "string...", "Joins strings.", `(string-append "INV-" "0007") => "INV-0007"`, concatenate(value.String)),
		def("string-join", "list [separator:string]", "Joins a list of strings.", `(string-join '("a" "b") ", ") => "a, b"`, stringJoin),
		def("string", "char...", "Makes a string of characters.", `(string #\o #\k) => "ok"`, (*Context).fromChars),
		def("make-string", "count:index [char]", "Repeats a character.", `(make-string 4 #\0) => "0000"`, makeString),
		def("string-length", "string", "The number of characters.", `(string-length "Košice") => 6`, makeStringFunc(stringLength)),
		def("utf8-length", "string", "The number of bytes.", `(utf8-length "Košice") => 7`, pure(func(s value.Value) value.Value { return value.Int(int64(len(s.Text()))) })),
		def("string-ref", "string index", "The character at an index.", `(string-ref "oak" 1) => #\a`, binary(stringRef)),
		def("substring", "string start:index [end:index]", "The characters from start up to but not including end.", `(substring "Prešov" 2 5) => "ešo"`, substring),
		def("string-upcase string->upper", "string", "Converts to upper case.", `(string-upcase "straße") => "STRASSE"`, unary(upcase)),
		def("string-downcase string->lower", "string", "Converts to lower case.", `(string-downcase "ČAJ") => "čaj"`, unary(downcase)),
		def("string-foldcase", "string", "Converts to the form in which case does not matter.", `(string-foldcase "Maß") => "mass"`, unary(foldcase)),
		def("trim", "string", "Drops white space at both ends.", `(trim " a b ") => "a b"`, makeTrimFunc(strings.TrimFunc)),
		def("trim-start", "string", "Drops white space at the start.", `(trim-start " a ") => "a "`, makeTrimFunc(strings.TrimLeftFunc)),
		def("trim-end", "string", "Drops white space at the end.", `(trim-end " a ") => " a"`, makeTrimFunc(strings.TrimRightFunc)),
		def("trim-start-matches", "string part:string", "Drops every repeat of a part at the start.", `(trim-start-matches "000120" "0") => "120"`, trimMatches(strings.CutPrefix)),
		def("trim-end-matches", "string part:string", "Drops every repeat of a part at the end.", `(trim-end-matches "xabab" "ab") => "x"`, trimMatches(strings.CutSuffix)),
		def("split-many", "string separator:string", "Splits at every separator, keeping empty pieces.", `(split-many "a;;b" ";") => ("a" "" "b")`, binary(splitMany)),
		def("split-once", "string separator:string", "Splits at the first separator, or gives `#f`.", `(split-once "k=v=w" "=") => ("k" "v=w")`, binary(splitOnce)),
		def("split-whitespace", "string", "Splits into words.", `(split-whitespace " red  green") => ("red" "green")`, unary(splitWhitespace)),
		def("string-replace", "string from:string to:string", "Replaces every match.", `(string-replace "1 200 000" " " "") => "1200000"`, stringReplace),
		def("starts-with?", "string part:string", "Whether a string starts with a part.", `(starts-with? "SK31" "SK") => #true`, makeSearchFunc(strings.HasPrefix)),
		def("ends-with?", "string part:string", "Whether a string ends with a part.", `(ends-with? "SK31" "SK") => #false`, makeSearchFunc(strings.HasSuffix)),
		def("string-contains?", "string part:string", "Whether a string holds a part.", `(string-contains? "SK31" "K3") => #true`, makeSearchFunc(strings.Contains)),
		def("string->list", "string [start:index] [end:index]", "The characters as a list.", `(string->list "pine" 1 3) => (#\i #\n)`, makeCharSequenceFunc(value.List)),
		def("string->vector", "string [start:index] [end:index]", "The characters as a vector.", `(string->vector "fir" 1) => #(#\i #\r)`, makeCharSequenceFunc(value.Vector)),
		def("list->string", "list", "Makes a string of a list of characters.", `(list->string '(#\o #\k)) => "ok"`, charsToString),
		def("vector->string", "vector [start:index] [end:index]", "Makes a string of a vector of characters.", `(vector->string #(#\y #\e #\w) 1) => "ew"`, charsToString),
	}, defineComparisons("string", "string", "Compare each string with the next.", `(string=? "ash" "ash") => #true`, compareTexts),
		defineComparisons("string-ci", "string", "The same, ignoring case.", `(string-ci=? "Elm" "eLM") => #true`, compareFolded))}
}

// chargeScan charges for a pass over a string, character by character.
func (c *Context) chargeScan(s value.Value) error { return c.ChargeSteps(int64(len(s.Text()) / 2)) }

// chargeSearch charges for looking for part in s. At worst, the time is the product of their lengths.
func (c *Context) chargeSearch(s, part value.Value) error {
	return c.ChargeSteps(int64(len(s.Text())) * int64(64+len(part.Text())) / 256)
}

// chargeString charges for and returns a short, newly allocated string.
func (c *Context) chargeString(s string) (value.Value, error) {
	return value.String(s), c.Allocate(64 + int64(len(s)))
}

func makeStringFunc(f func(string) value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		if err := c.chargeScan(args[0]); err != nil {
			return value.Null, err
		}
		return f(args[0].Text()), nil
	}
}

func stringLength(s string) value.Value { return value.Int(int64(utf8.RuneCountInString(s))) }

func (c *Context) joinStrings(parts []value.Value, separator string) (string, error) {
	size := len(separator) * max(0, len(parts)-1)
	for _, part := range parts {
		size += len(part.Text())
	}
	if err := c.Allocate(int64(size)); err != nil {
		return "", err
	}
	var out strings.Builder
	out.Grow(size)
	for i, part := range parts {
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(part.Text())
	}
	return out.String(), nil
}

func concatenate(build func(string) value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		joined, err := c.joinStrings(args, "")
		return build(joined), err
	}
}

func stringJoin(c *Context, args []value.Value) (value.Value, error) {
	parts, isNull, err := c.getCheckedItems(args[0], "string")
	if isNull || err != nil {
		return value.Null, err
	}
	joined, err := c.joinStrings(parts, getOptionalArg(args, 1, value.String("")).Text())
	return value.String(joined), err
}

func (c *Context) fromChars(chars []value.Value) (value.Value, error) {
	if err := c.Allocate(int64(len(chars)) * utf8.UTFMax); err != nil {
		return value.Null, err
	}
	var out strings.Builder
	out.Grow(len(chars))
	for _, char := range chars {
		out.WriteRune(char.Rune())
	}
	return value.String(out.String()), nil
}

func charsToString(c *Context, args []value.Value) (value.Value, error) {
	items, err := c.getItemRange(args)
	if err != nil {
		return value.Null, err
	}
	if isNull, err := checkItems(items, "char"); isNull || err != nil {
		return value.Null, err
	}
	return c.fromChars(items)
}

func makeCharSequenceFunc(build sequenceConstructor) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		part, err := substring(c, args)
		if err != nil {
			return value.Null, err
		}
		chars, err := c.makeItems(utf8.RuneCountInString(part.Text()))
		if err != nil {
			return value.Null, err
		}
		for _, r := range part.Text() {
			chars = append(chars, value.Char(r))
		}
		return build(chars), nil
	}
}

func makeString(c *Context, args []value.Value) (value.Value, error) {
	count, fill := asIndex(args[0]), string(getOptionalArg(args, 1, value.Char(0)).Rune())
	if err := c.Allocate(int64(min(count, MaxBytes+1) * len(fill))); err != nil {
		return value.Null, err
	}
	return value.String(strings.Repeat(fill, count)), nil
}

// skipRunes returns s without its first n characters.
func skipRunes(s string, n int) string {
	for offset := range s {
		if n == 0 {
			return s[offset:]
		}
		n--
	}
	return ""
}

func stringRef(c *Context, s, index value.Value) (value.Value, error) {
	if err := c.ChargeSteps(int64(min(asIndex(index), len(s.Text())) / 2)); err != nil {
		return value.Null, err
	}
	r, size := utf8.DecodeRuneInString(skipRunes(s.Text(), asIndex(index)))
	if size == 0 {
		return value.Null, indexOutOfRangeError(asIndex(index), utf8.RuneCountInString(s.Text()))
	}
	return value.Char(r), nil
}

func substring(c *Context, args []value.Value) (value.Value, error) {
	if err := c.chargeScan(args[0]); err != nil {
		return value.Null, err
	}
	start, end, err := parseBounds(args[1:], utf8.RuneCountInString(args[0].Text()))
	if err != nil {
		return value.Null, err
	}
	rest := skipRunes(args[0].Text(), start)
	return value.String(rest[:len(rest)-len(skipRunes(rest, end-start))]), nil
}

func upcase(c *Context, s value.Value) (value.Value, error) {
	return c.convertCase(s, strings.ToUpper, func() cases.Caser { return cases.Upper(language.Und) })
}

func downcase(c *Context, s value.Value) (value.Value, error) {
	return c.convertCase(s, strings.ToLower, func() cases.Caser { return cases.Lower(language.Und) })
}

func foldcase(c *Context, s value.Value) (value.Value, error) {
	return c.convertCase(s, strings.ToLower, func() cases.Caser { return cases.Fold() })
}

// convertCase makes a Caser, which has state, only for text beyond ASCII.
func (c *Context) convertCase(v value.Value, ascii func(string) string, caser func() cases.Caser) (value.Value, error) {
	s := v.Text()
	const longestMapping = 3
	if err := c.Allocate(64 + longestMapping*int64(len(s))); err != nil {
		return value.Null, err
	}
	if err := c.ChargeSteps(int64(len(s))); err != nil {
		return value.Null, err
	}
	if !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		return value.String(ascii(s)), nil
	}
	if err := c.ChargeSteps(40 + 3*int64(len(s))); err != nil {
		return value.Null, err
	}
	return value.String(caser().String(s)), nil
}

func makeTrimFunc(trim func(string, func(rune) bool) string) function {
	return makeStringFunc(func(s string) value.Value { return value.String(trim(s, unicode.IsSpace)) })
}

func trimMatches(cut func(s, part string) (string, bool)) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		if err := c.chargeScan(args[0]); err != nil {
			return value.Null, err
		}
		s, part := args[0].Text(), args[1].Text()
		for found := part != ""; found; {
			s, found = cut(s, part)
		}
		return value.String(s), nil
	}
}

// countMatches counts the occurrences of part in s, and charges for two searches. An empty part
// countMatches around every character.
func (c *Context) countMatches(s, part value.Value) (int, error) {
	for range 2 {
		if err := c.chargeSearch(s, part); err != nil {
			return 0, err
		}
	}
	count := strings.Count(s.Text(), part.Text())
	return count, c.ChargeSteps(2 * int64(count))
}

func splitMany(c *Context, s, separator value.Value) (value.Value, error) {
	count, err := c.countMatches(s, separator)
	if err != nil {
		return value.Null, err
	}
	pieces, err := c.makeItems(count + 1)
	if err != nil {
		return value.Null, err
	}
	// Go's split leaves out the empty pieces that an empty separator has at both ends.
	if separator.Text() == "" {
		pieces = append(pieces, separator)
	}
	for piece := range strings.SplitSeq(s.Text(), separator.Text()) {
		pieces = append(pieces, value.String(piece))
	}
	if separator.Text() == "" {
		pieces = append(pieces, separator)
	}
	return value.List(pieces), nil
}

func splitOnce(c *Context, s, separator value.Value) (value.Value, error) {
	if err := c.chargeSearch(s, separator); err != nil {
		return value.Null, err
	}
	before, after, found := strings.Cut(s.Text(), separator.Text())
	if !found {
		return value.Bool(false), nil
	}
	return c.newList(value.String(before), value.String(after))
}

func splitWhitespace(c *Context, s value.Value) (value.Value, error) {
	if err := c.ChargeSteps(int64(len(s.Text()))); err != nil {
		return value.Null, err
	}
	count := 0
	for range strings.FieldsSeq(s.Text()) {
		count++
	}
	words, err := c.makeItems(count)
	if err != nil {
		return value.Null, err
	}
	for word := range strings.FieldsSeq(s.Text()) {
		words = append(words, value.String(word))
	}
	return value.List(words), nil
}

func stringReplace(c *Context, args []value.Value) (value.Value, error) {
	count, err := c.countMatches(args[0], args[1])
	if err != nil {
		return value.Null, err
	}
	s, from, to := args[0].Text(), args[1].Text(), args[2].Text()
	if err := c.Allocate(int64(len(s) + count*(len(to)-len(from)))); err != nil {
		return value.Null, err
	}
	return value.String(strings.ReplaceAll(s, from, to)), nil
}

func makeSearchFunc(test func(s, part string) bool) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		if err := c.chargeSearch(args[0], args[1]); err != nil {
			return value.Null, err
		}
		return value.Bool(test(args[0].Text(), args[1].Text())), nil
	}
}

func compareTexts(c *Context, a, b value.Value) (int, error) {
	if err := c.ChargeSteps(int64(min(len(a.Text()), len(b.Text())) / 32)); err != nil {
		return 0, err
	}
	return strings.Compare(a.Text(), b.Text()), nil
}

func compareFolded(c *Context, a, b value.Value) (_ int, err error) {
	a, err = foldcase(c, a)
	if err != nil {
		return 0, err
	}
	b, err = foldcase(c, b)
	if err != nil {
		return 0, err
	}
	return compareTexts(c, a, b)
}
