-- An account name that comes from a citext column, or from one with a nondeterministic collation, has several spellings. A
-- rule, the JSON form of ordering.Order, defines which are equal. Postings use the first recorded spelling.

-- Maps each text to a canonical string, which is equal exactly for the texts that are equal under rule, an
-- ordering.TextRule. PostgreSQL exposes no collation key, so two seeded 64-bit hashes are used instead.
CREATE OR REPLACE FUNCTION steel.fold_texts(texts text[], rule jsonb) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    folded text[] := texts;
    collation_oid regcollation;
BEGIN
    IF rule ? 'citext' THEN
        folded := ARRAY(SELECT lower(t COLLATE "default") FROM unnest(texts) t);
    ELSIF rule ? 'nondeterministic' THEN
        collation_oid := to_regcollation(rule ->> 'collation');
    END IF;
    IF collation_oid IS NOT NULL THEN
        EXECUTE format($q$SELECT ARRAY(SELECT hashtextextended(t COLLATE %1$s, 0) || ' ' || hashtextextended(t COLLATE %1$s, 1) FROM unnest($1) t)$q$, collation_oid)
        INTO folded USING texts;
    END IF;
    RETURN folded;
END $$;

-- Returns a key that is equal exactly for the spellings of one account.
CREATE OR REPLACE FUNCTION steel.get_match_key(account text, rule jsonb) RETURNS bytea LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[];
BEGIN
    IF rule ?| '{items,rest}' THEN
        parts := ARRAY(
            SELECT (steel.fold_texts(part, coalesce(rule -> 'items' -> (n::int - 1), rule -> 'rest') -> 'text'))[1]
            FROM regexp_matches(account COLLATE "C" || ':', E'((?:[^:\\\\]|\\\\.)*):', 'g') WITH ORDINALITY p (part, n));
    ELSE
        parts := steel.fold_texts(ARRAY[account], rule -> 'text');
    END IF;
    RETURN sha256(convert_to(rule::text || parts::text, 'UTF8'));
END $$;

-- Returns the spellings of one of the caller's accounts, oldest first, or NULL if it has none under rule.
CREATE OR REPLACE FUNCTION steel.find_account_spellings(profile text, account text, rule jsonb) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key bytea := steel.get_match_key(account, rule);
BEGIN
    RETURN (SELECT array_agg(s.account ORDER BY s.id) FROM steel.caller_account_spellings s WHERE s.profile = $1 COLLATE "C" AND s.match_key = key);
END $$;

-- The service's variant of steel.find_account_spellings, which also records the spelling of a new account.
CREATE OR REPLACE FUNCTION steel.reserve_account_spelling(token text, profile text, account text, rule jsonb) RETURNS text[] LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key bytea;
    -- A row with this key marks that the profile's existing accounts have been recorded under rule.
    marker bytea := sha256(convert_to(rule::text, 'UTF8'));
BEGIN
    PERFORM steel.fence(token);
    IF NOT EXISTS (SELECT FROM steel.account_spellings s WHERE s.profile = $2 COLLATE "C" AND s.match_key = marker) THEN
        INSERT INTO steel.account_spellings (profile, match_key, account)
        SELECT $2, marker, '' UNION ALL
        (SELECT $2, steel.get_match_key(a.account, rule), a.account FROM steel.accounts a WHERE a.profile = $2 COLLATE "C" ORDER BY a.id);
    END IF;
    key := steel.get_match_key(account, rule);
    INSERT INTO steel.account_spellings (profile, match_key, account)
    SELECT $2, key, $3 WHERE NOT EXISTS (SELECT FROM steel.account_spellings s WHERE s.profile = $2 COLLATE "C" AND s.match_key = key);
    RETURN ARRAY(SELECT s.account FROM steel.account_spellings s WHERE s.profile = $2 COLLATE "C" AND s.match_key = key ORDER BY s.id);
END $$;

CREATE OR REPLACE VIEW steel.caller_account_spellings WITH (security_barrier) AS
SELECT s.id, s.profile, s.match_key, s.account
FROM steel.account_spellings s JOIN steel.profiles p ON p.name = s.profile
WHERE pg_has_role(p.owner, 'USAGE');

-- The rules of the caller's scripts that post. profile is NULL for a script that takes it from a column.
CREATE OR REPLACE VIEW steel.caller_account_rules WITH (security_barrier) AS
SELECT s.account_profile AS profile, pg_catalog.jsonb_array_elements(s.account_rules) AS rule
FROM steel.posting_sources s JOIN steel.tables t ON t.id = s.table_id
WHERE s.account_rules IS NOT NULL AND pg_has_role(t.owner, 'USAGE');
