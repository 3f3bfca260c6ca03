// Package deno runs one plugin in a sandboxed Deno process, and exchanges requests with it.
//
// Remote modules are fetched beforehand by a process that runs none of their code, so the worker
// never needs the network. The worker's entry module is host.ts, which imports the plugin
// dynamically: Deno exempts an entry module's static imports from the read permission.
//
// The protocol is a JSON object a line. The host first sends {"v":1,"id":0,"result":null}. Each
// request {"v":1,"id":N,"op":OP,"body":BODY} gets one or more {"v":1,"id":N,"result":RESULT}, or
// {"v":1,"id":N,"error":TEXT}. The plugin shares the host's process, so no reply is trusted.
package deno

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// Permissions lists what a plugin may do. All else is denied.
type Permissions struct {
	Read   []string `yaml:"read"`
	Write  []string `yaml:"write"`
	Env    []string `yaml:"env"`
	Net    []string `yaml:"net"`
	Import []string `yaml:"import"`
	Run    []string `yaml:"run"`
	FFI    []string `yaml:"ffi"`
	Sys    []string `yaml:"sys"`
}

// capability is one kind of permission, named as in Deno's flags.
type capability struct {
	name, verb string
	granted    []string
}

func (p Permissions) capabilities() []capability {
	return []capability{
		{"read", "read", p.Read},
		{"write", "write", p.Write},
		{"env", "read the variable", p.Env},
		{"net", "use the network address", p.Net},
		{"import", "import from", p.Import},
		{"run", "run, unconfined,", p.Run},
		{"ffi", "load, unconfined,", p.FFI},
		{"sys", "ask the system for", p.Sys},
	}
}

// allowsNativeCode reports whether the plugin may run native code, which Deno's permissions do not restrict.
func (p Permissions) allowsNativeCode() bool { return len(p.Run) > 0 || len(p.FFI) > 0 }

// Grants returns a description of each grant.
func (p Permissions) Grants() []string {
	grants := []string{}
	for _, c := range p.capabilities() {
		for _, grant := range c.granted {
			grants = append(grants, c.verb+" "+grant)
		}
	}
	return grants
}

var variableName = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Validate rejects the grants that Deno would interpret more broadly than they are written.
func (p Permissions) Validate() error {
	for _, c := range p.capabilities() {
		for _, grant := range c.granted {
			switch {
			case strings.TrimSpace(grant) == "":
				return fmt.Errorf("permissions.%s has an empty entry", c.name)
			case strings.Contains(grant, ","):
				return fmt.Errorf("permissions.%s: %q has a comma, which would split it in two", c.name, grant)
			case c.name == "env" && !variableName().MatchString(grant):
				return fmt.Errorf("permissions.env: %q is not the name of one variable", grant)
			case (c.name == "net" || c.name == "import") && strings.Contains(grant, "://"):
				return fmt.Errorf("permissions.%s takes a host and port, such as api.example.com:443, not a URL", c.name)
			}
		}
	}
	return nil
}

// Sandbox describes a plugin, its permissions and its resource limits.
type Sandbox struct {
	Source      Source
	Permissions Permissions
	LockFile    string
	// Dir is the worker's directory, and where relative paths start.
	Dir string
	// CacheDir keeps fetched modules. Empty means a directory in the user's cache.
	CacheDir       string
	Timeout        time.Duration
	MaxOutputBytes int
	MemoryMb       int
}

// Resolve makes every path absolute, and adds the import permission that the source needs.
func (s Sandbox) Resolve() (_ Sandbox, err error) {
	s.Dir, err = filepath.Abs(s.Dir)
	if err != nil {
		return s, err
	}
	s.LockFile = s.resolvePath(s.LockFile)
	for _, paths := range []*[]string{&s.Permissions.Read, &s.Permissions.Write, &s.Permissions.FFI} {
		*paths = slices.Clone(*paths)
		for i, path := range *paths {
			(*paths)[i] = s.resolvePath(path)
		}
	}
	if s.Source.Path != "" {
		s.Source.Path = s.resolvePath(s.Source.Path)
		s.Source.Specifier = (&url.URL{Scheme: "file", Path: s.Source.Path}).String()
	}
	if host := s.Source.host; host != "" && !slices.Contains(s.Permissions.Import, host) {
		s.Permissions.Import = slices.Concat(s.Permissions.Import, []string{host})
	}
	return s, s.effectivePermissions().Validate()
}

func (s Sandbox) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.Dir, path)
}

// effectivePermissions adds the plugin's own module to what it may read.
func (s Sandbox) effectivePermissions() Permissions {
	p := s.Permissions
	if s.Source.Path != "" {
		p.Read = slices.Concat(p.Read, []string{s.Source.Path})
	}
	return p
}

// formatFlag explicitly denies a capability with no grants, since some capabilities have defaults.
func (c capability) formatFlag() string {
	if len(c.granted) == 0 {
		return "--deny-" + c.name
	}
	return "--allow-" + c.name + "=" + strings.Join(c.granted, ",")
}

// ErrMissing reports that Deno is not installed.
var ErrMissing = errors.New("isolated plugins need Deno 2.8 or later: install it (https://deno.com) and put it on PATH, or set PGSTEEL_DENO to the program")

func findDeno() (string, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("PGSTEEL_DENO"), "deno"))
	if err != nil {
		return "", fmt.Errorf("%w (%w)", ErrMissing, err)
	}
	return filepath.Abs(program)
}
