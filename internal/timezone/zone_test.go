package timezone

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func getYearStart(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }

// listSamples returns the start of a period, and instants and local times around its transitions.
func listSamples(zone *Zone, random *rand.Rand, firstYear, endYear int) []time.Time {
	samples := []time.Time{getYearStart(firstYear)}
	for day := samples[0]; day.Year() < endYear; day = day.AddDate(0, 0, 5) {
		before, after := day, day.AddDate(0, 0, 5)
		oldOffset, newOffset := zone.getOffsetAt(before), zone.getOffsetAt(after)
		if oldOffset == newOffset {
			continue
		}
		for after.Sub(before) > time.Second {
			if middle := before.Add(after.Sub(before) / 2).Truncate(time.Second); zone.getOffsetAt(middle) == oldOffset {
				before = middle
			} else {
				after = middle
			}
		}
		for _, offset := range []time.Duration{0, oldOffset, newOffset} {
			samples = append(samples, after.Add(offset+[]time.Duration{0, -time.Second, -30 * time.Minute, 30 * time.Minute}[random.IntN(4)]))
		}
	}
	return samples
}

// compareWithServer checks both conversions in each period of years, and returns how many samples the zone rejected.
func compareWithServer(t *testing.T, conn *pgx.Conn, name string, periods ...[2]int) (rejectedCount int) {
	t.Helper()
	zone, err := Load(name)
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return 0
	}
	var samples []time.Time
	random := rand.New(rand.NewPCG(1, uint64(len(name))))
	for _, period := range periods {
		samples = append(samples, listSamples(zone, random, period[0], period[1])...)
	}
	rows, _ := conn.Query(t.Context(), `SELECT t AT TIME ZONE $2, t AT TIME ZONE 'UTC' AT TIME ZONE $2 FROM unnest($1::timestamptz[]) t`, samples, name)
	expected, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Local, Instant time.Time }])
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	for i, sample := range samples {
		local, localErr := zone.ToLocal(sample)
		instant, instantErr := zone.ToInstant(sample)
		if localErr != nil {
			rejectedCount++
		}
		if localErr == nil && !local.Equal(expected[i].Local) || instantErr == nil && !instant.Equal(expected[i].Instant) {
			t.Errorf("%s: %s gives the local time %s and the instant %s, expected %v", name, sample, local, instant, expected[i])
			break
		}
	}
	return rejectedCount
}

// The server's release of the IANA database may differ from the embedded one. Releases revise
// the latest years, and sometimes those before 1977. Pacific/Norfolk is left out: a server that
// reads its file in zic's slim format applies the summer time of 2019 from 2015 on.
func TestEveryNameAndAbbreviationMatchesPostgreSQL(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t))
	names := pgtest.Scalar[[]string](t, conn, `SELECT ARRAY(SELECT abbrev FROM pg_timezone_abbrevs UNION
		SELECT name FROM pg_timezone_names WHERE name !~ '^posix|localtime$|Norfolk')`)
	if len(names) < 750 {
		t.Fatalf("the server lists only %d names", len(names))
	}
	for i, name := range names {
		name = []string{name, strings.ToLower(name), strings.ToUpper(name)}[i%3]
		if rejectedCount := compareWithServer(t, conn, name, [2]int{1977, 2022}); rejectedCount > 0 {
			t.Errorf("%s rejects %d times after 1976", name, rejectedCount)
		}
	}
}

func TestDistantTimesMatchPostgreSQLOrAreRejected(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t))
	for name, differsBetweenServers := range map[string]bool{
		"Europe/Vienna": false, "America/New_York": false, "Australia/Lord_Howe": false, "Europe/Dublin": false, "MSK": false, "CET": false,
		"Europe/Amsterdam": true, "Europe/Oslo": true, "Africa/Accra": true, "EST5EDT": true,
	} {
		rejectedCount := compareWithServer(t, conn, name, [2]int{-4000, -3999}, [2]int{1880, 1977}, [2]int{2035, 2045}, [2]int{250_000, 250_002})
		if (rejectedCount > 0) != differsBetweenServers {
			t.Errorf("%s rejects %d times", name, rejectedCount)
		}
	}
}

func TestSpecificationsMatchPostgreSQL(t *testing.T) {
	conn, random := pgtest.Connect(t, pgtest.Database(t)), rand.New(rand.NewPCG(1, 2))
	names := strings.Fields(`UTC+2 utc-2 +02 -02 2 +05:30 -5:45:10 GMT+3 Z0 <+03>-3 foo23:59 CET-1CEST AEST-10AEDT,M10.1.0,M4.1.0/3
		cet-1cest,m3.5.0,m10.5.0/3 <-02>2<-01>,M3.5.0/-1,M10.5.0/0 IST-1GMT0,M10.5.0,M3.5.0/1 a5b3:30,J60,300/26:15 +2x`)
	drawRule := func() string {
		day := []string{fmt.Sprintf("M%d.%d.%d", random.IntN(14), 1+random.IntN(5), random.IntN(7)), fmt.Sprint("J", random.IntN(370)), fmt.Sprint(random.IntN(370))}
		return fmt.Sprintf("%s/%d", day[random.IntN(3)], random.IntN(199)-99)
	}
	for len(names) < 150 {
		name := fmt.Sprintf("AAA%dBBB,%s,%s", random.IntN(47)-23, drawRule(), drawRule())
		if _, err := Load(name); err == nil {
			names = append(names, name)
		}
	}
	for _, name := range names {
		compareWithServer(t, conn, name, [2]int{-100, -98}, [2]int{1967, 1973}, [2]int{2020, 2028}, [2]int{2500, 2502})
	}
}

func TestInvalidNamesReturnSpecificErrors(t *testing.T) {
	for expected, names := range map[error][]string{
		ErrUnknown: {"", "Local", "localtime", "posix/Europe/Vienna", "Europe//Vienna", " UTC", "Europe/Vienna+2", "Asia/To\u212ayo", "UTC+", "UTC\u22122", strings.Repeat("a", 200) + "1"},
		errOffset:  {"+0100", "+0015", "UTC+24", "+02:60", "A1B24", "A-23B"},
		errRules:   {"A1B,M1.1.0,M6.1.0", "A1B,J100,J101", "A1B,0/0,J365/25", "A1B,M13.1.0,M6.1.0"},
	} {
		for _, name := range names {
			if _, err := Load(name); !errors.Is(err, expected) {
				t.Errorf("%q: got %v, expected %v", name, err, expected)
			}
		}
	}
}

func TestReleaseNamesTheEmbeddedDatabase(t *testing.T) {
	if !strings.HasSuffix(zoneArchive, "version "+Release) {
		t.Errorf("zoneinfo.zip's comment does not end in version %s", Release)
	}
}
