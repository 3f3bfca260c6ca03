// Command generate writes zoneinfo.zip from two compiled copies of the IANA time zone database,
// which is in the public domain:
//
//	go run ./internal/timezone/generate DEFAULT BACKZONE > internal/timezone/zoneinfo.zip
//
// DEFAULT is a zoneinfo directory of the newest release, built with IANA's defaults as PostgreSQL's
// own copy is. BACKZONE is one built with PACKRATDATA=backzone, as Debian's is. The archive holds
// the zones of DEFAULT. Where the two disagree before 1970, a zone's comment is the first date
// from which they agree.
package main

import (
	"archive/zip"
	"cmp"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate DEFAULT_DIRECTORY BACKZONE_DIRECTORY > zoneinfo.zip")
	}
	if err := writeArchive(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func writeArchive(defaultDirectory, backzoneDirectory string) error {
	source, err := os.ReadFile(filepath.Join(defaultDirectory, "tzdata.zi"))
	if err != nil {
		return err
	}
	archive := zip.NewWriter(os.Stdout)
	for _, name := range listZoneNames(string(source)) {
		content, location, err := readZone(defaultDirectory, name)
		if err != nil {
			return err
		}
		_, backzone, err := readZone(backzoneDirectory, name)
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Comment: findAgreementDate(location, backzone)}
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(content); err != nil {
			return err
		}
	}
	versionLine, _, _ := strings.Cut(string(source), "\n")
	return cmp.Or(archive.SetComment(strings.TrimPrefix(versionLine, "# ")), archive.Close())
}

// listZoneNames returns the zones and links that the text of tzdata.zi defines.
func listZoneNames(source string) (names []string) {
	for line := range strings.Lines(source) {
		switch fields := strings.Fields(line); {
		case strings.HasPrefix(line, "Z "):
			names = append(names, fields[1])
		case strings.HasPrefix(line, "L "):
			names = append(names, fields[2])
		}
	}
	slices.Sort(names)
	return names
}

func readZone(directory, name string) ([]byte, *time.Location, error) {
	content, err := os.ReadFile(filepath.Join(directory, name))
	if err != nil {
		return nil, nil, err
	}
	location, err := time.LoadLocationFromTZData(name, content)
	return content, location, err
}

// findAgreementDate returns a date at least a day after a and b last have different offsets before 1970, or "".
func findAgreementDate(a, b *time.Location) string {
	for instant := time.Unix(-1, 0); ; {
		_, offsetA := instant.In(a).Zone()
		_, offsetB := instant.In(b).Zone()
		if offsetA != offsetB {
			return instant.UTC().AddDate(0, 0, 2).Format(time.DateOnly)
		}
		startA, _ := instant.In(a).ZoneBounds()
		startB, _ := instant.In(b).ZoneBounds()
		start := slices.MaxFunc([]time.Time{startA, startB}, time.Time.Compare)
		if start.IsZero() {
			return ""
		}
		instant = start.Add(-time.Second)
	}
}
