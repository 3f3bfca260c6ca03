package service

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
)

// dryRunReplacement runs a replacement on its first rows. One that cannot be run, say for a locked table, passes.
func (s *service) dryRunReplacement(ctx context.Context, conn *store.Conn, replacement *script.Bound, all []*script.Bound) (string, error) {
	message, err := inspect.DryRunReplacement(ctx, conn.Conn, replacement, all, inspect.Options{Plugins: s.plugins, Clock: s.config.Clock, Deadline: time.Now().Add(s.timing.DryRunTimeout)})
	if err == nil || ctx.Err() != nil || conn.IsClosed() {
		return message, err
	}
	s.config.Logger.Warn().Err(err).Stringer("script", replacement).Msg("a replacement could not be tried on its first rows, and goes ahead")
	return "", conn.Rollback(ctx)
}
