// Package rowstate defines what pgsteel stores about each row, and its encoding. It does no I/O.
//
// A row sees other rows only through their state. A parent's state holds the values that children look up, and its aggregates.
// A child's holds its contributions to those aggregates. The difference between a row's state and its new results
// gives all that must follow from a change.
package rowstate

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/slab"
	"github.com/pgsteel/pgsteel/internal/value"
)

// State is the state of one row.
type State struct {
	// Inputs is the encoding of the row's inputs, for DecodeInputs. It is nil unless the row exists and its table stores inputs.
	Inputs []byte
	// LookupValues, Parents and Aggregates go by the table's LookupValues, Links and Aggregates.
	LookupValues []ValueState
	Parents      []Parent
	Aggregates   []rollup.AggregateState
	Sources      []Source
	// Errors says which cells are in steel.errors.
	Errors []RecordedError
	// Subscriptions has the key prefix of each item by which the row is found when a balance or a parent changes.
	Subscriptions []string
	// MissingParents lists the parents that the row has looked up while they did not exist. Their state is kept for it until it no longer refers to them.
	MissingParents []MissingParent
}

// MissingParent is a parent's key along the link with this plan.Link.Hash.
type MissingParent struct {
	Link uint32
	Key  string
}

// Status says whether a value is known. The numbers are stored.
type Status uint8

// The statuses.
const (
	Unset Status = iota
	Known
	Failed
	// Pending is a value that cannot be computed yet. Whatever holds an older one keeps that.
	Pending
	// Excluded is the contribution of a row that does not count.
	Excluded
)

// ValueState is a value or why there is none. The value of a failure is its message.
type ValueState struct {
	Status Status
	// IsStored is true of a lookup value that earlier batches may have read.
	IsStored bool
	Value    value.Value
	Marker   CycleMarker
}

// Parent is the row that a child contributes to along one link.
type Parent struct {
	Key string
	// Contributions goes by the link's Aggregates.
	Contributions []Contribution
}

// Contribution is what a child adds to one aggregate.
type Contribution struct {
	Status Status
	rollup.Contribution
}

// Equals reports whether replacing one contribution with the other would change nothing.
func (c Contribution) Equals(other Contribution) bool {
	return c.Status == other.Status && c.TypeClass == other.TypeClass &&
		value.Interchangeable(c.Value, other.Value) && value.Interchangeable(c.Group, other.Group)
}

// RecordedError identifies a row of steel.errors by its name and a hash of its content.
type RecordedError struct {
	Name string
	Hash uint64
}

// FindError returns the index in Errors of the error with this name, or -1.
func (s *State) FindError(name string) int {
	return slices.IndexFunc(s.Errors, func(e RecordedError) bool { return e.Name == name })
}

// GetSource returns the state of a posting source, which it adds if need be. The pointer is valid until another is added.
func (s *State) GetSource(id int32) *Source {
	for i := range s.Sources {
		if s.Sources[i].ID == id {
			return &s.Sources[i]
		}
	}
	s.Sources = append(s.Sources, Source{ID: id})
	return &s.Sources[len(s.Sources)-1]
}

// HasContributors reports whether any child counts toward an aggregate.
func HasContributors(aggregate rollup.AggregateState) bool {
	return slices.ContainsFunc(aggregate, func(b rollup.Bucket) bool { return b.Count != 0 })
}

// Arena is the memory of states that are discarded together. The zero value is ready for use.
type Arena struct {
	valueStates   slab.Slab[ValueState]
	parents       slab.Slab[Parent]
	contributions slab.Slab[Contribution]
	aggregates    slab.Slab[rollup.AggregateState]
	buckets       slab.Slab[rollup.Bucket]
	sources       slab.Slab[Source]
}

// NewState returns an empty state for a row of t.
func (a *Arena) NewState(t *plan.Table) State {
	s := State{LookupValues: a.valueStates.Take(len(t.LookupValues)), Parents: a.parents.Take(len(t.Links)),
		Aggregates: a.aggregates.Take(len(t.Aggregates)), Sources: a.sources.Reserve(len(t.State.Sources))}
	for i, l := range t.Links {
		s.Parents[i].Contributions = a.contributions.Take(len(l.Aggregates))
	}
	for i := range s.Aggregates {
		s.Aggregates[i] = a.buckets.Reserve(1)
	}
	return s
}

// Reset invalidates every state that the arena has returned.
func (a *Arena) Reset() {
	a.valueStates.Reset()
	a.parents.Reset()
	a.contributions.Reset()
	a.aggregates.Reset()
	a.buckets.Reset()
	a.sources.Reset()
}
