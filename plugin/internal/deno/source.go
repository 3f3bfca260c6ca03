package deno

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// Source is where a plugin's entry module comes from.
type Source struct {
	// Specifier is what the host imports.
	Specifier string
	// Path is the file of a local module, and "" for a remote one.
	Path string

	host string // that a remote module is imported from; Deno needs no import permission for npm
	hash []byte // that the module must have, if any
}

var exactVersion = lazyregexp.New(`^(npm|jsr):(@[\w.-]+/)?[\w.-]+@\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?(/[^\s]+)?$`)

// ParseSource reads a config entry's package and integrity.
func ParseSource(pkg, integrity string) (Source, error) {
	source := Source{Specifier: pkg}
	if integrity != "" {
		encoded, ok := strings.CutPrefix(integrity, "sha256-")
		hash, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || len(hash) != sha256.Size {
			return source, errors.New("integrity must be sha256- followed by the module's SHA-256 in base64")
		}
		source.hash = hash
	}
	switch scheme, _, _ := strings.Cut(pkg, ":"); {
	case strings.HasPrefix(pkg, "/") || strings.HasPrefix(pkg, "./") || strings.HasPrefix(pkg, "../"):
		source.Path = pkg
		return source, nil
	case scheme == "npm" || scheme == "jsr":
		return source.fromRegistry(scheme)
	case scheme == "file" || scheme == "http" || scheme == "https":
		return source.fromURL()
	}
	return source, errors.New("an isolated plugin's package starts with ./, /, file://, npm:, jsr:, https:// or http://; a Go plugin needs mode: trusted")
}

func (s Source) fromRegistry(scheme string) (Source, error) {
	if !exactVersion().MatchString(s.Specifier) {
		return s, fmt.Errorf("%s needs an exact version, as in %s:@scope/name@1.2.3", s.Specifier, scheme)
	}
	if s.hash != nil {
		return s, errors.New("integrity does not apply to npm: and jsr: packages, whose hashes are in the lockfile")
	}
	if scheme == "jsr" {
		registry, err := url.Parse(cmp.Or(os.Getenv("JSR_URL"), "https://jsr.io"))
		if err != nil {
			return s, errors.New("JSR_URL is not a URL")
		}
		s.host = hostAndPort(registry)
	}
	return s, nil
}

func (s Source) fromURL() (Source, error) {
	u, err := url.Parse(s.Specifier)
	switch {
	case err != nil:
		return s, fmt.Errorf("package is not a URL: %w", errors.Unwrap(err))
	case u.User != nil:
		return s, errors.New("a package's URL cannot hold a user or password; put a token in DENO_AUTH_TOKENS")
	case u.Scheme == "file" && (u.Host != "" || u.Path == ""):
		return s, errors.New("a file URL is absolute, as in file:///etc/pgsteel/rates.ts; write a relative path as ./rates.ts")
	case u.Scheme == "file":
		s.Path = u.Path
		return s, nil
	case u.Host == "":
		return s, errors.New("the package's URL has no host")
	case s.hash == nil:
		return s, errors.New("an http(s) package needs integrity: sha256- followed by the output of `openssl dgst -sha256 -binary MODULE | base64`")
	}
	s.host = hostAndPort(u)
	return s, nil
}

func hostAndPort(u *url.URL) string {
	if u.Scheme == "http" {
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
}

// verifyIntegrity checks the entry module's hash. For a remote module it checks the hash in the lockfile, which
// Deno enforces on the code that it runs.
func (s Source) verifyIntegrity(lock []byte) error {
	if s.Path != "" {
		code, err := os.ReadFile(s.Path)
		if err != nil {
			return err
		}
		hash := sha256.Sum256(code)
		return s.compareHash(hash[:])
	}
	if s.hash == nil {
		return nil
	}
	var pins struct{ Redirects, Remote map[string]string }
	if err := json.Unmarshal(lock, &pins); err != nil {
		return fmt.Errorf("the lockfile is not valid: %w", err)
	}
	address := s.Specifier
	for range len(pins.Redirects) {
		address = cmp.Or(pins.Redirects[address], address)
	}
	hash, err := hex.DecodeString(pins.Remote[address])
	if err != nil || len(hash) == 0 {
		return errors.New("the lockfile does not pin this URL; " + lockHint)
	}
	return s.compareHash(hash)
}

func (s Source) compareHash(hash []byte) error {
	if s.hash != nil && string(hash) != string(s.hash) {
		return fmt.Errorf("integrity does not match: the module has sha256-%s", base64.StdEncoding.EncodeToString(hash))
	}
	return nil
}
