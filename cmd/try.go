package cmd

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

func (p *program) tryCommand() *cli.Command {
	return &cli.Command{
		Name:      "try",
		Usage:     "preview a script on real rows, and write nothing",
		ArgsUsage: "TABLE FILE|-",
		Description: `Runs a script on the rows of a table, shows some, and counts those that would change or fail.
The service need not be running.

Examples:
  pgsteel try lines net.scm --column net
  echo '(* $qty $price)' | pgsteel try lines - --limit 100`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "column", Usage: "round the results as `COLUMN` would, and compare them with it"},
			&cli.StringFlag{Name: "profile", Usage: "use the ledger `PROFILE`, as steel.register would"},
			&cli.UintFlag{Name: "limit", Usage: "read only the first `N` rows", DefaultText: "all"},
			showFlag("rows"), configFlag(), jsonFlag(),
		},
		Action: p.withInspection(p.runTry),
	}
}

func showFlag(kind string) cli.Flag {
	return &cli.UintFlag{Name: "show", Value: 10, Usage: "list at most `N` " + kind}
}

// getRowCountFlag returns the value of a flag that is a number of rows.
func getRowCountFlag(c *cli.Context, flag string) int { return int(min(c.Uint(flag), 1<<31-1)) }

// withInspection is withOwnerConnection for an action that vets or runs scripts, and so needs the plugins.
func (p *program) withInspection(action func(*cli.Context, *pgx.Conn, *plugin.Set) error) cli.ActionFunc {
	return p.withOwnerConnection(func(c *cli.Context, conn *pgx.Conn) error {
		plugins, _, err := p.openPlugins(c)
		if err != nil {
			return err
		}
		defer plugins.Close()
		return action(c, conn, plugins)
	})
}

func (p *program) runTry(c *cli.Context, conn *pgx.Conn, plugins *plugin.Set) error {
	script, err := p.readScript(c, c.Args().Get(1))
	if err != nil {
		return err
	}
	draft := inspect.PreviewRequest{
		Table: c.Args().First(), Column: c.String("column"), Source: script.text, Profile: c.String("profile"),
		Limit: getRowCountFlag(c, "limit"), MaxSamples: getRowCountFlag(c, "show"),
	}
	preview, err := inspect.Try(c.Context, conn, draft, plugins)
	if err != nil {
		return err
	}
	p.printReport(c, preview, func() {
		if len(preview.Problems) > 0 {
			p.err.printRejection(script, preview.Problems)
			return
		}
		p.out.printSamples(preview, draft.Column != "")
		for _, g := range preview.Errors {
			p.out.printLine("%s, first %s:", pluralize(int64(g.Rows), "row fails", "rows fail"), g.RowKey)
			p.out.printFailure(script, &g.Failure)
			p.out.printLine("")
		}
		p.out.printLine("%s Nothing was written.", formatPreviewSummary(preview, draft.Column != ""))
	})
	return exitErrorUnless(len(preview.Problems) == 0)
}

// printRejection is printProblems for a list in which some have no position in the script.
func (p *printer) printRejection(s scriptSource, problems vet.Problems) {
	for _, problem := range problems {
		if problem.Line > 0 {
			p.printProblems(s, vet.Problems{problem})
			continue
		}
		p.printLine("pgsteel: %s", problem.Message)
		if problem.Hint != "" {
			p.printLine("hint: %s", problem.Hint)
		}
	}
}

// printFailure prints a row's error, with the script's line and a caret if it has a position.
func (p *printer) printFailure(s scriptSource, f *inspect.Failure) {
	if f.Line == 0 {
		p.printLine("%s: %s", s.name, f.Message)
		return
	}
	p.printProblems(s, vet.Problems{{Stage: "run", Line: f.Line, Col: f.Col, Message: f.Message}})
}

func (p *printer) printSamples(preview *inspect.Preview, hasColumn bool) {
	if len(preview.Samples) == 0 {
		return
	}
	rows := [][]string{{"ROW", "VALUE"}}
	if hasColumn {
		rows = [][]string{{"ROW", "OLD", "NEW", "OUTCOME"}}
	}
	if preview.Posting > 0 {
		rows[0] = append(rows[0], "POSTINGS")
	}
	for _, s := range preview.Samples {
		result := formatCell(s.New)
		if s.Error != nil {
			result = "error"
		}
		row := []string{string(s.RowKey), result}
		if hasColumn {
			row = []string{string(s.RowKey), formatCell(s.Old), result, s.Outcome}
		}
		if preview.Posting > 0 {
			row = append(row, truncateText(formatPostings(s.Postings), 100))
		}
		rows = append(rows, row)
	}
	p.printTable(rows)
	p.printLine("")
}

func formatPostings(postings []inspect.Amount) string {
	list := make([]string, len(postings))
	for i, p := range postings {
		list[i] = fmt.Sprintf("%s to %s/%s", p.Amount, p.Profile, p.Account)
		if p.At != "" {
			list[i] += " at " + p.At
		}
	}
	return strings.Join(list, ", ")
}

func formatPreviewSummary(preview *inspect.Preview, hasColumn bool) string {
	read := pluralize(int64(preview.Rows), "row", "rows")
	if !preview.Complete {
		read = "the first " + read
	}
	var counts []string
	if hasColumn {
		counts = append(counts, fmt.Sprint(preview.Changed, " would change"))
	}
	if preview.Posting > 0 {
		counts = append(counts, fmt.Sprint(preview.Posting, " would post"))
	}
	counts = append(counts, fmt.Sprint(preview.Failed, " would fail"))
	if preview.Frozen > 0 {
		counts = append(counts, pluralize(int64(preview.Frozen), "is frozen", "are frozen"))
	}
	return fmt.Sprintf("Of %s, %s.", read, strings.Join(counts, ", "))
}

func pluralize(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// formatCell truncates a value to the width of a table cell.
func formatCell(v inspect.FormattedValue) string { return truncateText(v.String(), 60) }

func truncateText(s string, width int) string {
	if runes := []rune(s); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return s
}
