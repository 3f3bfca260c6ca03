package cmd

import (
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/vet"
)

func (p *program) vetCommand() *cli.Command {
	return &cli.Command{
		Name:      "vet",
		Usage:     "check scripts, with no database",
		ArgsUsage: "FILE...",
		Description: `Runs every check that needs no table. A FILE of - is standard input. Any column name
passes here, with any type; steel.vet checks those too.

Examples:
  pgsteel vet net.scm
  echo '(* $qty $price)' | pgsteel vet -`,
		Flags:  []cli.Flag{configFlag(), jsonFlag()},
		Action: p.runVet,
	}
}

func (p *program) runVet(c *cli.Context) error {
	plugins, names, err := p.openPlugins(c)
	if err != nil {
		return err
	}
	defer plugins.Close()
	type fileProblem struct {
		File string `json:"file"`
		vet.Problem
	}
	all := []fileProblem{}
	for _, path := range c.Args().Slice() {
		script, err := p.readScript(c, path)
		if err != nil {
			return err
		}
		_, problems := vet.Check(script.text, vet.Env{Names: names, Types: builtin.Types()})
		for _, problem := range problems {
			all = append(all, fileProblem{script.name, problem})
		}
		switch {
		case c.Bool("json"):
		case problems == nil:
			p.out.printLine("%s: ok", script.name)
		default:
			p.err.printProblems(script, problems)
		}
	}
	p.printReport(c, map[string]any{"ok": len(all) == 0, "problems": all}, func() {})
	return exitErrorUnless(len(all) == 0)
}
