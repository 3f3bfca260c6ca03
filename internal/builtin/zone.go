package builtin

import (
	"fmt"

	"github.com/pgsteel/pgsteel/internal/timezone"
	"github.com/pgsteel/pgsteel/internal/value"
)

// zoneSteps is the step cost of one use of a zone's rules, and specificationSteps the parsing of a POSIX specification.
const (
	zoneSteps          = 80
	specificationSteps = 400
)

const zoneHelp = "A zone is written as in `AT TIME ZONE`, in any letter case. The first of these that fits applies:\n\n" +
	"1. An abbreviation of PostgreSQL's default set. `\"CET\"` and `\"EST\"` are fixed offsets, with no summer time.\n" +
	"2. An IANA name such as `\"Europe/Prague\"`. pgsteel has its own copy of that database, release " + timezone.Release + ". " +
	"Servers' copies disagree on some zones before 1970, such as `\"Europe/Oslo\"`, and those times are errors.\n" +
	"3. A POSIX specification. It counts hours west, so `\"UTC+2\"` and `\"+02\"` are two hours behind UTC."

// loadZone charges for and returns the zone that the optional argument name[0] names, or else UTC.
func (c *Context) loadZone(name []value.Value) (*timezone.Zone, error) {
	if len(name) == 0 {
		return timezone.UTC, nil
	}
	zone, err := timezone.Load(name[0].Text())
	switch {
	case err != nil:
		return nil, fmt.Errorf("unknown time zone %s; %w", name[0].Preview(), err)
	case zone.IsSpecification():
		return zone, c.ChargeSteps(zoneSteps + specificationSteps)
	}
	return zone, c.ChargeSteps(zoneSteps)
}
