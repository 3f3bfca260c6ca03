package vet

import (
	"cmp"
	"strings"
	"sync"
)

// nameHint is the hint for names from SQL, spreadsheets and other Schemes, in lower case and with -
// for _. A hint has an equivalent expression, or says how the meaning differs. Hints do not affect
// acceptance: a name is rejected because it is not on the allow-list.
type nameHint struct{ names, hint string }

const (
	hintNullOperand = "which gives NULL if any argument is NULL"
	hintChildRows   = "for child rows, use " + fnAggregate
	hintSubstring   = "write (substring text start end), which counts from 0 and excludes end: SQL's start and length become start - 1 and start - 1 + length; an index past the end is an error"
)

var nullHints = []nameHint{
	{"null", "write sql-null; test for it with sql-null?"},
	{"nil none", "write sql-null for NULL, #f for false, or '() for the empty list"},
	{"is is-null is-null? isblank nil? nul? nullp", "test for NULL with (sql-null? x)"},
	{"isnull isnull?", "write (sql-null? x) to test for NULL, or (coalesce x default) to replace it"},
	{"notnull not-null not-null? is-not-null is-not-null? isnotnull", "write (not (sql-null? x))"},
	{"ifnull nvl nz if-null", "write (coalesce x default)"},
	{"nvl2", "write (if (sql-null? x) value-for-null value-otherwise)"},
	{"nullif null-if", "write (if (equal? a b) sql-null a)"},
	{"iferror iserror try catch guard", "a script cannot catch an error; test for its cause with if"},
}

var logicHints = []nameHint{
	{"true", "write #t"}, {"false", "write #f"}, {"#t", "write #t"}, {"#f", "write #f"},
	{"else", "else starts the last clause of cond or case"},
	{"then end elseif elsif ifs switch decode", "write (if TEST THEN ELSE), or (cond (TEST VALUE)... (else VALUE))"},
	{"iif iff", "write (if TEST THEN ELSE); only #f and NULL fail a test, and 0 passes"},
	{"bool boolean", "nothing converts to a boolean; write a comparison, such as (not (= x 0))"},
	{"xor", "write (not (equal? a b)) for booleans that are not NULL"},
	{"! &&", "use not, and, or, before their operands"},
	{"== eq", "write (= a b) for numbers and times, or (string=? a b) for text"},
	{"!= <> /= neq ne not= string!=? string<>? decimal-ne decimal-neq money-ne money-neq", "write (not (= a b)), or (not (string=? a b)) for text; both give NULL for NULL"},
	{"=< le lte", "write <="}, {"=> ge gte", "write >= for a comparison; => belongs in a clause of cond"},
	{"between between?", "write (<= low x high), which includes both ends"},
	{"in in?", "write (list-contains x (list a b)), which gives #f and not NULL for NULL"},
	{"like ilike like? similar regexp-match regexp-like", "there are no patterns; starts-with?, ends-with? and string-contains? match literal text, with its case"},
	{"-- // /* #", "a comment starts with ;"},
}

var numberHints = []nameHint{
	{"greatest", "use max, " + hintNullOperand + "; greatest skips NULLs, so replace them with coalesce first"},
	{"least", "use min, " + hintNullOperand + "; least skips NULLs, so replace them with coalesce first"},
	{"mod % rem decimal-mod", "use remainder for SQL's mod and %, with the sign of the dividend, or modulo for a spreadsheet's MOD, with the sign of the divisor; both take only integers"},
	{"div", "use quotient to divide integers toward zero, or / for the exact quotient"},
	{"power pow ^ **", "write (expt base power)"},
	{"exp", "use decimal-exp"}, {"ln", "use decimal-ln"}, {"log10", "use decimal-log10"},
	{"log decimal-log", "use decimal-log10 for the base 10 of SQL and spreadsheets, or decimal-ln for Scheme's natural logarithm"},
	{"sin cos tan pi", "use decimal-sin, decimal-cos, decimal-tan or decimal-pi"},
	{"isqrt", "write (first (exact-integer-sqrt n))"},
	{"trunc rounddown", `write (truncate x), or (decimal-round x places "down"); both round toward zero`},
	{"roundup", `write (decimal-round x places "up"), which rounds away from zero`},
	{"mround", "write (* step (decimal-round (/ x step) 0))"},
	{"ceil", "use ceiling"}, {"sqr", "use square, or sqrt for the root"},
	{"even odd", "even? and odd? test an integer; unlike a spreadsheet's EVEN and ODD, they do not round"},
	{"int integer", "use floor for a spreadsheet's INT, truncate to drop the fraction, or (decimal-round x 0) for SQL's cast"},
	{"sign signum sgn", "write (cond ((> x 0) 1) ((< x 0) -1) (else x))"},
	{"avg average mean count sumif countif sumproduct", hintChildRows + "; for a list, use sum and length, neither of which skips NULLs"},
	{"rand random", "a script's value depends only on what it reads"},
	{"cast convert value number numeric decimal to-number", "convert with to-decimal, to-string, to-date or to-timestamp"},
	{"money", `make money with (money-new amount "EUR")`},
}

var textHints = []nameHint{
	{"len length char-length character-length", "use string-length for text, or length for a list"},
	{"lower lcase lowercase", "use string-downcase"}, {"upper ucase uppercase", "use string-upcase"},
	{"substr mid", hintSubstring},
	{"left", "write (substring text 0 (min n (string-length text))), for an n that is not negative"},
	{"right", "write (substring text (max 0 (- (string-length text) n))), for an n that is not negative"},
	{"concat concatenate & string-concat", "use string-append, which takes only strings, and " + strings.TrimPrefix(hintNullOperand, "which ")},
	{"", "|| is an empty name; join text with string-append"},
	{"concat-ws join textjoin", "write (string-join items separator), which gives NULL if an item is NULL"},
	{"replace substitute", "write (string-replace text from to), which replaces every match and takes no positions"},
	{"string-trim btrim strip", "use trim, which removes all white space, at both ends"},
	{"ltrim", "use trim-start, which removes all white space and not only spaces"},
	{"rtrim", "use trim-end, which removes all white space and not only spaces"},
	{"string-split split split-part string-to-array", "use split-many, which takes a separator and keeps empty pieces, or split-whitespace; list-ref counts from 0"},
	{"position strpos instr string-index", "there is no search for a position; string-contains? tests for a part, and split-once splits at it"},
	{"contains string-contains", "write (string-contains? text part), which gives a boolean; for a list, use list-contains"},
	{"char chr", "write (string (integer->char code))"},
	{"text str to-char format", "use to-string, decimal-format or date-format; their patterns are not SQL's"},
}

var timeHints = []nameHint{
	{"current-date curdate", "write (today), which is the date in UTC unless given a zone"},
	{"now getdate sysdate current-timestamp current-time current-second current-milliseconds", hintClock + "; it has no time of day"},
	{"date timestamp", "use to-date or to-timestamp to convert, or make-date for a year, a month and a day"},
	{"year month day hour minute extract date-part datepart", "use date-year, date-month, date-day, date-hour or date-minute, which read a timestamptz in UTC unless given a zone"},
	{"weekday dow", "use date-weekday, which counts from 1 for Monday to 7 for Sunday"},
	{"datediff datedif date-diff days age", "use (days-between from to), months-between or years-between; the earlier time comes first, and only whole units count"},
	{"dateadd edate", "write (date-add-days time count), or use date-add-months or date-add-years"},
	{"eomonth last-day", "write (end-of-month time); move by months with date-add-months first"},
	{"make-timestamptz", "write (to-timestamptz (make-timestamp year month day hour minute second) zone)"},
	{"interval", "write (make-interval months days seconds)"},
}

var schemeHints = []nameHint{
	{"vector make-vector", hintVector}, {"vector-append", "use immutable-vector-append"},
	{"display displayln print println", hintOutput},
	{"ormap any some exists", "write (contains? test items), which gives a boolean; " + hintChildRows},
	{"andmap every all for-all", "write (not (contains? (lambda (x) (not (test x))) items)), which skips an item whose test is NULL; " + hintChildRows},
	{"find", "use findf for the first item of a list that passes a test, or string-contains? for text"},
	{"fold-left", "use foldl, whose procedure takes the item first and the accumulator second"},
	{"fold-right", "use foldr"},
	{"hash-set", "write (hash-insert hash key value)"},
	{"iota", "write (range count), or (range start end), which excludes end"},
	{"nth", "write (list-ref items index), which counts from 0"},
}

var hintsByName = sync.OnceValue(func() map[string]string {
	hints := map[string]string{}
	for _, group := range [][]nameHint{nullHints, logicHints, numberHints, textHints, timeHints, schemeHints} {
		for _, h := range group {
			for name := range strings.SplitSeq(h.names, " ") {
				hints[name] = h.hint
			}
		}
	}
	return hints
})

func normalizeName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func findNameHint(name string) string { return hintsByName()[normalizeName(name)] }

// caveats says how a builtin differs from what its name means elsewhere. A suggestion of the builtin includes that.
var caveats = map[string]string{
	"null?":         "null? tests for the empty list; sql-null? tests for NULL",
	"empty?":        `empty? tests for the empty list, not for NULL or ""`,
	"round":         "round takes ties to even; (decimal-round x places) rounds as SQL and spreadsheets do",
	"substring":     hintSubstring,
	"max":           "max gives NULL if any argument is NULL; " + hintChildRows,
	"min":           "min gives NULL if any argument is NULL; " + hintChildRows,
	"sum":           "sum adds up one list, and gives NULL if an item is NULL; " + hintChildRows,
	"modulo":        "modulo has the sign of the divisor; SQL's mod is remainder",
	"exact":         "exact converts a number to a fraction; string=? compares text",
	"second":        "second gives the second item of a list; date-second gives the seconds of a time",
	"trim":          "trim removes all white space, and only at the ends",
	"today":         "today gives the date in UTC unless given a zone",
	"if":            "if takes 0 as true",
	"and":           "and gives #f, not NULL, if an operand before the last is NULL",
	"not":           "not gives #f for 0",
	"make-interval": "make-interval takes months, days and seconds, and SQL's takes years, months and weeks",
	"to-date":       "to-date reads ISO 8601 and takes a zone; date-parse takes a pattern",
	"to-timestamp":  "to-timestamp reads ISO 8601, takes a zone and gives no timestamptz; date-parse takes a pattern",
	"contains?":     "contains? takes a test and a list; string-contains? searches text",
}

// operationHints maps SQL's names of aggregates to hints.
var operationHints = map[string]string{
	"average": `write "avg"`, "mean": `write "avg"`, "total": `write "sum"`, "minimum": `write "min"`, "maximum": `write "max"`,
	"bool-and": `write "all", which is #t and not NULL for no rows`, "every": `write "all", which is #t and not NULL for no rows`,
	"bool-or":   `write "any", which is #f and not NULL for no rows`,
	"array-agg": `write "list", which skips NULLs`, "string-agg": `write "list", and join it with string-join`,
}

func getOperationHint(op string) string {
	// The names are too short to treat a substituted letter as a typo: "and" is not "any", and "last" is not "list".
	for _, candidate := range operations {
		if name := normalizeName(op); name == candidate || isDoubledOrTransposed(name, candidate) {
			return "did you mean " + candidate + "?"
		}
	}
	return cmp.Or(operationHints[normalizeName(op)], "use one of "+formatChoices(operations))
}
