-- Privileges. A function that is not listed here can be called only by other functions.

-- Revokes what default privileges granted on the objects that this script has created.
DO $$
DECLARE
    existing oid[] := current_setting('steel.existing_objects');
    f regprocedure;
    grantee text;
BEGIN
    PERFORM steel.revoke_granted_privileges(oid) FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind IN ('r', 'v', 'S') AND oid <> ALL (existing);
    FOR f, grantee IN SELECT p.oid, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) a
        WHERE p.pronamespace = 'steel'::regnamespace AND a.grantee <> p.proowner AND p.oid <> ALL (existing)
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', f, grantee);
    END LOOP;
    FOR grantee IN SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_namespace n, aclexplode(n.nspacl) a WHERE n.nspname = 'steel' AND a.grantee <> n.nspowner AND existing = '{}'
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA steel FROM %s', grantee);
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA steel TO PUBLIC;
GRANT EXECUTE ON FUNCTION steel.wait, steel.is_writeback TO PUBLIC;

GRANT SELECT ON steel.scripts, steel.script_history, steel.errors, steel.uncertain_freezes, steel.status, steel.ledger_entries, steel.ledger_balances, steel.ledger_deltas,
    steel.caller_account_spellings, steel.caller_account_rules, steel.audit_entries, steel.audit_row_errors, steel.audit_queue, steel.audit_balances TO steel_owner;

DO $$
DECLARE
    f regprocedure;
BEGIN
    -- The service's functions check its token with steel.fence.
    FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'steel'::regnamespace AND (proargnames[1] = 'token' OR proname IN (
        'register', 'register_posting', 'register_script', 'unregister', 'revert', 'forget', 'vet', 'recompute', 'suspend', 'balance', 'version',
        'set_frozen_value', 'check_correction', 'record_correction', 'format_as_streamed',
        'get_caller_catalog_snapshot', 'get_caller_table_state', 'find_caller_predecessor', 'list_broken_scripts', 'list_owner_logins', 'has_stream',
        'acquire_leadership', 'ensure_publication', 'cancel_plugin', 'get_leader_status', 'get_leader_term', 'get_lag_bytes', 'may_replicate',
        -- These are SECURITY INVOKER, and read only what the caller can.
        'get_table_metadata', 'get_column_metadata', 'get_type_metadata', 'get_column_names', 'check_table_supported', 'list_related_tables', 'list_partitions', 'get_filenodes', 'get_table_name',
        'get_table_identity', 'get_column_neighbors', 'get_column_number', 'get_script_name', 'compute_balance',
        'can_check_column', 'column_has_values', 'is_fired_by_writeback', 'find_backfill_triggers', 'compare_with_predecessor',
        'is_published', 'add_to_publication', 'check_table_writable', 'get_collation_metadata', 'fold_texts', 'get_match_key', 'find_account_spellings'))
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO steel_owner', f);
    END LOOP;
END $$;

SELECT steel.refresh_dump_access();
