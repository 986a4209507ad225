"""One batch in one transaction. A message that can't be applied is set aside, and no other."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Protocol, TypeVar

from starfeed.control.batch import Batch, transaction
from starfeed.errors import RejectionError
from starfeed.model.records import Record
from starfeed.model.star import Dimension, Fact, Star
from starfeed.pipeline.dimensions import apply_changes
from starfeed.pipeline.facts import apply_revisions
from starfeed.postgres.connection import ConflictError, Connection, translated
from starfeed.postgres.locks import lock_books, lock_schema, lock_tables
from starfeed.telemetry import metrics


class Unit(Protocol):
    """What is applied whole or rejected whole: a message, a loaded row, or a replayed reject."""

    @property
    def records(self) -> Sequence[Record]: ...


U = TypeVar("U", bound=Unit)
Apply = Callable[[Sequence[U]], Awaitable[list[tuple[U, RejectionError]]]]


def mark(records: Sequence[Record], stamp: int, batch_id: int, by_content: bool) -> None:
    for position, record in enumerate(records):
        record.arrival = record.rank() if by_content else stamp
        record.batch_id = batch_id
        record.position = position


async def run_batch(
    connection: Connection,
    star: Star,
    source: str,
    tables: Collection[Dimension | Fact],
    work: Callable[[Batch, Apply[U]], Awaitable[None]],
) -> Batch:
    """Commits `work`, which may be called more than once.

    `work` gets a function that applies units and returns those that were refused.
    """
    locks = lock_schema(star, exclusive=False) + lock_books(star, tables, source)
    # Savepoints cost round trips, so they are used only once something has been refused.
    careful = False

    async def apply(units: Sequence[U]) -> list[tuple[U, RejectionError]]:
        if careful:
            return await _isolate(batch, units)
        await _apply(batch, units)
        return []

    while True:
        try:
            with translated():
                async with transaction(connection, star, source, locks) as batch:
                    batch.table_locks = lock_tables(star, tables)
                    await work(batch, apply)
        except ConflictError:
            metrics.DEADLOCKS.inc()
        except RejectionError:
            if careful:
                raise
            careful = True
        else:
            return batch


async def _apply(batch: Batch, units: Sequence[Unit]) -> None:
    by_table: defaultdict[str, list[Record]] = defaultdict(list)
    for unit in units:
        for record in unit.records:
            by_table[record.table].append(record)
    for name, table in batch.star.tables.items():
        if name not in by_table:
            continue
        if isinstance(table, Dimension):
            await apply_changes(batch, table, by_table[name])
        else:
            await apply_revisions(batch, table, by_table[name])


def _explained(star: Star, unit: Unit, refusal: RejectionError) -> RejectionError:
    """PostgreSQL names its constraint at best, and never the record."""
    if refusal.kind != "refused":
        return refusal
    first, others = unit.records[0], len(unit.records) - 1
    record = f"{star.tables[first.table].name} {first.member[:80]}"
    record += f" or one of the {others:,} after it" if others else ""
    return RejectionError(
        refusal.kind,
        f"{record}: {refusal.reason} Correct the message, or the table's constraint, "
        "trigger or sql column.",
    )


async def _isolate(batch: Batch, units: Sequence[U]) -> list[tuple[U, RejectionError]]:
    """Applies the units in their order, halving around each one that is refused."""
    counts = {table: counted.copy() for table, counted in batch.counts.items()}
    try:
        with translated():
            async with batch.connection.transaction():
                await _apply(batch, units)
                await batch.check_deferred()
    except RejectionError as refusal:
        batch.counts = defaultdict(Counter, counts)
        if len(units) == 1:
            return [(units[0], _explained(batch.star, units[0], refusal))]
        half = len(units) // 2
        return await _isolate(batch, units[:half]) + await _isolate(batch, units[half:])
    return []
