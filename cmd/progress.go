package cmd

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// progressBar renders a progress bar, and estimates the remaining time from the observed rate. The work may be
// partly done at the first sample. The zero value is ready to use.
type progressBar struct {
	startTime     time.Time
	startFraction float64
}

// render records a sample of done, from 0 to 1, and returns a line such as "[#####...............]  25%  1m30s
// left".
func (b *progressBar) render(now time.Time, done float64) string {
	const width = 20
	done = min(max(done, 0), 1)
	if b.startTime.IsZero() || done < b.startFraction {
		b.startTime, b.startFraction = now, done
	}
	filled := int(done * width)
	bar := fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), int(done*100))
	if done == b.startFraction || done == 1 {
		return bar
	}
	remaining := time.Duration(float64(now.Sub(b.startTime)) * (1 - done) / (done - b.startFraction))
	return fmt.Sprintf("%s  %s left", bar, max(remaining.Round(time.Second), time.Second))
}

// terminalRenderer draws frames that replace each other on a terminal. On another stream they are appended.
type terminalRenderer struct {
	out *printer
	// lineCount is the height of the last frame.
	lineCount int
}

// drawFrame draws a frame. On a terminal it is truncated to fit, as lines that wrapped or scrolled cannot be
// erased.
func (s *terminalRenderer) drawFrame(frame string) {
	lines := strings.Split(escapeControls(strings.TrimSuffix(frame, "\n"), "\n"), "\n")
	before := ""
	if s.lineCount > 0 {
		before = "\n"
	}
	if f, ok := s.out.w.(*os.File); ok {
		if width, height, err := term.GetSize(int(f.Fd())); err == nil && width > 1 && height > 2 {
			if len(lines) >= height {
				lines = append(lines[:height-2], fmt.Sprintf("and %d more lines", len(lines)-height+2))
			}
			for i := range lines {
				lines[i] = runewidth.Truncate(lines[i], width-1, "…")
			}
			if s.lineCount > 0 {
				before = fmt.Sprintf("\x1b[%dA\r\x1b[J", s.lineCount)
			}
		}
	}
	s.out.printRaw(before + strings.Join(lines, "\n") + "\n")
	s.lineCount = len(lines)
}
