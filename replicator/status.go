package replicator

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
)

const (
	maxStatusInterval = time.Second
	// minStatusInterval limits the rate of status updates, as there can be thousands of confirmations a second.
	minStatusInterval = 10 * time.Millisecond
)

// setStatusInterval derives the status interval and the default MaxSilence from wal_sender_timeout, where zero
// means none.
func (c *Consumer) setStatusInterval(senderTimeout time.Duration) {
	c.statusInterval = maxStatusInterval
	if senderTimeout > 0 {
		c.statusInterval = min(senderTimeout/5, maxStatusInterval)
	}
	if c.maxSilence == 0 {
		c.maxSilence = senderTimeout + time.Minute
	}
}

// Confirm lets the server discard the WAL of all that committed before pos. It does not block, and ignores a
// position older than an earlier one.
func (c *Consumer) Confirm(pos LSN) {
	for {
		old := c.confirmed.Load()
		if uint64(pos) <= old {
			return
		}
		if c.confirmed.CompareAndSwap(old, uint64(pos)) {
			c.requestStatus()
			return
		}
	}
}

func (c *Consumer) requestStatus() {
	select {
	case c.statusRequests <- struct{}{}:
	default:
	}
}

// handlePing distinguishes a shutdown from a timeout. A server that is shutting down pings again after every reply
// until all its WAL is confirmed, which may never happen, as our other connections are closed. Otherwise it pings
// only after half of wal_sender_timeout, which is more than two status intervals.
func (c *Consumer) handlePing(at time.Time) error {
	if at.Sub(c.lastPing).Abs() < 2*c.statusInterval {
		return ErrShutdown
	}
	c.lastPing = at
	c.requestStatus()
	return nil
}

// runStatusLoop sends status updates until ctx is cancelled or the server has not responded for MaxSilence.
func (c *Consumer) runStatusLoop(ctx context.Context) error {
	ticker := time.NewTicker(c.statusInterval)
	defer ticker.Stop()
	reads := c.reads.Load()
	lastActivity := time.Now()
	for {
		ping := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.statusRequests:
		case <-ticker.C:
			ping = true
		}
		if now := c.reads.Load(); now != reads || now%2 == 0 {
			reads = now
			lastActivity = time.Now()
		} else if time.Since(lastActivity) > c.maxSilence {
			return fmt.Errorf("%w for %s", errServerTimeout, c.maxSilence)
		}
		// The reader sees a broken connection too, and first gets the server's reason for it.
		if err := c.sendStatus(ctx, ping); err != nil {
			c.log.Debug().Err(err).Msg("could not send a status update")
		}
		time.Sleep(minStatusInterval)
	}
}

// sendStatus reports the confirmed position as written, too. pglogrepl replaces a zero flush position
// with the write position, so reporting what was merely received there could confirm it.
func (c *Consumer) sendStatus(ctx context.Context, ping bool) error {
	pos := LSN(c.confirmed.Load())
	return pglogrepl.SendStandbyStatusUpdate(ctx, c.conn, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: pos, WALFlushPosition: pos, WALApplyPosition: pos, ReplyRequested: ping,
	})
}
