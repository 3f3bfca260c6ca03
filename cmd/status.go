package cmd

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
)

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show the health of the service and of each script",
		Description: `The exit status is 1 if no service is running or a script is broken.

Examples:
  pgsteel status
  pgsteel status --watch`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "keep showing it until Ctrl-C", DisableDefaultText: true},
			&cli.DurationFlag{Name: "interval", Value: time.Second, Usage: "leave `DURATION` between samples"},
			configFlag(),
			jsonFlag(),
		},
		Action: p.withOwnerConnection(p.runStatus),
	}
}

func (p *program) runStatus(c *cli.Context, conn *pgx.Conn) error {
	if c.Duration("interval") <= 0 {
		return usagef("--interval must be positive, such as 2s")
	}
	if c.Bool("watch") {
		return ignoreIfCancelled(c.Context, p.watchStatus(c, conn))
	}
	view := statusView{}
	s, err := admin.ReadStatus(c.Context, conn)
	if err == nil && s.ServiceRunning && s.Backfilling > 0 && !c.Bool("json") {
		// An estimate needs two samples.
		view.render(s, time.Now())
		err = sleepContext(c.Context, c.Duration("interval"))
		if err == nil {
			s, err = admin.ReadStatus(c.Context, conn)
		}
	}
	if err != nil {
		return err
	}
	p.printReport(c, s, func() { p.out.printText(view.render(s, time.Now())) })
	return exitErrorUnless(s.ServiceRunning && s.Broken == 0)
}

func (p *program) watchStatus(c *cli.Context, conn *pgx.Conn) error {
	view, display := statusView{}, terminalRenderer{out: p.out}
	for p.out.writeErr == nil {
		s, err := admin.ReadStatus(c.Context, conn)
		switch {
		case err != nil:
			return err
		case c.Bool("json"):
			p.out.printJSON(s, "")
		default:
			display.drawFrame(view.render(s, time.Now()))
		}
		if err := sleepContext(c.Context, c.Duration("interval")); err != nil {
			return err
		}
	}
	return p.out.writeErr
}

func sleepContext(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// statusView holds the progress bar of each backfill, by the script's version.
type statusView map[int]*progressBar

func (v statusView) render(s admin.Status, now time.Time) string {
	state, lag, retained := `not running; start it with "pgsteel run"`, "no slot", "no slot"
	if s.ServiceRunning {
		state = "running"
	}
	if s.LagBytes != nil {
		lag = formatByteSize(*s.LagBytes)
	}
	if s.LagSeconds != nil {
		lag += fmt.Sprintf(", %.1f s", *s.LagSeconds)
	}
	if s.RetainedBytes != nil {
		retained = formatByteSize(*s.RetainedBytes)
	} else if s.LagBytes != nil {
		retained = "the slot is lost"
	}
	partial := "no"
	if s.IsPartial {
		partial = "yes; results may show only part of a transaction"
	}
	var text strings.Builder
	out := &printer{w: &text}
	out.printTable([][]string{
		{"database", s.Database},
		{"service", state},
		{"lag", lag},
		{"WAL retained", retained},
		{"rows pending", strconv.FormatInt(s.Pending, 10)},
		{"partial", partial},
		{"row errors", strconv.FormatInt(s.Errors, 10)},
	})
	out.printLine("")
	if len(s.Scripts) == 0 {
		out.printLine("No script is registered on this role's tables.")
		return text.String()
	}
	rows := [][]string{{"TABLE", "NAME", "KIND", "STATE", "ERRORS", "DETAIL"}}
	for _, script := range s.Scripts {
		rows = append(rows, []string{script.Table, script.Name, script.Kind, script.State, strconv.FormatInt(script.Errors, 10), v.formatDetail(script, now)})
	}
	out.printTable(rows)
	return text.String()
}

func (v statusView) formatDetail(script admin.ScriptStatus, now time.Time) string {
	if script.State != "backfilling" {
		delete(v, script.Version)
		return cmp.Or(script.Reason, script.Error)
	}
	if v[script.Version] == nil {
		v[script.Version] = &progressBar{}
	}
	return strings.TrimSpace(v[script.Version].render(now, script.Progress) + "  " + script.Reason)
}
