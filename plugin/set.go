package plugin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/vet"
)

// runner is the interface common to both modes. Per-row calls differ too much to share a method: see CallBatcher.
type runner interface {
	transformAST(ctx context.Context, ast []byte, script Script) ([]byte, error)
	deliverBatch(ctx context.Context, b Batch) error
	fingerprint() string
	// refresh reloads changed files and retries after an outage. It reports whether the fingerprint has changed.
	refresh(ctx context.Context) (changed bool)
	// getOutage returns the cause of an outage, which lasts until a refresh succeeds, or nil.
	getOutage() error
}

// manifest is what a started plugin declares that it provides.
type manifest struct {
	Name      string         `json:"name"`
	Functions []FunctionInfo `json:"functions"`
	Hooks     []string       `json:"hooks"`
	Columns   []string       `json:"columns"`
}

func (m *manifest) hasHook(hook string) bool { return slices.Contains(m.Hooks, hook) }

func (m *manifest) affectsScripts() bool {
	return len(m.Functions) > 0 || m.hasHook(hookTransformAST) || m.hasHook(hookTransformValue)
}

// transformsScript reports whether the plugin has the hook, and applies it to the script.
func (m *manifest) transformsScript(hook, table, name string) bool {
	if !m.hasHook(hook) {
		return false
	}
	return len(m.Columns) == 0 || slices.ContainsFunc(m.Columns, func(column string) bool {
		return strings.HasSuffix("."+table+"."+name, "."+column)
	})
}

// affectsScript reports whether the plugin has one of the functions, or a transform hook for the script.
func (m *manifest) affectsScript(functions []string, table, name string) bool {
	return slices.ContainsFunc(m.Functions, func(f FunctionInfo) bool { return slices.Contains(functions, f.Name) }) ||
		m.transformsScript(hookTransformAST, table, name) || m.transformsScript(hookTransformValue, table, name)
}

// loadedPlugin is one started plugin.
type loadedPlugin struct {
	manifest
	runner
	config Config
}

func (m *loadedPlugin) wrapFailure(err error) error {
	if err == nil {
		return nil
	}
	return &Failure{Plugin: m.Name, Err: err}
}

// Set is the started plugins. It is safe for concurrent use, and a nil *Set is valid and empty.
type Set struct {
	opts      Options
	state     atomic.Pointer[setState]
	refreshMu sync.Mutex
}

// setState is the plugins as of one Refresh. It is immutable.
type setState struct {
	plugins []*loadedPlugin
	// outages has an element for each plugin, which is nil unless it has an outage.
	outages   []error
	functions map[string]*loadedPlugin
}

func newSetState(plugins []*loadedPlugin) *setState {
	state := &setState{plugins: plugins, functions: map[string]*loadedPlugin{}}
	for _, m := range plugins {
		state.outages = append(state.outages, m.getOutage())
		for _, f := range m.Functions {
			state.functions[f.Name] = m
		}
	}
	return state
}

func newSet(plugins []*loadedPlugin, opts Options) *Set {
	s := &Set{opts: opts}
	s.state.Store(newSetState(plugins))
	return s
}

func (s *Set) getState() setState {
	if s == nil {
		return setState{}
	}
	return *s.state.Load()
}

// Open starts the plugins, and fails if any of them cannot start. They run until Close, even if ctx is cancelled.
// With no plugin it returns a nil *Set.
func Open(ctx context.Context, configs []Config, opts Options) (*Set, error) {
	return openSet(configs, opts, func(config Config, others []*loadedPlugin) (*loadedPlugin, error) {
		return openPlugin(ctx, config, opts, others)
	})
}

// openSet calls open for each plugin in turn, and closes them all at the first error.
func openSet(configs []Config, opts Options, open func(config Config, others []*loadedPlugin) (*loadedPlugin, error)) (*Set, error) {
	configs, err := normalizeConfigs(configs, opts)
	if err != nil || len(configs) == 0 {
		return nil, err
	}
	var plugins []*loadedPlugin
	for _, config := range configs {
		m, err := open(config, plugins)
		if err != nil {
			newSet(plugins, opts).Close()
			return nil, fmt.Errorf("plugin %s: %w", config.Package, err)
		}
		plugins = append(plugins, m)
	}
	return newSet(plugins, opts), nil
}

// openPlugin starts a plugin, which must not share a name with the others.
func openPlugin(ctx context.Context, config Config, opts Options, others []*loadedPlugin) (*loadedPlugin, error) {
	open := openIsolated
	if config.Mode == ModeTrusted {
		open = openTrusted
	}
	m, err := open(ctx, config, opts)
	if err != nil {
		return nil, err
	}
	if err := validateNames(m, others, opts.Reserved); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

var (
	pluginNamePattern   = lazyregexp.New(`^[A-Za-z0-9@][A-Za-z0-9@/._-]{0,62}$`)
	functionNamePattern = lazyregexp.New(`^[A-Za-z][A-Za-z0-9_?!*/<>=+-]{0,62}$`)
)

// validateNames checks that a plugin's names are well formed and not in use.
func validateNames(m *loadedPlugin, others []*loadedPlugin, reserved []vet.Signature) error {
	if !pluginNamePattern().MatchString(m.Name) {
		return fmt.Errorf("its name is %.80q; it needs one of 1 to 63 letters, digits and - _ . / @", m.Name)
	}
	if slices.ContainsFunc(others, func(other *loadedPlugin) bool { return other.Name == m.Name }) {
		return fmt.Errorf("another plugin is already named %s", m.Name)
	}
	providers := newSetState(others).functions
	for _, f := range m.Functions {
		switch {
		case !functionNamePattern().MatchString(f.Name):
			return fmt.Errorf("function %.80q needs a name that starts with a letter and has at most 63 letters, digits and - _ ? ! * / < > = +", f.Name)
		case f.MinArgs < 0 || f.MaxArgs < f.MinArgs && f.MaxArgs != -1:
			return fmt.Errorf("function %s cannot take from %d to %d arguments", f.Name, f.MinArgs, f.MaxArgs)
		case vet.IsReserved(f.Name) || slices.ContainsFunc(reserved, func(sig vet.Signature) bool { return sig.Name == f.Name }):
			return fmt.Errorf("function %s would replace a builtin; give it another name", f.Name)
		case providers[f.Name] != nil:
			return fmt.Errorf("function %s is already provided by plugin %s", f.Name, providers[f.Name].Name)
		}
	}
	return nil
}

func (s *Set) listPlugins() []*loadedPlugin { return s.getState().plugins }

func (s *Set) findPlugin(name string) (*loadedPlugin, error) {
	for _, m := range s.listPlugins() {
		if m.Name == name {
			return m, nil
		}
	}
	return nil, fmt.Errorf("plugin %q is %w", name, ErrUnknown)
}

// Signatures lists the plugins' functions, for the allow-list.
func (s *Set) Signatures() []vet.Signature {
	var signatures []vet.Signature
	for _, m := range s.listPlugins() {
		for _, f := range m.Functions {
			signatures = append(signatures, f.signature())
		}
	}
	return signatures
}

// Transform returns the transformAst hooks for a script, chained in config order, or nil if there
// are none. Its errors are of type *Failure.
func (s *Set) Transform(ctx context.Context, table, name string) func(ast []byte) ([]byte, error) {
	chain := slices.DeleteFunc(slices.Clone(s.listPlugins()), func(m *loadedPlugin) bool { return !m.transformsScript(hookTransformAST, table, name) })
	if len(chain) == 0 {
		return nil
	}
	return func(ast []byte) (_ []byte, err error) {
		for _, m := range chain {
			ast, err = m.transformAST(ctx, ast, Script{table, name})
			if err != nil {
				return nil, m.wrapFailure(err)
			}
		}
		return ast, nil
	}
}

// TransformsValue reports whether a script's results must go through CallBatcher.TransformValue.
func (s *Set) TransformsValue(table, name string) bool {
	return slices.ContainsFunc(s.listPlugins(), func(m *loadedPlugin) bool { return m.transformsScript(hookTransformValue, table, name) })
}

// Fingerprint identifies the code, options and readable files of the plugins that affect a script
// which uses the given functions. It is "" when none does.
func (s *Set) Fingerprint(functions []string, table, name string) string {
	var fingerprints []string
	for _, m := range s.listPlugins() {
		if m.affectsScript(functions, table, name) {
			fingerprints = append(fingerprints, m.fingerprint())
		}
	}
	if len(fingerprints) == 0 {
		return ""
	}
	return hashParts(fingerprints...)
}

func hashParts(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

// Listeners names the plugins that have afterRow or afterBatch.
func (s *Set) Listeners() []string {
	var names []string
	for _, m := range s.listPlugins() {
		if m.hasHook(hookAfterRow) || m.hasHook(hookAfterBatch) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Deliver calls a plugin's afterRow for each row, and then its afterBatch. After a *Failure the
// caller delivers the whole batch again.
func (s *Set) Deliver(ctx context.Context, plugin string, b Batch) error {
	m, err := s.findPlugin(plugin)
	if err != nil {
		return err
	}
	return m.wrapFailure(m.deliverBatch(ctx, b))
}

// Cancel kills an isolated plugin's worker, or every worker if plugin is "". The calls that are in progress or
// queued fail with ErrCancelled, and the next call starts a new worker.
func (s *Set) Cancel(plugin string) error {
	plugins := s.listPlugins()
	if plugin != "" {
		m, err := s.findPlugin(plugin)
		if err != nil {
			return err
		}
		if m.config.Mode == ModeTrusted {
			return fmt.Errorf("plugin %s is trusted, so it has no worker to cancel", plugin)
		}
		plugins = []*loadedPlugin{m}
	}
	for _, m := range plugins {
		if p, ok := m.runner.(*isolated); ok {
			p.cancel()
		}
	}
	return nil
}

// Close kills the workers and waits until they have exited.
func (s *Set) Close() {
	for _, m := range s.listPlugins() {
		m.close()
	}
}

func (m *loadedPlugin) close() {
	if p, ok := m.runner.(*isolated); ok {
		p.close()
	}
}
