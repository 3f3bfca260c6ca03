package typecheck_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/types"
)

// formatType prints a type's kinds, =COLUMN for each origin, ~COLUMN for each column that it is derived from, and its items.
func formatType(t *types.Type) string {
	text := t.Kinds().String()
	for _, c := range t.Origins() {
		text += "=" + c.Name
	}
	for _, c := range t.DerivedColumns() {
		text += "~" + c.Name
	}
	items, isKnown := t.Items()
	if !isKnown && t.Kinds() == types.List {
		return "[" + formatType(t.Element()) + "]"
	}
	if !isKnown {
		return text
	}
	described := make([]string, len(items))
	for i, item := range items {
		described[i] = formatType(item)
	}
	return "(" + strings.Join(described, " ") + ")"
}

func TestInferredTypes(t *testing.T) {
	table := scripttest.Table(t, "; on invoices")
	for script, expected := range map[string]string{
		`(* $qty 2)`:                    "number",
		`(* $qty $price)`:               "number|null",
		`(when $flag $due_on)`:          "void|date",
		`(date-trunc "day" $issued_at)`: "timestamptz|null",
		`(error "no")`:                  "never",
		`$doc`:                          "any",
		`(plugin $qty)`:                 "any",
		`$clients.email`:                "string|null=email",
		`(let ((s $status)) (if $flag s "none"))`:                                "string|null=status",
		`(coalesce $name $code)`:                                                 "string=name=code",
		`((lambda (s) s) $code)`:                                                 "string=code",
		`(string-append $code (trim $name))`:                                     "string|null~code~name",
		`(or $name (string-upcase $code))`:                                       "string=name~code",
		`(first $history)`:                                                       "string|list|null=history",
		`(list $code $qty)`:                                                      "(string=code number)",
		"`(\"a\" ,$code ,@(list $qty 'b))":                                       "(string string=code number symbol)",
		`(cdr (cons 1 (list $code)))`:                                            "(string=code)",
		`(map string-downcase (list $code))`:                                     "[string~code]",
		`(fold cons '() (list $code $qty))`:                                      "[number|string=code]",
		`(steel_related_aggregate "max" "items" "status")`:                       "string|null=status",
		`(steel_related_aggregate "list" "items" "sku")`:                         "[string=sku]",
		`(steel_related_aggregate "sum" "items" "duration")`:                     "interval",
		`(steel_related_aggregate "sum" "items" (when #t $items.duration))`:      "interval",
		`(steel_related_aggregate "sum" "items" (money-new $items.qty "EUR"))`:   "number|money",
		`(steel_related_aggregate "avg" "items" "qty" #:group-by $items.status)`: "[(string|null=status number|null)]",
	} {
		if got := formatType(mustInfer(t, script, table).Type); got != expected {
			t.Errorf("%s has the type %s, expected %s", script, got, expected)
		}
	}
}

func TestPartsOfAnAggregateHaveTypes(t *testing.T) {
	const script = `(steel_related_aggregate "min" "items" (trim $items.sku) #:group-by "status" #:where $items.billable)`
	a := mustInfer(t, script, scripttest.Table(t, "; on invoices")).Inputs[0].Aggregate
	if got := formatType(a.Value.Type) + " " + formatType(a.GroupBy.Type) + " " + formatType(a.Where.Type); got != "string|null~sku string|null=status boolean|null" {
		t.Errorf("got %s", got)
	}
}

func TestAccountTypes(t *testing.T) {
	const script = `(let ((post (lambda (account) (quantity-add account 1))))
		(post $code) (post $name) (-> (list $clients.email $qty) (quantity-subtract 1))
		(when #f (quantity-add $code 1)) (for-each (lambda (f) (f $name 1)) (list quantity-add))
		(list (account-name $status) (quantity-balance "a" #:profile "p")))`
	expr := mustInfer(t, script, scripttest.Table(t, "; on invoices"))
	var got []string
	syntax.Walk(expr.Code, func(n syntax.Node) {
		ref, _ := n.(*syntax.Ref)
		if account, ok := expr.Accounts[ref]; ok {
			got = append(got, formatType(account))
		}
	})
	expected := []string{"string|null=code=name", "(string|null=email number)", "string|null=name", "string|null=status", "string"}
	if !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

// fillScript repeats item, in which %[1]d counts up, between prefix and suffix until the script is as long as it may be.
func fillScript(prefix, item, suffix string) string {
	var script strings.Builder
	script.WriteString(prefix)
	for i := 0; script.Len()+len(item)+len(suffix)+20 < syntax.MaxBytes; i++ {
		script.WriteString(strings.ReplaceAll(item, "%[1]d", fmt.Sprint(i%wideColumnCount)))
	}
	return script.String() + suffix
}

const wideColumnCount = 1500

// loadWideTable returns the table invoices with the further enum columns c0, c1 and so on.
func loadWideTable(t testing.TB) *catalog.Table {
	table := scripttest.Table(t, "; on invoices")
	for i := range wideColumnCount {
		table.Columns = append(table.Columns, &catalog.Column{Name: fmt.Sprint("c", i), Type: table.Column("status").Type})
	}
	return table
}

func listAdversarialScripts() map[string]string {
	nest := func(open, innermost, closing string, count int) string {
		return strings.Repeat(open, count) + innermost + strings.Repeat(closing, count)
	}
	allColumns := func(from, to int) (text string) {
		for i := from; i < to; i++ {
			text += fmt.Sprint(" $c", i)
		}
		return text
	}
	wideTuple := func(item string) string { return "(list" + strings.Repeat(" "+item, 250) + ")" }
	return map[string]string{
		"doubled list":        fillScript("(let* ((a $name)", "(a(list a a))", ") a)"),
		"doubled pair":        fillScript("(let* ((a $name)", "(a(cons a(if $flag a 1)))", ") a)"),
		"doubled append":      fillScript("(let* ((a (list $name))", "(a(append a a))", ") a)"),
		"doubled calls":       fillScript("(let* ((f (fn (x) (list x x)))", "(f(fn(x)(f(f x))))", ") (f $name))"),
		"chained calls":       fillScript("(let* ((f (fn (x) x))", "(f(fn(x)(f x)))", ") (f $name))"),
		"tower of twice":      fillScript("(let ((t (fn (f) (fn (x) (f (f x)))))) (let* ((g t)", "(g(g t))", ") ((g list) $name)))"),
		"nested folds":        nest("(fold (fn (x a) (list a ", "x", ")) 1 $tags)", 65),
		"nested maps":         nest("(map (if $flag (fn (x) x) (fn (x) ", "x", ")) $tags)", 65),
		"large body":          fillScript("(let ((f (fn (x) (list"+strings.Repeat(" x", 16_000)+")))) (list", "(f 1)", "))"),
		"deep variables":      fillScript("(let ((a $name))"+strings.Repeat("(let ((b 1))", 195)+"(list", " a", strings.Repeat(")", 197)),
		"joined tuples":       fillScript("(let ((a "+wideTuple("$name")+") (b "+wideTuple("$code")+")) (list", " a b", "))"),
		"joined small tuples": fillScript("(let ((a '(1 2 3 4 5 6 7 8 9 1 2 3 4)) (b '(a b c d e f g h i j k l m))) (list", " a b", "))"),
		"inputs in a list":    fillScript("(list", " $c%[1]d", ")"),
		"many bad labels":     fillScript("(list", `(equal? $c%[1]d "pald")`, ")"),
		"joined origins":      fillScript("(let ((a (or"+allColumns(0, 750)+")) (b (or"+allColumns(750, 1500)+"))) (list", " a b", "))"),
		"growing origins":     fillScript("(let* ((a $name)", "(a(or a $c%[1]d))", ") a)"),
		"label comparisons":   fillScript("(let ((a "+wideTuple(`"x"`)+") (b (or"+allColumns(0, 500)+"))) (list", "(member b a)", "))"),
		"many aggregates":     fillScript("(list", `(steel_related_exists"items"#:where(let*((f(fn(x)(list x %[1]d)))`+strings.Repeat("(f(fn(x)(f(f x))))", 20)+")(null?(f 1))))", ")"),
		"long dotted list":    fillScript("'(", "1 ", ". 1)"),
		"nested null guards":  fillScript(strings.Repeat("(and $qty $qty $qty $qty ", 195)+"(list", " 1", strings.Repeat(")", 196)),
		"nested calls infix":  fillScript("1 + "+strings.Repeat("(f", 195)+"(", "1 + ", "1)"+strings.Repeat(" 1)", 195)),
		"unknown infix":       fillScript("", "1 % ", "1"),
		"long infix":          fillScript("", "$qty + ", "1"),
		"nested infix":        fillScript(strings.Repeat("(1 + ", 195), "(1 * 2) - ", "1"+strings.Repeat(")", 195)),
	}
}

// The test measures allocation instead of time, since that does not depend on the machine's load.
func TestCheckingStaysNearLinear(t *testing.T) {
	const maxMebibytes = 256
	table := loadWideTable(t)
	for name, script := range listAdversarialScripts() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, problems := inferScript(script, table)
		runtime.ReadMemStats(&after)
		if (problems != nil) != strings.HasSuffix(name, "infix") {
			t.Errorf("%s: got the problems %.300v", name, problems)
		}
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > maxMebibytes {
			t.Errorf("%s allocated %d MiB", name, allocated)
		}
	}
}

func BenchmarkAdversarial(b *testing.B) {
	table := loadWideTable(b)
	for name, script := range listAdversarialScripts() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = inferScript(script, table)
			}
		})
	}
}
