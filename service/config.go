package service

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"

	"github.com/pgsteel/pgsteel/internal/dsn"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/plugin"
)

// Config is the service's settings. The zero value serves the database that libpq's variables name.
type Config struct {
	// DSN logs in as a role that has REPLICATION and is a member of steel_owner.
	DSN string `yaml:"dsn"`
	// Owners maps the owner of some tables to a DSN that logs in as that role. Write-back
	// runs an owner's triggers, so it is never done with the rights of another login.
	Owners map[string]string `yaml:"owners"`
	// Listen is the address for /metrics, /healthz and /readyz. Empty means that they are off.
	Listen  string          `yaml:"listen"`
	Plugins []plugin.Config `yaml:"plugins"`
	// AllowUnboundedWAL creates the database's first slot although max_slot_wal_keep_size has no cap.
	AllowUnboundedWAL bool `yaml:"allow_unbounded_wal"`

	// BaseDir is where plugins' relative paths start. LoadConfig sets it to the file's directory.
	BaseDir string `yaml:"-"`
	// Trusted lists the plugins that are compiled in.
	Trusted []plugin.Plugin `yaml:"-"`
	Logger  zerolog.Logger  `yaml:"-"`
	// RequirePlugins makes Run fail if a plugin cannot load at the start. By default the service keeps trying it.
	RequirePlugins bool `yaml:"-"`
	// Ready, if set, is called each time that the service starts to lead and to answer.
	Ready func() `yaml:"-"`
	// Clock, if set, maps the server's time to the time that (today) sees.
	Clock func(time.Time) time.Time `yaml:"-"`
	// Timing, if set, replaces the service's timeouts and intervals. It is for this module's tests.
	Timing *timing.Config `yaml:"-"`
}

// LoadConfig reads a YAML file. An unknown key is an error that gives its line.
func LoadConfig(path string) (cfg Config, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return cfg, fmt.Errorf("read the config file: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	switch err := decoder.Decode(&cfg); {
	case errors.As(err, new(*yaml.TypeError)):
		return cfg, fmt.Errorf("%s: %w (the keys at the top are dsn, owners, listen, plugins and allow_unbounded_wal)", path, err)
	case err != nil && !errors.Is(err, io.EOF):
		return cfg, fmt.Errorf("%s: %w%s", path, err, findPastedSyntax(string(text)))
	}
	if err := decoder.Decode(new(any)); !errors.Is(err, io.EOF) {
		return cfg, fmt.Errorf("%s: the file has more than one YAML document; remove the --- between them", path)
	}
	cfg.BaseDir, err = filepath.Abs(filepath.Dir(path))
	return cfg, err
}

// findPastedSyntax returns a hint for the first line that has a common cause of a YAML syntax error, or "".
func findPastedSyntax(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch unindented := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(unindented, "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.HasPrefix(unindented, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence; remove it)", i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf(" (line %d has a no-break space, U+00A0; use a plain space)", i+1)
		}
	}
	return ""
}

func parseDSN(what, connString string) (*pgx.ConnConfig, error) {
	cfg, err := dsn.Parse(connString)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", what, err)
	}
	return cfg, nil
}
