package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// A page's SQL blocks run in psql, in order, on one database. The text block after one must
// be part of what it printed, and only a block that is shown to fail may print an error.
func TestManualExamples(t *testing.T) {
	t.Parallel()
	example := regexp.MustCompile("(?s)```sql\n(.*?)```\n(?:\n```text\n(.*?)```\n)?")
	for _, page := range []string{"../README.md", "tutorial.md", "sql.md", "ledger.md", "triggers.md", "schema-changes.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile("../docs/" + page)
			blocks := example.FindAllStringSubmatch(string(text), -1)
			if len(blocks) == 0 {
				t.Fatalf("no example was found: %v", err)
			}
			db := steeltest.New(t)
			for _, block := range blocks {
				sql, expected := block[1], block[2]
				psql := exec.CommandContext(t.Context(), db.Cluster.Bin("psql"),
					"--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--pset=footer=off", "--dbname", db.DSN)
				psql.Stdin = strings.NewReader(sql)
				out, err := psql.CombinedOutput()
				actual := regexp.MustCompile(`(?m) +$`).ReplaceAllString(string(out), "")
				if !strings.Contains(actual, expected) || (err != nil) != strings.HasPrefix(expected, "ERROR:") {
					t.Errorf("%s\nactual (%v):\n%s\nexpected:\n%s", sql, err, actual, expected)
				}
			}
		})
	}
}
