package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// readPlan lists what scripts read of a table through one access path. Plans form a tree whose root is the
// scripts' own table.
type readPlan struct {
	// Table.Key holds the columns that rows are looked up by: for a parent, those that the foreign key refers to.
	// Table.References[0] is the primary key.
	relation.Table
	lookups   []*lookup
	childSets []*childSet
	// aggregateCount counts the aggregates of all childSets.
	aggregateCount int
	// errorSources are the scripts whose errors propagate to the columns that this plan reads.
	errorSources []*script.Bound
}

// lookup is a foreign key that is followed to the parent.
type lookup struct {
	fk        *catalog.ForeignKey
	reference int
	parent    *readPlan
}

// compiledExpr is a compiled expression with the location of each of its inputs in a record.
type compiledExpr struct {
	*vet.Expr
	program   *evaluator.Program
	inputRefs []inputRef
}

// inputRef locates an input in a record: index selects an aggregate, a column, or, if next is set, a parent.
type inputRef struct {
	isAggregate  bool
	index        int
	next         *inputRef
	errorSources []*script.Bound
}

func newReadPlan(t *catalog.Table, keyColumns []*catalog.Column) *readPlan {
	keyed := *t
	keyed.Key = keyColumns
	v := &readPlan{Table: relation.Table{Table: &keyed, KeyCodec: rowkey.NewCodec(keyColumns)}}
	v.addReference(t.Key, t.Key)
	return v
}

// addReference adds a reference from columns to targets, and returns its index in Row.Parents.
func (v *readPlan) addReference(columns, targets []*catalog.Column) int {
	v.References = append(v.References, relation.Reference{Columns: columns, KeyCodec: rowkey.NewCodec(targets)})
	return len(v.References) - 1
}

func (r *Reader) compileExpr(v *readPlan, e *vet.Expr) *compiledExpr {
	if e == nil {
		return nil
	}
	f := &compiledExpr{Expr: e, program: evaluator.Compile(e)}
	for _, in := range e.Inputs {
		if in.Aggregate == nil {
			f.inputRefs = append(f.inputRefs, r.resolveInput(v, in.Path, in.Column))
			continue
		}
		f.inputRefs = append(f.inputRefs, inputRef{isAggregate: true, index: r.addAggregate(v, in.Aggregate)})
	}
	return f
}

func (r *Reader) resolveInput(v *readPlan, path []*catalog.ForeignKey, c *catalog.Column) inputRef {
	if len(path) == 0 {
		return inputRef{index: v.Read(c), errorSources: r.addErrorSources(v, c)}
	}
	fk := path[0]
	i := slices.IndexFunc(v.lookups, func(l *lookup) bool { return l.fk == fk })
	if i < 0 {
		i = len(v.lookups)
		v.lookups = append(v.lookups, &lookup{fk, v.addReference(fk.Columns, fk.Targets), newReadPlan(fk.Parent, fk.Targets)})
	}
	next := r.resolveInput(v.lookups[i].parent, path[1:], c)
	return inputRef{index: i, next: &next, errorSources: r.addErrorSources(v, fk.Columns...)}
}

func (r *Reader) addErrorSources(v *readPlan, columns ...*catalog.Column) []*script.Bound {
	scripts := catalog.FindComputingScripts(r.scriptByColumn, v.Table.Table, columns...)
	for _, b := range scripts {
		if !slices.Contains(v.errorSources, b) {
			v.errorSources = append(v.errorSources, b)
		}
	}
	return scripts
}

// record is a row with all the inputs that its plan reads.
type record struct {
	*relation.Row
	plan *readPlan
	// parents has nil for a foreign key that is NULL or matches no row.
	parents      []*record
	accumulators []accumulator
	// failedScripts lists the plan's errorSources that have an error in this row.
	failedScripts []*script.Bound
	// isUnprocessed is as in RowErrors.
	isUnprocessed bool
}

// rowSummary describes a set of rows in constant space.
type rowSummary struct {
	// version is the sum of the hashes of their xmin.
	version           uint64
	hasUnprocessedRow bool
}

func (s *rowSummary) merge(other rowSummary) {
	s.version += other.version
	s.hasUnprocessedRow = s.hasUnprocessedRow || other.hasUnprocessedRow
}

// addRecord adds a row's own version.
func (s *rowSummary) addRecord(rec *record) {
	const multiplier = 0x9E3779B97F4A7C15
	hash := uint64(rec.Xmin) * multiplier
	s.merge(rowSummary{version: (hash ^ hash>>32) * multiplier, hasUnprocessedRow: rec.isUnprocessed})
}

// addInputs adds the parents and children, at any depth, that expressions read for a row. Any of them may be nil.
func (s *rowSummary) addInputs(rec *record, exprs ...*compiledExpr) {
	for _, e := range exprs {
		for i := 0; e != nil && i < len(e.inputRefs); i++ {
			ref := &e.inputRefs[i]
			if ref.isAggregate {
				s.merge(rec.accumulators[ref.index].related)
			}
			for row := rec; ref.next != nil && row.parents[ref.index] != nil; ref = ref.next {
				row = row.parents[ref.index]
				s.addRecord(row)
			}
		}
	}
}

func (rec *record) key() string { return rec.Parents[0] }

func (rec *record) keyJSON() []byte {
	return rec.plan.References[0].KeyCodec.AppendJSON(nil, rec.key())
}

// String formats the table name and the row key for messages.
func (rec *record) String() string { return fmt.Sprintf("%s %s", rec.plan.Table.Table, rec.keyJSON()) }

func (rec *record) getInput(s *inputRef) (value.Value, error) {
	for _, b := range s.errorSources {
		if slices.Contains(rec.failedScripts, b) {
			return value.Null, fmt.Errorf("%s has an error", b)
		}
	}
	switch {
	case s.isAggregate:
		return rec.accumulators[s.index].value, rec.accumulators[s.index].err
	case s.next == nil:
		return rec.Value(s.index)
	case rec.parents[s.index] == nil:
		return value.Null, nil
	}
	v, err := rec.parents[s.index].getInput(s.next)
	if err != nil {
		return v, fmt.Errorf("in %s: %w", rec.parents[s.index], err)
	}
	return v, nil
}

// loadRecords reads the rows with these keys, which must be distinct, and returns them by key.
func (r *Reader) loadRecords(ctx context.Context, v *readPlan, keys []string) (map[string]*record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	q, err := r.newPipeline(ctx, &v.Table)
	if err != nil {
		return nil, err
	}
	found := make(map[string]*record, len(keys))
	q.ReadRows(&v.Table, slices.Sorted(slices.Values(keys)), func(key []byte, row *relation.Row) {
		found[string(key)] = &record{Row: row, plan: v, parents: make([]*record, len(v.lookups)), accumulators: make([]accumulator, v.aggregateCount)}
	})
	if err := q.Run(ctx); err != nil {
		return nil, err
	}
	records := slices.Collect(maps.Values(found))
	if err := r.loadRecordedErrors(ctx, v, records); err != nil {
		return nil, err
	}
	for i, l := range v.lookups {
		parents, err := r.loadRecords(ctx, l.parent, listReferencedKeys(records, l.reference))
		if err != nil {
			return nil, err
		}
		for _, rec := range records {
			rec.parents[i] = parents[rec.Parents[l.reference]]
		}
	}
	for _, set := range v.childSets {
		if err := r.computeAggregates(ctx, set, records); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// loadInOrder is loadRecords with the records in the order of keys.
func (r *Reader) loadInOrder(ctx context.Context, v *readPlan, keys []string) ([]*record, error) {
	found, err := r.loadRecords(ctx, v, keys)
	records := make([]*record, 0, len(found))
	for _, key := range keys {
		if rec := found[key]; rec != nil {
			records = append(records, rec)
		}
	}
	return records, err
}

// listReferencedKeys returns the distinct keys that records hold at the index reference.
func listReferencedKeys(records []*record, reference int) (keys []string) {
	for _, rec := range records {
		if key := rec.Parents[reference]; key != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
