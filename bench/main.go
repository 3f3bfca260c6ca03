// Bench measures pgsteel against an earlier revision and against its peers on one private PostgreSQL
// cluster, checks every run's results against plain SQL, and prints Markdown tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// releasedCommit is the default baseline.
const releasedCommit = "a687dc5"

// A scenario measures one kind of work.
type scenario struct {
	name string
	// measure runs one round for one build, and reports the same results in the same order each time.
	measure func(*pass, context.Context) error
	// isLong selects a third as many rounds, for work that varies little or repeats within a round.
	isLong bool
}

func listScenarios() []scenario {
	all := []scenario{
		{name: "order-entry", measure: (*pass).measureOrderEntry},
		{name: "frozen-orders", measure: (*pass).measureFrozenOrders},
		{name: "hot-product", measure: (*pass).measureHotProduct},
		{name: "random-updates", measure: (*pass).measureRandomUpdates},
		{name: "bulk-load", measure: (*pass).measureBulkLoad},
		{name: "backfill", measure: (*pass).measureBackfill, isLong: true},
		{name: "freshness", measure: (*pass).measureFreshness},
		{name: "large-group", measure: (*pass).measureLargeGroup, isLong: true},
		{name: "line-amount", measure: (*pass).measureLineAmount},
		{name: "more-rows", measure: (*pass).measureMoreRows, isLong: true},
		{name: "more-scripts", measure: (*pass).measureMoreScripts, isLong: true},
		{name: "storage", measure: (*pass).measureStorage, isLong: true},
		{name: "plugin", measure: (*pass).measurePlugin},
	}
	for _, w := range listWorkloads() {
		measure := func(p *pass, ctx context.Context) error { return p.measureWorkload(ctx, w) }
		all = append(all, scenario{name: "rest/" + w.name, measure: measure, isLong: true})
	}
	return append(all,
		scenario{name: "rest/as-of", measure: (*pass).measurePastBalances, isLong: true},
		scenario{name: "rest/calls", measure: (*pass).measureSQLCalls, isLong: true},
		scenario{name: "rest/commands", measure: (*pass).measureCommands, isLong: true},
	)
}

type options struct {
	rounds  int
	scale   float64
	profile bool
	// baselineRevision is a git revision to compare with, or "" for none.
	baselineRevision string
	// buildsOnly leaves out the peers.
	buildsOnly bool
}

func main() {
	var opts options
	pattern := flag.String("run", "", "run only the scenarios whose names match this `regexp`")
	flag.IntVar(&opts.rounds, "rounds", 3, "runs of each contender; long scenarios take a third as many, and a baseline rounds either count up to even")
	flag.Float64Var(&opts.scale, "scale", 1, "multiply the amount of work by this `factor`")
	flag.BoolVar(&opts.profile, "profile", false, "after each run of pgsteel, print its costliest statements and its CPU time")
	flag.StringVar(&opts.baselineRevision, "baseline", releasedCommit, "compare with pgsteel at this git `revision`; empty for no comparison")
	flag.BoolVar(&opts.buildsOnly, "builds-only", false, "run only this tree and the baseline, without the peers")
	flag.Parse()
	selected, err := selectScenarios(*pattern)
	if err == nil && (opts.rounds < 1 || !(opts.scale > 0) || flag.NArg() > 0) {
		err = errors.New("-rounds and -scale must be positive, and scenarios are chosen with -run")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := runScenarios(selected, opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func selectScenarios(pattern string) ([]scenario, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var names []string
	selected := slices.DeleteFunc(listScenarios(), func(s scenario) bool {
		names = append(names, s.name)
		return !re.MatchString(s.name)
	})
	if len(selected) == 0 {
		return nil, fmt.Errorf("-run %s matches none of %v", pattern, names)
	}
	return selected, nil
}

// runScenarios continues after a scenario fails. A missed target is a result, not a failure.
func runScenarios(selected []scenario, opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := newBench(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	var failed []string
	for _, s := range selected {
		if ctx.Err() != nil {
			break
		}
		fmt.Println("==", s.name)
		start := time.Now()
		if err := b.runScenario(ctx, s); err != nil {
			fmt.Printf("FAILED %s: %v\n", s.name, err)
			failed = append(failed, s.name)
		}
		fmt.Printf("   took %.0f s\n", time.Since(start).Seconds())
	}
	b.printResults()
	b.printComparisons()
	if len(failed) > 0 {
		return fmt.Errorf("these scenarios failed: %v", failed)
	}
	return ctx.Err()
}
