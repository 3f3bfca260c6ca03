package cmd

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/admin"
)

const controlCharacters = "a\x1b[2J\u009b1m\r\u202eb\a\x7f\U000E0001"

func TestControlCharactersAreEscaped(t *testing.T) {
	var b strings.Builder
	p := newProgram(nil, &b, &b, nil)
	textLog, jsonLog := zerolog.New(p.newTextLogWriter()), zerolog.New(jsonLog{p.err})
	for name, write := range map[string]func(){
		"line":   func() { p.out.printLine("%s", controlCharacters) },
		"text":   func() { p.out.printText(controlCharacters) },
		"table":  func() { p.out.printTable([][]string{{controlCharacters}}) },
		"json":   func() { p.out.printJSON(controlCharacters, "") },
		"screen": func() { (&terminalRenderer{out: p.out}).drawFrame(controlCharacters) },
		"error":  func() { p.reportError(t.Context(), errors.New(controlCharacters)) },
		"text log": func() {
			textLog.Warn().Str("table", controlCharacters).Strs("list", []string{controlCharacters}).Err(errors.New(controlCharacters)).Msg(controlCharacters)
		},
		"json log": func() { jsonLog.Warn().Str("table", controlCharacters).Msg(controlCharacters) },
	} {
		b.Reset()
		write()
		got := strings.TrimSuffix(b.String(), "\n")
		if !strings.Contains(got, "[2J") || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%s printed %q", name, got)
		}
	}
}

func TestJSONKeepsTheText(t *testing.T) {
	var b strings.Builder
	(&printer{w: &b}).printJSON(controlCharacters, "")
	var got string
	if err := json.Unmarshal([]byte(b.String()), &got); err != nil || got != controlCharacters {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	var b strings.Builder
	(&printer{w: &b}).printTable([][]string{{"TABLE", "NAME"}, {"注文明細", "net"}, {"a\nb", ""}})
	if expected := "TABLE     NAME\n注文明細  net\na\\nb\n"; b.String() != expected {
		t.Errorf("got\n%sexpected\n%s", &b, expected)
	}
}

func TestFailedOutputFailsTheCommand(t *testing.T) {
	r, w := io.Pipe()
	r.CloseWithError(errors.New("no space left"))
	var stderr strings.Builder
	if status := newProgram(nil, w, &stderr, nil).runCommandLine(t.Context(), []string{"eval", "1"}); status != 1 || stderr.String() != "pgsteel: no space left\n" {
		t.Errorf("status %d: %s", status, &stderr)
	}
}

func TestBackfillEstimate(t *testing.T) {
	view := statusView{}
	start := time.Unix(0, 0)
	for _, sample := range []struct {
		after    time.Duration
		done     float64
		expected string
	}{
		{0, 0.25, "[#####...............]  25%\n"},
		{time.Minute, 0.5, "[##########..........]  50%  2m0s left\n"},
		{2 * time.Minute, 0.125, "[##..................]  12%\n"}, // It has started again.
		{3 * time.Minute, 0.875, "[#################...]  87%  10s left\n"},
	} {
		status := admin.Status{Scripts: []admin.ScriptStatus{{Version: 1, State: "backfilling", Progress: sample.done}}}
		if got := view.render(status, start.Add(sample.after)); !strings.HasSuffix(got, sample.expected) {
			t.Errorf("got\n%sexpected it to end with\n%s", got, sample.expected)
		}
	}
}

func TestStatusShowsPartial(t *testing.T) {
	for isPartial, expected := range map[bool]string{false: "\npartial       no\n", true: "\npartial       yes;"} {
		if actual := (statusView{}).render(admin.Status{IsPartial: isPartial}, time.Time{}); !strings.Contains(actual, expected) {
			t.Errorf("IsPartial = %t gave\n%sexpected it to contain %q", isPartial, actual, expected)
		}
	}
}

func TestByteSize(t *testing.T) {
	for n, expected := range map[int64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 kB", 5 << 30: "5.0 GB", 1 << 52: "4096.0 TB"} {
		if got := formatByteSize(n); got != expected {
			t.Errorf("%d gave %s, expected %s", n, got, expected)
		}
	}
}
