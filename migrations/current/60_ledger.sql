-- The ledger: immutable entries, and the balances that are their sums.

CREATE OR REPLACE FUNCTION steel.reject_entry_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the ledger is append-only' USING ERRCODE = 'insufficient_privilege',
        HINT = 'Change or delete the source row, and pgsteel posts the difference.';
END $$;
CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON steel.entries FOR EACH STATEMENT EXECUTE FUNCTION steel.reject_entry_change();
ALTER TABLE steel.entries ENABLE ALWAYS TRIGGER append_only;

CREATE OR REPLACE FUNCTION steel.claim_profile_for_owner(token text, profile text, owner_name name) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    RETURN steel.claim_profile(profile, to_regrole(quote_ident(owner_name)));
END $$;

-- Returns the id of each account, and creates the missing ones. The arrays must not repeat an account.
CREATE OR REPLACE FUNCTION steel.get_or_create_accounts(token text, profiles text[], accounts text[]) RETURNS SETOF bigint LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    PERFORM steel.fence(token);
    -- An owner can modify its own row state, so the ownership of a profile that comes from there must be checked.
    IF EXISTS (SELECT FROM (SELECT DISTINCT unnest(profiles)) g (name) LEFT JOIN steel.profiles p USING (name)
            WHERE CASE WHEN pg_has_role(session_user, p.owner, 'USAGE') THEN false ELSE NOT steel.claim_profile(name, to_regrole(quote_ident(steel.get_calling_role()))) END) THEN
        RAISE 'a ledger profile belongs to another role' USING ERRCODE = 'insufficient_privilege';
    END IF;
    WITH created AS (INSERT INTO steel.accounts (profile, account) SELECT unnest(profiles), unnest(accounts) ON CONFLICT DO NOTHING RETURNING id)
    INSERT INTO steel.balances SELECT id, 0 FROM created;
    RETURN QUERY SELECT (SELECT a.id FROM steel.accounts a WHERE a.profile = g.profile COLLATE "C" AND a.account = g.account COLLATE "C")
        FROM unnest(profiles, accounts) WITH ORDINALITY g (profile, account, ordinal) ORDER BY ordinal;
END $$;

-- Updates balances and appends entry groups, in the caller's transaction. ids and totals have one element for each account,
-- and the other arrays one for each group.
CREATE OR REPLACE FUNCTION steel.post_entries(token text, ids bigint[], totals numeric[],
    accounts bigint[], times timestamptz[], wall_clocks boolean[], sources int[], group_deltas numeric[], entry_deltas text[], row_keys text[], reasons text[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off AS $$
BEGIN
    PERFORM steel.fence(token);
    -- A join that was planned while there were few accounts could keep scanning all of them. The backward index scan finds
    -- the newest row version first, of the many that an old snapshot may retain.
    UPDATE steel.balances q SET quantity = trim_scale(q.quantity + g.total)
    FROM (SELECT unnest(ids) AS id, unnest(totals) AS total) g
    WHERE q.ctid = (SELECT ctid FROM steel.balances WHERE account_id BETWEEN g.id AND g.id ORDER BY account_id DESC LIMIT 1);
    INSERT INTO steel.entries (account_id, effective_at, wall_clock, posted_at, source_id, delta, row_keys, reason, deltas)
    SELECT unnest(accounts), unnest(times), unnest(wall_clocks), now(), unnest(sources), unnest(group_deltas), unnest(row_keys), unnest(reasons), unnest(entry_deltas)::numeric[];
END $$;

-- Appends a reversing entry for every entry of source_ids.
CREATE OR REPLACE FUNCTION steel.reverse_sources(source_ids int[], reason text) RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp AS $$
    WITH reversed AS (
        INSERT INTO steel.entries (account_id, effective_at, wall_clock, posted_at, source_id, delta, row_keys, reason, deltas)
        SELECT account_id, effective_at, wall_clock, now(), source_id, -delta, row_keys, $2, (SELECT array_agg(-entry_delta) FROM unnest(deltas) entry_delta)
        FROM steel.entries WHERE source_id = ANY (source_ids) RETURNING account_id, delta)
    UPDATE steel.balances q SET quantity = trim_scale(q.quantity + r.total)
    FROM (SELECT account_id, sum(delta) AS total FROM reversed GROUP BY account_id) r WHERE q.account_id = r.account_id
$$;

-- The entries, with wall_clock filled in for those of schema version 1. ledger.LegacyTimeType has the same rule for row state.
CREATE OR REPLACE VIEW steel.timed_entries AS
SELECT e.id, e.account_id, e.effective_at, e.posted_at, e.source_id, e.delta, e.row_keys, e.reason, e.deltas,
    coalesce(e.wall_clock, (
        SELECT s.legacy_time_type = 'timestamp' OR s.legacy_time_type = 'date' AND (e.effective_at AT TIME ZONE 'UTC')::time = '00:00'
        FROM steel.posting_sources s WHERE s.id = e.source_id), false) AS wall_clock
FROM steel.entries e;

CREATE OR REPLACE VIEW steel.single_entries AS
SELECT e.id + p.ordinal - 1 AS id, e.account_id, e.effective_at, e.posted_at, e.source_id, p.delta, p.row_key::text, e.reason, e.wall_clock
FROM steel.timed_entries e,
    ROWS FROM (pg_catalog.unnest(coalesce(e.deltas, ARRAY[e.delta])), pg_catalog.json_array_elements(e.row_keys::json)) WITH ORDINALITY p (delta, row_key, ordinal);

CREATE OR REPLACE VIEW steel.ledger_balances WITH (security_barrier) AS
SELECT a.profile, a.account, q.quantity
FROM steel.accounts a JOIN steel.balances q ON q.account_id = a.id JOIN steel.profiles p ON p.name = a.profile
WHERE pg_has_role(p.owner, 'USAGE');

CREATE OR REPLACE VIEW steel.ledger_entries WITH (security_barrier) AS
SELECT a.profile, a.account, e.delta, e.effective_at, e.posted_at, t.name AS table_name, s.name::text, e.row_key::jsonb, e.reason, e.id
FROM steel.single_entries e
JOIN steel.accounts a ON a.id = e.account_id
JOIN steel.profiles p ON p.name = a.profile
LEFT JOIN steel.posting_sources s ON s.id = e.source_id
LEFT JOIN steel.tables t ON t.id = s.table_id
WHERE pg_has_role(p.owner, 'USAGE');

-- steel.balance reads this, which is cheaper than ledger_entries.
CREATE OR REPLACE VIEW steel.ledger_deltas WITH (security_barrier) AS
SELECT a.profile, a.account, e.delta, e.effective_at, e.wall_clock
FROM steel.timed_entries e
JOIN steel.accounts a ON a.id = e.account_id
JOIN steel.profiles p ON p.name = a.profile
WHERE pg_has_role(p.owner, 'USAGE');

-- A past balance is the current balance minus later entries, so recent times are the cheapest. An entry is compared as SQL
-- would compare its source column: local_time is set if the caller passed a date or a timestamp, and instant always.
CREATE OR REPLACE FUNCTION steel.compute_balance(profile text, account text, instant timestamptz, local_time timestamp) RETURNS numeric
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    spelling text;
    quantity numeric := 0;
    -- An entry's wall_clock matters only between these bounds, which cover every UTC offset of the time zone near instant.
    earliest timestamptz;
    latest timestamptz;
BEGIN
    IF instant IS NOT NULL THEN
        SELECT least(instant, min(wall_time)), greatest(instant, max(wall_time)) INTO earliest, latest
        FROM unnest('{-25 hours, 0, 25 hours}'::interval[]) shift, timezone('UTC', coalesce(local_time, (instant + shift)::timestamp - shift)) wall_time;
    END IF;
    FOR spelling IN SELECT $2 COLLATE "C" UNION
        SELECT unnest(steel.find_account_spellings($1, $2, r.rule)) COLLATE "C" FROM steel.caller_account_rules r WHERE coalesce(r.profile = $1 COLLATE "C", true)
    LOOP
        quantity := quantity + coalesce((SELECT b.quantity FROM steel.ledger_balances b WHERE b.profile = $1 COLLATE "C" AND b.account = spelling COLLATE "C"), 0);
        CONTINUE WHEN instant IS NULL;
        quantity := quantity - (SELECT coalesce(sum(d.delta), 0) FROM steel.ledger_deltas d
            WHERE d.profile = $1 COLLATE "C" AND d.account = spelling COLLATE "C" AND d.effective_at > latest);
        CONTINUE WHEN earliest = latest;
        quantity := quantity - (SELECT coalesce(sum(d.delta), 0) FROM steel.ledger_deltas d
            WHERE d.profile = $1 COLLATE "C" AND d.account = spelling COLLATE "C" AND d.effective_at > earliest AND d.effective_at <= latest
                AND CASE WHEN NOT d.wall_clock THEN d.effective_at > instant
                    ELSE coalesce(d.effective_at AT TIME ZONE 'UTC' > local_time, d.effective_at AT TIME ZONE 'UTC' > instant) END);
    END LOOP;
    RETURN trim_scale(quantity);
END $$;

CREATE OR REPLACE FUNCTION steel.balance(profile text, account text, as_of timestamptz DEFAULT NULL) RETURNS numeric LANGUAGE sql STABLE
RETURN steel.compute_balance(profile, account, as_of, NULL);

CREATE OR REPLACE FUNCTION steel.balance(profile text, account text, as_of timestamp) RETURNS numeric LANGUAGE sql STABLE
RETURN steel.compute_balance(profile, account, as_of, as_of);

CREATE OR REPLACE FUNCTION steel.balance(profile text, account text, as_of date) RETURNS numeric LANGUAGE sql STABLE
RETURN steel.compute_balance(profile, account, as_of, as_of);
