// Package timing holds every duration of the service's core, and its one backoff formula. It reads no clock.
package timing

import "time"

// Backoff is a delay that doubles with each attempt.
type Backoff struct {
	Min, Max time.Duration
}

// GetDelay returns the delay that follows failureCount earlier failures.
func (b Backoff) GetDelay(failureCount int) time.Duration {
	const maxDoublings = 20
	return min(b.Min<<min(failureCount, maxDoublings), b.Max)
}

// Config has the timeouts and intervals of the engine, the scheduler, write-back and the service.
type Config struct {
	// ExpressionBudget is the evaluation time of one expression in a batch. Its remaining rows are deferred, so a slow script cannot starve the others.
	ExpressionBudget time.Duration
	// ReadPhaseTimeout bounds reading and evaluating one batch, and PluginWaitTimeout the part of it that waits for plugins.
	ReadPhaseTimeout, PluginWaitTimeout time.Duration

	// TargetLockDuration is how long a batch should hold the row locks of a table with triggers. Batch sizes follow from it.
	TargetLockDuration time.Duration
	// WriteTimeout cancels a write-back that has held row locks for this long. It keeps the application's waits under 400 ms.
	WriteTimeout time.Duration
	// LockTimeout bounds a wait for a lock while write-back holds other rows, and FirstLockTimeout one while it holds only contended rows.
	LockTimeout, FirstLockTimeout time.Duration
	// AtomicWriteTimeout is how long a batch of commits is retried whole, before it is written without its locked rows.
	AtomicWriteTimeout time.Duration
	// BisectTimeout bounds the search for the rows that a constraint or trigger rejects.
	BisectTimeout time.Duration

	// MaxBatchPeriod bounds the interval between the starts of two batches of commits under load.
	MaxBatchPeriod time.Duration
	// LockedRowBackoff delays rows that could not be written, and DeferredRowBackoff rows that could not be evaluated.
	LockedRowBackoff, DeferredRowBackoff Backoff
	// LockedTableRetryDelay follows a failure to lock a table, and ApplyRetryDelay a failure to apply changed scripts.
	LockedTableRetryDelay, ApplyRetryDelay time.Duration
	// RetryInterval is how often a worker checks for row errors that are due a retry, and for a date rollover.
	RetryInterval time.Duration
	// RescanPollInterval delays a rescan that cannot continue, and RepairRetryDelay one whose invariant scan has failed.
	RescanPollInterval, RepairRetryDelay time.Duration
	// StreamWaitTimeout bounds a wait for the stream to deliver the commits that a snapshot shows.
	StreamWaitTimeout time.Duration
	// BriefStreamWaitTimeout bounds such a wait by a batch that can do without, at the price of marking its results as partial.
	BriefStreamWaitTimeout time.Duration
	// RouteTimeout bounds the stream's wait for a worker to take over a table that has just been published.
	RouteTimeout time.Duration
	// DryRunTimeout bounds the dry run of a replacement script, during which the owner's other work waits.
	DryRunTimeout time.Duration

	// MinDispatchInterval separates two dispatches under load, so that each takes many commits.
	MinDispatchInterval time.Duration
	// VisibilityBackoff delays the next check of a commit that other connections cannot see yet.
	VisibilityBackoff Backoff
	// MaintenanceInterval is how often the confirmed LSN and the backlog are stored, and CatalogRefreshInterval how often the catalog is compared.
	MaintenanceInterval, CatalogRefreshInterval time.Duration
	// IdleConfirmInterval is how often an idle service confirms an LSN. Storing one writes WAL, which would otherwise never end.
	IdleConfirmInterval time.Duration
	// ElectionInterval is how often a standby service tries to become the leader.
	ElectionInterval time.Duration
	// FlushPollInterval bounds the interval between two checks for a caller that needs the WAL flushed.
	// For ActivePollWindow after a response, the checks are never further apart than that.
	FlushPollInterval Backoff
	ActivePollWindow  time.Duration
	// PluginRefreshInterval is how often plugins' files are checked for changes.
	PluginRefreshInterval time.Duration
	// ReconnectBackoff delays a new leader session, and DeliveryBackoff the next delivery of a batch event that a plugin has refused.
	ReconnectBackoff, DeliveryBackoff Backoff
}

// NewConfig returns the durations that the service runs with.
func NewConfig() *Config {
	const ms = time.Millisecond
	return &Config{
		ExpressionBudget: 80 * ms, ReadPhaseTimeout: 300 * ms, PluginWaitTimeout: 100 * ms,
		TargetLockDuration: 100 * ms, WriteTimeout: 300 * ms, LockTimeout: 20 * ms, FirstLockTimeout: 100 * ms,
		AtomicWriteTimeout: time.Second, BisectTimeout: 500 * ms,
		MaxBatchPeriod: 100 * ms, LockedRowBackoff: Backoff{4 * ms, 256 * ms}, DeferredRowBackoff: Backoff{2 * ms, 50 * ms},
		LockedTableRetryDelay: 200 * ms, ApplyRetryDelay: 200 * ms, RetryInterval: time.Second,
		RescanPollInterval: 25 * ms, RepairRetryDelay: time.Second, StreamWaitTimeout: 250 * ms, BriefStreamWaitTimeout: 40 * ms,
		RouteTimeout: 5 * time.Second, DryRunTimeout: 2 * time.Second,
		MinDispatchInterval: 15 * ms, VisibilityBackoff: Backoff{200 * time.Microsecond, 20 * ms},
		MaintenanceInterval: 500 * ms, CatalogRefreshInterval: 2 * time.Second, IdleConfirmInterval: 10 * time.Second,
		FlushPollInterval: Backoff{ms, 50 * ms}, ActivePollWindow: 10 * time.Minute,
		ElectionInterval: 250 * ms, PluginRefreshInterval: time.Second,
		ReconnectBackoff: Backoff{20 * ms, 2 * time.Second}, DeliveryBackoff: Backoff{100 * ms, 30 * time.Second},
	}
}
