"""Supplies a queue's deliveries to the pipeline, as envelopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from starfeed.broker.delivery import Delivery, ticks
from starfeed.broker.labels import headers_of, label
from starfeed.control.batch import Batch, Checkpoint
from starfeed.control.checkpoints import Position
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope, MessageId, QueueOrigin
from starfeed.model.records import Reading
from starfeed.model.star import Star
from starfeed.model.weight import LIGHT
from starfeed.pipeline.ingest import Intake, ingest
from starfeed.postgres.connection import Connection, clock
from starfeed.settings import Settings
from starfeed.worker.clock import Clock

# An earlier timestamp is a default, or a count of something other than seconds.
_FIRST_USABLE = datetime(1979, 1, 1, tzinfo=UTC)


@dataclass
class Pending:
    """A batch that is held until it is known to be committed."""

    deliveries: Sequence[Delivery]
    intake: Intake

    @property
    def batch(self) -> Batch | None:
        """The last attempt that got as far as its commit."""
        return self.intake.outcome.batch if self.intake.outcome else None


class QueueLoader:
    def __init__(self, star: Star, queue: str, settings: Settings) -> None:
        self._origin, self._readers = QueueOrigin(queue), Readers(star, settings)
        # False where several workers share the queue.
        self.has_checkpoint = star.queues[queue].ordering == "queue"
        self.position = Position()
        self._weight_ahead = 0

    async def set_clock(self, connection: Connection) -> None:
        """Before anything is read."""
        self.clock = Clock(await clock(connection))

    def parse(self, deliveries: Sequence[Delivery]) -> None:
        """Makes their envelopes, and decodes those ahead of their batch that are light together."""
        now, decode = self.clock.at(ticks()), self._readers.decode_if_light
        received, received_at = None, now
        for delivery in deliveries:
            if delivery.envelope:
                continue
            if delivery.received != received:  # Most come off the socket together.
                received, received_at = delivery.received, self.clock.at(delivery.received)
            delivery.envelope = envelope = self._envelope(delivery, received_at)
            if self._weight_ahead < LIGHT and not envelope.decoded:
                envelope.decoded = decoded = decode(envelope, now)
                if type(decoded) is Reading:
                    self._weight_ahead += decoded.weight
                elif decoded is None:
                    self._weight_ahead = LIGHT

    def read(self, deliveries: Sequence[Delivery], committed: int = 0) -> Pending:
        """`committed` says how many of the first deliveries an earlier batch has committed."""
        deliveries = deliveries[committed:]
        self.parse(deliveries)
        self._weight_ahead = 0
        envelopes = []
        for delivery in deliveries:  # which the caller keeps until the next batch comes
            assert delivery.envelope
            delivery.envelope.is_displaced = delivery.is_displaced
            envelopes.append(delivery.envelope)
            delivery.envelope = None
        now = self.clock.at(ticks())
        queue = self._origin.queue
        return Pending(deliveries, Intake(queue, envelopes, now, committed, queue))

    def _envelope(self, delivery: Delivery, received_at: datetime) -> Envelope:
        properties = delivery.properties
        sent = properties.timestamp
        message_id = delivery.id_digest(self._origin.queue) if properties.message_id else None
        return Envelope(
            self._origin,
            delivery.body,
            headers_of(properties, delivery.routing_key),
            label(properties.content_type, properties.content_encoding),
            received_at,
            sent if sent and _FIRST_USABLE <= sent <= received_at else received_at,
            delivery.fingerprint(),
            MessageId(message_id, delivery.body_digest) if message_id else None,
            delivery.routing_key,
            delivery.header_frame,
            delivery.rejection,
        )

    async def commit(self, connection: Connection, pending: Pending) -> Batch:
        """Safe to call again after an outage, even one that swallowed the answer to the commit."""
        intake, deliveries = pending.intake, pending.deliveries

        if not self.has_checkpoint:
            # Its records are safe to apply again, but a reject isn't.
            for envelope, delivery in zip(intake.envelopes, deliveries, strict=True):
                envelope.may_repeat = delivery.redelivered
        elif deliveries:
            fingerprints = b"".join([each.fingerprint or b"" for each in intake.envelopes])
            intake.checkpoint = Checkpoint(fingerprints, deliveries[-1].stream_offset())
        unanswered, asked = pending.batch, ticks()
        batch = (await ingest(connection, self._readers, intake)).batch
        if batch is not unanswered:
            self.clock.correct(batch.started_at, asked)
        if deliveries:
            self.position = Position(batch.batch_id, deliveries[-1].stream_offset())
        return batch
