package plugin_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

func TestTransformAstCannotBypassTheAllowList(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(
		f.writePlugin("a", `columns: ["lines.total", "lines.bad"], functions: { twice: (x) => 2 * x },
			transformAst(ast, script) { ast.fn.name = script.name === "bad" ? "open-output-file" : "twice" }`),
		f.writePlugin("b", `columns: ["public.lines.total"], transformAst: (ast) => ({ ...ast, args: [{ type: "ref", name: "$" + ast.fn.name }] })`),
	)
	check := func(name string) (*vet.Expr, vet.Problems) {
		return vet.Check("(double 1)", vet.Env{Names: vet.NewNames(set.Signatures()...), Transform: set.Transform(t.Context(), "public.lines", name)})
	}
	if e, problems := check("total"); problems != nil || !slices.Equal(e.Functions, []string{"twice"}) || e.Inputs[0].Name != "twice" {
		t.Errorf("got %+v, %v", e, problems)
	}
	if _, problems := check("bad"); len(problems) == 0 || problems[0].Stage != vet.StageAllowList {
		t.Errorf("got %v", problems)
	}
	if set.Transform(t.Context(), "public.airlines", "total") != nil || set.Fingerprint(nil, "public.lines", "total") == "" {
		t.Error("columns must select the scripts that are transformed")
	}
}

func TestTransformValueChains(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(
		f.writePlugin("a", `transformValue: (v, script) => v === 0 ? null : v === 1 ? undefined : v + " of " + script.table + "." + script.name`),
		f.writePlugin("b", `columns: ["t.c"], transformValue: (v) => [v]`),
	)
	for in, expected := range []value.Value{value.Null, plugin.Int(1), plugin.String("2 of t.c")} {
		got, err := f.replayUntilComplete(set, func(a *plugin.CallBatcher) (value.Value, error) {
			return a.TransformValue("t", "c", plugin.Int(int64(in)))
		})
		if err != nil || !value.Equal(got, plugin.List(expected)) || !set.TransformsValue("t", "c") {
			t.Errorf("%d became %s, %v", in, got, err)
		}
	}
}

func TestBeforeBatchRunsOnceABatch(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	batcher := f.openSet(f.writePlugin("p", `beforeBatch() { options.n = (options.n ?? 0) + 1 }, functions: { batches: (x) => options.n }`)).NewCallBatcher()
	for batch := range int64(3) {
		for round := range 2 {
			if _, err := batcher.Call("batches", makeIntValues(round)); !errors.Is(err, plugin.ErrPending) {
				t.Fatalf("got %v; expected ErrPending", err)
			}
			batcher.Flush(t.Context(), waitTimeout)
			if got, err := batcher.Call("batches", makeIntValues(round)); err != nil || !value.Equal(got, plugin.Int(batch+1)) {
				t.Errorf("batch %d saw %s, %v", batch+1, got, err)
			}
		}
		batcher.EndBatch()
	}
}

func sampleBatch() plugin.Batch {
	return plugin.Batch{ID: 1<<53 + 1, Rows: []plugin.RowChange{
		{Table: "public.lines", Key: json.RawMessage(`{"id":9007199254740993}`), Changed: map[string]value.Value{"total": parseNumber("0.1")}},
		{Table: "public.moves", Key: json.RawMessage(`{"id":2}`), Postings: []plugin.Posting{{Profile: "p", Account: "a", Delta: parseNumber("-1.5")}}},
	}}
}

func TestDeliver(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	config := f.writePlugin("p", `
		afterRow: (row) => Deno.writeTextFile("out", JSON.stringify(row) + "\n", { append: true }),
		afterBatch: (b) => Deno.writeTextFile("out", [b.id, b.part, b.rows.length].join(" "), { append: true })`)
	config.Permissions.Write = []string{"out"}
	set := f.openSet(config, f.writePlugin("no-hooks", ""))
	stored, err := sampleBatch().MarshalBinary()
	f.expectNoError(err)
	var batch plugin.Batch
	f.expectNoError(batch.UnmarshalBinary(stored))
	f.expectNoError(set.Deliver(t.Context(), "p", batch))
	expected := `{"table":"public.lines","key":{"id":"9007199254740993"},"changed":{"total":"0.1"},"postings":[]}
{"table":"public.moves","key":{"id":2},"changed":{},"postings":[{"profile":"p","account":"a","delta":"-1.5"}]}
9007199254740993 0 2`
	if got := f.readFile("out"); got != expected || !slices.Equal(set.Listeners(), []string{"p"}) {
		t.Errorf("got %s from %v", got, set.Listeners())
	}
	expectError(t, batch.UnmarshalBinary(stored[:20]), "decode plugin batch")
}

func TestLargeBatchIsDeliveredInParts(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `afterBatch(b) { (options.seen ??= []).push([b.part, b.rows.length]) }, functions: { seen: () => options.seen }`))
	row := plugin.RowChange{Changed: map[string]value.Value{"text": plugin.String(strings.Repeat("x", 1500_000))}}
	f.expectNoError(set.Deliver(t.Context(), "p", plugin.Batch{Rows: []plugin.RowChange{row, row, row}}))
	f.expectResult("((0 2) (1 1))", set, "seen")
}

func TestThrowingHookKillsTheWorker(t *testing.T) {
	t.Parallel()
	deliver := func(f *pluginFixture, set *plugin.Set) error { return set.Deliver(f.Context(), "p", sampleBatch()) }
	for hook, run := range map[string]func(*pluginFixture, *plugin.Set) error{
		"afterRow": deliver, "afterBatch": deliver,
		"beforeBatch": func(f *pluginFixture, set *plugin.Set) error { _, err := f.callFunction(set, "f"); return err },
		"transformAst": func(f *pluginFixture, set *plugin.Set) error {
			_, err := set.Transform(f.Context(), "t", "c")([]byte("{}"))
			return err
		},
		"transformValue": func(f *pluginFixture, set *plugin.Set) error {
			_, err := f.replayUntilComplete(set, func(a *plugin.CallBatcher) (value.Value, error) { return a.TransformValue("t", "c", value.Null) })
			return err
		},
	} {
		t.Run(hook, func(t *testing.T) {
			f := newPluginFixture(t)
			f.writeFile("state", "broken")
			config := f.writePlugin("p", `functions: { f: () => 1 }, async `+hook+`() { if (Deno.readTextFileSync("state")) throw new Error("boom") }`)
			config.Permissions.Read = []string{"state"}
			set := f.openSet(config)
			pid := set.Status()[0].PID
			expectFailure(t, run(f, set), "plugin p: "+hook+": boom")
			expectProcessExited(t, pid)
			f.writeFile("state", "")
			f.expectNoError(run(f, set))
			if status := set.Status()[0]; status.Restarts != 1 || status.State != plugin.StateRunning {
				t.Errorf("got %+v", status)
			}
		})
	}
}
