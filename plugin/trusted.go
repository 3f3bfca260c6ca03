package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// trusted runs a Go plugin in the caller's goroutine.
type trusted struct {
	Definition
	cachedFingerprint string
	timeout           time.Duration
	log               zerolog.Logger
	// outage points to the last error of beforeBatch, until a refresh succeeds.
	outage atomic.Pointer[error]
}

var errNotCompiledIn = errors.New("no trusted plugin of that name is compiled into this program; pass it to cmd.Main, or use mode: isolated for JavaScript")

func openTrusted(ctx context.Context, config Config, opts Options) (*loadedPlugin, error) {
	i := slices.IndexFunc(opts.Trusted, func(p Plugin) bool { return p.Name() == config.Package })
	if i < 0 {
		return nil, errNotCompiledIn
	}
	options, err := config.optionsJSON()
	if err != nil {
		return nil, err
	}
	t := &trusted{
		timeout: config.timeout(),
		// A function that panics does so for every row, and each stack is long.
		log: opts.Logger.With().Str("plugin", config.Package).Logger().Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Second}),
	}
	err = t.runHook(ctx, "open", func(ctx context.Context) (err error) {
		t.Definition, err = opts.Trusted[i].Open(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	version, err := t.getVersion()
	if err != nil {
		return nil, err
	}
	t.cachedFingerprint = hashParts(config.Package, version, string(options))
	return &loadedPlugin{manifest: t.buildManifest(config.Package), runner: t, config: config}, nil
}

func (t *trusted) getVersion() (string, error) {
	if t.Version != "" {
		return t.Version, nil
	}
	program, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("identify this build, as the plugin has no Version: %w", err)
	}
	return hashFile(program)
}

func (t *trusted) buildManifest(name string) manifest {
	m := manifest{Name: name, Columns: t.Columns}
	for _, name := range slices.Sorted(maps.Keys(t.Functions)) {
		m.Functions = append(m.Functions, FunctionInfo{name, t.Functions[name].MinArgs, t.Functions[name].MaxArgs})
	}
	record := func(hook string, present bool) {
		if present {
			m.Hooks = append(m.Hooks, hook)
		}
	}
	record(hookBeforeBatch, t.BeforeBatch != nil)
	record(hookTransformAST, t.TransformAST != nil)
	record(hookTransformValue, t.TransformValue != nil)
	record(hookAfterRow, t.AfterRow != nil)
	record(hookAfterBatch, t.AfterBatch != nil)
	return m
}

// callWithRecover runs plugin code, and turns its panic into an error.
func (t *trusted) callWithRecover(description string, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error().Str("stack", string(debug.Stack())).Msgf("%s panicked: %v", description, cause)
			err = fmt.Errorf("%s: panic: %v", description, cause)
		}
	}()
	if err := run(); err != nil {
		return fmt.Errorf("%s: %w", description, err)
	}
	return nil
}

func (t *trusted) runHook(ctx context.Context, description string, run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	return t.callWithRecover(description, func() error { return run(ctx) })
}

func (t *trusted) fingerprint() string { return t.cachedFingerprint }

func (t *trusted) beforeBatch() error {
	if t.BeforeBatch == nil {
		return nil
	}
	err := markOutage(t.runHook(context.Background(), hookBeforeBatch, t.BeforeBatch))
	if err != nil {
		t.outage.Store(&err)
	}
	return err
}

func (t *trusted) getOutage() error {
	if cause := t.outage.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (t *trusted) refresh(context.Context) (changed bool) {
	if t.getOutage() != nil && t.beforeBatch() == nil {
		t.outage.Store(nil)
	}
	return false
}

func (t *trusted) callFunction(function string, args []Value) (result Value, err error) {
	err = t.callWithRecover(function, func() (err error) {
		result, err = t.Functions[function].Call(args)
		return err
	})
	return result, err
}

func (t *trusted) transformValue(v Value, script Script) (result Value, err error) {
	err = t.callWithRecover(hookTransformValue, func() (err error) {
		result, err = t.TransformValue(v, script)
		return err
	})
	return result, err
}

func (t *trusted) transformAST(ctx context.Context, ast []byte, script Script) (result []byte, err error) {
	err = t.runHook(ctx, hookTransformAST, func(ctx context.Context) (err error) {
		result, err = t.TransformAST(ctx, ast, script)
		return err
	})
	return result, err
}

func (t *trusted) deliverBatch(ctx context.Context, b Batch) error {
	if t.AfterRow != nil {
		for _, row := range b.Rows {
			if err := t.runHook(ctx, hookAfterRow, func(ctx context.Context) error { return t.AfterRow(ctx, row) }); err != nil {
				return err
			}
		}
	}
	if t.AfterBatch == nil {
		return nil
	}
	return t.runHook(ctx, hookAfterBatch, func(ctx context.Context) error { return t.AfterBatch(ctx, b) })
}
