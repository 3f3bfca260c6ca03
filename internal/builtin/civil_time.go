package builtin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pgsteel/pgsteel/internal/timezone"
	"github.com/pgsteel/pgsteel/internal/value"
)

// The years that both PostgreSQL's dates and its timestamps cover in full, counted with a year 0.
const (
	minYear = -4712
	maxYear = 294_276
)

// calendarSteps is the step cost of one use of the calendar.
const calendarSteps = 20

var errTimeRange = fmt.Errorf("date out of range: the years are %d BC to %d", 1-minYear, maxYear)

// civilTime is a date, timestamp or timestamptz as a local date and time of day.
type civilTime struct {
	kind value.Kind
	// local is the local time, labelled UTC so that calendar arithmetic ignores offset transitions.
	local time.Time
	zone  *timezone.Zone
}

// toCivilTime converts v in the optional zone that zone[0] names. The zone affects only a timestamptz.
func (c *Context) toCivilTime(v value.Value, zone []value.Value) (civilTime, error) {
	loaded, err := c.loadZone(zone)
	if err != nil {
		return civilTime{}, err
	}
	return c.readInZone(v, loaded)
}

// readForArithmetic is toCivilTime for the functions that add to or truncate a time.
func (c *Context) readForArithmetic(v value.Value, zone []value.Value) (civilTime, error) {
	loaded, err := c.loadZone(zone)
	if err != nil {
		return civilTime{}, err
	}
	return c.readInZone(v, loaded.ForArithmetic())
}

func (c *Context) readInZone(v value.Value, zone *timezone.Zone) (m civilTime, err error) {
	m = civilTime{v.Kind(), v.Time(), zone}
	if m.kind == value.KindTimestampTZ {
		m.local, err = zone.ToLocal(m.local)
	}
	return m, cmp.Or(err, c.ChargeSteps(calendarSteps))
}

func (m civilTime) toValue() (value.Value, error) {
	if m.kind != value.KindTimestampTZ {
		return timeValue(m.kind, m.local)
	}
	instant, err := m.zone.ToInstant(m.local)
	if err != nil {
		return value.Null, err
	}
	return timeValue(m.kind, instant)
}

// timeValue returns t, which is in UTC, as a value of a kind.
func timeValue(kind value.Kind, t time.Time) (value.Value, error) {
	switch year := t.Year(); {
	case year < minYear || year > maxYear:
		return value.Null, errTimeRange
	case kind == value.KindDate:
		return value.DateOf(t), nil
	case kind == value.KindTimestamp:
		return value.Timestamp(value.TimestampTZOf(t).Micros()), nil
	}
	return value.TimestampTZOf(t), nil
}

// addMonths keeps the day of the month, or takes the last of a shorter month.
func addMonths(t time.Time, months int) time.Time {
	shifted := t.AddDate(0, months, 0)
	if shifted.Day() != t.Day() {
		return shifted.AddDate(0, 0, -shifted.Day())
	}
	return shifted
}

// newCivilTime returns the local time with these fields, or an error if a field is out of range.
func newCivilTime(year, month, day, hour, minute, second, micros int) (time.Time, error) {
	if year < minYear || year > maxYear {
		return time.Time{}, errTimeRange
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, micros*1000, time.UTC)
	if t.Hour() != hour || t.Minute() != minute || t.Second() != second {
		return t, fmt.Errorf("there is no time %02d:%02d:%02d", hour, minute, second)
	}
	if t.Year() != year || int(t.Month()) != month || t.Day() != day {
		return t, fmt.Errorf("there is no date %04d-%02d-%02d", year, month, day)
	}
	return t, nil
}

// eraYear numbers years as PostgreSQL does, with -1 just before 1.
func eraYear(year int) int {
	if year <= 0 {
		return year - 1
	}
	return year
}

// isoWeekday counts from Monday, 1, to Sunday, 7.
func isoWeekday(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

func getQuarter(t time.Time) int { return (int(t.Month()) + 2) / 3 }

func isoWeek(t time.Time) int {
	_, week := t.ISOWeek()
	return week
}

func isoYear(t time.Time) int {
	year, _ := t.ISOWeek()
	return year
}
