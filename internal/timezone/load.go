package timezone

import (
	"archive/zip"
	_ "embed" // for the two databases
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	//go:embed zoneinfo.zip
	zoneArchive string
	//go:embed abbreviations.txt
	abbreviationTable string
)

// Release is the release of the IANA database in zoneinfo.zip.
const Release = "2026c"

// maxNameBytes is more than any name or supported specification needs.
const maxNameBytes = 100

// ErrUnknown is Load's error for a name that is no abbreviation, zone or POSIX specification.
var ErrUnknown = errors.New(`use a name such as "Europe/Prague" or "UTC"`)

// loader builds a zone on its first call.
type loader func() (*Zone, error)

// getLoaders returns a loader for each known name, in lower case. This is the only cache, and it never grows.
var getLoaders = sync.OnceValues(func() (map[string]loader, error) {
	archive, err := zip.NewReader(strings.NewReader(zoneArchive), int64(len(zoneArchive)))
	if err != nil {
		return nil, fmt.Errorf("read the embedded zone database: %w", err)
	}
	loaders := map[string]loader{}
	for _, file := range archive.File {
		loaders[strings.ToLower(file.Name)] = sync.OnceValues(func() (*Zone, error) { return readZone(archive, file) })
	}
	for line := range strings.Lines(abbreviationTable) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Fields(line)
		for _, abbreviation := range fields[1:] {
			loaders[strings.ToLower(abbreviation)] = newAbbreviationLoader(abbreviation, fields[0], loaders[strings.ToLower(fields[0])])
		}
	}
	return loaders, nil
})

// Load resolves name to a zone as PostgreSQL does. Its error includes a hint.
func Load(name string) (*Zone, error) {
	if len(name) > maxNameBytes {
		return nil, ErrUnknown
	}
	loaders, err := getLoaders()
	if err != nil {
		return nil, err
	}
	// Only ASCII letters are folded, as in PostgreSQL.
	folded := append(make([]byte, 0, maxNameBytes), name...)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	if load := loaders[string(folded)]; load != nil {
		return load()
	}
	return parseSpecification(string(folded))
}

func readZone(archive fs.FS, file *zip.File) (*Zone, error) {
	content, err := fs.ReadFile(archive, file.Name)
	if err != nil {
		return nil, err
	}
	zone := &Zone{}
	zone.location, err = time.LoadLocationFromTZData(file.Name, content)
	if err == nil && file.Comment != "" {
		zone.validFrom, err = time.Parse(time.DateOnly, file.Comment)
	}
	return zone, err
}

// newAbbreviationLoader takes a definition in seconds, or else the loader of the zone that it names.
func newAbbreviationLoader(abbreviation, definition string, loadReferenced loader) loader {
	return sync.OnceValues(func() (*Zone, error) {
		if loadReferenced == nil {
			seconds, err := strconv.Atoi(definition)
			return &Zone{location: time.FixedZone(abbreviation, seconds)}, err
		}
		referenced, err := loadReferenced()
		if err != nil {
			return nil, err
		}
		zone := *referenced
		zone.referenced = referenced
		zone.periods = listOffsetPeriods(referenced.location, abbreviation)
		return &zone, nil
	})
}

// listOffsetPeriods returns the periods in which location used the abbreviation, latest first.
func listOffsetPeriods(location *time.Location, abbreviation string) (periods []offsetPeriod) {
	const afterLastExplicitTransition = 1 << 32 // The year 2106.
	for instant := time.Unix(afterLastExplicitTransition, 0).In(location); ; {
		start, _ := instant.ZoneBounds()
		if name, seconds := instant.Zone(); name == abbreviation {
			periods = append(periods, offsetPeriod{start, time.Duration(seconds) * time.Second})
		}
		if start.IsZero() {
			return periods
		}
		instant = start.Add(-time.Second)
	}
}
