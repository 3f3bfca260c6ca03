package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const newestMajor = 18

// findNewestServer returns the bin directory of newestMajor, and installs that version if it is missing.
var findNewestServer = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("../scripts/tool.sh", "pg"+strconv.Itoa(newestMajor), "--", "printenv", pgdev.BinEnv)
	cmd.Stderr = os.Stderr
	return cmd.Output()
})

// startClusterOfVersion starts a cluster of the usual server, or of the newest if that is older than minMajor.
func startClusterOfVersion(t *testing.T, minMajor int) *pgdev.Cluster {
	t.Helper()
	var opts pgdev.Options
	conn := pgtest.Connect(t, pgtest.Shared(t).DSN("postgres"))
	if pgtest.Scalar[int](t, conn, "SELECT current_setting('server_version_num')::int / 10000") < minMajor {
		bin, err := findNewestServer()
		if err != nil {
			t.Fatalf("this test needs PostgreSQL %d or later: %v", minMajor, err)
		}
		opts.Bin = strings.TrimSpace(string(bin))
	}
	return pgtest.StartCluster(t, opts)
}

// installWithICU returns a database on the usual server, or on the newest if that was built without ICU.
func installWithICU(t *testing.T) *steeltest.DB {
	t.Helper()
	conn := pgtest.Connect(t, pgtest.Shared(t).DSN("postgres"))
	if pgtest.Scalar[bool](t, conn, "SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')") {
		return steeltest.Install(t)
	}
	return steeltest.InstallIn(t, startClusterOfVersion(t, newestMajor))
}

// installForCase returns a database as a case file's header comments describe it: "server:" is
// a major version, "encoding:" the database's, and "createdb:" a setting for ALTER DATABASE.
func installForCase(t *testing.T, text string) *steeltest.DB {
	t.Helper()
	header := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^-- (server|encoding|createdb): (.*)$`).FindAllStringSubmatch(text, -1) {
		header[match[1]] = match[2]
	}
	var db *steeltest.DB
	switch major, _ := strconv.Atoi(header["server"]); {
	case major > 0:
		db = steeltest.InstallIn(t, startClusterOfVersion(t, major))
	case header["encoding"] != "":
		db = installWithEncoding(t, header["encoding"])
	case strings.Contains(text, "-x-icu"):
		db = installWithICU(t)
	default:
		db = steeltest.Install(t)
	}
	if name, setting, ok := strings.Cut(header["createdb"], "="); ok {
		db.Super.Exec("ALTER DATABASE " + db.Name + " SET " + name + " = '" + setting + "'")
	}
	return db
}

// Each file checks its own results, and stops psql at a wrong one.
func TestCaseFiles(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/cases/*/*.sql")
	if len(paths) == 0 {
		t.Fatalf("found no case file: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, "testdata/cases/"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			db := installForCase(t, string(text))
			db.Start()
			db.Psql("testdata/cases/prelude.sql", "--file", path)
		})
	}
}

// Each step runs in a psql session of its own, so a statement that needs the service must be one line, outside a transaction block.
func TestFrozenCaseFilesWithTheServiceDown(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/cases/frozen/*.sql")
	if len(paths) == 0 {
		t.Fatalf("found no case file: %v", err)
	}
	// A step is a run of lines that need the service, or the text between two such runs.
	serviceStep := regexp.MustCompile(`(?m)(^SELECT steel\.(register\w*|wait)\(.*\n)+`)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text, directory := string(content), t.TempDir()
			db := installForCase(t, text)
			db.Psql("testdata/cases/prelude.sql")
			runStep := func(sql string) { db.Psql(writePublicFile(t, directory, "step.sql", sql)) }
			offset := 0
			for _, match := range serviceStep.FindAllStringIndex(text, -1) {
				runStep(text[offset:match[0]])
				db.Start()
				runStep(text[match[0]:match[1]])
				db.Service.Stop()
				offset = match[1]
			}
			runStep(text[offset:])
		})
	}
}
