package plugin_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

// waitTimeout bounds every wait for a result that the test expects.
const waitTimeout = time.Minute

// TestMain lets a plain `go test` find the Deno that `make test` installs.
func TestMain(m *testing.M) {
	tools, err := filepath.Abs("../.tools/deno/bin")
	if err == nil {
		err = os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+tools)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// pluginFixture is a directory of plugins, and the log of the service that runs them.
type pluginFixture struct {
	testing.TB
	opts plugin.Options

	mu     sync.Mutex
	logged strings.Builder
}

func newPluginFixture(t testing.TB) *pluginFixture {
	f := &pluginFixture{TB: t}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	f.expectNoError(err)
	f.opts = plugin.Options{
		BaseDir: dir, CacheDir: t.TempDir(), Logger: zerolog.New(f),
		Reserved: []vet.Signature{{Name: "round", MinArgs: 1, MaxArgs: 1}},
	}
	return f
}

func (f *pluginFixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.Write(line)
}

func (f *pluginFixture) readLog() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.String()
}

func (f *pluginFixture) expectNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *pluginFixture) path(name string) string { return filepath.Join(f.opts.BaseDir, name) }

func (f *pluginFixture) writeFile(name, content string) {
	f.Helper()
	f.expectNoError(os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	f.expectNoError(os.WriteFile(f.path(name), []byte(content), 0o700))
}

func (f *pluginFixture) readFile(name string) string {
	f.Helper()
	content, err := os.ReadFile(f.path(name))
	f.expectNoError(err)
	return string(content)
}

// writePlugin writes a plugin whose factory returns an object with the given members.
func (f *pluginFixture) writePlugin(name, plugins string) plugin.Config {
	f.writeFile(name+".js", fmt.Sprintf("export default (options, steel) => ({ name: %q, %s });", name, plugins))
	return plugin.Config{Package: "./" + name + ".js"}
}

func (f *pluginFixture) openSet(configs ...plugin.Config) *plugin.Set {
	f.Helper()
	set, err := plugin.Open(f.Context(), configs, f.opts)
	f.expectNoError(err)
	f.Cleanup(set.Close)
	return set
}

func (f *pluginFixture) expectOpenError(expected string, configs ...plugin.Config) {
	f.Helper()
	set, err := plugin.Open(f.Context(), configs, f.opts)
	set.Close()
	expectError(f, err, expected)
}

// replayUntilComplete repeats run until it has all its results, as the engine does.
func (f *pluginFixture) replayUntilComplete(set *plugin.Set, run func(*plugin.CallBatcher) (value.Value, error)) (value.Value, error) {
	f.Helper()
	batcher := set.NewCallBatcher()
	for {
		result, err := run(batcher)
		if !errors.Is(err, plugin.ErrPending) {
			return result, err
		}
		if !batcher.Flush(f.Context(), waitTimeout) {
			f.Fatal("Flush timed out with no result")
		}
	}
}

func (f *pluginFixture) callFunction(set *plugin.Set, function string, args ...value.Value) (value.Value, error) {
	f.Helper()
	return f.replayUntilComplete(set, func(a *plugin.CallBatcher) (value.Value, error) { return a.Call(function, args) })
}

// expectResult checks a call's result, as Steel prints it.
func (f *pluginFixture) expectResult(expected string, set *plugin.Set, function string, args ...value.Value) {
	f.Helper()
	got, err := f.callFunction(set, function, args...)
	if err != nil || got.String() != expected {
		f.Fatalf("%s%v = %s, %v; expected %s", function, args, got, err, expected)
	}
}

func (f *pluginFixture) expectCallFailure(expected string, set *plugin.Set, function string, args ...value.Value) {
	f.Helper()
	_, err := f.callFunction(set, function, args...)
	expectFailure(f, err, expected)
}

func (f *pluginFixture) waitUntil(description string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("timed out waiting until %s", description)
		}
	}
}

func (f *pluginFixture) waitForLog(text string) {
	f.Helper()
	f.waitUntil("the log has "+text, func() bool { return strings.Contains(f.readLog(), text) })
}

func expectError(t testing.TB, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("got error %v; expected one with %q", err, expected)
	}
}

func expectFailure(t testing.TB, err error, expected string) {
	t.Helper()
	expectError(t, err, expected)
	if _, ok := errors.AsType[*plugin.Failure](err); !ok {
		t.Fatalf("%v is not a *Failure", err)
	}
}

func expectProcessExited(t testing.TB, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, 0); pid <= 0 || !errors.Is(err, syscall.ESRCH) {
		t.Fatalf("worker %d is still running: %v", pid, err)
	}
}

func parseNumber(text string) value.Value {
	v, ok := value.ParseNumber(text)
	if !ok {
		panic(text)
	}
	return v
}

func makeIntValues(ns ...int) []value.Value {
	args := make([]value.Value, len(ns))
	for i, n := range ns {
		args[i] = value.Int(int64(n))
	}
	return args
}
