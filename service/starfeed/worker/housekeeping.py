"""What a queue worker does now and then between batches: refreshes gauges, and prunes."""

import time

from starfeed.control.checkpoints import prune
from starfeed.model.star import Star
from starfeed.operations.messages import expire
from starfeed.telemetry import metrics
from starfeed.worker.feed import Feed
from starfeed.worker.report import report_backlog
from starfeed.worker.session import Session

_DEPTH_SECONDS = 2.0
_ROUND_SECONDS = 10.0
_MAX_REST_SECONDS = 300.0


class Housekeeping:
    def __init__(self, session: Session, star: Star, queue: str) -> None:
        self._session, self._star, self._queue = session, star, queue
        self._next_depth = self._next_round = 0.0

    async def do_due(self, feed: Feed) -> None:
        star, queue, now = self._star, self._queue, time.monotonic()
        if (backlog := feed.backlog()) is not None:
            metrics.QUEUE_DEPTH.labels(queue).set(backlog)
        if now >= self._next_depth and feed.consumer.is_started:
            self._next_depth = now + _DEPTH_SECONDS
            feed.consumer.ask_depth()
        if now >= self._next_round:
            self._next_round = now + _ROUND_SECONDS  # in case they fail
            await self._session.run(lambda c: report_backlog(c, star, queue))
            more = await self._session.run(lambda c: prune(c, star, queue))
            more |= await self._session.run(lambda c: expire(c, star, queue))
            # On a big warehouse these counts take a while, and must stay a small part of the work.
            spent = time.monotonic() - now
            rest = spent if more else min(max(_ROUND_SECONDS, 100 * spent), _MAX_REST_SECONDS)
            self._next_round = now + spent + rest
