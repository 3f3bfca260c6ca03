package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
)

// catalogRefresher keeps the workers' scripts in line with the catalog. It runs on the dispatcher's goroutine.
type catalogRefresher struct {
	leader  *store.Conn
	binder  *script.Binder
	workers *workerSet
	routes  *routeTable
	logins  *ownerLogins
	signals *dispatcherSignals
	logger  zerolog.Logger
	// version identifies the catalog as it was last read.
	version string
	// awaited has the registrations of the replacements that no worker has applied, by version. lastReachedXID is the latest of reachTransaction.
	awaited        map[int32]*awaitedRegistration
	lastReachedXID uint32
}

// refresh reads the scripts and their tables, and if any has changed, gives each worker its scripts anew.
func (c *catalogRefresher) refresh(ctx context.Context) error {
	c.signals.isCatalogInvalid.Store(false)
	if c.signals.needsRebind.Swap(false) {
		c.version = ""
	}
	var found struct {
		script.CatalogSnapshot
		Version string `json:"catalog_version"`
		// Owners have tables that are tracked, though perhaps no script.
		Owners     []string         `json:"owners"`
		Successors []successor      `json:"successors"`
		Replaced   []replacedScript `json:"replaced"`
	}
	if err := c.leader.QueryRow(ctx, "SELECT steel.get_catalog_snapshot($1, $2)", c.leader.Token, c.version).Scan(&found); err != nil || found.Version == c.version {
		return err
	}
	scripts, err := c.bindAsOfStream(ctx, found.CatalogSnapshot, found.Replaced)
	if err != nil {
		return err
	}
	if err := c.storeBindings(ctx, scripts); err != nil {
		return err
	}
	if changed, err := c.resolveSuccessors(ctx, found.Successors, scripts); err != nil {
		return err
	} else if changed {
		c.version = ""
		return c.refresh(ctx)
	}
	byOwner := map[string][]*script.Bound{}
	for _, owner := range slices.AppendSeq(found.Owners, maps.Keys(c.workers.list())) {
		byOwner[owner] = nil
	}
	for _, b := range scripts {
		if b.PluginFailed {
			c.signals.needsRebind.Store(true)
		}
		if b.Table == nil {
			byOwner[""] = append(byOwner[""], b)
			continue
		}
		byOwner[b.Table.Owner] = append(byOwner[b.Table.Owner], b)
		for _, read := range append(b.Reads(), script.ColumnRef{Table: b.Table}) {
			if r := c.routes.get(read.Table.OID); r != nil && r.table.Owner != read.Table.Owner {
				// Two workers must never work on one table, not even for a moment.
				return fmt.Errorf("table %s has a new owner", read.Table)
			}
		}
	}
	for owner, scripts := range byOwner {
		if err := c.assignScripts(ctx, owner, scripts); err != nil {
			return err
		}
	}
	c.version = found.Version
	return nil
}

// prepareMetadataQueries has the server plan the queries of the table metadata, which would otherwise delay a database's first script.
func (c *catalogRefresher) prepareMetadataQueries(ctx context.Context) error {
	if len(c.workers.list()) > 0 {
		return nil
	}
	_, err := c.leader.Exec(ctx, "SELECT steel.get_table_metadata(ARRAY['steel.script_states'::pg_catalog.regclass::pg_catalog.oid])")
	return err
}

// storeBindings stores the text and names of the scripts whose tables or columns were renamed or replaced.
func (c *catalogRefresher) storeBindings(ctx context.Context, scripts []*script.Bound) error {
	for _, b := range scripts {
		if !b.IsBindingStale() {
			continue
		}
		var stored bool
		if err := c.leader.QueryRow(ctx, "SELECT steel.store_binding($1, $2, $3)", c.leader.Token, b.Version, b.GetBinding()).Scan(&stored); err != nil {
			return err
		}
		if !stored {
			c.signals.needsRebind.Store(true)
		}
	}
	return nil
}

// assignScripts gives an owner's scripts to its worker. Those that no worker can run are marked broken here.
func (c *catalogRefresher) assignScripts(ctx context.Context, owner string, scripts []*script.Bound) error {
	var noLogin *loginError
	if owner != "" {
		w, err := c.workers.getOrCreateWorker(ctx, owner)
		if err == nil {
			w.addPendingScripts(scripts)
			return nil
		}
		if !errors.As(err, &noLogin) {
			return err
		}
		// Nobody tracks these tables' changes, so they must be rescanned when somebody does.
		if _, err := c.leader.UnregisterTables(ctx, owner, []int32{}); err != nil {
			return err
		}
	}
	q := c.leader.NewPipeline()
	for _, b := range scripts {
		if noLogin != nil {
			noLogin.addProblem(b)
		}
		if b.State != script.Broken || b.Reason != b.ProblemSummary() {
			c.logger.Warn().Stringer("script", b).Str("reason", b.ProblemSummary()).Msg("script is broken; its values stay")
			q.SetScriptState(b.Version, script.Broken, b.ProblemSummary(), nil)
		}
	}
	return q.Run(ctx)
}
