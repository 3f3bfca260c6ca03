package rowstate

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// Phase is how far a row is from being frozen. The numbers are stored. docs/architecture.md has the transitions.
type Phase uint8

// The phases.
const (
	Open Phase = iota
	// Preexisting had a value before the script was registered, and has no result of frozen_when yet.
	Preexisting
	// FreezeBlocked passes frozen_when, but its script fails or lacks an input.
	FreezeBlocked
	// FreezePending passes frozen_when in a commit that is not applied completely.
	FreezePending
	Frozen
	// Provisional passes frozen_when while a rescan may still find changes to its inputs.
	Provisional
)

// Flags are properties of a Source. The values are stored.
type Flags uint16

// The flags.
const (
	// Detached is a frozen row that is gone but may come back with a partition.
	Detached Flags = 1 << 6
	// HasValue is true if Value is the frozen value.
	HasValue Flags = 1 << 8
	// Uncertain is a row in steel.uncertain_freezes.
	Uncertain Flags = 1 << 9
	// Deleted is a Detached row that the stream has deleted.
	Deleted Flags = 1 << 10
	// Unwritten is true if the table's row may never have held the frozen value.
	Unwritten Flags = 1 << 11
	// AssumedNewRow is a row that was computed as a new one, though it may be a frozen row from another partition.
	AssumedNewRow Flags = 1 << 12
	// HasNewKey is a frozen row whose key the open commit has changed, so that its children may be on their way from the old key.
	HasNewKey Flags = 1 << 13
	// ThawDeferred is a frozen row that has failed its test, and may have been deleted in a gap before that.
	ThawDeferred Flags = 1 << 14
	// AssumedMove is a row that has taken over the state of a frozen row from another partition, though it may be a new one.
	AssumedMove Flags = 1 << 15
	// AmbiguousMove is either of the two assumptions.
	AmbiguousMove = AssumedNewRow | AssumedMove
)

// Source is the state of a script that posts or freezes. It outlives the script.
type Source struct {
	ID    int32
	Phase Phase
	Flags Flags
	// SeenVersion is the version of the script with frozen_when that last evaluated the row.
	SeenVersion int32
	// Value is the frozen value, and TypeHash the plan.Cell.TypeHash that it was recorded under.
	TypeHash uint32
	Value    value.Value
	// InputHash identifies the inputs of a Deleted row. It is 0 if they were not known.
	InputHash uint64
	// PassedLSN is the earliest commit in which the row may have passed frozen_when, while a backfill keeps it from freezing. It is otherwise 0.
	PassedLSN uint64
	// FirstPostedAt is when the row first posted, or 0.
	FirstPostedAt int64
	// Postings is what the row posts now, and ArchivedPostings what frozen rows with its key posted before they were deleted.
	Postings, ArchivedPostings []ledger.Posting
}

// Has reports whether any of these flags is set.
func (s *Source) Has(flags Flags) bool { return s.Flags&flags != 0 }

// SetFlags sets or clears flags.
func (s *Source) SetFlags(flags Flags, isSet bool) {
	s.Flags &^= flags
	if isSet {
		s.Flags |= flags
	}
}

// HasPassedTest reports whether the row passed frozen_when at the end of a commit, so that deleting it leaves its postings.
func (s *Source) HasPassedTest() bool {
	return s.Phase == Frozen || s.Phase == Provisional || s.Phase == FreezeBlocked || s.Has(Detached)
}

// Archive is what deleting a frozen row does: its postings stand, and its key is free for another row.
func (s *Source) Archive() {
	*s = Source{ID: s.ID, ArchivedPostings: ledger.Sum(s.ArchivedPostings, s.Postings)}
}

// Clear drops all but the archived postings.
func (s *Source) Clear() { *s = Source{ID: s.ID, ArchivedPostings: s.ArchivedPostings} }

func (s *Source) isEmpty() bool {
	return s.Phase == Open && s.SeenVersion == 0 && s.PassedLSN == 0 && s.FirstPostedAt == 0 && len(s.Postings)+len(s.ArchivedPostings) == 0
}

// A source starts with a header that holds its phase, its Flags and these bits.
const (
	phaseMask      = 7
	hasSeenVersion = 1 << 3
	hasFirstPosted = 1 << 4
	hasArchived    = 1 << 5
	// Without this, each posting's WallClock is what the source's LegacyTimeType implies.
	hasWallClocks = 1 << 7
	hasPassedLSN  = 1 << 16
	formatMask    = phaseMask | hasSeenVersion | hasFirstPosted | hasArchived | hasWallClocks | hasPassedLSN
)

// A posting starts with the length of its account's name, times 4, plus these.
// Under hasWallClocks that number is doubled, and 1 is added for a wall clock time.
const (
	hasProfile = 1
	hasTime    = 2
)

func bitIf(bit uint64, isSet bool) uint64 {
	if isSet {
		return bit
	}
	return 0
}

func (e *encoder) writeSource(s *Source, defaults *plan.PostingSource) {
	isException := func(p ledger.Posting) bool { return p.WallClock != defaults.LegacyTimeType.IsWallClock(p.At) }
	storesWallClocks := slices.ContainsFunc(s.ArchivedPostings, isException) || slices.ContainsFunc(s.Postings, isException)
	e.writeUvarint(uint64(s.Phase) | uint64(s.Flags) | bitIf(hasSeenVersion, s.SeenVersion != 0) | bitIf(hasFirstPosted, s.FirstPostedAt != 0) |
		bitIf(hasArchived, len(s.ArchivedPostings) > 0) | bitIf(hasWallClocks, storesWallClocks) | bitIf(hasPassedLSN, s.PassedLSN != 0))
	if s.PassedLSN != 0 {
		e.writeUvarint(s.PassedLSN)
	}
	if s.SeenVersion != 0 {
		e.writeUvarint(uint64(s.SeenVersion))
	}
	if s.FirstPostedAt != 0 {
		e.writeVarint(s.FirstPostedAt)
	}
	if s.Has(HasValue) {
		e.writeUvarint(uint64(s.TypeHash))
		e.writeValue(s.Value)
	}
	if s.Has(Deleted) {
		e.writeUvarint(s.InputHash)
	}
	if len(s.ArchivedPostings) > 0 {
		e.writeUvarint(uint64(len(s.ArchivedPostings)))
	}
	for _, postings := range [2][]ledger.Posting{s.ArchivedPostings, s.Postings} {
		for _, p := range postings {
			header := uint64(len(p.Name))*4 | bitIf(hasProfile, p.Profile != defaults.Profile) | bitIf(hasTime, p.At != s.FirstPostedAt)
			if storesWallClocks {
				header = header*2 | bitIf(1, p.WallClock)
			}
			e.writeUvarint(header)
			*e = append(*e, p.Name...)
			if p.Profile != defaults.Profile {
				e.writeString(p.Profile)
			}
			if p.At != s.FirstPostedAt {
				e.writeVarint(p.At)
			}
			e.writeValue(p.Amount)
		}
	}
}

func (d *decoder) readSource(s *Source, defaults *plan.PostingSource) {
	header := d.readUvarint()
	s.Phase, s.Flags = Phase(header&phaseMask), Flags(header&^formatMask)
	if header&hasPassedLSN != 0 {
		s.PassedLSN = d.readUvarint()
	}
	if header&hasSeenVersion != 0 {
		s.SeenVersion = int32(d.readUvarint())
	}
	if header&hasFirstPosted != 0 {
		s.FirstPostedAt = d.readVarint()
	}
	if s.Has(HasValue) {
		s.TypeHash = uint32(d.readUvarint())
		s.Value = d.readValue()
	}
	if s.Has(Deleted) {
		s.InputHash = d.readUvarint()
	}
	var archivedCount uint64
	if header&hasArchived != 0 {
		archivedCount = d.readUvarint()
	}
	for i := uint64(0); d.hasMore(); i++ {
		p := d.readPosting(s, defaults, header&hasWallClocks != 0)
		if i < archivedCount {
			s.ArchivedPostings = append(s.ArchivedPostings, p)
		} else {
			s.Postings = append(s.Postings, p)
		}
	}
}

func (d *decoder) readPosting(s *Source, defaults *plan.PostingSource, storesWallClocks bool) ledger.Posting {
	header := d.readUvarint()
	p := ledger.Posting{Account: ledger.Account{Profile: defaults.Profile}, At: s.FirstPostedAt, WallClock: header&1 != 0}
	if storesWallClocks {
		header /= 2
	}
	p.Name = string(d.readBytes(header / 4))
	if header&hasProfile != 0 {
		p.Profile = d.readString()
	}
	if header&hasTime != 0 {
		p.At = d.readVarint()
	}
	if !storesWallClocks {
		p.WallClock = defaults.LegacyTimeType.IsWallClock(p.At)
	}
	p.Amount = d.readValue()
	if p.Amount.Kind() != value.KindNumber {
		d.fail()
	}
	return p
}
