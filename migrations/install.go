package migrations

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// installTimeout is how long Install keeps retrying while other transactions hold pgsteel's tables.
const installTimeout = time.Minute

// Querier is a connection or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Options holds the parameters of Install. The zero value is the default.
type Options struct {
	// OmitEventTrigger leaves out the event trigger that a superuser's first installation otherwise creates.
	OmitEventTrigger bool
	// AllowAllTablesPublication installs although a publication FOR ALL TABLES will publish pgsteel's tables.
	AllowAllTablesPublication bool
}

// GetInstalledVersion returns the version of the schema in the database, or 0 if there is none.
func GetInstalledVersion(ctx context.Context, q Querier) (version int, err error) {
	var present bool
	if err := q.QueryRow(ctx, "SELECT to_regprocedure('steel.version()') IS NOT NULL").Scan(&present); err != nil || !present {
		return 0, err
	}
	err = q.QueryRow(ctx, "SELECT steel.version()").Scan(&version)
	return version, err
}

// Install creates or upgrades the schema and the publication in one
// transaction, and returns the version that it found. Installers may race.
func Install(ctx context.Context, conn *pgx.Conn, opts Options) (found int, err error) {
	deadline := time.Now().Add(installTimeout)
	for hasFoundSchema := false; ; {
		err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			found, err = installInTransaction(ctx, tx, opts)
			return err
		})
		const lockNotAvailable, uniqueViolation, duplicateSchema = "55P03", "23505", "42P06"
		lostRace := hasSQLState(err, uniqueViolation) || hasSQLState(err, duplicateSchema) && !hasFoundSchema
		hasFoundSchema = hasFoundSchema || hasSQLState(err, duplicateSchema)
		if !lostRace && !hasSQLState(err, lockNotAvailable) {
			return found, err
		}
		if time.Now().After(deadline) {
			return found, fmt.Errorf("%w; another transaction has used the schema steel for %s, so try again when it has ended", err, installTimeout)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func hasSQLState(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}

// DisableTimeoutsSQL disables, for the open transaction, the time limits that a database may set for its application.
const DisableTimeoutsSQL = `SELECT pg_catalog.set_config(name, '0', true) FROM pg_catalog.pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')`

// settingsSQL has a short lock_timeout, as the application's calls of steel.balance queue behind an upgrade.
const settingsSQL = "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL lock_timeout = '100ms'; " + DisableTimeoutsSQL

func installInTransaction(ctx context.Context, tx pgx.Tx, opts Options) (found int, err error) {
	if _, err := tx.Exec(ctx, settingsSQL); err != nil {
		return 0, err
	}
	if opts.AllowAllTablesPublication {
		if _, err := tx.Exec(ctx, "SET LOCAL steel.allow_all_tables_publication = on"); err != nil {
			return 0, err
		}
	}
	found, err = GetInstalledVersion(ctx, tx)
	switch {
	case err != nil:
	case found > GetLatestVersion():
		err = fmt.Errorf("the schema steel is at version %d and this pgsteel knows only %d: use a newer pgsteel", found, GetLatestVersion())
	case found == 0:
		err = createSchema(ctx, tx, opts)
	case found < GetLatestVersion():
		found, err = upgradeSchema(ctx, tx)
	}
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT steel.ensure_publication()")
	}
	return found, err
}

func createSchema(ctx context.Context, tx pgx.Tx, opts Options) error {
	script := "CREATE SCHEMA steel;\n" + buildUpgradeScript(0)
	if !opts.OmitEventTrigger {
		script += buildEventTriggerSQL("insufficient_privilege")
	}
	if _, err := tx.Exec(ctx, script); err != nil {
		return fmt.Errorf("create the schema steel: %w", err)
	}
	return nil
}

// upgradeSchema returns the version that it found after acquiring the installer lock.
func upgradeSchema(ctx context.Context, tx pgx.Tx) (found int, err error) {
	var installer string
	var isPermitted, isExtension bool
	err = tx.QueryRow(ctx, `SELECT relowner::regrole::text, pg_has_role(relowner, 'MEMBER'), EXISTS (SELECT FROM pg_extension WHERE extname = 'steel')
		FROM pg_class WHERE oid = 'steel.leader'::regclass`).Scan(&installer, &isPermitted, &isExtension)
	if err != nil {
		return 0, err
	}
	if !isPermitted {
		return 0, fmt.Errorf("only role %s, which installed pgsteel, or a superuser can upgrade it", installer)
	}
	// The functions run as their owner, so new objects need the same owner as the old ones.
	if _, err := tx.Exec(ctx, "SET LOCAL ROLE "+installer+"; LOCK TABLE steel.leader IN SHARE UPDATE EXCLUSIVE MODE"); err != nil {
		return 0, err
	}
	found, err = GetInstalledVersion(ctx, tx)
	if err != nil || found >= GetLatestVersion() {
		return found, err
	}
	script := buildUpgradeScript(found)
	if isExtension {
		script = fmt.Sprintf("ALTER EXTENSION steel UPDATE TO '%d'", GetLatestVersion())
	}
	if _, err := tx.Exec(ctx, script); err != nil {
		return found, fmt.Errorf("upgrade the schema steel from version %d to %d: %w", found, GetLatestVersion(), err)
	}
	return found, nil
}

// buildEventTriggerSQL returns a statement that creates the event trigger and ignores one error condition.
func buildEventTriggerSQL(ignoredCondition string) string {
	return `DO $$ BEGIN
		CREATE EVENT TRIGGER steel_unpublish_unsupported ON ddl_command_end
			WHEN TAG IN ('ALTER TABLE', 'DROP INDEX', 'DROP TYPE', 'DROP DOMAIN') EXECUTE FUNCTION steel.unpublish_unsupported_tables();
	EXCEPTION WHEN ` + ignoredCondition + ` THEN NULL;
	END $$;`
}

// CreateEventTrigger adds the event trigger that unpublishes a table as it loses its primary key, if it is not there.
func CreateEventTrigger(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, buildEventTriggerSQL("duplicate_object"))
	return err
}
