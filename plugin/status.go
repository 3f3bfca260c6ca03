package plugin

import (
	"context"
	"fmt"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
	"github.com/pgsteel/pgsteel/vet"
)

// The states of a plugin.
const (
	StateConfigured = "configured" // not started
	StateRunning    = "running"
	StateStopped    = "stopped" // its worker has exited; the next call starts another
	StateFailed     = "failed"  // it could not start
)

// Status holds a plugin's permissions and, once it has started, its manifest and worker state.
type Status struct {
	Name    string `json:"name,omitempty"`
	Package string `json:"package"`
	Mode    string `json:"mode"`
	State   string `json:"state"`
	// Permissions describes each grant, such as "read /etc/pgsteel/rates.json". It is empty for a plugin that can only
	// compute.
	Permissions    []string `json:"may"`
	TimeoutMs      int      `json:"timeoutMs"`
	MaxOutputBytes int      `json:"maxOutputBytes,omitempty"`
	MemoryMb       int      `json:"memoryMb,omitempty"`

	Functions []FunctionInfo `json:"functions,omitempty"`
	Hooks     []string       `json:"hooks,omitempty"`
	Columns   []string       `json:"columns,omitempty"`
	PID       int            `json:"pid,omitempty"`
	Restarts  int            `json:"restarts"`
	// Error is the reason that the plugin could not start, or that its last worker exited.
	Error string `json:"error,omitempty"`
}

// FunctionInfo gives a function's name and arity. A MaxArgs of -1 means any number.
type FunctionInfo struct {
	Name    string `json:"name"`
	MinArgs int    `json:"minArgs"`
	MaxArgs int    `json:"maxArgs"`
}

func (f FunctionInfo) signature() vet.Signature {
	return vet.Signature{Name: f.Name, MinArgs: f.MinArgs, MaxArgs: f.MaxArgs, Plugin: true}
}

func (c Config) newStatus(state string, granted Permissions) Status {
	permissions := granted.Grants()
	if c.Mode == ModeTrusted {
		permissions = []string{"do anything that the service can"}
	}
	return Status{
		Package: c.Package, Mode: c.Mode, State: state, Permissions: permissions,
		TimeoutMs: c.TimeoutMs, MaxOutputBytes: c.MaxOutputBytes, MemoryMb: c.MemoryMb,
	}
}

func (m *loadedPlugin) status() Status {
	status := m.config.newStatus(StateRunning, Permissions{})
	if p, ok := m.runner.(*isolated); ok {
		status = m.config.newStatus(StateStopped, p.sandbox.Permissions)
		p.fillStatus(&status)
	}
	if u, isUnopened := m.runner.(unopened); isUnopened {
		status.State = StateFailed
		status.Error = u.cause.Error()
	}
	status.Name, status.Functions, status.Hooks, status.Columns = m.Name, m.Functions, m.Hooks, m.Columns
	return status
}

// Status reports on each plugin, in config order.
func (s *Set) Status() []Status {
	var statuses []Status
	for _, m := range s.listPlugins() {
		statuses = append(statuses, m.status())
	}
	return statuses
}

// Describe returns each plugin's permissions. It runs none of them, and does not need Deno.
func Describe(configs []Config, opts Options) ([]Status, error) {
	configs, err := normalizeConfigs(configs, opts)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(configs))
	for i, config := range configs {
		var sandbox deno.Sandbox
		if config.Mode == ModeIsolated {
			sandbox, err = config.resolveSandbox(opts)
			if err != nil {
				return nil, fmt.Errorf("plugin %s: %w", config.Package, err)
			}
		}
		statuses[i] = config.newStatus(StateConfigured, sandbox.Permissions)
	}
	return statuses, nil
}

// Check starts each plugin as Open does, reports on it, and stops it. A plugin that cannot start
// has StateFailed and an Error, and the others are still checked.
func Check(ctx context.Context, configs []Config, opts Options) ([]Status, error) {
	statuses, err := Describe(configs, opts)
	if err != nil {
		return nil, err
	}
	configs, err = normalizeConfigs(configs, opts)
	if err != nil {
		return nil, err
	}
	var plugins []*loadedPlugin
	for i, config := range configs {
		if m, err := openPlugin(ctx, config, opts, plugins); err != nil {
			statuses[i].State = StateFailed
			statuses[i].Error = err.Error()
		} else {
			statuses[i] = m.status()
			plugins = append(plugins, m)
		}
	}
	newSet(plugins, opts).Close()
	return statuses, nil
}

// Lock pins the remote modules of the isolated plugins in their lockfiles, keeping the pins that are
// there, and returns the paths of those files. It runs no plugin code.
func Lock(ctx context.Context, configs []Config, opts Options) ([]string, error) {
	configs, err := normalizeConfigs(configs, opts)
	if err != nil {
		return nil, err
	}
	var files []string
	seen := map[string]bool{}
	for _, config := range configs {
		if config.Mode != ModeIsolated {
			continue
		}
		file, err := config.lockModules(ctx, opts)
		if err != nil {
			return files, fmt.Errorf("plugin %s: %w", config.Package, err)
		}
		if file != "" && !seen[file] {
			files = append(files, file)
			seen[file] = true
		}
	}
	return files, nil
}

func (c Config) lockModules(ctx context.Context, opts Options) (string, error) {
	sandbox, err := c.resolveSandbox(opts)
	if err != nil {
		return "", err
	}
	return sandbox.Lock(ctx)
}
