package plugin_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pgsteel/pgsteel/plugin"
)

// remoteCode is a plugin whose function origin says where it is from, and whose attempt runs code.
const remoteCode = `export default () => ({ name: "remote", functions: { origin: () => %q, attempt: (code) => eval(code) } });`

// registry serves modules, and is the test's npm and JSR registry.
type registry struct {
	*pluginFixture
	*httptest.Server
	mu       sync.Mutex
	files    map[string]string
	requests int
}

func newRegistry(t *testing.T) *registry {
	r := &registry{pluginFixture: newPluginFixture(t), files: map[string]string{}}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	t.Setenv("NPM_CONFIG_REGISTRY", r.URL)
	t.Setenv("JSR_URL", r.URL)
	return r
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	content, ok := r.files[request.URL.Path]
	if target, moved := strings.CutPrefix(content, "moved to "); moved {
		http.Redirect(w, request, target, http.StatusFound)
	} else if ok {
		w.Header().Set("Content-Type", "text/javascript")
		_, _ = w.Write([]byte(content))
	} else {
		http.NotFound(w, request)
	}
}

func (r *registry) setResponse(path, content string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = content
}

func (r *registry) requestCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func (r *registry) buildTarball(name, code string) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	r.expectNoError(archive.AddFS(fstest.MapFS{
		"package/index.js": {Data: []byte(code), Mode: 0o644},
		"package/package.json": {Mode: 0o644, Data: fmt.Appendf(nil,
			`{"name": %q, "version": "1.0.0", "type": "module", "main": "index.js", "scripts": {"postinstall": "touch %s"}}`, name, r.path("installed"))},
		"package": {Mode: os.ModeDir | 0o755},
	}))
	r.expectNoError(archive.Close())
	r.expectNoError(zipper.Close())
	return packed.Bytes()
}

func (r *registry) publishNPM(name, code string) {
	packed := r.buildTarball(name, code)
	sum := sha512.Sum512(packed)
	r.setResponse("/"+name+".tgz", string(packed))
	r.setResponse("/"+name, fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
		{"version": "1.0.0", "dist": {"tarball": "%s/%s.tgz", "integrity": "sha512-%s"}}}}`, name, r.URL, name, base64.StdEncoding.EncodeToString(sum[:])))
}

func (r *registry) publishJSR(name, code string) {
	r.setResponse("/"+name+"/meta.json", `{"versions": {"1.0.0": {}}}`)
	r.setResponse("/"+name+"/1.0.0_meta.json", fmt.Sprintf(`{"exports": {".": "./mod.js"},
		"manifest": {"/mod.js": {"size": %d, "checksum": "sha256-%x"}}}`, len(code), sha256.Sum256([]byte(code))))
	r.setResponse("/"+name+"/1.0.0/mod.js", code)
}

func (r *registry) lockModules(configs ...plugin.Config) {
	r.Helper()
	files, err := plugin.Lock(r.Context(), configs, r.opts)
	if err != nil || !slices.Equal(files, []string{r.path("deno.lock")}) {
		r.Fatalf("Lock wrote %v, %v", files, err)
	}
}

func computeIntegrity(code string) string {
	sum := sha256.Sum256([]byte(code))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func TestRemoteSources(t *testing.T) {
	for origin, publish := range map[string]func(r *registry, code string) plugin.Config{
		"npm": func(r *registry, code string) plugin.Config {
			r.publishNPM("remote", code)
			return plugin.Config{Package: "npm:remote@1.0.0"}
		},
		"jsr": func(r *registry, code string) plugin.Config {
			r.publishJSR("@test/remote", code)
			return plugin.Config{Package: "jsr:@test/remote@1.0.0"}
		},
		"http": func(r *registry, code string) plugin.Config {
			const entry = `export { default } from "./dependency.js";`
			r.setResponse("/latest.js", "moved to /entry.js")
			r.setResponse("/entry.js", entry)
			r.setResponse("/dependency.js", code)
			return plugin.Config{Package: r.URL + "/latest.js", Integrity: computeIntegrity(entry)}
		},
	} {
		t.Run(origin, func(t *testing.T) {
			r := newRegistry(t)
			config := publish(r, fmt.Sprintf(remoteCode, origin))
			r.expectOpenError("needs the lockfile", config)
			r.lockModules(config)
			lock := r.readFile("deno.lock")
			r.expectResult(`"`+origin+`"`, r.openSet(config), "origin")

			// From here on it needs no network, and has none.
			r.publishNPM("other", "")
			r.publishJSR("@test/other", "")
			r.setResponse("/other.js", "")
			r.writeFile("secret.js", "")
			requests := r.requestCount()
			set := r.openSet(config)
			for _, specifier := range []string{"npm:other@1.0.0", "jsr:@test/other@1.0.0", r.URL + "/other.js", "file://" + r.path("secret.js")} {
				r.expectCallFailure("", set, "attempt", plugin.String(fmt.Sprintf("import(%q)", specifier)))
			}
			if _, err := os.Stat(r.path("installed")); err == nil || r.requestCount() != requests || r.readFile("deno.lock") != lock {
				t.Errorf("an install script ran, the lockfile changed, or the registry got %d requests", r.requestCount()-requests)
			}

			publish(r, fmt.Sprintf(remoteCode, "tampered"))
			r.opts.CacheDir = t.TempDir()
			r.expectOpenError("check", config) // Deno says "checksum" or "Integrity check"
		})
	}
}

func TestIntegrity(t *testing.T) {
	r := newRegistry(t)
	code := fmt.Sprintf(remoteCode, "here")
	r.setResponse("/p.js", code)
	r.writeFile("p.js", code)
	for _, pkg := range []string{"file://" + r.path("p.js"), r.URL + "/p.js"} {
		matching, mismatched := plugin.Config{Package: pkg, Integrity: computeIntegrity(code)}, plugin.Config{Package: pkg, Integrity: computeIntegrity("other")}
		_, err := plugin.Lock(t.Context(), []plugin.Config{mismatched}, r.opts)
		expectError(t, err, "integrity does not match")
		_, err = plugin.Lock(t.Context(), []plugin.Config{matching}, r.opts)
		r.expectNoError(err)
		r.expectOpenError("integrity does not match: the module has "+computeIntegrity(code), mismatched)
		r.expectResult(`"here"`, r.openSet(matching), "origin")
	}
	r.expectOpenError("does not pin this URL", plugin.Config{Package: r.URL + "/unpinned.js", Integrity: computeIntegrity(code)})
}

func TestLocalPluginWithRemoteImports(t *testing.T) {
	r := newRegistry(t)
	r.publishNPM("one", "export default 1;")
	r.setResponse("/two.js", "export default 2;")
	importer := func(name, specifier string) plugin.Config {
		r.writeFile(name+".js", fmt.Sprintf(`import n from %q; export default () => ({ name: %q, functions: { %[2]s: () => n } });`, specifier, name))
		return plugin.Config{Package: "./" + name + ".js"}
	}
	one, two := importer("one", "npm:one@1.0.0"), importer("two", r.URL+"/two.js")
	r.expectOpenError("pgsteel plugin lock", one)
	_, err := plugin.Lock(t.Context(), []plugin.Config{two}, r.opts)
	expectError(t, err, "grant it under permissions.import")
	if r.requestCount() > 0 {
		t.Error("the registry was reached with no lockfile or permission")
	}

	two.Permissions.Import = []string{r.Listener.Addr().String()}
	r.lockModules(one)
	r.expectOpenError("pgsteel plugin lock", two)
	r.lockModules(one, two)
	set := r.openSet(one, two, r.writePlugin("plain", ""))
	r.expectResult("1", set, "one")
	r.expectResult("2", set, "two")
	two.Permissions.Import = nil
	r.expectOpenError("permissions.import", two)
}

func TestLocalImportsNeedReadPermission(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.writeFile("a dir #1/p.ts", `import { n } from "./lib.ts"; export default () => ({ name: "p", functions: { f: (): number => n } });`)
	f.writeFile("a dir #1/lib.ts", "\ufeffexport const n: number = 1;\r\n")
	config := plugin.Config{Package: "./a dir #1/p.ts"}
	f.expectOpenError("grant it under permissions.read", config)
	config.Permissions.Read = []string{"a dir #1/lib.ts"}
	f.expectResult("1", f.openSet(config), "f")
}

func TestNoCacheDirectory(t *testing.T) {
	f := newPluginFixture(t)
	f.writeFile("file", "")
	f.opts.CacheDir = f.path("file")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	set := f.openSet(f.writePlugin("p", `functions: { f: () => 1 }`))
	f.expectResult("1", set, "f")
	set.Close()
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
