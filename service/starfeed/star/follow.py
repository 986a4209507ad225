"""Reads what ties a child's versions to its parent's."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.plan import Span
from starfeed.model.records import Key
from starfeed.model.star import Dimension, Reference, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, has_key, listed, quote, star_table, unnest, unnest_keys

# A member, and the times that a version's start must lie strictly between. None is no bound.
Stretch = tuple[Key, datetime | None, datetime | None]


async def count_starts(
    connection: Connection, star: Star, dimension: Dimension, stretches: Sequence[Stretch]
) -> list[int]:
    return await _of_starts(connection, star, dimension, stretches, "count(*)")


async def read_starts(
    connection: Connection, star: Star, dimension: Dimension, stretches: Sequence[Stretch]
) -> list[list[datetime]]:
    aggregate = "coalesce(array_agg(version.valid_from), '{}')"
    return await _of_starts(connection, star, dimension, stretches, aggregate)


async def _of_starts(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    stretches: Sequence[Stretch],
    aggregate: str,
) -> list[Any]:
    """A member's first version doesn't count, since it stands for all earlier times too."""
    if not stretches:
        return []
    table = star_table(star, dimension.table)
    rows = await connection.fetch(
        f"""SELECT (
                SELECT {aggregate} FROM {table} AS version WHERE {has_key(dimension, "version")}
                    AND version.valid_from < coalesce(given.ends, 'infinity')
                    AND version.valid_from > greatest(given.starts, (
                        SELECT first.valid_from FROM {table} AS first
                        WHERE {has_key(dimension, "first")} ORDER BY 1 LIMIT 1)))
            FROM {unnest_keys(dimension, starts="timestamptz", ends="timestamptz")}
            ORDER BY given.number""",
        *columns((*key, starts, ends) for key, starts, ends in stretches),
    )
    return [row[0] for row in rows]


async def affected_children(
    batch: Batch, child: Dimension, reference: Reference, spans: Sequence[Span], page: int
) -> AsyncIterator[dict[Key, datetime]]:
    """The members that were alive in these spans of their parents, and from when on.

    Their keys are re-pointed already, so a version may have either of a span's two.
    """
    asked = [(key, s.start, s.end) for s in spans for key in (s.old_key, s.version.key)]
    types = {"key": "bigint", "starts": "timestamptz", "ends": "timestamptz"}
    key = listed(child.key, "version")
    cursor = await batch.connection.cursor(
        f"""SELECT min(greatest(given.starts, version.valid_from)), {key} FROM {unnest(types)}
            JOIN {star_table(batch.star, child.table)} AS version
                ON version.{quote(reference.column)} = given.key AND NOT version.is_inferred
                AND coalesce(version.valid_to, 'infinity') > coalesce(given.starts, '-infinity')
                AND version.valid_from < coalesce(given.ends, 'infinity')
            GROUP BY {key}""",
        *columns(asked),
    )
    while rows := await cursor.fetch(page):
        yield {row[1:]: row[0] for row in rows}
