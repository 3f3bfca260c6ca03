package value

import (
	"errors"
	"math/big"
	"strings"
	"testing"
)

// checkNumber compares v with expected. It also checks that v is in the small form if it fits, which
// Int64 and the stored form rely on.
func checkNumber(t *testing.T, v Value, expected *big.Rat, description ...any) {
	t.Helper()
	_, fits := v.Int64()
	if v.Rat().Cmp(expected) != 0 || v.Sign() != expected.Sign() || v.IsInteger() != expected.IsInt() || fits != (expected.IsInt() && expected.Num().IsInt64()) {
		t.Fatalf("%v returned %v, expected %v", description, v, expected)
	}
}

func TestArithmeticAgreesWithBigRat(t *testing.T) {
	ops := []struct {
		name     string
		small    func(a, b Value) (Value, bool)
		full     func(a, b Value) Value
		expected func(z, x, y *big.Rat) *big.Rat
	}{
		{"+", AddSmall, Add, (*big.Rat).Add},
		{"-", SubSmall, Sub, (*big.Rat).Sub},
		{"*", MulSmall, Mul, (*big.Rat).Mul},
		{"/", DivSmall, func(a, b Value) Value { v, _ := Div(a, b); return v }, (*big.Rat).Quo},
	}
	g, small := newSeededGenerator(), 0
	for range 30_000 {
		a, x := g.drawNumber()
		b, y := g.drawNumber()
		if order, err := Compare(a, b); order != x.Cmp(y) || err != nil || Equal(a, b) != (order == 0) {
			t.Fatalf("comparing %v with %v returned %d, %v", a, b, order, err)
		}
		for _, op := range ops {
			if op.name == "/" && y.Sign() == 0 {
				if _, err := Div(a, b); !errors.Is(err, ErrDivisionByZero) {
					t.Fatalf("%v / %v returned %v", a, b, err)
				}
				continue
			}
			expected := op.expected(new(big.Rat), x, y)
			checkNumber(t, op.full(a, b), expected, a, op.name, b)
			if v, ok := op.small(a, b); ok {
				small++
				checkNumber(t, v, expected, a, op.name, b)
			}
		}
	}
	if small < 10_000 {
		t.Errorf("only %d results took the small path", small)
	}
}

func TestSmallPathRejectsOtherKinds(t *testing.T) {
	g := newSeededGenerator()
	for range 1000 {
		other := g.drawValue(g.drawKind(), KindNumber)
		for _, op := range []func(a, b Value) (Value, bool){AddSmall, SubSmall, MulSmall, DivSmall} {
			_, left := op(other, Int(1))
			_, right := op(Int(1), other)
			_, compared := CompareSmall(other, other)
			if (left || right || compared) && other.Kind() != KindNumber {
				t.Fatalf("accepted %v as a number", other)
			}
		}
	}
}

// roundRat picks between the integers on either side of r.
func roundRat(r *big.Rat, mode Rounding) *big.Int {
	below := new(big.Int).Div(r.Num(), r.Denom())
	if r.IsInt() {
		return below
	}
	half := new(big.Rat).Sub(r, new(big.Rat).SetInt(below)).Cmp(big.NewRat(1, 2))
	positive := r.Sign() > 0
	above := map[Rounding]bool{
		HalfUp:   half > 0 || half == 0 && positive,
		HalfEven: half > 0 || half == 0 && below.Bit(0) == 1,
		HalfDown: half > 0 || half == 0 && !positive,
		Up:       positive, Down: !positive, Ceiling: true, Floor: false,
	}
	if above[mode] {
		below.Add(below, big.NewInt(1))
	}
	return below
}

func powerOfTen(n int) *big.Rat {
	r, _ := new(big.Rat).SetString("1e" + big.NewInt(int64(n)).String())
	return r
}

func TestRoundingAgreesWithBigRat(t *testing.T) {
	g := newSeededGenerator()
	for range 40_000 {
		v, r := g.drawNumber()
		places, mode := g.IntN(26)-4, Rounding(g.IntN(7))
		expected := new(big.Rat).SetInt(roundRat(new(big.Rat).Mul(r, powerOfTen(places)), mode))
		checkNumber(t, Round(v, places, mode), expected.Mul(expected, powerOfTen(-places)), "round", v, places, mode)
		checkNumber(t, Canonical(v), r, "canonical", v)
		if _, terminates := r.FloatPrec(); Canonical(v).IsFraction() == terminates {
			t.Fatalf("canonical %v returned %v", v, Canonical(v))
		}
		if e, size := Exponent(v), new(big.Rat).Abs(r); r.Sign() != 0 && (size.Cmp(powerOfTen(e)) < 0 || size.Cmp(powerOfTen(e+1)) >= 0) {
			t.Fatalf("the exponent of %v is not %d", v, e)
		}
	}
}

func TestPrintedNumbersRoundTrip(t *testing.T) {
	g := newSeededGenerator()
	for range 10_000 {
		v, expected := g.drawNumber()
		checkNumber(t, mustParseNumber(t, v.String()), expected, "reading", v)
		if got, ok := new(big.Rat).SetString(v.String()); !ok || got.Cmp(expected) != 0 {
			t.Fatalf("%v printed as %s", expected, v)
		}
	}
}

func TestParseNumber(t *testing.T) {
	for text, expected := range map[string]string{
		"+8": "8", "-6/8": "-3/4", ".5": "0.5", "5.": "5", "2e3": "2000", "25E-3": "0.025", "-0.0": "0", "010": "10",
		"#xfF": "255", "#b-101": "-5", "#o17/2": "15/2", "#d1.50": "1.5", "-9223372036854775808": "-9223372036854775808",
	} {
		if got := mustParseNumber(t, text).String(); got != expected {
			t.Errorf("%s read as %s, expected %s", text, got, expected)
		}
	}
	for expected, texts := range map[error][]string{
		ErrNotNumber:       {"", "+", ".", "1+", "1_000", "e3", "1e", "1.2.3", "--1", "1/-2", "1/2/3", "1.5/2", "#b2", "#e1", " 1", "0x10", "+inf.0"},
		ErrZeroDenominator: {"7/0"},
		ErrNumberTooLarge:  {"1e4097", "1e-99999999999999999999", strings.Repeat("9", maxNumberLength+1)},
	} {
		for _, text := range texts {
			if _, err := ParseNumberRadix(text, 10); !errors.Is(err, expected) {
				t.Errorf("%.30q returned %v, expected %v", text, err, expected)
			}
		}
	}
}

func TestToDecimal(t *testing.T) {
	for text, expected := range map[string]string{
		"2/3":        "0.6666666666666666666666666667",
		"-1000/7":    "-142.8571428571428571428571429",
		"1/30000":    "0.00003333333333333333333333333333",
		"1/33554432": "0.0000000298023223876953125",
	} {
		if got := ToDecimal(mustParseNumber(t, text)).String(); got != expected {
			t.Errorf("%s returned %s, expected %s", text, got, expected)
		}
	}
}

func TestSumAndMean(t *testing.T) {
	euros := Money(Int(3), "EUR")
	if sum, err := Sum(euros, Negate(Money(Decimal(5, 1), "EUR"))); err != nil || sum.String() != "2.50 EUR" {
		t.Errorf("the sum is %v, %v", sum, err)
	}
	for _, other := range []Value{Int(1), Money(Int(1), "USD"), String("1")} {
		if _, err := Sum(euros, other); err == nil || GetTypeClass(other) == GetTypeClass(euros) {
			t.Errorf("%v adds to euros", other)
		}
	}
	if mean, err := Mean(Interval(1, 0, 0), 4); err != nil || mean.String() != "7 days 12:00:00" {
		t.Errorf("the mean is %v, %v", mean, err)
	}
	for text, expected := range map[string]string{"1/3": "1/3", "1/10001": "0.00009999000099990000999900009999000099990001"} {
		if v, err := Summable(mustParseNumber(t, text)); err != nil || v.String() != expected {
			t.Errorf("%s is summed as %v, %v", text, v, err)
		}
	}
	if _, err := Summable(String("1")); err == nil {
		t.Error("a string is summable")
	}
}

func computeLineAmount(qty, price, discount Value) Value {
	return Round(Mul(Mul(qty, price), Sub(Int(1), discount)), 2, HalfUp)
}

func TestSmallArithmeticDoesNotAllocate(t *testing.T) {
	var v Value
	allocations := testing.AllocsPerRun(10, func() { v = computeLineAmount(Int(3), Decimal(1999, 2), Decimal(15, 2)) })
	if allocations != 0 || v.String() != "50.97" {
		t.Errorf("got %v with %v allocations", v, allocations)
	}
}

func BenchmarkLineAmount(b *testing.B) {
	for b.Loop() {
		computeLineAmount(Int(3), Decimal(1999, 2), Decimal(15, 2))
	}
}
