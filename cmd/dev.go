package cmd

import (
	"context"
	"errors"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/service"
)

func (p *program) devCommand() *cli.Command {
	return &cli.Command{
		Name:  "dev",
		Usage: "start a private PostgreSQL with pgsteel running",
		Description: `Starts a server that only you can log in to, installs pgsteel and runs the service. Once it
is ready, the DSN is printed on standard output. Ctrl-C stops it all.

Examples:
  pgsteel dev
  pgsteel dev --dir .pgsteel --config pgsteel.yaml`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "keep the data, port and password in `DIR` for the next run"},
			configFlag(),
			listenFlag(),
		}, logFlags("info")...),
		Action: p.runDev,
	}
}

func (p *program) runDev(c *cli.Context) (err error) {
	cfg, err := p.loadServiceConfig(c)
	if err != nil {
		return err
	}
	cluster, err := pgdev.Start(c.Context, pgdev.Options{Dir: c.String("dir")})
	if err != nil {
		return ignoreIfCancelled(c.Context, err)
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	// The config's logins are for another server.
	cfg.DSN = cluster.DSN("postgres")
	cfg.Owners = nil
	if err := installAt(c.Context, cfg.DSN); err != nil {
		return ignoreIfCancelled(c.Context, err)
	}
	cfg.Ready = sync.OnceFunc(func() {
		dataOutcome := "deletes its data"
		if c.String("dir") != "" {
			dataOutcome = "keeps its data in " + c.String("dir")
		}
		p.err.printLine("pgsteel is ready. Ctrl-C stops the server and %s. Give this DSN to psql, or export it as PGSTEEL_DSN:", dataOutcome)
		p.out.printLine("%s", cfg.DSN)
	})
	return service.Run(c.Context, cfg)
}

func installAt(ctx context.Context, dsn string) error {
	conn, err := admin.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer admin.Close(conn)
	_, err = admin.Install(ctx, conn, nil, migrations.Options{})
	return err
}
