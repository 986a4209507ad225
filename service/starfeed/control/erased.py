"""etl.erased: the members whose values are never stored again."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import TypeVar

from starfeed.control.batch import Batch
from starfeed.control.pointers import pointers_from
from starfeed.model.records import Pointer, Subject
from starfeed.model.star import Dimension, Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, star_table, unnest

T = TypeVar("T")


async def mark_erased(batch: Batch, dimension: Dimension, business_key: str) -> None:
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "erased")} (table_name, business_key)
            VALUES ($1, $2) ON CONFLICT DO NOTHING""",
        dimension.table,
        business_key,
    )
    batch.has_erased = True


async def read_erased_at(
    connection: Connection, star: Star, dimension: Dimension, business_key: str
) -> datetime | None:
    moment: datetime | None = await connection.fetchval(
        f"""SELECT erased_at FROM {etl_table(star, "erased")}
            WHERE table_name = $1 AND business_key = $2""",
        *(dimension.table, business_key),
    )
    return moment


async def erased_among(batch: Batch, members: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of these pairs of a table and a business key."""
    rows = await batch.fetch(
        f"""SELECT * FROM {unnest({"table_name": "text", "business_key": "text"})}
            WHERE EXISTS (SELECT FROM {etl_table(batch.star, "erased")}
                          WHERE table_name = given.table_name AND business_key = given.business_key
                          OFFSET 0)""",
        [pair for pair in members if "\0" not in pair[1]],
    )
    return {(row[0], row[1]) for row in rows}


async def erased_columns(batch: Batch, subjects: Collection[Subject]) -> dict[Subject, set[str]]:
    """What each of these members and facts has lost, if anything."""
    star = batch.star
    found: dict[Subject, set[str]] = {}
    for name in {table for table, _ in subjects} if batch.has_erased else ():
        table, keys = star.tables[name], [key for own, key in subjects if key and own == name]
        if not table.as_of:
            members = await erased_among(batch, [(name, key) for key in keys])
            found |= {member: {field.name for field in table.attributes} for member in members}
        elif table.personal:
            for key, pointer in await to_erased(batch, await pointers_from(batch, table, keys)):
                found.setdefault((name, key), set()).update(table.personal[pointer.reference])
    return found


async def to_erased(batch: Batch, links: Sequence[tuple[T, Pointer]]) -> list[tuple[T, Pointer]]:
    """Those that point at an erased member."""
    erased = await erased_among(batch, {pointer.target(batch.star) for _, pointer in links})
    return [link for link in links if link[1].target(batch.star) in erased]


async def resample(connection: Connection, star: Star, tables: Sequence[Table]) -> None:
    """The planner's statistics hold samples of each column's values."""
    names = [star_table(star, table.table) for table in tables]
    await connection.execute(f"ANALYZE {', '.join(names)}")
