package rowstate

import (
	"errors"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Stored state is a series of fields: a tag, a length and a body. A tag is an ID times tagKindCount
// plus one of these kinds. Fields with unknown IDs are dropped.
const (
	tagOwn       = iota // inputs, a lookup value, a link or a contribution, by field; ID 0 is an error
	tagAggregate        // an aggregate, by field; ID 0 is a subscription
	tagSource           // by posting source; ID 0 is a missing parent
	tagKindCount
)

// ErrCorrupt is the error of a row whose state cannot be decoded.
var ErrCorrupt = errors.New(`cannot decode the stored row state; run "pgsteel verify --repair"`)

// Append appends the stored form of a row's state, which is empty if there is nothing to store.
func Append(dst []byte, t *plan.Table, s *State) []byte {
	e := encoder(dst)
	for i, v := range s.LookupValues {
		if v.Status != Unset {
			e.writeField(t.LookupValues[i].ID, tagOwn, func() {
				e.writeUvarint(uint64(v.Status))
				e.writeValue(v.Value)
				e = append(e, v.Marker...)
			})
		}
	}
	for i, parent := range s.Parents {
		if parent.Key != "" {
			e.writeParent(t.Links[i], parent)
		}
	}
	for i, aggregate := range s.Aggregates {
		if HasContributors(aggregate) {
			e.writeField(t.Aggregates[i].ID, tagAggregate, func() { e.writeAggregate(t.Aggregates[i], aggregate) })
		}
	}
	for i := range s.Sources {
		if source := &s.Sources[i]; !source.isEmpty() {
			e.writeField(source.ID, tagSource, func() { e.writeSource(source, t.GetSource(source.ID)) })
		}
	}
	for _, recorded := range s.Errors {
		e.writeField(0, tagOwn, func() {
			e.writeString(recorded.Name)
			e.writeUvarint(recorded.Hash)
		})
	}
	for _, prefix := range s.Subscriptions {
		e.writeField(0, tagAggregate, func() { e = append(e, prefix...) })
	}
	for _, parent := range s.MissingParents {
		e.writeField(0, tagSource, func() {
			e.writeUvarint(uint64(parent.Link))
			e = append(e, parent.Key...)
		})
	}
	if s.Inputs != nil {
		e.writeField(t.InputField.ID, tagOwn, func() { e = append(e, s.Inputs...) })
	}
	return e
}

func (e *encoder) writeParent(l *plan.Link, parent Parent) {
	e.writeField(l.ID, tagOwn, func() { *e = append(*e, parent.Key...) })
	for i, c := range parent.Contributions {
		if c.Status == Unset {
			continue
		}
		e.writeField(l.Aggregates[i].ID, tagOwn, func() {
			if c.Status == Excluded {
				return
			}
			e.writeString(c.TypeClass)
			if l.Aggregates[i].Grouped {
				e.writeValue(c.Group)
			}
			if !c.Value.IsNull() {
				e.writeValue(c.Value)
			}
		})
	}
}

func (e *encoder) writeAggregate(a *plan.Aggregate, aggregate rollup.AggregateState) {
	for _, bucket := range aggregate {
		if bucket.Count != 0 {
			e.writeString(bucket.TypeClass)
			if a.Grouped {
				e.writeValue(bucket.Group)
			}
			e.writeVarint(bucket.Count)
			e.writeValue(value.Canonical(bucket.Sum))
		}
	}
}

// Decode fills in a state that Arena.NewState made. s.Inputs is part of data.
func Decode(data []byte, t *plan.Table, s *State) error {
	fields := decoder{rest: data}
	for fields.hasMore() {
		tag := fields.readUvarint()
		id, kind := int32(tag/tagKindCount), tag%tagKindCount
		body := decoder{rest: fields.readBytes(fields.readUvarint())}
		switch {
		case kind == tagSource && id == 0:
			s.MissingParents = append(s.MissingParents, MissingParent{Link: uint32(body.readUvarint()), Key: body.readRest()})
		case kind == tagSource:
			body.readSource(s.GetSource(id), t.GetSource(id))
		case id == 0 && kind == tagOwn:
			s.Errors = append(s.Errors, RecordedError{Name: body.readString(), Hash: body.readUvarint()})
		case id == 0:
			s.Subscriptions = append(s.Subscriptions, body.readRest())
		case t.InputField != nil && id == t.InputField.ID:
			s.Inputs = body.rest
		default:
			body.readField(t, t.Fields[id], kind, s)
		}
		if body.isCorrupt || fields.isCorrupt {
			return ErrCorrupt
		}
	}
	return nil
}

func (d *decoder) readField(t *plan.Table, owner plan.FieldOwner, kind uint64, s *State) {
	switch owner := owner.(type) {
	case *plan.LookupValue:
		s.LookupValues[owner.Index] = ValueState{IsStored: true, Status: Status(d.readUvarint()), Value: d.readValue(), Marker: CycleMarker(d.readRest())}
	case *plan.Link:
		s.Parents[owner.Index].Key = d.readRest()
	case *plan.Aggregate:
		if kind == tagAggregate && owner.Link.Parent == t {
			s.Aggregates[owner.Index] = d.readAggregate(owner, s.Aggregates[owner.Index][:0])
		} else if kind == tagOwn && owner.Link.Child == t {
			s.Parents[owner.Link.Index].Contributions[owner.LinkIndex] = d.readContribution(owner)
		}
	}
}

func (d *decoder) readContribution(a *plan.Aggregate) Contribution {
	if !d.hasMore() {
		return Contribution{Status: Excluded}
	}
	c := Contribution{Status: Known, Contribution: rollup.Contribution{TypeClass: d.readString()}}
	if a.Grouped {
		c.Group = d.readValue()
	}
	if d.hasMore() {
		c.Value = d.readValue()
	}
	return c
}

func (d *decoder) readAggregate(a *plan.Aggregate, aggregate rollup.AggregateState) rollup.AggregateState {
	for d.hasMore() {
		bucket := rollup.Bucket{TypeClass: d.readString()}
		if a.Grouped {
			bucket.Group = d.readValue()
		}
		bucket.GroupSortKey = a.GetGroupSortKey(rollup.Contribution{TypeClass: bucket.TypeClass, Group: bucket.Group})
		bucket.Count = d.readVarint()
		bucket.Sum = d.readValue()
		aggregate = append(aggregate, bucket)
	}
	return aggregate
}
