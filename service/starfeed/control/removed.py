"""SQL for dw.removed_row, which tells incremental readers of the rows that were deleted."""

from starfeed.model.star import REMOVED_TABLE, Star, Table
from starfeed.postgres.sql import etl_table, listed, literal, quote, same, star_table
from starfeed.settings import MAX_KEY


def listing_removed(star: Star, table: Table, delete: str, batch_id: str) -> str:
    """Runs `delete`, which calls the table's row `doomed`, and gives the primary keys."""
    key = ", ".join(f"{literal(name)}, {quote(name)}" for name in table.primary_key)
    return f"""WITH gone AS ({delete} RETURNING {listed(table.primary_key, "doomed")}),
            listing AS (
                INSERT INTO {star_table(star, REMOVED_TABLE)} (table_name, row_key, batch_id)
                SELECT {literal(table.table)}, jsonb_build_object({key}), {batch_id} FROM gone)
        TABLE gone"""


def unlist_returned(star: Star, table: Table, batch_id: int) -> str:
    """A reader couldn't tell which came first, if one batch had a row's removal and the row."""
    name = star_table(star, table.table)
    return f"""DELETE FROM {star_table(star, REMOVED_TABLE)} AS removal
        WHERE batch_id = {batch_id} AND table_name = {literal(table.table)} AND EXISTS (
            SELECT FROM jsonb_populate_record(NULL::{name}, removal.row_key) AS gone
            JOIN {name} AS back ON {same(table.primary_key, "back", "gone")});"""


def prune_removed(star: Star) -> str:
    """Those of the batches that ended before $1. It gives their count."""
    return f"""WITH gone AS (
            DELETE FROM {star_table(star, REMOVED_TABLE)} WHERE batch_id < coalesce((
                SELECT min(batch_id) FROM (
                    SELECT batch_id FROM {etl_table(star, "batch")} WHERE finished_at >= $1
                    OFFSET 0) AS later), {MAX_KEY})
            RETURNING 1)
        SELECT count(*) FROM gone"""
