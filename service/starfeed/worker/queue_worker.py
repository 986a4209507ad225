"""One queue's loop: take the lease, consume, commit, acknowledge, and ride out outages."""

import asyncio
import random
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import structlog

from starfeed.broker import client as broker
from starfeed.broker.consumer import Consumer
from starfeed.broker.delivery import Delivery
from starfeed.broker.queues import declare
from starfeed.control import leases
from starfeed.control.batch import Batch
from starfeed.control.stored import read_stored, require_current
from starfeed.errors import OutageError
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection, require_zone
from starfeed.settings import Settings
from starfeed.telemetry import metrics
from starfeed.telemetry.health import Health
from starfeed.worker.catch_up import catch_up
from starfeed.worker.housekeeping import Housekeeping
from starfeed.worker.intake import Pending, QueueLoader
from starfeed.worker.lease import Lease
from starfeed.worker.report import report_commit
from starfeed.worker.session import Session

_IDLE_SECONDS = 1.0
_STANDBY_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 5.0
# Half of the delivery limit that RabbitMQ 4 gives a quorum queue by default.
RETURNS_AT_RISK = 10


@dataclass
class Shared:
    """What a worker's queue workers have in common."""

    settings: Settings
    star: Star
    health: Health
    drain: bool
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


class _DoneError(Exception):
    """The queue worker was told to stop, or has drained its queue."""


class _StopError(_DoneError):
    """It was told to stop between batches, with all that it committed acknowledged."""


class QueueWorker:
    def __init__(self, shared: Shared, queue: str) -> None:
        self._shared, self._star, self.queue = shared, shared.star, queue
        self._log = structlog.get_logger().bind(queue=queue)
        self._amqp_url = shared.settings.amqp
        self._loader = QueueLoader(shared.star, queue, shared.settings)
        self._session = Session(shared.settings.database, lambda: shared.health.beat(queue))
        self._lease = Lease(self._session, shared.star, queue)
        self._housekeeping = Housekeeping(self._session, shared.star, queue)
        self._consumer: Consumer | None = None
        self._failures = 0
        self.returns = 0  # how often the broker had taken back the messages in hand

    def wake(self) -> None:
        if self._consumer:
            self._consumer.wake()

    async def run(self) -> None:
        with suppress(_DoneError):
            while True:
                try:
                    await self._connect_and_consume()
                except OutageError as outage:
                    await self._back_off(outage)

    async def _connect_and_consume(self) -> None:
        try:
            # The database comes first: each delivery that isn't committed counts against a limit.
            await self._session.open()
            await self._check_schema()
            async with broker.connected(self._amqp_url) as client:
                await declare(client, self.queue, self._star.queues[self.queue])
                async with broker.answered():
                    channel = await client.channel()
                consumer = Consumer(client, channel, self.queue, self._shared.settings.batch_size)
                self._consumer = consumer
                await self._consume(consumer)
        finally:
            self._consumer = None
            self._session.close()
            metrics.ACTIVE.labels(self.queue).set(0)

    async def _check_schema(self) -> None:
        settings = self._shared.settings

        async def check(connection: Connection) -> None:
            await require_zone(connection, self._star.file.warehouse.timezone)
            if await read_stored(connection, self._star) is None:
                from starfeed.operations.migrate import migrate  # Alembic is slow to import.

                if await migrate(connection, self._star, settings.key_range, only_if_empty=True):
                    self._log.info("created the tables")
            stored = await read_stored(connection, self._star)
            require_current(stored, self._star, settings.key_range)

        await self._session.run(check)

    async def _consume(self, consumer: Consumer) -> None:
        queue, loader = self.queue, self._loader
        checkpoint, self.returns = b"", 0
        if loader.has_checkpoint:
            await self._stand_by(consumer)
            loader.position, checkpoint = (
                await self._lease.position(),
                await self._lease.checkpoint(),
            )
        self._log.info("consuming")
        await consumer.start()
        self._shared.health.report(queue, None)
        metrics.ACTIVE.labels(queue).set(1)
        while checkpoint:
            if deliveries := await self._take(idle=True):
                async with aclosing(
                    catch_up(consumer, checkpoint, deliveries, self._take)
                ) as batches:
                    async for batch, committed in batches:
                        await self._load(consumer, batch, committed)
                break
            if await consumer.is_quiet():
                break
        with suppress(_StopError):
            while True:
                if deliveries := await self._take(idle=True):
                    await self._load(consumer, deliveries)
                elif self._shared.drain and await consumer.is_quiet():
                    break
        # Without the broker's word, the next worker takes this stop for a crash, which is safe.
        with suppress(OutageError):
            await consumer.stop()
            await self._lease.clear_checkpoint()
        raise _DoneError

    async def _stand_by(self, consumer: Consumer) -> None:
        announced = False
        while not await self._lease.take_over(consumer):
            if not announced:
                self._log.info("standing by")
                self._shared.health.report(self.queue, None)
                announced, self._failures = True, 0
            if self._shared.drain and await self._lease.is_drained_by_another(consumer):
                raise _DoneError
            await self._session.run(lambda c: leases.check_in(c, self._star))
            await self._housekeeping.do_due(consumer)
            await self._pause(_STANDBY_SECONDS)

    async def _take(self, idle: bool = False) -> list[Delivery]:
        consumer = self._consumer
        assert consumer is not None
        deliveries = await consumer.take(0.05 if self._shared.drain and idle else _IDLE_SECONDS)
        if deliveries:
            self.returns = max(self.returns, deliveries[0].returns())
        # A stop returns messages too, so those that are near the limit get committed first.
        if self._shared.stopping.is_set() and self.returns < RETURNS_AT_RISK:
            raise _StopError
        try:
            await self._housekeeping.do_due(consumer)
            if not deliveries:
                await self._session.run(lambda c: leases.check_in(c, self._star, idle))
                self._failures = 0
        except OutageError as outage:
            await self._regain(consumer, outage, None)
            self._shared.health.report(self.queue, None)
        return deliveries

    async def _load(
        self, consumer: Consumer, deliveries: list[Delivery], committed: int = 0
    ) -> None:
        started = time.monotonic()
        self.returns = deliveries[0].returns()
        metrics.RETURNS.labels(self.queue).set(self.returns)
        pending = self._loader.read(deliveries, committed)
        while True:
            try:
                batch = await self._commit(consumer, pending)
                break
            except OutageError as outage:
                await self._regain(consumer, outage, pending)
                if consumer.lost:  # Another worker on a shared queue may have had them since.
                    for delivery in deliveries:
                        delivery.redelivered = True
        self._failures = self.returns = 0
        self._shared.health.report(self.queue, None)
        report_commit(self.queue, pending, batch, time.monotonic() - started)
        metrics.RETURNS.labels(self.queue).set(0)
        await consumer.acknowledge(deliveries[-1])

    async def _commit(self, consumer: Consumer, pending: Pending) -> Batch:
        """Reads the next batch whenever this one is waiting for the database."""

        async def read_ahead() -> None:
            # What fails here fails again in its turn, and is dealt with then.
            with suppress(Exception):
                async for deliveries in consumer.preview():
                    self._loader.parse(deliveries)

        reading = asyncio.create_task(read_ahead())
        try:
            return await self._session.run(lambda c: self._loader.commit(c, pending))
        finally:
            reading.cancel()

    async def _regain(
        self, consumer: Consumer, outage: OutageError, pending: Pending | None
    ) -> None:
        """Waits for the database with the messages in hand: returning them has a limit.

        A batch is kept even if the broker takes it back meanwhile. Only its commit shows that a
        full or read-only database is mended, and to consume again before that is one more return.
        """
        if outage.server == broker.SERVER:
            raise outage
        while True:
            self._session.close()
            await self._back_off(outage)
            if pending is None:
                consumer.check()
            try:
                await self._session.open()
                if not self._loader.has_checkpoint:
                    return
                has_lease = await self._lease.take()
                unanswered = pending.batch.commit if pending and pending.batch else None
                has_moved_on = await self._lease.has_moved_on(self._loader.position, unanswered)
            except OutageError as again:
                outage = again
                continue
            if has_moved_on:
                raise OutageError(broker.SERVER, "another worker took over the queue")
            if has_lease:
                return

    async def _back_off(self, outage: OutageError) -> None:
        self._shared.health.report(self.queue, f"{outage.server} is unavailable")
        metrics.RECONNECTS.labels(outage.server.lower()).inc()
        seconds = min(_MAX_BACKOFF_SECONDS, 0.1 * 2 ** min(self._failures, 10))
        self._failures += 1
        self._log.warning("outage", cause=str(outage), attempt=self._failures)
        await self._pause(seconds * random.uniform(0.5, 1))

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._shared.stopping.wait()
                raise _DoneError
