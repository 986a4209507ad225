"""Records to rows: log, fold, plan and write, for each table in turn."""

from collections.abc import Iterable, Mapping, Sequence

from starfeed.control.batch import Batch
from starfeed.errors import RejectionError
from starfeed.history.entry import Entry, entries_of
from starfeed.history.facts import FactPlan
from starfeed.history.placing import Placed
from starfeed.history.plan import Plan
from starfeed.model.envelope import Arrival
from starfeed.model.records import Reading, RefusedKeysError
from starfeed.model.star import Dimension, Fact, Table
from starfeed.model.weight import LIGHT, row_weight
from starfeed.pipeline.log import log_entries
from starfeed.star.dimensions import write_plan
from starfeed.star.facts import write_facts
from starfeed.star.versions import read_current, read_versions


async def apply_readings(
    batch: Batch, readings: Iterable[tuple[Reading, Arrival]], max_weight: int
) -> None:
    """They are in the order of arrival. Raises RejectionError if any is refused."""
    by_table: dict[str, list[Entry]] = {name: [] for name in batch.star.tables}
    for entry in entries_of(readings):
        by_table[entry.record.table].append(entry)
    for dimension in batch.star.dimensions.values():
        for some in _slices(dimension, by_table[dimension.table]):
            async for page in log_entries(batch, dimension, some, max_weight):
                await _apply_to_dimension(batch, dimension, page)
    for fact in batch.star.facts.values():
        for some in _slices(fact, by_table[fact.table]):
            async for page in log_entries(batch, fact, some, max_weight):
                await _apply_to_fact(batch, fact, page)


def _slices(table: Table, entries: list[Entry]) -> Iterable[list[Entry]]:
    size = LIGHT // row_weight(table)
    return (entries[start : start + size] for start in range(0, len(entries), size))


async def _apply_to_dimension(batch: Batch, dimension: Dimension, page: Sequence[Placed]) -> None:
    await batch.lock_tables()
    in_order = [placed for placed in page if placed.is_in_order]
    others = [placed for placed in page if not placed.is_in_order]
    stored = await read_current(batch, dimension, [each.log[0].record.key for each in in_order])
    asked = [(each.log[0].record.key, each.start.at if each.start else None) for each in others]
    stored += await read_versions(batch.connection, batch.star, dimension, asked)
    plan = Plan(dimension)
    for placed, versions in zip(in_order + others, stored, strict=True):
        plan.add(placed, versions)
    _raise_any(dimension, plan.refusals)
    await write_plan(batch, plan)


async def _apply_to_fact(batch: Batch, fact: Fact, page: Sequence[Placed]) -> None:
    plan = FactPlan(fact)
    for placed in page:
        plan.add(placed)
    _raise_any(fact, plan.refusals)
    await batch.lock_tables()
    await write_facts(batch, plan)


def _raise_any(table: Table, refusals: Mapping[str, RejectionError]) -> None:
    if refusals:
        raise RefusedKeysError(table.table, refusals)


async def rebuild(batch: Batch, dimension: Dimension, logs: Iterable[Sequence[Entry]]) -> None:
    """Makes these members' versions what their whole logs give under the batch's model."""
    logs = [log for log in logs if log]
    asked = [(log[0].record.key, None) for log in logs]
    stored = await read_versions(batch.connection, batch.star, dimension, asked)
    plan = Plan(dimension)
    for log, versions in zip(logs, stored, strict=True):
        plan.rebuild(log[0].record.key, versions, log)
    await write_plan(batch, plan)
