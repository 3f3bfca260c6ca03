package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/replicator"
)

// slotReleaseTimeout is how long a terminated walsender may take to release the slot.
const slotReleaseTimeout = 5 * time.Second

// CreateSlot makes the database's slot, and reports false if it was there already.
func CreateSlot(ctx context.Context, conn *pgx.Conn) (created bool, err error) {
	// A slot cannot stream through a publication that was created after it.
	if _, err := conn.Exec(ctx, "SELECT steel.ensure_publication()"); err != nil {
		return false, fmt.Errorf("create the publication: %w", err)
	}
	_, err = replicator.CreateSlot(ctx, conn)
	if sqlState(err) == duplicateObject {
		return false, nil
	}
	return err == nil, err
}

// ResetSlot replaces the slot, after which the service recomputes every row. A running service's walsender is
// terminated, and the service continues with the new slot.
func ResetSlot(ctx context.Context, conn *pgx.Conn) error {
	for deadline := time.Now().Add(slotReleaseTimeout); ; time.Sleep(5 * time.Millisecond) {
		err := replicator.DropSlot(ctx, conn)
		if err == nil {
			_, err = CreateSlot(ctx, conn)
			return err
		}
		if !errors.Is(err, replicator.ErrSlotBusy) || time.Now().After(deadline) {
			return err
		}
		if err := terminateStream(ctx, conn); err != nil {
			return fmt.Errorf("end the service's stream: %w; connect as the service's role, or stop the service", err)
		}
	}
}

func terminateStream(ctx context.Context, conn *pgx.Conn) error {
	slot, err := replicator.InspectSlot(ctx, conn)
	if err == nil && slot.Active {
		_, err = conn.Exec(ctx, "SELECT pg_terminate_backend($1)", slot.ActivePID)
	}
	return err
}
