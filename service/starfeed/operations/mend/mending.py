"""What the mending commands share: short transactions beside the workers, and the dry run.

A key's log is mended whole, in one transaction, so that its versions pass through no state between
the old and the new. That is why those which survive keep their keys.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from starfeed.control.batch import Batch, TrialError, transaction
from starfeed.control.repeats import log_repeats
from starfeed.control.staging import Work, make_worklist, next_work, staging
from starfeed.control.stored import read_frozen_before
from starfeed.errors import RejectionError
from starfeed.formats.readers import Readers
from starfeed.history.entry import Entry
from starfeed.model.star import Star, Table
from starfeed.operations.mend.report import Report
from starfeed.operations.progress import Progress
from starfeed.pipeline.keeping import close_erasure
from starfeed.pipeline.rebuild import rebuild
from starfeed.pipeline.settle import settled_logs
from starfeed.postgres.connection import ConflictError, Connection, translated
from starfeed.postgres.locks import Claim, lock_id
from starfeed.settings import Settings
from starfeed.star.inferred import drop_unreferenced, inferred_by

T = TypeVar("T")
Edit = Callable[[Batch, Table, Sequence[Work]], Awaitable[None]]

_FIRST_PAGE, _LARGEST_PAGE = 50, 5000
_PAGE_SECONDS = 0.3  # for which a page may hold the workers up


@dataclass
class Mending:
    connection: Connection
    star: Star
    settings: Settings
    dry_run: bool = False
    progress: Progress = lambda *_: None
    report: Report = field(default_factory=Report)
    frozen_before: datetime | None = None

    def __post_init__(self) -> None:
        self.readers = Readers(self.star, self.settings)
        self._source = ""

    @asynccontextmanager
    async def running(self, source: str, is_alone: bool = False) -> AsyncIterator[None]:
        """`prune` runs alone, so that what is frozen doesn't change under the others."""
        connection, lock = self.connection, lock_id(self.star, "mending")
        self._source, mode = source, "" if is_alone else "_shared"
        self.progress("Waiting for another mending", 0, None)
        await connection.execute(f"SELECT pg_advisory_lock{mode}({lock}); SET enable_seqscan = off")
        trial = connection.transaction(isolation="read_committed") if self.dry_run else None
        try:
            await trial.start() if trial else None
            self.frozen_before = await read_frozen_before(connection, self.star)
            async with staging(connection, self.star):
                yield
        finally:
            if not connection.is_closed():
                await trial.rollback() if trial else None
                await connection.execute(
                    f"SELECT pg_advisory_unlock{mode}({lock}); RESET enable_seqscan"
                )

    async def commit(self, tables: Collection[Table], work: Callable[[Batch], Awaitable[T]]) -> T:
        """One audited batch, with these tables' logs locked. A dry run rolls it back at once."""
        star = self.star
        parents = [star.dimensions[each.dimension] for t in tables for each in t.references]
        claim = Claim.of(star, tables, parents)._replace(locks_source=False)
        while True:
            with suppress(ConflictError):
                with suppress(TrialError), translated():
                    async with transaction(
                        self.connection, star, self._source, claim, self.dry_run
                    ) as batch:
                        result = await work(batch)
                        await close_erasure(batch, self.readers)
                self.report.add(batch.counts)
                return result

    async def mend_touched(self, edit: Edit | None = None) -> None:
        """Edits and settles the log of each key that was staged, parents first."""
        total, self.report.totals["records"] = await make_worklist(self.connection)
        done = 0
        for table in self.star.tables.values():
            after, size = 0, _FIRST_PAGE
            while page := await next_work(self.connection, table, after, size):
                self.progress("Mending keys", done, total)
                started = time.monotonic()
                await self._mend(table, page, edit)
                pace = _PAGE_SECONDS / (time.monotonic() - started)
                size = max(1, min(int(size * min(pace, 4)), _LARGEST_PAGE))
                after, done = page[-1].number, done + len(page)

    async def _mend(self, table: Table, page: Sequence[Work], edit: Edit | None) -> None:
        keys = [each.business_key for each in page]

        async def work(batch: Batch) -> None:
            await log_repeats(batch, table, keys)
            if edit:
                await edit(batch, table, page)
            async for logs in settled_logs(batch, table, keys):
                await _rebuild(batch, table, logs)

        try:
            await self.commit([table], work)
            return
        except RejectionError as refusal:
            if len(page) == 1:
                self.report.leave(refusal.kind, table.table, keys[0], None, refusal.reason)
                return
        await self._mend(table, page[: len(page) // 2], edit)
        await self._mend(table, page[len(page) // 2 :], edit)

    async def close(self, messages: int = 0) -> Report:
        """Audits the run, even one that changed nothing."""

        async def work(batch: Batch) -> None:
            batch.messages = messages

        await self.commit([], work)
        return self.report


async def _rebuild(batch: Batch, table: Table, logs: Mapping[str, Sequence[Entry]]) -> None:
    """Also removes the inferred members that only the old rows pointed at."""
    # First, or another mending could yet turn a member that these rows point at into one.
    await batch.lock_tables()
    inferred = await inferred_by(batch, table, logs)
    await rebuild(batch, table, logs, with_children=True)
    for dimension, surrogates in inferred.items():
        gone = await drop_unreferenced(batch, dimension, list(surrogates))
        batch.counts[dimension.table]["deleted"] += gone
