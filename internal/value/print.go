package value

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bojanz/currency"
)

const previewLength = 60

// String prints v as Steel does. Past 1 MiB or MaxDepth it stops with "...".
func (v Value) String() string { return v.formatTruncated(maxEncoded) }

// Preview prints the start of v, for messages.
func (v Value) Preview() string { return v.formatTruncated(previewLength) }

func (v Value) formatTruncated(limit int) string {
	s, complete := Print(v, limit)
	if !complete {
		return s + "..."
	}
	return s
}

// Print prints at most limit bytes of v as Steel does, and reports whether that was all of it.
func Print(v Value, limit int) (s string, complete bool) {
	p := printer{limit: limit}
	complete = p.printValue(v, 0)
	if len(p.buf) > limit {
		for limit > 0 && !utf8.RuneStart(p.buf[limit]) {
			limit--
		}
		p.buf = p.buf[:limit]
	}
	return string(p.buf), complete
}

// printer's methods report whether the output is still within limit.
type printer struct {
	buf   []byte
	limit int
}

func (p *printer) write(s string) bool {
	remainingBytes := max(0, p.limit+1-len(p.buf))
	p.buf = append(p.buf, s[:min(len(s), remainingBytes)]...)
	return len(p.buf) <= p.limit
}

func (p *printer) printValue(v Value, depth int) bool {
	if depth > MaxDepth {
		return false
	}
	switch v.Kind() {
	case KindString:
		return p.printQuoted(v.Text())
	case KindList:
		return p.write("(") && p.printItems(v, "", depth) && p.write(")")
	case KindVector:
		return p.write("#(") && p.printItems(v, "", depth) && p.write(")")
	case KindSet:
		return p.write("#<hashset") && p.printItems(v, " ", depth) && p.write(">")
	case KindPair:
		return p.printPair(v.Car(), v.Cdr(), depth)
	case KindHash:
		printEntry := func(e *entry) bool { return p.write(" ") && p.printPair(e.key, e.val, depth) }
		return p.write("#<hash") && v.root().forEach(printEntry) && p.write(">")
	}
	return p.write(formatAtom(v))
}

func (p *printer) printItems(v Value, separator string, depth int) bool {
	for item := range v.All() {
		if !p.write(separator) || !p.printValue(item, depth+1) {
			return false
		}
		separator = " "
	}
	return true
}

func (p *printer) printPair(car, cdr Value, depth int) bool {
	return p.write("(") && p.printValue(car, depth+1) && p.write(" . ") && p.printValue(cdr, depth+1) && p.write(")")
}

func (p *printer) printQuoted(s string) bool {
	p.buf = append(p.buf, '"')
	for _, r := range s {
		switch i := strings.IndexRune("\"\\\n\r\t\x00", r); {
		case len(p.buf) > p.limit:
			return false
		case i >= 0:
			p.buf = append(p.buf, '\\', `"\nrt0`[i])
		case unicode.IsPrint(r):
			p.buf = utf8.AppendRune(p.buf, r)
		default:
			p.buf = append(strconv.AppendInt(append(p.buf, `\u{`...), int64(r), 16), '}')
		}
	}
	return p.write(`"`)
}

func formatAtom(v Value) string {
	switch v.Kind() {
	case KindNull:
		return "sql-null"
	case KindJSONNull:
		return "#<json-null>"
	case KindRange:
		return FormatRange(v, formatAtom)
	case KindVoid:
		return "#<void>"
	case KindBool:
		return "#" + strconv.FormatBool(v.Truthy())
	case KindNumber:
		return formatNumber(v, 0)
	case KindChar:
		return `#\` + formatCharName(v.Rune())
	case KindMoney:
		digits, _ := currency.GetDigits(v.Currency())
		return formatNumber(Canonical(v.Amount()), int(digits)) + " " + v.Currency()
	case KindDate, KindTimestamp, KindTimestampTZ:
		return formatTime(v)
	case KindInterval:
		return formatInterval(v.Interval())
	case KindProcedure:
		if name := v.Procedure().Name; name != "" {
			return "#<function:" + name + ">"
		}
		return "#<function>"
	}
	return v.Text()
}

// FormatFixed formats the number v with exactly places decimal places, rounding half away from zero.
func FormatFixed(v Value, places int) string { return formatNumber(Round(v, places, HalfUp), places) }

func formatNumber(v Value, minPlaces int) string {
	if v.IsFraction() {
		num, den := v.bigRatio()
		return num.String() + "/" + den.String()
	}
	return string(AppendDecimal(nil, v, minPlaces))
}

// AppendDecimal appends a number that is not a fraction, with at least minPlaces decimal places.
func AppendDecimal(dst []byte, v Value, minPlaces int) []byte {
	if v.Sign() < 0 {
		dst = append(dst, '-')
	}
	start := len(dst)
	coef, scale, small := v.Parts()
	if small {
		dst = strconv.AppendUint(dst, magnitude(coef), 10)
	} else {
		bigCoef, bigScale, _ := v.BigParts()
		dst = bigCoef.Abs(bigCoef).Append(dst, 10)
		scale = bigScale
	}
	if scale == 0 && minPlaces <= 0 {
		return dst
	}
	dst = slices.Insert(dst, start, bytes.Repeat([]byte{'0'}, max(0, scale+1-(len(dst)-start)))...)
	dst = slices.Insert(dst, len(dst)-scale, '.')
	return append(dst, strings.Repeat("0", max(0, minPlaces-scale))...)
}

func formatCharName(r rune) string {
	if i := strings.IndexRune(" \n\r\t\x00", r); i >= 0 {
		return [...]string{"space", "newline", "return", "tab", "null"}[i]
	}
	if unicode.IsPrint(r) {
		return string(r)
	}
	return fmt.Sprintf("u%04x", r)
}

// formatTime prints as PostgreSQL does with DateStyle ISO and TimeZone UTC.
func formatTime(v Value) string {
	t := v.Time()
	year, era := t.Year(), ""
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	layout := "-01-02"
	if v.Kind() != KindDate {
		layout += " 15:04:05.999999"
	}
	if v.Kind() == KindTimestampTZ {
		layout += "-07"
	}
	return fmt.Sprintf("%04d%s%s", year, t.Format(layout), era)
}

// formatInterval prints as PostgreSQL does by default, where a part after a negative one shows its sign.
func formatInterval(months, days int32, micros int64) string {
	var parts []string
	plus := ""
	for i, n := range [...]int32{months / 12, months % 12, days} {
		if n == 0 {
			continue
		}
		unit := [...]string{"year", "mon", "day"}[i]
		if n != 1 {
			unit += "s"
		}
		sign := plus
		plus = ""
		if n < 0 {
			sign = ""
			plus = "+"
		}
		parts = append(parts, fmt.Sprintf("%s%d %s", sign, n, unit))
	}
	if micros != 0 || parts == nil {
		if micros < 0 {
			plus = "-"
		}
		us := magnitude(micros)
		clock := fmt.Sprintf("%s%02d:%02d:%02d.%06d", plus, us/3600e6, us/60e6%60, us/1e6%60, us%1e6)
		parts = append(parts, strings.TrimSuffix(strings.TrimRight(clock, "0"), "."))
	}
	return strings.Join(parts, " ")
}
