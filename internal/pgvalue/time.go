package pgvalue

import (
	"math"

	"github.com/pgsteel/pgsteel/internal/value"
)

// PostgreSQL's ranges, from 2000-01-01. Each end is excluded.
const (
	firstDay   = -2_451_545 // 4714-11-24 BC
	endDay     = 2_145_031_949
	firstMicro = firstDay * value.MicrosPerDay
	endMicro   = 9_223_371_331_200_000_000
)

func checkPointInTime(v value.Value) error {
	if k := v.Kind(); k != value.KindDate && k != value.KindTimestamp && k != value.KindTimestampTZ {
		return newTypeError(v, "a date or timestamp")
	}
	return nil
}

type date struct{}

func (date) decode(src []byte) (value.Value, error) {
	days, err := readInt(src, 4)
	if days == math.MinInt32 || days == math.MaxInt32 {
		return value.Null, errInfinite
	}
	return value.Date(int32(days)), err
}

func (date) store(v value.Value) (value.Value, error) {
	if err := checkPointInTime(v); err != nil {
		return value.Null, err
	}
	v = value.DateOf(v.Time())
	if v.Days() < firstDay || v.Days() >= endDay {
		return value.Null, errRange
	}
	return v, nil
}

func (date) append(dst []byte, stored value.Value) []byte {
	return appendInt(dst, int64(stored.Days()), 4)
}

type timestamp struct {
	newValue func(micros int64) value.Value
	places   int32
}

func (t timestamp) decode(src []byte) (value.Value, error) {
	micros, err := readInt(src, 8)
	if micros == math.MinInt64 || micros == math.MaxInt64 {
		return value.Null, errInfinite
	}
	return t.newValue(micros), err
}

func (t timestamp) store(v value.Value) (value.Value, error) {
	if err := checkPointInTime(v); err != nil {
		return value.Null, err
	}
	micros, ok := roundSeconds(v.Micros(), t.places)
	if !ok || min(micros, v.Micros()) < firstMicro || micros >= endMicro {
		return value.Null, errRange
	}
	return t.newValue(micros), nil
}

func (timestamp) append(dst []byte, stored value.Value) []byte {
	return appendInt(dst, stored.Micros(), 8)
}

// timeOfDay is time without time zone.
type timeOfDay struct{ places int32 }

func (timeOfDay) decode(src []byte) (value.Value, error) {
	micros, err := readInt(src, 8)
	return value.TimeOfDay(micros), err
}

func (t timeOfDay) store(v value.Value) (value.Value, error) {
	if k := v.Kind(); k != value.KindInterval && k != value.KindTimestamp && k != value.KindTimestampTZ {
		return value.Null, newTypeError(v, "a time of day, an interval or a timestamp")
	}
	_, _, micros := value.ToTimeOfDay(v).Interval()
	micros, _ = roundSeconds(micros, t.places) // One day cannot overflow.
	return value.TimeOfDay(micros), nil
}

func (timeOfDay) append(dst []byte, stored value.Value) []byte {
	_, _, micros := stored.Interval()
	return appendInt(dst, micros, 8)
}

// roundSeconds rounds micros to places decimal places of a second. It returns micros unchanged unless
// places is 0 to 5.
func roundSeconds(micros int64, places int32) (_ int64, ok bool) {
	const microPlaces = 6
	if places < 0 || places >= microPlaces {
		return micros, true
	}
	seconds := value.Round(value.Decimal(micros, microPlaces), int(places), value.HalfUp)
	return value.Mul(seconds, value.Int(1e6)).Int64()
}

// interval's modifier has a bit for each field in its high half, and the precision in its low half.
type interval struct{ typmod int32 }

const (
	fieldMonth  = 1 << (16 + 1)
	fieldDay    = 1 << (16 + 3)
	fieldHour   = 1 << (16 + 10)
	fieldMinute = 1 << (16 + 11)
	fieldSecond = 1 << (16 + 12)
)

// newFiniteInterval rejects the two values that mean infinity from PostgreSQL 17 on.
func newFiniteInterval(months, days int32, micros int64) (value.Value, error) {
	if months == math.MaxInt32 && days == math.MaxInt32 && micros == math.MaxInt64 ||
		months == math.MinInt32 && days == math.MinInt32 && micros == math.MinInt64 {
		return value.Null, errInfinite
	}
	return value.Interval(months, days, micros), nil
}

func (interval) decode(src []byte) (value.Value, error) {
	r := reader{rest: src}
	micros, days, months := r.readInt(8), r.readInt(4), r.readInt(4)
	if !r.isFullyRead() {
		return value.Null, errMalformed
	}
	return newFiniteInterval(int32(months), int32(days), micros)
}

func (i interval) store(v value.Value) (value.Value, error) {
	if v.Kind() != value.KindInterval {
		return value.Null, newTypeError(v, "an interval")
	}
	// Fields finer than the type's finest field are truncated. The absent modifier, -1, has every field.
	months, days, micros := v.Interval()
	switch {
	case i.typmod&fieldSecond != 0:
		var ok bool
		micros, ok = roundSeconds(micros, i.typmod&0xFFFF)
		if !ok {
			return value.Null, errRange
		}
	case i.typmod&fieldMinute != 0:
		micros -= micros % 60e6
	case i.typmod&fieldHour != 0:
		micros -= micros % 3600e6
	case i.typmod&fieldDay != 0:
		micros = 0
	case i.typmod&fieldMonth != 0:
		days, micros = 0, 0
	default:
		months, days, micros = months-months%12, 0, 0
	}
	return newFiniteInterval(months, days, micros)
}

func (interval) append(dst []byte, stored value.Value) []byte {
	months, days, micros := stored.Interval()
	return appendInt(appendInt(appendInt(dst, micros, 8), int64(days), 4), int64(months), 4)
}
