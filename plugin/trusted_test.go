package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/plugin"
)

type goPlugin func(options json.RawMessage) plugin.Definition

func (goPlugin) Name() string { return "go" }

func (p goPlugin) Open(_ context.Context, options json.RawMessage) (plugin.Definition, error) {
	return p(options), nil
}

func (f *pluginFixture) setTrustedPlugin(p goPlugin) { f.opts.Trusted = []plugin.Plugin{p} }

func TestTrustedPlugin(t *testing.T) {
	t.Setenv("PGSTEEL_DENO", "/nonexistent/deno")
	f := newPluginFixture(t)
	var events []string
	record := func(event string) { events = append(events, event) }
	f.setTrustedPlugin(func(options json.RawMessage) plugin.Definition {
		return plugin.Definition{
			Functions:   map[string]plugin.Function{"options": {Call: func([]plugin.Value) (plugin.Value, error) { return plugin.String(string(options)), nil }}},
			BeforeBatch: func(context.Context) error { record("before"); return nil },
			TransformAST: func(_ context.Context, ast []byte, at plugin.Script) ([]byte, error) {
				return append(ast, at.Name...), nil
			},
			TransformValue: func(v plugin.Value, _ plugin.Script) (plugin.Value, error) { return plugin.List(v), nil },
			AfterRow:       func(_ context.Context, row plugin.RowChange) error { record(row.Table); return nil },
			AfterBatch:     func(context.Context, plugin.Batch) error { record("after"); return nil },
		}
	})
	set := f.openSet(plugin.Config{Package: "go", Mode: plugin.ModeTrusted, Options: map[string]any{"a": 1}})
	batcher := set.NewCallBatcher()
	for range 2 {
		options, err := batcher.Call("options", nil)
		f.expectNoError(err)
		if v, err := batcher.TransformValue("t", "c", options); err != nil || v.String() != `("{\"a\":1}")` {
			t.Errorf("got %s, %v", v, err)
		}
		batcher.EndBatch()
	}
	ast, err := set.Transform(t.Context(), "t", "c")([]byte("ab"))
	f.expectNoError(errors.Join(err, set.Deliver(t.Context(), "go", sampleBatch())))
	if string(ast) != "abc" || !slices.Equal(events, []string{"before", "before", "public.lines", "public.moves", "after"}) {
		t.Errorf("got %s and %v", ast, events)
	}
	unlisted := f.openSet()
	f.expectResult(`"{}"`, unlisted, "options")
	if unlisted.Fingerprint(nil, "t", "c") == set.Fingerprint(nil, "t", "c") {
		t.Error("the options must be in the fingerprint")
	}
	expectError(t, set.Cancel("go"), "has no worker")
	f.expectOpenError("no trusted plugin of that name", plugin.Config{Package: "./rates.ts", Mode: plugin.ModeTrusted})
}

func TestTrustedPanicsAreRecovered(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.setTrustedPlugin(func(json.RawMessage) plugin.Definition { panic("at once") })
	f.expectOpenError("open: panic: at once")
	f.setTrustedPlugin(func(json.RawMessage) plugin.Definition {
		return plugin.Definition{
			Version:        "1",
			Functions:      map[string]plugin.Function{"first": {MaxArgs: 1, Call: func(args []plugin.Value) (plugin.Value, error) { return args[0], nil }}},
			TransformAST:   func(context.Context, []byte, plugin.Script) ([]byte, error) { panic("boom") },
			TransformValue: func(plugin.Value, plugin.Script) (plugin.Value, error) { panic("boom") },
			AfterBatch:     func(ctx context.Context, _ plugin.Batch) error { <-ctx.Done(); panic(ctx.Err()) },
		}
	})
	set := f.openSet(plugin.Config{Package: "go", Mode: plugin.ModeTrusted, TimeoutMs: 1})
	f.expectCallFailure("plugin go: first: panic: runtime error: index out of range", set, "first")
	f.waitForLog("trusted_test.go")
	_, err := set.Transform(t.Context(), "t", "c")(nil)
	expectFailure(t, err, "transformAst: panic: boom")
	_, err = set.NewCallBatcher().TransformValue("t", "c", plugin.Int(1))
	expectFailure(t, err, "transformValue: panic: boom")
	expectFailure(t, set.Deliver(t.Context(), "go", plugin.Batch{}), "afterBatch: panic: context deadline exceeded")
	f.expectResult("1", set, "first", plugin.Int(1))
}
