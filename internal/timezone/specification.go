package timezone

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// The parts of a POSIX specification, in lower case. An offset counts hours west of UTC.
const (
	namePattern   = `(?:[a-z]+|<[a-z0-9+-]+>)`
	offsetPattern = `([+-]?\d+(?::\d\d?){0,2})`
	rulePattern   = `,(m\d\d?\.[1-5]\.[0-6]|j?\d{1,3})(/[+-]?\d\d?(?::[0-5]\d){0,2})?`

	// PostgreSQL's rules for a specification that has daylight saving time and no rules.
	defaultStartRule, defaultEndRule = "m3.2.0", "m11.1.0"
)

var specificationSyntax = lazyregexp.New(`^` + namePattern + `?` + offsetPattern +
	`(?:(` + namePattern + `)` + offsetPattern + `?(?:` + rulePattern + rulePattern + `)?)?$`)

var (
	errOffset = errors.New(`an offset is hours west of UTC below 24, written as in "UTC+2" or "-05:30"`)
	errRules  = errors.New("daylight saving time must start and end between mid-January and mid-December, " +
		`over a month apart; use a name such as "Europe/Prague"`)
)

// parseSpecification parses a POSIX specification in lower case, such as "utc+2" or "cet-1cest,m3.5.0,m10.5.0/3".
func parseSpecification(text string) (*Zone, error) {
	match := specificationSyntax().FindStringSubmatch(text)
	if match == nil {
		return nil, ErrUnknown
	}
	standardOffset, daylightName, daylightOffset := match[1], match[2], match[3]
	startDay, startTime, endDay, endTime := cmp.Or(match[4], defaultStartRule), match[5], cmp.Or(match[6], defaultEndRule), match[7]
	secondsWest, err := parseOffset(standardOffset)
	if err != nil {
		return nil, err
	}
	if daylightName == "" {
		return &Zone{location: time.FixedZone(text, -secondsWest), isSpecification: true}, nil
	}
	daylightSecondsWest := secondsWest - 3600
	if daylightOffset != "" {
		daylightSecondsWest, err = parseOffset(daylightOffset)
	}
	if err != nil || daylightSecondsWest <= -24*3600 {
		return nil, errOffset
	}
	if err := checkRules(startDay, endDay); err != nil {
		return nil, err
	}
	footer := fmt.Sprintf("std%sdst%s,%s%s,%s%s", standardOffset, daylightOffset, startDay, startTime, endDay, endTime)
	location, err := time.LoadLocationFromTZData(text, encodeRuleOnlyZone(strings.ToUpper(footer)))
	return &Zone{location: location, isSpecification: true}, err
}

// parseOffset rejects more than two digits of hours, because PostgreSQL reads "+0100" as 100 hours.
func parseOffset(text string) (seconds int, err error) {
	for i, digits := range strings.Split(strings.TrimLeft(text, "+-"), ":") {
		field, _ := strconv.Atoi(digits) // The syntax has been checked.
		if len(digits) > 2 || field >= [...]int{24, 60, 60}[i] {
			return 0, errOffset
		}
		seconds += field * [...]int{3600, 60, 1}[i]
	}
	if text[0] == '-' {
		return -seconds, nil
	}
	return seconds, nil
}

// checkRules rejects transitions that could fall in another year or change their order, where
// package time and PostgreSQL differ.
func checkRules(startDay, endDay string) error {
	const margin = 17 // Days for the week of a rule, its time of up to 99 hours, and the offset.
	start, end := estimateDayOfYear(startDay), estimateDayOfYear(endDay)
	if min(start, end) < margin || max(start, end) > 365-margin || max(start-end, end-start) < 2*margin {
		return errRules
	}
	return nil
}

func estimateDayOfYear(rule string) int {
	if rest, isMonthRule := strings.CutPrefix(rule, "m"); isMonthRule {
		fields := strings.Split(rest, ".")
		month, _ := strconv.Atoi(fields[0])
		week, _ := strconv.Atoi(fields[1])
		return (month-1)*365/12 + min(7*week-3, 27)
	}
	day, _ := strconv.Atoi(strings.TrimPrefix(rule, "j"))
	return day
}

// encodeRuleOnlyZone returns a TZif file (RFC 8536) with no transitions, whose footer therefore applies to all times.
func encodeRuleOnlyZone(footer string) []byte {
	// The header counts one local time type and one byte of names, which are all zeros.
	block := "TZif2" + strings.Repeat("\x00", 15+4*4) + "\x00\x00\x00\x01\x00\x00\x00\x01" + strings.Repeat("\x00", 6+1)
	return []byte(block + block + "\n" + footer + "\n")
}
