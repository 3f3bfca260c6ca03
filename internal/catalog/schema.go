// Package catalog holds the metadata of PostgreSQL tables, and sorts dependency graphs. It does no I/O.
package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Schema is a set of tables and the foreign keys between them. It is immutable
// once parsed, so any goroutine may read it.
type Schema struct {
	Tables []*Table
	byOID  map[uint32]*Table
}

// Table is an ordinary or partitioned table.
type Table struct {
	OID         uint32 `json:"oid"`
	Schema      string `json:"schema"`
	Name        string `json:"name"`
	Owner       string `json:"owner"`
	Partitioned bool   `json:"partitioned"`
	// PartitionKey names the columns that choose a row's partition, at any level.
	PartitionKey []string `json:"partition_key"`
	// UnsupportedReason says why no script may read or write the table, and Hint how to fix that. Both are
	// empty for a supported table.
	UnsupportedReason string `json:"unsupported_reason"`
	Hint              string `json:"hint"`
	// Unwritable says why no script may write the table's columns, and UnwritableHint how to fix that.
	Unwritable     string `json:"unwritable"`
	UnwritableHint string `json:"unwritable_hint"`
	// Published is true for a member of the publication, and FileNodes identifies the files that store the rows.
	Published bool   `json:"published"`
	FileNodes string `json:"filenodes"`
	// ConstraintFingerprint is a digest of the constraints and triggers that can reject a write.
	ConstraintFingerprint string `json:"constraint_fingerprint"`
	// StorageFingerprint is a digest that changes whenever rows may have changed with no row event.
	StorageFingerprint string    `json:"storage_fingerprint"`
	Columns            []*Column `json:"columns"`
	// DefaultCollation is the database's. It is nil in metadata that does not come from a database.
	DefaultCollation *Collation `json:"default_collation"`
	// PublicationEntry identifies the table's membership of the publication. It changes if the table leaves and joins again.
	PublicationEntry uint32 `json:"publication_entry"`
	// KeyNames lists the primary key's columns in key order; Key is the same, resolved.
	KeyNames []string  `json:"key"`
	Key      []*Column `json:"-"`
	// Parents are this table's foreign keys and Children those that point to it.
	// Both leave out keys whose other table is not in the Schema.
	Parents  []*ForeignKey `json:"foreign_keys"`
	Children []*ForeignKey `json:"-"`
}

// Column is a column of a Table.
type Column struct {
	Name    string `json:"name"`
	Type    *Type  `json:"type"`
	NotNull bool   `json:"not_null"`
	// Number is the attribute number, which distinguishes a column from a dropped one of the same name.
	Number     int  `json:"number"`
	HasDefault bool `json:"has_default"`
	// Generated is true for a column that UPDATE cannot set.
	Generated bool `json:"generated"`
	// Sources names the columns that a generated column is made from.
	Sources []string `json:"sources"`
	// Expression is the SQL of a generated column, with qualified names.
	Expression string `json:"expression"`
	// Collation is nil for a type without one.
	Collation *Collation `json:"collation"`
}

// Collation describes how PostgreSQL compares text.
type Collation struct {
	// Name is quoted and qualified. Version is a digest of its locale and of the version of the library behind it.
	Name    string `json:"name"`
	Version string `json:"version"`
	// Nondeterministic is true if different strings can compare equal.
	Nondeterministic bool `json:"nondeterministic"`
	// IsDefault is true for the database's collation, over which any other takes precedence.
	IsDefault bool `json:"default"`
	// ByCodePoint is true if it orders text as scripts do.
	ByCodePoint bool `json:"by_code_point"`
}

// Type describes a column's type, with domains resolved to their base type.
type Type struct {
	// Declared is the type as SQL spells it, qualified and with its modifier: numeric(14,2), public.price.
	Declared string `json:"declared"`
	// Base is the type under the domains as SQL spells it, with no modifier: numeric, bpchar, public.citext.
	Base string `json:"base"`
	// Name is the base type's pg_type.typname: int4, numeric, citext, _text.
	Name string `json:"name"`
	// OperatorSchema is the quoted schema of the type's operators.
	OperatorSchema string `json:"operator_schema"`
	// NoCanonicalText is true for a type that has no one text for equal values: arrays, ranges, composites and jsonb.
	NoCanonicalText bool `json:"no_canonical_text"`
	// Typmod is the column's or the domain's modifier, or -1.
	Typmod int32 `json:"typmod"`
	// Labels is non-nil for an enum and lists its labels in order.
	Labels []string `json:"labels"`
	// Elem is non-nil for an array. It carries the modifier.
	Elem *Type `json:"elem"`
	// Money is non-nil for the type money.
	Money *MoneyFormat `json:"money"`
	// Range is non-nil for a range or multirange type that has its subtype's default order and
	// no canonical function other than PostgreSQL's own.
	Range *RangeType `json:"range"`
}

// MoneyFormat is what lc_monetary says about the type money.
type MoneyFormat struct {
	FractionDigits int    `json:"fraction_digits"`
	DecimalPoint   string `json:"decimal_point"`
}

// RangeType describes a range or multirange type.
type RangeType struct {
	Subtype *Type `json:"subtype"`
	// Discrete is true if the type has the canonical form of int4range and daterange.
	Discrete   bool `json:"discrete"`
	Multirange bool `json:"multirange"`
}

// ForeignKey leads from rows of Child to one row of Parent.
type ForeignKey struct {
	OID         uint32   `json:"oid"`
	Name        string   `json:"name"`
	ParentOID   uint32   `json:"parent"`
	ColumnNames []string `json:"columns"`
	TargetNames []string `json:"targets"`
	// Indexed is true if an index finds the children of one parent.
	Indexed bool `json:"indexed"`

	Child  *Table `json:"-"`
	Parent *Table `json:"-"`
	// Columns[i] of the child holds the value of Targets[i] of the parent.
	Columns []*Column `json:"-"`
	Targets []*Column `json:"-"`
}

// Parse decodes the JSON array of tables that steel.get_table_metadata returns.
func Parse(metadata []byte) (*Schema, error) {
	s := &Schema{byOID: map[uint32]*Table{}}
	if err := json.Unmarshal(metadata, &s.Tables); err != nil {
		return nil, fmt.Errorf("read table metadata: %w", err)
	}
	for _, t := range s.Tables {
		if t == nil || slices.ContainsFunc(t.Columns, func(c *Column) bool { return c == nil || c.Type == nil }) {
			return nil, fmt.Errorf("read table metadata: a table or column is incomplete")
		}
		s.byOID[t.OID] = t
	}
	for _, t := range s.Tables {
		if err := s.resolveKeys(t); err != nil {
			return nil, fmt.Errorf("read metadata of table %s: %w", t, err)
		}
	}
	return s, nil
}

func (s *Schema) resolveKeys(t *Table) (err error) {
	t.Key, err = t.resolveColumns(t.KeyNames)
	if err != nil {
		return err
	}
	t.Parents = slices.DeleteFunc(t.Parents, func(fk *ForeignKey) bool { return fk == nil || s.byOID[fk.ParentOID] == nil })
	for _, fk := range t.Parents {
		fk.Child = t
		fk.Parent = s.byOID[fk.ParentOID]
		fk.Columns, err = t.resolveColumns(fk.ColumnNames)
		if err != nil {
			return err
		}
		fk.Targets, err = fk.Parent.resolveColumns(fk.TargetNames)
		if err != nil {
			return err
		}
		fk.Parent.Children = append(fk.Parent.Children, fk)
	}
	return nil
}

// Table returns the table with this OID, or nil.
func (s *Schema) Table(oid uint32) *Table { return s.byOID[oid] }

// Column returns the column with exactly this name, or nil.
func (t *Table) Column(name string) *Column {
	for _, c := range t.Columns {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// FindComputingScripts returns the entries of scripts for these columns of t, and for the columns that
// they are generated from.
func FindComputingScripts[V any](scripts map[*Column]V, t *Table, columns ...*Column) (found []V) {
	for _, c := range columns {
		if v, ok := scripts[c]; ok {
			found = append(found, v)
		}
		for _, name := range c.Sources {
			found = append(found, FindComputingScripts(scripts, t, t.Column(name))...)
		}
	}
	return found
}

// String returns the table's name for messages. It is not quoted for SQL.
func (t *Table) String() string {
	if t.Schema == "public" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

func (t *Table) resolveColumns(names []string) ([]*Column, error) {
	columns := make([]*Column, len(names))
	for i, name := range names {
		columns[i] = t.Column(name)
		if columns[i] == nil {
			return nil, fmt.Errorf("a key names the unknown column %q", name)
		}
	}
	return columns, nil
}
