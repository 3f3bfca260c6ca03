-- RPC from SQL to the service: a request is a logical WAL message, and its response is a row of steel.rpc_responses.
--
-- Any role can take any advisory lock, so the service never waits for one. It uses them only as signals, read from pg_locks.
-- In class 1937007980 ("stel"), key 3 requests a WAL flush, and the leader holds a random key exclusively.
--
-- SQLSTATEs: PS001 rejected, PS002 no service, PS003 timeout, PS004 not the leader, PS005 table changed since the service's
-- last catalog refresh.

CREATE OR REPLACE FUNCTION steel.get_calling_role() RETURNS name LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);

CREATE OR REPLACE FUNCTION steel.require_primary() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE 'this server is a standby, and the pgsteel service works on the primary' USING ERRCODE = 'read_only_sql_transaction',
            HINT = 'Connect to the primary. Results replicate to this server like other writes.';
    END IF;
END $$;

-- Acquires a session advisory lock in class with a random unused key, and returns the key.
CREATE OR REPLACE FUNCTION steel.acquire_random_lock(class int) RETURNS int LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key int;
BEGIN
    LOOP
        key := ('x1' || left(gen_random_uuid()::text, 7))::bit(32)::int;
        EXIT WHEN pg_try_advisory_lock(class, key);
    END LOOP;
    RETURN key;
END $$;

CREATE OR REPLACE FUNCTION steel.holds_leader_lock(leader_pid int) RETURNS boolean LANGUAGE sql
SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 1937007980 AND mode = 'ExclusiveLock' AND granted AND pid = leader_pid
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
$$;

-- Returns the leader's term and backlog, or NULLs if no leader is streaming.
CREATE OR REPLACE FUNCTION steel.get_leader_status(OUT term uuid, OUT oldest_pending_at timestamptz, OUT pending bigint) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.require_primary();
    SELECT s.term, s.oldest_pending_at, s.pending INTO term, oldest_pending_at, pending FROM steel.leader s WHERE s.term IS NOT NULL AND steel.holds_leader_lock(s.pid);
END $$;

CREATE OR REPLACE FUNCTION steel.get_leader_term() RETURNS uuid LANGUAGE sql RETURN (steel.get_leader_status()).term;

CREATE OR REPLACE FUNCTION steel.get_lag_bytes() RETURNS numeric LANGUAGE sql
SET search_path = pg_catalog, pg_temp AS $$
    SELECT greatest(pg_current_wal_lsn() - confirmed_flush_lsn, 0) FROM pg_replication_slots
    WHERE slot_name = 'pgsteel_' || datoid AND database = current_database()
$$;

-- Sleeps for longer the longer a caller has waited. pg_sleep rounds up to a millisecond.
CREATE OR REPLACE FUNCTION steel.sleep_before_poll(started_at timestamptz) RETURNS void LANGUAGE sql
RETURN pg_catalog.pg_sleep(least(0.0005 + extract(epoch FROM pg_catalog.clock_timestamp() - started_at) / 50, 0.01));

-- Waits until the WAL is flushed up to lsn, or timeout has passed since started_at. Before PostgreSQL 17 nothing flushes a
-- non-transactional message. The service's WAL flusher does while this lock is held.
CREATE OR REPLACE FUNCTION steel.wait_for_flush(lsn pg_lsn, started_at timestamptz, timeout interval) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOOP
        PERFORM pg_try_advisory_xact_lock_shared(1937007980, 3);
        PERFORM steel.sleep_before_poll(started_at);
        EXIT WHEN pg_current_wal_flush_lsn() >= lsn OR clock_timestamp() - started_at >= timeout;
    END LOOP;
    RAISE SQLSTATE 'PS000';  -- Rolling back the subtransaction releases the lock.
EXCEPTION WHEN SQLSTATE 'PS000' THEN
    RETURN;
END $$;

-- Sends a request and returns its response, or NULL after timeout. The request is resent in each new term, because the
-- previous leader may have exited without responding.
CREATE OR REPLACE FUNCTION steel.send_request(prefix text, request json, timeout interval) RETURNS jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started_at timestamptz := clock_timestamp();
    sent_term uuid;
    term uuid;
    content bytea;
    hash bytea;
    message_lsn pg_lsn;
    response jsonb;
    liveness_checked_at timestamptz := started_at;
BEGIN
    PERFORM steel.require_primary();
    IF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        RAISE 'pgsteel cannot respond in a % transaction', upper(current_setting('transaction_isolation'))
            USING ERRCODE = 'invalid_transaction_state', HINT = 'Call this in a READ COMMITTED transaction, where the response becomes visible.';
    END IF;
    LOOP
        SELECT l.term INTO term FROM steel.leader l;
        IF term IS NOT NULL AND term IS DISTINCT FROM sent_term THEN
            sent_term := term;
            content := convert_to(json_build_object('nonce', gen_random_uuid(), 'term', term, 'request', request)::text, 'UTF8');
            hash := sha256(content);
            IF current_setting('server_version_num')::int >= 170000 THEN
                PERFORM pg_logical_emit_message(false, prefix, content, flush => true);
            ELSE
                message_lsn := pg_logical_emit_message(false, prefix, content);
            END IF;
        END IF;
        IF message_lsn > pg_current_wal_flush_lsn() THEN
            PERFORM steel.wait_for_flush(message_lsn, started_at, least(timeout, clock_timestamp() - started_at + '1s'));
        ELSE
            PERFORM steel.sleep_before_poll(started_at);
        END IF;
        SELECT r.response INTO response FROM steel.rpc_responses r WHERE r.request_hash = hash;
        EXIT WHEN response IS NOT NULL OR clock_timestamp() - started_at >= timeout;
        -- A migration holds locks, so every request except steel.wait checks every 5 seconds that a service is running.
        IF prefix <> 'steel.wait' AND clock_timestamp() - liveness_checked_at >= '5s' THEN
            EXIT WHEN steel.get_leader_term() IS NULL;
            liveness_checked_at := clock_timestamp();
        END IF;
    END LOOP;
    RETURN response;
END $$;

CREATE OR REPLACE FUNCTION steel.require_service() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF steel.get_leader_term() IS NULL THEN
        RAISE 'no pgsteel service is running on database %', quote_ident(current_database()) USING ERRCODE = 'PS002',
            HINT = 'Start one with "pgsteel run", or run this migration under "pgsteel exec -- COMMAND".';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION steel.wait(timeout interval DEFAULT '30s', backfills boolean DEFAULT true) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF timeout IS NULL OR backfills IS NULL THEN
        RAISE 'steel.wait: timeout and backfills cannot be NULL' USING ERRCODE = 'null_value_not_allowed', HINT = 'Omit an argument to use its default.';
    END IF;
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
        RAISE 'steel.wait cannot be called in a transaction that has written' USING ERRCODE = 'active_sql_transaction',
            HINT = 'Commit first: pgsteel sees a write only once it is committed.';
    END IF;
    IF steel.send_request('steel.wait', json_build_object('backfills', backfills, 'seconds', extract(epoch FROM timeout)), timeout) IS NULL THEN
        IF steel.get_leader_term() IS NULL THEN
            RAISE 'steel.wait timed out after %: no pgsteel service is running', timeout USING ERRCODE = 'PS003', HINT = 'Start one with "pgsteel run".';
        END IF;
        RAISE 'steel.wait timed out after %', timeout USING ERRCODE = 'PS003',
            DETAIL = format('The service is %s bytes of WAL behind, with %s rows pending.', steel.get_lag_bytes(), (SELECT pending FROM steel.leader)),
            HINT = 'Increase timeout, or check for a backfill in steel.scripts or a transaction that keeps a row locked. "pgsteel doctor" finds a stalled standby.';
    END IF;
END $$;

-- The setting steel.writeback holds a secret that is valid only in its own session, so no other session can impersonate a
-- worker.
CREATE OR REPLACE FUNCTION steel.is_writeback() RETURNS boolean LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(current_setting('steel.writeback', true), '') = '' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM steel.worker_sessions
        WHERE pid = pg_backend_pid() AND secret_hash = sha256(convert_to(current_setting('steel.writeback'), 'UTF8')));
END $$;

-- Requests that the service kill the worker of plugin name, or every worker if name is ''. Any role can emit a WAL message,
-- so the request carries the key of an advisory lock, from which the service determines the caller's role.
CREATE OR REPLACE FUNCTION steel.cancel_plugin(name text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response jsonb;
    lock_key int;
BEGIN
    IF NOT steel.may_replicate(session_user) THEN
        RAISE 'only a role that may run the service can cancel its plugins' USING ERRCODE = 'insufficient_privilege';
    END IF;
    PERFORM steel.require_service();
    lock_key := steel.acquire_random_lock(1937007981);
    PERFORM pg_advisory_xact_lock(1937007981, lock_key), pg_advisory_unlock(1937007981, lock_key);
    response := steel.send_request('steel.cancel', json_build_object('plugin', name, 'lock_key', lock_key), '30s');
    IF response IS NULL THEN
        RAISE 'the pgsteel service did not respond within 30 seconds' USING ERRCODE = 'PS003';
    ELSIF response ? 'error' THEN
        RAISE '%', response ->> 'error' USING ERRCODE = 'PS001', HINT = '"pgsteel plugin list" shows the configured plugins.';
    END IF;
END $$;

-- Returns whether lock_key is held by a role that may cancel plugins; see steel.cancel_plugin.
CREATE OR REPLACE FUNCTION steel.is_cancel_authorized(token text, lock_key int) RETURNS boolean LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_stat_activity a USING (pid)
        WHERE l.locktype = 'advisory' AND l.classid = 1937007981 AND l.objid = lock_key AND l.granted AND steel.may_replicate(a.usename));
$$;
