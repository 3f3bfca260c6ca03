package syntax

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
)

func readSource(source string) ([]*Datum, *Error) {
	text, err := ValidateSource(source)
	if err != nil {
		return nil, err
	}
	return Read(text)
}

func readAndPrint(source string) string {
	data, err := readSource(source)
	if err != nil {
		return fmt.Sprintf("%d:%d %s", err.Line, err.Col, err.Message)
	}
	return strings.Join(mapSlice(data, func(d *Datum) string { return d.Value().String() }), " ")
}

func mustExpand(t *testing.T, source string) Node {
	t.Helper()
	data, err := readSource(source)
	if err != nil {
		t.Fatal(err)
	}
	n, errs := Expand(data)
	if errs != nil {
		t.Fatal(errs)
	}
	return n
}

func TestReader(t *testing.T) { scripttest.Run(t, "testdata/read.scm", readAndPrint) }

func TestCRLFAndByteOrderMarkAreIgnored(t *testing.T) {
	for _, e := range scripttest.Examples(t, "testdata/read.scm") {
		if got := readAndPrint("\uFEFF" + strings.ReplaceAll(e.Script, "\n", "\r\n")); got != e.Expected {
			t.Errorf("%q with CRLF and a byte order mark returned %s, expected %s", e.Script, got, e.Expected)
		}
	}
}

func TestLimitsAndEncodings(t *testing.T) {
	nested := func(open, closing string, n int) string {
		return strings.Repeat(open, n) + "1" + strings.Repeat(closing, n)
	}
	for _, c := range []struct{ source, expected string }{
		{strings.Repeat(" ", MaxBytes-1) + "1", "1"},
		{strings.Repeat(" ", MaxBytes) + "1", "1:1 the script is longer than the limit of 64 KiB"},
		{nested("(", ")", MaxDepth), nested("(", ")", MaxDepth)},
		{nested("(", ")", MaxDepth+1), "1:201 the script is nested more than 200 levels deep"},
		{nested("'", "", 60_000), "1:201 the script is nested more than 200 levels deep"},
		{nested("(a . ", ")", 5000), "1:1001 the script is nested more than 200 levels deep"},
		{nested("#;(", ")", 5000), "1:603 the script is nested more than 200 levels deep"},
		{strings.Repeat("#;", 10_000) + strings.Repeat("0 ", 10_000) + "1", "1"},
		{nested("#|", "|#", 10_000) + "1", "1"},
		{strings.Repeat("1e4000 ", 9000), "the script's numbers have too many digits in all"},
		{"\"é\xff\"", "1:3 the script is not valid UTF-8: byte 0xFF"},
		{"(\x001\x00", "1:2 the script contains a NUL byte"},
		{"1 ; a lone return does not end a comment\r2", "1:3 this comment continues past a carriage return (U+000D), which ends no line"},
		{"1 ; it may hide nothing\r", "1"},
		{"1\u00a02\u20283", "1 2 3"},
	} {
		if got := readAndPrint(c.source); !strings.HasSuffix(got, c.expected) {
			t.Errorf("%.40q returned %.100s, expected %.100s", c.source, got, c.expected)
		}
	}
}

func TestJSONIsAsDocumented(t *testing.T) {
	const expected = `{"type":"call","line":1,"col":1,"fn":{"type":"ref","line":1,"col":2,"name":"*"},"args":[` +
		`{"type":"ref","line":1,"col":4,"name":"$qty"},{"type":"number","line":1,"col":9,"value":"2"}]}`
	if got := string(Encode(mustExpand(t, "(* $qty 2)"))); got != expected {
		t.Errorf("got %s", got)
	}
}

func TestLargestScriptsRoundTripThroughJSON(t *testing.T) {
	for _, source := range []string{
		"(-> 1" + strings.Repeat(" f", MaxBytes/2-4) + ")",
		"(case 1" + strings.Repeat("(())", MaxBytes/4-3) + ")",
		"(cond" + strings.Repeat("(1)", MaxBytes/3-3) + ")",
		"`" + strings.Repeat("#(,@a ", MaxDepth-2) + strings.Repeat(")", MaxDepth-2),
	} {
		if _, err := Decode(Encode(mustExpand(t, source))); err != nil {
			t.Errorf("%.20s: %v", source, err)
		}
	}
}

func TestDecodeRejectsInvalidTrees(t *testing.T) {
	const one = `{"type":"number","value":"1"}`
	for text, expected := range map[string]string{
		``:                          "not valid",
		`null`:                      "missing",
		one + one:                   "text follows",
		`{"type":"void","extra":1}`: "unknown field",
		`{"type":"input"}`:          "unexpected node type input",
		`{"type":"call"}`:           "missing",
		`{"type":"and"}`:            "at least one",
		`{"type":"call","fn":` + one + `,"args":[null]}`:                                     "missing",
		`{"type":"if","clauses":[{}],"else":` + one + `}`:                                    "missing",
		`{"type":"let","names":[{"name":"a"}],"body":` + one + `}`:                           "as many inits",
		`{"type":"lambda","rest":true,"body":` + one + `}`:                                   "needs a name",
		`{"type":"lambda","names":[{}],"body":` + one + `}`:                                  "needs a name",
		`{"type":"list","items":[{"type":"ref","name":"a"}]}`:                                "unexpected node type ref",
		`{"type":"number","value":0.1}`:                                                      "must be a string",
		`{"type":"number","value":"1e999999999"}`:                                            "too large",
		`{"type":"char","value":""}`:                                                         "one character",
		`{"type":"boolean","value":"true"}`:                                                  "true or false",
		strings.Repeat(`{"type":"call","fn":`, 2000) + one + strings.Repeat("}", 2000):       "too deeply",
		strings.Repeat(`{"type":"list","tail":`, 2000) + one + strings.Repeat("}", 2000):     "too deeply",
		`{"type":"and","items":[` + strings.Repeat("{},", maxNodes) + strings.Repeat(" ", 9): "over the limit",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.80s returned %v, expected %q", text, err, expected)
		}
	}
}

func TestDecodeInheritsParentPosition(t *testing.T) {
	n, err := Decode([]byte(`{"type":"call","line":3,"col":7,"fn":{"type":"ref","name":"f","line":-1,"col":2}}`))
	if call, ok := n.(*Call); err != nil || !ok || call.Fn.Position() != (Pos{3, 7}) {
		t.Errorf("got %#v, %v", n, err)
	}
}

// Any text that the reader accepts expands, and its JSON form decodes to the same tree.
func FuzzRead(f *testing.F) {
	for _, script := range scripttest.Corpus(f, "../..") {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, source string) {
		data, readErr := readSource(source)
		if readErr != nil {
			if readErr.Line < 1 || readErr.Line > 1+strings.Count(source, "\n") || readErr.Col < 1 {
				t.Fatalf("the position of %v is not in the text", readErr)
			}
			return
		}
		n, _ := Expand(data)
		text := Encode(n)
		decoded, err := Decode(text)
		if err != nil || !bytes.Equal(Encode(decoded), text) {
			t.Fatalf("%s does not round-trip: %v", text, err)
		}
	})
}
