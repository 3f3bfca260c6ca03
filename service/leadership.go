package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/replicator"
)

// acquireLeadership waits until this service is the leader.
func (s *leaderSession) acquireLeadership(ctx context.Context) error {
	switch version, err := migrations.GetInstalledVersion(ctx, s.leader); {
	case err != nil:
		return err
	case version == 0:
		return errors.New(`pgsteel is not installed in this database: run "pgsteel install"`)
	case version != migrations.GetLatestVersion():
		return fmt.Errorf(`the schema steel is at version %d and this pgsteel needs %d: run "pgsteel install" with the newer of them`, version, migrations.GetLatestVersion())
	}
	// Once it has served, the service must also replace a slot on a server that it finds restored.
	if !s.service.config.AllowUnboundedWAL && !s.service.hasReachedDatabase {
		if err := replicator.CheckRetention(ctx, s.leader); err != nil {
			return err
		}
	}
	for hasLogged := false; ; hasLogged = true {
		var token *string
		err := s.leader.QueryRow(ctx, "SELECT steel.acquire_leadership() WHERE NOT pg_catalog.pg_is_in_recovery() UNION ALL SELECT NULL LIMIT 1").Scan(&token)
		s.service.hasReachedDatabase = s.service.hasReachedDatabase || err == nil || store.IsRetryable(err)
		if err != nil {
			return err
		}
		if token != nil {
			s.leader.Token = *token
			return s.waitForStaleLeaderTransactions(ctx)
		}
		if !hasLogged {
			s.service.config.Logger.Info().Msg("another service leads, or the server is a standby; standing by")
		}
		if !sleep(ctx, s.service.timing.ElectionInterval) {
			return ctx.Err()
		}
	}
}

// waitForStaleLeaderTransactions returns once no transaction of an earlier leader can still commit.
func (s *leaderSession) waitForStaleLeaderTransactions(ctx context.Context) error {
	for {
		var count int64
		if err := s.leader.QueryRow(ctx, "SELECT steel.count_stale_leader_transactions($1)", s.leader.Token).Scan(&count); err != nil || count == 0 {
			return err
		}
		if !sleep(ctx, s.service.timing.ReconnectBackoff.Min) {
			return ctx.Err()
		}
	}
}

// openSlot creates the publication and the slot if necessary, and starts a new epoch if changes may have been missed.
func (s *leaderSession) openSlot(ctx context.Context) (name string, err error) {
	if _, err := s.leader.Exec(ctx, "SELECT steel.ensure_publication()"); err != nil {
		return "", err
	}
	slot, err := replicator.InspectSlot(ctx, s.leader)
	if err != nil {
		return "", err
	}
	isNewSlot := !slot.Exists || slot.Lost || s.service.isSlotLost
	if isNewSlot {
		if err := replicator.DropSlot(ctx, s.leader); err != nil {
			return "", err
		}
		s.service.config.Logger.Info().Str("slot", slot.Name).Msg("creating the slot; this waits for open transactions that have written")
		if _, err := s.leader.Exec(ctx, "SET lock_timeout = 0"); err != nil {
			return "", err
		}
		slot.ConfirmedLSN, err = replicator.CreateSlot(ctx, s.leader)
		if err != nil {
			return "", err
		}
		s.service.isSlotLost = false
	}
	if _, err := s.checkStreamContinuity(ctx, slot.ConfirmedLSN, isNewSlot); err != nil {
		return "", err
	}
	_, err = s.leader.Exec(ctx, "RESET lock_timeout")
	return slot.Name, err
}

// checkStreamContinuity reports whether changes may have been missed before a slot's position, and then starts a new epoch.
func (s *leaderSession) checkStreamContinuity(ctx context.Context, confirmed replicator.LSN, isNewSlot bool) (missed bool, err error) {
	var reason *string
	err = s.leader.QueryRow(ctx, "SELECT steel.check_stream_continuity($1, $2::text::pg_lsn, $3)", s.leader.Token, confirmed.String(), isNewSlot).Scan(&reason)
	if reason != nil {
		s.service.config.Logger.Warn().Str("reason", *reason).Msg("changes may have been missed; every table will be rescanned")
	}
	return reason != nil, err
}

// recordSlotLoss makes the next session replace a slot that can no longer deliver every change.
func (s *leaderSession) recordSlotLoss(err error) error {
	s.service.isSlotLost = s.service.isSlotLost || errors.Is(err, replicator.ErrSlotLost)
	return err
}
