// Package admin implements the operator's tasks on a database: check it, read its status, dump its scripts, manage
// its slot, and remove pgsteel from it. It neither prints nor prompts; package cmd does that.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/dsn"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/migrations"
)

// connectTimeout applies when the DSN has no connect_timeout.
const connectTimeout = 15 * time.Second

// ErrNoConnection is wrapped by every error of Connect.
var ErrNoConnection = errors.New("no connection")

// Connect opens a connection that also works through a pooler. An empty DSN
// means libpq's variables. No error holds any part of a password.
func Connect(ctx context.Context, connString string) (*pgx.Conn, error) {
	config, err := dsn.Parse(connString)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "pgsteel cli")
	return connectConfig(ctx, config)
}

func connectConfig(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	// Such a database may hold any bytes, and a query that returns invalid ones to a UTF-8 client fails.
	if conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII" {
		if _, err := conn.Exec(ctx, "SET client_encoding = SQL_ASCII"); err != nil {
			Close(conn)
			return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
		}
	}
	return conn, nil
}

// ConnectAsOwner returns a connection of the table owner if conn's role is a service role with just one, and otherwise nil.
// A service role owns no table, so it would see no script.
func ConnectAsOwner(ctx context.Context, conn *pgx.Conn) (*pgx.Conn, error) {
	// Counting is cheaper than reading the logins' settings, and most roles have none.
	var loginCount int
	if err := conn.QueryRow(ctx, "SELECT pg_catalog.count(*) FROM steel.list_owner_logins()").Scan(&loginCount); err != nil || loginCount != 1 {
		return nil, err
	}
	logins, err := store.ListOwnerLogins(ctx, conn, conn.Config())
	if err != nil || len(logins) != 1 {
		return nil, err
	}
	return connectConfig(ctx, slices.Collect(maps.Values(logins))[0])
}

// Close closes a connection, even after its context is cancelled.
func Close(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The connection is discarded in any case.
}

// RequireSchema returns Doctor's finding as an error, unless this build's schema is installed and the connection's
// role may use it.
func RequireSchema(ctx context.Context, conn *pgx.Conn) error {
	finding, err := checkSchema(ctx, conn)
	if err != nil {
		return err
	}
	return Findings{finding}.Err()
}

func checkSchema(ctx context.Context, conn *pgx.Conn) (Finding, error) {
	const check = "schema"
	var role, database string
	if err := conn.QueryRow(ctx, "SELECT quote_ident(current_user), quote_ident(current_database())").Scan(&role, &database); err != nil {
		return Finding{}, err
	}
	found, err := migrations.GetInstalledVersion(ctx, conn)
	switch latest := migrations.GetLatestVersion(); {
	case sqlState(err) == insufficientPrivilege:
		return Finding{check, Fatal, "role " + role + " may not use pgsteel", "GRANT steel_owner TO " + role + ";"}, nil
	case err != nil:
		return Finding{}, err
	case found == 0:
		return Finding{check, Fatal, "pgsteel is not installed in database " + database, "pgsteel install"}, nil
	case found < latest:
		return Finding{check, Fatal, fmt.Sprintf("the schema steel is at version %d and this pgsteel needs %d", found, latest), "pgsteel install"}, nil
	case found > latest:
		return Finding{check, Fatal, fmt.Sprintf("the schema steel is at version %d and this pgsteel knows only %d", found, latest), "Use a newer pgsteel."}, nil
	}
	return newOKFinding(check, "version %d, and role %s may use it", found, role), nil
}

// SQLSTATE codes.
const (
	dependentObjects      = "2BP01"
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	duplicateObject       = "42710"
	tooManyConnections    = "53300"
	lockNotAvailable      = "55P03"
)

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// queryRows returns a query's rows, with its columns in the order of T's fields. It is never nil.
func queryRows[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, args...) // CollectRows reports the error.
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// queryStrings returns a query's one column.
func queryStrings(ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]string, error) {
	rows, _ := conn.Query(ctx, sql, args...) // CollectRows reports the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
