package cmd

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

func TestVetAccepts(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/vet-accept.jsonl") {
		if status, stdout, stderr := runPgsteel(t, c.Script, "vet", "-"); status != 0 || stdout != "<stdin>: ok\n" {
			t.Errorf("%s (%s): status %d\n%s%s", c.Script, c.Reason, status, stdout, stderr)
		}
	}
}

func TestVetRefuses(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/vet-refuse.jsonl") {
		if status, stdout, stderr := runPgsteel(t, c.Script, "vet", "-"); status != 1 || stdout != "" || !strings.Contains(stderr, "^\n") {
			t.Errorf("%.200s (%s): status %d\n%s%s", c.Script, c.Reason, status, stdout, stderr)
		}
		if status, stdout, _ := runPgsteel(t, "", "eval", "--", c.Script); status != 1 || stdout != "" {
			t.Errorf("eval %.200s: status %d\n%s", c.Script, status, stdout)
		}
		_, stdout, _ := runPgsteel(t, c.Script, "vet", "-", "--json")
		var report struct{ Problems []vet.Problem }
		if err := json.Unmarshal([]byte(stdout), &report); err != nil {
			t.Fatal(err)
		}
		denied := slices.ContainsFunc(report.Problems, func(p vet.Problem) bool { return p.Stage == vet.StageDenyList })
		if len(report.Problems) == 0 || c.Stage == vet.StageDenyList && !denied {
			t.Errorf("%.200s: got %v, expected a problem of stage %s", c.Script, report.Problems, c.Stage)
		}
	}
}

func TestEvalValues(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/steel-values.jsonl") {
		status, stdout, stderr := runPgsteel(t, "", "eval", c.Expr)
		if c.Error || c.Recursion {
			if status != 1 || stdout != "" || !strings.Contains(stderr, "^\n") {
				t.Errorf("%s: status %d, expected an error with a caret\n%s%s", c.Expr, status, stdout, stderr)
			}
			continue
		}
		// One value has several spellings, such as #t and #true.
		got, gotErr := syntax.Read(stdout)
		expected, expectedErr := syntax.Read(c.Expected)
		if status != 0 || gotErr != nil || expectedErr != nil || len(got) != 1 || !value.Equal(got[0].Value(), expected[0].Value()) {
			t.Errorf("%s: status %d, expected %s\n%s%s", c.Expr, status, c.Expected, stdout, stderr)
		}
	}
}

func TestScriptFilesAsSaved(t *testing.T) {
	const clean = "(+ 1\n   (cra 2))\n"
	_, _, expected := runPgsteel(t, clean, "vet", "-")
	for _, saved := range []string{"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), clean + "\n\n"} {
		if _, _, got := runPgsteel(t, saved, "vet", "-"); got != expected || !strings.Contains(got, ":2:5:") {
			t.Errorf("%q gave\n%sexpected\n%s", saved, got, expected)
		}
	}
	for saved, cause := range map[string]string{"\xff\xfe1\x00": "save it as UTF-8", "1" + strings.Repeat(" ", 1<<20): "longer than the limit"} {
		if status, _, got := runPgsteel(t, saved, "vet", "-"); status != 1 || !strings.Contains(got, cause) {
			t.Errorf("status %d, expected a message with %q\n%s", status, cause, got)
		}
	}
}
