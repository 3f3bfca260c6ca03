package plugin

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
)

// manifestCache keeps a plugin's last manifest in a file, so that a service that starts while the
// plugin cannot load knows which scripts need it.
type manifestCache struct {
	// path is empty if there is no cache directory.
	path string
	opts Options
}

// newManifestCache identifies a config entry by its directory, its package, and how many earlier plugins have the
// same package. Options are omitted, since a mistake in them may be the outage's cause.
func newManifestCache(config Config, opts Options, earlier []*loadedPlugin) manifestCache {
	cacheDirectory := deno.GetCacheDirectory(opts.CacheDir)
	baseDirectory, err := filepath.Abs(opts.BaseDir)
	if cacheDirectory == "" || err != nil {
		return manifestCache{opts: opts}
	}
	occurrence := 0
	for _, m := range earlier {
		if m.config.Package == config.Package {
			occurrence++
		}
	}
	return manifestCache{filepath.Join(cacheDirectory, "manifests", hashParts(baseDirectory, config.Package, fmt.Sprint(occurrence))+".json"), opts}
}

// load reports whether it has read a manifest into m.
func (c manifestCache) load(m *manifest) bool {
	content, err := os.ReadFile(c.path)
	return err == nil && json.Unmarshal(content, m) == nil
}

// save only logs a failure: without the file, an outage at the next start pauses more scripts.
func (c manifestCache) save(m manifest) {
	if c.path == "" {
		return
	}
	content, err := json.Marshal(m)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(c.path), 0o700)
	}
	if err == nil {
		err = deno.ReplaceFile(c.path, content)
	}
	if err != nil {
		c.opts.Logger.Debug().Err(err).Str("plugin", m.Name).Msg("cannot cache the plugin's manifest")
	}
}
