package ordering_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

func getColumnType(typeName string, collation *catalog.Collation, labels ...string) *types.Type {
	return types.OfColumn(&catalog.Column{Name: "c", Type: &catalog.Type{Name: typeName, Base: typeName, Labels: labels}, Collation: collation})
}

func TestOrdersFollowTheColumnsThatStringsComeFrom(t *testing.T) {
	defaultCollation := &catalog.Collation{Name: "default", IsDefault: true}
	plain, citext, enum := getColumnType("text", defaultCollation), getColumnType("citext", defaultCollation), getColumnType("size", nil, "s", "m")
	binary := getColumnType("text", &catalog.Collation{Name: "C", ByCodePoint: true})
	loose := getColumnType("text", &catalog.Collation{Name: "ci", Nondeterministic: true})
	const none, defaultRule = `null`, `{"text":{"collation":"default","version":""}}`
	const looseRule, citextEquality = `{"text":{"collation":"ci","version":"","nondeterministic":true}}`, `{"text":{"collation":"","version":"","citext":true}}`
	for name, c := range map[string]struct {
		t                 *types.Type
		sorting, equality string
	}{
		"number":                {types.Of(types.Number), none, none},
		"uuid":                  {getColumnType("uuid", nil), none, none},
		"text":                  {plain, defaultRule, none},
		"C over the default":    {types.Join(plain, binary), none, none},
		"enum or a literal":     {types.Join(enum, types.OfValue(value.String("s"))), `{"labels":["s","m"]}`, none},
		"computed from an enum": {types.DerivedFrom(types.String, enum), defaultRule, none},
		"citext":                {citext, `{"text":{"collation":"default","version":"","citext":true}}`, citextEquality},
		"citext or text":        {types.Join(citext, plain), defaultRule, none},
		"computed from loose":   {types.DerivedFrom(types.String, loose), looseRule, looseRule},
		"two collations":        {types.Join(binary, loose), "error", "error"},
		"citext or unknown":     {types.Join(citext, types.Of(types.String)), defaultRule, "error"},
		"tuple":                 {types.Tuple(binary, loose), `{"items":[null,` + looseRule + `]}`, `{"items":[null,` + looseRule + `]}`},
		"list":                  {types.ListOf(enum), `{"rest":{"labels":["s","m"]}}`, none},
	} {
		describe := func(order *ordering.Order, err error) string {
			if err != nil {
				return "error"
			}
			text, _ := json.Marshal(order)
			return string(text)
		}
		if sorting, equality := describe(ordering.ForSorting(c.t, defaultCollation)), describe(ordering.ForEquality(c.t)); sorting != c.sorting || equality != c.equality {
			t.Errorf("%s sorts by %s and is equal by %s; expected %s and %s", name, sorting, equality, c.sorting, c.equality)
		}
	}
}

// lowerCaseCollator compares texts by their lower case.
type lowerCaseCollator struct{}

func (lowerCaseCollator) FoldText(_ ordering.TextRule, text string) (string, error) {
	return strings.ToLower(text), nil
}

func (lowerCaseCollator) RankTexts(_ ordering.TextRule, texts []string) (map[string]int32, error) {
	ranks := map[string]int32{}
	for _, text := range texts {
		ranks[text] = 1
		for _, other := range texts {
			if strings.ToLower(other) < strings.ToLower(text) {
				ranks[text]++
			}
		}
	}
	return ranks, nil
}

// Rows with the key (enum, citext) enter and leave a grouped count, which must always equal a count from scratch.
func TestSimulatedGroupsEqualARecount(t *testing.T) {
	labels, texts := []string{"low", "medium", "high"}, []string{"a", "A", "b", "B", "Z"}
	kind := rollup.Kind{Op: rollup.Rows, Grouped: true, GroupOrder: &ordering.Order{Items: []*ordering.Order{{Labels: labels}, {Text: &ordering.TextRule{Citext: true}}}}}
	type row struct {
		labelIndex int
		text       string
	}
	var state rollup.AggregateState
	add := func(r row, sign int64) {
		contribution, _, err := kind.NewContribution(lowerCaseCollator{}, "", value.List([]value.Value{value.String(labels[r.labelIndex]), value.String(r.text)}), value.Null)
		if _, addErr := kind.Add(&state, contribution, sign); cmp.Or(err, addErr) != nil {
			t.Fatal(err, addErr)
		}
	}
	random, rows := rand.New(rand.NewPCG(1, 2)), map[int]row{}
	for step := range 2000 {
		id := random.IntN(12)
		if old, ok := rows[id]; ok {
			add(old, -1)
			delete(rows, id)
		} else {
			rows[id] = row{random.IntN(len(labels)), texts[random.IntN(len(texts))]}
			add(rows[id], 1)
		}
		compareGroups := func(a, b row) int {
			return cmp.Or(a.labelIndex-b.labelIndex, strings.Compare(strings.ToLower(a.text), strings.ToLower(b.text)))
		}
		sorted := slices.SortedFunc(maps.Values(rows), func(a, b row) int { return cmp.Or(compareGroups(a, b), strings.Compare(a.text, b.text)) })
		var expected []value.Value
		for len(sorted) > 0 {
			first, rowCount := sorted[0], len(sorted)
			sorted = slices.DeleteFunc(sorted, func(r row) bool { return compareGroups(r, first) == 0 })
			key := value.List([]value.Value{value.String(labels[first.labelIndex]), value.String(first.text)})
			expected = append(expected, value.List([]value.Value{key, value.Int(int64(rowCount - len(sorted)))}))
		}
		if got, err := kind.Result(lowerCaseCollator{}, state, nil); err != nil || !value.Equal(got, value.List(expected)) {
			t.Fatalf("step %d returned %v, %v; expected %v", step, got, err, expected)
		}
	}
}
