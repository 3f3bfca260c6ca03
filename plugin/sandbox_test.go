package plugin_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgsteel/pgsteel/plugin"
)

// shortTimeoutMs is short, but sufficient for a plugin to load on a busy machine.
const shortTimeoutMs = 1500

// sandboxProbe is a plugin whose function runs its argument as code, with a server of the test's own
// as options.url and options.port.
type sandboxProbe struct {
	*pluginFixture
	config      plugin.Config
	server      *httptest.Server
	connections atomic.Int64
}

func newSandboxProbe(t *testing.T) *sandboxProbe {
	p := &sandboxProbe{pluginFixture: newPluginFixture(t)}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.connections.Add(1)
		_, _ = w.Write([]byte("served"))
	}))
	t.Cleanup(p.server.Close)
	p.writeFile("secret.json", `"secret"`)
	p.writeFile("secret.js", `export default "secret";`)
	p.writeFile("tool", "#!/bin/sh\necho ran > ran\necho tool output\n")
	p.config = p.writePlugin("p", `functions: { attempt: (code) => eval("(async () => {" + code + "})()") }`)
	p.config.Options = map[string]any{"url": p.server.URL, "port": p.server.URL[strings.LastIndex(p.server.URL, ":")+1:], "dir": p.opts.BaseDir}
	return p
}

// dumpFiles lists every path in the plugin directory and the cache, with its content.
func (p *sandboxProbe) dumpFiles() (listing string) {
	for _, root := range []string{p.opts.BaseDir, p.opts.CacheDir} {
		p.expectNoError(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path) // a directory has none
			listing += path + "\n" + string(content)
			return err
		}))
	}
	return listing
}

func TestCapabilitiesAreDenied(t *testing.T) {
	t.Setenv("PGSTEEL_TEST_SECRET", "secret")
	p := newSandboxProbe(t)
	p.writeFile("static.js", `export { default } from "./secret.json" with { type: "json" };`)
	p.writeFile("deno.json", `{"permissions": {"default": {"all": true}}}`)
	p.config.Permissions.Read = []string{"static.js"}
	set := p.openSet(p.config)
	before := p.dumpFiles()
	for _, c := range []struct{ code, expected string }{
		{`Deno.readTextFileSync("secret.json")`, "grant it under permissions.read"},
		{`[...Deno.readDirSync(".")]`, "Requires read access"},
		{`await fetch("file://" + options.dir + "/secret.json")`, "Requires read access"},
		{`await import("./secret.js")`, "Requires read access"},
		{`await import("./secret.json", { with: { type: "json" } })`, "Requires read access"},
		{`await import("./static.js")`, "Requires read access"},
		{`await import("data:text/javascript,import 'file://" + options.dir + "/secret.js'")`, "Requires read access"},
		{`Deno.writeTextFileSync("secret.json", "")`, "Requires write access"},
		{`Deno.writeTextFileSync("p.js", "")`, "Requires write access"},
		{`Deno.removeSync("secret.json")`, "Requires write access"},
		{`Deno.env.get("PGSTEEL_TEST_SECRET")`, "Requires env access"},
		{`Deno.env.toObject()`, "Requires env access"},
		{`await fetch(options.url)`, "Requires net access"},
		{`await Deno.connect({ port: +options.port })`, "Requires net access"},
		{`Deno.listen({ hostname: "127.0.0.1", port: 0 })`, "Requires net access"},
		{`await import(options.url + "/x.js")`, "Requires import access"},
		{`new Deno.Command("./tool").outputSync()`, "Requires run access"},
		{`Deno.kill(Deno.ppid, "SIGCONT")`, "Requires run access"},
		{`Deno.dlopen("./lib.so", {})`, "Requires ffi access"},
		{`Deno.hostname()`, "Requires sys access"},
		{`Deno.networkInterfaces()`, "Requires sys access"},
		{`if ((await Deno.permissions.request({ name: "read" })).state !== "granted") throw "no prompt"`, "no prompt"},
		{`(await import("node:fs")).readFileSync("secret.json")`, "Requires read access"},
		{`(await import("node:fs")).writeFileSync("new", "")`, "Requires write access"},
		{`(await import("node:module")).createRequire(options.dir + "/p.js")("./secret.json")`, ""},
		{`new (await import("node:sqlite")).DatabaseSync("new.db")`, "Requires"},
		{`process.env.PGSTEEL_TEST_SECRET`, "Requires env access"},
		{`(await import("node:child_process")).execFileSync("./tool", { env: {} })`, "Requires"},
		{`(await import("node:os")).userInfo()`, "Requires sys access"},
		{`const { connect } = await import("node:net");
		  await new Promise((ok, no) => connect(+options.port, "127.0.0.1", ok).on("error", no))`, "Requires net access"},
		{`localStorage.setItem("k", "v")`, ""},
		{`await (await caches.open("c")).put(options.url, new Response("x"))`, ""},
	} {
		if got, err := p.callFunction(set, "attempt", plugin.String(c.code)); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s gave %s, %v; expected an error with %q", c.code, got, err, c.expected)
		}
	}
	if p.dumpFiles() != before || p.connections.Load() > 0 {
		t.Errorf("the plugin wrote a file or reached the server (%d times)", p.connections.Load())
	}
}

func TestWebWorkersAreSandboxed(t *testing.T) {
	t.Parallel()
	p := newSandboxProbe(t)
	p.writeFile("static.js", `import secret from "./secret.js"; postMessage(secret);`)
	p.config.Permissions.Read = []string{"static.js"}
	p.config.MemoryMb = 4096 // each Web Worker reserves over 512 MiB
	set := p.openSet(p.config)
	for _, url := range []string{
		`"file://" + options.dir + "/secret.js"`,
		`"file://" + options.dir + "/static.js"`,
		`"data:text/javascript,import s from 'file://" + options.dir + "/secret.js'; postMessage(s)"`,
		`"data:text/javascript,postMessage(Deno.readTextFileSync('secret.json'))"`,
	} {
		p.expectCallFailure("Requires read access", set, "attempt", plugin.String(`const w = new Worker(`+url+`, { type: "module" });
			return new Promise((ok, no) => { w.onmessage = (m) => ok(m.data); w.onerror = (e) => { e.preventDefault(); no(e.message) } })`))
	}
}

func TestPermissionsWorkWhenGranted(t *testing.T) {
	t.Setenv("PGSTEEL_TEST_GRANTED", "granted")
	p := newSandboxProbe(t)
	cc := exec.Command("cc", "-shared", "-x", "c", "-o", p.path("lib.so"), "-")
	cc.Stdin = bytes.NewBufferString("int answer(void) { return 42; }")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("compile a library: %v\n%s", err, output)
	}
	hostname, err := os.Hostname()
	p.expectNoError(err)
	for _, c := range []struct {
		grant                      plugin.Permissions
		code, expected, deniedCode string
	}{
		{plugin.Permissions{Read: []string{"secret.js"}}, `(await import("./secret.js")).default`, "secret", `Deno.readFileSync("secret.json")`},
		{plugin.Permissions{Write: []string{"out"}}, `(Deno.mkdirSync("out"), Deno.writeTextFileSync("out/a", "x"), Deno.removeSync("out/a"), "done")`, "done", `Deno.mkdirSync("out/../other")`},
		{plugin.Permissions{Env: []string{"PGSTEEL_TEST_GRANTED"}}, `process.env.PGSTEEL_TEST_GRANTED`, "granted", `Deno.env.get("HOME")`},
		{plugin.Permissions{Net: []string{p.server.Listener.Addr().String()}}, `(await fetch(options.url)).text()`, "served", `Deno.listen({ hostname: "127.0.0.1", port: 0 })`},
		{plugin.Permissions{Run: []string{"./tool"}}, `new TextDecoder().decode(new Deno.Command("./tool").outputSync().stdout)`, "tool output\n", `new Deno.Command("./secret.js").outputSync()`},
		{plugin.Permissions{FFI: []string{"lib.so"}}, `"" + Deno.dlopen("./lib.so", { answer: { parameters: [], result: "i32" } }).symbols.answer()`, "42", `Deno.dlopen("./other.so", {})`},
		{plugin.Permissions{Sys: []string{"hostname"}}, `Deno.hostname()`, hostname, `Deno.osRelease()`},
	} {
		p.config.Permissions = c.grant
		set := p.openSet(p.config)
		p.expectResult(plugin.String(c.expected).String(), set, "attempt", plugin.String("return "+c.code))
		p.expectCallFailure("Requires", set, "attempt", plugin.String(c.deniedCode))
	}
}

func TestEnvironmentIsCleared(t *testing.T) {
	t.Setenv("PGSTEEL_TEST_SECRET", "secret")
	p := newSandboxProbe(t)
	p.writeFile("tool", "#!/bin/sh\nprintf %s \"${PGSTEEL_TEST_SECRET-unset}\"")
	p.config.Permissions.Run = []string{"./tool"}
	p.expectResult(`"unset"`, p.openSet(p.config), "attempt", plugin.String(`return new TextDecoder().decode(new Deno.Command("./tool").outputSync().stdout)`))
}

func TestMisbehavingWorkerIsKilledAndReplaced(t *testing.T) {
	t.Parallel()
	const writeOutput = `const writeOutput = (text) => Deno.stdout.writeSync(new TextEncoder().encode(text));`
	for name, c := range map[string]struct{ code, expected string }{
		"infinite loop":      {`Deno.addSignalListener("SIGTERM", () => {}); for (;;);`, "did not respond within 1.5s"},
		"endless wait":       {`await new Promise(() => setInterval(() => {}, 1000))`, "did not respond within"},
		"closed output":      {`Deno.stdout.close(); for (;;);`, "did not respond within"},
		"heap":               {`const all = []; for (;;) all.push(new Array(1e5).fill(0.5))`, "out of memory; memoryMb is 32"},
		"output flood":       {`for (;;) writeOutput("x".repeat(65536))`, "larger than maxOutputBytes"},
		"log flood":          {`for (;;) console.log("x".repeat(1000))`, "logged more than maxOutputBytes"},
		"garbage":            {`writeOutput("hello\n")`, "something other than a reply"},
		"wrong version":      {`writeOutput('{"v":2,"id":2,"result":[1]}\n')`, "something other than a reply"},
		"wrong id":           {`writeOutput('{"v":1,"id":9,"result":[1]}\n')`, "something other than a reply"},
		"too many responses": {`writeOutput('{"v":1,"id":2,"result":[1,2]}\n')`, "something other than a reply"},
		"empty responses":    {`for (;;) writeOutput('{"v":1,"id":2,"result":[]}\n')`, "something other than a reply"},
		"exit":               {`Deno.exit(7)`, "exit status 7"},
		"uncaught in timer":  {`await new Promise(() => setTimeout(() => { throw new Error("late") }))`, "late"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newSandboxProbe(t)
			p.config.MemoryMb, p.config.MaxOutputBytes = 32, 1<<16
			if strings.HasPrefix(c.expected, "did not respond") {
				p.config.TimeoutMs = shortTimeoutMs
			}
			set := p.openSet(p.config)
			pid := set.Status()[0].PID
			p.expectCallFailure(c.expected, set, "attempt", plugin.String(writeOutput+c.code))
			expectProcessExited(t, pid)
			p.expectResult("1", set, "attempt", plugin.String("return 1"))
		})
	}
}

func TestOutputBetweenRequestsKillsTheWorker(t *testing.T) {
	t.Parallel()
	p := newSandboxProbe(t)
	set := p.openSet(p.config)
	_, _ = p.callFunction(set, "attempt", plugin.String(`setInterval(() => Deno.stdout.writeSync(new Uint8Array([10])), 50)`))
	p.waitUntil("the worker is stopped", func() bool { return strings.Contains(set.Status()[0].Error, "something other than a reply") })
	p.expectResult("1", set, "attempt", plugin.String("return 1"))
}

func TestStartHasADeadline(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.writeFile("p.js", "for (;;);")
	f.expectOpenError("did not respond within 100ms", plugin.Config{Package: "./p.js", TimeoutMs: 100})
}

func TestHostScriptTypeChecks(t *testing.T) {
	t.Parallel()
	deno := os.Getenv("PGSTEEL_DENO")
	if deno == "" {
		deno = "deno"
	}
	check := exec.Command(deno, "check", "--no-config", "--no-lock", "internal/deno/host.ts", "../examples/plugins/rates/rates.ts")
	check.Env = append(os.Environ(), "DENO_DIR="+t.TempDir(), "DENO_NO_UPDATE_CHECK=1")
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
