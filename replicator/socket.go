package replicator

import (
	"bufio"
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// The server sends each message separately, and a wakeup for each costs both sides far more than decoding it. So
// after a small read the next one is delayed, for longer while messages keep arriving. Reads of a Unix socket are
// not delayed: it buffers too few messages, and the server would stall.
const (
	readBufferBytes            = 256 << 10
	busyReadBytes              = 512
	smallReadBytes             = 16 << 10
	minReadDelay, maxReadDelay = 500 * time.Microsecond, 8 * time.Millisecond
	// After an idle period this many reads are not delayed, so that a lone transaction arrives at once.
	undelayedReadCount = 8
)

// bufferedConn buffers below TLS, which would return only one message at a time.
type bufferedConn struct {
	net.Conn
	buffer *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.buffer.Read(p) }

func bufferedDial(dial pgconn.DialFunc, reads *atomic.Uint64) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		source := &coalescingReader{conn: conn, isDelayEnabled: network != "unix", reads: reads}
		return bufferedConn{conn, bufio.NewReaderSize(source, readBufferBytes)}, nil
	}
}

type coalescingReader struct {
	conn           net.Conn
	isDelayEnabled bool
	readDelay      time.Duration
	nextReadAt     time.Time
	// readCount counts the reads since the last idle period.
	readCount int
	// reads counts the starts and ends of reads, so it is odd while one waits for the server. That distinguishes an
	// unresponsive server from a busy Handler without a deadline on each read.
	reads *atomic.Uint64
}

func (r *coalescingReader) Read(p []byte) (int, error) {
	if delay := time.Until(r.nextReadAt); delay > 0 {
		r.setLowWaterMark(smallReadBytes * 4)
		time.Sleep(delay)
		r.setLowWaterMark(1)
	}
	r.reads.Add(1)
	n, err := r.conn.Read(p)
	r.reads.Add(1)
	if r.isDelayEnabled && n < smallReadBytes {
		r.scheduleNextRead(n)
	}
	return n, err
}

// scheduleNextRead follows a small read of byteCount bytes.
func (r *coalescingReader) scheduleNextRead(byteCount int) {
	r.readCount++
	if time.Since(r.nextReadAt) > maxReadDelay {
		r.readCount = 0
	}
	switch {
	case r.readCount < undelayedReadCount:
		r.readDelay = 0
	case byteCount < busyReadBytes:
		r.readDelay = minReadDelay
	default:
		r.readDelay = min(max(2*r.readDelay, minReadDelay), maxReadDelay)
	}
	r.nextReadAt = time.Now().Add(r.readDelay)
}

// setLowWaterMark has the kernel wake the process only once this many bytes have arrived. Go's poller would
// otherwise be woken by each packet, even while nothing is reading.
func (r *coalescingReader) setLowWaterMark(bytes int) {
	if socket, ok := r.conn.(syscall.Conn); ok {
		// A broken connection fails the next read.
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}
