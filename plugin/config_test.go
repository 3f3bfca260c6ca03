package plugin_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/pgsteel/pgsteel/plugin"
)

func parseConfigs(text string) ([]plugin.Config, error) {
	var file struct{ Plugins []plugin.Config }
	err := yaml.Unmarshal([]byte(text), &file)
	return file.Plugins, err
}

func TestInvalidConfigIsRejected(t *testing.T) {
	const head = "plugins:\n  - package: ./a.ts\n    "
	for _, c := range []struct{ yaml, expected string }{
		{head + "timeout: 5", `line 3: unknown key "timeout"`},
		{head + "permissions:\n      raed:\n        - ./x", `line 4: unknown key "raed"`},
		{head + "permissions: {net: true}", "line 3: net takes a list"},
		{head + "permissions: all", "line 3"},
		{head + "permissions: {read: ['a,/']}", "has a comma"},
		{head + "permissions: {read: ['']}", "empty entry"},
		{head + "permissions: {env: ['*']}", "not the name of one variable"},
		{head + "permissions: {net: ['https://example.com']}", "not a URL"},
		{head + "mode: sandboxed", "mode is isolated or trusted"},
		{head + "timeoutMs: 0", "line 3: timeoutMs takes a whole number above 0"},
		{head + "timeoutMs: 5s", "line 3: timeoutMs takes a whole number"},
		{head + "timeoutMs: -1", "timeoutMs must be from 1"},
		{head + "memoryMb: 1", "memoryMb must be from 16"},
		{head + "maxOutputBytes: 10", "maxOutputBytes must be from 1024"},
		{head + "integrity: md5-abc", "integrity must be sha256-"},
		{head + "mode: trusted\n    permissions: {read: [x]}", "a trusted plugin has no sandbox"},
		{"plugins: [{mode: isolated}]", "needs a package"},
		{"plugins: [[a]]", "a plugin is a package name or a mapping"},
		{"plugins: [rates]", "a Go plugin needs mode: trusted"},
		{"plugins: [--allow-all]", "package starts with"},
		{"plugins: ['npm:left-pad']", "needs an exact version"},
		{"plugins: ['npm:left-pad@^1.3.0']", "needs an exact version"},
		{"plugins: ['jsr:@a/b@1']", "needs an exact version"},
		{"plugins: ['https://example.com/a.ts']", "needs integrity"},
		{"plugins: ['https://me:secret@example.com/a.ts']", "cannot hold a user or password"},
		{"plugins: ['file://./a.ts']", "a file URL is absolute"},
	} {
		t.Run(c.expected, func(t *testing.T) {
			_, err := parseConfigs(c.yaml)
			expectError(t, err, c.expected)
		})
	}
}

func TestDescribeNeedsNoDeno(t *testing.T) {
	t.Setenv("PGSTEEL_DENO", "/nonexistent/deno")
	t.Setenv("JSR_URL", "")
	f := newPluginFixture(t)
	configs, err := parseConfigs("\ufeffplugins:\r\n- jsr:@a/b@1.0.0\r\n- &r {package: ./r.ts, memoryMb: 64, permissions: {read: [r.json], env: [A]}}\r\n- {<<: *r, package: ./s.ts}\r\n")
	f.expectNoError(err)
	got, err := plugin.Describe(configs, f.opts)
	f.expectNoError(err)
	expected := plugin.Status{
		Package: "jsr:@a/b@1.0.0", Mode: "isolated", State: "configured", Permissions: []string{"import from jsr.io:443"},
		TimeoutMs: 5000, MaxOutputBytes: 4 << 20, MemoryMb: 128,
	}
	if !reflect.DeepEqual(got[0], expected) {
		t.Errorf("the shorthand gave %+v", got[0])
	}
	for _, status := range got[1:] {
		if status.MemoryMb != 64 || !slices.Equal(status.Permissions, []string{"read " + f.path("r.json"), "read the variable A"}) {
			t.Errorf("got %+v", status)
		}
	}
	f.expectOpenError("install it (https://deno.com) and put it on PATH, or set PGSTEEL_DENO", f.writePlugin("p", ""))
}

func TestNoPlugins(t *testing.T) {
	t.Setenv("PGSTEEL_DENO", "/nonexistent/deno")
	set := newPluginFixture(t).openSet()
	batcher := set.NewCallBatcher()
	v, err := batcher.TransformValue("t", "c", plugin.Int(1))
	if set != nil || err != nil || v.String() != "1" || batcher.Flush(t.Context(), waitTimeout) || set.Refresh(t.Context()) ||
		set.Signatures() != nil || set.Transform(t.Context(), "t", "c") != nil || set.TransformsValue("t", "c") ||
		set.Fingerprint([]string{"f"}, "t", "c") != "" || set.Listeners() != nil || set.Status() != nil || set.Cancel("") != nil {
		t.Error("the empty set is not empty")
	}
	_, err = batcher.Call("f", nil)
	for _, err := range []error{err, set.Cancel("p"), set.Deliver(t.Context(), "p", plugin.Batch{})} {
		if !errors.Is(err, plugin.ErrUnknown) {
			t.Errorf("got %v; expected ErrUnknown", err)
		}
	}
	batcher.EndBatch()
}

func TestCheckReportsEveryPlugin(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	good := f.writePlugin("good", `functions: { f: (a) => a }, afterRow() {}`)
	got, err := plugin.Check(t.Context(), []plugin.Config{{Package: "./missing.ts"}, good}, f.opts)
	f.expectNoError(err)
	if got[0].State != plugin.StateFailed || got[0].Error == "" || got[1].Name != "good" || got[1].State != plugin.StateRunning ||
		!slices.Equal(got[1].Hooks, []string{"afterRow"}) || !slices.Equal(got[1].Functions, []plugin.FunctionInfo{{Name: "f", MinArgs: 1, MaxArgs: 1}}) {
		t.Errorf("got %+v", got)
	}
	expectProcessExited(t, got[1].PID)
}
