package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An outage is a period in which a plugin can serve no call: it cannot load, or its beforeBatch fails. That is
// independent of any row, so callers keep the values that they have stored.

// ErrUnavailable matches the *Failure of a call that was made during an outage.
var ErrUnavailable = errors.New("the plugin is unavailable")

// outageError marks a cause as ErrUnavailable without changing its message.
type outageError struct{ error }

func (e outageError) Unwrap() []error { return []error{e.error, ErrUnavailable} }

// markOutage returns nil for nil.
func markOutage(err error) error {
	if err == nil {
		return nil
	}
	return outageError{err}
}

// reopenInterval is the time between attempts to open a plugin that has not loaded yet.
const reopenInterval = 2 * time.Second

// unopened is the runner of a plugin that has not loaded since Start. It is immutable.
type unopened struct {
	cause    error
	failedAt time.Time
	// hasManifest is true if the plugin has the cached manifest of an earlier run.
	hasManifest bool
}

func (u unopened) transformAST(context.Context, []byte, Script) ([]byte, error) { return nil, u.cause }
func (u unopened) deliverBatch(context.Context, Batch) error                    { return u.cause }
func (u unopened) getOutage() error                                             { return u.cause }
func (unopened) fingerprint() string                                            { return "" }
func (unopened) refresh(context.Context) bool                                   { return false }

// Start is Open for a service. It fails only for an error in the config. A plugin that cannot load has an outage,
// and Refresh retries it.
func Start(ctx context.Context, configs []Config, opts Options) (*Set, error) {
	return openSet(configs, opts, func(config Config, others []*loadedPlugin) (*loadedPlugin, error) {
		m, err := openPlugin(ctx, config, opts, others)
		if errors.Is(err, errNotCompiledIn) {
			return nil, err
		}
		cache := newManifestCache(config, opts, others)
		if err != nil {
			opts.Logger.Error().Err(err).Str("plugin", config.Package).Msg("plugin cannot load; retrying")
			return newUnopenedPlugin(config, err, cache, others), nil
		}
		cache.save(m.manifest)
		return m, nil
	})
}

// newUnopenedPlugin returns a placeholder for a plugin that failed to open, with its cached manifest if there is
// one.
func newUnopenedPlugin(config Config, cause error, cache manifestCache, earlier []*loadedPlugin) *loadedPlugin {
	m := &loadedPlugin{config: config}
	isCached := cache.load(&m.manifest) && validateNames(m, earlier, cache.opts.Reserved) == nil
	if !isCached {
		m.manifest = manifest{Name: config.Package}
		if slices.ContainsFunc(earlier, func(other *loadedPlugin) bool { return other.Name == m.Name }) {
			m.Name = fmt.Sprintf("%s#%d", config.Package, len(earlier)+1)
		}
	}
	m.runner = unopened{cause: markOutage(cause), failedAt: time.Now(), hasManifest: isCached}
	return m
}

// reopen retries plugins[index] if it is unopened and reopenInterval has passed. It returns the new or unchanged
// entry.
func (s *Set) reopen(ctx context.Context, plugins []*loadedPlugin, index int) *loadedPlugin {
	old := plugins[index]
	state, isUnopened := old.runner.(unopened)
	if !isUnopened || time.Since(state.failedAt) < reopenInterval {
		return old
	}
	m, err := openPlugin(ctx, old.config, s.opts, slices.Concat(plugins[:index], plugins[index+1:]))
	switch {
	case err == nil:
		newManifestCache(old.config, s.opts, plugins[:index]).save(m.manifest)
		return m
	case ctx.Err() != nil:
		return old
	}
	state.cause = markOutage(err)
	state.failedAt = time.Now()
	return &loadedPlugin{manifest: old.manifest, runner: state, config: old.config}
}

// Refresh restarts the isolated plugins whose code or readable files have changed, and retries the
// plugins that have an outage. It reports whether a Fingerprint or an Outage has changed since the
// Set was made or last refreshed. It looks only at the files' sizes and times unless those differ,
// so it can be polled; but it may wait for a call in flight.
func (s *Set) Refresh(ctx context.Context) (changed bool) {
	if s == nil {
		return false
	}
	s.refreshMu.Lock()
	defer s.refreshMu.Unlock()
	old := s.state.Load()
	plugins := slices.Clone(old.plugins)
	for i := range plugins {
		m := s.reopen(ctx, plugins, i)
		plugins[i] = m
		if (m.affectsScripts() || m.getOutage() != nil) && m.refresh(ctx) {
			changed = true
		}
	}
	next := newSetState(plugins)
	s.state.Store(next)
	return changed || !slices.EqualFunc(old.outages, next.outages, func(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
}

// Outage returns a *Failure if, as of the last Refresh, a plugin that affects a script which uses
// the given functions has an outage. A plugin that has never loaded may have hooks for any script.
func (s *Set) Outage(functions []string, table, name string) error {
	state := s.getState()
	for i, m := range state.plugins {
		switch u, isUnopened := m.runner.(unopened); {
		case state.outages[i] == nil:
		case isUnopened && !u.hasManifest:
			return m.wrapFailure(fmt.Errorf("%w (it has never loaded, so its hooks may apply to any script)", state.outages[i]))
		case m.affectsScript(functions, table, name):
			return m.wrapFailure(state.outages[i])
		}
	}
	return nil
}
