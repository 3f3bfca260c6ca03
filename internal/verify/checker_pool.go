package verify

import (
	"cmp"
	"context"
	"runtime"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/plugin"
)

// maxCheckers bounds the connections of an audit, and so its share of the server.
const maxCheckers = 3

// checkerPool checks several pages at once, each on its own connection. The first checker has the audit's connection.
type checkerPool struct {
	list    []*rowChecker
	limit   int
	login   *pgx.ConnConfig
	plugins *plugin.Set
	// running has a channel for each busy checker. They are the first of list.
	running []chan pageOutcome
}

type pageOutcome struct {
	results []rowResult
	err     error
}

func newCheckerPool(conn *store.Conn, login *pgx.ConnConfig, plugins *plugin.Set) *checkerPool {
	// A checker waits for the server about half of the time, so there is one more than there are cores.
	return &checkerPool{list: []*rowChecker{newRowChecker(conn, plugins)}, limit: min(runtime.GOMAXPROCS(0)+1, maxCheckers), login: login, plugins: plugins}
}

// getIdleConn returns the connection that the next call of startPage will use, or nil if all are busy.
// If the server refuses another connection, the pool keeps its size.
func (p *checkerPool) getIdleConn(ctx context.Context) *store.Conn {
	index := len(p.running)
	if index == len(p.list) && index < p.limit {
		if conn, err := connect(ctx, p.login); err == nil {
			p.list = append(p.list, newRowChecker(conn, p.plugins))
		} else {
			p.limit = index
		}
	}
	if index == len(p.list) {
		return nil
	}
	return p.list[index].conn
}

// startPage checks a page in the open transaction of the idle connection, and ends that transaction.
// So no connection holds a lock while it waits for another, which the server would not detect as a deadlock.
func (p *checkerPool) startPage(ctx context.Context, pg page) {
	checker, done := p.list[len(p.running)], make(chan pageOutcome, 1)
	p.running = append(p.running, done)
	go func() {
		results, err := checker.checkRows(ctx, pg)
		done <- pageOutcome{results, cmp.Or(err, checker.conn.Rollback(ctx))}
	}()
}

// waitForPages returns the results of the pages that were started, in their order.
func (p *checkerPool) waitForPages() (results []rowResult, err error) {
	for _, done := range p.running {
		outcome := <-done
		results = append(results, outcome.results...)
		err = cmp.Or(err, outcome.err)
	}
	p.running = nil
	return results, err
}

// close waits for the running pages, and closes the connections that the pool has opened.
func (p *checkerPool) close(ctx context.Context) {
	_, _ = p.waitForPages() // Pages are left running only after another error.
	for _, checker := range p.list[1:] {
		_ = checker.conn.Close(ctx) // The server ends a connection that breaks.
	}
}
