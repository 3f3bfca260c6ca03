package evaluator

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

const (
	maxEngines    = 16
	runsPerEngine = 10_000
)

// Pool leases engines, at most 16 at a time. It is safe for concurrent use.
type Pool struct {
	leased chan struct{} // semaphore with one token for each lease

	mu     sync.Mutex
	idle   []*engine
	counts Stats
}

// Stats counts a pool's current and replaced engines.
type Stats struct {
	Idle, Leased int
	// Retired engines reached 10,000 runs. Discarded engines panicked or had modified state.
	Created, Retired, Discarded int64
}

// NewPool returns a pool that creates engines on demand.
func NewPool() *Pool { return &Pool{leased: make(chan struct{}, maxEngines)} }

// Lease waits until an engine is free or ctx ends.
func (p *Pool) Lease(ctx context.Context) (*Lease, error) {
	if ctx.Err() == nil {
		select {
		case p.leased <- struct{}{}:
			return &Lease{pool: p, engine: p.acquireEngine()}, nil
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("wait for a script engine: %w", ctx.Err())
}

// Stats returns the current counts.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.counts
	stats.Idle = len(p.idle)
	return stats
}

func (p *Pool) acquireEngine() *engine {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Leased++
	last := len(p.idle) - 1
	if last < 0 {
		p.counts.Created++
		return newEngine()
	}
	e := p.idle[last]
	p.idle[last] = nil
	p.idle = p.idle[:last]
	return e
}

func (p *Pool) releaseEngine(e *engine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Leased--
	p.idle = append(p.idle, e)
	<-p.leased
}

func (p *Pool) countReplacement(isDirty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Created++
	if isDirty {
		p.counts.Discarded++
	} else {
		p.counts.Retired++
	}
}

// Lease is one goroutine's use of an engine, usually for a batch of rows.
type Lease struct {
	pool    *Pool   // nil for an unpooled lease
	engine  *engine // nil once released
	running bool
	nested  *Lease // runs the scripts that a Row starts during a run
	steps   int64
}

// NewUnpooledLease returns an engine outside any pool, so that bulk work and live changes do not block each other.
func NewUnpooledLease() *Lease { return &Lease{engine: newEngine()} }

// Run evaluates p for row, with fresh budgets and no decimal precision. It does
// not panic, and its error is an *Error. The row's methods may call Run too.
func (l *Lease) Run(p *Program, row builtin.Row) (value.Value, error) {
	if l.engine == nil {
		return value.Null, withPosition(syntax.Start(), errors.New("internal error: the engine was released")).toPublicError()
	}
	if l.running {
		return l.runNested(p, row)
	}
	e := l.engine
	l.running = true
	v, err := e.evaluate(p, row)
	l.running = false
	l.steps = e.steps
	if isDirty := e.isDirty(); isDirty || e.runCount >= runsPerEngine {
		l.engine = newEngine()
		if l.pool != nil {
			l.pool.countReplacement(isDirty)
		}
	}
	return v, err
}

func (l *Lease) runNested(p *Program, row builtin.Row) (value.Value, error) {
	if l.nested == nil {
		l.nested = NewUnpooledLease()
	}
	v, err := l.nested.Run(p, row)
	l.steps = l.nested.steps
	return v, err
}

// Steps returns the steps that the last run used. A step is about 10 ns.
func (l *Lease) Steps() int64 { return l.steps }

// Release returns the engine to its pool. It is idempotent.
func (l *Lease) Release() {
	e := l.engine
	l.engine = nil
	l.nested = nil
	if e != nil && l.pool != nil {
		l.pool.releaseEngine(e)
	}
}
