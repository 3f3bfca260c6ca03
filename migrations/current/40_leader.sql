-- Leader election, and the leader's database-wide operations.

-- A session of another role could reuse a dead leader's pid, so the role is checked too.
CREATE OR REPLACE FUNCTION steel.is_leader_alive(l steel.leader) RETURNS boolean LANGUAGE sql
SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_stat_clear_snapshot();
    SELECT steel.holds_leader_lock(l.pid) AND EXISTS (SELECT FROM pg_stat_activity WHERE pid = l.pid AND usesysid = l.role);
$$;

-- Returns the token, or NULL while another service is the leader. After committing, the new leader must wait until
-- steel.count_stale_leader_transactions returns 0 before it reads any state.
CREATE OR REPLACE FUNCTION steel.acquire_leadership() RETURNS text LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token text := gen_random_uuid()::text || gen_random_uuid();
    lock_key int;
BEGIN
    IF NOT steel.may_replicate(session_user) OR pg_trigger_depth() > 0 THEN
        RAISE 'role % cannot run the pgsteel service', quote_ident(session_user) USING ERRCODE = 'insufficient_privilege',
            HINT = 'Connect as the role that "pgsteel install --service-role NAME" creates.';
    END IF;
    IF EXISTS (SELECT FROM steel.leader l WHERE l.pid <> pg_backend_pid() AND steel.is_leader_alive(l)) THEN
        RETURN NULL;
    END IF;
    lock_key := steel.acquire_random_lock(1937007980);
    -- Concurrent candidates serialize on this row, and each sees the version that the previous one committed.
    INSERT INTO steel.leader AS l (token_hash, pid, role) VALUES (sha256(convert_to(token, 'UTF8')), pg_backend_pid(), quote_ident(session_user)::regrole)
    ON CONFLICT (singleton) DO UPDATE SET token_hash = excluded.token_hash, pid = excluded.pid, role = excluded.role, term = NULL, oldest_pending_at = NULL, pending = 0
    WHERE l.pid = excluded.pid OR NOT steel.is_leader_alive(l);
    IF NOT FOUND THEN
        PERFORM pg_advisory_unlock(1937007980, lock_key);
        RETURN NULL;
    END IF;
    RETURN token;
END $$;

-- Counts the open transactions of earlier leaders. Once there are none, it clears their transient state.
CREATE OR REPLACE FUNCTION steel.count_stale_leader_transactions(token text) RETURNS bigint LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    transaction_count bigint;
BEGIN
    PERFORM steel.fence(token);
    SELECT count(*) INTO transaction_count FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.relation = 'steel.worker_sessions'::regclass AND l.mode = 'RowShareLock' AND pid <> pg_backend_pid()
        AND a.datname = current_database() AND pg_has_role(a.usesysid, 'steel_owner', 'USAGE');
    IF transaction_count = 0 THEN
        DELETE FROM steel.rpc_responses;
        DELETE FROM steel.worker_sessions;
    END IF;
    RETURN transaction_count;
END $$;

CREATE OR REPLACE FUNCTION steel.start_term(token text) RETURNS uuid LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.leader SET term = gen_random_uuid() RETURNING term;
$$;

CREATE OR REPLACE FUNCTION steel.set_backlog(token text, oldest_pending_at timestamptz, pending bigint) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.leader SET oldest_pending_at = $2, pending = $3;
$$;

CREATE OR REPLACE FUNCTION steel.set_cross_owner_partial(token text, is_partial boolean) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.stream SET cross_owner_partial = is_partial WHERE cross_owner_partial <> is_partial;
$$;

CREATE OR REPLACE FUNCTION steel.get_error_counts(token text, OUT errors bigint, OUT broken bigint) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    SELECT (SELECT count(*) FROM steel.row_errors),
        (SELECT count(*) FROM steel.script_versions v JOIN steel.script_states s ON s.version = v.id WHERE v.retired_at IS NULL AND s.state = 'broken');
$$;

CREATE OR REPLACE FUNCTION steel.write_response(token text, hashes bytea[], response bytea) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    INSERT INTO steel.rpc_responses SELECT unnest(hashes), steel.decode_text(write_response.response)::jsonb ON CONFLICT DO NOTHING;
END $$;

-- Returns whether a service has streamed from this database of this cluster before. A standby counts as its primary.
CREATE OR REPLACE FUNCTION steel.has_stream() RETURNS boolean LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM steel.stream
        WHERE server LIKE concat((pg_control_system()).system_identifier, ' % ', (SELECT oid FROM pg_database WHERE datname = current_database())))
$$;

-- Returns the logins with which the caller, a service role, writes to each owner's tables.
CREATE OR REPLACE FUNCTION steel.list_owner_logins() RETURNS TABLE (owner name, login name) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.rolname, l.login FROM steel.owner_logins l JOIN pg_roles r ON r.oid = l.owner WHERE l.service_role = session_user
$$;

-- Compares the replication slot's confirmed LSN with the stored one. If changes may have been missed, or the server differs,
-- it starts a new epoch and returns the reason.
CREATE OR REPLACE FUNCTION steel.check_stream_continuity(token text, confirmed_lsn pg_lsn, is_new_slot boolean) RETURNS text LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current_server text := concat_ws(' ', (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (SELECT oid FROM pg_database WHERE datname = current_database()));
    epoch_reason text;
BEGIN
    PERFORM steel.fence(token);
    INSERT INTO steel.stream VALUES (true, current_server, confirmed_lsn, 1, 'first start', steel.get_publication_version()) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN NULL;
    END IF;
    SELECT CASE WHEN server <> current_server THEN 'failover or restore' WHEN is_new_slot OR confirmed_lsn > position THEN 'slot lost' END INTO epoch_reason FROM steel.stream;
    IF epoch_reason IS NOT NULL THEN
        UPDATE steel.stream SET server = current_server, position = confirmed_lsn, epoch = epoch + 1, reason = epoch_reason;
        UPDATE steel.stream SET upgrade_lsn = '0/0';
        UPDATE steel.tables SET applied_lsn = '0/0', applied_count = 0, changed_lsn = '0/0';
    END IF;
    RETURN epoch_reason;
END $$;

-- Stores an LSN before it is confirmed to the replication slot. This commit also flushes earlier asynchronous commits.
CREATE OR REPLACE FUNCTION steel.save_stream_lsn(token text, lsn pg_lsn) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.stream SET position = greatest(position, lsn);
    DELETE FROM steel.frozen_corrections WHERE commit_lsn <= lsn;
    DELETE FROM steel.rpc_responses WHERE created_at < now() - interval '1 minute';
$$;

-- Returns the scripts and their table metadata, or only catalog_version if that equals known_version.
CREATE OR REPLACE FUNCTION steel.get_catalog_snapshot(token text, known_version text) RETURNS json LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A registration can commit while this runs. Scripts that it adds would lack their table metadata, so only these are returned.
    version_ids int[];
    rels oid[];
    catalog_version text;
BEGIN
    PERFORM steel.fence(token);
    PERFORM steel.ensure_publication();
    SELECT array_agg(id), coalesce(array_agg(DISTINCT rel::oid), '{}'), concat_ws(' ', count(*), sum(id), max(id)) INTO version_ids, rels, catalog_version
    FROM steel.script_versions WHERE retired_at IS NULL;
    catalog_version := concat_ws(' ', catalog_version, steel.get_metadata_version(rels), (SELECT epoch FROM steel.stream), (SELECT sum(id) FROM steel.recompute_requests));
    IF catalog_version = known_version THEN
        RETURN json_build_object('catalog_version', catalog_version);
    END IF;
    PERFORM steel.refresh_script_columns();
    PERFORM steel.refresh_table_names();
    PERFORM steel.refresh_dump_access();
    PERFORM steel.assign_publication_owner();
    DELETE FROM steel.recompute_requests r WHERE NOT EXISTS (SELECT FROM steel.tables t WHERE t.rel = r.rel AND t.tracked);
    RETURN json_build_object('catalog_version', catalog_version, 'table_metadata', steel.get_table_metadata(rels), 'successors', steel.list_successors(),
        'replaced', (SELECT json_agg(json_build_object('script', steel.script_to_json(old, old_state), 'replaced_by', v.id))
            FROM steel.script_versions v JOIN steel.script_versions old ON old.id = v.replaces
            JOIN steel.script_states old_state ON old_state.version = old.id AND old_state.state = 'live'
            WHERE v.id = ANY (version_ids) AND v.kind <> 'reversal' AND NOT EXISTS (SELECT FROM steel.script_states WHERE version = v.id)
                AND EXISTS (SELECT FROM steel.script_versions f WHERE f.owner = v.owner AND f.frozen_when IS NOT NULL AND (f.retired_at IS NULL OR f.id = old.id))),
        'owners', ARRAY(SELECT DISTINCT rolname FROM steel.tables t JOIN pg_roles r ON r.oid = t.owner WHERE t.tracked),
        'scripts', (SELECT coalesce(json_agg(steel.script_to_json(v, s) ORDER BY v.id), '[]')
            FROM steel.script_versions v LEFT JOIN steel.script_states s ON s.version = v.id
            WHERE v.id = ANY (version_ids) AND (v.kind = 'reversal' AND s.state = 'live') IS NOT TRUE));
END $$;

CREATE OR REPLACE FUNCTION steel.set_script_state(token text, version int, state text, reason bytea, dry_run_error bytea) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    INSERT INTO steel.script_states VALUES ($2, $3, nullif(steel.decode_text($4), ''), steel.decode_text($5))
    ON CONFLICT (version) DO UPDATE SET state = excluded.state, reason = excluded.reason, dry_run_error = coalesce(excluded.dry_run_error, script_states.dry_run_error);
$$;
