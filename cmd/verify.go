package cmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/internal/verify"
)

func (p *program) verifyCommand() *cli.Command {
	return &cli.Command{
		Name:  "verify",
		Usage: "check every computed column, row state and balance",
		Description: `It covers the tables of the role, writes nothing unless told to repair, and is safe
under load. The exit status is 1 if a script is broken, or if anything is wrong or is
left wrong by the repair.

Examples:
  pgsteel verify
  pgsteel verify --repair --config pgsteel.yaml`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "repair", Usage: "recompute the tables that have faults, and verify again", DisableDefaultText: true},
			&cli.DurationFlag{Name: "settle", Value: time.Minute, Usage: "give the service at most `DURATION` to catch up with rows that differ"},
			configFlag(),
			jsonFlag(),
		},
		Action: p.withOwnerConnection(p.runVerify),
	}
}

func (p *program) runVerify(c *cli.Context, conn *pgx.Conn) error {
	if c.Duration("settle") <= 0 {
		return usagef("--settle must be positive, such as 30s")
	}
	plugins, _, err := p.openPlugins(c)
	if err != nil {
		return err
	}
	defer plugins.Close()
	opts := verify.Options{Plugins: plugins, Repair: c.Bool("repair"), CatchUpTimeout: c.Duration("settle")}
	if isTerminal(p.err.w) {
		opts.Progress = newProgressReporter(&terminalRenderer{out: p.err})
	}
	v, err := verify.Run(c.Context, conn.Config(), opts)
	if err != nil {
		return err
	}
	if v.ScriptCount+len(v.Unchecked) == 0 {
		if hidden, err := admin.ListHiddenOwners(c.Context, conn); err != nil {
			return err
		} else if len(hidden) > 0 {
			return fmt.Errorf("this role owns no table with scripts, so nothing was verified; connect as %s", strings.Join(hidden, " or "))
		}
	}
	p.printReport(c, v, func() { p.out.printVerification(v) })
	return exitErrorUnless(v.OK)
}

// newProgressReporter returns a callback that draws the progress of work that lasts longer than redrawInterval.
func newProgressReporter(display *terminalRenderer) func(stage string, done float64) {
	const redrawInterval = 250 * time.Millisecond
	var m progressBar
	next := time.Now().Add(redrawInterval)
	return func(stage string, done float64) {
		now := time.Now()
		if bar := m.render(now, done); done >= 0 {
			stage += " " + bar
		}
		if now.After(next) || done < 0 {
			display.drawFrame(stage)
			next = now.Add(redrawInterval)
		}
	}
}

func (p *printer) printVerification(v *verify.Result) {
	p.printAuditReport(&v.Report)
	if !v.ServiceRunning {
		p.printLine("No service is running, so a row that differs may only be behind.")
	}
	if v.FingerprintMismatch {
		p.printLine("The service last ran other scripts or plugins than these. If it has plugins, pass its --config.")
	}
	switch tables := strings.Join(v.Recomputed, ", "); {
	case v.After != nil:
		p.printLine("")
		p.printLine("Recomputed %s.", tables)
		p.printAuditReport(v.After)
	case tables != "":
		p.printLine("The next service will recompute %s.", tables)
	case len(v.TablesToRepair) > 0:
		p.printLine(`"pgsteel verify --repair" fixes this.`)
	}
}

func (p *printer) printAuditReport(r *verify.Report) {
	outcome := "nothing is wrong"
	if len(r.Broken) > 0 {
		outcome = formatCount(int64(len(r.Broken)), "broken script")
	}
	if r.DiscrepancyCount > 0 {
		rows := [][]string{{"KIND", "TABLE", "KEY", "NAME", "FAULT"}}
		for _, f := range r.Discrepancies {
			rows = append(rows, []string{f.Kind, f.Table, string(f.Key), f.Name, f.Message})
		}
		p.printTable(rows)
		p.printLine("")
		outcome = formatCount(r.DiscrepancyCount, "fault")
		if r.DiscrepancyCount > int64(len(r.Discrepancies)) {
			outcome = fmt.Sprintf("at least %s, of which %d are shown", outcome, len(r.Discrepancies))
		}
	}
	p.printLine("Checked %s on %s: %s.", formatCount(int64(r.ScriptCount), "script"), formatCount(r.RowCount, "row"), outcome)
	if r.FrozenRowCount > 0 {
		p.printLine("Frozen: %s, checked against the recorded values.", formatCount(r.FrozenRowCount, "row"))
	}
	for _, skipped := range []struct {
		rows   int64
		reason string
	}{{r.UnstableRowCount, "that kept changing during the check"}, {r.RejectedRowCount, "with results that cannot be written; see steel.errors"}} {
		if skipped.rows > 0 {
			p.printLine("Skipped: %s %s.", formatCount(skipped.rows, "row"), skipped.reason)
		}
	}
	for _, s := range r.Broken {
		p.printLine("Broken: %s: %s", s.Script, s.Reason)
	}
	for _, s := range r.Unchecked {
		p.printLine("Skipped: %s (%s).", s.Script, s.Reason)
	}
}

func formatCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
