-- A script is bound to a column, not to a column name. These functions resolve that column after a rename.

-- Stored OIDs and column numbers are valid only while this value is unchanged. A logical restore changes it.
CREATE OR REPLACE FUNCTION steel.get_table_identity(rel oid) RETURNS text LANGUAGE sql STABLE
RETURN (pg_catalog.pg_control_system()).system_identifier || ' ' || rel;

-- Returns the names of the previous and the next column. An element is NULL if there is no such column.
CREATE OR REPLACE FUNCTION steel.get_column_neighbors(rel oid, number smallint) RETURNS name[] LANGUAGE sql STABLE STRICT
RETURN ARRAY[
    (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = rel AND attnum BETWEEN 1 AND number - 1 AND NOT attisdropped ORDER BY attnum DESC LIMIT 1),
    (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = rel AND attnum > number AND NOT attisdropped ORDER BY attnum LIMIT 1)];

-- Returns the attnum of a script's computed column, or NULL if the column was dropped or the script has none. A restore
-- renumbers columns, so the column is then matched by name. Its neighbors must match too: while no service ran, it may have
-- been dropped and its name reused.
CREATE OR REPLACE FUNCTION steel.get_column_number(v steel.script_versions) RETURNS smallint LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF v.column_number IS NULL THEN
        RETURN NULL;
    ELSIF v.table_identity = steel.get_table_identity(v.rel) THEN
        RETURN (SELECT attnum FROM pg_attribute WHERE attrelid = v.rel AND attnum = v.column_number AND NOT attisdropped);
    END IF;
    RETURN (SELECT a.attnum FROM pg_attribute a, steel.get_column_neighbors(a.attrelid, a.attnum) neighbors
        WHERE a.attrelid = v.rel AND a.attname = v.name AND neighbors[1] IS NOT DISTINCT FROM v.column_neighbors[1]
            AND (v.column_neighbors[2] IS NULL OR neighbors[2] = v.column_neighbors[2]));
END $$;

CREATE OR REPLACE FUNCTION steel.get_script_name(v steel.script_versions) RETURNS name LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number smallint := steel.get_column_number(v);
BEGIN
    RETURN coalesce((SELECT attname FROM pg_attribute WHERE attrelid = v.rel AND attnum = number), v.name);
END $$;

-- Returns the latest version, retired or not, of the script script_name on tbl, or a row of NULLs. The script of a dropped
-- column may share its name with another, and takes precedence only if prefer_dropped is true.
CREATE OR REPLACE FUNCTION steel.get_latest_version(tbl regclass, script_name name, prefer_dropped boolean DEFAULT false) RETURNS steel.script_versions LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT v FROM steel.script_versions v
        WHERE v.id = ANY (ARRAY(SELECT max(id) FROM steel.script_versions WHERE rel = tbl GROUP BY lineage))
            AND (v.name = script_name OR v.column_number = (SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND attname = script_name))
            AND steel.get_script_name(v) = script_name AND v.id = (SELECT max(id) FROM steel.script_versions WHERE lineage = v.lineage)
        ORDER BY v.retired_at IS NULL AND v.kind <> 'reversal' DESC, (v.kind = 'column' AND steel.get_column_number(v) IS NULL) = prefer_dropped DESC, v.id DESC LIMIT 1);
END $$;

-- Returns the JSON form of script.Script.
CREATE OR REPLACE FUNCTION steel.script_to_json(v steel.script_versions, s steel.script_states) RETURNS json LANGUAGE sql STABLE
RETURN pg_catalog.json_build_object('version', v.id, 'lineage', v.lineage, 'rel', v.rel::oid::bigint, 'name', steel.get_script_name(v), 'kind', v.kind,
    'column_dropped', v.kind = 'column' AND steel.get_column_number(v) IS NULL, 'names', CASE WHEN v.table_identity = steel.get_table_identity(v.rel) THEN v.names END,
    'script', v.script, 'profile', v.profile, 'frozen_when', v.frozen_when, 'xid', v.xid::text::bigint, 'lsn', v.lsn - '0/0'::pg_catalog.pg_lsn,
    'replacement', v.replaces IS NOT NULL, 'same_test_version', (SELECT old.id FROM steel.script_versions old WHERE old.id = v.replaces AND old.frozen_when = v.frozen_when),
    'state', coalesce(s.state, 'backfilling'), 'reason', s.reason, 'dry_run_error', s.dry_run_error, 'is_type_checked', v.is_type_checked);

-- Stores the current names and numbers of each script's table and column, so that a dump includes them. Skips versions that
-- an open transaction has locked.
CREATE OR REPLACE FUNCTION steel.refresh_script_columns() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH changed AS (
        SELECT v.id, n.* FROM steel.script_versions v, steel.get_column_number(v) number, LATERAL (SELECT steel.get_table_name(v.rel) AS table_name,
            steel.get_script_name(v) AS name, steel.get_table_identity(v.rel) AS identity, number, steel.get_column_neighbors(v.rel, number) AS neighbors) n
        WHERE v.retired_at IS NULL AND n.table_name IS NOT NULL
            AND (v.table_name, v.name, v.table_identity, v.column_number, v.column_neighbors) IS DISTINCT FROM (n.table_name, n.name, n.identity, n.number, n.neighbors)
        FOR NO KEY UPDATE OF v SKIP LOCKED)
    UPDATE steel.script_versions v SET table_name = c.table_name, name = c.name, table_identity = c.identity, column_number = c.number, column_neighbors = c.neighbors,
        names = CASE WHEN v.table_identity = c.identity THEN v.names END
    FROM changed c WHERE c.id = v.id;
END $$;

-- Stores a version's source as the service rewrote it after a rename. Returns false if an open transaction has locked the
-- version.
CREATE OR REPLACE FUNCTION steel.store_binding(token text, version int, binding jsonb) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    UPDATE steel.script_versions SET script = binding ->> 'script', profile = binding ->> 'profile', frozen_when = binding ->> 'frozen_when', names = binding -> 'names',
        is_type_checked = true,
        (read_tables, read_columns) = (SELECT * FROM steel.get_binding_reads(binding))
    WHERE id = (SELECT id FROM steel.script_versions WHERE id = version FOR NO KEY UPDATE SKIP LOCKED);
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION steel.get_binding_reads(binding jsonb, OUT tables regclass[], OUT columns name[]) LANGUAGE sql IMMUTABLE
SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(array_agg(r.rel::regclass), '{}'), coalesce(array_agg(r.name), '{}') FROM jsonb_to_recordset(binding -> 'reads') r (rel oid, name name)
$$;

SELECT steel.refresh_script_columns();
