-- The state of the caller's tables that "pgsteel verify" reads, and the repair functions of a recompute. Large results are
-- views, because a function would materialize all of its rows first.

CREATE OR REPLACE FUNCTION steel.get_caller_table_state(tbl oid, key_columns text) RETURNS jsonb LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.get_table_state(t.id) FROM steel.tables t
    WHERE t.rel = tbl AND t.unique_key_columns = key_columns AND t.tracked AND pg_has_role(steel.get_calling_role(), t.owner, 'USAGE')
$$;

CREATE OR REPLACE VIEW steel.audit_entries WITH (security_barrier) AS
SELECT s.table_id, e.source_id, e.row_key, a.profile, a.account, e.delta, e.effective_at, e.posted_at, e.reason, e.wall_clock
FROM steel.single_entries e
JOIN steel.accounts a ON a.id = e.account_id
JOIN steel.posting_sources s ON s.id = e.source_id
JOIN steel.tables t ON t.id = s.table_id
WHERE pg_has_role(t.owner, 'USAGE');

CREATE OR REPLACE VIEW steel.audit_row_errors WITH (security_barrier) AS
SELECT f.table_id, f.key, f.name::text, f.message, f.retry_at IS NOT NULL AS retried
FROM steel.row_errors f JOIN steel.tables t ON t.id = f.table_id
WHERE pg_has_role(t.owner, 'USAGE');

CREATE OR REPLACE VIEW steel.audit_queue WITH (security_barrier) AS
SELECT q.table_id, q.kind, q.keys
FROM steel.queue q JOIN steel.tables t ON t.id = q.table_id
WHERE pg_has_role(t.owner, 'USAGE');

-- The balances that are not the sum of their entries.
CREATE OR REPLACE VIEW steel.audit_balances WITH (security_barrier) AS
SELECT pg_get_userbyid(p.owner)::text AS owner, a.profile, a.account, q.quantity, coalesce(trim_scale(e.total), 0) AS total
FROM steel.accounts a
JOIN steel.balances q ON q.account_id = a.id
JOIN steel.profiles p ON p.name = a.profile
LEFT JOIN (SELECT account_id, sum(delta) AS total FROM steel.entries GROUP BY account_id) e ON e.account_id = a.id
WHERE pg_has_role(p.owner, 'USAGE') AND q.quantity <> coalesce(e.total, 0);

-- Sets balances to the sum of their entries. The caller is the owner's worker, the only writer of these accounts, so no
-- entry is posted concurrently.
CREATE OR REPLACE FUNCTION steel.rebuild_balances(token text, profiles text[], accounts text[]) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    UPDATE steel.balances q SET quantity = (SELECT coalesce(trim_scale(sum(delta)), 0) FROM steel.entries WHERE account_id = a.id)
    FROM unnest(profiles, accounts) g (profile, account) JOIN steel.profiles p ON p.name = g.profile
    JOIN steel.accounts a ON a.profile = g.profile COLLATE "C" AND a.account = g.account COLLATE "C"
    WHERE q.account_id = a.id AND pg_has_role(session_user, p.owner, 'USAGE');
$$;

CREATE OR REPLACE FUNCTION steel.delete_state_fields(token text, tid int) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.fence(token);
    DELETE FROM steel.state_fields WHERE target_table_id <> 0 AND (table_id = tid OR target_table_id = tid);
$$;
