package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
)

// ownerLogins connects as table owners.
type ownerLogins struct {
	// service is the service's own login, and configured has those of the config file by owner.
	service    *pgx.ConnConfig
	configured map[string]*pgx.ConnConfig
	leader     *store.Conn
	signals    *dispatcherSignals
	timing     *timing.Config
}

// loginError reports that the service cannot connect as a table's owner.
type loginError struct{ owner, reason string }

func (e *loginError) Error() string {
	return fmt.Sprintf("the pgsteel service cannot write as role %q, which owns the table: %s", e.owner, e.reason)
}

func (e *loginError) addProblem(b *script.Bound) {
	b.AddProblem(fmt.Sprintf(`Have an administrator run "pgsteel install --service-role NAME --grant %s", or give the service a DSN `+
		`that logs in as that role under "owners:" in its config file.`, e.owner), "%v", e)
}

// loginCheckSQL accepts a login whose rights the owner has too: the owner itself, or
// a member of it that has no attribute and no other membership.
const loginCheckSQL = `
SELECT session_user, pg_catalog.pg_has_role('steel_owner', 'USAGE'),
    coalesce(pg_catalog.pg_has_role(o.oid, 'USAGE') AND (pg_catalog.pg_has_role(o.oid, l.oid, 'MEMBER')
        OR NOT (l.rolsuper OR l.rolreplication OR l.rolcreaterole OR l.rolcreatedb OR l.rolbypassrls)
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_auth_members WHERE member = l.oid AND (roleid <> o.oid OR admin_option))), false)
FROM pg_catalog.pg_roles l LEFT JOIN pg_catalog.pg_roles o ON o.rolname = $1 WHERE l.rolname = session_user`

// checkLogin fails unless a connection's role has the rights of the owner and no others.
func checkLogin(ctx context.Context, c *store.Conn, owner string) error {
	var login string
	var hasOwnerRights, isMember bool
	err := c.QueryRow(ctx, loginCheckSQL, owner).Scan(&login, &isMember, &hasOwnerRights)
	switch {
	case err != nil:
		return err
	case !hasOwnerRights:
		return &loginError{owner, fmt.Sprintf("it logs in as %q, and the owner's triggers must not run with other rights", login)}
	case !isMember:
		return &loginError{owner, "it is not a member of steel_owner"}
	}
	return nil
}

// findOwnerLogin returns the login for an owner's tables: the config's, or the one that was created at
// installation, or else the service's own. It queries on c, which is a connection of the service's own login.
func (l *ownerLogins) findOwnerLogin(ctx context.Context, c *store.Conn, owner string) (login *pgx.ConnConfig, isServiceLogin bool, err error) {
	if configured := l.configured[owner]; configured != nil {
		return store.WithoutPinnedSettings(withDefaultDatabase(configured, l.service)), false, nil
	}
	installed, err := store.ListOwnerLogins(ctx, c.Conn, l.service)
	if err != nil || installed[owner] != nil {
		return installed[owner], false, err
	}
	return store.WithoutPinnedSettings(l.service), true, checkLogin(ctx, c, owner)
}

// connectAs opens a work connection for an owner's tables.
func (l *ownerLogins) connectAs(ctx context.Context, owner string) (*store.Conn, error) {
	login, isServiceLogin, err := l.findOwnerLogin(ctx, l.leader, owner)
	if err != nil {
		// An administrator may create a login at any time. The lookup is repeated at each catalog refresh.
		l.signals.needsRebind.Store(true)
		return nil, err
	}
	// The short lock timeout keeps the application from ever being a deadlock's victim.
	c, err := store.Connect(ctx, login, "pgsteel worker", l.timing.LockTimeout.String())
	c.Token = l.leader.Token
	if err == nil {
		err = checkLogin(ctx, c, owner)
	}
	if err == nil {
		err = c.MarkWriteBackSession(ctx)
	}
	if err == nil {
		return c, nil
	}
	closeConn(c)
	if pgErr := (*pgconn.PgError)(nil); !isServiceLogin && errors.As(err, &pgErr) && !strings.HasPrefix(pgErr.Code, "57") {
		// One owner's login must not stop the others. It is retried at each catalog refresh.
		l.signals.needsRebind.Store(true)
		err = &loginError{owner, pgErr.Message}
	}
	return nil, err
}

// withDefaultDatabase fills in the database of an owner's DSN that names none.
func withDefaultDatabase(login, serviceLogin *pgx.ConnConfig) *pgx.ConnConfig {
	if login.Database == "" {
		login = login.Copy()
		login.Database = serviceLogin.Database
	}
	return login
}
