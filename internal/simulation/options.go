package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/pgsteel/pgsteel/internal/scheduler"
)

// options is what a seed fixes for its whole run. Most seeds leave most faults out, so that the others occur in many combinations.
type options struct {
	sizes scheduler.Sizes
	// chunkSize is the most entries in a chunk that the stream or an expanded fan-out fills.
	chunkSize int
	// maxImageCount is how many changes of a commit get an image even if their table is no history table.
	maxImageCount int
	roundTripTime time.Duration
	// transactionCount is how many transactions the application commits after the first rows.
	transactionCount int
	// hasBackfill is true if the tables have rows before the scripts are registered.
	hasBackfill, hasConstraints bool
	// waitsAfterCommit has a barrier follow a transaction. Until its release the application then changes no input,
	// so that later batches can take over the barrier's work, and every result can be checked.
	waitsAfterCommit bool

	// eventPercent is the chance of one more event wherever the service waits.
	eventPercent                      int
	spillPercent, writeTimeoutPercent int
	// These weigh the events against each other.
	commitWeight, dispatchWeight, barrierWeight, rowLockWeight, tableLockWeight, crashWeight, lostSlotWeight int
}

func newOptions(random *rand.Rand) options {
	choose := func(choices ...int) int { return pick(random, choices) }
	rowLimit := choose(1, 2, 2, 3, 3, 4, 5, 6, 6, 100)
	o := options{
		sizes:            scheduler.Sizes{Initial: rowLimit, Max: rowLimit * choose(1, 1, 2, 4), MinForMemory: 1},
		chunkSize:        choose(1, 2, 4, 1000, 1000),
		maxImageCount:    choose(1, 3, 1000, 1000, 1000),
		roundTripTime:    time.Duration(choose(100, 100, 100, 2000, 70_000)) * time.Microsecond,
		transactionCount: choose(6, 12, 24, 32),
		hasBackfill:      random.IntN(5) == 0,
		waitsAfterCommit: random.IntN(4) == 0,
		hasConstraints:   random.IntN(3) == 0,

		eventPercent:        choose(10, 25, 40, 60),
		spillPercent:        choose(0, 0, 30),
		writeTimeoutPercent: choose(0, 0, 0, 5),
		commitWeight:        choose(10, 20, 40),
		dispatchWeight:      choose(5, 20, 40),
		barrierWeight:       choose(0, 5, 15),
		rowLockWeight:       choose(0, 0, 10),
		tableLockWeight:     choose(0, 0, 0, 4),
		crashWeight:         choose(0, 0, 1, 4),
		lostSlotWeight:      choose(0, 0, 0, 0, 1, 2),
	}
	if o.waitsAfterCommit {
		// The service must keep up with the transactions that the application commits while it waits.
		o.transactionCount = min(o.transactionCount, 12)
		o.eventPercent = min(o.eventPercent, 40)
		o.barrierWeight = 0
	}
	return o
}
