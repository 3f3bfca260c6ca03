package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

func (p *program) evalCommand() *cli.Command {
	return &cli.Command{
		Name:      "eval",
		Usage:     "run a script and print its value, with no database",
		ArgsUsage: "EXPR",
		Description: `An EXPR of - is standard input. The VALUE of --var is a number, true, false, null, a date
such as 2024-02-29, an expression that starts with one of ( ' " #, or else text.

Examples:
  pgsteel eval '(/ 10 4)'
  pgsteel eval --var qty=3 --var price=19.99 '(* $qty $price)'`,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "var", KeepSpace: true, Usage: "give the column $NAME a value, as `NAME=VALUE`"},
			configFlag(),
			jsonFlag(),
		},
		Action: p.runEval,
	}
}

func (p *program) runEval(c *cli.Context) error {
	script := scriptSource{"<expr>", c.Args().First()}
	if script.text == "-" {
		var err error
		script, err = p.readScript(c, "-")
		if err != nil {
			return err
		}
	}
	plugins, names, err := p.openPlugins(c)
	if err != nil {
		return err
	}
	defer plugins.Close()
	row := &evalRow{CallBatcher: plugins.NewCallBatcher(), names: names, vars: map[string]value.Value{}}
	for _, given := range c.StringSlice("var") {
		if err := row.defineVariable(c.Context, given); err != nil {
			return err
		}
	}
	result, problems := row.evaluateScript(c.Context, script.text)
	if problems != nil {
		p.printReport(c, map[string]any{"ok": false, "problems": problems}, func() { p.err.printProblems(script, problems) })
		return errCheckFailed
	}
	p.printReport(c, map[string]any{"ok": true, "value": result.String(), "type": result.TypeName(), "postings": row.postings}, func() {
		p.out.printLine("%s", result)
		for _, posting := range row.postings {
			p.err.printLine("would post %s to account %s", posting.Amount, posting.Account)
		}
	})
	return nil
}

// evalRow implements builtin.Row without a table: its columns come from --var, and its postings are only listed.
type evalRow struct {
	*plugin.CallBatcher
	names *vet.Names
	vars  map[string]value.Value

	inputs   []vet.Input
	postings []evalPosting
}

type evalPosting struct {
	Account string `json:"account"`
	Amount  string `json:"amount"`
}

var isoDatePattern = lazyregexp.New(`^\d{4}-\d\d-\d\d$`)

// defineVariable parses one --var.
func (r *evalRow) defineVariable(ctx context.Context, given string) error {
	name, text, ok := strings.Cut(given, "=")
	name = strings.TrimPrefix(name, "$")
	if !ok || name == "" {
		return usagef("--var takes NAME=VALUE, such as qty=3")
	}
	_, isNumber := value.ParseNumber(text)
	switch {
	case strings.EqualFold(text, "null") || text == "sql-null":
		text = "sql-null"
	case text == "true" || text == "false":
		text = "#" + text
	case isoDatePattern().MatchString(text):
		text = `(to-date "` + text + `")`
	case !isNumber && strings.IndexAny(text, `('"#`) != 0:
		r.vars[name] = value.String(text)
		return nil
	}
	v, problems := r.evaluateScript(ctx, text)
	if problems != nil {
		return usagef("--var %s: %s; for text, put it in double quotes", name, problems[0].Message)
	}
	r.vars[name] = v
	return nil
}

// evaluateScript vets and evaluates a script. A failure to evaluate is a problem of the stage "run".
func (r *evalRow) evaluateScript(ctx context.Context, script string) (value.Value, vet.Problems) {
	// Each call to a plugin has a deadline of its own, which ends the wait long before this.
	const flushTimeout = time.Hour
	// Running the script shows a type error with the values that cause it.
	expr, problems := vet.Check(script, vet.Env{Names: r.names, Types: builtin.Types(), AllowsTypeErrors: true})
	if problems != nil {
		return value.Null, problems
	}
	program := evaluator.Compile(expr)
	engine := evaluator.NewUnpooledLease()
	defer engine.Release()
	for {
		r.inputs, r.postings = expr.Inputs, []evalPosting{}
		result, err := engine.Run(program, r)
		failure, failed := errors.AsType[*evaluator.Error](err)
		if !failed {
			return result, nil
		}
		if !errors.Is(err, plugin.ErrPending) || !r.Flush(ctx, flushTimeout) {
			return value.Null, vet.Problems{{Stage: "run", Line: failure.Line, Col: failure.Col, Message: failure.Message}}
		}
	}
}

func (r *evalRow) Input(slot int) (value.Value, error) {
	name := r.inputs[slot].Name
	v, ok := r.vars[name]
	if ok {
		return v, nil
	}
	if pasted := syntax.FindConfusable(syntax.Start(), name); pasted != nil {
		return v, fmt.Errorf("%s has no value: %s; %s", syntax.FormatForMessage(name), pasted.Message, pasted.Hint)
	}
	return v, fmt.Errorf("%s has no value; give it one with --var '%[1]s=VALUE'", name)
}

func (*evalRow) Today(zone *time.Location) value.Value { return value.DateOf(time.Now().In(zone)) }

func (*evalRow) Balance(_, _ string) (value.Value, error) {
	return value.Null, errors.New(`eval has no ledger to read; use "pgsteel try"`)
}

func (r *evalRow) Post(account, _ string, amount, _ value.Value) error {
	r.postings = append(r.postings, evalPosting{account, amount.String()})
	return nil
}
