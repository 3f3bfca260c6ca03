package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
)

const (
	minBackoff = 25 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// revision is one version of a plugin's code and files.
type revision struct {
	metadataFingerprint string // of the files' sizes and times
	fingerprint         string // of all that the plugin's results can depend on
	// watchErr is why fingerprint omits the files. That matters only if scripts use the plugin.
	watchErr error
	launcher *deno.Launcher
}

// worker is a started process of a plugin.
type worker struct {
	*deno.Worker
	revision *revision
	batch    *batchToken // the last for which beforeBatch ran
}

func (w *worker) runBeforeBatch(ctx context.Context) error {
	_, err := w.Request(ctx, hookBeforeBatch, nil)
	return markOutage(err)
}

// isolated supervises the workers of one plugin: one at a time, and a new one when it is needed.
type isolated struct {
	sandbox       deno.Sandbox
	options       json.RawMessage
	log           zerolog.Logger
	revision      atomic.Pointer[revision]
	reported      atomic.Pointer[revision] // at the last refresh
	crashingCalls crashingCalls
	// checkedMetadata is the files' metadata fingerprint at the last refresh. Only refresh accesses it.
	checkedMetadata string

	// workerLock is a semaphore of size 1. Its holder may send requests to the worker, and owns the fields below it.
	workerLock chan struct{}
	manifest   *manifest
	backoff    time.Duration
	notBefore  time.Time

	mu        sync.Mutex
	worker    *worker
	restarts  int
	lastError error
	outage    error
	closed    bool
	// cancelContext is the context of all current calls. cancel cancels and replaces it.
	cancelContext context.Context
	cancelCalls   context.CancelCauseFunc
}

func openIsolated(ctx context.Context, config Config, opts Options) (*loadedPlugin, error) {
	sandbox, err := config.resolveSandbox(opts)
	if err != nil {
		return nil, err
	}
	p := &isolated{sandbox: sandbox, workerLock: make(chan struct{}, 1)}
	p.log = opts.Logger.With().Str("plugin", config.Package).Logger()
	p.cancelContext, p.cancelCalls = context.WithCancelCause(context.Background())
	p.options, err = config.optionsJSON()
	if err != nil {
		return nil, err
	}
	p.worker, err = p.startWorker(ctx)
	if err != nil {
		p.close()
		return nil, err
	}
	p.reported.Store(p.revision.Load())
	return &loadedPlugin{manifest: *p.manifest, runner: p, config: config}, nil
}

// startWorker starts a worker on the plugin's current code, and runs its factory.
func (p *isolated) startWorker(ctx context.Context) (*worker, error) {
	current, err := p.prepareRevision(ctx)
	if err != nil {
		return nil, err
	}
	process, err := current.launcher.Start(ctx, p.log)
	if err != nil {
		return nil, err
	}
	result, err := process.Load(ctx, p.options)
	if err == nil {
		err = p.validateManifest(result, current)
	}
	if err != nil {
		process.Kill(err)
		return nil, err
	}
	return &worker{Worker: process, revision: current}, nil
}

func (p *isolated) prepareRevision(ctx context.Context) (*revision, error) {
	files, watchErr := listWatchedFiles(p.sandbox)
	last := p.revision.Load()
	if last != nil && last.metadataFingerprint == files.metadataFingerprint() {
		return last, nil
	}
	launcher, err := p.sandbox.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	content, err := files.hashContents()
	next := &revision{
		metadataFingerprint: files.metadataFingerprint(), fingerprint: hashParts(launcher.Identity(), string(p.options), content),
		watchErr: errors.Join(watchErr, err), launcher: launcher,
	}
	p.revision.Store(next)
	if last != nil {
		last.launcher.Close()
	}
	return next, nil
}

func (p *isolated) validateManifest(result json.RawMessage, from *revision) error {
	var m manifest
	switch {
	case json.Unmarshal(result, &m) != nil:
		return deno.ErrProtocol
	case from.watchErr != nil && m.affectsScripts():
		return fmt.Errorf("cannot watch the files that it may read: %w", from.watchErr)
	case p.manifest == nil:
		p.manifest = &m
	case !reflect.DeepEqual(&m, p.manifest):
		return errors.New("its name, functions, hooks or columns have changed; restart the service to load it")
	}
	return nil
}

func (p *isolated) getCancelContext() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cancelContext
}

// withWorker acquires workerLock and calls action with a running worker. If action fails, the worker is killed.
func (p *isolated) withWorker(ctx context.Context, action func(context.Context, *worker) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cancelContext := p.getCancelContext()
	if cancelContext.Err() != nil {
		return ErrCancelled
	}
	defer context.AfterFunc(cancelContext, func() { cancel(ErrCancelled) })()
	select {
	case p.workerLock <- struct{}{}:
		defer func() { <-p.workerLock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	w, err := p.getOrStartWorker(ctx)
	if err == nil {
		err = action(ctx, w)
		if err != nil {
			w.Kill(err)
		}
	}
	switch {
	case ctx.Err() != nil && err != nil:
		return context.Cause(ctx)
	case err != nil:
		p.recordFailure(err)
	default:
		p.backoff = 0
	}
	return err
}

// recordFailure delays the next start: not at all after one failure, and then with exponential backoff.
func (p *isolated) recordFailure(err error) {
	p.log.Warn().Err(err).Stringer("restartAfter", p.backoff).Msg("plugin worker failed")
	p.notBefore = time.Now().Add(p.backoff)
	p.backoff = min(max(2*p.backoff, minBackoff), maxBackoff)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastError = err
	if errors.Is(err, ErrUnavailable) {
		p.outage = err
	}
}

func (p *isolated) getOutage() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage
}

// getOrStartWorker returns the worker, or starts a new one if it has exited.
func (p *isolated) getOrStartWorker(ctx context.Context) (*worker, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	old := p.worker
	if old.Err() == nil {
		return old, nil
	}
	select {
	case <-time.After(time.Until(p.notBefore)):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	w, err := p.startWorker(ctx)
	if err != nil {
		return nil, markOutage(fmt.Errorf("restart: %w", err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worker = w
	p.lastError = old.Err()
	p.restarts++
	return w, nil
}

func (p *isolated) fingerprint() string { return p.revision.Load().fingerprint }

func (p *isolated) refresh(ctx context.Context) (changed bool) {
	files, _ := listWatchedFiles(p.sandbox)
	metadata := files.metadataFingerprint()
	hasOutage := p.getOutage() != nil
	// Files that failed to compile have no revision. They are retried with backoff, like any outage.
	hasNewFiles := metadata != p.revision.Load().metadataFingerprint && (!hasOutage || metadata != p.checkedMetadata)
	p.checkedMetadata = metadata
	if (hasNewFiles || hasOutage) && p.prepareRestart(ctx, hasNewFiles) {
		// A failure is logged and kept as the outage's cause.
		_ = p.withWorker(ctx, p.checkRecovery)
	}
	current := p.revision.Load()
	return p.reported.Swap(current).fingerprint != current.fingerprint
}

// prepareRestart reports whether a worker may start now. With hasNewFiles it kills the worker and resets the
// backoff.
func (p *isolated) prepareRestart(ctx context.Context, hasNewFiles bool) bool {
	select {
	case p.workerLock <- struct{}{}:
		defer func() { <-p.workerLock }()
	case <-ctx.Done():
		return false
	}
	if hasNewFiles {
		p.worker.Kill(errors.New("its files changed"))
		p.notBefore = time.Time{}
	}
	return !time.Now().Before(p.notBefore)
}

// checkRecovery ends an outage, given a worker that has loaded, unless beforeBatch fails.
func (p *isolated) checkRecovery(ctx context.Context, w *worker) error {
	if p.getOutage() != nil && p.manifest.hasHook(hookBeforeBatch) {
		if err := w.runBeforeBatch(ctx); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outage = nil
	return nil
}

func (p *isolated) transformAST(ctx context.Context, ast []byte, script Script) (result []byte, err error) {
	body, err := json.Marshal(map[string]any{"ast": json.RawMessage(ast), "script": script})
	if err != nil {
		return nil, err
	}
	if len(body) > maxRequestBytes {
		return nil, fmt.Errorf("the script's code is more than %d bytes of JSON", maxRequestBytes)
	}
	err = p.withWorker(ctx, func(ctx context.Context, w *worker) (err error) {
		result, err = w.Request(ctx, hookTransformAST, body)
		return err
	})
	return result, err
}

func (p *isolated) deliverBatch(ctx context.Context, b Batch) error {
	parts, err := b.encodeChunks()
	if err != nil {
		return err
	}
	for i, rows := range parts {
		body := fmt.Appendf(nil, `{"id":"%d","part":%d,"rows":%s}`, b.ID, i, rows)
		// Each hook call has its own deadline, so the worker may reply false after a row as a heartbeat. It replies true
		// at the end.
		replies := 0
		err := p.withWorker(ctx, func(ctx context.Context, w *worker) error {
			return w.Stream(ctx, "deliver", body, func(result json.RawMessage) (done bool, _ error) {
				replies++
				if json.Unmarshal(result, &done) != nil || replies > len(b.Rows)+1 {
					return false, deno.ErrProtocol
				}
				return done, nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *isolated) fillStatus(status *Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	status.Restarts = p.restarts
	err := p.worker.Err()
	if err == nil {
		status.State = StateRunning
		status.PID = p.worker.PID()
	}
	if p.lastError != nil {
		err = p.lastError
	}
	if err != nil {
		status.Error = err.Error()
	}
}

func (p *isolated) cancel() {
	p.mu.Lock()
	p.cancelCalls(ErrCancelled)
	if !p.closed {
		p.cancelContext, p.cancelCalls = context.WithCancelCause(context.Background())
	}
	w := p.worker
	p.lastError = nil
	p.mu.Unlock()
	if w != nil {
		w.Kill(ErrCancelled)
	}
}

func (p *isolated) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.cancel()
	// The holder of workerLock may have been starting a worker.
	p.workerLock <- struct{}{}
	defer func() { <-p.workerLock }()
	p.cancel()
	if current := p.revision.Load(); current != nil {
		current.launcher.Close()
	}
}
