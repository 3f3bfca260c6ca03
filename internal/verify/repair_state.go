package verify

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/ledger"
)

// repairViolations changes row states, and the items of subscriptions, so that the invariants hold again.
func repairViolations(ctx context.Context, conn *store.Conn, t *plan.Table, violations []violation, logger zerolog.Logger) error {
	violationsByKey := map[string][]violation{}
	for _, v := range violations {
		if key := v.getRowKey(); key != "" || v.invariant != ledgerMatches {
			violationsByKey[key] = append(violationsByKey[key], v)
		} else {
			logger.Warn().Stringer("table", t).Str("row", v.groupKey).Msg("ledger entries have a row key that is invalid for the table; they are kept")
		}
	}
	keys, cache := slices.Sorted(maps.Keys(violationsByKey)), store.NewStateCache(&t.Table)
	pipeline := conn.NewPipeline()
	pipeline.BeginRead(new(store.Snapshot))
	pipeline.LoadStates(cache, keys)
	pipeline.Commit()
	if err := pipeline.Run(ctx); err != nil {
		return err
	}
	var items rowstate.Changes
	var states rowstate.Arena
	for _, key := range keys {
		stored := cache.Get(key)
		state := decodeForRepair(&states, t, stored, violationsByKey[key])
		for _, v := range violationsByKey[key] {
			repairViolation(t, &state, v, &items)
		}
		if data := rowstate.Append(nil, t, &state); !bytes.Equal(data, stored) {
			cache.Set(key, data)
		}
	}
	pipeline.BeginWrite()
	pipeline.SaveStates(cache)
	pipeline.ApplyChanges(store.GetItemTable(&t.Table), items)
	pipeline.Commit()
	return pipeline.Run(ctx)
}

// decodeForRepair returns a row's state, or a replacement if it is corrupt or lost.
func decodeForRepair(states *rowstate.Arena, t *plan.Table, stored []byte, violations []violation) rowstate.State {
	state := states.NewState(t)
	isCorrupt := rowstate.Decode(stored, t, &state) != nil
	isLost := stored == nil && slices.ContainsFunc(violations, func(v violation) bool { return v.invariant == ledgerMatches })
	if !isCorrupt && !isLost {
		return state
	}
	state = states.NewState(t)
	for _, c := range t.Cells {
		if isCorrupt {
			invalidateError(&state, c.Bound.Name)
		}
		// The row may have been frozen. If it passes frozen_when it keeps its values, like a row from before registration.
		if c.Test != nil {
			state.GetSource(c.Source.ID).Phase = rowstate.Preexisting
		}
	}
	return state
}

func repairViolation(t *plan.Table, state *rowstate.State, v violation, items *rowstate.Changes) {
	switch v.invariant {
	case ledgerMatches:
		id, _ := v.decodeLedgerGroupKey()
		rebuildPostings(state.GetSource(id), v.group, t.HasFreezableSource(id))
	case errorsMatch:
		name, _ := v.decodeErrorGroupKey()
		invalidateError(state, name)
	case subscriptionsMatch:
		items.Delete = append(items.Delete, rowstate.KeyValue{Key: v.groupKey})
		if slices.Contains(state.Subscriptions, strings.TrimSuffix(v.groupKey, v.getRowKey())) {
			items.Insert = append(items.Insert, rowstate.KeyValue{Key: v.groupKey})
		}
	}
}

// invalidateError makes the row's next evaluation either record or clear an error, whatever steel.errors has now.
func invalidateError(state *rowstate.State, name string) {
	state.Errors = slices.DeleteFunc(state.Errors, func(e rowstate.RecordedError) bool { return e.Name == name })
	state.Errors = append(state.Errors, rowstate.RecordedError{Name: name})
}

// rebuildPostings makes a source's postings add up to its entries. The rescan then posts the difference to the script's result.
func rebuildPostings(source *rowstate.Source, group *termGroup, isFreezable bool) {
	// Batches since the scan have applied the same delta to row state and to the entries.
	missing := ledger.Difference(ledger.Sum(group.storedPostings, nil), sumEntries(group.entries))
	total := ledger.Sum(slices.Concat(source.Postings, source.ArchivedPostings), missing)
	earlier, latest := splitByRowIncarnation(group.entries)
	// A row that was evaluated while its state was lost has posted a second time.
	hasPostedTwice := len(source.Postings) > 0 && len(earlier) > 0 && len(ledger.Difference(sumEntries(latest), source.Postings)) == 0
	source.ArchivedPostings = slices.DeleteFunc(source.ArchivedPostings, func(p ledger.Posting) bool {
		return !slices.ContainsFunc(group.entries, func(e store.Entry) bool { return e.Account == p.Account && e.At == p.At })
	})
	switch {
	case !isFreezable:
	case hasPostedTwice:
		source.Phase = min(source.Phase, rowstate.FreezePending)
	default:
		// If the row is missing its postings are kept, and if it fails frozen_when it thaws.
		source.Phase = rowstate.Frozen
		if len(source.ArchivedPostings) == 0 {
			source.ArchivedPostings = sumEntries(earlier)
		}
	}
	source.Postings = ledger.Difference(source.ArchivedPostings, total)
	source.FirstPostedAt = cmp.Or(findFirstPostedAt(group.entries, source.Postings), source.FirstPostedAt)
}

// splitByRowIncarnation separates the entries of earlier rows that had the same key from those of the latest.
func splitByRowIncarnation(entries []store.Entry) (earlier, latest []store.Entry) {
	var insertedAt int64
	for _, e := range entries {
		if e.First {
			insertedAt = max(insertedAt, e.PostedAt)
		}
	}
	for _, e := range entries {
		if e.PostedAt < insertedAt {
			earlier = append(earlier, e)
		} else {
			latest = append(latest, e)
		}
	}
	return earlier, latest
}

// findFirstPostedAt returns when a row first posted, or 0. An entry without a time is effective just before it is posted.
func findFirstPostedAt(entries []store.Entry, postings []ledger.Posting) int64 {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e store.Entry) bool {
		return !slices.ContainsFunc(postings, func(p ledger.Posting) bool { return p.At == e.At })
	})
	if len(entries) == 0 {
		return 0
	}
	getDistance := func(e store.Entry) int64 { return max(e.PostedAt-e.At, e.At-e.PostedAt) }
	return slices.MinFunc(entries, func(a, b store.Entry) int {
		return cmp.Or(cmp.Compare(a.PostedAt, b.PostedAt), cmp.Compare(getDistance(a), getDistance(b)))
	}).At
}
