package service

import (
	"context"
	"sync"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/replicator"
)

// crossOwnerFlag keeps steel.status.partial true while a transaction that changed the tables of several owners is applied.
// Each owner's results are written on its own connection, so they cannot appear together. Any goroutine may use it.
type crossOwnerFlag struct {
	control *controlConn

	mu sync.Mutex
	// lsn is the end of the last such transaction, or 0 once the stored flag is false. It starts at the end of the WAL,
	// since an earlier session may have left the flag true.
	lsn replicator.LSN
	// isStored is true if the stored flag is known to be true.
	isStored bool
}

// setPartial must precede the dispatch of such a transaction. leader is the dispatcher's connection.
func (f *crossOwnerFlag) setPartial(ctx context.Context, leader *store.Conn, lsn replicator.LSN) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	isStored := f.isStored
	f.lsn, f.isStored = max(f.lsn, lsn), true
	if isStored {
		return nil
	}
	return storeCrossOwnerFlag(ctx, leader, true)
}

// clearPartialIfApplied clears the flag if the workers have applied every such transaction, given that they have applied all up to appliedLSN.
func (f *crossOwnerFlag) clearPartialIfApplied(ctx context.Context, appliedLSN replicator.LSN) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lsn == 0 || f.lsn > appliedLSN {
		return nil
	}
	f.isStored = false
	err := f.control.withConn(func(conn *store.Conn) error { return storeCrossOwnerFlag(ctx, conn, false) })
	if err == nil {
		f.lsn = 0
	} else if store.IsRetryable(err) {
		return nil
	}
	return err
}

func storeCrossOwnerFlag(ctx context.Context, conn *store.Conn, isPartial bool) error {
	_, err := conn.Exec(ctx, "SELECT steel.set_cross_owner_partial($1, $2)", conn.Token, isPartial)
	return err
}
