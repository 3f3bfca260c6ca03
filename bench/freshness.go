package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// Each probe adds a line worth exactly 1 to a customer that pgbench does not write to,
// so the balance, three levels up, counts the probes that have arrived.
const (
	probeRows = `INSERT INTO customers VALUES (0, 'probe'); INSERT INTO products VALUES (0, 'probe', 0);
		INSERT INTO orders (id, customer_id) VALUES (0, 0)`
	probeWrite = "INSERT INTO lines (order_id, product_id, qty, price) VALUES (0, 0, 1, 1)"
	probeRead  = "SELECT balance::int FROM customers WHERE id = 0"
)

func (p *pass) measureFreshness(ctx context.Context) error {
	c := newPgsteelContender(p.lineCount())
	c.scripts = append(c.scripts, probeRows)
	return p.withDatabase(ctx, c, func(db *database) error {
		idleLatencies, err := db.measureLatencies(ctx, p.scaleCount(20), 150*time.Millisecond, time.Millisecond)
		if err != nil {
			return err
		}
		loadedLatencies, rate, err := db.probeUnderLoad(ctx)
		if err != nil {
			return err
		}
		idleMillis := 1000 * median(idleLatencies)
		p99Millis := 1000 * percentile(loadedLatencies, 0.99)
		fmt.Printf("   round %d, %s: idle median %.1f ms; at %.0f tx/s median %.0f ms, p99 %.0f ms\n",
			p.round+1, p.formatContender(c), idleMillis, rate, 1000*median(loadedLatencies), p99Millis)
		p.report(
			result{label: "Commit to result when idle, median", unit: "ms", value: idleMillis, target: atMost(25)},
			result{label: "Commit to result at 80% of top load, p99", unit: "ms", value: p99Millis, target: atMost(250)},
			result{label: "Order entry at 80% of top load", unit: "tx/s", value: rate})
		return nil
	})
}

// probeUnderLoad finds the top settled rate of order entry, and probes at 80% of it.
// It returns the latencies and the rate that pgbench sustained.
func (db *database) probeUnderLoad(ctx context.Context) (latencies []float64, rate float64, err error) {
	transactionsPerClient := db.bench.scaleCount(400)
	top, err := db.runTransactions(ctx, transactionsPerClient, 1, "-f", "order.pgbench")
	if err != nil {
		return nil, 0, err
	}
	const gap, rampUp = 15 * time.Millisecond, 500 * time.Millisecond
	seconds := db.bench.scaleCount(5)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		report, err := db.runPgbench(ctx, "-f", "order.pgbench", "-T", strconv.Itoa(seconds+1),
			"-R", fmt.Sprintf("%.1f", 0.8*float64(transactionsPerClient*clientCount)/top.settled))
		if err == nil {
			rate, err = parseMetric(report, "tps = ")
		}
		return err
	})
	g.Go(func() (err error) {
		err = sleep(ctx, rampUp)
		if err == nil {
			latencies, err = db.measureLatencies(ctx, seconds*int(time.Second/gap), gap, 4*time.Millisecond)
		}
		return err
	})
	err = g.Wait()
	return latencies, rate, err
}

// measureLatencies commits n changes, about a gap apart, and returns the seconds until a reader who polls saw each.
// The writer keeps to its schedule whatever the reader sees, so a stall counts against every probe that it delays.
func (db *database) measureLatencies(ctx context.Context, n int, gap, interval time.Duration) ([]float64, error) {
	writer, err := db.bench.connect(ctx, db.name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = writer.Close(ctx) }()
	before, err := queryScalar[int](ctx, db.conn, probeRead)
	if err != nil {
		return nil, err
	}
	commits := make(chan time.Time, n)
	var latencies []float64
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer close(commits)
		due := time.Now()
		for range n {
			// Uneven gaps cannot synchronize with a timer of the service.
			due = due.Add(gap/2 + rand.N(gap))
			if err := sleep(ctx, time.Until(due)); err != nil {
				return err
			}
			if _, err := writer.Exec(ctx, probeWrite); err != nil {
				return err
			}
			commits <- time.Now()
		}
		return nil
	})
	g.Go(func() error {
		seen, seenAt := before, time.Time{}
		for committed := range commits {
			if expected := before + len(latencies) + 1; seen < expected {
				err := pollUntil(ctx, interval, func() (ok bool, err error) {
					seen, err = queryScalar[int](ctx, db.conn, probeRead)
					return seen >= expected, err
				})
				if err != nil {
					return err
				}
				seenAt = time.Now()
			}
			latencies = append(latencies, max(0, seenAt.Sub(committed).Seconds()))
		}
		return nil
	})
	err = g.Wait()
	return latencies, err
}
