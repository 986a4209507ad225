"""Finds members by a piece of text. No index helps, so a table is read for a short time only."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from starfeed.model.records import Key
from starfeed.model.star import UNKNOWN_KEY, Dimension, Star
from starfeed.postgres.caseless import caseless
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, has_key, listed, quote, same, star_table, unnest_keys
from starfeed.settings import MAX_KEY

_SECONDS = 1.0
_STRIDE = 50_000


class Found(NamedTuple):
    keys: list[Key]
    go_on_from: int | None  # a surrogate key, if some of the table is unread


async def find_members(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    names: Sequence[str],
    text: str,
    limit: int,
    before: int = MAX_KEY,
) -> Found:
    """Those with a version that has `text` in one of these columns, newest version first."""
    table, surrogate = star_table(star, dimension.table), quote(dimension.surrogate)
    rows: list[Any] = []
    deadline = time.monotonic() + _SECONDS

    def matches(alias: str) -> str:
        return " OR ".join(f"{alias}.{quote(name)}::text ~ $3" for name in names)

    while True:
        low = await connection.fetchval(
            f"""SELECT {surrogate} FROM {table} WHERE {surrogate} < $1
                ORDER BY 1 DESC OFFSET {_STRIDE} LIMIT 1""",
            before,
        )
        # Each member is found once, at the last of its versions that match.
        rows += await connection.fetch(
            f"""SELECT {surrogate}, {listed(dimension.key)} FROM (
                    SELECT * FROM {table} AS version
                    WHERE {surrogate} >= $1 AND {surrogate} < $2 AND {surrogate} <> {UNKNOWN_KEY}
                        AND ({matches("version")}) ORDER BY {surrogate} DESC OFFSET 0) AS version
                WHERE (SELECT true FROM {table} AS later
                       WHERE {same(dimension.key, "later", "version")}
                           AND later.valid_from > version.valid_from AND ({matches("later")})
                       ORDER BY later.valid_from LIMIT 1) IS NULL
                LIMIT $4""",
            *(-MAX_KEY if low is None else low, before, caseless(text), limit + 1 - len(rows)),
        )
        if len(rows) > limit or low is None or time.monotonic() > deadline:
            go_on_from = rows[limit - 1][0] if len(rows) > limit else low
            return Found([row[1:] for row in rows[:limit]], go_on_from)
        before = low


async def latest_versions(
    connection: Connection, star: Star, dimension: Dimension, keys: Sequence[Key]
) -> list[dict[str, Any]]:
    """In the order of the keys, for those that have any."""
    if not keys:
        return []
    rows = await connection.fetch(
        f"""SELECT latest.* FROM {unnest_keys(dimension)}, LATERAL (
                SELECT * FROM {star_table(star, dimension.table)} AS version
                WHERE {has_key(dimension, "version")} ORDER BY valid_from DESC LIMIT 1) AS latest
            ORDER BY given.number""",
        *columns(keys),
    )
    return [dict(row) for row in rows]
