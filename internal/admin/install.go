package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/replicator"
)

// Install creates or upgrades the schema, lets the roles use it, and returns the version that it found.
func Install(ctx context.Context, conn *pgx.Conn, roles []string, opts migrations.Options) (found int, err error) {
	found, err = migrations.Install(ctx, conn, opts)
	if sqlState(err) == insufficientPrivilege {
		return found, fmt.Errorf("%w; install as a superuser, or as the database's owner with CREATEROLE", err)
	} else if err != nil {
		return found, err
	}
	for _, role := range roles {
		if _, err := conn.Exec(ctx, "GRANT steel_owner TO "+pgx.Identifier{role}.Sanitize()); err != nil {
			return found, fmt.Errorf("the schema is installed, but granting steel_owner failed: %w", err)
		}
	}
	return found, nil
}

// Reasons for which Uninstall removes nothing.
var (
	ErrServiceRunning = errors.New("a pgsteel service is running on this database; stop it first")
	ErrLedger         = errors.New("the ledger has entries")
)

// UninstallResult describes what Uninstall did.
type UninstallResult struct {
	// Removed names each dropped object, such as "schema steel".
	Removed []string
	// RoleKept is the reason that the role steel_owner was not dropped, if any.
	RoleKept string
	// LoginsKept lists the service's logins. They belong to the whole server, and another database may use them.
	LoginsKept []string
}

// Uninstall removes pgsteel, however it was installed, and what an earlier DROP EXTENSION left behind.
// The values in computed columns stay. It removes nothing while a service runs, while the user's own
// objects depend on the schema, or while the ledger has entries unless dropLedger is set.
func Uninstall(ctx context.Context, conn *pgx.Conn, dropLedger bool) (r UninstallResult, err error) {
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(pgx.Tx) error {
		r, err = uninstallInTransaction(ctx, conn, dropLedger)
		return err
	})
	switch {
	case sqlState(err) == lockNotAvailable:
		return UninstallResult{}, fmt.Errorf("%w; another session is using pgsteel's objects, so try again when it has ended", err)
	case err != nil:
		return UninstallResult{}, err
	}
	// The role belongs to the whole server, and PostgreSQL knows whether another database needs it.
	switch _, err := conn.Exec(ctx, "DROP ROLE steel_owner"); {
	case err == nil:
		r.Removed = append(r.Removed, "role steel_owner")
	case sqlState(err) == dependentObjects:
		r.RoleKept = "another database uses it, or it was given rights of its own"
	case sqlState(err) == insufficientPrivilege:
		r.RoleKept = "this role may not drop it; if no other database uses it, run DROP ROLE steel_owner as a superuser"
	case sqlState(err) != undefinedObject:
		return r, fmt.Errorf("drop role steel_owner: %w", err)
	}
	return r, nil
}

const removalSettingsSQL = `SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL lock_timeout = '10s'; SET LOCAL client_min_messages = error`

// installedObjectsSQL lists pgsteel's objects in the order of removal. It excludes a schema or publication that
// only has the same name. DROP EXTENSION leaves the publication, and the schema with at most the row state tables
// in it. The names steel_unpublish_unfit, memo_<id> and item_<id> are those of schema version 1.
const installedObjectsSQL = `
WITH publication AS (SELECT FROM pg_publication WHERE pubname = 'steel' 
    AND pubowner IN (to_regrole('steel_owner'), (SELECT proowner FROM pg_proc WHERE oid = to_regprocedure('steel.fence(text)'))))
SELECT 'publication steel', 'DROP PUBLICATION steel' FROM publication
UNION ALL SELECT 'event trigger ' || evtname, NULL FROM pg_event_trigger WHERE evtname IN ('steel_unpublish_unsupported', 'steel_unpublish_unfit')
UNION ALL SELECT 'extension steel', 'DROP EXTENSION steel CASCADE' FROM pg_extension WHERE extname = 'steel'
UNION ALL SELECT 'schema steel', 'DROP SCHEMA IF EXISTS steel CASCADE' FROM pg_namespace n
WHERE nspname = 'steel' AND (to_regprocedure('steel.fence(text)') IS NOT NULL OR EXISTS (SELECT FROM publication) AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (refclassid, refobjid) = (n.tableoid, n.oid)
        AND pg_describe_object(classid, objid, 0) !~ '^table steel[.](row_state|aggregate_items|memo|item)_[0-9]+$'))`

// dependentsSQL finds the user's objects that CASCADE would drop, such as a trigger that tests
// steel.is_writeback().
const dependentsSQL = `
SELECT DISTINCT pg_describe_object(d.classid, d.objid, d.objsubid) FROM pg_depend d
WHERE d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (
        SELECT tableoid, oid FROM pg_proc WHERE pronamespace = 'steel'::regnamespace
        UNION ALL SELECT tableoid, oid FROM pg_class WHERE relnamespace = 'steel'::regnamespace
        UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = 'steel'::regnamespace)
    AND (pg_identify_object_as_address(d.classid, d.objid, d.objsubid)).object_names[1] NOT IN ('steel', 'steel_unpublish_unsupported', 'steel_unpublish_unfit')
ORDER BY 1`

// uninstallInTransaction does the part of Uninstall that needs a transaction, which the caller has begun on conn.
func uninstallInTransaction(ctx context.Context, conn *pgx.Conn, dropLedger bool) (r UninstallResult, err error) {
	if _, err := conn.Exec(ctx, removalSettingsSQL); err != nil {
		return r, err
	}
	if err := checkRemovable(ctx, conn, dropLedger); err != nil {
		return r, err
	}
	r.LoginsKept, err = listServiceLogins(ctx, conn)
	if err != nil {
		return r, err
	}
	r.Removed, err = dropInstalledObjects(ctx, conn)
	return r, err
}

func listServiceLogins(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	var exists bool
	if err := conn.QueryRow(ctx, "SELECT to_regclass('steel.owner_logins') IS NOT NULL").Scan(&exists); err != nil || !exists {
		return nil, err
	}
	return queryStrings(ctx, conn, "SELECT DISTINCT quote_ident(unnest(ARRAY[service_role, login])) FROM steel.owner_logins ORDER BY 1")
}

func dropInstalledObjects(ctx context.Context, conn *pgx.Conn) (removed []string, err error) {
	objects, err := queryRows[struct {
		Name string
		// Drop is nil for an object that is dropped with the schema.
		Drop *string
	}](ctx, conn, installedObjectsSQL)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if object.Drop != nil {
			if _, err := conn.Exec(ctx, *object.Drop); err != nil {
				return nil, fmt.Errorf("drop %s: %w", object.Name, err)
			}
		}
		removed = append(removed, object.Name)
	}
	// Dropping a slot cannot be rolled back, so it is the last step.
	slot, err := replicator.InspectSlot(ctx, conn)
	if err != nil || !slot.Exists {
		return removed, err
	}
	return append(removed, "slot "+slot.Name), replicator.DropSlot(ctx, conn)
}

// hasLeaderSQL works on every version of the schema.
const hasLeaderSQL = `SELECT EXISTS (SELECT FROM steel.leader JOIN pg_locks USING (pid) WHERE locktype = 'advisory' AND classid = 1937007980 AND mode = 'ExclusiveLock')`

func checkNoService(ctx context.Context, conn *pgx.Conn) error {
	var isRunning bool
	err := conn.QueryRow(ctx, hasLeaderSQL).Scan(&isRunning)
	if isRunning {
		return ErrServiceRunning
	}
	return err
}

func checkRemovable(ctx context.Context, conn *pgx.Conn, dropLedger bool) error {
	var permitted bool
	var installer *string
	err := conn.QueryRow(ctx, `
		SELECT quote_ident(pg_get_userbyid(p.proowner)), coalesce(pg_has_role(p.proowner, 'USAGE'), true)
		FROM to_regprocedure('steel.fence(text)') f LEFT JOIN pg_proc p ON p.oid = f`).Scan(&installer, &permitted)
	switch {
	case err != nil || installer == nil:
		return err
	case !permitted:
		return fmt.Errorf("only role %s, which installed pgsteel, or a superuser can uninstall it", *installer)
	}
	if err := checkNoService(ctx, conn); err != nil {
		return err
	}
	// The lock waits for the transactions of a service that has just exited, and blocks installers and new services.
	if _, err := conn.Exec(ctx, "LOCK TABLE steel.leader IN ACCESS EXCLUSIVE MODE"); err != nil {
		return err
	}
	if err := checkNoService(ctx, conn); err != nil {
		return err
	}
	var posted bool
	if err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM steel.entries)").Scan(&posted); err != nil {
		return err
	}
	if posted && !dropLedger {
		return ErrLedger
	}
	dependents, err := queryStrings(ctx, conn, dependentsSQL)
	if len(dependents) > 0 {
		return fmt.Errorf("drop or change these first, as they depend on the schema steel: %s", strings.Join(dependents, "; "))
	}
	return err
}
