-- Two roles for one warehouse. Run this in its database as a superuser, before the first
-- `starfeed migrate`. Change dw and etl if the model names other schemas.

-- Owns the tables: for `migrate`, `erase` and `prune`.
CREATE ROLE starfeed_owner LOGIN;
-- Reads and writes rows, and can't create, alter, truncate or drop: for every other command.
CREATE ROLE starfeed_worker LOGIN;

CREATE SCHEMA dw AUTHORIZATION starfeed_owner;
CREATE SCHEMA etl AUTHORIZATION starfeed_owner;
GRANT USAGE ON SCHEMA dw, etl TO starfeed_worker;

-- As defaults, these also cover the tables of later models and releases.
-- A late change can merge two versions, and a revision can drop a line: hence DELETE.
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw, etl
    GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO starfeed_worker;
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw, etl
    GRANT USAGE ON SEQUENCES TO starfeed_worker;
-- Only `load --keep-keys` needs this: it moves a dimension's sequence past the imported keys.
ALTER DEFAULT PRIVILEGES FOR ROLE starfeed_owner IN SCHEMA dw
    GRANT UPDATE ON SEQUENCES TO starfeed_worker;
