package engine

import (
	"cmp"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
	"github.com/pgsteel/pgsteel/plugin"
)

// ledgerOutput is the entries of a batch.
type ledgerOutput struct {
	entries *ledger.EntryBuffer
	// postingRows lists the rows that have entries, and events holds those entries. Both are kept only if a plugin listens.
	postingRows []*row
	events      map[*row][]plugin.Posting
	keyBuffer   []byte
}

// postRows makes entries of the differences between what evaluated rows post and what they posted before.
// A row that is dirty again is skipped: its results are already out of date.
func (b *batch) postRows() {
	rows := b.unposted
	b.unposted = nil
	for _, r := range rows {
		r.isUnposted = false
		if !r.isSettled() {
			continue
		}
		for i, c := range r.table.plan.Cells {
			if c.HasSource() {
				b.postCell(r, c, &r.results[i])
			} else if c.Source.ID != 0 {
				// The script had a frozen_when once. Its column no longer holds that value.
				r.state.GetSource(c.Source.ID).SetFlags(rowstate.HasValue|rowstate.Uncertain, false)
			}
		}
	}
}

func (b *batch) postCell(r *row, c *plan.Cell, res *result) {
	t, source := c.Table, r.state.GetSource(c.Source.ID)
	previous, reason := source.Postings, "update"
	switch {
	case c.Script == nil:
		b.addEntries(r, source.ID, "unregister", ledger.Difference(ledger.Sum(source.Postings, source.ArchivedPostings), nil))
		*source = rowstate.Source{ID: source.ID}
		return
	case r.inputs == nil && (source.Has(rowstate.Detached) || source.HasPassedTest() && c.Test != nil && t.KeyCodec.IsValidKey(r.key)):
		// A key that is no longer valid belongs to a row that is still there, and posts under its new one.
		markVanished(t, source)
		return
	case r.inputs == nil:
		source.Clear()
		reason = "delete"
	default:
		if !b.updatePhase(r, c, source, res) || !res.hasPostings {
			return
		}
		if source.FirstPostedAt == 0 && len(res.postings) > 0 {
			source.FirstPostedAt = value.TimestampTZOf(b.env.Reader.GetSnapshot().Now).Micros()
			reason = "insert"
		}
		res.postings = ledger.NormalizePostings(res.postings, source.FirstPostedAt)
		source.Postings = res.postings
	}
	b.addEntries(r, source.ID, cmp.Or(b.reason, t.GetGapReason(), reason), ledger.Difference(previous, source.Postings))
}

func (b *batch) addEntries(r *row, source int32, reason string, entries []ledger.Posting) {
	if len(entries) == 0 {
		return
	}
	out := &b.ledger
	out.keyBuffer = r.table.plan.KeyCodec.AppendJSON(out.keyBuffer[:0], r.key)
	out.entries.Add(ledger.Origin{Source: source, RowKey: out.keyBuffer, Reason: reason}, entries)
	if b.job.Plan.ReadsBalances {
		for _, entry := range entries {
			b.moveBalance(r, entry)
		}
	}
	if !b.job.RecordsEvents {
		return
	}
	if out.events == nil {
		out.events = map[*row][]plugin.Posting{}
	}
	if out.events[r] == nil {
		out.postingRows = append(out.postingRows, r)
	}
	for _, entry := range entries {
		out.events[r] = append(out.events[r], plugin.Posting{Profile: entry.Profile, Account: entry.Name, Delta: entry.Amount})
	}
}
