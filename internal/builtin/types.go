package builtin

import (
	"strings"
	"sync"

	"github.com/pgsteel/pgsteel/internal/typecheck"
	"github.com/pgsteel/pgsteel/internal/types"
)

// Types returns the type signatures of the builtins. The caller must not modify the result.
//
// The parameters are those that a call checks at run time, and the results are listed below.
// A builtin that is not listed has no signature: it takes and returns anything.
func Types() typecheck.Functions { return typeSignatures() }

// resultRule gives the rule for some builtins. A name stands for its aliases too, and for all the names of a definition.
type resultRule struct {
	names string
	rule  typecheck.Rule
}

var typeSignatures = sync.OnceValue(func() typecheck.Functions {
	rules := map[string]typecheck.Rule{}
	for _, group := range [][]resultRule{listGeneralRules(), listScalarRules(), listCollectionRules()} {
		for _, r := range group {
			for name := range strings.FieldsSeq(r.names) {
				rules[name] = r.rule
			}
		}
	}
	functions := typecheck.Functions{}
	for _, s := range listSections() {
		for _, d := range s.definitions {
			names := strings.Fields(d.names)
			for _, name := range names {
				switch {
				case d.Constant:
					functions[name] = &typecheck.Function{Value: types.OfValue(d.Value)}
				case rules[name] != nil:
					functions[name] = newTypeSignature(Lookup(name), rules[name])
				case rules[names[0]] != nil:
					functions[name] = newTypeSignature(Lookup(name), rules[names[0]])
				}
			}
		}
	}
	for name := range strings.FieldsSeq("error error! set-precision clear-precision") {
		functions[name].HasEffect = true
	}
	for name := range strings.FieldsSeq("= < <= > >= string=? decimal-eq money-eq") {
		functions[name].Compares = true
	}
	return functions
})

func newTypeSignature(b *Builtin, rule typecheck.Rule) *typecheck.Function {
	f := &typecheck.Function{
		MinArgs: b.MinArgs, MaxArgs: b.MaxArgs, Rule: rule,
		HasEffect: b.Posts, RejectsNull: b.Posts, ReadsRow: b.ReadsBalance || b.ReadsToday,
		TakesAccount: len(b.params) > 0 && b.params[0].description == typesByName["account"].description,
	}
	for _, p := range b.params {
		f.Params = append(f.Params, p.toStatic())
	}
	if b.Keywords != nil {
		f.Keywords = map[string]typecheck.Param{}
	}
	for i, keyword := range b.Keywords {
		f.Keywords[keyword] = b.keywords[i].toStatic()
	}
	return f
}

func (p param) toStatic() typecheck.Param {
	return typecheck.Param{Kinds: types.Kinds(p.kinds).MergeBooleans(), Noun: p.description}
}

func listGeneralRules() []resultRule {
	isKind := func(kinds types.Kinds) typecheck.Rule { return typecheck.TestsKind(kinds, 0) }
	return []resultRule{
		{"coalesce", typecheck.Coalesce},
		{"not", typecheck.Negates},
		{"error", typecheck.Raises},
		{"sql-null?", typecheck.TestsNull},
		{"null?", typecheck.TestsEmptyList},
		{"void?", isKind(types.Void)},
		{"boolean?", isKind(types.Boolean)},
		{"number?", isKind(types.Number)},
		{"integer? float?", typecheck.TestsKind(0, types.Number)},
		{"inexact?", typecheck.Returns(types.False)},
		{"string?", isKind(types.String)},
		{"char?", isKind(types.Char)},
		{"symbol?", isKind(types.Symbol)},
		{"list?", isKind(types.List)},
		{"pair?", typecheck.TestsKind(types.Pair, types.List)},
		{"vector?", isKind(types.Vector)},
		{"hash?", isKind(types.Hash)},
		{"set?", isKind(types.Set)},
		{"procedure?", isKind(types.Procedure)},
		{"money?", isKind(types.Money)},
		{"date?", isKind(types.Date)},
		{"timestamp?", isKind(types.Timestamp | types.TimestampTZ)},
		{"interval?", isKind(types.Interval)},
		{"range?", isKind(types.Range)},
		{"json-null?", isKind(types.JSONNull)},
		{"= < <= > >=", typecheck.Compares(types.Boolean)},
		{"min max", typecheck.ChoosesExtreme},
		{"equal? eq? string=?", typecheck.TestsEquality},
	}
}

func listScalarRules() []resultRule {
	returns := typecheck.Returns
	return []resultRule{
		{`+ - * / abs add1 sub1 square floor ceiling truncate round expt sqrt
			quotient remainder floor-quotient modulo euclidean-quotient euclidean-remainder gcd lcm numerator denominator exact inexact
			decimal-add decimal-sub decimal-mul decimal-div decimal-abs decimal-min decimal-max decimal-round decimal-percentage
			decimal-zero decimal-one to-decimal decimal-pow decimal-compound decimal-sqrt decimal-exp decimal-ln decimal-log10
			decimal-sin decimal-cos decimal-tan decimal-pi decimal-e money-amount
			date-year date-quarter date-month date-day date-weekday date-day-of-year date-week date-week-year
			date-hour date-minute date-second days-between months-between years-between
			interval-months interval-days interval-seconds interval->seconds
			string->int string-length utf8-length char->integer length vector-length hash-length hashset-length`, returns(types.Number)},
		{`zero? positive? negative? even? odd? decimal-eq decimal-lt decimal-lte decimal-gt decimal-gte
			money-eq money-lt money-lte money-gt money-gte money-zero? money-positive? money-negative?
			starts-with? ends-with? string-contains? string<? string>? string<=? string>=? string-ci=?
			char-whitespace? char-digit? char=? char-ci=? symbol=? hash-empty? hashset-subset?`, returns(types.Boolean)},
		{`to-string decimal-format money-currency money-format account-name date-format number->string int->string
			string-append string make-string substring string-upcase string-downcase string-foldcase
			trim trim-start trim-end trim-start-matches trim-end-matches string-replace symbol->string`, returns(types.String)},
		{"string-ref char-upcase char-downcase char-foldcase integer->char", returns(types.Char)},
		{"string->symbol concat-symbols", returns(types.Symbol)},
		{"get-precision string->number char->number", returns(types.Number | types.False)},
		{"set-precision clear-precision", returns(types.Void)},

		{"money-new money-add money-sub money-mul money-neg money-abs money-round money-min money-max money-convert", returns(types.Money)},
		{"money-div", typecheck.DividesMoney},
		{"quantity-add quantity-subtract", typecheck.ReturnsKindOf(1)},

		{"today make-date to-date end-of-month", returns(types.Date)},
		{"make-timestamp to-timestamp", returns(types.Timestamp)},
		{"to-timestamptz", returns(types.TimestampTZ)},
		{"date-parse", typecheck.ParsesTime},
		{"date-add-days date-add-months date-add-years", typecheck.ReturnsKindOf(0)},
		{"date-add date-sub", typecheck.AddsInterval},
		{"date-trunc", typecheck.ReturnsKindOf(1)},
		{"seconds-between", typecheck.Compares(types.Number)},
		{"interval-between", typecheck.Compares(types.Interval)},
		{"make-interval interval-add interval-sub interval-mul make-time time-of-day", returns(types.Interval)},

		{"make-range make-integer-range range-intersection", returns(types.Range)},
		{"range-lower range-upper", returns(types.Number | types.Time | types.Interval | types.Null)},
		{`range-lower-inclusive? range-upper-inclusive? range-lower-unbounded? range-upper-unbounded?
			range-empty? range-contains? range-overlaps?`, returns(types.Boolean)},
	}
}

func listCollectionRules() []resultRule {
	reduces := func(item string, result types.Kinds) typecheck.Rule {
		return typecheck.Reduces(typesByName[item].toStatic(), result)
	}
	orFalse := func(rule typecheck.Rule) typecheck.Rule { return typecheck.OrElse(rule, types.False) }
	return []resultRule{
		{"sum", reduces("number", types.Number)},
		{"quantity-balance", reduces("account", types.Number)},
		{"money-sum", reduces("money", types.Money)},
		{"string-join", reduces("string", types.String)},
		{"list->string", reduces("char", types.String)},
		{"vector->string", typecheck.Returns(types.String | types.Null)},
		{"range truncate/ floor/ euclidean/ exact-integer-sqrt", typecheck.ReturnsListOf(types.Number)},
		{"split-many split-whitespace", typecheck.ReturnsListOf(types.String)},
		{"split-once", orFalse(typecheck.ReturnsListOf(types.String))},
		{"string->list", typecheck.ReturnsListOf(types.Char)},
		{"string->vector", typecheck.Returns(types.Vector)},
		{"money-allocate", typecheck.OrElse(typecheck.ReturnsListOf(types.Money), types.Null)},

		{"list", typecheck.MakesList},
		{"cons", typecheck.Prepends},
		{"push-back", typecheck.PushesBack},
		{"append", typecheck.Appends},
		{"car cdr caar", typecheck.TakesPart},
		{"first", typecheck.TakesItem(0)},
		{"second", typecheck.TakesItem(1)},
		{"third", typecheck.TakesItem(2)},
		{"last", typecheck.TakesItem(-1)},
		{"list-ref", typecheck.TakesIndexedItem},
		{"try-list-ref", orFalse(typecheck.TakesIndexedItem)},
		{"rest", typecheck.TakesRest},
		{"take drop slice reverse", typecheck.TakesSublist},
		{"flatten vector->list hash->list", typecheck.Rearranges(types.List)},
		{"member memv", typecheck.FindsMember},
		{"list-contains", typecheck.TestsMember},
		{"assoc assv", typecheck.FindsEntry},

		{"map", typecheck.Maps},
		{"for-each", typecheck.Iterates(typecheck.Returns(types.Void))},
		{"filter", typecheck.Iterates(typecheck.TakesSublist)},
		{"findf", typecheck.Iterates(orFalse(typecheck.TakesAnyItem))},
		{"memf", typecheck.Iterates(orFalse(typecheck.TakesSublist))},
		{"contains?", typecheck.Iterates(typecheck.Returns(types.Boolean))},
		{"assf", typecheck.FindsEntryByTest},
		{"foldl foldr", typecheck.Folds},
		{"apply", typecheck.Applies},
		{"sort", typecheck.Sorts(0)},
		{"list-sort", typecheck.Sorts(1)},

		{`immutable-vector make-immutable-vector list->vector immutable-vector-copy immutable-vector-set immutable-vector-push
			vector-push-front immutable-vector-rest immutable-vector-take immutable-vector-drop immutable-vector-append`, typecheck.Rearranges(types.Vector)},
		{"vector-ref", typecheck.Rearranges(types.Any)},
		{"hash", typecheck.MakesHash},
		{"hash-ref", typecheck.TakesValue},
		{"hash-try-get", orFalse(typecheck.TakesValue)},
		{"hash-contains? hashset-contains?", typecheck.TestsKey},
		{"hash-insert hash-remove hash-union hash-clear", typecheck.Rearranges(types.Hash)},
		{"hash-keys->list hashset->list", typecheck.ListsKeys},
		{"hash-values->list", typecheck.ListsValues},
		{"hashset", typecheck.MakesSet},
		{"list->hashset", typecheck.ConvertsToSet},
		{"hashset-insert hashset-clear hashset-union hashset-intersection hashset-difference", typecheck.Rearranges(types.Set)},
	}
}
