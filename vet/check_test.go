package vet_test

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

var getNames = sync.OnceValue(func() *vet.Names {
	return vet.NewNames(append(builtin.Signatures(),
		vet.Signature{Name: "fx-rate", MinArgs: 1, MaxArgs: 1, Plugin: true},
		vet.Signature{Name: "abs", Plugin: true}, // must not replace the builtin
	)...)
})

func checkScript(t *testing.T, script string) (*vet.Expr, vet.Problems) {
	env := vet.Env{Names: getNames(), Types: builtin.Types(), Table: scripttest.Table(t, script)}
	switch match := targetComment.FindStringSubmatch(script); {
	case match == nil:
	case match[1] == "frozen_when":
		env.Target = typecheck.TestTarget{Name: match[1]}
	case match[1] == "postings":
		env.NeedsEffect = true
	default:
		env.Target = typecheck.NewColumnTarget(env.Table.Column(match[1]), checkStore)
	}
	return vet.Check(script, env)
}

// targetComment says what a script is for: a column, frozen_when or postings.
var targetComment = regexp.MustCompile(`(?m)^; for (\S+)$`)

func checkStore(columnType *catalog.Type, v value.Value) error {
	codec, err := pgvalue.NewCodec(columnType)
	if err == nil {
		_, err = codec.Store(v)
	}
	return err
}

func TestAcceptedCases(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/vet-accept.jsonl") {
		if _, problems := checkScript(t, c.Script); problems != nil {
			t.Errorf("%s (%s): %v", c.Script, c.Reason, problems)
		}
	}
}

func TestRejectedCases(t *testing.T) {
	for _, c := range scripttest.Cases(t, "../testdata/vet-refuse.jsonl") {
		expr, problems := checkScript(t, c.Script)
		if expr != nil || problems == nil || c.Stage == vet.StageDenyList && problems[0].Stage != c.Stage {
			t.Errorf("%s (%s): got %v", c.Script, c.Reason, problems)
		}
		if c.Stage == vet.StageDenyList && vet.RunDenyListOnly(c.Script) == nil {
			t.Errorf("the deny-list alone accepts %s", c.Script)
		}
		if allowListProblems := vet.RunAllowListOnly(c.Script, getNames()); allowListProblems == nil || allowListProblems[0].Stage != vet.StageAllowList {
			t.Errorf("the allow-list alone gives %v for %s", allowListProblems, c.Script)
		}
	}
}

func TestImpureNamesAreRejectedAnywhere(t *testing.T) {
	for name := range strings.FieldsSeq(string(scripttest.Read(t, "testdata/impure.txt"))) {
		for _, use := range []string{"(%s)", "%s", "(#%%prim.%s 1)", "(map |%s| '())", "`(,%s)"} {
			if script := fmt.Sprintf(use, name); vet.RunAllowListOnly(script, getNames()) == nil {
				t.Errorf("the allow-list accepts %s", script)
			}
		}
	}
}

func TestDenyListContainsOnlyExpectedNames(t *testing.T) {
	const expected = "define define-syntax define-values set! set-car! set-cdr! set-box! box-set! vector-set! " +
		"mutable-vector-set! string-set! bytes-set! hash-set! hash-remove! eval load require steel_query_sql"
	for name := range strings.FieldsSeq(expected + " struct defn return! " + string(scripttest.Read(t, "testdata/impure.txt"))) {
		listed := slices.Contains(strings.Fields(expected), name)
		if isRejected := vet.RunDenyListOnly("("+name+")") != nil; isRejected != listed {
			t.Errorf("%s: rejected is %v", name, isRejected)
		}
	}
}

func TestTranscripts(t *testing.T) {
	scripttest.Run(t, "testdata/*.scm", func(script string) string {
		expr, problems := checkScript(t, script)
		if problems == nil {
			return describeExpr(expr)
		}
		var lines []string
		for _, p := range problems {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %d:%d %s; %s", p.Stage, p.Line, p.Col, p.Message, p.Hint), "; "))
		}
		return strings.Join(lines, "\n")
	})
}

// describeExpr lists the inputs and effects of e.
func describeExpr(e *vet.Expr) string {
	if e == nil {
		return "-"
	}
	var properties []string
	for _, in := range e.Inputs {
		property := in.Name
		if a := in.Aggregate; a != nil && a.Via != nil {
			property = fmt.Sprintf("%s via %s of %s where %s by %s", a.Op, a.Via.Name, describeExpr(a.Value), describeExpr(a.Where), describeExpr(a.GroupBy))
		} else if in.Column != nil {
			property = ""
			for _, fk := range in.Path {
				property += fk.Name + ">"
			}
			property += in.Column.Name
		}
		properties = append(properties, property)
	}
	if e.Posts {
		properties = append(properties, "posts")
	}
	if e.ReadsToday {
		properties = append(properties, "today")
	}
	for _, profile := range e.Balances {
		properties = append(properties, fmt.Sprintf("balance %q", profile))
	}
	return "[" + strings.Join(append(properties, e.Functions...), ", ") + "]"
}

func TestCanonical(t *testing.T) {
	groups := [][]string{
		{"(* $qty 2)", "[* |$qty| ; twice\n 2.0]", `(* (steel_get_column "lines" "qty") 2)`, "(* $lines.qty 2)"},
		{"(* $price 2)"}, {"(* $qty 3)"}, {"(list $qty 2)"}, {`(list $qty "2")`}, {`(list (has-var? "qty") 2)`},
		{"$products.name", "$product_id.name", "$lines_product_id_fkey.name"},
		{"$orders.billing_address_id.city"}, {"$orders.shipping_address_id.city"},
		{"(let ((a 1) (b 2)) a)", "(let ((x 1) (y 2)) x)"}, {"(let ((a 1) (b 2)) b)"},
		{"(let ((abs 1)) abs)"}, {"(let ((a 1)) abs)"},
		{`(steel_related_aggregate "sum" "lines" "net")`, `(steel_related_aggregate "sum" "public.lines" $lines.net #:via "order_id")`},
		{`(steel_related_aggregate "max" "lines" "net")`}, {`(steel_related_aggregate "sum" "lines" "qty")`},
		{`(steel_related_count_rows "lines" #:where $lines.net)`}, {`(steel_related_count_rows "lines" #:group-by $lines.net)`},
	}
	seen := map[string]int{}
	for i, group := range groups {
		for _, script := range group {
			table := "; on lines\n"
			if strings.Contains(script, "steel_related") {
				table = "; on orders\n"
			}
			expr, problems := checkScript(t, table+script)
			if problems != nil {
				t.Fatalf("%s: %v", script, problems)
			}
			if other, ok := seen[expr.Canonical]; ok && other != i {
				t.Errorf("%s has the same canonical form as %s", script, groups[other][0])
			}
			seen[expr.Canonical] = i
			if len(seen) != i+1 {
				t.Fatalf("%s differs from %s", script, group[0])
			}
		}
	}
}

func TestTransformRunsBeforeTheAllowList(t *testing.T) {
	rename := func(to string) func([]byte) ([]byte, error) {
		return func(ast []byte) ([]byte, error) { return bytes.ReplaceAll(ast, []byte(`"gross"`), []byte(to)), nil }
	}
	stubTransform := func(ast string, err error) func([]byte) ([]byte, error) {
		return func([]byte) ([]byte, error) { return []byte(ast), err }
	}
	for expected, hook := range map[string]func([]byte) ([]byte, error){
		"[qty]":                              rename(`"abs"`),
		"unknown name eval":                  rename(`"eval"`),
		"unknown name $x":                    stubTransform(`{"type":"ref","name":"$x","builtin":true}`, nil),
		"unknown name value":                 stubTransform(`{"type":"ref","name":"value","mark":1}`, nil),
		"not part of the language":           stubTransform(`{"type":"effect","kind":"harmless"}`, nil),
		"unexpected node type input":         stubTransform(`{"type":"input","value":"0"}`, nil),
		"transformAst failed: worker exited": stubTransform("", errors.New("worker exited")),
	} {
		expr, problems := vet.Check("(gross $qty)", vet.Env{Names: getNames(), Transform: hook})
		if got := describeExpr(expr) + problems.Error(); !strings.Contains(got, expected) {
			t.Errorf("got %s, expected %s", got, expected)
		}
	}
}

func TestProblemsAreCapped(t *testing.T) {
	for _, item := range []string{" unknown", " $unknown", " (define)", " (if)", " (car)"} {
		if _, problems := checkScript(t, "; on lines\n(list"+strings.Repeat(item, 7000)+")"); len(problems) != 100 {
			t.Errorf("%s: %d problems", item, len(problems))
		}
	}
}

func TestReserved(t *testing.T) {
	for name, expected := range map[string]bool{"if": true, "struct": true, "eval": true, "has-var?": true, "$x": true, "#:at": true, "fx-rate": false} {
		if vet.IsReserved(name) != expected {
			t.Errorf("Reserved(%s) is %v", name, !expected)
		}
	}
}

func TestExcerpt(t *testing.T) {
	for _, c := range []struct {
		source    string
		line, col int
		expected  string
	}{
		{"\uFEFF(+ 1\r\n\t\"é\" x)\r\n", 2, 6, "2 | \t\"é\" x)\n  | \t    ^"},
		{"\"\x1b\" x", 1, 99, "1 | \"?\" x\n  |      ^"},
		{"x", 2, 1, ""},
		{strings.Repeat("a", 500) + "X" + strings.Repeat("b", 500), 1, 501,
			"1 | ..." + strings.Repeat("a", 70) + "X" + strings.Repeat("b", 36) + "...\n  | " + strings.Repeat(" ", 73) + "^"},
	} {
		if got := vet.Excerpt(c.source, c.line, c.col); got != c.expected {
			t.Errorf("got\n%s\nexpected\n%s", got, c.expected)
		}
	}
}

// The tokenizer terminates on any text, and finds a denied form after any text that the reader accepts.
func FuzzDenyList(f *testing.F) {
	for _, script := range scripttest.Corpus(f, "..") {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, text string) {
		before := len(vet.RunDenyListOnly(text))
		if _, err := syntax.Read(text + "\n"); err != nil || before >= 100 {
			return
		}
		if after := len(vet.RunDenyListOnly(text + "\n(eval)")); after != before+1 {
			t.Fatalf("%d problems, and %d with (eval) at the end", before, after)
		}
	})
}

// For any source text and any tree that a plugin returns, an accepted expression uses only allow-listed names.
func FuzzCheck(f *testing.F) {
	for _, script := range scripttest.Corpus(f, "..") {
		f.Add(script)
		if data, err := syntax.Read(script); err == nil {
			code, _ := syntax.Expand(data)
			f.Add(string(syntax.Encode(code)))
		}
	}
	for _, m := range loadMistakes(f) {
		f.Add(m.script)
	}
	orders, invoices := scripttest.Table(f, "; on orders"), scripttest.Table(f, "; on invoices")
	f.Fuzz(func(t *testing.T, text string) {
		asTree := func([]byte) ([]byte, error) { return []byte(text), nil }
		for _, env := range []vet.Env{{}, {Table: orders}, {Table: invoices}, {Transform: asTree}} {
			env.Names = getNames()
			env.Types = builtin.Types()
			source := text
			if env.Transform != nil {
				source = "1"
			}
			expr, problems := vet.Check(source, env)
			if (expr == nil) == (problems == nil) {
				t.Fatalf("got %v and %v", expr, problems)
			}
			requireListed(t, expr)
		}
	})
}

func requireListed(t *testing.T, e *vet.Expr) {
	if e == nil {
		return
	}
	scope := syntax.Scope{}
	var walk func(syntax.Node) syntax.Node
	walk = func(n syntax.Node) syntax.Node {
		switch n := n.(type) {
		case *syntax.Effect:
			t.Fatalf("%s was accepted", n.Word)
		case *syntax.Input:
			if n.Slot >= len(e.Inputs) {
				t.Fatalf("input %d is not listed", n.Slot)
			}
		case *syntax.Ref:
			if n.Builtin && builtin.Lookup(n.Name) == nil && n.Name != "fx-rate" || !n.Builtin && !scope.Has(n.Ident) {
				t.Fatalf("%s was accepted", n.Name)
			}
		}
		return scope.Rewrite(n, walk)
	}
	walk(e.Code)
	for _, in := range e.Inputs {
		if a := in.Aggregate; a != nil {
			requireListed(t, a.Value)
			requireListed(t, a.Where)
			requireListed(t, a.GroupBy)
		}
	}
}
