package evaluator

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// getNames allows the builtins, and a plugin's function "echo".
var getNames = sync.OnceValue(func() *vet.Names {
	return vet.NewNames(append(builtin.Signatures(), vet.Signature{Name: "echo", MinArgs: 1, MaxArgs: 1, Plugin: true})...)
})

// fakeRow returns inputs by slot, and logs postings and plugin calls.
type fakeRow struct {
	inputs  []value.Value
	onInput func(slot int) (value.Value, error)
	err     error // returned by Balance, Post and Call
	log     []string
}

func (r *fakeRow) Input(slot int) (value.Value, error) {
	if r.onInput != nil {
		return r.onInput(slot)
	}
	if slot >= len(r.inputs) {
		return value.Null, nil
	}
	return r.inputs[slot], nil
}

func (r *fakeRow) Today(zone *time.Location) value.Value {
	return value.DateOf(time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC).In(zone))
}

func (r *fakeRow) Balance(_, _ string) (value.Value, error) { return value.Int(0), r.err }

func (r *fakeRow) Post(account, _ string, amount, _ value.Value) error {
	r.log = append(r.log, fmt.Sprint(account, " ", amount))
	return r.err
}

func (r *fakeRow) Call(function string, args []value.Value) (value.Value, error) {
	r.log = append(r.log, function)
	return args[0], r.err
}

// vetForRun vets a script but allows type errors, since the evaluator must report those too.
func vetForRun(script string) (*vet.Expr, vet.Problems) {
	return vet.Check(script, vet.Env{Names: getNames(), Types: builtin.Types(), AllowsTypeErrors: true})
}

func mustCompile(t testing.TB, script string) *Program {
	t.Helper()
	expr, problems := vetForRun(script)
	if problems != nil {
		t.Fatalf("%.200s: %v", script, problems)
	}
	return Compile(expr)
}

// formatResult formats the value of a run, or the position and message of its error.
func formatResult(v value.Value, err error) string {
	if runErr, ok := errors.AsType[*Error](err); ok {
		return fmt.Sprintf("error %d:%d %s", runErr.Line, runErr.Col, runErr.Message)
	}
	if problems, ok := errors.AsType[vet.Problems](err); ok {
		return "refused: " + problems.Error()
	}
	return v.String()
}

// eval vets and runs a script whose inputs are all NULL.
func eval(script string) (value.Value, error) {
	expr, problems := vetForRun(script)
	if problems != nil {
		return value.Null, problems
	}
	return NewUnpooledLease().Run(Compile(expr), &fakeRow{})
}

func expectResult(t *testing.T, l *Lease, script string, r *fakeRow, expected string) {
	t.Helper()
	if v, err := l.Run(mustCompile(t, script), r); err != nil || v.String() != expected {
		t.Errorf("%s returned %v, %v; expected %s", script, v, err, expected)
	}
}
