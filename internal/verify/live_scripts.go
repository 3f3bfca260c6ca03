package verify

import (
	"context"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/plugin"
)

// liveScripts is the plan of the scripts that are live in one snapshot, with the tables' states of that snapshot.
type liveScripts struct {
	plan              *plan.Plan
	unchecked, broken []SkippedScript
}

// beginRead starts a read transaction.
func beginRead(ctx context.Context, conn *store.Conn) (*store.Snapshot, error) {
	snapshot, pipeline := new(store.Snapshot), conn.NewPipeline()
	pipeline.BeginRead(snapshot)
	return snapshot, pipeline.Run(ctx)
}

// loadLiveScripts reads the caller's scripts in the open read transaction.
func loadLiveScripts(ctx context.Context, conn *store.Conn, plugins *plugin.Set) (*liveScripts, error) {
	scripts, err := inspect.LoadScripts(ctx, conn.Conn, plugins)
	if err != nil {
		return nil, err
	}
	live := &liveScripts{unchecked: []SkippedScript{}, broken: []SkippedScript{}}
	for _, b := range scripts {
		switch {
		case b.State == script.Broken:
			live.broken = append(live.broken, SkippedScript{b.String(), b.Reason})
		case b.State == script.Live && len(b.Problems) > 0:
			return nil, fmt.Errorf("cannot run the script of %s: %s; if it uses a plugin, pass the service's --config", b, b.Problems[0].Summary)
		}
		if b.State != script.Live {
			b.AddProblem("", "it is not live")
		}
	}
	live.plan = plan.New(script.FilterRunnable(scripts), plugins)
	for _, b := range scripts {
		if b.State != script.Live {
			live.unchecked = append(live.unchecked, SkippedScript{b.String(), b.State})
		} else if len(b.Problems) > 0 {
			live.unchecked = append(live.unchecked, SkippedScript{b.String(), "reads a script that is not live"})
		}
	}
	return live, loadTableStates(ctx, conn, live.plan)
}

func loadTableStates(ctx context.Context, conn *store.Conn, p *plan.Plan) error {
	for _, t := range p.Tables {
		state, err := conn.ReadTableState(ctx, &t.Table, t.UniqueKeyColumns)
		if err != nil {
			return err
		}
		if state == nil {
			return fmt.Errorf("table %s is not registered in steel.tables yet; call steel.wait() and rerun verify", t)
		}
		t.State = *state
	}
	p.ApplyStates()
	return nil
}
