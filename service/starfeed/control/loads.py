"""etl.load: a row for each run of `load`."""

import json
from collections.abc import Sequence

from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table


async def begin_load(connection: Connection, star: Star, source: str, tables: Sequence[str]) -> int:
    load_id: int = await connection.fetchval(
        f"INSERT INTO {etl_table(star, 'load')} (source, tables) VALUES ($1, $2) RETURNING load_id",
        source,
        tables,
    )
    return load_id


async def finish_load(
    connection: Connection,
    star: Star,
    load_id: int,
    feed: str | None,
    watermark: dict[str, str] | None,
) -> None:
    await connection.execute(
        f"""UPDATE {etl_table(star, "load")}
            SET finished_at = clock_timestamp(), feed = $2, high_water_mark = $3
            WHERE load_id = $1""",
        *(load_id, feed, watermark and json.dumps(watermark)),
    )


async def read_watermark(connection: Connection, star: Star, feed: str) -> dict[str, str] | None:
    stored = await connection.fetchval(
        f"""SELECT high_water_mark FROM {etl_table(star, "load")}
            WHERE feed = $1 AND high_water_mark IS NOT NULL ORDER BY load_id DESC LIMIT 1""",
        feed,
    )
    return json.loads(stored) if stored else None
