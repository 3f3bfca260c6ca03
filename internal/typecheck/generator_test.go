package typecheck_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
)

// productions is a grammar of scripts on the table invoices. Each of <N>, <S>, <B>, <D> and <L> usually generates a number,
// a string, a test, a time and a list; <X> is any of them. <_> is the nonterminal being expanded.
// The first two entries of each are space-separated leaves.
var productions = map[string][]string{
	"N": {"$qty $price $closed $clients.credit", "0 1 2",
		"(+ <N> <N>)", "(- <N>)", "(max <N> <N>)", "(string-length <S>)", "(length <L>)", "(sum <L>)", "(apply + <L>)", "(days-between <D> <D>)",
		"(fold (lambda (x y) <N>) <N> <L>)", "(quantity-add <S> <N>)", `(quantity-balance (list <X> <N>) #:profile "p")`, "(string->number <S>)"},
	"S": {"$name $code $status $size $clients.email", `"paid" "pald" "small" "1"`,
		"(string-append <S> <S>)", "(string-upcase <S>)", "(to-string <X>)", "(string-join <L>)", "(symbol->string (string->symbol <S>))"},
	"B": {"$flag $deleted_on $closed", "#t #f",
		"(not <B>)", "(and <B> <B>)", "(or <B> <B>)", "(< <N> <N>)", "(= <D> <D>)", "(equal? <X> <X>)", "(equal? <S> <S>)", "(string=? <S> <S>)",
		"(let ((shared (lambda (x) (null? x)))) (or (shared <X>) (shared <L>)))",
		"(null? <L>)", "(sql-null? <X>)", "(string? <X>)", "(number? <X>)", "(pair? <X>)", "(member <S> <L>)", "(contains? (lambda (x) <B>) <L>)", `(has-var? "price")`},
	"D": {"$due_on $deleted_on $issued_at $local_at", "(today)", "(date-add-days <D> 1)", "(to-date <D>)", "(min <D> <D>)"},
	"L": {"$tags $counts $history", "'()",
		"(list <N> <N>)", "(list <S> <S>)", "(list <X> <X> <X>)", "`(a ,<X> ,@<L>)", "(cons <X> <L>)", "(append <L> <L>)", "(cdr <L>)", "(reverse <L>)",
		"(map (lambda (x) <X>) <L>)", "(map (lambda (x y) <X>) <L> <L>)", "(map abs <L>)", "(filter (lambda (y) <B>) <L>)", "(sort <L> <)", "(flatten <X>)",
		"(fold (lambda (x y) (cons <X> y)) '() <L>)", "(foldr (lambda (x y) (list y <X>)) <X> <L>)", "(hash-values->list (hash <S> <X> <N> <X>))",
		"(fold (lambda (x y) (list y)) <X> (range 6))", "((lambda x x) <X> <X>)", "(vector->list (list->vector <L>))"},
}

// commonProductions apply to every nonterminal.
var commonProductions = []string{
	"(if <B> <_> <_>)", "(when <B> <_>)", "(cond (<B> <_>) (<_>) (else <_>))", "(cond (<_> => (lambda (x) <_>)) (else <_>))",
	`(case <S> (("paid" "void") <_>) (else <_>))`, "(and <B> <_>)", "(or <_> <_>)", "(coalesce <_> <_>)",
	"(let ((x <_>) (y <X>)) <_>)", "(let* ((x <X>) (y <_>) (x y)) <_>)", "((lambda (x) <_>) <_>)", "(apply (lambda (x y) <_>) <L>)",
	"(first (list <_> <X>))", "(last <L>)", "(cdr (cons <X> <_>))", `(hash-ref (hash "paid" <_> "small" <_>) <S>)`, `(cadr (assoc 1 (list (list 1 <_>))))`,
	"(begin (unless <B> (error <X>)) <_>)", "(plugin <_>)", "(((lambda (x) (lambda (y) <_>)) <_>) <X>)",
	"((if <B> (lambda (x) <_>) (lambda (y) <_>)) <X>)", "((vector-ref (immutable-vector (lambda (x) <_>)) 0) <_>)",
	"(let ((shared (lambda (x) <_>))) (if <B> (shared <_>) (shared <X>)))",
	"((lambda (f) (f f 2 <_>)) (lambda (shared n x) (if (= n 0) x (shared shared (- n 1) <_>))))",
}

var (
	nonterminal = regexp.MustCompile(`<[NSBDLX_]>`)
	leaf        = regexp.MustCompile(`\S+`)
)

func generateScript(random *rand.Rand) string {
	return fmt.Sprintf("(let ((x $qty) (y $name)) %s)", expandNonterminal(random, "X", 1+random.IntN(4)))
}

func expandNonterminal(random *rand.Rand, symbol string, depth int) string {
	if symbol == "X" || random.IntN(25) == 0 {
		symbol = chooseRandom(random, "N", "S", "B", "D", "L")
	}
	if depth == 0 || random.IntN(6) == 0 {
		columns, literals := productions[symbol][0], productions[symbol][1]
		return chooseRandom(random, leaf.FindAllString(chooseRandom(random, columns, columns, columns, literals, literals, "x y", "x sql-null $doc"), -1)...)
	}
	production := chooseRandom(random, chooseRandom(random, productions[symbol][2:], commonProductions)...)
	return nonterminal.ReplaceAllStringFunc(production, func(match string) string {
		if match == "<_>" {
			return expandNonterminal(random, symbol, depth-1)
		}
		return expandNonterminal(random, match[1:2], depth-1)
	})
}
