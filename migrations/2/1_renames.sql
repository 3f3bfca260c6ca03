-- Stops a service of schema version 1, and renames that version's tables and columns.

-- The lock waits for the service's open transactions. Without its row in steel.leader it cannot write again.
LOCK TABLE steel.leader IN ACCESS EXCLUSIVE MODE;
DELETE FROM steel.leader;

-- Each table, with the constraints, indexes and sequences whose names start with the table's.
DO $$
DECLARE
    old_name text;
    new_name text;
    rel regclass;
    object_name text;
BEGIN
    FOR old_name, new_name IN
        VALUES ('versions', 'script_versions'), ('states', 'script_states'), ('recomputes', 'recompute_requests'), ('slots', 'state_fields'),
            ('sources', 'posting_sources'), ('failures', 'row_errors'), ('verdicts', 'rpc_responses'), ('quantities', 'balances')
        UNION ALL SELECT 'memo_' || id, 'row_state_' || id FROM steel.tables
        UNION ALL SELECT 'item_' || id, 'aggregate_items_' || id FROM steel.tables
    LOOP
        rel := format('steel.%I', old_name);
        EXECUTE format('ALTER TABLE %s RENAME TO %I', rel, new_name);
        FOR object_name IN SELECT conname FROM pg_constraint WHERE conrelid = rel AND starts_with(conname, old_name || '_') LOOP
            EXECUTE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', rel, object_name, new_name || substr(object_name, length(old_name) + 1));
        END LOOP;
        FOR object_name IN SELECT c.relname FROM pg_class c WHERE starts_with(c.relname, old_name || '_')
            AND c.oid IN (SELECT objid FROM pg_depend WHERE classid = c.tableoid AND refclassid = c.tableoid AND refobjid = rel)
        LOOP
            EXECUTE format('ALTER TABLE steel.%I RENAME TO %I', object_name, new_name || substr(object_name, length(old_name) + 1));
        END LOOP;
    END LOOP;
END $$;

-- Each column, with the constraints whose names contain the column's.
DO $$
DECLARE
    rel regclass;
    old_name text;
    new_name text;
    constraint_name text;
BEGIN
    FOR rel, old_name, new_name IN VALUES
        ('steel.script_states', 'trial', 'dry_run_error'),
        ('steel.stream', 'single', 'singleton'),
        ('steel.tables', 'alternate', 'unique_key_columns'),
        ('steel.tables', 'followed', 'tracked'),
        ('steel.tables', 'guards', 'constraint_fingerprint'),
        ('steel.tables', 'storage', 'storage_fingerprint'),
        ('steel.tables', 'logic', 'script_fingerprint'),
        ('steel.tables', 'sweep_reason', 'rescan_reason'),
        ('steel.tables', 'sweep_pass', 'rescan_phase'),
        ('steel.tables', 'sweep_cursor', 'rescan_cursor'),
        ('steel.tables', 'sweep_rows', 'rescan_row_count'),
        ('steel.tables', 'turns_at', 'date_rollover_at'),
        ('steel.tables', 'moved_at', 'applied_lsn'),
        ('steel.tables', 'moved_count', 'applied_count'),
        ('steel.state_fields', 'peer_id', 'target_table_id'),
        ('steel.leader', 'single', 'singleton'),
        ('steel.leader', 'behind_since', 'oldest_pending_at'),
        ('steel.rpc_responses', 'verdict', 'response'),
        ('steel.rpc_responses', 'given_at', 'created_at'),
        ('steel.entries', 'parts', 'deltas')
    LOOP
        EXECUTE format('ALTER TABLE %s RENAME COLUMN %I TO %I', rel, old_name, new_name);
        FOR constraint_name IN SELECT conname FROM pg_constraint WHERE conrelid = rel AND strpos(conname, '_' || old_name || '_') > 0 LOOP
            EXECUTE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', rel, constraint_name, replace(constraint_name, '_' || old_name || '_', '_' || new_name || '_'));
        END LOOP;
    END LOOP;
END $$;
