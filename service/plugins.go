package service

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/plugin"
)

func startPlugins(ctx context.Context, cfg Config) (*plugin.Set, error) {
	start := plugin.Start
	if cfg.RequirePlugins {
		start = plugin.Open
	}
	return start(ctx, cfg.Plugins, plugin.Options{BaseDir: cfg.BaseDir, Reserved: builtin.Signatures(), Trusted: cfg.Trusted, Logger: cfg.Logger})
}

// watchPlugins has the scripts bound again when a plugin's code or files change, which recomputes its
// users, and when an outage starts or ends, which marks them broken or resumes them.
func (s *leaderSession) watchPlugins(ctx context.Context) error {
	for sleep(ctx, s.service.timing.PluginRefreshInterval) {
		changed := s.service.plugins.Refresh(ctx)
		if err := s.checkListeners(); err != nil {
			return err
		}
		if changed {
			s.signals.needsRebind.Store(true)
			s.signals.invalidateCatalog()
		}
	}
	return ctx.Err()
}

// checkListeners ends the session if a plugin that has loaded late changes the set of listeners,
// which a session and its workers read only once.
func (s *leaderSession) checkListeners() error {
	if !slices.Equal(slices.Sorted(slices.Values(s.service.plugins.Listeners())), slices.Sorted(maps.Keys(s.outbox.wakes))) {
		return errors.New("a plugin has loaded with other afterRow or afterBatch hooks than the session started with")
	}
	return nil
}
