-- pg_dump reads every table, so the database owner gets SELECT on those of the schema steel. They hold all owners' scripts
-- and ledgers, so the privilege is revoked while that role cannot read some table with scripts.

CREATE OR REPLACE FUNCTION steel.refresh_dump_access() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    database_owner oid := (SELECT datdba FROM pg_database WHERE datname = current_database());
    is_allowed boolean := NOT EXISTS (
        SELECT FROM (SELECT rel, owner FROM steel.script_versions UNION SELECT rel, owner FROM steel.tables) used LEFT JOIN pg_class c ON c.oid = used.rel
        WHERE (pg_has_role(database_owner, coalesce(c.relowner, used.owner), 'USAGE')
            OR has_table_privilege(database_owner, c.oid, 'SELECT') AND NOT c.relrowsecurity) IS NOT TRUE);
    rel regclass;
BEGIN
    FOR rel IN SELECT oid FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind IN ('r', 'S')
        AND has_table_privilege('pg_database_owner', oid, 'SELECT') <> is_allowed
    LOOP
        EXECUTE format(CASE WHEN is_allowed THEN 'GRANT SELECT ON %s TO pg_database_owner' ELSE 'REVOKE SELECT ON %s FROM pg_database_owner' END, rel);
    END LOOP;
END $$;
