package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/worker"
	"github.com/pgsteel/pgsteel/plugin"
)

// metrics holds the Prometheus metrics and the readiness state. Any goroutine may use it.
type metrics struct {
	registry *prometheus.Registry
	isLeader atomic.Bool

	leader, lagBytes, lagSeconds, retainedBytes, pendingRows, rowErrors, brokenScripts prometheus.Gauge
	rowsReconciled, rowsWritten, entries                                               prometheus.Counter
	batchSeconds                                                                       prometheus.Histogram
	scriptRuns, scriptErrors, scriptSeconds                                            *prometheus.CounterVec
}

func newMetrics(pool *evaluator.Pool, plugins *plugin.Set) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("pgsteel_", m.registry))
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	byScript := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table", "name"})
	}
	m.leader = gauge("leader", "1 while this service is the leader and serves requests.")
	m.lagBytes = gauge("lag_bytes", "WAL that the slot has not confirmed.")
	m.lagSeconds = gauge("lag_seconds", "Age of the oldest pending change, excluding backfills.")
	m.retainedBytes = gauge("retained_wal_bytes", "WAL that the slot keeps on disk.")
	m.pendingRows = gauge("pending_rows", "Changes and keys that wait to be processed.")
	m.rowErrors = gauge("row_errors", "Cells in steel.errors, of all owners.")
	m.brokenScripts = gauge("broken_scripts", "Scripts in the state broken, of all owners.")
	m.rowsReconciled = counter("rows_reconciled_total", "Rows computed.")
	m.rowsWritten = counter("rows_written_total", "Rows updated.")
	m.entries = counter("ledger_entries_total", "Ledger entries posted.")
	m.batchSeconds = factory.NewHistogram(prometheus.HistogramOpts{Name: "batch_seconds", Help: "Time from a batch's start to its commit.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 14)})
	m.scriptRuns = byScript("script_runs_total", "Runs of a script.")
	m.scriptErrors = byScript("script_errors_total", "Runs of a script that failed.")
	m.scriptSeconds = byScript("script_seconds_total", "Time spent running a script, estimated from its steps.")
	registerPoolMetrics(factory, pool)
	registerPluginMetrics(factory, plugins)
	return m
}

func registerPoolMetrics(factory promauto.Factory, pool *evaluator.Pool) {
	engines := func(state string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: "engines", Help: "Engines in the pool.", ConstLabels: prometheus.Labels{"state": state}}
	}
	factory.NewGaugeFunc(engines("idle"), func() float64 { return float64(pool.Stats().Idle) })
	factory.NewGaugeFunc(engines("leased"), func() float64 { return float64(pool.Stats().Leased) })
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "engines_retired_total", Help: "Engines that reached their limit of runs."},
		func() float64 { return float64(pool.Stats().Retired) })
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "engines_discarded_total", Help: "Engines discarded because a run changed their globals."},
		func() float64 { return float64(pool.Stats().Discarded) })
}

func registerPluginMetrics(factory promauto.Factory, plugins *plugin.Set) {
	for i, status := range plugins.Status() {
		labels := prometheus.Labels{"plugin": status.Name}
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "plugin_up", Help: "1 while the plugin runs.", ConstLabels: labels},
			func() float64 { return boolToFloat(plugins.Status()[i].State == plugin.StateRunning) })
		factory.NewCounterFunc(prometheus.CounterOpts{Name: "plugin_restarts_total", Help: "Workers started after the first.", ConstLabels: labels},
			func() float64 { return float64(plugins.Status()[i].Restarts) })
	}
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (m *metrics) setLeader() {
	m.isLeader.Store(true)
	m.leader.Set(1)
}

// resetLeader clears the gauges that only a leader keeps current, so that no alert fires on their last values.
func (m *metrics) resetLeader() {
	m.isLeader.Store(false)
	for _, gauge := range []prometheus.Gauge{m.leader, m.lagBytes, m.lagSeconds, m.retainedBytes, m.pendingRows, m.rowErrors, m.brokenScripts} {
		gauge.Set(0)
	}
}

func (m *metrics) setBacklog(b backlog) {
	m.pendingRows.Set(float64(b.rowCount))
	m.lagSeconds.Set(boolToFloat(!b.oldestAt.IsZero()) * max(time.Since(b.oldestAt).Seconds(), 0))
}

func (m *metrics) countBatch(result worker.Result, duration time.Duration) {
	m.rowsReconciled.Add(float64(result.RowCount))
	m.rowsWritten.Add(float64(result.WrittenCount))
	m.entries.Add(float64(result.EntryCount))
	m.batchSeconds.Observe(duration.Seconds())
}

func (m *metrics) countRuns(bound *script.Bound, stats engine.Stats) {
	labels := []string{bound.Table.String(), bound.Name}
	m.scriptRuns.WithLabelValues(labels...).Add(float64(stats.RunCount))
	m.scriptErrors.WithLabelValues(labels...).Add(float64(stats.ErrorCount))
	m.scriptSeconds.WithLabelValues(labels...).Add(stats.Duration.Seconds())
}

// refreshFromDatabase refreshes the metrics that are read from the database.
func (m *metrics) refreshFromDatabase(ctx context.Context, c *store.Conn) error {
	var lag, retained, errors, broken float64
	err := c.QueryRow(ctx, `SELECT coalesce(s.lag_bytes, 0), coalesce(s.retained_bytes, 0), t.errors, t.broken
		FROM steel.status s, steel.get_error_counts($1) t`, c.Token).Scan(&lag, &retained, &errors, &broken)
	m.lagBytes.Set(lag)
	m.retainedBytes.Set(retained)
	m.rowErrors.Set(errors)
	m.brokenScripts.Set(broken)
	return err
}

// listen serves /metrics, /healthz and /readyz until stop is called.
func (m *metrics) listen(ctx context.Context, address string, log zerolog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !m.isLeader.Load() {
			http.Error(w, "not leading", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It returns when stop closes it.
	log.Info().Stringer("address", listener.Addr()).Msg("serving /metrics, /healthz and /readyz")
	return func() { _ = server.Close() }, nil
}
