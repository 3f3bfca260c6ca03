-- Converts UTF-8 text from the service to the database encoding, with '?' for each untranslatable character.
CREATE OR REPLACE FUNCTION steel.decode_text(utf8 bytea) RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The hexadecimal digits of each run of ASCII characters, and of each other character.
    segments text[];
BEGIN
    RETURN convert_from(utf8, 'UTF8');
EXCEPTION WHEN untranslatable_character THEN
    segments := ARRAY(SELECT m[1] FROM regexp_matches(encode(utf8, 'hex'), '((?:[0-7].)+|[c-f].(?:[89ab].)*)', 'g') m);
    IF cardinality(segments) = 1 THEN
        RETURN '?';
    END IF;
    RETURN (SELECT string_agg(steel.decode_text(decode(segment, 'hex')), '' ORDER BY n) FROM unnest(segments) WITH ORDINALITY p (segment, n));
END $$;
