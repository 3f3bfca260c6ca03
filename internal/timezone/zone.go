// Package timezone resolves time zone names as PostgreSQL's AT TIME ZONE does: first as an
// abbreviation of its set Default, then as an IANA name, and last as a POSIX specification.
// Letter case is ignored.
//
// The IANA database is embedded, so results never depend on the host. See generate/main.go for
// how to update it. Zones are immutable, and any goroutine may use them.
package timezone

import (
	"fmt"
	"time"
)

// Zone converts between instants and local times. A local time is a time.Time labelled UTC.
type Zone struct {
	location *time.Location
	// validFrom is zero, or the instant before which servers' zone databases disagree.
	validFrom time.Time
	// referenced is non-nil for a dynamic abbreviation, such as MSK, and is the zone that defines it.
	referenced *Zone
	// periods lists the periods in which that zone used the abbreviation, latest first.
	periods []offsetPeriod
	// isSpecification is true for a POSIX specification.
	isSpecification bool
}

// offsetPeriod is an offset that an abbreviation has had since an instant.
type offsetPeriod struct {
	start  time.Time
	offset time.Duration
}

// UTC is the zone with no offset.
var UTC = &Zone{location: time.UTC}

// Location returns the zone's rules for current dates.
func (z *Zone) Location() *time.Location { return z.location }

// IsSpecification reports whether the zone was parsed from a POSIX specification, which Load does not cache.
func (z *Zone) IsSpecification() bool { return z.isSpecification }

// ForArithmetic returns the zone as date_trunc and date_add take it: they replace a dynamic
// abbreviation by the zone that defines it.
func (z *Zone) ForArithmetic() *Zone {
	if z.referenced != nil {
		return z.referenced
	}
	return z
}

// ToLocal returns the local time at an instant.
func (z *Zone) ToLocal(instant time.Time) (time.Time, error) {
	offset := z.getOffsetAt(instant)
	switch {
	case len(z.periods) > 0:
		offset = z.getAbbreviationOffset(instant)
	case z.referenced != nil:
		// PostgreSQL converts through the zone's local time, so an ambiguous local time gets the later offset.
		offset = z.getOffsetOfLocal(instant.Add(offset))
	}
	return instant.Add(offset), z.checkValidity(instant)
}

// ToInstant returns the instant of a local time.
func (z *Zone) ToInstant(local time.Time) (time.Time, error) {
	instant := local.Add(-z.getOffsetOfLocal(local))
	if len(z.periods) > 0 {
		instant = local.Add(-z.getAbbreviationOffset(instant))
	}
	return instant, z.checkValidity(instant)
}

func (z *Zone) checkValidity(instant time.Time) error {
	if z.validFrom.IsZero() || !instant.Before(z.validFrom) {
		return nil
	}
	return fmt.Errorf(`PostgreSQL servers disagree on the time zone %s before %s; for earlier times give an offset such as "UTC-1"`,
		z.location, z.validFrom.Format(time.DateOnly))
}

func (z *Zone) getOffsetAt(instant time.Time) time.Duration {
	// Package time evaluates a POSIX rule a day off before 1970. The calendar repeats every 400 years.
	if z.isSpecification && instant.Unix() < 0 {
		instant = instant.AddDate(400*((1970-instant.Year())/400+1), 0, 0)
	}
	_, seconds := instant.In(z.location).Zone()
	return time.Duration(seconds) * time.Second
}

// getOffsetOfLocal gives a local time that a transition skips the offset from before the
// transition, and one that it repeats the offset from after.
func (z *Zone) getOffsetOfLocal(local time.Time) time.Duration {
	const day = 24 * time.Hour
	offset := z.getOffsetAt(local.Add(day))
	if z.getOffsetAt(local.Add(-offset)) != offset {
		return z.getOffsetAt(local.Add(-day))
	}
	return offset
}

// getAbbreviationOffset returns the offset of the latest period that starts at or before instant, or
// else of the first period.
func (z *Zone) getAbbreviationOffset(instant time.Time) time.Duration {
	for _, m := range z.periods {
		if !m.start.After(instant) {
			return m.offset
		}
	}
	return z.periods[len(z.periods)-1].offset
}
