package cmd

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
)

// logFlags are the flags of a command that runs the service.
func logFlags(level string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Value: level, EnvVars: []string{"PGSTEEL_LOG_LEVEL"}, Usage: "log from `LEVEL` up: debug, info, warn or error"},
		&cli.StringFlag{Name: "log-format", Value: "auto", EnvVars: []string{"PGSTEEL_LOG_FORMAT"}, Usage: "log as `FORMAT`: text, json, or auto for text on a terminal"},
	}
}

// newLogger returns the log that logFlags select. It goes to standard error.
func (p *program) newLogger(c *cli.Context) (zerolog.Logger, error) {
	level, err := zerolog.ParseLevel(c.String("log-level"))
	if err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel {
		return zerolog.Nop(), usagef("--log-level must be debug, info, warn or error")
	}
	format := c.String("log-format")
	if !slices.Contains([]string{"auto", "text", "json"}, format) {
		return zerolog.Nop(), usagef("--log-format must be text, json or auto")
	}
	var w io.Writer = jsonLog{p.err}
	if format == "text" || format == "auto" && isTerminal(p.err.w) {
		w = p.newTextLogWriter()
	}
	return zerolog.New(w).Level(level).With().Timestamp().Logger(), nil
}

func (p *program) newTextLogWriter() io.Writer {
	return zerolog.ConsoleWriter{
		Out:        p.err,
		TimeFormat: time.DateTime,
		NoColor:    !isTerminal(p.err.w) || os.Getenv("NO_COLOR") != "",
		// zerolog quotes text fields, but prints messages and lists as they are.
		FormatFieldValue: func(v any) string { return escapeControls(fmt.Sprintf("%s", v), "") },
		FormatPrepare: func(event map[string]any) error {
			if message, ok := event[zerolog.MessageFieldName].(string); ok {
				event[zerolog.MessageFieldName] = escapeControls(message, "")
			}
			return nil
		},
	}
}

// jsonLog escapes zerolog's output. Each Write is one line.
type jsonLog struct{ out *printer }

func (l jsonLog) Write(line []byte) (int, error) {
	l.out.printRaw(escapeJSON(string(line)))
	return len(line), nil
}
