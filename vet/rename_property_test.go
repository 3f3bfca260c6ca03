package vet_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/vet"
)

func chooseRandom[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// collidingNames are names that need bars or escapes, or that look like paths to other objects.
var collidingNames = []string{"a", "b", "a.b", "b.a", "a.id", "id", "qty", "name", "orders", "lines", "public", "order_id", "orders.id",
	"public.lines", "x y", `q"t`, `b|\`, "(;)", "\u00e9\u00a0\u2212", "l\r\nf", "1", "."}

// newRandomRenamer renames about a third of the objects. As in PostgreSQL, a table's columns stay distinct;
// so do the names of tables and of constraints, which leaves every object at least one spelling.
func newRandomRenamer(random *rand.Rand) func(string) string {
	used := map[string]bool{}
	return func(object string) string {
		namespace, name, isColumn := strings.Cut(object, ".")
		if !isColumn || namespace == "east" || namespace == "west" {
			namespace = ""
			name = object
		}
		switch {
		case strings.HasPrefix(object, "schema of "):
			return chooseRandom(random, "", "", "", "a", "orders", "s t")
		case strings.HasSuffix(object, "_fkey") || object == "tasks_again":
			return chooseRandom(random, "", object+"2", "fk "+object)
		case random.IntN(3) == 0:
			name = chooseRandom(random, collidingNames...)
		}
		for used[namespace+"/"+name] {
			name += "_"
		}
		used[namespace+"/"+name] = true
		return name
	}
}

// describeObjects identifies what an expression reads by OIDs and indexes, which a rename does not change.
func describeObjects(table *catalog.Table, e *vet.Expr) string {
	if e == nil {
		return "-"
	}
	var text strings.Builder
	for _, in := range e.Inputs {
		if a := in.Aggregate; a != nil {
			child := a.Via.Child
			fmt.Fprintf(&text, "%s(%d %s %s %s) ", a.Op, slices.Index(table.Children, a.Via),
				describeObjects(child, a.Value), describeObjects(child, a.Where), describeObjects(child, a.GroupBy))
			continue
		}
		current := table
		for _, fk := range in.Path {
			fmt.Fprintf(&text, "%d>", slices.Index(current.Parents, fk))
			current = fk.Parent
		}
		fmt.Fprintf(&text, "%d:%d ", current.OID, slices.Index(current.Columns, in.Column))
	}
	return "[" + text.String() + "]"
}

func generateTableName(random *rand.Rand, table *catalog.Table) string {
	return chooseRandom(random, table.Name, table.Name, table.Schema+"."+table.Name)
}

// generatePath returns the parts of a dotted name that starts at table. It may be ambiguous.
func generatePath(random *rand.Rand, table *catalog.Table) []string {
	var parts []string
	for len(table.Parents) > 0 && random.IntN(2) == 0 {
		fk := chooseRandom(random, table.Parents...)
		parts = append(parts, chooseRandom(random, generateTableName(random, fk.Parent), fk.Name, chooseRandom(random, fk.ColumnNames...)))
		table = fk.Parent
	}
	return append(parts, chooseRandom(random, table.Columns...).Name)
}

// quoteText escapes every character that is not a letter, so it shares no logic with the code under test.
func quoteText(text, delimiter string) string {
	return delimiter + regexp.MustCompile(`[^\w.$]`).ReplaceAllStringFunc(text, func(c string) string {
		return `\u{` + strconv.FormatInt(int64([]rune(c)[0]), 16) + "}"
	}) + delimiter
}

func generateReference(random *rand.Rand, table *catalog.Table, isPrefixed bool) string {
	parts := generatePath(random, table)
	if isPrefixed || random.IntN(4) == 0 {
		parts = slices.Insert(parts, 0, generateTableName(random, table))
	}
	name, split := strings.Join(parts, "."), random.IntN(len(parts))
	variable := quoteText("$"+name, "|")
	return chooseRandom(random, variable, "`(,"+variable+")", "(-> "+variable+" list)", "(has-var? "+quoteText(name, `"`)+")",
		"(let (($a 1) ($b 2) ($lines.a 3) ($id 4)) "+variable+")",
		"(steel_get_column "+quoteText(strings.Join(parts[:split], "."), `"`)+" "+quoteText(strings.Join(parts[split:], "."), `"`)+")")
}

func generateAggregate(random *rand.Rand, fk *catalog.ForeignKey) string {
	operand := func() string {
		return chooseRandom(random, quoteText(strings.Join(generatePath(random, fk.Child), "."), `"`), generateReference(random, fk.Child, true))
	}
	via := " #:via " + quoteText(chooseRandom(random, fk.Name, chooseRandom(random, fk.ColumnNames...)), `"`)
	return `(steel_related_aggregate "list" ` + quoteText(generateTableName(random, fk.Child), `"`) + " " + operand() +
		chooseRandom(random, "", via) + chooseRandom(random, "", " #:group-by "+operand()) + ")"
}

func TestRenamePreservesObjectsAndLayout(t *testing.T) {
	const separator = " ; $qty \u00e9\r\n '$id \"id\"\t#;$name "
	random, rewrittenCount := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		name := chooseRandom(random, "lines", "orders", "parts", "addresses", "tasks", "projects")
		old, renamed := loadRenamed(t, name, newRandomRenamer(random)), loadRenamed(t, name, newRandomRenamer(random))
		oldEnv, newEnv := vet.Env{Names: getNames(), Table: old}, vet.Env{Names: getNames(), Table: renamed}
		items := []string{"\uFEFF(list"}
		for range 12 {
			item := generateReference(random, old, false)
			if len(old.Children) > 0 && random.IntN(3) == 0 {
				item = generateAggregate(random, chooseRandom(random, old.Children...))
			}
			if _, problems := vet.Check(item, oldEnv); problems == nil {
				items = append(items, item)
			}
		}
		source := strings.Join(append(items, ")"), separator)
		result, err := vet.Rename(source, oldEnv, renamed)
		if err != nil {
			t.Fatalf("%s\n%v", source, err)
		}
		resultItems := strings.Split(result, separator)
		if len(resultItems) != len(items)+1 || resultItems[0] != items[0] {
			t.Fatalf("the layout changed:\n%q\n%q", source, result)
		}
		for i := 1; i < len(items); i++ {
			before, _ := vet.Check(items[i], oldEnv)
			expected := describeObjects(old, before)
			if after, problems := vet.Check(resultItems[i], newEnv); describeObjects(renamed, after) != expected {
				t.Fatalf("%s became %s, which does not read %s: %v", items[i], resultItems[i], expected, problems)
			}
			if resultItems[i] == items[i] {
				continue
			}
			rewrittenCount++
			if unchanged, _ := vet.Check(items[i], newEnv); describeObjects(renamed, unchanged) == expected {
				t.Fatalf("%s became %s, although it still resolves", items[i], resultItems[i])
			}
		}
	}
	if rewrittenCount < 1000 {
		t.Errorf("only %d references were rewritten", rewrittenCount)
	}
}
