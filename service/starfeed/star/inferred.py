"""Removes the inferred members that only rows which are now gone had pointed at."""

from collections.abc import Iterable, Sequence

from starfeed.control.batch import Batch
from starfeed.model.records import key_of
from starfeed.model.star import Dimension, Table
from starfeed.postgres.sql import has_key, quote, star_table, unnest_keys
from starfeed.star.versions import unreferenced


async def inferred_by(
    batch: Batch, table: Table, business_keys: Iterable[str]
) -> dict[Dimension, set[int]]:
    """The surrogate keys of the inferred members that these keys' rows point at."""
    star = batch.star
    keys = [key_of(table, key) for key in business_keys] if table.references else []
    found: dict[Dimension, set[int]] = {}
    for reference in table.references:
        dimension = star.dimensions[reference.dimension]
        pointer = f"linked.{quote(reference.column)}"
        inferred = f"FROM {star_table(star, dimension.table)} WHERE is_inferred"
        rows = await batch.fetch(
            f"""SELECT DISTINCT {pointer} FROM {unnest_keys(table)}
                JOIN {star_table(star, table.table)} AS linked ON {has_key(table, "linked")}
                WHERE EXISTS (SELECT {inferred}) AND EXISTS (
                    SELECT {inferred} AND {quote(dimension.surrogate)} = {pointer} OFFSET 0)""",
            keys,
        )
        found.setdefault(dimension, set()).update(row[0] for row in rows)
    return found


async def drop_unreferenced(batch: Batch, dimension: Dimension, keys: Sequence[int]) -> int:
    """Of these rows, the inferred ones. The batch must hold the dimension's lock alone."""
    if not keys:
        return 0
    chosen = f"WHERE {quote(dimension.surrogate)} = ANY($1::bigint[]) AND is_inferred"
    condition = f"{chosen} {unreferenced(batch.star, dimension)}"
    return len(await batch.remove_rows(dimension, condition, keys))
