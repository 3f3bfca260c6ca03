package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/value"
)

// This file recognizes numbers in the notation of a locale or of another language.

var (
	plainNumber = lazyregexp.New(`^[+-]?[\d.]*\d$`)
	// continuation matches the rest of a number whose digits a comma or an apostrophe interrupts.
	continuation = lazyregexp.New(`^[,']\d+(?:[,.']\d+)*`)
	// commaGroups has commas between groups of digits, and pointGroups has points and an optional decimal comma.
	commaGroups  = lazyregexp.New(`^[+-]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?$`)
	pointGroups  = lazyregexp.New(`^[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?$`)
	decimalComma = lazyregexp.New(`^[+-]?\d+,\d+$`)
	// digitGroup matches digits that are likelier to continue a number than to be one.
	digitGroup = lazyregexp.New(`^(?:\d{3}|0\d+)\b`)
	zeroGroup  = lazyregexp.New(`^000\b`)
	firstGroup = lazyregexp.New(`^[+-]?[1-9]\d{0,2}$`)

	underscoreGroups = lazyregexp.New(`^[+-]?\d+(?:_\d{3})+(?:\.\d+)?$`)
	isoDate          = lazyregexp.New(`^\d{4}-\d\d-\d\d$`)
)

// checkSeparators rejects a number that a separator divides into several data, of which word is the first.
// rest is the text after word.
func checkSeparators(at Pos, word, rest string) *Error {
	if !plainNumber().MatchString(word) {
		return nil
	}
	separator, size := utf8.DecodeRuneInString(rest)
	next := rest[size:]
	switch {
	case next == "" || next[0] < '0' || next[0] > '9':
		return nil
	case separator == ',' || separator == '\'':
		written := word + continuation().FindString(rest)
		return &Error{at, fmt.Sprintf("the number %s contains the separator %c (%[2]U)", FormatForMessage(written), separator), getSeparatorHint(written)}
	case separator == ' ' && (!firstGroup().MatchString(word) || !zeroGroup().MatchString(next)):
		return nil
	case (separator == '\u00A0' || separator == '\u3000') && !digitGroup().MatchString(next):
		return nil // these two also replace ordinary spaces
	case unicode.Is(unicode.Zs, separator):
		return &Error{Pos{at.Line, at.Col + len(word)}, fmt.Sprintf("%U is a space inside a number, and divides it into two", separator),
			"delete it; for two numbers, write an ASCII space and no leading zeros"}
	}
	return nil
}

// getSeparatorHint returns a hint with each possible meaning of digits that commas or apostrophes separate.
func getSeparatorHint(written string) string {
	replace := func(oldNew ...string) string {
		return strings.NewReplacer(oldNew...).Replace(FormatForMessage(written))
	}
	switch {
	case strings.Contains(written, "'"):
		return "write " + replace("'", "", ",", ".")
	case commaGroups().MatchString(written) && decimalComma().MatchString(written):
		return "write " + replace(",", "") + " if the comma separates thousands, or " + replace(",", ".") + " if it is a decimal comma"
	case commaGroups().MatchString(written):
		return "write " + replace(",", "") + " for one number"
	case pointGroups().MatchString(written):
		return "write " + replace(".", "", ",", ".") + " for one number"
	case !decimalComma().MatchString(written):
		return "write " + replace(",", " ") + " for several numbers; a decimal has a point, as in 0.5"
	case strings.HasPrefix(strings.TrimLeft(written, "+-"), "0,"):
		return "write " + replace(",", ".")
	}
	return "write " + replace(",", ".") + " for a decimal, or " + replace(",", " ") + " for two numbers"
}

// GetLiteralHint returns how to write the number or date that the name was probably meant to be, or "".
func GetLiteralHint(name string) string {
	digits, isPercentage := strings.CutSuffix(name, "%")
	switch {
	case isPercentage && plainNumber().MatchString(digits):
		if percent, ok := value.ParseNumber(digits); ok {
			return "write " + value.Mul(percent, value.Decimal(1, 2)).Preview() + " for " + FormatForMessage(name)
		}
	case underscoreGroups().MatchString(name) || pointGroups().MatchString(name):
		separator := name[strings.IndexAny(name, "_."):][:1]
		return "write " + FormatForMessage(strings.ReplaceAll(name, separator, ""))
	case isoDate().MatchString(name):
		return `write (to-date "` + name + `") for a date`
	}
	return ""
}
