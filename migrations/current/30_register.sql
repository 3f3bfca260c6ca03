-- Registering and vetting scripts.

CREATE OR REPLACE FUNCTION steel.require_owner(tbl regclass) RETURNS regrole LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
BEGIN
    IF owner IS NULL THEN
        RAISE 'table % does not exist', coalesce(tbl::text, 'NULL') USING ERRCODE = 'undefined_table';
    END IF;
    IF NOT pg_has_role(steel.get_calling_role(), owner, 'USAGE') THEN
        RAISE 'must be owner of table %', steel.get_table_name(tbl) USING ERRCODE = 'insufficient_privilege',
            HINT = format('Connect as %s, which owns it.', owner);
    END IF;
    RETURN owner;
END $$;

-- Takes the lock on an owner's scripts until the transaction ends.
CREATE OR REPLACE FUNCTION steel.lock_owner(owner_oid oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO steel.owner_locks VALUES (owner_oid) ON CONFLICT ON CONSTRAINT owner_locks_pkey DO UPDATE SET owner = excluded.owner;
END $$;

-- Checks that the caller owns tbl and serializes changes to that owner's scripts, so that two changes which are invalid only
-- in combination cannot both commit. The WAL message notifies the service at commit.
CREATE OR REPLACE FUNCTION steel.lock_owner_scripts(tbl regclass) RETURNS regrole LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := steel.require_owner(tbl);
BEGIN
    PERFORM steel.lock_owner(owner);
    PERFORM pg_logical_emit_message(true, 'steel.catalog', '');
    RETURN owner;
END $$;

CREATE OR REPLACE FUNCTION steel.get_current_version(tbl regclass, script_name name, prefer_dropped boolean DEFAULT false) RETURNS steel.script_versions LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v steel.script_versions := steel.get_latest_version(tbl, script_name, prefer_dropped);
BEGIN
    IF v.id IS NULL OR v.retired_at IS NOT NULL OR v.kind = 'reversal' THEN
        RAISE '% has no script named %', steel.get_table_name(tbl), quote_nullable(script_name) USING ERRCODE = 'undefined_object',
            HINT = 'steel.scripts lists the registered scripts.';
    END IF;
    RETURN v;
END $$;

CREATE OR REPLACE FUNCTION steel.get_default_profile(tbl regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = tbl);

-- Requests that the service vet a script against the catalog as the caller's transaction sees it. names is set for an
-- earlier version, whose source may reference objects that were since renamed.
CREATE OR REPLACE FUNCTION steel.request_vet(tbl regclass, script_name name, kind text, script text, profile text, frozen_when text, names jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response jsonb;
    rels oid[];
    replaced_id int := (steel.get_latest_version(tbl, script_name)).id;
BEGIN
    IF script_name IS NULL OR script IS NULL THEN
        RAISE 'the script name and the script cannot be NULL' USING ERRCODE = 'null_value_not_allowed', HINT = 'steel.unregister removes a script.';
    END IF;
    PERFORM steel.require_service();
    -- A dependency cycle is confined to one table's scripts, unless it includes a balance.
    SELECT array_agg(DISTINCT v.rel::oid) INTO rels FROM steel.script_versions v JOIN pg_class c ON c.oid = v.rel
    WHERE v.retired_at IS NULL AND c.relowner = (SELECT relowner FROM pg_class WHERE oid = tbl)
    HAVING bool_or(concat(v.script, v.frozen_when) LIKE '%quantity-balance%') OR concat(request_vet.script, request_vet.frozen_when) LIKE '%quantity-balance%';
    rels := rels || tbl::oid;
    -- Text over the 64 KiB limit is rejected whatever follows, so it is truncated.
    response := steel.send_request('steel.vet', json_build_object(
        'script', json_build_object('rel', tbl::oid::bigint, 'name', script_name, 'kind', kind, 'script', left(script, 70000),
            'profile', left(profile, 70000), 'frozen_when', left(frozen_when, 70000), 'names', request_vet.names),
        'others', (SELECT json_agg(steel.script_to_json(v, NULL) ORDER BY v.id)
            FROM steel.script_versions v WHERE v.rel = ANY (rels) AND v.retired_at IS NULL AND v.id IS DISTINCT FROM replaced_id AND v.kind <> 'reversal'),
        'table_metadata', steel.get_table_metadata(rels)), '60s');
    IF response IS NULL THEN
        PERFORM steel.require_service();
        RAISE 'the pgsteel service did not respond within 60 seconds' USING ERRCODE = 'PS003',
            DETAIL = format('It is %s bytes of WAL behind.', steel.get_lag_bytes()), HINT = 'Retry once steel.status shows less lag.';
    END IF;
    RETURN response;
END $$;

CREATE OR REPLACE FUNCTION steel.vet(tbl regclass, col name, script text)
RETURNS TABLE (stage text, line int, "col" int, message text, hint text) LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT steel.require_owner($1);
    SELECT p.* FROM jsonb_to_recordset(steel.request_vet($1, $2,
        CASE WHEN EXISTS (SELECT FROM steel.get_latest_version($1, $2) WHERE kind = 'posting' AND retired_at IS NULL)
            THEN 'posting' ELSE 'column' END, $3, steel.get_default_profile($1), NULL, NULL) -> 'problems')
        p (stage text, line int, col int, message text, hint text)
$$;

-- Assigns an unowned profile to claimant, and returns whether claimant owns it. Ownership transfers together with the tables
-- that post to the profile.
CREATE OR REPLACE FUNCTION steel.claim_profile(profile text, claimant regrole) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO steel.profiles VALUES ($1, claimant) ON CONFLICT DO NOTHING;
    IF EXISTS (SELECT FROM steel.profiles p WHERE p.name = $1 AND p.owner = claimant) THEN
        RETURN true;
    ELSIF EXISTS (SELECT FROM steel.profiles p JOIN steel.script_versions v ON v.owner = p.owner JOIN pg_class c ON c.oid = v.rel
            WHERE p.name = $1 AND c.relowner = claimant) THEN
        UPDATE steel.profiles p SET owner = claimant WHERE p.name = $1 AND (
            SELECT bool_and(c.relowner = claimant) FROM steel.posting_sources s JOIN steel.tables t ON t.id = s.table_id JOIN pg_class c ON c.oid = t.rel
            WHERE s.profile = $1 OR s.id IN (
                SELECT e.source_id FROM steel.accounts a JOIN steel.entries e ON e.account_id = a.id WHERE a.profile = $1 COLLATE "C"));
    END IF;
    RETURN EXISTS (SELECT FROM steel.profiles p WHERE p.name = $1 AND p.owner = claimant);
END $$;

-- Raises the first of problems, with the others in DETAIL.
CREATE OR REPLACE FUNCTION steel.raise_script_error(tbl regclass, script_name name, problems jsonb) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'script for %.% refused: %', steel.get_table_name(tbl), quote_ident(script_name), problems -> 0 ->> 'summary' USING ERRCODE = 'PS001',
        DETAIL = (SELECT string_agg(concat_ws(E'\n', CASE WHEN n > 1 THEN p ->> 'summary' ELSE '' END, nullif(p ->> 'excerpt', '')), E'\n' ORDER BY n)
            FROM jsonb_array_elements(problems) WITH ORDINALITY e (p, n) WHERE n <= 10),
        HINT = coalesce(nullif(problems -> 0 ->> 'hint', ''), 'steel.vet lists every problem of a script.');
END $$;

-- Rejects a first registration that would overwrite values or fire triggers. The parameters are those of
-- steel.register_script.
CREATE OR REPLACE FUNCTION steel.check_first_registration(tbl regclass, script_name name, has_values boolean, triggers text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF has_values THEN
        RAISE 'column %.% already holds values', steel.get_table_name(tbl), quote_ident(script_name) USING ERRCODE = 'PS001',
            HINT = 'Pass overwrite => true to replace them. "pgsteel try" shows which would change.';
    ELSIF triggers IS NOT NULL THEN
        RAISE 'computing %.% for the existing rows would fire trigger %', steel.get_table_name(tbl), quote_ident(script_name), triggers USING ERRCODE = 'PS001',
            HINT = 'Add WHEN (NOT steel.is_writeback()) to the trigger, or pass fire_triggers => true to let it fire.';
    END IF;
END $$;

-- The only function that registers a script version. The caller has inspected the table: has_values is true if a first
-- registration would overwrite values, triggers names those that it would fire, and succession is the result of
-- steel.compare_with_predecessor.
CREATE OR REPLACE FUNCTION steel.register_script(tbl regclass, script_name name, kind text, script text, profile text, frozen_when text, has_values boolean,
    triggers text DEFAULT NULL, succession text DEFAULT NULL, names jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    owner regrole := steel.lock_owner_scripts(tbl);
    latest steel.script_versions := steel.get_latest_version(tbl, script_name);
    is_current boolean := latest.id IS NOT NULL AND latest.retired_at IS NULL AND latest.kind <> 'reversal';
    -- The script of a dropped column is superseded, but this counts as a first registration for the new column.
    is_replacement boolean := is_current AND (latest.kind <> 'column' OR steel.get_column_number(latest) IS NOT NULL);
    response jsonb;
    ambiguity record;
    foreign_profile text;
    new_id int;
    number smallint;
BEGIN
    IF NOT pg_has_role(owner, 'steel_owner', 'USAGE') THEN
        RAISE 'role % owns % but may not use pgsteel', owner, steel.get_table_name(tbl) USING ERRCODE = 'insufficient_privilege',
            HINT = format('GRANT steel_owner TO %s;', owner);
    END IF;
    response := steel.request_vet(tbl, script_name, kind, script, coalesce(profile, steel.get_default_profile(tbl)), frozen_when, names);
    IF response -> 'problems' IS DISTINCT FROM '[]' THEN
        PERFORM steel.raise_script_error(tbl, script_name, response -> 'problems');
    END IF;
    SELECT b.script, b.profile, b.frozen_when, b.names INTO script, profile, frozen_when, names
    FROM jsonb_to_record(response) b (script text, profile text, frozen_when text, names jsonb);
    IF is_replacement AND (latest.kind, latest.script, latest.profile, latest.frozen_when, latest.names) IS NOT DISTINCT FROM (kind, script, profile, frozen_when, names) THEN
        RETURN;
    ELSIF is_current AND latest.kind <> kind THEN
        RAISE '%.% is already registered as a %', steel.get_table_name(tbl), quote_ident(script_name), latest.kind USING ERRCODE = 'duplicate_object',
            HINT = 'Choose another name, or call steel.unregister first.';
    ELSIF succession = 'ambiguous' THEN
        SELECT * INTO ambiguity FROM steel.describe_ambiguity(tbl, script_name);
        RAISE '%', ambiguity.message USING ERRCODE = 'PS001', HINT = ambiguity.hint;
    ELSIF NOT is_replacement THEN
        PERFORM steel.check_first_registration(tbl, script_name, has_values, triggers);
    END IF;
    SELECT p INTO foreign_profile FROM jsonb_array_elements_text(response -> 'profiles') p WHERE NOT steel.claim_profile(p, owner);
    IF FOUND THEN
        RAISE 'ledger profile % belongs to another role', quote_literal(foreign_profile) USING ERRCODE = 'insufficient_privilege',
            HINT = 'Choose another profile with profile => ''...''.';
    END IF;
    UPDATE steel.script_versions v SET retired_at = now() WHERE v.id = latest.id AND v.retired_at IS NULL;
    new_id := nextval('steel.script_versions_id_seq');
    number := (SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND attname = script_name AND kind = 'column');
    INSERT INTO steel.script_versions (id, lineage, rel, table_name, table_identity, column_number, column_neighbors, owner, name, kind,
        script, profile, frozen_when, names, succession, replaces, registered_by, read_tables, read_columns)
    SELECT new_id, coalesce(latest.lineage, new_id), tbl, steel.get_table_name(tbl), steel.get_table_identity(tbl), number, steel.get_column_neighbors(tbl, number),
        owner, script_name, kind, script, profile, frozen_when, names, succession, CASE WHEN is_replacement THEN latest.id END, steel.get_calling_role(), r.*
    FROM steel.get_binding_reads(response) r;
    -- Frozen values need every commit from this one on. The service publishes other tables, so that the caller does not wait for their locks.
    IF EXISTS (SELECT FROM steel.script_versions v WHERE v.owner = owner AND v.retired_at IS NULL AND v.frozen_when IS NOT NULL) THEN
        PERFORM steel.defer_publication(t) FROM steel.script_versions v, unnest(v.read_tables::oid[] || v.rel::oid) t
        WHERE v.id = new_id OR v.owner = owner AND v.retired_at IS NULL AND NOT EXISTS (SELECT FROM steel.script_states s WHERE s.version = v.id)
        GROUP BY t HAVING NOT steel.is_published(t);
    END IF;
END $$;

-- These are SECURITY INVOKER, because the installer role may lack SELECT on the table.
CREATE OR REPLACE FUNCTION steel.register(tbl regclass, col name, script text, profile text DEFAULT NULL, overwrite boolean DEFAULT false,
    frozen_when text DEFAULT NULL, fire_triggers boolean DEFAULT false) RETURNS void LANGUAGE sql AS $$
    SELECT steel.register_script(tbl, col, 'column', script, profile, frozen_when, CASE WHEN overwrite THEN false ELSE steel.column_has_values(tbl, col) END,
        CASE WHEN fire_triggers THEN NULL ELSE steel.find_backfill_triggers(tbl, col) END, steel.compare_with_predecessor(tbl, col))
$$;

CREATE OR REPLACE FUNCTION steel.register_posting(tbl regclass, name name, script text, profile text DEFAULT NULL, frozen_when text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT steel.register_script(tbl, name, 'posting', script, profile, frozen_when, false, NULL, steel.compare_with_predecessor(tbl, name))
$$;
