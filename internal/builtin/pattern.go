package builtin

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/value"
)

// This file turns times into text and back.

const patternHelp = "Prints by a pattern of `%Y` year, `%y` its last two digits, `%q` quarter, `%m` month, `%b` `%B` its English name, `%d` day, " +
	"`%j` day of the year, `%u` weekday, `%a` `%A` its name, `%G` `%V` ISO year and week, `%H` `%M` `%S` the clock, `%f` microseconds, " +
	"`%z` offset, `%F` for `%Y-%m-%d`, `%T` for `%H:%M:%S`, and `%%`."

// maxPatternBytes bounds the bytes of a pattern and of a time in text.
const maxPatternBytes = 1000

var (
	isoTime    = lazyregexp.New(`^(\d{4,6})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(Z|[+-]\d\d(?::?\d\d)?)?)?$`)
	offsetText = lazyregexp.New(`^(?:Z|[+-]\d\d(?::?\d\d)?)`)
	shorthands = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S")
)

func (c *Context) chargePattern(texts ...value.Value) error {
	size := 0
	for _, text := range texts {
		size += len(text.Text())
		if len(text.Text()) > maxPatternBytes {
			return fmt.Errorf("%s is longer than %d bytes", text.Preview(), maxPatternBytes)
		}
	}
	if err := c.ChargeSteps(100 + 20*int64(size)); err != nil {
		return err
	}
	return c.Allocate(8 * int64(size))
}

// scanDirectives yields each byte of a pattern, and whether a % makes it a directive. A % at the very
// end is the directive '%', which stands for nothing.
func scanDirectives(pattern string) iter.Seq2[byte, bool] {
	return func(yield func(byte, bool) bool) {
		pattern := shorthands.Replace(pattern)
		for i := 0; i < len(pattern); i++ {
			directive := pattern[i] == '%'
			if directive && i+1 < len(pattern) {
				i++
				directive = pattern[i] != '%'
			}
			if !yield(pattern[i], directive) {
				return
			}
		}
	}
}

func unknownDirectiveError(pattern value.Value) error {
	return fmt.Errorf(`the pattern %s has an unknown %% directive; a pattern looks like "%%Y-%%m-%%d %%H:%%M:%%S"`, pattern.Preview())
}

func dateFormat(c *Context, args []value.Value) (value.Value, error) {
	if err := c.chargePattern(args[1]); err != nil {
		return value.Null, err
	}
	m, err := c.toCivilTime(args[0], args[2:])
	if err != nil {
		return value.Null, err
	}
	t := m.local
	if m.kind == value.KindTimestampTZ {
		t = args[0].Time().In(time.FixedZone("", int(m.local.Sub(args[0].Time()).Seconds())))
	}
	var out []byte
	for b, directive := range scanDirectives(args[1].Text()) {
		if !directive {
			out = append(out, b)
			continue
		}
		out = appendField(out, t, b)
		if out == nil {
			return value.Null, unknownDirectiveError(args[1])
		}
	}
	return value.String(string(out)), nil
}

// appendField returns nil for an unknown directive.
func appendField(out []byte, t time.Time, directive byte) []byte {
	if i := strings.IndexByte("YymbBdjaAHMSz", directive); i >= 0 {
		layouts := [...]string{"2006", "06", "01", "Jan", "January", "02", "002", "Mon", "Monday", "15", "04", "05", "-0700"}
		return t.AppendFormat(out, layouts[i])
	}
	switch directive {
	case 'q':
		return fmt.Append(out, getQuarter(t))
	case 'u':
		return fmt.Append(out, isoWeekday(t))
	case 'G':
		return fmt.Appendf(out, "%04d", isoYear(t))
	case 'V':
		return fmt.Appendf(out, "%02d", isoWeek(t))
	case 'f':
		return fmt.Appendf(out, "%06d", t.Nanosecond()/1000)
	}
	return nil
}

// timeFields holds the text of a time's parts, in the order of fieldDirectives. One that is absent is "".
type timeFields [len(fieldDirectives)]string

const fieldDirectives = "YmdHMSfz"

func (f *timeFields) toValue() (value.Value, error) {
	number := func(text string, absent int) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return absent
	}
	t, err := newCivilTime(number(f[0], 0), number(f[1], 1), number(f[2], 1), number(f[3], 0), number(f[4], 0), number(f[5], 0), 0)
	if err != nil {
		return value.Null, err
	}
	t = t.Add(time.Duration(number((f[6] + "000000000")[:9], 0)).Round(time.Microsecond))
	switch {
	case f[7] != "":
		digits := strings.ReplaceAll(f[7][1:], ":", "") + "0000"
		hours, minutes := number(digits[:2], 0), number(digits[2:4], 0)
		if hours > 15 || minutes > 59 {
			return value.Null, fmt.Errorf("there is no offset %s", f[7])
		}
		offset := time.Duration(60*hours+minutes) * time.Minute
		if f[7][0] == '+' {
			offset = -offset
		}
		return timeValue(value.KindTimestampTZ, t.Add(offset))
	case f[3]+f[4]+f[5]+f[6] != "":
		return timeValue(value.KindTimestamp, t)
	}
	return timeValue(value.KindDate, t)
}

// parseISO reads a date, a timestamp or, if the text has an offset, a timestamptz.
func (c *Context) parseISO(text value.Value) (value.Value, error) {
	if err := c.chargePattern(text); err != nil {
		return value.Null, err
	}
	match := isoTime().FindStringSubmatch(strings.TrimSpace(text.Text()))
	if match == nil {
		return value.Null, fmt.Errorf(`%s is not a time such as "2024-01-31" or "2024-01-31 12:45:00+01"; date-parse reads other forms`, text.Preview())
	}
	return (*timeFields)(match[1:]).toValue()
}

func dateParse(c *Context, text, pattern value.Value) (value.Value, error) {
	if err := c.chargePattern(text, pattern); err != nil {
		return value.Null, err
	}
	var fields timeFields
	rest, matches := text.Text(), true
	for b, directive := range scanDirectives(pattern.Text()) {
		size := 0
		switch i := strings.IndexByte(fieldDirectives, b); {
		case !directive:
			if rest != "" && rest[0] == b {
				size = 1
			}
		case b == 'b' || b == 'B':
			fields[1], size = scanMonth(rest, b == 'b')
		case i >= 0:
			size = scanField(rest, b)
			fields[i] = rest[:size]
		default:
			return value.Null, unknownDirectiveError(pattern)
		}
		rest = rest[size:]
		matches = matches && size > 0
	}
	switch {
	case !matches || rest != "":
		return value.Null, fmt.Errorf("%s does not match the pattern %s", text.Preview(), pattern.Preview())
	case fields[0] == "":
		return value.Null, fmt.Errorf("the pattern %s has no year; add %%Y", pattern.Preview())
	}
	return fields.toValue()
}

// scanField returns the length of the field that s starts with, or 0. A year needs four digits, so
// that "24" is never parsed as the year 24.
func scanField(s string, directive byte) int {
	digits := len(s) - len(strings.TrimLeft(s, "0123456789"))
	switch directive {
	case 'z':
		return len(offsetText().FindString(s))
	case 'f':
		return min(digits, 9)
	case 'Y':
		return min(digits/4, 1) * 4
	}
	return min(digits, 2)
}

func scanMonth(s string, isAbbreviated bool) (number string, size int) {
	for month := time.January; month <= time.December; month++ {
		name := month.String()
		if isAbbreviated {
			name = name[:3]
		}
		if len(s) >= len(name) && strings.EqualFold(s[:len(name)], name) {
			return strconv.Itoa(int(month)), len(name)
		}
	}
	return "", 0
}
