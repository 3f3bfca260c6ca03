package builtin

import (
	"fmt"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
)

// intervalSteps is the step cost of the exact arithmetic on an interval's three parts.
const intervalSteps = 100

func intervalBuiltins() manualSection {
	const span = "(make-interval 14 3 5400)"
	return manualSection{"Intervals", "As in PostgreSQL an interval has months, days and a time, each kept apart. Where they must be compared or split, a month is 30 days and a day 24 hours. A time of day, as a `time` column holds, is the interval since midnight.", []definition{
		def("make-interval", "months:number days:number seconds:number", "Makes an interval.", span+" => 1 year 2 mons 3 days 01:30:00", makeInterval),
		def("make-time", "hour:integer minute:integer second:number", "Makes a time of day, up to 24:00:00.", "(make-time 8 15 0) => 08:15:00", makeTimeOfDay),
		def("time-of-day", "time [zone:string]", "The time of day that a clock shows.", `(time-of-day (to-timestamptz "2024-01-31 23:30Z") "Asia/Tokyo") => 08:30:00`, datePart(getTimeOfDay)),
		def("interval-between", "from:time to:time", "The days and time from one time to another of the same type.", `(interval-between (to-timestamp "2024-01-01") (to-timestamp "2024-01-02 06:00")) => 1 day 06:00:00`, binary(intervalBetween)),
		def("interval-add", "interval interval", "Adds. A time of day plus an interval is a time of day, and wraps at midnight.", "(interval-add (make-interval 1 0 0) (make-interval 0 2 0)) => 1 mon 2 days", binary(addIntervals)),
		def("interval-sub", "interval interval", "Subtracts. A time of day less an interval wraps too, and less a time of day is an interval.", "(interval-sub (make-interval 1 0 0) (make-interval 0 2 0)) => 1 mon -2 days", binary(subtractIntervals)),
		def("interval-mul", "interval number", "Multiplies by a number.", "(interval-mul (make-interval 0 1 0) 1.5) => 1 day 12:00:00", binary(intervalMul)),
		def("interval-months", "interval", "The months part.", "(interval-months "+span+") => 14", pure(func(v value.Value) value.Value { return intervalParts(v)[0] })),
		def("interval-days", "interval", "The days part.", "(interval-days "+span+") => 3", pure(func(v value.Value) value.Value { return intervalParts(v)[1] })),
		def("interval-seconds", "interval", "The time part, in seconds.", "(interval-seconds "+span+") => 5400", bindSecondArg(timePart, value.Decimal(1, 6))),
		def("interval->seconds", "interval", "The whole length in seconds, as `extract(epoch ...)` gives it: a year is 365.25 days.", "(interval->seconds (make-interval 0 1 30)) => 86430", unary(totalSeconds)),
	}}
}

// intervalParts returns the months, days and microseconds.
func intervalParts(v value.Value) [3]value.Value {
	months, days, micros := v.Interval()
	return [3]value.Value{value.Int(int64(months)), value.Int(int64(days)), value.Int(micros)}
}

// newInterval charges for and makes an interval of months, days and microseconds.
func (c *Context) newInterval(parts [3]value.Value) (value.Value, error) {
	if err := c.ChargeSteps(intervalSteps); err != nil {
		return value.Null, err
	}
	if !parts[0].IsInteger() || !parts[1].IsInteger() || !parts[2].IsInteger() {
		if err := c.chargeWords(3*(8+parts[0].Words()+parts[1].Words()+parts[2].Words()), true); err != nil {
			return value.Null, err
		}
	}
	return value.IntervalOf(parts[0], parts[1], parts[2])
}

func makeInterval(c *Context, args []value.Value) (value.Value, error) {
	micros, err := c.secondsToMicros(args[2])
	if err != nil {
		return value.Null, err
	}
	return c.newInterval([3]value.Value{args[0], args[1], micros})
}

func intervalBetween(c *Context, from, to value.Value) (value.Value, error) {
	seconds, err := secondsBetween(c, from, to)
	if err != nil {
		return value.Null, err
	}
	days, micros, err := division(truncatedSign).divide(c, value.Mul(seconds, value.Int(1e6)), value.Int(value.MicrosPerDay))
	if err != nil {
		return value.Null, err
	}
	return c.newInterval([3]value.Value{value.Int(0), days, micros})
}

func makeTimeOfDay(c *Context, args []value.Value) (value.Value, error) {
	micros, err := c.secondsToMicros(args[2])
	if err != nil {
		return value.Null, err
	}
	total, isValid := int64(0), true
	for i, arg := range [...]value.Value{args[0], args[1], micros} {
		field, fits := arg.Int64()
		isValid = isValid && fits && field >= 0 && field <= [...]int64{24, 59, 60e6}[i]
		total += field * [...]int64{3600e6, 60e6, 1}[i]
	}
	if !isValid || total > value.MicrosPerDay {
		return value.Null, fmt.Errorf("there is no time of day with hour %s, minute %s and second %s", args[0].Preview(), args[1].Preview(), args[2].Preview())
	}
	return value.TimeOfDay(total), c.Allocate(value.Size)
}

func getTimeOfDay(wall time.Time) value.Value { return value.ToTimeOfDay(value.TimestampTZOf(wall)) }

// combineIntervals applies op to each part of a and b. If wraps is true, the result is a time of day.
func (c *Context) combineIntervals(op func(a, b value.Value) value.Value, a, b value.Value, wraps bool) (value.Value, error) {
	parts := intervalParts(a)
	for i, other := range intervalParts(b) {
		parts[i] = op(parts[i], other)
	}
	result, err := c.newInterval(parts)
	if wraps && err == nil {
		result = value.ToTimeOfDay(result)
	}
	return result, err
}

func addIntervals(c *Context, a, b value.Value) (value.Value, error) {
	return c.combineIntervals(value.Add, a, b, a.IsTimeOfDay() != b.IsTimeOfDay())
}

func subtractIntervals(c *Context, a, b value.Value) (value.Value, error) {
	return c.combineIntervals(value.Sub, a, b, a.IsTimeOfDay() && !b.IsTimeOfDay())
}

func intervalMul(c *Context, v, factor value.Value) (value.Value, error) {
	if err := c.chargeWords(3*(8+factor.Words()), true); err != nil {
		return value.Null, err
	}
	return value.MultiplyInterval(v, factor)
}

func timePart(c *Context, v, perMicro value.Value) (value.Value, error) {
	return c.mul(intervalParts(v)[2], perMicro)
}

func totalSeconds(c *Context, v value.Value) (value.Value, error) {
	const perDay, perYear = 86_400, 365.25 * 86_400
	months, days, micros := v.Interval()
	whole := int64(months/12)*perYear + (int64(months%12)*value.DaysPerMonth+int64(days))*perDay
	return c.add(value.Int(whole), value.Decimal(micros, 6))
}
