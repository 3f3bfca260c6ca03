package plugin_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
)

// runBatch calls f on each row as one batch, checks that it doubled them, and returns the failed rows.
func runBatch(t testing.TB, batcher *plugin.CallBatcher, rows []int) (failed []int) {
	defer batcher.EndBatch()
	for _, row := range rows {
		if _, err := batcher.Call("f", makeIntValues(row)); !errors.Is(err, plugin.ErrPending) {
			t.Errorf("row %d: got %v; expected ErrPending", row, err)
		}
	}
	batcher.Flush(t.Context(), waitTimeout)
	for _, row := range rows {
		got, err := batcher.Call("f", makeIntValues(row))
		if _, ok := errors.AsType[*plugin.Failure](err); ok {
			failed = append(failed, row)
		} else if n, _ := got.Int64(); err != nil || n != 2*int64(row) {
			t.Errorf("row %d: got %s, %v", row, got, err)
		}
	}
	return failed
}

func makeRange(n int) []int {
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func TestFailingCallDoesNotAffectOthers(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]string{
		"throws": "throw 1", "exits": "Deno.exit(3)", "hangs": "for (;;);", "exceeds maxOutputBytes": "return 'x'.repeat(5 << 20)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newPluginFixture(t)
			config := f.writePlugin("p", `functions: { f(n) { if (n === 500) { `+code+` } return 2 * n } }`)
			config.TimeoutMs = shortTimeoutMs
			if failed := runBatch(t, f.openSet(config).NewCallBatcher(), makeRange(1000)); len(failed) != 1 || failed[0] != 500 {
				t.Errorf("these failed: %v", failed)
			}
		})
	}
}

func TestCrashingCallsDoNotStarveOthers(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	batcher := f.openSet(f.writePlugin("p", `functions: { f: (n) => n < 3 ? Deno.exit(3) : 2 * n }`)).NewCallBatcher()
	if failed := runBatch(t, batcher, runBatch(t, batcher, makeRange(100))); len(failed) != 3 || failed[2] != 2 {
		t.Errorf("these failed twice: %v", failed)
	}
}

func TestLimitsAreForEachCall(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	config := f.writePlugin("p", `functions: { async f(n) { if (n % 100 === 0) await new Promise((r) => setTimeout(r, 200)); return 2 * n } }`)
	config.TimeoutMs, config.MaxOutputBytes = shortTimeoutMs, 1024
	set := f.openSet(config)
	if failed := runBatch(t, set.NewCallBatcher(), makeRange(1000)); failed != nil || set.Status()[0].Restarts != 0 {
		t.Errorf("these failed: %v; %+v", failed, set.Status())
	}
}

func TestLargeBatches(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: { size: (n, text) => text.length, flood: (n) => "x".repeat(3 << 20) }`))
	text := plugin.String(strings.Repeat("x", 900_000))
	batcher := set.NewCallBatcher()
	for n := range int64(12) {
		_, _ = batcher.Call("size", []value.Value{plugin.Int(n), text})
	}
	for n := range 12 {
		_, _ = batcher.Call("flood", makeIntValues(n))
	}
	batcher.Flush(t.Context(), waitTimeout)
	if got, err := batcher.Call("size", []value.Value{plugin.Int(11), text}); err != nil || got.String() != "900000" {
		t.Errorf("got %s, %v", got, err)
	}
	_, err := batcher.Call("flood", makeIntValues(11))
	expectFailure(t, err, "exceed the total size limit")
	_, err = f.callFunction(set, "flood", makeIntValues(11)...)
	f.expectNoError(err)
}

// writeBlockingPlugin writes a plugin whose function slow returns once the file "unblock" exists.
func (f *pluginFixture) writeBlockingPlugin() plugin.Config {
	config := f.writePlugin("slow", `functions: { async slow(n) {
		console.log("waiting");
		while (!await Deno.stat("unblock").catch(() => false)) await new Promise((r) => setTimeout(r, 5));
		return n + 1;
	} }`)
	config.TimeoutMs = 60_000
	config.Permissions.Read = []string{"unblock"}
	return config
}

func TestSlowPluginDoesNotBlockOthers(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writeBlockingPlugin(), f.writePlugin("p", `functions: { f: (n) => 2 * n }`))
	batcher := set.NewCallBatcher()
	_, _ = batcher.Call("slow", makeIntValues(1))
	if batcher.Flush(t.Context(), 0) {
		t.Fatal("Flush reported a result while the call was blocked")
	}
	batcher.EndBatch()
	if failed := runBatch(t, batcher, makeRange(10)); failed != nil {
		t.Errorf("these failed: %v", failed)
	}
	f.writeFile("unblock", "")
	f.waitUntil("a later batch has the result", func() bool {
		defer batcher.EndBatch()
		got, err := batcher.Call("slow", makeIntValues(1))
		return err == nil && got.String() == "2"
	})
	if _, err := batcher.Call("slow", makeIntValues(1)); !errors.Is(err, plugin.ErrPending) {
		t.Errorf("the used result was not evicted: %v", err)
	}
}

func TestNestedCallsCompleteWithZeroTimeout(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	batcher := f.openSet(f.writePlugin("p", `functions: { next: (n) => new Promise((r) => setTimeout(r, 2, n + 1)) }`)).NewCallBatcher()
	f.waitUntil("40 nested calls complete", func() bool {
		defer batcher.EndBatch()
		v := plugin.Int(0)
		err := error(nil)
		for i := 0; i < 40 && err == nil; i++ {
			v, err = batcher.Call("next", []value.Value{v})
		}
		batcher.Flush(t.Context(), 0)
		return err == nil && v.String() == "40"
	})
}

func TestCallBatchersShareAWorker(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `beforeBatch() {}, functions: { f: (n) => 2 * n }`))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for batcher, n := set.NewCallBatcher(), 1; n < 20; n++ {
				if failed := runBatch(t, batcher, makeRange(n)); failed != nil || set.Refresh(t.Context()) || set.Status()[0].Restarts > 0 {
					t.Errorf("these failed: %v", failed)
				}
			}
		})
	}
	group.Wait()
}

func TestCancelAndClose(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writeBlockingPlugin())
	interrupt := func(nth int, stop func()) {
		batcher := set.NewCallBatcher()
		_, _ = batcher.Call("slow", makeIntValues(1))
		_, _ = batcher.Call("slow", makeIntValues(2))
		batcher.Flush(t.Context(), 0)
		f.waitUntil("the call is in progress", func() bool { return strings.Count(f.readLog(), "waiting") == nth })
		pid := set.Status()[0].PID
		stop()
		expectProcessExited(t, pid)
		_, _ = batcher.Call("slow", makeIntValues(2))
		batcher.Flush(t.Context(), waitTimeout)
		if _, err := batcher.Call("slow", makeIntValues(2)); !errors.Is(err, plugin.ErrCancelled) {
			t.Errorf("got %v; expected ErrCancelled", err)
		}
	}
	interrupt(1, func() { f.expectNoError(set.Cancel("slow")) })
	if status := set.Status()[0]; status.State != plugin.StateStopped || status.Error != "cancelled" {
		t.Errorf("got %+v", status)
	}
	f.writeFile("unblock", "")
	f.expectResult("2", set, "slow", makeIntValues(1)...)
	f.expectNoError(os.Remove(f.path("unblock")))
	interrupt(3, set.Close)
	f.expectCallFailure("cancelled", set, "slow", makeIntValues(1)...)
}

func TestContextCancellationKillsAHook(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `afterBatch() { console.log("spinning"); for (;;); }`))
	pid := set.Status()[0].PID
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- set.Deliver(ctx, "p", plugin.Batch{}) }()
	f.waitForLog("spinning")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	expectProcessExited(t, pid)
}

func TestRestartsBackOff(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: { f: (n) => n || Deno.exit(3) }`))
	for _, delay := range []string{"0s", "25ms", "50ms"} {
		f.expectCallFailure("exit status 3", set, "f", makeIntValues(0)...)
		f.waitForLog(`"restartAfter":"` + delay)
	}
	f.expectResult("1", set, "f", makeIntValues(1)...)
	f.expectCallFailure("exit status 3", set, "f", makeIntValues(0)...)
	if strings.Count(f.readLog(), `"restartAfter":"0s"`) != 2 {
		t.Errorf("success must reset the backoff:\n%s", f.readLog())
	}
}

// BenchmarkIsolatedCall is the whole cost of one call in a batch of 1,000: queueing, sending and replaying it.
func BenchmarkIsolatedCall(b *testing.B) {
	for name, scale := range map[string]int{"integer": 0, "decimal": 2} {
		b.Run(name, func(b *testing.B) {
			f := newPluginFixture(b)
			batcher := f.openSet(f.writePlugin("p", `functions: { f: (x) => x }`)).NewCallBatcher()
			args := make([]value.Value, 1)
			for b.Loop() {
				for replay := range 2 {
					for row := range int64(1000) {
						args[0] = value.Decimal(row, scale)
						if _, err := batcher.Call("f", args); replay == 1 && err != nil {
							b.Fatal(err)
						}
					}
					batcher.Flush(b.Context(), waitTimeout)
				}
				batcher.EndBatch()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/1000, "ns/call")
		})
	}
}
