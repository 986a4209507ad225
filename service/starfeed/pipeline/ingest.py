"""The one way in: a batch of envelopes is numbered, decoded, applied and counted, and commits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from starfeed.control.batch import Batch, Checkpoint, transaction, was_committed
from starfeed.control.message_ids import are_retries
from starfeed.control.rejects import Reject, lock_rejects
from starfeed.control.unread import count_unread
from starfeed.errors import RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.envelope import (
    MESSAGES_A_BATCH,
    Arrival,
    ArrivalKind,
    Envelope,
    QueueOrigin,
    new_arrival,
)
from starfeed.model.records import Decoded, Reading
from starfeed.model.weight import LIGHT, HeavyError
from starfeed.pipeline.apply import apply_readings
from starfeed.pipeline.displaced import unless_overtaken
from starfeed.pipeline.heavy import decode_aside, heavy_work
from starfeed.pipeline.keeping import close_erasure, keep, skipped_mentions
from starfeed.pipeline.refusals import Readings, apply_all_but_refused
from starfeed.pipeline.rejects import store_rejects
from starfeed.postgres.connection import ConflictError, Connection, translated
from starfeed.postgres.locks import Claim
from starfeed.telemetry import metrics


@dataclass
class Outcome:
    batch: Batch
    records: int = 0
    rejects: list[Reject] = field(default_factory=list)  # in the order of their envelopes
    unread: Counter[str] = field(default_factory=Counter)  # by path
    first_unread: list[str] = field(default_factory=list)  # paths that a queue had never carried


@dataclass
class Intake:
    """What a worker, a load or a replay supplies for one batch."""

    source: str  # for the audit
    envelopes: Sequence[Envelope]
    now: datetime  # from which `max_future` counts
    repeats: int = 0  # messages before these that an earlier batch committed
    queue: str | None = None  # if a worker supplies it
    checkpoint: Checkpoint | None = None  # of a queue that has one worker at a time
    load_id: int | None = None
    trial_keys: Iterator[int] | None = None  # see `Batch`
    wins_ties: bool = False  # `load --correct`
    is_correction: bool = False  # a replay of other bodies than the stored ones
    outcome: Outcome | None = None  # of the last attempt that got as far as its commit


class _CommittedError(Exception):
    """An attempt whose answer was lost did commit."""


async def ingest(connection: Connection, readers: Readers, intake: Intake) -> Outcome:
    """Safe to call again after an outage, even one that swallowed the answer to the commit."""
    try:
        return await _commit(connection, readers, intake, is_heavy=False)
    except HeavyError:
        pass  # Out of the handler, so that the traceback keeps nothing of the attempt alive.
    async with heavy_work(connection):
        return await _commit(connection, readers, intake, is_heavy=True)


async def _commit(
    connection: Connection, readers: Readers, intake: Intake, is_heavy: bool
) -> Outcome:
    star, origins = (
        readers.star,
        {origin for origin, _ in groupby(map(attrgetter("origin"), intake.envelopes))},
    )
    tables = {table for origin in origins for table in origin.tables(star)}
    claim, trial_keys = Claim.of(star, tables), intake.trial_keys
    # Savepoints cost round trips, so they are used only once something has been refused.
    is_careful = False
    while True:
        try:
            with translated():
                async with transaction(
                    connection, star, intake.source, claim, trial_keys=trial_keys
                ) as batch:
                    last = intake.outcome
                    if last and await was_committed(connection, star, last.batch.commit):
                        raise _CommittedError
                    batch.load_id, batch.queue = intake.load_id, intake.queue
                    batch.is_careful = is_careful
                    intake.outcome = await _Attempt(batch, readers, intake, is_heavy).run()
        except ConflictError:
            metrics.DEADLOCKS.inc()
            continue
        except RejectionError:
            if is_careful:
                raise
            is_careful = True
            continue
        except _CommittedError:
            pass
        assert intake.outcome is not None
        return intake.outcome


class _Attempt:
    def __init__(self, batch: Batch, readers: Readers, intake: Intake, is_heavy: bool) -> None:
        self._batch, self._readers, self._intake, self._is_heavy = batch, readers, intake, is_heavy
        self._outcome = Outcome(batch)
        self._kinds = {name: QueueOrigin(name).kind(batch.star) for name in batch.star.queues}
        self._rejections: dict[int, RejectionError] = {}
        self._accepted: list[tuple[Envelope, Arrival]] = []

    async def run(self) -> Outcome:
        batch, intake, outcome = self._batch, self._intake, self._outcome
        numbers = await self._admitted()
        readings: Readings = {}
        weight, were_displaced = 0, False
        for number in numbers:
            envelope = intake.envelopes[number]
            decoded = envelope.decoded or await self._decode(envelope)
            if envelope.is_displaced:
                if not were_displaced:  # Those that may have overtaken it must be in the log.
                    await self._apply(readings)
                    readings, weight = {}, 0
                decoded = await unless_overtaken(batch, decoded)
            were_displaced = envelope.is_displaced
            if type(decoded) is Reading:
                readings[number] = decoded, self._arrival(envelope, number)
                weight += decoded.weight
            else:
                assert isinstance(decoded, RejectionError)
                self._rejections[number] = decoded
            if weight >= LIGHT:
                await self._apply(readings)
                readings, weight = {}, 0
        await self._apply(readings)

        admitted = list(map(intake.envelopes.__getitem__, numbers))
        rejected = [
            (intake.envelopes[number], self._arrival(intake.envelopes[number], number), rejection)
            for number, rejection in sorted(self._rejections.items())
        ]
        outcome.rejects, known = await store_rejects(
            batch, self._readers, admitted, rejected, intake.is_correction
        )
        await keep(batch, self._accepted)
        await close_erasure(batch, self._readers)
        batch.messages = len(intake.envelopes) + intake.repeats
        batch.repeats = batch.messages - len(numbers) + known
        batch.rejects = len(rejected) - known
        batch.checkpoint = intake.checkpoint
        return outcome

    async def _admitted(self) -> Sequence[int]:
        """Less publishers' retries, and less rejects that were replayed or dropped meanwhile."""
        batch, envelopes = self._batch, self._intake.envelopes
        left_out: set[int] = set()
        if ids := {n: each.message_id for n, each in enumerate(envelopes) if each.message_id}:
            answers = await are_retries(batch, list(ids.values()))
            left_out.update(n for n, is_retry in zip(ids, answers, strict=True) if is_retry)
        if stored := {each.reject_id: n for n, each in enumerate(envelopes) if each.reject_id}:
            batch.is_replay = True
            present = await lock_rejects(batch, list(stored))
            left_out.update(n for reject_id, n in stored.items() if reject_id not in present)
        numbers = range(len(envelopes))
        return [number for number in numbers if number not in left_out] if left_out else numbers

    async def _decode(self, envelope: Envelope) -> Decoded:
        now = self._intake.now
        if (decoded := self._readers.decode_if_light(envelope, now)) is not None:
            return decoded
        if not self._is_heavy:
            raise HeavyError
        return await decode_aside(self._batch.connection, self._readers, envelope, now)

    def _arrival(self, envelope: Envelope, number: int) -> Arrival:
        if envelope.arrival:
            return envelope.arrival
        batch_id = self._batch.batch_id
        if (queue := envelope.origin.queue) is None:
            load = self._batch.load_id, envelope.load_row
            corrected_by = batch_id if self._intake.wins_ties else None
            return new_arrival((ArrivalKind.LOAD, batch_id, None, None, *load, None, corrected_by))
        number += batch_id * MESSAGES_A_BATCH + 1
        time = envelope.message_time
        return new_arrival((self._kinds[queue], batch_id, number, time, None, None, queue, None))

    async def _apply(self, readings: Readings) -> None:
        batch, refused = self._batch, {}
        max_weight = self._readers.max_weight if self._is_heavy else LIGHT
        if batch.is_careful:
            await batch.lock_tables()
            refused = await apply_all_but_refused(batch, readings, max_weight)
        else:
            await apply_readings(batch, readings.values(), max_weight)
        self._rejections |= refused
        unread: dict[str | None, Counter[str]] = {}
        envelopes = self._intake.envelopes
        for number in refused:
            del readings[number]
        for number, (reading, arrival) in readings.items():
            self._accepted.append((envelopes[number], arrival))
            self._outcome.records += len(reading.records)
            if reading.skipped or reading.unread:
                batch.skipped += reading.skipped
                unread.setdefault(envelopes[number].origin.queue, Counter()).update(reading.unread)
                if message := arrival.message_number:
                    batch.mentions |= skipped_mentions(batch.star, message, reading.passed_over)
        for queue, paths in unread.items():
            self._outcome.unread += paths
            if queue is not None:
                self._outcome.first_unread += await count_unread(batch, queue, paths)
