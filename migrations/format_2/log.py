"""etl.change becomes the log of dimensions and facts alike. It is rewritten once, in place."""

from starfeed.migrations.format_2.arrival import KIND, MESSAGE_TIME, RANK, execute
from starfeed.postgres.sql import quote


def upgrade(schema: str) -> None:
    etl = quote(schema)
    for table in (f"{etl}.change", f"{etl}.erased"):
        execute(f"ALTER TABLE {table} RENAME dimension TO table_name")
        execute(f"ALTER TABLE {table} RENAME member TO business_key")
    # In one rewrite: row by row, `dim_x` could meet the old name of a dimension `dim_x`.
    renamed = """ALTER table_name TYPE text COLLATE "C" USING 'dim_' || table_name"""
    execute(f"ALTER TABLE {etl}.erased {renamed}")
    execute(f"DROP INDEX {etl}.change_member_idx")
    execute(f"ALTER TABLE {etl}.change RENAME at TO effective_at")
    execute(
        f"""ALTER TABLE {etl}.change
            ADD message_number bigint, ADD message_time timestamptz, ADD load_id bigint,
            ADD load_row bigint, ADD rank bigint, ADD arrival_kind smallint, ADD lines jsonb,
            ADD removed_lines jsonb, ADD until timestamptz, ADD queue text,
            ADD corrected_by bigint"""
    )
    execute(
        f"""UPDATE {etl}.change AS entry SET load_id = batch.load_id FROM {etl}.batch
            WHERE batch.batch_id = entry.batch_id AND batch.load_id IS NOT NULL"""
    )
    _join_ends_to_rows(etl)
    execute(
        f"""ALTER TABLE {etl}.change {renamed},
            ALTER until TYPE timestamptz USING CASE WHEN arrival = -1 THEN until END,
            ALTER arrival_kind TYPE smallint USING {KIND}, ALTER arrival_kind SET NOT NULL,
            ALTER rank TYPE bigint USING {RANK},
            ALTER message_time TYPE timestamptz USING {MESSAGE_TIME},
            ALTER load_row TYPE bigint USING
                CASE WHEN arrival = -1 OR (arrival = -2 AND until IS NULL) THEN position END,
            ALTER position TYPE integer USING CASE WHEN arrival < 0 THEN 0 ELSE position END"""
    )
    execute(f"ALTER TABLE {etl}.change DROP arrival")


def _join_ends_to_rows(etl: str) -> None:
    """Format 1 logged an `--until` end right after its row. Now the row has it, and implies it."""
    execute(
        f"""WITH pair AS (
                SELECT own.ctid AS own, its_end.ctid AS its_end, its_end.own_time AS until
                FROM {etl}.change AS its_end
                JOIN {etl}.change AS own USING (batch_id, table_name, business_key)
                WHERE its_end.arrival = -2 AND its_end.deleted AND own.arrival = -1
                    AND own.position + 1 = its_end.position AND own.load_id IS NOT NULL)
            UPDATE {etl}.change AS entry SET until = pair.until
            FROM pair, unnest(ARRAY[own, its_end]) AS place WHERE entry.ctid = place"""
    )
    execute(
        f"""UPDATE {etl}.change SET until = 'infinity' WHERE arrival = -1 AND until IS NULL
            AND (load_id, table_name) IN (
                SELECT load_id, table_name FROM {etl}.change WHERE until IS NOT NULL)"""
    )


def index(schema: str) -> None:
    # The key comes first. With the table's name first, a planner whose statistics lag takes that
    # name for a rare one, and reads all its rows for each key.
    execute(
        f"""CREATE INDEX change_business_key_idx
            ON {quote(schema)}.change (business_key, table_name, effective_at, deleted)"""
    )
