package deno

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // for the host script
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pgsteel/pgsteel/plugin/internal/wire"
)

//go:embed host.ts
var hostScript string

const (
	fetchTimeout  = 5 * time.Minute
	fetchMemoryMb = 1024
	lockHint      = "run `pgsteel plugin lock`"

	hostName = "host.ts"
	lockName = "deno.lock"
)

// Launcher starts workers for a plugin whose modules have been fetched.
type Launcher struct {
	Sandbox
	program   string
	lock      []byte // nil if there is no lockfile, and so nothing remote may be imported
	home      string // Deno's cache, with the host script and a copy of the lockfile
	temporary bool
}

// Prepare checks the plugin's integrity, and fetches what the lockfile pins unless it is cached.
func (s Sandbox) Prepare(ctx context.Context) (*Launcher, error) {
	l, err := s.newLauncher()
	if err != nil {
		return nil, err
	}
	if l.lock == nil && s.Source.Path == "" {
		return nil, fmt.Errorf("a remote plugin needs the lockfile %s; %s", s.LockFile, lockHint)
	}
	if err := s.Source.verifyIntegrity(l.lock); err != nil {
		return nil, err
	}
	err = l.populateHome(l.createCacheDirectory())
	if err == nil {
		err = l.fetchModules(ctx, l.pinFlags()...)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Lock adds the plugin's remote modules to the lockfile, and returns its path, or "" if there is
// nothing to pin.
func (s Sandbox) Lock(ctx context.Context) (string, error) {
	l, err := s.newLauncher()
	if err != nil {
		return "", err
	}
	defer l.Close()
	if err := l.populateHome(""); err != nil {
		return "", err
	}
	if err := l.fetchModules(ctx, "--lock="+filepath.Join(l.home, lockName), "--frozen=false"); err != nil {
		return "", err
	}
	lock, err := readIfPresent(filepath.Join(l.home, lockName))
	if err == nil {
		err = s.Source.verifyIntegrity(lock)
	}
	if err != nil || lock == nil {
		return "", err
	}
	return s.LockFile, ReplaceFile(s.LockFile, lock)
}

func (s Sandbox) newLauncher() (l *Launcher, err error) {
	l = &Launcher{Sandbox: s}
	l.program, err = findDeno()
	if err != nil {
		return nil, err
	}
	l.lock, err = readIfPresent(s.LockFile)
	return l, err
}

// Identity covers what a plugin's results can depend on, other than files and options.
func (l *Launcher) Identity() string {
	parts := inheritEnv(l.Permissions.Env...)
	if l.Source.Path == "" {
		parts = append(parts, l.Source.Specifier)
	}
	return fmt.Sprintf("%q", parts)
}

// Close removes the launcher's files, unless they are cached for the next start.
func (l *Launcher) Close() {
	if l.temporary {
		_ = os.RemoveAll(l.home) // at worst it stays among the temporary files
	}
}

// GetCacheDirectory returns configured, or else the default, which is "" for a user with no cache directory.
func GetCacheDirectory(configured string) string {
	base, err := os.UserCacheDir()
	if configured != "" || err != nil {
		return configured
	}
	return filepath.Join(base, "pgsteel", "plugins")
}

// createCacheDirectory creates the persistent directory for this plugin and lockfile. It returns "" if the user
// has no writable cache directory, as in many containers.
func (l *Launcher) createCacheDirectory() string {
	cache := GetCacheDirectory(l.CacheDir)
	if cache == "" {
		return ""
	}
	key := hostScript
	if l.lock != nil {
		key += l.Source.Specifier + string(l.lock)
	}
	home, err := filepath.Abs(filepath.Join(cache, fmt.Sprintf("%.12x", sha256.Sum256([]byte(key)))))
	if err != nil || os.MkdirAll(home, 0o700) != nil {
		return ""
	}
	return home
}

// populateHome writes the launcher's files to home, or to a temporary directory if home is "".
func (l *Launcher) populateHome(home string) (err error) {
	l.home, l.temporary = home, home == ""
	if l.temporary {
		l.home, err = os.MkdirTemp("", "pgsteel-plugin-")
		if err != nil {
			return err
		}
	}
	// With no permission at all, a plugin could fill the disk through web storage and through Deno's module analysis
	// databases. Deno disables each if its path is occupied by an entry of the wrong type.
	files := map[string][]byte{hostName: []byte(hostScript), "location_data": nil}
	if l.lock != nil {
		files[lockName] = l.lock
	}
	for name, content := range files {
		err = errors.Join(err, ReplaceFile(filepath.Join(l.home, name), content))
	}
	for _, database := range []string{"dep_analysis_cache_v2", "node_analysis_cache_v2"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(l.home, database), 0o700))
	}
	return err
}

// moduleFlags prevents an enclosing project's configuration from changing module resolution.
func moduleFlags() []string { return []string{"--quiet", "--no-config", "--node-modules-dir=none"} }

func (l *Launcher) denoEnv() []string {
	return []string{
		"DENO_DIR=" + l.home, "HOME=" + l.home, "NO_COLOR=1",
		"DENO_NO_UPDATE_CHECK=1", "DENO_NO_PACKAGE_JSON=1", "DENO_TLS_CA_STORE=mozilla,system",
	}
}

// pinFlags allows only the remote modules that the lockfile pins.
func (l *Launcher) pinFlags() []string {
	if l.lock == nil {
		return []string{"--no-lock", "--no-remote", "--no-npm"}
	}
	return []string{"--lock=" + filepath.Join(l.home, lockName), "--frozen"}
}

// fetchModules downloads the plugin's module graph, and compiles its TypeScript, for the worker could not
// cache either. It runs none of it, so it may have the service's environment, with its proxies.
func (l *Launcher) fetchModules(ctx context.Context, lockFlags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	// This command ignores --deny-import, and only an explicit list overrides Deno's default hosts.
	imports := "--allow-import=" + cmp.Or(strings.Join(l.Permissions.Import, ","), "none.invalid")
	args := slices.Concat([]string{"cache"}, moduleFlags(), lockFlags, []string{imports, filepath.Join(l.home, hostName), l.Source.Specifier})
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, l.program, args...)
	cmd.Dir = l.Dir
	cmd.Env = append(os.Environ(), l.denoEnv()...)
	cmd.Stderr = &output
	err := cmd.Start()
	if err == nil {
		// A plugin can import a file of any size. This fails only if the process is already done.
		_ = setResourceLimits(cmd.Process.Pid, fetchMemoryMb, true)
		err = cmd.Wait()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("load its modules: %w", context.Cause(ctx))
	case strings.Contains(output.String(), "lockfile is out of date"):
		return fmt.Errorf("%s does not pin all that the plugin imports; %s", l.LockFile, lockHint)
	}
	return fmt.Errorf("load its modules: %s", cmp.Or(wire.SanitizeError(strings.TrimPrefix(output.String(), "error: ")), err.Error()))
}

func (l *Launcher) buildCommand() *exec.Cmd {
	args := slices.Concat([]string{"run"}, moduleFlags(), l.pinFlags(), []string{
		"--no-prompt", "--no-code-cache", "--cached-only",
		fmt.Sprintf("--v8-flags=--max-old-space-size=%d,--max-semi-space-size=%d", l.MemoryMb, semiSpaceMb),
	})
	for _, c := range l.effectivePermissions().capabilities() {
		args = append(args, c.formatFlag())
	}
	cmd := exec.Command(l.program, append(args, filepath.Join(l.home, hostName))...)
	cmd.Dir = l.Dir
	// Deno keys cached packages by their registry's address. The Cache API writes to TMPDIR.
	cmd.Env = slices.Concat(l.denoEnv(), []string{"TMPDIR=" + os.DevNull, "TZ=UTC"},
		inheritEnv("NPM_CONFIG_REGISTRY", "JSR_URL"), inheritEnv(l.Permissions.Env...))
	if len(l.Permissions.Run) > 0 {
		cmd.Env = append(cmd.Env, inheritEnv("PATH")...)
	}
	return cmd
}

func inheritEnv(names ...string) []string {
	var env []string
	for _, name := range names {
		if setting, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+setting)
		}
	}
	return env
}

func readIfPresent(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// ReplaceFile writes a file atomically.
func ReplaceFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == string(content) {
		return nil
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".pgsteel-")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Chmod(0o644), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
