// Package ordering compares strings as their SQL type does: an enum by its labels' order, text by its
// collation, and citext without regard to case. Scripts see them all as strings, which compare by code
// point.
//
// It does no I/O. Only the server can apply a collation exactly, so the package delegates that to a Collator.
package ordering

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pgsteel/pgsteel/internal/value"
)

// TextRule says how the server compares text. Its JSON form is stored, and steel.fold_texts reads it.
type TextRule struct {
	// Collation is quoted and qualified. Version changes whenever its behavior may.
	Collation        string `json:"collation"`
	Version          string `json:"version"`
	Nondeterministic bool   `json:"nondeterministic,omitempty"`
	Citext           bool   `json:"citext,omitempty"`
}

// Order says how to compare the strings in a value. A nil Order compares them by code point.
// Its JSON form is stored, and steel.get_match_key reads it.
type Order struct {
	// For a string, Labels is set if it is of an enum, and Text if only the server can compare it.
	Labels []string  `json:"labels,omitempty"`
	Text   *TextRule `json:"text,omitempty"`
	// For a list, Items has the orders of its first items, and Rest that of any others.
	Items []*Order `json:"items,omitempty"`
	Rest  *Order   `json:"rest,omitempty"`
}

// ErrPending means that a Collator has queued a request, and has the result after its next server round trip.
var ErrPending = errors.New("the server has yet to compare these strings")

// Collator compares text as the server does. Both methods may return ErrPending.
type Collator interface {
	// FoldText returns a string that is identical exactly for the texts that are equal under rule.
	FoldText(rule TextRule, text string) (string, error)
	// RankTexts returns a number for each of the texts, which compare as the texts do under the rule.
	RankTexts(rule TextRule, texts []string) (map[string]int32, error)
}

// hasRule reports whether any rule of o, at any depth, satisfies predicate.
func (o *Order) hasRule(predicate func(*TextRule) bool) bool {
	return o != nil && (o.Text != nil && predicate(o.Text) || o.Rest.hasRule(predicate) ||
		slices.ContainsFunc(o.Items, func(item *Order) bool { return item.hasRule(predicate) }))
}

func (r *TextRule) hasLooseEquality() bool { return r.Citext || r.Nondeterministic }

// IsLoose reports whether values can be equal although they are spelled differently.
func (o *Order) IsLoose() bool { return o.hasRule((*TextRule).hasLooseEquality) }

// IsCollated reports whether sorting needs the server.
func (o *Order) IsCollated() bool { return o.hasRule(func(*TextRule) bool { return true }) }

// GetItem returns the order of a list's item at an index.
func (o *Order) GetItem(index int) *Order {
	switch {
	case o == nil:
		return nil
	case index < len(o.Items):
		return o.Items[index]
	}
	return o.Rest
}

// mapStrings returns v with each string that has an order replaced by the result of replace.
func (o *Order) mapStrings(v value.Value, replace func(*Order, string) string) value.Value {
	if o == nil {
		return v
	}
	switch v.Kind() {
	case value.KindString:
		return value.String(replace(o, v.Text()))
	case value.KindList:
		items := slices.Clone(v.Items())
		for i, item := range items {
			items[i] = o.GetItem(i).mapStrings(item, replace)
		}
		return value.List(items)
	}
	return v
}

// Fold returns a value that is Equal exactly for the values that are equal under the order.
func (o *Order) Fold(collator Collator, v value.Value) (folded value.Value, err error) {
	if !o.IsLoose() {
		return v, nil
	}
	folded = o.mapStrings(v, func(o *Order, text string) string {
		if o.Text == nil || !o.Text.hasLooseEquality() {
			return text
		}
		text, foldErr := collator.FoldText(*o.Text, text)
		err = cmp.Or(err, foldErr)
		return text
	})
	return folded, err
}

func encodeRank(rank int32) string { return string(binary.BigEndian.AppendUint32(nil, uint32(rank))) }

// rankLabel returns the sort key of an enum label. A string that is not a label sorts after all labels.
func (o *Order) rankLabel(text string) string {
	if index := slices.Index(o.Labels, text); index >= 0 {
		return encodeRank(int32(index))
	}
	return encodeRank(int32(len(o.Labels))) + text
}

// GetSortKey returns the sort key of a value that is known to have one. It orders strings by code point.
func GetSortKey(v value.Value) string {
	key, _ := value.AppendSortKey(nil, v)
	return string(key)
}

// GetLocalKey returns a sort key that needs no server. It orders collated text by code point.
func (o *Order) GetLocalKey(v value.Value) string {
	return GetSortKey(o.mapStrings(v, func(o *Order, text string) string {
		if o.Labels == nil {
			return text
		}
		return o.rankLabel(text)
	}))
}

// GetLeadingKey returns the local key of a list's items before the first collated one.
// Where two lists differ in it, their local keys order them correctly.
func (o *Order) GetLeadingKey(list value.Value) string {
	items := list.Items()
	count := 0
	for count < len(items) && !o.GetItem(count).IsCollated() {
		count++
	}
	return o.GetLocalKey(value.List(items[:count]))
}

// GetSortKeys returns a key for each value. They compare as the values do, but only among themselves.
func (o *Order) GetSortKeys(collator Collator, values []value.Value) (keys []string, err error) {
	texts := map[TextRule][]string{}
	for _, v := range values {
		o.mapStrings(v, func(o *Order, text string) string {
			if o.Text != nil {
				texts[*o.Text] = append(texts[*o.Text], text)
			}
			return text
		})
	}
	ranks := map[TextRule]map[string]int32{}
	for rule, list := range texts {
		var rankErr error
		ranks[rule], rankErr = collator.RankTexts(rule, list)
		err = cmp.Or(err, rankErr)
	}
	if err != nil {
		return nil, err
	}
	keys = make([]string, len(values))
	for i, v := range values {
		keys[i] = GetSortKey(o.mapStrings(v, func(o *Order, text string) string {
			switch {
			case o.Labels != nil:
				return o.rankLabel(text)
			case o.Text != nil:
				return encodeRank(ranks[*o.Text][text])
			}
			return text
		}))
	}
	return keys, nil
}
