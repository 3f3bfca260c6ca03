package builtin

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/bojanz/currency"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/value"
)

// maxFormattedDigits is the most that the currency library keeps when it formats an amount.
const maxFormattedDigits = 34

var localeName = lazyregexp.New(`^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,4}){0,2}$`)

func moneyBuiltins() manualSection {
	const one, two = `(money-new 10 "EUR")`, `(money-new 2.5 "EUR")`
	compare := func(name, summary, result string, r relation) definition {
		return def(name, "money money", summary, fmt.Sprintf("(%s %s %s) => %s", name, one, two, result), r.makeChainFunc((*Context).compare))
	}
	return manualSection{"Money", "Money is an exact amount of an ISO 4217 currency, active or withdrawn. Only `money-round`, `money-allocate` and `money-format` round it. Mixing currencies is an error. A numeric column or the ledger takes its amount.", []definition{
		def("money-new", "amount:decimal currency:word", "Makes money.", `(money-new "19.9" "EUR") => 19.90 EUR`, binary(moneyNew)),
		def("money-amount", "money", "The amount, as a number.", "(money-amount "+two+") => 2.5", pure(value.Value.Amount)),
		def("money-currency", "money", "The currency's code.", "(money-currency "+two+`) => "EUR"`, pure(func(m value.Value) value.Value { return value.String(m.Currency()) })),
		def("money-add", "money money...", "Adds.", "(money-add "+one+" "+two+") => 12.50 EUR", moneyFold((*Context).add)),
		def("money-sub", "money money", "Subtracts.", "(money-sub "+one+" "+two+") => 7.50 EUR", moneyFold((*Context).sub)),
		def("money-mul", "money decimal", "Multiplies by a number.", "(money-mul "+two+" 0.19) => 0.475 EUR", binary(moneyMul)),
		def("money-div", "money divisor:value", "Divides by a number, giving money, or by money, giving a number.", "(money-div "+one+" 4) => 2.50 EUR", binary(moneyDiv)),
		def("money-neg", "money", "Changes the sign.", "(money-neg "+one+") => -10.00 EUR", bindSecondArg(moneyMul, value.Int(-1))),
		def("money-abs", "money", "Drops the sign.", `(money-abs (money-new -5 "JPY")) => 5 JPY`, unary(moneyAbs)),
		def("money-round", "money [places:integer] [mode:word]", "Rounds as `decimal-round` does, to the currency's minor unit unless told.", `(money-round (money-new 1.2345 "KWD")) => 1.235 KWD`, moneyRound),
		def("money-sum", "list [currency:word]", "Adds up a list of money. With a currency, the list may be empty.", `(money-sum '() "EUR") => 0.00 EUR`, moneySum),
		def("money-min", "money money...", "The least.", "(money-min "+one+" "+two+") => 2.50 EUR", makeExtremumFunc(lessThan)),
		def("money-max", "money money...", "The greatest.", "(money-max "+one+" "+two+") => 10.00 EUR", makeExtremumFunc(greaterThan)),
		def("money-convert", "money currency:word rate:decimal", "Converts at a rate: so much of the new currency for one of the old.", "(money-convert "+one+` "USD" 1.0832) => 10.832 USD`, moneyConvert),
		def("money-allocate", "money shares:value", "Rounds to the minor unit, then splits by a list of ratios or into so many equal shares. Units left over go to the largest remainders, earliest first, so the shares add up.", "(money-allocate "+one+" '(1 1 1)) => (3.34 EUR 3.33 EUR 3.33 EUR)", binary(moneyAllocate)),
		def("money-format", "money [locale:string]", "Rounds to the minor unit and prints for a locale such as `\"de-CH\"`; English by default.", `(money-format (money-new 1234.5 "EUR")) => "€1,234.50"`, moneyFormat),
		compare("money-eq", "Whether two amounts are equal. `=`, `<` and the like take money too.", "#false", equalTo),
		compare("money-lt", "Whether the first is less.", "#false", lessThan),
		compare("money-lte", "Whether the first is less or equal.", "#false", lessThan|equalTo),
		compare("money-gt", "Whether the first is greater.", "#true", greaterThan),
		compare("money-gte", "Whether the first is greater or equal.", "#true", greaterThan|equalTo),
		def("money-zero?", "money", "Whether the amount is 0.", "(money-zero? "+one+") => #false", hasSign(0)),
		def("money-positive?", "money", "Whether the amount is above 0.", "(money-positive? "+one+") => #true", hasSign(1)),
		def("money-negative?", "money", "Whether the amount is below 0.", "(money-negative? "+one+") => #false", hasSign(-1)),
	}}
}

func minorDigits(m value.Value) int {
	digits, _ := currency.GetDigits(m.Currency())
	return int(digits)
}

func (c *Context) newMoney(amount value.Value, code string) (value.Value, error) {
	amount, err := c.canonicalize(amount)
	if err != nil {
		return value.Null, err
	}
	return value.Money(amount, code), c.Allocate(2 * value.Size)
}

// applyToAmount applies op to the amount of m and a number.
func (c *Context) applyToAmount(op operator, m, n value.Value) (value.Value, error) {
	n, err := c.coerceNumber(n)
	if err != nil {
		return value.Null, err
	}
	n, err = op(c, m.Amount(), n)
	if err != nil {
		return value.Null, err
	}
	return c.newMoney(n, m.Currency())
}

func moneyNew(c *Context, amount, code value.Value) (value.Value, error) {
	if len(code.Text()) != 3 || !currency.IsValid(code.Text()) {
		return value.Null, fmt.Errorf(`unknown currency %s; use an ISO 4217 code in capitals, such as "EUR"`, code.Preview())
	}
	amount, err := c.coerceNumber(amount)
	if err != nil {
		return value.Null, err
	}
	return c.newMoney(amount, code.Text())
}

func checkSameCurrency(a, b value.Value) error {
	if a.Currency() != b.Currency() {
		return fmt.Errorf("cannot mix the currencies %s and %s; convert one with money-convert", a.Currency(), b.Currency())
	}
	return nil
}

func moneyFold(op operator) function {
	step := func(c *Context, a, b value.Value) (value.Value, error) {
		if err := checkSameCurrency(a, b); err != nil {
			return value.Null, err
		}
		return c.applyToAmount(op, a, b.Amount())
	}
	return func(c *Context, args []value.Value) (value.Value, error) { return c.fold(step, args[0], args[1:]) }
}

func moneyMul(c *Context, m, factor value.Value) (value.Value, error) {
	return c.applyToAmount((*Context).mul, m, factor)
}

func moneyAbs(c *Context, m value.Value) (value.Value, error) {
	return moneyMul(c, m, value.Int(int64(m.Sign())))
}

func moneyDiv(c *Context, m, divisor value.Value) (value.Value, error) {
	switch divisor.Kind() {
	case value.KindNumber, value.KindString:
		return c.applyToAmount((*Context).div, m, divisor)
	case value.KindMoney:
		if err := checkSameCurrency(m, divisor); err != nil {
			return value.Null, err
		}
		ratio, err := c.applyToAmount((*Context).div, m, divisor.Amount())
		return ratio.Amount(), err
	}
	return value.Null, fmt.Errorf("the divisor must be a number or money, got %s", describeValue(divisor))
}

func moneyRound(c *Context, args []value.Value) (value.Value, error) {
	places := getOptionalArg(args, 1, value.Int(int64(minorDigits(args[0]))))
	amount, err := c.roundWithMode(args[0].Amount(), places, args[min(2, len(args)):])
	if err != nil {
		return value.Null, err
	}
	return c.newMoney(amount, args[0].Currency())
}

func moneySum(c *Context, args []value.Value) (value.Value, error) {
	items, isNull, err := c.getCheckedItems(args[0], "money")
	if isNull || err != nil {
		return value.Null, err
	}
	if len(args) == 2 {
		zero, err := moneyNew(c, value.Int(0), args[1])
		if err != nil {
			return value.Null, err
		}
		items, err = c.concat([]value.Value{zero}, items)
		if err != nil {
			return value.Null, err
		}
	}
	if len(items) == 0 {
		return value.Null, errors.New(`an empty list has no currency; name one: (money-sum items "EUR")`)
	}
	return moneyFold((*Context).add)(c, items)
}

func moneyConvert(c *Context, args []value.Value) (value.Value, error) {
	rate, err := c.coerceNumber(args[2])
	if err != nil {
		return value.Null, err
	}
	if rate.Sign() <= 0 {
		return value.Null, fmt.Errorf("the rate must be positive, got %s", rate.Preview())
	}
	amount, err := c.mul(args[0].Amount(), rate)
	if err != nil {
		return value.Null, err
	}
	return moneyNew(c, amount, args[1])
}

func moneyFormat(c *Context, args []value.Value) (value.Value, error) {
	locale := getOptionalArg(args, 1, value.String("en"))
	if !localeName().MatchString(locale.Text()) {
		return value.Null, fmt.Errorf(`%s is not a locale such as "en" or "de-CH"`, locale.Preview())
	}
	if err := c.ChargeSteps(1000); err != nil {
		return value.Null, err
	}
	rounded, err := moneyRound(c, args[:1])
	if err != nil {
		return value.Null, err
	}
	if value.Exponent(rounded.Amount()) >= maxFormattedDigits {
		return value.Null, fmt.Errorf("the amount has more than %d digits", maxFormattedDigits)
	}
	amount, err := currency.NewAmount(value.FormatFixed(rounded.Amount(), minorDigits(rounded)), rounded.Currency())
	if err != nil {
		return value.Null, err
	}
	formatter := currency.NewFormatter(currency.NewLocale(locale.Text()))
	formatter.MaxDigits = currency.DefaultDigits
	return c.chargeString(formatter.Format(amount))
}

func moneyAllocate(c *Context, m, shares value.Value) (value.Value, error) {
	ratios, isNull, err := c.parseRatios(shares)
	if isNull || err != nil {
		return value.Null, err
	}
	// A negative amount is split like its absolute value.
	total, err := c.abs(m.Amount())
	if err != nil {
		return value.Null, err
	}
	parts, err := c.allocateShares(total, ratios, minorDigits(m))
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = moneyMul(c, value.Money(parts[i], m.Currency()), value.Int(int64(m.Sign())))
	}
	return value.List(parts), err
}

// parseRatios reads a list of ratios or a count of equal shares.
func (c *Context) parseRatios(shares value.Value) (ratios []value.Value, isNull bool, err error) {
	if isIndex(shares) {
		shares, err = makeVector(c, []value.Value{shares, value.Int(1)})
		if err != nil {
			return nil, false, err
		}
	} else if shares.Kind() != value.KindList {
		return nil, false, fmt.Errorf("the shares must be a list of ratios or a count, got %s", describeValue(shares))
	}
	ratios, isNull, err = c.getCheckedItems(shares, "number")
	if isNull || err != nil {
		return nil, isNull, err
	}
	hasRatio := func(sign int) bool {
		return slices.ContainsFunc(ratios, func(r value.Value) bool { return r.Sign() == sign })
	}
	if hasRatio(-1) || !hasRatio(1) {
		return nil, false, errors.New("needs at least one positive ratio, and no negative one")
	}
	return ratios, false, nil
}

// allocateShares rounds total, which is not negative, to places and splits it by the largest remainder method.
func (c *Context) allocateShares(total value.Value, ratios []value.Value, places int) ([]value.Value, error) {
	whole, err := c.fold((*Context).add, value.Int(0), ratios)
	if err != nil {
		return nil, err
	}
	// Each share costs four operations on numbers no larger than these, and its part of a sort.
	words := total.Words() + whole.Words()
	for _, ratio := range ratios {
		for range 4 + bits.Len(uint(len(ratios)))/4 {
			if err := c.chargeWords(words+ratio.Words(), words+ratio.Words() > 0); err != nil {
				return nil, err
			}
		}
	}
	total = value.Round(total, places, value.HalfUp)
	perRatio, _ := value.Div(total, whole)
	parts, remainders, order := make([]value.Value, len(ratios)), make([]value.Value, len(ratios)), make([]int, len(ratios))
	for i, ratio := range ratios {
		exact := value.Mul(perRatio, ratio)
		parts[i] = value.Round(exact, places, value.Down)
		remainders[i] = value.Sub(exact, parts[i])
		order[i] = i
		total = value.Sub(total, parts[i])
	}
	slices.SortStableFunc(order, func(i, j int) int {
		larger, _ := value.Compare(remainders[j], remainders[i])
		return larger
	})
	for unit := value.Decimal(1, places); total.Sign() > 0; order = order[1:] {
		parts[order[0]] = value.Add(parts[order[0]], unit)
		total = value.Sub(total, unit)
	}
	return parts, nil
}
