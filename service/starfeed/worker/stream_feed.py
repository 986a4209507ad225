"""A stream: one reader at a time, whatever its ordering, since each would get every message."""

import asyncio

import structlog

from starfeed.broker.client import Client
from starfeed.broker.consumer import WINDOW, Answer
from starfeed.broker.queues import Depth
from starfeed.broker.stream import Stream, StreamConsumer
from starfeed.model.star import Star
from starfeed.postgres.keep_alive import keeping_alive
from starfeed.worker.feed import Feed
from starfeed.worker.lease import Lease
from starfeed.worker.resume import is_same_stream
from starfeed.worker.session import Session


class StreamFeed(Feed):
    has_lease = True
    consumer: StreamConsumer

    def __init__(
        self, client: Client, queue: str, batch_size: int, session: Session, star: Star
    ) -> None:
        super().__init__(client, queue, StreamConsumer(client, queue, batch_size))
        self._session, self._star = session, star
        self._lease = Lease(session, star, queue)
        self._is_empty = False

    async def try_to_start(self) -> bool:
        if not await self._lease.take():
            return False
        self.position = await self._lease.position()
        offset = self.position.stream_offset
        span = await keeping_alive(self._lease.check_in, self._span())
        # Until it has a message, nothing shows whether the stored offset is this stream's.
        self._is_empty = not span and offset is not None
        if self._is_empty:
            await self._lease.leave()
            return False
        if offset is not None:
            checkpoint = await self._lease.checkpoint()
            comparing = is_same_stream(self.client, self.queue, span, offset, checkpoint)
            if not await keeping_alive(self._lease.check_in, comparing):
                structlog.get_logger().warning("the stream was made again", queue=self.queue)
                offset = None
        await keeping_alive(self._lease.check_in, self.consumer.start_after(offset, span))
        return True

    async def _span(self) -> range:
        stream = Stream(self.client, self.queue)
        last = asyncio.create_task(stream.last())  # Side by side, since each may take seconds.
        try:
            first = await stream.first()
            return range(0) if first is None else range(first, await last + 1)
        finally:
            last.cancel()
            await asyncio.gather(last, return_exceptions=True)

    def own_share(self, answer: Answer) -> Answer | None:
        """A stream's count is seconds old. But it sends all that it has, while there is room."""
        return answer._replace(depth=Depth(0, 1)) if answer.in_hand < WINDOW // 2 else None

    async def is_drained(self) -> bool:
        return self._is_empty or await self._lease.is_holder_idle(is_queue_empty=True)
