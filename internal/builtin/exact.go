package builtin

import (
	"fmt"

	"github.com/pgsteel/pgsteel/internal/value"
)

// This file holds the exact operations on numbers. Each charges for big operands first.

// maxPlaces is the largest scale of PostgreSQL's numeric.
const maxPlaces = 16383

// An operator combines two numbers.
type operator func(c *Context, a, b value.Value) (value.Value, error)

// chargeWords charges for multiplying or dividing operands with a total size of words. If reduces is
// true it adds the far higher cost of a greatest common divisor.
func (c *Context) chargeWords(words int64, reduces bool) error {
	words = min(words, MaxSteps) + 2
	if reduces {
		return c.chargeNumber(words, 100+30*words+words*words/6)
	}
	return c.chargeNumber(words, words*words/32)
}

// chargeNumber charges for a big result, and for the steps of its arithmetic that are not linear.
func (c *Context) chargeNumber(words, steps int64) error {
	if err := c.ChargeSteps(60 + 6*words + steps); err != nil {
		return err
	}
	return c.Allocate(64 + 8*words)
}

// applyExactOp tries the small form of an operation, and otherwise charges for and applies the big form.
func (c *Context) applyExactOp(a, b value.Value, small func(a, b value.Value) (value.Value, bool), big func(a, b value.Value) value.Value) (value.Value, error) {
	reduces := a.IsFraction() || b.IsFraction()
	if v, ok := small(a, b); ok {
		if reduces {
			return v, c.ChargeSteps(10)
		}
		return v, nil
	}
	if err := c.chargeWords(a.Words()+b.Words(), reduces); err != nil {
		return value.Null, err
	}
	return big(a, b), nil
}

func (c *Context) add(a, b value.Value) (value.Value, error) {
	return c.applyExactOp(a, b, value.AddSmall, value.Add)
}

func (c *Context) sub(a, b value.Value) (value.Value, error) {
	return c.applyExactOp(a, b, value.SubSmall, value.Sub)
}

func (c *Context) mul(a, b value.Value) (value.Value, error) {
	if a.Words()+b.Words() == 0 || a.IsFraction() || b.IsFraction() {
		return c.applyExactOp(a, b, value.MulSmall, value.Mul)
	}
	// Decimals need no aligning here, so a long one times a short one is cheap.
	if err := c.chargeNumber(a.Words()+b.Words()+2, a.Words()*b.Words()/4); err != nil {
		return value.Null, err
	}
	return value.Mul(a, b), nil
}

func (c *Context) div(a, b value.Value) (value.Value, error) {
	if v, ok := value.DivSmall(a, b); ok {
		return v, c.ChargeSteps(10)
	}
	if err := c.chargeWords(a.Words()+b.Words(), true); err != nil {
		return value.Null, err
	}
	return value.Div(a, b)
}

func (c *Context) abs(n value.Value) (value.Value, error) {
	if n.Sign() < 0 {
		return c.sub(value.Int(0), n)
	}
	return n, nil
}

func (c *Context) round(n value.Value, places int, mode value.Rounding) (value.Value, error) {
	if rounded, ok := value.RoundSmall(n, places, mode); ok {
		return rounded, nil
	}
	if err := c.chargeWords(2*(n.Words()+int64(max(places, -places)/18)), false); err != nil {
		return value.Null, err
	}
	return value.Round(n, places, mode), nil
}

// canonicalize converts a fraction with a terminating expansion to a decimal. It returns any other
// number unchanged.
func (c *Context) canonicalize(n value.Value) (value.Value, error) {
	if !n.IsFraction() {
		return n, nil
	}
	if words := n.Words(); words > 0 {
		if err := c.chargeWords(words, false); err != nil {
			return value.Null, err
		}
	}
	if places, terminates := value.FractionPlaces(n); terminates {
		return c.round(n, places, value.Down)
	}
	return n, nil
}

// toDecimal is canonicalize, but rounds a non-terminating fraction to 28 significant digits.
func (c *Context) toDecimal(n value.Value) (value.Value, error) {
	n, err := c.canonicalize(n)
	if err != nil || !n.IsFraction() {
		return n, err
	}
	if err := c.chargeWords(n.Words(), true); err != nil {
		return value.Null, err
	}
	return value.RoundSignificant(n, value.Precision), nil
}

// compare orders two values of one type.
func (c *Context) compare(a, b value.Value) (int, error) {
	if words := a.Amount().Words() + b.Amount().Words(); words > 0 {
		if err := c.chargeWords(words, false); err != nil {
			return 0, err
		}
	}
	return value.Compare(a, b)
}

// fold combines start with each of rest in turn.
func (c *Context) fold(op operator, start value.Value, rest []value.Value) (_ value.Value, err error) {
	for _, n := range rest {
		start, err = op(c, start, n)
		if err != nil {
			return value.Null, err
		}
	}
	return start, nil
}

// asPlaces converts v to a count of decimal places from minPlaces to maxPlaces.
func asPlaces(v value.Value, minPlaces int64) (int, error) {
	n, ok := v.Int64()
	if !ok || n < minPlaces || n > maxPlaces {
		return 0, fmt.Errorf("places must be from %d to %d, got %s", minPlaces, maxPlaces, v.Preview())
	}
	return int(n), nil
}

// parseNumber charges for and calls value.ParseNumberRadix.
func (c *Context) parseNumber(text string, radix int) (value.Value, error) {
	if err := c.ChargeSteps(10 + int64(len(text))); err != nil {
		return value.Null, err
	}
	if words, isFraction := value.ParsedWords(text); words > 0 {
		if err := c.chargeWords(words, isFraction); err != nil {
			return value.Null, err
		}
	}
	return value.ParseNumberRadix(text, radix)
}
