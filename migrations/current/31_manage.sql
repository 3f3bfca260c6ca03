-- Reverting, removing and recomputing scripts.

CREATE OR REPLACE FUNCTION steel.revert(tbl regclass, name name) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    previous steel.script_versions;
    replaced_id int;
BEGIN
    PERFORM steel.lock_owner_scripts(tbl);
    replaced_id := (steel.get_current_version(tbl, name)).replaces;
    SELECT * INTO previous FROM steel.script_versions WHERE id = replaced_id;
    IF NOT FOUND THEN
        RAISE '%.% has no previous version', steel.get_table_name(tbl), quote_ident(name) USING ERRCODE = 'undefined_object',
            HINT = 'steel.unregister removes the script.';
    END IF;
    -- If the column was dropped, a new column with its name is assumed to have values.
    PERFORM steel.register_script(tbl, name, previous.kind, previous.script, previous.profile, previous.frozen_when, true,
        names => CASE WHEN previous.table_identity = steel.get_table_identity(tbl) THEN previous.names END);
END $$;

CREATE OR REPLACE FUNCTION steel.unregister(tbl regclass, name name, reverse boolean DEFAULT false) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_owner regrole := steel.lock_owner_scripts(tbl);
    current_version steel.script_versions := steel.get_current_version(tbl, name, prefer_dropped => true);
    number smallint := steel.get_column_number(current_version);
    dependents text;
BEGIN
    SELECT string_agg(format('%s.%I', steel.get_table_name(v.rel), steel.get_script_name(v)), ', ' ORDER BY v.id) INTO dependents
    FROM steel.script_versions v
    WHERE current_version.kind = 'column' AND v.retired_at IS NULL AND v.id <> current_version.id AND EXISTS (SELECT FROM pg_class WHERE oid = v.rel)
        AND CASE WHEN v.table_identity = steel.get_table_identity(v.rel) THEN v.names -> tbl::oid::text -> 'columns' ? number::text
            ELSE (tbl, current_version.name) IN (SELECT * FROM unnest(v.read_tables, v.read_columns)) END
        -- A broken script does not count as a dependent.
        AND NOT EXISTS (SELECT FROM steel.script_states s WHERE s.version = v.id AND s.state = 'broken');
    IF dependents IS NOT NULL THEN
        RAISE 'cannot unregister %.%: it is needed by %', steel.get_table_name(tbl), quote_ident(name), dependents
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Unregister or replace those scripts first.';
    END IF;
    UPDATE steel.script_versions SET retired_at = now() WHERE id = current_version.id;
    IF unregister.reverse THEN
        INSERT INTO steel.script_versions (lineage, rel, table_name, owner, name, kind, script, profile, registered_by)
        VALUES (current_version.lineage, tbl, steel.get_table_name(tbl), table_owner, unregister.name, 'reversal', '', current_version.profile, steel.get_calling_role());
    END IF;
END $$;

-- Retires the scripts of a dropped table, which has no regclass to pass to steel.unregister.
CREATE OR REPLACE FUNCTION steel.forget(table_name text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE steel.script_versions v SET retired_at = now()
    WHERE v.table_name = forget.table_name AND v.retired_at IS NULL AND pg_has_role(steel.get_calling_role(), v.owner, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_class WHERE oid = v.rel);
    IF NOT FOUND THEN
        RAISE 'no dropped table named % has scripts that the current role owns', table_name USING ERRCODE = 'undefined_object',
            HINT = 'Pass table_name as steel.scripts shows it. For a table that exists, call steel.unregister.';
    END IF;
END $$;

-- Rows are always reconciled in full, so col is only checked to name a script.
CREATE OR REPLACE FUNCTION steel.recompute(tbl regclass, col name DEFAULT NULL) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.lock_owner_scripts(tbl);
    IF col IS NOT NULL THEN
        PERFORM steel.get_current_version(tbl, col);
    ELSIF NOT EXISTS (SELECT FROM steel.script_versions WHERE retired_at IS NULL AND (rel = tbl OR tbl = ANY (read_tables))) THEN
        RAISE 'no script reads or writes %', steel.get_table_name(tbl) USING ERRCODE = 'undefined_object', HINT = 'steel.scripts lists the registered scripts.';
    END IF;
    INSERT INTO steel.recompute_requests (rel) VALUES (tbl);
END $$;
