// Package scripttest provides the cases and tables for the language tests.
//
// A transcript is a file of paragraphs. Each is a script followed by its expected output lines, which
// start with ";=> ". A new case needs no Go.
package scripttest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Example is a paragraph of a transcript.
type Example struct{ Script, Expected string }

// Parse splits a transcript into its examples.
func Parse(transcript string) []Example {
	var examples []Example
	for paragraph := range strings.SplitSeq(strings.TrimSpace(transcript), "\n\n") {
		parts := strings.Split(paragraph, "\n;=> ")
		examples = append(examples, Example{parts[0], strings.Join(parts[1:], "\n")})
	}
	return examples
}

// Examples returns the examples of the transcripts that match a pattern.
func Examples(t testing.TB, pattern string) []Example {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcript matches %s: %v", pattern, err)
	}
	var examples []Example
	for _, path := range paths {
		examples = append(examples, Parse(string(Read(t, path)))...)
	}
	return examples
}

// Run checks that evaluate returns the expected output for each example of the transcripts that match pattern.
func Run(t *testing.T, pattern string, evaluate func(script string) string) {
	t.Helper()
	for _, e := range Examples(t, pattern) {
		if got := evaluate(e.Script); got != e.Expected {
			t.Errorf("%s\n got: %s\nexpected: %s", e.Script, got, e.Expected)
		}
	}
}

// Case is a line of one of the files in the repository's testdata directory.
type Case struct {
	// These are set in vet-accept.jsonl and vet-refuse.jsonl.
	Script, Stage string
	Reason        string `json:"why"`
	// These are set in steel-values.jsonl.
	Expr             string
	Expected         string `json:"want"`
	Error, Recursion bool
}

// Cases reads a file of cases.
func Cases(t testing.TB, path string) []Case {
	t.Helper()
	var cases []Case
	for line := range bytes.Lines(Read(t, path)) {
		var c Case
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		cases = append(cases, c)
	}
	return cases
}

// Corpus returns every script of the case files under root, and of the package's own transcripts.
func Corpus(t testing.TB, root string) []string {
	t.Helper()
	var scripts []string
	for _, name := range []string{"steel-values.jsonl", "vet-accept.jsonl", "vet-refuse.jsonl"} {
		for _, c := range Cases(t, filepath.Join(root, "testdata", name)) {
			scripts = append(scripts, c.Script+c.Expr)
		}
	}
	for _, e := range Examples(t, "testdata/*.scm") {
		scripts = append(scripts, e.Script)
	}
	return scripts
}

// Read returns a file's content.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
