"""Supplies a source's envelopes to the pipeline, reading the next batch while one is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from starfeed.broker.delivery import BATCH_BYTES
from starfeed.control import loads
from starfeed.control.batch import Batch, transaction, trial_keys
from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.duplicates import refuse_duplicates
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Arrival, ArrivalKind, Envelope
from starfeed.model.records import Decoded, Reading, Record
from starfeed.model.star import Star
from starfeed.model.weight import LIGHT
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.backfill.snapshot import SnapshotComparison
from starfeed.operations.backfill.source import Source
from starfeed.pipeline.apply import apply_readings
from starfeed.pipeline.ingest import Intake, ingest
from starfeed.postgres.connection import Connection, translated
from starfeed.postgres.locks import lock_logs, lock_tables
from starfeed.settings import Settings
from starfeed.star.loading import key_limits, reserve_keys, touched_rows

_SHOWN = 10
_SHOWN_UNREAD = 50
# Envelopes read between turns of the event loop, in which the batch in flight goes on.
_SLICE = 16


@dataclass
class Summary:
    load_id: int = 0
    first_batch_id: int | None = None
    skipped: int = 0
    rejected: int = 0
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    reasons: list[str] = field(default_factory=list)  # of the first rejects
    notes: list[str] = field(default_factory=list)
    difference: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # of a dry run


@dataclass
class Load:
    connection: Connection
    star: Star
    settings: Settings
    source: Source
    scratch: Scratch
    name: str  # of the source, for the audit
    full: bool
    dry_run: bool

    def __post_init__(self) -> None:
        star, self._options = self.star, self.source.options
        self.summary = Summary()
        self._tables = [star.tables[name] for name in self._options.tables]
        self._dimensions = [each for each in star.dimensions.values() if each in self._tables]
        self._facts = [each for each in star.facts.values() if each in self._tables]
        self._readers = Readers(star, self.settings)
        self._trial_keys = trial_keys() if self.dry_run else None
        self._unread: dict[str, int] = {}
        self._snapshot = SnapshotComparison(self._dimensions, self.scratch) if self.full else None

    async def run(self, progress: Callable[[float], None], feed: str | None) -> Summary:
        if self.dry_run:
            await self._try(progress, feed)
        else:
            if self._options.keep_keys:
                await self._reserve_keys()
            await self._load(progress, feed)
        unread = ", ".join(list(self._unread)[:_SHOWN_UNREAD])
        notes = [f"Elements that the model doesn't read: {unread}."] if unread else []
        self.summary.notes[:0] = self.source.notes + notes
        return self.summary

    async def _load(self, progress: Callable[[float], None], feed: str | None) -> None:
        connection, star, summary = self.connection, self.star, self.summary
        summary.load_id = await loads.begin_load(connection, star, self.name, self._options.tables)
        envelopes, writing = self.source.envelopes(progress), None
        try:
            while (intake := await self._read(envelopes)).envelopes:
                if writing:
                    await writing
                writing = asyncio.create_task(self._commit(intake))
        finally:
            if writing:
                await writing
        if self._snapshot:
            async for records in self._snapshot.differences(connection, star, self._options):
                await self._imply(records)
            summary.notes += self._snapshot.notes
        await loads.finish_load(connection, star, summary.load_id, feed, self.source.watermark)

    async def _try(self, progress: Callable[[float], None], feed: str | None) -> None:
        """A dry run is the real load inside one transaction, which is then rolled back."""
        trial = self.connection.transaction(isolation="read_committed")
        await trial.start()
        try:
            await self._load(progress, feed)
            if first := self.summary.first_batch_id:
                for table in self._tables:
                    self.summary.difference[table.table] = await touched_rows(
                        self.connection, self.star, table, first, 2 * _SHOWN
                    )
        finally:
            if not self.connection.is_closed():
                await trial.rollback()

    async def _read(self, source: Iterator[tuple[Envelope, int]]) -> Intake:
        envelopes: list[Envelope] = []
        now, size, weight = self._options.started_at, 0, 0
        checks_duplicates = self._facts and not self.source.groups_facts
        for number, (envelope, length) in enumerate(source, 1):
            reading = self._readers.decode(envelope, now)
            if isinstance(reading, Reading):
                weight += reading.weight
                reading = self._unless_duplicate(reading) if checks_duplicates else reading
            envelope.decoded = reading
            envelopes.append(envelope)
            size += length
            if number >= self.settings.batch_size or size >= BATCH_BYTES or weight >= LIGHT:
                break
            if not number % _SLICE:
                await asyncio.sleep(0)
        load_id = self.summary.load_id
        return Intake("load", envelopes, now, load_id=load_id, trial_keys=self._trial_keys)

    def _unless_duplicate(self, reading: Reading) -> Decoded:
        try:
            for fact in self._facts:
                own = (record for record in reading.records if record.table == fact.table)
                refuse_duplicates(fact, own, partial(self.scratch.agrees, fact.table))
        except RejectionError as error:
            return error.with_traceback(None)
        return reading

    async def _commit(self, intake: Intake) -> None:
        outcome, summary = await ingest(self.connection, self._readers, intake), self.summary
        self._count(outcome.batch)
        if len(self._unread) < _SHOWN_UNREAD:
            self._unread |= outcome.unread
        summary.rejected += len(outcome.rejects)
        summary.reasons += [
            each.reason for each in outcome.rejects[: _SHOWN - len(summary.reasons)]
        ]
        for reject in outcome.rejects:
            for table in reject.envelope.origin.tables(self.star):
                summary.counts[table.table]["rejected"] += 1
        if self._snapshot:
            rows = {reject.envelope.load_row for reject in outcome.rejects}
            rejected = [
                subject
                for envelope in intake.envelopes
                if envelope.load_row in rows
                and any(each in self._dimensions for each in envelope.origin.tables(self.star))
                for subject, _ in self._readers.inspect(envelope).sightings()
                if not self.star.tables[subject[0]].as_of
            ]
            readings = [e.decoded for e in intake.envelopes if isinstance(e.decoded, Reading)]
            records = [record for each in readings for record in (*each.records, *each.ends)]
            self._snapshot.add(records, rejected)

    async def _imply(self, records: list[Record]) -> None:
        """These come in no envelope, so if one is refused there is nothing to store."""
        try:
            async with self._transaction() as batch:
                arrival = Arrival(ArrivalKind.IMPLIED, batch.batch_id, load_id=batch.load_id)
                await apply_readings(batch, [(Reading(records), arrival)], self._readers.max_weight)
        except RejectionError as error:
            raise StarfeedError(
                f"--full can't end or bring back a member: {error.reason}"
            ) from None
        self._count(batch)

    async def _reserve_keys(self) -> None:
        """Before any row, so that a worker beside the load can't take a key that is yet to come."""
        (dimension,), now = self._dimensions, self._options.started_at
        ours = await key_limits(self.connection, self.star, dimension)
        decoded = (
            self._readers.decode(each, now) for each, _ in self.source.envelopes(lambda _: None)
        )
        keys = (r.pinned_key for each in decoded if isinstance(each, Reading) for r in each.records)
        if highest := max((key for key in keys if key is not None and key in ours), default=None):
            async with self._transaction() as batch:
                await reserve_keys(batch, dimension, highest)

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[Batch]:
        star, tables = self.star, self._dimensions
        locks = lock_logs(star, tables, "load")
        with translated():
            async with transaction(
                self.connection, star, "load", locks + lock_tables(star, tables)
            ) as batch:
                batch.load_id, batch.trial_keys = self.summary.load_id or None, self._trial_keys
                yield batch

    def _count(self, batch: Batch) -> None:
        summary = self.summary
        summary.first_batch_id = summary.first_batch_id or batch.batch_id
        summary.skipped += batch.skipped
        for table, counts in batch.counts.items():
            summary.counts[table].update(counts)
