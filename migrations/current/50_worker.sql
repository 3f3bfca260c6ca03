-- The operations of an owner's worker, which connects with that owner's login.

-- Returns the secret that makes steel.is_writeback true in the caller's session.
CREATE OR REPLACE FUNCTION steel.get_writeback_proof(token text) RETURNS text LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text := gen_random_uuid();
BEGIN
    PERFORM steel.fence(token);
    INSERT INTO steel.worker_sessions VALUES (pg_backend_pid(), sha256(convert_to(secret, 'UTF8')))
    ON CONFLICT (pid) DO UPDATE SET secret_hash = excluded.secret_hash;
    RETURN secret;
END $$;

-- Revokes the privileges on rel that default privileges granted or that a previous table owner holds.
CREATE OR REPLACE FUNCTION steel.revoke_granted_privileges(rel regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class c, aclexplode(c.relacl) a WHERE c.oid = rel AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', rel, grantee);
    END LOOP;
END $$;

-- Returns the id of tbl in steel.tables, and creates its state tables if needed. A table that reuses the name of a dropped
-- one inherits its row state, so that it posts nothing twice.
CREATE OR REPLACE FUNCTION steel.register_table(token text, tbl regclass, key_columns text, has_aggregates boolean) RETURNS int LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_owner regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
    display_name text := steel.get_table_name(tbl);
    t steel.tables;
    state_table regclass;
BEGIN
    PERFORM steel.fence(token);
    IF display_name IS NULL THEN
        RAISE 'table with OID % was dropped', tbl::oid USING ERRCODE = 'PS005';
    END IF;
    SELECT * INTO t FROM steel.tables
    WHERE unique_key_columns = key_columns AND (rel = tbl OR rel IS NULL AND display_name = ANY (claimable_names) AND owner = table_owner) ORDER BY rel, id DESC LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO steel.tables (rel, unique_key_columns, name, claimable_names, owner) VALUES (tbl, key_columns, display_name, ARRAY[display_name], table_owner) RETURNING id INTO t.id;
        -- A high toast_tuple_target avoids compression, which would dominate the cost of writing a block of row state.
        EXECUTE format('CREATE TABLE steel.row_state_%s (key bytea PRIMARY KEY, data bytea NOT NULL) WITH (toast_tuple_target = 8160)', t.id);
        EXECUTE format('CREATE TABLE steel.aggregate_items_%s (key bytea PRIMARY KEY, data bytea NOT NULL, prefix bytea, sort_text text)', t.id);
    ELSIF t.rel IS NULL THEN
        UPDATE steel.tables SET rel = tbl, name = display_name, claimable_names = ARRAY[display_name], tracked = true WHERE id = t.id;
    ELSIF (t.owner, t.tracked) <> (table_owner, true) THEN
        UPDATE steel.tables SET owner = table_owner, tracked = true WHERE id = t.id;
    END IF;
    FOREACH state_table IN ARRAY ARRAY['steel.row_state_' || t.id, 'steel.aggregate_items_' || t.id]::regclass[] LOOP
        IF t.owner IS DISTINCT FROM table_owner OR NOT has_table_privilege(table_owner, state_table, 'INSERT') THEN
            PERFORM steel.revoke_granted_privileges(state_table);
            EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', state_table, table_owner);
            IF has_table_privilege('pg_database_owner', 'steel.tables', 'SELECT') THEN
                EXECUTE format('GRANT SELECT ON %s TO pg_database_owner', state_table);  -- See steel.refresh_dump_access.
            END IF;
        END IF;
    END LOOP;
    -- Aggregate state is updated often. A low fillfactor allows HOT updates, which add no index entry.
    IF has_aggregates AND (SELECT 'fillfactor=45' <> ALL (reloptions) FROM pg_class WHERE oid = ('steel.row_state_' || t.id)::regclass) THEN
        BEGIN
            EXECUTE format('ALTER TABLE steel.row_state_%s SET (fillfactor = 45)', t.id);
        EXCEPTION WHEN lock_not_available THEN
            NULL;  -- A vacuum holds the lock. The next script change retries.
        END;
    END IF;
    RETURN t.id;
END $$;

-- Stops tracking the owner's tables that are not in kept_ids, and returns the untracked tables that are still published. Row
-- state is kept only for tables with postings or frozen rows.
CREATE OR REPLACE FUNCTION steel.unregister_tables(token text, owner_name name, kept_ids int[]) RETURNS SETOF text LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    untracked_id int;
BEGIN
    PERFORM steel.fence(token);
    FOR untracked_id IN UPDATE steel.tables SET tracked = false, history_lost = false, partial = false, storage_fingerprint = '', script_fingerprint = '',
            rescan_reason = NULL, rescan_phase = NULL, repair_pending = false, date_rollover_at = NULL
        WHERE tracked AND pg_get_userbyid(owner) = owner_name AND id <> ALL (kept_ids) RETURNING id
    LOOP
        DELETE FROM steel.state_fields WHERE table_id = untracked_id;
        DELETE FROM steel.queue WHERE table_id = untracked_id;
        DELETE FROM steel.row_errors WHERE table_id = untracked_id;
        IF NOT EXISTS (SELECT FROM steel.posting_sources WHERE table_id = untracked_id) THEN
            BEGIN
                EXECUTE format('TRUNCATE steel.row_state_%s, steel.aggregate_items_%1$s', untracked_id);
            EXCEPTION WHEN lock_not_available THEN
                NULL;  -- A dump holds the lock. Stale fields are ignored.
            END;
        END IF;
    END LOOP;
    RETURN QUERY SELECT c.oid::regclass::text FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid
        WHERE p.pubname = 'steel' AND pg_get_userbyid(c.relowner) = owner_name AND steel.is_table_unused(c.oid);
END $$;

-- Deletes the recompute requests for the tables in ids, and returns the ids that had one. Their state fields are deleted, so
-- that every aggregate and lookup value is rebuilt.
CREATE OR REPLACE FUNCTION steel.claim_recompute_requests(token text, ids int[]) RETURNS int[] LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requested_ids int[];
BEGIN
    PERFORM steel.fence(token);
    WITH claimed AS (DELETE FROM steel.recompute_requests r USING steel.tables t WHERE t.id = ANY (ids) AND t.rel = r.rel RETURNING r.rel)
    SELECT coalesce(array_agg(id), '{}') INTO requested_ids FROM steel.tables WHERE id = ANY (ids) AND rel IN (SELECT rel FROM claimed);
    DELETE FROM steel.state_fields WHERE target_table_id <> 0 AND (table_id = ANY (requested_ids) OR target_table_id = ANY (requested_ids));
    RETURN requested_ids;
END $$;

-- Assigns a posting source to each of scripts, a JSON array of store.PostingSource. A script keeps its source across
-- renames. Otherwise it reuses the latest source of its name that no other script has.
CREATE OR REPLACE FUNCTION steel.assign_posting_sources(tid int, scripts jsonb) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requested steel.posting_sources[] := ARRAY(SELECT r FROM jsonb_populate_recordset(NULL::steel.posting_sources, scripts) r);
    lineages int[] := ARRAY(SELECT lineage FROM unnest(requested));
BEGIN
    UPDATE steel.posting_sources s SET name = r.name, lineage = r.lineage, account_rules = r.account_rules, account_profile = r.account_profile FROM unnest(requested) r
    WHERE (s.name, s.lineage, s.account_rules, s.account_profile) IS DISTINCT FROM (r.name, r.lineage, r.account_rules, r.account_profile) AND s.id = (
        SELECT o.id FROM steel.posting_sources o
        WHERE o.table_id = tid AND (o.lineage = r.lineage OR o.name = r.name AND (o.lineage = ANY (lineages)) IS NOT TRUE)
        ORDER BY (o.lineage = r.lineage) IS TRUE DESC, o.id DESC LIMIT 1);
    INSERT INTO steel.posting_sources (table_id, lineage, name, profile, account_rules, account_profile)
    SELECT tid, r.lineage, r.name, r.profile, r.account_rules, r.account_profile FROM unnest(requested) r
    WHERE NOT EXISTS (SELECT FROM steel.posting_sources s WHERE s.table_id = tid AND s.lineage = r.lineage);
END $$;

-- Creates an index on a table's aggregate items for each ordering.TextRule in rules, and drops the other indexes, which
-- would block DROP COLLATION.
CREATE OR REPLACE FUNCTION steel.sync_item_indexes(token text, tid int, rules jsonb) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    items regclass := 'steel.aggregate_items_' || tid;
    required record;
BEGIN
    PERFORM steel.fence(token);
    FOR required IN
        SELECT r.name, r.collation_name, i.name AS existing FROM (
            SELECT DISTINCT format('aggregate_items_%s_%s', tid, to_hex(hashtext(concat(rule ->> 'collation', rule ->> 'version')))), rule ->> 'collation'
            FROM jsonb_array_elements(rules) rule) r (name, collation_name)
        FULL JOIN (SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = items AND NOT indisprimary) i (name) ON i.name = r.name
    LOOP
        BEGIN
            IF required.existing IS NULL THEN
                EXECUTE format('CREATE INDEX %I ON %s (prefix, sort_text COLLATE %s, key) WHERE sort_text IS NOT NULL', required.name, items, required.collation_name::regcollation);
            ELSIF required.name IS NULL THEN
                EXECUTE format('DROP INDEX steel.%I', required.existing);
            END IF;
        EXCEPTION
            -- Without the index the results are the same, and each change reads its whole group.
            WHEN insufficient_privilege THEN NULL;
            WHEN lock_not_available THEN
                IF required.existing IS NULL THEN
                    RAISE;
                END IF;
        END;
    END LOOP;
END $$;

-- Assigns ids to a table's state fields and posting sources, deletes its other state fields, and returns
-- steel.get_table_state.
CREATE OR REPLACE FUNCTION steel.assign_field_ids(token text, tid int, target_table_ids int[], definitions text[], scripts jsonb, new_constraint_fingerprint text)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    constraints_changed boolean;
BEGIN
    PERFORM steel.fence(token);
    DELETE FROM steel.state_fields WHERE table_id = tid AND (target_table_id, definition) NOT IN (SELECT * FROM unnest(target_table_ids, definitions));
    INSERT INTO steel.state_fields (table_id, target_table_id, definition)
    SELECT tid, * FROM unnest(target_table_ids, definitions) EXCEPT SELECT table_id, target_table_id, definition FROM steel.state_fields WHERE table_id = tid;
    PERFORM steel.assign_posting_sources(tid, scripts);
    UPDATE steel.tables SET constraint_fingerprint = new_constraint_fingerprint WHERE id = tid AND constraint_fingerprint <> new_constraint_fingerprint;
    constraints_changed := FOUND;
    RETURN (steel.get_table_state(tid) || jsonb_build_object('constraints_changed',
        constraints_changed AND EXISTS (SELECT FROM steel.row_errors WHERE table_id = tid)))::json;
END $$;

CREATE OR REPLACE FUNCTION steel.get_table_state(tid int) RETURNS jsonb LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT to_jsonb(t) || jsonb_build_object('rel', t.rel::oid::bigint,
            'rescan_cursor', encode(t.rescan_cursor, 'base64'), 'applied_lsn', t.applied_lsn - '0/0', 'changed_lsn', t.changed_lsn - '0/0',
            'upgrade_lsn', s.upgrade_lsn - '0/0', 'stream_epoch', s.epoch, 'stream_reason', s.reason,
            'fields', (SELECT jsonb_agg(l) FROM steel.state_fields l WHERE l.table_id = tid),
            'sources', (SELECT jsonb_agg(o) FROM steel.posting_sources o WHERE o.table_id = tid))
        FROM steel.tables t, steel.stream s WHERE t.id = tid);
END $$;

CREATE OR REPLACE FUNCTION steel.start_rescan(token text, tid int, epoch int, storage_fingerprint text, script_fingerprint text, reason text, phase text,
    repair_pending boolean, history_lost boolean) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.tables SET epoch = $3, storage_fingerprint = $4, script_fingerprint = $5, rescan_reason = $6, rescan_phase = $7, repair_pending = $8, history_lost = $9,
        rescan_cursor = NULL, rescan_row_count = 0, date_rollover_at = NULL
    WHERE id = tid;
$$;

-- Stores the progress of a rescan. If phase is '', the rescan ends and the table's state fields become ready.
CREATE OR REPLACE FUNCTION steel.save_rescan_progress(token text, tid int, phase text, last_key bytea, row_count bigint) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    UPDATE steel.tables SET rescan_phase = nullif(phase, ''), rescan_cursor = last_key, rescan_row_count = row_count,
        rescan_reason = CASE WHEN phase <> '' THEN rescan_reason END, history_lost = history_lost AND phase <> '' WHERE id = tid;
    UPDATE steel.state_fields SET ready = true WHERE table_id = tid AND NOT ready AND phase = '';
END $$;

CREATE OR REPLACE FUNCTION steel.set_date_rollover(token text, tid int, rollover_at timestamptz) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.tables SET date_rollover_at = least(date_rollover_at, rollover_at) WHERE id = tid;
$$;

CREATE OR REPLACE FUNCTION steel.save_applied_positions(token text, ids int[], lsns bigint[], counts bigint[], changed_lsns bigint[]) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM steel.fence(token);
    FOR i IN 1 .. cardinality(ids) LOOP
        UPDATE steel.tables SET applied_lsn = '0/0'::pg_lsn + lsns[i], applied_count = counts[i], changed_lsn = '0/0'::pg_lsn + changed_lsns[i] WHERE id = ids[i];
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION steel.set_partial(token text, ids int[], is_partial boolean) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.tables SET partial = is_partial WHERE id = ANY (ids) AND partial <> is_partial;
$$;

CREATE OR REPLACE FUNCTION steel.enqueue_chunk(token text, tid int, kind smallint, backfill boolean, ordered boolean, count int, keys bytea) RETURNS bigint LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk_id bigint;
BEGIN
    PERFORM steel.fence(token);
    INSERT INTO steel.queue VALUES (DEFAULT, tid, kind, backfill, count, keys, ordered) RETURNING id INTO chunk_id;
    RETURN chunk_id;
END $$;

CREATE OR REPLACE FUNCTION steel.dequeue_chunks(token text, ids bigint[]) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    DELETE FROM steel.queue WHERE id = ANY (ids);
$$;

CREATE OR REPLACE FUNCTION steel.list_chunks(token text) RETURNS TABLE (id bigint, table_id int, kind smallint, backfill boolean, ordered boolean, count int) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    SELECT id, table_id, kind, backfill, ordered, count FROM steel.queue ORDER BY id;
$$;

CREATE OR REPLACE FUNCTION steel.get_chunk_keys(token text, chunk_id bigint) RETURNS bytea LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    SELECT keys FROM steel.queue WHERE id = chunk_id;
$$;

-- Replaces the stored errors of the given cells. An empty message only deletes the error.
CREATE OR REPLACE FUNCTION steel.set_row_errors(token text, tid int, keys bytea[], names text[], row_keys text[], messages bytea[],
    lines int[], cols int[], retries boolean[]) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
    SELECT steel.fence(token);
    DELETE FROM steel.row_errors WHERE ctid = ANY (ARRAY(
        SELECT f.ctid FROM unnest(keys, names) c (k, n),
            LATERAL (SELECT ctid FROM steel.row_errors WHERE table_id = tid AND key = k AND name = n::name OFFSET 0) f));
    INSERT INTO steel.row_errors SELECT tid, k, n, r, steel.decode_text(m), nullif(l, 0), nullif(c, 0), now(), CASE WHEN is_retryable THEN now() + interval '1s' END
    FROM unnest(keys, names, row_keys, messages, lines, cols, retries) f (k, n, r, m, l, c, is_retryable) WHERE m <> '';
$$;

-- Returns up to max_rows failed rows whose retry is due. The retry delay doubles each time, up to 30 seconds.
CREATE OR REPLACE FUNCTION steel.claim_due_retries(token text, ids int[], max_rows int) RETURNS TABLE (table_id int, key bytea) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.row_errors SET retry_at = now() + least(now() - since, interval '30s')
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM steel.row_errors WHERE retry_at <= now() AND table_id = ANY (ids) ORDER BY retry_at LIMIT max_rows))
    RETURNING table_id, key;
$$;

CREATE OR REPLACE FUNCTION steel.append_outbox(token text, plugin text, batch bytea) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    INSERT INTO steel.outbox (plugin, batch) VALUES ($2, $3);
$$;

-- Deletes the outbox event delivered_id, and returns the plugin's oldest remaining event.
CREATE OR REPLACE FUNCTION steel.ack_and_fetch_outbox(token text, plugin_name text, delivered_id bigint) RETURNS TABLE (id bigint, batch bytea) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    DELETE FROM steel.outbox WHERE plugin = plugin_name AND id = delivered_id;
    SELECT id, batch FROM steel.outbox WHERE plugin = plugin_name ORDER BY id LIMIT 1;
$$;
