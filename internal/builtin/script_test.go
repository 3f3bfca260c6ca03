package builtin_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

var update = flag.Bool("update", false, "rewrite docs/builtins.md")

func TestMain(m *testing.M) { pgtest.Main(m) }

// fakeRow logs a script's ledger calls. Its clock is fixed at 23:30 UTC on 29 February 2024.
type fakeRow struct {
	inputs []value.Value
	log    []string
	err    error
}

func (r *fakeRow) Input(slot int) (value.Value, error) {
	if slot < len(r.inputs) {
		return r.inputs[slot], nil
	}
	return value.Null, r.err
}

func (r *fakeRow) Call(string, []value.Value) (value.Value, error) { return value.Null, r.err }

func (r *fakeRow) Today(zone *time.Location) value.Value {
	return value.DateOf(time.Date(2024, 2, 29, 23, 30, 0, 0, time.UTC).In(zone))
}

func (r *fakeRow) Balance(profile, account string) (value.Value, error) {
	r.log = append(r.log, fmt.Sprintf("read %q %s", profile, account))
	return value.Int(0), r.err
}

func (r *fakeRow) Post(account, _ string, amount, at value.Value) error {
	r.log = append(r.log, fmt.Sprintf("post %s %v %v", account, amount, at))
	return r.err
}

var getNames = sync.OnceValue(func() *vet.Names { return vet.NewNames(builtin.Signatures()...) })

func runScript(script string, r *fakeRow) (value.Value, error) {
	expr, problems := vet.Check(script, vet.Env{Names: getNames()})
	if problems != nil {
		return value.Null, problems
	}
	return evaluator.NewUnpooledLease().Run(evaluator.Compile(expr), r)
}

// checkCase runs "SCRIPT => PRINTED RESULT" or "SCRIPT => error: PART OF THE MESSAGE".
func checkCase(t *testing.T, line string) {
	t.Helper()
	script, expected, _ := strings.Cut(line, " => ")
	v, err := runScript(script, &fakeRow{})
	if part, fails := strings.CutPrefix(expected, "error: "); fails {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%s returned %s, %v; expected an error with %q", script, v.Preview(), err, part)
		}
	} else if err != nil || v.String() != expected {
		t.Errorf("%s returned %v, %v; expected %s", script, v, err, expected)
	}
}

// readCaseLines returns a data file's lines, without blank ones and comments.
func readCaseLines(t testing.TB, path string) []string {
	t.Helper()
	return slices.DeleteFunc(strings.Split(string(scripttest.Read(t, path)), "\n"), func(line string) bool { return line == "" || line[0] == ';' })
}

func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/cases/*.scm")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for _, line := range readCaseLines(t, path) {
				checkCase(t, line)
			}
		})
	}
}

func TestManualExamples(t *testing.T) {
	for _, example := range builtin.ManualExamples() {
		checkCase(t, example)
	}
}

func TestManualIsCurrent(t *testing.T) {
	const path = "../../docs/builtins.md"
	if *update {
		if err := os.WriteFile(path, []byte(builtin.Manual()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(path); err != nil || string(text) != builtin.Manual() {
		t.Errorf("docs/builtins.md is out of date (%v); run go test ./internal/builtin -run TestManualIsCurrent -update", err)
	}
}

func TestLedgerCalls(t *testing.T) {
	for script, expected := range map[string]string{
		`(quantity-add 7.00 1.5)`:                                    "post 7 1.5 sql-null",
		`(quantity-subtract '("a:b" 14/2) 2 #:at (today))`:           `post a\:b:7 -2 2024-02-29`,
		`(quantity-add "cash" (money-new 5 "EUR") #:at (when #f 1))`: "post cash 5 sql-null",
		`(quantity-balance '(1 2))`:                                  `read "" 1:2`,
		`(quantity-balance "a" #:profile "stock")`:                   `read "stock" a`,
	} {
		r := &fakeRow{}
		if _, err := runScript(script, r); err != nil || !slices.Equal(r.log, []string{expected}) {
			t.Errorf("%s did %q, %v; expected %s", script, r.log, err, expected)
		}
	}
}

func TestRowErrorsPropagate(t *testing.T) {
	cause := errors.New("the row's own error")
	for _, script := range []string{
		`(quantity-add 1 1)`,
		`(map (lambda (n) (quantity-balance n)) '(1))`,
		`(sort '(2 1) (lambda (a b) $x))`,
		`(findf (lambda (a) (foldl (lambda (b c) $x) 0 '(1))) '(1))`,
	} {
		if _, err := runScript(script, &fakeRow{err: cause}); !errors.Is(err, cause) {
			t.Errorf("%s returned %v", script, err)
		}
	}
}

func BenchmarkRoundedLineAmount(b *testing.B) {
	expr, problems := vet.Check("(decimal-round (* $qty $price (- 1 $discount)) 2)", vet.Env{Names: getNames()})
	if problems != nil {
		b.Fatal(problems)
	}
	program, lease := evaluator.Compile(expr), evaluator.NewUnpooledLease()
	r := &fakeRow{inputs: []value.Value{value.Int(3), value.Decimal(1999, 2), value.Decimal(15, 2)}}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := lease.Run(program, r); err != nil {
			b.Fatal(err)
		}
	}
}
