package simulation

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
)

var (
	seedFlag        = flag.Uint64("seed", 0, "run only this seed, and print its trace")
	seedCountFlag   = flag.Uint64("seeds", 0, "the number of seeds to run; 0 is the test's default")
	maxFailuresFlag = flag.Int64("max-failures", 5, "stop after this many failed seeds")
)

func newTestRunner(t *testing.T) *Runner {
	t.Helper()
	runner, err := NewRunner()
	if err != nil {
		t.Fatal(err)
	}
	return runner
}

// runSeeds runs count seeds from first on, with a runner for each processor.
func runSeeds(t *testing.T, first, count uint64) {
	if *seedCountFlag != 0 {
		count = *seedCountFlag
	}
	// The heap is tiny, so the default would collect it hundreds of times a second.
	previousPercent := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(previousPercent) })
	var startedCount atomic.Uint64
	var failureCount atomic.Int64
	for i := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("runner", i), func(t *testing.T) {
			t.Parallel()
			runner := newTestRunner(t)
			for failureCount.Load() < *maxFailuresFlag {
				seed := first + startedCount.Add(1) - 1
				if seed >= first+count {
					return
				}
				if err := runner.Run(seed, nil); err != nil {
					failureCount.Add(1)
					t.Errorf("-run TestSeeds -seed %d: %v", seed, err)
				}
			}
		})
	}
}

func TestSeeds(t *testing.T) {
	switch {
	case *seedFlag != 0:
		if err := newTestRunner(t).Run(*seedFlag, os.Stdout); err != nil {
			t.Error(err)
		}
	case testing.Short() || isRaceEnabled:
		runSeeds(t, 1, 500)
	default:
		runSeeds(t, 1, 10_000)
	}
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	const seedCount = 100
	getTrace := func(runner *Runner, seed uint64) string {
		var trace bytes.Buffer
		err := runner.Run(seed, &trace)
		return fmt.Sprint(trace.String(), err)
	}
	// The second runner takes the seeds in reverse, so that state which one run leaves to the next shows as a difference.
	forward, backward := newTestRunner(t), newTestRunner(t)
	traces := map[uint64]string{}
	for seed := uint64(1); seed <= seedCount; seed++ {
		traces[seed] = getTrace(forward, seed)
	}
	for seed := uint64(seedCount); seed > 0; seed-- {
		if len(traces[seed]) < 1000 || getTrace(backward, seed) != traces[seed] {
			t.Errorf("seed %d has a trace of %d bytes, expected the same full trace from both runs", seed, len(traces[seed]))
		}
	}
}
