"""Feeds a source to the loader, a batch at a time, reading the next while one is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from starfeed.broker.delivery import BATCH_BYTES, digest
from starfeed.control import loads
from starfeed.control.batch import Batch
from starfeed.control.rejects import Reject, add_rejects, known_fingerprints
from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.readers import Rereader, load_properties
from starfeed.formats.xml.redaction import Body
from starfeed.model.records import LOADED
from starfeed.model.star import Dimension, Star
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.backfill.snapshot import Roll
from starfeed.operations.backfill.source import Entry, Source
from starfeed.pipeline.ingest import Apply, run_batch
from starfeed.pipeline.redaction import scrub
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings

_SHOWN = 10
# Entries read between turns of the event loop, which sends the batch in flight its next statement.
_SLICE = 16


@dataclass
class Summary:
    load_id: int = 0
    first_batch_id: int | None = None
    read: int = 0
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
        self.summary = Summary()
        self._tables = [self.star.tables[name] for name in self.source.extract.tables]
        self._dimensions = [table for table in self._tables if isinstance(table, Dimension)]
        self._rereader = Rereader(self.star, self.settings)
        self._trial_keys = count(-(2**62)) if self.dry_run else None
        self._records = 0
        self._roll = Roll(self._dimensions, self.scratch) if self.full else None

    async def run(self, progress: Callable[[float], None], feed: str | None) -> Summary:
        if self.dry_run:
            await self._try(progress, feed)
        else:
            if self.source.extract.keep_keys:
                await self._reserve_keys()
            await self._load(progress, feed)
        self.summary.notes[:0] = self.source.notes
        return self.summary

    async def _load(self, progress: Callable[[float], None], feed: str | None) -> None:
        connection, star, summary = self.connection, self.star, self.summary
        tables = self.source.extract.tables
        summary.load_id = await loads.begin_load(connection, star, self.name, tables)
        await self._feed(self.source.entries(progress))
        if self._roll:
            async for changes in self._roll.differences(connection, star, self.source.extract):
                await self._commit([Entry(0, 0, (), None, [c]) for c in changes], is_source=False)
            summary.notes += self._roll.notes
        await loads.finish_load(connection, star, summary.load_id, feed, self.source.mark)

    async def _try(self, progress: Callable[[float], None], feed: str | None) -> None:
        """A dry run is the real load inside one transaction, which is then rolled back."""
        trial = self.connection.transaction(isolation="read_committed")
        await trial.start()
        try:
            await self._load(progress, feed)
            if first := self.summary.first_batch_id:
                for table in self._tables:
                    self.summary.difference[table.table] = await loads.touched_rows(
                        self.connection, self.star, table, first, 2 * _SHOWN
                    )
        finally:
            if not self.connection.is_closed():
                await trial.rollback()

    async def _reserve_keys(self) -> None:
        """Before any row, so that a worker beside the load can't take a key that is yet to come."""
        (dimension,) = self._dimensions
        ours = await loads.key_limits(self.connection, self.star, dimension)
        keys = (r.pinned_key for e in self.source.entries(lambda _: None) for r in e.records)
        highest = max((key for key in keys if key is not None and key in ours), default=None)

        async def work(batch: Batch, _: Apply[Entry]) -> None:
            if highest is not None:
                await batch.lock_tables()
                await loads.reserve_keys(batch, dimension, highest)

        await run_batch(self.connection, self.star, "load", [dimension], work)

    async def _feed(self, entries: Iterator[Entry]) -> None:
        writing = None
        try:
            while batch := await self._read(entries):
                if writing:
                    await writing
                self.summary.read += len(batch)
                writing = asyncio.create_task(self._commit(batch))
        finally:
            if writing:
                await writing

    async def _read(self, entries: Iterator[Entry]) -> list[Entry]:
        batch: list[Entry] = []
        size, limit = 0, self.settings.batch_size
        for number, entry in enumerate(entries, 1):
            batch.append(entry)
            size += entry.size
            if number >= limit or size >= BATCH_BYTES:
                break
            if not number % _SLICE:
                await asyncio.sleep(0)
        return batch

    async def _commit(self, entries: list[Entry], is_source: bool = True) -> None:
        bad: list[tuple[Entry, Reject]] = []

        async def work(batch: Batch, apply: Apply[Entry]) -> None:
            batch.load_id, batch.trial_keys = self.summary.load_id, self._trial_keys
            position = self._records  # in the whole source, so that a second run knows its rows
            for entry in entries:
                for record in entry.records:
                    record.batch_id, record.position = batch.batch_id, (position := position + 1)
            failed = await apply([entry for entry in entries if entry.records])
            failed += [(entry, entry.rejection) for entry in entries if entry.rejection]
            failed.sort(key=lambda each: each[0].line)
            bad[:] = [(entry, self._reject(batch, entry, error)) for entry, error in failed]
            # A load that is run again leaves its earlier rejects as they are.
            known = await known_fingerprints(batch, [r.fingerprint or b"" for _, r in bad])
            await scrub(batch, self._rereader, [reject for _, reject in bad])
            await add_rejects(batch, [r for _, r in bad if r.fingerprint not in known])
            batch.messages, batch.rejects = len(entries) if is_source else 0, len(bad)
            batch.skipped = sum([entry.skipped for entry in entries])

        batch = await run_batch(self.connection, self.star, "load", self._tables, work)
        self._records += sum([len(entry.records) for entry in entries])
        summary = self.summary
        summary.first_batch_id = summary.first_batch_id or batch.batch_id
        summary.skipped += batch.skipped
        summary.rejected += len(bad)
        summary.reasons += [reject.reason for _, reject in bad[: _SHOWN - len(summary.reasons)]]
        for table, counts in batch.counts.items():
            summary.counts[table].update(counts)
        for entry, _ in bad:
            for table in entry.tables:
                summary.counts[table]["rejected"] += 1
        if self._roll and is_source:
            rejected = [
                Body(self._rereader, None, reject.properties, self.source.body(entry))
                for entry, reject in bad
                if any(table.table in entry.tables for table in self._dimensions)
            ]
            self._roll.add([record for entry in entries for record in entry.records], rejected)

    def _reject(self, batch: Batch, entry: Entry, error: RejectionError) -> Reject:
        if entry.original is None:
            raise StarfeedError(f"--full can't end or bring back a member: {error.reason}")
        source, body = self.source, self.source.body(entry)
        properties = load_properties(
            self.name, source.place, entry.line, source.format, source.extract, entry.tables
        )
        reason = f"{source.place} {entry.line}: {error.reason}"
        fingerprint = digest(f"{entry.tables}{entry.line}{source.extract.at}".encode() + body)
        return Reject(
            None, error.kind, reason, body, properties, LOADED, batch.batch_id, fingerprint
        )
