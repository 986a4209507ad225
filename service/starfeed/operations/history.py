"""One member's story: its versions, the changes behind them, and the facts on each."""

from typing import Any

from starfeed.control.log import read_logs
from starfeed.model.records import Key, member_text
from starfeed.model.star import Dimension, Fact, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, quote, star_table


async def read_history(
    connection: Connection, star: Star, dimension: Dimension, key: Key
) -> dict[str, Any]:
    member = member_text(key)
    matches = " AND ".join(f"{quote(name)} = ${n}" for n, name in enumerate(dimension.key, 1))
    names = [dimension.surrogate, "valid_from", "valid_to", "is_current", "is_inferred"]
    names += [*dimension.shown, *dimension.link_types, *(each.name for each in dimension.generated)]
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        versions = await connection.fetch(
            f"""SELECT {listed(names)} FROM {star_table(star, dimension.table)}
                WHERE {matches} ORDER BY valid_from""",
            *key,
        )
        log = (await read_logs(connection, star, dimension, [member]))[member]
        erased_at = await connection.fetchval(
            f"""SELECT erased_at FROM {etl_table(star, "erased")}
                WHERE dimension = $1 AND member = $2""",
            dimension.name,
            member,
        )
        facts = await _facts(connection, star, dimension, [row[0] for row in versions])
    return {
        "dimension": dimension.name,
        "key": dict(zip(dimension.key, key, strict=True)),
        "erased_at": erased_at,
        "versions": [dict(row) for row in versions],
        "changes": [
            {
                "at": change.at,
                "own_time": change.time,
                "batch_id": change.batch_id,
                "deleted": change.deleted,
                "values": change.values,
            }
            for change in log
        ],
        "facts": facts,
    }


async def _facts(
    connection: Connection, star: Star, dimension: Dimension, keys: list[int]
) -> list[dict[str, Any]]:
    summaries = []
    for table, reference in star.pointing_at(dimension):
        if isinstance(table, Fact):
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
