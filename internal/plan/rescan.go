package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/script"
)

// RescanPhase is a step of a rescan, which reloads every row of a table for changes that the stream does not show. The names are stored.
type RescanPhase string

// The phases, in order. Each goes a page at a time, and resumes after a restart.
const (
	// AwaitWriters waits until the table is published and its earlier writers have ended.
	AwaitWriters RescanPhase = "await_writers"
	// OrphanScan finds the row state whose rows are gone.
	OrphanScan RescanPhase = "orphan_scan"
	RowScan    RescanPhase = "row_scan"
)

// The reasons for a rescan, which its ledger entries give. A new epoch has a reason of its own.
const (
	ReasonBackfill     = "backfill"
	ReasonRecompute    = "recompute"
	ReasonTableChanged = "table changed"
	ReasonKeyReplaced  = "key replaced"
	ReasonDateRollover = "date turned"
)

// RescanRequest asks for a rescan that no fingerprint calls for. The zero value asks for none.
type RescanRequest struct {
	Reason      string
	HistoryLost bool
}

// GetGapReason returns why changes to the table may have been missed, while a rescan makes up for that, and otherwise "".
func (t *Table) GetGapReason() string {
	if reason := t.State.RescanReason; reason != ReasonBackfill && reason != ReasonDateRollover {
		return reason
	}
	return ""
}

// HasGap reports whether the table's stored inputs may lack changes that a rescan has yet to find.
func (t *Table) HasGap() bool { return t.State.HistoryLost || t.GetGapReason() != "" }

// StartRescans starts, in memory, a rescan of each table that may hold rows which no change will bring, and returns those tables.
func (p *Plan) StartRescans(getRequest func(*Table) RescanRequest) (started []*Table) {
	hasMissedCommits := slices.ContainsFunc(p.Tables, func(t *Table) bool {
		return t.IsHistory && t.State.RescanPhase != "" && t.State.Epoch != t.State.StreamEpoch
	})
	// Changes to a table that only new scripts read are part of their backfill.
	hasLiveReader := map[*Table]bool{}
	for _, c := range p.Cells {
		if c.Bound.State == script.Live {
			for _, t := range c.ListUpstreamTables(RelatedRows) {
				hasLiveReader[t] = true
			}
		}
	}
	for _, t := range p.Tables {
		request := getRequest(t)
		request.HistoryLost = request.HistoryLost || hasMissedCommits && t.IsHistory
		if t.startRescan(request, hasLiveReader[t]) {
			started = append(started, t)
		}
	}
	return started
}

func (t *Table) startRescan(request RescanRequest, hasLiveReader bool) bool {
	s, storage, scripts := &t.State, t.getStorageFingerprint(), t.GetScriptFingerprint()
	reason := request.Reason
	switch {
	case reason != "":
	case s.Epoch == s.StreamEpoch && s.StorageFingerprint == storage && s.ScriptFingerprint == scripts && !s.ConstraintsChanged:
		return false
	case hasKeyFormatChanged(s.StorageFingerprint, storage) || s.RescanReason == ReasonKeyReplaced:
		reason = ReasonKeyReplaced
	case !hasLiveReader && !hasStorageChanged(s.StorageFingerprint, storage):
		reason = ReasonBackfill
	case s.Epoch != s.StreamEpoch:
		reason = s.StreamReason
	case s.StorageFingerprint != storage || s.ConstraintsChanged || hasColumnChanged(s.ScriptFingerprint, scripts):
		reason = ReasonTableChanged
	default:
		reason = ReasonBackfill
	}
	if reason == ReasonBackfill {
		reason = cmp.Or(s.RescanReason, reason)
	}
	s.HistoryLost = s.HistoryLost || request.HistoryLost || hasLiveReader && (s.Epoch != s.StreamEpoch || wasRepublished(s.StorageFingerprint, storage))
	if s.StorageFingerprint != storage {
		s.RescanPhase = AwaitWriters
	} else if s.RescanPhase != AwaitWriters {
		s.RescanPhase = OrphanScan
	}
	s.Epoch = s.StreamEpoch
	s.StorageFingerprint, s.ScriptFingerprint = storage, scripts
	s.ConstraintsChanged = false
	s.RescanReason, s.RescanCursor, s.RescanRowCount = reason, nil, 0
	s.DateRolloverAt = time.Time{}
	return true
}

// AdvanceAppliedPosition records, in memory, that all commits up to lsn are applied, and reports whether the position has moved.
// A restart replays write-backs that never moved it. Their images would bring back rows that a rescan has since found gone.
func (t *Table) AdvanceAppliedPosition(lsn uint64) bool {
	if t.State.AppliedLSN >= lsn {
		return false
	}
	t.State.AppliedPosition = AppliedPosition{AppliedLSN: lsn, AppliedCount: math.MaxInt64}
	return true
}

// RescanFences is what a worker knows of the commits that surround a rescan for missed changes.
type RescanFences struct {
	// IsFenced is true once the worker waits for the commits before the rescan.
	IsFenced bool
	// isEndFenced is true once it waits for those before the last page. The rescan never sees a row that one of those
	// has deleted, so the commits before that delete must be applied while the gap lasts.
	isEndFenced bool
}

// RescanPage is a page that has been applied.
type RescanPage struct {
	// Cursor is where the next page starts. It is "" if the page is empty. IsLast is true at the end of the phase.
	Cursor string
	IsLast bool
	// RowCount counts the rows of the table in it.
	RowCount int
}

// RescanStep is what must follow a page.
type RescanStep int

// The steps. After FenceRescanEnd and AwaitOrderedWork another page is read.
const (
	ReadNextPage RescanStep = iota
	StartRowScan
	FenceRescanEnd
	AwaitOrderedWork
	FinishRescan
)

// AdvanceRescan moves the table's rescan past a page, in memory.
func (t *Table) AdvanceRescan(fences *RescanFences, page RescanPage, leavesOrderedWork bool) RescanStep {
	s := &t.State
	s.RescanCursor = []byte(cmp.Or(page.Cursor, string(s.RescanCursor)))
	s.RescanRowCount += int64(page.RowCount)
	switch {
	case !page.IsLast:
		return ReadNextPage
	case s.RescanPhase == OrphanScan:
		s.RescanPhase, s.RescanCursor = RowScan, []byte{}
		return StartRowScan
	case t.HasGap() && !fences.isEndFenced:
		fences.isEndFenced = true
		return FenceRescanEnd
	case s.HistoryLost && leavesOrderedWork:
		// A row that passes its test through that work is listed as uncertain only while the rescan lasts.
		return AwaitOrderedWork
	}
	return FinishRescan
}

// FinishRescan ends the table's rescan in memory. It returns the parents whose aggregates have become complete, and must now be rescanned.
func (t *Table) FinishRescan() (parents []*Table) {
	t.State.RescanPhase, t.State.RescanReason, t.State.HistoryLost = "", "", false
	t.walkFields(func(field *Field, _ int32, owner FieldOwner) {
		if a, isAggregate := owner.(*Aggregate); isAggregate && !field.IsReady {
			parents = append(parents, a.Link.Parent)
		}
		field.IsReady = true
	})
	return parents
}

// ListFinishedBackfills returns the cells that are backfilling and can be live. hasBackfillWork reports whether a table has any in the queue.
func (p *Plan) ListFinishedBackfills(hasBackfillWork func(table int32) bool) (finished []*Cell) {
	isUnfinished := func(t *Table) bool { return t.State.RescanPhase != "" || hasBackfillWork(t.ID) }
	for _, c := range p.Cells {
		if !c.isBackfilling() || slices.ContainsFunc(c.ListUpstreamTables(RelatedRows), isUnfinished) {
			continue
		}
		// A frozen value that reads a balance is exact only once the backfill of each poster has reached every reader.
		isLedgerHistory := c.IsHistory && (c.Table.HasHistoryPoster || len(c.historyPosters) > 0)
		if !isLedgerHistory || !slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.IsHistory && isUnfinished(t) }) {
			finished = append(finished, c)
		}
	}
	return finished
}

// IsRescanBlocked reports whether rescanning the table now would be in vain: one of its aggregates is still
// being filled in, or a parent's repair is about to replace the fields that it contributes to.
func (t *Table) IsRescanBlocked() bool {
	hasIncompleteAggregate := slices.ContainsFunc(t.Aggregates, func(a *Aggregate) bool { return !a.IsReady && a.Link.Child.Index < t.Index })
	awaitsRepair := slices.ContainsFunc(t.Links, func(l *Link) bool { return l.Parent.State.RepairPending })
	return !t.State.RepairPending && (hasIncompleteAggregate || awaitsRepair)
}
