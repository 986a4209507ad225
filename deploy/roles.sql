-- Three roles for one warehouse. Run this in its database, as the database's owner, who needs
-- CREATEROLE but need not be a superuser. Change dw and etl if the model names other schemas.
-- It may be run again, and after a first `starfeed migrate` as starfeed_owner.

-- starfeed_owner owns the tables: for `migrate`, `erase` and `prune`.
-- starfeed_worker reads and writes rows, and can't change a table: for every other command.
-- starfeed_analyst reads the star and nothing else: etl holds raw messages.
DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['starfeed_owner', 'starfeed_worker', 'starfeed_analyst'] LOOP
        IF to_regrole(name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I LOGIN', name);
        END IF;
    END LOOP;
END $$;

-- Only a member of a role may give it a schema, or set its defaults.
GRANT starfeed_owner TO CURRENT_USER;

CREATE SCHEMA IF NOT EXISTS dw AUTHORIZATION starfeed_owner;
CREATE SCHEMA IF NOT EXISTS etl AUTHORIZATION starfeed_owner;
GRANT USAGE ON SCHEMA dw, etl TO starfeed_worker;
GRANT USAGE ON SCHEMA dw TO starfeed_analyst;
GRANT SELECT ON ALL TABLES IN SCHEMA dw TO starfeed_analyst;

-- As defaults, these also cover the tables of later models and releases.
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw
    GRANT SELECT ON TABLES TO starfeed_analyst;
-- A late change can merge two versions, and a revision can drop a line: hence DELETE.
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw, etl
    GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO starfeed_worker;
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw, etl
    GRANT USAGE ON SEQUENCES TO starfeed_worker;
-- Only `load --keep-keys` needs this: it moves a dimension's sequence past the imported keys.
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw
    GRANT UPDATE ON SEQUENCES TO starfeed_worker;
