package cmd

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/replicator"
)

func (p *program) slotCommand() *cli.Command {
	return &cli.Command{
		Name:  "slot",
		Usage: "manage the replication slot",
		Description: `The slot keeps the changes that the service has not yet applied.

Examples:
  pgsteel slot status`,
		Subcommands: []*cli.Command{{
			Name:  "status",
			Usage: "show the slot and the WAL that it keeps",
			Description: `The exit status is 1 if the slot is missing or lost.

Examples:
  pgsteel slot status --json`,
			Flags:  []cli.Flag{configFlag(), jsonFlag()},
			Action: p.withConnection(p.runSlotStatus),
		}, {
			Name:  "create",
			Usage: "create the slot if there is none",
			Description: `The service does this when it first starts. It waits for open transactions that have written.

Examples:
  pgsteel slot create`,
			Flags:  []cli.Flag{configFlag(), unboundedWALFlag()},
			Action: p.withSchema(p.withRetentionCheck(p.runSlotCreate)),
		}, {
			Name:  "drop",
			Usage: "drop the slot, to free its WAL",
			Description: `Stop the service first. At its next start it makes a new slot and recomputes every row.

Examples:
  pgsteel slot drop --yes`,
			Flags:  []cli.Flag{configFlag(), yesFlag()},
			Action: p.withConnection(p.runSlotDrop),
		}, {
			Name:  "reset",
			Usage: "replace the slot, and recompute every row",
			Description: `Skips a backlog that would take longer than recomputing. The service may be running.

Examples:
  pgsteel slot reset --yes`,
			Flags:  []cli.Flag{configFlag(), unboundedWALFlag(), yesFlag()},
			Action: p.withSchema(p.withRetentionCheck(p.runSlotReset)),
		}},
	}
}

// withRetentionCheck keeps an action from creating a first slot while WAL retention has no cap.
func (p *program) withRetentionCheck(action databaseAction) databaseAction {
	return func(c *cli.Context, conn *pgx.Conn) error {
		cfg, err := p.loadConfig(c)
		if err == nil && !cfg.AllowUnboundedWAL {
			err = replicator.CheckRetention(c.Context, conn)
		}
		if err != nil {
			return err
		}
		return action(c, conn)
	}
}

func (p *program) runSlotStatus(c *cli.Context, conn *pgx.Conn) error {
	slot, err := replicator.InspectSlot(c.Context, conn)
	if err != nil {
		return err
	}
	p.printReport(c, slot, func() {
		rows := [][]string{{"slot", slot.Name}, {"state", formatSlotState(slot)}}
		if slot.Exists && !slot.Lost {
			rows = append(rows,
				[]string{"confirmed", slot.ConfirmedLSN.String()},
				[]string{"lag", formatByteSize(slot.LagBytes)},
				[]string{"WAL retained", formatByteSize(slot.RetainedBytes)},
				[]string{"failover", fmt.Sprint(slot.Failover)})
		}
		p.out.printTable(rows)
	})
	return exitErrorUnless(slot.Exists && !slot.Lost)
}

func formatSlotState(slot replicator.Slot) string {
	switch {
	case !slot.Exists:
		return `missing; "pgsteel run" creates it`
	case slot.Lost:
		return `lost; "pgsteel run" replaces it`
	case slot.Active:
		return fmt.Sprintf("streaming, in server process %d", slot.ActivePID)
	}
	return "idle"
}

func (p *program) runSlotCreate(c *cli.Context, conn *pgx.Conn) error {
	name, err := replicator.SlotName(c.Context, conn)
	if err != nil {
		return err
	}
	switch created, err := admin.CreateSlot(c.Context, conn); {
	case err != nil:
		return err
	case created:
		p.out.printLine("Created slot %s. It keeps WAL until a service reads it.", name)
	default:
		p.out.printLine("Slot %s already exists.", name)
	}
	return nil
}

func (p *program) runSlotDrop(c *cli.Context, conn *pgx.Conn) error {
	slot, err := replicator.InspectSlot(c.Context, conn)
	switch {
	case err != nil:
		return err
	case !slot.Exists:
		p.out.printLine("There is no slot %s.", slot.Name)
		return nil
	case slot.Active:
		return errors.New(`the slot is in use; stop the service first, or use "pgsteel slot reset"`)
	}
	if err := p.askConfirmation(c, conn, "drops the slot, so the next service has to recompute every row"); err != nil {
		return err
	}
	if err := replicator.DropSlot(c.Context, conn); err != nil {
		return err
	}
	p.out.printLine("Dropped slot %s.", slot.Name)
	return nil
}

func (p *program) runSlotReset(c *cli.Context, conn *pgx.Conn) error {
	if err := p.askConfirmation(c, conn, "replaces the slot, so the service has to recompute every row"); err != nil {
		return err
	}
	if err := admin.ResetSlot(c.Context, conn); err != nil {
		return err
	}
	p.out.printLine("Replaced the slot. The service recomputes every row, now or when it next starts.")
	return nil
}
