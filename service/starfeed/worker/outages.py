"""How a queue worker waits for a server that is away."""

import random

import structlog

from starfeed.broker import client as broker
from starfeed.errors import OutageError
from starfeed.telemetry import metrics
from starfeed.worker.feed import Feed
from starfeed.worker.intake import Pending, QueueLoader
from starfeed.worker.lease import Lease
from starfeed.worker.session import Session
from starfeed.worker.shared import Shared

log = structlog.get_logger()

_MAX_BACKOFF_SECONDS = 5.0


class Outages:
    def __init__(self, shared: Shared, queue: str, session: Session, loader: QueueLoader) -> None:
        self._shared, self._queue, self._session, self._loader = shared, queue, session, loader
        self._lease = Lease(session, shared.star, queue)
        self.failures = 0  # in a row

    async def regain(self, feed: Feed, outage: OutageError, pending: Pending | None) -> None:
        """Waits for the database with the messages in hand: returning them has a limit.

        A batch is kept even if the broker takes it back meanwhile. Only its commit shows that a
        full or read-only database is mended, and to consume again before that is one more return.
        """
        if outage.server == broker.SERVER:
            raise outage
        with feed.without_lease():
            while True:
                self._session.close()
                await self.back_off(outage)
                if pending is None:
                    feed.consumer.check()
                try:
                    await self._session.open()
                    if not feed.has_lease:
                        return
                    has_lease = await self._lease.take()
                    unanswered = pending.batch.commit if pending and pending.batch else None
                    if await self._lease.has_moved_on(self._loader.position, unanswered):
                        break
                    if has_lease:
                        await feed.regain_lease()
                        return
                except OutageError as again:
                    outage = again
        raise OutageError(broker.SERVER, "another worker took over the queue")

    async def back_off(self, outage: OutageError) -> None:
        self._shared.health.report(self._queue, f"{outage.server} is unavailable")
        metrics.RECONNECTS.labels(outage.server.lower()).inc()
        seconds = min(_MAX_BACKOFF_SECONDS, 0.1 * 2 ** min(self.failures, 10))
        self.failures += 1
        log.warning("outage", queue=self._queue, cause=str(outage), attempt=self.failures)
        await self._shared.pause(seconds * random.uniform(0.5, 1))
