-- The table metadata that scripts are bound to. These functions read only system catalogs, so a migration's lock on a table
-- never blocks them.

CREATE OR REPLACE FUNCTION steel.get_table_name(rel oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT CASE n.nspname WHEN 'public' THEN '' ELSE pg_catalog.quote_ident(n.nspname) || '.' END || pg_catalog.quote_ident(c.relname)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = rel);
END $$;

-- Returns rel and its partitions at every level.
CREATE OR REPLACE FUNCTION steel.list_partitions(rel oid) RETURNS SETOF oid LANGUAGE sql STABLE ROWS 2 AS $$
    WITH RECURSIVE tree (member) AS (
        SELECT rel
        UNION ALL
        SELECT i.inhrelid FROM tree, LATERAL (SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = member OFFSET 0) i)
    SELECT member FROM tree
$$;

-- Returns the current filenode of rel, or a hash of its partitions' filenodes, regardless of the caller's snapshot.
CREATE OR REPLACE FUNCTION steel.get_filenodes(rel oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_catalog.pg_relation_filenode(rel) IS NOT NULL THEN
        RETURN pg_catalog.pg_relation_filenode(rel);
    END IF;
    RETURN coalesce((SELECT pg_catalog.md5(pg_catalog.string_agg(pg_catalog.pg_relation_filenode(t)::text, ',' ORDER BY t)) FROM steel.list_partitions(rel) t), '');
END $$;

-- Returns the tables that scripts on rels can reference: rels, their children, and the ancestors of both.
CREATE OR REPLACE FUNCTION steel.list_related_tables(rels oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH RECURSIVE related (rel) AS (
            (SELECT unnest(rels) UNION SELECT conrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY (rels))
            UNION
            SELECT k.confrelid FROM related,
                LATERAL (SELECT confrelid FROM pg_constraint WHERE conrelid = rel AND contype = 'f' AND conparentid = 0 OFFSET 0) k)
        SELECT coalesce(array_agg(rel ORDER BY rel), '{}') FROM related);
END $$;

CREATE OR REPLACE FUNCTION steel.get_column_names(rel oid, numbers smallint[]) RETURNS name[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT pg_catalog.array_agg(a.attname ORDER BY n.ordinal)
        FROM pg_catalog.unnest(numbers) WITH ORDINALITY n (number, ordinal)
        JOIN pg_catalog.pg_attribute a ON a.attrelid = rel AND a.attnum = n.number);
END $$;

-- Returns the reason why rel cannot be tracked and a hint, or NULLs if it is supported. Publishing an unsupported table
-- would make its UPDATEs fail, or would miss changes or rows.
CREATE OR REPLACE FUNCTION steel.check_table_supported(rel oid, OUT reason text, OUT hint text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class;
    k pg_constraint;
    member pg_class;
    display_name text := steel.get_table_name(rel);
BEGIN
    SELECT * INTO c FROM pg_class WHERE oid = rel;
    SELECT * INTO k FROM pg_constraint WHERE conrelid = rel AND contype = 'p';
    IF c.relkind NOT IN ('r', 'p') OR c.relnamespace::regnamespace::text IN ('steel', 'pg_catalog') THEN
        reason := format('%s is not an ordinary table in a user schema', display_name);
        hint := 'Use a table or a partitioned table.';
    ELSIF c.relispartition THEN
        reason := format('%s is a partition', display_name);
        hint := 'Use the root partitioned table; it covers every partition.';
    ELSIF c.relkind = 'r' AND (EXISTS (SELECT FROM pg_inherits WHERE inhrelid = rel) OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = rel)) THEN
        reason := format('%s uses table inheritance', display_name);
        hint := 'Use declarative partitioning, or ALTER TABLE ... NO INHERIT.';
    ELSIF k.oid IS NULL THEN
        reason := format('%s has no primary key', display_name);
        hint := format('ALTER TABLE %s ADD PRIMARY KEY (...);', display_name);
    ELSIF k.condeferrable THEN
        reason := format('the primary key of %s is deferrable', display_name);
        hint := 'Replace it with one that is NOT DEFERRABLE.';
    ELSIF EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel AND attnum = ANY (k.conkey) AND attgenerated <> '') THEN
        reason := format('the primary key of %s has a generated column, which is not replicated', display_name);
        hint := 'Use plain or identity columns in the key.';
    ELSIF EXISTS (SELECT FROM pg_attribute a JOIN pg_collation l ON l.oid = a.attcollation
                  WHERE a.attrelid = rel AND a.attnum = ANY (k.conkey) AND NOT l.collisdeterministic) THEN
        reason := format('the primary key of %s has a nondeterministic collation', display_name);
        hint := 'Use a deterministic collation, or citext.';
    ELSIF NOT has_table_privilege(c.relowner, rel, 'SELECT') THEN
        reason := format('the owner of %s may not read it', display_name);
        hint := format('GRANT SELECT ON %s TO %s;', display_name, c.relowner::regrole);
    END IF;
    IF reason IS NOT NULL OR c.relkind = 'r' AND c.relpersistence = 'p' AND c.relreplident = 'd' AND NOT c.relforcerowsecurity THEN
        RETURN;  -- Planning the queries below would take as long as all of the above.
    ELSIF c.relrowsecurity AND c.relforcerowsecurity AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = c.relowner) THEN
        reason := format('row security hides rows of %s from its owner', display_name);
        hint := format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY;', display_name);
    END IF;
    FOR member IN SELECT p.* FROM steel.list_partitions(rel) t JOIN pg_class p ON p.oid = t LOOP
        EXIT WHEN reason IS NOT NULL;
        display_name := steel.get_table_name(member.oid);
        IF member.relpersistence <> 'p' OR member.relkind = 'f' THEN
            reason := format('%s is unlogged, temporary or foreign, so its changes are not in the WAL', display_name);
            hint := format('ALTER TABLE %s SET LOGGED;', display_name);
        ELSIF member.relreplident = 'n'
            OR member.relreplident = 'i' AND NOT EXISTS (
                SELECT FROM pg_index WHERE indrelid = member.oid AND indisreplident
                    AND steel.get_column_names(member.oid, (indkey::smallint[])[0:indnkeyatts - 1]) @> steel.get_column_names(rel, k.conkey)) THEN
            reason := format('the replica identity of %s lacks its primary key', display_name);
            hint := format('ALTER TABLE %s REPLICA IDENTITY DEFAULT;', display_name);
        ELSIF current_setting('server_version_num')::int >= 180000 AND EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = member.oid AND attgenerated <> '' AND NOT attisdropped
                AND (member.relreplident = 'f' OR member.relreplident = 'i' AND attnum IN (
                    SELECT unnest((indkey::smallint[])[0:indnkeyatts - 1]) FROM pg_index WHERE indrelid = member.oid AND indisreplident))) THEN
            reason := format('the replica identity of %s has a generated column, so publishing it would make its UPDATEs fail', display_name);
            hint := format('ALTER TABLE %s REPLICA IDENTITY DEFAULT;', display_name);
        END IF;
    END LOOP;
END $$;

-- Returns the reason why write-back cannot update rel and a hint, or NULLs if it can. Scripts may still read such a table.
CREATE OR REPLACE FUNCTION steel.check_table_writable(rel oid, OUT reason text, OUT hint text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    update_event CONSTANT "char" := '2';
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
    rule name := (SELECT min(rulename) FROM pg_rewrite WHERE ev_class = rel AND ev_type = update_event AND is_instead AND ev_enabled IN ('O', 'A'));
BEGIN
    IF rule IS NOT NULL THEN
        reason := format('rule %I replaces UPDATEs of %s, so results cannot be written to it', rule, steel.get_table_name(rel));
        hint := 'Replace the rule with a trigger that has WHEN (NOT steel.is_writeback()).';
    ELSIF NOT has_table_privilege(owner, rel, 'UPDATE') THEN
        reason := format('the owner of %s may not update it, so results cannot be written to it', steel.get_table_name(rel));
        hint := format('GRANT UPDATE ON %s TO %s;', steel.get_table_name(rel), owner);
    END IF;
END $$;

-- Returns the JSON form of catalog.Collation. The catalog columns differ between PostgreSQL versions, so rows are read as
-- JSON.
CREATE OR REPLACE FUNCTION steel.get_collation_metadata(collation_oid oid) RETURNS json LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_collation := (SELECT l FROM pg_collation l WHERE oid = collation_oid);
    definition jsonb;
BEGIN
    IF c.collprovider = 'd' THEN
        SELECT jsonb_build_array(coalesce(j ->> 'datlocprovider', 'c'), d.datcollate, d.datctype, j -> 'datlocale', j -> 'daticulocale', j -> 'daticurules', j -> 'datcollversion')
        INTO definition FROM pg_database d, to_jsonb(d) j WHERE datname = current_database();
    ELSE
        SELECT jsonb_build_array(c.collprovider, c.collcollate, c.collctype, j -> 'colllocale', j -> 'colliculocale', j -> 'collicurules', c.collversion)
        INTO definition FROM to_jsonb(c) j;
    END IF;
    RETURN json_build_object('name', format('%s.%I', c.collnamespace::regnamespace, c.collname), 'version', left(md5(definition::text), 12),
        'nondeterministic', NOT c.collisdeterministic, 'default', c.collprovider = 'd',
        'by_code_point', getdatabaseencoding() IN ('UTF8', 'LATIN1', 'SQL_ASCII')
            AND (definition ->> 0 = 'b' OR definition ->> 0 = 'c' AND definition ->> 1 IN ('C', 'POSIX')));
END $$;

CREATE OR REPLACE FUNCTION steel.get_column_metadata(rel oid) RETURNS json LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object(
            'name', a.attname, 'number', a.attnum, 'type', steel.get_type_metadata(a.atttypid, a.atttypmod),
            'not_null', a.attnotnull OR t.typnotnull, 'has_default', a.atthasdef OR t.typdefault IS NOT NULL,
            'generated', a.attgenerated <> '' OR a.attidentity = 'a',
            'sources', CASE WHEN a.attgenerated <> '' THEN steel.get_column_names(rel, ARRAY(
                SELECT DISTINCT m[1]::smallint FROM pg_attrdef d, regexp_matches(d.adbin::text, ':varattno (\d+)', 'g') m
                WHERE d.adrelid = rel AND d.adnum = a.attnum)) END,
            'expression', (SELECT pg_get_expr(d.adbin, d.adrelid) FROM pg_attrdef d WHERE d.adrelid = rel AND d.adnum = a.attnum AND a.attgenerated <> ''),
            'collation', steel.get_collation_metadata(nullif(a.attcollation, 0))
            ) ORDER BY a.attnum), '[]')
        FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = rel AND a.attnum > 0 AND NOT a.attisdropped);
END $$;

-- Returns the metadata of steel.list_related_tables(rels), as a JSON array of catalog.Table.
CREATE OR REPLACE FUNCTION steel.get_table_metadata(rels oid[]) RETURNS json LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object(
            'oid', c.oid::bigint, 'schema', n.nspname, 'name', c.relname, 'owner', pg_get_userbyid(c.relowner),
            'partitioned', c.relkind = 'p', 'unsupported_reason', u.reason, 'hint', u.hint, 'unwritable', w.reason, 'unwritable_hint', w.hint,
            'filenodes', steel.get_filenodes(c.oid), 'published', p.oid IS NOT NULL, 'publication_entry', p.oid::bigint,
            'storage_fingerprint', md5(concat_ws(' ', c.oid, steel.get_filenodes(c.oid), p.oid,
                (SELECT string_agg(i.xmin::text, ',' ORDER BY t) FROM unnest(tree.members) t JOIN pg_inherits i ON i.inhrelid = t))),
            'constraint_fingerprint', md5(concat_ws(' ',
                (SELECT string_agg(oid::text, ',' ORDER BY oid) FROM pg_constraint WHERE conrelid = ANY (tree.members || 0::oid)),
                (SELECT string_agg(indexrelid::text, ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = ANY (tree.members) AND indisunique),
                (SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_trigger WHERE tgrelid = ANY (tree.members)))),
            'columns', steel.get_column_metadata(c.oid), 'default_collation', (SELECT steel.get_collation_metadata('"default"'::regcollation)),
            'partition_key', ARRAY(SELECT DISTINCT unnest(steel.get_column_names(partrelid, partattrs::smallint[]))
                FROM pg_partitioned_table WHERE partrelid = ANY (tree.members)),
            'key', (SELECT steel.get_column_names(c.oid, conkey) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
            'foreign_keys', (SELECT json_agg(json_build_object('oid', oid::bigint, 'name', conname, 'parent', confrelid::bigint,
                    'columns', steel.get_column_names(conrelid, conkey), 'targets', steel.get_column_names(confrelid, confkey),
                    'indexed', EXISTS (SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
                        WHERE i.indrelid = conrelid AND i.indisvalid AND i.indpred IS NULL AND m.amname IN ('btree', 'hash')
                            AND (i.indkey::smallint[])[0:least(cardinality(conkey), i.indnkeyatts) - 1] @> conkey)) ORDER BY conname)
                FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0)
            ) ORDER BY c.oid), '[]')
        FROM unnest(steel.list_related_tables(rels)) r
        JOIN pg_class c ON c.oid = r
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_publication_rel p ON p.prrelid = c.oid AND p.prpubid = (SELECT oid FROM pg_publication WHERE pubname = 'steel'),
        steel.check_table_supported(c.oid) u,
        steel.check_table_writable(c.oid) w,
        LATERAL (SELECT ARRAY(SELECT steel.list_partitions(c.oid)) AS members OFFSET 0) tree);
END $$;

-- Returns an inexpensive hash that changes whenever steel.get_table_metadata(rels) may have changed.
CREATE OR REPLACE FUNCTION steel.get_metadata_version(rels oid[]) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    members oid[] := ARRAY(SELECT t FROM unnest(steel.list_related_tables(rels)) r, steel.list_partitions(r) t);
BEGIN
    RETURN (SELECT concat_ws(' ', count(*), sum(hashtext(x))) FROM (
        SELECT concat(c.xmin, n.nspname, pg_get_userbyid(c.relowner)) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY (members)
        UNION ALL SELECT concat(xmin, CASE WHEN atttypid >= 16384 THEN steel.get_type_metadata(atttypid, atttypmod) END,
            CASE WHEN attcollation >= 16384 THEN attcollation::regcollation END)  -- Only user-defined types and collations change.
            FROM pg_attribute WHERE attrelid = ANY (members) AND attnum > 0
        UNION ALL SELECT xmin::text FROM pg_collation WHERE oid = ANY (ARRAY(SELECT DISTINCT attcollation FROM pg_attribute WHERE attrelid = ANY (members)))
        UNION ALL SELECT xmin::text FROM pg_database WHERE datname = current_database()
        UNION ALL SELECT xmin::text FROM pg_constraint WHERE conrelid = ANY (members || 0::oid)
        UNION ALL SELECT current_setting('lc_monetary')
        UNION ALL SELECT xmin::text FROM pg_index WHERE indrelid = ANY (members)
        UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = ANY (members)
        UNION ALL SELECT xmin::text FROM pg_rewrite WHERE ev_class = ANY (members)
        UNION ALL SELECT xmin::text FROM pg_inherits WHERE inhrelid = ANY (members)
        UNION ALL SELECT xmin::text FROM pg_publication_rel) rows (x));
END $$;
