package cmd

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/service"
)

func (p *program) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check the server, the role and the tables",
		Description: `Connect as the service will. Each unmet requirement comes with the statement that
fixes it. The exit status is 1 if one is fatal, that is, if the service would not start.

Examples:
  pgsteel doctor --dsn postgres://pgsteel@localhost/shop
  pgsteel doctor --config pgsteel.yaml --json`,
		Flags:  []cli.Flag{configFlag(), unboundedWALFlag(), jsonFlag()},
		Action: p.runDoctorCommand,
	}
}

func (p *program) runDoctorCommand(c *cli.Context) error {
	cfg, err := p.loadConfig(c)
	if err != nil {
		return err
	}
	findings, err := runDoctor(c.Context, cfg)
	if err != nil {
		return err
	}
	ok := findings.Err() == nil
	p.printReport(c, map[string]any{"ok": ok, "findings": findings}, func() {
		var rows [][]string
		for _, f := range findings {
			rows = append(rows, []string{string(f.Level), f.Check, f.Message})
			if f.Fix != "" {
				rows = append(rows, []string{"", "", "fix: " + f.Fix})
			}
		}
		p.out.printTable(rows)
	})
	return exitErrorUnless(ok)
}

// runDoctor runs doctor's checks for a service with this config.
func runDoctor(ctx context.Context, cfg service.Config) (admin.Findings, error) {
	conn, err := admin.Connect(ctx, cfg.DSN)
	if err != nil {
		return nil, err
	}
	defer admin.Close(conn)
	return admin.Doctor(ctx, conn, admin.DoctorOptions{Owners: cfg.Owners, AllowUnboundedWAL: cfg.AllowUnboundedWAL})
}
