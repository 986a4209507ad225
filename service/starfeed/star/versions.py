"""Reads a dimension's rows."""

from collections.abc import Sequence
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.fold import Version
from starfeed.model.records import Key
from starfeed.model.star import UNKNOWN_KEY, Dimension, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, listed, quote, same, star_table, unnest


def _selected(dimension: Dimension) -> str:
    names = (dimension.surrogate, "valid_from", "valid_to", "is_inferred", *dimension.shown)
    return listed(names, "version")


def _version(names: Sequence[str], row: Any) -> Version:
    key, valid_from, valid_to, inferred, *values = row[1:]
    return Version(key, valid_from, valid_to, dict(zip(names, values, strict=True)), inferred)


def is_unknown(dimension: Dimension) -> str:
    return f"{quote(dimension.surrogate)} = {UNKNOWN_KEY} AND {quote(dimension.key[0])} IS NULL"


def unreferenced(star: Star, dimension: Dimension) -> str:
    """Further conditions, which hold if no row points at the row `version`."""
    return " ".join(
        f"""AND NOT EXISTS (SELECT FROM {star_table(star, table.table)} AS linked
                WHERE linked.{quote(reference.column)} = version.{quote(dimension.surrogate)})"""
        for table, reference in star.pointing_at(dimension)
    )


async def read_current(
    batch: Batch, dimension: Dimension, keys: Sequence[Key]
) -> list[Version | None]:
    """Each member's open or inferred version, at a cost that doesn't grow with its history."""
    rows = await batch.fetch(
        f"""SELECT given.ctid, {_selected(dimension)}
            FROM {unnest(dimension.key_types, numbered=True)}
            JOIN {star_table(batch.star, dimension.table)} AS version
                ON {same(dimension.key, "version", "given")} AND version.is_current""",
        keys,
    )
    names = list(dimension.shown)
    versions: list[Version | None] = [None] * len(keys)
    for row in rows:
        versions[row[0] - 1] = _version(names, row)
    return versions


async def read_versions(
    connection: Connection, star: Star, dimension: Dimension, keys: Sequence[Key]
) -> list[list[Version]]:
    rows = await connection.fetch(
        f"""SELECT given.ctid, {_selected(dimension)}
            FROM {unnest(dimension.key_types, numbered=True)}
            JOIN {star_table(star, dimension.table)} AS version
                ON {same(dimension.key, "version", "given")}
            ORDER BY given.ctid, version.valid_from""",
        *columns(keys),
    )
    names = list(dimension.shown)
    versions: list[list[Version]] = [[] for _ in keys]
    for row in rows:
        versions[row[0] - 1].append(_version(names, row))
    return versions


def version_as_of(star: Star, dimension: Dimension, key: Sequence[str], as_of: str) -> str:
    """A subquery for the version that a fact points at, given SQL for its business key and time."""
    matches = " AND ".join(
        f"version.{quote(name)} = {value}" for name, value in zip(dimension.key, key, strict=True)
    )
    select = f"""SELECT version.{quote(dimension.surrogate)} AS key, version.valid_to
                 FROM {star_table(star, dimension.table)} AS version WHERE {matches}"""
    return f"""(
        ({select} AND version.valid_from <= {as_of} ORDER BY version.valid_from DESC LIMIT 1)
        UNION ALL ({select} ORDER BY version.valid_from LIMIT 1) LIMIT 1)"""


async def read_keys(
    connection: Connection, star: Star, dimension: Dimension, asked: Sequence[Sequence[Any]]
) -> list[Any]:
    """For each (*business key, time), the version's (key, valid_to); NULLs if there is none."""
    key = [f"given.{quote(name)}" for name in dimension.key]
    return await connection.fetch(
        f"""SELECT found.key, found.valid_to
            FROM {unnest(dimension.key_types | {"xmin": "timestamptz"}, numbered=True)}
            LEFT JOIN LATERAL {version_as_of(star, dimension, key, "given.xmin")} AS found ON true
            ORDER BY given.ctid""",
        *columns(asked),
    )
