package verify

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

const (
	// scanPageSize is how many row states are folded at a time.
	scanPageSize = 2000
	// maxTrackedTerms is about how many terms of one invariant are kept in memory.
	maxTrackedTerms = 100_000
)

// invariantScan checks the invariants in one snapshot. It reads none of the users' tables, so it blocks no migration.
type invariantScan struct {
	conn *store.Conn
	plan *plan.Plan
	// checksums goes by table ID.
	checksums map[int32]*[invariantCount]checksumTable
	// onPage receives the size of each page of row states.
	onPage func(stateCount int)
}

// scanCursor has, for each invariant, the first bucket to search for violations.
type scanCursor [invariantCount]int

// scanResult is as many violations as fit in memory.
type scanResult struct {
	violations []violation
	// remainingCount is a lower bound of the violations that a scan from next finds.
	remainingCount int
	next           scanCursor
}

// findViolations scans the plan's tables in the connection's open read transaction.
func findViolations(ctx context.Context, conn *store.Conn, p *plan.Plan, cursor scanCursor, onPage func(stateCount int)) (scanResult, error) {
	s := &invariantScan{conn: conn, plan: p, checksums: map[int32]*[invariantCount]checksumTable{}, onPage: onPage}
	for _, t := range p.Tables {
		s.checksums[t.ID] = new([invariantCount]checksumTable)
		for i := range invariantCount {
			s.checksums[t.ID][i].seed = maphash.MakeSeed()
		}
	}
	if err := s.scanTables(ctx); err != nil {
		return scanResult{}, err
	}
	var result scanResult
	hasMismatch := false
	for _, t := range p.Tables {
		for i := range invariantCount {
			selectedCount, remainingCount, next := s.checksums[t.ID][i].selectMismatchedBuckets(cursor[i], 1+maxTrackedTerms/len(p.Tables))
			hasMismatch = hasMismatch || selectedCount > 0
			result.remainingCount += remainingCount
			result.next[i] = next
		}
	}
	if !hasMismatch {
		return result, nil
	}
	s.onPage = func(int) {}
	if err := s.scanTables(ctx); err != nil {
		return scanResult{}, err
	}
	result.violations = s.listViolations()
	return result, nil
}

func (s *invariantScan) listViolations() (violations []violation) {
	for _, t := range s.plan.Tables {
		for i := range invariantCount {
			groups := s.checksums[t.ID][i].groups
			for _, groupKey := range slices.Sorted(maps.Keys(groups)) {
				if groups[groupKey].sum != 0 {
					violations = append(violations, violation{table: t, invariant: i, groupKey: groupKey, group: groups[groupKey]})
				}
			}
		}
	}
	return violations
}

// scanTables adds every term to the checksums.
func (s *invariantScan) scanTables(ctx context.Context) error {
	for _, t := range s.plan.Tables {
		if err := s.scanTable(ctx, t); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(s.plan.Tables, hasSources) {
		return nil
	}
	pipeline := s.conn.NewPipeline()
	pipeline.ScanEntries(s.plan.ListTableIDs(), func(e store.Entry) {
		if group := s.addPosting(e.Table, encodeLedgerGroupKey(e.Source, e.RowKey), e.Posting, minus); group != nil {
			group.entries = append(group.entries, e)
		}
	})
	return pipeline.Run(ctx)
}

func (s *invariantScan) scanTable(ctx context.Context, t *plan.Table) error {
	var states rowstate.Arena
	fold, stateCount := engine.NewFold(s.plan), 0
	pipeline := s.conn.NewPipeline()
	pipeline.ScanStates(&t.Table, func(key string, data []byte) {
		state := states.NewState(t)
		if rowstate.Decode(data, t, &state) == nil {
			s.addState(t, key, &state)
			fold.AddContributions(t, key, &state)
		} else {
			s.checksums[t.ID][stateDecodes].addTerm(key, "", plus)
		}
		stateCount++
		if stateCount == scanPageSize {
			s.addPageTotals(fold, stateCount)
			states.Reset()
			fold, stateCount = engine.NewFold(s.plan), 0
		}
	})
	pipeline.ScanKeyValues(store.GetItemTable(&t.Table), s.newItemVisitor(t))
	pipeline.ReadRowErrors(&t.Table, nil, func(e rowstate.RowError) {
		// A row that cannot be processed at all is recorded with no change to its state.
		if e.Name != engine.RowErrorName {
			s.checksums[t.ID][errorsMatch].addTerm(encodeErrorGroupKey(e.Name, e.Key), "", minus)
		}
	})
	err := pipeline.Run(ctx)
	s.addPageTotals(fold, stateCount)
	return err
}

func (s *invariantScan) addPosting(table int32, groupKey string, p ledger.Posting, sign residue) *termGroup {
	sumName := p.Profile + "\x00" + p.Name + "\x00" + strconv.FormatInt(p.At, 36) + strconv.FormatBool(p.WallClock)
	return s.checksums[table][ledgerMatches].addTerm(groupKey, sumName, reduceNumber(p.Amount).multiply(sign))
}

// addState adds the terms of a row state, other than its contributions.
func (s *invariantScan) addState(t *plan.Table, key string, state *rowstate.State) {
	s.addAggregates(t, key, state.Aggregates, plus)
	for _, source := range state.Sources {
		groupKey := encodeLedgerGroupKey(source.ID, string(t.KeyCodec.AppendJSON(nil, key)))
		for _, p := range slices.Concat(source.ArchivedPostings, source.Postings) {
			group := s.addPosting(t.ID, groupKey, p, plus)
			if group == nil {
				continue
			}
			group.storedPostings = append(group.storedPostings, p)
			if t.KeyCodec.IsValidKey(key) || group.rowKey == "" {
				group.rowKey = key
			}
		}
	}
	for _, prefix := range state.Subscriptions {
		if group := s.checksums[t.ID][subscriptionsMatch].addTerm(prefix+key, "", plus); group != nil {
			group.rowKey = key
		}
	}
	for _, recorded := range state.Errors {
		s.checksums[t.ID][errorsMatch].addTerm(encodeErrorGroupKey(recorded.Name, key), "", plus)
	}
}

// addPageTotals adds the aggregates and items that the contributions of a page of row states imply.
func (s *invariantScan) addPageTotals(fold *engine.Fold, stateCount int) {
	fold.Finish(
		func(t *plan.Table, key string, aggregates []rollup.AggregateState) {
			s.addAggregates(t, key, aggregates, minus)
		},
		func(t *plan.Table, item rowstate.KeyValue) { s.addItem(t, item.Key, item.Data, minus) })
	s.onPage(stateCount)
}

func (s *invariantScan) addAggregates(t *plan.Table, key string, aggregates []rollup.AggregateState, sign residue) {
	checksums, groupKey := &s.checksums[t.ID][aggregatesMatch], string(rowstate.AppendBounded(nil, key))
	for i, a := range t.Aggregates {
		if !a.IsReady {
			continue
		}
		for _, bucket := range aggregates[i] {
			prefix := append(rowstate.GetFieldPrefix(a.ID), groupKey...)
			sumName := string(rowstate.AppendBounded(rowstate.AppendBounded(prefix, bucket.GroupSortKey), bucket.TypeClass))
			if group := checksums.addTerm(groupKey, "#"+sumName, reduceInteger(bucket.Count).multiply(sign)); group != nil {
				group.rowKey = key
			}
			// The counts of distinct values of several pages do not add up, so the items supply that term.
			if a.Op != rollup.CountDistinct || sign == plus {
				checksums.addValue(groupKey, sumName, bucket.Sum, sign)
			}
		}
	}
}

// An item's key is a field prefix, and then these parts, each written by rowstate.AppendBounded. Only count-distinct has the last.
const (
	parentPart = 1 + iota
	groupPart
	typeClassPart
	distinctValuePart
)

// findPartEnd returns the offset in an item's key at which a part ends. Part 0 is the field prefix.
func findPartEnd(key string, part int) int {
	offset := len(rowstate.GetFieldPrefix(0))
	for ; part > 0 && offset < len(key); part-- {
		offset += len(rowstate.AppendBounded(nil, strings.Repeat(" ", int(key[offset]))))
	}
	return min(offset, len(key))
}

func (s *invariantScan) addItem(t *plan.Table, key string, data []byte, sign residue) (groupKey string) {
	groupKey = key[findPartEnd(key, 0):findPartEnd(key, parentPart)]
	s.checksums[t.ID][aggregatesMatch].addTerm(groupKey, "="+key+string(data), sign)
	return groupKey
}

// newItemVisitor returns a function that adds a table's stored items, which must come in key order.
func (s *invariantScan) newItemVisitor(t *plan.Table) func(key, data []byte) {
	aggregatesByPrefix := map[string]*plan.Aggregate{}
	for _, a := range t.Aggregates {
		if a.IsReady {
			aggregatesByPrefix[string(rowstate.GetFieldPrefix(a.ID))] = a
		}
	}
	subscriptionPrefix, failedClass := string(rowstate.GetFieldPrefix(0)), string(rowstate.AppendBounded(nil, rollup.Failed))
	var previousItemSet string
	return func(rawKey, data []byte) {
		key := string(rawKey)
		fieldPrefix := key[:findPartEnd(key, 0)]
		if fieldPrefix == subscriptionPrefix {
			s.checksums[t.ID][subscriptionsMatch].addTerm(key, "", minus)
		}
		a := aggregatesByPrefix[fieldPrefix]
		if a == nil {
			return
		}
		groupKey := s.addItem(t, key, data, plus)
		if a.Op != rollup.CountDistinct {
			return
		}
		bucket, itemSet := key[:findPartEnd(key, typeClassPart)], key[:findPartEnd(key, distinctValuePart)]
		if itemSet != previousItemSet && bucket[findPartEnd(key, groupPart):] != failedClass {
			s.checksums[t.ID][aggregatesMatch].addValue(groupKey, bucket, value.Int(1), minus)
		}
		previousItemSet = itemSet
	}
}
