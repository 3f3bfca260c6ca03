package engine

import (
	"cmp"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
)

// PostgreSQL logs a move between partitions as a delete and an insert. This file tells it from an unrelated pair, or lists the row.

// MoveErrorName is the name under which steel.errors lists a row that may or may not have moved.
const MoveErrorName = "(move)"

const ambiguousMoveCause = "the row was inserted right after a frozen row of another partition was deleted, which is also how PostgreSQL logs an UPDATE that moves a row; "

var (
	errAssumedNewRow = errors.New(ambiguousMoveCause + "it was computed and has posted as a new row. " +
		"If it is the same row, correct its values and postings. steel.recompute clears this error")
	errAssumedMove = errors.New(ambiguousMoveCause + "it has taken over that row's values and postings. " +
		"If it is a new row, correct its values and postings. steel.recompute clears this error")
)

// getMoveError returns the error of a row whose identity is ambiguous, or nil.
func (r *row) getMoveError() error {
	for i := 0; r.inputs != nil && i < len(r.state.Sources); i++ {
		switch source := &r.state.Sources[i]; {
		case source.Has(rowstate.AssumedNewRow):
			return errAssumedNewRow
		case source.Has(rowstate.AssumedMove):
			return errAssumedMove
		}
	}
	return nil
}

// moveEvidence compares a deleted frozen row with the row that was inserted next.
type moveEvidence struct {
	// hasOtherKey is true if the primary key has more columns than the partition key, and hasSameOtherKey if the rows agree in those.
	hasOtherKey, hasSameOtherKey bool
	// mayHaveSameInputs is also true if the inputs of either row are unknown.
	hasSameInputs, mayHaveSameInputs bool
	carriesValue, lacksValue         bool
	// isOneStatement is true if one statement is known to have made both changes.
	isOneStatement bool
}

// classify reports whether to treat the pair as a move, and whether the evidence suffices for that.
func (e moveEvidence) classify() (isMove, isCertain bool) {
	switch {
	case e.lacksValue:
		return false, !e.mayHaveSameInputs && !e.isOneStatement
	case e.hasSameInputs && (e.carriesValue || e.hasSameOtherKey || e.isOneStatement), e.carriesValue && e.hasSameOtherKey:
		return true, true
	case e.carriesValue && !e.hasOtherKey, e.mayHaveSameInputs && (e.carriesValue || e.hasSameOtherKey || !e.hasOtherKey):
		return true, false
	}
	return false, e.hasOtherKey && !e.hasSameOtherKey && !e.mayHaveSameInputs && !e.carriesValue && !e.isOneStatement
}

// detectMove decides whether an insert that directly follows the delete of a frozen row is the same row in another partition.
func (b *batch) detectMove(ch *change) {
	t, from, to := ch.table, ch.oldRow, ch.row
	deleted := slices.IndexFunc(from.state.Sources, func(s rowstate.Source) bool { return s.Has(rowstate.Deleted) })
	samePartitionKey, sameOtherKey := t.KeyCodec.CompareParts(t.PartitionKey, from.key, to.key)
	if deleted < 0 || samePartitionKey {
		return
	}
	inputs := cmp.Or(ch.inputs, to.current)
	oldHash, newHash := from.state.Sources[deleted].InputHash, hashInputs(t, inputs)
	e := moveEvidence{
		hasOtherKey:   slices.ContainsFunc(t.KeyNames, func(name string) bool { return !slices.Contains(t.PartitionKey, name) }),
		hasSameInputs: oldHash == newHash && oldHash != 0, mayHaveSameInputs: oldHash == newHash || oldHash == 0 || newHash == 0,
		// No earlier statement can have deleted the row if the transaction's first one has inserted this.
		isOneStatement: ch.inputs != nil && ch.inputs.IsFromFirstStatement,
	}
	e.hasSameOtherKey = e.hasOtherKey && sameOtherKey
	e.carriesValue, e.lacksValue = compareFrozenValues(from, inputs)
	isMove, isCertain := e.classify()
	var affected []int32
	for _, source := range from.state.Sources {
		if !isCertain && source.Has(rowstate.Deleted) && (len(source.Postings) > 0 || source.Has(rowstate.HasValue)) {
			affected = append(affected, source.ID)
		}
	}
	flag := rowstate.AssumedNewRow
	if isMove {
		flag = rowstate.AssumedMove
		b.transferSources(from, to, false)
	}
	for _, id := range affected {
		to.state.GetSource(id).Flags |= flag
	}
}

// compareFrozenValues reports whether an inserted row has the frozen values of a deleted one, or lacks one that the deleted row must have held.
func compareFrozenValues(deleted *row, inserted *relation.Row) (carriesValue, lacksValue bool) {
	for _, c := range deleted.table.plan.Cells {
		if c.Test == nil || c.Column < 0 || inserted == nil {
			continue
		}
		source := deleted.state.GetSource(c.Source.ID)
		v, err := inserted.Value(c.Column)
		if err != nil || !source.Has(rowstate.HasValue) || source.Value.IsNull() {
			continue
		}
		isSame := value.Interchangeable(v, source.Value)
		carriesValue = carriesValue || isSame
		lacksValue = lacksValue || !isSame && !source.Has(rowstate.Unwritten)
	}
	return carriesValue && !lacksValue, lacksValue
}

// hashInputs hashes the inputs that are not part of the key. It returns 0 if any is unknown.
func hashInputs(t *plan.Table, inputs *relation.Row) uint64 {
	if inputs == nil {
		return 0
	}
	isIgnored := func(c *catalog.Column) bool { return slices.Contains(t.Key, c) || c.Expression != "" }
	var data []byte
	for i, c := range t.Reads {
		if !isInput(t, i) || isIgnored(c.Column) {
			continue
		}
		v, err := inputs.Value(i)
		if err != nil {
			return 0
		}
		data, _ = value.Append(data, value.Canonical(v)) // A value that is too large is left out.
	}
	for i, ref := range t.References {
		if slices.ContainsFunc(ref.Columns, isIgnored) {
			continue
		}
		if inputs.Parents[i] == relation.UnknownKey {
			return 0
		}
		data = append(append(data, inputs.Parents[i]...), 0xFF)
	}
	hash := fnv.New64a()
	_, _ = hash.Write(data) // A hash accepts any write.
	return hash.Sum64() | 1
}
