-- A table that reuses the name of another, its predecessor, may be a copy, which must not post the same rows again. The copy
-- inherits the predecessor's row of steel.tables and its row state, so it posts only differences.

-- Returns the tables that previously had the name of tbl and have postings or frozen rows under script_name.
CREATE OR REPLACE FUNCTION steel.find_predecessors(tbl regclass, script_name name) RETURNS SETOF steel.tables LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT t.* FROM pg_class c, steel.get_table_name(tbl) current_name, steel.tables t
        WHERE c.oid = tbl AND t.owner = c.relowner AND t.rel IS DISTINCT FROM tbl AND t.unique_key_columns = '' AND current_name = ANY (t.claimable_names)
            AND EXISTS (SELECT FROM steel.posting_sources s WHERE s.table_id = t.id AND s.name = script_name
                AND (SELECT kind FROM steel.script_versions WHERE lineage = s.lineage ORDER BY id DESC LIMIT 1) IS DISTINCT FROM 'reversal')
        ORDER BY t.id DESC;
END $$;

CREATE OR REPLACE FUNCTION steel.find_caller_predecessor(tbl regclass, script_name name) RETURNS regclass LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT t.rel FROM steel.find_predecessors(tbl, script_name) t JOIN pg_class c ON c.oid = t.rel WHERE pg_has_role(steel.get_calling_role(), t.owner, 'USAGE') LIMIT 1);
END $$;

-- Compares a table with its predecessor, as the caller, who can read both. The result is 'unrelated' if no
-- row has a key of the predecessor, 'copy' if one equals its row there in every common column, and otherwise 'ambiguous'.
-- It is NULL if there is no predecessor to read. Computed columns are not compared, since a copy may leave them out.
CREATE OR REPLACE FUNCTION steel.compare_with_predecessor(tbl regclass, script_name name) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    predecessor regclass := steel.find_caller_predecessor(tbl, script_name);
    sample_size CONSTANT int := 1000;
    same_key text;
    same_row text;
    result text;
BEGIN
    IF predecessor IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT string_agg(format('o.%1$I = n.%1$I', name), ' AND ') INTO same_key
    FROM pg_constraint, unnest(steel.get_column_names(conrelid, conkey)) name WHERE conrelid = predecessor AND contype = 'p';
    SELECT string_agg(format('to_jsonb(o.%1$I) IS NOT DISTINCT FROM to_jsonb(n.%1$I)', o.attname), ' AND ') INTO same_row
    FROM pg_attribute o JOIN pg_attribute n ON n.attrelid = tbl AND n.attname = o.attname
    WHERE o.attrelid = predecessor AND o.attnum > 0 AND NOT o.attisdropped AND o.attgenerated = ''
        AND NOT EXISTS (SELECT FROM steel.scripts s WHERE (s.table_name, s.name, s.kind) = (steel.get_table_name(predecessor), o.attname, 'column'));
    BEGIN
        EXECUTE format($q$SELECT CASE WHEN count(*) = 0 THEN 'unrelated' WHEN bool_or(same) THEN 'copy' ELSE 'ambiguous' END
            FROM (SELECT %s FROM %s o JOIN %s n ON %s LIMIT %s) pairs (same)$q$,
            coalesce(same_row, 'false'), predecessor, tbl, coalesce(same_key, same_row, 'true'), sample_size) INTO result;
    EXCEPTION WHEN undefined_column OR undefined_function OR indeterminate_collation THEN
        -- The table lacks the predecessor's key, or has it in another type.
        EXECUTE format($q$SELECT CASE WHEN EXISTS (TABLE %s) THEN 'ambiguous' ELSE 'unrelated' END$q$, tbl) INTO result;
    END;
    RETURN result;
END $$;

CREATE OR REPLACE FUNCTION steel.describe_ambiguity(tbl regclass, script_name name, OUT message text, OUT hint text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%1$s may be a copy of %2$s, which had its name and has posted as %3$L, but no row is the same in both', steel.get_table_name(tbl), steel.get_table_name(t.rel), script_name),
        format('If it replaces %1$s, drop %1$s first, or call steel.unregister on it with reverse => true. If both tables are to post, use another script name.', steel.get_table_name(t.rel))
    FROM steel.find_predecessors(tbl, script_name) t LIMIT 1
$$;

-- Records renamed and dropped tables.
CREATE OR REPLACE FUNCTION steel.refresh_table_names() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The OID of a dropped table must not be dumped, because after a restore it could identify another table.
    UPDATE steel.script_versions SET rel = NULL WHERE rel IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class WHERE oid = rel);
    UPDATE steel.tables SET rel = NULL WHERE rel IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class WHERE oid = rel);
    UPDATE steel.tables SET name = steel.get_table_name(rel), claimable_names = array_remove(claimable_names, steel.get_table_name(rel)) || steel.get_table_name(rel)
    WHERE name <> steel.get_table_name(rel);
    -- The scripts of a dropped table are retired once a table with one of its names has scripts.
    UPDATE steel.script_versions v SET retired_at = now() WHERE v.rel IS NULL AND v.retired_at IS NULL AND EXISTS (
        SELECT FROM steel.script_versions n WHERE n.rel IS NOT NULL AND n.owner = v.owner AND (n.table_name = v.table_name
            OR EXISTS (SELECT FROM steel.tables t WHERE t.rel IS NULL AND t.name = v.table_name AND n.table_name = ANY (t.claimable_names))));
END $$;

-- Returns the current scripts whose tables have a predecessor, as JSON. A dropped predecessor cannot be compared and counts
-- as copied; steel.register_table handles it if the table has no state yet.
CREATE OR REPLACE FUNCTION steel.list_successors() RETURNS json LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object('version', v.id, 'rel', v.rel::oid::bigint, 'name', v.name, 'owner', pg_get_userbyid(t.owner), 'predecessor', t.id,
            'succession', CASE WHEN t.rel IS NULL THEN 'copy' ELSE v.succession END, 'message', a.message, 'hint', a.hint) ORDER BY v.id), '[]')
        FROM steel.script_versions v, LATERAL (SELECT * FROM steel.find_predecessors(v.rel, v.name) LIMIT 1) t, steel.describe_ambiguity(v.rel, v.name) a
        WHERE v.retired_at IS NULL AND v.kind <> 'reversal'
            AND v.table_name IN (SELECT c FROM steel.tables o, unnest(o.claimable_names) c WHERE o.rel IS NULL OR c <> o.name)
            AND (t.rel IS NOT NULL OR EXISTS (SELECT FROM steel.tables WHERE rel = v.rel AND unique_key_columns = '')));
END $$;

-- Records that tbl is unrelated to predecessor, so that it is not treated as a copy later.
CREATE OR REPLACE FUNCTION steel.dismiss_predecessor(token text, predecessor int, tbl regclass) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.tables SET claimable_names = array_remove(claimable_names, steel.get_table_name(tbl)) WHERE id = predecessor;
    UPDATE steel.script_versions SET succession = NULL WHERE rel = tbl AND succession IS NOT NULL AND retired_at IS NULL;
$$;

-- Transfers the state of predecessor to its copy tbl, and reverses the entries that tbl has already posted. No worker may be
-- running.
CREATE OR REPLACE FUNCTION steel.take_over_predecessor(token text, predecessor int, tbl regclass) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    predecessor_row steel.tables;
    copy_id int := (SELECT id FROM steel.tables WHERE rel = tbl AND unique_key_columns = '');
    copy_source_ids int[] := ARRAY(SELECT id FROM steel.posting_sources WHERE table_id = copy_id);
BEGIN
    PERFORM steel.fence(token);
    SELECT * INTO predecessor_row FROM steel.tables WHERE id = predecessor;
    UPDATE steel.script_versions SET retired_at = now() WHERE retired_at IS NULL AND lineage IN (SELECT lineage FROM steel.posting_sources WHERE table_id = predecessor);
    UPDATE steel.script_versions SET succession = NULL WHERE rel = tbl AND succession IS NOT NULL AND retired_at IS NULL;
    IF cardinality(copy_source_ids) > 0 THEN
        PERFORM steel.reverse_sources(copy_source_ids, 'table replaced');
        EXECUTE format('DELETE FROM steel.row_state_%s', copy_id);
        -- Rescan the owner's tables, since their scripts may read balances. The copy's frozen rows keep their values.
        UPDATE steel.tables SET script_fingerprint = '' WHERE owner = predecessor_row.owner;
        DELETE FROM steel.script_states WHERE version IN (SELECT id FROM steel.script_versions WHERE rel = tbl AND retired_at IS NULL) AND state = 'live';
    END IF;
    UPDATE steel.tables SET rel = NULL, claimable_names = '{}' WHERE id = copy_id;
    UPDATE steel.tables SET rel = tbl, name = steel.get_table_name(tbl), claimable_names = ARRAY[steel.get_table_name(tbl)] WHERE id = predecessor;
END $$;
