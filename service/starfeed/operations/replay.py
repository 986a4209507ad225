"""Gives rejected messages another try, each at its first stamp and place."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from starfeed.control.batch import Batch
from starfeed.control.rejects import (
    Reject,
    Selection,
    lock_rejects,
    read_rejects,
    remove_rejects,
    update_rejects,
)
from starfeed.errors import RejectionError
from starfeed.formats.readers import Rereader
from starfeed.model.records import Record
from starfeed.model.star import Star
from starfeed.pipeline.ingest import Apply, mark, run_batch
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings


@dataclass
class Attempt:
    reject: Reject
    records: Sequence[Record] = ()
    rejection: RejectionError | None = None  # None once it has loaded


async def replay(
    connection: Connection,
    star: Star,
    settings: Settings,
    selection: Selection,
    corrected: bytes | None = None,
) -> AsyncIterator[Attempt]:
    rereader = Rereader(star, settings)

    def read(reject: Reject) -> Attempt:
        body = reject.body if corrected is None else corrected
        try:
            records = rereader.records(reject.queue, reject.properties, body, datetime.now(UTC))
        except RejectionError as error:
            return Attempt(reject, rejection=_placed(reject, error))
        if reject.queue is None:
            for record in records:
                record.batch_id = reject.batch_id
        else:
            by_content = star.queues[reject.queue].ordering == "event_time"
            mark(records, reject.arrival, reject.batch_id, by_content)
        return Attempt(reject, records)

    async for rejects in read_rejects(connection, star, selection, settings.batch_size):
        attempts = [read(reject) for reject in rejects]
        for attempt in await _commit(connection, star, attempts, corrected is None):
            yield attempt


def _placed(reject: Reject, error: RejectionError) -> RejectionError:
    """A loaded row's reason keeps its place in the source."""
    place = "" if reject.queue else reject.reason.partition(": ")[0] + ": "
    return RejectionError(error.kind, place + error.reason)


async def _commit(
    connection: Connection, star: Star, attempts: list[Attempt], as_stored: bool
) -> list[Attempt]:
    outcomes: list[Attempt] = []

    async def work(batch: Batch, apply: Apply[Attempt]) -> None:
        present = await lock_rejects(batch, [attempt.reject.reject_id for attempt in attempts])
        outcomes[:] = [replace(each) for each in attempts if each.reject.reject_id in present]
        for attempt, refusal in await apply([each for each in outcomes if each.records]):
            attempt.rejection = _placed(attempt.reject, refusal)
        failed = [
            replace(each.reject, kind=each.rejection.kind, reason=each.rejection.reason)
            for each in outcomes
            if each.rejection
        ]
        # A correction that fails says nothing about the stored body.
        await update_rejects(batch, failed if as_stored else [])
        await remove_rejects(batch, [a.reject.reject_id for a in outcomes if not a.rejection])
        batch.messages, batch.rejects = len(outcomes), len(failed)

    tables = {star.tables[record.table] for each in attempts for record in each.records}
    await run_batch(connection, star, "replay", tables, work)
    return outcomes
