"""Reads a dimension's rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from starfeed.history.fold import Version
from starfeed.model.records import Key
from starfeed.model.star import UNKNOWN_KEY, Dimension, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import (
    columns,
    given_key,
    has_key,
    listed,
    quote,
    star_table,
    unnest_keys,
)


def _selected(dimension: Dimension) -> str:
    names = (dimension.surrogate, "valid_from", "valid_to", "is_inferred", *dimension.shown)
    return listed(names, "version")


def is_unknown(dimension: Dimension) -> str:
    return f"{quote(dimension.surrogate)} = {UNKNOWN_KEY} AND {quote(dimension.key[0])} IS NULL"


def unreferenced(star: Star, dimension: Dimension) -> str:
    """Further conditions, which hold if no row points at the row `doomed`."""
    return " ".join(
        f"""AND NOT EXISTS (SELECT FROM {star_table(star, table.table)} AS linked
                WHERE linked.{quote(reference.column)} = doomed.{quote(dimension.surrogate)})"""
        for table, reference in star.pointing_at(dimension)
    )


async def read_current(
    connection: Connection, star: Star, dimension: Dimension, keys: Sequence[Key]
) -> list[list[Version]]:
    """Each member's open or inferred version, at a cost that doesn't grow with its history."""
    if not keys:
        return []
    rows = await connection.fetch(
        f"""SELECT given.number, {_selected(dimension)}
            FROM {unnest_keys(dimension)}
            JOIN {star_table(star, dimension.table)} AS version
                ON {has_key(dimension, "version")} AND version.is_current""",
        *columns(keys),
    )
    return _by_member(dimension, len(keys), rows)


async def read_versions(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    asked: Sequence[tuple[Key, datetime | None]],
) -> list[list[Version]]:
    """Each member's versions from the one that is in force at its time on, or all of them."""
    if not asked:
        return []
    table = star_table(star, dimension.table)
    rows = await connection.fetch(
        f"""SELECT given.number, {_selected(dimension)}
            FROM {unnest_keys(dimension, since="timestamptz")}
            JOIN {table} AS version ON {has_key(dimension, "version")}
                AND version.valid_from >= coalesce((
                    SELECT earlier.valid_from FROM {table} AS earlier
                    WHERE {has_key(dimension, "earlier")} AND earlier.valid_from <= given.since
                    ORDER BY earlier.valid_from DESC LIMIT 1), '-infinity')
            ORDER BY given.number, version.valid_from""",
        *columns((*key, since) for key, since in asked),
    )
    return _by_member(dimension, len(asked), rows)


def _by_member(dimension: Dimension, count: int, rows: Sequence[Any]) -> list[list[Version]]:
    names = list(dimension.shown)
    versions: list[list[Version]] = [[] for _ in range(count)]
    for number, key, valid_from, valid_to, inferred, *cells in rows:
        values = dict(zip(names, cells, strict=True))
        versions[number - 1].append(Version(key, valid_from, valid_to, values, inferred))
    return versions


def version_as_of(star: Star, dimension: Dimension, key: Sequence[str], as_of: str) -> str:
    """A subquery for the version that a fact points at, given SQL for its business key and time."""
    select = f"""SELECT version.{quote(dimension.surrogate)} AS key, version.valid_to
                 FROM {star_table(star, dimension.table)} AS version
                 WHERE {has_key(dimension, "version", key)}"""
    return f"""(
        ({select} AND version.valid_from <= {as_of} ORDER BY version.valid_from DESC LIMIT 1)
        UNION ALL ({select} ORDER BY version.valid_from LIMIT 1) LIMIT 1)"""


async def read_keys(
    connection: Connection, star: Star, dimension: Dimension, asked: Sequence[Sequence[Any]]
) -> list[Any]:
    """For each (*business key, time), the version's (key, valid_to); NULLs if there is none."""
    version = version_as_of(star, dimension, given_key(dimension), "given.as_of")
    return await connection.fetch(
        f"""SELECT found.key, found.valid_to FROM {unnest_keys(dimension, as_of="timestamptz")}
            LEFT JOIN LATERAL {version} AS found ON true ORDER BY given.number""",
        *columns(asked),
    )
