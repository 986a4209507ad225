"""Records to rows: log, fold, plan and write, for each table in turn."""

from collections.abc import Iterable, Sequence

from starfeed.control.batch import Batch
from starfeed.history.entry import Entry, entries_of
from starfeed.history.placing import whole
from starfeed.model.envelope import Arrival
from starfeed.model.records import Reading
from starfeed.model.star import Dimension, Fact, Table
from starfeed.model.weight import ANY_WEIGHT, LIGHT, row_weight
from starfeed.pipeline.dimensions import apply_to_dimension
from starfeed.pipeline.facts import apply_to_fact
from starfeed.pipeline.log import log_entries


async def apply_readings(
    batch: Batch, readings: Iterable[tuple[Reading, Arrival]], max_weight: int
) -> None:
    """They are in the order of arrival. Raises RejectionError if any is refused."""
    by_table = entries_of(readings)
    for dimension in batch.star.dimensions.values():
        for some in _slices(dimension, by_table[dimension.table]):
            async for page in log_entries(batch, dimension, some, max_weight):
                await apply_to_dimension(batch, dimension, page, max_weight)
    for fact in batch.star.facts.values():
        for some in _slices(fact, by_table[fact.table]):
            async for page in log_entries(batch, fact, some, max_weight):
                await apply_to_fact(batch, fact, page, max_weight)


def _slices(table: Table, entries: list[Entry]) -> Iterable[list[Entry]]:
    size = LIGHT // row_weight(table)
    return (entries[start : start + size] for start in range(0, len(entries), size))


async def rebuild(batch: Batch, table: Table, logs: Iterable[Sequence[Entry]]) -> None:
    """Makes these keys' rows what their whole logs give. Children that follow are left alone."""
    page = [whole(log) for log in logs if log]
    if isinstance(table, Fact):
        await apply_to_fact(batch, table, page, ANY_WEIGHT)
    else:
        assert isinstance(table, Dimension)
        await apply_to_dimension(batch, table, page, ANY_WEIGHT, with_children=False)
