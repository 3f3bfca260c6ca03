package cmd

import (
	"bufio"
	"cmp"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/service"
)

// The flags that several commands share, and what they select.

func dsnFlag() cli.Flag {
	return &cli.StringFlag{Name: "dsn", EnvVars: []string{"PGSTEEL_DSN"}, Usage: "connect to `DSN`, a URL or key=value string, instead of where PGHOST and the like say"}
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Aliases: []string{"c"}, EnvVars: []string{"PGSTEEL_CONFIG"}, Usage: "read the service's settings and plugins from `FILE`"}
}

func unboundedWALFlag() cli.Flag {
	return &cli.BoolFlag{Name: "allow-unbounded-wal", EnvVars: []string{"PGSTEEL_ALLOW_UNBOUNDED_WAL"}, DisableDefaultText: true,
		Usage: "create the first slot although max_slot_wal_keep_size has no cap"}
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask", DisableDefaultText: true}
}

// loadConfig reads --config, if the command has it, and overrides its values with the other flags.
func (p *program) loadConfig(c *cli.Context) (cfg service.Config, err error) {
	if path := c.String("config"); path != "" {
		cfg, err = service.LoadConfig(path)
		if err != nil {
			return cfg, usageError{err}
		}
	}
	cfg.DSN = cmp.Or(c.String("dsn"), cfg.DSN)
	cfg.Listen = cmp.Or(c.String("listen"), cfg.Listen)
	cfg.AllowUnboundedWAL = cfg.AllowUnboundedWAL || c.Bool("allow-unbounded-wal")
	cfg.Trusted = p.trusted
	return cfg, nil
}

// databaseAction is a command that works on a connection.
type databaseAction func(c *cli.Context, conn *pgx.Conn) error

// withConnection gives an action a connection to the database that the flags select.
func (p *program) withConnection(action databaseAction) cli.ActionFunc {
	return func(c *cli.Context) error {
		cfg, err := p.loadConfig(c)
		if err != nil {
			return err
		}
		conn, err := admin.Connect(c.Context, cfg.DSN)
		if err != nil {
			return err
		}
		defer admin.Close(conn)
		return action(c, conn)
	}
}

// withSchema is withConnection for an action that needs the schema steel.
func (p *program) withSchema(action databaseAction) cli.ActionFunc {
	return p.withConnection(func(c *cli.Context, conn *pgx.Conn) error {
		if err := admin.RequireSchema(c.Context, conn); err != nil {
			return err
		}
		return action(c, conn)
	})
}

// withOwnerConnection is withSchema for an action on scripts. With a service role's DSN, it connects as the owner
// whom that role serves.
func (p *program) withOwnerConnection(action databaseAction) cli.ActionFunc {
	return p.withSchema(func(c *cli.Context, conn *pgx.Conn) error {
		owner, err := admin.ConnectAsOwner(c.Context, conn)
		if err != nil {
			return err
		}
		if owner == nil {
			return action(c, conn)
		}
		defer admin.Close(owner)
		return action(c, owner)
	})
}

// printReport prints v if --json is given, and otherwise calls printText.
func (p *program) printReport(c *cli.Context, v any, printText func()) {
	if c.Bool("json") {
		p.out.printJSON(v, "  ")
	} else {
		printText()
	}
}

// askConfirmation returns nil if --yes is given or the user confirms consequence for conn's database.
func (p *program) askConfirmation(c *cli.Context, conn *pgx.Conn, consequence string) error {
	if c.Bool("yes") {
		return nil
	}
	if !isTerminal(p.stdin) {
		return usagef("this %s; pass --yes to go ahead", consequence)
	}
	config := conn.Config()
	p.err.printLine("In database %s on %s, this %s.", cmp.Or(config.Database, config.User), config.Host, consequence)
	p.err.printRaw("Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(p.stdin).ReadString('\n') // EOF counts as no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-c.Done():
		return c.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}
