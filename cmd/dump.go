package cmd

import (
	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
)

func (p *program) dumpCommand() *cli.Command {
	return &cli.Command{
		Name:  "dump",
		Usage: "print the registrations as SQL",
		Description: `A schema-only pg_dump leaves the scripts out. This prints the calls that register them
again, each after those that it reads.

Examples:
  pgsteel dump > scripts.sql`,
		Flags:  []cli.Flag{configFlag(), jsonFlag()},
		Action: p.withOwnerConnection(p.runDump),
	}
}

func (p *program) runDump(c *cli.Context, conn *pgx.Conn) error {
	dump, err := admin.ReadDump(c.Context, conn)
	if err != nil {
		return err
	}
	p.printReport(c, dump, func() { p.out.printText(dump.SQL()) })
	for _, owner := range dump.HiddenOwners {
		p.err.printLine("pgsteel: the scripts of role %s are left out; dump as that role or as a superuser", owner)
	}
	return nil
}
