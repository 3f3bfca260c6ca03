package rowstate

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// newTestTable returns a table that refers to itself, and has a field of each kind.
func newTestTable() *plan.Table {
	t := &plan.Table{LookupValues: []*plan.LookupValue{{Field: plan.Field{ID: 1}}}, InputField: &plan.Field{ID: 4},
		ColumnFields: []*plan.Field{{ID: 5}, nil, {ID: 6}, {ID: 7}}, ReferenceFields: []*plan.Field{{ID: 8}}}
	link := &plan.Link{Field: plan.Field{ID: 2}, Child: t, Parent: t}
	link.Aggregates = []*plan.Aggregate{{Field: plan.Field{ID: 3}, Kind: rollup.Kind{Op: rollup.Sum, Grouped: true}, Link: link}}
	t.Links, t.Aggregates = []*plan.Link{link}, link.Aggregates
	t.Reads, t.References = make([]relation.Column, 4), make([]relation.Reference, 1)
	t.State.Sources = []plan.PostingSource{{ID: 1, Profile: "home"}}
	t.Fields = map[int32]plan.FieldOwner{1: t.LookupValues[0], 2: link, 3: link.Aggregates[0]}
	return t
}

// newTestState returns a state with each kind of field that schema version 1 had.
func newTestState(t *plan.Table) State {
	s, contribution := new(Arena).NewState(t), rollup.Contribution{Group: value.Int(7), Value: value.Decimal(125, 2)}
	s.LookupValues[0] = ValueState{Status: Known, IsStored: true, Value: value.Bool(true), Marker: "T"}
	s.Parents[0] = Parent{Key: "\x11\x05", Contributions: []Contribution{{Known, contribution}}}
	_, _ = t.Aggregates[0].Add(&s.Aggregates[0], contribution, 1) // A number can be summed.
	s.Sources = []Source{{ID: 1, Phase: Frozen, SeenVersion: 9, FirstPostedAt: 100,
		Postings:         []ledger.Posting{{Account: ledger.Account{Profile: "home", Name: "a"}, At: 100, Amount: value.Int(-3)}},
		ArchivedPostings: []ledger.Posting{{Account: ledger.Account{Profile: "away", Name: "b"}, At: 50, Amount: value.Int(4)}}}}
	s.Errors = []RecordedError{{Name: "net", Hash: 77}}
	s.Subscriptions = []string{"w"}
	return s
}

// Row state is stored, so later versions must go on reading the bytes in this file.
const storedState = "03040102025406021105090600200e22fa010a0700200e0222fa0105133c09c8010107620461776179642008046120050005036e65744d010177"

// encodeAndDecode returns the stored form of a state in hexadecimal, and checks that it decodes to the same state.
func encodeAndDecode(t *testing.T, table *plan.Table, expected State) string {
	t.Helper()
	data, decoded := Append(nil, table, &expected), new(Arena).NewState(table)
	if err := Decode(data, table, &decoded); err != nil || !reflect.DeepEqual(decoded, expected) {
		t.Errorf("decoded %+v, %v; expected %+v", decoded, err, expected)
	}
	return hex.EncodeToString(data)
}

func TestStoredFormOfState(t *testing.T) {
	table := newTestTable()
	if stored := encodeAndDecode(t, table, newTestState(table)); stored != storedState {
		t.Errorf("the state is stored as %s, expected %s", stored, storedState)
	}
}

func TestWallClockTimesAreStored(t *testing.T) {
	table := newTestTable()
	state := newTestState(table)
	state.Sources[0].Postings[0].WallClock = true
	const expected = "bc0109c801010e62046177617964200809612005"
	if stored := encodeAndDecode(t, table, state); !strings.Contains(stored, expected) {
		t.Errorf("the state is stored as %s, expected it to contain %s", stored, expected)
	}
}

func TestStoredFormOfSources(t *testing.T) {
	for _, test := range []struct {
		name     string
		source   Source
		expected string
	}{
		{"preexisting", Source{Phase: Preexisting}, "050101"},
		{"blocked", Source{Phase: FreezeBlocked}, "050102"},
		{"pending", Source{Phase: FreezePending}, "050103"},
		{"provisional and uncertain", Source{Phase: Provisional, Flags: Uncertain}, "05028504"},
		{"frozen value", Source{Phase: Frozen, Flags: HasValue, TypeHash: 300, Value: value.Decimal(125, 2)}, "05078402ac0222fa01"},
		{"unwritten value", Source{Phase: Frozen, Flags: HasValue | Unwritten, TypeHash: 1, Value: value.Int(7)}, "0505841201200e"},
		{"new key", Source{Phase: Frozen, Flags: HasNewKey}, "05028440"},
		{"thaw deferred", Source{Phase: Frozen, Flags: ThawDeferred}, "0503848001"},
		{"detached", Source{Phase: Frozen, Flags: Detached}, "050144"},
		{"deleted", Source{Phase: Frozen, Flags: Detached | Deleted, InputHash: 77}, "0503c4084d"},
		{"assumed new row", Source{SeenVersion: 9, Flags: AssumedNewRow}, "0503882009"},
	} {
		t.Run(test.name, func(t *testing.T) {
			table := newTestTable()
			state := new(Arena).NewState(table)
			test.source.ID = 1
			state.Sources = []Source{test.source}
			if stored := encodeAndDecode(t, table, state); stored != test.expected {
				t.Errorf("the source is stored as %s, expected %s", stored, test.expected)
			}
		})
	}
}

func TestStoredFormOfMissingParents(t *testing.T) {
	table := newTestTable()
	state := new(Arena).NewState(table)
	state.MissingParents = []MissingParent{{Link: 300, Key: "\x11\x05"}}
	const expected = "0204ac021105"
	if stored := encodeAndDecode(t, table, state); stored != expected {
		t.Errorf("the missing parent is stored as %s, expected %s", stored, expected)
	}
}

func TestStoredFormOfInputs(t *testing.T) {
	table := newTestTable()
	row := relation.NewUnknownRow(&table.Table)
	row.Set(0, value.Int(7), nil)
	row.Set(1, value.Int(8), nil)
	row.Set(2, value.Null, errors.New("NaN"))
	row.Parents[0] = "\x11\x05"
	state := new(Arena).NewState(table)
	state.Inputs = AppendInputs(nil, table, row)
	const expected = "0c0c" + "0f200e" + "13034e614e" + "1a021105"
	if stored := encodeAndDecode(t, table, state); stored != expected {
		t.Errorf("the inputs are stored as %s, expected %s", stored, expected)
	}
	// Column 1 has no field, and column 3 was never known.
	row.Set(1, value.Null, relation.ErrUnknown)
	decoded := relation.NewUnknownRow(&table.Table)
	if err := DecodeInputs(state.Inputs, table, decoded); err != nil || !reflect.DeepEqual(decoded, row) {
		t.Errorf("decoded %+v, %v; expected %+v", decoded, err, row)
	}
}

func TestOnlyHistoryTablesStoreLargeInputs(t *testing.T) {
	for _, isHistory := range []bool{false, true} {
		table := newTestTable()
		table.IsHistory = isHistory
		row := relation.NewUnknownRow(&table.Table)
		row.Set(0, value.String(strings.Repeat("x", MaxInputSize)), nil)
		if size := len(AppendInputs(nil, table, row)); size > 0 != isHistory {
			t.Errorf("with IsHistory %t the inputs take %d bytes", isHistory, size)
		}
	}
}

func FuzzDecode(f *testing.F) {
	data, _ := hex.DecodeString(storedState + "0c0c0f200e13034e614e1a021105") // The constant is hexadecimal.
	for size := range len(data) + 1 {
		f.Add(data[:size])
	}
	table := newTestTable()
	f.Fuzz(func(t *testing.T, data []byte) {
		first, second := new(Arena).NewState(table), new(Arena).NewState(table)
		if Decode(data, table, &first) != nil {
			return
		}
		_ = DecodeInputs(first.Inputs, table, relation.NewUnknownRow(&table.Table)) // It may fail, and must not panic.
		if err := Decode(Append(nil, table, &first), table, &second); err != nil {
			t.Errorf("%x decodes, and its new encoding does not: %v", data, err)
		}
	})
}
