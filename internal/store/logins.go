package store

import (
	"context"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ownerLoginsSQL gives each login with those settings of its owner that a session may choose, the database's own last.
const ownerLoginsSQL = `
SELECT l.owner::text, l.login::text, ARRAY(
    SELECT entry FROM pg_catalog.pg_db_role_setting s JOIN pg_catalog.pg_roles r ON r.oid = s.setrole, pg_catalog.unnest(s.setconfig) entry
    WHERE r.rolname = l.owner AND s.setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()))
        AND (pg_catalog.split_part(entry, '=', 1) LIKE '%.%' OR pg_catalog.split_part(entry, '=', 1) IN (SELECT name FROM pg_catalog.pg_settings WHERE context = 'user'))
    ORDER BY s.setdatabase)
FROM steel.list_owner_logins() l`

// ListOwnerLogins returns, by owner, the logins that "pgsteel install --service-role" has created for conn's role.
// Each has the password and server of base, and a session of it has the owner's role and settings.
func ListOwnerLogins(ctx context.Context, conn *pgx.Conn, base *pgx.ConnConfig) (map[string]*pgx.ConnConfig, error) {
	rows, _ := conn.Query(ctx, ownerLoginsSQL) // ForEachRow returns the error.
	logins := map[string]*pgx.ConnConfig{}
	var owner, user string
	var settings []string
	_, err := pgx.ForEachRow(rows, []any{&owner, &user, &settings}, func() error {
		login := WithoutPinnedSettings(base)
		if login.Database == "" {
			login.Database = base.User
		}
		login.User = user
		for _, entry := range settings {
			name, setting, _ := strings.Cut(entry, "=")
			login.RuntimeParams[name] = setting
		}
		login.RuntimeParams["role"] = owner
		logins[owner] = login
		return nil
	})
	return logins, err
}

// WithoutPinnedSettings returns a copy of a configuration in which the DSN and PGTZ no longer hide the database's own settings.
func WithoutPinnedSettings(base *pgx.ConnConfig) *pgx.ConnConfig {
	cfg := base.Copy()
	maps.DeleteFunc(cfg.RuntimeParams, func(name, _ string) bool { return pinnedSettings[strings.ToLower(name)] != "" })
	return cfg
}
