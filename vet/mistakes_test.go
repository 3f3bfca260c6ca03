package vet_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
)

var (
	mistakeLine = regexp.MustCompile(`^(?:(\w+): )?(.*?)(?: ==> (\w+) (.*))?$`)
	codePoint   = regexp.MustCompile(`\{U\+[0-9A-F]{4}\}`)
)

// mistakeCase is a line of testdata/mistakes.txt. stage is "" for a script that is accepted.
type mistakeCase struct{ line, script, stage, expected string }

func loadMistakes(t testing.TB) (mistakes []mistakeCase) {
	for line := range strings.SplitSeq(string(scripttest.Read(t, "testdata/mistakes.txt")), "\n") {
		if line == "" || line[0] == ';' {
			continue
		}
		match := mistakeLine.FindStringSubmatch(line)
		script := codePoint.ReplaceAllStringFunc(match[2], func(escape string) string {
			code, _ := strconv.ParseInt(escape[3:7], 16, 32)
			return string(rune(code))
		})
		mistakes = append(mistakes, mistakeCase{line, "; on invoices\n; for " + match[1] + "\n" + script, match[3], match[4]})
	}
	return mistakes
}

func TestMistakes(t *testing.T) {
	for _, m := range loadMistakes(t) {
		_, problems := checkScript(t, m.script)
		switch {
		case m.stage == "" && problems == nil:
		case m.stage == "" || problems == nil:
			t.Errorf("%s\n got: %v", m.line, problems)
		case problems[0].Stage != m.stage || !strings.Contains(problems[0].Message+"; "+problems[0].Hint, m.expected):
			t.Errorf("%s\n got: %s %v", m.line, problems[0].Stage, problems[0])
		}
		// A database in any encoding must be able to store what pgsteel adds to the user's text.
		if index := strings.IndexFunc(problems.Error(), func(c rune) bool { return c > unicode.MaxASCII && !strings.ContainsRune(m.script, c) }); index >= 0 {
			t.Errorf("%s\n the message is not ASCII: %v", m.line, problems)
		}
	}
}
