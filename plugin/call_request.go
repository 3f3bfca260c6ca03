package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
	"github.com/pgsteel/pgsteel/plugin/internal/wire"
)

const (
	maxRequestBytes = 4 << 20
	// maxConsecutiveCrashes is how many workers may exit during a callRequest without completing a call.
	maxConsecutiveCrashes = 3
	// requestOutputFactor times maxOutputBytes bounds the total size of a callRequest's responses.
	requestOutputFactor = 8
	maxCrashingCalls    = 1 << 16
)

// callRequest sends one Flush's calls to one plugin, and completes every one of them.
//
// A worker sends several responses per line, so when it exits the call that caused it is unknown. The request then
// continues on a new worker that responds call by call. There the first call without a response is the cause: it
// fails, and the rest continue.
type callRequest struct {
	plugin *loadedPlugin
	runner *isolated
	ctx    context.Context
	batch  *batchToken
	done   chan struct{} // closed when all calls are complete

	waiting     []*pendingCall
	oneByOne    bool
	crashCount  int
	outputBytes int
	hookError   error // what transformValue threw; the worker is killed once the request is done
}

func newCallRequest(m *loadedPlugin, batch *batchToken, capacity int) *callRequest {
	p := m.runner.(*isolated)
	return &callRequest{
		plugin: m, runner: p, ctx: p.getCancelContext(), batch: batch,
		done: make(chan struct{}), waiting: make([]*pendingCall, 0, capacity),
	}
}

func (r *callRequest) execute() {
	defer close(r.done)
	r.runner.crashingCalls.deprioritize(r.waiting)
	for len(r.waiting) > 0 {
		called := false
		err := r.runner.withWorker(r.ctx, func(ctx context.Context, w *worker) error {
			if err := r.runBeforeBatch(ctx, w); err != nil {
				return err
			}
			called = true
			return r.sendCalls(ctx, w)
		})
		if err != nil && (!called || !r.handleWorkerExit(err)) {
			for len(r.waiting) > 0 {
				r.completeCall(Value{}, err)
			}
		}
	}
	r.waiting = nil
}

// handleWorkerExit attributes a worker's exit to a call if it can, and reports whether to retry on a new worker.
func (r *callRequest) handleWorkerExit(err error) bool {
	if len(r.waiting) == 0 || r.ctx.Err() != nil || r.exceedsOutputLimit() {
		return false
	}
	if errors.Is(err, r.hookError) {
		return true
	}
	if r.oneByOne || len(r.waiting) == 1 {
		r.runner.crashingCalls.recordCrash(r.waiting[0])
		r.completeCall(Value{}, err)
	}
	r.oneByOne = true
	r.crashCount++
	return r.crashCount < maxConsecutiveCrashes
}

func (r *callRequest) exceedsOutputLimit() bool {
	return r.outputBytes > requestOutputFactor*max(r.plugin.config.MaxOutputBytes, defaultMaxOutputBytes)
}

func (r *callRequest) runBeforeBatch(ctx context.Context, w *worker) error {
	if w.batch == r.batch || !r.plugin.hasHook(hookBeforeBatch) {
		return nil
	}
	w.batch = r.batch
	return w.runBeforeBatch(ctx)
}

// sendCalls sends as many of the waiting calls as fit in one line.
func (r *callRequest) sendCalls(ctx context.Context, w *worker) error {
	body := fmt.Appendf(make([]byte, 0, 32*len(r.waiting)), `{"oneByOne":%t,"calls":[`, r.oneByOne)
	open := 0
	for _, call := range r.waiting {
		if len(body)+len(call.text) > maxRequestBytes {
			break
		}
		body = append(append(body, call.text...), ',')
		open++
	}
	body = append(body[:len(body)-1], "]}"...)

	r.hookError = nil
	err := w.Stream(ctx, "call", body, func(result json.RawMessage) (done bool, _ error) {
		var responses []any
		if json.Unmarshal(result, &responses) != nil || len(responses) == 0 || len(responses) > open {
			return false, deno.ErrProtocol
		}
		r.outputBytes += len(result)
		if r.exceedsOutputLimit() {
			return false, errors.New("its results for one batch exceed the total size limit; raise maxOutputBytes")
		}
		for _, response := range responses {
			r.handleResponse(response, len(result)/len(responses), w.revision)
		}
		open -= len(responses)
		return open == 0, nil
	})
	return cmp.Or(err, r.hookError)
}

func (r *callRequest) handleResponse(response any, size int, from *revision) {
	call := r.waiting[0]
	call.size, call.revision = size, from
	result, err := wire.DecodeResponse(response)
	if exception := (*wire.ExceptionError)(nil); err != nil && errors.As(err, &exception) && exception.ByHook {
		r.hookError = err
	}
	if err == nil {
		r.runner.backoff = 0 // the plugin works, even if a later call ends this worker
	}
	r.crashCount = 0
	r.completeCall(result, err)
}

// completeCall publishes the outcome of the first waiting call to its CallBatcher.
func (r *callRequest) completeCall(result Value, err error) {
	call := r.waiting[0]
	r.waiting = r.waiting[1:]
	call.result = result
	call.err = r.plugin.wrapFailure(err)
	call.done.Store(true)
}

// crashingCalls records the calls that terminated a worker. On a retry they are sent last, the most recent last of
// all, so that they cannot starve the other calls.
type crashingCalls struct {
	mu    sync.Mutex
	seed  maphash.Seed
	rank  map[uint64]int
	count int
}

func (s *crashingCalls) recordCrash(call *pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rank == nil || len(s.rank) == maxCrashingCalls {
		s.seed = maphash.MakeSeed()
		s.rank = map[uint64]int{}
	}
	s.count++
	s.rank[maphash.String(s.seed, call.text)] = s.count
}

func (s *crashingCalls) deprioritize(calls []*pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rank == nil {
		return
	}
	rank := func(call *pendingCall) int { return s.rank[maphash.String(s.seed, call.text)] }
	slices.SortStableFunc(calls, func(a, b *pendingCall) int { return cmp.Compare(rank(a), rank(b)) })
}
