// Package simulation runs the engine and the scheduler against in-memory tables, a commit log and a virtual clock, and compares
// their results with an independent model. A seed decides every transaction, delay and fault, so that a run can be replayed exactly.
//
// There is no goroutine. Wherever the real worker waits for PostgreSQL, the simulated one calls interleave, in which the application
// commits, the stream delivers, locks are taken and the service may crash.
//
// To replay a seed with a trace:
//
//	go test ./internal/simulation -run TestSeeds -seed 1234
package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/timing"
)

var getSchemas = sync.OnceValues(func() ([]*schema, error) {
	schemas := newSchemas()
	for _, s := range schemas {
		if err := s.bind(); err != nil {
			return nil, err
		}
	}
	return schemas, nil
})

// Runner runs seeds, one at a time. It keeps what is slow to build, and a run does not depend on those before it.
type Runner struct {
	schemas []*schema
	// plans goes by schemas.
	plans  []*plan.Plan
	timing *timing.Config
	lease  *evaluator.Lease
	arena  rowstate.Arena
}

// NewRunner returns a runner for one goroutine.
func NewRunner() (*Runner, error) {
	schemas, err := getSchemas()
	r := &Runner{schemas: schemas, timing: timing.NewConfig(), lease: evaluator.NewUnpooledLease()}
	for _, s := range schemas {
		r.plans = append(r.plans, newPlan(s))
	}
	return r, err
}

// newPlan returns a plan that shares nothing mutable with another.
func newPlan(s *schema) *plan.Plan {
	var scripts []*script.Bound
	for _, bound := range s.scripts {
		scripts = append(scripts, new(*bound))
	}
	p := plan.New(scripts, nil)
	for i, t := range p.Tables {
		t.Table.Table = new(*t.Table.Table)
		t.ID = int32(i + 1)
	}
	return p
}

// registerPlan gives a plan the state of new scripts. If isLive, their backfill of empty tables is over.
func registerPlan(p *plan.Plan, isLive bool) {
	var lastID int32
	for _, t := range p.Tables {
		t.State = plan.TableState{StreamEpoch: 1, StreamReason: "slot lost"}
		t.StorageFingerprint = "0"
		t.State.Fields, t.State.Sources = t.DescribeState()
		for i := range t.State.Fields {
			lastID++
			t.State.Fields[i].ID = lastID
			t.State.Fields[i].IsReady = isLive
		}
		for i := range t.State.Sources {
			lastID++
			t.State.Sources[i].ID = lastID
		}
	}
	p.ApplyStates()
	for _, c := range p.Cells {
		c.Bound.State = script.Backfilling
	}
	if !isLive {
		return
	}
	for _, t := range p.StartRescans(func(*plan.Table) plan.RescanRequest { return plan.RescanRequest{} }) {
		t.FinishRescan()
	}
	for _, c := range p.Cells {
		c.Bound.State = script.Live
	}
}

// Run runs a seed and returns the first check that fails. If trace is not nil, it gets a line for each event.
func (r *Runner) Run(seed uint64, trace io.Writer) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v\n%s", recovered, debug.Stack())
		}
	}()
	random := rand.New(rand.NewPCG(seed, 0))
	index := random.IntN(len(r.schemas))
	s := &simulation{random: random, options: newOptions(random), schema: r.schemas[index], plan: r.plans[index],
		timing: r.timing, lease: r.lease, arena: &r.arena, trace: trace, now: startTime}
	s.db = newDatabase(s.schema)
	s.application = newApplication(random, s.db)
	s.store = newStore(len(s.plan.Tables))
	s.oracle = newOracle(s)
	s.tableLocks = make([]time.Time, len(s.schema.tables))
	for _, spec := range s.schema.tables {
		s.tables = append(s.tables, s.plan.Tables[slices.IndexFunc(s.plan.Tables, func(t *plan.Table) bool { return t.OID == spec.getOID() && !t.IsVirtual() })])
	}
	registerPlan(s.plan, !s.options.hasBackfill)
	s.tracef("seed %d, schema %s, %+v", seed, s.schema.name, s.options)
	if err := s.run(); err != nil {
		return fmt.Errorf("schema %s: %w", s.schema.name, err)
	}
	return nil
}
