-- Frozen values: correcting them, and listing those that are uncertain.

-- Returns a value's text as the replication stream gives it, whatever the caller's settings.
CREATE OR REPLACE FUNCTION steel.format_as_streamed(value anyelement) RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET bytea_output = hex SET extra_float_digits = 3 AS $$
    SELECT format('%s', value)
$$;

-- Raises unless the caller may correct this column, and returns the columns of the table's primary key.
CREATE OR REPLACE FUNCTION steel.check_correction(tbl regclass, col name) RETURNS text[] LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v steel.script_versions;
BEGIN
    PERFORM steel.require_owner(tbl);
    v := steel.get_current_version(tbl, col);
    IF v.kind <> 'column' OR v.frozen_when IS NULL THEN
        RAISE '%.% is not a computed column with frozen_when, so it has no frozen value', steel.get_table_name(tbl), quote_ident(col)
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Change the inputs of its script instead.';
    END IF;
    IF EXISTS (SELECT FROM steel.script_states WHERE version = v.id AND state = 'broken') THEN
        RAISE 'the script of %.% is broken, so its frozen values cannot be corrected', steel.get_table_name(tbl), quote_ident(col)
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Fix it first; steel.scripts gives the reason.';
    END IF;
    RETURN (SELECT steel.get_column_names(tbl, conkey) FROM pg_constraint WHERE conrelid = tbl AND contype = 'p');
END $$;

-- Stores a correction for the service, which the WAL message notifies at commit.
CREATE OR REPLACE FUNCTION steel.record_correction(tbl regclass, col name, key text[], value text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.check_correction(tbl, col);
    INSERT INTO steel.frozen_corrections (rel, column_name, key, value, xid, epoch)
    VALUES (tbl, col, array_remove(key, NULL), value, pg_current_xact_id()::text::numeric % 4294967296, (SELECT epoch FROM steel.stream));
    PERFORM pg_logical_emit_message(true, 'steel.correction', '');
END $$;

-- This runs as its caller and with the caller's settings, since its UPDATE fires the table's triggers.
CREATE OR REPLACE FUNCTION steel.set_frozen_value(tbl regclass, col name, row_key jsonb, value text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    key_names text[] := steel.check_correction(tbl, col);
    test text;
    key_list text;
    stored_key text[];
    stored_value text;
BEGIN
    IF (CASE WHEN pg_catalog.jsonb_typeof(row_key) = 'object' THEN row_key ?& key_names AND row_key - key_names = '{}' END) IS NOT TRUE THEN
        RAISE 'row_key must be a JSON object with the primary key columns of %, and no others: %', steel.get_table_name(tbl), pg_catalog.array_to_string(key_names, ', ')
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass it as steel.uncertain_freezes shows it, such as {"id": 1}.';
    END IF;
    SELECT pg_catalog.string_agg(pg_catalog.format('%I = %L', key_name, row_key ->> key_name), ' AND '),
        pg_catalog.string_agg(pg_catalog.format('steel.format_as_streamed(%I)', key_name), ', ' ORDER BY ordinal)
    INTO test, key_list FROM pg_catalog.unnest(key_names) WITH ORDINALITY k (key_name, ordinal);
    EXECUTE pg_catalog.format('UPDATE %s SET %I = %L WHERE %s RETURNING ARRAY[%s], steel.format_as_streamed(%2$I)', tbl, col, value, test, key_list)
    INTO stored_key, stored_value;
    IF stored_key IS NULL THEN
        RAISE '% has no row with the key %, or a trigger cancelled its update', steel.get_table_name(tbl), row_key USING ERRCODE = 'no_data_found';
    END IF;
    PERFORM steel.record_correction(tbl, col, stored_key, stored_value);
END $$;

-- Returns the corrections of one transaction, or with no transaction_id those of earlier epochs, which the stream will not deliver.
CREATE OR REPLACE FUNCTION steel.claim_corrections(token text, transaction_id bigint, lsn bigint)
RETURNS TABLE (rel oid, column_name text, key text[], value text) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    WITH claimed AS (
        UPDATE steel.frozen_corrections c SET commit_lsn = '0/0'::pg_lsn + lsn
        WHERE c.xid = transaction_id OR transaction_id IS NULL AND c.epoch IS DISTINCT FROM (SELECT epoch FROM steel.stream) RETURNING c.*)
    SELECT rel::oid, column_name::text, key, value FROM claimed ORDER BY id;
$$;

-- Adds frozen cells to steel.uncertain_freezes. An empty reason removes one.
CREATE OR REPLACE FUNCTION steel.set_uncertain_rows(token text, tid int, keys bytea[], source_ids int[], row_keys text[], reasons text[]) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
    SELECT steel.fence(token);
    DELETE FROM steel.uncertain_rows WHERE ctid = ANY (ARRAY(
        SELECT u.ctid FROM unnest(keys, source_ids, reasons) c (k, s, r),
            LATERAL (SELECT ctid FROM steel.uncertain_rows WHERE table_id = tid AND key = k AND source_id = s OFFSET 0) u WHERE r = ''));
    INSERT INTO steel.uncertain_rows SELECT tid, * FROM unnest(keys, source_ids, row_keys, reasons) c (k, s, j, r) WHERE r <> '' ON CONFLICT DO NOTHING;
$$;
