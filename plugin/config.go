package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
	"github.com/pgsteel/pgsteel/vet"
)

// The plugin execution modes.
const (
	ModeIsolated = "isolated"
	ModeTrusted  = "trusted"
)

const (
	defaultTimeoutMs      = 5000
	defaultMaxOutputBytes = 4 << 20
	defaultMemoryMb       = 128
	defaultLockFile       = "./deno.lock"
)

// Permissions lists what an isolated plugin may do: Read, Write and FFI hold paths, Env the names
// of variables, Net and Import hosts with an optional port, Run programs, and Sys the names of
// Deno's system information calls. All else is denied.
type Permissions = deno.Permissions

// Config is one entry of the `plugins:` list. A zero field takes its default.
type Config struct {
	// Package is a path, a file:, npm:, jsr: or http(s): address, or a trusted plugin's name.
	Package string `yaml:"package"`
	// Mode is ModeIsolated, the default, or ModeTrusted.
	Mode string `yaml:"mode"`
	// Options is passed to the plugin as JSON.
	Options map[string]any `yaml:"options"`
	// TimeoutMs bounds start-up and each call. The default is 5000.
	TimeoutMs int `yaml:"timeoutMs"`
	// MaxOutputBytes bounds one reply, and the log of one request. The default is 4 MiB.
	MaxOutputBytes int `yaml:"maxOutputBytes"`
	// MemoryMb bounds the JavaScript heap and, with a fixed overhead, total memory. The default is 128.
	MemoryMb int `yaml:"memoryMb"`
	// LockFile pins every remote module. The default is ./deno.lock.
	LockFile string `yaml:"lockFile"`
	// Integrity is "sha256-" and the entry module's hash in base64. An http(s) package needs it.
	Integrity   string      `yaml:"integrity"`
	Permissions Permissions `yaml:"permissions"`
}

// Options holds the plugin settings that come from the program rather than the config file.
type Options struct {
	// BaseDir is where relative paths start: the config file's directory. Empty means the current one.
	BaseDir string
	// CacheDir keeps fetched modules. Empty means pgsteel/plugins in the user's cache directory.
	CacheDir string
	// Reserved lists the builtins, which no plugin may replace.
	Reserved []vet.Signature
	// Trusted lists the plugins compiled into the program. One with no config entry gets no options.
	Trusted []Plugin
	// Logger receives plugins' console output and their failures.
	Logger zerolog.Logger
}

// UnmarshalYAML reads a mapping, or a string that is the package. Errors give their line.
func (c *Config) UnmarshalYAML(node *yaml.Node) error {
	*c = Config{}
	if node.Kind == yaml.ScalarNode {
		c.Package = node.Value
	} else if err := c.decodeMapping(node); err != nil {
		return err
	}
	if err := c.withDefaults().validate(); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}

func (c *Config) decodeMapping(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: a plugin is a package name or a mapping with the key package", node.Line)
	}
	if err := checkKeys(node, reflect.TypeFor[Config]()); err != nil {
		return err
	}
	type fields Config // without this method
	return node.Decode((*fields)(c))
}

// checkKeys replaces the decoder's KnownFields, which does not apply inside an Unmarshaler.
func checkKeys(node *yaml.Node, typ reflect.Type) error {
	var keys []string
	for field := range typ.Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	var entries map[string]yaml.Node // decoding resolves aliases and merge keys
	if err := node.Decode(&entries); err != nil {
		return err
	}
	for key, entry := range entries {
		i := slices.Index(keys, key)
		if i < 0 {
			return fmt.Errorf("line %d: unknown key %q; the keys here are %s", findKeyLine(node, key, entry.Line), key, strings.Join(keys, ", "))
		}
		if err := checkEntry(key, &entry, typ.Field(i).Type); err != nil {
			return err
		}
	}
	return nil
}

func checkEntry(key string, entry *yaml.Node, typ reflect.Type) error {
	entry = resolveAlias(entry)
	scalar := entry.Kind == yaml.ScalarNode && entry.ShortTag() != "!!null"
	switch {
	case scalar && typ.Kind() == reflect.Slice:
		return fmt.Errorf("line %d: %s takes a list of what is granted, as in %s: [NAME]", entry.Line, key, key)
	case scalar && typ.Kind() == reflect.Int && (entry.ShortTag() != "!!int" || !isPlainNumber(entry.Value) || entry.Value == "0"):
		return fmt.Errorf("line %d: %s takes a whole number above 0, in decimal digits with no leading zero", entry.Line, key)
	case typ.Kind() == reflect.Map && entry.Kind != yaml.ScalarNode:
		return optionChecker{}.checkNode(entry)
	case typ.Kind() == reflect.Struct:
		return checkKeys(entry, typ)
	}
	return nil
}

func findKeyLine(mapping *yaml.Node, key string, defaultLine int) int {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0].Line
		}
	}
	return defaultLine
}

func (c Config) withDefaults() Config {
	c.Mode = cmp.Or(c.Mode, ModeIsolated)
	c.TimeoutMs = cmp.Or(c.TimeoutMs, defaultTimeoutMs)
	if c.Mode == ModeIsolated {
		c.MaxOutputBytes = cmp.Or(c.MaxOutputBytes, defaultMaxOutputBytes)
		c.MemoryMb = cmp.Or(c.MemoryMb, defaultMemoryMb)
		c.LockFile = cmp.Or(c.LockFile, defaultLockFile)
	}
	return c
}

func (c Config) validate() error {
	if c.Package == "" {
		return errors.New("a plugin needs a package")
	}
	if _, err := c.optionsJSON(); err != nil {
		return err
	}
	if err := checkRange("timeoutMs", c.TimeoutMs, 1, 3_600_000); err != nil {
		return err
	}
	switch c.Mode {
	case ModeTrusted:
		if c.MaxOutputBytes != 0 || c.MemoryMb != 0 || c.LockFile != "" || c.Integrity != "" || len(c.Permissions.Grants()) > 0 {
			return errors.New("a trusted plugin has no sandbox, so it takes only package, mode, options and timeoutMs")
		}
		return nil
	case ModeIsolated:
		_, err := deno.ParseSource(c.Package, c.Integrity)
		return cmp.Or(err, c.Permissions.Validate(),
			checkRange("maxOutputBytes", c.MaxOutputBytes, 1<<10, 256<<20), checkRange("memoryMb", c.MemoryMb, 16, 65536))
	}
	return fmt.Errorf("mode is %s or %s, not %q", ModeIsolated, ModeTrusted, c.Mode)
}

func checkRange(key string, n, minimum, maximum int) error {
	if n < minimum || n > maximum {
		return fmt.Errorf("%s must be from %d to %d, not %d", key, minimum, maximum, n)
	}
	return nil
}

func (c Config) optionsJSON() (json.RawMessage, error) {
	if c.Options == nil {
		return json.RawMessage("{}"), nil
	}
	options, err := json.Marshal(c.Options)
	if err != nil {
		return nil, fmt.Errorf("options must be representable as JSON: %w", err)
	}
	return options, nil
}

func (c Config) timeout() time.Duration { return time.Duration(c.TimeoutMs) * time.Millisecond }

func (c Config) resolveSandbox(opts Options) (deno.Sandbox, error) {
	source, err := deno.ParseSource(c.Package, c.Integrity)
	if err != nil {
		return deno.Sandbox{}, err
	}
	return deno.Sandbox{
		Source: source, Permissions: c.Permissions, LockFile: c.LockFile,
		Dir: opts.BaseDir, CacheDir: opts.CacheDir,
		Timeout: c.timeout(), MaxOutputBytes: c.MaxOutputBytes, MemoryMb: c.MemoryMb,
	}.Resolve()
}

// normalizeConfigs validates the entries, fills in their defaults, and adds the unlisted trusted plugins.
func normalizeConfigs(configs []Config, opts Options) ([]Config, error) {
	all := slices.Clone(configs)
	for _, p := range opts.Trusted {
		if !slices.ContainsFunc(configs, func(c Config) bool { return c.Mode == ModeTrusted && c.Package == p.Name() }) {
			all = append(all, Config{Package: p.Name(), Mode: ModeTrusted})
		}
	}
	for i := range all {
		all[i] = all[i].withDefaults()
		if err := all[i].validate(); err != nil {
			return nil, fmt.Errorf("plugin %d: %w", i+1, err)
		}
	}
	return all, nil
}
