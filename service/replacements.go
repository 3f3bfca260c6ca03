package service

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/replicator"
)

// The catalog shows a replacement as soon as it commits, which may be before the stream has delivered earlier commits.
// Rows that froze in those must freeze with the replaced script, so it stays in use until the stream reaches the registration.

// replacedScript is a live script whose replacement no worker has applied yet. steel.get_catalog_snapshot lists them for owners that use frozen_when.
type replacedScript struct {
	Script     script.Script `json:"script"`
	ReplacedBy int32         `json:"replaced_by"`
}

// awaitedRegistration is the transaction that has registered a replacement.
type awaitedRegistration struct {
	xid uint32
	// maxLSN follows its commit. The stream may never deliver that, as after a lost slot.
	maxLSN    replicator.LSN
	isReached bool
}

func (c *catalogRefresher) isAwaiting(xid uint32) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.awaited)), func(r *awaitedRegistration) bool { return r.xid == xid && !r.isReached })
}

// reachTransaction says that all commits before a transaction that may change the catalog have been dispatched.
func (c *catalogRefresher) reachTransaction(xid uint32) {
	c.lastReachedXID = xid
	c.markReached(func(r *awaitedRegistration) bool { return r.xid == xid })
}

func (c *catalogRefresher) advanceLSN(lsn replicator.LSN) {
	c.markReached(func(r *awaitedRegistration) bool { return r.maxLSN <= lsn })
}

func (c *catalogRefresher) markReached(isReached func(*awaitedRegistration) bool) {
	for _, registration := range c.awaited {
		if !registration.isReached && isReached(registration) {
			registration.isReached = true
			c.signals.needsRebind.Store(true)
			c.signals.invalidateCatalog()
		}
	}
}

// bindAsOfStream binds the scripts of a snapshot, with the replaced ones in place of replacements that the stream has yet to reach.
// It binds the snapshot as it is if a replaced script can no longer run.
func (c *catalogRefresher) bindAsOfStream(ctx context.Context, snapshot script.CatalogSnapshot, replaced []replacedScript) ([]*script.Bound, error) {
	maps.DeleteFunc(c.awaited, func(version int32, _ *awaitedRegistration) bool {
		return !slices.ContainsFunc(replaced, func(r replacedScript) bool { return r.ReplacedBy == version })
	})
	earlier := script.CatalogSnapshot{TableMetadata: snapshot.TableMetadata, Scripts: slices.Clone(snapshot.Scripts)}
	isSubstituted := map[int32]bool{}
	for _, r := range replaced {
		i := slices.IndexFunc(earlier.Scripts, func(s script.Script) bool { return s.Version == r.ReplacedBy })
		if c.awaited[r.ReplacedBy] == nil {
			maxLSN, err := c.workers.control.flushWAL(ctx)
			if err != nil {
				return nil, err
			}
			xid := uint32(earlier.Scripts[i].XID)
			c.awaited[r.ReplacedBy] = &awaitedRegistration{xid: xid, maxLSN: maxLSN, isReached: xid == c.lastReachedXID}
		}
		if !c.awaited[r.ReplacedBy].isReached {
			earlier.Scripts[i] = r.Script
			isSubstituted[r.Script.Version] = true
		}
	}
	slices.SortFunc(earlier.Scripts, func(a, b script.Script) int { return cmp.Compare(a.Version, b.Version) })
	scripts, err := c.binder.Bind(ctx, earlier)
	if err == nil && slices.ContainsFunc(scripts, func(b *script.Bound) bool {
		return isSubstituted[b.Version] && (len(b.Problems) > 0 || b.IsBindingStale())
	}) {
		return c.binder.Bind(ctx, snapshot)
	}
	return scripts, err
}
