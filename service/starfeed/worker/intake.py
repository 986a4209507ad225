"""Loads a queue's deliveries: their stamps, their repeats, their rejects."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from starfeed.broker.delivery import Delivery
from starfeed.control import checkpoints
from starfeed.control.batch import Batch, was_committed
from starfeed.control.rejects import Reject, add_rejects, known_fingerprints
from starfeed.control.unread import count_unread
from starfeed.errors import RejectionError
from starfeed.formats.readers import Rereader
from starfeed.formats.xml.reader import Reader
from starfeed.model.records import FIRST_STAMP, Reading, Record
from starfeed.model.star import Star
from starfeed.model.times import microseconds
from starfeed.pipeline.ingest import Apply, mark, run_batch
from starfeed.pipeline.redaction import scrub
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings


@dataclass(slots=True)
class Message:
    delivery: Delivery
    stamp: int
    records: list[Record]
    reading: Reading
    rejection: RejectionError | None


@dataclass
class Pending:
    """A batch that has been read, and is held until it is known to be committed."""

    messages: list[Message]
    redelivered: int  # deliveries before these, which an earlier batch committed
    batch: Batch | None = None  # the last attempt that got as far as its commit
    rejected: list[Reject] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)
    first_unread: list[str] = field(default_factory=list)


class _CommittedError(Exception):
    """An attempt whose answer was lost did commit."""


def _position(batch: Batch, last: Message) -> checkpoints.Position:
    return checkpoints.Position(batch.batch_id, last.stamp, last.delivery.stream_offset())


class QueueLoader:
    def __init__(self, star: Star, queue: str, settings: Settings) -> None:
        self.star, self.queue = star, queue
        self._tables = star.fed_by(queue)
        self.ordered = star.queues[queue].ordering == "queue"
        self.has_checkpoint = self.ordered  # False where several workers share the queue
        self.position = checkpoints.Position()
        self._rereader = Rereader(star, settings)
        self._reader = Reader.of_queue(star, queue, settings)

    def parse(self, deliveries: Sequence[Delivery]) -> None:
        """The part of `read` that may be done early, since it depends on no other message."""
        now, read = datetime.now(UTC), self._reader.read
        for delivery in deliveries:
            if delivery.parsed is None:
                try:
                    delivery.parsed = read(delivery.body, now)
                except RejectionError as error:
                    # Without its traceback, which would keep the message's tree alive.
                    delivery.parsed = RejectionError(error.kind, error.reason)

    def read(self, deliveries: Sequence[Delivery], redelivered: int = 0) -> Pending:
        deliveries = deliveries[redelivered:]
        self.parse(deliveries)
        messages = []
        stamp = self.position.stamp
        for delivery in deliveries:
            moment = delivery.received
            if delivery.properties.timestamp:
                sent = microseconds(delivery.properties.timestamp)
                moment = sent if FIRST_STAMP <= sent <= moment else moment
            stamp = moment if moment > stamp else stamp + 1
            if type(parsed := delivery.parsed) is Reading:
                messages.append(Message(delivery, stamp, parsed.records, parsed, None))
            else:
                messages.append(Message(delivery, stamp, [], Reading([]), parsed))
        return Pending(messages, redelivered)

    async def commit(self, connection: Connection, pending: Pending) -> Batch:
        """Safe to call again after an outage, even one that swallowed the answer to the commit."""

        async def work(batch: Batch, apply: Apply[Message]) -> None:
            if pending.batch and await was_committed(connection, self.star, pending.batch.commit):
                raise _CommittedError
            await self._load(batch, apply, pending)
            pending.batch = batch

        with suppress(_CommittedError):
            await run_batch(connection, self.star, self.queue, self._tables, work)
        assert pending.batch is not None
        if pending.messages:
            self.position = _position(pending.batch, pending.messages[-1])
        return pending.batch

    async def _load(self, batch: Batch, apply: Apply[Message], pending: Pending) -> None:
        messages = await self._without_retries(batch, pending.messages)
        batch_id, by_content = batch.batch_id, not self.ordered
        for message in messages:
            mark(message.records, message.stamp, batch_id, by_content)
        bad = await apply([message for message in messages if message.records])
        refused = {id(message) for message, _ in bad}
        bad += [(message, message.rejection) for message in messages if message.rejection]
        rejects = await self._rejects(batch, sorted(bad, key=lambda each: each[0].stamp))
        await scrub(batch, self._rereader, rejects)
        await add_rejects(batch, rejects)
        pending.rejected, pending.unread = rejects, Counter()
        for message in messages:
            reading = message.reading
            if (reading.skipped or reading.unread) and id(message) not in refused:
                batch.skipped += reading.skipped
                pending.unread.update(reading.unread)
        pending.first_unread = await count_unread(batch, self.queue, pending.unread)
        batch.messages = len(pending.messages) + pending.redelivered
        batch.repeats = batch.messages - len(messages) + len(bad) - len(rejects)
        if self.has_checkpoint and pending.messages:
            checkpoint = b"".join([message.delivery.fingerprint() for message in pending.messages])
            position = _position(batch, pending.messages[-1])
            await checkpoints.write_checkpoint(batch, self.queue, position, checkpoint)

    async def _without_retries(self, batch: Batch, messages: list[Message]) -> list[Message]:
        if not any(message.delivery.properties.message_id for message in messages):
            return messages
        ids = [message.delivery.id_digest(self.queue) for message in messages]
        stored = await checkpoints.read_bodies(batch, [each for each in ids if each])
        written: dict[bytes, bytes] = {}
        fresh = []
        for message, message_id in zip(messages, ids, strict=True):
            if message_id:
                body = message.delivery.body_digest
                if body == (written.get(message_id) or stored.get(message_id)):
                    continue
                written[message_id] = body
            fresh.append(message)
        new = [pair for pair in written.items() if pair[0] not in stored]
        await checkpoints.write_bodies(batch, new, [p for p in written.items() if p[0] in stored])
        return fresh

    async def _rejects(
        self, batch: Batch, bad: list[tuple[Message, RejectionError]]
    ) -> list[Reject]:
        # A shared queue has no checkpoint. Its records are safe to apply again, but a reject isn't.
        again = (
            [] if self.has_checkpoint else [m.delivery for m, _ in bad if m.delivery.redelivered]
        )
        known = await known_fingerprints(batch, [delivery.fingerprint() for delivery in again])
        rejects = []
        for message, error in bad:
            delivery = message.delivery
            if not (delivery.redelivered and delivery.fingerprint() in known):
                message_id = delivery.id_digest(self.queue)
                rejects.append(
                    Reject(
                        *(self.queue, error.kind, error.reason, delivery.body, delivery.details()),
                        *(message.stamp, batch.batch_id, delivery.fingerprint()),
                        message_id and message_id + delivery.body_digest,
                    )
                )
        return rejects
