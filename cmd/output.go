package cmd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"github.com/jedib0t/go-pretty/v6/table"
	"golang.org/x/term"
)

// printer is an output stream. All its methods but Write and printRaw escape control characters, so no name,
// script or value can inject terminal escape sequences. It is safe for concurrent use.
type printer struct {
	w  io.Writer
	mu sync.Mutex
	// writeErr is the first write error. It fails the command, so a truncated dump never has exit status 0.
	writeErr error
}

func (p *printer) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := p.w.Write(b)
	p.writeErr = cmp.Or(p.writeErr, err)
	return n, err
}

func (p *printer) printRaw(s string) { _, _ = io.WriteString(p, s) } // Write keeps the error.

// printLine prints one line, and escapes any newline in its arguments.
func (p *printer) printLine(format string, args ...any) {
	p.printRaw(escapeControls(fmt.Sprintf(format, args...), "") + "\n")
}

// printText prints lines with their tabs.
func (p *printer) printText(s string) {
	p.printRaw(escapeControls(strings.TrimSuffix(s, "\n"), "\n\t") + "\n")
}

// printJSON prints v, on one line if indent is empty.
func (p *printer) printJSON(v any, indent string) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.writeErr = cmp.Or(p.writeErr, err)
		return
	}
	p.printRaw(escapeJSON(b.String()))
}

// printTable prints rows in aligned columns. A header is just the first row, in capitals.
func (p *printer) printTable(rows [][]string) {
	t := table.NewWriter()
	t.Style().Options = table.OptionsNoBordersAndSeparators
	t.Style().Box.PaddingLeft, t.Style().Box.PaddingRight = "", "  "
	t.SuppressTrailingSpaces()
	for _, cells := range rows {
		row := make(table.Row, len(cells))
		for i, cell := range cells {
			row[i] = escapeControls(cell, "")
		}
		t.AppendRow(row)
	}
	p.printRaw(t.Render() + "\n")
}

// escapeControls writes each non-graphic character as a Go escape sequence, except those in keep.
func escapeControls(s, keep string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// escapeJSON escapes the control characters that JSON allows in strings, such as U+009B, which terminals
// interpret.
func escapeJSON(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r < ' ' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// formatByteSize formats a size in the units of PostgreSQL's settings.
func formatByteSize(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, []string{"kB", "MB", "GB", "TB"}
	for size >= 1024 && len(units) > 1 {
		size /= 1024
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
