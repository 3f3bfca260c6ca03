package cmd

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/plugin"
)

func (p *program) explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		Usage:     "show why a cell has its value",
		ArgsUsage: "TABLE COLUMN KEY",
		Description: `Shows a cell's script, its stored and computed value, each input with the row that it is
from, and the row's ledger entries. COLUMN may name a posting script. KEY is the primary
key: one value, its parts with commas between them, or a JSON object.

Examples:
  pgsteel explain orders total 7
  pgsteel explain stock on_hand 3,north
  pgsteel explain stock on_hand '{"product_id": 3, "warehouse": "north"}'`,
		Flags:  []cli.Flag{showFlag("ledger entries, and child rows of each aggregate"), configFlag(), jsonFlag()},
		Action: p.withInspection(p.runExplain),
	}
}

func (p *program) runExplain(c *cli.Context, conn *pgx.Conn, plugins *plugin.Set) error {
	cell := inspect.Cell{Table: c.Args().Get(0), Name: c.Args().Get(1), Key: c.Args().Get(2)}
	e, err := inspect.Explain(c.Context, conn, cell, getRowCountFlag(c, "show"), plugins)
	if err != nil {
		return err
	}
	p.printReport(c, e, func() {
		script := scriptSource{e.Table + "." + e.Name, strings.TrimSpace(strings.ReplaceAll(e.Script, "\r\n", "\n"))}
		p.out.printLine("%s of row %s", script.name, e.RowKey)
		p.out.printLine("")
		p.out.printText("  " + strings.ReplaceAll(script.text, "\n", "\n  "))
		p.out.printLine("")
		p.out.printTable(buildCellRows(e))
		if e.Error != nil {
			p.out.printLine("")
			p.out.printFailure(scriptSource{script.name, e.Script}, e.Error)
		}
		p.out.printSection(buildInputRows(e))
		p.out.printSection(buildEntryRows(e))
		if hidden := e.EntryCount - int64(len(e.Entries)); hidden > 0 {
			p.out.printLine("and %s", pluralize(hidden, "earlier entry", "earlier entries"))
		}
	})
	return nil
}

// printSection prints a table after a blank line, unless it has only its header.
func (p *printer) printSection(rows [][]string) {
	if len(rows) > 1 {
		p.printLine("")
		p.printTable(rows)
	}
}

func buildCellRows(e *inspect.Explanation) (rows [][]string) {
	add := func(label, text string) { rows = append(rows, []string{label, text}) }
	if e.Kind == script.KindColumn {
		add("Stored", truncateText(e.Stored.String(), 1000))
	}
	switch {
	case e.Error != nil:
		add("Computed", "error")
	case e.Differs && !e.Frozen && e.RecordedError == nil && e.State == script.Live:
		add("Computed", truncateText(e.Computed.String(), 1000)+" (differs: the service is behind or stopped; see pgsteel status)")
	default:
		add("Computed", truncateText(e.Computed.String(), 1000))
	}
	if len(e.Postings) > 0 {
		add("Posts", formatPostings(e.Postings))
	}
	if e.Frozen {
		add("Frozen", "yes, so it is left as it is while this holds: "+*e.FrozenWhen)
	} else if e.FrozenWhen != nil {
		add("Frozen", "not until "+*e.FrozenWhen)
	}
	if e.RecordedError != nil {
		add("In steel.errors", *e.RecordedError)
	}
	if e.State != script.Live {
		add("Script", strings.TrimSuffix(e.State+": "+e.Reason, ": "))
	}
	return rows
}

func formatValueOrError(v inspect.FormattedValue, failure string) string {
	if failure != "" {
		return truncateText("error: "+failure, 100)
	}
	return formatCell(v)
}

func buildInputRows(e *inspect.Explanation) [][]string {
	rows := [][]string{{"INPUT", "VALUE", "FROM"}}
	for _, in := range e.Inputs {
		from := fmt.Sprintf("%s %s", in.Table, in.RowKey)
		switch {
		case in.Aggregate != "":
			from = pluralize(in.ChildCount, "row", "rows") + " of " + in.Table
		case in.RowKey == nil:
			from = "no row of " + in.Table
		case in.Computed:
			from += ", computed"
		}
		rows = append(append(rows, []string{in.Name, formatValueOrError(in.Value, in.Error), from}), buildChildRows(in)...)
	}
	for _, b := range e.Balances {
		rows = append(rows, []string{"balance of " + b.Account, b.Amount, "ledger " + b.Profile})
	}
	return rows
}

func buildChildRows(in inspect.Input) (rows [][]string) {
	hidden := in.ChildCount - int64(len(in.Children))
	for i, child := range in.Children {
		prefix, _ := getTreePrefixes(i == len(in.Children)-1 && hidden == 0)
		contribution := formatValueOrError(child.Value, child.Error)
		from := fmt.Sprintf("%s %s", in.Table, child.RowKey)
		if child.Error == "" && (in.Aggregate == rollup.Rows || in.Aggregate == rollup.Exists) {
			contribution = ""
		}
		if child.Group != "" {
			prefix += "group " + formatCell(child.Group)
		}
		rows = append(rows, []string{prefix, contribution, from})
	}
	if hidden > 0 && len(rows) > 0 {
		prefix, _ := getTreePrefixes(true)
		rows = append(rows, []string{prefix, "", fmt.Sprintf("and %d more", hidden)})
	}
	return rows
}

func buildEntryRows(e *inspect.Explanation) [][]string {
	rows := [][]string{{"ENTRY OF", "ACCOUNT", "DELTA", "REASON", "EFFECTIVE", "POSTED"}}
	for _, n := range e.Entries {
		rows = append(rows, []string{n.Name, n.Profile + "/" + n.Account, n.Delta, n.Reason, n.EffectiveAt, n.PostedAt})
	}
	return rows
}
