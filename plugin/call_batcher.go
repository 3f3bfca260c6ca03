package plugin

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin/internal/wire"
)

const (
	maxCallBytes = 1 << 20 // the arguments of one call
	// resultTTL is how long a result is cached for the retry of its row, within maxCachedBytes.
	resultTTL      = 10 * time.Minute
	maxCachedBytes = 64 << 20
	// callOverheadBytes approximates the size of a pendingCall without its text and its result.
	callOverheadBytes = 200
)

// pendingCall is one call to an isolated plugin.
type pendingCall struct {
	text     string // the call as it is sent
	plugin   *loadedPlugin
	queuedAt time.Time

	// Only the CallBatcher's goroutine accesses these fields.
	request         *callRequest // nil until it is sent
	requested, used bool

	// The callRequest owns these fields until done is set.
	result   Value
	err      error
	size     int
	revision *revision // of the plugin that gave the result
	done     atomic.Bool
}

// CallBatcher collects the plugin calls of a batch of rows, and caches their results. It is for one goroutine.
type CallBatcher struct {
	set                *Set
	calls              map[string]*pendingCall
	requested          []*pendingCall     // the calls that returned ErrPending since the last Flush
	hasIncompleteCalls bool               // a Flush of this batch returned with a call incomplete
	batch              *batchToken        // identifies this batch
	beforeBatchResults map[*trusted]error // the outcomes of this batch's beforeBatch
	text               []byte
}

// batchToken identifies a batch by its address.
type batchToken struct{ startedAt time.Time }

// NewCallBatcher returns a CallBatcher with no cached results.
func (s *Set) NewCallBatcher() *CallBatcher {
	return &CallBatcher{set: s, calls: map[string]*pendingCall{}, beforeBatchResults: map[*trusted]error{}}
}

// Call calls a plugin's function. It returns ErrPending if it has queued the call for Flush, a *Failure if the
// plugin failed, which matches ErrUnavailable during an outage, and another error if the call can never succeed.
func (b *CallBatcher) Call(function string, args []Value) (Value, error) {
	m := b.set.getState().functions[function]
	if m == nil {
		return value.Null, fmt.Errorf("plugin function %s is %w", function, ErrUnknown)
	}
	t, ok := m.runner.(*trusted)
	if !ok {
		return b.enqueueCall(m, function, args)
	}
	if err := b.runBeforeBatch(t); err != nil {
		return value.Null, m.wrapFailure(err)
	}
	result, err := t.callFunction(function, args)
	return result, m.wrapFailure(err)
}

// TransformValue passes a script's result through the transformValue hooks, in config order. Its
// errors are those of Call.
func (b *CallBatcher) TransformValue(table, name string, v Value) (_ Value, err error) {
	for _, m := range b.set.listPlugins() {
		if !m.transformsScript(hookTransformValue, table, name) {
			continue
		}
		v, err = b.transformValue(m, v, Script{table, name})
		if err != nil {
			return value.Null, err
		}
	}
	return v, nil
}

func (b *CallBatcher) transformValue(m *loadedPlugin, v Value, script Script) (Value, error) {
	t, ok := m.runner.(*trusted)
	if !ok {
		// The colon distinguishes this name from every function name, and m.Name from other plugins' hooks.
		return b.enqueueCall(m, ":"+m.Name, []Value{v, String(script.Table), String(script.Name)})
	}
	if err := b.runBeforeBatch(t); err != nil {
		return value.Null, m.wrapFailure(err)
	}
	result, err := t.transformValue(v, script)
	return result, m.wrapFailure(err)
}

func (b *CallBatcher) runBeforeBatch(t *trusted) error {
	err, hasRun := b.beforeBatchResults[t]
	if !hasRun {
		err = t.beforeBatch()
		b.beforeBatchResults[t] = err
	}
	return err
}

func (b *CallBatcher) enqueueCall(m *loadedPlugin, function string, args []Value) (_ Value, err error) {
	if u, isUnopened := m.runner.(unopened); isUnopened {
		return value.Null, m.wrapFailure(u.cause)
	}
	b.text, err = wire.AppendCall(b.text[:0], function, args, maxCallBytes)
	if err != nil {
		return value.Null, fmt.Errorf("cannot call plugin %s: %w", m.Name, err)
	}
	if b.batch == nil {
		b.batch = &batchToken{time.Now()}
	}
	call := b.calls[string(b.text)]
	if call != nil && call.done.Load() {
		if call.err != nil || call.revision == m.runner.(*isolated).revision.Load() {
			call.used = true
			return call.result, call.err
		}
		call = nil // the result is from an earlier revision of the plugin
	}
	if call == nil {
		call = &pendingCall{text: string(b.text), plugin: m, queuedAt: b.batch.startedAt}
		b.calls[call.text] = call
	}
	if !call.requested {
		call.requested = true
		b.requested = append(b.requested, call)
	}
	return value.Null, ErrPending
}

// Flush sends the queued calls, and waits at most timeout for all that returned ErrPending since the last Flush.
// It reports whether any of them now has a result or a Failure, that is, whether a replay would make progress. The
// others stay in flight, even if ctx is cancelled.
func (b *CallBatcher) Flush(ctx context.Context, timeout time.Duration) (anyCompleted bool) {
	if len(b.requested) == 0 {
		return false
	}
	b.startRequests()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var awaited *callRequest
	for _, call := range b.requested {
		if call.request != awaited {
			awaited = call.request
			select {
			case <-awaited.done:
			case <-ctx.Done():
			}
		}
	}
	for _, call := range b.requested {
		call.requested = false
		if call.done.Load() {
			anyCompleted = true
		} else {
			b.hasIncompleteCalls = true
		}
	}
	clear(b.requested)
	b.requested = b.requested[:0]
	return anyCompleted
}

func (b *CallBatcher) startRequests() {
	for _, m := range b.set.listPlugins() {
		var f *callRequest
		for _, call := range b.requested {
			if call.plugin != m || call.request != nil {
				continue
			}
			if f == nil {
				f = newCallRequest(m, b.batch, len(b.requested))
			}
			call.request = f
			f.waiting = append(f.waiting, call)
		}
		if f != nil {
			go f.execute()
		}
	}
}

// EndBatch evicts the results that were used. If some row is still waiting it evicts only the failures, since that
// row's replay needs the results of the calls that precede its pending one.
func (b *CallBatcher) EndBatch() {
	waiting := b.hasIncompleteCalls || len(b.requested) > 0
	now := time.Now()
	cachedBytes := 0
	maps.DeleteFunc(b.calls, func(_ string, call *pendingCall) bool {
		call.requested = false
		if !call.done.Load() {
			return call.request == nil
		}
		if call.used && (!waiting || call.err != nil) || now.Sub(call.queuedAt) > resultTTL {
			return true
		}
		call.used = false
		cachedBytes += callOverheadBytes + len(call.text) + call.size
		return cachedBytes > maxCachedBytes
	})
	clear(b.beforeBatchResults)
	clear(b.requested)
	b.requested, b.hasIncompleteCalls, b.batch = b.requested[:0], false, nil
}
