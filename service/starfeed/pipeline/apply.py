"""Records to rows: log, fold, plan and write, for each table in turn."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter

from starfeed.control.batch import Batch
from starfeed.control.extracts import list_replayed
from starfeed.history.entry import Entry, entries_of
from starfeed.model.envelope import Arrival
from starfeed.model.records import Reading
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, row_weight
from starfeed.pipeline.erasure import blank_arrivals
from starfeed.pipeline.log import log_entries
from starfeed.pipeline.rebuild import apply_to_table
from starfeed.pipeline.settle import imply


async def apply_readings(
    batch: Batch, readings: Collection[tuple[Reading, Arrival]], max_weight: int
) -> None:
    """They are in the order of arrival. Raises RejectionError if any is refused."""
    by_table = entries_of(readings)
    if batch.is_replay:
        rows = {(a.load_id, a.load_row): r.records for r, a in readings if a.load_id and a.load_row}
        await list_replayed(batch, rows)
    for table in batch.star.tables.values():
        for some in _slices(table, by_table[table.table]):
            await blank_arrivals(batch, table, some)
            await _apply(batch, table, some, max_weight)


async def _apply(batch: Batch, table: Table, entries: Sequence[Entry], max_weight: int) -> None:
    has_until = any(map(attrgetter("record.until"), entries))
    since: dict[str, datetime] = {}
    async for page in log_entries(batch, table, entries, max_weight):
        await apply_to_table(batch, table, page, max_weight)
        for placed in page if has_until or table.table in batch.stated_until else ():
            first = min(entry.wanted_at for entry in placed.added)
            since[placed.added[0].record.business_key] = first
    if since:
        await imply(batch, table, since, max_weight, has_until)


def _slices(table: Table, entries: list[Entry]) -> Iterable[list[Entry]]:
    size = LIGHT // row_weight(table)
    return (entries[start : start + size] for start in range(0, len(entries), size))
