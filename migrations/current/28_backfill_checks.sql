-- Checks of the effect that a first registration would have on a table's rows. They are SECURITY INVOKER, because the
-- installer role may lack SELECT on the table. row_security is off so that no row is missed.

-- Returns whether the caller can read every value of col. If not, vetting reports the cause.
CREATE OR REPLACE FUNCTION steel.can_check_column(tbl regclass, col name) RETURNS boolean LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.oid = tbl AND c.relkind IN ('r', 'p') AND a.attname = col AND a.attnum > 0 AND a.attgenerated = ''
            AND pg_has_role(c.relowner, 'USAGE') AND has_table_privilege(tbl, 'SELECT') AND NOT row_security_active(tbl))
$$;

-- Returns whether col is non-NULL in any row. Unlike IS NOT NULL, num_nonnulls counts a composite that has a NULL field.
CREATE OR REPLACE FUNCTION steel.column_has_values(tbl regclass, col name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    has_values boolean := false;
BEGIN
    IF steel.can_check_column(tbl, col) THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE num_nonnulls(%I) > 0)', tbl, col) INTO has_values;
    END IF;
    RETURN has_values;
END $$;

-- Returns whether an UPDATE of only col can fire trigger t, unless t tests steel.is_writeback().
CREATE OR REPLACE FUNCTION steel.is_fired_by_writeback(t pg_trigger, col name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    update_event CONSTANT int := 16;
    written_columns smallint[];
    condition text;
    body text;
BEGIN
    IF t.tgisinternal AND (t.tgparentid = 0 OR t.tgconstrrelid <> 0) OR t.tgenabled NOT IN ('O', 'A') OR t.tgtype & update_event = 0 THEN
        RETURN false;
    END IF;
    -- The column, and those that are generated from it.
    written_columns := ARRAY(SELECT (c ->> 'number')::smallint FROM jsonb_array_elements(steel.get_column_metadata(t.tgrelid)::jsonb) c
        WHERE c ->> 'name' = col OR c -> 'sources' ? col);
    condition := substring(pg_get_triggerdef(t.oid) FROM ' WHEN \((.*)\) EXECUTE FUNCTION ');
    body := (SELECT regexp_replace(regexp_replace(prosrc, '/\*.*?\*/', '', 'g'), '--[^\n]*', '', 'g') FROM pg_proc WHERE oid = t.tgfoid);
    IF cardinality(t.tgattr::smallint[]) > 0 AND NOT t.tgattr::smallint[] && written_columns OR concat(condition, body) ~* 'is_writeback"?\s*\(' THEN
        RETURN false;
    END IF;
    -- A WHEN condition that only tests for changes to other columns is false.
    RETURN condition IS NULL
        OR regexp_replace(condition, '(?:old|new)\.("[^"]+"|\w+)(?:\)::\w+)? (?:IS DISTINCT FROM|<>) \(?(?:old|new)\.\1(?:\)::\w+)?| OR | AND |[()]', '', 'g') <> ''
        OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid) = ('pg_trigger'::regclass, t.oid, t.tgrelid) AND refobjsubid = ANY (written_columns));
END $$;

-- Returns the names of the triggers that backfilling col would fire, or NULL if there are none or tbl is empty.
CREATE OR REPLACE FUNCTION steel.find_backfill_triggers(tbl regclass, col name) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    row_level CONSTANT int := 1;
    triggers text;
    has_rows boolean := false;
BEGIN
    -- An UPDATE of a partitioned table fires its partitions' row triggers, but not their statement triggers.
    SELECT string_agg(DISTINCT quote_ident(t.tgname), ', ') INTO triggers FROM steel.list_partitions(tbl) member,
        LATERAL (SELECT tgname FROM pg_trigger t WHERE tgrelid = member AND (member = tbl OR tgtype & row_level <> 0) AND steel.is_fired_by_writeback(t, col) OFFSET 0) t;
    IF triggers IS NOT NULL AND steel.can_check_column(tbl, col) THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', tbl) INTO has_rows;
    END IF;
    RETURN CASE WHEN has_rows THEN triggers END;
END $$;
