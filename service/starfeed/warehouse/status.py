"""Figures on the warehouse as a whole. None reads more rows than it reports."""

from collections.abc import Sequence
from datetime import datetime

from starfeed.model.star import Star
from starfeed.warehouse.connection import Connection
from starfeed.warehouse.sql import etl_table, star_table


async def open_rejects(connection: Connection, star: Star) -> dict[str | None, int]:
    """By queue. Those of loads are under None."""
    sql = f"SELECT queue, count(*) FROM {etl_table(star, 'reject')} GROUP BY queue"
    return {row[0]: row[1] for row in await connection.fetch(sql)}


async def last_commits(
    connection: Connection, star: Star, queues: Sequence[str]
) -> dict[str, datetime | None]:
    rows = await connection.fetch(
        # With `source = queue`, the planner may walk the primary key back to an idle queue.
        f"""SELECT queue, (SELECT CASE WHEN source = queue THEN finished_at END
                           FROM {etl_table(star, "batch")} WHERE source <= queue
                           ORDER BY source DESC, batch_id DESC LIMIT 1)
            FROM unnest($1::text[]) AS queue""",
        queues,
    )
    return {row[0]: row[1] for row in rows}


async def inferred_members(connection: Connection, star: Star) -> dict[str, int]:
    return {
        dimension.table: await connection.fetchval(
            f"SELECT count(*) FROM {star_table(star, dimension.table)} WHERE is_inferred"
        )
        for dimension in star.dimensions.values()
    }
