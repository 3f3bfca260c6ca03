package builtin

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

func dateBuiltins() manualSection {
	const (
		zonedUsage, addUsage, betweenUsage = "time [zone:string]", "time count:integer [zone:string]", "from:time to:time [zone:string]"
		day, noon, late                    = `(to-date "2024-01-31")`, `(to-timestamp "2024-01-31 12:45:30.5")`, `(to-timestamptz "2024-01-31 23:30Z")`
	)
	part := func(name, summary, result string, f func(time.Time) int) definition {
		return def(name, zonedUsage, summary, fmt.Sprintf("(%s %s) => %s", name, noon, result), datePart(func(t time.Time) value.Value { return value.Int(int64(f(t))) }))
	}
	return manualSection{"Dates and times", "A time is a date, a timestamp or a timestamptz, and results agree with PostgreSQL's. A zone says where a timestamptz is read, and is UTC unless given. Compare times with `<` and `=`.\n\n" + zoneHelp, []definition{
		def("today", "[zone:string]", "The current date, and the only clock. The script runs again when the date turns.", `(date? (today "Europe/Prague")) => #true`, today).withEffects(vet.Signature{ReadsToday: true}),
		def("make-date", "year:integer month:integer day:integer", "Makes a date.", "(make-date 2024 2 29) => 2024-02-29", makeTime(value.KindDate)),
		def("make-timestamp", "year:integer month:integer day:integer hour:integer minute:integer second:number", "Makes a timestamp.", "(make-timestamp 2024 2 29 8 15 0) => 2024-02-29 08:15:00", makeTime(value.KindTimestamp)),
		def("to-date", "when [zone:string]", "Converts a time, or text in ISO 8601, to a date.", "(to-date "+late+` "Europe/Prague") => 2024-02-01`, toTime(value.KindDate)),
		def("to-timestamp", "when [zone:string]", "The same, to a timestamp: what a clock in the zone shows.", "(to-timestamp "+late+` "Asia/Tokyo") => 2024-02-01 08:30:00`, toTime(value.KindTimestamp)),
		def("to-timestamptz", "when [zone:string]", "The same, to a timestamptz: when a clock in the zone shows it.", `(to-timestamptz "2024-07-01" "Europe/Prague") => 2024-06-30 22:00:00+00`, toTime(value.KindTimestampTZ)),
		part("date-year", "The year.", "2024", func(t time.Time) int { return eraYear(t.Year()) }),
		part("date-quarter", "The quarter, 1 to 4.", "1", getQuarter),
		part("date-month", "The month, 1 to 12.", "1", func(t time.Time) int { return int(t.Month()) }),
		part("date-day", "The day of the month.", "31", time.Time.Day),
		part("date-weekday", "The day of the week, from 1 for Monday to 7.", "3", isoWeekday),
		part("date-day-of-year", "The day of the year, from 1.", "31", time.Time.YearDay),
		part("date-week", "The ISO 8601 week.", "5", isoWeek),
		part("date-week-year", "The year that the ISO 8601 week belongs to.", "2024", func(t time.Time) int { return eraYear(isoYear(t)) }),
		part("date-hour", "The hour, 0 to 23.", "12", time.Time.Hour),
		part("date-minute", "The minute.", "45", time.Time.Minute),
		def("date-second", zonedUsage, "The second, with its fraction.", "(date-second "+noon+") => 30.5", datePart(getSeconds)),
		def("date-add-days", addUsage, "Moves by calendar days, back if the count is negative.", "(date-add-days "+day+" 30) => 2024-03-01", addCount(0, 1)),
		def("date-add-months", addUsage, "Moves by months, stopping at the end of a shorter one.", "(date-add-months "+day+" 1) => 2024-02-29", addCount(1, 0)),
		def("date-add-years", addUsage, "Moves by years.", "(date-add-years "+day+" -1) => 2023-01-31", addCount(12, 0)),
		def("date-add", "time interval [zone:string]", "Adds an interval. A date stays a date, and takes only months and days; with a time of day it gives a timestamp.", "(date-add "+day+" (make-interval 1 1 0)) => 2024-03-01", addInterval(1)),
		def("date-sub", "time interval [zone:string]", "Subtracts an interval.", "(date-sub "+noon+" (make-interval 0 0 30.5)) => 2024-01-31 12:45:00", addInterval(-1)),
		def("date-trunc", "unit:word time [zone:string]", "The start of the `year`, `quarter`, `month`, `week`, `day`, `hour`, `minute` or `second`.", `(date-trunc "week" `+day+") => 2024-01-29", dateTrunc),
		def("end-of-month", zonedUsage, "The date on which the month ends.", "(end-of-month (make-date 2024 2 1)) => 2024-02-29", endOfMonth),
		def("days-between", betweenUsage, "The days from one calendar date to another, whatever the time of day.", "(days-between "+day+" (make-date 2024 3 1)) => 30", makeDateDiffFunc(daysBetween)),
		def("months-between", betweenUsage, "The whole months from one time to another, as `age` counts them.", "(months-between "+day+" (make-date 2024 4 1)) => 2", makeDateDiffFunc(monthsBetween)),
		def("years-between", betweenUsage, "The whole years from one time to another.", "(years-between (make-date 1990 2 1) "+day+") => 33", makeDateDiffFunc(func(from, to time.Time) int { return monthsBetween(from, to) / 12 })),
		def("seconds-between", "from:time to:time", "The seconds from one time to another of the same type.", "(seconds-between "+day+" (make-date 2024 2 1)) => 86400", binary(secondsBetween)),
		def("date-format", "time pattern:string [zone:string]", patternHelp, "(date-format "+day+` "%d %b %Y") => "31 Jan 2024"`, dateFormat),
		def("date-parse", "string pattern:string", "Reads by a pattern of `%Y %m %d %b %B %H %M %S %f %z %F %T %%`. Gives a timestamptz if the pattern has `%z`, a timestamp if it has a time of day, and else a date.", `(date-parse "31.1.2024" "%d.%m.%Y") => 2024-01-31`, binary(dateParse)),
	}}
}

func today(c *Context, args []value.Value) (value.Value, error) {
	m, err := c.toCivilTime(value.Date(0), args)
	if err != nil {
		return value.Null, err
	}
	return c.Row.Today(m.zone.Location()), nil
}

// asCount converts v to a calendar field or offset, which must fit in 32 bits.
func asCount(v value.Value) (int, error) {
	n, ok := v.Int64()
	if !ok || n < math.MinInt32 || n > math.MaxInt32 {
		return 0, errTimeRange
	}
	return int(n), nil
}

func makeTime(kind value.Kind) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		var fields [6]int // the last counts microseconds
		for i, arg := range args {
			var err error
			if i == 5 {
				arg, err = c.secondsToMicros(arg)
			}
			if err == nil {
				fields[i], err = asCount(arg)
			}
			if err != nil {
				return value.Null, err
			}
		}
		if fields[0] == 0 {
			return value.Null, errors.New("there is no year 0; 1 BC is -1")
		} else if fields[0] < 0 {
			fields[0]++
		}
		t, err := newCivilTime(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]/1e6, fields[5]%1e6)
		if err != nil {
			return value.Null, err
		}
		if err := c.ChargeSteps(calendarSteps); err != nil {
			return value.Null, err
		}
		return timeValue(kind, t)
	}
}

// secondsToMicros converts seconds to whole microseconds.
func (c *Context) secondsToMicros(seconds value.Value) (value.Value, error) {
	micros, err := c.mul(seconds, value.Int(1e6))
	if err != nil {
		return value.Null, err
	}
	return c.round(micros, 0, value.HalfEven)
}

func toTime(kind value.Kind) function {
	return func(c *Context, args []value.Value) (v value.Value, err error) {
		v = args[0]
		if v.Kind() == value.KindString {
			v, err = c.parseISO(v)
			if err != nil {
				return value.Null, err
			}
		}
		m, err := c.toCivilTime(v, args[1:])
		if err != nil || m.kind == kind {
			return v, err
		}
		m.kind = kind
		return m.toValue()
	}
}

func datePart(f func(time.Time) value.Value) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		m, err := c.toCivilTime(args[0], args[1:])
		return f(m.local), err
	}
}

func getSeconds(t time.Time) value.Value {
	return value.Decimal(int64(t.Second()*1e6+t.Nanosecond()/1000), 6)
}

// addToTime moves v as PostgreSQL adds an interval: by months, then by days, then by elapsed time.
func (c *Context) addToTime(v value.Value, zone []value.Value, months, days int, elapsed value.Value) (value.Value, error) {
	m, err := c.readForArithmetic(v, zone)
	if months != 0 && err == nil {
		m.local = addMonths(m.local, months)
		v, err = m.toValue()
		if days != 0 && err == nil {
			m, err = c.readForArithmetic(v, zone)
		}
	}
	if days != 0 && err == nil {
		m.local = m.local.AddDate(0, 0, days)
		v, err = m.toValue()
	}
	if err != nil || elapsed.Sign() == 0 {
		return v, err
	}
	if v.Kind() == value.KindDate {
		return value.Null, errors.New("a date moves only by months and days; convert it with to-timestamp first")
	}
	micros, ok := value.Add(value.Int(v.Micros()), elapsed).Int64()
	if !ok {
		return value.Null, errTimeRange
	}
	return timeValue(v.Kind(), value.Timestamp(micros).Time())
}

func addCount(monthsEach, daysEach int) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		count, err := asCount(args[1])
		if err != nil {
			return value.Null, err
		}
		return c.addToTime(args[0], args[2:], count*monthsEach, count*daysEach, value.Int(0))
	}
}

func addInterval(sign int) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		months, days, micros := args[1].Interval()
		start := args[0]
		if start.Kind() == value.KindDate && args[1].IsTimeOfDay() {
			var err error
			start, err = timeValue(value.KindTimestamp, start.Time())
			if err != nil {
				return value.Null, err
			}
		}
		return c.addToTime(start, args[2:], sign*int(months), sign*int(days), value.Mul(value.Int(int64(sign)), value.Int(micros)))
	}
}

func dateTrunc(c *Context, args []value.Value) (value.Value, error) {
	if _, err := parseChoice("the unit", args[0], "year", "quarter", "month", "week", "day", "hour", "minute", "second"); err != nil {
		return value.Null, err
	}
	m, err := c.readForArithmetic(args[1], args[2:])
	if err != nil {
		return value.Null, err
	}
	// The zone offset is kept, so that the two occurrences of a repeated local hour stay distinct.
	truncateWithinDay := func(unit time.Duration) (value.Value, error) {
		return timeValue(m.kind, args[1].Time().Add(-m.local.Sub(m.local.Truncate(unit))))
	}
	year, month, day := m.local.Date()
	switch args[0].Text() {
	case "year":
		month, day = time.January, 1
	case "quarter":
		month, day = time.Month(3*getQuarter(m.local)-2), 1
	case "month":
		day = 1
	case "week":
		day -= isoWeekday(m.local) - 1
	case "hour":
		return truncateWithinDay(time.Hour)
	case "minute":
		return truncateWithinDay(time.Minute)
	case "second":
		return truncateWithinDay(time.Second)
	}
	m.local = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	return m.toValue()
}

func endOfMonth(c *Context, args []value.Value) (value.Value, error) {
	m, err := c.toCivilTime(args[0], args[1:])
	if err != nil {
		return value.Null, err
	}
	return timeValue(value.KindDate, time.Date(m.local.Year(), m.local.Month()+1, 0, 0, 0, 0, 0, time.UTC))
}

func makeDateDiffFunc(count func(from, to time.Time) int) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		from, err := c.toCivilTime(args[0], args[2:])
		if err != nil {
			return value.Null, err
		}
		to, err := c.toCivilTime(args[1], args[2:])
		return value.Int(int64(count(from.local, to.local))), err
	}
}

func daysBetween(from, to time.Time) int {
	return int(value.DateOf(to).Days()) - int(value.DateOf(from).Days())
}

func monthsBetween(from, to time.Time) int {
	if to.Before(from) {
		return -monthsBetween(to, from)
	}
	offsetInMonth := func(t time.Time) time.Duration {
		return t.Sub(time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC))
	}
	months := 12*(to.Year()-from.Year()) + int(to.Month()-from.Month())
	if offsetInMonth(to) < offsetInMonth(from) {
		months--
	}
	return months
}

func secondsBetween(c *Context, from, to value.Value) (value.Value, error) {
	if _, err := value.Compare(from, to); err != nil {
		return value.Null, fmt.Errorf("%w; convert one with to-date, to-timestamp or to-timestamptz", err)
	}
	start, end := from.Time(), to.Time()
	fraction := value.Decimal(int64(end.Nanosecond()-start.Nanosecond())/1000, 6)
	return c.add(value.Int(end.Unix()-start.Unix()), fraction)
}
