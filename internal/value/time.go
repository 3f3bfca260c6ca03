package value

import (
	"cmp"
	"errors"
	"math"
	"time"
	"unsafe"
)

// Dates and times count from 2000-01-01, as PostgreSQL's do.
const (
	// MicrosPerDay is the length of a day without a clock change.
	MicrosPerDay = secondsPerDay * 1_000_000
	// DaysPerMonth is what a month counts for when intervals are compared or divided.
	DaysPerMonth = 30

	secondsPerDay = 86_400
	epochUnix     = 946_684_800
)

// ErrIntervalRange reports an interval that PostgreSQL could not hold.
var ErrIntervalRange = errors.New("interval out of range")

// Date returns a calendar date.
func Date(daysSince2000 int32) Value { return Value{n: int64(daysSince2000), meta: int64(KindDate)} }

// DateOf returns the date that t falls on in its own location.
func DateOf(t time.Time) Value {
	_, offset := t.Zone()
	days, _ := floorDiv(t.Unix()+int64(offset)-epochUnix, secondsPerDay)
	return Date(int32(days))
}

// Timestamp returns a date and time of day with no zone.
func Timestamp(microsSince2000 int64) Value {
	return Value{n: microsSince2000, meta: int64(KindTimestamp)}
}

// TimestampTZ returns an instant.
func TimestampTZ(microsSince2000 int64) Value {
	return Value{n: microsSince2000, meta: int64(KindTimestampTZ)}
}

// TimestampTZOf returns the instant t, to the microsecond.
func TimestampTZOf(t time.Time) Value {
	return TimestampTZ((t.Unix()-epochUnix)*1_000_000 + int64(t.Nanosecond()/1000))
}

// Days returns a date's days since 2000.
func (v Value) Days() int32 { return int32(v.n) }

// Micros returns the microseconds since 2000 of a timestamp, a timestamptz or a date's midnight in
// UTC. For a date beyond every timestamp it returns the nearest int64.
func (v Value) Micros() int64 {
	if v.Kind() != KindDate {
		return v.n
	}
	micros, ok := mul64(v.n, MicrosPerDay)
	if !ok {
		return int64(cmp.Compare(v.n, 0)) * math.MaxInt64
	}
	return micros
}

// Time returns a date, timestamp or timestamptz as a time in UTC.
func (v Value) Time() time.Time {
	if v.Kind() == KindDate {
		return time.Unix(epochUnix+v.n*secondsPerDay, 0).UTC()
	}
	seconds, micros := floorDiv(v.n, 1_000_000)
	return time.Unix(epochUnix+seconds, micros*1000).UTC()
}

func floorDiv(n, d int64) (q, r int64) {
	q, r = n/d, n%d
	if r < 0 {
		return q - 1, r + d
	}
	return q, r
}

type interval struct {
	months, days int32
	micros       int64
}

// Interval returns a span of time. As in PostgreSQL its three parts are independent.
func Interval(months, days int32, micros int64) Value {
	return Value{ptr: unsafe.Pointer(&interval{months, days, micros}), meta: int64(KindInterval)}
}

// Interval returns an interval's parts, and zeros for any other kind.
func (v Value) Interval() (months, days int32, micros int64) {
	if v.Kind() != KindInterval {
		return 0, 0, 0
	}
	i := (*interval)(v.ptr)
	return i.months, i.days, i.micros
}

// intervalLength returns an interval's length for comparing: whole days, and the microseconds left over.
func (v Value) intervalLength() (days, micros int64) {
	m, d, us := v.Interval()
	days, micros = floorDiv(us, MicrosPerDay)
	return days + int64(m)*DaysPerMonth + int64(d), micros
}

func compareIntervals(a, b Value) int {
	aDays, aMicros := a.intervalLength()
	bDays, bMicros := b.intervalLength()
	return cmp.Or(cmp.Compare(aDays, bDays), cmp.Compare(aMicros, bMicros))
}

// IntervalOf returns an interval of exact numbers of months, days and microseconds. As in PostgreSQL,
// part of a month carries into days and part of a day into microseconds.
func IntervalOf(months, days, micros Value) (Value, error) {
	wholeMonths, wholeDays := Round(months, 0, Down), Round(days, 0, Down)
	fromMonths := Mul(Sub(months, wholeMonths), Int(DaysPerMonth))
	daysFromMonths := Round(fromMonths, 0, Down)
	left := Add(Sub(days, wholeDays), Sub(fromMonths, daysFromMonths))
	carried := Round(left, 0, Down)

	m, okM := wholeMonths.Int64()
	d, okD := Add(Add(wholeDays, daysFromMonths), carried).Int64()
	us, okUS := Round(Add(micros, Mul(Sub(left, carried), Int(MicrosPerDay))), 0, HalfEven).Int64()
	if !okM || !okD || !okUS || int64(int32(m)) != m || int64(int32(d)) != d {
		return Null, ErrIntervalRange
	}
	return Interval(int32(m), int32(d), us), nil
}

// MultiplyInterval returns the interval v times a number, as PostgreSQL's operator does.
func MultiplyInterval(v, factor Value) (Value, error) {
	f, _ := factor.Rat().Float64()
	return scaleInterval(v, func(field float64) float64 { return float64(field * f) })
}

// DivideInterval returns the interval v divided by a number other than zero, as PostgreSQL's operator does.
func DivideInterval(v, divisor Value) (Value, error) {
	d, _ := divisor.Rat().Float64()
	return scaleInterval(v, func(field float64) float64 { return field / d })
}

// scaleInterval works in floating point and rounds each remainder to six places, because
// PostgreSQL does: its 1 mon / 7 is 25 ms from the exact quotient. Each float64 conversion
// prevents a fused multiply-add, so that every processor computes the same result.
func scaleInterval(v Value, scale func(field float64) float64) (Value, error) {
	roundRemainder := func(x float64) float64 { return math.RoundToEven(x*1e6) / 1e6 }
	oldMonths, oldDays, oldMicros := v.Interval()
	months, monthFraction := math.Modf(scale(float64(oldMonths)))
	days, dayFraction := math.Modf(scale(float64(oldDays)))
	daysFromMonths := roundRemainder(monthFraction * DaysPerMonth)
	seconds := roundRemainder((dayFraction + daysFromMonths - math.Trunc(daysFromMonths)) * secondsPerDay)
	carriedDays := math.Trunc(seconds / secondsPerDay)
	seconds -= float64(carriedDays * secondsPerDay)
	days += carriedDays + math.Trunc(daysFromMonths)
	micros := math.RoundToEven(scale(float64(oldMicros)) + float64(seconds*1e6))
	fits := func(x, limit float64) bool { return x >= -limit && x < limit } // False for NaN.
	if !fits(months, 1<<31) || !fits(days, 1<<31) || !fits(micros, 1<<63) {
		return Null, ErrIntervalRange
	}
	return Interval(int32(months), int32(days), int64(micros)), nil
}

func addIntervals(a, b Value) (Value, error) {
	am, ad, aus := a.Interval()
	bm, bd, bus := b.Interval()
	return IntervalOf(Int(int64(am)+int64(bm)), Int(int64(ad)+int64(bd)), Add(Int(aus), Int(bus)))
}

// TimeOfDay returns a value of PostgreSQL's type time, from 00:00:00 to 24:00:00. Its kind is
// KindInterval, the interval since midnight, since PostgreSQL casts a time to that implicitly.
// IsTimeOfDay distinguishes the two where their operators or casts differ.
func TimeOfDay(micros int64) Value {
	return Value{ptr: unsafe.Pointer(&interval{micros: micros}), meta: int64(tagTimeOfDay)}
}

// IsTimeOfDay reports whether v was made by TimeOfDay.
func (v Value) IsTimeOfDay() bool { return v.tag() == tagTimeOfDay }

// ToTimeOfDay casts a time of day, an interval or a timestamp, read in UTC, to a time of day.
// Whole days are dropped, except that the time 24:00:00 stays as it is.
func ToTimeOfDay(v Value) Value {
	if v.IsTimeOfDay() {
		return v
	}
	micros := v.Micros()
	if v.Kind() == KindInterval {
		_, _, micros = v.Interval()
	}
	_, micros = floorDiv(micros, MicrosPerDay)
	return TimeOfDay(micros)
}
