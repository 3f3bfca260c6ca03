package builtin_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/value"
)

func callBuiltin(name string, args ...value.Value) (value.Value, error) {
	return builtin.Lookup(name).Call(&builtin.Context{Row: &fakeRow{}}, args)
}

func mustCall(t *testing.T, name string, args ...value.Value) value.Value {
	t.Helper()
	v, err := callBuiltin(name, args...)
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return v
}

func TestNamesAreDefinedOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, sig := range builtin.Signatures() {
		if seen[sig.Name] {
			t.Errorf("%s is defined twice", sig.Name)
		}
		seen[sig.Name] = true
	}
}

// TestEdgeCaseArguments calls every builtin with boundary values of every type. None may panic, or
// modify or retain its arguments.
func TestEdgeCaseArguments(t *testing.T) {
	pool, err := runScript(`(list sql-null void #f 0 1 2 -1 0.5 -2/3 9223372036854775807 -9223372036854775808 2147483647 1e40 1e-40
		"" "é" "1.5" "EUR" "UTC" "%Y" "day" #\a 'up #:at '() '(1 2) (cons "a" '("b")) '((1 . 2)) '(1 . 2) #() #(#\a)
		(hash) (hash 1 2) (hashset 1) list < (money-new -1/3 "EUR") (money-new 0 "JPY") (today) (make-date 294276 12 31)
		(make-timestamp -4713 1 1 0 0 0) (to-timestamptz (today))
		(make-time 24 0 0) (make-range 0 0) (make-range 1/3 sql-null) (make-range sql-null (today) "[]") (make-interval -2147483648 2147483647 -9223372036854))`, &fakeRow{})
	if err != nil {
		t.Fatal(err)
	}
	random, values := rand.New(rand.NewPCG(1, 2)), pool.Items()
	for _, sig := range builtin.Signatures() {
		for range 3000 {
			args := make([]value.Value, max(0, sig.MinArgs+random.IntN(4)-1))
			for i := range args {
				args[i] = values[random.IntN(len(values))]
			}
			borrowed := slices.Clone(args)
			v, _ := callBuiltin(sig.Name, borrowed...)
			printed := v.String()
			changed := !slices.EqualFunc(args, borrowed, value.Identical)
			clear(borrowed)
			if changed || v.String() != printed {
				t.Fatalf("%s changes or keeps its arguments %v", sig.Name, args)
			}
		}
	}
}

func TestIntegerDivisionAgreesWithBigInt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	integer := func() *big.Int {
		n := big.NewInt((random.Int64()>>random.IntN(63) | 1) * int64(2*random.IntN(2)-1))
		return n.Lsh(n, uint(random.IntN(2)*random.IntN(70)))
	}
	for range 5000 {
		n, d := integer(), integer()
		ratio := new(big.Rat).SetFrac(n, d)
		for name, q := range map[string]*big.Int{
			"truncate/": new(big.Int).Quo(n, d), "euclidean/": new(big.Int).Div(n, d), "floor/": new(big.Int).Div(ratio.Num(), ratio.Denom()),
		} {
			expected := "(" + q.String() + " " + new(big.Int).Sub(n, new(big.Int).Mul(q, d)).String() + ")"
			if got := mustCall(t, name, value.BigDecimal(n, 0), value.BigDecimal(d, 0)); got.String() != expected {
				t.Fatalf("(%s %v %v) returned %v, expected %s", name, n, d, got, expected)
			}
		}
	}
}

func TestAllocatedSharesSumToTheAmount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		cents, whole := random.Int64N(200_000)-100_000, int64(1)
		ratios := []value.Value{value.Int(1)}
		for range random.IntN(12) {
			ratio := random.Int64N(50)
			ratios = append(ratios, value.Int(ratio))
			whole += ratio
		}
		left := cents
		for i, share := range mustCall(t, "money-allocate", value.Money(value.Decimal(cents, 2), "EUR"), value.List(ratios)).Items() {
			got, isWhole := value.Mul(share.Amount(), value.Int(100)).Int64()
			ratio, _ := ratios[i].Int64()
			if deviation := got*whole - cents*ratio; !isWhole || max(deviation, -deviation) >= whole {
				t.Fatalf("%d cents by %v: share %d is %v", cents, ratios, i, share)
			}
			left -= got
		}
		if left != 0 {
			t.Fatalf("%d cents by %v leave %d", cents, ratios, left)
		}
	}
}
