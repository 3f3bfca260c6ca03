package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// expectRefusal checks that steel.FUNCTION refuses its arguments with SQLSTATE PS001, and names mention.
func expectRefusal(t *testing.T, db *steeltest.DB, function, arguments, mention string) {
	t.Helper()
	if err := db.ExpectError(fmt.Sprintf("SELECT steel.%s(%s)", function, arguments), mention); err.Code != "PS001" {
		t.Errorf("%s(%s) raised SQLSTATE %s, expected PS001", function, arguments, err.Code)
	}
}

func TestInfixTextAndPastedCharactersAreRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE lines (id int PRIMARY KEY, qty int, price numeric, status text, net numeric)`)
	for script, mention := range map[string]string{
		`$qty * $price`:       "(* $qty $price)",
		`(* $qty $price) - 5`: "(- (* $qty $price) 5)",
		"(case $status ((\u201Cvoid\u201D) 0) (else $qty))": "U+201C",
		"(case (- $qty 4) ((\u22121) 1) (else 0))":          "U+2212",
		"(+ $qty 1\u00A0000)":                               "U+00A0",
		"```scheme\n(* $qty $price)\n```":                   "Markdown",
		`(* $price 0,2)`:                                    "write 0.2",
		`(round $price 2)`:                                  "decimal-round",
	} {
		expectRefusal(t, db, "register", `'lines', 'net', $s$`+script+`$s$`, mention)
	}
	expectRefusal(t, db, "register", `'lines', 'net', '$price', frozen_when => '$status = "issued"'`, `(equal? $status "issued")`)
	expectRefusal(t, db, "register", `'lines', 'net', '$price', profile => '$status $id'`, "is discarded")
	expectRefusal(t, db, "register_posting", `'lines', 'stock', '(list $status $qty)'`, "never posts")
	db.ExpectRows(`SELECT name FROM steel.scripts`)
}

const typedInvoices = `
	CREATE TYPE state AS ENUM ('draft', 'paid');
	CREATE DOMAIN quantity AS int NOT NULL DEFAULT 0;
	CREATE TABLE invoices (id int PRIMARY KEY, status state, deleted_on date, issued_at timestamptz, closed int, qty quantity,
		flag boolean, next_status state, total numeric(4,2));
	CREATE TABLE items (id int PRIMARY KEY, invoice_id int REFERENCES invoices, sku text, states state[]);
	INSERT INTO invoices (id, status) VALUES (1, 'paid'), (2, 'draft');`

func TestScriptsThatColumnTypesProveWrongAreRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(typedInvoices)
	for _, c := range []struct{ column, script, mention string }{
		{"flag", `(null? $deleted_on)`, "sql-null?"},
		{"flag", `(equal? $status 'paid)`, "can never equal"},
		{"flag", `(equal? $status "pald")`, "did you mean paid?"},
		{"flag", `(= $status "paid")`, "equal?"},
		{"flag", `(< $deleted_on $issued_at)`, "cannot compare a date with a timestamptz"},
		{"flag", `(if $qty #t #f)`, "always true"},
		{"flag", `(steel_related_exists "items" #:where (member "pald" $items.states))`, "did you mean paid?"},
		{"flag", `$closed`, "cannot store a number"},
		{"next_status", `(if $flag "pald" "draft")`, "did you mean paid?"},
		{"total", `100`, "less than 10^2"},
		{"total", `(steel_related_aggregate "sum" "items" "sku")`, "takes a number"},
	} {
		expectRefusal(t, db, "register", fmt.Sprintf(`'invoices', '%s', $s$%s$s$`, c.column, c.script), c.mention)
	}
	expectRefusal(t, db, "register", `'invoices', 'flag', '#t', frozen_when => '$closed'`, "true even if it is 0")
	expectRefusal(t, db, "register_posting", `'invoices', 'p', '(quantity-add "a" 1)', profile => '$deleted_on'`, "the profile takes text or a number")
	db.ExpectRows(`SELECT stage, line, col FROM steel.vet('invoices', 'total', '(+ 1 $status)')`, "types|1|6")
	db.ExpectRows(`SELECT name FROM steel.scripts`)
}

func TestNullableTimestampFreezesOnceItIsSet(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, typedInvoices+`SELECT steel.register('invoices', 'total', '(if $closed $closed $qty)', frozen_when => '$issued_at')`,
		`UPDATE invoices SET issued_at = now() WHERE id = 1`, `UPDATE invoices SET closed = 7`)
	db.ExpectRows(`SELECT total FROM invoices ORDER BY id`, "0.00", "7.00")
}

func TestRenamedEnumLabelBreaksItsScriptAndKeepsTheValues(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, typedInvoices+`SELECT steel.register('invoices', 'flag', '(equal? $status "paid")')`)
	db.Exec(`ALTER TYPE state RENAME VALUE 'paid' TO 'settled'`)
	db.WaitUntil(`SELECT state = 'broken' AND reason LIKE '%has no label "paid"%' FROM steel.scripts`)
	db.ExpectRows(`SELECT flag FROM invoices ORDER BY id`, "t", "f")
}

func TestResultIsNotCheckedIfAPluginConvertsIt(t *testing.T) {
	t.Parallel()
	directory := newPluginDirectory(t, `columns: ["invoices.total"], transformValue: (text) => text.length`)
	db := steeltest.New(t, directory.configure)
	execAndWait(t, db, typedInvoices+`SELECT steel.register('invoices', 'total', '$status')`)
	db.ExpectSameRows(`SELECT id, total FROM invoices`, `SELECT id, length(status::text)::numeric(4,2) FROM invoices`)
	expectRefusal(t, db, "register", `'invoices', 'closed', '$status'`, "cannot store a string")
}

func TestSetNotNullDoesNotBreakATestForNull(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	const arguments = `'invoices', 'total', '(if $closed $closed 1)'`
	execAndWait(t, db, typedInvoices+`SELECT steel.register(`+arguments+`)`, `UPDATE invoices SET closed = 7; ALTER TABLE invoices ALTER closed SET NOT NULL`)
	db.ExpectRows(`SELECT DISTINCT total, state FROM invoices, steel.scripts`, "7.00|live")
	expectRefusal(t, db, "register", strings.Replace(arguments, " 1)", " 2)", 1), "always true")
}

func TestRangeAndTimeColumnsAreTyped(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE shifts (id int PRIMARY KEY, days daterange, starts time, pay money, result int)`)
	for script, mention := range map[string]string{
		`$days`: "cannot store a range", `(+ 1 $starts)`: "an interval", `(if (range-empty? $pay) 1 0)`: "takes a range", `(range-empty? $days)`: "cannot store a boolean",
	} {
		expectRefusal(t, db, "register", `'shifts', 'result', '`+script+`'`, mention)
	}
}
