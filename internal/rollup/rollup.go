// Package rollup maintains aggregates incrementally. A child row's Contribution can be added to its
// parent's AggregateState and subtracted exactly, so the cost of a change is independent of the
// group's size.
//
// min, max, count-distinct and list are not invertible from the aggregate state alone. Their values
// are stored separately as items, which Result requests through Items.
package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/value"
)

// The operations. One is internal: it returns the value of a group's only row.
const (
	Sum           = "sum"
	Avg           = "avg"
	Min           = "min"
	Max           = "max"
	Count         = "count"
	CountDistinct = "count-distinct"
	Any           = "any"
	All           = "all"
	List          = "list"
	Rows          = "rows"
	Exists        = "exists"
	One           = "one"
)

// MaxList is the most items that a list aggregate may hold.
const MaxList = 100_000

// maxItemKey keeps an item of min or max, with its prefix, within what a B-tree can index.
const maxItemKey = 2500

// The reserved type classes. They sort before the type class of any value.
const (
	// Failed counts the rows whose contribution is an error, and Pending those whose contribution is not yet known.
	Failed     = "\x01"
	Pending    = "\x02"
	classNull  = "\x03"
	classTrue  = "\x04"
	classFalse = "\x05"
	// classSpelling, followed by a sort key, counts the rows whose group key has that spelling.
	classSpelling = "\x06"
)

// Contribution is what one child row adds to an aggregate state.
type Contribution struct {
	// TypeClass separates values that cannot be added or compared, such as two currencies.
	TypeClass string
	// Group is the key under #:group-by, and Value as much of the value as the operation needs.
	// If the Kind counts spellings, Group is a list of the folded key and the key as it is spelled.
	Group, Value value.Value
}

// Kind is an operation, with or without #:group-by, and what it depends on of its arguments' types.
// Its JSON form is part of a stored digest.
type Kind struct {
	Op      string `json:"op"`
	Grouped bool   `json:"grouped,omitempty"`
	// ValueOrder is for min, max and count-distinct.
	ValueOrder *ordering.Order `json:"value_order,omitempty"`
	GroupOrder *ordering.Order `json:"group_order,omitempty"`
	// OfIntervals makes a sum of no rows a zero interval.
	OfIntervals bool `json:"of_intervals,omitempty"`
	// HasIntervalKeys is true if a group's key may contain an interval, which has several forms: 1 mon equals 30 days.
	HasIntervalKeys bool `json:"has_interval_keys,omitempty"`
}

// countsSpellings reports whether the rows of one group may spell its key differently.
func (k Kind) countsSpellings() bool { return k.HasIntervalKeys || k.GroupOrder.IsLoose() }

// NewContribution returns the contribution of the row with this key, which passed #:where. contributes
// is false for a row that does not affect the aggregate. The error may be ordering.ErrPending.
func (k Kind) NewContribution(collator ordering.Collator, key string, group, v value.Value) (contribution Contribution, contributes bool, err error) {
	contribution, contributes, err = k.newUnfoldedContribution(key, group, v)
	if err != nil || !contributes {
		return contribution, false, err
	}
	if k.Op == CountDistinct {
		contribution.Value, err = k.ValueOrder.Fold(collator, contribution.Value)
	}
	if k.countsSpellings() {
		folded, groupErr := k.GroupOrder.Fold(collator, contribution.Group)
		contribution.Group = value.List([]value.Value{folded, contribution.Group})
		err = cmp.Or(err, groupErr)
	}
	return contribution, err == nil, err
}

func (k Kind) newUnfoldedContribution(key string, group, v value.Value) (contribution Contribution, contributes bool, err error) {
	contribution.Group = value.Canonical(group)
	if k.Grouped {
		if _, err := value.AppendSortKey(nil, contribution.Group); err != nil {
			return contribution, false, fmt.Errorf("#:group-by: %w", err)
		}
	}
	if k.Op == Rows || k.Op == Exists {
		return contribution, true, nil
	}
	if v.IsNull() || v.Kind() == value.KindVoid {
		contribution.TypeClass = classNull
		return contribution, k.Grouped, nil
	}
	contribution.TypeClass, contribution.Value, err = k.extractValue(key, v)
	if err != nil {
		return contribution, false, fmt.Errorf("%s: %w", k.Op, err)
	}
	return contribution, true, nil
}

func (k Kind) extractValue(rowKey string, v value.Value) (typeClass string, extracted value.Value, err error) {
	switch k.Op {
	case Sum, Avg:
		extracted, err = value.Summable(v)
		return value.GetTypeClass(v), value.Canonical(extracted), err
	case Any, All:
		switch {
		case v.Kind() != value.KindBool:
			return "", extracted, fmt.Errorf("expected a boolean, got %s %s", v.TypeName(), v.Preview())
		case v.Truthy():
			return classTrue, extracted, nil
		}
		return classFalse, extracted, nil
	case Count:
		return "", extracted, nil
	}
	extracted = value.Canonical(v)
	key, err := value.AppendSortKey(nil, extracted)
	if err != nil || k.Op != Min && k.Op != Max {
		return "", extracted, err
	}
	if len(key)+len(rowKey) > maxItemKey {
		return "", extracted, fmt.Errorf("cannot order a value that with its row's key is longer than %d bytes; compare a substring of it", maxItemKey)
	}
	_, err = value.Compare(extracted, extracted)
	return value.GetTypeClass(extracted), extracted, err
}

// StoresItems reports whether contributions of typeClass are also stored as items.
func (k Kind) StoresItems(typeClass string) bool {
	switch typeClass {
	case Failed:
		return true
	case Pending, classNull:
		return false
	}
	return (k.Op == Min || k.Op == Max || k.Op == CountDistinct || k.Op == List || k.Op == One) && !strings.HasPrefix(typeClass, classSpelling)
}

// Bucket accumulates the contributions of one group and type class.
type Bucket struct {
	Group value.Value
	// GroupSortKey is Group's sort key, and empty without #:group-by.
	GroupSortKey string
	TypeClass    string
	Count        int64
	// Sum is the sum of the values. For count-distinct, the caller stores the number of distinct items here.
	Sum value.Value
}

// AggregateState is the buckets of one parent, sorted by group and then by type class.
type AggregateState []Bucket

// GetGroupSortKey returns the GroupSortKey of the bucket that contribution belongs to.
func (k Kind) GetGroupSortKey(contribution Contribution) string {
	if !k.Grouped || contribution.TypeClass == Failed || contribution.TypeClass == Pending {
		return ""
	}
	if k.countsSpellings() && contribution.Group.IsPair() {
		return ordering.GetSortKey(contribution.Group.Car())
	}
	return ordering.GetSortKey(contribution.Group)
}

// Find returns the bucket of a group and type class, and inserts it if it is missing. The pointer is
// valid until state next changes.
func (state *AggregateState) Find(group value.Value, order, typeClass string) *Bucket {
	i, found := slices.BinarySearchFunc(*state, order, func(b Bucket, order string) int {
		return cmp.Or(cmp.Compare(b.GroupSortKey, order), cmp.Compare(b.TypeClass, typeClass))
	})
	if !found {
		*state = slices.Insert(*state, i, Bucket{Group: group, GroupSortKey: order, TypeClass: typeClass})
	}
	return &(*state)[i]
}

// Add adds contribution to state, or subtracts it if sign is -1, and returns its bucket.
func (k Kind) Add(state *AggregateState, contribution Contribution, sign int64) (*Bucket, error) {
	order := k.GetGroupSortKey(contribution)
	if k.countsSpellings() && contribution.Group.Len() == 2 {
		typeClass := []byte(classSpelling + ordering.GetSortKey(contribution.Group.Cdr()))
		if k.HasIntervalKeys {
			typeClass, _ = value.Append(typeClass, contribution.Group.Cdr()) // A value that has a sort key has a stored form.
		}
		state.Find(contribution.Group, order, string(typeClass)).Count += sign
		contribution.Group = value.List([]value.Value{contribution.Group.Car()})
	}
	b := state.Find(contribution.Group, order, contribution.TypeClass)
	b.Count += sign
	if k.Op != Sum && k.Op != Avg || contribution.Value.IsNull() || contribution.TypeClass == Failed {
		return b, nil
	}
	v := contribution.Value
	if sign < 0 {
		v = value.Negate(v)
	}
	var err error
	switch {
	case b.Count == 0:
		b.Sum = value.Null
	case b.Sum.IsNull():
		b.Sum = v
	default:
		b.Sum, err = value.Sum(b.Sum, v)
	}
	return b, err
}

// Has returns the bucket of typeClass, which is Failed or Pending, or nil if it has no contributions.
func (state AggregateState) Has(typeClass string) *Bucket {
	for i := 0; i < len(state) && state[i].GroupSortKey == "" && state[i].TypeClass <= typeClass; i++ {
		if state[i].TypeClass == typeClass && state[i].Count != 0 {
			return &state[i]
		}
	}
	return nil
}

// Items returns what Result needs of a bucket's items: the least for min, the
// greatest for max, any for One, and for list all of them in the children's key order.
type Items func(*Bucket) ([]value.Value, error)

// Result returns the aggregate's value. The caller must first handle Failed and Pending contributions.
// The error may be ordering.ErrPending.
func (k Kind) Result(collator ordering.Collator, state AggregateState, items Items) (value.Value, error) {
	if !k.Grouped {
		return k.computeGroupResult(state, items)
	}
	var pairs []value.Value
	var firstErr error
	for len(state) > 0 {
		bucketCount, rowCount := 0, int64(0)
		for ; bucketCount < len(state) && state[bucketCount].GroupSortKey == state[0].GroupSortKey; bucketCount++ {
			rowCount += state[bucketCount].Count
		}
		if rowCount > 0 {
			// Evaluation continues after an error, so that the missing items of all groups are requested together.
			v, err := k.computeGroupResult(state[:bucketCount], items)
			pairs = append(pairs, value.List([]value.Value{getGroupKey(state[:bucketCount]), v}))
			firstErr = cmp.Or(firstErr, err)
		}
		state = state[bucketCount:]
	}
	if err := cmp.Or(firstErr, k.sortGroups(collator, pairs)); err != nil {
		return value.Null, err
	}
	return value.List(pairs), nil
}

// getGroupKey returns the key of one group's buckets. Of the spellings that its rows have, it is the first by code point.
func getGroupKey(group AggregateState) value.Value {
	for _, b := range group {
		if b.Count != 0 && strings.HasPrefix(b.TypeClass, classSpelling) {
			return b.Group.Cdr().Car()
		}
	}
	return group[0].Group
}

// sortGroups sorts (key, value) pairs in place by GroupOrder. The input is sorted by code point.
func (k Kind) sortGroups(collator ordering.Collator, pairs []value.Value) error {
	if k.GroupOrder == nil || len(pairs) < 2 {
		return nil
	}
	groups := make([]value.Value, len(pairs))
	for i, pair := range pairs {
		groups[i] = pair.Car()
	}
	keys, err := k.GroupOrder.GetSortKeys(collator, groups)
	if err != nil {
		return err
	}
	byKey := make(map[string]value.Value, len(pairs))
	for i, key := range keys {
		byKey[key] = pairs[i]
	}
	slices.Sort(keys)
	for i, key := range keys {
		pairs[i] = byKey[key]
	}
	return nil
}

// Item is a candidate value for min or max, and a key that breaks ties.
type Item struct {
	Key   string
	Value value.Value
}

// FindExtreme returns the least of the items for min and the greatest for max. Its error may be ordering.ErrPending.
func (k Kind) FindExtreme(collator ordering.Collator, items []Item) (Item, error) {
	if len(items) == 1 {
		return items[0], nil
	}
	values := make([]value.Value, len(items))
	for i, it := range items {
		values[i] = it.Value
	}
	keys, err := k.ValueOrder.GetSortKeys(collator, values)
	if err != nil {
		return Item{}, err
	}
	bestIndex := 0
	for i := range items {
		if order := cmp.Or(cmp.Compare(keys[i], keys[bestIndex]), cmp.Compare(items[i].Key, items[bestIndex].Key)); order != 0 && order < 0 == (k.Op == Min) {
			bestIndex = i
		}
	}
	return items[bestIndex], nil
}

// GetItemKey returns the key that a child's item of min or max has within its bucket.
// Items sort by it, except where the server must compare their values.
func (k Kind) GetItemKey(child string, v value.Value) string {
	if k.GetTextRule(value.GetTypeClass(v)) != nil {
		return child
	}
	return k.ValueOrder.GetLocalKey(v) + child
}

// GetTextRule returns the rule under which the server keeps a bucket's items in order, or nil if their keys do.
func (k Kind) GetTextRule(typeClass string) *ordering.TextRule {
	if k.Op != Min && k.Op != Max || k.ValueOrder == nil || typeClass != value.KindString.String() {
		return nil
	}
	return k.ValueOrder.Text
}

func (k Kind) computeGroupResult(group AggregateState, items Items) (value.Value, error) {
	var valueBucket *Bucket
	var hasTrue, hasFalse bool
	for i := range group {
		switch b := &group[i]; {
		case b.Count == 0 || b.TypeClass == classNull || strings.HasPrefix(b.TypeClass, classSpelling):
		case b.TypeClass == classTrue:
			hasTrue = true
		case b.TypeClass == classFalse:
			hasFalse = true
		case valueBucket != nil:
			return value.Null, fmt.Errorf("%s: cannot mix %s and %s", k.Op, cmp.Or(valueBucket.TypeClass, "numbers"), b.TypeClass)
		default:
			valueBucket = b
		}
	}
	switch k.Op {
	case Any:
		return value.Bool(hasTrue), nil
	case All:
		return value.Bool(!hasFalse), nil
	case Exists:
		return value.Bool(valueBucket != nil), nil
	}
	if valueBucket == nil {
		return k.emptyResult(), nil
	}
	return k.computeBucketResult(valueBucket, items)
}

func (k Kind) emptyResult() value.Value {
	if k.OfIntervals {
		return value.Interval(0, 0, 0)
	}
	switch k.Op {
	case Sum, Count, CountDistinct, Rows:
		return value.Int(0)
	case List:
		return value.List(nil)
	}
	return value.Null
}

func (k Kind) computeBucketResult(b *Bucket, items Items) (value.Value, error) {
	switch k.Op {
	case Sum, CountDistinct:
		return value.Canonical(b.Sum), nil
	case Avg:
		return value.Mean(value.Canonical(b.Sum), b.Count)
	case Count, Rows:
		return value.Int(b.Count), nil
	}
	if k.Op == List && b.Count > MaxList {
		return value.Null, fmt.Errorf("list: more than %d rows; narrow it with #:where, or use another aggregate", MaxList)
	}
	found, err := items(b)
	switch {
	case err != nil:
		return value.Null, err
	case len(found) == 0:
		return value.Null, fmt.Errorf("%s: the aggregate state counts %d rows, but no items are stored; run pgsteel verify --repair", k.Op, b.Count)
	case k.Op == List:
		return value.List(found), nil
	}
	return found[0], nil
}
