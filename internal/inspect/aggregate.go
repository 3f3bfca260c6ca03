package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// defaultMaxChildKeys is how many children one query finds by their foreign key. If there are more, the parents are split in
// two. With a single parent or no index, the child table is read from end to end, a page at a time.
const defaultMaxChildKeys = 500_000

// childSet is the rows that refer to a row along one foreign key, and the aggregates over them.
type childSet struct {
	fk    *catalog.ForeignKey
	child *readPlan
	// parentReference and childReference index the References of the parent and the child. They hold the join key.
	parentReference, childReference int
	aggregates                      []*aggregate
}

// aggregate is a compiled aggregate.
type aggregate struct {
	rollup.Kind
	// index is that of its accumulator in a parent's record.
	index int
	// Any of these may be nil.
	where, value, group *compiledExpr
}

// accumulator is the aggregate state of one parent row.
type accumulator struct {
	value value.Value
	err   error
	// rowCount counts the children that contribute or fail, and samples holds the first Options.maxChildren of them.
	rowCount int64
	samples  []contribution
	// related summarizes the children, and the rows that the aggregate reads through them.
	related rowSummary

	buckets rollup.AggregateState
	items   map[bucketID]*bucketItems
}

type bucketID struct{ groupSortKey, typeClass string }

// bucketItems is what min, max, list and count-distinct keep of a bucket's values.
type bucketItems struct {
	values []value.Value
	// extremes holds the candidates for the least or greatest value, and seen the sort keys of the distinct ones.
	extremes []rollup.Item
	seen     map[string]bool
}

// contribution is one child row's input to an aggregate.
type contribution struct {
	rollup.Contribution
	row         *record
	input       value.Value
	contributes bool
	err         error
}

// addAggregate adds an aggregate to a plan, and returns the index of its accumulator.
func (r *Reader) addAggregate(parent *readPlan, a *vet.Aggregate) int {
	i := slices.IndexFunc(parent.childSets, func(set *childSet) bool { return set.fk == a.Via })
	if i < 0 {
		i = len(parent.childSets)
		child := newReadPlan(a.Via.Child, a.Via.Child.Key)
		via := child.addReference(a.Via.Columns, a.Via.Targets)
		child.References[via].Indexed = a.Via.Indexed
		parent.childSets = append(parent.childSets, &childSet{fk: a.Via, child: child, parentReference: parent.addReference(a.Via.Targets, a.Via.Targets), childReference: via})
	}
	set := parent.childSets[i]
	set.aggregates = append(set.aggregates, &aggregate{Kind: script.GetRollupKind(a), index: parent.aggregateCount,
		where: r.compileExpr(set.child, a.Where), value: r.compileExpr(set.child, a.Value), group: r.compileExpr(set.child, a.GroupBy)})
	parent.aggregateCount++
	return parent.aggregateCount - 1
}

// computeAggregates computes the aggregates of set for each of parents.
func (r *Reader) computeAggregates(ctx context.Context, set *childSet, parents []*record) error {
	parentsByKey := make(map[string]*record, len(parents))
	for _, p := range parents {
		if key := p.Parents[set.parentReference]; key != "" {
			parentsByKey[key] = p
		}
	}
	err := r.forEachChildPage(ctx, set, listReferencedKeys(parents, set.parentReference), func(parentKeys, keys []string) error {
		children, err := r.loadInOrder(ctx, set.child, keys)
		children = slices.DeleteFunc(children, func(c *record) bool {
			_, isChild := slices.BinarySearch(parentKeys, c.Parents[set.childReference])
			return !isChild
		})
		for i := 0; err == nil && i < len(set.aggregates); i++ {
			err = r.addChildren(ctx, set, set.aggregates[i], children, parentsByKey)
		}
		return err
	})
	for i := 0; err == nil && i < len(set.aggregates); i++ {
		t := set.aggregates[i]
		err = r.evaluateUntilResolved(ctx, len(parents), func(i int) error { return parents[i].accumulators[t.index].computeResult(t.Kind, &r.collator) })
	}
	return err
}

// addChildren adds a page of children to their parents' accumulators of t.
func (r *Reader) addChildren(ctx context.Context, set *childSet, t *aggregate, children []*record, parentsByKey map[string]*record) error {
	contributions := make([]contribution, len(children))
	if err := r.evaluateUntilResolved(ctx, len(children), func(i int) error {
		contributions[i] = r.computeContribution(t, children[i])
		return contributions[i].err
	}); err != nil {
		return err
	}
	for _, s := range contributions {
		acc := &parentsByKey[s.row.Parents[set.childReference]].accumulators[t.index]
		acc.related.addRecord(s.row)
		acc.related.addInputs(s.row, t.where, t.value, t.group)
		acc.addContribution(t.Kind, s, r.opts.maxChildren)
	}
	changed := listReferencedKeys(children, set.childReference)
	return r.evaluateUntilResolved(ctx, len(changed), func(i int) error {
		return parentsByKey[changed[i]].accumulators[t.index].reduceExtremes(t.Kind, &r.collator)
	})
}

// forEachChildPage visits pages of keys, each with some of the sorted parents. The pages of a parent include each of its
// children once. For a list they come in the primary key's order.
func (r *Reader) forEachChildPage(ctx context.Context, set *childSet, parents []string, visit func(parents, keys []string) error) error {
	child, maxChildKeys := &set.child.Table, cmp.Or(r.opts.maxChildKeys, defaultMaxChildKeys)
	keys, err := r.readKeys(ctx, child, store.ChildKeysQuery(child, child.References[set.childReference], parents), maxChildKeys)
	if err != nil {
		return err
	}
	if len(keys) == maxChildKeys {
		return r.forEachPageOfManyChildren(ctx, set, parents, visit)
	}
	slices.Sort(keys)
	if slices.ContainsFunc(set.aggregates, func(a *aggregate) bool { return a.Op == rollup.List }) && !child.KeyCodec.IsOrdered() {
		ranks, err := r.conn.RankKeys(ctx, child.KeyCodec, keys)
		if err != nil {
			return err
		}
		slices.SortFunc(keys, func(a, b string) int { return ranks[a] - ranks[b] })
	}
	for page := range slices.Chunk(keys, PageSize) {
		if err := visit(parents, page); err != nil {
			return err
		}
	}
	return nil
}

// forEachPageOfManyChildren is forEachChildPage for parents that have too many children for one query.
func (r *Reader) forEachPageOfManyChildren(ctx context.Context, set *childSet, parents []string, visit func(parents, keys []string) error) error {
	if len(parents) == 1 || !set.child.References[set.childReference].Indexed {
		return r.forEachPage(ctx, &set.child.Table, func(keys []string) error { return visit(parents, keys) })
	}
	middle := len(parents) / 2
	if err := r.forEachChildPage(ctx, set, parents[:middle], visit); err != nil {
		return err
	}
	return r.forEachChildPage(ctx, set, parents[middle:], visit)
}

func (r *Reader) forEachPage(ctx context.Context, t *relation.Table, visit func(keys []string) error) error {
	for after := ""; ; {
		keys, err := r.readKeys(ctx, t, store.KeysAfterQuery(t, after), PageSize)
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := visit(keys); err != nil {
			return err
		}
		after = keys[len(keys)-1]
	}
}

func (r *Reader) computeContribution(t *aggregate, child *record) contribution {
	s, ec := contribution{row: child}, evalContext{Reader: r, row: child}
	var condition, group value.Value
	if t.where != nil {
		condition, s.err = ec.evaluateExpr(t.where)
		if s.err != nil || !condition.Truthy() {
			return s
		}
	}
	if t.group != nil {
		group, s.err = ec.evaluateExpr(t.group)
	}
	if t.value != nil && s.err == nil {
		s.input, s.err = ec.evaluateExpr(t.value)
	}
	if s.err == nil {
		s.Contribution, s.contributes, s.err = t.NewContribution(&r.collator, child.key(), group, s.input)
	}
	return s
}

func (acc *accumulator) addContribution(kind rollup.Kind, s contribution, maxSamples int) {
	if !s.contributes && s.err == nil {
		return
	}
	acc.rowCount++
	if len(acc.samples) < maxSamples {
		acc.samples = append(acc.samples, s)
	}
	if acc.err != nil {
		return
	}
	if s.err != nil {
		acc.err = &nestedError{"in " + s.row.String(), s.err}
		return
	}
	var bucket *rollup.Bucket
	bucket, acc.err = kind.Add(&acc.buckets, s.Contribution, +1)
	if !kind.StoresItems(s.TypeClass) {
		return
	}
	if acc.items == nil {
		acc.items = map[bucketID]*bucketItems{}
	}
	id := bucketID{bucket.GroupSortKey, bucket.TypeClass}
	if acc.items[id] == nil {
		acc.items[id] = &bucketItems{}
	}
	acc.items[id].addItem(kind, bucket, s.row.key(), s.Value)
}

func (it *bucketItems) addItem(kind rollup.Kind, bucket *rollup.Bucket, child string, v value.Value) {
	switch kind.Op {
	case rollup.List:
		if bucket.Count <= rollup.MaxList {
			it.values = append(it.values, v)
		}
	case rollup.CountDistinct:
		if it.seen == nil {
			it.seen = map[string]bool{}
		}
		it.seen[ordering.GetSortKey(v)] = true
		bucket.Sum = value.Int(int64(len(it.seen)))
	default:
		it.extremes = append(it.extremes, rollup.Item{Key: kind.GetItemKey(child, v), Value: v})
	}
}

// reduceExtremes keeps only the least or greatest candidate of each bucket. It returns only pending errors.
func (acc *accumulator) reduceExtremes(kind rollup.Kind, collator ordering.Collator) (pending error) {
	for _, it := range acc.items {
		if len(it.extremes) == 0 {
			continue
		}
		extreme, err := kind.FindExtreme(collator, it.extremes)
		if isPending(err) {
			pending = err
			continue
		}
		it.extremes = []rollup.Item{extreme}
		it.values = []value.Value{extreme.Value}
		acc.err = cmp.Or(acc.err, err)
	}
	return pending
}

// computeResult computes the aggregate's value. It returns only pending errors.
func (acc *accumulator) computeResult(kind rollup.Kind, collator ordering.Collator) (pending error) {
	if acc.err == nil {
		v, err := kind.Result(collator, acc.buckets, func(b *rollup.Bucket) ([]value.Value, error) {
			return acc.items[bucketID{b.GroupSortKey, b.TypeClass}].values, nil
		})
		if isPending(err) {
			return err
		}
		acc.value, acc.err = v, err
	}
	acc.buckets, acc.items = nil, nil
	return nil
}
