// Package replicator manages a database's logical replication slot and consumes its stream. It tells a Handler
// how rows changed, and is independent of scripts.
//
// The slot advances only to positions given to Confirm. Whatever committed after the last one is delivered again
// on the next connection, and after a server crash some earlier commits may be too. So confirm a position only
// once all before it is durably processed, and make that work idempotent.
package replicator

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"
)

// Handler receives the stream, on Run's goroutine. Slices are valid only during the call. A call may
// block without losing the connection, but a server shutdown waits for it.
//
// A large transaction is streamed before it ends, so its calls are interleaved with those of others,
// and it may end in Abort.
type Handler interface {
	// Relation describes a table before its first change, and again whenever it may have been altered.
	// It returns the indexes of the key's columns in key order, or nil to ignore the table's rows until then.
	Relation(oid uint32, columns []string) (keyColumns []int)
	// Begin starts a transaction. Returning true drops its calls to Change.
	Begin(xid uint32) (skip bool)
	// Change gives an insert, update or delete. subxid is xid except in a streamed savepoint.
	Change(xid, subxid, oid uint32, change *RowChange)
	// Truncate says that these tables were emptied.
	Truncate(xid, subxid uint32, oids []uint32)
	// Unkeyed stands in for a change whose key the log does not hold, because the replica identity lacked it at the time.
	Unkeyed(xid, oid uint32)
	// Message gives a logical message, which any role can emit. xid is 0 unless it is transactional.
	// A streamed transaction may deliver messages from savepoints that it later rolls back.
	Message(xid uint32, transactional bool, lsn LSN, prefix string, content []byte)
	// Commit ends a transaction. Confirming end keeps it from being delivered again.
	Commit(xid uint32, end LSN, at time.Time)
	// Abort undoes a savepoint of a streamed transaction, or all of it if subxid is xid.
	Abort(xid, subxid uint32)
	// Progress says that every commit before pos has been delivered. Positions never go back.
	Progress(pos LSN)
}

// Consumer is one connection to the stream. Confirm and Start may be called from any goroutine.
type Consumer struct {
	conn  *pgconn.PgConn
	log   zerolog.Logger
	start LSN

	statusInterval time.Duration
	maxSilence     time.Duration
	confirmed      atomic.Uint64
	reads          atomic.Uint64 // see coalescingReader
	statusRequests chan struct{} // requests a status update
	lastPing       time.Time     // when the server last asked for a reply, by its clock
	closeOnce      sync.Once
}

// Start returns the slot's confirmed position at the time of StartReplication.
func (c *Consumer) Start() LSN { return c.start }

// Run delivers the stream to h until it fails or ctx ends, and then closes the connection. It
// always returns an error, which in the second case is the context's.
func (c *Consumer) Run(ctx context.Context, h Handler) error {
	defer c.Close()
	var background sync.WaitGroup
	defer background.Wait()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	background.Go(func() { stop(c.runStatusLoop(running)) })
	background.Go(func() {
		<-running.Done()
		_ = c.conn.Conn().SetDeadline(time.Now()) // Interrupts reading and writing.
	})
	stop(c.receiveMessages(running, newDecoder(h, c.start)))
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(running)
}

// receiveMessages reads from the protocol layer directly, since PgConn would watch the context anew for each message.
func (c *Consumer) receiveMessages(ctx context.Context, d *decoder) error {
	frontend := c.conn.Frontend()
	for ctx.Err() == nil {
		msg, err := frontend.Receive()
		if err != nil {
			return classifyStreamError(err)
		}
		switch msg := msg.(type) {
		case *pgproto3.CopyData:
			err = c.handleCopyData(msg.Data, d)
		case *pgproto3.NoticeResponse:
			err = c.handleNotice(msg)
		case *pgproto3.ErrorResponse:
			err = classifyStreamError(pgconn.ErrorResponseToPgError(msg))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = ErrShutdown
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *Consumer) handleCopyData(data []byte, d *decoder) error {
	const xlogHeader = 25 // The type, two positions and a time.
	switch {
	case len(data) > xlogHeader && data[0] == pglogrepl.XLogDataByteID:
		return d.decode(pglogrepl.MessageType(data[xlogHeader]), data[xlogHeader+1:])
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return fmt.Errorf("%w: %w", errMalformed, err)
		}
		d.progress(keepalive.ServerWALEnd)
		if keepalive.ReplyRequested {
			return c.handlePing(keepalive.ServerTime)
		}
		return nil
	}
	return errMalformed
}

// handleNotice detects PostgreSQL 18 skipping changes because the publication is missing, where earlier versions
// fail.
func (c *Consumer) handleNotice(msg *pgproto3.NoticeResponse) error {
	if msg.Code == notInRequiredState && msg.Routine == "LoadPublications" {
		return fmt.Errorf("%w: %s", ErrSlotLost, msg.Message)
	}
	c.log.Warn().Str("sqlstate", msg.Code).Str("notice", msg.Message).Msg("the server warned while streaming")
	return nil
}

// closeTimeout bounds the wait for the server's side of the connection to end.
const closeTimeout = time.Second

// Close reports the confirmed position a last time and closes the connection. It waits up to closeTimeout for the
// server to close its side, which frees the slot. It must not be called during Run, and is idempotent.
func (c *Consumer) Close() {
	c.closeOnce.Do(func() {
		// Failures are expected here, on a broken connection, and cost only some repeated changes.
		socket := c.conn.Conn()
		frontend := c.conn.Frontend()
		_ = socket.SetDeadline(time.Now().Add(closeTimeout))
		_ = c.sendStatus(context.Background(), false)
		frontend.Send(&pgproto3.Terminate{})
		_ = frontend.Flush()
		_, _ = io.Copy(io.Discard, socket)
		_ = socket.Close()
	})
}
