"""Records to rows: log, fold, plan and write, for each table in turn."""

from collections.abc import Iterable

from starfeed.control.batch import Batch
from starfeed.history.entry import Entry, entries_of
from starfeed.model.envelope import Arrival
from starfeed.model.records import Reading
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, row_weight
from starfeed.pipeline.dimensions import apply_to_dimension
from starfeed.pipeline.erasure import blank_arrivals
from starfeed.pipeline.facts import apply_to_fact
from starfeed.pipeline.log import log_entries


async def apply_readings(
    batch: Batch, readings: Iterable[tuple[Reading, Arrival]], max_weight: int
) -> None:
    """They are in the order of arrival. Raises RejectionError if any is refused."""
    by_table = entries_of(readings)
    for dimension in batch.star.dimensions.values():
        for some in _slices(dimension, by_table[dimension.table]):
            await blank_arrivals(batch, dimension, some)
            async for page in log_entries(batch, dimension, some, max_weight):
                await apply_to_dimension(batch, dimension, page, max_weight)
    for fact in batch.star.facts.values():
        for some in _slices(fact, by_table[fact.table]):
            await blank_arrivals(batch, fact, some)
            async for page in log_entries(batch, fact, some, max_weight):
                await apply_to_fact(batch, fact, page, max_weight)


def _slices(table: Table, entries: list[Entry]) -> Iterable[list[Entry]]:
    size = LIGHT // row_weight(table)
    return (entries[start : start + size] for start in range(0, len(entries), size))
