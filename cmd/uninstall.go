package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
)

func (p *program) uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:  "uninstall",
		Usage: "remove pgsteel from a database",
		Description: `Removes the scripts, the schema or extension, the publication, the slot, and the role
steel_owner if no other database uses it. Computed columns keep their values.

Examples:
  pgsteel uninstall
  pgsteel uninstall --yes --drop-ledger`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "drop-ledger", Usage: "go ahead although the ledger has entries, and lose them", DisableDefaultText: true},
			yesFlag(),
		},
		Action: p.withConnection(p.runUninstall),
	}
}

func (p *program) runUninstall(c *cli.Context, conn *pgx.Conn) error {
	consequence := "removes pgsteel with all its scripts"
	if c.Bool("drop-ledger") {
		consequence += " and every ledger entry"
	}
	if err := p.askConfirmation(c, conn, consequence); err != nil {
		return err
	}
	removal, err := admin.Uninstall(c.Context, conn, c.Bool("drop-ledger"))
	for _, name := range removal.Removed {
		p.out.printLine("Dropped %s.", name)
	}
	switch {
	case errors.Is(err, admin.ErrLedger):
		return fmt.Errorf("%w, so nothing was removed; copy steel.ledger_entries if you need them, then pass --drop-ledger", err)
	case err != nil:
		return err
	case len(removal.Removed) == 0:
		p.out.printLine("pgsteel is not installed in this database.")
	case removal.RoleKept != "":
		p.out.printLine("Kept role steel_owner: %s.", removal.RoleKept)
	}
	if len(removal.LoginsKept) > 0 {
		p.out.printLine("Kept the service's logins. If no other database uses them: DROP ROLE %s;", strings.Join(removal.LoginsKept, ", "))
	}
	return nil
}
