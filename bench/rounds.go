package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A pass is one round of one scenario for one build.
type pass struct {
	*bench
	build *build
	round int
	// includesPeers is false for the baseline and under -builds-only.
	includesPeers bool
	reported      []result
}

// report records results. Without peers, it drops the peer's value and the target for the ratio.
func (p *pass) report(results ...result) {
	for _, r := range results {
		if r.peer != "" && !p.includesPeers {
			r = result{label: r.label, unit: r.unit, value: r.value}
		}
		p.reported = append(p.reported, r)
	}
}

// orderForRound returns the indexes 0 to count-1, reversed in odd rounds.
func orderForRound(count, round int) []int {
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	if round%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

// getRoundCount is even if there is a baseline, so that each build runs first equally often.
func (b *bench) getRoundCount(s scenario) int {
	count := b.rounds
	if s.isLong {
		count = (count + 2) / 3
	}
	if b.baseline != nil {
		count += count % 2
	}
	return count
}

// runScenario runs the baseline, this tree and the peers in that order, reversed in every other round.
// The two builds are thus adjacent, and a steady drift of the machine affects both equally.
// If only the baseline fails, this tree's results are still reported.
func (b *bench) runScenario(ctx context.Context, s scenario) error {
	var currentRounds, baselineRounds [][]result
	var baselineErr error
	builds := []*build{b.baseline, b.current}
	for round := range b.getRoundCount(s) {
		for _, i := range orderForRound(len(builds), round) {
			if builds[i] == nil {
				continue
			}
			p := &pass{bench: b, build: builds[i], round: round, includesPeers: builds[i] == b.current && !b.buildsOnly}
			err := s.measure(p, ctx)
			switch {
			case p.build == b.current && err != nil:
				return errors.Join(baselineErr, err)
			case p.build == b.current:
				currentRounds = append(currentRounds, p.reported)
			case err != nil:
				baselineErr = fmt.Errorf("baseline: %w", err)
				builds[i] = nil
			default:
				baselineRounds = append(baselineRounds, p.reported)
			}
		}
	}
	b.addResults(mergeRounds(currentRounds))
	if b.baseline != nil && baselineErr == nil {
		b.comparisons = append(b.comparisons, compareRounds(currentRounds, baselineRounds)...)
	}
	return baselineErr
}

// mergeRounds returns each result with its median values and total deadlocks over the rounds.
func mergeRounds(rounds [][]result) []result {
	var merged []result
	for i, first := range rounds[0] {
		r := result{label: first.label, unit: first.unit, peer: first.peer, target: first.target}
		var values, peerValues []float64
		for _, round := range rounds {
			values = append(values, round[i].value)
			peerValues = append(peerValues, round[i].peerValue)
			r.deadlocks += round[i].deadlocks
			r.peerDeadlocks += round[i].peerDeadlocks
		}
		r.value = median(values)
		r.peerValue = median(peerValues)
		merged = append(merged, r)
	}
	return slices.Compact(merged) // Without peers, a result that is reported for each peer repeats.
}

// measureContenders times work on fresh tables for contenders[0], which is pgsteel, and for the others
// if the pass includes peers. The timing of a contender that did not run is zero.
func (p *pass) measureContenders(ctx context.Context, contenders []contender, work func(*database, contender) (timing, error)) ([]timing, error) {
	timings := make([]timing, len(contenders))
	for _, i := range orderForRound(len(contenders), p.round) {
		if i > 0 && !p.includesPeers {
			continue
		}
		c := contenders[i]
		err := p.withDatabase(ctx, c, func(db *database) (err error) {
			// The checkpoint keeps the set-up's dirty pages out of the measurement.
			if err := db.exec(ctx, "CHECKPOINT"); err != nil {
				return err
			}
			timings[i], err = work(db, c)
			return err
		})
		if err != nil {
			return nil, err
		}
		fmt.Printf("   round %d, %s: committed in %.2f s, settled in %.2f s\n", p.round+1, p.formatContender(c), timings[i].committed, timings[i].settled)
	}
	return timings, nil
}

// formatContender returns c's name, with the build's if c runs pgsteel.
func (p *pass) formatContender(c contender) string {
	if c.runsService {
		return c.name + " (" + p.build.name + ")"
	}
	return c.name
}
