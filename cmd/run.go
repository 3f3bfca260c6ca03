package cmd

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/service"
)

func (p *program) runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "run the service",
		Description: `Keeps computed columns and the ledger up to date until SIGINT or SIGTERM. It does not
start if doctor finds something fatal, and stands by while another service leads.

Examples:
  pgsteel run --dsn postgres://pgsteel@localhost/shop
  pgsteel run --config pgsteel.yaml --listen 127.0.0.1:9187`,
		Flags:  append([]cli.Flag{configFlag(), listenFlag(), unboundedWALFlag()}, logFlags("info")...),
		Action: p.runService,
	}
}

func listenFlag() cli.Flag {
	return &cli.StringFlag{Name: "listen", EnvVars: []string{"PGSTEEL_LISTEN"}, Usage: "serve /metrics, /healthz and /readyz at `HOST:PORT`"}
}

func (p *program) runService(c *cli.Context) error {
	cfg, err := p.loadServiceConfig(c)
	if err != nil {
		return err
	}
	if err := runPreflightChecks(c.Context, cfg); err != nil {
		return ignoreIfCancelled(c.Context, err)
	}
	return service.Run(c.Context, cfg)
}

// loadServiceConfig is loadConfig with the logger of a command that has logFlags.
func (p *program) loadServiceConfig(c *cli.Context) (cfg service.Config, err error) {
	cfg, err = p.loadConfig(c)
	if err == nil {
		cfg.Logger, err = p.newLogger(c)
	}
	return cfg, err
}

// runPreflightChecks logs doctor's warnings and returns its fatal findings.
func runPreflightChecks(ctx context.Context, cfg service.Config) error {
	findings, err := runDoctor(ctx, cfg)
	if err != nil {
		return err
	}
	for _, f := range findings {
		if f.Level == admin.Warning {
			cfg.Logger.Warn().Str("check", f.Check).Str("fix", f.Fix).Msg(f.Message)
		}
	}
	return findings.Err()
}

// ignoreIfCancelled returns nil if ctx is cancelled, which is how a long-running command stops, and otherwise err.
func ignoreIfCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
