-- Renames or drops the functions and views of schema version 1 whose names or parameters differ in ../current.
DO $migration$
BEGIN
    -- A new installation has none of them.
    IF to_regproc('steel.register_posting') IS NULL THEN
        RETURN;
    END IF;

    -- Views and triggers depend on these, so they cannot be dropped.
    ALTER FUNCTION steel.table_name RENAME TO get_table_name;
    ALTER FUNCTION steel.tree RENAME TO list_partitions;
    ALTER FUNCTION steel.lag_bytes RENAME TO get_lag_bytes;
    ALTER FUNCTION steel.keep_entries RENAME TO reject_entry_change;
    ALTER FUNCTION steel.unpublish_unfit RENAME TO unpublish_unsupported_tables;
    ALTER VIEW steel.audit_failures RENAME TO audit_row_errors;
    IF EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'steel_unpublish_unfit' AND pg_has_role(evtowner, 'USAGE')) THEN
        ALTER EVENT TRIGGER steel_unpublish_unfit RENAME TO steel_unpublish_unsupported;
    END IF;

    -- These stay, but use functions that are dropped below. Each is a stub until ../current replaces it.
    CREATE OR REPLACE FUNCTION steel.register_posting(tbl regclass, name name, script text, profile text DEFAULT NULL, frozen_when text DEFAULT NULL)
    RETURNS void LANGUAGE sql AS '';
    CREATE OR REPLACE FUNCTION steel.unpublish_unsupported_tables() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
    CREATE OR REPLACE VIEW steel.status (alive, lag_bytes, lag_seconds, retained_bytes, pending, errors, backfilling, broken) AS
    SELECT NULL::boolean, NULL::bigint, NULL::numeric, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint;

    -- A single statement, because some depend on others.
    EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
        WHERE pronamespace = 'steel'::regnamespace AND (proargnames[1] = 'token' OR proname IN (
            'amend', 'ask', 'caller', 'claim', 'column_facts', 'column_names', 'current_version', 'default_profile', 'facts', 'facts_stamp',
            'hold', 'holds_values', 'judge', 'layout', 'lead', 'make_private', 'make_publication', 'may_replicate', 'need_primary', 'need_service',
            'own_survey', 'own_table_state', 'owned', 'publication_version', 'publish', 'reach', 'refuse', 'register', 'script_facts',
            'service', 'submit', 'table_state', 'term', 'type_facts', 'unfit')));
END $migration$;
