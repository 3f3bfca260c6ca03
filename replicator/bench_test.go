package replicator_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/replicator"
)

// countdownHandler cancels the stream after a number of changes.
type countdownHandler struct {
	*stream
	remainingChanges int
}

func (c *countdownHandler) Change(_, _, _ uint32, _ *replicator.RowChange) {
	c.remainingChanges--
	if c.remainingChanges == 0 {
		c.cancel()
	}
}

func getCPUNanos(b *testing.B) int64 {
	var usage syscall.Rusage
	expectNoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkStream also reports this process's CPU time, since the server's decoding is the bottleneck.
func BenchmarkStream(b *testing.B) {
	db := newDatabase(b, pgtest.Database(b), "")
	db.exec(fmt.Sprintf("INSERT INTO t SELECT 'a note of ordinary length', generate_series(1, %d)", b.N))
	f, err := replicator.StartReplication(b.Context(), db.cfg)
	expectNoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	h := &countdownHandler{&stream{events: make(chan event, 1000), cancel: cancel}, b.N}
	b.ReportAllocs()
	b.ResetTimer()
	before := getCPUNanos(b)
	expectError(b, f.Run(ctx, h), context.Canceled)
	b.ReportMetric(float64(getCPUNanos(b)-before)/float64(b.N), "cpu-ns/op")
}
