package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/store"
)

const keysSQL = `
SELECT 'keys', 'warning', u.reason, u.hint FROM (SELECT DISTINCT unnest($1::oid[])) t (rel), steel.check_table_supported(t.rel) u WHERE u.reason IS NOT NULL ORDER BY u.reason`

// indexesSQL builds the findings for foreign keys that have no index.
const indexesSQL = `
SELECT 'indexes', 'warning',
    format('the foreign key %s (%s) has no index, so finding the rows of one %s row reads the whole table',
        steel.get_table_name(c.oid), n.list, steel.get_table_name(k.confrelid)),
    format('CREATE INDEX %sON %s (%s);', CASE c.relkind WHEN 'r' THEN 'CONCURRENTLY ' END, steel.get_table_name(c.oid), n.list)
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid,
LATERAL (SELECT string_agg(quote_ident(name), ', ') FROM unnest(steel.get_column_names(k.conrelid, k.conkey)) name) n (list)
WHERE (k.conrelid, k.conname::text) IN (SELECT * FROM unnest($1::oid[], $2::text[]))
ORDER BY 3`

const brokenSQL = `
SELECT 'scripts', 'warning', format('%s.%I is broken: %s', table_name, name, reason),
    'Fix the cause, or replace the script with steel.register or remove it with steel.unregister.'
FROM steel.scripts WHERE state = 'broken' ORDER BY table_name, name`

const uncertainFreezesSQL = `
SELECT 'freezes', 'warning', format('%s.%I has frozen rows whose inputs at the freezing commit are unknown: %s in steel.uncertain_freezes', table_name, name, count(*)),
    'Check each row. Confirm or correct its value with steel.set_frozen_value, or thaw it and freeze it again.'
FROM steel.uncertain_freezes GROUP BY table_name, name ORDER BY table_name, name`

// ownersSQL looks in the publication too, which shows the tables of roles whose scripts are hidden.
const ownersSQL = `
WITH owned AS (
    SELECT pg_get_userbyid(relowner) AS owner, min(steel.get_table_name(oid)) AS example FROM pg_class
    WHERE oid IN (SELECT unnest($2::oid[]) UNION SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = 'steel')
    GROUP BY 1)
SELECT 'owners', 'warning', format('role %I owns %s but may not use pgsteel', owner, example), format('GRANT steel_owner TO %I;', owner)
FROM owned WHERE NOT pg_has_role(owner, 'steel_owner', 'USAGE')
UNION ALL
SELECT 'owners', 'warning', format('role %I owns %s, and the service has no login as that role', owner, example),
    format('Run "pgsteel install --service-role NAME --grant %s", or add to the config file: owners: {%s: "postgres://..."}', owner, to_json(owner))
FROM owned WHERE owner <> session_user AND owner::text <> ALL (coalesce($1::text[], '{}'))
ORDER BY 3`

// installationSQL finds what puts other data at risk. The last test is for a service role whose
// database has its schema steel from an owner, who could make the functions there run as that role.
const installationSQL = `
SELECT 'installation', 'warning', format('publication %I is FOR ALL TABLES, so a subscriber to it stops at the tables of the schema steel', pubname),
    'Move its subscribers to a publication FOR TABLE ... or FOR TABLES IN SCHEMA ..., and drop it.'
FROM pg_publication WHERE puballtables
UNION ALL
SELECT 'installation', 'warning', format('role %I owns the schema steel, so it can run code as the service''s role and read the WAL', l.owner),
    'To rule that out, dump the database and restore it as an administrator with the schema steel owned by that administrator.'
FROM steel.list_owner_logins() l JOIN pg_namespace n ON n.nspname = 'steel'
WHERE pg_has_role(l.owner, n.nspowner, 'MEMBER') AND NOT steel.may_replicate(l.owner)`

// checkTables checks the tables that scripts use, as conn's role and as each owner sees them.
func checkTables(ctx context.Context, conn *pgx.Conn, owners map[string]string) (Findings, error) {
	installed, err := store.ListOwnerLogins(ctx, conn, conn.Config())
	if err != nil {
		return nil, fmt.Errorf("read the owners' logins: %w", err)
	}
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(owners)), maps.Keys(installed)))))
	problems, err := queryRows[Finding](ctx, conn, installationSQL)
	if err != nil {
		return nil, fmt.Errorf("check the installation: %w", err)
	}
	connections := []*pgx.Conn{conn}
	for _, name := range names {
		owner, problem := connectOwner(ctx, conn, name, owners, installed)
		if owner == nil {
			problems = append(problems, problem)
			continue
		}
		defer Close(owner)
		connections = append(connections, owner)
	}
	var tables []uint32
	for _, roleConn := range connections {
		r, err := readScriptDependencies(ctx, roleConn)
		if err != nil {
			return nil, fmt.Errorf("read the scripts: %w", err)
		}
		keys, keysErr := queryRows[Finding](ctx, roleConn, keysSQL, r.tables)
		indexes, indexesErr := queryRows[Finding](ctx, roleConn, indexesSQL, r.children, r.keys)
		broken, brokenErr := queryRows[Finding](ctx, roleConn, brokenSQL)
		uncertain, uncertainErr := queryRows[Finding](ctx, roleConn, uncertainFreezesSQL)
		if err := cmp.Or(keysErr, indexesErr, brokenErr, uncertainErr); err != nil {
			return nil, fmt.Errorf("check the tables: %w", err)
		}
		problems = slices.Concat(problems, keys, indexes, broken, uncertain)
		tables = append(tables, r.tables...)
	}
	unserved, err := queryRows[Finding](ctx, conn, ownersSQL, names, tables)
	if err != nil {
		return nil, fmt.Errorf("check the tables' owners: %w", err)
	}
	return findingsOrOK(append(problems, unserved...),
		newOKFinding("installation", "it exposes no other data"),
		newOKFinding("owners", "the service can log in as the owner of each table"),
		newOKFinding("keys", "each table that scripts use has a supported primary key"),
		newOKFinding("indexes", "each foreign key that scripts follow has an index"),
		newOKFinding("scripts", "none is broken"),
		newOKFinding("freezes", "no frozen row is uncertain")), nil
}

// findingsOrOK returns, for each check of okFindings in order, its distinct problems or else its OK finding.
func findingsOrOK(problems []Finding, okFindings ...Finding) (all Findings) {
	for _, okFinding := range okFindings {
		before := len(all)
		for _, f := range problems {
			if f.Check == okFinding.Check && !slices.Contains(all, f) {
				all = append(all, f)
			}
		}
		if len(all) == before {
			all = append(all, okFinding)
		}
	}
	return all
}

// connectOwner connects with an owner's configured DSN or else its installed login. On failure it returns nil and
// a finding.
func connectOwner(ctx context.Context, main *pgx.Conn, name string, configured map[string]string, installed map[string]*pgx.ConnConfig) (conn *pgx.Conn, problem Finding) {
	problem = Finding{Check: "owners", Level: Warning, Fix: "Correct that entry of owners in the config file."}
	var err error
	if dsn, ok := configured[name]; ok {
		conn, err = Connect(ctx, dsn)
	} else {
		problem.Fix = "Let " + installed[name].User + ` in by pg_hba.conf, and give it the service's password: set ` + PasswordEnv + ` and run "pgsteel install --service-role" again.`
		conn, err = connectConfig(ctx, installed[name])
	}
	if err != nil {
		problem.Message = "the DSN of owner " + name + " gives " + formatOneLine(err)
		return nil, problem
	}
	const identitySQL = "SELECT current_user::text, current_database()::text"
	var role, database, expectedDatabase string
	err = main.QueryRow(ctx, identitySQL).Scan(nil, &expectedDatabase)
	if err == nil {
		err = conn.QueryRow(ctx, identitySQL).Scan(&role, &database)
	}
	var schema Finding
	if err == nil {
		schema, err = checkSchema(ctx, conn)
	}
	switch {
	case err != nil:
		problem.Message = "the DSN of owner " + name + " fails: " + formatOneLine(err)
	case role != name || database != expectedDatabase:
		problem.Message = fmt.Sprintf("the DSN of owner %s logs in to %s as %s, not to %s as %[1]s", name, database, role, expectedDatabase)
	case schema.Level != OK:
		problem.Message, problem.Fix = schema.Message, schema.Fix
	default:
		return conn, Finding{}
	}
	Close(conn)
	return nil, problem
}
