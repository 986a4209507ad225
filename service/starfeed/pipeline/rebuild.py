"""Makes rows what their keys' logs give, for dimensions and facts alike."""

from collections.abc import Mapping, Sequence

from starfeed.control.batch import Batch
from starfeed.history.entry import Entry
from starfeed.history.placing import Placed, whole
from starfeed.model.records import key_of
from starfeed.model.star import Dimension, Fact, Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.pipeline.dimensions import apply_to_dimension
from starfeed.pipeline.facts import apply_to_fact


async def rebuild(
    batch: Batch, table: Table, logs: Mapping[str, Sequence[Entry]], with_children: bool = False
) -> None:
    page = [
        whole(log[0].record.key if log else key_of(table, key), log) for key, log in logs.items()
    ]
    await apply_to_table(batch, table, page, ANY_WEIGHT, with_children)


async def apply_to_table(
    batch: Batch, table: Table, page: Sequence[Placed], max_weight: int, with_children: bool = True
) -> None:
    if isinstance(table, Fact):
        await apply_to_fact(batch, table, page, max_weight)
    else:
        assert isinstance(table, Dimension)
        await apply_to_dimension(batch, table, page, max_weight, with_children)
