-- Returns the metadata of a type, as the JSON form of catalog.Type.
CREATE OR REPLACE FUNCTION steel.get_type_metadata(declared oid, modifier int) RETURNS json LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pg_type;
    typmod int := modifier;
BEGIN
    SELECT * INTO t FROM pg_type WHERE oid = declared;
    WHILE t.typtype = 'd' LOOP
        typmod := CASE WHEN typmod = -1 THEN t.typtypmod ELSE typmod END;
        SELECT * INTO t FROM pg_type WHERE oid = t.typbasetype;
    END LOOP;
    RETURN json_build_object(
        'declared', format_type(declared, modifier), 'base', format_type(t.oid, -1), 'name', t.typname, 'typmod', typmod,
        'operator_schema', CASE WHEN t.typtype = 'b' AND t.typcategory <> 'A' THEN t.typnamespace::regnamespace::text ELSE 'pg_catalog' END,
        'no_canonical_text', t.typtype IN ('c', 'r', 'm') OR t.typcategory = 'A' OR t.oid = 'jsonb'::regtype,
        'labels', CASE WHEN t.typtype = 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END,
        'money', CASE WHEN t.oid = 'money'::regtype THEN json_build_object('fraction_digits', scale(0::money::numeric),
            'decimal_point', coalesce(substring(1.5::money::text FROM '1(.)5'), '.')) END,
        'range', CASE WHEN t.typtype IN ('r', 'm') THEN (
            SELECT json_build_object('subtype', steel.get_type_metadata(r.rngsubtype, -1), 'discrete', r.rngcanonical::oid <> 0, 'multirange', t.typtype = 'm')
            FROM pg_range r JOIN pg_opclass c ON c.oid = r.rngsubopc
            WHERE t.oid IN (r.rngtypid, r.rngmultitypid) AND c.opcdefault AND r.rngcanonical::oid < 16384) END,  -- User OIDs start at 16384.
        'elem', CASE WHEN t.typcategory = 'A' AND t.typelem <> 0 THEN steel.get_type_metadata(t.typelem, typmod) END);
END $$;
