package builtin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
)

// A param is the type of a parameter. NULL makes the call's result NULL unless kinds includes it.
type param struct {
	description string
	kinds       kindSet
	test        func(value.Value) bool // a further condition, or nil
}

type kindSet uint32

func newKindSet(ks ...value.Kind) (set kindSet) {
	for _, k := range ks {
		set |= 1 << k
	}
	return set
}

func (s kindSet) has(v value.Value) bool { return s&(1<<v.Kind()) != 0 }

// nullKinds make a call's result NULL. JSON's null does so as in PostgreSQL's 'null'::jsonb -> 'key'.
var nullKinds = newKindSet(value.KindNull, value.KindJSONNull)

func listParamTypes() map[string]param {
	times := newKindSet(value.KindDate, value.KindTimestamp, value.KindTimestampTZ)
	number, text := newKindSet(value.KindNumber), newKindSet(value.KindString)
	return map[string]param{
		"any":       {"any value", ^kindSet(0), nil},
		"value":     {"a value", ^nullKinds, nil},
		"number":    {"a number", number, nil},
		"integer":   {"an integer", number, value.Value.IsInteger},
		"index":     {"an integer from 0 to 2^63-1", number, isIndex},
		"decimal":   {"a number or a numeric string", number | text, nil},
		"string":    {"a string", text, nil},
		"char":      {"a char", newKindSet(value.KindChar), nil},
		"symbol":    {"a symbol", newKindSet(value.KindSymbol), nil},
		"word":      {"a string or a symbol", text | newKindSet(value.KindSymbol), nil},
		"list":      {"a list", newKindSet(value.KindList), nil},
		"pair":      {"a pair or a list that is not empty", newKindSet(value.KindList, value.KindPair), value.Value.IsPair},
		"vector":    {"a vector", newKindSet(value.KindVector), nil},
		"hash":      {"a hash", newKindSet(value.KindHash), nil},
		"hashset":   {"a hashset", newKindSet(value.KindSet), nil},
		"procedure": {"a procedure", newKindSet(value.KindProcedure), nil},
		"money":     {"money", newKindSet(value.KindMoney), nil},
		"amount":    {"a number or money", number | newKindSet(value.KindMoney), nil},
		"time":      {"a date or a timestamp", times, nil},
		"when":      {"a date, a timestamp or a string", times | text, nil},
		"interval":  {"an interval", newKindSet(value.KindInterval), nil},
		"account":   {"a string, a number or a list of them", number | text | newKindSet(value.KindSymbol, value.KindList), nil},
		"ordered":   {"a number, money, a date, a timestamp or an interval", number | times | newKindSet(value.KindMoney, value.KindInterval, value.KindRange), nil},

		"range":         {"a range", newKindSet(value.KindRange), nil},
		"bound":         {"a number, a date, a timestamp, an interval or NULL", number | times | newKindSet(value.KindInterval, value.KindNull), nil},
		"integer-bound": {"an integer or NULL", number | newKindSet(value.KindNull), func(v value.Value) bool { return v.IsNull() || v.IsInteger() }},
	}
}

var typesByName = listParamTypes()

func isIndex(v value.Value) bool {
	n, ok := v.Int64()
	return ok && n >= 0
}

// asIndex returns an argument of type index.
func asIndex(v value.Value) int {
	n, _ := v.Int64()
	return int(n)
}

// getOptionalArg returns args[i], or fallback if the call left it out.
func getOptionalArg(args []value.Value, i int, fallback value.Value) value.Value {
	if i < len(args) {
		return args[i]
	}
	return fallback
}

// parseUsage reads parameters as the manual shows them. Each is TYPE or NAME:TYPE, in brackets if
// it is optional and followed by "..." if there may be any number. "[#:key TYPE]" is a keyword
// argument; a function that has one has no optional positional parameter.
func (b *Builtin) parseUsage(usage string) {
	for word := range strings.FieldsSeq(usage) {
		if strings.HasPrefix(word, "[#:") {
			b.Keywords = append(b.Keywords, word[1:])
			continue
		}
		p := typesByName[strings.Trim(word[strings.IndexByte(word, ':')+1:], "[].")]
		if len(b.Keywords) > 0 {
			b.keywords = append(b.keywords, p)
			continue
		}
		b.params = append(b.params, p)
		switch {
		case strings.HasSuffix(word, "..."):
			b.MaxArgs = -1
		case word[0] == '[':
			b.MaxArgs++
		default:
			b.MinArgs++
			b.MaxArgs++
		}
	}
}

// checkArguments validates args against b's parameters. isNull is true if the result is NULL without a
// call. It returns the positional arguments followed by a value for each keyword, void for an omitted
// one; if no keyword was given, it may return only the positional arguments.
func (b *Builtin) checkArguments(args []value.Value) (_ []value.Value, isNull bool, err error) {
	positional := len(args)
	switch {
	case b.Constant:
		return nil, false, errors.New("is a value, not a function; write it without brackets")
	case b.Keywords != nil && len(args) > b.MaxArgs:
		positional = b.MaxArgs
		args, err = b.sortKeywords(args)
		if err != nil {
			return nil, false, err
		}
	case len(args) < b.MinArgs || b.MaxArgs >= 0 && len(args) > b.MaxArgs:
		return nil, false, unprefixedError{b.CheckCount(len(args))}
	}
	for i, arg := range args {
		p := &b.params[min(i, len(b.params)-1)]
		if i >= positional {
			p = &b.keywords[i-positional]
		}
		switch {
		case p.kinds.has(arg) && (p.test == nil || p.test(arg)):
		case nullKinds.has(arg) && !b.Posts:
			isNull = true
		case i < positional:
			return nil, false, p.newMismatchError(fmt.Sprintf("argument %d", i+1), arg)
		case arg.Kind() != value.KindVoid:
			return nil, false, p.newMismatchError(b.Keywords[i-positional], arg)
		}
	}
	return args, isNull, nil
}

func (b *Builtin) sortKeywords(args []value.Value) ([]value.Value, error) {
	sorted := append(make([]value.Value, 0, b.MaxArgs+len(b.Keywords)), args[:b.MaxArgs]...)
	for range b.Keywords {
		sorted = append(sorted, value.Void)
	}
	for rest := args[b.MaxArgs:]; len(rest) > 0; rest = rest[2:] {
		i := slices.Index(b.Keywords, rest[0].Text())
		switch {
		case i < 0 || rest[0].Kind() != value.KindSymbol:
			return nil, fmt.Errorf("only %s may follow argument %d, got %s", strings.Join(b.Keywords, " or "), b.MaxArgs, describeValue(rest[0]))
		case len(rest) == 1:
			return nil, fmt.Errorf("%s needs a value after it", b.Keywords[i])
		case sorted[b.MaxArgs+i].Kind() != value.KindVoid:
			return nil, fmt.Errorf("%s is given twice", b.Keywords[i])
		}
		sorted[b.MaxArgs+i] = rest[1]
	}
	return sorted, nil
}

func (p *param) newMismatchError(description string, got value.Value) error {
	return fmt.Errorf("%s must be %s, got %s", description, p.description, describeValue(got))
}

// checkItems is checkArguments for the items of a collection.
func checkItems(items []value.Value, typeName string) (isNull bool, err error) {
	p := typesByName[typeName]
	for i, item := range items {
		if nullKinds.has(item) {
			isNull = true
		} else if !p.kinds.has(item) {
			return false, p.newMismatchError(fmt.Sprintf("item %d", i+1), item)
		}
	}
	return isNull, nil
}

// describeValue names a value in a message.
func describeValue(v value.Value) string {
	if v.IsNull() || v.Kind() == value.KindVoid {
		return v.TypeName()
	}
	return "the " + v.TypeName() + " " + v.Preview()
}

// parseBounds reads the optional start and end of a range within length items.
func parseBounds(bounds []value.Value, length int) (start, end int, err error) {
	start = asIndex(getOptionalArg(bounds, 0, value.Int(0)))
	end = asIndex(getOptionalArg(bounds, 1, value.Int(int64(length))))
	if start > end || end > length {
		return 0, 0, fmt.Errorf("%d to %d is not a range within a length of %d", start, end, length)
	}
	return start, end, nil
}

func indexOutOfRangeError(i, length int) error {
	return fmt.Errorf("index %d is out of range for a length of %d", i, length)
}

// getCheckedItems returns the items of a collection, checked.
func (c *Context) getCheckedItems(v value.Value, typeName string) (items []value.Value, isNull bool, err error) {
	items, err = c.getItems(v)
	if err == nil {
		isNull, err = checkItems(items, typeName)
	}
	return items, isNull, err
}

// parseChoice returns the index of word in choices.
func parseChoice(description string, word value.Value, choices ...string) (int, error) {
	i := slices.Index(choices, word.Text())
	if i < 0 {
		return 0, fmt.Errorf("%s must be one of %s, got %s", description, strings.Join(choices, ", "), word.Preview())
	}
	return i, nil
}
