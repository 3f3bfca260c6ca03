package engine

import (
	"encoding/binary"
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
)

// fanOut stands for the rows of child that depend on one value: those that refer to the parent key selector
// along link, or with no link those that have subscribed to the prefix selector.
type fanOut struct {
	child    *plan.Table
	link     *plan.Link
	selector string
	// isReference is true if a foreign key says that the rows exist.
	isReference bool
}

// fanOutRequest is a fan-out of a batch. It is expanded once: rows that the batch has evaluated are among their sources' readers.
type fanOutRequest struct {
	fanOut
	provenance          work.Provenance
	isOrdered, isQueued bool
}

type fanOutSet struct {
	requests        map[fanOut]*fanOutRequest
	pending, queued []*fanOutRequest
	// prefetched has the keys of fan-outs that may be requested.
	prefetched map[fanOut][]string
}

func (b *batch) requestFanOut(f fanOut, provenance work.Provenance, isOrdered bool) {
	if b.fanOuts.requests == nil {
		b.fanOuts.requests = map[fanOut]*fanOutRequest{}
	}
	request := b.fanOuts.requests[f]
	if request == nil {
		request = &fanOutRequest{fanOut: f, provenance: provenance}
		b.fanOuts.requests[f] = request
		b.fanOuts.pending = append(b.fanOuts.pending, request)
	}
	request.provenance = request.provenance.Merge(provenance)
	request.isOrdered = request.isOrdered || isOrdered
	b.hasOrderedWork = b.hasOrderedWork || request.isOrdered && request.isQueued
}

// queueFanOut leaves a fan-out to later batches, as one entry however many rows it has.
func (b *batch) queueFanOut(request *fanOutRequest) {
	request.isQueued = true
	b.fanOuts.queued = append(b.fanOuts.queued, request)
	b.hasOrderedWork = b.hasOrderedWork || request.isOrdered
	b.hasStaleHistory = b.hasStaleHistory || request.child.IsHistory
}

// expandFanOuts marks the rows of the pending fan-outs as dirty, with one query for each table and link.
func (b *batch) expandFanOuts() error {
	pending := b.fanOuts.pending
	b.fanOuts.pending = nil
	for len(pending) > 0 {
		first := pending[0].fanOut
		var group []*fanOutRequest
		pending = slices.DeleteFunc(pending, func(request *fanOutRequest) bool {
			isAlike := request.child == first.child && request.link == first.link && request.isReference == first.isReference
			if isAlike {
				group = append(group, request)
			}
			return isAlike
		})
		if err := b.expandGroup(group); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) expandGroup(group []*fanOutRequest) error {
	tb, provenance := b.getTable(group[0].child), work.NoProvenance
	limit := b.job.RowLimits[tb.plan.Index]
	fanOuts := make([]fanOut, len(group))
	for i, request := range group {
		fanOuts[i] = request.fanOut
		provenance = provenance.Merge(request.provenance)
	}
	var keys []string
	if !tb.isLocked {
		var err error
		if keys, err = b.listDependents(fanOuts, limit+1); err != nil {
			return err
		}
	}
	if tb.isLocked || !tb.hasCapacityFor(keys, limit) {
		// One parent with too many children would be queued by any batch, and a table that is behind shows partial results already.
		isUnavoidable := tb.isLocked || len(group) == 1 && len(keys) > limit || slices.Contains(b.job.Backlog.StaleTables, tb.plan.ID)
		if b.commitCount > 1 && !isUnavoidable {
			return &TooLargeError{CommitCount: b.commitCount}
		}
		for _, request := range group {
			b.queueFanOut(request)
		}
		return nil
	}
	for _, key := range keys {
		r := b.getRow(tb.plan, key)
		r.isReferenced = r.isReferenced || group[0].isReference
		b.reserveRow(r)
		r.markDirty(provenance)
	}
	return nil
}

func (tb *tableBatch) hasCapacityFor(keys []string, limit int) bool {
	if len(keys) > limit {
		return false
	}
	count := tb.reservedCount
	for _, key := range keys {
		if r := tb.rowsByKey[key]; r == nil || !r.isReserved {
			count++
		}
	}
	return count <= max(limit, tb.reservedCount)
}

// listDependents returns the keys of fan-outs that have the same table and link. It may stop at limit.
func (b *batch) listDependents(fanOuts []fanOut, limit int) (keys []string, err error) {
	var selectors []string
	for _, f := range fanOuts {
		if prefetched, ok := b.fanOuts.prefetched[f]; ok {
			keys = append(keys, prefetched...)
		} else {
			selectors = append(selectors, f.selector)
		}
	}
	if len(selectors) == 0 {
		return keys, nil
	}
	slices.Sort(selectors)
	if first := fanOuts[0]; first.link != nil {
		if keys, err = b.appendDepartedChildren(keys, first.link, selectors); err != nil {
			return nil, err
		}
		b.env.Reader.ListChildren(first.link, selectors, limit, &keys)
	} else {
		b.env.Reader.ListSubscribers(first.child, selectors, limit, &keys)
	}
	err = b.load()
	return keys, err
}

// prefetchSubscribers lists the children of parents that have few, and requests and returns their rows.
func (b *batch) prefetchSubscribers(parents []*row) (children []*row, err error) {
	const maxChildren = 32
	b.fanOuts.prefetched = map[fanOut][]string{}
	byTable := make([][]fanOut, len(b.tables))
	for _, parent := range parents {
		for _, v := range parent.table.plan.LookupValues {
			for _, l := range v.Readers {
				f := listChildFanOuts(l, parent.key)[0]
				if _, isListed := b.fanOuts.prefetched[f]; !isListed && f.link == nil && len(byTable[l.Child.Index]) < b.job.RowLimits[l.Child.Index]/4 {
					b.fanOuts.prefetched[f] = nil
					byTable[l.Child.Index] = append(byTable[l.Child.Index], f)
				}
			}
		}
	}
	for index, fanOuts := range byTable {
		if len(fanOuts) == 0 {
			continue
		}
		ranges := make([]rowstate.Range, len(fanOuts))
		for i, f := range fanOuts {
			ranges[i] = rowstate.NewPrefixRange(f.selector, maxChildren+1)
		}
		b.env.Reader.ScanItems(b.job.Plan.Tables[index], ranges, "", false, func(i int, key, _ []byte) {
			b.fanOuts.prefetched[fanOuts[i]] = append(b.fanOuts.prefetched[fanOuts[i]], string(key[rowstate.SubscriptionPrefixSize:]))
		})
	}
	if err := b.load(); err != nil {
		return nil, err
	}
	for _, f := range slices.Concat(byTable...) {
		keys := b.fanOuts.prefetched[f]
		if len(keys) > maxChildren || len(children) > b.job.RowLimits[f.child.Index] {
			delete(b.fanOuts.prefetched, f)
			continue
		}
		for _, key := range keys {
			child := b.getRow(f.child, key)
			b.requestCurrent(child)
			children = append(children, child)
		}
	}
	return children, nil
}

// A FanOut chunk stores a selector after one of these tags. That of a link has the link's Hash before the parent's key.
const (
	subscriptionTag = 's'
	linkTag         = 'l'
)

func (f fanOut) encode() string {
	if f.link == nil {
		return EncodeSubscriptionSelector(f.selector)
	}
	return string(binary.BigEndian.AppendUint32([]byte{linkTag}, f.link.Hash)) + f.selector
}

// EncodeSubscriptionSelector returns the entry of a FanOut chunk that stands for the subscribers of a prefix.
func EncodeSubscriptionSelector(prefix string) string { return string(subscriptionTag) + prefix }

// Selectors is the entries of FanOut chunks of one table, sorted and without duplicates.
type Selectors struct {
	Prefixes []string
	// Parents goes by the table's Links.
	Parents [][]string
}

// DecodeSelectors merges the entries of FanOut chunks. It drops those of links that t no longer has.
func DecodeSelectors(t *plan.Table, chunks []*work.Chunk) Selectors {
	var entries []string
	for _, chunk := range chunks {
		entries = slices.AppendSeq(entries, chunk.All())
	}
	slices.Sort(entries)
	selectors := Selectors{Parents: make([][]string, len(t.Links))}
	for _, entry := range slices.Compact(entries) {
		if entry[0] == subscriptionTag {
			selectors.Prefixes = append(selectors.Prefixes, entry[1:])
		} else if i := slices.IndexFunc(t.Links, func(l *plan.Link) bool { return l.Hash == binary.BigEndian.Uint32([]byte(entry[1:5])) }); i >= 0 {
			selectors.Parents[i] = append(selectors.Parents[i], entry[5:])
		}
	}
	return selectors
}
