package verify

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// One step repairs at most this many violations, or balances.
const maxViolationsPerStep, maxAccountsPerStep = 1000, 10

// Repair is the first phase of a table's recompute. It corrects what a rescan relies on: each row's postings,
// subscriptions and recorded errors, and the balances. It posts nothing. The zero value has not begun.
//
// The invariant scan runs on a second connection, concurrently with the worker. Its results stay valid because each
// batch applies the same delta to both sides of every invariant. After a restart a new scan finds whatever is left.
type Repair struct {
	// scanning receives the plan of the scan that is running, if one is.
	scanning chan *repairPlan
	plan     *repairPlan
}

// RepairResult is the outcome of one step.
type RepairResult struct {
	// Queued is the work that the step has stored in steel.queue.
	Queued []work.Item
	// RetryDelay is how long to wait before the next step.
	RetryDelay time.Duration
	// IsDone is true once nothing is left to repair. The table's state fields must then be given new IDs,
	// since aggregates have left out every contribution to a corrupt row state.
	IsDone bool
}

// repairPlan is what one scan has found, less what has been repaired since.
type repairPlan struct {
	violations []violation
	accounts   []ledger.Account
	// next is the cursor of another scan, if needsScan.
	next      scanCursor
	needsScan bool
	err       error
}

// Step does a bounded part of the repair of t. The scan that it may start runs on until it completes or ctx ends, so ctx
// must outlive the call. After an error the caller must roll conn back, and may repeat the step.
func (r *Repair) Step(ctx context.Context, conn *store.Conn, p *plan.Plan, t *plan.Table, config *timing.Config, logger zerolog.Logger) (RepairResult, error) {
	if r.scanning != nil {
		select {
		case r.plan = <-r.scanning:
			r.scanning = nil
		default:
			return RepairResult{RetryDelay: config.RescanPollInterval}, nil
		}
	}
	switch remaining := r.plan; {
	case remaining == nil:
		r.scanning = startInvariantScan(ctx, conn.Config(), t, scanCursor{})
	case remaining.err != nil:
		logger.Warn().Err(remaining.err).Stringer("table", t).Msg("the invariant scan has failed; retrying")
		r.plan = nil
		return RepairResult{RetryDelay: config.RepairRetryDelay}, nil
	case len(remaining.violations) > 0:
		count := min(len(remaining.violations), maxViolationsPerStep)
		if err := repairViolations(ctx, conn, t, remaining.violations[:count], logger); err != nil {
			return RepairResult{}, err
		}
		remaining.violations = remaining.violations[count:]
	case len(remaining.accounts) > 0:
		count := min(len(remaining.accounts), maxAccountsPerStep)
		queued, err := rebuildBalances(ctx, conn, p, remaining.accounts[:count])
		if err != nil {
			return RepairResult{}, err
		}
		remaining.accounts = remaining.accounts[count:]
		return RepairResult{Queued: queued}, nil
	case remaining.needsScan:
		r.scanning = startInvariantScan(ctx, conn.Config(), t, remaining.next)
	default:
		return RepairResult{IsDone: true}, nil
	}
	return RepairResult{}, nil
}

// startInvariantScan scans one table in a new goroutine. The channel need not be read.
func startInvariantScan(ctx context.Context, login *pgx.ConnConfig, t *plan.Table, cursor scanCursor) chan *repairPlan {
	// The copy has no state fields, as the rescan rebuilds that part of row state.
	scanned := &plan.Table{Table: relation.Table{Table: t.Table.Table, ID: t.ID, KeyCodec: t.KeyCodec}, State: plan.TableState{Sources: slices.Clone(t.State.Sources)}}
	done := make(chan *repairPlan, 1)
	go func() {
		found := new(repairPlan)
		found.err = found.scanTable(ctx, login, scanned, cursor)
		done <- found
	}()
	return done
}

func (found *repairPlan) scanTable(ctx context.Context, login *pgx.ConnConfig, t *plan.Table, cursor scanCursor) error {
	conn, err := store.Connect(ctx, login, "pgsteel recompute", "0")
	if err != nil {
		return err
	}
	defer conn.Close(ctx) //nolint:errcheck // It has written nothing.
	pipeline := conn.NewPipeline()
	pipeline.BeginRead(new(store.Snapshot))
	if hasSources(t) {
		pipeline.ReadBalanceMismatches(func(mismatch store.BalanceMismatch) {
			switch {
			case mismatch.Owner != t.Owner:
			case len(found.accounts) < maxTrackedTerms:
				found.accounts = append(found.accounts, mismatch.Account)
			default:
				found.needsScan = true
			}
		})
	}
	if err := pipeline.Run(ctx); err != nil {
		return err
	}
	result, err := findViolations(ctx, conn, &plan.Plan{Tables: []*plan.Table{t}}, cursor, func(int) {})
	found.violations, found.next = result.violations, result.next
	found.needsScan = found.needsScan || result.remainingCount > 0
	return err
}

// rebuildBalances sets balances to the sum of their entries, and queues the rows that have read them.
func rebuildBalances(ctx context.Context, conn *store.Conn, p *plan.Plan, accounts []ledger.Account) ([]work.Item, error) {
	var queued []work.Item
	pipeline := conn.NewPipeline()
	pipeline.BeginWrite()
	pipeline.RebuildBalances(accounts)
	for _, t := range p.Tables {
		if !t.ReadsBalances {
			continue
		}
		chunk := &work.Chunk{Table: t.ID, Kind: work.FanOut}
		for _, account := range accounts {
			chunk.Add([]byte(engine.EncodeSubscriptionSelector(rowstate.GetAccountPrefix(account))))
		}
		pipeline.Enqueue(chunk)
		queued = append(queued, work.Item{Chunk: chunk})
	}
	pipeline.Commit()
	return queued, pipeline.Run(ctx)
}
