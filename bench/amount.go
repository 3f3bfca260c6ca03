package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"
	"github.com/shopspring/decimal"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// amountRows is how many different lines the evaluators cycle through.
const amountRows = 1024

// getAmountInputs returns a line's quantity, price and discount in thousandths, cents and thousandths, as schema.sql stores them.
func getAmountInputs(i int) (qty, price, discount int64) {
	return int64(1+i%20) * 1000, int64(99 + i*37), int64(i%7) * 25
}

// inputRow gives a script its inputs, which is all that the line amount reads from a row.
type inputRow struct {
	builtin.Row
	inputs [3]value.Value
}

func (r *inputRow) Input(slot int) (value.Value, error) { return r.inputs[slot], nil }

// newSteelAmountFunc returns a function that computes line i on a pooled engine, as the service does.
func newSteelAmountFunc(lease *evaluator.Lease) (func(i int) (value.Value, error), error) {
	script, problems := vet.Check("(* $qty $price (- 1 $discount))", vet.Env{Names: vet.NewNames(builtin.Signatures()...)})
	if problems != nil {
		return nil, problems
	}
	program := evaluator.Compile(script)
	rows := make([]inputRow, amountRows)
	for i := range rows {
		qty, price, discount := getAmountInputs(i)
		rows[i].inputs = [3]value.Value{value.Decimal(qty, 3), value.Decimal(price, 2), value.Decimal(discount, 3)}
	}
	return func(i int) (value.Value, error) {
		v, err := lease.Run(program, &rows[i%amountRows])
		if err != nil {
			return v, err
		}
		return value.Round(v, 2, value.HalfUp), nil
	}, nil
}

// newExprAmountFunc is the same in expr's fastest form: compiled once, on one machine that is
// used again, with functions that need no reflection and inputs that are boxed beforehand.
func newExprAmountFunc() (func(i int) (decimal.Decimal, error), error) {
	lines := make([]map[string]any, amountRows)
	for i := range lines {
		qty, price, discount := getAmountInputs(i)
		lines[i] = map[string]any{"qty": decimal.New(qty, -3), "price": decimal.New(price, -2), "discount": decimal.New(discount, -3),
			"one": decimal.New(1000, -3)}
	}
	binary := func(name string, op func(a, b decimal.Decimal) decimal.Decimal) expr.Option {
		return expr.Function(name, func(args ...any) (any, error) {
			return op(args[0].(decimal.Decimal), args[1].(decimal.Decimal)), nil
		}, op)
	}
	program, err := expr.Compile("mul(mul(qty, price), sub(one, discount))", expr.Env(lines[0]),
		binary("mul", decimal.Decimal.Mul), binary("sub", decimal.Decimal.Sub))
	if err != nil {
		return nil, err
	}
	var machine vm.VM
	return func(i int) (decimal.Decimal, error) {
		v, err := machine.Run(program, lines[i%amountRows])
		if err != nil {
			return decimal.Zero, err
		}
		return v.(decimal.Decimal).Round(2), nil
	}, nil
}

func (p *pass) measureLineAmount(ctx context.Context) error {
	if p.build == p.baseline {
		return p.measureBaselineLineAmount(ctx)
	}
	lease, err := evaluator.NewPool().Lease(ctx)
	if err != nil {
		return err
	}
	defer lease.Release()
	computeSteel, err := newSteelAmountFunc(lease)
	if err != nil {
		return err
	}
	computeExpr, err := newExprAmountFunc()
	if err != nil {
		return err
	}
	if err := p.checkAmounts(ctx, computeSteel, computeExpr); err != nil {
		return err
	}
	nanos := measureMeanNanos(p.scaleCount(3_000_000), computeSteel)
	allocations := testing.AllocsPerRun(1, func() { measureMeanNanos(amountRows, computeSteel) }) / amountRows
	p.report(
		result{label: "Line amount, rounded", unit: "ns", value: nanos, target: atMost(100)},
		result{label: "Line amount, memory", unit: "allocations", value: allocations, target: atMost(0)})
	if p.includesPeers {
		p.report(result{label: "Line amount, throughput", unit: "million/s", value: 1000 / nanos,
			peer: "expr with shopspring/decimal", peerValue: 1000 / measureMeanNanos(p.scaleCount(500_000), computeExpr), target: atLeast(2)})
	}
	return nil
}

// lineAmountRowPattern matches the label, value and unit of a line-amount result in a printed table.
var lineAmountRowPattern = regexp.MustCompile(`(?m)^\| (Line amount, (?:rounded|memory)) \| ([\d.,]+) (\S+) \|`)

// measureBaselineLineAmount runs the baseline's own bench program, as only that can link the baseline's evaluator.
func (p *pass) measureBaselineLineAmount(ctx context.Context) error {
	directory := filepath.Join(p.build.sourceDirectory, "bench")
	usage, err := runCommand(exec.CommandContext(ctx, "go", "run", "-C", directory, ".", "-h"))
	if err != nil {
		return err
	}
	args := []string{"run", "-C", directory, ".", "-run", "^line-amount$", "-rounds", "1", "-scale", fmt.Sprint(p.scale)}
	if strings.Contains(usage, "-baseline") {
		args = append(args, "-baseline=")
	}
	table, err := runCommand(exec.CommandContext(ctx, "go", args...))
	if err != nil {
		return err
	}
	for _, match := range lineAmountRowPattern.FindAllStringSubmatch(table, -1) {
		number, err := strconv.ParseFloat(strings.ReplaceAll(match[2], ",", ""), 64)
		if err != nil {
			return err
		}
		p.report(result{label: match[1], unit: match[3], value: number})
	}
	if len(p.reported) == 0 {
		return fmt.Errorf("the bench program of %s printed no line-amount result:\n%s", p.build.name, getLastLines(table))
	}
	return nil
}

// checkAmounts compares both evaluators with PostgreSQL on every line.
func (b *bench) checkAmounts(ctx context.Context, computeSteel func(int) (value.Value, error), computeExpr func(int) (decimal.Decimal, error)) error {
	for i := range amountRows {
		qty, price, discount := getAmountInputs(i)
		expected, err := queryScalar[string](ctx, b.admin, "SELECT round($1::int * 0.001 * $2::int * 0.01 * (1 - $3::int * 0.001), 2)::text", qty, price, discount)
		if err != nil {
			return err
		}
		v, steelErr := computeSteel(i)
		d, exprErr := computeExpr(i)
		if err := errors.Join(steelErr, exprErr); err != nil {
			return err
		}
		if value.FormatFixed(v, 2) != expected || d.StringFixed(2) != expected {
			return fmt.Errorf("line %d: pgsteel gave %v, expr %v and plain SQL %s", i, v, d, expected)
		}
	}
	return nil
}

// measureMeanNanos returns the mean nanoseconds of n calls, whose results have been checked before.
func measureMeanNanos[T any](n int, compute func(int) (T, error)) float64 {
	start := time.Now()
	for i := range n {
		_, _ = compute(i)
	}
	return float64(time.Since(start).Nanoseconds()) / float64(n)
}
