package types_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

// listSamples returns a value of every kind. The string is both a uuid and a label.
func listSamples(t *testing.T) []value.Value {
	one := value.Int(1)
	hash, err := value.Hash([]value.Value{value.String("a"), one})
	if err != nil {
		t.Fatal(err)
	}
	emptyRange := value.EmptyRange()
	return []value.Value{
		value.Null, value.Void, value.Bool(true), value.Bool(false), one, value.String(label), value.Char('a'), value.Symbol(label),
		value.List([]value.Value{one}), value.Cons(one, one), value.Vector([]value.Value{one}), hash, value.EmptySet(), value.Money(one, "EUR"),
		value.Date(1), value.Timestamp(1), value.TimestampTZ(1), value.Interval(1, 1, 1), value.Proc(&value.Procedure{}),
		value.JSONNull, emptyRange,
	}
}

const label = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

// Store returns what reading the column would, so it is the reference for both directions.
func TestColumnTypesAgreeWithTheCodecs(t *testing.T) {
	columnTypes := []*catalog.Type{{Name: "state", Labels: []string{label}}, {Name: "_int4", Elem: &catalog.Type{Name: "int4"}},
		{Name: "money", Money: &catalog.MoneyFormat{FractionDigits: 2, DecimalPoint: "."}},
		{Name: "int4range", Range: &catalog.RangeType{Subtype: &catalog.Type{Name: "int4"}, Discrete: true}}}
	for _, name := range []string{"numeric", "int2", "int4", "int8", "float4", "float8", "bool", "uuid", "text", "varchar", "bpchar", "name", "citext",
		"date", "timestamp", "timestamptz", "interval", "time", "json", "jsonb"} {
		columnTypes = append(columnTypes, &catalog.Type{Name: name, Typmod: -1})
	}
	for _, columnType := range columnTypes {
		codec, err := pgvalue.NewCodec(columnType)
		if err != nil {
			t.Fatal(err)
		}
		read := types.OfColumn(&catalog.Column{Type: columnType}).Kinds()
		for _, v := range listSamples(t) {
			stored, err := codec.Store(v)
			if isStorable := types.GetStorableKinds(columnType).Intersects(types.KindOf(v)); isStorable != (err == nil) {
				t.Errorf("%s: %v is storable is %v, but Store gives the error %v", columnType.Name, v, isStorable, err)
			}
			if err == nil && !read.Intersects(types.KindOf(stored)) {
				t.Errorf("%s is read as %v, but may hold %v", columnType.Name, read, stored)
			}
		}
	}
}

func TestUnknownColumnTypeIsAnything(t *testing.T) {
	unknown := &catalog.Type{Name: "geometry"}
	if read, storable := types.OfColumn(&catalog.Column{Type: unknown}).Kinds(), types.GetStorableKinds(unknown); read != types.Any || storable != types.Any {
		t.Errorf("it is read as %v, and stores %v", read, storable)
	}
}

func TestAggregateTypesAgreeWithRollup(t *testing.T) {
	for _, op := range []string{rollup.Sum, rollup.Avg, rollup.Min, rollup.Max, rollup.Count, rollup.Any, rollup.All, rollup.List, rollup.Rows, rollup.Exists} {
		kind := rollup.Kind{Op: op}
		for _, v := range listSamples(t) {
			contribution, contributes, err := kind.NewContribution(nil, "key", value.Null, v)
			if isAccepted := (types.GetOperandKinds(op) | types.Absent).Intersects(types.KindOf(v)); isAccepted != (err == nil) {
				t.Errorf("%s: %v is accepted is %v, but rollup gives the error %v", op, v, isAccepted, err)
			}
			if err != nil {
				continue
			}
			var state rollup.AggregateState
			if contributes {
				if _, err := kind.Add(&state, contribution, 1); err != nil {
					t.Fatal(err)
				}
			}
			result, err := kind.Result(nil, state, func(*rollup.Bucket) ([]value.Value, error) { return []value.Value{contribution.Value}, nil })
			if expected := types.OfAggregate(op, types.OfValue(v)).Kinds(); err != nil || !expected.Intersects(types.KindOf(result)) {
				t.Errorf("%s of %v returned %v, %v; expected %v", op, v, result, err, expected)
			}
		}
	}
}

// However types are combined, their size stays bounded and no column is lost.
func TestLargeTypesKeepTheirOrigins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var columns []*catalog.Column
	combined := types.Of(types.Number)
	for range 200 {
		column := &catalog.Column{Type: &catalog.Type{Name: "text"}}
		columns = append(columns, column)
		next := types.OfColumn(column)
		combined = []*types.Type{
			types.Tuple(combined, next, combined), types.Cons(combined, next), types.Join(next, combined), types.Concat(types.ListOf(combined), types.Tuple(next)),
		}[random.IntN(4)]
		origins := types.Containing(types.String, combined).Origins()
		if combined.Size() > 256 || slices.ContainsFunc(columns, func(c *catalog.Column) bool { return !slices.Contains(origins, c) }) {
			t.Fatalf("after %d columns the size is %d, with %d origins", len(columns), combined.Size(), len(origins))
		}
	}
}
