-- steel.acquire_leadership returns a secret token, which every other function of the service requires. This fences off a
-- stale leader, a trigger, and a user with the service's login.

-- Raises PS004 unless token is the current leader's. The lock lets the next leader detect open transactions that passed this
-- check with an old token.
CREATE OR REPLACE FUNCTION steel.fence(token text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    LOCK TABLE steel.worker_sessions IN ROW SHARE MODE;
    IF pg_trigger_depth() > 0 OR NOT EXISTS (SELECT FROM steel.leader WHERE token_hash = sha256(convert_to(token, 'UTF8'))) THEN
        RAISE 'this function requires the token of the current pgsteel leader' USING ERRCODE = 'PS004';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION steel.may_replicate(role_name name) RETURNS boolean LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_roles
        WHERE rolname = role_name AND (rolsuper OR rolreplication) OR rolname = 'rds_replication' AND pg_has_role(role_name, oid, 'USAGE'))
$$;
