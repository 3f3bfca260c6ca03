package typecheck

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/types"
)

const (
	hintCall      = "call the function, with brackets around it and its arguments: (+ 1 2)"
	hintParseTime = "convert the text with to-date, to-timestamp or to-timestamptz"
	hintInterval  = "make an interval with (make-interval months days seconds)"
)

// converters has the function that converts a time, or text in ISO 8601, to each kind of time.
var converters = map[types.Kinds]string{types.Date: "to-date", types.Timestamp: "to-timestamp", types.TimestampTZ: "to-timestamptz"}

// getComparisonHint returns the hint for comparing values of two different kinds, or "".
func getComparisonHint(a, b types.Kinds) string {
	a, b = a&^types.Absent, b&^types.Absent
	hasKinds := func(first, second types.Kinds) bool {
		return a.IsOnly(first) && b.IsOnly(second) || a.IsOnly(second) && b.IsOnly(first)
	}
	switch {
	case hasKinds(types.String, types.Symbol):
		return `write text in double quotes, as in "paid"; 'paid is a symbol, and so is a name in quoted data or in a clause of case`
	case hasKinds(types.String, types.Char):
		return `write text in double quotes, as in "a"; #\a is a character`
	case hasKinds(types.Time, types.String) && converters[(a|b)&types.Time] != "":
		return "convert the text with " + converters[(a|b)&types.Time]
	case hasKinds(types.Time, types.Time):
		return "convert one with to-date, to-timestamp or to-timestamptz, which read a timestamptz in UTC unless given a zone"
	case hasKinds(types.Number, types.String):
		return "write a number without quotes and text with them, or convert the text with to-decimal"
	case hasKinds(types.Number, types.Money):
		return "take the amount with money-amount, or make money with money-new"
	case hasKinds(types.Number, types.Interval):
		return hintInterval
	case hasKinds(types.Boolean, types.Number|types.String|types.Symbol):
		return "the booleans are #t and #f"
	case hasKinds(types.List, types.String|types.Symbol|types.Number):
		return "search a list with list-contains; the data of case need no quote, and a string goes in double quotes"
	case hasKinds(types.Symbol, types.Any):
		return "a name in quoted data or in a clause of case is a symbol, and is not evaluated; use list or cond"
	}
	return ""
}

// getConversionHint says what to write where an argument of the kinds actual is given for a parameter of the kinds expected.
func (call *Call) getConversionHint(actual, expected types.Kinds) string {
	actual &^= types.Absent
	isOnly := actual.IsOnly
	switch {
	case isOnly(types.Procedure):
		return hintCall
	case slices.Contains([]string{"=", "<", "<=", ">", ">=", "min", "max"}, call.name):
		return call.getOrderingHint(actual)
	case isOnly(types.Symbol):
		return getComparisonHint(actual, expected)
	case expected.Intersects(types.Number):
		return getArithmeticHint(call.name, actual)
	case expected.IsOnly(types.Time|types.Void) && isOnly(types.String):
		return hintParseTime
	case expected == types.String && isOnly(types.Time):
		return "format it with date-format"
	case expected == types.String && isOnly(types.Number):
		return "convert it with number->string, or with decimal-format for a fixed number of places"
	case expected == types.Interval && isOnly(types.Number):
		return hintInterval + ", or use date-add-days"
	case expected == types.Money && isOnly(types.Number):
		return `make money with (money-new amount "EUR")`
	case call.name == "length" && isOnly(types.String):
		return "use string-length"
	case call.name == "second" && isOnly(types.Time):
		return "use date-second"
	case call.name == "sum":
		return "add values with +, and child rows with steel_related_aggregate"
	case call.name == "contains?" && isOnly(types.String):
		return "use (string-contains? text part)"
	}
	return ""
}

// getOrderingHint returns the hint for an argument of =, < and the like that has no order.
func (call *Call) getOrderingHint(actual types.Kinds) string {
	for _, other := range call.args {
		if other.Is(types.Number|types.Time) && actual.IsOnly(types.String) {
			return getComparisonHint(actual, other.Kinds())
		}
	}
	switch {
	case call.name == "=" && actual.IsOnly(types.String):
		return "compare text with equal?, which gives #t for two NULLs and #f for one, or with string=?, which gives NULL"
	case call.name == "=":
		return "use equal?, which never gives NULL"
	case actual.IsOnly(types.String):
		return "compare text with string<? and the like; they order by code point, not by a collation or an enum's order"
	}
	return ""
}

// getArithmeticHint returns the hint for an argument of the function name that should have been a number.
func getArithmeticHint(name string, actual types.Kinds) string {
	switch {
	case actual.IsOnly(types.String) && name == "+":
		return "convert text to a number with to-decimal, or join text with string-append"
	case actual.IsOnly(types.String):
		return "convert text to a number with to-decimal"
	case actual.IsOnly(types.Time) && (name == "+" || name == "-"):
		return "use date-add-days or date-add to move a time, and (days-between from to) or (interval-between from to) for a difference"
	case actual.IsOnly(types.Interval):
		return "use interval-add, interval-sub or interval-mul, or take the length with interval->seconds"
	case actual.IsOnly(types.Money):
		return "use the money- functions, such as money-add and money-mul, or take the amount with money-amount"
	case actual.IsOnly(types.Boolean):
		return "write (if test 1 0), which gives 0 for NULL"
	}
	return ""
}

// getTestHint says how to test a value of the given kinds, none of which is false.
func getTestHint(kinds types.Kinds) string {
	kinds &^= types.Null
	switch {
	case kinds.Intersects(types.Void):
		return "when, and an if or a cond with no else, give void, which is true; use and, or add an else branch that gives #f"
	case kinds.IsOnly(types.Number):
		return "0 is true; compare the number, as in (not (= x 0)) or (> x 0)"
	case kinds.IsOnly(types.String):
		return `every string is true, even ""; compare it, as in (string=? x "yes")`
	case kinds.IsOnly(types.List):
		return "the empty list is true; test for a list with items by pair?"
	}
	return "only #f and NULL are false; compare the value, or remove the test"
}
