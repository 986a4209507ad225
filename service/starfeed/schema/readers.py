"""The star's two tables for those who read it: what was removed, and how fresh it is."""

from starfeed.model.star import FRESHNESS_TABLE, REMOVED_TABLE, Star, Table
from starfeed.postgres.sql import etl_table, literal, star_table

NAMES = (REMOVED_TABLE, FRESHNESS_TABLE)


def create_tables(star: Star) -> list[str]:
    removed = star_table(star, REMOVED_TABLE)
    return [
        f"""CREATE TABLE {removed} (
    table_name text NOT NULL, row_key jsonb NOT NULL, batch_id bigint NOT NULL)""",
        f"CREATE INDEX ON {removed} (batch_id)",
        # Logical replication needs this or a primary key, and a row's key may be too long for one.
        f"ALTER TABLE {removed} REPLICA IDENTITY FULL",
        f"""CREATE TABLE {star_table(star, FRESHNESS_TABLE)} (
    queue text PRIMARY KEY, last_commit_at timestamptz, caught_up_at timestamptz)""",
    ]


def list_queues(star: Star) -> list[str]:
    """Gives dw.freshness a row for each of the model's queues, and for no other."""
    table = star_table(star, FRESHNESS_TABLE)
    queues = f"ARRAY[{', '.join(map(literal, star.queues))}]::text[]"
    return [
        f"DELETE FROM {table} WHERE queue <> ALL({queues})",
        f"""INSERT INTO {table} (queue, last_commit_at)
SELECT queue, (SELECT max(finished_at) FROM {etl_table(star, "batch")} WHERE source = queue)
FROM unnest({queues}) AS queue WHERE queue NOT IN (SELECT queue FROM {table})""",
    ]


def rename_removed(star: Star, old: Table, new: Table) -> str:
    pairs = zip(new.primary_key, old.primary_key, strict=True)
    key = ", ".join(f"{literal(name)}, row_key -> {literal(was)}" for name, was in pairs)
    return f"""UPDATE {star_table(star, REMOVED_TABLE)}
SET table_name = {literal(new.table)}, row_key = jsonb_build_object({key})
WHERE table_name = {literal(old.table)}"""


def forget_removed(star: Star, table: Table) -> str:
    name = literal(table.table)
    return f"DELETE FROM {star_table(star, REMOVED_TABLE)} WHERE table_name = {name}"
