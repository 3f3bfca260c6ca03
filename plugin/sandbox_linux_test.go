package plugin_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/plugin"
)

func TestMemoryOutsideTheHeapIsCapped(t *testing.T) {
	t.Parallel()
	for name, allocate := range map[string]string{
		"buffers":     `new Uint8Array(16 << 20).fill(1)`,
		"blobs":       `new Blob([new Uint8Array(16 << 20)])`,
		"WebAssembly": `new Uint8Array(new WebAssembly.Memory({ initial: 256 }).buffer).fill(1)`,
	} {
		t.Run(name, func(t *testing.T) {
			p := newSandboxProbe(t)
			p.config.MemoryMb, p.config.TimeoutMs = 64, 60_000
			set := p.openSet(p.config)
			allocateCode := func(mb int) plugin.Value {
				return plugin.String(fmt.Sprintf(`const all = []; while (all.length < %d) all.push(%s); return 1`, mb/16, allocate))
			}
			p.expectResult("1", set, "attempt", allocateCode(32))
			p.expectCallFailure("", set, "attempt", allocateCode(256))
			p.expectResult("1", set, "attempt", plugin.String("return 1"))
		})
	}
}

func TestCompilingCannotFillTheDisk(t *testing.T) {
	t.Parallel()
	p := newSandboxProbe(t)
	set := p.openSet(p.config)
	// With Landlock the import works, uncached. Without it the worker is killed at the first written byte.
	_, _ = p.callFunction(set, "attempt", plugin.String(`await import("data:application/typescript,export const payload: number = 1")`))
	if strings.Contains(p.dumpFiles(), "payload") {
		t.Error("the plugin's code reached Deno's cache")
	}
}

func TestHugeImportIsRefused(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.writeFile("p.js", `import "./huge.js";`)
	f.writeFile("huge.js", "")
	f.expectNoError(os.Truncate(f.path("huge.js"), 3<<30))
	f.expectOpenError("memory", plugin.Config{Package: "./p.js"})
}

// isProcessRunning reports whether a process exists and is not a zombie.
func isProcessRunning(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "(zombie)")
}

func TestWorkerExitsWithTheService(t *testing.T) {
	if dir := os.Getenv("PGSTEEL_TEST_SERVICE"); dir != "" {
		f := &pluginFixture{TB: t}
		f.opts = plugin.Options{BaseDir: dir, CacheDir: dir}
		config := f.writePlugin("p", `functions: { spin() { Deno.writeTextFileSync("spinning", ""); for (;;); } }`)
		config.TimeoutMs = 60_000
		config.Permissions.Write = []string{"spinning"}
		set := f.openSet(config)
		fmt.Println(set.Status()[0].PID)
		_, err := f.callFunction(set, "spin")
		t.Fatalf("the service was not killed: %v", err)
	}
	t.Parallel()
	f := newPluginFixture(t)
	service := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	service.Env = append(os.Environ(), "PGSTEEL_TEST_SERVICE="+f.opts.BaseDir)
	output, err := service.StdoutPipe()
	f.expectNoError(err)
	f.expectNoError(service.Start())
	var worker int
	_, err = fmt.Fscanln(bufio.NewReader(output), &worker)
	f.expectNoError(err)
	f.waitUntil("the worker spins", func() bool { _, err := os.Stat(f.path("spinning")); return err == nil && isProcessRunning(worker) })
	f.expectNoError(service.Process.Kill())
	expectError(t, service.Wait(), "killed")
	f.waitUntil("the worker has exited", func() bool { return !isProcessRunning(worker) })
}

func TestSubprocessesExitWithTheirWorker(t *testing.T) {
	t.Parallel()
	p := newSandboxProbe(t)
	p.writeFile("tool", "#!/bin/sh\nexec sleep 100")
	p.config.Permissions.Run = []string{"./tool"}
	set := p.openSet(p.config)
	result, err := p.callFunction(set, "attempt", plugin.String(`return new Deno.Command("./tool").spawn().pid`))
	pid, _ := result.Int64()
	if err != nil || !isProcessRunning(int(pid)) {
		t.Fatalf("got %s, %v", result, err)
	}
	p.expectNoError(set.Cancel(""))
	p.waitUntil("the program has exited", func() bool { return !isProcessRunning(int(pid)) })
}
