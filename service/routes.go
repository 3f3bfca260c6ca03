package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/work"
)

// route says where a table's changes go, and what of them is needed. It is immutable.
type route struct {
	table                    *relation.Table
	imageColumns             []*catalog.Column
	isHistory, hasFrozenWhen bool
	worker                   *ownerWorker
}

// routeTable finds routes by table OID. Any goroutine may use it.
type routeTable struct {
	mu sync.Mutex
	// replaced is closed and renewed whenever routes are replaced. missed has the OIDs of the tables whose changes came before their routes.
	replaced chan struct{}
	missed   map[uint32]bool
	// byOID is replaced whole, never changed.
	byOID atomic.Pointer[map[uint32]*route]
	// layouts is only appended to.
	layouts atomic.Pointer[[]*work.Layout]
}

func newRouteTable() *routeTable {
	routes := &routeTable{replaced: make(chan struct{}), missed: map[uint32]bool{}}
	routes.byOID.Store(&map[uint32]*route{})
	routes.layouts.Store(new([]*work.Layout))
	return routes
}

func (t *routeTable) get(oid uint32) *route { return (*t.byOID.Load())[oid] }

// waitForRoute returns a table's route once there is one. After the deadline it returns nil, and the table's changes count as missed.
func (t *routeTable) waitForRoute(ctx context.Context, oid uint32, deadline time.Time) *route {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		t.mu.Lock()
		r, replaced, hasTimedOut := t.get(oid), t.replaced, ctx.Err() != nil
		if r == nil && hasTimedOut {
			t.missed[oid] = true
		}
		t.mu.Unlock()
		if r != nil || hasTimedOut {
			return r
		}
		select {
		case <-replaced:
		case <-ctx.Done():
		}
	}
}

// replace replaces the routes to one worker with those of its plan. It returns the IDs of the history tables whose changes were missed.
func (t *routeTable) replace(worker *ownerWorker, p *plan.Plan) (missed []int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	routes := maps.Clone(*t.byOID.Load())
	maps.DeleteFunc(routes, func(_ uint32, r *route) bool { return r.worker == worker })
	for _, table := range p.Tables {
		if !table.IsVirtual() {
			routes[table.OID] = &route{table: &table.Table, imageColumns: table.ListImageColumns(), isHistory: table.IsHistory, hasFrozenWhen: table.HasFrozenWhen, worker: worker}
			if t.missed[table.OID] && table.IsHistory {
				missed = append(missed, table.ID)
			}
			delete(t.missed, table.OID)
		}
	}
	t.byOID.Store(&routes)
	close(t.replaced)
	t.replaced = make(chan struct{})
	return missed
}

// getLayouts returns work.Segment.Layouts for the changes so far.
func (t *routeTable) getLayouts() []*work.Layout { return *t.layouts.Load() }

// getLayoutIndex returns the index of the layout of a table's images that have these columns, and adds it if it is new.
func (t *routeTable) getLayoutIndex(table int32, columns []*catalog.Column) int {
	layout := &work.Layout{Table: table}
	for _, c := range columns {
		layout.Columns = append(layout.Columns, c.Number)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	layouts := t.getLayouts()
	if i := slices.IndexFunc(layouts, func(other *work.Layout) bool {
		return other.Table == table && slices.Equal(other.Columns, layout.Columns)
	}); i >= 0 {
		return i
	}
	layouts = append(layouts, layout)
	t.layouts.Store(&layouts)
	return len(layouts) - 1
}
