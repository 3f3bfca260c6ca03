-- Populates the new columns for the data of schema version 1.

UPDATE steel.script_versions v SET lineage = (
    SELECT min(o.id) FROM steel.script_versions o
    WHERE o.name = v.name AND (o.rel = v.rel OR o.rel IS NULL AND v.rel IS NULL AND o.table_name = v.table_name));

UPDATE steel.script_versions v SET
    table_identity = (pg_control_system()).system_identifier || ' ' || v.rel::oid,
    column_number = (SELECT attnum FROM pg_attribute WHERE attrelid = v.rel AND attname = v.name AND v.kind = 'column'),
    names = (
        SELECT jsonb_object_agg(c.oid, jsonb_build_object('schema', n.nspname, 'name', c.relname,
            'columns', (SELECT jsonb_object_agg(attnum, attname) FROM pg_attribute
                WHERE attrelid = c.oid AND (c.oid, attname) IN (SELECT * FROM unnest(v.read_tables::oid[], v.read_columns))),
            'foreign_keys', (SELECT jsonb_object_agg(oid, conname) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f')))
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY (v.read_tables || v.rel))
WHERE v.rel IS NOT NULL;

UPDATE steel.tables SET
    repair_pending = starts_with(rescan_phase, 'relearn, then '),
    rescan_phase = CASE replace(rescan_phase, 'relearn, then ', '')
        WHEN 'writers' THEN 'await_writers' WHEN 'memos' THEN 'orphan_scan' WHEN 'rows' THEN 'row_scan' END
WHERE rescan_phase IS NOT NULL;

-- The script fingerprint has a new encoding, so every table is rescanned once, as for a backfill.
UPDATE steel.tables SET script_fingerprint = '';

-- A dropped table whose name was already reused under version 1 does not become a predecessor.
UPDATE steel.tables t SET claimable_names = ARRAY[t.name]
WHERE t.rel IS NOT NULL OR NOT EXISTS (SELECT FROM steel.tables o WHERE o.rel IS NOT NULL AND o.name = t.name);

UPDATE steel.posting_sources s SET lineage = (SELECT min(v.lineage) FROM steel.script_versions v WHERE v.rel = t.rel AND v.name = s.name)
FROM steel.tables t WHERE t.id = s.table_id;

-- The type of the column that follows #:at decides, or else the types of all the columns that the script reads.
-- Where this is wrong for a row that is not frozen, the service reverses its entry and posts it again.
UPDATE steel.posting_sources s SET legacy_time_type = (
    SELECT CASE (
        SELECT b.typname FROM unnest(v.read_tables, v.read_columns) r (rel, name)
        JOIN pg_attribute a ON a.attrelid = r.rel AND a.attname = r.name
        JOIN pg_type y ON y.oid = a.atttypid
        JOIN pg_type b ON b.oid = coalesce(nullif(y.typbasetype, 0), y.oid) AND b.typname IN ('date', 'timestamp', 'timestamptz')
        ORDER BY r.name = substring(v.script FROM '#:at\s+\$(?:[^\s()]*\.)?([^\s().]+)') DESC, b.typname LIMIT 1)
        WHEN 'timestamptz' THEN CASE WHEN v.script ~ '#:at\s+\(\s*(to-date|today|make-date)[\s)]' THEN 'date' END
        WHEN 'timestamp' THEN 'timestamp'
        ELSE 'date' END
    FROM steel.script_versions v
    WHERE v.name = s.name AND v.script LIKE '%#:at%' AND (v.rel = t.rel OR v.rel IS NULL AND v.table_name = t.name)
    ORDER BY v.id DESC LIMIT 1)
FROM steel.tables t WHERE t.id = s.table_id;

-- Version 1 counted only deletes and key changes, so its last commit counts as applied. Rows that
-- began to pass frozen_when since it stopped freeze with no stored inputs, and are listed as uncertain.
UPDATE steel.stream SET upgrade_lsn = pg_current_wal_insert_lsn();
UPDATE steel.tables SET applied_count = 9223372036854775807 WHERE applied_lsn <> '0/0';
UPDATE steel.tables SET history_lost = true
WHERE tracked AND owner IN (SELECT owner FROM steel.script_versions WHERE retired_at IS NULL AND frozen_when IS NOT NULL);
