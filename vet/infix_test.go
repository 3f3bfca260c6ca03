package vet_test

import (
	"fmt"
	"go/constant"
	"go/token"
	gotypes "go/types"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/value"
)

func generateInfix(random *rand.Rand, depth int) string {
	var tokens []string
	for i := range 2 + random.IntN(3) {
		if i > 0 {
			tokens = append(tokens, chooseRandom(random, "+", "-", "*", "/"))
		}
		operand := fmt.Sprintf("%d.5", random.IntN(9))
		if depth > 0 && random.IntN(3) == 0 {
			operand = "(" + generateInfix(random, depth-1) + ")"
		}
		tokens = append(tokens, chooseRandom(random, "", "", "", "- ")+operand)
	}
	return strings.Join(tokens, " ")
}

// Go's constant expressions are exact, and have the same precedence as SQL's for these operators.
func TestSuggestedPrefixFormHasTheValueOfTheInfixText(t *testing.T) {
	random, comparedCount := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		infix := generateInfix(random, 1)
		reference, err := gotypes.Eval(token.NewFileSet(), nil, token.NoPos, infix)
		if err != nil {
			continue // division by zero
		}
		_, problems := checkScript(t, infix)
		if len(problems) != 1 {
			t.Fatalf("%s: expected one problem, got %v", infix, problems)
		}
		prefix := strings.TrimPrefix(problems[0].Hint, "the function comes first: ")
		expr, problems := checkScript(t, prefix)
		if problems != nil {
			t.Fatalf("%s returned the hint %s: %v", infix, prefix, problems)
		}
		expected, _ := value.ParseNumber(constant.Num(reference.Value).String() + "/" + constant.Denom(reference.Value).String())
		if got, err := evaluator.NewUnpooledLease().Run(evaluator.Compile(expr), nil); err != nil || !value.Equal(got, expected) {
			t.Fatalf("%s is %v, but %s gives %v, %v", infix, expected, prefix, got, err)
		}
		comparedCount++
	}
	if comparedCount < 450 {
		t.Errorf("only %d expressions were compared", comparedCount)
	}
}

// Each name is near that of a builtin with another meaning.
func TestSuggestionsKeepTheMeaning(t *testing.T) {
	for name := range strings.FieldsSeq(`nullif isnull least len left mod avg exp sin tan log sign rand rank cast char date int money text xor nor lte in
		ltrim rtrim btrim lcase ucase mround isqrt cbrt hash-set decimal-neq decimal-asin decimal-mod decimal-log money-ne money-mod string!=? date-part
		make-time date-add-hours fold-left sqr add sub EVEN REPT const`) {
		if _, problems := checkScript(t, "("+name+" 1)"); len(problems) != 1 || strings.Contains(problems[0].Hint, "did you mean") {
			t.Errorf("%s: %v", name, problems)
		}
	}
}
