package value

import "fmt"

// The denominator of a sum of fractions is the least common multiple of theirs, so only fractions with
// small denominators are summed exactly.
const (
	maxSummedDenominator = 10_000
	summedDigits         = 40
)

// GetTypeClass says what v is a quantity of: "" for a number, the currency code for money, else the type's
// name. Values add and compare only within a type class.
func GetTypeClass(v Value) string {
	switch v.Kind() {
	case KindNumber:
		return ""
	case KindMoney:
		return v.Currency()
	}
	return v.TypeName()
}

// describeTypeClass is GetTypeClass for messages.
func describeTypeClass(v Value) string {
	if v.Kind() == KindMoney {
		return v.Currency() + " money"
	}
	return v.TypeName()
}

// Summable returns v as it is added to an aggregate state, or an error if it is not a number, money or
// an interval. A fraction whose denominator, without its factors 2 and 5, exceeds 10,000 is rounded to
// 40 significant digits.
func Summable(v Value) (Value, error) {
	switch v.Kind() {
	case KindInterval:
		if v.IsTimeOfDay() {
			return Interval(v.Interval()), nil
		}
		return v, nil
	case KindNumber, KindMoney:
		if amount := v.Amount(); amount.IsFraction() {
			if _, rest := splitDenominator(amount); rest > maxSummedDenominator {
				return v.withAmount(RoundSignificant(amount, summedDigits)), nil
			}
		}
		return v, nil
	}
	return Null, fmt.Errorf("cannot sum the %s %s: only numbers, money and intervals add up", v.TypeName(), v.Preview())
}

// withAmount returns the number n in the unit of v, a number or money.
func (v Value) withAmount(n Value) Value {
	if v.Kind() == KindMoney {
		return Money(n, v.Currency())
	}
	return n
}

// Sum adds two numbers, two intervals, or two amounts of one currency.
func Sum(a, b Value) (Value, error) {
	if a.Kind() == b.Kind() && a.Currency() == b.Currency() {
		switch a.Kind() {
		case KindNumber, KindMoney:
			return a.withAmount(Add(a.Amount(), b.Amount())), nil
		case KindInterval:
			return addIntervals(a, b)
		}
	}
	return Null, fmt.Errorf("cannot add %s and %s", describeTypeClass(a), describeTypeClass(b))
}

// Negate returns the opposite of a number, money or an interval, and anything else unchanged.
func Negate(v Value) Value {
	switch v.Kind() {
	case KindNumber, KindMoney:
		return v.withAmount(Sub(Int(0), v.Amount()))
	case KindInterval:
		months, days, micros := v.Interval()
		return Interval(-months, -days, -micros)
	}
	return v
}

// Mean divides a sum of numbers, money or intervals by the count n.
func Mean(sum Value, n int64) (Value, error) {
	reciprocal, err := Div(Int(1), Int(n))
	if err != nil {
		return Null, err
	}
	switch sum.Kind() {
	case KindNumber, KindMoney:
		return sum.withAmount(Mul(sum.Amount(), reciprocal)), nil
	case KindInterval:
		return DivideInterval(sum, Int(n))
	}
	return Null, fmt.Errorf("cannot average a %s: only numbers, money and intervals add up", sum.TypeName())
}
