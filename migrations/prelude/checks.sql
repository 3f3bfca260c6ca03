-- A publication of all tables would publish pgsteel's own, and the service creates more of them
-- over time. A subscriber stops at the first change to a table that it lacks.
DO $$
DECLARE
    publications text := (SELECT string_agg(quote_ident(pubname), ', ' ORDER BY pubname) FROM pg_publication WHERE puballtables);
BEGIN
    IF publications IS NOT NULL AND coalesce(current_setting('steel.allow_all_tables_publication', true), '') <> 'on' THEN
        RAISE 'publication % is FOR ALL TABLES, so its subscribers would stop at the tables of the schema steel', publications
            USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Create a publication FOR TABLE ... or FOR TABLES IN SCHEMA ..., move the subscribers to it with ALTER SUBSCRIPTION ... SET PUBLICATION, '
                'and drop this one. If its consumers accept any table, pass --allow-all-tables-publication, or SET steel.allow_all_tables_publication = on.';
    END IF;
END $$;

-- The objects that exist before this script keep the privileges that users have granted on them.
SELECT set_config('steel.existing_objects', ARRAY(
    SELECT oid FROM pg_class WHERE relnamespace = 'steel'::regnamespace
    UNION ALL SELECT oid FROM pg_proc WHERE pronamespace = 'steel'::regnamespace)::text, true);
