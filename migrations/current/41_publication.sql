-- The publication steel, which holds the tables that scripts use.

CREATE OR REPLACE FUNCTION steel.get_publication_version() RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(' ', oid, xmin) FROM pg_publication WHERE pubname = 'steel'
$$;

-- Adding a table to a publication requires owning both, so with several table owners the publication belongs to steel_owner.
-- Otherwise the installer, who runs this, keeps it: only a superuser can restore a dump that assigns it to steel_owner.
CREATE OR REPLACE FUNCTION steel.assign_publication_owner() RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    installer pg_roles := (SELECT r FROM pg_roles r WHERE rolname = current_user);
    p pg_publication := (SELECT p FROM pg_publication p WHERE pubname = 'steel');
    is_shared boolean := installer.rolsuper OR EXISTS (SELECT FROM pg_class WHERE NOT pg_has_role(relowner, installer.oid, 'USAGE') AND oid IN (
        SELECT rel FROM steel.script_versions WHERE retired_at IS NULL UNION ALL SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid));
    expected_owner regrole := CASE WHEN is_shared THEN 'steel_owner'::regrole ELSE installer.oid END;
    -- Unless a superuser transfers ownership, the new owner needs CREATE on the database, for this statement only.
    needs_grant boolean := NOT installer.rolsuper AND NOT has_database_privilege(expected_owner, current_database(), 'CREATE');
    old_version text := steel.get_publication_version();
BEGIN
    IF p.pubowner = expected_owner THEN
        RETURN;
    END IF;
    IF needs_grant THEN
        EXECUTE format('GRANT CREATE ON DATABASE %I TO %s', current_database(), expected_owner);
    END IF;
    EXECUTE format('ALTER PUBLICATION steel OWNER TO %s', expected_owner);
    IF needs_grant THEN
        EXECUTE format('REVOKE CREATE ON DATABASE %I FROM %s', current_database(), expected_owner);
    END IF;
    UPDATE steel.stream SET publication = steel.get_publication_version() WHERE publication = old_version;
END $$;

-- Creates or repairs the publication, and starts a new epoch if anyone has changed it. An
-- extension cannot hold a publication, so the service calls this, as does "pgsteel install".
CREATE OR REPLACE FUNCTION steel.ensure_publication() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    p pg_publication;
    filtered_table regclass;
BEGIN
    SELECT * INTO p FROM pg_publication WHERE pubname = 'steel';
    IF NOT FOUND THEN
        CREATE PUBLICATION steel;
    END IF;
    IF (p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND p.pubviaroot) IS NOT TRUE THEN
        ALTER PUBLICATION steel SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = true);
    END IF;
    -- Row filters came with PostgreSQL 15. The service publishes the table again without one.
    FOR filtered_table IN SELECT prrelid FROM pg_publication_rel r WHERE prpubid = p.oid AND row_to_json(r) ->> 'prqual' IS NOT NULL LOOP
        EXECUTE format('ALTER PUBLICATION steel DROP TABLE ONLY %s', filtered_table);
    END LOOP;
    IF (SELECT publication FROM steel.stream) IS DISTINCT FROM steel.get_publication_version() THEN
        PERFORM steel.assign_publication_owner();
        UPDATE steel.stream SET epoch = epoch + 1, reason = 'publication replaced', publication = steel.get_publication_version()
        WHERE publication IS DISTINCT FROM steel.get_publication_version();
    END IF;
END $$;

-- Invalidates the walsender's publication cache. While decoding a transaction that was open when its table was added, some
-- server versions cache the table as unpublished and never refresh that entry.
CREATE OR REPLACE FUNCTION steel.invalidate_publication_cache(token text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    PERFORM FROM steel.stream FOR UPDATE;
    PERFORM steel.ensure_publication();
    ALTER PUBLICATION steel SET (publish_via_partition_root = true);
    UPDATE steel.stream SET publication = steel.get_publication_version();
END $$;

CREATE OR REPLACE FUNCTION steel.is_published(rel oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = r.prpubid WHERE p.pubname = 'steel' AND r.prrelid = rel);

-- Publishes one of the caller's tables, unless it is unsupported. The first lock keeps that check valid until commit, and the
-- second waits for any other transaction that is publishing it. The WAL message has the service follow the table from this commit on.
CREATE OR REPLACE FUNCTION steel.add_to_publication(rel regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', rel);
    IF steel.is_published(rel) OR (steel.check_table_supported(rel)).reason IS NOT NULL THEN
        RETURN;
    END IF;
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
    IF NOT steel.is_published(rel) THEN
        EXECUTE format('ALTER PUBLICATION steel ADD TABLE ONLY %s', rel);
        PERFORM pg_logical_emit_message(true, 'steel.publish', rel::oid::text);
    END IF;
END $$;

-- Reports whether a table is not tracked, and is not used by a script that no worker has been given yet.
CREATE OR REPLACE FUNCTION steel.is_table_unused(table_oid oid) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM steel.tables t WHERE t.rel = table_oid AND t.tracked)
    AND NOT EXISTS (SELECT FROM steel.script_versions v WHERE v.retired_at IS NULL AND table_oid = ANY (v.read_tables::oid[] || v.rel::oid)
        AND NOT EXISTS (SELECT FROM steel.script_states s WHERE s.version = v.id));

-- Reports whether a table is unused, and keeps its owner from registering a script until the transaction ends.
CREATE OR REPLACE FUNCTION steel.lock_unused_table(token text, table_oid oid) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM steel.fence(token);
    PERFORM steel.lock_owner(relowner) FROM pg_class WHERE oid = table_oid;
    RETURN steel.is_table_unused(table_oid);
END $$;

-- Unpublishes one of the caller's tables if it is still unused. A registration that finds a table published relies on it staying so.
CREATE OR REPLACE FUNCTION steel.remove_from_publication(token text, quoted_name text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel regclass := to_regclass(quoted_name);
    is_unused boolean := steel.lock_unused_table(token, rel);
BEGIN
    IF is_unused AND rel IS NOT NULL THEN
        EXECUTE format('ALTER PUBLICATION steel DROP TABLE ONLY %s', rel);
    END IF;
END $$;

-- Has the trigger publish_at_commit publish a table.
CREATE OR REPLACE FUNCTION steel.defer_publication(rel oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SET CONSTRAINTS steel.publish_at_commit DEFERRED;
    INSERT INTO steel.deferred_publications VALUES (rel);
END $$;

CREATE OR REPLACE FUNCTION steel.suspend(tbl regclass) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(tbl), tbl);
BEGIN
    PERFORM steel.lock_owner_scripts(root);
    IF steel.is_published(root) THEN
        EXECUTE format('ALTER PUBLICATION steel DROP TABLE ONLY %s', root);
        PERFORM steel.defer_publication(root);
    END IF;
END $$;

-- Publishes a table at commit, if a script still uses it. If the installer lacks the privilege, the service does so after the commit.
CREATE OR REPLACE FUNCTION steel.publish_at_commit() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM steel.deferred_publications WHERE rel IS NOT DISTINCT FROM NEW.rel;
    IF NEW.rel IS NULL THEN
        RETURN NULL;
    END IF;
    -- SET CONSTRAINTS ALL IMMEDIATE fires this trigger too. Only then is a row with no table deleted as soon as it is inserted.
    INSERT INTO steel.deferred_publications VALUES (NULL);
    IF NOT EXISTS (SELECT FROM steel.deferred_publications WHERE rel IS NULL) THEN
        PERFORM steel.defer_publication(NEW.rel);
    ELSIF (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = NEW.rel)
        AND EXISTS (SELECT FROM steel.script_versions v WHERE v.retired_at IS NULL AND NEW.rel = ANY (v.read_tables::oid[] || v.rel::oid)) THEN
        -- The transaction may hold locks that the application waits for. An autovacuum gives way after deadlock_timeout.
        PERFORM set_config('lock_timeout', (setting::int + 1000)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout' AND current_setting('lock_timeout') = '0';
        BEGIN
            PERFORM steel.add_to_publication(NEW.rel);
        EXCEPTION WHEN lock_not_available THEN
            RAISE 'cannot publish table %, which a script needs, because another transaction has locked it', steel.get_table_name(NEW.rel)
                USING ERRCODE = 'lock_not_available', HINT = 'Run the transaction again once the VACUUM, CREATE INDEX or other DDL on that table has ended.';
        END;
    END IF;
    RETURN NULL;
END $$;

DO $$
BEGIN
    CREATE CONSTRAINT TRIGGER publish_at_commit AFTER INSERT ON steel.deferred_publications INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION steel.publish_at_commit();
    ALTER TABLE steel.deferred_publications ENABLE ALWAYS TRIGGER publish_at_commit;
EXCEPTION WHEN duplicate_object THEN
    NULL;
END $$;

-- Every UPDATE of a published table fails once it has no replica identity. If this function has an event trigger, such a
-- table is unpublished immediately, and otherwise at the service's next catalog refresh.
CREATE OR REPLACE FUNCTION steel.unpublish_unsupported_tables() RETURNS event_trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel regclass;
BEGIN
    FOR rel IN
        SELECT r.prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = 'steel'
        WHERE CASE WHEN EXISTS (SELECT FROM steel.list_partitions(r.prrelid) t
                WHERE t IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'))
            THEN (steel.check_table_supported(r.prrelid)).reason IS NOT NULL END
    LOOP
        EXECUTE format('ALTER PUBLICATION steel DROP TABLE ONLY %s', rel);
    END LOOP;
END $$;
