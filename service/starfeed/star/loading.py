"""What only a load asks of the star."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.model.records import Key
from starfeed.model.star import Dimension, Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import listed, quote, star_table


async def key_limits(connection: Connection, star: Star, dimension: Dimension) -> range:
    low, high = await connection.fetchval(
        """SELECT (seqmin, seqmax) FROM pg_sequence
           WHERE seqrelid = pg_get_serial_sequence($1, $2)::regclass""",
        star_table(star, dimension.table),
        dimension.surrogate,
    )
    return range(low, high + 1)


async def reserve_keys(batch: Batch, dimension: Dimension, highest: int) -> None:
    """Moves the dimension's sequence past keys that are about to be imported."""
    await batch.connection.execute(
        """SELECT setval(name, greatest(nextval(name), $3))
           FROM CAST(pg_get_serial_sequence($1, $2) AS regclass) AS name""",
        *(star_table(batch.star, dimension.table), dimension.surrogate, highest),
    )


async def members_at(
    connection: Connection, star: Star, dimension: Dimension, moment: datetime, page: int
) -> AsyncIterator[dict[Key, bool]]:
    """The members that had begun by that moment, and whether each had a version then."""
    key = listed(dimension.key)
    marks = ", ".join(f"${n}" for n in range(3, 3 + len(dimension.key)))
    order = ", ".join(f"{quote(name)} DESC" for name in (*dimension.key, "valid_from"))
    last: Key = ()
    while rows := await connection.fetch(
        f"""SELECT DISTINCT ON ({key}) coalesce(valid_to, 'infinity') > $1, {key}
            FROM {star_table(star, dimension.table)}
            WHERE valid_from <= $1 AND NOT is_inferred
                AND {f"({key}) < ({marks})" if last else f"{quote(dimension.key[0])} IS NOT NULL"}
            ORDER BY {order} LIMIT $2""",
        *(moment, page, *last),
    ):
        yield {row[1:]: row[0] for row in rows}
        last = rows[-1][1:]


async def touched_rows(
    connection: Connection, star: Star, table: Table, since_batch: int, limit: int
) -> list[dict[str, Any]]:
    span, order = ["valid_from", "valid_to"], [*table.key, "valid_from"]
    if table.as_of:
        span, order = [], list(table.row_key)
    rows = await connection.fetch(
        f"""SELECT CASE WHEN inserted_batch_id >= $1 THEN 'new' ELSE 'changed' END AS "(row)",
                   {listed([*table.value_types, *span])}
            FROM {star_table(star, table.table)} WHERE updated_batch_id >= $1
            ORDER BY {listed(order)} LIMIT $2""",
        since_batch,
        limit,
    )
    return [dict(row) for row in rows]
