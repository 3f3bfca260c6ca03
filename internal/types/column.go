package types

import "github.com/pgsteel/pgsteel/internal/catalog"

// columnKinds has the kinds that a column of a scalar type is read as, and those that it can store
// apart from NULL and void.
type columnKinds struct{ read, storable Kinds }

// getColumnKinds mirrors the codecs of package pgvalue. A type that is not listed is read as, and
// stores, any kind.
func getColumnKinds(t *catalog.Type) columnKinds {
	switch {
	case t.Labels != nil:
		return columnKinds{String, String | Symbol}
	case t.Elem != nil:
		return columnKinds{List, List | Vector | Set}
	case t.Range != nil && t.Range.Multirange:
		return columnKinds{List, List | Vector | Set}
	case t.Range != nil:
		return columnKinds{Range, Range}
	}
	switch t.Name {
	case "numeric", "int2", "int4", "int8", "float4", "float8", "money":
		return columnKinds{Number, Number | Money}
	case "bool":
		return columnKinds{Boolean, Boolean}
	case "uuid":
		return columnKinds{String, String}
	case "text", "varchar", "bpchar", "name", "citext":
		return columnKinds{String, ^structured}
	case "date":
		return columnKinds{Date, Time}
	case "timestamp":
		return columnKinds{Timestamp, Time}
	case "timestamptz":
		return columnKinds{TimestampTZ, Time}
	case "interval":
		return columnKinds{Interval, Interval}
	case "time":
		return columnKinds{Interval, Interval | Timestamp | TimestampTZ}
	case "json", "jsonb":
		return columnKinds{Any, ^(Pair | Procedure)}
	}
	return columnKinds{Any, Any}
}

// OfColumn returns the type of a column's values. A lookup of it may also be NULL.
func OfColumn(column *catalog.Column) *Type {
	t := ofColumnType(column.Type, column)
	if !column.NotNull {
		t = Join(t, Of(Null))
	}
	return t.WithFlags(FromRow)
}

func ofColumnType(columnType *catalog.Type, origin *catalog.Column) *Type {
	kinds := getColumnKinds(columnType).read
	switch kinds {
	case String:
		return normalize(Type{kinds: String, flags: FromRow, origins: []*catalog.Column{origin}})
	case List:
		if columnType.Elem == nil {
			return ListOf(Of(Range).WithFlags(FromRow))
		}
		// The catalog does not fix the dimensions of an array, so an item may be a list itself.
		scalar := Join(ofColumnType(columnType.Elem, origin), Of(Null))
		element := scalar
		for range maxDimensions - 1 {
			element = Join(scalar, ListOf(element))
		}
		return ListOf(element)
	}
	return Of(kinds).WithFlags(FromRow)
}

// maxDimensions is PostgreSQL's limit for an array.
const maxDimensions = 6

// GetStorableKinds returns the kinds of which a column of this type can store some value.
func GetStorableKinds(t *catalog.Type) Kinds { return getColumnKinds(t).storable | Absent | JSONNull }

// GetLabels returns the labels of a column that is an enum or an array of one, or nil.
func GetLabels(column *catalog.Column) []string {
	if column.Type.Elem != nil {
		return column.Type.Elem.Labels
	}
	return column.Type.Labels
}
