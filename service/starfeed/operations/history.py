"""One member's story: its versions, the changes behind them, and the facts on each."""

from typing import Any

from starfeed.control.log import read_logs
from starfeed.model.records import Key, key_text
from starfeed.model.star import Dimension, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, quote, star_table


async def read_history(
    connection: Connection, star: Star, dimension: Dimension, key: Key
) -> dict[str, Any]:
    business_key = key_text(key)
    matches = " AND ".join(f"{quote(name)} = ${n}" for n, name in enumerate(dimension.key, 1))
    names = [dimension.surrogate, "valid_from", "valid_to", "is_current", "is_inferred"]
    names += [
        *dimension.shown,
        *dimension.lookup_types,
        *(each.name for each in dimension.generated),
    ]
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        versions = await connection.fetch(
            f"""SELECT {listed(names)} FROM {star_table(star, dimension.table)}
                WHERE {matches} ORDER BY valid_from""",
            *key,
        )
        log = (await read_logs(connection, star, dimension, {business_key: None}))[business_key]
        erased_at = await connection.fetchval(
            f"""SELECT erased_at FROM {etl_table(star, "erased")}
                WHERE table_name = $1 AND business_key = $2""",
            dimension.table,
            business_key,
        )
        facts = await _facts(connection, star, dimension, [row[0] for row in versions])
    return {
        "dimension": dimension.name,
        "key": dict(zip(dimension.key, key, strict=True)),
        "erased_at": erased_at,
        "versions": [dict(row) for row in versions],
        "changes": [
            {
                "at": entry.effective_at,
                "own_time": entry.record.time,
                "batch_id": entry.arrival.batch_id,
                "message_number": entry.arrival.message_number,
                "load_id": entry.arrival.load_id,
                "deleted": entry.record.deleted,
                "values": entry.record.values,
            }
            for entry in log
        ],
        "facts": facts,
    }


async def _facts(
    connection: Connection, star: Star, dimension: Dimension, keys: list[int]
) -> list[dict[str, Any]]:
    summaries = []
    for table, reference in star.pointing_at(dimension):
        if table.as_of:
            column, as_of = quote(reference.column), quote(table.as_of)
            rows = await connection.fetch(
                f"""SELECT {column} AS version, count(*) AS rows,
                           min({as_of}) AS first, max({as_of}) AS last
                    FROM {star_table(star, table.table)} WHERE {column} = ANY($1::bigint[])
                    GROUP BY 1 ORDER BY 3""",
                keys,
            )
            summaries += [{"table": table.table, "column": reference.column, **row} for row in rows]
    return summaries
