package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
)

// itemSet is the items of one bucket, of which a batch reads as few as it can.
//
// An item's key is the item set's prefix, for min and max the value's sort key,
// and the child's key. For count-distinct each value has an item set of its own.
// Collated text has no sort key, so an index of the server keeps those items in order.
type itemSet struct {
	owner     *row
	aggregate *plan.Aggregate
	bucket    rollup.Bucket
	prefix    string
	// stored holds the first items in the table, or all of them if isComplete.
	stored      []item
	isComplete  bool
	wasLoaded   bool
	isRequested bool
	// added and removed are this batch's changes, by key without the prefix.
	added   map[string]value.Value
	removed map[string]bool
	// firstKey is the key of the first item, or "" if that must be found again.
	firstKey string
	// isCounted is whether the bucket's count of distinct values includes this one.
	isCounted bool
}

type item struct {
	key   string
	value value.Value
}

// prefetchCount is the number of items that are read beyond those required, to avoid another query.
const prefetchCount = 4

func (s *itemSet) countsDistinct() bool {
	return s.aggregate.Op == rollup.CountDistinct && s.bucket.TypeClass != rollup.Failed
}
func (s *itemSet) isReversed() bool {
	return s.aggregate.Op == rollup.Max && s.bucket.TypeClass != rollup.Failed
}
func (s *itemSet) needsAllItems() bool {
	return s.aggregate.Op == rollup.List && s.bucket.TypeClass != rollup.Failed
}

// getItemSet returns the item set of a bucket. Only count-distinct uses v.
func (r *row) getItemSet(a *plan.Aggregate, bucket *rollup.Bucket, v value.Value) *itemSet {
	prefix := rowstate.GetFieldPrefix(a.ID)
	for _, part := range [...]string{r.key, bucket.GroupSortKey, bucket.TypeClass} {
		prefix = rowstate.AppendBounded(prefix, part)
	}
	if a.Op == rollup.CountDistinct && bucket.TypeClass != rollup.Failed {
		prefix = rowstate.AppendBounded(prefix, ordering.GetSortKey(v))
	}
	tb := r.table
	if tb.itemSets == nil {
		tb.itemSets = map[string]*itemSet{}
	}
	s := tb.itemSets[string(prefix)]
	if s == nil {
		// With no stored state there are no stored items.
		s = &itemSet{owner: r, aggregate: a, bucket: *bucket, prefix: string(prefix), isComplete: r.storedState == nil}
		tb.itemSets[s.prefix] = s
	}
	return s
}

// update adds or removes a child's item.
func (s *itemSet) update(child string, v value.Value, add bool) {
	key := child
	if op := s.aggregate.Op; (op == rollup.Min || op == rollup.Max) && s.bucket.TypeClass != rollup.Failed {
		key = s.aggregate.GetItemKey(child, v)
	}
	if s.added == nil {
		s.added, s.removed = map[string]value.Value{}, map[string]bool{}
	}
	_, isNew := s.added[key]
	switch {
	case add:
		s.added[key] = v
		if s.firstKey != "" && s.isBefore(key, s.firstKey) {
			s.firstKey = key
		}
		return
	case isNew:
		delete(s.added, key)
	default:
		s.removed[key] = true
	}
	if key == s.firstKey {
		s.firstKey = ""
	}
}

func (s *itemSet) isBefore(a, b string) bool { return a < b != s.isReversed() }

// isCollated reports whether the server must compare the items' values.
func (s *itemSet) isCollated() bool {
	op, typeClass := s.aggregate.Op, s.bucket.TypeClass
	return (op == rollup.Min || op == rollup.Max) && (s.getTextRule() != nil || typeClass == value.KindList.String() && s.aggregate.ValueOrder.IsCollated())
}

func (s *itemSet) getTextRule() *ordering.TextRule {
	return s.aggregate.GetTextRule(s.bucket.TypeClass)
}

// readsTies reports whether the items are lists that their keys order only up to the first collated part.
// All that tie with the first that far must then be read.
func (s *itemSet) readsTies() bool { return s.isCollated() && s.getTextRule() == nil }

// hasRequiredItems reports whether the loaded items determine the aggregate's result.
func (s *itemSet) hasRequiredItems() bool {
	if s.isComplete || s.needsAllItems() {
		return s.isComplete
	}
	first := slices.IndexFunc(s.stored, func(it item) bool { return !s.removed[it.key] })
	if first < 0 || !s.readsTies() {
		return first >= 0
	}
	order := s.aggregate.ValueOrder
	return order.GetLeadingKey(s.stored[first].value) != order.GetLeadingKey(s.stored[len(s.stored)-1].value)
}

// findExtreme is getFirst for a collated item set, which must have the required items. Its error may be ordering.ErrPending.
func (s *itemSet) findExtreme(collator ordering.Collator) ([]item, error) {
	var candidates []rollup.Item
	for _, it := range s.stored {
		if !s.removed[it.key] && (len(candidates) == 0 || s.readsTies()) {
			candidates = append(candidates, rollup.Item{Key: it.key, Value: it.value})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.added)) {
		candidates = append(candidates, rollup.Item{Key: key, Value: s.added[key]})
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	extreme, err := s.aggregate.FindExtreme(collator, candidates)
	return []item{{extreme.Key, extreme.Value}}, err
}

// getScanLimit returns how many items the next query should read.
func (s *itemSet) getScanLimit() int {
	const growthFactor = 8
	limit := len(s.removed) + prefetchCount
	switch {
	case s.needsAllItems():
		limit += rollup.MaxList
	case s.readsTies():
		limit += min(growthFactor*max(len(s.stored), prefetchCount), rollup.MaxList)
	}
	return limit
}

func (s *itemSet) requestLoad() {
	if !s.isRequested && !s.hasRequiredItems() {
		s.isRequested = true
		s.owner.table.itemSetsToLoad = append(s.owner.table.itemSetsToLoad, s)
	}
}

// getFirst returns the first item, if there is one. The set must have the required items.
func (s *itemSet) getFirst() (first item, ok bool) {
	if v, added := s.added[s.firstKey]; added {
		return item{s.firstKey, v}, true
	}
	if i := slices.IndexFunc(s.stored, func(it item) bool { return !s.removed[it.key] }); i >= 0 {
		first, ok = s.stored[i], true
	}
	if first.key == s.firstKey && ok {
		return first, true
	}
	for key, v := range s.added {
		if !ok || s.isBefore(key, first.key) {
			first, ok = item{key, v}, true
		}
	}
	s.firstKey = first.key
	return first, ok
}

// listAll returns every item in the order of their keys' bytes. The item set must be complete.
func (s *itemSet) listAll() []item {
	items := slices.DeleteFunc(slices.Clone(s.stored), func(it item) bool { return s.removed[it.key] })
	for key, v := range s.added {
		items = append(items, item{key, v})
	}
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.key, b.key) })
	return items
}

// updateDistinctCount updates the bucket's count of distinct values, or requests the items that this requires.
func (s *itemSet) updateDistinctCount() {
	if !s.isComplete && !s.wasLoaded || !s.hasRequiredItems() {
		s.requestLoad()
		return
	}
	if _, present := s.getFirst(); present != s.isCounted {
		delta := int64(-1)
		if present {
			delta = 1
		}
		bucket := s.owner.state.Aggregates[s.aggregate.Index].Find(s.bucket.Group, s.bucket.GroupSortKey, s.bucket.TypeClass)
		n, _ := bucket.Sum.Int64() // NULL counts as none.
		bucket.Sum = value.Int(n + delta)
		s.isCounted = present
	}
}

// requestItems requests the item sets that a table's rows need, and returns the function to call once they are loaded.
func (tb *tableBatch) requestItems(reader Reader) (finish func()) {
	requested := tb.itemSetsToLoad
	tb.itemSetsToLoad = nil
	limits := map[*itemSet]int{}
	// Each query has one order. Its collation is empty for the order of the keys.
	type order struct {
		collation string
		reverse   bool
	}
	var orders []order
	byOrder := map[order][]*itemSet{}
	for _, s := range requested {
		o := order{reverse: s.isReversed()}
		if rule := s.getTextRule(); rule != nil {
			o.collation = rule.Collation
		}
		if byOrder[o] == nil {
			orders = append(orders, o)
		}
		byOrder[o] = append(byOrder[o], s)
	}
	for _, o := range orders {
		sets := byOrder[o]
		ranges := make([]rowstate.Range, len(sets))
		for i, s := range sets {
			limits[s] = s.getScanLimit()
			ranges[i] = rowstate.NewPrefixRange(s.prefix, limits[s])
			s.stored = nil
		}
		reader.ScanItems(tb.plan, ranges, o.collation, o.reverse, func(i int, key, data []byte) {
			v, _, _ := value.Decode(data) // count-distinct stores no value.
			sets[i].stored = append(sets[i].stored, item{string(key[len(sets[i].prefix):]), v})
		})
	}
	return func() {
		for _, s := range requested {
			if !s.wasLoaded {
				s.isCounted = len(s.stored) > 0
			}
			s.isRequested = false
			s.wasLoaded = true
			s.firstKey = ""
			s.isComplete = len(s.stored) < limits[s] || s.needsAllItems()
			if s.countsDistinct() {
				s.updateDistinctCount()
			}
		}
	}
}

// appendItemChanges appends the batch's changes to the table's items, in key order.
func (tb *tableBatch) appendItemChanges(changes rowstate.Changes) rowstate.Changes {
	for _, prefix := range slices.Sorted(maps.Keys(tb.itemSets)) {
		s := tb.itemSets[prefix]
		for _, key := range slices.Sorted(maps.Keys(s.removed)) {
			changes.Delete = append(changes.Delete, rowstate.KeyValue{Key: prefix + key})
		}
		for _, key := range slices.Sorted(maps.Keys(s.added)) {
			pair := rowstate.KeyValue{Key: prefix + key}
			if !s.countsDistinct() {
				pair.Data, _ = value.Append(nil, s.added[key]) // Only storable values become contributions.
			}
			if rule := s.getTextRule(); rule != nil {
				pair.Sort = &rowstate.SortEntry{Prefix: prefix, Text: s.added[key].Text(), Citext: rule.Citext}
			}
			changes.Insert = append(changes.Insert, pair)
		}
	}
	return changes
}
