package service

import (
	"sync/atomic"
	"time"

	"github.com/pgsteel/pgsteel/replicator"
)

// barrier is a call of steel.wait.
type barrier struct {
	server            *rpcServer
	hash              []byte
	waitsForBackfills bool
	deadline          time.Time
	// lsn is the position of the last commit before it.
	lsn replicator.LSN
	// remainingCount counts the workers that have yet to release it.
	remainingCount atomic.Int32
}

func (b *barrier) register(workers map[string]*ownerWorker, lsn replicator.LSN) {
	b.lsn = lsn
	b.remainingCount.Store(int32(len(workers)) + 1)
	for _, w := range workers {
		w.addBarrier(b)
	}
	b.release()
}

// release says that one worker has released the barrier.
func (b *barrier) release() {
	if b.remainingCount.Add(-1) == 0 {
		b.server.mu.Lock()
		defer b.server.mu.Unlock()
		b.server.released = append(b.server.released, b.hash)
		b.server.releasedLSN = max(b.server.releasedLSN, b.lsn)
		signal(b.server.wake)
	}
}
