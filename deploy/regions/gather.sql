-- Makes a view in `target` over each table and view that the regions' stars have.
-- The first region's columns are used, so every region must have those.
CREATE OR REPLACE PROCEDURE gather_regions(target text, VARIADIC regions text[])
LANGUAGE plpgsql AS $$
DECLARE
    relation record;
    body text;
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', target);
    FOR relation IN
        SELECT relname AS name,
               string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS columns,
               min(attname::text) FILTER (WHERE attnum = 1) AS key
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE relnamespace = quote_ident(regions[1])::regnamespace
            AND relkind IN ('r', 'v') AND relname ~ '^(dim|fact)_'
            AND attnum > 0 AND NOT attisdropped
        GROUP BY relname
    LOOP
        SELECT string_agg(
            format('SELECT %L::text AS source_schema, %s FROM %I.%I',
                   region, relation.columns, region, relation.name)
            -- Every region has the unknown member, under key 0.
            || CASE WHEN place > 1 AND relation.name ~ '^dim_'
                    THEN format(' WHERE %I <> 0', relation.key) ELSE '' END,
            ' UNION ALL ' ORDER BY place)
        INTO body
        FROM unnest(regions) WITH ORDINALITY AS listed(region, place);
        IF relation.name = 'dim_date' THEN
            body := format('SELECT DISTINCT ON (date_key) %s FROM (%s) AS days '
                           'ORDER BY date_key, source_schema', relation.columns, body);
        END IF;
        EXECUTE format('CREATE OR REPLACE VIEW %I.%I AS %s', target, relation.name, body);
    END LOOP;
END $$;
