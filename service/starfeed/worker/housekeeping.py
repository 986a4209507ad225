"""What a queue worker does now and then between batches: reports how it is doing, and prunes."""

import time
from uuid import uuid4

from starfeed.broker.consumer import Answer
from starfeed.broker.delivery import ticks
from starfeed.control.checkpoints import prune
from starfeed.control.freshness import CaughtUp, note_caught_up
from starfeed.control.message_ids import prune_ids
from starfeed.model.star import Star
from starfeed.operations.messages import expire
from starfeed.telemetry import metrics
from starfeed.worker.clock import Clock
from starfeed.worker.feed import Feed
from starfeed.worker.freshness import Freshness
from starfeed.worker.report import report_backlog
from starfeed.worker.session import Session

_DEPTH_SECONDS = 2.0
_ROUND_SECONDS = 10.0
_MAX_REST_SECONDS = 300.0


class Housekeeping:
    def __init__(self, session: Session, star: Star, queue: str) -> None:
        self._session, self._star, self._queue = session, star, queue
        self._next_depth = self._next_round = 0.0

    def begin(self, clock: Clock) -> None:
        """The queue worker has begun to consume."""
        self._clock, self._freshness = clock, Freshness()
        self._consumer, self._since = uuid4(), clock.at(ticks())

    async def do_due(self, feed: Feed) -> None:
        star, queue, now = self._star, self._queue, time.monotonic()
        if (backlog := feed.backlog()) is not None:
            metrics.QUEUE_DEPTH.labels(queue).set(backlog)
        if now >= self._next_depth and feed.consumer.is_started:
            self._next_depth = now + _DEPTH_SECONDS
            if share := feed.consumer.answer and feed.own_share(feed.consumer.answer):
                self._freshness.see(share)
            feed.consumer.ask_depth()
            await self._note(self._freshness.reached(feed.consumer.acknowledged))
        if now >= self._next_round:
            self._next_round = now + _ROUND_SECONDS  # in case they fail
            await self._session.run(lambda c: report_backlog(c, star, queue))
            await self._session.run(lambda c: prune(c, star, queue))
            more = await self._session.run(lambda c: prune_ids(c, star))
            more |= await self._session.run(lambda c: expire(c, star, queue))
            # On a big warehouse these counts take a while, and must stay a small part of the work.
            spent = time.monotonic() - now
            rest = spent if more else min(max(_ROUND_SECONDS, 100 * spent), _MAX_REST_SECONDS)
            self._next_round = now + spent + rest

    async def note_drained(self, feed: Feed, asked: int) -> None:
        """Nothing has come since `asked`, and all that came before is committed."""
        answer = feed.consumer.answer
        await self._note(answer and feed.own_share(answer._replace(asked=asked)))

    async def _note(self, reached: Answer | None) -> None:
        if reached:
            at, consumers = self._clock.at(reached.asked), reached.depth.consumers
            report = CaughtUp(self._consumer, self._queue, self._since, at, consumers)
            await self._session.run(lambda c: note_caught_up(c, self._star, report))
