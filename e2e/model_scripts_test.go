package e2e

import (
	"fmt"
	"strings"
)

// modelType is the type of a computed column.
type modelType struct {
	kind           termKind
	sqlType        string
	overflowSQL    string // SQL about a value, written as #
	overwriteValue string // a literal that the application overwrites a result with
}

// modelScript is a registered script with its SQL oracle. A posting script has a profile of its own name.
type modelScript struct {
	table      *modelTable
	name       string
	columnType *modelType // nil for a posting
	earlier    []*modelScript
	dated      bool // it posts with #:at

	body      term
	postings  []modelPosting
	recursive bool
	replaced  bool
}

// modelPosting is SQL for one posting of a row.
type modelPosting struct{ account, amount, when string }

func drawType(d randomSource) *modelType {
	if d.oneIn(12) {
		return &modelType{numberTerm, "numeric(5,2)", "abs(round(#, 2)) >= 1000", "1"}
	}
	cents := &modelType{numberTerm, "numeric(30,2)", "abs(round(#, 2)) >= 1e28", "12345.67"}
	return pickOne(d, cents, cents, cents,
		&modelType{numberTerm, "numeric", "false", "-0.001"},
		&modelType{numberTerm, "bigint", "round(#) NOT BETWEEN -9223372036854775808 AND 9223372036854775807", "42"},
		&modelType{booleanTerm, "boolean", "false", "true"},
		&modelType{textTerm, "text", "false", "'overwritten'"},
	)
}

// drawScripts returns scripts in an order in which each reads only earlier ones, or itself in other rows.
func drawScripts(d randomSource, tables []*modelTable) []*modelScript {
	var scripts []*modelScript
	for i := range 12 + d.IntN(6) {
		s := &modelScript{table: pickOne(d, tables...), name: fmt.Sprintf("c%d", i), earlier: scripts}
		if i%5 == 3 {
			s.name = fmt.Sprintf("p%d", i)
			s.dated = d.oneIn(2)
		} else {
			s.columnType = drawType(d)
		}
		s.redraw(d)
		scripts = append(scripts, s)
	}
	return scripts
}

func (s *modelScript) newScope(d randomSource) termScope {
	return termScope{randomSource: d, table: s.table, earlier: s.earlier, row: "r", prefix: "$"}
}

// redraw gives the script a new body.
func (s *modelScript) redraw(d randomSource) {
	scope := s.newScope(d)
	s.recursive = false
	s.postings = nil
	switch {
	case s.columnType == nil:
		s.drawPostings(scope)
	case s.columnType.kind == numberTerm && s.table.selfReference != nil && d.oneIn(3):
		s.drawTree(scope)
	case s.columnType.kind == numberTerm && len(s.earlier) > 3 && d.oneIn(8):
		s.drawBalance(scope)
	default:
		s.body = scope.draw(s.columnType.kind, 2)
	}
	if d.oneIn(4) {
		s.body = scope.drawFailingTerm(s.body)
	}
}

// simplify gives the script a body that no row fails.
func (s *modelScript) simplify() {
	s.recursive = false
	s.postings = nil
	s.body = constantTerm("sql-null", "NULL")
	if s.columnType != nil {
		s.body.sql += "::" + s.columnType.sqlType
	} else {
		s.body = s.addPosting("add", constantTerm(`"all"`, "'all'"), constantTerm("$n", "r.n"), "true")
	}
}

// drawTree makes a value flow down the table's tree, or up it.
func (s *modelScript) drawTree(scope termScope) {
	inherited := scope.drawParentTerm(s.table.selfReference, func(parent termScope) term { return parent.result(s) })
	if scope.oneIn(2) {
		children := scope.childRows(s.table.selfReference)
		inherited = children.aggregate("sum", "coalesce(sum(%s), 0)", children.result(s))
	}
	s.recursive = true
	s.body = combineTerms("(+ %s %s)", "%s + %s", scope.draw(numberTerm, 0).orZero(), inherited.orZero())
}

// drawBalance reads an account's balance. The oracle may use steel.balance, as the ledger is checked separately.
func (s *modelScript) drawBalance(scope termScope) {
	profile := s.earlier[3].name
	s.body = combineTerms(`(quantity-balance %s #:profile "`+profile+`")`, "steel.balance('"+profile+"', %s)", drawAccount(scope))
}

func drawAccount(scope termScope) term {
	if scope.oneIn(2) {
		return combineTerms("(modulo %s 5)", "(%s %% 5)::text", scope.column("n"))
	}
	return combineTerms(`(list "by" (coalesce %s "none"))`, "'by:' || coalesce(%s, 'none')", scope.drawRead(textTerm))
}

// drawPostings makes one posting, a conditional one, or a transfer whose accounts may be the same.
func (s *modelScript) drawPostings(scope termScope) {
	amount := scope.draw(numberTerm, 1).orZero()
	switch scope.IntN(3) {
	case 0:
		s.body = s.addPosting("add", drawAccount(scope), amount, "true")
	case 1:
		test := scope.draw(booleanTerm, 1)
		s.body = branchTerm(test, s.addPosting("subtract", drawAccount(scope), amount, test.sql), constantTerm("0", "0"))
	default:
		s.body = combineTerms("(begin %s %s)", "%s + %s",
			s.addPosting("subtract", drawAccount(scope), amount, "true"), s.addPosting("add", drawAccount(scope), amount, "true"))
	}
}

func (s *modelScript) addPosting(verb string, account, amount term, when string) term {
	sign, at := "", ""
	if verb == "subtract" {
		sign = "-"
	}
	if s.dated {
		at = " #:at $day"
	}
	s.postings = append(s.postings, modelPosting{account.sql, sign + amount.sql, when})
	return combineTerms("(quantity-"+verb+" %s %s"+at+")", "%[2]s", account, amount)
}

func (s *modelScript) formatRegistration() string {
	if s.columnType == nil {
		return fmt.Sprintf("SELECT steel.register_posting('%s', '%s', $s$ %s $s$, profile => '%[2]s');", s.table.name, s.name, s.body.steel)
	}
	return fmt.Sprintf("SELECT steel.register('%s', '%s', $s$ %s $s$, overwrite => true);", s.table.name, s.name, s.body.steel)
}

// formatOracleSQL returns an UPDATE that computes the rows whose inputs are known. Every row starts
// as failed, so once the UPDATE reaches a fixpoint, only rows in a cycle still are.
func (s *modelScript) formatOracleSQL() string {
	set, body := s.name+"_failed = false", s.body
	if s.columnType != nil {
		set += fmt.Sprintf(", %s = %s", s.name, body.sql)
		body = body.failingIf(strings.ReplaceAll(s.columnType.overflowSQL, "#", body.sql+"::numeric"))
	}
	return fmt.Sprintf("UPDATE expected_%s r SET %s WHERE r.%s_failed AND NOT %s", s.table.name, set, s.name, body.failsSQL)
}
