package service

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/replicator"
)

// controlConn is a connection for brief calls from any goroutine.
type controlConn struct {
	mu   sync.Mutex
	conn *store.Conn
}

func (c *controlConn) withConn(f func(*store.Conn) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return f(c.conn)
}

// flushWAL commits a message and returns its position. The stream then delivers all that was committed before.
func (c *controlConn) flushWAL(ctx context.Context) (lsn replicator.LSN, err error) {
	err = c.withConn(func(conn *store.Conn) error {
		return conn.QueryRow(ctx, `SELECT pg_catalog.pg_logical_emit_message(true, 'steel.mark', '')::text
			FROM pg_catalog.set_config('synchronous_commit', 'local', true)`).Scan(&lsn)
	})
	return lsn, err
}

func closeConn(c *store.Conn) {
	if c != nil && c.Conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.Close(ctx) // The socket is closed in any case.
	}
}

// maxBufferedBytes is the size of the chunks that may wait in memory. Beyond it they go to steel.queue.
const maxBufferedBytes = 16 << 20

// chunkOverhead is about the memory that a waiting chunk takes besides its data.
const chunkOverhead = 256

// chunkBuffer accounts for the chunks that are only in memory. Any goroutine may use it.
type chunkBuffer struct {
	control *controlConn
	bytes   atomic.Int64
}

// bufferOrSpill accounts for a chunk that will grow no more, and stores it if memory is full.
func (b *chunkBuffer) bufferOrSpill(ctx context.Context, chunk *work.Chunk) {
	if chunk.ID != 0 || chunk.BufferedBytes != 0 {
		return
	}
	if b.bytes.Load() > maxBufferedBytes {
		// If this fails the chunk stays in memory, and the connection's next user ends the session.
		_ = b.control.withConn(func(conn *store.Conn) error {
			q := conn.NewPipeline()
			q.Enqueue(chunk)
			return q.Run(ctx)
		})
	}
	if chunk.ID == 0 {
		chunk.BufferedBytes = int64(cap(chunk.Data)) + chunkOverhead
		b.bytes.Add(chunk.BufferedBytes)
	}
}

// release follows the end of these chunks' work.
func (b *chunkBuffer) release(chunks []*work.Chunk) {
	for _, chunk := range chunks {
		b.bytes.Add(-chunk.BufferedBytes)
	}
}

// discard drops the chunks of changes that were rolled back.
func (b *chunkBuffer) discard(ctx context.Context, chunks []*work.Chunk) {
	b.release(chunks)
	// If this fails, the next session finds the chunks and does no harm with them.
	_ = b.control.withConn(func(conn *store.Conn) error {
		q := conn.NewPipeline()
		q.Dequeue(chunks)
		return q.Run(ctx)
	})
}
