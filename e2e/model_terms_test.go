package e2e

import (
	"fmt"
	"strings"
)

// term is one expression written twice: in Steel, and in SQL over the tables
// expected_*, where each computed column c has a companion c_failed.
type term struct {
	steel    string
	sql      string
	failsSQL string // SQL that is true when the Steel raises, and never NULL
}

type termKind int

const (
	numberTerm termKind = iota
	booleanTerm
	textTerm
)

// combineTerms fills in two formats, for a form that evaluates all its arguments.
func combineTerms(steel, sql string, args ...term) term {
	var steels, sqls []any
	var fails []string
	for _, arg := range args {
		steels = append(steels, arg.steel)
		sqls = append(sqls, arg.sql)
		fails = append(fails, arg.failsSQL)
	}
	return term{fmt.Sprintf(steel, steels...), "(" + fmt.Sprintf(sql, sqls...) + ")", "(" + strings.Join(fails, " OR ") + ")"}
}

func constantTerm(steel, sql string) term { return term{steel, sql, "false"} }

func (x term) orZero() term { return combineTerms("(coalesce %s 0)", "coalesce(%s, 0)", x) }

// rounded makes a quotient exact in SQL too.
func (x term) rounded() term { return combineTerms("(decimal-round %s 3)", "round(%s, 3)", x) }

func (x term) failingIf(condition string) term {
	x.failsSQL = fmt.Sprintf("(%s OR (%s) IS TRUE)", x.failsSQL, condition)
	return x
}

func branchTerm(test, then, otherwise term) term {
	x := combineTerms("(if %s %s %s)", "CASE WHEN %s THEN %s ELSE %s END", test, then, otherwise)
	x.failsSQL = fmt.Sprintf("(%s OR CASE WHEN %s THEN %s ELSE %s END)", test.failsSQL, test.sql, then.failsSQL, otherwise.failsSQL)
	return x
}

// termScope draws terms about one row.
type termScope struct {
	randomSource
	table   *modelTable
	earlier []*modelScript // the scripts whose results may be read, which rules out cycles
	row     string         // the row's alias in SQL
	prefix  string         // what comes before a column's name in Steel
	child   bool           // inside an aggregate
}

func (s termScope) column(name string) term { return constantTerm(s.prefix+name, s.row+"."+name) }

func (s termScope) result(script *modelScript) term {
	x := s.column(script.name)
	x.failsSQL = x.sql + "_failed"
	return x
}

// drawParentTerm draws a term about the row that a foreign key points to.
func (s termScope) drawParentTerm(l *modelForeignKey, draw func(termScope) term) term {
	parent := s
	parent.table = l.parent
	parent.row = s.row + "p"
	parent.prefix = s.prefix + l.name + "."
	from := fmt.Sprintf("FROM expected_%s %s WHERE %s", l.parent.name, parent.row, l.formatJoin(s.row, parent.row))
	x := draw(parent)
	return term{x.steel, fmt.Sprintf("(SELECT %s %s)", x.sql, from), fmt.Sprintf("EXISTS (SELECT %s AND %s)", from, x.failsSQL)}
}

// drawRead draws a column of this row or of one that is some hops away.
func (s termScope) drawRead(kind termKind) term {
	if len(s.table.parents) > 0 && len(s.row) < 5 && s.IntN(5) < 2 {
		return s.drawParentTerm(pickOne(s.randomSource, s.table.parents...), func(parent termScope) term { return parent.drawRead(kind) })
	}
	var results []*modelScript
	for _, script := range s.earlier {
		if script.table == s.table && script.columnType != nil && script.columnType.kind == kind {
			results = append(results, script)
		}
	}
	x := s.column(pickOne(s.randomSource, [][]string{numberTerm: {"a", "b", "b", "n"}, booleanTerm: {"flag"}, textTerm: {"label"}}[kind]...))
	if len(results) > 0 && !s.oneIn(3) {
		x = s.result(pickOne(s.randomSource, results...))
	}
	if kind == numberTerm {
		x.sql += "::numeric"
	}
	return x
}

// draw returns a term that nests at most depth levels.
func (s termScope) draw(kind termKind, depth int) term {
	switch {
	case !s.child && len(s.table.children) > 0 && s.IntN(5) < 2:
		return s.drawAggregate(kind)
	case depth == 0 || s.oneIn(4):
		return s.drawRead(kind)
	case s.oneIn(6):
		return branchTerm(s.draw(booleanTerm, depth-1), s.draw(kind, depth-1), s.draw(kind, depth-1))
	case kind == numberTerm:
		return s.drawArithmetic(depth - 1)
	case kind == textTerm:
		return combineTerms("(string-append %s %s)", "%s || %s", s.draw(textTerm, depth-1), s.column("label"))
	case s.oneIn(4):
		return combineTerms("(not %s)", "NOT %s", s.draw(booleanTerm, depth-1))
	default:
		return combineTerms("(> %s %s)", "%s > %s", s.draw(numberTerm, depth-1), s.drawRead(numberTerm))
	}
}

func (s termScope) drawArithmetic(depth int) term {
	x := s.draw(numberTerm, depth)
	switch s.IntN(10) {
	case 0:
		divisor := combineTerms("(coalesce %s 7)", "coalesce(%s, 7)", s.column("a"))
		return combineTerms("(/ %s %s)", "%s::numeric(80,40) / nullif(%s, 0)", x.orZero(), divisor).failingIf(divisor.sql + " = 0").rounded()
	case 1:
		return s.drawFailingTerm(x)
	case 2, 3:
		return combineTerms("(* %s %s)", "%s * %s", x, s.column(pickOne(s.randomSource, "a", "b")))
	case 4, 5:
		return combineTerms("(- %s %s)", "%s - %s", x, s.draw(numberTerm, depth))
	default:
		return combineTerms("(+ %s %s)", "%s + %s", x.orZero(), s.draw(numberTerm, depth).orZero())
	}
}

// drawFailingTerm makes a term raise in a few rows.
func (s termScope) drawFailingTerm(x term) term {
	return branchTerm(combineTerms("(= %s 13)", "%s = 13", s.column("a")), term{`(error "injected failure")`, "NULL", "true"}, x)
}

// drawAggregate draws an aggregate over the rows of a child table.
func (s termScope) drawAggregate(kind termKind) term {
	r := s.childRows(pickOne(s.randomSource, s.table.children...))
	if s.oneIn(2) {
		r.filter(r.draw(booleanTerm, 1))
	}
	switch {
	case kind == textTerm && s.oneIn(2):
		joined := fmt.Sprintf("coalesce(string_agg(%%s, ',' ORDER BY %s), '')", formatColumns(r.row+".", r.table.key))
		return combineTerms(`(string-join %s ",")`, "%s", r.aggregate("list", joined, r.column("label")))
	case kind == textTerm:
		op := pickOne(s.randomSource, "min", "max")
		return r.aggregate(op, op+`(%s COLLATE "C") COLLATE "default"`, r.draw(textTerm, 0))
	case kind == booleanTerm && s.oneIn(3):
		return r.count("steel_related_exists", "count(*) > 0")
	case kind == booleanTerm && s.oneIn(2):
		return r.aggregate("any", "coalesce(bool_or(%s), false)", r.draw(booleanTerm, 1))
	case kind == booleanTerm:
		return r.aggregate("all", "coalesce(bool_and(%s), true)", r.draw(booleanTerm, 1))
	case s.oneIn(8):
		return r.count("steel_related_count_rows", "count(*)::numeric")
	}
	op := pickOne(s.randomSource, "sum", "sum", "sum", "avg", "min", "max", "count", "count-distinct")
	sql := map[string]string{
		"sum": "coalesce(sum(%s), 0)", "avg": "avg(%s::numeric(80,40))", "min": "min(%s)", "max": "max(%s)",
		"count": "count(%s)::numeric", "count-distinct": "count(DISTINCT %s)::numeric",
	}[op]
	if s.oneIn(4) {
		return r.grouped(op, sql, r.draw(numberTerm, 1), r.draw(numberTerm, 0).orZero())
	}
	return r.aggregate(op, sql, r.draw(numberTerm, 1)).rounded()
}

// childRows is the scope inside an aggregate, with the rows that it takes.
type childRows struct {
	termScope
	options string // in Steel
	from    string // in SQL, up to a WHERE that takes every child
	passes  term
}

func (s termScope) childRows(l *modelForeignKey) *childRows {
	child := s
	child.table = l.child
	child.row = s.row + "c"
	child.prefix = "$" + l.child.name + "."
	child.child = true
	return &childRows{
		termScope: child, options: fmt.Sprintf("#:via %q", l.name), passes: constantTerm("#t", "true"),
		from: fmt.Sprintf("FROM expected_%s %s WHERE %s", l.child.name, child.row, l.formatJoin(child.row, s.row)),
	}
}

func (r *childRows) filter(test term) {
	r.passes = test
	r.options += " #:where " + test.steel
}

// failsWith is true when the test fails for any child, or the value for one that passes.
func (r *childRows) failsWith(valueFails string) string {
	return fmt.Sprintf("EXISTS (SELECT %s AND (%s OR %s AND %s))", r.from, r.passes.failsSQL, r.passes.sql, valueFails)
}

func (r *childRows) count(function, sql string) term {
	return term{
		fmt.Sprintf("(%s %q %s)", function, r.table.name, r.options),
		fmt.Sprintf("(SELECT %s %s AND %s)", sql, r.from, r.passes.sql),
		r.failsWith("false"),
	}
}

func (r *childRows) aggregate(op, sql string, value term) term {
	return term{
		fmt.Sprintf("(steel_related_aggregate %q %q %s %s)", op, r.table.name, value.steel, r.options),
		fmt.Sprintf("(SELECT %s %s AND %s)", fmt.Sprintf(sql, value.sql), r.from, r.passes.sql),
		r.failsWith(value.failsSQL),
	}
}

// grouped folds the groups into a number that changes when a value lands in the wrong one.
func (r *childRows) grouped(op, sql string, value, key term) term {
	r.options += " #:group-by " + key.steel
	return term{
		fmt.Sprintf("(sum (map (lambda (g) (* (+ 1 (first g)) (abs (decimal-round (coalesce (second g) 0) 3)))) %s))", r.aggregate(op, sql, value).steel),
		fmt.Sprintf("(SELECT coalesce(sum((1 + k) * abs(round(v, 3))), 0) FROM (SELECT %s AS k, %s AS v %s AND %s GROUP BY 1) groups)",
			key.sql, fmt.Sprintf(sql, value.sql), r.from, r.passes.sql),
		r.failsWith(fmt.Sprintf("(%s OR %s)", value.failsSQL, key.failsSQL)),
	}
}
