-- The views in which owners see their own scripts, errors and the service's status.

CREATE OR REPLACE VIEW steel.script_history WITH (security_barrier) AS
SELECT coalesce(steel.get_table_name(v.rel), v.table_name) AS table_name, v.name::text, v.script, v.kind, v.profile, v.frozen_when,
    v.id AS version, v.registered_by::text, v.registered_at, v.retired_at
FROM steel.script_versions v LEFT JOIN pg_class c ON c.oid = v.rel
WHERE v.retired_at IS NOT NULL AND v.kind <> 'reversal' AND pg_has_role(coalesce(c.relowner, v.owner), 'USAGE');

CREATE OR REPLACE VIEW steel.scripts WITH (security_barrier) AS
SELECT coalesce(steel.get_table_name(v.rel), v.table_name) AS table_name, steel.get_script_name(v)::text AS name, v.script,
    coalesce(s.state, 'backfilling') AS state, s.reason,
    CASE coalesce(s.state, 'backfilling') WHEN 'live' THEN 1 WHEN 'backfilling' THEN (
        SELECT least(round(coalesce(sum(CASE WHEN t.rescan_phase IS NULL THEN r.rows ELSE t.rescan_row_count END) / nullif(sum(r.rows), 0), 0)::numeric, 3), 0.999)
        FROM steel.tables t, LATERAL (
            SELECT greatest(sum(p.reltuples), t.rescan_row_count, 1) AS rows FROM steel.list_partitions(t.rel) m JOIN pg_class p ON p.oid = m AND p.relkind = 'r') r
        WHERE t.unique_key_columns = '' AND t.tracked AND t.rel = ANY (v.read_tables || v.rel)) END AS progress,
    ARRAY(SELECT concat_ws('.', steel.get_table_name(r.rel), quote_ident(r.name)) FROM unnest(v.read_tables, v.read_columns) r (rel, name)) AS reads,
    v.kind, v.profile, v.frozen_when, v.id AS version, v.registered_by::text, v.registered_at
FROM steel.script_versions v LEFT JOIN steel.script_states s ON s.version = v.id LEFT JOIN pg_class c ON c.oid = v.rel
WHERE v.retired_at IS NULL AND v.kind <> 'reversal' AND pg_has_role(coalesce(c.relowner, v.owner), 'USAGE');

CREATE OR REPLACE VIEW steel.errors WITH (security_barrier) AS
SELECT t.name AS table_name, f.name::text, f.row_key::jsonb, f.message, f.line, f.col, f.since, f.retry_at
FROM steel.row_errors f JOIN steel.tables t ON t.id = f.table_id JOIN pg_class c ON c.oid = t.rel
WHERE pg_has_role(c.relowner, 'USAGE');

CREATE OR REPLACE VIEW steel.uncertain_freezes WITH (security_barrier) AS
SELECT t.name AS table_name, s.name::text, u.row_key::jsonb, u.reason, u.since
FROM steel.uncertain_rows u JOIN steel.posting_sources s ON s.id = u.source_id JOIN steel.tables t ON t.id = u.table_id JOIN pg_class c ON c.oid = t.rel
WHERE pg_has_role(c.relowner, 'USAGE') AND s.lineage IN (SELECT lineage FROM steel.script_versions WHERE retired_at IS NULL);

CREATE OR REPLACE VIEW steel.status AS
SELECT s.term IS NOT NULL AS alive,
    steel.get_lag_bytes()::bigint AS lag_bytes,
    CASE WHEN s.term IS NOT NULL THEN round(greatest(extract(epoch FROM clock_timestamp() - s.oldest_pending_at), 0), 3) END AS lag_seconds,
    (SELECT (pg_current_wal_lsn() - restart_lsn)::bigint FROM pg_replication_slots
     WHERE slot_name = 'pgsteel_' || datoid AND database = current_database()) AS retained_bytes,
    coalesce(s.pending, (SELECT sum(count) FROM steel.queue), 0) AS pending,
    (SELECT count(*) FROM steel.errors) AS errors,
    (SELECT count(*) FROM steel.scripts WHERE state = 'backfilling') AS backfilling,
    (SELECT count(*) FROM steel.scripts WHERE state = 'broken') AS broken,
    EXISTS (SELECT FROM steel.tables WHERE partial) OR EXISTS (SELECT FROM steel.stream WHERE cross_owner_partial) AS partial
FROM steel.get_leader_status() s;

-- The caller's part of steel.get_catalog_snapshot, for the commands that run on the caller's own connection.
CREATE OR REPLACE FUNCTION steel.get_caller_catalog_snapshot() RETURNS json LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_build_object('table_metadata', steel.get_table_metadata(coalesce(array_agg(DISTINCT v.rel::oid), '{}')),
        'scripts', coalesce(json_agg(steel.script_to_json(v, s) ORDER BY v.id), '[]'))
    FROM steel.script_versions v LEFT JOIN steel.script_states s ON s.version = v.id LEFT JOIN pg_class c ON c.oid = v.rel
    WHERE v.retired_at IS NULL AND v.kind <> 'reversal' AND pg_has_role(steel.get_calling_role(), coalesce(c.relowner, v.owner), 'USAGE')
$$;

-- The caller's broken scripts, or every owner's for a role that may run the service.
CREATE OR REPLACE FUNCTION steel.list_broken_scripts() RETURNS TABLE (script text, reason text) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s.%I', v.table_name, v.name), s.reason
    FROM steel.script_versions v JOIN steel.script_states s ON s.version = v.id LEFT JOIN pg_class c ON c.oid = v.rel
    WHERE v.retired_at IS NULL AND s.state = 'broken'
        AND (steel.may_replicate(steel.get_calling_role()) OR pg_has_role(steel.get_calling_role(), coalesce(c.relowner, v.owner), 'USAGE'))
    ORDER BY 1
$$;
