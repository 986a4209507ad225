"""etl.erased: the members whose values are never stored again."""

from collections.abc import Collection

from starfeed.control.batch import Batch
from starfeed.model.star import Dimension
from starfeed.postgres.sql import etl_table, star_table, unnest


async def mark_erased(batch: Batch, dimension: Dimension, member: str) -> None:
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "erased")} (dimension, member) VALUES ($1, $2)
            ON CONFLICT DO NOTHING""",
        dimension.name,
        member,
    )


async def is_any_erased(batch: Batch) -> bool:
    sql = f"SELECT FROM {etl_table(batch.star, 'erased')} LIMIT 1"
    return await batch.connection.fetchrow(sql) is not None


async def erased_among(batch: Batch, members: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of these (dimension, member) pairs."""
    rows = await batch.fetch(
        f"""SELECT dimension, member FROM {unnest({"dimension": "text", "member": "text"})}
            JOIN {etl_table(batch.star, "erased")} USING (dimension, member)""",
        [pair for pair in members if "\0" not in pair[1]],
    )
    return {(row[0], row[1]) for row in rows}


async def resample(batch: Batch, dimension: Dimension) -> None:
    """The planner's statistics hold samples of each column's values."""
    star = batch.star
    tables = [
        star_table(star, dimension.table),
        etl_table(star, "change"),
        etl_table(star, "reject"),
    ]
    await batch.connection.execute(f"ANALYZE {', '.join(tables)}")
