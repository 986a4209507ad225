"""One queue's loop: take the lease, consume, commit and acknowledge."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from datetime import timedelta

import structlog

from starfeed.broker import client as broker
from starfeed.broker.consumer import Consumer
from starfeed.broker.delivery import Delivery, ticks
from starfeed.broker.queues import declare, find, is_stream
from starfeed.control.batch import Batch
from starfeed.control.stalls import note_stall
from starfeed.control.stored import read_stored, require_current
from starfeed.errors import OutageError
from starfeed.pipeline.turns import Turns
from starfeed.postgres.connection import Connection, require_zone
from starfeed.telemetry import metrics
from starfeed.worker.feed import Feed
from starfeed.worker.housekeeping import Housekeeping
from starfeed.worker.intake import Pending, QueueLoader
from starfeed.worker.lease import Lease
from starfeed.worker.ordered_feed import OrderedFeed
from starfeed.worker.outages import Outages
from starfeed.worker.report import report_commit
from starfeed.worker.session import Session
from starfeed.worker.shared import DoneError, Shared
from starfeed.worker.stream_feed import StreamFeed

_IDLE_SECONDS = 1.0
_STANDBY_SECONDS = 0.5
# Half of the delivery limit that RabbitMQ 4 gives a quorum queue by default.
RETURNS_AT_RISK = 10
# At having a body over the limit in memory, on its way to the rejects.
_OVERSIZED = Turns()


class _StopError(DoneError):
    """It was told to stop between batches, with all that it committed acknowledged."""


class QueueWorker:
    def __init__(self, shared: Shared, queue: str) -> None:
        self._shared, self._star, self.queue = shared, shared.star, queue
        self._log = structlog.get_logger().bind(queue=queue)
        self._amqp_url = shared.settings.amqp
        self._loader = QueueLoader(shared.star, queue, shared.settings)
        self._session = Session(
            shared.settings.database, lambda: shared.health.beat(queue), self._note_stall
        )
        self._lease = Lease(self._session, shared.star, queue)
        self._housekeeping = Housekeeping(self._session, shared.star, queue)
        self._feed: Feed | None = None
        self._outages = Outages(shared, queue, self._session, self._loader)
        self.returns = 0  # how often the broker had taken back the messages in hand
        metrics.IN_HAND.labels(queue).set_function(self._in_hand)
        metrics.STALLED.labels(queue).set_function(self._session.stalled_seconds)

    def _in_hand(self) -> int:
        return feed.consumer.in_hand if (feed := self._feed) else 0

    async def _note_stall(self, connection: Connection, session: int) -> None:
        waited = timedelta(seconds=self._session.stalled_seconds())
        await note_stall(connection, self._star, self.queue, session, waited, self._in_hand())

    def wake(self) -> None:
        if self._feed:
            self._feed.consumer.wake()

    async def run(self) -> None:
        with suppress(DoneError):
            while True:
                try:
                    await self._connect_and_consume()
                except OutageError as outage:
                    await self._outages.back_off(outage)

    async def _connect_and_consume(self) -> None:
        try:
            # The database comes first: each delivery that isn't committed counts against a limit.
            await self._session.open()
            await self._check_schema()
            async with broker.connected(self._amqp_url, self._outages.failures) as client:
                self._feed = await self._open_feed(client)
                await self._consume(self._feed)
        except OutageError as outage:
            if self._feed and outage.server == broker.SERVER:
                with suppress(OutageError):  # Without it, the next worker may wait longer.
                    await self._feed.leave_word()
            raise
        finally:
            self._feed = None
            self._session.close()
            metrics.ACTIVE.labels(self.queue).set(0)

    async def _open_feed(self, client: broker.Client) -> Feed:
        queue, size = self.queue, self._shared.settings.batch_size
        spec = self._star.queues[queue]
        was_stream = (await self._lease.position()).stream_offset is not None
        if was_stream and await find(client, queue) is None:
            # A queue of starfeed's making would keep its owner from declaring it again.
            raise OutageError(broker.SERVER, f"the stream {queue!r} was deleted; declare it again")
        await declare(client, queue, spec)
        if await is_stream(client, queue):
            return StreamFeed(client, queue, size, self._session, self._star)
        if spec.ordering == "queue":
            return OrderedFeed(client, queue, size, self._session, self._star)
        return Feed(client, queue, Consumer(client, queue, size))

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
        await self._session.run(self._loader.set_clock)

    async def _consume(self, feed: Feed) -> None:
        self.returns = 0
        await self._stand_by(feed)
        self._loader.has_checkpoint, self._loader.position = feed.has_lease, feed.position
        self._housekeeping.begin(self._loader.clock)
        self._log.info("consuming")
        self._shared.health.report(self.queue, None)
        metrics.ACTIVE.labels(self.queue).set(1)
        async with aclosing(feed.first_batches(lambda: self._take(feed, is_holding=True))) as first:
            async for deliveries, committed in first:
                await self._load(feed, deliveries, committed)
        with suppress(_StopError):
            while True:
                if deliveries := await self._take(feed):
                    await self._load(feed, deliveries)
                elif self._shared.drain and await self._is_drained(feed):
                    break
        # Without the broker's word, the next worker takes this stop for a crash, which is safe.
        with suppress(OutageError):
            await feed.stop()
        raise DoneError

    async def _is_drained(self, feed: Feed) -> bool:
        asked = ticks()
        if is_quiet := await feed.consumer.is_quiet():
            await self._housekeeping.note_drained(feed, asked)
        return is_quiet

    async def _stand_by(self, feed: Feed) -> None:
        announced = False
        while not await feed.try_to_start():
            if not announced:
                self._log.info("standing by")
                self._shared.health.report(self.queue, None)
                announced, self._outages.failures = True, 0
            if self._shared.drain and await feed.is_drained():
                raise DoneError
            await self._lease.check_in()
            await self._housekeeping.do_due(feed)
            await self._shared.pause(_STANDBY_SECONDS)

    async def _take(self, feed: Feed, is_holding: bool = False) -> list[Delivery]:
        """`is_holding` says that the worker may have deliveries that it has yet to commit."""
        deliveries = await feed.consumer.take(0.05 if self._shared.drain else _IDLE_SECONDS)
        if deliveries:
            self.returns = max(self.returns, deliveries[0].returns())
        # A stop returns messages too, so those that are near the limit get committed first.
        if self._shared.stopping.is_set() and self.returns < RETURNS_AT_RISK:
            raise _StopError
        feed.watch(deliveries)
        try:
            await self._housekeeping.do_due(feed)
            if not deliveries:
                idle = not is_holding and not feed.consumer.has_more()
                await self._lease.check_in(idle)
                self._outages.failures = 0
        except OutageError as outage:
            await self._outages.regain(feed, outage, None)
            self._shared.health.report(self.queue, None)
        return deliveries

    async def _load(self, feed: Feed, deliveries: list[Delivery], committed: int = 0) -> None:
        started = time.monotonic()
        self.returns = deliveries[0].returns()
        metrics.RETURNS.labels(self.queue).set(self.returns)
        async with self._in_memory(feed, deliveries):
            await self._see_through(feed, self._loader.read(deliveries, committed), started)
        metrics.RETURNS.labels(self.queue).set(0)
        await feed.consumer.acknowledge(deliveries[-1])

    async def _see_through(self, feed: Feed, pending: Pending, started: float) -> None:
        """To its commit, through any outage of the database."""
        while True:
            try:
                batch = await self._commit(feed.consumer, pending)
                break
            except OutageError as outage:
                await self._outages.regain(feed, outage, pending)
                if feed.consumer.lost:  # Another worker on a shared queue may have had them since.
                    for delivery in pending.deliveries:
                        delivery.redelivered = True
        self._outages.failures = self.returns = 0
        self._shared.health.report(self.queue, None)
        report_commit(self.queue, pending, batch, time.monotonic() - started)

    @asynccontextmanager
    async def _in_memory(self, feed: Feed, deliveries: list[Delivery]) -> AsyncIterator[None]:
        async def check_in() -> None:
            try:
                await self._lease.check_in()
            except OutageError as outage:
                await self._outages.regain(feed, outage, None)

        last = deliveries[-1]  # A large body ends its batch.
        is_oversized = last.size() > self._shared.settings.max_message_bytes
        async with _OVERSIZED.turn(check_in) if is_oversized else nullcontext():
            for delivery in deliveries:
                if delivery.spooled:
                    delivery.restore()
            yield
            last.body = b""  # The caller still refers to the batch while it waits for the next.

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
