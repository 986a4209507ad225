"""etl.erased: the members whose values are never stored again."""

from collections.abc import Collection

from starfeed.control.batch import Batch
from starfeed.model.star import Dimension, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, star_table, unnest


async def mark_erased(batch: Batch, dimension: Dimension, business_key: str) -> None:
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "erased")} (table_name, business_key)
            VALUES ($1, $2) ON CONFLICT DO NOTHING""",
        dimension.table,
        business_key,
    )
    batch.has_erased = True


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


async def resample(connection: Connection, star: Star, dimension: Dimension) -> None:
    """The planner's statistics hold samples of each column's values."""
    tables = [
        star_table(star, dimension.table),
        etl_table(star, "change"),
        etl_table(star, "reject"),
    ]
    await connection.execute(f"ANALYZE {', '.join(tables)}")
