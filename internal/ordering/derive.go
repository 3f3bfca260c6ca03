package ordering

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/types"
)

// maxDepth is the nesting of lists down to which strings have an order. It is PostgreSQL's limit on an array's dimensions.
const maxDepth = 6

// ForSorting returns the order that SQL would give an expression of this type, by the columns that its strings come from.
// defaultCollation is the database's. It fails if those columns have different collations, as SQL does.
func ForSorting(t *types.Type, defaultCollation *catalog.Collation) (*Order, error) {
	return deriveOrder(t, 0, func(t *types.Type) (Order, error) {
		if labels := findEnumLabels(t); labels != nil || isEveryOrigin(t, func(c *catalog.Column) bool { return getElementType(c).Name == "uuid" }) {
			return Order{Labels: labels}, nil
		}
		collation, err := findCollation(t)
		collation = cmp.Or(collation, defaultCollation)
		if err != nil || collation == nil || collation.ByCodePoint && !isCitext(t) {
			return Order{}, err
		}
		return Order{Text: &TextRule{Collation: collation.Name, Version: collation.Version, Nondeterministic: collation.Nondeterministic && !isCitext(t), Citext: isCitext(t)}}, nil
	})
}

// ForEquality is ForSorting for equality comparisons only. It returns nil unless different strings can
// be equal. It also fails if a string may or may not come from a column that HasLooseEquality.
func ForEquality(t *types.Type) (*Order, error) { return deriveOrder(t, 0, deriveEquality) }

func deriveEquality(t *types.Type) (Order, error) {
	if isCitext(t) {
		return Order{Text: &TextRule{Citext: true}}, nil
	}
	_, isClosed := t.Strings()
	if index := slices.IndexFunc(t.Origins(), HasLooseEquality); index >= 0 && !isClosed {
		return Order{}, fmt.Errorf("it may be other text or the value of column %s, whose values can be equal and yet differ", t.Origins()[index].Name)
	}
	if !slices.ContainsFunc(listCollations(t), func(c *catalog.Collation) bool { return c.Nondeterministic }) {
		return Order{}, nil
	}
	collation, err := findCollation(t)
	if err != nil {
		return Order{}, err
	}
	return Order{Text: &TextRule{Collation: collation.Name, Version: collation.Version, Nondeterministic: true}}, nil
}

// HasLooseEquality reports whether a column is citext or has a nondeterministic collation.
func HasLooseEquality(c *catalog.Column) bool {
	return getElementType(c).Name == "citext" || c.Collation != nil && c.Collation.Nondeterministic
}

// deriveOrder applies deriveString to the type's strings at every depth.
func deriveOrder(t *types.Type, depth int, deriveString func(*types.Type) (Order, error)) (_ *Order, err error) {
	var o Order
	if t.Kinds().Intersects(types.String) {
		o, err = deriveString(t)
	}
	if t.Kinds().Intersects(types.List) && depth < maxDepth {
		deriveItem := func(item *types.Type) *Order {
			order, itemErr := deriveOrder(item, depth+1, deriveString)
			err = cmp.Or(err, itemErr)
			return order
		}
		items, isKnown := t.Restrict(types.List).Items()
		for _, item := range items {
			o.Items = append(o.Items, deriveItem(item))
		}
		if !isKnown {
			o.Rest = deriveItem(t.Element())
		}
	}
	if cmp.Or(o.Items...) == nil {
		o.Items = nil
	}
	if err != nil || o.Labels == nil && o.Text == nil && o.Items == nil && o.Rest == nil {
		return nil, err
	}
	return &o, nil
}

func getElementType(c *catalog.Column) *catalog.Type { return cmp.Or(c.Type.Elem, c.Type) }

// isEveryOrigin reports whether t has an origin column, and each string is a literal or the unchanged
// value of a column that satisfies predicate.
func isEveryOrigin(t *types.Type, predicate func(*catalog.Column) bool) bool {
	_, isClosed := t.Strings()
	return isClosed && len(t.Origins()) > 0 && !slices.ContainsFunc(t.Origins(), func(c *catalog.Column) bool { return !predicate(c) })
}

func isCitext(t *types.Type) bool {
	return isEveryOrigin(t, func(c *catalog.Column) bool { return getElementType(c).Name == "citext" })
}

// findEnumLabels returns the labels of the enum that all the strings are of, or nil.
func findEnumLabels(t *types.Type) []string {
	if !isEveryOrigin(t, func(c *catalog.Column) bool { return getElementType(c).Base == getElementType(t.Origins()[0]).Base }) {
		return nil
	}
	return types.GetLabels(t.Origins()[0])
}

// listCollations returns the collations, other than the database's, of the columns that the strings come from.
func listCollations(t *types.Type) (collations []*catalog.Collation) {
	for _, c := range slices.Concat(t.Origins(), t.DerivedColumns()) {
		if c.Collation != nil && !c.Collation.IsDefault {
			collations = append(collations, c.Collation)
		}
	}
	return collations
}

func findCollation(t *types.Type) (found *catalog.Collation, err error) {
	for _, c := range listCollations(t) {
		if found != nil && found.Name != c.Name {
			return nil, fmt.Errorf("its text comes from columns with the collations %s and %s", found.Name, c.Name)
		}
		found = c
	}
	return found, nil
}
