"""Supplies a source's envelopes to the pipeline, reading the next batch while one is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from starfeed.broker.delivery import BATCH_BYTES
from starfeed.control import loads
from starfeed.control.batch import Batch, new_trial_keys
from starfeed.control.extracts import finish_extract
from starfeed.errors import StarfeedError
from starfeed.formats.duplicates import duplicate, identity
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope
from starfeed.model.records import CONFLICTS, Decoded, Reading
from starfeed.model.star import Star
from starfeed.model.weight import LIGHT
from starfeed.operations.backfill.full import FullExtract
from starfeed.operations.backfill.reconcile import Reconciliation, reconcile
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.backfill.source import Source
from starfeed.operations.extracts import sweep, writing
from starfeed.operations.progress import Progress
from starfeed.pipeline.ingest import Intake, ingest
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings
from starfeed.star.loading import key_limits, reserve_keys, touched_rows

_SHOWN = 10
_SHOWN_UNREAD = 50
# Envelopes read between turns of the event loop, in which the batch in flight goes on.
_SLICE = 16
# Nobody waits for a load's first rows, and in a long COPY the server works while rows are encoded.
_BATCH_SIZE = 10_000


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
    reconciliation: dict[str, Reconciliation] = field(default_factory=dict)  # and with --full

    @property
    def conflicts(self) -> int:
        return sum(counts[CONFLICTS] for counts in self.counts.values())


class Way(NamedTuple):
    full: bool
    correct: bool
    allow_destructive: bool
    dry_run: bool


@dataclass
class Load:
    connection: Connection
    star: Star
    settings: Settings
    source: Source
    scratch: Scratch
    name: str  # of the source, for the audit
    way: Way
    progress: Progress

    def __post_init__(self) -> None:
        star, self._options = self.star, self.source.options
        self.summary = Summary()
        self._tables = [star.tables[name] for name in self._options.tables]
        self._dimensions = [each for each in star.dimensions.values() if each in self._tables]
        self._facts = [each for each in star.facts.values() if each in self._tables]
        self._readers = Readers(star, self.settings)
        self._trial_keys = new_trial_keys() if self.way.dry_run else None
        is_chosen = "batch_size" in self.settings.model_fields_set
        self._batch_size = self.settings.batch_size if is_chosen else _BATCH_SIZE
        self._unread: dict[str, int] = {}
        self._full = (
            FullExtract(self._readers, self._options, self.scratch) if self.way.full else None
        )

    async def run(self, feed: str | None) -> Summary:
        if self._full:
            self._full.survey((each for each, _ in self._envelopes("Checking")), self.way.dry_run)
            self.summary.notes += self._full.notes
        await (self._try(feed) if self.way.dry_run else self._load(feed))
        unread = ", ".join(list(self._unread)[:_SHOWN_UNREAD])
        notes = [f"Elements that the model doesn't read: {unread}."] if unread else []
        self.summary.notes[:0] = self.source.notes + notes
        return self.summary

    def _envelopes(self, what: str) -> Iterator[tuple[Envelope, int]]:
        done = 0

        def tell(share: float) -> None:
            self.progress(
                f"{what} records", done, max(done, round(done / share)) if share else None
            )

        for each in self.source.envelopes(tell):
            done += 1
            yield each

    async def _load(self, feed: str | None) -> None:
        connection, star, summary = self.connection, self.star, self.summary
        await self._begin()
        if self._options.keep_keys and not self.way.dry_run:
            await self._reserve_keys()
        envelopes, committing = self._envelopes("Loading"), None
        try:
            while (intake := await self._read(envelopes)).envelopes:
                if committing:
                    await committing
                committing = asyncio.create_task(self._commit(intake))
        finally:
            if committing:
                await committing
        if self._full:
            self.progress("Ending what the extract lacks", 0, None)
            for extract in self._full.extracts(summary.load_id):
                async with writing(
                    connection, star, "load", extract.table, summary.load_id, self._trial_keys
                ) as batch:
                    await finish_extract(batch, extract)
            async for batch in sweep(connection, star, "load", self._trial_keys):
                self._count(batch)
        await loads.finish_load(connection, star, summary.load_id, feed, self.source.watermark)

    async def _begin(self) -> None:
        """In one transaction, so that a refusal leaves nothing."""
        connection, summary = self.connection, self.summary
        async with connection.transaction(isolation="read_committed"):
            tables = self._options.tables
            summary.load_id = await loads.begin_load(connection, self.star, self.name, tables)
            complaints = await self._full.begin(connection, summary.load_id) if self._full else []
            if complaints and not self.way.allow_destructive:
                refusal = (
                    f"--full would end {' and '.join(complaints)}; see whether the extract was "
                    "cut short, and pass --allow-destructive if not"
                )
                if not self.way.dry_run:
                    raise StarfeedError(f"{refusal}. Nothing was loaded")
                summary.notes.append(f"{refusal}.")

    async def _try(self, feed: str | None) -> None:
        """A dry run is the real load inside one transaction, which is then rolled back."""
        trial = self.connection.transaction(isolation="read_committed")
        await trial.start()
        try:
            for fact in self._facts if self._full else ():
                self.summary.reconciliation[fact.table] = await reconcile(
                    self.connection, self.star, fact, self.scratch.records(fact.table)
                )
            await self._load(feed)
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
        checks_duplicates = self._full or (self._facts and not self.source.groups_facts)
        for number, (envelope, length) in enumerate(source, 1):
            reading = self._readers.decode(envelope, now)
            if isinstance(reading, Reading):
                weight += reading.weight
                reading = self._unless_duplicate(reading) if checks_duplicates else reading
            envelope.decoded = reading
            envelopes.append(envelope)
            size += length
            if number >= self._batch_size or size >= BATCH_BYTES or weight >= LIGHT:
                break
            if not number % _SLICE:
                await asyncio.sleep(0)
        return Intake(
            "load",
            envelopes,
            now,
            load_id=self.summary.load_id,
            trial_keys=self._trial_keys,
            wins_ties=self.way.correct,
        )

    def _unless_duplicate(self, reading: Reading) -> Decoded:
        if self._full:
            return self._full.unless_twice(reading)
        for record in reading.records:
            table = self.star.tables[record.table]
            key = identity(table, record) if table.as_of else None
            if key and not self.scratch.agrees(table.table, key, record):
                return duplicate(table, record)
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
            fed = {table.table for table in reject.envelope.origin.tables(self.star)}
            if len(fed) > 1:
                seen = self._readers.inspect(reject.envelope).sightings()
                fed = fed & {table for (table, _), _ in seen} or fed
            for table in fed:
                summary.counts[table]["rejected"] += 1
        if self._full:
            await self._full.set_apart(
                self.connection, summary.load_id, intake.envelopes, outcome.rejects
            )

    async def _reserve_keys(self) -> None:
        """Before any row, so that a worker beside the load can't take a key that is yet to come."""
        (dimension,), now = self._dimensions, self._options.started_at
        ours = await key_limits(self.connection, self.star, dimension)
        decoded = (
            self._readers.decode(each, now) for each, _ in self.source.envelopes(lambda _: None)
        )
        keys = (r.pinned_key for each in decoded if isinstance(each, Reading) for r in each.records)
        if highest := max((key for key in keys if key is not None and key in ours), default=None):
            load_id = self.summary.load_id
            async with writing(self.connection, self.star, "load", dimension, load_id) as batch:
                await reserve_keys(batch, dimension, highest)

    def _count(self, batch: Batch) -> None:
        summary = self.summary
        summary.first_batch_id = summary.first_batch_id or batch.batch_id
        summary.skipped += batch.skipped
        for table, counts in batch.counts.items():
            summary.counts[table].update(counts)
