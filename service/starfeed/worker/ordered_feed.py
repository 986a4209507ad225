"""An ordered queue: one consumer at a time, which starts where the last commit ended."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from datetime import timedelta

from starfeed.broker.addresses import HEARTBEAT_SECONDS
from starfeed.broker.client import Client, answered
from starfeed.broker.consumer import STOP_CONSUMERS, Answer, Consumer
from starfeed.broker.delivery import Delivery
from starfeed.broker.queues import Depth, prompt_depth
from starfeed.control import consumers
from starfeed.model.star import Star
from starfeed.worker.catch_up import catch_up
from starfeed.worker.feed import Feed, Take
from starfeed.worker.lease import Lease
from starfeed.worker.session import Session
from starfeed.worker.takeover import Takeover

# How long a consumer may go on holding messages, by what its worker knows of its end.
# The node died, which its peers saw at once, or it lives and will miss the heartbeats.
_AFTER_RESET = timedelta(seconds=3 * HEARTBEAT_SECONDS + 2)
# The node may have frozen, which its peers notice within 75 s by default (net_ticktime).
_AFTER_SILENCE = timedelta(seconds=75)
# The worker may also be cut off from the database, and waiting with its messages in hand.
_AFTER_NO_WORD = timedelta(seconds=100)
_HOLD_SECONDS = 60  # the longest that such a worker waits before it gives them back


class OrderedFeed(Feed):
    has_lease = True

    def __init__(
        self, client: Client, queue: str, batch_size: int, session: Session, star: Star
    ) -> None:
        super().__init__(client, queue, Consumer(client, queue, batch_size))
        self._session, self._run, self._star = session, session.run, star
        self._lease, self._takeover = Lease(session, star, queue), Takeover(queue)
        self._waiting: Depth | None = None  # the last answer while standing by
        self._are_all_dead = False
        self._number: int | None = None  # of this worker's consumer, while the broker may count it
        self._leftovers = 0
        self._checkpoint = b""
        self._judged: Depth | None = None
        self._has_fresh = False

    async def try_to_start(self) -> bool:
        if not await self._take_over():
            return False
        assert self._waiting is not None
        ready, self._leftovers = self._waiting
        self.position = await self._lease.position()
        self._checkpoint = await self._lease.checkpoint()
        self._number = await self._run(
            lambda c: consumers.add_consumer(c, self._star, self.queue, self._leftovers)
        )
        # A node that returns revives its dead consumer for a moment. This one must outrank it.
        await self.consumer.start({"x-priority": self._number} if self._leftovers else {})
        self.consumer.expect(ready)
        return True

    async def _take_over(self) -> bool:
        # The count comes after the lease, so that no other worker of this warehouse adds to it.
        has_lease, own = await self._lease.take(), consumers.Own(are_dead=False)
        self._waiting = await self._count()
        if has_lease:
            own = await self._run(
                lambda c: consumers.presume_dead(c, self._star, self.queue, _AFTER_NO_WORD)
            )
        depth = self._waiting if has_lease else None
        self._are_all_dead = own.are_dead and bool(depth and 0 < depth.consumers <= own.consumers)
        is_free = self._takeover.is_free(depth, own, time.monotonic())
        if has_lease and not is_free:
            await self._lease.leave()  # Its last holder may be back, with its messages in hand.
        return is_free

    async def _count(self) -> Depth | None:
        async with answered():
            channel = await self.client.channel()
            found = await prompt_depth(channel, self.queue)
            await channel.close()
        return found

    async def is_drained(self) -> bool:
        is_empty = bool(self._waiting and self._waiting.consumers and not self._waiting.ready)
        return await self._lease.is_holder_idle(is_empty) or (is_empty and self._are_all_dead)

    def backlog(self) -> int | None:
        depth = self.consumer.depth or self._waiting
        return depth.ready if depth else None

    def own_share(self, answer: Answer) -> Answer:
        return answer._replace(depth=Depth(answer.depth.ready, 1))

    async def first_batches(self, take: Take) -> AsyncGenerator[tuple[list[Delivery], int], None]:
        async with aclosing(catch_up(self.consumer, self._checkpoint, take)) as batches:
            async for batch in batches:
                yield batch

    def watch(self, deliveries: list[Delivery]) -> None:
        if (depth := self.consumer.depth) is not self._judged:
            self._judged = depth
            self._takeover.refuse_strangers(depth, self._leftovers + 1, time.monotonic())
        # A revived consumer takes what this one has no room for, and gives it back a moment later.
        for delivery in deliveries if self._leftovers else ():
            delivery.is_displaced = delivery.redelivered and self._has_fresh
            self._has_fresh |= not delivery.redelivered

    @contextmanager
    def without_lease(self) -> Iterator[None]:
        giving_back = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self.consumer.abandon)
        try:
            yield
        finally:
            giving_back.cancel()

    async def regain_lease(self) -> None:
        await self._report(self._leftovers + 1, None)

    async def stop(self) -> None:
        await self._report(self._leftovers + 1 + STOP_CONSUMERS, None)
        await self.consumer.stop()
        await self._lease.clear_checkpoint()
        for _ in range(20):  # The queue hears of the closed channel a moment later.
            if (depth := await self._count()) and depth.consumers <= self._leftovers:
                await self._report(self._leftovers, timedelta(0))
                self._number = None
                return
            await asyncio.sleep(0.05)

    async def leave_word(self) -> None:
        if self._number is not None:
            await self._session.open()  # The database may have been lost too.
            dead_in = _AFTER_RESET if self.client.was_reset else _AFTER_SILENCE
            await self._report(self._leftovers + 1, dead_in)

    async def _report(self, count: int, dead_in: timedelta | None) -> None:
        if (number := self._number) is not None:
            await self._run(
                lambda c: consumers.report_consumer(
                    c, self._star, self.queue, number, count, dead_in
                )
            )
